mod bookkeeping;
mod real_object;
mod unpredicted;

use super::{Case, StepRun, Verdict, Violation};
use crate::model::Expected;
use crate::scenario::{Attribute, Mode, NULL, Path, Resource, Scenario, Step, Type, Value};
use crate::waiver::Waiver;

rule! {
    /// After a history that ends in a full, refreshed, successful apply, state and the cloud equal
    /// those of a fresh apply of the last config, but for identities. So do the outputs, and
    /// state has every dependency and `create_before_destroy` that a fresh one has. Where nothing is computed,
    /// state equals config. Absent, zero and set stay distinct. After any full apply, state has the
    /// dependencies, the settings and the data sources that the config names, and after a destroy no
    /// data source.
    ///
    /// Allowed: an ignored path keeps its first value, an Optional+Computed attribute keeps its
    /// value when it is removed, and so does whatever refers to either. Only those paths are
    /// exempt; the rest of the scenario is still checked. On a real provider, what differs between
    /// two creates is exempt. A configured value that does not reach the real object is a major finding
    /// there, and so is a removed one that lives on in it, unless it is computed and has a default
    /// that the user could write. What differs only in state is minor.
    "history-independence", WithTwin(twin, check), needs: &[]
}

fn last_apply<'a>(case: &'a Case<'a>) -> Option<&'a StepRun<'a>> {
    let counts = |run: &&StepRun<'_>| run.applies_in_full() && run.step.refresh;
    // On a real provider, what follows drift is judged by other rules, and would hide the history.
    let has_view =
        case.scenario.tested().and_then(|own| case.scenario.origin_of(&own.name)?.view).is_some();
    let end = case.scenario.steps.iter().position(|step| has_view && !step.drift.is_empty());
    let mut runs = case.successes().filter(|run| end.is_none_or(|end| run.index < end));
    runs.rfind(counts).filter(|run| !run.step.resources.is_empty())
}

/// The last config, applied fresh.
fn twin(case: &Case<'_>) -> Option<Scenario> {
    let last = last_apply(case).filter(|last| !last.prior.0.is_empty())?;
    let mut step =
        Step { outputs: last.step.outputs.clone(), ..Step::apply(last.step.resources.clone()) };
    step.resources.iter_mut().for_each(|resource| resource.import = false);
    Some(Scenario::new(case.scenario.schemas_at(last.index), vec![step]))
}

fn check(case: &Case<'_>, twin: Option<&Case<'_>>, verdict: &mut Verdict) {
    for run in case.successes().filter(|run| run.applies_in_full()) {
        run.layout.managed().for_each(|own| bookkeeping::against_config(case, run, own, verdict));
    }
    for run in case.successes().filter(|run| run.step.command.writes() && run.step.is_whole()) {
        bookkeeping::check_reads(run, verdict);
    }
    let Some(last) = last_apply(case) else { return };
    let fresh = twin.and_then(|twin| twin.successes().next());
    for resource in last.layout.managed() {
        let (name, expected) = (resource.name.as_str(), last.settled.resources.get(&resource.name));
        let plain = |run: &StepRun<'_>, values: &Value| match expected {
            Some(expected) => run.anonymous(&case.traits.as_api_shows(&expected.block, values)),
            None => values.clone(),
        };
        let stored = fresh.map(|fresh| [fresh, last].map(|run| plain(run, run.stored(name))));
        // An `observe` that fails leaves the object unknown.
        let live = fresh
            .map(|fresh| [fresh, last].map(|run| plain(run, run.live(name))))
            .filter(|sides| sides.iter().all(Value::is_known));
        let [in_state, in_cloud] = [&stored, &live].map(|sides| {
            sides.iter().flat_map(|[anew, kept]| anew.surprises(kept)).collect::<Vec<_>>()
        });
        let Some(Expected { block, config, .. }) = expected else {
            if resource.ignore_changes.is_empty() {
                unpredicted::judge(case, last, fresh, resource, [&in_state, &in_cloud], verdict);
            }
            continue;
        };
        let [config, own] = [config, last.stored(name)].map(|values| {
            last.anonymous(&case.traits.as_provider_sees(block, &configurable(block, values)))
        });
        let all = [
            ("state", in_state, false),
            ("the cloud", in_cloud, false),
            ("state", config.surprises(&own), true),
        ];
        for (holder, differences, is_consequence) in all {
            for one in &differences {
                let violation = Violation {
                    is_consequence,
                    ..Violation::of_value(last.index, name, holder, one)
                };
                verdict.violate_unless(excuse(last, resource, &one.path), violation);
            }
        }
    }
    if let Some(fresh) = fresh {
        verdict.applies();
        check_outputs(last, fresh, verdict);
        last.resources()
            .for_each(|(name, _)| bookkeeping::against_fresh(last, fresh, name, verdict));
    }
}

fn check_outputs(last: &StepRun<'_>, fresh: &StepRun<'_>, verdict: &mut Verdict) {
    let [expected, actual] =
        [fresh, last].map(|run| run.anonymous(&Value::Map(run.record.said.outputs.clone())));
    for difference in expected.differences(&actual) {
        let written =
            difference.path.root().and_then(|name| last.layout.outputs.get(name)).unwrap_or(&NULL);
        verdict.violate_unless(
            inherited(last, written),
            Violation::of_value(last.index, "", "an output", &difference).consequence(),
        );
    }
}

