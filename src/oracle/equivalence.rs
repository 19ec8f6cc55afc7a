use super::{Case, StepRun, Symptom, Verdict, Violation};
use crate::model::Expected;
use crate::scenario::{Feature, Rewrite, Scenario, Value};
use crate::waiver::Waiver;

rule! {
    /// Equivalent programs do the same: wrapped in a module, renamed with moves, reordered, with
    /// redundant dependencies, or applied for a target first and then whole.
    ///
    /// Allowed, after which the two are compared no further: a difference where the model leaves
    /// the decision open. In parts, a replacement may be spared or a trigger lost, so only the
    /// cloud at the end is compared, and only where no value depends on history.
    "equivalence", WithTwin(twin, check)
}

/// The scenario with its `rewrite` applied.
fn twin(case: &Case<'_>) -> Option<Scenario> {
    case.scenario.rewritten()
}

fn check(case: &Case<'_>, twin: Option<&Case<'_>>, verdict: &mut Verdict) {
    let Some((twin, rewrite)) = twin.zip(case.scenario.rewrite) else { return };
    if rewrite == Rewrite::InParts {
        return check_in_parts(case, twin, verdict);
    }
    for (own, theirs) in case.alongside(twin) {
        verdict.applies();
        for (their_name, expected) in &theirs.forecast.resources {
            let name = rewrite.undo(their_name);
            let is_open = expected.is_open()
                || own.forecast.resources.get(&name).is_none_or(Expected::is_open);
            let (action, their_action) = (own.action(&name), theirs.action(their_name));
            let violation = if action == their_action {
                compare_objects(rewrite, (own, &name), (theirs, their_name))
            } else {
                let symptom = Symptom::RewriteDecidesOtherwise.of([rewrite]);
                Some(own.violation(&name, symptom).seeing(action, their_action))
            };
            if let Some(violation) = violation {
                return verdict.violate_unless(
                    is_open.then_some(Waiver::ChoiceIsOpen),
                    violation.consequence(),
                );
            }
        }
    }
}

fn compare_objects(
    rewrite: Rewrite,
    (own, name): (&StepRun<'_>, &str),
    (theirs, their_name): (&StepRun<'_>, &str),
) -> Option<Violation> {
    let undone = |values: Value| {
        values.replace(&mut |part| part.as_str().map(|text| Value::String(rewrite.undo(text))))
    };
    let live = own.anonymous(own.live(name));
    let their_live = undone(theirs.anonymous(theirs.live(their_name)));
    let difference = live.differences(&their_live).into_iter().next()?;
    Some(Violation::of_value(own.index, name, &format!("{rewrite}, the cloud"), &difference))
}

fn check_in_parts(case: &Case<'_>, twin: &Case<'_>, verdict: &mut Verdict) {
    let is_complete = |case: &Case<'_>| case.successes().count() == case.scenario.steps.len();
    let (Some(own), Some(theirs), true) =
        (case.steps.last(), twin.steps.last(), is_complete(case) && is_complete(twin))
    else {
        return;
    };
    let keeps_history = case.scenario.features().contains(&Feature::OptionalComputed)
        || case.scenario.resources().any(|resource| !resource.ignore_changes.is_empty())
        || !(own.step.refresh || own.is_undisturbed());
    verdict.applies();
    for (name, _) in own.resources() {
        if let Some(violation) = compare_objects(Rewrite::InParts, (own, name), (theirs, name)) {
            verdict.violate_unless(
                keeps_history.then_some(Waiver::PartsDependOnHistory),
                violation.consequence(),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};
    use crate::trace::Action;

    fn update(rewrite: Rewrite) -> Fixture {
        let config = |text| json!([note("a", text), {"name": "b", "type": "thing", "values": {"note": {"$ref": "a.id"}}}, note("c", "x")]);
        let mut run = Fixture::run(json!([{"resources": config("x")}, {"resources": config("y")}]));
        (run.scenario.rewrite, run.traits.features) = (Some(rewrite), Feature::all());
        run
    }

    #[test]
    fn a_rewritten_history_decides_the_same() {
        for rewrite in [Rewrite::Wrapped, Rewrite::Reordered, Rewrite::Redundant] {
            let mut run = update(rewrite);
            run.assert_passes(&RULE);
            run.trace[1].said.plan[0].action = Action::Replace;
            run.assert_fails(&RULE, &format!("{rewrite}, it decides otherwise"));
        }
    }

    #[test]
    fn in_parts_the_cloud_ends_the_same_unless_a_value_may_depend_on_history() {
        let mut run = update(Rewrite::InParts);
        run.trace[1].after.get_mut("a@1").unwrap().values.insert("note", "x".into());
        run.assert_exempts(&RULE, Waiver::PartsDependOnHistory);
        run.scenario.schemas.get_mut("thing").unwrap().attributes.get_mut("zone").unwrap().mode =
            crate::scenario::Mode::Computed;
        run.assert_fails(&RULE, "applied in parts, the cloud has the wrong value");
    }
}
