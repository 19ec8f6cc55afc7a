//! The scenarios of one pack, which depend only on the run's seed and the pack's place in the run.

use super::{Dice, Shape, Steering};
use crate::scenario::{Features, Scenario};

/// How many shapes, and how many scenarios for each place, are drawn to find one that an aim admits.
const ATTEMPTS: usize = 60;

#[derive(Debug, Clone, Copy)]
pub(crate) struct PackSeed {
    /// The seed of the run.
    pub run: u64,
    pub index: u64,
    /// How many scenarios the earlier packs of the run hold.
    pub first: u64,
    pub size: usize,
}

impl PackSeed {
    /// Dice for the pack as a whole (part 0) and for each of its scenarios.
    pub(crate) fn dice(&self, part: u64) -> Dice<'static> {
        Dice::seeded(self.run, self.index << 16 | part)
    }

    /// For each scenario, its part number for `dice` and its sequence number in the whole run.
    pub(crate) fn parts(&self) -> impl Iterator<Item = (u64, u64)> + use<> {
        (1..=self.size as u64).zip(self.first..)
    }

    /// Dice for other choices about the pack. Using them does not change its scenarios.
    pub(crate) fn spare_dice(&self) -> Dice<'static> {
        self.dice(u16::MAX.into())
    }

    /// The seeds of `count` smaller packs, which no other pack of the run has.
    pub(crate) fn families(self, count: usize, size: usize) -> impl Iterator<Item = Self> {
        (0..count as u64).map(move |family| Self { index: self.index << 12 | family, size, ..self })
    }

    /// Generates the scenarios. `offers` holds each subject's features: a pack uses either those
    /// that all subjects share, or those of one subject. There are fewer than `size` only if
    /// scenarios that the aim admits are very rare.
    pub(crate) fn generate(&self, offers: &[Features], steering: &Steering) -> Vec<Scenario> {
        let mut dice = self.dice(0);
        let shared = offers.iter().cloned().reduce(|a, b| &a & &b).unwrap_or_default();
        let draw = |part, shape: &Shape| {
            let mut dice = self.dice(part);
            (0..ATTEMPTS)
                .map(|_| super::scenario(&mut dice, shape))
                .find(|one| steering.aim.admits(one))
        };
        let mut best = Vec::new();
        for _ in 0..ATTEMPTS {
            let (one, just_one) = (dice.below(1 << 20) % offers.len().max(1), dice.percent(30));
            let shape = Shape::generate(
                &mut dice,
                offers.get(one).filter(|_| just_one).unwrap_or(&shared),
                steering,
            );
            let pack: Vec<_> =
                (1..=self.size as u64).map_while(|part| draw(part, &shape)).collect();
            best = std::cmp::max_by_key(best, pack, Vec::len);
            if best.len() == self.size {
                break;
            }
        }
        best
    }
}
