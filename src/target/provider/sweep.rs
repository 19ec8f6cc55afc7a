//! Destroys what a journal lists: after each pack, and at the end of a run.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::call_error::{CallError, CallResult};
use super::direct::Direct;
use super::journal::{Certainty, Entry, Object};
use super::links::CONTAINERS;
use super::lookup::Found;
use super::provider_process::ProviderProcess;
use super::substitutions::Substitutions;
use crate::error::{Error, Result};
use crate::locked;
use crate::process::despite_interrupts;
use crate::scenario::{ID, Operation, Value};
use crate::strategies::real_provider::TAGS;
use crate::trace::{CUT_OFF, STUCK};

/// While a delete is under way, its object is read at this interval.
const READ_INTERVAL: Duration = Duration::from_secs(3);

const ATTEMPTS: usize = 4;
const MAX_COPIES: usize = 32;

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
    /// Destroys all that it can of one scenario's objects, and returns why it could not destroy each
    /// of the rest.
    pub(super) fn sweep(self: &Arc<Self>, owner: &str) -> Result<BTreeMap<u64, String>> {
        loop {
            let mut entries = self.entries(|entry| entry.owner == owner);
            entries.retain(|key, _| !locked(&self.doubtful).contains(key));
            let mut stuck = BTreeMap::new();
            // Newest first, since what an object needs was made before it.
            for (key, entry) in entries.iter().rev() {
                // Another call's crash may cut this one off.
                let mut outcomes = (0..ATTEMPTS).map(|_| self.destroy(*key, entry));
                let outcome =
                    outcomes.find(|one| !matches!(one, Err(CallError::Unanswered(CUT_OFF))));
                match outcome.unwrap_or(Err(CallError::Unanswered(CUT_OFF))) {
                    Ok(()) => {}
                    Err(CallError::Fatal(error)) => return Err(error),
                    Err(error) => drop(stuck.insert(*key, error.to_string())),
                }
            }
            if stuck.is_empty() {
                self.forget_parts(owner)?;
            }
            if stuck.is_empty() || stuck.len() == entries.len() {
                return Ok(stuck);
            }
        }
    }

    /// An object that has neither a name nor tags is a part of its parent, and has gone with it. So
    /// has one in a mount of ours.
    fn forget_parts(&self, owner: &str) -> Result<()> {
        let is_part = |entry: &Entry| {
            let markers = self.provider.markers(&entry.kind, entry.build).unwrap_or_default();
            let has_tags = self
                .provider
                .resource(&entry.kind, entry.build)
                .is_ok_and(|it| it.fields.contains_key(TAGS));
            let values = self.values(entry.about(), &entry.object.state).unwrap_or_default();
            let mut containers = CONTAINERS.iter().filter_map(|name| values.field(name).as_str());
            (markers.names.is_empty() && !markers.parents.is_empty() && !has_tags)
                || containers.any(|container| container.contains(owner))
        };
        let left = self.entries(|entry| entry.owner == owner);
        let are_parts = left.values().all(is_part);
        left.keys().filter(|_| are_parts).try_for_each(|key| self.journal()?.set(*key, None))
    }

    /// The final sweep. It ignores Ctrl-C, and records what remains in the provider's `leftovers`.
    pub(super) fn sweep_at_last(self: &Arc<Self>) {
        loop {
            // One scenario's object may have kept another's from being found or destroyed.
            locked(&self.doubtful).clear();
            let before = self.entries(|_| true);
            let owners = before.values().map(|entry| &entry.owner).unique();
            let outcomes = crate::map_in_parallel(owners, |owner| {
                (owner, despite_interrupts(|| self.sweep(owner)))
            });
            let (outcomes, left) = (BTreeMap::from_iter(outcomes), self.entries(|_| true));
            if !left.is_empty() && left.len() < before.len() {
                continue;
            }
            for (key, entry) in &left {
                let reason = match outcomes.get(&entry.owner) {
                    Some(Err(error)) => error.to_string(),
                    Some(Ok(stuck)) if stuck.contains_key(key) => stuck[key].clone(),
                    _ => "a write got no clear answer, and we cannot find its object".to_owned(),
                };
                self.note_leftover(entry, &reason);
            }
            return;
        }
    }

    fn note_leftover(&self, entry: &Entry, reason: &str) {
        let values = self.values(entry.about(), &entry.object.state).unwrap_or_default();
        let mut substitutions = Substitutions::of(&self.provider, None);
        let block = self.block(entry.about()).unwrap_or_default();
        substitutions.note_sensitive(&block, &values);
        let shown = substitutions.inward(&block, &values);
        let name =
            self.own_name(entry, &shown).or(shown.field(ID).as_str()).unwrap_or(&entry.owner);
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

    /// Deletes the object that has these values, if the journal has it, with no engine knowing.
    pub(super) fn destroy_by_values(
        self: &Arc<Self>,
        about: super::provider_process::About<'_>,
        values: &Value,
    ) -> CallResult<()> {
        let Some(key) = self.find(about, values)? else { return Ok(()) };
        let entry = self.journal()?.entries[&key].clone();
        self.delete_until_gone(&entry, &entry.object, &|| self.check_open())?;
        Ok(self.journal()?.set(key, None)?)
    }

    fn destroy(self: &Arc<Self>, key: u64, entry: &Entry) -> CallResult<()> {
        let is_local = self.provider.release_of(entry.kind.as_str(), entry.build).spec.is_local();
        let direct = Direct { may_go_on: Some(&|| Ok(())), ..self.direct(entry.about()) };
        let delete = |object: &Object| self.delete_until_gone(entry, object, &|| Ok(()));
        let delete_either_way = |object: Object| {
            delete(&object).or_else(|error| {
                self.with_force_reversed(entry, object)?.map_or(Err(error), |other| delete(&other))
            })
        };
        let outcome = match entry.certainty {
            Certainty::Made => match delete(&entry.object) {
                // The object may be gone already, or have changed, so refresh it and try again.
                Err(CallError::Refused(_)) => match direct.read(&entry.object)? {
                    None => Ok(()),
                    Some(current) => delete_either_way(current),
                },
                outcome => outcome,
            },
            // A local provider's files are deleted with its scratch folder.
            _ if is_local => Ok(()),
            // A provider that retries a create may make several objects, unless they have a name.
            _ => {
                let mut found = direct.look_up(entry)?;
                let is_named = self.own_name(entry, &direct.values(&entry.object)?).is_some();
                for _ in 0..MAX_COPIES {
                    let Found::Object(object) = &found else { break };
                    delete_either_way(object.clone())?;
                    // The way that has found one would find another.
                    found = match (!is_named).then(|| direct.look_up(entry)).transpose()? {
                        Some(copy @ Found::Object(_)) => copy,
                        _ => Found::Nothing,
                    };
                }
                if !matches!(found, Found::Nothing) {
                    locked(&self.doubtful).insert(key);
                    return Ok(());
                }
                Ok(())
            }
        };
        match outcome {
            Err(error) if !is_local || matches!(error, CallError::Fatal(_)) => Err(error),
            _ => Ok(self.journal()?.set(key, None)?),
        }
    }

    /// A flag such as `force_destroy` exists only in state, and chooses another way to delete.
    fn with_force_reversed(&self, entry: &Entry, object: Object) -> Result<Option<Object>> {
        let old = self.values(entry.about(), &object.state)?;
        let values = Value::map(old.entries().map(|(name, value)| match value {
            Value::Bool(is_on) if name.starts_with("force_") => (name, Value::Bool(!is_on)),
            _ => (name, value.clone()),
        }));
        let state = self.encode(entry.about(), &values)?.msgpack;
        Ok((values != old).then_some(Object { state, ..object }))
    }

    /// A provider may go on polling for minutes after an object is gone, so the delete also ends
    /// once a read finds nothing.
    fn delete_until_gone(
        self: &Arc<Self>,
        entry: &Entry,
        object: &Object,
        may_go_on: &(dyn Fn() -> Result<()> + Sync),
    ) -> CallResult<()> {
        let (is_gone, is_over) = (AtomicBool::new(false), AtomicBool::new(false));
        let unless = |flag: &AtomicBool| match flag.load(Ordering::SeqCst) {
            true => Err(Error::OutOfTime),
            false => may_go_on(),
        };
        let started = Instant::now();
        // A provider may retry for many minutes while another object is in the way.
        let is_stuck = || self.is_stuck(&entry.kind, Operation::Delete, started.elapsed() / 2);
        let outcome = std::thread::scope(|scope| {
            let watcher = scope.spawn(|| {
                let goes_on = || unless(&is_over);
                let direct = Direct { may_go_on: Some(&goes_on), ..self.direct(entry.about()) };
                while goes_on().is_ok() && !is_gone.load(Ordering::SeqCst) {
                    std::thread::park_timeout(READ_INTERVAL);
                    let is_missed = || matches!(direct.read(object), Ok(None));
                    is_gone.store(
                        goes_on().is_ok() && despite_interrupts(is_missed),
                        Ordering::SeqCst,
                    );
                }
            });
            let goes_on = || if is_stuck() { Err(Error::OutOfTime) } else { unless(&is_gone) };
            let outcome =
                Direct { may_go_on: Some(&goes_on), ..self.direct(entry.about()) }.delete(object);
            is_over.store(true, Ordering::SeqCst);
            watcher.thread().unpark();
            outcome
        });
        let outcome = outcome.or_else(|error| match error {
            _ if is_gone.into_inner() => Ok(()),
            CallError::Fatal(Error::OutOfTime) if is_stuck() => Err(CallError::Unanswered(STUCK)),
            error => Err(error),
        });
        outcome.inspect(|()| {
            locked(&self.timing).note(&entry.kind, Operation::Delete, started.elapsed())
        })
    }
}
