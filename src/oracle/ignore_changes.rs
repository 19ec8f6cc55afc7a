use std::collections::BTreeSet;

use super::{Case, StepRun, Symptom, Verdict, Witness};
use crate::cloud::Operation;
use crate::model::{Expected, provider};
use crate::scenario::{Difference, NULL, Path, Resource, Type, Value};
use crate::trace::Action;
use crate::waiver::Waiver;

rule! {
    /// Where the only differences, from an edit or from drift, lie at ignored paths that exist on
    /// both sides, no update or replacement is planned, with refresh or without. Where a refresh
    /// diffs against the program, it decides as a plan does. An update sends the prior state's
    /// value at an ignored path, never the new config's, and in a set it keeps that value with the
    /// same element. A difference elsewhere is never swallowed. A replacement takes the configured
    /// value.
    ///
    /// Allowed: a refresh records drift at an ignored path in state, and one that diffs against
    /// state reports it. Without refresh, an unrelated update sends the stale value. Dropping an
    /// ignored list element is an update. A default
    /// fills an ignored null. A change of sensitivity alone is an update. A dependent outside
    /// the targets is made again from its old inputs.
    "ignore-changes", Alone(check), needs: &[]
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    for run in case.successes() {
        for resource in ignoring(run).filter(|_| run.step.command.plans_config()) {
            let [Some(planned), Some(settled)] =
                [&run.forecast, &run.settled].map(|all| all.resources.get(&resource.name))
            else {
                check_edit(case, run, resource, verdict);
                continue;
            };
            if run.operations(&resource.name).contains(&Operation::Create)
                || run.action(&resource.name) == Action::Replace
            {
                check_replacement(case, run, resource, verdict);
            }
            if !planned.prior.is_null()
                && planned.is_targeted
                && !planned.is_forced
                && (planned.certain || run.step.is_whole())
            {
                check_plan(case, run, resource, planned, verdict);
                check_update(case, run, resource, settled, verdict);
            }
        }
        if let Some(applied) = case.apply_before(run).filter(|_| case.traits.refresh_diffs_program)
        {
            for resource in
                ignoring(applied).filter(|_| run.step.refreshes() && run.step.is_whole())
            {
                check_refresh(case, applied, run, resource, verdict);
            }
        }
    }
}

fn ignoring<'a>(run: &'a StepRun<'_>) -> impl Iterator<Item = &'a Resource> {
    run.layout.managed().filter(|resource| !resource.ignore_changes.is_empty())
}

/// How an object differs from a config.
#[derive(Debug, PartialEq)]
enum Gap {
    /// Only at ignored paths, such as this one.
    Ignored(Path),
    /// At this path, which is not ignored.
    Real(Path),
    /// Not at all, or only where an ignored path is missing on one side.
    Neither,
}

fn gap(
    case: &Case<'_>,
    block: &Type,
    object: &Value,
    config: &Value,
    ignored: &BTreeSet<Path>,
) -> Gap {
    let wanted = provider::plan(block, object, config);
    let is_apart = |found: &&Difference<'_>| !ignored.iter().any(|path| path.overlaps(&found.path));
    let blurred_object = case.traits.as_provider_sees(block, object);
    let blurred_wanted = case.traits.as_provider_sees(block, &wanted);
    let certain = blurred_object.differences(&blurred_wanted);
    if let Some(real) = certain.iter().filter(|found| found.right.is_known()).find(is_apart) {
        return Gap::Real(real.path.clone());
    }
    let is_ignored = |found: &Difference<'_>| {
        ignored.iter().filter(|path| path.covers(&found.path)).any(|path| {
            let exact = found.path.prefix(path.segments().len());
            let in_map = exact
                .split_last()
                .is_some_and(|(parent, _)| matches!(block.at(&parent), Some(Type::Map(_))));
            in_map || (object.get(&exact).is_some() && wanted.get(&exact).is_some())
        })
    };
    let all = object.differences(&wanted);
    match all.first() {
        Some(first) if all.iter().all(is_ignored) => Gap::Ignored(first.path.clone()),
        _ => Gap::Neither,
    }
}

