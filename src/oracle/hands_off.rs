use super::case::list;
use super::{Case, Severity, StepRun, Symptom, Verdict, Violation};
use crate::cloud::{Operation, Outcome};
use crate::trace::Action;
use crate::waiver::Waiver;

rule! {
    /// A move, an import or a forget never writes to the object, and nor does a command that edits
    /// state. A destroy only deletes, and touches only what is in state. Nothing deletes an object
    /// that is retained on delete, and a destroy that excludes protected objects deletes none.
    ///
    /// Allowed: a write that the config's values or marks call for anyway. A destroy that only
    /// reads what is not in state is a minor finding.
    "hands-off", Alone(check)
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    for run in &case.steps {
        check_bookkeeping(run, verdict);
        check_retained(run, verdict);
        if run.step.command.destroys() {
            check_destroy(run, verdict);
        }
    }
}

fn check_bookkeeping(run: &StepRun<'_>, verdict: &mut Verdict) {
    for (name, expected) in &run.forecast.resources {
        let task = match expected.action {
            _ if run.step.command.edits_state() => "a state command",
            Action::Forget => "a forget",
            Action::Import => "an import",
            Action::Same if expected.instance.as_ref().is_some_and(|old| old.name != *name) => {
                "a move"
            }
            _ => continue,
        };
        verdict.applies();
        let done = run.operations(name);
        if !done.is_empty() {
            let is_due = |action| {
                expected.allows(action) || (action == Action::Update && expected.marks_may_change)
            };
            let is_called_for = !expected.certain
                || is_due(run.action(name)) && run.action(name) != expected.action;
            let violation = run
                .violation(name, Symptom::BookkeepingWrites.of([task]))
                .seeing(list(&[]), list(&done));
            // An update that the plan showed is first of all a wrong diff of values.
            let violation = Violation {
                is_consequence: run.action(name) == Action::Update,
                witness: done
                    .contains(&Operation::Delete)
                    .then(|| super::Witness::Deletes(name.to_string(), None)),
                ..violation
            };
            verdict.violate_unless(is_called_for.then_some(Waiver::ConfigCallsForWrite), violation);
        }
    }
}

fn check_retained(run: &StepRun<'_>, verdict: &mut Verdict) {
    for old in run.prior.0.iter().filter(|old| old.retain_on_delete) {
        let name = run.owner(&old.id);
        let is_deleted = run
            .calls(name)
            .any(|(_, call)| call.operation == Operation::Delete && call.id == old.id);
        // The config may have withdrawn the setting.
        if is_deleted && run.layout.instance(name).is_none_or(|own| own.retain_on_delete) {
            let violation =
                run.violation(name, Symptom::RetainedIsDeleted).seeing("no write", "delete");
            verdict.violate(violation.grave_if(true));
        }
    }
}

fn check_destroy(run: &StepRun<'_>, verdict: &mut Verdict) {
    verdict.applies();
    // A program that runs may have withdrawn the setting.
    let is_excluded = |id: &str| {
        run.step.flags.exclude_protected
            && run.prior.0.iter().any(|held| held.id == id && held.protect)
            && run.layout.instance(run.owner(id)).is_none_or(|own| own.protect)
    };
    for call in &run.record.calls {
        let is_stranger = run.record.before.contains_key(&call.id) && !run.prior.tracks(&call.id);
        let (symptom, severity) = match call.operation {
            Operation::Create | Operation::Update => (Symptom::DestroyWrites, Severity::Major),
            Operation::Delete if is_excluded(&call.id) => {
                (Symptom::ProtectedIsDeleted, Severity::Major)
            }
            Operation::Delete if is_stranger => (Symptom::DestroyDeletesUntracked, Severity::Major),
            // A read with inputs is a data source lookup, which has no object in state.
            Operation::Read
                if call.inputs.is_null()
                    && call.outcome == Outcome::Done
                    && !run.prior.tracks(&call.id) =>
            {
                (Symptom::DestroyReadsUntracked, Severity::Minor)
            }
            _ => continue,
        };
        let violation = run
            .violation(run.owner(&call.id), symptom)
            .grave_if(call.operation == Operation::Delete);
        verdict.violate(Violation {
            severity,
            witness: (call.operation == Operation::Delete)
                .then(|| super::Witness::Deletes(violation.resource.clone(), None)),
            ..violation.seeing("no such call", format!("{} {}", call.operation, call.id))
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};
    use crate::scenario::Move;

    #[test]
    fn a_move_writes_only_what_its_values_call_for() {
        for (text, fails) in [("x", true), ("y", false)] {
            let mut run = Fixture::run(
                json!([{"resources": [note("a", "x")]}, {"resources": [note("b", text)]}]),
            );
            run.scenario.steps[1].moved.push(Move::new("a", "b"));
            let symptoms: Vec<_> =
                run.verdict(&RULE).violations.into_iter().map(|found| found.symptom).collect();
            assert_eq!(symptoms == ["a move writes to the object"], fails);
        }
    }

    #[test]
    fn a_destroy_leaves_alone_what_is_not_in_state() {
        let mut run = Fixture::run(
            json!([{"resources": [note("a", "x")]}, {"command": "destroy", "resources": []}]),
        );
        run.assert_passes(&RULE);
        run.trace[0].said.state.0.clear();
        run.assert_fails(&RULE, "a destroy deletes an object that is not in state");
    }

    #[test]
    fn a_move_may_write_only_if_the_marks_change() {
        let mut run =
            Fixture::run(json!([{"resources": [note("a", "x")]}, {"resources": [note("a", "y")]}]));
        let moved = |values| {
            serde_json::from_value(json!({"moved": [{"from": "a", "to": "b"}], "resources": [{"name": "b", "type": "thing", "values": values}]})).unwrap()
        };
        run.trace[1].said.plan[0].name = "b".into();
        run.scenario.steps[1] = moved(json!({"note": {"$sensitive": ["x"]}}));
        run.assert_exempts(&RULE, Waiver::ConfigCallsForWrite);
        run.scenario.steps[1] = moved(json!({"note": "x"}));
        run.assert_fails(&RULE, "a move writes to the object");
    }

    #[test]
    fn a_retained_object_is_deleted_only_once_the_config_has_withdrawn_that() {
        let config = json!([note("a", "x")]);
        let mut run =
            Fixture::run(json!([{"resources": config}, {"replace": ["a"], "resources": config}]));
        run.trace[0].said.state.0[0].retain_on_delete = true;
        assert_eq!(run.verdict(&RULE).violations, []);
        run.scenario.steps[1].resources[0].retain_on_delete = true;
        run.assert_fails(&RULE, "an object that is to be retained is deleted");
    }

    #[test]
    fn a_destroy_that_excludes_protected_objects_deletes_none() {
        let mut run = Fixture::run(
            json!([{"resources": [note("a", "x")]}, {"command": "destroy", "resources": []}]),
        );
        run.scenario.steps[1].flags.exclude_protected = true;
        run.assert_passes(&RULE);
        run.trace[0].said.state.0[0].protect = true;
        run.assert_fails(&RULE, "a destroy that excludes protected objects deletes one");
    }
}
