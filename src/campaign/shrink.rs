//! Shrinks several scenarios at once, with each round's candidates sharing engine calls.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::choice::essence;
use super::executor::{Executor, Judged, Trial};
use super::investigate::Investigator;
use crate::engine::Tuning;
use crate::error::Result;
use crate::finding::{Status, Suspect};
use crate::oracle;
use crate::oracle::{CRASH, Oracle, Violation, Witness};
use crate::scenario::{Features, Scenario};
use crate::strategies::shrink::{self, Edit, Grain, Shrink, weight};
use crate::target::Subject;
use crate::trace::Evidence::Prediction;

/// The total bulk (cost to run) of one violation's candidates in a round. A large scenario gets few
/// candidates, since its first edits remove most of it anyway.
const ROUND_BULK: usize = 300;
/// Candidates per round for a crash. Each candidate that crashes makes the others in its call run
/// again, so these rounds are small.
const FRAGILE_ROUND: usize = 12;
/// A scenario that is still shrinking after this many rounds is small enough to read.
const MAX_ROUNDS: usize = 60;

/// A race needs several runs to show.
const COPIES_IN_COMPANY: usize = 4;

/// Under `--time`, how long a race is shrunk by itself. Each edit that fails to show it takes many runs.
const LONGEST_RACE_SHRINK: Duration = Duration::from_secs(30);

/// How many regressions' triggers are tried on one violation.
const MAX_SUSPECTS: usize = 3;

/// A failing scenario that has the trigger of a regression, and no other.
pub(super) struct Explained {
    pub suspect: Suspect,
    pub scenario: Scenario,
    /// `None` if it is the scenario that the violation was seen in.
    pub judged: Option<Judged>,
}

pub(super) struct Shrinker<'a> {
    /// The regressions that it may be a repeat of. Shrinking stops once one of them explains it.
    pub suspects: Vec<Suspect>,
    pub explained: Option<Explained>,
    /// A subject on which each candidate must pass, since the violation is known to be absent there.
    pub absent_on: Option<&'a Subject>,
    /// Whether it was stopped for lack of time.
    pub was_hurried: bool,
    /// Whether its candidates run alone, where no other scenario supplies a part of a trigger.
    is_alone: bool,
    /// Whether to try only the first guesses, and no edits.
    only_guesses: bool,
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

impl<'a> Shrinker<'a> {
    pub(crate) fn new(
        strategy: &'static dyn Shrink,
        scenario: &Scenario,
        violation: &Violation,
        absent_on: Option<&'a Subject>,
    ) -> Result<Self> {
        let best = strategy.cut(scenario, violation.step);
        let guesses = strategy.guesses(&best, &violation.resource, &violation.path);
        Ok(Self {
            combinations: guesses.into_iter().chain([best.clone()]).unique().collect(),
            base: best.clone(),
            best,
            has_reproduced: false,
            may_use_stock: violation.code.depends_on_values(),
            suspects: Vec::new(),
            explained: None,
            absent_on,
            was_hurried: false,
            is_alone: false,
            // Each candidate that hangs would take the whole time limit.
            only_guesses: violation.takes_time_limit()
                || (violation.code.at.is_some()
                    && (violation.severity == oracle::Severity::Minor
                        || violation.cause.is_some())),
            violation: violation.clone(),
            oracle: [oracle::of(violation)?],
            strategy,
            tried: HashSet::new(),
            doubtful: HashSet::new(),
        })
    }

    /// Makes the first guesses the scenario with only a suspect's trigger left in it. With
    /// `is_screening`, nothing else is tried.
    pub(super) fn suspecting(mut self, suspects: Vec<Suspect>, is_screening: bool) -> Self {
        self.suspects = suspects;
        let bare = self.with_only_triggers();
        self.combinations = if is_screening {
            bare
        } else {
            [std::mem::take(&mut self.combinations), bare].concat()
        };
        self.only_guesses |= is_screening;
        // Whether it shows on the reference has to be tested.
        let seen = self.explaining(&self.best).filter(|_| self.absent_on.is_none());
        self.explained = seen.map(|suspect| Explained {
            suspect: suspect.clone(),
            scenario: self.best.clone(),
            judged: None,
        });
        self
    }

