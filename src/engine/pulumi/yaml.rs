//! A config as the Pulumi YAML program that does what ours does, for people to read.

use std::fmt::Write;

use itertools::Itertools;
use serde_json::{Value as Json, json};

use crate::cloud::{imported_id, looked_up_id};
use crate::plugin::pulumi::{Names, spell};
use crate::scenario::{Function, Layout, Resource, Role, Scenario, Value, address};

pub(crate) fn program(scenario: &Scenario, index: usize, layout: &Layout) -> String {
    let names = Names { scenario, prefix: "" };
    let resources = layout.instances.iter().map(|one| resource(names, index, one)).join("");
    let outputs = layout
        .outputs
        .iter()
        .map(|(name, value)| format!("  {name}: {}\n", expression(value)))
        .join("");
    let sections = [("resources", resources), ("outputs", outputs)]
        .into_iter()
        .filter(|(_, text)| !text.is_empty());
    sections.map(|(heading, text)| format!("{heading}:\n{text}")).collect()
}

/// What the program calls the resource at an address.
fn variable(address: &str) -> String {
    address.replace(']', "").replace(|letter: char| !letter.is_alphanumeric(), "_")
}

fn resource(names: Names<'_>, index: usize, resource: &Resource) -> String {
    let (scenario, step) = (names.scenario, &names.scenario.steps[index]);
    let mut text =
        format!("  {}:\n    type: {}\n", variable(&resource.name), names.token(&resource.name));
    text.extend(
        (variable(&resource.name) != resource.name)
            .then(|| format!("    name: {}\n", json!(resource.name))),
    );
    if !resource.is_module() {
        let indent = if resource.role == Role::Data {
            let _ = writeln!(
                text,
                "    get:\n      id: {}\n      state:",
                json!(looked_up_id(&resource.name))
            );
            "        "
        } else {
            text += "    properties:\n";
            "      "
        };
        for (name, value) in scenario.inputs(index, resource).entries() {
            let value = if resource.secrets.contains(name) {
                json!({"fn::secret": expression(value)})
            } else {
                expression(value)
            };
            let _ = writeln!(text, "{indent}{name}: {value}");
        }
    }
    let named = |name: &str| format!("${{{}}}", variable(name));
    let awaited = resource
        .depends_on
        .iter()
        .chain(resource.replace_triggered_by.iter().map(|to| &to.resource));
    let options = [
        ("parent", json!(address::ancestors(&resource.name).next().map(named))),
        ("deleteBeforeReplace", json!(!resource.create_before_destroy && resource.is_managed())),
        ("dependsOn", awaited.unique().map(|name| named(name)).collect()),
        ("replaceWith", resource.replaced_with().map(named).collect()),
        ("replacementTrigger", expression(&scenario.trigger(resource))),
        (
            "ignoreChanges",
            resource.ignore_changes.iter().map(|path| spell(path, resource.spelling)).collect(),
        ),
        ("replaceOnChanges", json!(resource.replace_on_changes)),
        ("aliases", step.origins(&resource.name).iter().map(|old| names.urn(old)).collect()),
        ("protect", json!(resource.protect)),
        ("retainOnDelete", json!(resource.retain_on_delete)),
        ("deletedWith", json!(resource.deleted_with.as_deref().map(named))),
        ("import", json!(resource.import.then(|| imported_id(&resource.name)))),
    ];
    let is_set = |value: &Json| ![json!(false), json!([]), Json::Null].contains(value);
    let options = options
        .iter()
        .filter(|(_, value)| is_set(value))
        .map(|(name, value)| format!("      {name}: {value}\n"))
        .join("");
    if options.is_empty() { text } else { format!("{text}    options:\n{options}") }
}

/// JSON is YAML too, and keeps text on one line.
fn expression(value: &Value) -> Json {
    let literal = |text: &str| text.replace('$', "$$");
    match value {
        Value::Reference(to) => format!("${{{}.{}}}", variable(&to.resource), to.attribute).into(),
        Value::Expression(call) => {
            let arguments: Json = call.arguments.iter().map(expression).collect();
            match call.function {
                Function::Sensitive => json!({"fn::secret": arguments[0]}),
                Function::Concat => json!({"fn::join": ["-", arguments]}),
                Function::Join => json!({"fn::join": [",", arguments[0]]}),
                Function::First => json!({"fn::select": [0, arguments]}),
                // YAML has no like of the rest, which another language would do in an `apply`.
                function => json!({format!("apply::{function}"): arguments}),
            }
        }
        Value::String(text) => literal(text).into(),
        Value::List(items) | Value::Set(items) => items.iter().map(expression).collect(),
        Value::Map(entries) => {
            entries.iter().map(|(key, entry)| (literal(key), expression(entry))).collect()
        }
        scalar => scalar.clone().into(),
    }
}
