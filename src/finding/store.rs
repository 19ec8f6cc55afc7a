//! The regressions that a run knows of: those that ship in the binary, those in the user's
//! folder, and those that the run has just found.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use itertools::Itertools;

use super::additions::{self, Additions};
use super::folder::{self, Contents};
use super::record::FORMAT;
use super::{Finding, Rate, format2};
use super::{
    ISSUE_FILE, Outcome, RECORD_FILE, Regression, Replay, Replayed, SCENARIO_FILE, Status, issue,
    misfiled,
};
use crate::engine::{DEBUG_FILE, Identity};
use crate::error::{Context, Error, Result, suggest};
use crate::scenario::Scenario;
use crate::{credentials, files, parsing};

static SHIPPED: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/regressions");

#[derive(Default, Clone)]
pub(crate) struct Store {
    folder: Option<PathBuf>,
    may_write: bool,
    regressions: BTreeMap<String, Regression>,
    /// As they ship, without the user's additions.
    shipped: BTreeMap<String, Regression>,
    /// The ids that the user's folder has a record or additions for.
    own: BTreeSet<String>,
    /// The scenarios of new findings that are on no disk yet.
    unfiled: BTreeMap<String, Scenario>,
    /// A warning for each entry of the folder that is not a regression, but may be meant as one.
    pub warnings: Vec<String>,
    has_swept_drafts: bool,
}

impl Store {
    pub(crate) fn open(folder: &Path, with_shipped: bool) -> Result<Self> {
        let mut store =
            Self { folder: Some(folder.to_owned()), may_write: true, ..Self::default() };
        let shipped = SHIPPED.dirs().filter(|_| with_shipped);
        for file in shipped.filter_map(|shipped| shipped.get_file(shipped.path().join(RECORD_FILE)))
        {
            let regression: Regression = parsing::parse_json(
                &file.path().display().to_string(),
                file.contents_utf8().unwrap_or_default(),
                FORMAT,
            )?;
            store.regressions.insert(regression.id.clone(), regression);
        }
        store.shipped = store.regressions.clone();
        if folder.exists() {
            let listing = fs::read_dir(folder).map_err(|cause| {
                Error::Input(format!("{}: {cause}; give --regressions a folder", folder.display()))
            })?;
            let names = listing.flatten().filter_map(|entry| entry.file_name().into_string().ok());
            for name in names.filter(|name| !name.starts_with('.')).sorted() {
                store.reload(&name)?;
                if !store.own.contains(&name) {
                    store.warnings.extend(misfiled::reason(&folder.join(name)));
                }
            }
        }
        Ok(store)
    }

    /// The same regressions, in a store that never writes to disk.
    pub(crate) fn read_only(self) -> Self {
        Self { may_write: false, ..self }
    }

    /// Reads the record in a finding's folder, and migrates it.
    pub(crate) fn read(folder: &Path) -> Result<Regression> {
        Self::read_copy(folder, None)
    }

    fn read_copy(folder: &Path, shipped: Option<&Regression>) -> Result<Regression> {
        let path = folder.join(RECORD_FILE);
        let mut record: Regression =
            parsing::parse_json(&path.display().to_string(), &files::read_text(&path)?, FORMAT)?;
        if std::mem::replace(&mut record.format, FORMAT) < FORMAT {
            // A scenario that cannot be read is reported when it is needed.
            format2::migrate(
                &mut record,
                Scenario::load(folder.join(SCENARIO_FILE)).ok().as_ref(),
                shipped,
            );
        }
        Ok(record)
    }

    fn own_folder(&self, id: &str) -> Option<PathBuf> {
        self.folder.as_ref().map(|folder| folder.join(id))
    }

    /// The regression's folder, if the user has all of it, and not just additions to a shipped one.
    fn whole_folder(&self, id: &str) -> Option<PathBuf> {
        self.own_folder(id).filter(|folder| folder.join(RECORD_FILE).is_file())
    }

