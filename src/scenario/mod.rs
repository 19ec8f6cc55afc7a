//! The scenario language: schemas and a history of steps, the same for every engine.

pub(crate) mod address;
mod declared;
mod expression;
mod feature;
mod flags;
mod form;
mod layout;
pub(crate) mod library;
mod mistake;
mod operation;
pub(crate) mod origin;
mod path;
mod refactor;
mod resource;
mod rewrite;
mod schema;
mod setting;
mod step;
mod validate;
pub(crate) mod value;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

pub(crate) use declared::Declared;
pub(crate) use expression::{CHOSEN, FORBIDDEN, Function, OBJECTS, Pick, SECRET};
pub use expression::{Expression, Reference};
pub(crate) use feature::{CROWD, Exclusion, NEVER, Topic, Usage};
pub use feature::{Feature, Features};
pub(crate) use flags::Flags;
pub(crate) use form::{Form, Subexpression, is_output_of_form};
pub(crate) use layout::Layout;
pub(crate) use library::Signature;
pub(crate) use mistake::{Flaw, MISTAKEN_SECRET, Mistake, Place, Takes};
pub use operation::Operation;
pub use origin::Origin;
pub(crate) use path::is_identifier;
pub use path::{Path, Segment};
pub use refactor::{Move, Removal};
pub use resource::{Repeat, Resource, Role, Spelling};
pub use rewrite::Rewrite;
pub use schema::{Attribute, Fields, Mode, Quirk, Schema, Type};
pub(crate) use schema::{ID, LABEL, WRITE_ONLY};
pub(crate) use setting::{ActionEvent, Configuration, EncryptionKey, ImportForm};
pub use step::{Command, Drift, Extent, Fault, Invocation, Step};
pub(crate) use validate::Scope;
pub use value::Value;
pub(crate) use value::{Difference, KEY, NULL};

use crate::error::{Error, Result};
use crate::{files, parsing};

const FORMAT: u32 = 1;

/// Resource types by name.
pub type Schemas = BTreeMap<String, Schema>;

/// Resource schemas and a history of steps.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Scenario {
    /// Where an editor finds the JSON Schema. It means nothing to us.
    #[serde(rename = "$schema", default, skip_serializing_if = "is_default")]
    json_schema: Option<String>,
    /// The version of this format.
    format: u32,
    /// The resource types, as they are at first.
    pub schemas: Schemas,
    /// What happens, starting from an empty cloud and no state.
    pub steps: Vec<Step>,
    /// Blocks whose objects are slow to write, so that a missing ordering shows every time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub slow: BTreeSet<String>,
    /// An equivalent way to write the history, which must do the same.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rewrite: Option<Rewrite>,
    /// Its configs are written in HCL's JSON syntax.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) json_syntax: bool,
    /// Addresses are spelt in their rarer ways, such as `resource.TYPE.NAME.0`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) rare_addresses: bool,
    /// A Pulumi program registers each resource as soon as it can, and not one after another.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) concurrent: bool,
}

impl Scenario {
    pub(crate) fn new(schemas: Schemas, steps: Vec<Step>) -> Self {
        Self {
            json_schema: None,
            format: FORMAT,
            schemas,
            steps,
            slow: BTreeSet::new(),
            rewrite: None,
            json_syntax: false,
            rare_addresses: false,
            concurrent: false,
        }
    }

    /// Reads and validates a scenario file.
    pub fn load(path: impl AsRef<std::path::Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::parse(&path.display().to_string(), &files::read_text(path)?)
    }

    /// Reads and validates JSON. `origin` names the source in error messages.
    pub fn parse(origin: &str, json: &str) -> Result<Self> {
        let refuse = |problem: String| Error::Input(format!("{origin}: {problem}"));
        let written: Self = parsing::parse_json(origin, json, FORMAT)?;
        let scenario = written.in_nfc().map_err(|cause| refuse(cause.to_string()))?;
        scenario.check().map_err(refuse)?;
        Ok(scenario)
    }

    /// The scenario with every string and map key normalised to Unicode NFC, as engines do.
    fn in_nfc(self) -> serde_json::Result<Self> {
        fn normalise(json: serde_json::Value) -> serde_json::Value {
            use serde_json::Value::{Array, Object, String};
            match json {
                String(text) => parsing::nfc(&text).into(),
                Array(items) => items.into_iter().map(normalise).collect(),
                Object(entries) => entries
                    .into_iter()
                    .map(|(key, value)| (parsing::nfc(&key), normalise(value)))
                    .collect(),
                scalar => scalar,
            }
        }
        if serde_json::to_string(&self)?.is_ascii() {
            return Ok(self);
        }
        serde_json::from_value(normalise(serde_json::to_value(self)?))
    }

