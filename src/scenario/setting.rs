//! The rarer choices of a block or a step, most of which only Terraform and OpenTofu have.

use serde::{Deserialize, Serialize};

use super::{Resource, Scenario, Step, address};

/// A provider configuration other than the default one.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display, strum::EnumIter,
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Configuration {
    East,
    West,
    /// One for each key of the block's `for_each`.
    PerKey,
    /// The same provider under another source address.
    Fork,
}

/// How a resource's `import` is written, and which of its instances it adopts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ImportForm {
    /// The first instance, by a literal id.
    #[default]
    First,
    Last,
    /// Every instance, with a block for each.
    Each,
    /// Every instance, with one block.
    ForEach,
    /// The first instance, by an id that a local value computes.
    ComputedId,
    /// The first instance, by its identity.
    Identity,
    /// The resource block is left to `-generate-config-out`.
    Generated,
    /// The first instance, by another id than the one that the provider then gives it.
    Nickname,
}

/// When a resource invokes an action.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumIter,
    strum::EnumString,
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum ActionEvent {
    BeforeCreate,
    AfterCreate,
    BeforeUpdate,
    AfterUpdate,
}

/// The key that state and plans are encrypted with. The other is the fallback.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum EncryptionKey {
    Old,
    New,
}

impl EncryptionKey {
    pub(crate) fn other(self) -> Self {
        if self == Self::Old { Self::New } else { Self::Old }
    }
}

impl Resource {
    /// The name of the provider configuration that the block itself names.
    pub(crate) fn configuration(&self) -> Option<String> {
        match self.provider_token.is_null() {
            true => self.provider.map(|named| named.to_string()),
            false => Some(format!("for_{}", self.name)),
        }
    }

    pub(crate) fn imports_as(&self, form: ImportForm) -> bool {
        self.import && self.import_form == form
    }

    /// Whether its import adopts the instance at `position`, of `count`.
    pub(crate) fn imports_instance(&self, position: usize, count: usize) -> bool {
        self.import
            && match self.import_form {
                ImportForm::Each | ImportForm::ForEach => true,
                ImportForm::Last => position + 1 == count,
                _ => position == 0,
            }
    }
}

impl Scenario {
    pub(crate) fn uses_fork(&self) -> bool {
        self.resources().any(|one| one.provider == Some(Configuration::Fork))
    }
}

impl Step {
    /// The configuration that serves an instance, such as `east` or `per_key[x]`: its block's, or
    /// else that of the nearest module around it. Empty for the default one.
    pub(crate) fn configuration_of(&self, instance: &str) -> String {
        let named = |at: &str| {
            let block = self.resource(&address::declared(at))?;
            let key = address::key(at).filter(|_| block.provider == Some(Configuration::PerKey));
            Some(address::with_key(&block.configuration()?, key))
        };
        [instance]
            .into_iter()
            .chain(address::ancestors(instance))
            .find_map(named)
            .unwrap_or_default()
    }

    pub(crate) fn generates_config(&self) -> bool {
        self.resources.iter().any(|one| one.imports_as(ImportForm::Generated))
    }
}
