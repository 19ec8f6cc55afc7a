//! Destroys what a journal lists: after each pack, after Ctrl-C, and for a run that was killed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use super::disguise::Disguise;
use super::journal::{Certainty, Entry, Journal, Object};
use super::keeper::{About, Keeper, Mishap};
use super::{Permit, ProviderSpec, Site};
use crate::engine::install::Installer;
use crate::error::{Error, Result};
use crate::scenario::{ID, Value};
use crate::strategies::foreign::is_identity;
use crate::{files, locked, process};

/// An object that may have outlived its run.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Leftover {
    /// It was made, and is still in its journal. Otherwise nobody can say whether it was.
    pub is_certain: bool,
    kind: String,
    name: String,
    reason: String,
}

impl fmt::Display for Leftover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = if self.is_certain { "not destroyed" } else { "may exist" };
        write!(f, "{verdict}: {} {}: {}", self.kind, self.name, self.reason)
    }
}

fn about(entry: &Entry) -> About<'_> {
    About { owner: &entry.owner, kind: &entry.kind, era: entry.era }
}

impl Keeper {
    /// Destroys all that it can, and returns why it could not destroy each of the rest.
    fn sweep_all(&mut self) -> Result<BTreeMap<u64, String>> {
        loop {
            let entries = self.journal.as_ref().map(|all| all.entries.clone()).unwrap_or_default();
            let mut stuck = BTreeMap::new();
            // Newest first, since what an object needs was made before it.
            for (key, entry) in entries.iter().rev() {
                match self.destroy(*key, entry) {
                    Ok(()) => {}
                    Err(Mishap::Fatal(error)) => return Err(error),
                    Err(mishap) => drop(stuck.insert(*key, mishap.to_string())),
                }
            }
            if stuck.is_empty() || stuck.len() == entries.len() {
                return Ok(stuck);
            }
        }
    }

    /// After a pack. It ends the run once what is stuck leaves no room for more.
    pub(super) fn sweep(&mut self) -> Result<()> {
        let stuck = self.sweep_all()?.len();
        if stuck > 0 && 2 * stuck >= self.site.room().1 {
            return Err(Error::Unavailable("too many objects cannot be destroyed".into()));
        }
        Ok(())
    }

    /// Goes on through Ctrl-C, and tells the site what is left.
    pub(super) fn sweep_at_last(&mut self) {
        let stuck = process::despite_interrupts(|| self.sweep_all());
        let entries = self.journal.as_ref().map(|all| all.entries.clone()).unwrap_or_default();
        for (key, entry) in &entries {
            let reason = match &stuck {
                Ok(stuck) => stuck.get(key).cloned().unwrap_or_default(),
                Err(error) => error.to_string(),
            };
            self.note_leftover(entry, true, &reason);
        }
    }

    fn note_leftover(&mut self, entry: &Entry, is_certain: bool, reason: &str) {
        let values = self.values(about(entry), &entry.object.state);
        let mut disguise = Disguise::of(&self.site, None);
        let block = self.site.release(entry.era).resource(&entry.kind).unwrap_or_default().block();
        disguise.beware_of(&block, &values);
        let shown = disguise.inward(&block, &values);
        let name = own_name(entry, &shown).or(shown.field(ID).as_str()).unwrap_or(&entry.owner);
        let reason = crate::unwrapped(&disguise.text_inward(reason));
        let leftover =
            Leftover { is_certain, kind: entry.kind.clone(), name: name.to_owned(), reason };
        locked(&self.site.leftovers).insert(leftover);
    }

    fn destroy(&mut self, key: u64, entry: &Entry) -> Result<(), Mishap> {
        let outcome = match entry.certainty {
            Certainty::Made => self.destroy_made(key, entry),
            // A local provider's files go with its folder.
            _ if self.site.is_local() => Ok(()),
            _ => self.destroy_doubtful(key, entry),
        };
        match outcome {
            Err(mishap) if !self.site.is_local() || matches!(mishap, Mishap::Fatal(_)) => {
                Err(mishap)
            }
            _ => Ok(self.journal()?.set(key, None)?),
        }
    }