    /// The scenario as the JSON text of a scenario file.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a scenario has only string keys") + "\n"
    }

    /// The resource types as they are in step `index`.
    pub fn schemas_at(&self, index: usize) -> Schemas {
        let changes = self.steps.iter().take(index + 1).flat_map(|step| &step.schemas);
        self.schemas.iter().chain(changes).map(|(k, v)| (k.clone(), v.clone())).collect()
    }

    /// Every resource of every step.
    pub(crate) fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.steps.iter().flat_map(|step| &step.resources)
    }

    pub(crate) fn resources_mut(&mut self) -> impl Iterator<Item = &mut Resource> {
        self.steps.iter_mut().flat_map(|step| &mut step.resources)
    }

    /// Every version of every schema.
    pub(crate) fn all_schemas(&self) -> impl Iterator<Item = (&String, &Schema)> {
        self.schemas.iter().chain(self.steps.iter().flat_map(|step| &step.schemas))
    }

    pub(crate) fn all_schemas_mut(&mut self) -> impl Iterator<Item = (&String, &mut Schema)> {
        self.schemas.iter_mut().chain(self.steps.iter_mut().flat_map(|step| &mut step.schemas))
    }

    /// The first declaration of the block at an address. Its type and role never change.
    pub(crate) fn block_named(&self, address: &str) -> Option<&Resource> {
        let name = address::declared(address);
        self.resources().find(|resource| resource.name == name)
    }

    /// The type of the resource at an address.
    pub(crate) fn kind_of(&self, address: &str) -> Option<&str> {
        self.block_named(address).map(|found| found.kind.as_str())
    }

    /// The values that a program gives an instance in step `index`.
    pub(crate) fn inputs(&self, index: usize, instance: &Resource) -> Value {
        let schema = self.schemas_at(index).remove(&instance.kind).unwrap_or_default();
        match schema.origin {
            Some(_) => instance.values.clone(),
            None => schema.spell_out(&instance.labelled_values()),
        }
    }

    /// Pulumi's `replacementTrigger` for an instance: a list of references, or null if there are
    /// none. Only scalar attributes that are never null are included, since a program cannot tell
    /// any other value from one that is not known yet.
    pub(crate) fn trigger(&self, instance: &Resource) -> Value {
        let holds_scalar = |to: &&Reference| {
            let source = block_of(&self.schemas, self.kind_of(&to.resource).unwrap_or_default());
            let attribute = source.attribute(&Segment::Key(to.attribute.clone()));
            attribute.is_some_and(|found| found.can_be_referred_to() && found.kind.is_scalar())
        };
        let values = instance.replace_triggered_by.iter().filter(holds_scalar).cloned();
        Some(Value::List(values.map(Value::Reference).collect()))
            .filter(|all| !all.is_zero())
            .unwrap_or_default()
    }

    /// For each step, a hash of all that decides how the history runs up to and including it.
    pub(crate) fn history_hashes(&self) -> Vec<u64> {
        let mut hasher = DefaultHasher::new();
        (&self.slow, self.json_syntax, self.rare_addresses, self.concurrent).hash(&mut hasher);
        let through = |step: &Step| {
            step.hash(&mut hasher);
            let kinds: BTreeSet<_> = step.resources.iter().map(|one| &one.kind).collect();
            kinds.into_iter().for_each(|kind| self.schemas.get(kind).hash(&mut hasher));
            hasher.finish()
        };
        self.steps.iter().map(through).collect()
    }

    /// The history up to and including step `last`.
    pub(crate) fn through(&self, last: usize) -> Self {
        let steps = self.steps.iter().take(last + 1).cloned().collect();
        let Self { rewrite, json_syntax, rare_addresses, concurrent, .. } = *self;
        let mut shorter = Self {
            rewrite,
            json_syntax,
            rare_addresses,
            concurrent,
            ..Self::new(self.schemas.clone(), steps)
        };
        shorter.slow =
            self.slow.iter().filter(|name| shorter.block_named(name).is_some()).cloned().collect();
        shorter
    }
}

/// The type of a whole resource, `id` and `label` included.
pub(crate) fn block_of(schemas: &Schemas, kind: &str) -> Type {
    schemas.get(kind).map_or_else(|| Schema::default().block(), Schema::block)
}

/// Keeps stored files short: a field at its default is left out.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
