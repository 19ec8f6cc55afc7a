//! The regressions that a run knows of: the user's folder, over those that ship in the binary.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

use super::record::FORMAT;
use super::{Fingerprint, RECORD_FILE, Regression, SCENARIO_FILE, Status, WriteUp};
use crate::campaign::Replay;
use crate::engine::{Identity, Subject};
use crate::error::{Context, Error, Result, suggest};
use crate::files;
use crate::scenario::Scenario;

static SHIPPED: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/regressions");

#[derive(Default)]
pub(crate) struct Store {
    /// None for a store that files nothing.
    folder: Option<PathBuf>,
    regressions: BTreeMap<String, Regression>,
}

/// What the store makes of a finding.
#[derive(Debug, Clone)]
pub(crate) struct Standing {
    pub id: String,
    /// Never `Fixed`: a finding that is on record as fixed has returned, and is new again.
    pub status: Status,
    pub has_returned: bool,
    pub summary: Option<String>,
    pub link: Option<String>,
    /// The fingerprint on record, if it stands for more than itself.
    pub broad: Option<Fingerprint>,
}

impl Store {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let mut store = Self { folder: Some(folder.to_owned()), regressions: BTreeMap::new() };
        for file in
            SHIPPED.dirs().filter_map(|shipped| shipped.get_file(shipped.path().join(RECORD_FILE)))
        {
            let origin = file.path().display().to_string();
            store.insert(files::parse_json(
                &origin,
                file.contents_utf8().unwrap_or_default(),
                FORMAT,
            )?);
        }
        if folder.exists() {
            let listing = fs::read_dir(folder).map_err(|cause| {
                Error::Input(format!("{}: {cause}; give --regressions a folder", folder.display()))
            })?;
            for own in listing
                .flatten()
                .map(|entry| entry.path())
                .filter(|own| own.join(RECORD_FILE).is_file())
            {
                let regression = Self::read(&own)?;
                if !own.ends_with(&regression.id) {
                    let id = &regression.id;
                    return Err(Error::Input(format!(
                        "{}: its id is `{id}`; name the folder so",
                        own.display()
                    )));
                }
                store.insert(regression);
            }
        }
        Ok(store)
    }

    /// The same knowledge, in a store that files nothing.
    pub(crate) fn read_only(&self) -> Self {
        Self { folder: None, regressions: self.regressions.clone() }
    }

    /// Reads the record in a finding's folder.
    pub(crate) fn read(folder: &Path) -> Result<Regression> {
        let path = folder.join(RECORD_FILE);
        files::parse_json(&path.display().to_string(), &files::read_text(&path)?, FORMAT)
    }

    fn insert(&mut self, regression: Regression) {
        self.regressions.insert(regression.id.clone(), regression);
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Regression> {
        self.regressions.values()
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

    fn own_folder(&self, id: &str) -> Option<PathBuf> {
        self.folder.as_ref().map(|folder| folder.join(id))
    }

    pub(crate) fn replay(&self, regression: &Regression) -> Result<Replay> {
        let own = self.own_folder(&regression.id).map(|folder| folder.join(SCENARIO_FILE));
        let shipped = SHIPPED.get_file(Path::new(&regression.id).join(SCENARIO_FILE));
        let scenario = match (own, shipped.and_then(|file| file.contents_utf8())) {
            (Some(own), shipped) if own.exists() || shipped.is_none() => Scenario::load(own)?,
            (_, shipped) => Scenario::parse(&regression.id, shipped.unwrap_or_default())?,
        };
        Ok(Replay { scenario, attempts: regression.attempts() })
    }

    /// Those that nobody has triaged on one of `subjects`.
    pub(crate) fn untriaged(&self, subjects: &[Subject]) -> Result<Vec<Replay>> {
        let is_new = |regression: &&Regression| {
            subjects
                .iter()
                .any(|subject| regression.status_on(subject.identity()) == Some(Status::New))
        };
        self.all().filter(is_new).map(|regression| self.replay(regression)).collect()
    }

    pub(crate) fn standing(&self, fingerprint: &Fingerprint, subject: &Identity) -> Standing {
        // A broad fingerprint holds only where triage vouched for it; elsewhere its scenario may pass.
        let holds = |regression: &&Regression| {
            let is_vouched = regression.status_on(subject).is_some();
            regression
                .fingerprints
                .iter()
                .any(|own| own.stands_for(fingerprint) && (is_vouched || !own.or_more))
        };
        // One that is on record for this subject wins, then an exact fingerprint. A merged
        // finding may still ship under its own id, so last, the record that absorbed it.
        let holders = self.all().filter(holds);
        let known = holders.max_by_key(|regression| {
            let is_exact = regression.fingerprints.contains(fingerprint);
            (regression.status_on(subject).is_some(), is_exact, regression.fingerprints.len())
        });
        let status = known.and_then(|regression| regression.status_on(subject));
        Standing {
            id: known.map_or_else(|| fingerprint.id(), |regression| regression.id.clone()),
            status: status.filter(|status| *status != Status::Fixed).unwrap_or(Status::New),
            broad: known.and_then(|known| {
                known
                    .fingerprints
                    .iter()
                    .find(|own| own.or_more && own.stands_for(fingerprint))
                    .cloned()
            }),
            has_returned: status == Some(Status::Fixed),
            summary: known.map(|regression| regression.summary.clone()),
            link: known.and_then(|regression| regression.link.clone()),
        }
    }

    /// Files a finding that is new, or notes a known bug on a subject that is new to it.
    pub(crate) fn file(&mut self, standing: &Standing, write_up: &WriteUp) -> Result<()> {
        let Some(folder) = self.own_folder(&standing.id) else { return Ok(()) };
        if self.regressions.contains_key(&standing.id) {
            return write_up
                .record
                .sightings
                .iter()
                .try_for_each(|new| self.note(standing, &new.subject));
        }
        write_up.save(&folder, &standing.id)?;
        self.insert(write_up.record.clone());
        Ok(())
    }

    /// Adds a sighting, unless the record already says that `subject` has the bug.
    pub(crate) fn note(&mut self, standing: &Standing, subject: &Identity) -> Result<()> {
        let unsighted = self
            .regressions
            .get(&standing.id)
            .filter(|known| known.status_on(subject).is_none_or(|status| status == Status::Fixed));
        let Some(mut regression) = unsighted.cloned() else { return Ok(()) };
        regression.sight(Status::New, subject);
        self.update(regression)
    }

    /// Saves a changed record. A shipped regression is first copied into the user's folder.
    pub(crate) fn update(&mut self, regression: Regression) -> Result<()> {
        let Some(folder) = self.own_folder(&regression.id) else { return Ok(()) };
        for file in SHIPPED.get_dir(&regression.id).into_iter().flat_map(Dir::files) {
            let path = folder.join(file.path().file_name().unwrap_or_default());
            let write = if path.ends_with(super::SCRIPT_FILE) {
                files::write_executable
            } else {
                files::write
            };
            if !path.exists() {
                write(&path, file.contents())?;
            }
        }
        files::write_json(&folder.join(RECORD_FILE), &regression)?;
        self.insert(regression);
        Ok(())
    }

    /// Makes one regression of two that are the same bug. `into` keeps its scenario.
    pub(crate) fn merge(&mut self, duplicate: &Regression, mut into: Regression) -> Result<()> {
        let fresh =
            duplicate.fingerprints.iter().filter(|print| !into.fingerprints.contains(print));
        into.fingerprints.extend(fresh.cloned().collect::<Vec<_>>());
        for sighting in
            duplicate.sightings.iter().filter(|sighting| sighting.status != Status::Fixed)
        {
            if into.status_on(&sighting.subject).is_none() {
                into.sight(sighting.status, &sighting.subject);
            }
        }
        self.update(into)?;
        self.regressions.remove(&duplicate.id);
        let folder = self.own_folder(&duplicate.id).filter(|folder| folder.exists());
        folder.map_or(Ok(()), |folder| fs::remove_dir_all(&folder).at(&folder))
    }
}
