//! One step of a history: a config, what happens to the world, and a command.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Resource, Schemas, Value, is_default};

/// What an engine is asked to do.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Command {
    /// Say what would change, and change nothing.
    Plan,
    /// Plan and apply in one call.
    #[default]
    Apply,
    /// Plan, then apply that plan.
    SavedPlan,
    /// Bring state up to date with the cloud.
    RefreshOnly,
    /// Delete everything.
    Destroy,
}

impl Command {
    /// Whether it sets out to make the cloud match the config.
    pub fn applies(self) -> bool {
        matches!(self, Self::Apply | Self::SavedPlan)
    }

    /// Whether it compares the config with state.
    pub fn plans_config(self) -> bool {
        self.applies() || self == Self::Plan
    }
}

/// A command with the options that hold for a whole engine call. Steps that agree on these can
/// share the call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Invocation {
    /// The command.
    pub command: Command,
    /// Whether it reads the cloud first.
    pub refresh: bool,
    /// Whether it leaves alone all that is not a target.
    pub targeted: bool,
}

/// A change made to a resource's object behind the engine's back. If there is no object,
/// nothing happens.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Drift {
    /// One attribute gets a new value.
    Set {
        /// Whose object.
        resource: String,
        /// A top-level attribute.
        attribute: String,
        /// Its value, as a config would write it.
        value: Value,
    },
    /// The object is deleted.
    Delete {
        /// Whose object.
        resource: String,
    },
}

impl Drift {
    pub(crate) fn resource(&self) -> &str {
        let (Self::Set { resource, .. } | Self::Delete { resource }) = self;
        resource
    }
}

/// The cloud drifts, then the command runs on the config.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Step {
    /// What the engine is asked to do.
    #[serde(default)]
    pub command: Command,
    /// Whether it reads the cloud first.
    #[serde(default = "yes", skip_serializing_if = "Clone::clone")]
    pub refresh: bool,
    /// Resources to replace on request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replace: BTreeSet<String>,
    /// The only resources to act on, if any are named.
    #[serde(default, skip_serializing_if = "is_default")]
    pub targets: BTreeSet<String>,
    /// Schemas that change, from this step on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub schemas: Schemas,
    /// What happens in the cloud first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drift: Vec<Drift>,
    /// The whole config. Each resource comes after those that it needs.
    pub resources: Vec<Resource>,
}

fn yes() -> bool {
    true
}

impl Step {
    /// A plain apply of a config.
    pub(crate) fn apply(resources: Vec<Resource>) -> Self {
        Self {
            command: Command::Apply,
            refresh: true,
            replace: BTreeSet::new(),
            targets: BTreeSet::new(),
            schemas: Schemas::new(),
            drift: Vec::new(),
            resources,
        }
    }

    /// What it must have in common with the other steps of an engine call.
    pub fn invocation(&self) -> Invocation {
        let targeted = !self.targets.is_empty();
        Invocation { command: self.command, refresh: self.refresh, targeted }
    }

    /// A resource of the config.
    pub fn resource(&self, name: &str) -> Option<&Resource> {
        self.resources.iter().find(|resource| resource.name == name)
    }

    pub(crate) fn resource_mut(&mut self, name: &str) -> Option<&mut Resource> {
        self.resources.iter_mut().find(|resource| resource.name == name)
    }

    /// All that `name` needs, directly or through others.
    pub(crate) fn needs(&self, name: &str) -> BTreeSet<&str> {
        let mut needed = BTreeSet::new();
        for resource in self.resources.iter().rev() {
            if resource.name == name || needed.contains(resource.name.as_str()) {
                needed.extend(resource.dependencies());
            }
        }
        needed
    }
}
