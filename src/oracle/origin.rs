//! What a resource type's [`Origin`](crate::scenario::Origin) means for any violation on it.

use super::{Case, Cause, Severity, StepRun, Symptom, Violation, first_that_holds};
use crate::scenario::origin::STEM;
use crate::scenario::{Command, Segment, Value};
use crate::waiver::Waiver;

/// Adds the resource type and the attribute to the symptom, since nothing else tells one bug of a
/// real provider from another. Returns the waiver that holds for the violation, if any does.
pub(super) fn apply(case: &Case<'_>, violation: &mut Violation) -> Option<Waiver> {
    let tested = case.scenario.tested()?;
    let own = case.scenario.block_named(&violation.resource).unwrap_or(tested);
    let (origin, run) = (case.scenario.origin_of(&own.name)?, case.steps.get(violation.step)?);
    if origin.has_no_null && violation.code.is(Symptom::NullAgainstEmpty) {
        (violation.severity, violation.cause) = (Severity::Minor, Some(Cause::NoNull));
    } else {
        violation.cause = cause(run, &own.name, violation);
    }
    // A type may have dozens of findings that only concern state, so those are grouped by type.
    let stands_alone = violation.severity == Severity::Major || violation.is_grave;
    let attribute = violation.path.root().filter(|_| stands_alone);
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
        (
            origin.view.is_some() && never_settles(case, &own.name, violation),
            Waiver::LeftToAnotherRule,
        ),
    ])
}

/// Whether a plan straight after an apply changes the attribute. Its import, its history and its
/// data source then differ too, for the one reason that `convergence` reports.
fn never_settles(case: &Case<'_>, name: &str, violation: &Violation) -> bool {
    let is_confirming = |run: &&StepRun<'_>| {
        run.step.command == Command::Plan
            && run.is_undisturbed()
            && case.apply_before(run).is_some_and(|applied| {
                applied.step.resources == run.step.resources && !applied.step.before_upgrade
            })
    };
    let mut changes = case
        .successes()
        .filter(is_confirming)
        .filter_map(|run| run.change(name))
        .filter(|change| !change.imports);
    ![super::CRASH, super::convergence::RULE.about.name].contains(&violation.oracle)
        && changes.any(|change| {
            change.differences().iter().any(|one| one.path.root() == violation.path.root())
        })
}

fn cause(run: &StepRun<'_>, name: &str, violation: &Violation) -> Option<Cause> {
    let written = run.step.resource(name)?.values.get(&violation.path)?;
    let texts = || written.parts().into_iter().filter_map(Value::as_str);
    let is_recased = |text: &str| {
        let other = text.to_lowercase();
        other != text
            && (violation.actual.contains(&other) || run.stored(name).to_string().contains(&other))
    };
    let is_in_list = matches!(violation.path.segments().last(), Some(Segment::Index(_)));
    let blocks = if is_in_list { std::slice::from_ref(written) } else { written.items() };
    let attribute = violation.path.segments().iter().rev().find_map(|segment| match segment {
        Segment::Key(name) => Some(name),
        _ => None,
    });
    let is_id = attribute.is_some_and(|name| {
        name.rsplit_once('_').is_some_and(|(_, last)| ["id", "ids", "arn", "arns"].contains(&last))
    });
    match () {
        () if violation.path.is_whole() => None,
        () if texts().any(str::is_empty) => Some(Cause::EmptyText),
        () if blocks.contains(&Value::empty_map()) => Some(Cause::EmptyBlock),
        () if is_id && texts().any(|text| text.contains(STEM)) => Some(Cause::MadeUpId),
        () => texts().any(is_recased).then_some(Cause::LetterCase),
    }
}

/// Whether two values differ at most in how they are written: null or empty, the case of letters,
/// or the layout of JSON.
pub(super) fn are_equivalent(one: &Value, other: &Value) -> bool {
    let plain =
        |value: &Value| {
            value.without_zeros().replace(&mut |part| {
                let text = part.as_str()?;
                let json = serde_json::from_str(text)
                    .ok()
                    .map(|json| without_single_lists(&Value::from_plain(&json)));
                Some(json.unwrap_or_else(|| {
                    Value::String(text.trim_end_matches(['.', '/']).to_lowercase())
                }))
            })
        };
    plain(one) == plain(other)
}

/// A policy may write one item with or without a list around it.
fn without_single_lists(json: &Value) -> Value {
    json.replace(&mut |part| match part {
        Value::List(items) if items.len() == 1 => Some(without_single_lists(&items[0])),
        _ => None,
    })
}
