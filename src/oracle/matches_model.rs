use std::collections::BTreeSet;

use super::{Case, StepRun, Symptom, Verdict, Violation, Witness};
use crate::cloud::Operation;
use crate::model::Expected;
use crate::scenario::{Command, Path, Reference, Value};
use crate::trace::Action;
use crate::trace::Change;
use crate::waiver::Waiver;

rule! {
    /// Actions and values are those that the model predicts: in the plan, in state, in the outputs
    /// and in the cloud. A data source waits for the apply when it must, and only when it may, and
    /// is read if the apply needs it. A guard stops what it forbids. A plan shows each import, and
    /// starts from the refreshed values. A refresh reads every object, and reports it as state had
    /// it and as the cloud has it. A read where no refresh was asked for is a minor finding. Only
    /// `taint` taints an existing object, and nothing clears that. An output whose sources are
    /// unchanged stays in state until a destroy, and one whose sources are all targeted is updated.
    ///
    /// Allowed: whatever the model says it cannot tell. A change of sensitivity alone is an
    /// update. A provider whose SDK has no null may hold an empty value for one.
    "matches-model", Alone(check)
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    case.steps.iter().for_each(|run| check_taints(run, verdict));
    for run in case.successes() {
        // An engine that overlooks the need to replace has not defied a guard against deletes.
        let is_defied = |(_, name): &&(_, String)| {
            let deletes = |action: Action| action.writes().contains(&Operation::Delete);
            deletes(run.action(name)) || !deletes(run.forecast.resources[name].action)
        };
        if let Some((guard, name)) = run.forecast.obstacle.as_ref().filter(is_defied) {
            verdict.violate(
                run.violation(name, Symptom::GuardIgnored.of([guard]))
                    .seeing("a refusal", "success"),
            );
        }
        check_reads(run, verdict);
        if case.traits.targets_dependencies && run.step.command.applies() {
            check_needed_reads(run, verdict);
        }
        check_outputs(run, verdict);
        if let Some(earlier) = run.index.checked_sub(1).map(|index| &case.steps[index]) {
            check_outputs_stay(earlier, run, verdict);
        }
        for (name, planned) in &run.forecast.resources {
            if !planned.certain {
                verdict.abstain(Waiver::CannotTell);
                continue;
            }
            verdict.applies();
            check_refresh(case, run, name, planned, verdict);
            if check_action(case, run, name, planned, verdict) {
                check_values(case, run, name, planned, verdict);
            }
        }
    }
}

fn check_taints(run: &StepRun<'_>, verdict: &mut Verdict) {
    let words = |is_tainted| if is_tainted { "tainted" } else { "untainted" };
    for (name, _) in run.resources() {
        let is_asked = run.step.command == Command::Taint && run.step.targets.contains(name);
        let Some((old, new)) = run.old(name).zip(run.instance(name)) else { continue };
        if old.id == new.id && old.tainted != new.tainted && !is_asked {
            let violation = run.violation(name, Symptom::TaintChanges.of([words(new.tainted)]));
            verdict.violate(violation.seeing(words(old.tainted), words(new.tainted)));
        }
    }
}

fn check_reads(run: &StepRun<'_>, verdict: &mut Verdict) {
    let words = |is_deferred| if is_deferred { "in the apply" } else { "in the plan" };
    for (name, read) in run.forecast.reads.iter().filter(|_| run.step.is_whole()) {
        let is_deferred = run.record.said.deferred.contains(name);
        if read.is_deferred == Some(!is_deferred) {
            let violation = run.violation(name, Symptom::ReadAtWrongTime.of([words(is_deferred)]));
            verdict
                .violate(violation.seeing(words(!is_deferred), words(is_deferred)).consequence());
        }
    }
}

fn check_needed_reads(run: &StepRun<'_>, verdict: &mut Verdict) {
    let applied = run.forecast.resources.iter().filter(|(_, one)| one.certain && one.is_targeted);
    let needed: BTreeSet<_> = applied.flat_map(|(name, _)| run.layout.needs(name)).collect();
    for name in run.forecast.reads.keys().filter(|name| needed.contains(name)) {
        if run.position(name, Operation::Read).is_none() {
            verdict.violate(run.violation(name, Symptom::NotRead).seeing("a read", "none"));
        }
    }
}

