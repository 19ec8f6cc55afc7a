//! The lines of Go that have changed since a git revision, and which of them a run has reached.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::engine::{CodeBlock, Profile};
use crate::error::{Error, Result};
use crate::files;
use crate::process::Process;

/// The changed files, by the names that a profile has for them.
#[derive(Default)]
pub(crate) struct ChangedCode(BTreeMap<String, ChangedFile>);

struct ChangedFile {
    /// From the top of the repository.
    path: String,
    lines: BTreeSet<u32>,
}

/// The changed lines of one file that have statements.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ChangedLines {
    /// False if the build has no counters for the file, so that nothing is known of it.
    pub is_counted: bool,
    pub reached: BTreeSet<u32>,
    pub unreached: BTreeSet<u32>,
}

impl ChangedCode {
    /// In the working tree of the current repository, since it branched from `revision`.
    pub(crate) fn since(revision: &str) -> Result<Self> {
        let refuse = |problem: &str| Error::Input(format!("--changed {revision}: {problem}"));
        let git = |flags: &str, rest: &[&str]| {
            let process = Process::tool("git").args(flags.split(' ')).args(rest);
            let output = process.run(Duration::from_secs(60))?;
            let cure = "run in the subject's repository, and name a commit that it has fetched";
            match output.succeeded() {
                true => Ok(output.stdout),
                false => Err(refuse(&format!("{}; {cure}", output.complaint().trim()))),
            }
        };
        let top = git("rev-parse --show-toplevel", &[])?;
        // With other indicators, no line of code can pass for a header.
        let diff = git(
            "-c core.quotePath=false diff --merge-base --unified=0 --inter-hunk-context=0 \
             --no-color --no-ext-diff --no-prefix --no-relative --output-indicator-new=> \
             --output-indicator-old=< --end-of-options",
            &[revision, "--", ":/*.go", ":(top,exclude)*_test.go"],
        )?;
        let named = |(path, lines): (&str, _)| {
            let name = profile_name(Path::new(top.trim_end_matches('\n')), Path::new(path))?;
            Some((name, ChangedFile { path: path.to_owned(), lines }))
        };
        let changed: BTreeMap<_, _> = new_lines(&diff).into_iter().filter_map(named).collect();
        if changed.is_empty() {
            return Err(refuse(
                "no tracked Go code has changed since then; name an earlier commit, or use --cover",
            ));
        }
        Ok(Self(changed))
    }

    pub(super) fn touches(&self, block: &CodeBlock<'_>) -> bool {
        let file = self.0.get(block.file);
        file.is_some_and(|file| file.lines.range(block.lines.clone()).next().is_some())
    }

    /// By path. A line counts as reached if any statement on it has run.
    pub(crate) fn reach(&self, profile: &Profile) -> BTreeMap<String, ChangedLines> {
        let mut all: BTreeMap<String, ChangedLines> =
            self.0.values().map(|file| (file.path.clone(), ChangedLines::default())).collect();
        for block in profile.blocks() {
            let Some(file) = self.0.get(block.file) else { continue };
            let lines: BTreeSet<u32> = file.lines.range(block.lines).copied().collect();
            let [reached, unreached] = match block.is_reached {
                true => [lines, BTreeSet::new()],
                false => [BTreeSet::new(), lines],
            };
            let part = ChangedLines { is_counted: true, reached, unreached };
            all.entry(file.path.clone()).or_default().absorb(&part);
        }
        all
    }
}

impl ChangedLines {
    pub(crate) fn absorb(&mut self, other: &Self) {
        self.is_counted |= other.is_counted;
        self.reached.extend(&other.reached);
        self.unreached = &(&self.unreached | &other.unreached) - &self.reached;
    }
}

/// The lines of each file that a diff adds or changes. For a removal, the line before it.
fn new_lines(diff: &str) -> BTreeMap<&str, BTreeSet<u32>> {
    let hunk = |line: &str| {
        let added = line.strip_prefix("@@ ")?.split(' ').nth(1)?.strip_prefix('+')?;
        let (first, count) = added.split_once(',').unwrap_or((added, "1"));
        let (first, count): (u32, u32) = (first.parse().ok()?, count.parse().ok()?);
        Some(first..first + count.max(1))
    };
    let (mut files, mut current) = (BTreeMap::<_, BTreeSet<_>>::new(), None);
    for line in diff.lines() {
        if let Some(path) = line.strip_prefix("+++ ") {
            current = Some(path.trim_end_matches('\t')).filter(|path| *path != "/dev/null");
        } else if let Some((path, lines)) = current.zip(hunk(line)) {
            files.entry(path).or_default().extend(lines);
        }
    }
    files
}

/// The path of the file's module, then its own path within that.
fn profile_name(top: &Path, file: &Path) -> Option<String> {
    file.ancestors().skip(1).find_map(|folder| {
        let manifest = files::read_text(&top.join(folder).join("go.mod")).ok()?;
        let module = manifest.lines().find_map(|line| line.strip_prefix("module"))?;
        let module = module.split_whitespace().next()?.trim_matches('"');
        Some(format!("{module}/{}", file.strip_prefix(folder).ok()?.display()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_gives_its_new_lines_and_the_places_of_its_removals() {
        let diff = "--- a b.go\t\n+++ a b.go\t\n@@ -3 +3,2 @@ func f() {\n<x\n>++ y\n>z\n@@ -9,2 +10,0 @@\n\
                    --- gone.go\n+++ /dev/null\n@@ -1,4 +0,0 @@\n";
        assert_eq!(new_lines(diff), [("a b.go", [3, 4, 10].into())].into());
    }
}
