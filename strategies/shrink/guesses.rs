//! Guesses at the minimal form of a new failure. Most failures need one resource, one attribute and
//! one or two steps, and trying that directly takes fewer runs than shrinking edit by edit.

use itertools::{Itertools, iproduct};

use super::{schemas, steps};
use crate::scenario::{Path, Scenario, address};
use crate::strategies::repair;

/// How many attributes to try one at a time, when the violation does not name one.
const SUSPECTS: usize = 4;

/// The scenario with only the top-level attribute of `path`. If `path` is empty, the attributes
/// that the last step changes are kept instead.
pub(super) fn narrowed(scenario: &Scenario, path: &Path) -> Scenario {
    let mut steps = scenario.steps.iter().rev();
    let (Some(last), earlier) = (steps.next(), steps.find(|step| step.command.applies())) else {
        return scenario.clone();
    };
    let edited = last.resources.iter().filter_map(|new| Some((earlier?.resource(&new.name)?, new)));
    let edited = edited
        .flat_map(|(old, new)| old.values.differences(&new.values))
        .map(|found| found.path)
        .collect_vec();
    let suspects: Vec<&str> = path
        .root()
        .map_or_else(|| edited.iter().filter_map(Path::root).collect(), |root| vec![root]);
    let mut narrow = scenario.clone();
    if !suspects.is_empty() {
        schemas::keep_only(&mut narrow, &suspects);
    }
    narrow
}

pub(super) fn cores(sliced: &Scenario, address: &str, path: &Path) -> Vec<Scenario> {
    let (name, last) = (address::declared(address), sliced.steps.len() - 1);
    let applied = sliced.steps[..last].iter().rposition(|step| step.command.applies());
    let histories = [vec![last], applied.into_iter().chain([last]).collect(), (0..=last).collect()];
    let schemas = sliced.schemas_at(last);
    let own =
        schemas.iter().filter(|(kind, _)| sliced.kind_of(address).is_none_or(|own| own == *kind));
    let attributes = own.flat_map(|(_, schema)| schema.attributes.keys().map(String::as_str));
    let suspects = attributes.filter(|name| path.root().is_none_or(|root| root == *name));
    let suspects = suspects.unique().take(SUSPECTS).map(Some).chain([None]).collect_vec();
    let core = |(kept, suspect, is_alone): (&Vec<usize>, &Option<&str>, bool)| {
        let mut core = sliced.clone();
        for step in core.steps.iter_mut().filter(|_| is_alone && !name.is_empty()) {
            step.resources.retain(|one| address::covers(&one.name, &name));
        }
        schemas::keep_only(&mut core, suspect.as_slice());
        (0..last)
            .rev()
            .filter(|at| !kept.contains(at))
            .for_each(|at| steps::remove(&mut core, at, false));
        repair::scenario(&mut core);
        core.validate().is_ok().then_some(core)
    };
    iproduct!(&histories, &suspects, [true, false])
        .filter_map(core)
        .chain([sliced.clone()])
        .collect()
}
