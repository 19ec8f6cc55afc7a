//! Reads the `-json` message stream, and the plan that `show -json` prints.

use serde::Deserialize;
use serde_json::Value as Json;

use crate::cloud::Operation;
use crate::engine::{Batch, Catalogue, Served, outcome};
use crate::scenario::{Path, Segment, Value};
use crate::trace::{Action, Change, Event, Failure, FailureKind};

#[derive(Deserialize)]
struct Message {
    #[serde(rename = "type")]
    kind: String,
    #[serde(alias = "hook")]
    change: Option<Subject>,
    diagnostic: Option<Diagnostic>,
}

#[derive(Deserialize)]
struct Subject {
    resource: Address,
    #[serde(default)]
    action: String,
}

#[derive(Deserialize)]
struct Address {
    resource_type: String,
    resource_name: String,
}

#[derive(Deserialize)]
struct Diagnostic {
    severity: String,
    summary: String,
    #[serde(default)]
    detail: String,
}

/// What a stream said besides what it said of members.
#[derive(Default)]
pub(super) struct Stream {
    /// It got as far as a summary of changes.
    pub summed_up: bool,
    /// An error that names no member.
    pub stray: Option<Failure>,
}

fn action(verb: &str) -> Action {
    match verb {
        "create" => Action::Create,
        "update" => Action::Update,
        "replace" => Action::Replace,
        "delete" => Action::Delete,
        _ => Action::Same,
    }
}

/// Notes each member's events and errors, and with `with_plan` its planned changes and drift.
pub(super) fn read_stream(
    text: &str,
    with_plan: bool,
    catalogue: &Catalogue,
    batch: &mut Batch<'_>,
) -> Stream {
    let mut stream = Stream::default();
    for line in text.lines() {
        let Ok(message) = serde_json::from_str::<Message>(line) else { continue };
        stream.summed_up |= message.kind == "change_summary";
        if let Some(error) = message.diagnostic.filter(|diagnostic| diagnostic.severity == "error")
        {
            let failure = outcome::go_panic(&error.detail)
                .or_else(|| outcome::go_panic(&error.summary))
                .unwrap_or_else(|| Failure::new(FailureKind::Error, &error.summary, &error.detail));
            stream.stray = batch.blame(failure, line).or(stream.stray);
        }
        let Some(Subject { resource, action: verb }) = message.change else { continue };
        let Some(served) = catalogue.get(&resource.resource_type) else { continue };
        let (said, name) = (&mut batch.members[served.member].said, &resource.resource_name);
        match (message.kind.as_str(), action(&verb)) {
            (_, Action::Same) => {}
            ("planned_change", action) if with_plan => said.plan.push(Change::new(name, action)),
            ("resource_drift", action) if with_plan => said.drift.push(Change::new(name, action)),
            ("apply_complete", action) => {
                said.events.extend(
                    action.writes().iter().map(|write: &Operation| Event::new(name, *write)),
                );
            }
            _ => {}
        }
    }
    stream
}

#[derive(Deserialize)]
struct Plan {
    #[serde(default)]
    resource_changes: Vec<Entry>,
    #[serde(default)]
    resource_drift: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "type")]
    kind: String,
    name: String,
    deposed: Option<String>,
    change: Detail,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Detail {
    actions: Vec<String>,
    before: Json,
    after: Json,
    after_unknown: Json,
    replace_paths: Vec<Vec<Json>>,
}

/// Replaces what the stream said of each member's plan with the plan in full.
pub(super) fn read_plan(
    text: &str,
    catalogue: &Catalogue,
    batch: &mut Batch<'_>,
) -> Result<(), String> {
    let plan: Plan = serde_json::from_str(text).map_err(|cause| cause.to_string())?;
    for member in &mut batch.members {
        (member.said.plan, member.said.drift) = (Vec::new(), Vec::new());
    }
    for (entries, is_drift) in [(plan.resource_changes, false), (plan.resource_drift, true)] {
        for entry in entries {
            let served = catalogue.get(&entry.kind).ok_or("it has a resource of no known type")?;
            let said = &mut batch.members[served.member].said;
            if is_drift { &mut said.drift } else { &mut said.plan }.push(change(&entry, served));
        }
    }
    Ok(())
}

fn change(entry: &Entry, served: &Served) -> Change {
    let detail = &entry.change;
    let (action, create_first) = match detail.actions.as_slice() {
        [first, _] => (Action::Replace, Some(first == "create")),
        verbs => (verbs.first().map_or(Action::Same, |verb| action(verb)), None),
    };
    let segment = |step: &Json| match step.as_u64().and_then(|index| index.try_into().ok()) {
        Some(index) => Segment::Index(index),
        None => Segment::Key(step.as_str().unwrap_or_default().to_owned()),
    };
    let whole =
        |value: Value| Some(if value.is_null() { value } else { served.block.conform(&value) });
    Change {
        deposed: entry.deposed.is_some(),
        create_first,
        before: whole(Value::from_plain(&detail.before)),
        after: whole(with_unknowns(&detail.after, &detail.after_unknown)),
        causes: Some(
            detail.replace_paths.iter().map(|path| Path::new(path.iter().map(segment))).collect(),
        ),
        ..Change::new(&entry.name, action)
    }
}

/// A plan leaves unknown values out, and marks them `true` in a structure of the same shape.
fn with_unknowns(known: &Json, unknown: &Json) -> Value {
    match (known, unknown) {
        (_, Json::Bool(true)) => Value::Unknown,
        (Json::Array(items), Json::Array(_)) => Value::List(
            items.iter().enumerate().map(|(at, item)| with_unknowns(item, &unknown[at])).collect(),
        ),
        (Json::Object(entries), Json::Object(marks)) => {
            let keys = entries.keys().chain(marks.keys());
            Value::map(keys.map(|key| (key, with_unknowns(&known[key], &unknown[key]))))
        }
        _ => Value::from_plain(known),
    }
}
