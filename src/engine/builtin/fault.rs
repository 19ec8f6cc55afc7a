//! Bugs that can be injected into `builtin`: one for each oracle of the simulated cloud.

use std::collections::BTreeSet;

use strum::VariantNames;

use crate::error::{Error, Result, suggest};

/// The variable that lists them, with commas between.
pub(crate) const FAULTS: &str = "SAMESTATE_FAULTS";

/// Each is named after the oracle that is meant to catch it.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Fault {
    /// Without a refresh, an ignored difference is planned as an update.
    IgnoreChanges,
    /// An update stores `""` for text that was removed.
    HistoryIndependence,
    /// Without a refresh, a replacement skips its delete if `create_before_destroy` was
    /// just removed.
    CreateBeforeDestroy,
    /// A refresh turns a null map into an empty one.
    CleanRefresh,
    /// A resource with an empty set always needs an update.
    Convergence,
    /// A saved plan's updates are not carried out.
    PlanMatchesApply,
    /// Without a refresh, a removed resource is dropped from state, unplanned.
    NoLeak,
    /// A destroy goes in the order of creation.
    DependencyOrder,
    /// A plan overlooks `-replace` of a resource that has no other change.
    MatchesModel,
    /// A refresh-only run panics on an object that is gone.
    NoCrash,
    /// A diff leaves out a changed number.
    DiffPresentation,
    /// A plan shows a changed list as a whole, where an apply shows the element.
    Agreement,
    /// A plan prints the old values of what it updates, sensitive ones too.
    Secrecy,
    /// A refresh-only run that finds drift stores a second entry for the object.
    StateIntegrity,
    /// A destroy updates each object before it deletes it.
    HandsOff,
    /// A replacement that creates first deletes the old object twice.
    Recovery,
    /// A resource that both refers to another and has it in `depends_on` is never updated.
    Equivalence,
}

pub(super) fn parse(list: &str) -> Result<BTreeSet<Fault>> {
    let parse = |name: &str| {
        name.parse().map_err(|_| {
            let cure = suggest(name, Fault::VARIANTS.iter().copied());
            Error::Input(format!("{FAULTS}: builtin has no fault `{name}`; {cure}"))
        })
    };
    list.split(',').map(str::trim).filter(|name| !name.is_empty()).map(parse).collect()
}
