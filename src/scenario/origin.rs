//! Resource types that belong to a real provider, and what is known of how they behave.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Resource, Scenario, Schema, Type, Value, is_default};

/// The prefix of every generated name. Each run of a scenario replaces it with a unique prefix.
pub(crate) const STEM: &str = "samestate";

/// Where a resource type comes from. Such a type has only the attributes that it lists.
#[serde_with::apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Origin {
    /// The provider, as `--provider` names it.
    #[serde_with(skip_apply)]
    pub(crate) provider: String,
    /// The id that imports an object, with `${attribute}` for each of its parts.
    pub(crate) import_id: Option<String>,
    /// It is built on SDKv2, which reads null as `""`, `0`, `false` or empty.
    pub(crate) has_no_null: bool,
    /// It has an object outside state, which can be deleted behind the engine's back.
    pub(crate) is_tangible: bool,
    /// The settings have an `observe` for it.
    pub(crate) is_observed: bool,
    /// The settings have an `edit` for it.
    pub(crate) is_edited: bool,
    /// How its real object is looked at where there is no `observe`.
    pub(crate) view: Option<View>,
    /// The attributes that an import by identity must give.
    pub(crate) identity: BTreeSet<String>,
    /// What the provider itself fills in for an optional attribute that is not computed.
    pub(crate) defaults: BTreeMap<String, String>,
    /// The optional attributes of the smallest config that was created.
    pub(crate) essential: BTreeSet<String>,
    /// Attributes, and keys of an observation, that differ between two creates of one config.
    pub(crate) random: BTreeSet<String>,
    /// Those that may change by themselves.
    pub(crate) volatile: BTreeSet<String>,
    /// Attributes that an import cannot read.
    pub(crate) invisible_to_import: BTreeSet<String>,
    /// Attributes that shrinking must leave alone.
    pub(crate) pinned: BTreeSet<String>,
}

/// A way to see a real object without trusting the engine's state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum View {
    /// The files that its attributes name.
    Files,
    /// A new import.
    Import,
    /// The data source of the same name.
    DataSource,
    /// There is no other way, or no object outside state.
    State,
}

impl Scenario {
    /// The real provider that the scenario is written for, if any.
    pub(crate) fn provider(&self) -> Option<&str> {
        let tested = self.tested().and_then(|own| self.schemas.get(&own.kind));
        tested
            .into_iter()
            .chain(self.schemas.values())
            .find_map(|schema| Some(schema.origin.as_ref()?.provider.as_str()))
    }

    pub(crate) fn origin_of(&self, address: &str) -> Option<&Origin> {
        self.schemas.get(self.kind_of(address)?)?.origin.as_ref()
    }

    /// The most objects that exist at once.
    pub(crate) fn most_objects(&self) -> usize {
        let objects = |own: &Resource| 1 + usize::from(own.create_before_destroy);
        let each = self.steps.iter().map(|step| step.resources.iter().map(objects).sum());
        each.max().unwrap_or(0)
    }

    /// The resource under test in a real provider's scenario. The resources before it are only its
    /// prerequisites.
    pub(crate) fn tested(&self) -> Option<&Resource> {
        self.steps.iter().find_map(|step| step.resources.last())
    }
}

impl Value {
    /// Whether it is zero, empty or negative, by which APIs mostly mean that there is no value.
    pub(crate) fn means_none(&self) -> bool {
        self.is_zero() || matches!(self, Self::Number(number) if *number < 0)
    }
}

impl Schema {
    /// Every scalar and reference in a resource's values, with its attribute's dotted name.
    pub(crate) fn leaves(&self, values: &Value) -> Vec<(String, Value)> {
        fn collect(at: &str, kind: &Type, value: &Value, found: &mut Vec<(String, Value)>) {
            match (kind.fields(), value) {
                (Some(fields), Value::Map(_)) => fields.iter().for_each(|(name, own)| {
                    collect(&format!("{at}.{name}"), &own.kind, value.field(name), found)
                }),
                (_, Value::List(_) | Value::Set(_) | Value::Map(_)) => {
                    let of = kind.element().unwrap_or(kind);
                    value.children().into_iter().for_each(|(_, item)| collect(at, of, item, found));
                }
                (_, Value::Null) => {}
                _ => found.push((at.to_owned(), value.clone())),
            }
        }
        let mut found = Vec::new();
        self.attributes
            .iter()
            .for_each(|(name, own)| collect(name, &own.kind, values.field(name), &mut found));
        found.into_iter().unique().collect()
    }
}

/// The name of a second block that imports the object of `name`, in a plan that is never applied.
pub(crate) fn importer_of(name: &str) -> String {
    format!("{name}_imported")
}

/// The id under which a trace has what the type's data source read of the object of `name`.
pub(crate) fn data_source_of(name: &str) -> String {
    format!("data.{name}")
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Piece<'a> {
    Text(&'a str),
    /// What stood between `${` and `}`.
    Name(&'a str),
}

pub(crate) fn pieces(mut template: &str) -> Vec<Piece<'_>> {
    let mut found = Vec::new();
    while let Some((text, (name, rest))) =
        template.split_once("${").and_then(|(text, rest)| Some((text, rest.split_once('}')?)))
    {
        found.extend([Piece::Text(text), Piece::Name(name)]);
        template = rest;
    }
    found.push(Piece::Text(template));
    found.retain(|piece| *piece != Piece::Text(""));
    found
}

pub(crate) fn names_in(template: &str) -> impl Iterator<Item = &str> {
    pieces(template).into_iter().filter_map(|piece| match piece {
        Piece::Name(name) => Some(name),
        Piece::Text(_) => None,
    })
}

/// Replaces each `${name}` in `template` with that attribute. `None` if `values` lacks one.
pub(crate) fn fill(template: &str, values: &Value) -> Option<String> {
    let spell = |piece| match piece {
        Piece::Text(text) => Some(text.to_owned()),
        Piece::Name(name) => match values.field(name) {
            Value::String(text) => Some(text.clone()),
            plain @ (Value::Number(_) | Value::Bool(_)) => Some(plain.to_string()),
            _ => None,
        },
    };
    pieces(template).into_iter().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_is_filled_only_if_every_part_is_there() {
        let values = Value::map([("name", "x".into()), ("port", 5.into())]);
        assert_eq!(fill("${name}:${port}/${", &values).unwrap(), "x:5/${");
        assert_eq!(fill("${name}.${zone}", &values), None);
    }
}
