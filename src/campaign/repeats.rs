//! Counts how often each bug recurs, to steer the search away from the frequent ones.

use std::collections::BTreeMap;

use crate::finding::Fingerprint;
use crate::oracle;
use crate::scenario::{Feature, Features};
use crate::strategies::Dice;

/// A bug is frequent once its repeats weigh this much.
const FREQUENT: u32 = 12;

/// An error costs double: it spoils the call that it is in, so the other scenarios there run again.
pub(super) fn cost_of_repeat(oracle: &str) -> u8 {
    if oracle == oracle::CRASH { 2 } else { 1 }
}

/// By id: the weight of a bug's repeats, and the features of its scenario.
#[derive(Default)]
pub(super) struct Repeats(BTreeMap<String, (u32, Features)>);

impl Repeats {
    /// Counts one sighting of a bug, in this run or on record.
    pub(super) fn count(&mut self, id: &str, Fingerprint { oracle, features, .. }: &Fingerprint) {
        let (weight, _) = self.0.entry(id.to_owned()).or_insert_with(|| (0, features.clone()));
        *weight += u32::from(cost_of_repeat(oracle));
    }

    /// The weight of the repeats of each trigger, for a search that chooses its scenarios.
    pub(super) fn by_trigger(&self) -> BTreeMap<Features, u32> {
        let mut all = BTreeMap::new();
        for (weight, needs) in self.0.values() {
            let trigger: Features =
                needs.iter().copied().filter(|one| one.can_be_trigger()).collect();
            *all.entry(if trigger.is_empty() { needs.clone() } else { trigger }).or_default() +=
                weight;
        }
        all.retain(|trigger, _| !trigger.is_empty());
        all
    }

    /// Features to leave out of one pack, for any other search. Each frequent bug contributes, half
    /// of the time, one feature that it needs.
    pub(super) fn steer(&self, dice: &mut Dice<'_>) -> Features {
        let avoid = |(_, needs): &(u32, Features)| {
            let optional = needs.iter().copied().filter(|feature| *feature != Feature::ChangeValue);
            dice.pick(optional).filter(|_| dice.percent(50))
        };
        self.0
            .values()
            .filter(|(weight, _)| *weight >= FREQUENT)
            .filter_map(avoid)
            .take(3)
            .collect()
    }
}
