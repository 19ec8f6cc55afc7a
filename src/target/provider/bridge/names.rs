//! Maps attributes between Terraform and the bridge, which writes names in camel case, pluralises
//! some, and turns a list of at most one element into that element.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::scenario::{Attribute, Fields, ID, Path, Reference, Scenario, Type, Value};

/// How alike two names must be to be paired: `policy` and `policies` come to 0.89.
const MIN_LIKENESS: f64 = 0.85;

/// The Pulumi property of each attribute, keyed by the attribute's Terraform name.
#[derive(Debug, Default)]
pub(super) struct Names(BTreeMap<String, Property>);

#[derive(Debug)]
struct Property {
    name: String,
    kind: Type,
    is_array: bool,
    inner: Names,
}

impl Names {
    /// `package` is the bridge's schema.
    pub(super) fn of_resource(fields: &Fields, package: &Json, token: &str) -> Self {
        let mut names = Self::of(fields, &package["resources"][token], package, &[ID]);
        let id = Property {
            name: ID.into(),
            kind: Type::String,
            is_array: false,
            inner: Self::default(),
        };
        names.0.extend(fields.contains_key(ID).then(|| (ID.to_owned(), id)));
        names
    }

    /// Matches attributes to Pulumi properties by similarity of name, the most similar pairs first.
    fn of(fields: &Fields, object: &Json, package: &Json, except: &[&str]) -> Self {
        let plain = |name: &str| name.replace('_', "").to_lowercase();
        let properties = object["properties"].as_object().into_iter().flatten();
        let ours = fields.iter().filter(|(name, _)| !except.contains(&name.as_str()));
        let mut pairs: Vec<_> = itertools::iproduct!(ours, properties.collect::<Vec<_>>())
            .map(|(ours, theirs)| {
                (strsim::jaro_winkler(&plain(ours.0), &plain(theirs.0)), ours, theirs)
            })
            .collect();
        pairs.retain(|(likeness, ..)| *likeness >= MIN_LIKENESS);
        pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut names = Self::default();
        for (_, (own, attribute), (name, spec)) in pairs {
            if names.0.contains_key(own) || names.0.values().any(|taken| taken.name == *name) {
                continue;
            }
            let inner = attribute
                .kind
                .inner_fields()
                .map(|fields| Self::of(fields, object_in(spec, package), package, &[]));
            let (name, kind) = (name.clone(), attribute.kind.clone());
            let property = Property {
                name,
                kind,
                is_array: spec["type"] == "array",
                inner: inner.unwrap_or_default(),
            };
            names.0.insert(own.clone(), property);
        }
        names
    }

    /// An attribute that `values` sets, and that has no name in the bridge's schema.
    pub(super) fn unpaired<'a>(&self, values: &'a Value) -> Option<&'a str> {
        values.entries().filter(|(_, value)| !value.is_null()).find_map(|(own, value)| {
            let Some(property) = self.0.get(own) else { return Some(own.as_str()) };
            let objects = match property.kind {
                _ if property.kind.inner_fields().is_none() => Vec::new(),
                Type::Object(_) | Type::Block(_) => vec![value],
                _ => value.items().iter().chain(value.entries().map(|(_, entry)| entry)).collect(),
            };
            objects.into_iter().find_map(|object| property.inner.unpaired(object))
        })
    }

    fn outward(&self, values: &Value) -> Value {
        Value::map(self.0.iter().filter(|(own, _)| !values.field(own).is_null()).map(
            |(own, property)| {
                let value = each_object(&property.kind, values.field(own), &|object| {
                    property.inner.outward(object)
                });
                let value = match (value, property.is_array) {
                    (object @ Value::Map(_), true) => Value::List(vec![object]),
                    (Value::List(items), false) if property.kind != Type::Dynamic => {
                        items.into_iter().next().unwrap_or_default()
                    }
                    (value, _) => value,
                };
                (&property.name, value)
            },
        ))
    }

    pub(super) fn inward(&self, values: &Value) -> Value {
        Value::map(self.0.iter().map(|(own, property)| {
            let value = match (values.field(&property.name).clone(), &property.kind) {
                (object @ Value::Map(_), Type::List(_) | Type::Set(_)) => Value::List(vec![object]),
                (Value::List(items), Type::Block(_)) => {
                    items.into_iter().next().unwrap_or_default()
                }
                (value, _) => value,
            };
            (own, each_object(&property.kind, &value, &|object| property.inner.inward(object)))
        }))
    }

    /// The top-level Terraform attribute that a Pulumi property path starts in.
    pub(super) fn attribute_of(&self, path: &Path) -> Option<Path> {
        let (own, _) =
            self.0.iter().find(|(_, property)| Some(property.name.as_str()) == path.root())?;
        Some(Path::attribute(own))
    }

    fn property<'a>(&'a self, own: &'a str) -> &'a str {
        self.0.get(own).map_or(own, |property| &property.name)
    }
}

