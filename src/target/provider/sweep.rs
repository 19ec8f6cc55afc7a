//! Destroys what a journal lists: after each pack, and at the end of a run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use itertools::Itertools;

use super::journal::{Certainty, Entry, Object};
use super::provider_process::{CallError, ProviderProcess};
use super::substitutions::Substitutions;
use crate::error::{Error, Result};
use crate::scenario::{ID, Value};
use crate::strategies::real_provider::is_identity;
use crate::{locked, process};

/// An object that may have outlived its run. It stays in its journal.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("{}: {kind} {name}: {reason}", if *is_certain { "not destroyed" } else { "may exist" })]
pub(crate) struct Leftover {
    /// Whether the provider confirmed the create. If not, the object may never have existed.
    pub is_certain: bool,
    kind: String,
    name: String,
    reason: String,
    pub journal: PathBuf,
}

impl ProviderProcess {
    /// Destroys all that it can, and returns why it could not destroy each of the rest.
    fn sweep_all(&mut self) -> Result<BTreeMap<u64, String>> {
        loop {
            let mut entries = self.entries(|_| true);
            entries.retain(|key, _| !self.doubtful.contains(key));
            let mut stuck = BTreeMap::new();
            // Newest first, since what an object needs was made before it.
            for (key, entry) in entries.iter().rev() {
                match self.destroy(*key, entry) {
                    Ok(()) => {}
                    Err(CallError::Fatal(error)) => return Err(error),
                    Err(error) => drop(stuck.insert(*key, error.to_string())),
                }
            }
            if stuck.is_empty() || stuck.len() == entries.len() {
                return Ok(stuck);
            }
        }
    }

    /// Destroys a pack's objects. Fails once undeletable objects take up half of the job's
    /// allowance.
    pub(super) fn sweep(&mut self) -> Result<()> {
        let stuck = self.sweep_all()?.len();
        if stuck > 0 && 2 * stuck >= self.provider.room().1 {
            return Err(Error::Unavailable("too many objects cannot be destroyed".into()));
        }
        Ok(())
    }

    /// The final sweep. It ignores Ctrl-C, and records what remains in the provider's `leftovers`.
    pub(super) fn sweep_at_last(&mut self) {
        let stuck = process::despite_interrupts(|| self.sweep_all());
        for (key, entry) in &self.entries(|_| true) {
            let reason = match &stuck {
                _ if self.doubtful.contains(key) => {
                    "a write got no answer, and we cannot find its object".to_owned()
                }
                Ok(stuck) => stuck.get(key).cloned().unwrap_or_default(),
                Err(error) => error.to_string(),
            };
            self.note_leftover(entry, &reason);
        }
    }

    fn note_leftover(&mut self, entry: &Entry, reason: &str) {
        let values = self.values(entry.about(), &entry.object.state).unwrap_or_default();
        let mut substitutions = Substitutions::of(&self.provider, None);
        let block =
            self.provider.release(entry.build).resource(&entry.kind).unwrap_or_default().block();
        substitutions.note_sensitive(&block, &values);
        let shown = substitutions.inward(&block, &values);
        let name = own_name(entry, &shown).or(shown.field(ID).as_str()).unwrap_or(&entry.owner);
        let reason = crate::unwrapped(&substitutions.text_inward(reason));
        let leftover = Leftover {
            is_certain: entry.certainty == Certainty::Made,
            kind: entry.kind.clone(),
            name: name.to_owned(),
            reason,
            journal: self.journal().map(|own| own.path.clone()).unwrap_or_default(),
        };
        locked(&self.provider.leftovers).insert(leftover);
    }

    fn destroy(&mut self, key: u64, entry: &Entry) -> Result<(), CallError> {
        let outcome = match entry.certainty {
            Certainty::Made => self.destroy_made(key, entry),
            // A local provider's files are deleted with its scratch folder.
            _ if self.provider.is_local() => Ok(()),
            _ if self.destroy_doubtful(key, entry)? => Ok(()),
            _ => {
                self.doubtful.insert(key);
                return Ok(());
            }
        };
        match outcome {
            Err(error) if !self.provider.is_local() || matches!(error, CallError::Fatal(_)) => {
                Err(error)
            }
            _ => Ok(self.journal()?.set(key, None)?),
        }
    }

    fn destroy_made(&mut self, key: u64, entry: &Entry) -> Result<(), CallError> {
        match self.delete(entry.about(), key, &entry.object) {
            // The object may be gone already, or have changed, so refresh it and try again.
            Err(CallError::Refused(_)) => match self.read(entry.about(), &entry.object)? {
                Some(current) => self.delete(entry.about(), key, &current),
                None => Ok(()),
            },
            outcome => outcome,
        }
    }

    /// For a write that was never confirmed: looks the object up by its planned name, deletes it if
    /// found, and returns whether it is now gone. Only a name with our prefix is used, since a
    /// create may have failed because someone else's object was already there.
    fn destroy_doubtful(&mut self, key: u64, entry: &Entry) -> Result<bool, CallError> {
        let planned = self.values(entry.about(), &entry.object.state)?;
        let mut values =
            planned.replace(&mut |part| (*part == Value::Unknown).then_some(Value::Null));
        // A provider that returns an error must also return any object that it made, and this one
        // returned none.
        let mut is_gone = entry.certainty == Certainty::Refused;
        if let Some(name) = own_name(entry, &planned) {
            let is_findable = planned.field(ID).as_str().is_some()
                || locked(&self.ids_are_names).contains(&entry.kind);
            let mut is_absent = true;
            for id in planned.field(ID).as_str().into_iter().chain([name]).dedup() {
                values.insert(ID, id.into());
                let state = self.encode(entry.about(), &values)?.msgpack;
                match self.read(entry.about(), &Object { state, ..Object::default() }) {
                    Ok(Some(found)) => {
                        return self.delete(entry.about(), key, &found).map(|()| true);
                    }
                    Ok(None) => {}
                    Err(CallError::Fatal(error)) => return Err(error.into()),
                    Err(_) => is_absent = false,
                }
            }
            is_gone |= is_findable && is_absent;
        }
        Ok(is_gone || self.provider.observe(&entry.kind, &values, self.folder())? == Some(Ok(None)))
    }

    /// Notes if a created object's id equals its name, so that others of its type can be read by
    /// name.
    pub(super) fn note_id(&self, made: &Entry) {
        let values = self.values(made.about(), &made.object.state).unwrap_or_default();
        if own_name(made, &values).is_some_and(|name| values.field(ID).as_str() == Some(name)) {
            locked(&self.ids_are_names).insert(made.kind.clone());
        }
    }
}

fn own_name<'v>(entry: &Entry, values: &'v Value) -> Option<&'v str> {
    let names = values.entries().filter(|(name, _)| is_identity(&entry.kind, name, ""));
    names.filter_map(|(_, value)| value.as_str()).find(|text| text.contains(&entry.owner))
}