/// `values` without what the provider may fill in.
fn configurable(block: &Type, values: &Value) -> Value {
    block.rebuild(values, &mut |attribute, value| {
        if attribute.is_filled_in() { Value::Null } else { value }
    })
}

/// Why the value at `path` may depend on history, if it may.
fn excuse(run: &StepRun<'_>, resource: &Resource, path: &Path) -> Option<Waiver> {
    let Some(expected) = run.settled.resources.get(&resource.name) else {
        return inherited(run, resource.values.field(path.root()?));
    };
    if resource.ignore_changes.iter().any(|ignored| ignored.overlaps(path)) {
        return Some(Waiver::IgnoredKeepsFirstValue);
    }
    let is_left_open = |(at, attribute): &(Path, &Attribute)| {
        attribute.mode == Mode::OptionalComputed
            && expected.config.get(at).is_some_and(Value::is_null)
    };
    if expected.block.attributes_along(path).iter().any(is_left_open) {
        return Some(Waiver::ComputedValueStays);
    }
    let written = expected.block.conform(&resource.values);
    let mut reached = &written;
    for segment in path.segments() {
        if reached.is_derived() {
            break;
        }
        reached = reached.child(segment).unwrap_or(&NULL);
    }
    inherited(run, reached)
}

fn inherited(run: &StepRun<'_>, written: &Value) -> Option<Waiver> {
    let inherits = written.references().any(|reference| {
        let source = run.layout.instance(&reference.resource);
        source
            .and_then(|source| excuse(run, source, &Path::attribute(&reference.attribute)))
            .is_some()
    });
    inherits.then_some(Waiver::RefersToHistory)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};

    #[test]
    fn a_value_that_the_model_cannot_compute_may_pass_through_a_data_source() {
        let source = json!({"name": "p", "role": "data", "type": "thing", "values": {"zone": {"$text": [{"$third": [1]}]}}});
        let user = json!({"name": "a", "type": "thing", "values": {"note": {"$ref": "p.zone"}}});
        let mut run = Fixture::run(json!([{"resources": [source, user]}]));
        let held = &mut run.trace[0].said.state.0[0];
        held.values = Value::from_plain(&json!({"id": held.id, "label": "a", "note": "0.3"}));
        assert_eq!(run.verdict(&RULE).violations, []);
    }

    #[test]
    fn a_removed_value_must_not_linger_as_zero() {
        let mut run = Fixture::run(
            json!([{"resources": [note("a", "x")]}, {"resources": [{"name": "a", "type": "thing"}]}]),
        );
        run.assert_passes(&RULE);
        run.trace[1].said.state.0[0].values.insert("note", "".into());
        run.assert_fails(&RULE, "state mixes up null and empty");
    }

    #[test]
    fn state_keeps_the_dependencies_that_a_fresh_one_has() {
        let config = json!([note("a", "x"), {"name": "b", "type": "thing", "depends_on": ["a"]}]);
        let mut run = Fixture::run(json!([{"resources": config}, {"resources": config}]));
        run.assert_passes(&RULE);
        run.trace[1].said.state.0.iter_mut().for_each(|held| held.needs.clear());
        run.assert_fails(&RULE, "state loses a dependency");
    }

    #[test]
    fn exemptions_follow_the_data_and_spare_nothing_else() {
        let config = |zone, note| {
            json!([
                {"name": "a", "type": "thing", "values": {"zone": zone, "note": note}, "ignore_changes": ["note"]},
                {"name": "b", "type": "thing", "values": {"note": {"$ref": "a.zone"}}},
            ])
        };
        let mut run = Fixture::run(
            json!([{"resources": config(json!("z"), "x")}, {"resources": config(json!(null), "y")}]),
        );
        run.assert_exempts(&RULE, Waiver::IgnoredKeepsFirstValue);
        run.assert_exempts(&RULE, Waiver::ComputedValueStays);
        run.assert_exempts(&RULE, Waiver::RefersToHistory);
        run.trace[1].after.get_mut("a@1").unwrap().values.insert("size", 5.into());
        run.assert_fails(&RULE, "the cloud has a value in place of null");
    }

    #[test]
    fn state_has_the_data_sources_of_the_config_and_no_other() {
        let mut run =
            Fixture::run(json!([{"resources": [{"name": "p", "role": "data", "type": "thing"}]}]));
        let mut stored = |names: &[&str]| {
            run.trace[0].said.stored_reads =
                Some(names.iter().map(|name| (*name).into()).collect());
            run.verdict(&RULE).violations.iter().map(|one| one.resource.clone()).collect::<String>()
        };
        assert_eq!([stored(&["p"]), stored(&[]), stored(&["p", "q"])], ["", "p", "q"]);
    }

    #[test]
    fn an_apply_without_refresh_stores_what_the_config_names() {
        let b = json!({"name": "b", "type": "thing", "depends_on": ["a"], "create_before_destroy": true});
        let spoilt = |spoil: fn(&mut crate::trace::Instance)| {
            let mut run =
                Fixture::run(json!([{"refresh": false, "resources": [note("a", "x"), b]}]));
            assert_eq!(run.verdict(&RULE).violations, []);
            run.trace[0].said.state.0.iter_mut().for_each(spoil);
            run
        };
        spoilt(|held| held.needs.clear()).assert_fails(&RULE, "state loses a dependency");
        spoilt(|held| held.create_before_destroy = Some(false))
            .assert_fails(&RULE, "state loses create_before_destroy");
        spoilt(|held| held.protect = true)
            .assert_fails(&RULE, "state does not record protect as configured");
    }
}
