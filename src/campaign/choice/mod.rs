//! Chooses what to give the engine. Drawing a scenario costs a hundredth of running it, so many
//! candidates are drawn, and those run that meet the rarest situations for the least engine time.

mod candidate;
mod circumstance;
mod rehearsal;
mod situation;

use std::sync::Mutex;

use itertools::Itertools;

use self::candidate::Candidate;
use self::situation::Counts;
use super::Corpus;
use super::schedule::PackPlan;
use crate::error::Result;
use crate::locked;
use crate::process::check_interrupt;
use crate::scenario::{Feature, Features, Scenario};
use crate::strategies::{PackSeed, Steering};
use crate::target::{ScenarioSource, Subject};

/// How many families are drawn for a pack, and how many scenarios each is judged by.
const FAMILIES: usize = 48;
const SAMPLE: usize = 4;
/// Under an aim, a scenario can take hundreds of draws.
const AIMED_FAMILIES: usize = 6;

/// How many candidates are drawn for each scenario of a family, and the most of them that run.
const CANDIDATES: usize = 4;
const LARGEST_FAMILY: usize = 16;

/// A family ends once the worth of its scenarios has fallen to this part.
const LEAST_WORTH: f32 = 0.3;

/// The chance in a hundred that a family is of mutants.
const MUTANT_SHARE: usize = 35;

/// The same for mutants of a scenario that reaches changed code, and how much more they promise.
const FAVOURED_SHARE: usize = 30;
const FAVOUR: f32 = 4.0;

/// The covering set is drawn from this seed, whatever the run's is.
const COVERING_SEED: u64 = 0;

pub(super) struct Chooser<'a> {
    subjects: &'a [Subject],
    source: &'a dyn ScenarioSource,
    corpus: &'a Mutex<Corpus>,
    /// The features of each subject.
    offers: Vec<Features>,
    /// The situations of the scenarios that have been chosen so far.
    counts: Mutex<Counts>,
    /// The first packs of every run, by index.
    covering_set: Vec<Vec<Scenario>>,
}

/// Scenarios with the same features and the same commands, which can share engine calls.
struct Family {
    seed: PackSeed,
    steering: Steering,
    sample: Vec<Candidate>,
    is_favoured: bool,
}

impl Family {
    /// Its gain for its cost, if twice as many scenarios as its sample has were run.
    fn promise(&self, counts: &Counts) -> f32 {
        let gain: f32 = self.sample.iter().map(|one| counts.gain(&one.situations)).sum();
        let cost =
            self.sample.iter().map(|one| one.own_cost + one.shared_cost / (2 * SAMPLE) as f32);
        gain / cost.sum::<f32>().max(1.0) * if self.is_favoured { FAVOUR } else { 1.0 }
    }
}

impl<'a> Chooser<'a> {
    /// `opening` has the packs of the covering set, those of other shards too. A search with an aim
    /// has none.
    pub(super) fn new(
        subjects: &'a [Subject],
        source: &'a dyn ScenarioSource,
        corpus: &'a Mutex<Corpus>,
        opening: impl Iterator<Item = PackPlan>,
    ) -> Result<Self> {
        // The covering set owes nothing to a corpus.
        let (offers, counts, empty) =
            (Subject::offers(subjects), Mutex::default(), Mutex::default());
        let first =
            Chooser { subjects, source, corpus: &empty, offers, counts, covering_set: Vec::new() };
        let opening = opening.filter(|_| !source.has_aim()).map(|plan| plan.seed).collect_vec();
        let last = opening.iter().rposition(|seed| seed.size > 1);
        let covering = |(at, seed): (usize, &PackSeed)| {
            let seed = PackSeed { run: COVERING_SEED, ..*seed };
            let mut pack =
                if Some(at) == last { first.with_unused_features(seed)? } else { Vec::new() };
            let rest = PackSeed { size: seed.size - pack.len(), ..seed };
            pack.extend(first.choose(rest, &Steering::default())?);
            Ok(pack)
        };
        let covering_set = opening.iter().enumerate().map(covering).collect::<Result<_>>()?;
        let Chooser { offers, counts, .. } = first;
        Ok(Self { subjects, source, corpus, offers, counts, covering_set })
    }

    pub(super) fn pack(&self, seed: PackSeed, steering: &Steering) -> Result<Vec<Scenario>> {
        match self.covering_set.get(seed.index as usize) {
            Some(covering) => Ok(covering.iter().take(seed.size).cloned().collect()),
            None => self.choose(seed, steering),
        }
    }

    /// A cheap scenario for each feature that none has used, in at most half of the pack.
    fn with_unused_features(&self, seed: PackSeed) -> Result<Vec<Scenario>> {
        let mut pack = Vec::new();
        for feature in self.offered() {
            if pack.len() == seed.size / 2 || locked(&self.counts).of_feature(feature) > 0 {
                continue;
            }
            let steering = Steering { wanted: [feature].into(), ..Steering::default() };
            let drawn: Vec<_> = seed
                .families(FAMILIES, SAMPLE)
                .map(|seed| self.draw(seed, &steering))
                .try_collect()?;
            let users = drawn
                .into_iter()
                .flatten()
                .filter(|one| one.scenario.features().contains(&feature));
            if let Some(cheapest) = users.min_by(|a, b| a.cost_alone().total_cmp(&b.cost_alone())) {
                locked(&self.counts).add(&cheapest.situations);
                pack.push(cheapest.scenario);
            }
        }
        Ok(pack)
    }

    fn offered(&self) -> Features {
        self.offers.iter().flatten().copied().collect()
    }