fn check_plan(
    case: &Case<'_>,
    run: &StepRun<'_>,
    resource: &Resource,
    planned: &Expected,
    verdict: &mut Verdict,
) {
    let (name, action) = (&resource.name, run.action(&resource.name));
    if !planned.certain && resource.values.references().next().is_some() {
        return verdict.abstain(Waiver::RefersToUnpredicted);
    }
    let gap = gap(case, &planned.block, &planned.prior, &planned.config, &resource.ignore_changes);
    if gap != Gap::Neither {
        verdict.applies();
    }
    match gap {
        Gap::Ignored(path) if ![Action::Same, Action::Import].contains(&action) => {
            let excuse = match () {
                () if !planned.certain => Some(Waiver::IgnoredPathIsMissing),
                () if planned.action != Action::Same => Some(Waiver::DefaultFillsIgnoredNull),
                () if planned.allows(action) => Some(Waiver::ChoiceIsOpen),
                () if planned.marks_may_change && action == Action::Update => {
                    Some(Waiver::SensitivityChanges)
                }
                () => None,
            };
            let violation = run.violation(name, Symptom::IgnoredIsPlanned).at(&path);
            verdict.violate_unless(
                excuse,
                violation.seeing(Action::Same, action).shown_by(Witness::Plans(action)),
            );
        }
        Gap::Real(path) if action == Action::Same => {
            let violation = run.violation(name, Symptom::OtherIsSwallowed).at(&path);
            verdict.violate(violation.seeing("a change", action).consequence());
        }
        _ => {}
    }
}

/// Checks, without the model, that an edit of only ignored attributes plans no change. An earlier
/// empty plan of the unedited config must have shown that nothing else is pending.
fn check_edit(case: &Case<'_>, run: &StepRun<'_>, own: &Resource, verdict: &mut Verdict) {
    let Some(applied) =
        case.apply_before(run).and_then(|applied| applied.layout.instance(&own.name))
    else {
        return;
    };
    let edits = applied.values.differences(&own.values);
    let is_ignored = |edit: &Difference<'_>| own.ignore_changes.contains(&edit.path.prefix(1));
    let is_calm = run.step.drift.is_empty()
        && !own.import
        && case.has_perpetual_diff(run, &own.name) == Some(false);
    if is_calm && !edits.is_empty() && edits.iter().all(is_ignored) {
        verdict.applies();
        if let Some(change) = run.change(&own.name).filter(|change| change.action != Action::Same) {
            verdict.violate(run.violation(&own.name, Symptom::IgnoredIsPlanned).planning(change));
        }
    }
}

fn check_update(
    case: &Case<'_>,
    run: &StepRun<'_>,
    resource: &Resource,
    settled: &Expected,
    verdict: &mut Verdict,
) {
    if run.operations(&resource.name) != [Operation::Update] {
        return;
    }
    verdict.applies();
    let as_provider_sees = |values| case.traits.as_provider_sees(&settled.block, values);
    let (prior, sent) =
        (as_provider_sees(&settled.prior), as_provider_sees(run.live(&resource.name)));
    for difference in prior.differences(&sent) {
        let is_on_both_sides = |ignored: &Path| {
            let exact = difference.path.prefix(ignored.segments().len());
            [&settled.prior, &settled.config].iter().all(|side| side.get(&exact).is_some())
        };
        if resource
            .ignore_changes
            .iter()
            .any(|ignored| ignored.covers(&difference.path) && is_on_both_sides(ignored))
        {
            let filled = difference.left.is_null()
                && as_provider_sees(&settled.kept).get(&difference.path) == Some(difference.right);
            let violation = run.violation(&resource.name, Symptom::UpdateChangesIgnored);
            let violation =
                violation.at(&difference.path).seeing(difference.left, difference.right);
            verdict.violate_unless(filled.then_some(Waiver::DefaultFillsIgnoredNull), violation);
        }
    }
}