    /// For each likely suspect, the best scenario with no other trigger than that suspect's.
    fn with_only_triggers(&self) -> Vec<Scenario> {
        let Violation { code, resource, path, .. } = &self.violation;
        let part = shrink::slice(self.strategy, &self.best, resource);
        // A part of the trigger, such as a `-replace` flag, may concern an unconnected resource.
        let with_features = |start: Scenario| {
            let features = start.features();
            (start, features)
        };
        let starts =
            [self.strategy.narrowed(&part, path), part, self.best.clone()].map(with_features);
        let has_trigger = |at: usize| {
            let features = &starts[at].1;
            self.suspects.iter().filter(|one| one.trigger.is_in(features))
        };
        let in_whole = has_trigger(2).filter(|_| self.is_alone);
        let likely = has_trigger(1).chain(in_whole).take(MAX_SUSPECTS);
        // What leads up to the last step may only be a roundabout way to an empty state.
        let short = shrink::last_step_alone(self.strategy, &starts[1].0).map(with_features);
        let bare = likely.flat_map(|Suspect { trigger, .. }| {
            let has_trigger = |(_, features): &&(Scenario, Features)| trigger.is_in(features);
            let start =
                starts.iter().skip(usize::from(!code.depends_on_values())).find(has_trigger);
            let starts = start.into_iter().chain(short.iter().filter(has_trigger));
            starts.filter_map(|(start, features)| {
                self.strategy.without(start, &trigger.extras(code, features))
            })
        });
        bare.collect()
    }

    fn explaining(&self, scenario: &Scenario) -> Option<&Suspect> {
        let features = (!self.suspects.is_empty()).then(|| scenario.features())?;
        self.suspects.iter().find(|one| one.trigger.explains(&self.violation.code, &features))
    }

    /// The suspect whose trigger alone gives a candidate the violation in a kindred form. A lost
    /// `""` is a mix-up of null and empty, but the same bug loses an `"x"`.
    fn explaining_in_kind(&self, scenario: &Scenario, judged: &Judged) -> Option<Suspect> {
        let own = &self.violation;
        let is_kindred = |found: &Violation| {
            found.is_akin_to(own)
                && (&found.resource, &found.path) == (&own.resource, &own.path)
                && (found.severity, !found.is_grave) <= (own.severity, !own.is_grave)
        };
        let is_shown = self.absent_on.is_none() && judged.violations().any(is_kindred);
        is_shown.then(|| self.explaining(scenario).cloned()).flatten()
    }

    /// The next round: the combinations of the last round's successful edits, plus new edits of the
    /// first combination, on the assumption that it still fails.
    fn candidates(&mut self, limit: usize) -> Vec<Candidate> {
        if self.explained.is_some() {
            return Vec::new();
        }
        let mut combined = std::mem::take(&mut self.combinations);
        // These are tried again as the scenario gets smaller, even where they have more steps.
        let is_worth_a_retry =
            self.has_reproduced && !self.only_guesses && !self.suspects.is_empty();
        let bare = if is_worth_a_retry { self.with_only_triggers() } else { Vec::new() };
        combined.retain(|scenario| self.tried.insert(scenario.clone()));
        self.base = combined.first().unwrap_or(&self.best).clone();
        // Until a candidate has reproduced the violation, it is unknown which guess is worth
        // editing.
        let is_worth_it =
            self.has_reproduced || (self.strategy.guesses_mostly_hold() && !combined.is_empty());
        let limit = if is_worth_it && !self.only_guesses { limit } else { 0 };
        let mut candidates = combined.into_iter().map(|scenario| (scenario, None)).collect_vec();
        candidates.extend(self.edited(limit, false));
        candidates.extend(
            bare.into_iter().filter(|one| self.tried.insert(one.clone())).map(|one| (one, None)),
        );
        // A stock edit rewrites the scenario and could trigger a different bug, so it is tried only
        // when no other candidate is left.
        if candidates.is_empty() && self.may_use_stock {
            self.edited(limit, true)
        } else {
            candidates
        }
    }

