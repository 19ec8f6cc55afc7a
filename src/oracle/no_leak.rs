use super::{About, Case, Cause, Oracle, Verdict, Violation};
use crate::cloud::{Call, Operation, Outcome};
use crate::trace::FailureKind;

rule! {
    /// The cloud and state hold the same objects, after success and after an error.
    ///
    /// Allowed: state may hold an object that was deleted outside, or by a call that then failed.
    /// The cloud may hold one that was forgotten, retained on delete or deleted with another resource.
    NoLeak = "no-leak", scope: super::Scope::Any
}

impl Oracle for NoLeak {
    fn about(&self) -> About {
        ABOUT
    }

    fn check(&self, case: &Case<'_>, _: Option<&Case<'_>>, verdict: &mut Verdict) {
        if !case.traits.is_simulated {
            return super::foreign::check_leaks(case, verdict);
        }
        for run in &case.steps {
            let (record, state) = (run.record, &run.record.said.state);
            if record
                .said
                .failure
                .as_ref()
                .is_some_and(|failure| failure.kind != FailureKind::Error)
            {
                continue;
            }
            for id in record.after.keys() {
                verdict.applies();
                let was_untracked = record.before.contains_key(id) && !run.prior.tracks(id);
                if run.holder(id).is_none() && !was_untracked {
                    let name = run.owner(id);
                    let violation =
                        Violation::new(run.index, name, "a live object is not in state")
                            .seeing(
                                format!("{id} is deleted, or in state"),
                                format!("{id} lives on, untracked"),
                            )
                            .caused_by(Cause::Lifecycle);
                    let excuse = run.excuse_for_keeping(id);
                    verdict.violate_unless(excuse, violation);
                }
            }
            for instance in
                state.0.iter().filter(|instance| !record.after.contains_key(&instance.id))
            {
                let id = &instance.id;
                let was_gone = run.prior.tracks(id) && !record.before.contains_key(id);
                let violation =
                    Violation::new(run.index, &instance.name, "state has an object that is gone")
                        .seeing(
                            format!("{id} lives, or leaves state"),
                            format!("{id} is only in state"),
                        );
                let is_unsure = |call: &Call| {
                    call.id == *id
                        && call.operation == Operation::Delete
                        && call.outcome == Outcome::FailedAfter
                };
                let excuse = record
                    .calls
                    .iter()
                    .any(is_unsure)
                    .then_some("its delete failed after taking effect");
                verdict.violate_unless(was_gone.then_some("deleted outside").or(excuse), violation);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};

    #[test]
    fn an_object_that_outlives_its_resource_fails() {
        let mut run = Fixture::run(json!([{"resources": [note("a", "x")]}, {"resources": []}]));
        run.assert_passes(&NoLeak);
        run.trace[1].after = run.trace[1].before.clone();
        run.assert_fails(&NoLeak, "a live object is not in state");
        run.trace[0].said.state.0[0].retain_on_delete = true;
        run.assert_exempts(&NoLeak, "retained on delete");
    }

    #[test]
    fn only_a_deletion_from_outside_may_go_unnoticed() {
        let mut run = Fixture::run(json!([
            {"resources": [note("a", "x")]},
            {"refresh": false, "drift": [{"delete": {"resource": "a"}}], "resources": [note("a", "x")]},
        ]));
        run.assert_exempts(&NoLeak, "deleted outside");
        run.trace[1].before = run.trace[0].after.clone();
        run.assert_fails(&NoLeak, "state has an object that is gone");
        let delete = Call {
            operation: Operation::Delete,
            outcome: Outcome::FailedAfter,
            ..run.trace[0].calls[0].clone()
        };
        run.trace[1].calls.push(delete);
        run.assert_exempts(&NoLeak, "its delete failed after taking effect");
    }
}
