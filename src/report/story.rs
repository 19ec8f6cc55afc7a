//! A scenario and its trace in a few lines of words, the same for every engine.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::cloud::{Call, Operation, Outcome};
use crate::scenario::{
    Attribute, Command, Drift, Fault, Fields, Mode, Removal, Resource, Scenario, Schemas, Step,
    Type, Value,
};
use crate::trace::{Action, Change, Record};

/// Each step's command, with what changed before it beneath.
pub(crate) fn steps(scenario: &Scenario) -> Vec<String> {
    let mut lines = Vec::new();
    let mut previous = &Step::apply(Vec::new());
    for (index, step) in scenario.steps.iter().enumerate() {
        lines.push(format!("{}. {}", index + 1, command(step)));
        let changes = events(scenario, index).into_iter().map(|event| format!("! {event}"));
        lines.extend(
            changes
                .chain(edits(&previous.resources, &step.resources))
                .chain(surroundings(previous, step))
                .map(|line| format!("     {line}")),
        );
        previous = step;
    }
    lines.extend(scenario.rewrite.map(|rewrite| format!("and the same, {rewrite}")));
    lines
}

fn command(step: &Step) -> String {
    let verb = match step.command {
        Command::Plan => "plan",
        Command::Apply => "apply",
        Command::SavedPlan => "plan, then apply that plan",
        Command::RefreshOnly => "refresh only",
        Command::SavedRefresh => "plan a refresh, then apply that plan",
        Command::Destroy => "destroy",
        Command::SavedDestroy => "plan a destroy, then apply that plan",
        Command::Import => "import by hand",
        Command::StateMove => "move by hand",
        Command::StateRemove => "remove from state",
        Command::Taint => "taint",
    };
    let named = |verb: &str, all: &BTreeSet<String>| {
        (!all.is_empty()).then(|| format!("{verb} {}", all.iter().join(" and ")))
    };
    let flags = [
        (!step.refresh, "without refresh"),
        (step.with_dependents, "with dependents"),
        (step.interrupted, "with Ctrl-C during the first write"),
        (step.before_upgrade, "on the older engine"),
    ];
    let options = [
        named("replacing", &step.replace),
        named("targeting", &step.targets),
        named("excluding", &step.excludes),
    ];
    let options =
        options.into_iter().chain(flags.map(|(is_on, words)| is_on.then(|| words.to_owned())));
    [verb.to_owned()].into_iter().chain(options.flatten()).join(", ")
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
        Drift::DeleteDeposed { resource } => {
            format!("in the cloud, the deposed objects of {resource} are deleted")
        }
    };
    let fault = |fault: &Fault| {
        let when = if fault.takes_effect { "after taking effect" } else { "with no effect" };
        format!("the cloud is set to fail each {} of {}, {when}", fault.operation, fault.resource)
    };
    let slow = scenario
        .slow
        .iter()
        .filter(|_| index == 0)
        .map(|name| format!("the cloud is set to be slow to write {name}"));
    itertools::chain!(
        slow,
        step.schemas.iter().map(upgrade),
        step.drift.iter().map(drift),
        step.faults.iter().map(fault)
    )
    .collect()
}

/// What has changed in the config besides its blocks.
fn surroundings(old: &Step, new: &Step) -> Vec<String> {
    let lines = |step: &Step| -> BTreeSet<String> {
        let moved = step.moved.iter().map(|one| format!("moved {} to {}", one.from, one.to));
        let removed = step.removed.iter().map(|(name, how)| {
            format!(
                "removed {name}, to be {}",
                if *how == Removal::Forget { "forgotten" } else { "destroyed" }
            )
        });
        moved
            .chain(removed)
            .chain(step.outputs.iter().map(|(name, value)| format!("output {name} = {value}")))
            .collect()
    };
    let (old, new) = (lines(old), lines(new));
    old.difference(&new)
        .map(|line| format!("- {line}"))
        .chain(new.difference(&old).map(|line| format!("+ {line}")))
        .collect()
}

/// A resource's values and settings, as one map.
fn flattened(resource: &Resource) -> Value {
    let settings =
        Value::try_from(serde_json::to_value(resource).unwrap_or_default()).unwrap_or_default();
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
        Type::Dynamic => "any".into(),
        Type::List(element) => format!("list of {}", kind(element)),
        Type::Set(element) => format!("set of {}", kind(element)),
        Type::Map(element) => format!("map of {}", kind(element)),
        Type::Object(inner) => format!("object {}", fields(inner)),
        Type::Block(inner) => format!("block {}", fields(inner)),
    }
}

pub(crate) fn call(call: &Call) -> String {
    format!(
        "{} {}{}",
        call.operation,
        call.id,
        if call.outcome == Outcome::Done { "" } else { " (failed)" }
    )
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
        ("cloud", writes.map(call).join(", ")),
        ("failure", record.said.failure.iter().map(|failure| &failure.summary).join("")),
    ];
    let said = parts
        .into_iter()
        .filter(|(part, text)| !text.is_empty() || ["planned", "cloud"].contains(part));
    said.map(|(part, text)| format!("{part:9}{}", if text.is_empty() { "nothing" } else { &text }))
        .collect()
}
