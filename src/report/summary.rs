//! What the terminal shows at the end of a run.

use std::path::Path;

use itertools::Itertools;

use super::changes::Comparison;
use super::console::{BOLD, DIM, GREEN, RED, YELLOW, inert};
use super::json::LooseViolation;
use super::json::SubjectCounts;
use super::json::{Entry, Report};
use crate::finding::{Outcome, story};
use crate::oracle;
use crate::shell::command_line;

/// More would push the findings off the screen.
const MAX_VIOLATIONS: usize = 10;
const MAX_UNUSED_FEATURES: usize = 20;

pub(super) fn headline(entry: &Entry) -> String {
    heading(entry.fails_run, &entry.label(), &entry.id, &entry.summary)
}

pub(super) fn heading(fails_run: bool, label: &str, id: &str, summary: &str) -> String {
    let colour = if fails_run { RED } else { YELLOW };
    format!("{colour}{label}{colour:#} {BOLD}{}{BOLD:#}: {}", inert(id), inert(summary))
}

pub(super) fn indented(lines: &[String]) -> String {
    lines.iter().map(|line| format!("  {}", inert(line)).trim_end().to_owned()).join("\n")
}

/// A finding's steps and outcome, as lines without control characters.
pub(super) fn details(entry: &Entry) -> Vec<String> {
    let mut lines =
        vec![format!("on {}, in {}", entry.shows_on.keys().join("; "), entry.reproduces)];
    lines.extend(entry.link.clone().into_iter().chain([String::new()]));
    lines.extend(entry.schemas.iter().cloned().chain(story::steps(&entry.timeline)));
    lines.extend([String::new(), format!("at       {}", entry.place)]);
    lines.extend(
        entry
            .timeline
            .get(entry.step.wrapping_sub(1))
            .into_iter()
            .flat_map(story::StepSummary::outcome),
    );
    let [expected, actual] = entry.sentences();
    lines.extend([format!("expected {expected}"), format!("actual   {actual}")]);
    lines.extend(entry.harm.map(|harm| format!("harm     {harm}")));
    lines.push(format!(
        "breaks   {}",
        [&entry.oracle].into_iter().chain(&entry.also_violates).join(", ")
    ));
    lines.extend(entry.setting.iter().map(|setting| format!("shows    {setting}")));
    lines.extend(entry.variants.iter().map(|one| format!("variant  {}: {}", one.id, one.summary)));
    lines.iter().map(|line| inert(line)).collect()
}

pub(super) fn replay_command(entry: &Entry, folder: &str) -> String {
    let mut words = ["samestate", "replay", "--fresh", folder].map(str::to_owned).to_vec();
    words.extend(entry.flags.clone());
    // Check only the disagreement: the scenario may also trigger a bug that both subjects have.
    if entry.oracle == oracle::AGREEMENT {
        words.extend(["--oracle".to_owned(), entry.oracle.clone()]);
    }
    command_line(&words)
}

pub(super) fn finding(entry: &Entry, out: &Path, has_grid: bool) -> String {
    let (mut lines, folder) = (details(entry), out.join(&entry.dir));
    lines.extend(
        entry.attribution.iter().filter(|line| !has_grid || !line.contains(" on ")).cloned(),
    );
    lines.push(format!("report   {}", folder.join("issue.md").display()));
    lines.push(format!("replay   {}", replay_command(entry, &folder.display().to_string())));
    format!("\n{}\n{}", headline(entry), indented(&lines))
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

/// A table with a row for each finding and a column for each subject.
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
    let key = format!("{DIM}X shows, . does not, - not run there{DIM:#}");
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
    let text = if text.is_empty() { "no findings".to_owned() } else { text };
    let changes = report.comparison.as_ref().and_then(Comparison::count);
    let changes = changes.map(|count| format!(", and {count}")).unwrap_or_default();
    if report.baseline.is_some() {
        format!("{text} that the baseline does not have{changes}")
    } else {
        text
    }
}

pub(super) fn against_baseline(report: &Report, as_text: fn(&str) -> String) -> Option<String> {
    let has_failure = report.findings.iter().any(|entry| entry.fails_run);
    let rule = if has_failure { " The rest fails the run, unless it is by-design." } else { "" };
    Some(format!("What {} does too is left out.{rule}", as_text(report.baseline.as_ref()?)))
}

pub(super) fn of_sdk(report: &Report) -> Option<String> {
    let count = counted(report.sdk_violations, "violation");
    (report.sdk_violations > 0).then(|| {
        format!("Set aside as the SDK's, since they show without the bridge too: {count}.")
    })
}

/// How often the subjects disagreed.
pub(super) fn disagreements(report: &Report) -> Option<String> {
    let is_checked = report.oracles.get(oracle::AGREEMENT).is_some_and(|counts| counts.checked > 0);
    (is_checked && report.subjects.len() > 1).then(|| {
        format!(
            "The subjects differed in decision in {}, and in presentation in {}.",
            counted(report.disagreements.decision, "scenario"),
            report.disagreements.presentation
        )
    })
}

