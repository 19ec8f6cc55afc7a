//! A scenario that is only being kept. A search keeps thousands, and JSON takes a twentieth of the memory.

use std::sync::Arc;

use crate::scenario::Scenario;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Compact(Arc<[u8]>);

impl Compact {
    pub(super) fn of(scenario: &Scenario) -> Self {
        Self(serde_json::to_vec(scenario).expect("a scenario is JSON").into())
    }

    pub(super) fn scenario(&self) -> Scenario {
        serde_json::from_slice(&self.0).expect("a scenario reads back")
    }
}
