//! `summary.md`.

use std::fmt::Write;

use itertools::Itertools;

use super::json::{Entry, Report};
use super::summary;
use crate::markdown::{code, fenced};

pub(super) fn render(report: &Report) -> String {
    let subjects = report.subjects.iter().map(|counts| code(&counts.subject)).join(", ");
    let on = if subjects.is_empty() { "" } else { ", on " };
    let mut text = format!(
        "## samestate: {}\n\n{}: {}, with seed {}{on}{subjects}.\n\n",
        summary::verdict(report),
        code(&report.date),
        summary::extent(report),
        report.seed
    );
    let unused = summary::unused_features(report)
        .filter(|_| !report.budget.is_empty())
        .map(|line| code(&line));
    let remarks = [
        summary::against_baseline(report, code),
        summary::disagreements(report),
        summary::of_sdk(report),
        unused,
    ];
    text.extend(remarks.into_iter().flatten().map(|line| line + "\n\n"));
    text.extend(
        (!report.flags.is_empty())
            .then(|| crate::markdown::fenced("text", &report.flags.lines().join("\n")) + "\n"),
    );
    text.extend(report.doubts().iter().map(|gap| format!("**Incomplete:** {}\n\n", code(gap))));
    for entry in report.findings.iter().filter(|entry| entry.fails_run) {
        text += &section(&entry.label(), &entry.id, &entry.summary, &summary::details(entry));
    }
    for change in report.changes() {
        text += &section(change.label(), &change.id, &change.summary, &change.details("".as_ref()));
    }
    if let Some(comparison) = &report.comparison {
        let table = fenced("text", &comparison.parity.lines().join("\n"));
        let _ = write!(text, "### Parity with the baseline\n\n{}\n\n{table}", comparison.extent());
    }
    text += &list(
        "Violations that are not findings",
        report.violations.iter().map(|one| code(&summary::violation(one))),
    );
    let news = report.changed_regressions();
    text += &list(
        "Stored regressions",
        news.map(|one| {
            format!("{} {} on {}", one.verdict(), code(&one.id), code(&one.subject.to_string()))
        }),
    );
    if !report.changed_lines.is_empty() {
        let lines = super::code::changed(&report.changed_lines).join("\n");
        text += &format!("### Changed code\n\n{}", fenced("text", &lines));
    }
    if !report.resources.is_empty() {
        let table = super::reach::table(&report.resources, ["scenarios", "created"]);
        text += &format!("### Resources\n\n{}", fenced("text", &table.join("\n")));
    }
    let quiet =
        |entry: &Entry| format!("{} {}: {}", entry.label(), code(&entry.id), code(&entry.summary));
    text + &list(
        "No action needed",
        report.findings.iter().filter(|entry| !entry.fails_run).map(quiet),
    )
}

fn section(label: &str, id: &str, summary: &str, details: &[String]) -> String {
    let details = fenced("text", &details.join("\n"));
    format!("### {label} {}\n\n{}\n\n{details}", code(id), code(summary))
}

fn list(heading: &str, items: impl Iterator<Item = String>) -> String {
    let items = items.map(|item| format!("- {item}\n")).join("");
    if items.is_empty() { items } else { format!("### {heading}\n\n{items}\n") }
}
