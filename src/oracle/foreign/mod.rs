//! The rules as they hold for a real provider, of which we have no model.

pub(super) mod history;

use itertools::Itertools;

use super::verdict::MIXES_UP_NULL;
use super::{
    Case, Cause, Comparison, Severity, StepRun, Verdict, Violation, Witness, clean_refresh,
    convergence,
};
use crate::scenario::{Command, Difference, NULL, Path};
use crate::trace::{Action, Change};

/// The values that a plan changes, short of those that only become unknown. For a replacement,
/// those that force it.
pub(super) fn planned_differences(change: &Change) -> Vec<Difference<'_>> {
    let sides = change.before.as_ref().zip(change.after.as_ref());
    let Some((before, after)) =
        sides.filter(|_| [Action::Update, Action::Replace].contains(&change.action))
    else {
        return Vec::new();
    };
    let causes = change.causes.iter().flatten().filter_map(Path::root).collect_vec();
    let is_telling = |one: &Difference<'_>| match one.path.root() {
        Some(name) if !causes.is_empty() => causes.contains(&name),
        _ => one.right.is_known(),
    };
    let (known, unknown): (Vec<_>, Vec<_>) = before
        .differences(after)
        .into_iter()
        .filter(is_telling)
        .partition(|one| one.right.is_known());
    if known.is_empty() { unknown } else { known }
}

/// Adds what a plan should have left alone, and the first attribute that it does not.
pub(super) fn about_change(violation: Violation, change: &Change) -> Violation {
    let mut differences = planned_differences(change);
    differences.sort_by_key(Difference::is_null_against_empty);
    match differences.first() {
        Some(first) => violation.at(&first.path).seeing(
            Action::Same,
            format!("{} from {} to {}", change.action, first.left, first.right),
        ),
        None => violation.seeing(Action::Same, change.action),
    }
}

/// Whether a plan of the applied config, before `run` or in it, changes the resource; none if
/// there was no such plan.
fn is_restless(case: &Case<'_>, run: &StepRun<'_>, name: &str) -> Option<bool> {
    let applied = case.apply_before(run)?;
    let since = case.steps[applied.index + 1..=run.index].iter();
    let plans = since.filter(|later| {
        later.step.command.plans_config() && later.step.resources == applied.step.resources
    });
    plans.map(|plan| plan.action(name) != Action::Same).max()
}

/// An edit of ignored attributes plans nothing.
pub(super) fn check_ignoring(case: &Case<'_>, verdict: &mut Verdict) {
    for run in
        case.successes().filter(|run| run.step.command.plans_config() && run.step.drift.is_empty())
    {
        for own in
            run.step.resources.iter().filter(|own| !own.ignore_changes.is_empty() && !own.import)
        {
            let Some(applied) =
                case.apply_before(run).and_then(|applied| applied.step.resource(&own.name))
            else {
                continue;
            };
            let edits = applied.values.differences(&own.values);
            let is_ignored = |edit: &Difference<'_>| {
                edit.path
                    .root()
                    .is_some_and(|name| own.ignore_changes.contains(&Path::attribute(name)))
            };
            if edits.is_empty()
                || !edits.iter().all(is_ignored)
                || is_restless(case, run, &own.name) != Some(false)
            {
                continue;
            }
            verdict.applies();
            if let Some(change) =
                run.change(&own.name).filter(|change| change.action != Action::Same)
            {
                let violation = Violation::new(
                    run.index,
                    &own.name,
                    format!("an ignored edit plans {}", change.action.with_article()),
                );
                verdict.violate(
                    about_change(violation, change).shown_by(Witness::Plans(change.action)),
                );
            }
        }
    }
}

/// Two engines decide the same. The later one is taken to be the one under test.
pub(super) fn compare(comparison: &Comparison<'_>, verdict: &mut Verdict) {
    let Some(name) = comparison.own.scenario.tested().map(|own| own.name.as_str()) else {
        return;
    };
    for (own, theirs) in comparison.own.alongside(comparison.peer) {
        verdict.applies();
        let [action, their_action] = [own, theirs].map(|run| run.action(name));
        if action == their_action {
            continue;
        }
        let symptom = format!(
            "it decides on {} where its peer decides on {}",
            action.with_article(),
            their_action.with_article()
        );
        let violation = Violation::new(own.index, name, symptom)
            .seeing(format!("as its peer decides: {their_action}"), action);
        return verdict.violations.extend(comparison.is_later.then_some(violation));
    }
}

