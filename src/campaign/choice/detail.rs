//! Situations that are too many, or too seldom drawn, for the first packs of a run.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::circumstance::{Circumstance, Encounter};
use super::rehearsal::Rehearsed;
use super::situation::hash;
use crate::model::Expected;
use crate::scenario::{Command, Difference, Feature, Resource, Step, Type, Value, address};
use crate::trace::Action;

/// A setting that state and config disagree on, when the object goes.
const STALE_SETTING: f32 = 300.0;
/// A guard against a replacement, for each reason to replace.
const GUARDED_REPLACEMENT: f32 = 250.0;
const IGNORED_DRIFT: f32 = 300.0;
/// One edit of a value, between null, zero and anything else.
const TRANSITION: f32 = 120.0;
/// The same to a value that is not known yet. The first such has to pay for an engine call.
const UNKNOWN_TRANSITION: f32 = 30.0 * TRANSITION;
/// What is done to a dependency is the only reason to replace its dependent.
const CAUSED_REPLACEMENT: f32 = 200.0;
/// A dependency that a command may delete though its targets or exclusions name neither end.
const NARROWED_DELETE: f32 = 150.0;

/// On an SDK's layer, how much more the situations of values count.
const VALUES_FIRST: f32 = 5.0;

/// How much these situations count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    None,
    Usual,
    /// Values come before the lifecycle, which is the engine's and not the SDK's.
    ValuesFirst,
}

/// The situations of the instance `name`, by hash, each with its worth.
pub(super) fn of(
    step: &Step,
    own: &Rehearsed,
    met: &BTreeMap<String, Encounter>,
    name: &str,
    detail: Detail,
) -> Vec<(u32, f32)> {
    let expected = own.forecast.resources.get(name).filter(|_| detail != Detail::None);
    let (Some(expected), one) = (expected, &met[name]) else { return Vec::new() };
    let mut all = Vec::new();
    if one.is_judged {
        all.extend(of_lifecycle(step, one));
        let factor = if detail == Detail::ValuesFirst { VALUES_FIRST } else { 1.0 };
        let values =
            own.layout.instance(name).map(|declared| of_values(step, declared, expected, detail));
        all.extend(values.into_iter().flatten().map(|(id, worth)| (id, factor * worth)));
    }
    let stored = expected.instance.iter().flat_map(|held| &held.needs);
    let needed =
        own.layout.needs(name).iter().chain(stored).unique_by(|other| address::declared(other));
    for (other, dependency) in needed.filter_map(|other| met.get_key_value(other)) {
        let is_direct =
            own.layout.instance(name).is_some_and(|it| it.dependencies().contains(&**other));
        all.extend(of_edge(step, [one, dependency], is_direct));
    }
    all
}

fn reason_to_replace(one: &Encounter) -> Option<Feature> {
    one.circumstances.iter().find_map(|circumstance| match circumstance {
        Circumstance::ReplacedFor(reason) => Some(*reason),
        _ => None,
    })
}

fn of_lifecycle(step: &Step, one: &Encounter) -> impl Iterator<Item = (u32, f32)> {
    let goes = matches!(one.action, Some(Action::Delete | Action::Replace));
    let path = (one.action, step.refresh, one.circumstances.contains(&Circumstance::CreatesFirst));
    one.circumstances.iter().filter_map(move |circumstance| match circumstance {
        Circumstance::Stale(_) if goes => Some((hash((circumstance, path)), STALE_SETTING)),
        Circumstance::Guarded => {
            Some((hash((circumstance, reason_to_replace(one)?)), GUARDED_REPLACEMENT))
        }
        _ => None,
    })
}

fn of_values(
    step: &Step,
    declared: &Resource,
    expected: &Expected,
    detail: Detail,
) -> Vec<(u32, f32)> {
    let Expected { action, block, prior, kept, instance, .. } = expected;
    let Some(held) = instance.as_ref().filter(|_| !prior.is_null()) else { return Vec::new() };
    let ignored_drift = |drift: &Difference<'_>| {
        let entry = declared.ignore_changes.iter().find(|path| path.overlaps(&drift.path))?;
        let how = (Feature::of_ignored(entry, block), step.command.only_refreshes());
        let how = (how, drift.left.is_null(), drift.right.is_null());
        (!drift.is_null_against_empty()).then(|| (hash(how), IGNORED_DRIFT))
    };
    let only_edit = prior.differences(kept).into_iter().exactly_one().ok();
    let transition = only_edit.and_then(|edit| {
        let id = hash((transition(&edit, block), action));
        // Only in a preview does the bridge's diff meet an unknown.
        let is_previewed = detail == Detail::ValuesFirst && step.command == Command::Plan;
        match edit.right.is_known() {
            true => Some((id, TRANSITION)),
            false => is_previewed
                .then(|| (hash((id, edit.right == &Value::Unknown)), UNKNOWN_TRANSITION)),
        }
    });
    held.values.differences(prior).iter().filter_map(ignored_drift).chain(transition).collect()
}

