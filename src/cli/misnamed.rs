//! Warnings about files that the user probably expects samestate to read, but that are misnamed or
//! misplaced.

use std::path::{Path, PathBuf};

use itertools::Itertools;

/// An entry in the same folder as `missing` with nearly the same name.
fn look_alike(missing: &Path) -> Option<PathBuf> {
    let wanted = missing.file_name()?.to_string_lossy().to_lowercase();
    let folder = missing.parent().filter(|folder| !folder.as_os_str().is_empty());
    let names =
        folder.unwrap_or(Path::new(".")).read_dir().ok()?.flatten().map(|entry| entry.file_name());
    let is_close = |name: &std::ffi::OsString| {
        let name = name.to_string_lossy().to_lowercase();
        // An editor may add `.txt`.
        strsim::damerau_levenshtein(name.trim_end_matches(".txt"), &wanted) <= 2
    };
    names.sorted().find(is_close).map(|name| missing.with_file_name(name))
}

/// A warning for when the current folder has no settings `file`, but a similar name or a parent
/// folder suggests that one was meant.
pub(super) fn settings(file: &str) -> Option<String> {
    if let Some(close) = look_alike(Path::new(file)) {
        return Some(format!(
            "Not reading {}; rename it to {file}, or name it with --config.",
            close.display()
        ));
    }
    let here = std::env::current_dir().ok()?;
    let above = here.ancestors().find(|folder| folder.join(file).is_file())?;
    Some(format!(
        "Not reading {}; run samestate in its folder, or name it with --config.",
        above.join(file).display()
    ))
}

/// A warning for a regressions folder that does not exist. The default folder gets one only if a
/// folder with a similar name exists.
pub(super) fn regressions(folder: &Path, is_named: bool) -> Option<String> {
    let cure = match look_alike(folder).filter(|close| close.is_dir()) {
        Some(close) => format!("to read {}, name it with --regressions", close.display()),
        None if is_named => "it is made when a finding is filed".to_owned(),
        None => return None,
    };
    Some(format!(
        "There is no folder {}, and so no regression of your own; {cure}.",
        folder.display()
    ))
}
