//! Markdown in which text stays text, and the summary of a run in it.

use std::fmt::Write;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};

use super::json::{Entry, Outcome, Report};
use super::summary;

/// More backticks than `text` has in a row, so that it cannot close its own span.
fn ticks(text: &str, at_least: usize) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(at_least.max(longest + 1))
}

pub(crate) fn fenced(language: &str, text: &str) -> String {
    let fence = ticks(text, 3);
    format!("{fence}{language}\n{}\n{fence}\n\n", text.trim_end().replace('\0', "\u{fffd}"))
}

/// One line of prose in which no character is markup. `_` is none inside a word.
pub(crate) fn escaped(text: &str) -> String {
    static MARKUP: LazyLock<Regex> =
        LazyLock::new(|| crate::regex(r"[\\`*<>\[\]&~#|$]|\B_\b|\b_+"));
    let escape =
        |found: &Captures<'_>| found[0].chars().flat_map(|mark| ['\\', mark]).collect::<String>();
    MARKUP.replace_all(&text.replace(char::is_control, " "), escape).into_owned()
}

pub(crate) fn code(text: &str) -> String {
    let (text, fence) = (text.replace(char::is_control, " "), ticks(text, 1));
    let pad = if text.contains('`') || text.is_empty() { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

pub(super) fn render(report: &Report) -> String {
    let subjects = report.subjects.iter().map(|counts| code(&counts.subject)).join(", ");
    let mut text = format!(
        "## samestate: {}\n\n{}, with seed {}, on {subjects}.\n\n",
        summary::findings(report),
        summary::extent(report),
        report.seed
    );
    let remarks = [
        summary::against_baseline(report, code),
        summary::disagreements(report),
        summary::unexamined(report),
    ];
    text.extend(remarks.into_iter().flatten().map(|line| line + "\n\n"));
    text.extend(report.gaps.iter().map(|gap| format!("**Incomplete:** {}\n\n", code(gap))));
    for entry in report.findings.iter().filter(|entry| entry.fails_run) {
        let _ = write!(
            text,
            "### {} {}\n\n{}\n\n",
            entry.label(),
            code(&entry.id),
            code(&entry.summary)
        );
        text += &fenced("text", &summary::details(entry).join("\n"));
    }
    let news = report
        .regressions
        .iter()
        .filter(|one| matches!(one.outcome, Outcome::Fixed | Outcome::Flaky));
    text += &list(
        "Stored regressions",
        news.map(|one| {
            format!("{} {} on {}", one.verdict(), code(&one.id), code(&one.subject.to_string()))
        }),
    );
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

fn list(heading: &str, items: impl Iterator<Item = String>) -> String {
    let items = items.map(|item| format!("- {item}\n")).join("");
    if items.is_empty() { items } else { format!("### {heading}\n\n{items}\n") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_span_or_fence() {
        assert_eq!(code("a ` b\n<script>"), "`` a ` b <script> ``");
        assert_eq!(fenced("text", "```\nx"), "````text\n```\nx\n````\n\n");
    }
}
