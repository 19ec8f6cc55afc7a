//! Which of a subject's own code a run reached, from the counters of a Go build with `-cover`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::summary::counted;
use crate::campaign::ChangedLines;
use crate::engine::Profile;

/// The coverage profile, in the format of `go tool cover`.
pub(super) const PROFILE: &str = "coverage.txt";
/// A file that plans, diffs or applies has one of these in its name.
const TOPICS: [&str; 9] =
    ["plan", "diff", "apply", "step", "refresh", "destroy", "ignore", "executor", "node_resource"];
const MAX_ROWS: usize = 20;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Statements {
    pub total: u64,
    pub reached: u64,
}

/// The files that plan, diff and apply.
pub(super) fn by_file(profile: &Profile) -> BTreeMap<String, Statements> {
    let mut files = BTreeMap::<String, Statements>::new();
    for block in profile.blocks() {
        let name = block.file.rsplit('/').next().unwrap_or_default();
        if TOPICS.iter().any(|topic| name.contains(topic)) {
            let counts = files.entry(block.file.to_owned()).or_default();
            counts.total += block.statements;
            counts.reached += if block.is_reached { block.statements } else { 0 };
        }
    }
    files
}

/// How many changed lines were reached, then a line for each file that has others.
pub(super) fn changed(files: &BTreeMap<String, ChangedLines>) -> Vec<String> {
    let count = |part: fn(&ChangedLines) -> &BTreeSet<u32>| files.values().flat_map(part).count();
    let (reached, unreached) = (count(|own| &own.reached), count(|own| &own.unreached));
    let total = counted((reached + unreached) as u64, "changed line");
    let row = |(path, own): (&String, &ChangedLines)| match own.is_counted {
        true => (!own.unreached.is_empty())
            .then(|| format!("  never reached  {path}: {}", ranges(&own.unreached))),
        false => Some(format!("  no counters    {path}")),
    };
    [format!("Reached {reached} of {total} with code.")]
        .into_iter()
        .chain(files.iter().filter_map(row))
        .collect()
}

/// As in `3-5, 9`.
fn ranges(lines: &BTreeSet<u32>) -> String {
    let runs = lines.iter().map(|line| (*line, *line));
    let runs = runs.coalesce(|a, b| if a.1 + 1 == b.0 { Ok((a.0, b.1)) } else { Err((a, b)) });
    runs.map(|(first, last)| [first, last].iter().dedup().join("-")).join(", ")
}

/// A table of the coverage of the largest files.
pub(super) fn table(code: &BTreeMap<String, Statements>, out: &Path) -> String {
    let row = |(file, counts): (&String, &Statements)| {
        let short = file.rsplit('/').take(3).collect_vec().into_iter().rev().join("/");
        format!(
            "{:>4}% of {:<5} {}",
            counts.reached * 100 / counts.total.max(1),
            counts.total,
            super::console::inert(&short)
        )
    };
    let largest = code.iter().sorted_by_key(|(_, counts)| std::cmp::Reverse(counts.total));
    format!(
        "\nStatements reached in the code that plans, diffs and applies:\n{}\nThe whole profile is {}.",
        largest.take(MAX_ROWS).map(row).join("\n"),
        out.join(PROFILE).display()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_counts_once_and_as_reached_if_any_binary_reached_it() {
        let profile = "mode: set\nm/plan.go:1.1,2.2 3 0\nm/plan.go:1.1,2.2 3 1\nm/plan.go:4.1,5.2 2 0\nplan/log.go:1.1,2.2 9 1\n";
        assert_eq!(
            by_file(&Profile(profile.into())),
            [("m/plan.go".into(), Statements { total: 5, reached: 3 })].into()
        );
    }
}
