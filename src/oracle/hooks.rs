use super::{Case, StepRun, Symptom, Verdict};
use crate::cloud::{Operation, RequestKind};
use crate::scenario::{Resource, address};
use crate::trace::Evidence;

rule! {
    /// Each write of a Pulumi resource that has hooks comes after its `before` hook, and before its
    /// `after` hook. A component that is removed runs both of its delete hooks. No hook runs in a
    /// preview, or for a resource that never had any.
    ///
    /// A delete uses the hooks in state, so it is judged only if every config so far had them.
    "hooks", Alone(check), needs: &[Evidence::Prediction, Evidence::PulumiOutput]
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    if !case.scenario.resources().any(|one| one.hooks) {
        return;
    }
    for run in case.successes() {
        let so_far = || case.scenario.steps[..=run.index].iter().flat_map(|step| &step.resources);
        let is_moved = case
            .scenario
            .steps
            .iter()
            .any(|step| !step.moved.is_empty() || step.command.edits_state());
        let versions = |name: &str| {
            let block = address::declared(name);
            so_far().filter(move |one| one.name == block)
        };
        let always_has = |name: &str| !is_moved && versions(name).all(|one| one.hooks);
        for (name, _) in run.resources() {
            for write in run.operations(name) {
                let has_now = run.layout.instance(name).is_some_and(|own| own.hooks);
                if if write == Operation::Delete { always_has(name) } else { has_now } {
                    check_around(run, name, write, verdict);
                }
            }
        }
        for gone in removed_components(case, run).filter(|one| always_has(&one.name)) {
            check_around(run, &gone.name, Operation::Delete, verdict);
        }
        for hook in
            run.record.requests.iter().filter(|one| matches!(one.kind, RequestKind::Hook { .. }))
        {
            // A refresh that runs the program may store a new component.
            let is_component = versions(&hook.whose).any(Resource::is_module);
            let may_run =
                run.step.command.writes() || (is_component && run.step.command.only_refreshes());
            if !may_run || !versions(&hook.whose).any(|one| one.hooks) {
                verdict.violate(
                    run.violation(&hook.whose, Symptom::HookUncalledFor).seeing("no hook", "one"),
                );
            }
        }
    }
}

fn removed_components<'a>(
    case: &'a Case<'_>,
    run: &'a StepRun<'_>,
) -> impl Iterator<Item = &'a Resource> {
    let applied =
        case.apply_before(run).filter(|_| run.step.command.writes() && run.step.is_whole());
    let components = applied
        .into_iter()
        .flat_map(|applied| &applied.layout.instances)
        .filter(|one| one.is_module());
    components.filter(|one| run.step.command.destroys() || run.layout.instance(&one.name).is_none())
}

fn check_around(run: &StepRun<'_>, name: &str, write: Operation, verdict: &mut Verdict) {
    verdict.applies();
    let place = run.position(name, write);
    for is_before in [true, false] {
        let kind = RequestKind::Hook { is_before, write };
        let mut hooks =
            run.record.requests.iter().filter(|one| one.kind == kind && one.whose == name);
        if !hooks.any(|hook| place.is_none_or(|place| (hook.after_calls <= place) == is_before)) {
            let side = if is_before { "before" } else { "after" };
            let symptom = Symptom::HookIsSkipped.of([side, &write.to_string()]);
            verdict.violate(
                run.violation(name, symptom).seeing(format!("a hook {side} the {write}"), "none"),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cloud::Request;
    use crate::oracle::fixture::{Fixture, note};

    #[test]
    fn a_write_lies_between_its_hooks_and_no_other_hook_runs() {
        let mut run = Fixture::run(json!([{"resources": [note("a", "x")]}]));
        run.scenario.steps[0].resources[0].hooks = true;
        let hook = |name, is_before, after_calls| Request {
            after_calls,
            ..Request::new(RequestKind::Hook { is_before, write: Operation::Create }, name)
        };
        run.trace[0].requests = vec![hook("a", true, 0), hook("a", false, 0)];
        run.assert_fails(&RULE, "the hook after a create does not run");
        run.trace[0].requests[1].after_calls = 1;
        run.assert_passes(&RULE);
        run.trace[0].requests.push(hook("b", true, 0));
        run.assert_fails(&RULE, "a hook runs uncalled for");
    }
}
