//! Prints a config as the equivalent Pulumi YAML program, for people to read.

use itertools::Itertools;
use serde_json::{Value as Json, json};

use crate::cloud::{imported_id, looked_up_id};
use crate::plugin::pulumi::{Names, spell};
use crate::scenario::{Function, Layout, Resource, Role, Scenario, Value, address};
use yaml_rust2::{Yaml, YamlEmitter};

pub(crate) fn program(scenario: &Scenario, index: usize, layout: &Layout) -> String {
    let names = Names { scenario, prefix: "" };
    let resources =
        layout.instances.iter().map(|one| (variable(&one.name), resource(names, index, one)));
    let outputs = layout.outputs.iter().map(|(name, value)| (name.clone(), expression(value)));
    let program =
        mapping([("resources", mapping(resources)), ("outputs", tree(outputs.collect()))]);
    let mut text = String::new();
    // Writing to a string cannot fail.
    let _ = YamlEmitter::new(&mut text).dump(&program);
    text.lines().skip(1).filter(|line| *line != "{}").map(|line| format!("{line}\n")).collect()
}

/// A YAML mapping in the order given, without entries that are null or empty mappings.
fn mapping(entries: impl IntoIterator<Item = (impl ToString, Yaml)>) -> Yaml {
    let said = entries
        .into_iter()
        .filter(|(_, value)| !value.is_null() && value.as_hash().is_none_or(|own| !own.is_empty()));
    Yaml::Hash(said.map(|(key, value)| (Yaml::String(key.to_string()), value)).collect())
}

fn tree(json: Json) -> Yaml {
    match json {
        Json::Null => Yaml::Null,
        Json::Bool(flag) => Yaml::Boolean(flag),
        // This keeps every digit.
        Json::Number(number) => Yaml::Real(number.to_string()),
        Json::String(text) => Yaml::String(text),
        Json::Array(items) => Yaml::Array(items.into_iter().map(tree).collect()),
        Json::Object(entries) => Yaml::Hash(
            entries.into_iter().map(|(key, value)| (Yaml::String(key), tree(value))).collect(),
        ),
    }
}

/// What the program calls the resource at an address.
fn variable(address: &str) -> String {
    address.replace(']', "").replace(|letter: char| !letter.is_alphanumeric(), "_")
}

fn resource(names: Names<'_>, index: usize, resource: &Resource) -> Yaml {
    let (scenario, step) = (names.scenario, &names.scenario.steps[index]);
    let input = |(name, value): (&String, &Value)| {
        let is_secret = resource.secrets.contains(name);
        (
            name.clone(),
            if is_secret { json!({"fn::secret": expression(value)}) } else { expression(value) },
        )
    };
    let inputs = || scenario.inputs(index, resource).entries().map(input).collect::<Json>();
    let body = match resource.role {
        Role::Managed => ("properties", inputs()),
        Role::Data => ("get", json!({"id": looked_up_id(&resource.name), "state": inputs()})),
        _ => ("properties", Json::Null),
    };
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
        .into_iter()
        .filter(|(_, value)| is_set(value))
        .map(|(name, value)| (name, tree(value)));
    let name = Some(&resource.name).filter(|name| variable(name) != **name);
    let head = [("type", json!(names.token(&resource.name))), ("name", json!(name)), body];
    mapping(
        head.map(|(key, value)| (key, tree(value)))
            .into_iter()
            .chain([("options", mapping(options))]),
    )
}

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
                // Pulumi YAML has no equivalent of the others. Other languages would use `apply`.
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
