//! What a resource type's [`Origin`](crate::scenario::Origin) means for any violation on it.

use super::{Case, Severity, Symptom, Violation, first_that_holds};
use crate::waiver::Waiver;

/// Adds the resource type and the attribute to the symptom, since nothing else tells one bug of a
/// real provider from another. Returns the waiver that holds for the violation, if any does.
pub(super) fn apply(case: &Case<'_>, violation: &mut Violation) -> Option<Waiver> {
    let tested = case.scenario.tested()?;
    let own = case.scenario.block_named(&violation.resource).unwrap_or(tested);
    let (origin, run) = (case.scenario.origin_of(&own.name)?, case.steps.get(violation.step)?);
    if origin.has_no_null && violation.code.is(Symptom::NullAgainstEmpty) {
        violation.severity = Severity::Minor;
    }
    // A type may have dozens of minor findings, so they are grouped by type and not by attribute.
    let attribute = violation.path.root().filter(|_| violation.severity == Severity::Major);
    let at = attribute.map_or(own.kind.clone(), |name| format!("{}.{name}", own.kind));
    violation.symptom = format!("{at}: {}", violation.symptom);
    (violation.code.at, violation.resource) = (Some(at), own.name.clone());
    first_that_holds([
        (run.step.before_upgrade, Waiver::OlderReleasesDoing),
        (
            violation.path.root().is_some_and(|name| origin.volatile.contains(name)),
            Waiver::Volatile,
        ),
        (own.name != tested.name && run.succeeded(), Waiver::OnlyNeeded),
    ])
}
