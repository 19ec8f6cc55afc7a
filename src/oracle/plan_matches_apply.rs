use std::collections::BTreeSet;

use itertools::Itertools;

use super::case::list;
use super::{Case, StepRun, Symptom, Verdict, Violation, Witness};
use crate::cloud::Operation;
use crate::model::Expected;
use crate::scenario::{Command, Difference, Removal, Value, address};
use crate::trace::Action;
use crate::waiver::Waiver;

rule! {
    /// Every planned action, and no other, appears in the apply's events and in the cloud's
    /// ledger. A value that the plan knows is the value in state afterwards, and the planned state and
    /// outputs are those afterwards. A provisioner runs once for its write. A plan writes nothing.
    ///
    /// Allowed: an update needs no call if its unknowns turn out equal, or if only sensitivity
    /// changes. A retained object is not deleted. A tainted or deposed object may skip its destroy
    /// provisioner. Where a plan does not bind, a decision that
    /// rested on an unknown may be taken afresh.
    "plan-matches-apply", Alone(check)
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    for run in case.successes().filter(|run| !run.step.command.edits_state()) {
        if run.step.command != Command::Plan {
            check_planned_state(run, verdict);
        }
        for (name, expected) in run.resources() {
            verdict.applies();
            check_writes(case, run, name, expected, verdict);
            check_provisioners(run, name, expected, verdict);
            let promised = run.change(name).and_then(|change| change.after.as_ref());
            let Some(promised) = promised.filter(|_| run.step.command.applies()) else {
                continue;
            };
            let promised = case.traits.as_provider_sees(&expected.block, promised);
            let stored = case.traits.as_provider_sees(&expected.block, run.stored(name));
            for surprise in promised.surprises(&stored) {
                let violation =
                    Violation::of_value(run.index, name, "state after a plan", &surprise);
                verdict.violate_unless(may_decide_afresh(case, run, name), violation.consequence());
            }
        }
    }
}

fn check_planned_state(run: &StepRun<'_>, verdict: &mut Verdict) {
    let said = &run.record.said;
    if let Some(promised) = &said.promised {
        let held: BTreeSet<String> =
            said.state.0.iter().map(|instance| instance.name.clone()).collect();
        let extra = promised.difference(&held).map(|name| (name, Symptom::PlannedInstanceMissing));
        let missing = held.difference(promised).map(|name| (name, Symptom::UnplannedInstance));
        for (name, symptom) in extra.chain(missing.filter(|_| run.applies_in_full())) {
            verdict.violate(
                run.violation(name, symptom)
                    .seeing(held.iter().join(", "), promised.iter().join(", ")),
            );
        }
    }
    let promised = Value::Map(said.planned_outputs.clone().unwrap_or_default());
    let stored = Value::Map(said.outputs.clone());
    // Under targets, an output that is left alone is not in the plan.
    let counts = |surprise: &&Difference<'_>| {
        said.planned_outputs.is_some() && (run.step.is_whole() || !surprise.left.is_null())
    };
    for surprise in promised.surprises(&stored).iter().filter(counts) {
        verdict.violate(
            Violation::of_value(run.index, "", "an output after a plan", surprise).consequence(),
        );
    }
}

/// A destroy provisioner runs while its block or a `removed` block declares it, unless the object is tainted or deposed.
fn check_provisioners(run: &StepRun<'_>, name: &str, expected: &Expected, verdict: &mut Verdict) {
    let removal = run.step.removed.get(&address::declared(name));
    let declared = run
        .layout
        .block(run.step, name)
        .map(|own| (own.create_provisioner, own.destroy_provisioner));
    let removed = (removal == Some(&Removal::Deprovision)).then_some((false, true));
    let Some((on_create, on_destroy)) = declared.or(removed) else { return };
    let old = expected.instance.as_ref();
    let may_skip = expected.create_first || old.is_none_or(|old| old.tainted) || run.had_deposed();
    let pairs = [
        (Operation::Create, Operation::Provision, on_create, false),
        (Operation::Delete, Operation::Deprovision, on_destroy, may_skip),
    ];
    for (write, provisioner, is_declared, may_skip) in pairs {
        let count =
            |operation| run.calls(name).filter(|(_, call)| call.operation == operation).count();
        let (due, runs) = (if is_declared { count(write) } else { 0 }, count(provisioner));
        if due != runs {
            let symptom = if runs < due {
                Symptom::ProvisionerSkipped
            } else {
                Symptom::ProvisionerUncalledFor
            };
            let excuse = (may_skip && runs < due).then_some(Waiver::ProvisionerIsSkipped);
            verdict
                .violate_unless(excuse, run.violation(name, symptom.of([write])).seeing(due, runs));
        }
    }
}

fn may_decide_afresh(case: &Case<'_>, run: &StepRun<'_>, name: &str) -> Option<Waiver> {
    let rests_on_unknown =
        run.forecast.resources.get(name).is_some_and(|planned| planned.rests_on_unknown);
    (rests_on_unknown && !case.traits.binding_plan).then_some(Waiver::DecidedAfresh)
}

