use std::collections::BTreeMap;

use super::{Case, Cause, StepRun, Symptom, Verdict, Witness};
use crate::scenario::{Drift, Mode, SECRET, Segment, Type, Value, block_of};

rule! {
    /// A value that is still marked sensitive never appears in output meant for people. It is
    /// judged on texts that start with `hunter`, where every config so far has them under a mark.
    ///
    /// Allowed: a value may outlive its mark where it is ignored or Optional+Computed, and an
    /// imported object has no marks.
    "secrecy", Alone(check)
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    let (mut secrets, mut excuse) = (Secrets { case, is_guarded: BTreeMap::new() }, None);
    for run in &case.steps {
        secrets.note_step(run);
        excuse = excuse.or_else(|| loses_marks(run));
        let said = &run.record.said;
        let errors = said.failure.iter().flat_map(|failure| [&failure.summary, &failure.detail]);
        let texts: Vec<&String> =
            errors.chain([&said.printed]).filter(|text| !text.is_empty()).collect();
        for (secret, _) in
            secrets.is_guarded.iter().filter(|(_, is_guarded)| **is_guarded && !texts.is_empty())
        {
            verdict.applies();
            if let Some(line) =
                texts.iter().flat_map(|text| text.lines()).find(|line| line.contains(secret))
            {
                let violation =
                    run.violation("", Symptom::SecretPrinted).seeing("it is hidden", line.trim());
                verdict.violate_unless(
                    excuse,
                    violation.caused_by(Cause::Lifecycle).shown_by(Witness::Prints(secret.clone())),
                );
            }
        }
    }
}

fn loses_marks(run: &StepRun<'_>) -> Option<&'static str> {
    run.forecast.resources.iter().find_map(|(name, expected)| {
        let keeps_values =
            run.layout.instance(name).is_some_and(|resource| !resource.ignore_changes.is_empty())
                || expected.block.holds(&|attribute| attribute.mode == Mode::OptionalComputed);
        let outlives =
            (expected.marks_may_change && keeps_values).then_some("a value outlives its mark");
        outlives.or(expected.imports.then_some("an imported object has no marks"))
    })
}

struct Secrets<'a> {
    case: &'a Case<'a>,
    /// For each secret string, whether every config so far has marked it sensitive
    /// wherever it occurs.
    is_guarded: BTreeMap<String, bool>,
}

impl Secrets<'_> {
    fn note_step(&mut self, run: &StepRun<'_>) {
        let schemas = self.case.scenario.schemas_at(run.index);
        for resource in &run.step.resources {
            let block = block_of(&schemas, &resource.kind);
            for (name, value) in resource.values.entries() {
                self.note_part(
                    &block,
                    &Segment::Key(name.clone()),
                    value,
                    resource.secrets.contains(name),
                );
            }
            self.note(&Type::String, &resource.precondition, false);
        }
        run.step.outputs.values().for_each(|value| self.note(&Type::Dynamic, value, false));
        for drift in &run.step.drift {
            if let Drift::Set { value, .. } = drift {
                self.note(&Type::Dynamic, value, false);
            }
        }
    }

    fn note_part(&mut self, kind: &Type, segment: &Segment, part: &Value, is_marked: bool) {
        let by_schema = self.case.traits.hides_sensitive_inputs
            && kind.attribute(segment).is_some_and(|found| found.sensitive);
        self.note(kind.child(segment).unwrap_or(&Type::Dynamic), part, is_marked || by_schema);
    }

    fn note(&mut self, kind: &Type, value: &Value, is_marked: bool) {
        match value {
            Value::String(text) if text.starts_with(SECRET) => {
                *self.is_guarded.entry(text.clone()).or_insert(true) &= is_marked
            }
            Value::Expression(call) => call
                .arguments
                .iter()
                .for_each(|one| self.note(kind, one, is_marked || call.function.is_marking())),
            _ => value
                .children()
                .into_iter()
                .for_each(|(segment, part)| self.note_part(kind, &segment, part, is_marked)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::oracle::fixture::Fixture;

    fn printing(second: Json, ignored: &[&str]) -> Fixture {
        let config = |note| json!([{"name": "a", "type": "thing", "values": {"note": note}, "ignore_changes": ignored}]);
        let mut run = Fixture::run(
            json!([{"resources": config(json!({"$sensitive": ["hunter2"]}))}, {"resources": config(second)}]),
        );
        run.trace[1].said.printed = "note = \"hunter2\"".into();
        run
    }

    #[test]
    fn a_marked_text_is_not_printed_and_an_unmarked_one_may_be() {
        printing(json!({"$sensitive": ["hunter2"]}), &["note"])
            .assert_fails(&RULE, "a sensitive value is printed");
        assert_eq!(printing(json!("hunter2"), &[]).verdict(&RULE).violations, []);
    }

    #[test]
    fn an_ignored_value_may_outlive_its_mark() {
        printing(json!("y"), &["note"]).assert_exempts(&RULE, "a value outlives its mark");
    }
}
