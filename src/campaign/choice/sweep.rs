//! Scenarios that cost too much ever to be the best for their cost, and that only a long run can
//! afford: each rule in a crowd of instances, and the import command beside each feature.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;

use super::candidate::Candidate;
use super::examples::Examples;
use crate::scenario::{Feature, Features, Scenario};
use crate::strategies::{Dice, in_a_crowd, with_import_first};

/// A run with less time has no sweeps.
pub(super) const LEAST_BUDGET: Duration = Duration::from_secs(300);

/// Each sweep may add a scenario for every so many places of a pack.
const SHARE: usize = 12;

/// Both start again after this many places of packs, since races do not show every time.
const PERIOD: usize = 10_000;

/// How many imports each feature is to be beside.
const IMPORTS: usize = 3;

#[derive(Default)]
pub(super) struct Sweeps {
    /// The places of packs since the sweeps began.
    places: usize,
    crowded_rules: Vec<u32>,
    imports_beside: BTreeMap<Feature, usize>,
}

impl Sweeps {
    /// The next scenarios of both, for `size` places of a pack. `rehearse` refuses what cannot run.
    pub(super) fn next(
        &mut self,
        dice: &mut Dice<'_>,
        size: usize,
        examples: &Examples,
        drawn: &[Candidate],
        rehearse: &dyn Fn(Scenario) -> Option<Candidate>,
    ) -> Vec<Candidate> {
        if self.places >= PERIOD {
            *self = Self::default();
        }
        self.places += size;
        let mut all = Vec::new();
        if dice.has(Feature::Crowd) {
            all.extend(self.crowds(dice, size / SHARE, examples, rehearse));
        }
        if dice.has(Feature::ImportCommand) {
            all.extend(self.imports(size / SHARE, drawn, rehearse));
        }
        all
    }

    fn crowds(
        &mut self,
        dice: &mut Dice<'_>,
        count: usize,
        examples: &Examples,
        rehearse: &dyn Fn(Scenario) -> Option<Candidate>,
    ) -> Vec<Candidate> {
        let due = examples.by_rule().filter(|(rule, _)| !self.crowded_rules.contains(rule));
        let shuffled = due.sorted_by_cached_key(|_| dice.below(1 << 20));
        let crowds = shuffled.filter_map(|(rule, kept)| {
            let crowds = kept.iter().filter_map(|one| in_a_crowd(&one.scenario, &one.place));
            let in_force = crowds.filter_map(rehearse).filter(|one| one.rules.contains_key(&rule));
            Some((rule, in_force.min_by(|a, b| a.cost_alone.total_cmp(&b.cost_alone))?))
        });
        let (rules, crowds): (Vec<_>, _) = crowds.take(count).unzip();
        self.crowded_rules.extend(rules);
        crowds
    }

    fn imports(
        &mut self,
        count: usize,
        drawn: &[Candidate],
        rehearse: &dyn Fn(Scenario) -> Option<Candidate>,
    ) -> Vec<Candidate> {
        let imports = drawn.iter().filter(|one| !one.features.contains(&Feature::Crowd));
        let imports = imports.filter_map(|one| with_import_first(&one.scenario()));
        let mut imports = imports.map(|one| (one.through(0).features(), one)).collect_vec();
        let mut taken = Vec::new();
        while taken.len() < count {
            let gains = imports.iter().map(|(features, _)| self.due_among(features)).enumerate();
            let Some((best, 1..)) = gains.max_by_key(|(_, gain)| *gain) else { break };
            let (features, scenario) = imports.swap_remove(best);
            if let Some(candidate) = rehearse(scenario) {
                features.iter().for_each(|one| *self.imports_beside.entry(*one).or_default() += 1);
                taken.push(candidate);
            }
        }
        taken
    }

    fn due_among(&self, features: &Features) -> usize {
        let is_due = |one: &&Feature| self.imports_beside.get(one).is_none_or(|n| *n < IMPORTS);
        features.iter().filter(is_due).count()
    }
}
