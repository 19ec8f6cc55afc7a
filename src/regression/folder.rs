//! A finding's folder on disk, which is either whole or not there.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{ISSUE_FILE, RECORD_FILE, SCENARIO_FILE, SCRIPT_FILE};
use crate::error::{Context, Result};
use crate::files;

/// The record comes last, since a folder without one is not a regression.
pub(super) const FILES: [&str; 4] = [SCENARIO_FILE, ISSUE_FILE, SCRIPT_FILE, RECORD_FILE];

/// The text of each file.
pub(crate) type Contents = BTreeMap<&'static str, String>;

/// One that was written by hand may have only its scenario and its record.
pub(crate) fn read(folder: &Path) -> Result<Contents> {
    let names = FILES
        .into_iter()
        .filter(|name| [SCENARIO_FILE, RECORD_FILE].contains(name) || folder.join(name).exists());
    names.map(|name| Ok((name, files::read_text(&folder.join(name))?))).collect()
}

/// A new folder is written under another name, and appears all at once.
pub(crate) fn save(folder: &Path, contents: &Contents) -> Result<()> {
    if folder.exists() {
        return fill(folder, contents);
    }
    let parent = folder.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(parent).at(parent)?;
    let draft = tempfile::Builder::new()
        .prefix(files::DRAFT)
        .permissions(fs::Permissions::from_mode(0o755))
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
    FILES.into_iter().filter_map(|name| Some((name, contents.get(name)?))).try_for_each(
        |(name, text)| {
            if name == SCRIPT_FILE {
                files::write_executable(&folder.join(name), text)
            } else {
                files::write(&folder.join(name), text)
            }
        },
    )
}
