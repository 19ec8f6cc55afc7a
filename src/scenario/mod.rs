//! The scenario language: schemas and a history of steps, the same for every engine.

mod feature;
mod path;
mod resource;
mod schema;
mod step;
mod validate;
pub(crate) mod value;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use feature::{Feature, Features};
pub(crate) use path::is_identifier;
pub use path::{Path, Segment};
pub use resource::Resource;
pub use schema::{Attribute, Fields, Mode, Quirk, Schema, Type};
pub(crate) use schema::{ID, LABEL};
pub use step::{Command, Drift, Invocation, Step};
pub(crate) use value::{Difference, KEY, NULL};
pub use value::{Reference, Value};

use crate::error::{Error, Result};
use crate::files;

const FORMAT: u32 = 1;

/// Resource types by name.
pub type Schemas = BTreeMap<String, Schema>;

/// Resource schemas and a history of steps.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Scenario {
    format: u32,
    /// The resource types, as they are at first.
    pub schemas: Schemas,
    /// What happens, starting from an empty cloud and no state.
    pub steps: Vec<Step>,
}

impl Scenario {
    pub(crate) fn new(schemas: Schemas, steps: Vec<Step>) -> Self {
        Self { format: FORMAT, schemas, steps }
    }

    /// Reads and validates a scenario file.
    pub fn load(path: impl AsRef<std::path::Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::parse(&path.display().to_string(), &files::read_text(path)?)
    }

    /// Reads and validates JSON. Errors call it `origin`.
    pub fn parse(origin: &str, json: &str) -> Result<Self> {
        let scenario: Self = files::parse_json(origin, json, FORMAT)?;
        scenario.validate().map_err(|problem| Error::Input(format!("{origin}: {problem}")))?;
        Ok(scenario)
    }

    /// The text of its file.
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

    /// The type of the resource called `name`, which is the same in every step.
    pub(crate) fn kind_of(&self, name: &str) -> Option<&str> {
        self.resources().find(|resource| resource.name == name).map(|found| found.kind.as_str())
    }

    /// The history up to and including step `last`.
    pub(crate) fn through(&self, last: usize) -> Self {
        Self::new(self.schemas.clone(), self.steps.iter().take(last + 1).cloned().collect())
    }
}

/// Keeps stored files short: a field at its default is left out.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
