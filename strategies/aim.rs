//! `--feature` and `--without`: which scenarios a search is after.

use crate::scenario::{Features, Scenario};

#[derive(Debug, Clone, Default)]
pub(crate) struct Aim {
    /// Every scenario uses one of these, if there are any.
    pub any_of: Features,
    pub none_of: Features,
}

impl Aim {
    pub(crate) fn is_open(&self) -> bool {
        self.any_of.is_empty() && self.none_of.is_empty()
    }

    pub(crate) fn admits(&self, scenario: &Scenario) -> bool {
        self.is_open() || {
            let used = scenario.features();
            used.is_disjoint(&self.none_of)
                && (self.any_of.is_empty() || !used.is_disjoint(&self.any_of))
        }
    }
}
