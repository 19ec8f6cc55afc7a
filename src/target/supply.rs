//! Where a run's scenarios come from.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Reach;
use crate::error::Result;
use crate::scenario::{Features, Fields, Scenario};
use crate::strategies::{PackSeed, Steering};
use crate::trace::Trace;

pub(crate) trait ScenarioSource: Sync {
    /// `offers` has the features of each subject.
    fn generate(
        &self,
        seed: PackSeed,
        offers: &[Features],
        steering: &Steering,
    ) -> Result<Vec<Scenario>>;

    /// Takes note of what came of a pack, on the first subject.
    fn learn(&self, _scenarios: &[Scenario], _traces: &[Option<&Trace>]) {}

    /// How much of each of a real provider's resource types has been reached.
    fn reach(&self) -> BTreeMap<String, Reach> {
        BTreeMap::new()
    }
}

/// Scenarios for the simulated cloud: on random schemas, or on these if there are any.
#[derive(Default)]
pub(crate) struct Simulated(pub Arc<BTreeMap<String, Fields>>);

impl ScenarioSource for Simulated {
    fn generate(
        &self,
        seed: PackSeed,
        offers: &[Features],
        steering: &Steering,
    ) -> Result<Vec<Scenario>> {
        Ok(seed.generate(offers, &Steering { real_types: Arc::clone(&self.0), ..steering.clone() }))
    }
}
