//! The features that a scenario can use. Generators switch them on, subjects declare them, and
//! fingerprints are made of them. `table.rs` describes each.

mod table;
mod usage;

use std::collections::BTreeSet;

use self::table::DESCRIPTORS;
pub use self::table::Feature;
pub(crate) use self::usage::CROWD;
use self::usage::Usage;
use super::{Command, Path, Segment, Type};

/// A set of features.
pub type Features = BTreeSet<Feature>;

/// In place of a minor release: no release of this engine has the feature.
pub(crate) const NEVER: u64 = u64::MAX;

/// All that the rest of samestate knows of a feature, besides how to generate and print it.
#[derive(Clone, Copy)]
pub(crate) struct Descriptor {
    tier: Tier,
    /// How to tell that a scenario uses it.
    usage: Usage,
    /// The minor releases that brought it to Terraform 1, OpenTofu 1 and Pulumi 3.
    pub since: [u64; 3],
    /// The features that generators have to switch on with it.
    pub needs: &'static [Feature],
    pub topic: Topic,
    /// Where one feature can stand in for another, shrinking keeps the one that costs less.
    pub cost: usize,
    pub exclusions: &'static [Exclusion],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tier {
    /// Plain resources and their lifecycle, which `builtin` has too.
    Core,
    /// Beyond the core, and tested on the SDK layers too.
    Resource,
    /// The program around the resources, which a provider never sees.
    Structure,
}

/// What a feature says about the cause of a bug. See `oracle::Cause`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topic {
    /// The type or the spelling of a value.
    Values,
    /// What a command was asked to do.
    Request,
    /// Nothing: whether it survives shrinking depends on the order of the edits.
    Incidental,
    Other,
}

/// Where a feature cannot be used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exclusion {
    Sdkv2,
    /// A reproduction on `terraform_data`, which has no cloud and no schema of its own.
    TerraformData,
    /// A scenario that tests diffs of values: it would decide a resource's fate whatever those are.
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

    pub(crate) fn with(test: impl Fn(&Descriptor) -> bool) -> Features {
        DESCRIPTORS.iter().filter(|(_, own)| test(own)).map(|(feature, _)| *feature).collect()
    }

    pub(crate) fn descriptor(self) -> &'static Descriptor {
        &DESCRIPTORS[self as usize].1
    }

    pub(crate) fn is_structural(self) -> bool {
        self.descriptor().tier == Tier::Structure
    }

    pub(crate) fn is_excluded_from(self, place: Exclusion) -> bool {
        self.descriptor().exclusions.contains(&place)
    }

    /// None for a plain apply.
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