    fn edited(&mut self, limit: usize, stock: bool) -> Vec<Candidate> {
        if limit == 0 {
            return Vec::new();
        }
        let is_of_order = matches!(self.violation.witness, Some(Witness::Precedes(_)));
        let edits = self.strategy.edits(&self.base).into_iter().enumerate().filter(|(_, edit)| {
            (edit.grain == Grain::Stock) == stock && !(is_of_order && edit.grain == Grain::Timing)
        });
        let edits =
            edits.sorted_by_key(|(_, edit)| (self.doubtful.contains(&edit.label), edit.grain));
        let applied = edits.filter_map(|(order, edit)| {
            Some((edit.apply(self.strategy, &self.base)?, Some((order, edit))))
        });
        // A stock scenario must not turn an unknown failure into a bug that is on record.
        let is_on_record = |scenario: &Scenario| {
            self.explaining(scenario).is_some_and(|one| one.status != Some(Status::New))
        };
        let fresh = applied.filter(|(scenario, _)| {
            !(self.tried.contains(scenario) || stock && is_on_record(scenario))
        });
        let fresh = fresh.unique_by(|(scenario, _)| scenario.clone()).take(limit).collect_vec();
        self.tried.extend(fresh.iter().map(|(scenario, _)| scenario.clone()));
        fresh
    }