fn check_outputs(run: &StepRun<'_>, verdict: &mut Verdict) {
    let said = &run.record.said;
    let stored = Some(&said.outputs).filter(|_| run.step.command != Command::Plan);
    let sides = [
        ("a planned output", &run.forecast, said.planned_outputs.as_ref()),
        ("an output", &run.settled, stored),
    ];
    for (holder, forecast, actual) in sides {
        let Some(mut actual) = actual.cloned() else { continue };
        let expected = forecast.outputs.clone().unwrap_or_else(|| {
            actual.retain(|name, _| forecast.targeted_outputs.contains_key(name));
            forecast.targeted_outputs.clone()
        });
        (!expected.is_empty()).then(|| verdict.applies());
        let (expected, actual) = (Value::Map(expected), Value::Map(actual));
        for surprise in
            expected.surprises(&actual).iter().filter(|surprise| surprise.right.is_known())
        {
            verdict.violate(Violation::of_value(run.index, "", holder, surprise).consequence());
        }
    }
}

/// Where the model cannot tell an output's value, as under targets, it still must not vanish.
fn check_outputs_stay(earlier: &StepRun<'_>, run: &StepRun<'_>, verdict: &mut Verdict) {
    if run.forecast.outputs.is_some() || run.step.command.destroys() {
        return;
    }
    let stays = |to: &Reference| {
        let before = earlier.stored(&to.resource).field(&to.attribute);
        !before.is_null() && before == run.stored(&to.resource).field(&to.attribute)
    };
    for (name, value) in earlier.record.said.outputs.iter().filter(|(_, value)| !value.is_null()) {
        let written = run.layout.outputs.get(name);
        let is_same = earlier.applies_in_full() && written == earlier.layout.outputs.get(name);
        if is_same && written.is_some_and(|written| written.references().all(stays)) {
            verdict.applies();
            if !run.record.said.outputs.contains_key(name) {
                let violation = run.violation("", Symptom::OutputIsLost).at(&Path::attribute(name));
                verdict.violate(violation.seeing(value, "no output"));
            }
        }
    }
}

fn check_refresh(
    case: &Case<'_>,
    run: &StepRun<'_>,
    name: &str,
    planned: &Expected,
    verdict: &mut Verdict,
) {
    let Some(old) = planned.instance.as_ref().filter(|_| !run.step.command.edits_state()) else {
        return;
    };
    let is_read =
        run.calls(name).any(|(_, call)| call.operation == Operation::Read && call.id == old.id);
    if is_read && !run.step.refresh {
        verdict.violate(
            run.violation(name, Symptom::ReadWithoutRefresh).seeing("no read", "a read").minor(),
        );
    }
    let may_be_passed_over = planned.action == Action::Forget
        || (run.step.refreshes_only_declared()
            && (run.layout.instance(name).is_none() || run.action(name) == Action::Replace));
    if !is_read && run.step.refresh && run.step.is_whole() && !may_be_passed_over {
        verdict.violate(run.violation(name, Symptom::NotRefreshed).seeing("a read", "none"));
    }
    let is_its = |change: &&Change| {
        change.name == name && !change.deposed && change.action == Action::Update
    };
    let reported = run.record.said.drift.iter().find(is_its).filter(|_| case.traits.binding_plan);
    let Some((before, after)) =
        reported.and_then(|change| change.before.as_ref().zip(change.after.as_ref()))
    else {
        return;
    };
    for sides in [[&old.values, before], [&planned.prior, after]] {
        let [expected, actual] = sides.map(|values| {
            case.traits.as_provider_sees(&planned.block, &planned.block.conform(values))
        });
        for surprise in expected.surprises(&actual) {
            verdict.violate(
                Violation::of_value(run.index, name, "a report of drift", &surprise).consequence(),
            );
        }
    }
}

/// The engine's action. A state command has no plan, so the predicted action is assumed, and only
/// the resulting state is judged.
fn action_of(run: &StepRun<'_>, name: &str, planned: &Expected) -> Action {
    if run.step.command.edits_state() { planned.action } else { run.action(name) }
}