fn check_writes(
    case: &Case<'_>,
    run: &StepRun<'_>,
    name: &str,
    expected: &Expected,
    verdict: &mut Verdict,
) {
    let said = &run.record.said;
    let changes = run.changes(name).iter().filter(|_| run.step.command != Command::Plan);
    let planned = changes.flat_map(|change| change.action.writes()).copied().sorted().collect_vec();
    let mut held = run.held_before(name).iter();
    let kept = held.find_map(|held| run.excuse_for_keeping(&held.id));
    let reported = run.reported(name).to_vec();
    let written = run
        .calls(name)
        .map(|(_, call)| call.operation)
        .filter(|operation| operation.is_write())
        .collect_vec();
    for (witness, mut done) in [("the ledger", written), ("the report", reported)] {
        done.sort();
        let missing = planned.iter().copied().find(|write| !done.contains(write));
        let symptom = match missing {
            _ if done == planned => continue,
            Some(_) if !run.step.is_whole() => Symptom::TargetedWriteMissing.of([witness]),
            Some(write) => Symptom::WriteMissing.of([&write.to_string(), witness]),
            None => Symptom::UnplannedWrite.of([witness]),
        };
        let mut violation = run.violation(name, symptom).seeing(list(&planned), list(&done));
        violation.witness = missing.map(|write| Witness::Skips(said.action(name), write));
        // An update that had nothing to change, or perhaps only marks, is needless and not lost.
        let is_needed = !expected.allows(Action::Same) && !expected.marks_may_change;
        violation.is_grave = missing.is_some_and(|write| write != Operation::Update || is_needed);
        let planned_with = &run.forecast.resources[name];
        let excuse = match missing {
            Some(Operation::Update)
                if !expected.allows(Action::Same)
                    && !expected.allows(Action::Import)
                    && expected.certain =>
            {
                None
            }
            Some(Operation::Update) if planned_with.rests_on_unknown => {
                Some(Waiver::UnknownsTurnOutEqual)
            }
            Some(Operation::Update) => {
                expected.marks_may_change.then_some(Waiver::SensitivityChanges)
            }
            Some(write) => kept.filter(|_| write == Operation::Delete),
            None => kept.filter(|_| done.len() < planned.len()),
        };
        verdict.violate_unless(excuse.or(may_decide_afresh(case, run, name)), violation);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};

    fn update() -> Fixture {
        Fixture::run(
            json!([{"resources": [note("a", "x")]}, {"command": "saved-plan", "resources": [note("a", "y")]}]),
        )
    }

    #[test]
    fn a_planned_write_must_reach_the_cloud_and_the_report() {
        update().assert_passes(&RULE);
        let mut run = update();
        run.trace[1].calls.clear();
        run.assert_fails(&RULE, "a planned update is missing from the ledger");
        let mut run = update();
        run.trace[1].said.plan.clear();
        run.assert_fails(&RULE, "the report has a write that was not planned");
    }

    #[test]
    fn the_planned_state_and_outputs_are_those_afterwards() {
        let mut run = update();
        run.trace[1].said.promised = Some(["a".to_owned()].into());
        run.assert_passes(&RULE);
        run.trace[1].said.promised = Some(["a", "b"].map(str::to_owned).into());
        run.assert_fails(&RULE, "the planned state has an instance that state then lacks");
        run.trace[1].said.planned_outputs = Some([("result".to_owned(), "x".into())].into());
        run.assert_fails(&RULE, "an output after a plan has null in place of a value");
    }

    #[test]
    fn only_a_deposed_object_may_skip_its_provisioner() {
        for creates_first in [true, false] {
            let config =
                json!([{"name": "a", "type": "thing", "create_before_destroy": creates_first}]);
            let mut run = Fixture::run(
                json!([{"resources": config}, {"replace": ["a"], "resources": config}]),
            );
            run.scenario.steps[1].resources[0].destroy_provisioner = true;
            if creates_first {
                run.assert_exempts(&RULE, Waiver::ProvisionerIsSkipped);
            } else {
                run.assert_fails(&RULE, "a delete provisioner does not run");
            }
        }
    }

    #[test]
    fn a_known_value_must_stay() {
        let mut run = update();
        run.trace[1].said.state.0[0].values.insert("note", "z".into());
        run.assert_fails(&RULE, "state after a plan has the wrong value");
    }

    #[test]
    fn an_update_may_be_skipped_only_if_its_unknowns_turn_out_equal() {
        for (attribute, source, is_equal) in [("size", "a.serial", true), ("note", "a.id", false)] {
            let config = json!([note("a", "x"), {"name": "b", "type": "thing", "values": {attribute: {"$ref": source}}}]);
            let mut run = Fixture::run(
                json!([{"resources": config}, {"replace": ["a"], "resources": config}]),
            );
            run.trace[1].calls.retain(|call| call.operation != Operation::Update);
            if is_equal {
                run.assert_exempts(&RULE, Waiver::UnknownsTurnOutEqual);
            } else {
                run.assert_fails(&RULE, "a planned update is missing from the ledger");
            }
        }
    }
}