    /// `outcomes` has the run of each candidate that failed.
    fn learn(&mut self, candidates: Vec<Candidate>, outcomes: Vec<Option<Judged>>) {
        let (base, mut good, mut is_base_sound) = (self.base.clone(), Vec::new(), true);
        for ((scenario, edit), judged) in candidates.into_iter().zip(outcomes) {
            let Some(step) =
                judged.as_ref().and_then(|judged| Some(judged.find(&self.violation)?.step))
            else {
                // If the base itself passes, a passing edit of the base says nothing about that
                // edit.
                is_base_sound &= scenario != base;
                self.doubtful.extend(edit.filter(|_| is_base_sound).map(|(_, edit)| edit.label));
                continue;
            };
            self.has_reproduced = true;
            good.extend(edit.filter(|(_, edit)| edit.grain != Grain::Stock));
            let scenario = self.strategy.cut(&scenario, step);
            if let Some(suspect) =
                self.explaining(&scenario).filter(|_| self.explained.is_none()).cloned()
            {
                self.explained = Some(Explained { suspect, scenario: scenario.clone(), judged });
            }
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

    /// Forgets the failures that the reference subject has too.
    fn subtract_reference(
        &self,
        executor: &mut Executor<'a>,
        candidates: &[Candidate],
        outcomes: &mut [Option<Judged>],
    ) -> Result<()> {
        let Some(reference) = self.absent_on else { return Ok(()) };
        let failing =
            candidates.iter().zip(outcomes).filter(|(_, judged)| judged.is_some()).collect_vec();
        let cases =
            failing.iter().map(|((scenario, _), _)| (scenario, &self.violation)).collect_vec();
        for ((_, judged), shows) in failing.into_iter().zip(executor.of(reference).shows(&cases)?) {
            judged.take_if(|_| shows == Some(true));
        }
        Ok(())
    }
}

/// Shrinks each scenario as far as it goes, running all candidates of a round in one pack.
pub(super) fn in_packs<'a>(
    investigator: &mut Investigator<'_, 'a>,
    shrinkers: &mut [Shrinker<'a>],
) -> Result<()> {
    let subject = &investigator.executor.subjects[investigator.pair.subject];
    if subject.traits().gives(Prediction) {
        for one in shrinkers.iter_mut().filter(|one| !one.only_guesses && one.explained.is_none()) {
            one.combinations.extend(essence::guesses(&one.best, &one.violation, subject));
        }
    }
    let most = investigator.target().packing().candidates;
    in_rounds(investigator, shrinkers, most, 1, Tuning::Fast)
}

/// Shrinks a scenario that fails only among others, as in a race. Its candidates are those others.
pub(super) fn in_company<'a>(
    investigator: &mut Investigator<'_, 'a>,
    shrinker: &mut Shrinker<'a>,
) -> Result<()> {
    let shrinkers = std::slice::from_mut(shrinker);
    in_rounds(investigator, shrinkers, FRAGILE_ROUND, COPIES_IN_COMPANY, Tuning::Plain)
}

/// A round has at `most` so many edits of each scenario. A candidate fails if any of its `copies` does.
fn in_rounds<'a>(
    investigator: &mut Investigator<'_, 'a>,
    shrinkers: &mut [Shrinker<'a>],
    most: usize,
    copies: usize,
    tuning: Tuning,
) -> Result<()> {
    for round in 0..MAX_ROUNDS {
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
        let trials = rounds
            .iter()
            .zip(&oracles)
            .flat_map(|(round, oracles)| {
                round
                    .iter()
                    .flat_map(move |(scenario, _)| vec![Trial { scenario, oracles }; copies])
            })
            .collect_vec();
        if trials.is_empty() || (round > 0 && investigator.must_hurry()) {
            shrinkers
                .iter_mut()
                .zip(&rounds)
                .for_each(|(shrinker, round)| shrinker.was_hurried = !round.is_empty());
            break;
        }
        let mut judged =
            investigator.executor.judge_at(investigator.pair, &trials, tuning)?.into_iter();
        for (shrinker, round) in shrinkers.iter_mut().zip(rounds) {
            let (mut tested, mut outcomes, mut given_up) = (Vec::new(), Vec::new(), Vec::new());
            for candidate in round {
                let shows = |one: &Judged| one.find(&shrinker.violation).is_some();
                let one = judged.by_ref().take(copies).max_by_key(shows).unwrap_or_default();
                let fails = shows(&one);
                if !fails && let Some(suspect) = shrinker.explaining_in_kind(&candidate.0, &one) {
                    shrinker.explained =
                        Some(Explained { suspect, scenario: candidate.0, judged: Some(one) });
                } else if !fails && one.was_given_up {
                    shrinker.tried.remove(&candidate.0);
                    given_up.extend(candidate.1.is_none().then_some(candidate.0));
                } else {
                    tested.push(candidate);
                    outcomes.push(fails.then_some(one));
                }
            }
            shrinker.subtract_reference(investigator.executor, &tested, &mut outcomes)?;
            let has_progressed = !tested.is_empty();
            shrinker.learn(tested, outcomes);
            // Edits are proposed again by themselves, but guesses are not.
            if has_progressed && !shrinker.has_reproduced {
                shrinker.combinations.extend(given_up);
            }
        }
    }
    Ok(())
}

/// Shrinks a scenario whose violation packing masks or causes. Each candidate runs alone, up to
/// `attempts` times.
pub(super) fn alone<'a>(
    investigator: &mut Investigator<'_, 'a>,
    shrinker: &mut Shrinker<'a>,
    attempts: u32,
) -> Result<()> {
    (shrinker.has_reproduced, shrinker.is_alone) = (true, true);
    // Half shrunk, a race that is on record would look new.
    let is_limited =
        attempts > 1 && investigator.hurry_at.is_some() && shrinker.suspects.is_empty();
    let started = Instant::now();
    for _ in 0..MAX_ROUNDS * 4 {
        let round = shrinker.candidates(1);
        let is_overdue = is_limited && started.elapsed() > LONGEST_RACE_SHRINK;
        if round.is_empty() || is_overdue || investigator.must_hurry() {
            break;
        }
        let mut outcomes = Vec::new();
        for (scenario, _) in &round {
            let (trial, wanted) =
                (Trial { scenario, oracles: &shrinker.oracle }, &shrinker.violation);
            let judged =
                investigator.executor.until_shown(investigator.pair, trial, attempts, |found| {
                    found.repeats(wanted)
                })?;
            outcomes.push(judged.filter(|judged| judged.find(wanted).is_some()));
        }
        shrinker.subtract_reference(investigator.executor, &round, &mut outcomes)?;
        shrinker.learn(round, outcomes);
    }
    Ok(())
}