/// What has left state, or has been replaced, is no longer to be seen.
pub(super) fn check_leaks(case: &Case<'_>, verdict: &mut Verdict) {
    for run in case.successes().filter(|run| run.step.command.writes()) {
        let record = run.record;
        (!record.before.is_empty()).then(|| verdict.applies());
        for (id, object) in record.after.iter().filter(|(id, _)| !record.said.state.tracks(id)) {
            let verb = if run.step.command.destroys() { "a destroy" } else { "a change of id" };
            let violation = Violation::new(
                run.index,
                crate::cloud::label_of(id),
                format!("the real object outlives {verb}"),
            );
            verdict.violate(violation.seeing("no object", &object.values));
        }
    }
}

/// Lets pass what is not this release's fault, and names the rest by resource type and attribute:
/// that is all that tells one of a provider's bugs from another.
pub(crate) fn settle(case: &Case<'_>, verdict: &mut Verdict) {
    for mut violation in std::mem::take(&mut verdict.violations) {
        let Some((run, tested)) = case.steps.get(violation.step).zip(case.scenario.tested()) else {
            continue;
        };
        let failure = run.record.said.failure.as_ref();
        let named = [
            violation.resource.as_str(),
            failure.map_or("", |failure| &failure.resource),
            &tested.name,
        ];
        let Some(own) = named.into_iter().find_map(|name| case.scenario.block_named(name)) else {
            continue;
        };
        let Some(schema) = case.scenario.schemas.get(&own.kind) else { continue };
        let (origin, said) = (schema.origin.clone().unwrap_or_default(), &run.record.said);
        violation.resource.clone_from(&own.name);
        if let Some(change) =
            said.change(&own.name).filter(|_| violation.oracle == convergence::ABOUT.name)
        {
            violation = about_change(violation, change);
        }
        if let Some(detail) = failure
            .filter(|failure| failure.summary.starts_with("Provider "))
            .map(|failure| &failure.detail)
        {
            let place = |name: &String| {
                [":", "[", " ", "."]
                    .iter()
                    .filter_map(|end| detail.find(&format!(".{name}{end}")))
                    .min()
            };
            let first =
                schema.attributes.keys().filter_map(|name| Some((place(name)?, name))).min();
            violation.path = first.map(|(_, name)| Path::attribute(name)).unwrap_or_default();
        }
        let attribute = violation.path.root().unwrap_or_default().to_owned();
        let is_of_refresh = violation.oracle == clean_refresh::ABOUT.name;
        let was_made_before =
            case.apply_before(run).is_some_and(|applied| applied.step.before_upgrade);
        let is_covered = match () {
            () if is_of_refresh => {
                is_restless(case, run, &own.name) == Some(true)
                    || (attribute.is_empty() && run.step.command != Command::Plan)
            }
            () => {
                violation.oracle == convergence::ABOUT.name
                    && (was_made_before
                        || run.step.command != Command::Plan
                        || run.step.resources.iter().any(|own| own.import))
            }
        };
        let excuses = [
            (run.step.before_upgrade, "it is the older release's doing"),
            (
                is_of_refresh && was_made_before,
                "a new release may store more than the older one did",
            ),
            (origin.volatile.contains(&attribute), "it is marked as volatile"),
            (is_covered, "another rule says it better"),
            (own.name != tested.name && failure.is_none(), "it is only needed here"),
        ];
        let is_habit = origin.has_no_null && violation.symptom.ends_with(MIXES_UP_NULL);
        if is_of_refresh && !attribute.is_empty() {
            violation.witness = Some(Witness::Refreshes);
        }
        violation.severity = if is_habit { Severity::Minor } else { violation.severity };
        // Minor findings are grouped: a type may have dozens of each.
        let place = if attribute.is_empty() || violation.severity == Severity::Minor {
            own.kind.clone()
        } else {
            format!("{}.{attribute}", own.kind)
        };
        violation.symptom = format!("{place}: {}", violation.symptom);
        verdict.violate_unless(
            excuses.into_iter().find_map(|(holds, excuse)| holds.then_some(excuse)),
            violation.caused_by(Cause::Symptom),
        );
    }
}

