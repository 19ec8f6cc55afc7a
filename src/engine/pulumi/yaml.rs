//! Prints a config as the equivalent Pulumi YAML program, for people to read.

use itertools::Itertools;
use serde_json::{Value as Json, json};

use crate::cloud::{import_id, looked_up_id};
use crate::plugin::pulumi::{Names, REGION, spell};
use crate::scenario::{Function, Resource, Role, Value};
use yaml_rust2::{Yaml, YamlEmitter};

pub(crate) fn program(names: Names<'_>) -> String {
    let layout = names.layout;
    let resources = layout.instances.iter().map(|one| (variable(&one.name), resource(names, one)));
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

fn resource(names: Names<'_>, resource: &Resource) -> Yaml {
    let Names { scenario, index, layout, .. } = names;
    let written = layout.block(&scenario.steps[index], &resource.name).unwrap_or(resource);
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
        Role::Provider if !resource.region.is_null() => {
            ("properties", json!({REGION: expression(&resource.region)}))
        }
        _ => ("properties", Json::Null),
    };
    let named = |name: &str| format!("${{{}}}", variable(name));
    let awaited = resource
        .depends_on
        .iter()
        .chain(resource.replace_triggered_by.iter().map(|to| &to.resource));
    let options = [
        ("parent", json!(Some(resource.parent_or_module()).filter(|it| !it.is_empty()).map(named))),
        (
            "provider",
            json!(resource.served_by.as_deref().filter(|_| written.served_by.is_some()).map(named)),
        ),
        (
            "version",
            json!(
                (resource.provider_version > 0)
                    .then(|| format!("{}.0.0", resource.provider_version))
            ),
        ),
        (
            "customTimeouts",
            json!(
                resource.timeouts.then(|| json!({"create": "5m", "update": "6m", "delete": "7m"}))
            ),
        ),
        (
            "deleteBeforeReplace",
            json!(
                !resource.create_before_destroy
                    && matches!(resource.role, Role::Managed | Role::Provider)
            ),
        ),
        ("dependsOn", awaited.unique().map(|name| named(name)).collect()),
        ("replaceWith", resource.replaced_with().map(named).collect()),
        ("replacementTrigger", expression(&scenario.trigger(resource))),
        (
            "ignoreChanges",
            resource.ignore_changes.iter().map(|path| spell(path, resource.spelling)).collect(),
        ),
        ("replaceOnChanges", json!(resource.replace_on_changes)),
        ("aliases", json!(names.aliases(&resource.name))),
        ("protect", json!(written.protect)),
        ("retainOnDelete", json!(written.retain_on_delete)),
        (
            "deletedWith",
            json!(
                resource
                    .deleted_with
                    .as_deref()
                    .filter(|_| written.deleted_with.is_some())
                    .map(named)
            ),
        ),
        ("import", json!(resource.import.then(|| import_id(resource)))),
    ];
    let is_set = |value: &Json| ![json!(false), json!([]), Json::Null].contains(value);
    let options = options
        .into_iter()
        .filter(|(name, value)| {
            is_set(value)
                || (resource.overrides_parent && ["protect", "retainOnDelete"].contains(name))
        })
        .map(|(name, value)| (name, tree(value)));
    let name = Some(names.name(&resource.name)).filter(|name| variable(&resource.name) != *name);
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

/// What the program does that Pulumi YAML cannot say.
pub(crate) fn remarks(names: Names<'_>) -> Vec<String> {
    let of_block = |own: &Resource| {
        let habits = [
            (own.hooks, "has a hook before and after each write"),
            (own.transformed, "gets its options from a transform"),
            (own.output_values, "sends its references as output values"),
        ];
        habits.map(|(holds, words)| holds.then(|| format!("in the program, {} {words}", own.name)))
    };
    names.scenario.steps[names.index].resources.iter().flat_map(of_block).flatten().collect()
}
