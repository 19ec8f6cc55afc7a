//! Scenarios that cost too much ever to be the best for their cost, and that only a long run can
//! afford: each rule in a crowd of instances, and the import command beside each feature.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;

use super::candidate::Candidate;
use super::counts::Counts;
use super::examples::Examples;
use crate::scenario::{CROWD, Feature, Features, Scenario, address};
use crate::strategies::shrink::bulk;
use crate::strategies::{in_a_crowd, with_import_first};

/// A run with less time has no sweeps.
pub(super) const LEAST_BUDGET: Duration = Duration::from_secs(300);

/// One in so many places of a pack may go to an import.
const PLACES_PER_IMPORT: usize = 12;

/// Both start again after this many places of packs, since races do not show every time.
const PERIOD: usize = 10_000;

/// How many imports each feature is to be beside.
const IMPORTS: usize = 3;

/// How often a crowd is sought for a rule. Some have none, such as those of outputs.
const TRIES: usize = 4;

#[derive(Default)]
pub(super) struct Sweeps {
    /// The places of packs since the sweeps began.
    places: usize,
    /// A rule that a crowd has had counts as tried to the full.
    tries_by_rule: BTreeMap<u32, usize>,
    imports_beside: BTreeMap<Feature, usize>,
}

impl Sweeps {
    pub(super) fn advance(&mut self, places: usize) {
        if self.places >= PERIOD {
            *self = Self::default();
        }
        self.places += places;
    }

    /// The next crowds, of about `room` in size. `rehearse` refuses what cannot run. Rare rules come
    /// first, since their crowds put common ones in force too.
    pub(super) fn crowds(
        &mut self,
        mut room: f32,
        examples: &Examples,
        counts: &Counts,
        rehearse: &dyn Fn(Scenario) -> Option<Candidate>,
    ) -> Vec<Candidate> {
        let mut crowds = Vec::new();
        for (rule, kept) in examples.by_rule().sorted_by_key(|(rule, _)| counts.chosen(*rule)) {
            let tries = self.tries_by_rule.entry(rule).or_default();
            if room <= 0.0 || *tries >= TRIES {
                continue;
            }
            *tries += 1;
            let made =
                kept.iter().filter_map(|one| in_a_crowd(&one.compact.scenario(), &one.place));
            let mut rehearsed = made.sorted_by_cached_key(bulk).filter_map(rehearse);
            let Some(crowd) = rehearsed.find(|one| crowded_rules(one).contains(&rule)) else {
                continue;
            };
            self.tries_by_rule.extend(crowded_rules(&crowd).into_iter().map(|one| (one, TRIES)));
            room -= crowd.size;
            crowds.push(crowd);
        }
        crowds
    }

    /// The next imports, for so many `places` of a pack.
    pub(super) fn imports(
        &mut self,
        places: usize,
        drawn: &[Candidate],
        rehearse: &dyn Fn(Scenario) -> Option<Candidate>,
    ) -> Vec<Candidate> {
        let imports = drawn.iter().filter(|one| !one.features.contains(&Feature::Crowd));
        let imports = imports.k_largest_by_key(2 * places, |one| self.due_among(&one.features));
        let imports = imports.filter_map(|one| with_import_first(&one.scenario()));
        let mut imports = imports.map(|one| (one.through(0).features(), one)).collect_vec();
        let mut taken = Vec::new();
        while taken.len() < places / PLACES_PER_IMPORT {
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

/// The rules that are in force on a block with a crowd of instances.
fn crowded_rules(candidate: &Candidate) -> Vec<u32> {
    let scenario = candidate.scenario();
    let is_crowd = |name: &str| {
        let block = address::declared(name);
        scenario.steps.iter().any(|step| step.instances(&block).len() >= CROWD)
    };
    candidate.rules.iter().filter(|(_, at)| is_crowd(&at.address)).map(|(rule, _)| *rule).collect()
}
