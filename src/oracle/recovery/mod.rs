mod kill;

use std::collections::BTreeSet;

use super::{Case, StepRun, Symptom, Verdict};
use crate::cloud::{Call, INJECTED, Operation, Outcome};
use crate::scenario::{Resource, address};
use crate::trace::{Action, Failure};
use crate::waiver::Waiver;

rule! {
    /// After any failure, the engine's own included, a retry or a revert converges: the next full
    /// apply that succeeds leaves every instance with a live object, and nothing tainted or deposed.
    /// No object is deleted twice, and a destroy empties state. A create that fails half way leaves
    /// its object marked for repair, with its dependencies, and the next apply repairs it. One that fails outright leaves the old
    /// object in its place. A command that fails deletes nothing that was to stay. Under
    /// `--continue-on-error`, a write that fails holds up no resource that is tied to no other.
    ///
    /// A state that an engine saved before it was killed has every create and delete that had ended
    /// by then.
    ///
    /// Allowed: a delete that failed is tried again. Without a refresh, an object that was deleted
    /// unbeknown to the engine stays in state. That no live object leaves state is `no-leak`'s rule.
    "recovery", Alone(check)
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    kill::check(case, verdict);
    let (mut deleted, mut has_failed) = (BTreeSet::new(), false);
    for run in &case.steps {
        for call in run.record.calls.iter().filter(|call| call.operation == Operation::Delete) {
            if deleted.contains(&call.id) {
                let violation = run.violation(run.owner(&call.id), Symptom::DeletedTwice);
                verdict.violate(
                    violation.seeing("one delete", format!("{} is deleted again", call.id)),
                );
            }
            deleted.extend((call.outcome == Outcome::Done).then_some(&call.id));
        }
        if has_failed && run.succeeded() && run.step.command.writes() && run.step.is_whole() {
            verdict.applies();
            check_outcome(run, verdict);
        }
        if !run.succeeded() {
            has_failed = true;
            check_bystanders(case, run, verdict);
            run.layout.managed().for_each(|one| check_failed_create(case, run, one, verdict));
        }
    }
}

fn check_bystanders(case: &Case<'_>, run: &StepRun<'_>, verdict: &mut Verdict) {
    let is_of_write = |error: &Failure| error.text().contains(INJECTED);
    let goes_on = run.step.flags.continue_on_error
        && run.step.is_whole()
        && !(run.step.fails_reads() || run.step.is_cut_short() || run.step.command.saves_plan())
        && run.record.said.failure.iter().flat_map(Failure::each).all(is_of_write);
    let is_tied = |name: &str| {
        let block = address::declared(name);
        block.contains('.')
            || case.scenario.steps.iter().any(|step| !step.moved.is_empty())
            || case.scenario.resources().any(|one| {
                let mut needed = one.dependencies().into_iter().chain(one.deleted_with.as_deref());
                if one.name == block {
                    needed.next().is_some()
                } else {
                    needed.any(|other| other == block)
                }
            })
    };
    for (name, expected) in
        run.resources().filter(|(_, one)| !one.is_open() && !one.rests_on_unknown)
    {
        let done = run.operations(name);
        let was_to_stay = run.step.command.applies()
            && expected.action <= Action::Update
            && !expected.prior.is_null();
        if was_to_stay && done.contains(&Operation::Delete) && run.step.mistake.is_none() {
            verdict.violate(
                run.violation(name, Symptom::FailureDeletesKept)
                    .seeing(expected.action, "delete")
                    .grave_if(true),
            );
        }
        let is_due = !expected.action.writes().is_empty()
            && run.old(name).is_none_or(|old| !old.retain_on_delete);
        if goes_on
            && is_due
            && !is_tied(name)
            && !run.calls(name).any(|(_, call)| call.operation.is_write())
        {
            verdict.violate(
                run.violation(name, Symptom::DoesNotContinue).seeing(expected.action, "no write"),
            );
        }
    }
}

