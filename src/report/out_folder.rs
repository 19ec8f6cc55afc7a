//! The `--out` folder. It may hold the user's files, so only what we wrote is replaced or deleted.
//!
//! A report file is recognised by a marker near its start. Every other file that we write is
//! listed, with its checksum, in a manifest.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Component, Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{FINDINGS, HTML_FILE, JUNIT_FILE, REPORT_FILE, Report, SUMMARY_FILE, WAIVED, console};
use crate::campaign::Loose;
use crate::error::{Context, Error, Result};
use crate::finding::folder::{self, Contents};
use crate::{files, parsing};
use strum::VariantArray;

const MANIFEST: &str = ".samestate-files";
const FORMAT: u32 = 1;

/// The name of each report file, and the marker that shows that samestate wrote it.
const REPORTS: [(&str, &str); 4] = [
    (REPORT_FILE, "\"shard\":"),
    (JUNIT_FILE, "<testsuites name=\"samestate\""),
    (SUMMARY_FILE, "## samestate: "),
    (HTML_FILE, "<title>samestate: "),
];

/// One line of the manifest: files that were written together, and are only deleted together.
#[derive(Serialize, Deserialize)]
struct Written {
    format: u32,
    checksums: BTreeMap<PathBuf, String>,
}

fn checksum(content: &[u8]) -> String {
    crate::digest(content, usize::MAX)
}

pub(crate) struct OutFolder {
    path: PathBuf,
    /// Each run holds a shared lock on the manifest, so that a concurrent run does not delete its
    /// files.
    manifest: File,
}

impl OutFolder {
    /// Refuses a folder in which a report or a finding would replace one of the user's files.
    pub(crate) fn check(path: &Path, regressions: &Path) -> Result<()> {
        if files::resolve(regressions).starts_with(files::resolve(&path.join(FINDINGS))) {
            return Err(Error::Input(format!(
                "{}: the regressions are where each run replaces its findings; give --out another folder",
                regressions.display()
            )));
        }
        let is_not_ours = |(name, mark): &(&str, &str)| {
            let text = fs::read(path.join(name)).unwrap_or_default();
            !text.is_empty()
                && !String::from_utf8_lossy(&text[..text.len().min(1000)]).contains(mark)
        };
        REPORTS.into_iter().find(is_not_ours).map_or(Ok(()), |(name, _)| {
            Err(Error::Input(format!(
                "{}: samestate did not write this, and will not replace it; move it, or give --out another folder",
                path.join(name).display()
            )))
        })
    }

    /// Opens the folder for a new run, and removes what earlier runs wrote there.
    pub(crate) fn open(path: &Path, regressions: &Path) -> Result<Self> {
        let out = Self::open_to_add(path, regressions)?;
        out.manifest.unlock().at(path)?;
        // If another run holds the lock, it is still going, so leave its findings alone.
        if out.manifest.try_lock().is_ok() {
            out.remove_earlier_files()?;
        }
        out.manifest.lock_shared().at(path).map(|()| out)
    }

    pub(crate) fn open_to_add(path: &Path, regressions: &Path) -> Result<Self> {
        Self::check(path, regressions)?;
        let manifest = fs::create_dir_all(path)
            .and_then(|()| {
                File::options().create(true).read(true).append(true).open(path.join(MANIFEST))
            })
            .and_then(|manifest| manifest.lock_shared().map(|()| manifest))
            .at(path)?;
        Ok(Self { path: path.to_owned(), manifest })
    }

    /// Whether a new run in `out` would remove the file or folder at `path`.
    pub(crate) fn would_clear(out: &Path, path: &Path) -> bool {
        let path = files::resolve(path);
        let loose = Loose::VARIANTS.iter().map(ToString::to_string);
        loose
            .chain([FINDINGS, WAIVED, super::SIGHTED, super::changes::FOLDER].map(str::to_owned))
            .any(|name| path.starts_with(files::resolve(&out.join(name))))
    }

    /// Whether `out` holds the report of a search, and not of a replay.
    pub(crate) fn holds_a_search(out: &Path) -> bool {
        Report::load(out).is_ok_and(|report| !report.budget.is_empty())
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    fn remove_earlier_files(&self) -> Result<()> {
        let manifest = self.path.join(MANIFEST);
        let lines = fs::read_to_string(&manifest).at(&manifest)?;
        // Skip a line that a crash truncated: the files that it lists were never written.
        let listed =
            lines.lines().filter_map(|line| parsing::parse_json(MANIFEST, line, FORMAT).ok());
        for Written { checksums, .. } in listed {
            let is_untouched = |(name, expected): (&PathBuf, &String)| {
                name.components().all(|part| matches!(part, Component::Normal(_)))
                    && match fs::read(self.path.join(name)) {
                        Ok(content) => checksum(&content) == *expected,
                        Err(cause) => cause.kind() == ErrorKind::NotFound,
                    }
            };
            if checksums.iter().all(is_untouched) {
                checksums.keys().for_each(|name| drop(fs::remove_file(self.path.join(name))));
                let folders: BTreeSet<_> =
                    checksums.keys().flat_map(|name| name.ancestors().skip(1)).collect();
                let inner = folders.into_iter().rev().filter(|name| !name.as_os_str().is_empty());
                inner.for_each(|name| drop(fs::remove_dir(self.path.join(name))));
            }
        }
        let findings = self.path.join(FINDINGS);
        files::sweep_drafts(&findings);
        let kept = fs::read_dir(&findings).into_iter().flatten().flatten();
        let kept =
            kept.filter(|entry| folder::is_taken(&entry.path())).map(|entry| entry.file_name());
        let kept = kept.sorted().map(|name| console::inert(&name.to_string_lossy())).join(", ");
        if !kept.is_empty() {
            console::notice(&format!(
                "Keeping in {}, since they are not as the last run wrote them: {kept}",
                findings.display()
            ));
        }
        self.manifest.set_len(0).at(&manifest)
    }

    fn list<'a>(&self, files: impl IntoIterator<Item = (PathBuf, &'a [u8])>) -> Result<()> {
        let checksums =
            files.into_iter().map(|(name, content)| (name, checksum(content))).collect();
        let line = serde_json::to_string(&Written { format: FORMAT, checksums }).at(&self.path)?;
        (&self.manifest).write_all(format!("{line}\n").as_bytes()).at(&self.path.join(MANIFEST))
    }

    /// Writes a file and lists it in the manifest. A different file of that name is kept, with a notice.
    pub(crate) fn add_file(&self, name: &Path, content: &[u8]) -> Result<()> {
        let path = self.path.join(name);
        if fs::read(&path).is_ok_and(|existing| existing == content) {
            return Ok(());
        }
        if path.exists() {
            console::notice(&format!("Keeping {}; move it to get this run's.", path.display()));
            return Ok(());
        }
        self.list([(name.to_owned(), content)])?;
        files::write(&path, content)
    }

    /// Writes a finding's folder, unless the user, or a run beside this one, has it there already.
    pub(crate) fn add_finding(&self, id: &str, contents: &Contents) -> Result<()> {
        let name = Path::new(FINDINGS).join(id);
        if folder::is_taken(&self.path.join(&name)) {
            return Ok(());
        }
        self.list(contents.iter().map(|(file, content)| (name.join(file), &content[..])))?;
        folder::save(&self.path.join(name), contents)
    }
}