    /// Rereads one regression from the user's folder, if it is there.
    fn reload(&mut self, id: &str) -> Result<()> {
        let shipped = self.shipped.get(id);
        let additions = self
            .own_folder(id)
            .map(|folder| folder.join(additions::FILE))
            .filter(|file| file.is_file());
        let regression = match (self.whole_folder(id), shipped.zip(additions)) {
            (Some(folder), _) => {
                let own = Self::read_copy(&folder, shipped)?;
                if own.id != id {
                    return Err(Error::Input(format!(
                        "{}: its id is `{}`; name the folder so",
                        folder.display(),
                        own.id
                    )));
                }
                shipped.map_or_else(
                    || own.clone(),
                    |shipped| Additions::between(shipped, &own).onto(shipped.clone()),
                )
            }
            (None, Some((shipped, file))) => {
                let additions: Additions = parsing::parse_json(
                    &file.display().to_string(),
                    &files::read_text(&file)?,
                    additions::FORMAT,
                )?;
                additions.onto(shipped.clone())
            }
            (None, None) => return Ok(()),
        };
        self.own.insert(id.to_owned());
        self.unfiled.remove(id);
        self.regressions.insert(id.to_owned(), regression);
        Ok(())
    }

    /// Locks the folder until the returned file is dropped, and removes drafts that a killed run
    /// left. `None` if the store does not write.
    fn lock(&mut self) -> Result<Option<File>> {
        let Some(folder) = self.folder.as_ref().filter(|_| self.may_write) else { return Ok(None) };
        let lock = fs::create_dir_all(folder)
            .and_then(|()| File::open(folder))
            .and_then(|lock| lock.lock().map(|()| lock))
            .at(folder)?;
        if !std::mem::replace(&mut self.has_swept_drafts, true) {
            files::sweep_drafts(folder);
        }
        Ok(Some(lock))
    }

    /// Follows `same_as` links to the record that `regression` was finally merged into, or else
    /// returns `regression` itself.
    pub(super) fn follow<'a>(&'a self, regression: &'a Regression) -> &'a Regression {
        let next = |one: &&Regression| self.regressions.get(one.same_as.as_ref()?);
        // `same_as` links from two Git branches can form a cycle. Its records then count as
        // unmerged.
        let mut chain = std::iter::successors(Some(regression), next).take(self.regressions.len());
        chain.find(|one| next(one).is_none()).unwrap_or(regression)
    }

    pub(super) fn with_duplicates(&self) -> impl Iterator<Item = &Regression> {
        self.regressions.values()
    }