/// The object type that a property is, or holds.
fn object_in<'a>(spec: &'a Json, package: &'a Json) -> &'a Json {
    match (spec["$ref"].as_str(), spec.get("items").or(spec.get("additionalProperties"))) {
        (Some(token), _) => {
            &package["types"][token.trim_start_matches("#/types/").replace("%2F", "/")]
        }
        (None, Some(element)) => object_in(element, package),
        (None, None) => spec,
    }
}

fn each_object(kind: &Type, value: &Value, edit: &dyn Fn(&Value) -> Value) -> Value {
    match (kind, value) {
        (Type::Object(_) | Type::Block(_), Value::Map(_)) => edit(value),
        (Type::Map(of), Value::Map(entries)) => {
            Value::map(entries.iter().map(|(key, entry)| (key, each_object(of, entry, edit))))
        }
        (Type::List(of) | Type::Set(of), Value::List(items) | Value::Set(items)) => {
            Value::List(items.iter().map(|item| each_object(of, item, edit)).collect())
        }
        _ => value.clone(),
    }
}

/// The scenario with the bridge's names. Every attribute becomes dynamic, so that no value is
/// converted on the way.
pub(super) fn translate(scenario: &Scenario, names: &BTreeMap<String, Names>) -> Scenario {
    let (mut bridged, none) = (scenario.clone(), Names::default());
    let names_of = |kind: &str| names.get(kind).unwrap_or(&none);
    for (kind, schema) in &mut bridged.schemas {
        let loose = |(own, attribute): (&String, &Attribute)| {
            (
                names_of(kind).property(own).to_owned(),
                Attribute { mode: attribute.mode, ..Attribute::of(Type::Dynamic) },
            )
        };
        schema.attributes = schema.attributes.iter().map(loose).collect();
    }
    for resource in bridged.resources_mut() {
        let own = names_of(&resource.kind);
        resource.values = own.outward(&resource.values).replace(&mut |part| {
            let Value::Reference(to) = part else { return None };
            let attribute = names_of(scenario.kind_of(&to.resource)?).property(&to.attribute);
            Some(Value::Reference(Reference::to(&to.resource, attribute)))
        });
        let roots = resource.ignore_changes.iter().map(|path| {
            path.root().map_or(path.clone(), |root| Path::attribute(own.property(root)))
        });
        resource.ignore_changes = roots.collect();
    }
    bridged
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::scenario::value::tests::value;

    #[test]
    fn values_go_out_by_the_bridges_names_and_come_back() {
        let block = json!({"list": {"block": {"with_grant": {"type": "bool"}}}});
        let fields = json!({"policy": {"type": block}, "policy_id": {"type": {"map": "string"}}, "only": {"type": block}});
        let package = json!({
            "resources": {"t": {"properties": {
                "policies": {"type": "array", "items": {"$ref": "#/types/a%2Fb"}},
                "policyId": {"type": "object"},
                "only": {"$ref": "#/types/a%2Fb"},
            }}},
            "types": {"a/b": {"properties": {"withGrant": {}}}},
        });
        let names = Names::of_resource(&serde_json::from_value(fields).unwrap(), &package, "t");
        let ours = value(
            json!({"policy": [{"with_grant": true}], "policy_id": {"a_b": "x"}, "only": [{"with_grant": false}]}),
        );
        let theirs = value(
            json!({"policies": [{"withGrant": true}], "policyId": {"a_b": "x"}, "only": {"withGrant": false}}),
        );
        assert_eq!(names.outward(&ours), theirs);
        assert_eq!(names.inward(&theirs), ours);
    }
}
