//! How often the scenarios that have a bug's trigger have shown that bug.

use std::collections::{BTreeMap, VecDeque};

use crate::scenario::Features;

/// When a bug first shows, this many of the latest scenarios say how common its trigger is.
const REMEMBERED: usize = 1000;

#[derive(Default)]
pub(super) struct Triggers {
    latest: VecDeque<Features>,
    known: BTreeMap<Features, Tally>,
}

struct Tally {
    chosen: usize,
    failed: u32,
}

impl Triggers {
    pub(super) fn add_chosen(&mut self, features: &Features) {
        for (needs, tally) in &mut self.known {
            tally.chosen += usize::from(needs.is_subset(features));
        }
        self.latest.push_front(features.clone());
        self.latest.truncate(REMEMBERED);
    }

    /// Takes note of how often each trigger has led to its bug so far.
    pub(super) fn set_failures(&mut self, failures: BTreeMap<Features, u32>) {
        for (needs, failed) in failures {
            let chosen = || self.latest.iter().filter(|used| needs.is_subset(used)).count();
            let chosen = self.known.get(&needs).map_or_else(chosen, |tally| tally.chosen);
            self.known.insert(needs, Tally { chosen, failed });
        }
    }

    /// The chance that a scenario with these features repeats a bug.
    pub(super) fn risk(&self, features: &Features) -> f32 {
        let held = self.known.iter().filter(|(needs, _)| needs.is_subset(features));
        let share =
            |(_, tally): (_, &Tally)| (tally.failed as f32 - 0.5) / (tally.chosen + 2) as f32;
        held.map(share).sum::<f32>().clamp(0.0, 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::Feature::{Import, Module, Move};

    #[test]
    fn a_trigger_is_as_risky_as_it_has_been_and_only_as_a_whole() {
        let (mut triggers, both) = (Triggers::default(), Features::from([Import, Move]));
        (0..3).for_each(|_| triggers.add_chosen(&both));
        triggers.set_failures([(both.clone(), 3)].into());
        assert_eq!(triggers.risk(&[Import, Module, Move].into()), 0.5);
        assert_eq!(triggers.risk(&[Import].into()), 0.0);
        (0..5).for_each(|_| triggers.add_chosen(&both));
        assert_eq!(triggers.risk(&both), 0.25);
    }
}