    /// Every regression that has not been merged into another.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Regression> + Clone {
        self.regressions.values().filter(|one| std::ptr::eq(self.follow(one), *one))
    }

    /// The unmerged regressions in the user's folder.
    pub(crate) fn own(&self) -> impl Iterator<Item = &Regression> + Clone {
        self.all().filter(|regression| self.own.contains(&regression.id))
    }

    /// The regressions that have been merged into `id`.
    pub(crate) fn duplicates_of(&self, id: &str) -> impl Iterator<Item = &Regression> {
        self.regressions.values().filter(move |one| one.id != id && self.follow(one).id == id)
    }

    /// Looks up a regression by its id or a unique prefix of it. The id of a merged duplicate gives
    /// the regression that it was merged into.
    pub(crate) fn get(&self, id: &str) -> Result<&Regression> {
        let only = || {
            let starting = self.regressions.values().filter(|one| one.id.starts_with(id));
            starting.map(|one| self.follow(one)).unique_by(|one| &one.id).exactly_one().ok()
        };
        let head = || self.regressions.values().find(|one| one.merged.contains(id));
        self.regressions.get(id).or_else(head).map(|one| self.follow(one)).or_else(only).ok_or_else(
            || {
                let cure = suggest(id, self.regressions.keys().map(String::as_str));
                Error::Input(format!(
                    "`{id}` is neither a file nor the id of one regression; {cure}"
                ))
            },
        )
    }

    fn contents(&self, id: &str) -> Result<Contents> {
        let shipped =
            |name| Some((name, SHIPPED.get_file(Path::new(id).join(name))?.contents().to_owned()));
        match self.whole_folder(id) {
            Some(own) => folder::read(&own),
            None => Ok(folder::FILES.into_iter().filter_map(shipped).collect()),
        }
    }

    /// A regression's files, for a report. Known credentials are hidden in all but the scenario.
    pub(crate) fn export(&self, id: &str) -> Result<Contents> {
        let mut contents = self.contents(id)?;
        for (_, content) in contents.iter_mut().filter(|(name, _)| **name != SCENARIO_FILE) {
            if let Ok(text) = str::from_utf8(content) {
                *content = credentials::hide(text).into();
            }
        }
        let shipped = self.shipped.get(id).filter(|_| self.whole_folder(id).is_none());
        if let Some(((text, old), new)) =
            contents.get_mut(ISSUE_FILE).zip(shipped).zip(self.regressions.get(id))
        {
            issue::bring_up_to_date(text, old, new);
        }
        contents.extend(self.regressions.get(id).map(|own| (RECORD_FILE, own.to_json().into())));
        Ok(contents)
    }

    pub(crate) fn replay(&self, regression: &Regression) -> Result<Replay> {
        let (record, scenario) = self.witness(&regression.id)?;
        Ok(Replay::of(scenario, Some(record)))
    }

    /// The record with this very id, even if it has been merged into another.
    pub(crate) fn record(&self, id: &str) -> Result<&Regression> {
        self.regressions.get(id).map_or_else(|| self.get(id), Ok)
    }

    /// That record, and its scenario.
    pub(crate) fn witness(&self, id: &str) -> Result<(Regression, Scenario)> {
        let record = self.record(id)?;
        let scenario = match (self.unfiled.get(id), self.whole_folder(id)) {
            (Some(unfiled), _) => unfiled.clone(),
            (None, Some(own)) => Scenario::load(own.join(SCENARIO_FILE))?,
            (None, None) => {
                let shipped = SHIPPED.get_file(Path::new(id).join(SCENARIO_FILE));
                Scenario::parse(
                    id,
                    shipped.and_then(|file| file.contents_utf8()).unwrap_or_default(),
                )?
            }
        };
        Ok((record.clone(), scenario))
    }

    /// Takes in a new finding, in memory, and returns its id, which no other regression has.
    pub(crate) fn remember(&mut self, finding: &Finding, same_as: Option<&str>) -> Result<String> {
        let same_as =
            same_as.map(|other| self.get(other).map(|head| head.id.clone())).transpose()?;
        let record = Regression { same_as, ..Regression::of(finding) };
        let id = record.fingerprints[0]
            .ids()
            .find(|id| !self.regressions.contains_key(id))
            .unwrap_or_default();
        self.unfiled.insert(id.clone(), finding.scenario.clone());
        self.regressions.insert(id.clone(), Regression { id: id.clone(), ..record });
        Ok(id)
    }

    /// Notes how often a finding reproduces, if it is not filed yet.
    pub(crate) fn note_rate(&mut self, id: &str, rate: Rate) {
        self.regressions
            .get_mut(id)
            .filter(|_| self.unfiled.contains_key(id))
            .into_iter()
            .for_each(|record| record.reproduces = rate);
    }

    /// Writes a finding that is only in memory, having put its record as it is now into `contents`.
    pub(crate) fn file(&mut self, id: &str, contents: &mut Contents) -> Result<()> {
        let Some(record) =
            self.regressions.get(id).filter(|_| self.unfiled.contains_key(id)).cloned()
        else {
            return Ok(());
        };
        contents.insert(RECORD_FILE, record.to_json().into());
        self.adopt(&record, contents)
    }

    /// Files a finding. If another run or shard has filed it already, only its subjects are added.
    pub(crate) fn adopt(&mut self, found: &Regression, contents: &Contents) -> Result<()> {
        let Some((lock, folder)) = self.lock()?.zip(self.own_folder(&found.id)) else {
            return Ok(());
        };
        self.reload(&found.id)?;
        if !self.own.contains(&found.id) && !self.shipped.contains_key(&found.id) {
            // A debug log is too large for a repository, and the script writes it again.
            let mut contents = contents.clone();
            contents.remove(DEBUG_FILE);
            folder::save(&folder, &contents)?;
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

    /// Records the result of a replay. A bug that has returned stays on record as fixed, and so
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

    /// Edits a record as it is on disk now, so that no other command's edit is lost. One that is not
    /// to be written is edited in memory.
    pub(crate) fn change(&mut self, id: &str, edit: impl Fn(&mut Regression)) -> Result<()> {
        // An edit that changes nothing leaves no trace, not even an empty folder.
        let is_moot = self.regressions.get(id).map(|one| self.follow(one)).is_none_or(|stored| {
            let mut edited = stored.clone();
            edit(&mut edited);
            edited == *stored
        });
        if is_moot {
            return Ok(());
        }
        let head = self.get(id)?.id.clone();
        let Some(_lock) = (if self.unfiled.contains_key(&head) { None } else { self.lock()? })
        else {
            self.regressions.get_mut(&head).into_iter().for_each(edit);
            return Ok(());
        };
        let mut regression = self.current(id)?;
        edit(&mut regression);
        self.save(&regression)
    }

    /// Merges two regressions that are the same bug. `into` keeps its scenario, and the folder of
    /// `duplicate` stays, with a `same_as` link.
    pub(crate) fn merge(&mut self, duplicate: &str, into: &str) -> Result<()> {
        let Some(_lock) = self.lock()? else { return Ok(()) };
        let (duplicate, mut into) = (self.current(duplicate)?, self.current(into)?);
        if duplicate.id == into.id {
            return Ok(());
        }
        into.absorb(&duplicate);
        self.save(&into)?;
        self.save(&Regression { same_as: Some(into.id), ..duplicate })
    }

    /// As `merge`, for findings of this run, which may be only in memory.
    pub(crate) fn group(&mut self, duplicate: &str, into: &str) -> Result<()> {
        if [duplicate, into].iter().all(|id| !self.unfiled.contains_key(*id)) {
            self.merge(duplicate, into)?;
        }
        self.regressions
            .entry(duplicate.to_owned())
            .and_modify(|own| own.same_as = Some(into.to_owned()));
        Ok(())
    }

    /// Rereads the record of `id` from disk, following `same_as` links. The caller holds the lock.
    fn current(&mut self, id: &str) -> Result<Regression> {
        let mut id = id.to_owned();
        loop {
            self.reload(&id)?;
            match self.get(&id)? {
                same if same.id == id => return Ok(same.clone()),
                other => id = other.id.clone(),
            }
        }
    }

    /// Writes a record, or for a shipped one, what the user has added. The caller holds the lock.
    fn save(&mut self, regression: &Regression) -> Result<()> {
        let (id, stored) = (&regression.id, &self.regressions[&regression.id]);
        let Some(folder) = self.own_folder(id).filter(|_| stored != regression) else {
            return Ok(());
        };
        if let Some(shipped) = self.shipped.get(id).filter(|_| self.whole_folder(id).is_none()) {
            files::write_json(
                &folder.join(additions::FILE),
                &Additions::between(shipped, regression),
            )?;
            return self.reload(id);
        }
        let mut contents = self.contents(id)?;
        contents.retain(|name, _| *name == ISSUE_FILE);
        contents.values_mut().for_each(|text| issue::bring_up_to_date(text, stored, regression));
        contents.insert(RECORD_FILE, regression.to_json().into());
        folder::save(&folder, &contents)?;
        self.reload(id)
    }
}
