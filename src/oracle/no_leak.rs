use super::{Case, Symptom, Verdict};
use crate::cloud::{Call, Operation, Outcome};
use crate::trace::{Evidence, FailureKind};
use crate::waiver::Waiver;

rule! {
    /// The cloud and state hold the same objects, after success and after an error.
    ///
    /// Allowed: state may hold an object that was deleted outside, or by a call that then failed.
    /// The cloud may hold one that was forgotten, retained on delete or deleted with another
    /// resource, or that an engine made and was killed before it could save.
    "no-leak", Alone(check), needs: &[]
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    // Without a ledger (on a real provider), objects are observed only after a successful write.
    let has_ledger = case.traits.gives(Evidence::Ledger);
    for run in
        case.all_steps().filter(|run| has_ledger || (run.succeeded() && run.step.command.writes()))
    {
        let (record, state) = (run.record, &run.record.said.state);
        if record.said.failure.as_ref().is_some_and(|failure| failure.kind != FailureKind::Error) {
            continue;
        }
        (!record.before.is_empty() || !record.after.is_empty()).then(|| verdict.applies());
        let was_untracked = |id: &str| record.before.contains_key(id) && !run.prior.tracks(id);
        for id in record.after.keys().filter(|id| run.holder(id).is_none() && !was_untracked(id)) {
            let symptom = match run.step.command.destroys() {
                _ if has_ledger => Symptom::Leak.into(),
                true => Symptom::ObjectOutlives.of(["a destroy"]),
                false => Symptom::ObjectOutlives.of(["a change of id"]),
            };
            let violation = run.violation(run.owner(id), symptom).seeing(
                format!("{id} is deleted, or in state"),
                format!("{id} lives on, untracked"),
            );
            let is_unsaved = run.was_killed() && !record.before.contains_key(id);
            let excuse = run.excuse_for_keeping(id).or(is_unsaved.then_some(Waiver::Killed));
            verdict.violate_unless(excuse, violation.grave_if(true));
        }
        for instance in state.0.iter().filter(|held| {
            has_ledger && run.index < case.steps.len() && !record.after.contains_key(&held.id)
        }) {
            let id = &instance.id;
            let was_gone = run.prior.tracks(id) && !record.before.contains_key(id);
            let violation = run
                .violation(&instance.name, Symptom::StateKeepsGone)
                .seeing(format!("{id} lives, or leaves state"), format!("{id} is only in state"));
            let is_unsure = |call: &Call| {
                call.id == *id
                    && call.operation == Operation::Delete
                    && call.outcome == Outcome::FailedAfter
            };
            let excuse = record.calls.iter().any(is_unsure).then_some(Waiver::DeleteFailedLate);
            verdict
                .violate_unless(was_gone.then_some(Waiver::DeletedOutside).or(excuse), violation);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::waiver::Waiver;
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};

    #[test]
    fn an_object_that_outlives_its_resource_fails() {
        let mut run = Fixture::run(json!([{"resources": [note("a", "x")]}, {"resources": []}]));
        run.assert_passes(&RULE);
        run.trace[1].after = run.trace[1].before.clone();
        run.assert_fails(&RULE, "a live object is not in state");
        run.trace[0].said.state.0[0].retain_on_delete = true;
        run.assert_exempts(&RULE, Waiver::RetainedOnDelete);
    }

    #[test]
    fn an_object_goes_with_its_partner_only_if_that_has_been_deleted() {
        let (a, b) = (note("a", "x"), note("b", "x"));
        let mut run = Fixture::run(json!([{"resources": [a, b]}, {"resources": [a]}]));
        run.trace[1].after = run.trace[1].before.clone();
        run.trace[0].said.state.0[1].deleted_with = Some("a".into());
        run.assert_fails(&RULE, "a live object is not in state");
        run.trace[0].said.state.0[1].is_deleted_with_pending = true;
        run.assert_exempts(&RULE, Waiver::DeletedWithAnother);
    }

    #[test]
    fn only_a_deletion_from_outside_may_go_unnoticed() {
        let mut run = Fixture::run(json!([
            {"resources": [note("a", "x")]},
            {"refresh": false, "drift": [{"delete": {"resource": "a"}}], "resources": [note("a", "x")]},
        ]));
        run.assert_exempts(&RULE, Waiver::DeletedOutside);
        run.trace[1].before = run.trace[0].after.clone();
        run.assert_fails(&RULE, "state has an object that is gone");
        let delete = Call {
            operation: Operation::Delete,
            outcome: Outcome::FailedAfter,
            ..run.trace[0].calls[0].clone()
        };
        run.trace[1].calls.push(delete);
        run.assert_exempts(&RULE, Waiver::DeleteFailedLate);
    }

    #[test]
    fn a_destroyed_object_is_no_longer_seen() {
        let config = json!([note("a", "x")]);
        let mut run = Fixture::run(
            json!([{"resources": config}, {"command": "destroy", "resources": config}]),
        )
        .on_real_provider();
        run.assert_passes(&RULE);
        run.trace[1].after = run.trace[1].before.clone();
        run.assert_fails(&RULE, "the real object outlives a destroy");
    }
}
