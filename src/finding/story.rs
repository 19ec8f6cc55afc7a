//! A scenario and its trace in a few lines of words, the same for every engine.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::cloud::{Call, Operation, Outcome};
use crate::scenario::{
    Attribute, Command, Drift, EncryptionKey, Fault, Fields, Mode, Removal, Resource, Scenario,
    Schemas, Step, Type, Value,
};
use crate::trace::{Action, Change, Record};

/// One step: what was asked, and what came of it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct StepSummary {
    pub command: String,
    /// Events start with `!`, and edits of the config with `+`, `-` or `~`.
    pub changes: Vec<String>,
    pub refresh: Vec<String>,
    pub plan: Vec<String>,
    /// The calls to the cloud, in order, without successful reads.
    pub calls: Vec<String>,
    pub failure: Option<String>,
}

/// A summary of each step. `trace` may end early, or be empty.
pub(crate) fn timeline(scenario: &Scenario, trace: &[Record]) -> Vec<StepSummary> {
    let (nothing, unplayed) = (Step::apply(Vec::new()), Record::default());
    let summary = |(index, (previous, step)): (usize, (&Step, &Step))| {
        let (record, events) = (trace.get(index).unwrap_or(&unplayed), events(scenario, index));
        let events = events.into_iter().map(|event| format!("! {event}"));
        let rewrite = scenario
            .rewrite
            .filter(|_| index + 1 == scenario.steps.len())
            .map(|rewrite| format!("! all this is compared with the same, {rewrite}"));
        StepSummary {
            command: command(step),
            changes: events
                .chain(edits(&previous.resources, &step.resources))
                .chain(other_blocks(previous, step))
                .chain(rewrite)
                .collect(),
            refresh: decisions(&record.said.drift),
            plan: decisions(&record.said.plan),
            calls: record
                .calls
                .iter()
                .filter(|one| one.operation != Operation::Read || one.outcome != Outcome::Done)
                .map(call)
                .collect(),
            failure: record
                .said
                .failure
                .as_ref()
                .map(|failure| failure.each().map(|one| &one.summary).join("; ")),
        }
    };
    std::iter::once(&nothing)
        .chain(&scenario.steps)
        .tuple_windows()
        .enumerate()
        .map(summary)
        .collect()
}

/// Each step's command, with what changed before it beneath.
pub(crate) fn steps(timeline: &[StepSummary]) -> Vec<String> {
    let lines = |(summary, number): (&StepSummary, usize)| {
        std::iter::once(format!("{number}. {}", summary.command))
            .chain(summary.changes.iter().map(|line| format!("     {line}")))
            .collect_vec()
    };
    timeline.iter().zip(1..).flat_map(lines).collect()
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
        Command::StackMove => "move to another stack and back",
        Command::ExportImport => "export state and import it",
    };
    let named = |verb: &str, all: &BTreeSet<String>| {
        (!all.is_empty()).then(|| format!("{verb} {}", all.iter().join(" and ")))
    };
    let flags = [
        (!step.refresh, "without refresh"),
        (step.with_dependents, "with dependents"),
        (step.flags.run_program, "with --run-program"),
        (step.flags.continue_on_error, "with --continue-on-error"),
        (step.flags.exclude_protected, "with --exclude-protected"),
        (step.flags.update_plan, "bound by --plan"),
        (step.flags.journal, "with state on a service"),
        (step.flags.policy_pack, "with a policy pack that forbids nothing"),
        (step.interrupted, "with Ctrl-C during the first write"),
        (step.killed, "with kill -9 while it waits for the answer of a failing write"),
        (step.before_upgrade, "on the older engine"),
        (step.inspects, "between validate and show"),
        (step.encryption == Some(EncryptionKey::Old), "encrypted with the old key"),
        (step.encryption == Some(EncryptionKey::New), "encrypted with the new key"),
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
            "the provider is upgraded, so that {name} has schema version {} and the attributes {}",
            schema.version,
            fields(&schema.attributes)
        )
    };
    let drift = |drift: &Drift| match drift {
        Drift::Set { resource, attribute, value } => {
            format!("in the cloud, {resource}.{attribute} becomes {value}")
        }
        Drift::Delete { resource } => format!("in the cloud, {resource} is deleted"),
        Drift::Edit { resource } => format!("the settings' `edit` command changes {resource}"),
        Drift::DeleteDeposed { resource } => {
            format!("in the cloud, the deposed objects of {resource} are deleted")
        }
    };
    let fault = |fault: &Fault| {
        let when = if fault.takes_effect { "after taking effect" } else { "with no effect" };
        let Fault { resource, operation, .. } = fault;
        match operation {
            Operation::Register => {
                format!("the program is set to fail when it comes to {resource}")
            }
            _ if operation.is_preparation() => {
                format!("the provider is set to fail each {operation} of {resource}")
            }
            _ => format!("the cloud is set to fail each {operation} of {resource}, {when}"),
        }
    };
    let slow = scenario
        .slow
        .iter()
        .filter(|_| index == 0)
        .map(|name| format!("the cloud is set to be slow to write {name}"));
    itertools::chain!(
        (scenario.json_syntax && index == 0).then(|| "configs are to be in JSON syntax".to_owned()),
        (scenario.rare_addresses && index == 0)
            .then(|| "addresses are to be spelt in their rarer ways".to_owned()),
        (scenario.concurrent && index == 0)
            .then(|| "the program is to register its resources side by side".to_owned()),
        slow,
        step.schemas.iter().map(upgrade),
        step.drift.iter().map(drift),
        step.faults.iter().map(fault)
    )
    .collect()
}

