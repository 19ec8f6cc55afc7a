//! Smaller and plainer values, in configs, drift and defaults.

use itertools::Itertools;

use super::{Edits, Grain};
use crate::scenario::{Drift, Fields, Path, Scenario, Segment, Value, block_of};
use crate::strategies::repair;

pub(super) fn propose(scenario: &Scenario, edits: &mut Edits) {
    for (index, step) in scenario.steps.iter().enumerate() {
        for resource in &step.resources {
            let everywhere = (resource.name.as_str(), None);
            let here = (resource.name.as_str(), Some(index));
            let model = resource.values.clone();
            edits.of_resource(Grain::Coarse, everywhere, &format!("values {index}"), move |r| {
                r.values = model.clone()
            });
            // Later elements first, so that removing one does not renumber the next.
            for path in resource.values.paths().into_iter().rev() {
                let value = resource.values.get(&path).cloned().unwrap_or_default();
                let (at, model) = (path.clone(), value.clone());
                edits.of_resource(Grain::Fine, everywhere, &format!("{path} {index}"), move |r| {
                    set(&mut r.values, &at, &model)
                });
                let at = path.clone();
                edits.of_resource(Grain::Fine, here, &format!("no {path}"), move |r| {
                    drop(r.values.remove(&at))
                });
                let (at, name) = (path.clone(), resource.name.clone());
                edits.add(Grain::Medium, format!("no {path} of {name}"), move |scenario| {
                    rewrite(scenario, &|owner, values| {
                        drop((owner == name).then(|| values.remove(&at)))
                    });
                });
                for neighbour in [index.wrapping_sub(1), index + 1]
                    .into_iter()
                    .filter(|_| value.as_str().is_some())
                {
                    let there = scenario
                        .steps
                        .get(neighbour)
                        .and_then(|step| step.resource(&resource.name));
                    if there.is_some_and(|there| there.values.get(&path).is_none_or(Value::is_null))
                    {
                        let at = path.clone();
                        let other = Value::from(if value == "y".into() { "z" } else { "y" });
                        let there = (resource.name.as_str(), Some(neighbour));
                        edits.of_resource(
                            Grain::Fine,
                            there,
                            &format!("change {path}"),
                            move |r| set(&mut r.values, &at, &other),
                        );
                    }
                }
                if let Value::Reference(to) = value {
                    let block =
                        block_of(&scenario.schemas_at(scenario.steps.len()), &resource.kind);
                    edits.of_resource(
                        Grain::Medium,
                        everywhere,
                        &format!("wait for {to}"),
                        move |r| {
                            if r.values.references().contains(&to) {
                                r.depends_on.insert(to.resource.clone());
                                r.values = repair::literal(&block, &r.values, &|other| {
                                    *other != Value::Reference(to.clone())
                                });
                            }
                        },
                    );
                }
            }
        }
        for (position, drift) in step.drift.iter().enumerate() {
            let Drift::Set { value, .. } = drift else { continue };
            for path in value.paths().into_iter().rev() {
                let what = format!("no {path} in drift {position}");
                edits.of_steps(Grain::Fine, Some(index), &what, move |step| {
                    if let Some(Drift::Set { value, .. }) = step.drift.get_mut(position) {
                        value.remove(&path);
                    }
                });
            }
        }
    }
    edits.add(Grain::Medium, "wait for everything".into(), |scenario| {
        let schemas = scenario.schemas_at(scenario.steps.len());
        for resource in scenario.resources_mut() {
            resource.depends_on = resource.dependencies().into_iter().map(str::to_owned).collect();
            let block = block_of(&schemas, &resource.kind);
            resource.values = repair::literal(&block, &resource.values, &|_| false);
        }
    });
    plainer_literals(scenario, edits);
}

fn set(values: &mut Value, path: &Path, value: &Value) {
    match path.split_last() {
        Some((parent, Segment::Key(name))) => {
            values.get_mut(&parent).into_iter().for_each(|map| map.insert(name, value.clone()))
        }
        _ => repair::put(values, path, value.clone()),
    }
}

/// Edits the values of every resource and of every drift, given the resource's name.
pub(super) fn rewrite(scenario: &mut Scenario, edit: &dyn Fn(&str, &mut Value)) {
    for step in &mut scenario.steps {
        step.resources.iter_mut().for_each(|resource| edit(&resource.name, &mut resource.values));
        for drift in &mut step.drift {
            if let Drift::Set { resource, attribute, value } = drift {
                let mut values = Value::map([(attribute.as_str(), std::mem::take(value))]);
                edit(&crate::scenario::address::declared(resource), &mut values);
                *value = values.field(attribute).clone();
            }
        }
    }
}

