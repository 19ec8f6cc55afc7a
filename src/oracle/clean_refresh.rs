use super::{About, Case, Oracle, Verdict, Violation};
use crate::scenario::Command;
use crate::trace::Action;

rule! {
    /// A refresh straight after an apply reports no change and makes none, and null is not empty.
    ///
    /// It does not apply where the apply, having no refresh of its own, missed some drift.
    CleanRefresh = "clean-refresh"
}

impl Oracle for CleanRefresh {
    fn about(&self) -> About {
        ABOUT
    }

    fn check(&self, case: &Case<'_>, _: Option<&Case<'_>>, verdict: &mut Verdict) {
        for moment in case.successes().filter(|moment| moment.step.refresh && moment.is_undisturbed()) {
            if case.apply_before(moment).is_none() || moment.prior.0.is_empty() {
                continue;
            }
            verdict.applies();
            for change in moment.record.said.drift.iter().filter(|change| change.action != Action::Same) {
                let violation = Violation::new(moment.index, &change.name, "a refresh after an apply is dirty");
                let sides = change.before.as_ref().zip(change.after.as_ref());
                let stored = moment.prior.current(&change.name).filter(|_| moment.step.command == Command::RefreshOnly);
                let sides = sides.or(stored.map(|instance| (&instance.values, moment.stored(&change.name))));
                verdict.violate(match sides.and_then(|(old, new)| old.differences(new).into_iter().next()) {
                    Some(changed) => violation.at(&changed.path).seeing(changed.left, changed.right),
                    None => violation.seeing(Action::Same, change.action),
                });
            }
            // Where a refresh answers for the program, what it stores beyond that is its own affair.
            if moment.step.command == Command::RefreshOnly && !case.traits.refresh_diffs_program {
                for instance in &moment.prior.0 {
                    for changed in instance.values.differences(moment.stored(&instance.name)) {
                        verdict.violate(Violation::of_value(moment.index, &instance.name, "refreshed state", &changed));
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};
    use crate::scenario::Value;
    use crate::trace::Change;

    fn refresh() -> Fixture {
        let config = json!([note("a", "x")]);
        Fixture::run(json!([{"resources": config}, {"command": "refresh-only", "resources": config}]))
    }

    #[test]
    fn a_reported_change_fails() {
        let mut run = refresh();
        run.assert_passes(&CleanRefresh);
        run.trace[1].said.drift.push(Change::new("a", Action::Update));
        run.assert_fails(&CleanRefresh, "a refresh after an apply is dirty");
    }

    #[test]
    fn null_is_not_empty() {
        let mut run = refresh();
        run.trace[1].said.state.0[0].values.insert("tags", Value::empty_map());
        run.assert_fails(&CleanRefresh, "refreshed state has an empty value in place of null");
    }
}
