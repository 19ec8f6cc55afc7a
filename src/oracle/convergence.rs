use super::{Case, Symptom, Verdict};
use crate::scenario::{Command, Resource, Step};
use crate::trace::{Action, Evidence};
use crate::waiver::Waiver;

rule! {
    /// After a full, successful apply, a plan of the same config is empty.
    ///
    /// It does not apply after a targeted apply, with `-replace`, or where a refresh has drift to
    /// find.
    "convergence", Alone(check), needs: &[]
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    for run in case.successes().filter(|run| run.step.command.plans_config()) {
        let (step, Some(applied)) = (run.step, case.apply_before(run)) else { continue };
        // Pulumi's `import` option also replaces an object that has another id.
        let is_new_import = |own: &Resource| {
            own.import && applied.step.resource(&own.name).is_some_and(|old| !old.import)
        };
        if adopted(applied.step) != adopted(step)
            || (!case.traits.binding_plan && step.resources.iter().any(is_new_import))
            || !step.replace.is_empty()
            || !step.expressions.is_empty()
            || (step.refresh && !run.is_undisturbed())
        {
            continue;
        }
        verdict.applies();
        // On a real provider, the `upgrade` and `import` oracles describe such a plan
        // more precisely.
        let is_theirs = applied.step.before_upgrade
            || step.command != Command::Plan
            || step.resources.iter().any(|own| own.import);
        let excuse = (is_theirs && case.traits.gives(Evidence::ObservedObject))
            .then_some(Waiver::LeftToAnotherRule);
        let said = &run.record.said;
        for change in said.plan.iter().filter(|change| change.is_news()) {
            let news =
                if change.action == Action::Same { "a move" } else { change.action.with_article() };
            let violation = run.violation(&change.name, Symptom::PlansAgain.of([news]));
            verdict.violate_unless(excuse, violation.planning(change));
        }
        let reads = said.deferred.iter().map(|name| (name.as_str(), Symptom::DefersAgain));
        let outputs = said.changes_outputs.then_some(("", Symptom::OutputChangesAgain));
        for (name, symptom) in
            reads.chain(outputs).filter(|_| !said.plan.iter().any(|change| change.is_news()))
        {
            verdict.violate_unless(
                excuse,
                run.violation(name, symptom).seeing(Action::Same, "a change"),
            );
        }
    }
}

/// A step's config without its `import` blocks, which do not affect whether it has converged.
fn adopted(step: &Step) -> Step {
    let mut config = step.config();
    config.resources.iter_mut().for_each(|own| (own.import, own.import_form) = Default::default());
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
        run.assert_passes(&RULE);
        run.trace[1].said.plan[0].action = Action::Update;
        run.assert_fails(&RULE, "the same config plans an update again");
    }

    #[test]
    fn on_a_real_provider_a_plan_after_an_upgrade_is_left_to_that_rule() {
        let config = json!([note("a", "x")]);
        let mut run =
            Fixture::run(json!([{"resources": config}, {"command": "plan", "resources": config}]))
                .on_real_provider();
        run.trace[1].said.plan[0].action = Action::Update;
        run.assert_reports(&RULE);
        run.scenario.steps[0].before_upgrade = true;
        run.assert_exempts(&RULE, Waiver::LeftToAnotherRule);
    }
}