/// A replacement must take the configured value at an ignored path, not the old object's value.
fn check_replacement(
    case: &Case<'_>,
    run: &StepRun<'_>,
    resource: &Resource,
    verdict: &mut Verdict,
) {
    let (name, settled) = (&resource.name, &run.settled.resources[&resource.name]);
    let promised = run.change(name).and_then(|change| change.after.as_ref());
    let made = run.operations(name).contains(&Operation::Create).then(|| run.live(name));
    let Some(made) = made.or(promised).filter(|_| !settled.prior.is_null()) else { return };
    verdict.applies();
    let [wanted, made, kept] = [&settled.made, made, &settled.kept]
        .map(|values| case.traits.as_provider_sees(&settled.block, values));
    for difference in
        wanted.surprises(&made).iter().filter(|difference| difference.right.is_known())
    {
        let Some(ignored) =
            resource.ignore_changes.iter().find(|ignored| ignored.overlaps(&difference.path))
        else {
            continue;
        };
        if kept.get(&difference.path).unwrap_or(&NULL).admits(difference.right) {
            let depth = if ignored.segments().len() > 1 { "a nested" } else { "a top-level" };
            let violation = run.violation(name, Symptom::ReplacementKeepsIgnored.of([depth]));
            verdict.violate_unless(
                (!settled.is_targeted).then_some(Waiver::RemadeOutsideTargets),
                violation.at(&difference.path).seeing(difference.left, difference.right),
            );
        }
    }
}

