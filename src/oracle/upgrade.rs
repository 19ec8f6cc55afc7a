use super::{Case, Symptom, Verdict};
use crate::scenario::Command;
use crate::trace::Action;

rule! {
    /// What an older release of a provider made, and planned no change to, the new one plans no
    /// change to either.
    ///
    /// It judges a real provider, with `--upgrade-from`. What the older release itself does wrong
    /// is not reported.
    "upgrade", Alone(check), needs: &[crate::trace::Evidence::ObservedObject]
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    let Some(at) = case.steps.iter().position(|run| !run.step.before_upgrade).filter(|at| *at > 0)
    else {
        return;
    };
    let (old, new) = (&case.steps[at - 1], &case.steps[at]);
    let is_quiet =
        old.step.command == Command::Plan && old.succeeded() && !old.record.said.has_changes();
    let is_same = new.step.command.plans_config()
        && new.step.resources == old.step.resources
        && new.step.drift.is_empty();
    if !(is_quiet && is_same && new.succeeded()) {
        return;
    }
    verdict.applies();
    for change in new.record.said.plan.iter().filter(|change| change.action != Action::Same) {
        let symptom = Symptom::UpgradePlans.of([change.action.with_article()]);
        verdict.violate(new.violation(&change.name, symptom).planning(change));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};

    #[test]
    fn the_new_release_must_plan_nothing() {
        let config = json!([note("a", "x")]);
        let plan = json!({"command": "plan", "resources": config});
        let mut run = Fixture::run(json!([{"resources": config}, plan, plan])).on_real_provider();
        run.scenario.steps[..2].iter_mut().for_each(|step| step.before_upgrade = true);
        run.assert_passes(&RULE);
        run.trace[2].said.plan[0].action = Action::Replace;
        run.assert_fails(&RULE, "an upgrade plans a replacement");
    }
}
