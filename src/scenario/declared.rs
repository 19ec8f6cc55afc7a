//! Ways in which a provider can declare an attribute to its SDK or to the bridge. None of them
//! changes what a config means.

use heck::ToUpperCamelCase;
use serde::{Deserialize, Serialize};

use super::{Attribute, Command, Feature, KEY, Mode, Quirk, Scenario, Type};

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
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Declared {
    /// A `StateFunc` copes with the API's upper case, in place of a `DiffSuppressFunc`.
    StateFunc,
    /// The set has a hash function of its own, and so another order.
    SetHash,
    /// `CustomizeDiff` forces the replacement, in place of `ForceNew`.
    CustomizeDiff,
    /// It conflicts with each other attribute that is declared so.
    ConflictsWith,
    /// The number is a `TypeInt`.
    Integer,
    /// The block is itself computed or force-new.
    BlockSetting,
    /// Pulumi has another name for it.
    Renamed,
    /// Pulumi has the single block as a list, as with `MaxItemsOne` switched off.
    AsList,
    /// Pulumi gives the text as an asset.
    Asset,
}

impl Declared {
    pub(crate) fn feature(self) -> Feature {
        match self {
            Self::StateFunc => Feature::StateFunc,
            Self::SetHash => Feature::SetHash,
            Self::CustomizeDiff => Feature::CustomizeDiff,
            Self::ConflictsWith => Feature::ConflictsWith,
            Self::Integer => Feature::Integer,
            Self::BlockSetting => Feature::BlockSetting,
            Self::Renamed => Feature::PulumiName,
            Self::AsList => Feature::MaxItemsOne,
            Self::Asset => Feature::Asset,
        }
    }

    pub(crate) fn suits(self, name: &str, own: &Attribute, is_top_level: bool) -> bool {
        let is_optional = own.mode == Mode::Optional && own.default.is_null();
        let is_plain = is_top_level && own.quirk.is_none();
        match self {
            Self::StateFunc => {
                is_top_level && own.quirk == Some(Quirk::UpperCases) && !own.is_filled_in()
            }
            Self::SetHash => own.kind.is_keyed_set(),
            Self::CustomizeDiff => is_plain && own.force_new && own.kind.is_scalar(),
            Self::ConflictsWith => is_top_level && is_optional && own.kind != Type::Dynamic,
            Self::Integer => own.kind == Type::Number && own.mode != Mode::Computed,
            Self::BlockSetting => {
                let has_setting = own.force_new || own.mode == Mode::Computed;
                own.kind.is_block() && has_setting && !own.sensitive && own.mode != Mode::Required
            }
            Self::Renamed => name != KEY,
            Self::AsList => matches!(own.kind, Type::Block(_)),
            Self::Asset => is_plain && is_optional && own.kind == Type::String,
        }
    }
}

impl Attribute {
    pub(crate) fn is(&self, declared: Declared) -> bool {
        self.declared.contains(&declared)
    }

    /// What the bridge calls the attribute `name`.
    pub(crate) fn pulumi_name(&self, name: &str) -> String {
        match self.is(Declared::Renamed) {
            true => format!("my{}", name.to_upper_camel_case()),
            false => name.to_owned(),
        }
    }
}

impl Scenario {
    /// State has only the name of an asset's file, so a provider cannot show that the cloud has
    /// other content.
    pub(crate) fn can_have_assets(&self) -> bool {
        self.steps.iter().all(|step| {
            step.drift.is_empty()
                && step.faults.is_empty()
                && step.command != Command::Import
                && !step.resources.iter().any(|one| one.import || !one.ignore_changes.is_empty())
        })
    }
}
