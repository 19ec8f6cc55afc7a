//! How much of one of a real provider's resource types a run has reached.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Reach {
    pub scenarios: u64,
    /// The scenarios in which the type was created. If there are none, the type went untested.
    pub created: u64,
    /// The scenarios that ended because the provider refused a config.
    pub discarded: u64,
    /// How many attributes a config could set, at any depth.
    #[serde(default)]
    pub attributes: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commonest_refusal: Option<String>,
    #[serde(skip)]
    pub is_learning: bool,
    /// Each attribute that no applied config set, with the hint that would help.
    pub unexercised: BTreeMap<String, String>,
    pub hints: Vec<String>,
}

impl Reach {
    pub(crate) fn absorb(&mut self, other: &Self) {
        self.unexercised.retain(|name, _| other.unexercised.contains_key(name));
        if self.created == 0 {
            self.hints.clone_from(&other.hints);
        }
        self.scenarios = self.scenarios.saturating_add(other.scenarios);
        self.created = self.created.saturating_add(other.created);
        self.discarded = self.discarded.saturating_add(other.discarded);
    }
}