fn check_action(
    case: &Case<'_>,
    run: &StepRun<'_>,
    name: &str,
    planned: &Expected,
    verdict: &mut Verdict,
) -> bool {
    let action = action_of(run, name, planned);
    if run.step.command == Command::Taint
        && run.step.targets.contains(name)
        && run.instance(name).is_some_and(|held| !held.tainted)
    {
        verdict.violate(
            run.violation(name, Symptom::TaintLeavesNoMark).seeing("tainted", "not tainted"),
        );
    }
    let shows_import = run.change(name).is_some_and(|change| change.imports);
    if case.traits.binding_plan
        && run.step.command.plans_config()
        && planned.imports
        && !shows_import
    {
        let violation = run.violation(name, Symptom::ImportNotShown).seeing("an import", action);
        verdict.violate(violation.consequence());
    }
    if action == planned.action {
        return true;
    }
    let afresh =
        !case.traits.binding_plan && planned.rests_on_unknown && run.step.command == Command::Apply;
    let excuse = match () {
        () if planned.allows(action) => Some(Waiver::ChoiceIsOpen),
        () if planned.marks_may_change
            && (planned.allows(Action::Same) || planned.allows(Action::Import))
            && action == Action::Update =>
        {
            Some(Waiver::SensitivityChanges)
        }
        () if afresh && run.settled.resources[name].allows(action) => Some(Waiver::DecidedAfresh),
        () => None,
    };
    let symptom = Symptom::PlansInstead.of([action, planned.action].map(Action::with_article));
    let violation = run.violation(name, symptom).seeing(planned.action, action);
    verdict.violate_unless(excuse, violation.shown_by(Witness::Plans(action)).consequence());
    excuse.is_some()
}

