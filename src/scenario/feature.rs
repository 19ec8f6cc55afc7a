//! The features that a scenario can use: what generators switch on, what subjects declare,
//! and what fingerprints are made of.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use super::{Command, Path, Segment, Type};

/// One thing that a scenario can use. Their order may change.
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
    strum::EnumIter,
    strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is named after the part of the language that it stands for")]
pub enum Feature {
    Number,
    Bool,
    List,
    Set,
    Map,
    Object,
    /// A collection of collections or of objects.
    NestedCollection,
    SingleBlock,
    ListBlock,
    SetBlock,
    Required,
    Computed,
    OptionalComputed,
    Default,
    /// A default on something other than a string, number or bool.
    CollectionDefault,
    ForceNew,
    Sensitive,
    Null,
    Zero,
    AwkwardText,
    Reference,
    DependsOn,
    CreateBeforeDestroy,
    IgnoreAttribute,
    IgnoreKey,
    IgnoreIndex,
    IgnoreAll,
    /// An ignored path that leads through something that the config lacks.
    IgnoreMissing,
    AddResource,
    RemoveResource,
    ChangeValue,
    UnsetValue,
    Reorder,
    Revert,
    ToggleLifecycle,
    Drift,
    Deletion,
    Plan,
    SavedPlan,
    RefreshOnly,
    Destroy,
    NoRefresh,
    Replace,
    ApiReorders,
    ApiEmptyForAbsent,
    ApiUpperCases,
    NewAttribute,
    NewDefault,
    SchemaUpgrade,
    // The core ends here.
    IgnoreWildcard,
    ReplaceOnChanges,
    Secret,
    Protect,
    RetainOnDelete,
    DeletedWith,
    Import,
    Target,
    NestedAttribute,
    // So does what the SDK layers have. The rest is structural.
    Move,
    Count,
    ForEach,
    /// One instance for each of another resource.
    Chained,
    NoInstances,
    /// Dozens of instances.
    Crowd,
    Resize,
    Splat,
    OwnKey,
    WholeObject,
    Length,
    Module,
    NestedModule,
    RepeatedModule,
    DataSource,
    Output,
    Local,
    Variable,
    Validation,
    ModuleOutput,
    Function,
    Arithmetic,
    EdgeNumber,
    Dynamic,
    /// Text that is only ever written where it is sensitive.
    SecretText,
    SensitiveFunction,
    SensitiveVariable,
    SensitiveOutput,
    Precondition,
    FailingCondition,
    Postcondition,
    MoveInstance,
    MoveModule,
    Forget,
    Removed,
    /// A resource that stays in the config, with `enabled = false`.
    Disabled,
    /// An import that stays in the config, whatever the command and the values.
    ImportBlock,
    ImportCommand,
    StateMove,
    StateRemove,
    Taint,
    ReplaceTriggeredBy,
    PreventDestroy,
    Provisioner,
    Spelling,
    Exclude,
    TargetDependents,
    /// The same, in a refresh.
    RefreshDependents,
    /// A target of a destroy or a refresh, or one that the config no longer declares.
    TargetState,
    SavedRefresh,
    SavedDestroy,
    FailBefore,
    FailAfter,
    DeposedDrift,
    Slow,
    Interrupt,
    Upgrade,
    Rewrite,
}

/// A set of features.
pub type Features = BTreeSet<Feature>;

impl Feature {
    /// Every feature.
    pub fn all() -> Features {
        Self::iter().collect()
    }

    /// Plain resources and their lifecycle, which `builtin` and every current engine have.
    pub fn core() -> Features {
        Self::iter().filter(|feature| *feature <= Self::SchemaUpgrade).collect()
    }

    /// Whether it is about the type or the spelling of a value.
    pub(crate) fn is_of_values(self) -> bool {
        let shapes = (Self::Number..=Self::CollectionDefault).contains(&self);
        shapes
            || [
                Self::Dynamic,
                Self::NestedAttribute,
                Self::Null,
                Self::Zero,
                Self::AwkwardText,
                Self::UnsetValue,
                Self::Reorder,
            ]
            .contains(&self)
    }

    /// Whether it is about the program around the resources, and not about what a provider sees.
    pub(crate) fn is_structural(self) -> bool {
        self >= Self::Move
    }

    /// None for a plain apply.
    pub(crate) fn of_command(command: Command) -> Option<Self> {
        Some(match command {
            Command::Apply => return None,
            Command::Plan => Self::Plan,
            Command::SavedPlan => Self::SavedPlan,
            Command::RefreshOnly => Self::RefreshOnly,
            Command::SavedRefresh => Self::SavedRefresh,
            Command::Destroy => Self::Destroy,
            Command::SavedDestroy => Self::SavedDestroy,
            Command::Import => Self::ImportCommand,
            Command::StateMove => Self::StateMove,
            Command::StateRemove => Self::StateRemove,
            Command::Taint => Self::Taint,
        })
    }

    /// The kind of `ignore_changes` entry that `path` is, in a resource of type `block`.
    pub(crate) fn of_ignored(path: &Path, block: &Type) -> Self {
        let Some((parent, _)) = path.split_last() else { return Self::IgnoreAll };
        if path.has_wildcard() {
            Self::IgnoreWildcard
        } else if matches!(block.at(&parent), Some(Type::Map(_))) {
            Self::IgnoreKey
        } else if path.segments().iter().any(|segment| matches!(segment, Segment::Index(_))) {
            Self::IgnoreIndex
        } else {
            Self::IgnoreAttribute
        }
    }
}
