//! The resource types that our provider serves during one engine call.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use crate::cloud::SharedCloud;
use crate::scenario::Type;

/// A resource type of one member of a batch.
#[derive(Debug, Clone)]
pub(crate) struct Served {
    pub member: usize,
    pub kind: String,
    /// Its key in the catalogue.
    pub name: String,
    pub version: u32,
    /// Whether the member has a data source of this type.
    pub is_read: bool,
    pub nested_attributes: bool,
    pub block: Type,
    pub abilities: Abilities,
    /// The member's tag.
    pub tag: String,
    pub cloud: SharedCloud,
}

/// What a type has beyond its attributes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Abilities {
    pub private_data: bool,
    pub identity: bool,
    pub write_only: bool,
    /// There is an ephemeral resource of its name.
    pub ephemeral: bool,
    /// There is an action of its name.
    pub action: bool,
    /// Its scenario has provider configurations besides the default one.
    pub configurations: bool,
    pub leaves_diff: bool,
    pub deletes_first: bool,
    pub timeouts: bool,
}

/// The resource types of a batch, by the names that engines and providers know them by.
pub(crate) type Catalogue = BTreeMap<String, Served>;

/// The name of our provider.
pub(crate) const PROVIDER: &str = "sim";

pub(crate) fn type_name(prefix: &str, kind: &str) -> String {
    format!("{PROVIDER}_{prefix}{kind}")
}

/// The second name of a type, under which it is served too.
pub(crate) fn other_type(name: &str) -> String {
    format!("{name}_v2")
}

pub(crate) fn tag(prefix: &str) -> String {
    if prefix.is_empty() { String::new() } else { type_name(prefix, "") }
}

/// The resource types being served. A server outlives many engine calls, and each call
/// replaces them.
#[derive(Debug, Clone, Default)]
pub(crate) struct SharedCatalogue(Arc<RwLock<Arc<Catalogue>>>);

impl SharedCatalogue {
    pub(crate) fn publish(&self, catalogue: Catalogue) -> Arc<Catalogue> {
        let catalogue = Arc::new(catalogue);
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Arc::clone(&catalogue);
        catalogue
    }

    pub(crate) fn catalogue(&self) -> Arc<Catalogue> {
        Arc::clone(&self.0.read().unwrap_or_else(PoisonError::into_inner))
    }
}
