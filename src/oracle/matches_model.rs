use super::{About, Case, Moment, Oracle, Verdict, Violation, Witness};
use crate::cloud::Operation;
use crate::model::Expected;
use crate::scenario::{Command, Value};
use crate::trace::Action;

rule! {
    /// Actions and values are those that the model predicts: in the plan, in state and in the
    /// cloud.
    ///
    /// Allowed: whatever the model says it cannot tell. A change of sensitivity alone is an
    /// update. A provider whose SDK has no null may hold an empty value for one.
    MatchesModel = "matches-model"
}

impl Oracle for MatchesModel {
    fn about(&self) -> About {
        ABOUT
    }

    fn check(&self, case: &Case<'_>, _: Option<&Case<'_>>, verdict: &mut Verdict) {
        for moment in case.successes() {
            for (name, planned) in &moment.forecast.resources {
                if !planned.certain {
                    verdict.exempt("the model cannot tell");
                    continue;
                }
                verdict.applies();
                if check_action(case, moment, name, planned, verdict) {
                    check_values(case, moment, name, planned, verdict);
                }
            }
        }
    }
}

fn check_action(
    case: &Case<'_>,
    moment: &Moment<'_>,
    name: &str,
    planned: &Expected,
    verdict: &mut Verdict,
) -> bool {
    let action = moment.record.said.action(name);
    if action == planned.action {
        return true;
    }
    let afresh = !case.traits.binding_plan
        && planned.rests_on_unknown
        && moment.step.command == Command::Apply;
    let excuse = match () {
        () if planned.allows(action) => Some("the model leaves the choice open"),
        () if planned.may_remark && planned.allows(Action::Same) && action == Action::Update => {
            Some("only sensitivity changes")
        }
        () if afresh && moment.settled.resources[name].allows(action) => {
            Some("decided afresh once known")
        }
        () => None,
    };
    let symptom =
        format!("it plans {} in place of {}", action.with_article(), planned.action.with_article());
    let violation = Violation::new(moment.index, name, symptom).seeing(planned.action, action);
    verdict.violate_unless(excuse, violation.shown_by(Witness::Plans(action)).echo());
    excuse.is_some()
}

fn check_values(
    case: &Case<'_>,
    moment: &Moment<'_>,
    name: &str,
    planned: &Expected,
    verdict: &mut Verdict,
) {
    let mut compare = |holder: &str, expected: &Value, actual: &Value| {
        let (expected, actual) =
            (case.traits.blur(&planned.block, expected), case.traits.blur(&planned.block, actual));
        for surprise in
            expected.surprises(&actual).iter().filter(|surprise| surprise.right.is_known())
        {
            verdict.violate(Violation::of_value(moment.index, name, holder, surprise).echo());
        }
    };
    let (action, settled) = (moment.record.said.action(name), &moment.settled.resources[name]);
    if let Some(promised) = moment.record.said.change(name).and_then(|change| change.after.as_ref())
    {
        compare("the plan", planned.after(action), promised);
    }
    if moment.step.command == Command::Plan {
        if let Some(instance) = &planned.instance {
            compare("state after a plan", &instance.values, moment.stored(&instance.name));
        }
        return;
    }
    let done = moment.operations(name);
    let expected = match action {
        Action::Replace | Action::Update if done.contains(&Operation::Create) => &settled.made,
        Action::Replace => &settled.kept,
        _ => settled.after(action),
    };
    compare("state", expected, moment.stored(name));
    if done.iter().any(|write| *write != Operation::Delete) {
        compare("the cloud", expected, moment.live(name));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};

    #[test]
    fn actions_and_values_are_held() {
        let update = || {
            Fixture::run(json!([{"resources": [note("a", "x")]}, {"resources": [note("a", "y")]}]))
        };
        update().assert_passes(&MatchesModel);
        let mut run = update();
        run.trace[1].said.plan[0].action = Action::Replace;
        run.assert_fails(&MatchesModel, "it plans a replacement in place of an update");
        let mut run = update();
        run.trace[1].after = run.trace[1].before.clone();
        run.assert_fails(&MatchesModel, "the cloud has the wrong value");
    }

    #[test]
    fn an_update_of_nothing_is_allowed_only_when_sensitivity_changes() {
        for (source, is_marked) in [("a.token", true), ("a.arn", false)] {
            let config = |value| json!([note("a", "x"), {"name": "b", "type": "thing", "values": {"note": value}}]);
            let steps = json!([{"resources": config(json!("auto:a@1"))}, {"resources": config(json!({"$ref": source}))}]);
            let mut run = Fixture::run(steps);
            run.trace[1].said.plan[1].action = Action::Update;
            if is_marked {
                run.assert_exempts(&MatchesModel, "only sensitivity changes");
            } else {
                run.assert_fails(&MatchesModel, "it plans an update in place of no change");
            }
        }
    }
}
