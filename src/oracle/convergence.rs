use super::{About, Case, Oracle, Verdict, Violation, Witness};
use crate::scenario::Step;
use crate::trace::Action;

rule! {
    /// After a full, successful apply, a plan of the same config is empty.
    ///
    /// It does not apply after a targeted apply, with `-replace`, or where a refresh has drift to
    /// find.
    Convergence = "convergence", scope: super::Scope::Any
}

impl Oracle for Convergence {
    fn about(&self) -> About {
        ABOUT
    }

    fn check(&self, case: &Case<'_>, _: Option<&Case<'_>>, verdict: &mut Verdict) {
        for run in case.successes().filter(|run| run.step.command.plans_config()) {
            let (step, Some(applied)) = (run.step, case.apply_before(run)) else { continue };
            if adopted(applied.step) != adopted(step)
                || !step.replace.is_empty()
                || (step.refresh && !run.is_undisturbed())
            {
                continue;
            }
            verdict.applies();
            let said = &run.record.said;
            for change in said.plan.iter().filter(|change| change.is_news()) {
                let news = if change.action == Action::Same {
                    "a move"
                } else {
                    change.action.with_article()
                };
                let violation = Violation::new(
                    run.index,
                    &change.name,
                    format!("the same config plans {news} again"),
                );
                verdict.violate(
                    violation
                        .seeing(Action::Same, change.action)
                        .shown_by(Witness::Plans(change.action)),
                );
            }
            let reads = said
                .deferred
                .iter()
                .map(|name| (name.as_str(), "the same config defers a read again"));
            let outputs =
                said.changes_outputs.then_some(("", "the same config changes an output again"));
            for (name, symptom) in
                reads.chain(outputs).filter(|_| !said.plan.iter().any(|change| change.is_news()))
            {
                verdict.violate(
                    Violation::new(run.index, name, symptom).seeing(Action::Same, "a change"),
                );
            }
        }
    }
}

/// A step's config, without what says only how its objects came to be in state.
fn adopted(step: &Step) -> Step {
    let mut config = step.config();
    config.resources.iter_mut().for_each(|resource| resource.import = false);
    config
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};

    #[test]
    fn a_second_plan_must_be_empty() {
        let config = json!([note("a", "x")]);
        let mut run =
            Fixture::run(json!([{"resources": config}, {"command": "plan", "resources": config}]));
        run.assert_passes(&Convergence);
        run.trace[1].said.plan[0].action = Action::Update;
        run.assert_fails(&Convergence, "the same config plans an update again");
    }
}
