use super::{About, Case, Oracle, Verdict, Violation, Witness};
use crate::scenario::Resource;
use crate::trace::Action;

rule! {
    /// After a full, successful apply, a plan of the same config is empty.
    ///
    /// It does not apply after a targeted apply, with `-replace`, or where a refresh has drift to
    /// find.
    Convergence = "convergence"
}

impl Oracle for Convergence {
    fn about(&self) -> About {
        ABOUT
    }

    fn check(&self, case: &Case<'_>, _: Option<&Case<'_>>, verdict: &mut Verdict) {
        for moment in case.successes().filter(|moment| moment.step.command.plans_config()) {
            let (step, Some(applied)) = (moment.step, case.apply_before(moment)) else { continue };
            let adopted =
                applied.step.resources.iter().map(|old| Resource { import: false, ..old.clone() });
            let is_same_config =
                adopted.eq(step.resources.iter().cloned()) && step.replace.is_empty();
            if !is_same_config || (step.refresh && !moment.is_undisturbed()) {
                continue;
            }
            verdict.applies();
            for change in
                moment.record.said.plan.iter().filter(|change| change.action != Action::Same)
            {
                let symptom =
                    format!("the same config plans {} again", change.action.with_article());
                let violation = Violation::new(moment.index, &change.name, symptom);
                verdict.violate(
                    violation
                        .seeing(Action::Same, change.action)
                        .shown_by(Witness::Plans(change.action)),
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
    fn a_second_plan_must_be_empty() {
        let config = json!([note("a", "x")]);
        let mut run =
            Fixture::run(json!([{"resources": config}, {"command": "plan", "resources": config}]));
        run.assert_passes(&Convergence);
        run.trace[1].said.plan[0].action = Action::Update;
        run.assert_fails(&Convergence, "the same config plans an update again");
    }
}