fn check_failed_create(case: &Case<'_>, run: &StepRun<'_>, own: &Resource, verdict: &mut Verdict) {
    let mut calls = run.calls(&own.name).map(|(_, call)| call);
    let is_failed =
        |call: &&Call| call.operation == Operation::Create && call.outcome != Outcome::Done;
    let Some(create) = calls.find(is_failed) else { return };
    let violation = |symptom: Symptom| run.violation(&own.name, symptom);
    verdict.applies();
    if create.outcome == Outcome::FailedBefore {
        let old = run.old(&own.name).and_then(|old| run.holder(&old.id));
        if old.is_some_and(|old| old.deposed && run.record.after.contains_key(&old.id)) {
            verdict.violate(violation(Symptom::DeposedForNothing).seeing("current", "deposed"));
        }
        return;
    }
    let Some(made) = run.holder(&create.id) else { return };
    if !made.tainted && !made.unfinished {
        verdict.violate(violation(Symptom::HalfMadeIsTrusted).seeing("tainted", "not tainted"));
    }
    // A program records only the dependencies that it meets as it runs.
    let declared = own.dependencies().into_iter().filter(|_| case.traits.depends_by_block);
    let is_stored = |needed: &str| {
        made.needs.iter().any(|stored| address::declared(stored) == address::declared(needed))
    };
    let mut managed =
        declared.filter(|one| run.layout.instance(one).is_some_and(Resource::is_managed));
    if let Some(lost) = managed.find(|needed| !is_stored(needed)) {
        let stored = format!("[{}]", itertools::join(&made.needs, ", "));
        verdict.violate(violation(Symptom::HalfMadeLosesDependency).seeing(lost, stored));
    }
}