fn check_refresh(
    case: &Case<'_>,
    applied: &StepRun<'_>,
    run: &StepRun<'_>,
    resource: &Resource,
    verdict: &mut Verdict,
) {
    let name = &resource.name;
    let live = run.prior.current(name).and_then(|instance| run.record.before.get(&instance.id));
    let Some(live) = live.filter(|live| live.values != *applied.live(name) && run.was_in_sync)
    else {
        return;
    };
    let Some(Expected { block, config, certain: true, .. }) = applied.settled.resources.get(name)
    else {
        return;
    };
    // A refresh that runs the program reports a renamed resource by its new name.
    let holder = run.prior.current(name).and_then(|instance| run.holder(&instance.id));
    let now = holder.map_or(name, |instance| &instance.name);
    let reported = run.record.said.drift.iter().find(|change| [name, now].contains(&&change.name));
    let action = reported.map_or(Action::Same, |change| change.action);
    verdict.applies();
    // A refresh diffs against the last applied inputs: the config, with old values at
    // ignored paths.
    let program =
        crate::model::ignore::apply(block, applied.live(name), config, &resource.ignore_changes);
    if program.has_one_sided_parent && !case.traits.ignores_lopsided_paths {
        return verdict.abstain(Waiver::IgnoredPathIsMissing);
    }
    let program = program.config;
    let (symptom, path, expected) =
        match gap(case, block, &live.values, &program, &resource.ignore_changes) {
            Gap::Ignored(path) if action != Action::Same => {
                (Symptom::RefreshReportsIgnored, path, Action::Same)
            }
            Gap::Real(path) if action == Action::Same && run.step.command.only_refreshes() => {
                (Symptom::RefreshSwallowsDrift, path, Action::Update)
            }
            _ => return,
        };
    let violation = run.violation(name, symptom).at(&path);
    verdict.violate(violation.seeing(format!("as a preview decides: {expected}"), action));
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::oracle::fixture::{Fixture, note};

    fn config(values: Json, ignored: &str) -> Json {
        json!([{"name": "a", "type": "thing", "values": values, "ignore_changes": [ignored]}])
    }

    fn edit(old: Json, new: Json, ignored: &str) -> Fixture {
        Fixture::run(
            json!([{"resources": config(old, ignored)}, {"resources": config(new, ignored)}]),
        )
    }

    #[test]
    fn an_ignored_edit_plans_nothing() {
        let mut run = edit(json!({"tags": {"k": "x"}}), json!({"tags": {"k": "y"}}), "tags.k");
        run.assert_passes(&RULE);
        run.trace[1].said.plan[0].action = Action::Update;
        run.assert_fails(&RULE, "an ignored difference is planned");
    }

    #[test]
    fn a_path_that_one_side_lacks_is_judged_only_where_the_engine_defines_that() {
        let values = |note| json!({"note": note, "tags": {"k": "x"}});
        let mut run = edit(values("x"), values("y"), "note");
        run.trace[1].said.plan[0].action = Action::Update;
        run.traits.ignores_lopsided_paths = false;
        run.assert_fails(&RULE, "an ignored difference is planned");
        let tags =
            run.scenario.schemas.get_mut("thing").unwrap().attributes.get_mut("tags").unwrap();
        tags.mode = crate::scenario::Mode::OptionalComputed;
        run.scenario.steps[1].resources[0].ignore_changes.insert("tags.k".parse().unwrap());
        run.assert_exempts(&RULE, Waiver::IgnoredPathIsMissing);
    }

    #[test]
    fn an_edit_beside_it_is_not_swallowed() {
        let mut run =
            edit(json!({"tags": {"k": "x"}}), json!({"tags": {"k": "y", "m": "y"}}), "tags.k");
        run.assert_passes(&RULE);
        run.trace[1].said.plan[0].action = Action::Same;
        run.assert_fails(&RULE, "a difference elsewhere is swallowed");
    }

    #[test]
    fn an_update_keeps_each_ignored_value_with_its_element() {
        let rules = |note| json!({"note": note, "rule": [{"key": "p", "weight": 1}, {"key": "q", "weight": 2}]});
        let mut run = edit(rules("x"), rules("y"), "rule[*].weight");
        run.assert_passes(&RULE);
        let live = &mut run.trace[1].after.get_mut("a@1").unwrap().values;
        *live.get_mut(&"rule.p.weight".parse().unwrap()).unwrap() = 2.into();
        run.assert_fails(&RULE, "an update changes an ignored value");
    }

    #[test]
    fn a_replacement_takes_the_configured_value() {
        let [old, new] = ["x", "y"].map(|text| config(json!({"tags": {"k": text}}), "tags.k"));
        let mut run =
            Fixture::run(json!([{"resources": old}, {"replace": ["a"], "resources": new}]));
        assert_eq!(run.verdict(&RULE).violations, []);
        run.trace[1]
            .after
            .get_mut("a@2")
            .unwrap()
            .values
            .insert("tags", Value::map([("k", "x".into())]));
        run.assert_fails(&RULE, "a replacement keeps the old value at a nested ignored path");
        run.scenario.steps[1].targets.insert("b".into());
        run.assert_exempts(&RULE, Waiver::RemadeOutsideTargets);
    }

    #[test]
    fn only_a_refresh_that_diffs_against_state_may_report_ignored_drift() {
        let config = config(json!({"note": "x"}), "note");
        let drift = json!([{"set": {"resource": "a", "attribute": "note", "value": "y"}}]);
        let mut run =
            Fixture::run(json!([{"resources": config}, {"drift": drift, "resources": config}]));
        run.assert_passes(&RULE);
        run.traits.refresh_diffs_program = true;
        run.assert_fails(&RULE, "a refresh reports ignored drift");
    }

    #[test]
    fn an_ignored_edit_plans_nothing_on_a_real_provider() {
        let (config, mut edited) = (json!([note("a", "x")]), note("a", "y"));
        edited["ignore_changes"] = json!(["note"]);
        let plan = |config| json!({"command": "plan", "resources": config});
        let mut run = Fixture::run(
            json!([{"resources": config}, plan(config.clone()), plan(json!([edited]))]),
        )
        .on_real_provider();
        run.assert_passes(&RULE);
        run.trace[2].said.plan[0].action = Action::Update;
        run.assert_fails(&RULE, "an ignored difference is planned");
    }
}
