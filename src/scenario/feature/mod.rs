//! The features that a scenario can use. Generators switch them on, subjects declare them, and
//! fingerprints are made of them. `table.rs` describes each.

mod table;
mod usage;

use std::collections::BTreeSet;

use self::table::DESCRIPTORS;
pub use self::table::Feature;
pub(crate) use self::usage::CROWD;
pub(crate) use self::usage::Usage;
use super::{Command, Path, Segment, Type};

/// A set of features.
pub type Features = BTreeSet<Feature>;

/// In place of a minor release: no release of this engine has the feature.
pub(crate) const NEVER: u64 = u64::MAX;

/// Everything about a feature, apart from how to generate it and how to write it in a config.
#[derive(Clone, Copy)]
pub(crate) struct Descriptor {
    /// Its comment in the table, if its name does not say it all.
    pub about: &'static str,
    tier: Tier,
    /// How to tell that a scenario uses it.
    pub usage: Usage,
    /// The first minor version of Terraform 1.x, OpenTofu 1.x and Pulumi 3.x that has the feature.
    pub since: [u64; 3],
    /// The features that generators have to switch on with it.
    pub needs: &'static [Feature],
    pub topic: Topic,
    /// It is only one of several ways to bring a situation about, such as a need for an update. Two
    /// failures that differ in such features alone can be one bug.
    is_means: bool,
    /// Another feature that has the same effect, so that either may be in a bug's trigger.
    stands_in_for: Option<Feature>,
    /// When either of two features reproduces a failure, shrinking keeps the one with
    /// the lower cost.
    pub cost: usize,
    pub exclusions: &'static [Exclusion],
    /// It is structural, but the SDK layers have it too.
    reaches_sdk: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tier {
    /// Plain resources and their lifecycle, which `builtin` has too.
    Core,
    /// Beyond the core, and tested on the SDK layers too.
    Resource,
    /// The program around the resources, which a provider never sees.
    Structure,
    /// The same, for the less used parts of Terraform's language and commands.
    Extended,
    /// What only an SDK or the bridge has code for. It is generated only for the SDK layers.
    Sdk,
}

/// What a feature says about the cause of a bug. See `SymptomCode::depends_on`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topic {
    /// The feature concerns the type of a value, or how the value is written.
    Values,
    /// The feature concerns what a command was asked to do, such as `-target` or an import.
    Request,
    /// The feature says nothing about the cause. Whether it survives shrinking depends only on the
    /// order of the shrinking edits.
    Incidental,
    Other,
}

/// Where a feature cannot be used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exclusion {
    Sdkv2,
    Framework,
    /// A reproduction on `terraform_data`, which has no cloud and no schema of its own.
    TerraformData,
    /// A scenario that tests how values are diffed. The feature would decide the planned action
    /// whatever the values are, and so hide a wrong diff.
    ValueScenarios,
}

impl Feature {
    /// Every feature.
    pub fn all() -> Features {
        Self::with(|_| true)
    }

    /// Plain resources and their lifecycle, which `builtin` and every current engine have.
    pub fn core() -> Features {
        Self::with(|descriptor| descriptor.tier == Tier::Core)
    }

    /// The less used parts of Terraform's language and commands.
    pub(crate) fn extended() -> Features {
        Self::with(|descriptor| descriptor.tier == Tier::Extended)
    }

    /// The feature that `samestate explain features` lists under this name.
    pub(crate) fn named(name: &str) -> Result<Self, String> {
        let names: Vec<String> = DESCRIPTORS.iter().map(|(one, _)| one.to_string()).collect();
        let spelt = name.trim().to_lowercase().replace('_', "-");
        names.iter().position(|own| *own == spelt).map(|at| DESCRIPTORS[at].0).ok_or_else(|| {
            let cure = crate::error::suggest(&spelt, names.iter().map(String::as_str));
            format!("there is no feature `{name}`; {cure}")
        })
    }

    pub(crate) fn with(test: impl Fn(&Descriptor) -> bool) -> Features {
        DESCRIPTORS.iter().filter(|(_, own)| test(own)).map(|(feature, _)| *feature).collect()
    }

    pub(crate) fn descriptor(self) -> &'static Descriptor {
        &DESCRIPTORS[self as usize].1
    }

    /// Whether a failure that needs this feature is another bug than one that does not.
    pub(crate) fn can_be_trigger(self) -> bool {
        !self.descriptor().is_means && self.descriptor().topic != Topic::Incidental
    }

    /// Whether a scenario that uses this feature has what `needed` provides.
    pub(crate) fn serves_as(self, needed: Self) -> bool {
        self == needed || self.descriptor().stands_in_for == Some(needed)
    }

    pub(crate) fn is_command(self) -> bool {
        matches!(self.descriptor().usage, Usage::Commands(_))
    }

    pub(crate) fn is_structural(self) -> bool {
        matches!(self.descriptor().tier, Tier::Structure | Tier::Extended)
    }

    /// Whether it is of the program's structure, and no provider sees it.
    pub(crate) fn is_beyond_sdk(self) -> bool {
        self.is_structural() && !self.descriptor().reaches_sdk
    }

    pub(crate) fn is_of_sdk(self) -> bool {
        self.descriptor().tier == Tier::Sdk
    }

    /// Whether a subject that lacks it can overlook it, and so run the scenario all the same.
    pub(crate) fn can_be_overlooked(self) -> bool {
        self.is_of_sdk()
            && ![Self::BlockSetting, Self::KeylessDefault, Self::NullElement].contains(&self)
    }

    pub(crate) fn is_excluded_from(self, place: Exclusion) -> bool {
        self.descriptor().exclusions.contains(&place)
    }

    /// The feature that a command needs. `None` for a plain apply.
    pub(crate) fn of_command(command: Command) -> Option<Self> {
        Self::with(|own| matches!(own.usage, Usage::Commands(all) if all[0] == command)).pop_first()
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