    fn destroy_made(&mut self, key: u64, entry: &Entry) -> Result<(), Mishap> {
        match self.delete(about(entry), key, &entry.object) {
            // It may be gone already, or have changed since.
            Err(Mishap::Refused(_)) => match self.read(about(entry), &entry.object)? {
                Some(current) => self.delete(about(entry), key, &current),
                None => Ok(()),
            },
            outcome => outcome,
        }
    }

    /// Looks for the object under the name that it was to have. Only a name that we made up will
    /// do: a create may have failed because someone else's object was there.
    fn destroy_doubtful(&mut self, key: u64, entry: &Entry) -> Result<(), Mishap> {
        let planned = self.values(about(entry), &entry.object.state);
        let mut values =
            planned.replace(&mut |part| (*part == Value::Unknown).then_some(Value::Null));
        let name = own_name(entry, &planned);
        if let Some(name) = name {
            values.insert(ID, name.into());
            let guess =
                Object { state: self.encode(about(entry), &values)?.msgpack, ..Object::default() };
            match self.read(about(entry), &guess) {
                Ok(Some(found)) => return self.delete(about(entry), key, &found),
                Err(Mishap::Fatal(error)) => return Err(error.into()),
                _ => {}
            }
        }
        let is_gone = entry.certainty == Certainty::Refused
            || self
                .site
                .observe(&entry.kind, &values, self.folder())?
                .is_some_and(|seen| seen == Ok(None));
        if !is_gone {
            self.note_leftover(
                entry,
                false,
                "a write got no answer, and we cannot find its object",
            );
        }
        Ok(())
    }
}

fn own_name<'v>(entry: &Entry, values: &'v Value) -> Option<&'v str> {
    let names = values.entries().filter(|(name, _)| is_identity(&entry.kind, name, ""));
    names.filter_map(|(_, value)| value.as_str()).find(|text| text.contains(&entry.owner))
}

/// What a cleanup came to.
#[derive(Default)]
pub(crate) struct Cleanup {
    pub destroyed: usize,
    pub leftovers: BTreeSet<Leftover>,
    /// The providers of journals that other settings wrote, and how many objects each lists.
    pub others: Vec<(ProviderSpec, usize)>,
}

/// Finishes for the runs that were killed, and had these settings.
pub(crate) fn clean_up(
    only: Option<&ProviderSpec>,
    permit: &Permit,
    installer: &Installer,
) -> Result<Cleanup> {
    let mut cleanup = Cleanup::default();
    let permit = Permit { allows_real_objects: true, ..permit.clone() };
    for journal in Journal::abandoned()? {
        let (header, count) = (journal.header.clone(), journal.entries.len());
        let is_ours = only.is_none_or(|only| only.name() == header.provider.name())
            && (header.provider.is_local() || header.world == Site::world_digest(&permit.settings));
        if !is_ours && count > 0 {
            cleanup.others.push((header.provider, count));
            continue;
        }
        if count > 0 {
            let specs = [Some(&header.provider), header.earlier.as_ref()];
            let site = Arc::new(Site::open(specs, &permit, installer, true)?);
            let folder = files::scratch()?;
            move_files(&header.folder, folder.path());
            drop(Keeper::with(&site, Some(journal), folder));
            cleanup.destroyed += count.saturating_sub(site.leftovers().len());
            cleanup.leftovers.extend(site.leftovers());
        }
        if files::is_scratch(&header.folder) {
            let _ = fs::remove_dir_all(&header.folder);
        }
    }
    Ok(cleanup)
}

/// A provider's objects may be files, which it knows by their place in its folder.
fn move_files(old: &Path, new: &Path) {
    for file in fs::read_dir(old).into_iter().flatten().flatten().filter(|_| files::is_scratch(old))
    {
        let _ = fs::rename(file.path(), new.join(file.file_name()));
    }
}
