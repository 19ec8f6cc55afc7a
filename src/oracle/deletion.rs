use super::{Case, Symptom, Verdict, Witness};
use crate::scenario::Drift;
use crate::trace::Action;

rule! {
    /// An object that is deleted outside is noticed by the next plan, and made again by the next
    /// apply.
    ///
    /// It judges a real provider, and only a resource that has an object outside state: one that
    /// `observe` sees, or one whose deletion the provider has noticed before. The provider may refuse
    /// to make it again, as where a deleted name stays taken for a while.
    "deletion", Alone(check), needs: &[crate::trace::Evidence::ObservedObject]
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    let is_observed =
        case.trace.iter().any(|record| record.after.keys().any(|id| record.said.state.tracks(id)));
    for run in case.successes().filter(|run| run.step.refresh && run.step.command.plans_config()) {
        let deleted = run.step.drift.iter().filter(|drift| matches!(drift, Drift::Delete { .. }));
        for name in deleted.map(Drift::resource).filter(|name| run.prior.current(name).is_some()) {
            let was_seen = case.trace[run.index - 1]
                .after
                .get(name)
                .is_some_and(|seen| seen.values.is_known());
            let is_gone = run.step.command.applies() || !run.record.after.contains_key(name);
            let is_tangible =
                case.scenario.origin_of(name).is_some_and(|origin| origin.is_tangible);
            if !is_tangible || (is_observed && !(was_seen && is_gone)) {
                continue;
            }
            verdict.applies();
            if run.action(name) == Action::Same {
                let violation = run.violation(name, Symptom::DeletionUnnoticed);
                verdict.violate(
                    violation
                        .seeing(Action::Create, Action::Same)
                        .shown_by(Witness::Plans(Action::Same)),
                );
                continue;
            }
            let next = case.steps[run.index..].iter().find(|later| later.step.command.applies());
            let Some(next) = next.filter(|next| next.step.resources == run.step.resources) else {
                continue;
            };
            if next.succeeded() && is_observed && !next.record.after.contains_key(name) {
                verdict.violate(
                    next.violation(name, Symptom::NotMadeAgain).seeing("a new object", "no object"),
                );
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
    fn a_real_object_must_be_missed_and_made_again() {
        let config = json!([note("a", "x")]);
        let deletion = json!({"command": "plan", "drift": [{"delete": {"resource": "a"}}], "resources": config});
        let mut run = Fixture::run(json!([{"resources": config}, deletion, {"resources": config}]))
            .on_real_provider();
        run.origin().is_tangible = true;
        run.assert_passes(&RULE);
        run.trace[2].after.clear();
        run.assert_fails(&RULE, "it is not made again after its deletion");
        let refusal =
            crate::trace::Failure::new(crate::trace::FailureKind::Refusal, "the name is taken", "");
        run.trace[2].said.failure = Some(refusal);
        run.assert_passes(&RULE);
        run.trace[1].said.plan.clear();
        run.assert_fails(&RULE, "its deletion goes unnoticed");
    }
}
