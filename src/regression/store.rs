//! The regressions that a run knows of: the user's folder, over those that ship in the binary.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

use super::folder::{self, Contents};
use super::record::FORMAT;
use super::{
    Fingerprint, ISSUE_FILE, RECORD_FILE, Regression, SCENARIO_FILE, Standing, Status, issue,
};
use crate::campaign::Replay;
use crate::engine::Identity;
use crate::error::{Context, Error, Result, suggest};
use crate::files;
use crate::oracle::Violation;
use crate::report::{Outcome, Replayed};
use crate::scenario::{Features, Scenario};

static SHIPPED: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/regressions");

#[derive(Default, Clone)]
pub(crate) struct Store {
    folder: Option<PathBuf>,
    may_write: bool,
    regressions: BTreeMap<String, Regression>,
    /// The ids of those that are in the folder.
    own: BTreeSet<String>,
}

impl Store {
    pub(crate) fn open(folder: &Path, with_shipped: bool) -> Result<Self> {
        let mut store =
            Self { folder: Some(folder.to_owned()), may_write: true, ..Self::default() };
        let shipped = SHIPPED.dirs().filter(|_| with_shipped);
        for file in shipped.filter_map(|shipped| shipped.get_file(shipped.path().join(RECORD_FILE)))
        {
            let regression: Regression = files::parse_json(
                &file.path().display().to_string(),
                file.contents_utf8().unwrap_or_default(),
                FORMAT,
            )?;
            store.regressions.insert(regression.id.clone(), regression);
        }
        if folder.exists() {
            let listing = fs::read_dir(folder).map_err(|cause| {
                Error::Input(format!("{}: {cause}; give --regressions a folder", folder.display()))
            })?;
            let names = listing.flatten().filter_map(|entry| entry.file_name().into_string().ok());
            names.filter(|name| !name.starts_with('.')).try_for_each(|id| store.reload(&id))?;
        }
        Ok(store)
    }

    /// The same knowledge, in a store that files nothing.
    pub(crate) fn read_only(self) -> Self {
        Self { may_write: false, ..self }
    }

    /// Reads the record in a finding's folder.
    pub(crate) fn read(folder: &Path) -> Result<Regression> {
        let path = folder.join(RECORD_FILE);
        files::parse_json(&path.display().to_string(), &files::read_text(&path)?, FORMAT)
    }

    fn own_folder(&self, id: &str) -> Option<PathBuf> {
        self.folder.as_ref().map(|folder| folder.join(id))
    }

    /// Takes in what the folder has of a regression now.
    fn reload(&mut self, id: &str) -> Result<()> {
        let Some(folder) = self.own_folder(id).filter(|folder| folder.join(RECORD_FILE).is_file())
        else {
            return Ok(());
        };
        let regression = Self::read(&folder)?;
        if regression.id != id {
            return Err(Error::Input(format!(
                "{}: its id is `{}`; name the folder so",
                folder.display(),
                regression.id
            )));
        }
        self.own.insert(id.to_owned());
        self.regressions.insert(id.to_owned(), regression);
        Ok(())
    }

