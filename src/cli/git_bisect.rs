//! Finds a regression during `git bisect`, in a commit that is older than its folder.

use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;

use crate::files;
use crate::finding::{RECORD_FILE, SCENARIO_FILE};
use crate::process::Process;

fn git(args: &[&str]) -> Option<String> {
    let output = Process::tool("git").args(args).run(Duration::from_secs(60)).ok()?;
    output.succeeded().then_some(output.stdout)
}

/// Copies the regression or the scenario that `name` stands for from the commit where the bisection
/// began into `into`, and returns its new path.
pub(super) fn restore(name: &str, regressions: &Path, into: &Path) -> Option<PathBuf> {
    let start =
        files::read_text(git(&["rev-parse", "--git-path", "BISECT_START"])?.trim().as_ref())
            .ok()?;
    let start = start.trim();
    let wanted = match name.contains(['/', '.']) {
        true => name.trim_end_matches(SCENARIO_FILE).trim_end_matches('/').to_owned(),
        false => {
            let listing = git(&[
                "ls-tree",
                "-z",
                "--name-only",
                start,
                &format!("{}/", regressions.display()),
            ])?;
            let is_named =
                |path: &&str| path.rsplit('/').next().is_some_and(|id| id.starts_with(name));
            listing.split('\0').filter(is_named).exactly_one().ok()?.to_owned()
        }
    };
    let show = |path: &str| git(&["cat-file", "blob", &format!("{start}:./{path}")]);
    let scenario = show(&wanted).or_else(|| show(&format!("{wanted}/{SCENARIO_FILE}")))?;
    files::write(&into.join(SCENARIO_FILE), scenario).ok()?;
    if let Some(record) = show(&format!("{wanted}/{RECORD_FILE}")) {
        files::write(&into.join(RECORD_FILE), record).ok()?;
    }
    Some(into.to_owned())
}
