use super::{Case, Symptom, Verdict, Violation};
use crate::cloud::Request;
use crate::scenario::{Mode, Path};
use crate::trace::Evidence;
use crate::waiver::Waiver;

rule! {
    /// With a create or an update, an SDK tells the provider the config as it was written: what the
    /// config leaves out is null there, and what it sets has that value.
    ///
    /// It judges the top-level attributes that are no blocks, and in which no path is ignored.
    /// Allowed: the bridge fills in a default that is not `""`, `0` or `false`.
    "raw-config", Alone(check), needs: &[Evidence::Prediction, Evidence::RawConfig]
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    for run in case.successes().filter(|run| run.step.command.applies()) {
        for Request { whose, config, .. } in
            run.record.requests.iter().filter(|one| !one.config.is_null())
        {
            let name = run.owner(whose);
            let Some((own, expected)) =
                run.layout.instance(name).zip(run.settled.resources.get(name))
            else {
                continue;
            };
            if !expected.certain || !expected.is_targeted {
                continue;
            }
            verdict.applies();
            for difference in expected.config.differences(config) {
                let path = Path::attribute(difference.path.root().unwrap_or_default());
                let Some((_, attribute)) = expected.block.attributes_along(&path).pop() else {
                    continue;
                };
                let is_ignored = own.ignore_changes.iter().any(|ignored| ignored.overlaps(&path));
                if is_ignored
                    || attribute.kind.is_block()
                    || attribute.mode == Mode::Computed
                    || !difference.left.is_known()
                {
                    continue;
                }
                let is_default =
                    difference.left.is_null() && *difference.right == attribute.default;
                let violation = match is_default {
                    true => run
                        .violation(name, Symptom::RawConfigHasMore.of(["a default"]))
                        .at(&path)
                        .seeing(difference.left, difference.right),
                    false => Violation::of_value(run.index, name, "the raw config", &difference),
                };
                let excuse = (is_default && !attribute.default.is_zero())
                    .then_some(Waiver::BridgeFillsDefault);
                verdict.violate_unless(excuse, violation.consequence());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cloud::{Operation, RequestKind};
    use crate::oracle::fixture::{Fixture, note};
    use crate::scenario::Value;

    #[test]
    fn the_raw_config_is_as_written_but_for_a_default_that_the_bridge_fills_in() {
        let telling = |name: &str, value: Value, default: Value| {
            let mut run = Fixture::run(json!([{"resources": [note("a", "x")]}]));
            let mut config = run.case().steps[0].settled.resources["a"].config.clone();
            config.insert(name, value);
            let told = Request::new(RequestKind::Write(Operation::Create), "a@1");
            run.trace[0].requests.push(Request { config, ..told });
            run.scenario
                .schemas
                .get_mut("thing")
                .unwrap()
                .attributes
                .get_mut("size")
                .unwrap()
                .default = default;
            run.traits.binding_plan = false;
            run
        };
        telling("note", "x".into(), Value::Null).assert_passes(&RULE);
        telling("note", "y".into(), Value::Null)
            .assert_fails(&RULE, "the raw config has the wrong value");
        telling("size", 1.into(), 1.into()).assert_exempts(&RULE, Waiver::BridgeFillsDefault);
        telling("size", 0.into(), 0.into())
            .assert_fails(&RULE, "the raw config has a default that the program leaves out");
    }
}
