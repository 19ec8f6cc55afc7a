//! Which forms of a step's expressions are written, and what the engine says of each. Many fail, and
//! one failure stops a plan. So the plan is repeated without those, until it succeeds.

use serde_json::Value as Json;
use strum::IntoEnumIterator;

use super::hcl::{BUILT_IN, FormOutputs};
use crate::engine::{Batch, Member};
use crate::scenario::{Form, Function, Step, Value, is_output_of_form};
use crate::trace::{Evaluation, Evaluations, Failure};

/// The error of a root output that is sensitive and does not say so. It is how marks are seen.
const IS_MARKED: &str = "Output refers to sensitive values";

/// An evaluation for each form, with nothing known of it yet.
pub(super) fn pending(step: &Step) -> Evaluations {
    let names = step.subexpressions().flat_map(|one| {
        Form::iter().filter_map(move |form| one.in_form(form).map(|_| one.output(form)))
    });
    names.map(|name| (name, Evaluation::default())).collect()
}

/// The outputs of those `evaluations` that `is_wanted` accepts.
pub(crate) fn outputs(
    step: &Step,
    evaluations: &Evaluations,
    is_wanted: impl Fn(&str, &Evaluation) -> bool,
) -> FormOutputs {
    let mut outputs = FormOutputs::new();
    for one in step.subexpressions() {
        let has_marks = one.written.functions().any(|function| function == Function::Sensitive);
        let may_inherit =
            one.written.references().next().is_some() || one.written.calls_any(&["sensitive"]);
        let is_probed = one.in_form(Form::OtherSecret).is_some();
        for (form, name) in Form::iter().map(|form| (form, one.output(form))) {
            let Some(own) = evaluations.get(&name).filter(|own| is_wanted(&name, own)) else {
                continue;
            };
            let is_sensitive = match form {
                Form::Known if is_probed => own.is_marked,
                Form::Unmarked => may_inherit,
                _ => has_marks || may_inherit,
            };
            outputs.insert(name, is_sensitive);
        }
    }
    outputs
}

/// Takes an error for an expression's, if it is one. `snippet` is what the engine quotes of `file`.
pub(super) fn claim(batch: &mut Batch<'_>, file: &str, snippet: &Json, error: &Failure) -> bool {
    // A file of a module is in a folder.
    let Some((member, _)) = batch.owner_of(file).filter(|_| !file.contains('/')) else {
        return false;
    };
    // An error about a block's own first line has no context.
    let line = snippet["code"].as_str().unwrap_or_default();
    let block = snippet["context"].as_str().unwrap_or(line.trim_end_matches(" {"));
    let name = block.strip_prefix("output \"").and_then(|rest| rest.strip_prefix(&member.tag()));
    let (name, evaluations) =
        (name.map(|name| name.trim_end_matches('"')), &mut member.said.evaluations);
    match name.and_then(|name| evaluations.get_mut(name)) {
        Some(own) if error.summary == IS_MARKED && !own.is_marked => own.is_marked = true,
        Some(own) => {
            own.error = Some(own.error.take().map_or(error.clone(), |first| first.and(error)))
        }
        None if name.is_some_and(is_output_of_form) => {}
        // A literal that is late or marked is wrong, and nothing says whose it is.
        None if block.contains(BUILT_IN)
            || (block == "locals" && line.contains("= sensitive(")) =>
        {
            evaluations.clear()
        }
        None => return false,
    }
    true
}

/// `None` if the output is not that of a form.
pub(super) fn of_output<'m>(member: &'m mut Member<'_>, name: &str) -> Option<&'m mut Evaluation> {
    is_output_of_form(name).then(|| member.said.evaluations.entry(name.to_owned()).or_default())
}

/// Notes an output as state has it.
pub(super) fn note_stored(own: &mut Evaluation, output: &Json) {
    own.value = with_sets(&Value::from_plain(&output["value"]), &output["type"]);
    own.planned = own.planned.as_ref().map(|planned| with_sets(planned, &output["type"]));
    own.kind = output["type"].to_string();
}

/// JSON writes a set as a list, in an order that unknown elements do not keep.
fn with_sets(value: &Value, kind: &Json) -> Value {
    let (is_uniform, inner) = (kind[0] != "tuple" && kind[0] != "object", &kind[1]);
    match value {
        Value::List(items) => {
            let each = items.iter().enumerate();
            let items =
                each.map(|(at, item)| with_sets(item, if is_uniform { inner } else { &inner[at] }));
            if kind[0] == "set" {
                Value::set(items.collect())
            } else {
                Value::List(items.collect())
            }
        }
        Value::Map(entries) => Value::map(entries.iter().map(|(key, entry)| {
            (key, with_sets(entry, if is_uniform { inner } else { &inner[key] }))
        })),
        scalar => scalar.clone(),
    }
}
