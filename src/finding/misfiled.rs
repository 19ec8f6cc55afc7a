//! Warns of entries in the regressions folder that look like regressions, but are not read as such.

use std::path::Path;

use super::{RECORD_FILE, SCENARIO_FILE};

/// A warning that says why `entry`, which has no record, is skipped. `None` for a file that is not
/// JSON.
pub(super) fn reason(entry: &Path) -> Option<String> {
    let file = |name: &str| {
        let below = walkdir::WalkDir::new(entry).max_depth(4).sort_by_file_name().into_iter();
        below.flatten().find(|file| file.file_name() == name)
    };
    let cure = if !entry.is_dir() {
        entry.extension().filter(|ending| *ending == "json")?;
        "a regression is a folder; file a scenario with `samestate shrink`".to_owned()
    } else if entry.join(super::additions::FILE).exists() {
        "it adds to a regression that is not among the shipped ones in use".to_owned()
    } else if let Some(nested) = file(RECORD_FILE) {
        format!("move {} up, next to the other regressions", nested.path().parent()?.display())
    } else if file(SCENARIO_FILE).is_some() {
        format!(
            "it has no {RECORD_FILE}; restore that, or file its scenario with `samestate shrink`"
        )
    } else {
        format!("it has no {RECORD_FILE}")
    };
    Some(format!("Passing over {}: {cure}.", entry.display()))
}
