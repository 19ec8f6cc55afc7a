//! Reads the user's files, and writes files atomically so that a crash never leaves half of one.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::Serialize;

use crate::error::{Context, Error, Result};
use crate::locked;

/// A thousand times the size of a generated scenario.
const MAX_MEBIBYTES: u64 = 16;
const SCRATCH: &str = "samestate-";
/// A socket's whole path must fit in about a hundred bytes.
const MAX_SOCKET_FOLDER: usize = 60;

/// The name prefix of a draft: a file or folder that is renamed once it is completely written.
pub(crate) const DRAFT: &str = ".samestate-draft";

/// The folders to remove if the process has to exit without running destructors.
static TEMPORARY_FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Reads UTF-8, or UTF-16 that has a byte-order mark.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    read_text_up_to(path, MAX_MEBIBYTES)
}

pub(crate) fn read_text_up_to(path: &Path, mebibytes: u64) -> Result<String> {
    let refuse = |why: String| Error::Input(format!("{}: {why}", path.display()));
    let mut bytes = Vec::new();
    fs::File::open(path)
        .and_then(|file| file.take((mebibytes << 20) + 1).read_to_end(&mut bytes))
        .map_err(|cause| refuse(format!("{cause}; check the path")))?;
    if bytes.len() as u64 > mebibytes << 20 {
        return Err(refuse(format!("larger than the limit of {mebibytes} MiB; split it")));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        return Err(refuse("not UTF-8 text; save it as UTF-8".into()));
    }
    Ok(text.into_owned())
}

/// Replaces `path` in one step, making its folder if need be.
pub(crate) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(path, content.as_ref(), 0o666)
}

pub(crate) fn write_executable(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(path, content.as_ref(), 0o777)
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write(path, serde_json::to_string_pretty(value).at(path)? + "\n")
}

/// The umask applies to `mode`.
fn replace(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    fs::create_dir_all(folder).at(folder)?;
    let mut draft = tempfile::Builder::new()
        .prefix(DRAFT)
        .permissions(fs::Permissions::from_mode(mode))
        .tempfile_in(folder)
        .at(folder)?;
    draft.write_all(content).at(path)?;
    draft.persist(path).at(path).map(drop)
}

/// Removes the drafts that a killed run left in `folder` and its direct subfolders. The caller must
/// ensure that no other run is writing there.
pub(crate) fn sweep_drafts(folder: &Path) {
    let entries = walkdir::WalkDir::new(folder).min_depth(1).max_depth(2).into_iter().flatten();
    for draft in entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(DRAFT))
        .collect::<Vec<_>>()
    {
        let _ = fs::remove_dir_all(draft.path()).or_else(|_| fs::remove_file(draft.path()));
    }
}

/// A private folder that is removed when dropped.
pub(crate) fn scratch() -> Result<tempfile::TempDir> {
    scratch_in(&std::env::temp_dir())
}

/// Like [`scratch`], but with a path short enough to hold a Unix socket.
pub(crate) fn socket_scratch() -> Result<tempfile::TempDir> {
    let usual = std::path::absolute(std::env::temp_dir()).unwrap_or_default();
    scratch_in(if usual.as_os_str().len() <= MAX_SOCKET_FOLDER {
        &usual
    } else {
        Path::new("/tmp")
    })
}

fn scratch_in(folder: &Path) -> Result<tempfile::TempDir> {
    let scratch = tempfile::Builder::new()
        .prefix(SCRATCH)
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir_in(folder)
        .while_trying_to("make a temporary folder (check TMPDIR)")?;
    note_temporary(scratch.path());
    Ok(scratch)
}

pub(crate) fn note_temporary(folder: &Path) {
    let mut folders = locked(&TEMPORARY_FOLDERS);
    folders.retain(|folder| folder.exists());
    folders.push(folder.to_owned());
}

pub(crate) fn remove_temporary_folders() {
    // Never release the lock, so that a thread which makes another temporary folder blocks.
    let folders = locked(&TEMPORARY_FOLDERS);
    folders.iter().for_each(|folder| drop(fs::remove_dir_all(folder)));
    std::mem::forget(folders);
}

/// `path` without links, `.` or `..`, as far as it exists.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved =
        |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(resolved).unwrap_or(path)
}

/// Expands a leading `~` in a path from the settings or a flag, where no shell has done so.
pub(crate) fn expand_home(path: &Path) -> PathBuf {
    path.to_str().map_or_else(|| path.to_owned(), |text| shellexpand::tilde(text).as_ref().into())
}

pub(crate) fn is_scratch(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SCRATCH))
}