fn check_values(
    case: &Case<'_>,
    run: &StepRun<'_>,
    name: &str,
    planned: &Expected,
    verdict: &mut Verdict,
) {
    let mut compare = |holder: &str, expected: &Value, actual: &Value| {
        let expected = case.traits.as_provider_sees(&planned.block, expected);
        let actual = case.traits.as_provider_sees(&planned.block, actual);
        for surprise in
            expected.surprises(&actual).iter().filter(|surprise| surprise.right.is_known())
        {
            verdict.violate(Violation::of_value(run.index, name, holder, surprise).consequence());
        }
    };
    let (action, settled) = (action_of(run, name, planned), &run.settled.resources[name]);
    let start = run.change(name).and_then(|change| change.before.as_ref());
    if let Some(start) = start.filter(|start| !start.is_null() && !planned.prior.is_null()) {
        // Terraform does not refresh what it is about to forget.
        let is_unread = action == Action::Forget && run.position(name, Operation::Read).is_none();
        let stored =
            run.old(name).filter(|_| is_unread).map(|old| planned.block.conform(&old.values));
        compare("the start of the plan", stored.as_ref().unwrap_or(&planned.prior), start);
    }
    if let Some(promised) = run.change(name).and_then(|change| change.after.as_ref()) {
        compare("the plan", planned.after(action), promised);
    }
    if run.step.command == Command::Plan {
        if let Some(instance) = &planned.instance {
            compare("state after a plan", &instance.values, run.stored(&instance.name));
        }
        return;
    }
    let done = run.operations(name);
    let expected = match action {
        Action::Replace | Action::Update if done.contains(&Operation::Create) => &settled.made,
        Action::Replace => &settled.kept,
        _ => settled.after(action),
    };
    compare("state", expected, run.stored(name));
    if done.iter().any(|write| *write != Operation::Delete) {
        compare("the cloud", expected, run.live(name));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};

    #[test]
    fn what_is_forgotten_starts_from_state_only_if_it_was_not_read() {
        let drift = json!([{"set": {"resource": "a", "attribute": "note", "value": "y"}}]);
        let mut run = Fixture::run(json!([
            {"resources": [note("a", "x")]},
            {"command": "plan", "drift": drift, "removed": {"a": "forget"}, "resources": []},
        ]));
        run.trace[1].said.plan[0].before = Some(run.trace[0].said.state.0[0].values.clone());
        run.assert_fails(&RULE, "the start of the plan has the wrong value");
        run.trace[1].calls.clear();
        run.assert_passes(&RULE);
    }

    #[test]
    fn a_targeted_apply_drops_no_output_of_what_it_leaves_alone() {
        let (config, outputs) =
            (json!([note("a", "x"), note("b", "x")]), json!({"o": {"$ref": "b.id"}}));
        let mut run = Fixture::run(json!([
            {"resources": config, "outputs": outputs},
            {"targets": ["a"], "resources": config, "outputs": outputs},
        ]));
        run.trace
            .iter_mut()
            .for_each(|record| record.said.outputs = [("o".into(), "b@1".into())].into());
        run.assert_passes(&RULE);
        run.trace[1].said.outputs.clear();
        run.assert_fails(&RULE, "state loses an output");
    }

    #[test]
    fn a_targeted_apply_updates_the_outputs_of_its_targets() {
        let step = |target, text| {
            let outputs = json!({"o": {"$ref": "a.zone"}});
            let config = ["a", "b"]
                .map(|name| json!({"name": name, "type": "thing", "values": {"zone": text}}));
            json!({"targets": [target], "resources": config, "outputs": outputs})
        };
        let stale_after = |target| {
            let mut run = Fixture::run(json!([step("a", "x"), step(target, "y")]));
            run.traits.targets_dependencies = true;
            for record in &mut run.trace {
                record.said.outputs = [("o".into(), "x".into())].into();
            }
            run
        };
        stale_after("b").assert_passes(&RULE);
        stale_after("a").assert_fails(&RULE, "an output has the wrong value");
    }

    #[test]
    fn a_taint_neither_comes_nor_goes_by_itself() {
        let config = json!([note("a", "x")]);
        for (step, symptom) in [(1, "tainted"), (0, "untainted")] {
            let mut run = Fixture::run(
                json!([{"resources": config}, {"command": "refresh-only", "resources": config}]),
            );
            run.assert_passes(&RULE);
            run.trace[step].said.state.0[0].tainted = true;
            run.assert_fails(&RULE, &format!("an object becomes {symptom} unasked"));
        }
    }

    #[test]
    fn actions_and_values_are_held() {
        let update = || {
            Fixture::run(json!([{"resources": [note("a", "x")]}, {"resources": [note("a", "y")]}]))
        };
        update().assert_passes(&RULE);
        let mut run = update();
        run.trace[1].said.plan[0].action = Action::Replace;
        run.assert_fails(&RULE, "it plans a replacement in place of an update");
        let mut run = update();
        run.trace[1].after = run.trace[1].before.clone();
        run.assert_fails(&RULE, "the cloud has the wrong value");
    }

    #[test]
    fn an_empty_answer_for_what_has_drifted_away_may_force_a_replacement() {
        let steps = |drift| json!([{"resources": [note("a", "x")]}, {"drift": drift, "resources": [note("a", "y")]}]);
        let replaced = |drift, held| {
            let mut run = Fixture::run(steps(drift));
            let tags =
                run.scenario.schemas.get_mut("thing").unwrap().attributes.get_mut("tags").unwrap();
            (tags.force_new, tags.quirk) = (true, Some(crate::scenario::Quirk::EmptyForAbsent));
            run.trace[0].said.state.0[0].values.insert("tags", held);
            (run.traits.sees_quirks, run.trace[1].said.plan[0].action) = (true, Action::Replace);
            let found = run.verdict(&RULE).violations;
            found.iter().any(|one| one.symptom == "it plans a replacement in place of an update")
        };
        assert!(replaced(json!([]), Value::Null));
        assert!(replaced(
            json!([{"set": {"resource": "a", "attribute": "size", "value": 1}}]),
            Value::Null
        ));
        assert!(!replaced(json!([]), Value::map([("k", "x".into())])));
    }

    #[test]
    fn reads_and_starting_values_are_held() {
        let drifted = |refresh| {
            let drift = json!([{"set": {"resource": "a", "attribute": "note", "value": "y"}}]);
            Fixture::run(
                json!([{"resources": [note("a", "x")]}, {"command": "plan", "refresh": refresh, "drift": drift, "resources": [note("a", "z")]}]),
            )
        };
        let (mut with, mut without) = (drifted(true), drifted(false));
        with.assert_passes(&RULE);
        without.assert_passes(&RULE);
        std::mem::swap(&mut with.trace[1].calls, &mut without.trace[1].calls);
        with.assert_fails(&RULE, "a refresh does not read an object");
        without.assert_fails(&RULE, "without a refresh, an object is read");
        with.trace[1].said.plan[0].before = without.trace[1].said.plan[0].before.clone();
        with.assert_fails(&RULE, "the start of the plan has the wrong value");
        with.trace[1].said.drift[0].before = with.trace[1].said.drift[0].after.clone();
        with.assert_fails(&RULE, "a report of drift has the wrong value");
    }

    #[test]
    fn outputs_reads_and_guards_are_held() {
        let removal = || {
            Fixture::run(
                json!([{"resources": [note("a", "x")]}, {"replace": ["a"], "resources": [note("a", "x")]}]),
            )
        };
        let mut run = removal();
        run.scenario.steps[1].resources[0].prevent_destroy = true;
        run.assert_fails(&RULE, "prevent_destroy does not stop it");
        let mut run = removal();
        run.scenario.steps[1].outputs.insert("result".into(), "x".into());
        run.assert_fails(&RULE, "an output has null in place of a value");
        let mut run = removal();
        let source = json!({"name": "p", "role": "data", "type": "thing", "depends_on": ["a"]});
        run.scenario.steps[1].resources.push(serde_json::from_value(source).unwrap());
        run.assert_fails(&RULE, "a data source is wrongly read in the plan");
    }

    #[test]
    fn an_update_of_nothing_is_allowed_only_when_sensitivity_changes() {
        for (source, is_marked) in [("a.token", true), ("a.arn", false)] {
            let config = |value| json!([note("a", "x"), {"name": "b", "type": "thing", "values": {"note": value}}]);
            let steps = json!([{"resources": config(json!("auto:a@1"))}, {"resources": config(json!({"$ref": source}))}]);
            let mut run = Fixture::run(steps);
            run.trace[1].said.plan[1].action = Action::Update;
            if is_marked {
                run.assert_exempts(&RULE, Waiver::SensitivityChanges);
            } else {
                run.assert_fails(&RULE, "it plans an update in place of no change");
            }
        }
    }

    #[test]
    fn an_sdk_with_no_null_may_update_only_from_null_to_empty() {
        let mut run = Fixture::run(
            json!([{"resources": [{"name": "a", "type": "thing"}]}, {"resources": [note("a", "")]}]),
        );
        run.traits.has_no_null = true;
        run.assert_exempts(&RULE, Waiver::ChoiceIsOpen);
        run.scenario.steps[1].resources[0].values = Value::empty_map();
        run.assert_fails(&RULE, "it plans an update in place of no change");
    }

    #[test]
    fn protect_stops_a_replacement_unless_the_config_has_withdrawn_it() {
        let config = json!([note("a", "x")]);
        let mut run =
            Fixture::run(json!([{"resources": config}, {"replace": ["a"], "resources": config}]));
        run.trace[0].said.state.0[0].protect = true;
        run.assert_passes(&RULE);
        run.scenario.steps[1].resources[0].protect = true;
        run.assert_fails(&RULE, "protect does not stop it");
    }

    #[test]
    fn an_import_is_shown_and_a_needed_data_source_is_read() {
        let mut run = Fixture::run(json!([{"resources": [note("a", "x")]}]));
        run.scenario.steps[0].resources[0].import = true;
        run.assert_fails(&RULE, "the plan does not show an import");
        let config = json!([{"name": "p", "role": "data", "type": "thing"}, {"name": "a", "type": "thing", "depends_on": ["p"]}]);
        let mut run = Fixture::run(json!([{"resources": config}]));
        run.trace[0].calls.retain(|call| call.operation != Operation::Read);
        run.assert_fails(&RULE, "a data source that the apply needs is not read");
    }

    #[test]
    fn a_default_fills_an_ignored_key_that_state_lacks() {
        let kind = json!({"block": {"tags": {"type": {"map": "string"}, "default": {"k": "x"}}}});
        let block: crate::scenario::Type = serde_json::from_value(kind).unwrap();
        let planned = |prior: serde_json::Value| {
            let [prior, config] =
                [prior, json!({})].map(|json| block.conform(&Value::from_plain(&json)));
            let ignored = crate::model::ignore::apply(
                &block,
                &prior,
                &config,
                &["tags.k".parse().unwrap()].into(),
            );
            crate::model::provider::plan(&block, &prior, &ignored.config)
                .field("tags")
                .field("k")
                .clone()
        };
        assert_eq!(
            [planned(json!({})), planned(json!({"tags": {"k": "y"}}))],
            ["x".into(), "y".into()]
        );
    }
}
