//! The sensitive marks in plans and in state, which decide what later commands hide or encrypt.

use itertools::Itertools;

use crate::oracle::{Case, StepRun, Symptom, Verdict, Violation};
use crate::scenario::{Function, Path, Resource, Value};
use crate::trace::{Action, Marks};

pub(super) fn check(case: &Case<'_>, run: &StepRun<'_>, verdict: &mut Verdict) {
    if run.succeeded() && run.step.is_whole() {
        run.layout.managed().for_each(|one| against_config(case, run, one, verdict));
    }
    if let Some(earlier) = run.index.checked_sub(1).filter(|_| !run.had_deposed()) {
        against_prior(run, &case.trace[earlier].said.stored_marks, verdict);
    }
    check_outputs(case, run, verdict);
}

fn lost(run: &StepRun<'_>, name: &str, holder: &str) -> Violation {
    run.violation(name, Symptom::MarkIsLost.of([holder])).seeing("sensitive", "not sensitive")
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value.is_zero()
}

fn is_marking(value: &Value) -> bool {
    matches!(value, Value::Expression(call) if call.function.is_marking())
}

/// Whether the config marks an attribute as a whole. An ignored one may keep an unmarked value.
fn is_marked(run: &StepRun<'_>, own: &Resource, attribute: &str) -> bool {
    let path = Path::attribute(attribute);
    let is_secret = own.secrets.contains(attribute) && !own.values.field(attribute).is_null();
    (is_secret || yields_mark(run, own.values.field(attribute)))
        && !own.ignore_changes.iter().any(|ignored| ignored.overlaps(&path))
}

fn yields_mark(run: &StepRun<'_>, value: &Value) -> bool {
    match value {
        _ if is_marking(value) => true,
        Value::Expression(call)
            if call.function.is_identity() || call.function == Function::Concat =>
        {
            call.arguments.iter().any(|one| yields_mark(run, one))
        }
        Value::Reference(to) => run.layout.instance(&to.resource).is_some_and(|source| {
            source.is_managed()
                && is_marked(run, source, &to.attribute)
                && run
                    .record
                    .said
                    .stored_marks
                    .covers(&source.name, &Path::attribute(&to.attribute))
        }),
        _ => false,
    }
}

fn against_config(case: &Case<'_>, run: &StepRun<'_>, own: &Resource, verdict: &mut Verdict) {
    let (name, said, binds) = (&own.name, &run.record.said, case.traits.binding_plan);
    let planned = run.change(name).and_then(|change| change.after.as_ref());
    let is_written = [Action::Create, Action::Replace, Action::Update].contains(&run.action(name));
    for (key, value) in own.values.entries().filter(|(key, _)| is_marked(run, own, key)) {
        // Pulumi keeps the outputs of an object that it does not write, and marks one of those
        // only where the input of that name is itself secret.
        let is_renewed = binds || is_written || is_marking(value);
        let is_stored = run.step.command.applies() && is_renewed;
        let holders = [
            (
                "the plan",
                planned.filter(|_| binds && run.step.command.plans_config()),
                &said.planned_marks,
            ),
            ("state", is_stored.then(|| run.stored(name)), &said.stored_marks),
        ];
        let path = Path::attribute(key);
        for (holder, values, marks) in holders {
            if values.is_some_and(|values| !is_blank(values.field(key))) {
                verdict.applies();
                if !marks.covers(name, &path) {
                    verdict.violate(lost(run, name, holder).at(&path).consequence());
                }
            }
        }
    }
}

fn against_prior(run: &StepRun<'_>, prior: &Marks, verdict: &mut Verdict) {
    for (name, expected) in run.resources() {
        let is_applied = run.step.command.applies() && (expected.is_targeted || !expected.certain);
        let Some((old, new)) = run.old(name).zip(run.instance(name)) else { continue };
        if is_applied || old.id != new.id {
            continue;
        }
        for path in prior.0.get(&old.name).into_iter().flatten() {
            let [before, after] = [old, new].map(|held| held.values.get(path));
            if before == after && after.is_some_and(|value| !is_blank(value)) {
                verdict.applies();
                if !run.record.said.stored_marks.covers(&new.name, path) {
                    verdict.violate(lost(run, name, "an untouched object").at(path));
                }
            }
        }
    }
}