    /// Keeps other runs out until it is dropped, and clears away what a killed one left.
    fn lock(&self) -> Result<Option<File>> {
        let Some(folder) = self.folder.as_ref().filter(|_| self.may_write) else { return Ok(None) };
        let lock = fs::create_dir_all(folder)
            .and_then(|()| File::open(folder))
            .and_then(|lock| lock.lock().map(|()| lock))
            .at(folder)?;
        files::sweep_drafts(folder);
        Ok(Some(lock))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Regression> {
        self.regressions.values()
    }

    /// Those in the user's folder.
    pub(crate) fn own(&self) -> impl Iterator<Item = &Regression> + Clone {
        self.regressions.values().filter(|regression| self.own.contains(&regression.id))
    }

    /// By its id, or by a start of it that no other has.
    pub(crate) fn get(&self, id: &str) -> Result<&Regression> {
        let mut starting = self.all().filter(|regression| regression.id.starts_with(id));
        let only = starting.next().filter(|_| starting.next().is_none());
        self.regressions.get(id).or(only).ok_or_else(|| {
            let cure = suggest(id, self.regressions.keys().map(String::as_str));
            Error::Input(format!("`{id}` is neither a file nor the id of one regression; {cure}"))
        })
    }

    fn contents(&self, id: &str) -> Result<Contents> {
        let shipped = |name| {
            Some((name, SHIPPED.get_file(Path::new(id).join(name))?.contents_utf8()?.to_owned()))
        };
        match self.own_folder(id).filter(|_| self.own.contains(id)) {
            Some(own) => folder::read(&own),
            None => Ok(folder::FILES.into_iter().filter_map(shipped).collect()),
        }
    }

    /// Copies a regression's files.
    pub(crate) fn export(&self, id: &str, to: &Path) -> Result<()> {
        folder::save(to, &self.contents(id)?)
    }

    pub(crate) fn replay(&self, regression: &Regression) -> Result<Replay> {
        let origin = self.own_folder(&regression.id).unwrap_or_default().join(SCENARIO_FILE);
        let json = self.contents(&regression.id)?.remove(SCENARIO_FILE).unwrap_or_default();
        Ok(Replay::of(
            Scenario::parse(&origin.display().to_string(), &json)?,
            Some(regression.clone()),
        ))
    }

    pub(crate) fn standing(&self, fingerprint: &Fingerprint, subject: &Identity) -> Standing {
        // A broad fingerprint holds only where triage vouched for it; elsewhere its scenario may pass.
        let holds = |regression: &&Regression| {
            let is_vouched =
                regression.status_for(subject).is_some_and(|status| status != Status::Fixed);
            regression
                .fingerprints
                .iter()
                .any(|own| own.stands_for(fingerprint) && (is_vouched || !own.or_more))
        };
        // One that is on record for this subject wins, then an exact fingerprint. A merged
        // finding may still ship under its own id, so last, the record that absorbed it.
        let known = self.all().filter(holds).max_by_key(|regression| {
            let (status, is_exact) =
                (regression.status_for(subject), regression.fingerprints.contains(fingerprint));
            (
                status.is_some(),
                status != Some(Status::Fixed),
                is_exact,
                regression.fingerprints.len(),
            )
        });
        known.map_or(Standing::unheard_of(fingerprint), |regression| {
            regression.standing(subject, Some(fingerprint))
        })
    }

    /// Whether a violation that is not shrunk yet may well be a bug that `subject` is known to have.
    pub(crate) fn has_the_like_of(
        &self,
        violation: &Violation,
        features: &Features,
        subject: &Identity,
    ) -> bool {
        let features: BTreeSet<String> = features.iter().map(ToString::to_string).collect();
        let fits = |own: &Fingerprint| {
            own.covers(violation.oracle, &violation.symptom)
                && own.features.iter().all(|one| features.contains(one))
        };
        let is_triaged = |one: &Regression| {
            matches!(one.status_for(subject), Some(Status::Known | Status::ByDesign))
        };
        self.all().any(|one| one.fingerprints.iter().any(fits) && is_triaged(one))
    }

    /// Files the finding in `source` if it is new, or notes a known bug on subjects that are new to it.
    pub(crate) fn adopt(&mut self, source: &Path) -> Result<()> {
        let found = Self::read(source)?;
        let (Some(lock), Some(folder)) =
            (self.lock()?, self.own_folder(&found.id).filter(|_| source.ends_with(&found.id)))
        else {
            return Ok(());
        };
        self.reload(&found.id)?;
        if !self.regressions.contains_key(&found.id) {
            folder::save(&folder, &folder::read(source)?)?;
            return self.reload(&found.id);
        }
        drop(lock);
        found.sightings.iter().try_for_each(|new| self.note(&found.id, &new.subject))
    }

    /// Adds a sighting, unless the record already says that `subject` has the bug.
    pub(crate) fn note(&mut self, id: &str, subject: &Identity) -> Result<()> {
        self.change(id, |regression| {
            if regression.status_for(subject).is_none() {
                regression.sight(Status::New, subject);
            }
        })
    }

    /// Records what a replay has shown. One that has returned stays on record as fixed, and so
    /// fails every run until it is fixed again or triaged anew.
    pub(crate) fn learn(&mut self, replayed: &Replayed) -> Result<()> {
        self.change(&replayed.id, |regression| match replayed.outcome {
            Outcome::Fixed => regression.sight(Status::Fixed, &replayed.subject),
            Outcome::Flaky if regression.reproduces.is_certain() => {
                regression.reproduces = replayed.reproduces
            }
            _ => {}
        })
    }

    /// Edits a record as it is on disk now. A shipped one is first copied into the user's folder.
    pub(crate) fn change(&mut self, id: &str, edit: impl Fn(&mut Regression)) -> Result<()> {
        let edited = |store: &Self| {
            let mut regression = store.regressions.get(id)?.clone();
            edit(&mut regression);
            (regression != store.regressions[id]).then_some(regression)
        };
        let Some(_lock) = edited(self).map(|_| self.lock()).transpose()?.flatten() else {
            return Ok(());
        };
        self.reload(id)?;
        let Some((regression, folder)) = edited(self).zip(self.own_folder(id)) else {
            return Ok(());
        };
        let is_retitled = regression.summary != self.regressions[id].summary;
        let mut contents = if self.own.contains(id) && !is_retitled {
            Contents::new()
        } else {
            self.contents(id)?
        };
        if let Some(issue) = contents.get_mut(ISSUE_FILE).filter(|_| is_retitled) {
            issue.replace_range(
                ..issue.find('\n').unwrap_or_default(),
                &issue::heading(&regression.summary),
            );
        }
        contents.insert(RECORD_FILE, regression.to_json());
        folder::save(&folder, &contents)?;
        self.reload(id)
    }

    /// Makes one regression of two that are the same bug. `into` keeps its scenario.
    pub(crate) fn merge(&mut self, duplicate: &Regression, into: &str) -> Result<()> {
        self.change(into, |into| into.absorb(duplicate))?;
        self.regressions.remove(&duplicate.id);
        let folder = self.own_folder(&duplicate.id).filter(|folder| folder.exists());
        folder.map_or(Ok(()), |folder| fs::remove_dir_all(&folder).at(&folder))
    }
}
