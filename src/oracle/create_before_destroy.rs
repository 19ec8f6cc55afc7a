use super::case::list;
use super::{Case, StepRun, Symptom, Verdict, Witness};
use crate::cloud::Operation::{Create, Delete};
use crate::model::Expected;
use crate::scenario::{Scenario, Step};
use crate::trace::Action;
use crate::waiver::Waiver;

rule! {
    /// A replacement creates first exactly when the current config sets `create_before_destroy`
    /// or the resource inherits it, and the old object's delete always reaches the cloud. Without
    /// drift, each resource gets the same writes, in the same order, with refresh and without.
    ///
    /// Allowed: once the flag is dropped, the delete comes first. Calls for independent resources
    /// come in any order. Where the flag does not spread to dependencies, a dependency that
    /// deletes first takes its dependents with it. A retained object is not deleted. Under
    /// targets, the flag need not be inherited. Where state names instances, an old object that
    /// something excluded still needs may wait there for a later apply.
    "create-before-destroy", WithTwin(twin, check)
}

/// The same history, always with refresh.
fn twin(case: &Case<'_>) -> Option<Scenario> {
    let deletes = |run: &&StepRun<'_>| {
        run.record.said.plan.iter().any(|c| c.action.writes().contains(&Delete))
    };
    let mut twin = case.scenario.through(case.successes().rfind(deletes)?.index);
    let skips_refresh = twin.steps.iter().any(|step| !step.refresh && step.command.applies());
    let has_flag = twin.resources().any(|resource| resource.create_before_destroy);
    let is_calm = twin
        .steps
        .iter()
        .all(|step: &Step| step.drift.is_empty() && step.faults.is_empty() && !step.interrupted);
    twin.steps.iter_mut().for_each(|step| step.refresh = true);
    (skips_refresh && has_flag && is_calm).then_some(twin)
}

fn check(case: &Case<'_>, twin: Option<&Case<'_>>, verdict: &mut Verdict) {
    for run in case.successes().filter(|run| run.step.command.applies()) {
        for (name, expected) in run.resources() {
            check_replacement(case, run, name, expected, verdict);
        }
    }
    for (run, refreshed) in twin
        .into_iter()
        .flat_map(|twin| case.alongside(twin))
        .take_while(|(own, _)| knows_the_cloud(case, own))
    {
        verdict.applies();
        for (name, _) in run.resources() {
            let (without, with) = (run.operations(name), refreshed.operations(name));
            if without != with {
                let violation = run.violation(name, Symptom::WritesDependOnRefresh);
                verdict.violate(
                    violation
                        .seeing(format!("as with refresh: {}", list(&with)), list(&without))
                        .consequence(),
                );
            }
        }
    }
}

/// Whether state matches the cloud before the step. If not, a refresh has something to find even
/// without drift, and the runs with and without refresh may rightly differ.
fn knows_the_cloud(case: &Case<'_>, run: &StepRun<'_>) -> bool {
    run.resources()
        .filter_map(|(_, expected)| Some((&expected.block, expected.instance.as_ref()?)))
        .all(|(block, held)| {
            let live = run.record.before.get(&held.id);
            live.is_some_and(|live| {
                case.traits.as_provider_sees(block, &live.values)
                    == case.traits.as_provider_sees(block, &held.values)
            })
        })
}

