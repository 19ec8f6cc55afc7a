use super::{Case, StepRun, Symptom, Verdict, Violation};
use crate::cloud::{Operation, Request, RequestKind};
use crate::scenario::Type;
use crate::trace::Evidence;

rule! {
    /// A Pulumi policy pack sees each resource before it is created or updated, with the inputs
    /// that state then keeps. After a full apply, a policy on the stack has seen every resource.
    "policies", Alone(check), needs: &[Evidence::Prediction, Evidence::PulumiOutput]
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    for run in case.successes().filter(|run| run.step.flags.policy_pack) {
        for (name, expected) in run.resources() {
            check_write(run, name, &expected.block, verdict);
        }
        for own in run.layout.managed().filter(|_| run.applies_in_full()) {
            verdict.applies();
            if last_seen(run, RequestKind::StackPolicy, &own.name).is_none() {
                let violation = run.violation(&own.name, Symptom::StackPolicyMisses);
                verdict.violate(violation.seeing("it is among the stack's resources", "it is not"));
            }
        }
    }
}

/// The last, since a preview may have come first.
fn last_seen<'a>(run: &StepRun<'a>, kind: RequestKind, name: &str) -> Option<&'a Request> {
    run.record.requests.iter().rfind(|one| one.kind == kind && one.whose == name)
}

fn check_write(run: &StepRun<'_>, name: &str, block: &Type, verdict: &mut Verdict) {
    let writes = [Operation::Create, Operation::Update];
    let Some(place) = writes.into_iter().find_map(|write| run.position(name, write)) else {
        return;
    };
    verdict.applies();
    let seen = last_seen(run, RequestKind::Policy, name).filter(|one| one.after_calls <= place);
    let Some(seen) = seen else {
        let violation = run.violation(name, Symptom::PolicyIsSkipped).grave_if(true);
        return verdict.violate(violation.seeing("a policy check before the write", "none"));
    };
    for stored in run.instance(name).iter().filter_map(|held| held.inputs.as_ref()) {
        for difference in block.conform(stored).differences(&block.conform(&seen.config)) {
            let holder = "an input that a policy sees";
            verdict.violate(Violation::of_value(run.index, name, holder, &difference));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};

    #[test]
    fn a_policy_sees_the_stored_inputs_before_the_write_and_then_the_whole_stack() {
        let mut run = Fixture::run(json!([{"resources": [note("a", "x")]}]));
        run.scenario.steps[0].flags.policy_pack = true;
        let held = &mut run.trace[0].said.state.0[0];
        held.inputs = Some(held.values.clone());
        let seen =
            Request { config: held.values.clone(), ..Request::new(RequestKind::Policy, "a") };
        run.trace[0].requests = vec![seen];
        run.assert_fails(&RULE, "a policy on the stack does not see a resource");
        run.trace[0].requests.push(Request::new(RequestKind::StackPolicy, "a"));
        run.assert_passes(&RULE);
        run.trace[0].requests[0].config.insert("note", "y".into());
        run.assert_fails(&RULE, "an input that a policy sees has the wrong value");
        run.trace[0].requests[0].after_calls = 1;
        run.assert_fails(&RULE, "a resource is written without its policy check");
    }
}
