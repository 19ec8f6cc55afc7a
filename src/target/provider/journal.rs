//! A write-ahead log of the real objects that are not yet destroyed. An entry is written before the
//! provider is asked to create the object, so that a killed run can be cleaned up.
//!
//! It holds whole states, secrets and all, so it lives in the user's private state folder and
//! never beside a report.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::real_provider::Build;
use super::world::World;
use crate::engine::ProviderSpec;
use crate::error::{Context, Result};
use crate::parsing;

pub(super) const FORMAT: u32 = 2;
const EXTENSION: &str = "jsonl";

/// The first line of a journal file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Header {
    pub format: u32,
    pub provider: ProviderSpec,
    pub earlier: Option<ProviderSpec>,
    /// Lets a cleanup check that it reaches the server or account where the objects were made.
    #[serde(flatten)]
    pub world: World,
    /// Where the provider ran, and so where its files are.
    pub folder: PathBuf,
}

/// An object as a provider last gave it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Object {
    pub state: Vec<u8>,
    pub private: Vec<u8>,
    pub identity: Option<Vec<u8>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    /// The unique name prefix of the scenario run that made the object.
    pub owner: String,
    pub kind: String,
    #[serde(rename = "era")]
    pub build: Build,
    pub certainty: Certainty,
    /// The planned state, or with `Certainty::Made`, the state that the provider returned.
    pub object: Object,
    /// The id that the object will have, going by the ids of others of its type.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub likely_id: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Certainty {
    /// The provider has been asked, and has not answered.
    Asked,
    /// The provider returned an error, which does not prove that it created nothing.
    Refused,
    Made,
}

/// An open journal file. Each line after the header sets or removes one entry.
pub(super) struct Journal {
    pub header: Header,
    pub entries: BTreeMap<u64, Entry>,
    pub path: PathBuf,
    /// Locked for as long as its run lives.
    file: File,
    header_length: u64,
    next_key: u64,
}

pub(super) fn home() -> PathBuf {
    let state = dirs::state_dir().or_else(dirs::data_local_dir);
    state.unwrap_or_else(std::env::temp_dir).join("samestate/journals")
}

impl Journal {
    pub(super) fn begin(header: Header) -> Result<Self> {
        let home = home();
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&home).at(&home)?;
        let mut draft =
            tempfile::Builder::new().prefix("run-").append(true).tempfile_in(&home).at(&home)?;
        let line = serde_json::to_string(&header).at(&home)? + "\n";
        let path = draft.path().with_extension(EXTENSION);
        // Rename to `.jsonl`, which a cleanup looks for, only once the file is locked and has its
        // header.
        draft.as_file().lock().and_then(|()| draft.write_all(line.as_bytes())).at(&path)?;
        let file = draft.persist_noclobber(&path).at(&path)?;
        let header_length = line.len() as u64;
        Ok(Self { header, entries: BTreeMap::new(), path, file, header_length, next_key: 0 })
    }

    /// The journals that no running process has locked.
    pub(super) fn abandoned() -> Result<Vec<Self>> {
        let paths = fs::read_dir(home()).into_iter().flatten().flatten().map(|entry| entry.path());
        let journals = paths.filter(|path| path.extension().is_some_and(|end| end == EXTENSION));
        journals.filter_map(|path| Self::take_over(&path).transpose()).collect()
    }

    fn take_over(path: &Path) -> Result<Option<Self>> {
        let opened = File::options().read(true).append(true).open(path).ok();
        let Some(mut file) = opened.filter(|file| file.try_lock().is_ok()) else { return Ok(None) };
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).at(path)?;
        let text = String::from_utf8_lossy(&bytes);
        let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
        let header = parsing::parse_json(&path.display().to_string(), first, FORMAT)?;
        let mut entries = BTreeMap::new();
        // Skip a line that a crash truncated: nothing was done on the strength of it.
        for (key, entry) in rest.lines().filter_map(|line| serde_json::from_str(line).ok()) {
            set(&mut entries, key, entry);
        }
        if !text.ends_with('\n') {
            file.write_all(b"\n").at(path)?;
        }
        let header_length = first.len() as u64 + 1;
        let next_key = entries.last_key_value().map_or(0, |(last, _)| last + 1);
        Ok(Some(Self { header, entries, path: path.to_owned(), file, header_length, next_key }))
    }

    pub(super) fn add(&mut self, entry: Entry) -> Result<u64> {
        let key = self.next_key;
        self.next_key += 1;
        let must_last = !self.header.provider.is_local();
        self.set(key, Some(entry))?;
        if must_last { self.file.sync_data().at(&self.path).map(|()| key) } else { Ok(key) }
    }

    pub(super) fn set(&mut self, key: u64, entry: Option<Entry>) -> Result<()> {
        let line = serde_json::to_string(&(key, &entry)).at(&self.path)? + "\n";
        set(&mut self.entries, key, entry);
        if self.entries.is_empty() {
            return self.file.set_len(self.header_length).at(&self.path);
        }
        self.file.write_all(line.as_bytes()).at(&self.path)
    }
}

fn set(entries: &mut BTreeMap<u64, Entry>, key: u64, entry: Option<Entry>) {
    match entry {
        Some(entry) => entries.insert(key, entry),
        None => entries.remove(&key),
    };
}

impl Drop for Journal {
    fn drop(&mut self) {
        if self.entries.is_empty() {
            let _ = fs::remove_file(&self.path);
        }
    }
}
