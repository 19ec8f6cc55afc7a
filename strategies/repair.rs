//! Ties up the loose ends that an edit leaves, so that each edit need do only its own part.

use std::collections::BTreeSet;

use crate::scenario::{
    Drift, ID, Mode, Path, Reference, Resource, Scenario, Schemas, Step, Type, Value,
};

pub(super) fn scenario(scenario: &mut Scenario) {
    let before = scenario.clone();
    for (index, current) in scenario.steps.iter_mut().enumerate() {
        let schemas = before.schemas_at(index);
        step(current, &schemas);
        current.drift.retain(|drift| {
            let schema = before.kind_of(drift.resource()).and_then(|kind| schemas.get(kind));
            schema.is_some_and(|schema| match drift {
                Drift::Set { attribute, .. } => schema.attributes.contains_key(attribute),
                _ => true,
            })
        });
        let previous =
            index.checked_sub(1).map_or(before.schemas.clone(), |at| before.schemas_at(at));
        current.schemas.retain(|kind, schema| previous.get(kind) != Some(schema));
    }
    drop_unused_schemas(scenario);
}

pub(super) fn drop_unused_schemas(scenario: &mut Scenario) {
    let used: BTreeSet<String> =
        scenario.resources().map(|resource| resource.kind.clone()).collect();
    let changes = scenario.steps.iter_mut().map(|step| &mut step.schemas);
    changes
        .chain([&mut scenario.schemas])
        .for_each(|schemas| schemas.retain(|kind, _| used.contains(kind)));
}

pub(super) fn step(step: &mut Step, schemas: &Schemas) {
    let names: BTreeSet<String> =
        step.resources.iter().map(|resource| resource.name.clone()).collect();
    for named in [&mut step.replace, &mut step.targets] {
        named.retain(|name| step.command.plans_config() && names.contains(name));
    }
    let may_import = step.command.applies() && step.replace.is_empty() && step.targets.is_empty();
    for position in 0..step.resources.len() {
        let (earlier, rest) = step.resources.split_at_mut(position);
        resource(&mut rest[0], earlier, schemas);
        rest[0].import &= may_import && rest[0].values.references().next().is_none();
    }
}

fn resource(resource: &mut Resource, earlier: &[Resource], schemas: &Schemas) {
    let find = |name: &str| earlier.iter().find(|other| other.name == name);
    let fields = schemas.get(&resource.kind).cloned().unwrap_or_default().attributes;
    let settable =
        |name: &String| fields.get(name).is_some_and(|found| found.mode != Mode::Computed);
    resource.depends_on.retain(|name| find(name).is_some());
    resource.deleted_with.take_if(|name| find(name).is_none());
    resource.replace_on_changes.retain(settable);
    resource.secrets.retain(settable);
    let block = Type::Block(fields.clone());
    resource.ignore_changes.retain(|path| block.can_ignore(path));
    let stands = |(kind, to): (&Type, &Reference)| {
        let Some(source) = find(&to.resource).and_then(|source| schemas.get(&source.kind)) else {
            return false;
        };
        let attribute =
            source.attributes.get(&to.attribute).filter(|found| found.can_be_referred_to());
        attribute.map_or(to.attribute == ID && *kind == Type::String, |found| found.kind == *kind)
    };
    resource.values = literal(&block, &resource.values, &stands);
}

/// `values`, with a literal in place of each reference that `keep` does not want.
pub(super) fn literal(
    block: &Type,
    values: &Value,
    keep: &dyn Fn((&Type, &Reference)) -> bool,
) -> Value {
    let mut repaired = values.clone();
    for path in values.paths() {
        if let (Some(Value::Reference(to)), Some(kind)) = (values.get(&path), block.at(&path))
            && !keep((kind, to))
        {
            put(&mut repaired, &path, plain(kind));
        }
    }
    repaired
}

pub(super) fn put(values: &mut Value, path: &Path, value: Value) {
    if let Some(place) = values.get_mut(path) {
        *place = value;
    }
}

/// The least remarkable value of a type.
pub(super) fn plain(kind: &Type) -> Value {
    match kind {
        Type::String => "x".into(),
        Type::Number => 1.into(),
        Type::Bool => Value::Bool(true),
        other => other.zero(),
    }
}

/// Renames a resource and every mention of it in the config and the options.
pub(super) fn rename(step: &mut Step, old: &str, new: &str) {
    let renamed = |name: &String| if name == old { new.to_owned() } else { name.clone() };
    step.replace = step.replace.iter().map(renamed).collect();
    step.targets = step.targets.iter().map(renamed).collect();
    for resource in &mut step.resources {
        resource.name = renamed(&resource.name);
        resource.depends_on = resource.depends_on.iter().map(renamed).collect();
        resource.deleted_with = resource.deleted_with.as_ref().map(renamed);
        resource.values = resource.values.replace(&mut |part| match part {
            Value::Reference(to) => {
                Some(Value::Reference(Reference { resource: renamed(&to.resource), ..to.clone() }))
            }
            _ => None,
        });
    }
}
