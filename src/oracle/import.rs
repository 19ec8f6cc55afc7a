use super::{Case, Symptom, Verdict, Violation, first_that_holds};
use crate::scenario::{Difference, Value};
use crate::trace::{Action, Change};
use crate::waiver::Waiver;

rule! {
    /// An object that is imported, under the config that made it, plans no change.
    ///
    /// It judges a real provider. Allowed: an attribute that its author marks as invisible to
    /// import, and a sensitive one that the import leaves empty. It is a minor finding if the
    /// import has no trace of a value, or only the provider's default, and an update in place writes it, since many settings, such as
    /// `force_destroy`, exist only in state.
    "import", Alone(check), needs: &[crate::trace::Evidence::ObservedObject]
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    for run in case.successes().filter(|run| run.step.drift.is_empty()) {
        for change in run.record.said.plan.iter().filter(|change| change.imports) {
            let name = &change.name;
            let applied = case.apply_before(run).and_then(|applied| applied.step.resource(name));
            let (Some(applied), Some(own)) = (applied, run.step.resource(name)) else {
                continue;
            };
            let Some(schema) =
                case.scenario.schemas.get(&own.kind).filter(|_| applied.values == own.values)
            else {
                continue;
            };
            verdict.applies();
            let origin = schema.origin.clone().unwrap_or_default();
            for difference in change.differences() {
                let attribute = difference.path.root().unwrap_or_default();
                let is_secret = schema
                    .block()
                    .attributes_along(&difference.path)
                    .iter()
                    .any(|(_, own)| own.sensitive);
                let excuses = [
                    (origin.invisible_to_import.contains(attribute), Waiver::InvisibleToImport),
                    (
                        is_secret && difference.left.without_zeros() == Value::Null,
                        Waiver::SecretIsNotRead,
                    ),
                ];
                let is_habit = origin.has_no_null
                    && difference.is_null_against_empty()
                    && change.action != Action::Replace;
                let is_default =
                    origin.defaults.get(attribute) == Some(&difference.left.to_string());
                let is_unset = origin.view.is_some()
                    && change.action == Action::Update
                    && (is_default || has_no_trace_of(change, &difference));
                let violation = match () {
                    () if is_habit => {
                        Violation::of_value(run.index, name, "an import", &difference)
                    }
                    () if is_unset => run.violation(name, Symptom::ImportLeavesUnset).minor(),
                    () => run.violation(name, Symptom::ImportPlansChange),
                };
                verdict.violate_unless(
                    first_that_holds(excuses),
                    violation.planning_at(change, &difference),
                );
            }
        }
    }
}

/// Whether the import left the attribute empty, and did not read its text into another one either.
fn has_no_trace_of(change: &Change, difference: &Difference<'_>) -> bool {
    let [Some(imported), Some(planned)] = [&change.before, &change.after] else { return false };
    // A text that the config has twice says nothing of where the import has it from.
    let is_elsewhere = |(name, value): (&String, &Value)| {
        value == difference.right
            && value.as_str().is_some_and(|text| !text.is_empty())
            && planned.field(name) != value
    };
    difference.left.without_zeros().is_null() && !imported.entries().any(is_elsewhere)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};

    #[test]
    fn only_what_is_marked_may_differ_after_an_import() {
        let config = json!([note("a", "x")]);
        let mut run =
            Fixture::run(json!([{"resources": config}, {"command": "plan", "resources": config}]))
                .on_real_provider();
        run.trace[1].said.plan = vec![Change { imports: true, ..Change::new("a", Action::Import) }];
        run.assert_passes(&RULE);
        let values = |note: &str, size: i64| {
            Some(Value::map([("note", note.into()), ("size", size.into())]))
        };
        run.trace[1].said.plan[0] = Change {
            imports: true,
            before: values("y", 1),
            after: values("x", 1),
            ..Change::new("a", Action::Update)
        };
        run.assert_fails(&RULE, "an import plans a change");
        run.origin().invisible_to_import.insert("note".into());
        run.assert_exempts(&RULE, Waiver::InvisibleToImport);
        run.trace[1].said.plan[0].after = values("x", 2);
        run.assert_fails(&RULE, "an import plans a change");
    }

    #[test]
    fn a_value_that_is_not_read_at_all_is_minor_unless_it_forces_a_replacement() {
        let config = json!([note("a", "x")]);
        let mut run =
            Fixture::run(json!([{"resources": config}, {"command": "plan", "resources": config}]))
                .on_real_provider();
        run.origin().view = Some(crate::scenario::origin::View::Import);
        run.origin().defaults.insert("note".into(), Value::from("z").to_string());
        let mut severity = |imported, action| {
            let [before, after] = [imported, json!({"note": "x", "size": 1})]
                .map(|values| Some(Value::from_plain(&values)));
            run.trace[1].said.plan =
                vec![Change { imports: true, before, after, ..Change::new("a", action) }];
            run.reported(&RULE).iter().map(|one| one.severity).min().unwrap()
        };
        use crate::oracle::Severity::{Major, Minor};
        assert_eq!(severity(json!({"size": 1}), Action::Update), Minor);
        assert_eq!(severity(json!({"note": "z", "size": 1}), Action::Update), Minor);
        assert_eq!(severity(json!({"size": 1}), Action::Replace), Major);
        assert_eq!(severity(json!({"note": "y", "size": 1}), Action::Update), Major);
        assert_eq!(severity(json!({"zone": "x", "size": 1}), Action::Update), Major);
    }

    #[test]
    fn a_secret_may_be_missing_after_an_import_but_not_wrong() {
        let config = json!([note("a", "x")]);
        let mut run =
            Fixture::run(json!([{"resources": config}, {"command": "plan", "resources": config}]))
                .on_real_provider();
        let token = |token| Some(Value::map([("token", token)]));
        let importing = |before| {
            vec![Change {
                imports: true,
                before: token(before),
                after: token("x".into()),
                ..Change::new("a", Action::Update)
            }]
        };
        run.trace[1].said.plan = importing(Value::Null);
        run.assert_exempts(&RULE, Waiver::SecretIsNotRead);
        run.trace[1].said.plan = importing("y".into());
        run.assert_reports(&RULE);
    }
}
