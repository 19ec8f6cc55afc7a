//! Shrinks several scenarios at once, with each round's candidates sharing engine calls.

use std::collections::HashSet;

use itertools::Itertools;

use super::executor::{Executor, SubjectPair, Trial};
use crate::engine::Tuning;
use crate::error::Result;
use crate::oracle;
use crate::oracle::{CRASH, Cause, Oracle, Violation, Witness};
use crate::scenario::Scenario;
use crate::strategies::shrink::{self, Edit, Grain, Shrink, weight};

/// The total bulk (cost to run) of one violation's candidates in a round. A large scenario gets few
/// candidates, since its first edits remove most of it anyway.
const ROUND_BULK: usize = 300;
/// Candidates per round for a crash. Each candidate that crashes makes the others in its call run
/// again, so these rounds are small.
const FRAGILE_ROUND: usize = 12;
/// A scenario that is still shrinking after this many rounds is small enough to read.
const MAX_ROUNDS: usize = 60;

pub(crate) struct Shrinker {
    /// The simplest scenario, by [`weight`], that is known to fail.
    pub best: Scenario,
    /// Whether any candidate has failed, which proves that the violation reproduces in a pack.
    pub has_reproduced: bool,
    pub may_use_stock: bool,
    /// What the current round's edits start from.
    base: Scenario,
    violation: Violation,
    oracle: [&'static dyn Oracle; 1],
    strategy: &'static dyn Shrink,
    tried: HashSet<Scenario>,
    /// The labels of edits that made the violation disappear. They probably will again, so they are
    /// tried last.
    doubtful: HashSet<String>,
    /// Scenarios that combine all or some of the last round's successful edits. Before the first
    /// round, the strategy's guesses.
    combinations: Vec<Scenario>,
}

/// A candidate, with the edit that made it and that edit's place in the order of combining.
type Candidate = (Scenario, Option<(usize, Edit)>);

impl Shrinker {
    pub(crate) fn new(
        strategy: &'static dyn Shrink,
        scenario: &Scenario,
        violation: &Violation,
    ) -> Result<Self> {
        let best = strategy.cut(scenario, violation.step);
        let guesses = strategy.guesses(&best, &violation.resource, &violation.path);
        Ok(Self {
            combinations: guesses.into_iter().chain([best.clone()]).unique().collect(),
            base: best.clone(),
            best,
            has_reproduced: false,
            may_use_stock: violation.cause == Cause::Anything,
            violation: violation.clone(),
            oracle: [oracle::named(violation.oracle)?],
            strategy,
            tried: HashSet::new(),
            doubtful: HashSet::new(),
        })
    }

    /// The next round: the combinations of the last round's successful edits, plus new edits of the
    /// first combination, on the assumption that it still fails.
    fn candidates(&mut self, limit: usize) -> Vec<Candidate> {
        let mut combined = std::mem::take(&mut self.combinations);
        combined.retain(|scenario| self.tried.insert(scenario.clone()));
        self.base = combined.first().unwrap_or(&self.best).clone();
        // Until a candidate has reproduced the violation, it is unknown which guess is worth
        // editing.
        let is_worth_it =
            self.has_reproduced || (self.strategy.guesses_mostly_hold() && !combined.is_empty());
        let limit = if is_worth_it { limit } else { 0 };
        let mut candidates = combined.into_iter().map(|scenario| (scenario, None)).collect_vec();
        candidates.extend(self.edited(limit, false));
        // A stock edit rewrites the scenario and could trigger a different bug, so it is tried only
        // when no other candidate is left.
        if candidates.is_empty() && self.may_use_stock {
            self.edited(limit, true)
        } else {
            candidates
        }
    }

    fn edited(&mut self, limit: usize, stock: bool) -> Vec<Candidate> {
        let is_of_order = matches!(self.violation.witness, Some(Witness::Precedes(_)));
        let edits = self.strategy.edits(&self.base).into_iter().enumerate().filter(|(_, edit)| {
            (edit.grain == Grain::Stock) == stock && !(is_of_order && edit.grain == Grain::Timing)
        });
        let edits =
            edits.sorted_by_key(|(_, edit)| (self.doubtful.contains(&edit.label), edit.grain));
        let applied = edits.filter_map(|(order, edit)| {
            Some((edit.apply(self.strategy, &self.base)?, Some((order, edit))))
        });
        applied.filter(|(scenario, _)| self.tried.insert(scenario.clone())).take(limit).collect()
    }

