//! The operations that a step can perform on a cloud object.

use serde::{Deserialize, Serialize};

/// What can be done to an object.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Operation {
    Create,
    Read,
    Update,
    Delete,
    /// A create provisioner ran.
    Provision,
    /// A destroy provisioner ran.
    Deprovision,
    /// A Pulumi provider checks the inputs.
    Check,
    /// A Pulumi provider compares the inputs with state.
    Diff,
    /// A Pulumi program comes to the resource.
    Register,
}

impl Operation {
    /// Whether it happens before the cloud is called, so that the ledger never has it.
    pub(crate) fn is_preparation(self) -> bool {
        matches!(self, Self::Check | Self::Diff | Self::Register)
    }

    pub(crate) fn is_write(self) -> bool {
        matches!(self, Self::Create | Self::Update | Self::Delete)
    }
}