    fn choose(&self, seed: PackSeed, steering: &Steering) -> Result<Vec<Scenario>> {
        let sample = if seed.size == 1 { SAMPLE / 2 } else { SAMPLE };
        let mut families: Vec<Family> = seed
            .families(if self.source.has_aim() { AIMED_FAMILIES } else { FAMILIES }, sample)
            .map(|seed| self.family(seed, steering))
            .try_collect()?;
        if seed.size == 1 {
            return Ok(self.best_alone(families).into_iter().collect());
        }
        let mut pack = Vec::new();
        while pack.len() < seed.size {
            let promises = families.iter().map(|one| one.promise(&locked(&self.counts)));
            let Some(best) = promises.position_max_by(f32::total_cmp) else { break };
            let Family { seed: own, steering, .. } = families.swap_remove(best);
            let most = LARGEST_FAMILY.min(seed.size - pack.len());
            let candidates = self.draw(PackSeed { size: CANDIDATES * most, ..own }, &steering)?;
            pack.extend(self.best_of(candidates, most));
            // One more family would cost its calls for very few scenarios.
            if pack.len() + SAMPLE > seed.size {
                break;
            }
        }
        Ok(pack)
    }

    /// It often dwells on a feature that few scenarios have used.
    fn family(&self, seed: PackSeed, steering: &Steering) -> Result<Family> {
        let offered = self.offered();
        let dice = &mut seed.spare_dice();
        let some = (0..12).filter_map(|_| dice.pick(&offered).copied()).collect_vec();
        let rarest = some.into_iter().min_by_key(|one| locked(&self.counts).of_feature(*one));
        let mut wanted: Features = rarest.filter(|_| dice.percent(60)).into_iter().collect();
        // Without a slow write, a lost order mostly goes unseen.
        wanted.extend(dice.percent(50).then_some(Feature::Slow));
        let favoured =
            locked(self.corpus).favoured_mutation(dice).filter(|_| dice.percent(FAVOURED_SHARE));
        let is_favoured = favoured.is_some();
        let mutation = match !is_favoured && dice.percent(MUTANT_SHARE) {
            true => locked(self.corpus).mutation(dice, &(&offered - &steering.avoided)),
            false => favoured,
        };
        let steering = Steering { wanted, mutation, ..steering.clone() };
        Ok(Family { sample: self.draw(seed, &steering)?, seed, steering, is_favoured })
    }

    fn draw(&self, seed: PackSeed, steering: &Steering) -> Result<Vec<Candidate>> {
        check_interrupt()?;
        let drawn = self.source.generate(seed, &self.offers, steering)?;
        Ok(drawn.into_iter().filter_map(|one| Candidate::of(one, self.subjects)).collect())
    }

    fn best_of(&self, mut candidates: Vec<Candidate>, most: usize) -> Vec<Scenario> {
        let (counts, mut chosen, mut least) = (&mut *locked(&self.counts), Vec::new(), 0.0_f32);
        while chosen.len() < most {
            let worths = candidates.iter().map(|one| one.worth(counts)).enumerate();
            let best = worths.max_by(|a, b| a.1.total_cmp(&b.1));
            let Some((at, worth)) = best.filter(|(_, worth)| *worth >= least) else { break };
            // The first few are far ahead only because all that they share with the rest is new.
            if chosen.len() == SAMPLE {
                least = LEAST_WORTH * worth;
            }
            let best = candidates.swap_remove(at);
            counts.add(&best.situations);
            chosen.push(best.scenario);
        }
        chosen
    }

    fn best_alone(&self, families: Vec<Family>) -> Option<Scenario> {
        let counts = &mut *locked(&self.counts);
        let all = families
            .into_iter()
            .flat_map(|one| one.sample)
            .map(|one| (one.worth_alone(counts), one));
        let (_, best) = all.max_by(|a, b| a.0.total_cmp(&b.0))?;
        [&best.situations, &best.of_calls].into_iter().for_each(|met| counts.add(met));
        Some(best.scenario)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::campaign::schedule::Schedule;
    use crate::target::Scope;

    /// The covering set, and the pack after it.
    fn first_packs(subject: Subject, seed: u64) -> (Vec<Scenario>, Vec<Scenario>) {
        let scope = Scope {
            resources: &[],
            examples: &[],
            schema: None,
            aim: Default::default(),
            seed,
            may_adapt: true,
            warn: |_| {},
        };
        let (source, subjects) = (Arc::clone(&subject.target).scenarios(scope).unwrap(), [subject]);
        let mut schedule = Schedule::new(seed, None, None, None).of_chosen();
        let corpus = Mutex::default();
        let chooser = Chooser::new(&subjects, &*source, &corpus, schedule.opening()).unwrap();
        let next = schedule.nth(chooser.covering_set.len()).unwrap();
        (chooser.covering_set.concat(), chooser.pack(next.seed, &Steering::default()).unwrap())
    }

    #[test]
    fn every_seed_opens_with_the_same_scenarios_and_goes_on_with_its_own() {
        let [one, other] = [1, 2].map(|seed| first_packs(Subject::new("builtin").unwrap(), seed));
        assert!(!one.0.is_empty() && one.0 == other.0 && one.1 != other.1);
    }

    #[test]
    fn the_covering_set_uses_every_feature() {
        let subject = Subject::new("tofu@1.11.5").unwrap();
        let offered = subject.traits().features.clone();
        let used: Features =
            first_packs(subject, 1).0.iter().flat_map(Scenario::features).collect();
        assert_eq!(offered.difference(&used).collect_vec(), [&Feature::Number; 0]);
    }
}
