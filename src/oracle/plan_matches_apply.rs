use itertools::Itertools;

use super::case::list;
use super::{About, Case, Moment, Oracle, Verdict, Violation, Witness};
use crate::cloud::Operation;
use crate::model::Expected;
use crate::scenario::Command;
use crate::trace::Action;

rule! {
    /// Every planned action, and no other, appears in the apply's events and in the cloud's
    /// ledger. A value that the plan knows is the value in state afterwards. A plan writes nothing.
    ///
    /// Allowed: an update needs no call if its unknowns turn out equal, or if only sensitivity
    /// changes. A retained object is not deleted. Where a plan does not bind, a decision that
    /// rested on an unknown may be taken afresh.
    PlanMatchesApply = "plan-matches-apply"
}

impl Oracle for PlanMatchesApply {
    fn about(&self) -> About {
        ABOUT
    }

    fn check(&self, case: &Case<'_>, _: Option<&Case<'_>>, verdict: &mut Verdict) {
        for moment in case.successes() {
            for (name, expected) in moment.resources() {
                verdict.applies();
                check_writes(case, moment, name, expected, verdict);
                let promised =
                    moment.record.said.change(name).and_then(|change| change.after.as_ref());
                let Some(promised) = promised.filter(|_| moment.step.command.applies()) else {
                    continue;
                };
                let (promised, stored) = (
                    case.traits.blur(&expected.block, promised),
                    case.traits.blur(&expected.block, moment.stored(name)),
                );
                for surprise in promised.surprises(&stored) {
                    let violation =
                        Violation::of_value(moment.index, name, "state after a plan", &surprise);
                    verdict.violate_unless(may_decide_afresh(case, moment, name), violation.echo());
                }
            }
        }
    }
}

fn may_decide_afresh(case: &Case<'_>, moment: &Moment<'_>, name: &str) -> Option<&'static str> {
    let rests_on_unknown =
        moment.forecast.resources.get(name).is_some_and(|planned| planned.rests_on_unknown);
    (rests_on_unknown && !case.traits.binding_plan).then_some("decided afresh once known")
}

fn check_writes(
    case: &Case<'_>,
    moment: &Moment<'_>,
    name: &str,
    expected: &Expected,
    verdict: &mut Verdict,
) {
    let said = &moment.record.said;
    let changes = said
        .plan
        .iter()
        .filter(|change| change.name == name && moment.step.command != Command::Plan);
    let planned = changes.flat_map(|change| change.action.writes()).copied().sorted().collect_vec();
    let reported = said
        .events
        .iter()
        .filter(|event| event.name == name)
        .map(|event| event.operation)
        .collect();
    for (witness, mut done) in [("the ledger", moment.operations(name)), ("the report", reported)] {
        done.sort();
        let missing = planned.iter().copied().find(|write| !done.contains(write));
        let symptom = match missing {
            _ if done == planned => continue,
            Some(write) => format!("a planned {write} is missing from {witness}"),
            None => format!("{witness} has a write that was not planned"),
        };
        let mut violation =
            Violation::new(moment.index, name, symptom).seeing(list(&planned), list(&done));
        let planned_with = &moment.forecast.resources[name];
        let excuse = match missing {
            Some(Operation::Update) if !expected.allows(Action::Same) => None,
            Some(Operation::Update) if planned_with.rests_on_unknown => {
                Some("unknowns turned out equal")
            }
            Some(Operation::Update) => expected.may_remark.then_some("only sensitivity changes"),
            Some(write) => {
                violation = violation.shown_by(Witness::Skips(said.action(name), write));
                moment.excuse_for_keeping(name).filter(|_| write == Operation::Delete)
            }
            None => None,
        };
        verdict.violate_unless(excuse.or(may_decide_afresh(case, moment, name)), violation);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};

    fn update() -> Fixture {
        Fixture::run(
            json!([{"resources": [note("a", "x")]}, {"command": "saved-plan", "resources": [note("a", "y")]}]),
        )
    }

    #[test]
    fn a_planned_write_must_reach_the_cloud_and_the_report() {
        update().assert_passes(&PlanMatchesApply);
        let mut run = update();
        run.trace[1].calls.clear();
        run.assert_fails(&PlanMatchesApply, "a planned update is missing from the ledger");
        let mut run = update();
        run.trace[1].said.plan.clear();
        run.assert_fails(&PlanMatchesApply, "the report has a write that was not planned");
    }

    #[test]
    fn a_known_value_must_stay() {
        let mut run = update();
        run.trace[1].said.state.0[0].values.insert("note", "z".into());
        run.assert_fails(&PlanMatchesApply, "state after a plan has the wrong value");
    }

    #[test]
    fn an_update_may_be_skipped_only_if_its_unknowns_turn_out_equal() {
        for (attribute, source, is_equal) in [("size", "a.serial", true), ("note", "a.id", false)] {
            let config = json!([note("a", "x"), {"name": "b", "type": "thing", "values": {attribute: {"$ref": source}}}]);
            let mut run = Fixture::run(
                json!([{"resources": config}, {"replace": ["a"], "resources": config}]),
            );
            run.trace[1].calls.retain(|call| call.operation != Operation::Update);
            if is_equal {
                run.assert_exempts(&PlanMatchesApply, "unknowns turned out equal");
            } else {
                run.assert_fails(&PlanMatchesApply, "a planned update is missing from the ledger");
            }
        }
    }
}