/// A step's config for a resource, with every attribute present.
fn configured(case: &Case<'_>, run: &StepRun<'_>, name: &str) -> crate::scenario::Value {
    let block = crate::scenario::block_of(
        &case.scenario.schemas,
        case.scenario.kind_of(name).unwrap_or_default(),
    );
    block.conform(run.step.resource(name).map_or(&NULL, |own| &own.values))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::clean_refresh::CleanRefresh;
    use crate::oracle::fixture::{Fixture, note};
    use crate::oracle::ignore_changes::IgnoreChanges;
    use crate::oracle::no_leak::NoLeak;
    use crate::scenario::Value;

    #[test]
    fn a_dirty_refresh_is_named_by_its_attribute_unless_that_is_volatile_or_an_sdk_habit() {
        let config = json!([note("a", "x")]);
        let mut run = Fixture::run(
            json!([{"resources": config}, {"command": "refresh-only", "resources": config}]),
        )
        .foreign();
        run.trace[1].said.state.0[0].values.insert("tags", Value::empty_map());
        let settled = |run: &Fixture| {
            run.settled(&CleanRefresh)
                .into_iter()
                .map(|one| (one.symptom, one.severity))
                .collect_vec()
        };
        assert_eq!(
            settled(&run),
            [(
                "thing.tags: a refresh after an apply mixes up null and empty".into(),
                Severity::Major
            )]
        );
        run.origin().has_no_null = true;
        assert_eq!(
            settled(&run),
            [("thing: a refresh after an apply mixes up null and empty".into(), Severity::Minor)]
        );
        run.origin().volatile.insert("tags".into());
        run.trace[1].said.state.0[0].values.insert("note", "y".into());
        assert_eq!(
            settled(&run),
            [("thing.note: a refresh after an apply has the wrong value".into(), Severity::Major)]
        );
    }

    #[test]
    fn an_ignored_edit_plans_nothing() {
        let (config, mut edited) = (json!([note("a", "x")]), note("a", "y"));
        edited["ignore_changes"] = json!(["note"]);
        let plan = |config| json!({"command": "plan", "resources": config});
        let mut run = Fixture::run(
            json!([{"resources": config}, plan(config.clone()), plan(json!([edited]))]),
        )
        .foreign();
        run.assert_passes(&IgnoreChanges);
        run.trace[2].said.plan[0].action = Action::Update;
        run.assert_fails(&IgnoreChanges, "an ignored edit plans an update");
    }

    #[test]
    fn another_decision_is_laid_at_the_later_engine() {
        let run = || {
            Fixture::run(json!([{"resources": [note("a", "x")]}, {"resources": [note("a", "y")]}]))
                .foreign()
        };
        let (peer, mut own) = (run(), run());
        let violations = |own: &Fixture, is_later| {
            let (mut verdict, may_change) = (Verdict::default(), Default::default());
            compare(
                &Comparison {
                    own: &own.case(),
                    peer: &peer.case(),
                    is_later,
                    is_same_layer: true,
                    may_change,
                },
                &mut verdict,
            );
            verdict.violations.len()
        };
        assert_eq!(violations(&own, true), 0);
        own.trace[1].said.plan[0].action = Action::Replace;
        assert_eq!((violations(&own, true), violations(&own, false)), (1, 0));
    }

    #[test]
    fn a_destroyed_object_is_no_longer_seen() {
        let config = json!([note("a", "x")]);
        let mut run = Fixture::run(
            json!([{"resources": config}, {"command": "destroy", "resources": config}]),
        )
        .foreign();
        run.assert_passes(&NoLeak);
        run.trace[1].after = run.trace[1].before.clone();
        run.assert_fails(&NoLeak, "the real object outlives a destroy");
    }
}
