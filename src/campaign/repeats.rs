//! Counts how often each bug recurs, to steer the search away from the frequent ones.

use std::collections::BTreeMap;

use crate::finding::Finding;
use crate::oracle;
use crate::scenario::{Feature, Features};
use crate::strategies::Dice;

/// By id: how many more repeats it takes to be frequent, and the features of its scenario.
#[derive(Default)]
pub(super) struct Repeats(BTreeMap<String, (u32, Features)>);

impl Repeats {
    pub(super) fn count(&mut self, id: &str, finding: &Finding) {
        // A failure also costs the other scenarios of its call a second run.
        let tolerated = if finding.violation.oracle == oracle::CRASH { 6 } else { 12 };
        let (left, _) =
            self.0.entry(id.to_owned()).or_insert_with(|| (tolerated, finding.scenario.features()));
        *left = left.saturating_sub(1);
    }

    /// Features to leave out of one pack. Each frequent bug contributes, half of the time, one
    /// feature that it needs.
    pub(super) fn steer(&self, dice: &mut Dice<'_>) -> Features {
        let avoid = |(_, needs): &(u32, Features)| {
            let optional = needs.iter().copied().filter(|feature| *feature != Feature::ChangeValue);
            dice.pick(optional).filter(|_| dice.percent(50))
        };
        self.0.values().filter(|(left, _)| *left == 0).filter_map(avoid).take(3).collect()
    }
}
