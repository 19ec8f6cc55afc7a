//! Pairwise coverage: how many scenarios have used each pair of features together.

use std::collections::BTreeMap;

use super::Dice;
use crate::scenario::{Feature, Features};
use crate::trace::Traits;

/// A count for each pair of features that some subject supports both of. A feature also
/// pairs with itself.
pub(crate) struct FeaturePairs(pub BTreeMap<(Feature, Feature), u64>);

fn pairs(features: &Features) -> impl Iterator<Item = (Feature, Feature)> {
    features.iter().flat_map(|first| features.range(first..).map(|second| (*first, *second)))
}

impl FeaturePairs {
    /// Starts every count at zero. Real providers are left out, since their coverage is
    /// measured by attribute.
    pub(crate) fn among<'a>(subjects: impl Iterator<Item = &'a Traits>) -> Self {
        let possible = subjects
            .filter(|traits| traits.gives(crate::trace::Evidence::Prediction))
            .flat_map(|traits| pairs(&traits.features));
        Self(possible.map(|pair| (pair, 0)).collect())
    }

    pub(crate) fn count(&mut self, features: &Features) {
        for pair in pairs(features) {
            self.0.entry(pair).and_modify(|count| *count += 1);
        }
    }

    /// Often returns a pair to aim for: the least covered of a random sample. Sampling keeps a pair
    /// that cannot be generated from taking over the run.
    pub(crate) fn least_met(&self, dice: &mut Dice<'_>) -> Features {
        let drawn = (0..24).filter_map(|_| self.0.iter().nth(dice.below(self.0.len())));
        let least = drawn.min_by_key(|(_, count)| **count).filter(|_| dice.percent(60));
        least.into_iter().flat_map(|((first, second), _)| [*first, *second]).collect()
    }
}
