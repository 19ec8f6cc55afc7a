use super::{Case, StepRun, Symptom, Verdict, Violation, Witness, first_that_holds};
use crate::scenario::Command;
use crate::trace::Action;
use crate::waiver::Waiver;

rule! {
    /// A refresh straight after an apply reports no change and makes none, and null is not empty.
    ///
    /// It does not apply where the apply, having no refresh of its own, missed some drift. On an
    /// SDK that has no null, it does not judge a report that comes without its values.
    "clean-refresh", Alone(check), needs: &[]
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    for run in case.successes().filter(|run| run.step.refreshes() && run.is_undisturbed()) {
        if case.apply_before(run).is_none() || run.prior.0.is_empty() {
            continue;
        }
        verdict.applies();
        for instance in &run.prior.0 {
            let (name, said) = (&instance.name, &run.record.said);
            let reported = said
                .drift
                .iter()
                .find(|change| change.name == *name && change.action != Action::Same);
            let is_stored = run.step.command != Command::Plan && run.action(name) == Action::Same;
            let stored = is_stored
                .then(|| (&instance.values, run.stored(name)))
                .filter(|(_, new)| !new.is_null());
            // A refresh that diffs against the program (Pulumi) may store changes that it does not
            // report, so only what it reports is judged.
            let answers_for_state =
                run.step.command.only_refreshes() && !case.traits.refresh_diffs_program;
            let sides = reported
                .and_then(|change| change.before.as_ref().zip(change.after.as_ref()))
                .or(stored);
            let changes = sides
                .map(|(old, new)| old.differences(new))
                .filter(|_| reported.is_some() || answers_for_state);
            for changed in changes.iter().flatten() {
                let violation =
                    Violation::of_value(run.index, name, "a refresh after an apply", changed);
                verdict.violate_unless(
                    excuse(case, run, &violation),
                    violation.shown_by(Witness::Refreshes),
                );
            }
            let Some(reported) = reported.filter(|_| changes.as_ref().is_none_or(Vec::is_empty))
            else {
                continue;
            };
            // An apply that goes on to change the object does not record what its refresh read.
            let untold =
                (changes.is_none() && case.traits.has_no_null).then_some(Waiver::ReportHasNoValues);
            let violation = run.violation(name, Symptom::DirtyRefresh);
            let excuse = untold.or(excuse(case, run, &violation));
            verdict.violate_unless(excuse, violation.seeing(Action::Same, reported.action));
        }
    }
}

/// Why a dirty refresh is not reported, if there is a reason. These apply only to real providers.
fn excuse(case: &Case<'_>, run: &StepRun<'_>, found: &Violation) -> Option<Waiver> {
    case.scenario.origin_of(&found.resource)?;
    let is_vague = found.path.is_whole() && run.step.command != Command::Plan;
    first_that_holds([
        (case.apply_before(run)?.step.before_upgrade, Waiver::NewReleaseStoresMore),
        (
            is_vague || case.has_perpetual_diff(run, &found.resource) == Some(true),
            Waiver::LeftToAnotherRule,
        ),
    ])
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
        Fixture::run(
            json!([{"resources": config}, {"command": "refresh-only", "resources": config}]),
        )
    }

    #[test]
    fn a_reported_change_fails() {
        let mut run = refresh();
        run.assert_passes(&RULE);
        run.trace[1].said.drift.push(Change::new("a", Action::Update));
        run.assert_fails(&RULE, "a refresh after an apply reports a change");
    }

    #[test]
    fn a_report_without_its_values_passes_only_on_an_sdk_with_no_null() {
        let mut run =
            Fixture::run(json!([{"resources": [note("a", "x")]}, {"resources": [note("a", "y")]}]));
        run.trace[1].said.drift.push(Change::new("a", Action::Update));
        run.assert_fails(&RULE, "a refresh after an apply reports a change");
        run.traits.has_no_null = true;
        run.assert_exempts(&RULE, Waiver::ReportHasNoValues);
    }

    #[test]
    fn null_is_not_empty() {
        let mut run = refresh();
        run.trace[1].said.state.0[0].values.insert("tags", Value::empty_map());
        run.assert_fails(&RULE, "a refresh after an apply mixes up null and empty");
    }

    #[test]
    fn a_dirty_refresh_is_named_by_its_attribute_unless_that_is_volatile_or_an_sdk_habit() {
        let config = json!([note("a", "x")]);
        let mut run = Fixture::run(
            json!([{"resources": config}, {"command": "refresh-only", "resources": config}]),
        )
        .on_real_provider();
        run.trace[1].said.state.0[0].values.insert("tags", Value::empty_map());
        let settled = |run: &Fixture| {
            run.reported(&RULE)
                .into_iter()
                .map(|one| (one.symptom, one.severity))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            settled(&run),
            [(
                "thing.tags: a refresh after an apply mixes up null and empty".into(),
                crate::oracle::Severity::Major
            )]
        );
        run.origin().has_no_null = true;
        assert_eq!(
            settled(&run),
            [(
                "thing: a refresh after an apply mixes up null and empty".into(),
                crate::oracle::Severity::Minor
            )]
        );
        run.origin().volatile.insert("tags".into());
        run.trace[1].said.state.0[0].values.insert("note", "y".into());
        assert_eq!(
            settled(&run),
            [(
                "thing.note: a refresh after an apply has the wrong value".into(),
                crate::oracle::Severity::Major
            )]
        );
    }

    #[test]
    fn a_real_providers_dirty_refresh_passes_only_on_one_of_its_grounds() {
        let dirty = || {
            let config = json!([note("a", "x"), note("b", "x")]);
            let steps = ["apply", "refresh-only"]
                .map(|command| json!({"command": command, "resources": config}));
            let mut run = Fixture::run(json!(steps)).on_real_provider();
            run.trace[1].said.state.0[1].values.insert("note", "y".into());
            run.assert_reports(&RULE);
            run
        };
        let mut run = dirty();
        run.origin().volatile.insert("note".into());
        run.assert_exempts(&RULE, Waiver::Volatile);

        let mut run = dirty();
        run.scenario.steps[0].resources.reverse();
        run.assert_exempts(&RULE, Waiver::OnlyNeeded);

        let mut run = dirty();
        run.scenario.steps[1].before_upgrade = true;
        run.assert_exempts(&RULE, Waiver::OlderReleasesDoing);

        let mut run = dirty();
        run.scenario.steps[0].before_upgrade = true;
        run.assert_exempts(&RULE, Waiver::NewReleaseStoresMore);
    }
}
