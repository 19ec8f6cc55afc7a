//! `provider --cleanup`: destroys the objects left by runs that were killed or failed to destroy
//! them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::call_error::attempt;
use super::journal::{Certainty, Journal};
use super::lease::Lease;
use super::provider_process::ProviderProcess;
use super::world::Likeness;
use super::{Leftover, ProviderOptions, RealProvider};
use crate::engine::ProviderSpec;
use crate::engine::install::Installer;
use crate::error::Result;
use crate::files;
use crate::target::Target;

/// The result of a cleanup.
#[derive(Default)]
pub(crate) struct Cleanup {
    pub destroyed: usize,
    pub leftovers: BTreeSet<Leftover>,
    pub out_of_reach: Vec<OutOfReach>,
}

/// A journal whose objects may be on another server or account than the current settings reach. The
/// journal is kept.
pub(crate) struct OutOfReach {
    pub provider: ProviderSpec,
    pub objects: usize,
    /// How they were made, such as "with another PGPORT".
    pub how: String,
    pub journal: PathBuf,
}

pub(crate) fn clean_up(
    only: Option<&ProviderSpec>,
    options: &ProviderOptions,
    installer: &Installer,
) -> Result<Cleanup> {
    let mut cleanup = Cleanup::default();
    let options = ProviderOptions { allows_real_objects: true, ..options.clone() };
    for journal in Journal::abandoned()? {
        let (header, objects, path) =
            (journal.header.clone(), journal.entries.len(), journal.path.clone());
        if objects > 0 && only.is_some_and(|only| only.name() != header.provider.name()) {
            continue;
        }
        if let Err(how) = destroy_all(journal, &options, installer, &mut cleanup)? {
            cleanup.out_of_reach.push(OutOfReach {
                provider: header.provider,
                objects,
                how,
                journal: path,
            });
        } else if files::is_scratch(&header.folder) {
            let _ = fs::remove_dir_all(&header.folder);
        }
    }
    Ok(cleanup)
}

/// Destroys a journal's objects. On the wrong server or account every object would look deleted
/// already, so in that case nothing is touched, and the inner error says what differs.
fn destroy_all(
    journal: Journal,
    options: &ProviderOptions,
    installer: &Installer,
    cleanup: &mut Cleanup,
) -> Result<Result<(), String>> {
    let (header, objects) = (journal.header.clone(), journal.entries.len());
    let is_local = header.provider.is_local();
    if objects == 0 {
        return Ok(Ok(()));
    } else if !is_local && !header.world.has_settings(&options.settings) {
        return Ok(Err("under other settings".into()));
    }
    let options = if is_local { &ProviderOptions::default() } else { options };
    let provider =
        RealProvider::open(&header.provider, header.earlier.as_ref(), options, installer, true)?;
    let (provider, folder) = (Arc::new(provider), files::scratch()?);
    let likeness = if is_local { Likeness::Same } else { header.world.compare(&provider.world) };
    if let Likeness::Different(how) = likeness {
        return Ok(Err(how));
    }
    copy_files(&header.folder, folder.path());
    // The lease gets the journal only after the check below, since dropping it destroys the objects.
    let process = Arc::new(ProviderProcess::new(&provider, folder));
    if likeness == Likeness::Uncertain && !finds_any(&process, &journal)? {
        return Ok(Err("perhaps with other credentials, since none of them is here".into()));
    }
    for entry in journal.entries.values().filter(|entry| entry.certainty == Certainty::Made) {
        let values = process.values(entry.about(), &entry.object.state).unwrap_or_default();
        process.note_id(&entry.kind, &values);
    }
    drop(Arc::into_inner(process).map(|process| Lease::over(process, Some(journal))));
    cleanup.destroyed += objects.saturating_sub(provider.leftovers().len());
    cleanup.leftovers.extend(provider.leftovers());
    Ok(Ok(()))
}

/// Whether any of the journal's objects exists. Our names are unique, so finding one proves that
/// this is the right account.
fn finds_any(process: &Arc<ProviderProcess>, journal: &Journal) -> Result<bool> {
    for entry in journal.entries.values().filter(|entry| entry.certainty == Certainty::Made) {
        if let Some(Some(_)) = attempt(process.direct(entry.about()).read(&entry.object))? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Copies the old run's scratch folder, since a provider's objects may be files that it knows by
/// relative path.
fn copy_files(old: &Path, new: &Path) {
    let entries = walkdir::WalkDir::new(old).min_depth(1).into_iter().flatten();
    for entry in entries.filter(|_| files::is_scratch(old)) {
        let copy = new.join(entry.path().strip_prefix(old).unwrap_or(Path::new("")));
        let _ = match entry.file_type().is_dir() {
            true => fs::create_dir(copy),
            false => fs::copy(entry.path(), copy).map(drop),
        };
    }
}