/// Swaps a literal or a map key for a plain one, everywhere at once, so equal values stay equal.
fn plainer_literals(scenario: &Scenario, edits: &mut Edits) {
    let defaults = scenario
        .all_schemas()
        .flat_map(|(_, schema)| schema.all_attributes())
        .map(|(_, a)| &a.default);
    let drifted =
        scenario.steps.iter().flat_map(|step| &step.drift).filter_map(|drift| match drift {
            Drift::Set { value, .. } => Some(value),
            _ => None,
        });
    let configured =
        scenario.resources().flat_map(|resource| resource.values.entries()).map(|(_, value)| value);
    let parts: Vec<&Value> = configured
        .chain(scenario.steps.iter().flat_map(|step| step.outputs.values()))
        .chain(drifted)
        .chain(defaults)
        .flat_map(Value::parts)
        .unique()
        .collect();
    for old in parts.iter().filter(|old| old.as_str().is_none_or(|text| !is_plain(text))) {
        let plain: Vec<Value> = match old {
            Value::String(_) => {
                "xyzuvw".chars().map(|letter| Value::String(letter.into())).collect()
            }
            Value::Number(_) => (1..=6).map(Value::from).collect(),
            Value::Bool(false) => vec![Value::Bool(true)],
            Value::List(items) if items.is_empty() => vec![Value::List(vec!["x".into()])],
            Value::Map(entries) if entries.is_empty() => vec![Value::map([("k", "x".into())])],
            _ => Vec::new(),
        };
        if let Some(new) = plain.iter().find(|new| !parts.contains(new)).or(plain.first()).cloned()
        {
            let old = (*old).clone();
            swap_everywhere(edits, format!("{new} for {old}"), move |part| {
                (*part == old).then(|| new.clone())
            });
        }
    }
    let keys: Vec<&String> =
        parts.iter().flat_map(|part| part.entries()).map(|(key, _)| key).unique().collect();
    let mut free =
        ["k", "m", "n", "j", "h"].into_iter().filter(|key| !keys.iter().any(|used| used == key));
    for old in keys.iter().filter(|key| !key.chars().all(|letter| letter.is_ascii_lowercase())) {
        let (old, Some(new)) = ((*old).clone(), free.next()) else { break };
        edits.add(Grain::Medium, format!("key for {old}"), move |scenario| {
            let quoted = |key: &str| serde_json::Value::from(key).to_string();
            let in_path =
                |key: &str| quoted(&format!("[{}]", quoted(key))).trim_matches('"').to_owned();
            let stored = if old.starts_with('$') { format!("${old}") } else { old.clone() };
            let json = scenario.to_json().replace(&in_path(&old), &format!(".{new}"));
            let json = json.replace(&format!("{}:", quoted(&stored)), &format!("{}:", quoted(new)));
            serde_json::from_str(&json).into_iter().for_each(|renamed| *scenario = renamed);
        });
    }
}

fn is_plain(text: &str) -> bool {
    text.len() == 1 && text.chars().all(|letter| letter.is_ascii_lowercase())
}

fn swap_everywhere(
    edits: &mut Edits,
    label: String,
    swap: impl Fn(&Value) -> Option<Value> + 'static,
) {
    fn in_defaults(fields: &mut Fields, swap: &dyn Fn(&Value) -> Option<Value>) {
        for attribute in fields.values_mut() {
            attribute.default = attribute.default.replace(&mut |part| swap(part));
            attribute
                .kind
                .inner_fields_mut()
                .into_iter()
                .for_each(|inner| in_defaults(inner, swap));
        }
    }
    edits.add(Grain::Medium, label, move |scenario| {
        rewrite(scenario, &|_, values| {
            *values = Value::map(
                values.entries().map(|(name, value)| (name, value.replace(&mut |part| swap(part)))),
            );
        });
        for output in scenario.steps.iter_mut().flat_map(|step| step.outputs.values_mut()) {
            *output = output.replace(&mut |part| swap(part));
        }
        scenario
            .all_schemas_mut()
            .for_each(|(_, schema)| in_defaults(&mut schema.attributes, &swap));
    });
}
