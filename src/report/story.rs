//! A scenario and its trace in a few lines of words, the same for every engine.

use itertools::Itertools;

use crate::cloud::Operation;
use crate::scenario::{
    Attribute, Command, Drift, Fields, Mode, Resource, Scenario, Schemas, Step, Type, Value,
};
use crate::trace::{Action, Change, Record};

/// Each step's command, with what changed before it beneath.
pub(crate) fn steps(scenario: &Scenario) -> Vec<String> {
    let mut lines = Vec::new();
    let mut previous: &[Resource] = &[];
    for (index, step) in scenario.steps.iter().enumerate() {
        lines.push(format!("{}. {}", index + 1, command(step)));
        let changes = events(scenario, index).into_iter().map(|event| format!("! {event}"));
        lines.extend(
            changes.chain(edits(previous, &step.resources)).map(|line| format!("     {line}")),
        );
        previous = &step.resources;
    }
    lines
}

fn command(step: &Step) -> String {
    let verb = match step.command {
        Command::Plan => "plan",
        Command::Apply => "apply",
        Command::SavedPlan => "plan, then apply that plan",
        Command::RefreshOnly => "refresh only",
        Command::Destroy => "destroy",
    };
    let options = [
        (!step.refresh).then(|| "without refresh".to_owned()),
        (!step.replace.is_empty())
            .then(|| format!("replacing {}", step.replace.iter().join(" and "))),
        (!step.targets.is_empty())
            .then(|| format!("targeting {}", step.targets.iter().join(" and "))),
    ];
    [verb.to_owned()].into_iter().chain(options.into_iter().flatten()).join(", ")
}

/// What happens to the provider and the cloud before a step's command.
pub(crate) fn events(scenario: &Scenario, index: usize) -> Vec<String> {
    let step = &scenario.steps[index];
    let upgrade = |(name, schema): (&String, &crate::scenario::Schema)| {
        format!(
            "the provider changes {name} (version {}) to {}",
            schema.version,
            fields(&schema.attributes)
        )
    };
    let drift = |drift: &Drift| match drift {
        Drift::Set { resource, attribute, value } => {
            format!("in the cloud, {resource}.{attribute} becomes {value}")
        }
        Drift::Delete { resource } => format!("in the cloud, {resource} is deleted"),
    };
    step.schemas.iter().map(upgrade).chain(step.drift.iter().map(drift)).collect()
}

/// A resource's values and settings, as one map.
fn flattened(resource: &Resource) -> Value {
    let settings = Value::from_plain(&serde_json::to_value(resource).unwrap_or_default());
    let settings =
        settings.entries().filter(|(name, _)| !["name", "type", "values"].contains(&name.as_str()));
    Value::map(resource.values.entries().chain(settings).map(|(name, value)| (name, value.clone())))
}

fn edits(old: &[Resource], new: &[Resource]) -> Vec<String> {
    let find = |config: &[Resource], name: &str| {
        config.iter().find(|resource| resource.name == name).map(flattened)
    };
    let mut lines = old
        .iter()
        .filter(|gone| find(new, &gone.name).is_none())
        .map(|gone| format!("- {}", gone.name))
        .collect_vec();
    for resource in new {
        let (name, after) = (&resource.name, flattened(resource));
        let Some(before) = find(old, name) else {
            lines.push(format!("+ {name} {after}"));
            continue;
        };
        let show =
            |value: &Value| if value.is_null() { "unset".to_owned() } else { value.to_string() };
        let changed = before.entries().chain(after.entries()).map(|(key, _)| key).sorted().dedup();
        let changed = changed.filter(|key| before.field(key) != after.field(key));
        lines.extend(changed.map(|key| {
            format!("~ {name}.{key}: {} -> {}", show(before.field(key)), show(after.field(key)))
        }));
    }
    lines
}

/// One line for each resource type.
pub(crate) fn schemas(schemas: &Schemas) -> Vec<String> {
    schemas.iter().map(|(name, schema)| format!("{name} {}", fields(&schema.attributes))).collect()
}

fn fields(fields: &Fields) -> String {
    format!(
        "{{{}}}",
        fields.iter().map(|(name, field)| format!("{name}: {}", attribute(field))).join("; ")
    )
}

fn attribute(attribute: &Attribute) -> String {
    let mode = match attribute.mode {
        Mode::Optional => None,
        Mode::Required => Some("required"),
        Mode::Computed => Some("computed"),
        Mode::OptionalComputed => Some("optional and computed"),
    };
    let notes = [
        mode,
        attribute.force_new.then_some("force-new"),
        attribute.sensitive.then_some("sensitive"),
    ];
    let default = (!attribute.default.is_null()).then(|| format!("default {}", attribute.default));
    let quirk = attribute.quirk.map(|quirk| format!("the API {quirk}"));
    let notes = notes.into_iter().flatten().map(str::to_owned).chain(default).chain(quirk);
    [kind(&attribute.kind)].into_iter().chain(notes).join(", ")
}

fn kind(of: &Type) -> String {
    match of {
        Type::String => "string".into(),
        Type::Number => "number".into(),
        Type::Bool => "bool".into(),
        Type::List(element) => format!("list of {}", kind(element)),
        Type::Set(element) => format!("set of {}", kind(element)),
        Type::Map(element) => format!("map of {}", kind(element)),
        Type::Object(inner) => format!("object {}", fields(inner)),
        Type::Block(inner) => format!("block {}", fields(inner)),
    }
}

/// What the engine decided in a step, and what reached the cloud.
pub(crate) fn outcome(record: &Record) -> Vec<String> {
    let decisions = |changes: &[Change]| {
        let decision = |change: &Change| match change.shown.as_deref() {
            None | Some([]) => format!("{} {}", change.action, change.name),
            Some(paths) => {
                format!("{} {} ({})", change.action, change.name, paths.iter().join(", "))
            }
        };
        changes.iter().filter(|change| change.action != Action::Same).map(decision).join(", ")
    };
    let writes = record.calls.iter().filter(|call| call.operation != Operation::Read);
    let parts = [
        ("refresh", decisions(&record.said.drift)),
        ("planned", decisions(&record.said.plan)),
        ("cloud", writes.map(|call| format!("{} {}", call.operation, call.id)).join(", ")),
        ("failure", record.said.failure.iter().map(|failure| &failure.summary).join("")),
    ];
    let said = parts
        .into_iter()
        .filter(|(part, text)| !text.is_empty() || ["planned", "cloud"].contains(part));
    said.map(|(part, text)| format!("{part:9}{}", if text.is_empty() { "nothing" } else { &text }))
        .collect()
}
