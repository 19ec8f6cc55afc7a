//! Where a search's scenarios come from.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Reach;
use crate::error::Result;
use crate::scenario::{Features, Fields, Scenario, Signature};
use crate::strategies::{Aim, PackSeed, Steering};
use crate::trace::Trace;

/// What the user has asked a search to cover.
pub(crate) struct Scope<'a> {
    /// The types of `--resource`; empty for all.
    pub resources: &'a [String],
    pub examples: &'a [PathBuf],
    /// The types of `--schema`.
    pub schema: Option<BTreeMap<String, Fields>>,
    pub aim: Aim,
    /// What expressions may call, besides HCL's syntax.
    pub functions: Vec<Signature>,
    pub seed: u64,
    /// This run's shard, counting from 0, and how many there are.
    pub shard: (u64, u64),
    /// When a timed run ends. Only such a run adapts to its results, which makes it unrepeatable.
    pub deadline: Option<std::time::Instant>,
    /// Whether to ignore what earlier runs have learnt.
    pub is_fresh: bool,
    pub warn: fn(&str),
}

/// Whether a source has scenarios that can end in time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Supply {
    Ready,
    /// It is still learning.
    Later,
    Spent,
}

pub(crate) trait ScenarioSource: Sync {
    /// `None` if all its scenarios take about as long, so that the search can plan by itself.
    fn supply(&self) -> Option<Supply> {
        None
    }

    /// `offers` has the features of each subject.
    fn generate(
        &self,
        seed: PackSeed,
        offers: &[Features],
        steering: &Steering,
    ) -> Result<Vec<Scenario>>;

    /// Whether `--feature` or `--without` narrows what it generates.
    fn has_aim(&self) -> bool {
        false
    }

    /// Whether `--feature` and `--without` allow a scenario that was made elsewhere.
    fn admits(&self, _scenario: &Scenario) -> bool {
        true
    }

    /// Takes note of what came of a pack, on the first subject.
    fn learn(&self, _scenarios: &[Scenario], _traces: &[Option<&Trace>]) {}

    /// How much of each of a real provider's resource types has been reached.
    fn reach(&self) -> BTreeMap<String, Reach> {
        BTreeMap::new()
    }
}

/// Scenarios that the user has given, in their order.
impl ScenarioSource for Vec<Scenario> {
    fn generate(&self, seed: PackSeed, _: &[Features], _: &Steering) -> Result<Vec<Scenario>> {
        Ok(self.iter().skip(seed.first as usize).take(seed.size).cloned().collect())
    }
}
