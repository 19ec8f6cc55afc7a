//! Stops a provider from writing to objects that samestate did not create.
//!
//! An object is ours if its name has our prefix, or if it belongs to an object of ours, as a grant
//! does to its role. Every write is checked here, whether its scenario was generated, shrunk or
//! written by hand.

use std::path::{Component, Path};

use super::RealProvider;
use super::declaration::Declared;
use super::real_provider::Build;
use crate::error::{Error, Result};
use crate::scenario::{ID, Mode, Type, Value};
use crate::strategies::real_provider::{TAGS, is_identity, is_path, is_reference};

/// The attributes by which an object of one type can be known as ours.
#[derive(Clone, Default)]
pub(super) struct Markers {
    /// Attributes that name the object itself.
    pub names: Vec<String>,
    /// Attributes that must name the object that this one belongs to.
    pub parents: Vec<String>,
    /// Attributes that confine the object, which would otherwise govern the whole server, as a quota
    /// with no path does.
    pub scopes: Vec<String>,
}

impl Markers {
    /// Whether the type has no such attribute, as is typical of an account-wide setting.
    pub(super) fn are_none(&self) -> bool {
        self.names.is_empty() && self.parents.is_empty()
    }

    /// Whether `values` mark an object as ours. `owner` is the scenario's name prefix, and `made`
    /// has the values of the objects that the scenario has created.
    pub(super) fn show_as_ours(&self, values: &Value, owner: &str, made: &[Value]) -> bool {
        let has_prefix =
            |name: &String| values.field(name).as_str().is_some_and(|text| text.contains(owner));
        let is_id_of_ours = |name: &String| {
            let own = values.field(name);
            let ids = made.iter().flat_map(|other| [other.field(ID), other.field("arn")]);
            let mut ids = ids.filter_map(Value::as_str).filter(|id| !id.is_empty());
            ids.any(|id| own.as_str() == Some(id) || own.to_string() == id)
        };
        (self.names.iter().chain(&self.parents).any(has_prefix)
            || self.parents.iter().any(is_id_of_ours))
            && self.scopes.iter().all(has_prefix)
    }
}

impl RealProvider {
    /// The attributes of a type, at any depth, that probably point at another object.
    pub(super) fn references_in(&self, kind: &str, declared: &Declared) -> Vec<String> {
        let kinds = &self.current.offer.resources;
        let attributes = declared.remarks.keys().chain(declared.fields.keys());
        let points = |at: &&String| is_reference(at, kinds.keys().filter(|other| *other != kind));
        attributes.filter(points).cloned().collect()
    }

    pub(super) fn markers(&self, kind: &str, build: Build) -> Result<Markers> {
        let key = (kind.to_owned(), build == Build::Earlier);
        if let Some(known) = crate::locked(&self.known_markers).get(&key) {
            return Ok(known.clone());
        }
        let (declared, mut markers) = (self.resource(kind, build)?, Markers::default());
        let references = self.references_in(kind, &declared);
        let hints = self.settings.resources.get(kind);
        for (name, attribute) in
            declared.fields.iter().filter(|(_, own)| own.mode != Mode::Computed)
        {
            let remarks = declared.remarks.get(name).cloned().unwrap_or_default();
            let pin = hints.and_then(|hints| hints.pin.get(name));
            let is_pinned_to_need = pin.is_some_and(|pin| matches!(pin.0, Value::Reference(_)));
            if is_path(name) && remarks.description.to_lowercase().contains("global") {
                markers.scopes.push(name.clone());
            }
            if attribute.kind == Type::String && is_identity(kind, name, &remarks) {
                markers.names.push(name.clone());
            } else if attribute.kind.is_scalar()
                && references.contains(name)
                && (attribute.mode == Mode::Required || is_pinned_to_need)
            {
                markers.parents.push(name.clone());
            }
        }
        // A companion's objects exist only in state.
        if self.is_companion(self.release_of(kind, build)) {
            markers = Markers::default();
        }
        crate::locked(&self.known_markers).insert(key, markers.clone());
        Ok(markers)
    }

    /// A type whose objects cannot be known as ours is tested only if the user has named it.
    pub(super) fn may_test(&self, kind: &str) -> bool {
        self.is_local()
            || self.named_types.get().is_none_or(|named| named.contains(kind))
            || self.markers(kind, Build::Current).is_ok_and(|markers| !markers.are_none())
    }

    /// Whether each create of this type makes an object of its own, so that it may be made unasked.
    /// A type that has tags has such objects, unless it adopts what an account comes with.
    pub(super) fn may_be_prerequisite(&self, kind: &str) -> bool {
        let Ok(declared) = self.resource(kind, Build::Current) else { return false };
        let adopts = kind.split('_').any(|word| ["default", "account"].contains(&word));
        let is_marked = self.markers(kind, Build::Current).is_ok_and(|markers| !markers.are_none());
        self.release_of(kind, Build::Current).spec.is_local()
            || (!adopts && (is_marked || declared.fields.contains_key(TAGS)))
    }
}

/// Rejects a path that leaves the scratch folder. A local provider runs without
/// `--allow-real-objects`, so it must not touch the user's files.
pub(super) fn check_paths(kind: &str, values: &Value) -> Result<()> {
    let stays = |path: &str| {
        Path::new(path)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    };
    let paths = values.entries().filter(|(name, _)| is_path(name));
    match paths
        .filter_map(|(name, value)| Some((name, value.as_str()?)))
        .find(|(_, path)| !stays(path))
    {
        None => Ok(()),
        Some((name, path)) => Err(Error::Input(format!(
            "{kind}.{name}: the test would overwrite and delete {path:?}; give a relative path with no `..`, \
             in the scenario or in the type's hints"
        ))),
    }
}
