//! How often each situation has been chosen, and how often an oracle has objected to it.

use super::candidate::Candidate;
use super::situation::{Situations, hash};
use super::triggers::Triggers;
use crate::scenario::{Feature, Features};
use crate::strategies::Dice;

/// A few situations share a counter, so that memory does not grow in a long run.
const COUNTERS: u32 = 1 << 22;

/// A lower share of failures says nothing about a situation.
const LEAST_RISK: f32 = 0.2;

/// The chance in a hundred for the riskiest. Only those that run can show that the risk is lower.
const LEAST_ADMITTED: usize = 35;

pub(super) struct Counts {
    counters: Vec<Counter>,
    pub triggers: Triggers,
    /// A counter cannot say that a feature is unused, since it may be shared.
    pub used: Features,
    /// How much the risk of a repeat counts, from 1 up.
    pub wariness: f32,
}

#[derive(Clone, Copy, Default)]
struct Counter {
    chosen: u8,
    failed: u8,
}

impl Default for Counts {
    fn default() -> Self {
        Self {
            counters: vec![Counter::default(); COUNTERS as usize],
            triggers: Triggers::default(),
            used: Features::new(),
            wariness: 1.0,
        }
    }
}

impl Counts {
    pub(super) fn add(&mut self, situations: &Situations) {
        for (id, _) in situations.iter() {
            let counter = &mut self.counters[(id % COUNTERS) as usize];
            counter.chosen = counter.chosen.saturating_add(1);
        }
    }

    pub(super) fn add_chosen(&mut self, candidate: &Candidate) {
        self.add(&candidate.situations);
        self.triggers.add_chosen(&candidate.features);
        self.used.extend(&candidate.features);
    }

    /// Whether to run a scenario of which only the features are known. The likelier it is to repeat a
    /// bug, the less often.
    pub(super) fn admit_unrehearsed(&mut self, dice: &mut Dice<'_>, features: &Features) -> bool {
        let trust = (1.0 - self.triggers.risk(features).min(0.5)).powf(3.0 * self.wariness);
        let is_admitted = dice.percent(LEAST_ADMITTED.max((100.0 * trust) as usize));
        if is_admitted {
            self.triggers.add_chosen(features);
        }
        is_admitted
    }

    pub(super) fn add_failure(&mut self, situations: &Situations, weight: u8) {
        for (id, _) in situations.iter() {
            let counter = &mut self.counters[(id % COUNTERS) as usize];
            // A full counter would make a common situation seem ever more risky.
            counter.failed =
                counter.failed.saturating_add(if counter.chosen < u8::MAX { weight } else { 0 });
        }
    }

    /// What it is worth to meet them once more. A second meeting still counts, since a bug may need
    /// more than its situation.
    pub(super) fn gain(&self, situations: &Situations) -> f32 {
        let each = |(id, worth)| worth / (1.0 + f32::from(self.get(id).chosen)).powi(2);
        situations.iter().map(each).sum()
    }

    /// The chance that a scenario with these situations fails as an earlier one has.
    pub(super) fn risk(&self, situations: &Situations) -> f32 {
        let share = |(id, _)| {
            let Counter { chosen, failed } = self.get(id);
            (f32::from(failed) - 0.5) / (f32::from(chosen) + 1.0)
        };
        situations
            .iter()
            .map(share)
            .filter(|share| *share >= LEAST_RISK)
            .fold(0.0, f32::max)
            .min(1.0)
    }

    pub(super) fn of_feature(&self, feature: Feature) -> u8 {
        self.chosen(hash(feature))
    }

    pub(super) fn chosen(&self, id: u32) -> u8 {
        self.get(id).chosen
    }

    fn get(&self, id: u32) -> Counter {
        self.counters[(id % COUNTERS) as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::campaign::schedule::Schedule;

    #[test]
    fn a_scenario_with_a_frequent_trigger_is_mostly_passed_over_but_not_always() {
        let seed = Schedule::new(1, None, None, None).next().unwrap().seed;
        let (mut counts, dice) = (Counts::default(), &mut seed.spare_dice());
        counts.triggers.set_failures([([Feature::Move].into(), 1000)].into());
        let mut admitted = |feature: Feature| {
            (0..200).filter(|_| counts.admit_unrehearsed(dice, &[feature].into())).count()
        };
        assert_eq!(admitted(Feature::Parent), 200);
        assert!((40..100).contains(&admitted(Feature::Move)));
    }
}
