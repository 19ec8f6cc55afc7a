//! Replaces whatever made a resource change with the simplest edit of a single attribute.
//!
//! Drift, a reference, a new default and an edit deep in a block are all ways to need an update.
//! A bug that only needs an update would otherwise get a fingerprint for each of them.

use super::{Edits, Grain};
use crate::scenario::{Attribute, Path, Scenario, Schema, Type, Value};
use crate::strategies::schema;

pub(super) fn propose(scenario: &Scenario, edits: &mut Edits) {
    let names = super::resources::names(scenario);
    let has_values = scenario.all_schemas().any(|(_, schema)| !schema.attributes.is_empty());
    if names.len() > 2 || scenario.steps.len() > 5 || !has_values {
        return;
    }
    let text = || Box::new(Type::String);
    let kinds =
        [Type::String, Type::Number, Type::List(text()), Type::Map(text()), Type::Set(text())];
    for (name, index, kind) in itertools::iproduct!(names, 1..scenario.steps.len(), kinds) {
        let second = [Some(value(&kind, 1)), None, Some(kind.zero())];
        let changes = second
            .into_iter()
            .map(|new| [Some(value(&kind, 0)), new])
            .chain([[Some(kind.zero()), Some(kind.zero())], [None, None]]);
        for values in changes {
            let (name, kind) = (name.clone(), kind.clone());
            edits.add(
                Grain::Stock,
                format!("only {name}, with {values:?} in step {index}"),
                move |scenario| {
                    replace(scenario, &name, &kind, index, &values);
                },
            );
        }
    }
}

fn value(kind: &Type, which: usize) -> Value {
    match kind {
        Type::String => ["x", "y"][which].into(),
        Type::Number => [1, 2][which].into(),
        Type::Map(of) => Value::map([("k", value(of, which))]),
        _ => Value::List(vec![value(&Type::String, which)]),
    }
}

/// Leaves one resource with one attribute, which has the second of `values` from step `index` on.
fn replace(
    scenario: &mut Scenario,
    label: &str,
    kind: &Type,
    index: usize,
    values: &[Option<Value>; 2],
) {
    let name = schema::names(kind)[0];
    let plain = Schema {
        attributes: [(name.to_owned(), Attribute::of(kind.clone()))].into(),
        ..Schema::default()
    };
    scenario.all_schemas_mut().for_each(|(_, schema)| schema.clone_from(&plain));
    for (at, step) in scenario.steps.iter_mut().enumerate() {
        step.drift.clear();
        step.resources.retain(|resource| resource.name == label);
        for resource in &mut step.resources {
            resource.values =
                Value::map(values[usize::from(at >= index)].clone().map(|value| (name, value)));
            resource.ignore_changes =
                resource.ignore_changes.iter().map(|_| Path::attribute(name)).collect();
        }
    }
}