fn check_replacement(
    case: &Case<'_>,
    run: &StepRun<'_>,
    name: &str,
    expected: &Expected,
    verdict: &mut Verdict,
) {
    let old = expected.instance.as_ref().filter(|old| run.record.before.contains_key(&old.id));
    let Some((old, created)) = old.zip(run.position(name, Create)) else { return };
    verdict.applies();
    let owed = list(if expected.create_first { &[Create, Delete] } else { &[Delete, Create] });
    let Some(deleted) = run.position(name, Delete) else {
        let violation = run
            .violation(name, Symptom::ReplacedNotDeleted)
            .seeing(owed, format!("only a create; {} lives on", old.id))
            .grave_if(run.holder(&old.id).is_none())
            .shown_by(Witness::Skips(Action::Replace, Delete));
        let waits = expected.is_held && run.holder(&old.id).is_some();
        let excuse = run.excuse_for_keeping(&old.id).or(waits.then_some(Waiver::HeldByExcluded));
        return verdict.violate_unless(excuse, violation);
    };
    if (created < deleted) != expected.create_first {
        let order = if created < deleted { [Create, Delete] } else { [Delete, Create] };
        let violation = run
            .violation(name, Symptom::ReplacementOrder.of([order[0]]))
            .seeing(owed, list(&order))
            .shown_by(Witness::Precedes(order.map(|operation| (name.to_owned(), operation))));
        let deletes_first = |other: &str| {
            let other = run.step.destination(other);
            let is_kept =
                run.old(&other).is_some_and(|old| run.excuse_for_keeping(&old.id).is_some());
            let done = run.operations(&other);
            done == [Delete, Create]
                || (done == [Create] && is_kept && !run.forecast.resources[&other].create_first)
        };
        let partner = old.deleted_with.as_deref();
        let names = [name, old.name.as_str()];
        let needed = case.steps[..=run.index]
            .iter()
            .flat_map(|earlier| names.map(|name| earlier.layout.needs(name)));
        let stored = needed.flatten().chain(&old.needs).map(String::as_str).chain(partner);
        let taken_along = !case.traits.spreads_create_before_destroy
            && (expected.follows_provider || stored.into_iter().any(deletes_first));
        let is_inherited = expected.create_first
            && run.layout.instance(name).is_some_and(|own| !own.create_before_destroy);
        let excuse =
            (taken_along && expected.create_first).then_some(Waiver::DependencyDeletesFirst);
        verdict.violate_unless(
            excuse
                .or((is_inherited && !run.step.is_whole())
                    .then_some(Waiver::FlagFromOutsideTargets)),
            violation,
        );
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::Fixture;

    fn replace(flags: [bool; 2]) -> Fixture {
        let config = |flag| json!([{"name": "a", "type": "thing", "create_before_destroy": flag}]);
        Fixture::run(json!([
            {"resources": config(flags[0])},
            {"refresh": false, "replace": ["a"], "resources": config(flags[1])},
        ]))
    }

    #[test]
    fn the_old_object_must_be_deleted() {
        let mut run = replace([true, false]);
        run.assert_passes(&RULE);
        run.trace[1].calls.retain(|call| call.operation != Delete);
        run.assert_fails(&RULE, "a replaced object is never deleted");
        run.assert_fails(&RULE, "the writes depend on refresh");
    }

    #[test]
    fn an_old_object_may_wait_for_what_is_excluded_only_in_state() {
        for role in ["managed", "data"] {
            let config = json!([{"name": "a", "type": "thing", "create_before_destroy": true}, {"name": "b", "type": "thing", "role": role, "depends_on": ["a"]}]);
            let mut run = Fixture::run(
                json!([{"resources": config}, {"replace": ["a"], "resources": config}]),
            );
            run.scenario.steps[1].excludes.insert("b".into());
            (run.traits.depends_by_block, run.traits.targets_dependencies) = (false, false);
            run.trace[0]
                .said
                .state
                .0
                .iter_mut()
                .filter(|one| one.name == "b")
                .for_each(|b| b.needs = ["a".into()].into());
            run.trace[1].calls.retain(|call| call.operation != Delete);
            run.assert_fails(&RULE, "a replaced object is never deleted");
            let old = run.trace[0].said.state.current("a").unwrap().clone();
            run.trace[1].said.state.0.push(crate::trace::Instance { deposed: true, ..old });
            run.assert_exempts(&RULE, Waiver::HeldByExcluded);
        }
    }

    #[test]
    fn the_current_config_sets_the_order() {
        for (flag, symptom) in [
            (true, "a replacement wrongly deletes first"),
            (false, "a replacement wrongly creates first"),
        ] {
            let mut run = replace([!flag, flag]);
            run.assert_passes(&RULE);
            run.trace[1].calls.reverse();
            run.assert_fails(&RULE, symptom);
        }
    }

    #[test]
    fn the_flag_need_not_be_inherited_only_under_targets() {
        let config = json!([{"name": "a", "type": "thing"}, {"name": "b", "type": "thing", "depends_on": ["a"], "create_before_destroy": true}]);
        let mut run =
            Fixture::run(json!([{"resources": config}, {"replace": ["a"], "resources": config}]));
        run.trace[1].calls.reverse();
        run.assert_fails(&RULE, "a replacement wrongly deletes first");
        run.scenario.steps[1].targets.insert("a".into());
        run.assert_exempts(&RULE, Waiver::FlagFromOutsideTargets);
    }

    #[test]
    fn a_dependency_takes_its_dependent_along_only_where_the_flag_does_not_spread() {
        let config = |flag| {
            json!([
                {"name": "a", "type": "thing"},
                {"name": "b", "type": "thing", "depends_on": ["a"], "create_before_destroy": flag},
            ])
        };
        let mut run = Fixture::run(
            json!([{"resources": config(false)}, {"replace": ["a", "b"], "resources": config(false)}]),
        );
        run.scenario.steps[1].resources[1].create_before_destroy = true;
        run.assert_fails(&RULE, "a replacement wrongly deletes first");
        run.traits.spreads_create_before_destroy = false;
        run.assert_exempts(&RULE, Waiver::DependencyDeletesFirst);
    }
}
