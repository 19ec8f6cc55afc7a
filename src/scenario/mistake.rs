//! One mistake in a config that is otherwise valid: something wrong, in some place.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Role, Step, address, is_default};

/// The text of the sensitive variable that a mistake may use.
pub(crate) const MISTAKEN_SECRET: &str = "hunter8";

/// A mistake in one step's config.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Mistake {
    /// The block that it is in. A block of its own, such as an output, stands beside this one.
    pub(crate) block: String,
    pub(crate) place: Place,
    /// What stands there. A misplaced block and a changed variable have none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) flaw: Option<Flaw>,
    /// The flaw is not converted to the type that the place takes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) bare: bool,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display, strum::EnumIter,
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Place {
    // In the block
    Count,
    ForEach,
    Enabled,
    Argument,
    Provider,
    DependsOn,
    IgnoreChanges,
    ReplaceTriggeredBy,
    Precondition,
    /// The message of a precondition that fails.
    ErrorMessage,
    ProvisionerCommand,
    ProvisionerSource,
    DynamicForEach,
    // Beside it
    Output,
    Local,
    VariableDefault,
    Validation,
    CheckAssertion,
    ProviderArgument,
    ImportId,
    ImportKey,
    ImportForEach,
    MovedKey,
    // Misplaced blocks
    Duplicate,
    ResourceInBlock,
    LifecycleAtTop,
    ImportInModule,
    ImportWithoutResource,
    /// A saved plan is applied with another value for a sensitive variable.
    ChangedVariable,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display, strum::EnumIter,
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Flaw {
    /// A reference to the block that it is in.
    Itself,
    /// The same, to its first instance.
    OwnInstance,
    UndeclaredResource,
    UndeclaredVariable,
    NoSuchAttribute,
    NoSuchKey,
    Unknown,
    Secret,
    Ephemeral,
    Null,
    Object,
    List,
    EmptyText,
    Negative,
    False,
}

impl Flaw {
    /// Whether it stands for a text, which can be converted to what the place takes.
    pub(crate) fn is_convertible(self) -> bool {
        !matches!(self, Self::Object | Self::List | Self::EmptyText | Self::Negative | Self::False)
    }
}

/// The type of what stands in a place.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Takes {
    Text,
    Number,
    Bool,
    Keys,
    Address,
}

impl Place {
    pub(crate) fn takes(self) -> Takes {
        use Place::*;
        match self {
            Count => Takes::Number,
            ForEach | DynamicForEach | ImportForEach => Takes::Keys,
            Enabled | Precondition | Validation | CheckAssertion => Takes::Bool,
            Provider | DependsOn | IgnoreChanges | ReplaceTriggeredBy => Takes::Address,
            _ => Takes::Text,
        }
    }

    /// Whether `flaw` is written otherwise there when it is bare.
    pub(crate) fn converts(self, flaw: Flaw) -> bool {
        match self.takes() {
            Takes::Address => false,
            Takes::Text => flaw == Flaw::Null,
            _ => flaw.is_convertible(),
        }
    }

    pub(crate) fn takes_flaw(self) -> bool {
        !self.is_misplaced_block() && self != Self::ChangedVariable
    }

    fn is_misplaced_block(self) -> bool {
        use Place::*;
        matches!(
            self,
            Duplicate | ResourceInBlock | LifecycleAtTop | ImportInModule | ImportWithoutResource
        )
    }

    /// Whether a block with this role and name has the place.
    pub(crate) fn is_in(self, role: Role, name: &str) -> bool {
        use Place::*;
        match self {
            Argument | Provider | Precondition | ErrorMessage | DynamicForEach => {
                matches!(role, Role::Managed | Role::Data)
            }
            IgnoreChanges | ReplaceTriggeredBy | ProvisionerCommand | ProvisionerSource => {
                role == Role::Managed
            }
            ProviderArgument => address::parent(name).is_empty(),
            ImportInModule => !address::parent(name).is_empty(),
            _ => true,
        }
    }
}

impl Mistake {
    /// Whether the language forbids it. An engine may accept any other, and no model follows its apply.
    pub(crate) fn must_be_refused(&self, step: &Step) -> bool {
        use Flaw::*;
        use Place::*;
        let Some(flaw) = self.flaw else { return self.place != ImportInModule };
        let is_at_root = address::parent(&self.block).is_empty();
        let is_forbidden = match (self.place, flaw) {
            // Engines differ in when they evaluate these, and a failed check is only a warning.
            (CheckAssertion | ProviderArgument | MovedKey | IgnoreChanges | Provider, _) => false,
            // In JSON syntax a reference there is a text.
            (VariableDefault, _) => false,
            (ErrorMessage, _) => true,
            (DependsOn, NoSuchAttribute) => false,
            (_, UndeclaredResource | UndeclaredVariable | NoSuchAttribute | NoSuchKey) => true,
            (Count, Secret) => self.bare,
            (ForEach, Object) | (ImportId, EmptyText | Negative | False | Secret | Ephemeral) => {
                false
            }
            (Count | ForEach | ImportId, _) => true,
            (Enabled, Secret | False) => false,
            (Enabled, _) => true,
            (Argument, Itself | OwnInstance | Ephemeral | Object | List) => true,
            (Precondition | Local, Itself | OwnInstance) => true,
            (Precondition | Validation, Null | Object | List | EmptyText | Negative | False) => {
                true
            }
            (Output, Secret | Ephemeral) => is_at_root,
            _ => false,
        };
        is_forbidden && !step.instances(&self.block).is_empty()
    }

    /// Whether the config alone shows it, whatever the values and the state are.
    pub(crate) fn is_static(&self, step: &Step) -> bool {
        use Flaw::*;
        let is_of_name =
            matches!(self.flaw, Some(UndeclaredResource | UndeclaredVariable | NoSuchAttribute));
        // Such an import is valid for a plan that generates config.
        (self.place.is_misplaced_block() && self.place != Place::ImportWithoutResource)
            || (is_of_name && self.must_be_refused(step))
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flaw = self.flaw.map(|flaw| format!("{flaw} in ")).unwrap_or_default();
        write!(f, "{}{flaw}{}", if self.bare { "bare " } else { "" }, self.place)
    }
}
