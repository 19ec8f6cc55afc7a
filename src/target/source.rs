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
    /// Whether later scenarios may depend on earlier results, which makes the run unrepeatable.
    pub may_adapt: bool,
    pub warn: fn(&str),
}

pub(crate) trait ScenarioSource: Sync {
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
