use super::{Case, StepRun, Symptom, Verdict, Violation};
use crate::model::{Expected, provider};
use crate::scenario::{LABEL, NULL, Path, Value};
use crate::trace::{Action, Evidence};

rule! {
    /// Pulumi keeps a resource's inputs beside its outputs. After a full apply they are the
    /// program's. A refresh that finds no drift leaves them as they mean the same, and leaves a
    /// secret one secret.
    ///
    /// A default may be filled in. An attribute is not judged if a path in it is ignored, or if it
    /// holds what the cloud computes.
    "stored-inputs", Alone(check), needs: &[Evidence::Prediction, Evidence::PulumiOutput]
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    for run in case.successes() {
        let is_clean_refresh = run.step.command.only_refreshes()
            && run.is_undisturbed()
            && case.apply_before(run).is_some();
        for (name, expected) in run.resources().filter(|(_, one)| one.certain) {
            let Some(stored) = run.instance(name).and_then(|held| held.inputs.as_ref()) else {
                continue;
            };
            let old =
                run.old(name).and_then(|held| held.inputs.as_ref()).filter(|_| is_clean_refresh);
            if let Some(old) = old {
                compare(case, run, (name, expected), [old, stored], "a refreshed input", verdict);
                check_marks(case, run, name, stored, verdict);
            } else if run.applies_in_full() && run.action(name) != Action::Import {
                compare(
                    case,
                    run,
                    (name, expected),
                    [&expected.config, stored],
                    "a stored input",
                    verdict,
                );
            }
        }
    }
}

fn compare(
    case: &Case<'_>,
    run: &StepRun<'_>,
    (name, Expected { block, .. }): (&str, &Expected),
    sides: [&Value; 2],
    holder: &str,
    verdict: &mut Verdict,
) {
    verdict.applies();
    let so_far = case.scenario.steps[..=run.index].iter().flat_map(|step| &step.resources);
    let ignored: Vec<&Path> = so_far.flat_map(|one| &one.ignore_changes).collect();
    let [expected, actual] = sides.map(|inputs| {
        let mut meant = case.traits.as_provider_sees(block, &provider::plan(block, &NULL, inputs));
        meant.remove(&Path::attribute(LABEL));
        meant
    });
    for difference in expected.differences(&actual) {
        let attribute = difference.path.root().unwrap_or_default();
        let is_ignored = ignored.iter().any(|path| path.overlaps(&Path::attribute(attribute)));
        if !is_ignored && expected.field(attribute).is_known() && actual.field(attribute).is_known()
        {
            verdict
                .violate(Violation::of_value(run.index, name, holder, &difference).consequence());
        }
    }
}

fn check_marks(
    case: &Case<'_>,
    run: &StepRun<'_>,
    name: &str,
    stored: &Value,
    verdict: &mut Verdict,
) {
    let before =
        run.index.checked_sub(1).and_then(|at| case.trace[at].said.input_marks.0.get(name));
    for path in before.into_iter().flatten() {
        let has_value = stored.get(path).is_some_and(|value| !value.is_null() && !value.is_zero());
        if has_value && !run.record.said.input_marks.covers(name, path) {
            let violation = run.violation(name, Symptom::InputLosesMark).at(path);
            verdict.violate(violation.seeing("secret", "plain text").grave_if(true));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};

    #[test]
    fn inputs_are_the_programs_and_a_clean_refresh_keeps_them() {
        let config = json!([note("a", "x")]);
        let storing = |texts: [&str; 2]| {
            let mut run = Fixture::run(
                json!([{"resources": config}, {"command": "refresh-only", "resources": config}]),
            );
            for (record, text) in run.trace.iter_mut().zip(texts) {
                let held = &mut record.said.state.0[0];
                held.inputs = Some(held.values.clone());
                held.inputs.iter_mut().for_each(|inputs| inputs.insert("note", text.into()));
            }
            run
        };
        storing(["y", "y"]).assert_fails(&RULE, "a stored input has the wrong value");
        storing(["x", "y"]).assert_fails(&RULE, "a refreshed input has the wrong value");
        let mut run = storing(["x", "x"]);
        run.assert_passes(&RULE);
        run.trace[0].said.input_marks.add("a", [Path::attribute("note")]);
        run.assert_fails(&RULE, "a refresh stores a secret input as plain text");
    }
}
