//! What the terminal shows at the end of a run.

use std::path::Path;

use itertools::Itertools;

use super::console::{BOLD, DIM, GREEN, RED, YELLOW, inert};
use super::json::{Entry, Report};
use super::story;
use crate::oracle::Severity;
use crate::regression::repro::command_line;
use crate::regression::{Finding, Status, attribution};

pub(super) fn headline(entry: &Entry) -> String {
    let colour =
        if entry.status == Status::New && entry.severity == Severity::Major { RED } else { YELLOW };
    let minor = if entry.severity == Severity::Minor { ", minor" } else { "" };
    let status = if entry.returned { "returned".to_owned() } else { entry.status.to_string() };
    format!(
        "{colour}{status}{minor}{colour:#} {BOLD}{}{BOLD:#}: {}",
        entry.id,
        inert(&entry.summary)
    )
}

pub(super) fn finding(entry: &Entry, finding: &Finding, out: &Path, has_grid: bool) -> String {
    let (violation, folder) = (&finding.violation, out.join(&entry.dir));
    let mut lines =
        vec![format!("on {}, in {}", entry.shows_on.keys().join("; "), entry.reproduces)];
    lines.extend(entry.link.clone());
    lines.push(String::new());
    let schemas = finding.scenario.schemas.values().any(|schema| !schema.attributes.is_empty());
    lines.extend(story::schemas(&finding.scenario.schemas).into_iter().filter(|_| schemas));
    lines.extend(story::steps(&finding.scenario));
    lines.extend([String::new(), format!("at       {}", violation.place())]);
    lines.extend(finding.trace.get(violation.step).into_iter().flat_map(story::outcome));
    lines.extend([
        format!("expected {}", violation.expected),
        format!("actual   {}", violation.actual),
    ]);
    lines.push(format!(
        "breaks   {}",
        [&entry.oracle].into_iter().chain(&entry.also_violates).join(", ")
    ));
    lines.extend(entry.setting.iter().map(|setting| format!("shows    {setting}")));
    lines.extend(
        attribution::lines(finding).into_iter().filter(|line| !has_grid || !line.contains(" on ")),
    );
    lines.push(format!("report   {}", folder.join("issue.md").display()));
    let replay = ["samestate", "replay", "--fresh"]
        .map(str::to_owned)
        .into_iter()
        .chain([folder.display().to_string()]);
    lines.push(format!(
        "replay   {}",
        command_line(&replay.chain(finding.recipe.flags()).collect_vec())
    ));
    let body =
        lines.iter().map(|line| format!("  {}", inert(line)).trim_end().to_owned()).join("\n");
    format!("\n{}\n{body}", headline(entry))
}

pub(super) fn oracles(report: &Report) -> String {
    let rows = report
        .oracles
        .iter()
        .map(|(name, counts)| format!("{name:24}{:>9}{:>10}", counts.checked, counts.violated));
    format!(
        "\n{DIM}{:24}{:>9}{:>10}{DIM:#}\n{}",
        "oracle",
        "checked",
        "violated",
        rows.format("\n")
    )
}

/// Findings by subjects.
pub(super) fn grid(report: &Report) -> String {
    let numbered = || report.subjects.iter().map(|counts| &counts.subject).zip(1..);
    let width = report.findings.iter().map(|entry| entry.id.len()).max().unwrap_or_default();
    let legend = numbered().map(|(subject, number)| format!("{number:>3}  {}", inert(subject)));
    let header = format!(
        "{DIM}{:width$}{}{DIM:#}",
        "",
        numbered().map(|(_, number)| format!("{number:>3}")).join("")
    );
    let row = |entry: &Entry| {
        let mark = |subject| match entry.grid.get(subject) {
            Some(true) => "  X",
            Some(false) => "  .",
            None => "  -",
        };
        let marks = numbered().map(|(subject, _)| mark(subject)).join("");
        format!(
            "{:width$}{marks}  {}",
            entry.id,
            inert(entry.setting.as_deref().unwrap_or_default())
        )
        .trim_end()
        .to_owned()
    };
    let key = format!("{DIM}X shows, . does not, - cannot express it{DIM:#}");
    format!(
        "\n{}\n\n{header}\n{}\n{key}",
        legend.format("\n"),
        report.findings.iter().map(row).format("\n")
    )
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn findings(report: &Report) -> String {
    let counts = report.findings.iter().map(|entry| entry.status).sorted().dedup_with_count();
    let text = counts.map(|(count, status)| format!("{count} {status}")).join(", ");
    if text.is_empty() { "no findings".to_owned() } else { text }
}

pub(super) fn totals(report: &Report, fails: bool, out: &Path) -> String {
    let colour = if fails { RED } else { GREEN };
    let mut lines = vec![String::new()];
    for subject in report.subjects.iter().filter(|subject| subject.skipped > 0) {
        lines.push(format!(
            "{} skipped {} that it cannot express.",
            inert(&subject.subject),
            counted(subject.skipped, "scenario")
        ));
    }
    if report.unconfirmed > 0 {
        let folder = out.join(super::UNCONFIRMED);
        lines.push(format!(
            "{} never showed again; see {}.",
            counted(report.unconfirmed, "violation"),
            folder.display()
        ));
    }
    if report.unexamined > 0 {
        lines.push(format!(
            "{} with a familiar symptom went unexamined.",
            counted(report.unexamined, "violation")
        ));
    }
    lines.push(format!(
        "{} {} ({}) in {:.0} s: {colour}{}{colour:#}",
        if report.complete { "Checked" } else { "Cut short after" },
        counted(report.scenarios, "scenario"),
        counted(report.steps, "step"),
        report.seconds,
        findings(report),
    ));
    lines.join("\n")
}