/// An edit as a diff sees it. Diffs go wrong where one side is absent, or nearly so.
fn transition(edit: &Difference<'_>, block: &Type) -> u32 {
    let emptiness = |side: &Value| (side.is_null(), side.is_zero(), side.without_zeros().is_null());
    let collection = block.at(&edit.path).filter(|kind| kind.element().is_some());
    let holder = edit.path.split_last().and_then(|(parent, _)| block.at(&parent));
    let is_in_map = matches!(holder, Some(Type::Map(_)));
    hash((
        [edit.left, edit.right].map(emptiness),
        collection
            .map(|kind| (std::mem::discriminant(kind), kind.element() == Some(&Type::String))),
        is_in_map,
    ))
}

/// `ends` are a dependent and its dependency.
fn of_edge(
    step: &Step,
    ends: [&Encounter; 2],
    is_direct: bool,
) -> impl Iterator<Item = (u32, f32)> {
    let holds = |circumstance| ends.map(|end| end.circumstances.contains(&circumstance));
    let (actions, reasons) = (ends.map(|end| end.action), ends.map(reason_to_replace));
    let is_caused = reasons[0]
        .is_some_and(|own| ![Feature::Replace, Feature::Taint].contains(&own))
        && matches!(actions[1], Some(Action::Replace | Action::Update))
        && ends.iter().all(|end| end.is_judged);
    let caused = is_caused.then(|| {
        let how = (actions, reasons[0], holds(Circumstance::CreatesFirst), is_direct);
        (hash(how), CAUSED_REPLACEMENT)
    });
    // The model seldom knows whether it is deleted, but the order of deletes is judged all the same.
    let is_narrowed = !step.is_whole() && holds(Circumstance::Named) == [false; 2];
    let narrowed = (is_narrowed && actions[1] == Some(Action::Delete)).then(|| {
        let how = (step.command.destroys(), step.invocation().extent);
        (hash((actions, how, holds(Circumstance::BlockStays))), NARROWED_DELETE)
    });
    caused.into_iter().chain(narrowed)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::circumstance::encounters;
    use super::super::rehearsal::rehearse;
    use super::*;
    use crate::scenario::Scenario;
    use crate::target::Subject;

    /// Those of `b` in the second step.
    fn details(steps: &serde_json::Value) -> Vec<(u32, f32)> {
        let attributes = json!({"tags": {"type": {"map": "string"}}});
        let whole =
            json!({"format": 1, "schemas": {"thing": {"attributes": attributes}}, "steps": steps});
        let scenario = Scenario::parse("", &whole.to_string()).unwrap();
        let rehearsed = rehearse(&scenario, &Subject::new("builtin").unwrap());
        of(
            &scenario.steps[1],
            &rehearsed[1],
            &encounters(&scenario, &rehearsed)[1],
            "b",
            Detail::Usual,
        )
    }

    #[test]
    fn edits_differ_by_how_empty_each_side_is_and_not_by_their_values() {
        let config =
            |tags| json!({"resources": [{"name": "b", "type": "thing", "values": {"tags": tags}}]});
        let [x, y, zero] = ["x", "y", ""]
            .map(|text| details(&json!([config(json!(null)), config(json!({"k": text}))])));
        assert!(x.len() == 1 && x == y && x != zero);
    }

    #[test]
    fn a_trigger_differs_by_how_its_source_is_replaced() {
        let [one, other] = [false, true].map(|flag| {
            let config = json!([
                {"name": "a", "type": "thing", "create_before_destroy": flag},
                {"name": "b", "type": "thing", "replace_triggered_by": [{"$ref": "a.*"}]},
            ]);
            details(&json!([{"resources": config}, {"replace": ["a"], "resources": config}]))
        });
        assert!(one.len() == 1 && other.len() == 1 && one != other);
    }
}
