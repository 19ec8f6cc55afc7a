//! Which of a subject's own code a run reached, from the counters of a Go build with `-cover`.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::engine::install::go;
use crate::error::{Context, Error, Result};
use crate::files;

/// The coverage profile, in the format of `go tool cover`.
const PROFILE: &str = "coverage.txt";
/// A file that plans, diffs or applies has one of these in its name.
const TOPICS: [&str; 9] =
    ["plan", "diff", "apply", "step", "refresh", "destroy", "ignore", "executor", "node_resource"];
const MAX_ROWS: usize = 20;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Statements {
    pub total: u64,
    pub reached: u64,
}

/// Writes the whole profile into `out`, and returns the files that plan, diff and apply.
pub(crate) fn collect(
    counters: &Path,
    out: &super::OutFolder,
) -> Result<BTreeMap<String, Statements>> {
    if counters.read_dir().at(counters)?.next().is_none() {
        return Err(Error::Unavailable(
            "--cover: no subject wrote any counters; give --engine a binary built with `go build -cover`".into(),
        ));
    }
    let build_folder = files::scratch()?;
    let profile = build_folder.path().join(PROFILE);
    let (from, to) = (format!("-i={}", counters.display()), format!("-o={}", profile.display()));
    go::run(build_folder.path(), &["tool", "covdata", "textfmt", &from, &to])?;
    let profile = files::read_text_up_to(&profile, 256)?;
    out.add_file(Path::new(PROFILE), profile.as_bytes())?;
    Ok(by_file(&profile))
}

/// A line of a profile is `FILE:SPAN STATEMENTS COUNT`. Two binaries may each list one span.
fn by_file(profile: &str) -> BTreeMap<String, Statements> {
    let parse = |line| {
        let (count, statements, span) = str::rsplitn(line, 3, ' ').collect_tuple()?;
        Some((span, (count != "0", statements.parse::<u64>().ok()?)))
    };
    let mut files = BTreeMap::<String, Statements>::new();
    for (span, (is_reached, statements)) in
        profile.lines().filter_map(parse).into_grouping_map().max()
    {
        let file = span.rsplit_once(':').map_or(span, |(file, _)| file);
        if TOPICS
            .iter()
            .any(|topic| file.rsplit('/').next().is_some_and(|name| name.contains(topic)))
        {
            let counts = files.entry(file.to_owned()).or_default();
            counts.total += statements;
            counts.reached += if is_reached { statements } else { 0 };
        }
    }
    files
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
            by_file(profile),
            [("m/plan.go".into(), Statements { total: 5, reached: 3 })].into()
        );
    }
}