    /// `outcomes` has the step at which each candidate failed, if it did.
    fn learn(&mut self, candidates: Vec<Candidate>, outcomes: impl Iterator<Item = Option<usize>>) {
        let (base, mut good, mut is_base_sound) = (self.base.clone(), Vec::new(), true);
        for ((scenario, edit), failed_at) in candidates.into_iter().zip(outcomes) {
            let Some(step) = failed_at else {
                // If the base itself passes, a passing edit of the base says nothing about that
                // edit.
                is_base_sound &= scenario != base;
                self.doubtful.extend(edit.filter(|_| is_base_sound).map(|(_, edit)| edit.label));
                continue;
            };
            self.has_reproduced = true;
            good.extend(edit.filter(|(_, edit)| edit.grain != Grain::Stock));
            let scenario = self.strategy.cut(&scenario, step);
            if weight(&scenario) < weight(&self.best) {
                self.best = scenario;
            }
        }
        good.sort_by_key(|(order, _)| *order);
        let combine = |edits: &mut dyn Iterator<Item = &(usize, Edit)>| {
            edits.fold(base.clone(), |scenario, (_, edit)| {
                edit.apply(self.strategy, &scenario).unwrap_or(scenario)
            })
        };
        // Edits that work singly may not work together, so also try prefixes and suffixes of the
        // list.
        for length in (2..=good.len()).rev().step_by(good.len().div_ceil(3).max(1)) {
            self.combinations.push(combine(&mut good[..length].iter()));
            self.combinations.push(combine(&mut good[good.len() - length..].iter()));
        }
        self.combinations.retain(|scenario| weight(scenario) < weight(&self.best));
    }
}

/// Shrinks each scenario as far as it goes, running all candidates of a round in one pack.
pub(crate) fn in_packs(
    executor: &mut Executor<'_>,
    pair: SubjectPair,
    shrinkers: &mut [Shrinker],
) -> Result<()> {
    let most = executor.subjects[pair.subject].target.packing().candidates;
    for _ in 0..MAX_ROUNDS {
        let rounds = shrinkers
            .iter_mut()
            .map(|shrinker| {
                let affordable =
                    (ROUND_BULK / shrink::bulk(&shrinker.best)).max(FRAGILE_ROUND).min(most);
                shrinker.candidates(if shrinker.violation.oracle == CRASH {
                    FRAGILE_ROUND
                } else {
                    affordable
                })
            })
            .collect_vec();
        let oracles = shrinkers.iter().map(|shrinker| shrinker.oracle).collect_vec();
        let trials = rounds.iter().zip(&oracles).flat_map(|(round, oracles)| {
            round.iter().map(move |(scenario, _)| Trial { scenario, oracles })
        });
        let trials = trials.collect_vec();
        if trials.is_empty() {
            break;
        }
        let mut judged = executor.judge_at(pair, &trials, Tuning::Fast)?.into_iter();
        for (shrinker, round) in shrinkers.iter_mut().zip(rounds) {
            let (mut tested, mut outcomes) = (Vec::new(), Vec::new());
            for (candidate, one) in round.into_iter().zip(judged.by_ref()) {
                let failed_at = one.find(&shrinker.violation).map(|violation| violation.step);
                if failed_at.is_none() && one.was_given_up {
                    shrinker.tried.remove(&candidate.0);
                } else {
                    tested.push(candidate);
                    outcomes.push(failed_at);
                }
            }
            shrinker.learn(tested, outcomes.into_iter());
        }
    }
    Ok(())
}

/// Shrinks a scenario whose violation packing masks or causes. Each candidate runs alone, up to
/// `attempts` times.
pub(crate) fn alone(
    executor: &mut Executor<'_>,
    pair: SubjectPair,
    shrinker: &mut Shrinker,
    attempts: u32,
) -> Result<()> {
    shrinker.has_reproduced = true;
    for _ in 0..MAX_ROUNDS * 4 {
        let round = shrinker.candidates(1);
        if round.is_empty() {
            break;
        }
        let mut outcomes = Vec::new();
        for (scenario, _) in &round {
            let trial = Trial { scenario, oracles: &shrinker.oracle };
            let judged = executor
                .until_shown(pair, trial, attempts, |found| found.is_like(&shrinker.violation))?;
            outcomes.push(judged.and_then(|judged| Some(judged.find(&shrinker.violation)?.step)));
        }
        shrinker.learn(round, outcomes.into_iter());
    }
    Ok(())
}
