//! A config as the Pulumi YAML program that does what ours does, for people to read.

use std::fmt::Write;

use itertools::Itertools;
use serde_json::{Value as Json, json};

use crate::cloud::imported_id;
use crate::engine::type_name;
use crate::plugin::pulumi::{token, urn};
use crate::scenario::{Resource, Step, Value};

pub(crate) fn program(step: &Step) -> String {
    let resources = step.resources.iter().map(resource).join("");
    if resources.is_empty() { resources } else { format!("resources:\n{resources}") }
}

fn resource(resource: &Resource) -> String {
    let kind = token(&type_name("", &resource.kind));
    let mut text = format!("  {}:\n    type: {kind}\n    properties:\n", resource.name);
    for (name, value) in resource.labelled_values().entries() {
        let value = if resource.secrets.contains(name) {
            json!({"fn::secret": expression(value)})
        } else {
            expression(value)
        };
        let _ = writeln!(text, "      {name}: {value}");
    }
    let named = |name: &String| format!("${{{name}}}");
    let options = [
        ("deleteBeforeReplace", json!(!resource.create_before_destroy)),
        ("dependsOn", resource.depends_on.iter().map(named).collect()),
        ("ignoreChanges", json!(resource.ignore_changes)),
        ("replaceOnChanges", json!(resource.replace_on_changes)),
        ("aliases", resource.alias.iter().map(|old| urn(&kind, old)).collect()),
        ("protect", json!(resource.protect)),
        ("retainOnDelete", json!(resource.retain_on_delete)),
        ("deletedWith", json!(resource.deleted_with.as_ref().map(named))),
        ("import", json!(resource.import.then(|| imported_id(resource.label())))),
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
        Value::Reference(to) => format!("${{{to}}}").into(),
        Value::String(text) => literal(text).into(),
        Value::List(items) | Value::Set(items) => items.iter().map(expression).collect(),
        Value::Map(entries) => {
            entries.iter().map(|(key, entry)| (literal(key), expression(entry))).collect()
        }
        scalar => scalar.clone().into(),
    }
}
