//! The source of every choice that a generator makes.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use crate::scenario::{Command, Feature, Features};

pub(crate) struct Dice<'a> {
    /// Gives a number below its argument.
    source: Box<dyn FnMut(usize) -> usize + 'a>,
    /// The features that are switched on.
    pub features: Features,
    /// The features that are used far more often than usual.
    pub focus: Features,
    /// The least chance in a hundred that a feature in focus is used where it could be.
    pub least_focus: usize,
}

impl<'a> Dice<'a> {
    pub(crate) fn new(source: impl FnMut(usize) -> usize + 'a) -> Self {
        Self {
            source: Box::new(source),
            features: Features::new(),
            focus: Features::new(),
            least_focus: 0,
        }
    }

    /// Each `stream` of a seed is independent of the others.
    pub(crate) fn seeded(seed: u64, stream: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(stream);
        Self::new(move |bound| rng.next_u32() as usize % bound)
    }

    pub(crate) fn below(&mut self, bound: usize) -> usize {
        if bound > 1 { (self.source)(bound) } else { 0 }
    }

    /// True with a probability of `chance` percent. A fuzzer that has run out of bytes supplies
    /// zeros, so zero must mean "no".
    pub(crate) fn percent(&mut self, chance: usize) -> bool {
        self.below(100) + chance >= 100
    }

    pub(crate) fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    pub(crate) fn has_command(&self, command: Command) -> bool {
        Feature::of_command(command).is_none_or(|one| self.has(one))
    }

    /// Whether to use `feature` here: with `chance` percent if it is switched on, more if in focus.
    pub(crate) fn uses(&mut self, feature: Feature, chance: usize) -> bool {
        self.sometimes(&[(1, feature)], chance).is_some()
    }

    /// With `chance` percent, picks by weight one of the `choices` that are switched on.
    pub(crate) fn sometimes(
        &mut self,
        choices: &[(usize, Feature)],
        chance: usize,
    ) -> Option<Feature> {
        let chosen = self.feature(choices)?;
        let raised = (3 * chance).min(65).max(chance).max(self.least_focus);
        let chance = if self.focus.contains(&chosen) { raised } else { chance };
        self.percent(chance).then_some(chosen)
    }

    pub(crate) fn pick<T>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        self.weighted(choices.into_iter().map(|choice| (1, choice)))
    }

    pub(crate) fn weighted<T>(
        &mut self,
        choices: impl IntoIterator<Item = (usize, T)>,
    ) -> Option<T> {
        let choices: Vec<_> = choices.into_iter().collect();
        let mut roll = self.below(choices.iter().map(|(weight, _)| weight).sum());
        choices.into_iter().find_map(|(weight, choice)| match roll.checked_sub(weight) {
            Some(rest) => {
                roll = rest;
                None
            }
            None => Some(choice),
        })
    }

    /// A count, given the weight of 0, of 1, and so on.
    pub(crate) fn count(&mut self, weights: &[usize]) -> usize {
        self.weighted(weights.iter().copied().zip(0..)).unwrap_or_default()
    }

    /// One of the features that are switched on, by weight.
    pub(crate) fn feature(&mut self, choices: &[(usize, Feature)]) -> Option<Feature> {
        let boosted = |(weight, feature): &(usize, Feature)| {
            (if self.focus.contains(feature) { 3 * weight } else { *weight }, *feature)
        };
        let on: Vec<_> =
            choices.iter().filter(|(_, feature)| self.has(*feature)).map(boosted).collect();
        self.weighted(on)
    }
}
