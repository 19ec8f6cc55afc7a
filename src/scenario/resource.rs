//! One resource of a config, with its lifecycle settings.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{LABEL, Path, Value, is_default};

/// A resource as the config declares it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Resource {
    /// Its name, unique in the config.
    pub name: String,
    /// The name of its schema.
    #[serde(rename = "type")]
    pub kind: String,
    /// A map of its attributes. One that is left out differs from one that is null.
    #[serde(default = "Value::empty_map", skip_serializing_if = "Value::is_zero")]
    pub values: Value,
    /// Resources that it needs without referring to them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub depends_on: BTreeSet<String>,
    /// A replacement creates first. Without this it deletes first, on every engine.
    #[serde(default, skip_serializing_if = "is_default")]
    pub create_before_destroy: bool,
    /// Paths whose changes do not count; `*` is all of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_changes: BTreeSet<Path>,
    /// Attributes whose change forces a replacement, whatever the schema says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replace_on_changes: BTreeSet<String>,
    /// Attributes that the config marks as secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secrets: BTreeSet<String>,
    /// Its former name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub alias: Option<String>,
    /// Once applied, the engine refuses to delete it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub protect: bool,
    /// Once applied, deleting it only forgets it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retain_on_delete: bool,
    /// It needs no delete of its own when this resource is deleted too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deleted_with: Option<String>,
    /// Its object exists already, with these values, and is adopted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub import: bool,
}

impl Resource {
    pub(crate) fn new(name: &str, kind: &str) -> Self {
        Self { name: name.into(), kind: kind.into(), values: Value::empty_map(), ..Self::default() }
    }

    /// What the cloud calls its objects. A rename does not change it.
    pub(crate) fn label(&self) -> &str {
        self.alias.as_deref().unwrap_or(&self.name)
    }

    /// Its values with its label, as an engine is given them.
    pub(crate) fn labelled_values(&self) -> Value {
        let mut values = self.values.clone();
        values.insert(LABEL, self.label().into());
        values
    }

    /// The resources that it needs directly.
    pub(crate) fn dependencies(&self) -> BTreeSet<&str> {
        let referred = self.values.references().map(|reference| &reference.resource);
        self.depends_on.iter().chain(referred).map(String::as_str).collect()
    }
}
