//! Reads and writes a finding's folder. A new folder appears atomically.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{ISSUE_FILE, RECORD_FILE, SCENARIO_FILE, SCRIPT_FILE};
use crate::engine::DEBUG_FILE;
use crate::error::{Context, Error, Result};
use crate::files;

/// In the order of writing. The record is last, since a folder without one is not a regression.
pub(super) const FILES: [&str; 4] = [SCENARIO_FILE, ISSUE_FILE, SCRIPT_FILE, RECORD_FILE];

/// File contents by name. They are bytes, since an editor may have changed the encoding.
pub(crate) type Contents = BTreeMap<&'static str, Vec<u8>>;

/// Whether `folder` has any of a finding's files.
pub(crate) fn is_taken(folder: &Path) -> bool {
    FILES.iter().any(|name| folder.join(name).exists())
}

/// Only the scenario and the record are required, since a hand-written regression may have no more.
pub(crate) fn read(folder: &Path) -> Result<Contents> {
    let names = FILES
        .into_iter()
        .chain([DEBUG_FILE])
        .filter(|name| [SCENARIO_FILE, RECORD_FILE].contains(name) || folder.join(name).exists());
    let read = |name| {
        let path = folder.join(name);
        let refuse = |cause| Error::Input(format!("{}: {cause}; check the path", path.display()));
        Ok((name, fs::read(&path).map_err(refuse)?))
    };
    names.map(read).collect()
}

/// A new folder is written under a temporary name and then renamed, so that it appears atomically.
pub(crate) fn save(folder: &Path, contents: &Contents) -> Result<()> {
    if folder.exists() {
        return fill(folder, contents);
    }
    let parent = folder.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(parent).at(parent)?;
    let draft = tempfile::Builder::new()
        .prefix(files::DRAFT)
        .permissions(fs::Permissions::from_mode(0o777))
        .tempdir_in(parent)
        .at(parent)?;
    fill(draft.path(), contents)?;
    match fs::rename(draft.path(), folder) {
        // Another run got there first.
        Err(_) if folder.exists() => Ok(()),
        outcome => outcome.at(folder),
    }
}

fn fill(folder: &Path, contents: &Contents) -> Result<()> {
    [DEBUG_FILE]
        .into_iter()
        .chain(FILES)
        .filter_map(|name| Some((name, contents.get(name)?)))
        .try_for_each(|(name, text)| {
            if name == SCRIPT_FILE {
                files::write_executable(&folder.join(name), text)
            } else {
                files::write(&folder.join(name), text)
            }
        })
}