/// The findings, and whether their absence proves anything.
pub(super) fn verdict(report: &Report) -> String {
    let is_inconclusive = !report.fails() && !report.doubts().is_empty();
    if is_inconclusive { format!("inconclusive ({})", findings(report)) } else { findings(report) }
}

pub(super) fn violation(one: &LooseViolation) -> String {
    inert(&format!("{}, on {}: {}", one.state, one.subject, one.text))
}

pub(super) fn extent(report: &Report) -> String {
    let verb =
        if report.complete || !report.gaps.is_empty() { "Checked" } else { "Cut short after" };
    format!(
        "{verb} {} ({}) in {:.0} s",
        counted(report.scenarios, "scenario"),
        counted(report.steps, "step"),
        report.seconds
    )
}

pub(super) fn coverage(report: &Report) -> String {
    if !report.resources.is_empty() {
        let all = report.resources.len();
        let missed = report.resources.values().map(|reach| reach.unexercised.len() as u64).sum();
        return format!(
            "Created {} of {all} resource types; {} went unexercised.",
            all - report.untested().len(),
            counted(missed, "attribute")
        );
    }
    let reached = report.features.values().filter(|count| **count > 0).count();
    let pairs = &report.pairs;
    format!(
        "Reached {reached} of {} features, and {} of {} pairs of them.",
        report.features.len(),
        pairs.met(),
        pairs.possible
    )
}

/// A green run says nothing about these.
pub(super) fn unused_features(report: &Report) -> Option<String> {
    let unused = report
        .features
        .iter()
        .filter(|(_, count)| **count == 0)
        .map(|(name, _)| name)
        .collect_vec();
    let more = unused.len().saturating_sub(MAX_UNUSED_FEATURES);
    let more = if more > 0 { format!(", and {more} more") } else { String::new() };
    (!unused.is_empty()).then(|| {
        inert(&format!("Never used: {}{more}.", unused.iter().take(MAX_UNUSED_FEATURES).join(", ")))
    })
}

pub(super) fn replayed(report: &Report) -> String {
    let counts = report.regressions.iter().map(|one| one.outcome).sorted().dedup_with_count();
    let word = |outcome| match outcome {
        Outcome::Fails => "failing as on record".to_owned(),
        Outcome::Passes if report.baseline.is_some() => "no worse than on the baseline".to_owned(),
        Outcome::Passes => "passing".to_owned(),
        other => other.to_string(),
    };
    format!(
        "Replayed the stored regressions: {}.",
        counts.map(|(count, outcome)| format!("{count} {}", word(outcome))).join(", ")
    )
}

pub(super) fn totals(report: &Report, out: &Path, is_search: bool) -> String {
    let colour = match () {
        () if report.fails() => RED,
        () if report.doubts().is_empty() => GREEN,
        () => YELLOW,
    };
    let mut lines = vec![String::new()];
    for one in report.changed_regressions() {
        let colour = if one.outcome == Outcome::Fixed { GREEN } else { YELLOW };
        lines.push(format!(
            "{colour}{}{colour:#} {BOLD}{}{BOLD:#} on {}",
            one.verdict(),
            inert(&one.id),
            inert(&one.subject.to_string())
        ));
    }
    lines.extend((!report.regressions.is_empty()).then(|| replayed(report)));

    for subject in report.subjects.iter().filter(|subject| subject.skipped > 0) {
        lines.push(format!(
            "{} skipped {}, since it lacks {}.",
            inert(&subject.subject),
            counted(subject.skipped, "scenario"),
            lacks(subject)
        ));
    }
    for one in report.violations.iter().take(MAX_VIOLATIONS) {
        lines.push(format!(
            "{YELLOW}{}{YELLOW:#}\n  {}",
            violation(one),
            out.join(&one.file).display()
        ));
    }
    let more = report.violations.len().saturating_sub(MAX_VIOLATIONS);
    lines.extend((more > 0).then(|| format!("The reports list {more} more.")));
    lines.extend(
        [disagreements(report), of_sdk(report), unused_features(report)]
            .into_iter()
            .flatten()
            .filter(|_| is_search),
    );
    lines.extend(
        is_search
            .then(|| format!("{} See {}.", coverage(report), out.join("report.html").display())),
    );
    lines.extend(report.flags.lines().iter().map(|line| inert(line)));
    if let Some(comparison) = &report.comparison {
        lines.extend(comparison.parity.lines().into_iter().chain([comparison.extent()]));
    }
    lines.extend(against_baseline(report, inert));
    lines.push(format!("{}: {colour}{}{colour:#}", extent(report), verdict(report)));
    lines.join("\n")
}

fn lacks(subject: &SubjectCounts) -> String {
    if subject.lacks.is_empty() {
        "their resource types".to_owned()
    } else {
        inert(&subject.lacks.iter().join(", "))
    }
}