fn check_outputs(case: &Case<'_>, run: &StepRun<'_>, verdict: &mut Verdict) {
    let said = &run.record.said;
    for (name, _) in said.outputs.iter().filter(|(_, value)| !value.is_null()) {
        let runs = case.steps[..=run.index].iter().rev();
        let since = runs.take_while_inclusive(|earlier| !earlier.applies_in_full());
        let versions = since.filter_map(|earlier| earlier.step.outputs.get(name));
        if versions.map(is_marking).all_equal_value() == Ok(true) {
            verdict.applies();
            if !said.stored_marks.has_output(name) {
                verdict.violate(lost(run, "", "an output"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::RULE;
    use super::*;
    use crate::oracle::fixture::Fixture;

    #[test]
    fn a_marked_attribute_is_marked_in_the_plan_and_in_state() {
        let marked =
            json!({"name": "a", "type": "thing", "values": {"note": {"$sensitive": ["x"]}}});
        let mut run = Fixture::run(json!([{"command": "saved-plan", "resources": [marked]}]));
        run.traits.keeps_marks = true;
        run.assert_fails(&RULE, "the plan lacks a sensitive mark");
        run.trace[0].said.planned_marks.add("a", [Path::attribute("note")]);
        run.assert_fails(&RULE, "state lacks a sensitive mark");
        run.trace[0].said.stored_marks.add("a", [Path::attribute("note")]);
        run.assert_passes(&RULE);
    }

    #[test]
    fn a_program_that_makes_an_input_secret_has_the_output_marked_without_a_write() {
        let config =
            |note| json!({"resources": [{"name": "a", "type": "thing", "values": {"note": note}}]});
        let mut run =
            Fixture::run(json!([config(json!("x")), config(json!({"$sensitive": ["x"]}))]));
        (run.traits.keeps_marks, run.traits.binding_plan) = (true, false);
        run.trace[1].said.plan.iter_mut().for_each(|change| change.action = Action::Same);
        run.assert_fails(&RULE, "state lacks a sensitive mark");
        run.trace[1].said.stored_marks.add("a", [Path::attribute("note")]);
        run.assert_passes(&RULE);
    }

    #[test]
    fn a_sensitive_output_stays_marked_through_a_refresh() {
        let step = |command| json!({"command": command, "resources": [], "outputs": {"o": {"$sensitive": ["x"]}}});
        let mut run = Fixture::run(json!([step("apply"), step("refresh-only")]));
        run.traits.keeps_marks = true;
        for record in &mut run.trace {
            record.said.outputs.insert("o".into(), "x".into());
            record.said.stored_marks.add_output("o", true);
        }
        run.assert_passes(&RULE);
        run.trace[1].said.stored_marks = Marks::default();
        run.assert_fails(&RULE, "an output lacks a sensitive mark");
    }

    #[test]
    fn an_output_that_becomes_sensitive_is_marked_by_an_apply_and_not_by_a_plan() {
        for (command, fails) in [("apply", true), ("plan", false)] {
            let mut run = Fixture::run(json!([
                {"resources": [], "outputs": {"o": "x"}},
                {"command": command, "resources": [], "outputs": {"o": {"$sensitive": ["x"]}}},
            ]));
            run.traits.keeps_marks = true;
            for record in &mut run.trace {
                record.said.outputs.insert("o".into(), "x".into());
            }
            assert_eq!(run.verdict(&RULE).violations.len(), usize::from(fails), "{command}");
        }
    }

    #[test]
    fn a_mark_follows_a_reference_and_outlasts_a_refresh() {
        let config = json!([
            {"name": "a", "type": "thing", "values": {"zone": {"$sensitive": ["x"]}}},
            {"name": "b", "type": "thing", "values": {"note": {"$ref": "a.zone"}}},
        ]);
        let mut run = Fixture::run(
            json!([{"resources": config}, {"command": "refresh-only", "resources": config}]),
        );
        run.traits.keeps_marks = true;
        let mut mark = |step: usize, name, attribute| {
            let said = &mut run.trace[step].said;
            said.plan.iter_mut().for_each(|change| change.after = None);
            said.stored_marks.add(name, [Path::attribute(attribute)]);
            run.verdict(&RULE).violations.first().map(|one| (one.step, one.resource.clone()))
        };
        assert_eq!(mark(0, "a", "zone"), Some((0, "b".into())));
        assert_eq!(mark(0, "b", "note"), Some((1, "a".into())));
        assert_eq!(mark(1, "a", "zone"), Some((1, "b".into())));
        assert_eq!(mark(1, "b", "note"), None);
    }
}