fn check_outcome(run: &StepRun<'_>, verdict: &mut Verdict) {
    let violation = |name: &str, symptom: Symptom| run.violation(name, symptom);
    for instance in &run.record.said.state.0 {
        let symptom = match () {
            () if run.step.command.destroys() => Symptom::DestroyLeavesState,
            () if instance.deposed => Symptom::StaysDeposed,
            () if instance.tainted => Symptom::StaysTainted,
            () => continue,
        };
        let is_forgotten =
            run.step.removed.keys().any(|outer| address::covers(outer, &instance.name));
        let excuse =
            (is_forgotten && run.step.command.destroys()).then_some(Waiver::DestroyLeavesForgotten);
        verdict.violate_unless(
            excuse,
            violation(&instance.name, symptom)
                .seeing(format!("{} is deleted", instance.id), "it is in state"),
        );
    }
    for name in run.layout.managed().map(|one| &one.name).filter(|_| run.step.command.applies()) {
        // A refresh that succeeds may clear the mark.
        let is_unfinished = !run.step.refresh && run.old(name).is_some_and(|old| old.unfinished);
        if is_unfinished && run.operations(name).is_empty() {
            verdict
                .violate(violation(name, Symptom::HalfMadeIsLeft).seeing("an update", "no write"));
        }
        if run.live(name).is_null() {
            let is_stale =
                !run.step.refresh && !run.stored(name).is_null() && run.old(name).is_some();
            let violation = violation(name, Symptom::StaysAbsent).seeing("a live object", "none");
            verdict.violate_unless(is_stale.then_some(Waiver::DeletedOutside), violation);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};
    use crate::trace::{FailureKind, Instance};

    /// The second step fails, since it updates what is gone.
    fn retry(refresh: bool) -> Fixture {
        Fixture::run(json!([
            {"resources": [note("a", "x")]},
            {"refresh": false, "drift": [{"delete": {"resource": "a"}}], "resources": [note("a", "y")]},
            {"refresh": refresh, "resources": [note("a", "x")]},
        ]))
    }

    #[test]
    fn a_retry_leaves_a_sound_object() {
        let mut run = retry(true);
        run.assert_passes(&RULE);
        run.trace[2].said.state.0[0].tainted = true;
        run.assert_fails(&RULE, "after a failure, an apply leaves a tainted object");
    }

    /// The second step replaces `b`, creating first, and that create fails.
    fn failed_create(takes_effect: bool) -> Fixture {
        let b = json!({"name": "b", "type": "thing", "depends_on": ["a"], "create_before_destroy": true});
        let fault = json!({"resource": "b", "operation": "create", "takes_effect": takes_effect});
        let config = json!([note("a", "x"), b]);
        let mut run = Fixture::run(json!([
            {"resources": config},
            {"replace": ["b"], "resources": config},
        ]));
        run.scenario.steps[1].faults.push(serde_json::from_value(fault).unwrap());
        let (old, step) = (run.trace[0].said.state.clone(), &mut run.trace[1]);
        step.said.failure = Some(Failure::new(FailureKind::Error, INJECTED, ""));
        step.calls.retain(|call| call.operation == Operation::Create);
        if takes_effect {
            step.calls[0].outcome = Outcome::FailedAfter;
            step.said.state.0.iter_mut().for_each(|held| held.tainted = held.name == "b");
        } else {
            step.calls[0].outcome = Outcome::FailedBefore;
            (step.said.state, step.after) = (old, step.before.clone());
        }
        run.assert_passes(&RULE);
        run
    }

    #[test]
    fn a_failed_create_leaves_state_fit_for_a_retry() {
        let spoilt = |takes_effect, spoil: fn(&mut Instance)| {
            let mut run = failed_create(takes_effect);
            run.trace[1].said.state.0.iter_mut().filter(|held| held.name == "b").for_each(spoil);
            run
        };
        spoilt(false, |held| held.deposed = true)
            .assert_fails(&RULE, "a failed create leaves the old object deposed");
        spoilt(true, |held| held.tainted = false)
            .assert_fails(&RULE, "a half-created object is stored as sound");
        spoilt(true, |held| held.needs.clear())
            .assert_fails(&RULE, "a half-created object is stored without a dependency");
    }

    #[test]
    fn only_what_state_still_holds_may_be_gone_without_a_refresh() {
        let mut run = retry(false);
        run.assert_exempts(&RULE, Waiver::DeletedOutside);
        run.trace[2].said.state.0.clear();
        run.assert_fails(&RULE, "after a failure, an apply leaves an instance with no object");
    }

    #[test]
    fn only_a_delete_that_failed_is_made_again() {
        let mut run = Fixture::run(
            json!([{"resources": [note("a", "x")]}, {"refresh": false, "resources": []}]),
        );
        let again = run.trace[1].calls[0].clone();
        run.trace[1].calls.push(again);
        run.assert_fails(&RULE, "an object is deleted twice");
        run.trace[1].calls[0].outcome = Outcome::FailedAfter;
        assert_eq!(run.verdict(&RULE).violations, []);
    }

    #[test]
    fn a_destroy_may_leave_only_what_is_to_be_forgotten() {
        let mut run = retry(true);
        run.scenario.steps[2].command = crate::scenario::Command::Destroy;
        run.assert_fails(&RULE, "after a failure, a destroy leaves an object in state");
        run.scenario.steps[2].removed.insert("a".into(), crate::scenario::Removal::Forget);
        run.assert_exempts(&RULE, Waiver::DestroyLeavesForgotten);
    }

    #[test]
    fn only_a_refresh_may_clear_the_mark_of_a_half_written_object() {
        let mut run = retry(false);
        (run.trace[1].said.state.0[0].unfinished, run.trace[2].after) =
            (true, run.trace[0].after.clone());
        run.assert_fails(&RULE, "a half-written object is not written again");
        run.scenario.steps[2].refresh = true;
        run.assert_passes(&RULE);
    }

    #[test]
    fn a_failure_deletes_nothing_that_stays_and_may_hold_up_nothing() {
        let failing = |later| {
            let mut run = Fixture::run(
                json!([{"resources": [note("a", "x")]}, {"refresh": false, "resources": later}]),
            );
            run.trace[1].said.failure = Some(Failure::new(FailureKind::Error, INJECTED, ""));
            run
        };
        let mut run = failing(json!([]));
        run.scenario.steps[1].resources = run.scenario.steps[0].resources.clone();
        run.assert_fails(&RULE, "a command that fails deletes an object that was to stay");
        let mut run = failing(json!([note("a", "y")]));
        run.trace[1].calls.clear();
        assert_eq!(run.verdict(&RULE).violations, []);
        run.scenario.steps[1].flags.continue_on_error = true;
        run.assert_fails(&RULE, "after an error, an independent resource is left unwritten");
    }
}
