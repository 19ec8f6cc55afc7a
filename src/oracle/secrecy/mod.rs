mod marks;

use std::collections::BTreeMap;

use itertools::Itertools;

use super::first_that_holds;
use super::{Case, StepRun, Symptom, Verdict, Witness};
use crate::scenario::{Attribute, Drift, Mode, Path, SECRET, Segment, Type, Value, block_of};
use crate::trace::Failure;
use crate::waiver::Waiver;

rule! {
    /// A value that is still marked sensitive never appears in output meant for people. It is
    /// judged on texts that start with `hunter`, where every config so far has them under a mark.
    /// The plan and the state of a full apply mark each attribute that the config marks as a whole,
    /// itself or through a reference. A command that applies no config to an object keeps its marks.
    /// State marks each output that every config so far has marked.
    ///
    /// Allowed, for the secrets of that one object: a value may outlive its mark where it is ignored
    /// or Optional+Computed, and an imported object has no marks until an apply has stored them.
    "secrecy", Alone(check)
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    let (mut secrets, mut unmarked) =
        (Secrets { case, is_guarded: BTreeMap::new() }, BTreeMap::new());
    for run in &case.steps {
        secrets.note_step(run);
        unmarked.extend(without_marks(run));
        if case.traits.keeps_marks {
            marks::check(case, run, verdict);
        }
        let said = &run.record.said;
        let errors = said
            .failure
            .iter()
            .flat_map(Failure::each)
            .flat_map(|failure| [&failure.summary, &failure.detail]);
        let texts: Vec<&String> = errors
            .chain(&said.warnings)
            .chain([&said.printed])
            .filter(|text| !text.is_empty())
            .collect();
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
                    unmarked.get(secret).copied(),
                    violation.grave_if(true).shown_by(Witness::Prints(secret.clone())),
                );
            }
        }
        unmarked.retain(|_, waiver| *waiver != Waiver::ImportHasNoMarks || !run.applies_in_full());
    }
}

/// The secrets that an object holds without their marks, and why.
fn without_marks(run: &StepRun<'_>) -> Vec<(String, Waiver)> {
    let mut found = Vec::new();
    for (name, expected) in &run.forecast.resources {
        let ignored = run.layout.instance(name).into_iter().flat_map(|own| &own.ignore_changes);
        for (key, held) in expected.prior.entries() {
            let is_computed = |own: &Attribute| own.mode == Mode::OptionalComputed;
            let attribute = expected.block.attribute(&Segment::Key(key.clone()));
            let is_kept = ignored.clone().any(|path| path.overlaps(&Path::attribute(key)))
                || attribute.is_some_and(|own| is_computed(own) || own.kind.holds(&is_computed));
            let waiver = first_that_holds([
                (expected.marks_may_change && is_kept, Waiver::ValueOutlivesMark),
                (expected.imports, Waiver::ImportHasNoMarks),
            ]);
            // A function may have made a secret part of a longer text.
            let texts = held.parts().into_iter().filter_map(Value::as_str);
            let secrets = texts
                .flat_map(|text| text.split(['-', ',']))
                .filter(|word| word.starts_with(SECRET));
            found.extend(secrets.map(str::to_owned).cartesian_product(waiver));
        }
    }
    found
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
            resource.texts().into_iter().for_each(|text| self.note(&Type::String, text, false));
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
    fn an_import_excuses_only_the_secrets_of_its_own_object() {
        let secret = |name, text| json!({"name": name, "type": "thing", "values": {"note": {"$sensitive": [text]}}});
        let mut run =
            Fixture::run(json!([{"resources": [secret("a", "hunter2"), secret("b", "hunter3")]}]));
        run.scenario.steps[0].resources[0].import = true;
        let imported = run.trace[0].after["a@1"].clone();
        run.trace[0].before.insert("a@0".into(), imported);
        run.trace[0].said.printed = "hunter2".into();
        run.assert_exempts(&RULE, Waiver::ImportHasNoMarks);
        run.trace[0].said.printed = "hunter3".into();
        run.assert_fails(&RULE, "a sensitive value is printed");
    }

    #[test]
    fn an_ignored_value_may_outlive_its_mark() {
        printing(json!("y"), &["note"]).assert_exempts(&RULE, Waiver::ValueOutlivesMark);
    }
}