/// The changes to a config's `moved`, `removed` and `output` blocks.
fn other_blocks(old: &Step, new: &Step) -> Vec<String> {
    let lines = |step: &Step| -> BTreeSet<String> {
        let moved = step.moved.iter().map(|one| format!("moved {} to {}", one.from, one.to));
        let removed = step.removed.iter().map(|(name, how)| match how {
            Removal::Forget => format!("removed {name}, to be forgotten"),
            Removal::Destroy => format!("removed {name}, to be destroyed"),
            Removal::Deprovision => format!("removed {name}, to be destroyed after a provisioner"),
            Removal::Disable => format!("{name}, with enabled = false"),
        });
        moved
            .chain(removed)
            .chain(
                step.expressions.iter().map(|(name, value)| format!("expression {name} = {value}")),
            )
            .chain(
                step.mistake
                    .iter()
                    .map(|mistake| format!("a mistake at {}: {mistake}", mistake.block)),
            )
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

/// Describes the scenario's resource types: the schema of each generated type that has attributes,
/// and only the name of a real provider's type, whose author knows its schema.
pub(crate) fn types(scenario: &Scenario) -> Vec<String> {
    let mut made_up = scenario.schemas.clone();
    made_up.retain(|_, schema| schema.origin.is_none() && !schema.attributes.is_empty());
    let declared = scenario.resources().filter(|one| scenario.origin_of(&one.name).is_some());
    let named = declared.map(|one| format!("{} is a {}", one.name, one.kind)).unique();
    schemas(&made_up).into_iter().chain(named).collect()
}

/// One line for each resource type.
pub(crate) fn schemas(schemas: &Schemas) -> Vec<String> {
    let line = |(name, schema): (&String, &crate::scenario::Schema)| {
        let notes = [
            (schema.nested_attributes, ", with nested attributes for blocks"),
            (schema.private_data, ", with its id as private data"),
            (schema.identity, ", with its id as its identity"),
            (schema.leaves_diff, ", whose Diff leaves it to the engine where it can"),
            (schema.deletes_first, ", whose Diff asks for delete-before-replace"),
        ];
        let notes = notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)).join("");
        format!("{name} {}{notes}", fields(&schema.attributes))
    };
    schemas.iter().map(line).collect()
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
    let declared = attribute.declared.iter().map(|one| format!("declared as {one}"));
    let notes =
        notes.into_iter().flatten().map(str::to_owned).chain(default).chain(quirk).chain(declared);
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

fn decisions(changes: &[Change]) -> Vec<String> {
    let decision = |change: &Change| {
        let verb = if change.action == Action::Same {
            "move".to_owned()
        } else {
            change.action.to_string()
        };
        let notes = change
            .deposed
            .then(|| "deposed".to_owned())
            .into_iter()
            .chain(change.shown.iter().flatten().map(ToString::to_string))
            .join(", ");
        if notes.is_empty() {
            format!("{verb} {}", change.name)
        } else {
            format!("{verb} {} ({notes})", change.name)
        }
    };
    changes.iter().filter(|change| change.is_news()).map(decision).collect()
}

impl StepSummary {
    /// What the engine decided, and what reached the cloud.
    pub(crate) fn outcome(&self) -> Vec<String> {
        let parts = [
            ("refresh", self.refresh.join(", ")),
            ("planned", self.plan.join(", ")),
            ("cloud", self.calls.join(", ")),
            ("failure", self.failure.clone().unwrap_or_default()),
        ];
        let said = parts
            .into_iter()
            .filter(|(part, text)| !text.is_empty() || ["planned", "cloud"].contains(part));
        said.map(|(part, text)| {
            format!("{part:9}{}", if text.is_empty() { "nothing" } else { &text })
        })
        .collect()
    }
}

/// All that was seen in each step: the plan with its diff, the cloud's calls, warnings and state.
pub(crate) fn in_full(scenario: &Scenario, trace: &[Record]) -> Vec<String> {
    let mut lines = types(scenario);
    for ((summary, number), record) in timeline(scenario, trace).iter().zip(1..).zip(trace) {
        let said = &record.said;
        let diff = said.plan.iter().flat_map(|change| {
            let sides = change
                .before
                .as_ref()
                .zip(change.after.as_ref())
                .filter(|(old, new)| !old.is_null() && !new.is_null());
            let differences = sides.into_iter().flat_map(|(old, new)| old.differences(new));
            differences.map(|one| {
                format!("diff     {}.{}: {} -> {}", change.name, one.path, one.left, one.right)
            })
        });
        let state = said.state.0.iter().map(|held| {
            let marks = [(held.deposed, " (deposed)"), (held.tainted, " (tainted)")];
            let marks =
                marks.into_iter().filter_map(|(holds, mark)| holds.then_some(mark)).join("");
            format!("state    {}{marks} {}", held.name, held.values)
        });
        let outputs = said.outputs.iter().map(|(name, value)| format!("output   {name} = {value}"));
        let warnings = said.warnings.iter().map(|warning| format!("warning  {warning}"));
        let details = itertools::chain!(
            summary.changes.clone(),
            summary.outcome(),
            diff,
            warnings,
            state,
            outputs
        );
        lines.push(format!("{number}. {}", summary.command));
        lines.extend(details.map(|line| format!("     {line}")));
    }
    lines
}
