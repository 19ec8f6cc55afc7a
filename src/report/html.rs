//! `report.html`: one page that needs nothing else, and has no script.

use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::changes::Comparison;
use super::json::{Entry, Report};
use super::parity::Status;
use super::summary;
use crate::finding::Outcome;
use crate::finding::story::StepSummary;

pub(super) fn render(report: &Report) -> String {
    let findings = report.findings.iter().sorted_by_key(|entry| !entry.fails_run).collect_vec();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "samestate: " (summary::verdict(report)) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 class=(if report.fails() { "bad" } else if report.doubts().is_empty() { "good" } else { "warn" }) { "samestate: " (summary::verdict(report)) }
                p.faint { (report.date) ": " (summary::extent(report)) ", with seed " (report.seed) "." }
                @if let Some(line) = summary::against_baseline(report, str::to_owned) { p { (line) } }
                @if let Some(line) = summary::disagreements(report) { p { (line) } }
                @if let Some(line) = summary::of_sdk(report) { p { (line) } }
                @if !report.flags.is_empty() { h2 { "Flags" } pre { (report.flags.lines().join("\n")) } }
                @for gap in report.doubts() { p.warn { "Incomplete: " (gap) } }
                (grid(report, &findings))
                @if !findings.is_empty() { h2 { "Findings" } }
                @for entry in &findings { (finding(entry)) }
                @if !report.violations.is_empty() {
                    h2 { "Violations that are not findings" }
                    ul { @for one in &report.violations {
                        li { a href={ "./" (one.file) } { (summary::violation(one)) } }
                    } }
                }
                @if let Some(own) = &report.comparison { (comparison(own)) }
                (regressions(report))
                (oracles(report))
                (coverage(report))
            }
        }
    };
    page.into_string()
}

fn badge(entry: &Entry) -> Markup {
    html! { span.badge.(if entry.fails_run { "bad" } else { "warn" }) { (entry.label()) } @if let Some(harm) = entry.harm { " " span.faint { (harm.to_string()) " harm" } } }
}

fn grid(report: &Report, findings: &[&Entry]) -> Markup {
    html! {
        h2 { "Subjects" }
        ol {
            @for counts in &report.subjects {
                li {
                    code { (counts.subject) }
                    span.faint { ": " (summary::counted(counts.scenarios, "scenario")) @if counts.skipped > 0 { ", " (counts.skipped) " skipped" } }
                }
            }
        }
        @if !findings.is_empty() {
            div.wide { table #grid {
                tr { th { "finding" } th {} @for (counts, number) in report.subjects.iter().zip(1..) { th.cell title=(counts.subject) { (number) } } th {} }
                @for entry in findings {
                    tr {
                        td { a href={ "#" (entry.id) } { (entry.summary) } }
                        td { (badge(entry)) }
                        @for counts in &report.subjects {
                            @match entry.grid.get(&counts.subject) {
                                Some(true) => td.cell.bad title="shows" { "✗" },
                                Some(false) => td.cell.good title="does not show" { "✓" },
                                None => td.cell.faint title="not run" { "–" },
                            }
                        }
                        td.faint { (entry.setting.as_deref().unwrap_or_default()) }
                    }
                }
            } }
            p.faint { "✗ shows, ✓ does not, – not run there" }
        }
    }
}

fn finding(entry: &Entry) -> Markup {
    let link = entry
        .link
        .as_ref()
        .filter(|link| link.starts_with("https://") || link.starts_with("http://"));
    html! {
        details.finding id=(entry.id) open[entry.fails_run] {
            summary { (badge(entry)) " " strong { (entry.summary) } " " code.faint { (entry.id) } }
            dl {
                dt { "on" } dd { code { (entry.shows_on.keys().join("; ")) } ", in " (entry.reproduces) }
                @if let Some(link) = link { dt { "upstream" } dd { a href=(link) { (link) } } }
                @if !entry.schemas.is_empty() { dt { "schemas" } dd { pre { (entry.schemas.join("\n")) } } }
            }
            ol.timeline { @for (index, step) in entry.timeline.iter().enumerate() { (summary(entry, index, step)) } }
            dl {
                @if !entry.attribution.is_empty() { dt { "elsewhere" } dd { pre { (entry.attribution.join("\n")) } } }
                @for one in &entry.variants {
                    dt { "variant" }
                    dd { a href={ "./" (super::folder_of(&one.id)) "/issue.md" } { (one.summary) } }
                }
                dt { "files" }
                dd { @for file in ["issue.md", "repro.sh", "scenario.json"] { a href={ "./" (entry.dir) "/" (file) } { (file) } " " } }
                dt { "replay" } dd { code { (summary::replay_command(entry, &entry.dir)) } }
            }
        }
    }
}

fn summary(entry: &Entry, index: usize, summary: &StepSummary) -> Markup {
    let colour = |line: &str| match line.chars().next() {
        Some('+') => "good",
        Some('-') => "bad",
        Some('!') => "warn",
        _ => "",
    };
    html! {
        li.broken[index + 1 == entry.step] {
            strong { (index + 1) ". " (summary.command) }
            dl {
                @if !summary.changes.is_empty() { dt { "config" } dd { @for line in &summary.changes { pre class=(colour(line)) { (line) } } } }
                @if !summary.refresh.is_empty() { dt { "refresh" } dd { code { (summary.refresh.join(", ")) } } }
                dt { "plan" } dd { code { @if summary.plan.is_empty() { "nothing" } @else { (summary.plan.join(", ")) } } }
                dt { "cloud" } dd { @if summary.calls.is_empty() { code { "nothing" } } @else { ol { @for call in &summary.calls { li { code { (call) } } } } } }
                @if let Some(failure) = &summary.failure { dt { "failure" } dd { code { (failure) } } }
                @if index + 1 == entry.step {
                    dt.bad { "breaks" } dd { strong.bad { (entry.oracle) } @for other in &entry.also_violates { ", " (other) } ", at " code { (entry.place) } }
                    @for (name, sentence) in ["expected", "actual"].into_iter().zip(entry.sentences()) {
                        dt { (name) } dd { @for (text, is_code) in sentence.split(|mark| mark == '`' && !sentence.contains("``")).zip([false, true].into_iter().cycle()) {
                            @if is_code { code { (text) } } @else { (text) }
                        } }
                    }
                }
            }
        }
    }
}

fn comparison(comparison: &Comparison) -> Markup {
    let (parity, colour) = (&comparison.parity, |status| match status {
        Status::Untested => "faint",
        Status::Same => "good",
        _ => "warn",
    });
    html! {
        h2 { "Changes of behaviour" }
        p { (comparison.extent()) }
        @for change in comparison.sorted() {
            details.finding id=(change.id) open[!change.not_implemented] {
                summary {
                    span.badge.(if comparison.is_failed_by(change) { "bad" } else { "warn" }) { (change.label()) }
                    " " strong { (change.summary) } " " a.faint href={ "./" (change.file()) } { code { (change.id) } }
                }
                pre { (change.details("".as_ref()).join("\n")) }
            }
        }
        h2 { "Parity by feature" }
        div.wide { table #parity {
            tr {
                th { "feature" } th { "status" } th.number { "scenarios" } th.number { "the same" }
                @if let Some(date) = &parity.since { th { "on " (date) } }
            }
            @for (name, row) in parity.features.iter().sorted_by_key(|(_, row)| std::cmp::Reverse(row.status)) {
                tr {
                    td { (name) } td.(colour(row.status)) { (row.status) } td.number { (row.scenarios) } td.number { (row.same) }
                    @if let Some(was) = row.was { td.faint[row.moved_from().is_none()] { (was) } }
                }
            }
        } }
    }
}

fn regressions(report: &Report) -> Markup {
    let changed = report
        .regressions
        .iter()
        .filter(|one| !matches!(one.outcome, Outcome::Fails | Outcome::Passes))
        .collect_vec();
    html! {
        @if !report.regressions.is_empty() {
            h2 { "Stored regressions" }
            p { (summary::replayed(report)) }
            ul { @for one in changed { li { (one.verdict()) " " code { (one.id) } " on " code { (one.subject) } } } }
        }
    }
}

fn oracles(report: &Report) -> Markup {
    let runs: u64 = report.subjects.iter().map(|counts| counts.scenarios).sum();
    html! {
        h2 { "Oracles" }
        div.wide { table #oracles {
            tr { th { "oracle" } th.number { "applied" } th {} th.number { "violated" } th { "let pass" } }
            @for (name, counts) in &report.oracles {
                tr {
                    td.warn[counts.checked == 0] { (name) }
                    td.number { (counts.checked) }
                    td { meter value=(counts.checked) max=(runs.max(1)) {} }
                    td.number { (counts.violated) }
                    td.faint { (counts.exemptions.iter().map(|(reason, count)| format!("{reason} ({count})")).join("; ")) }
                }
            }
        } }
    }
}

fn coverage(report: &Report) -> Markup {
    html! {
        h2 { "Coverage" }
        p { (summary::coverage(report)) }
        @if !report.resources.is_empty() {
            div.wide { table #resources {
                tr { th { "resource" } th.number { "scenarios" } th.number { "created" } th.number { "discarded" } th {} }
                @for (kind, reach) in &report.resources {
                    tr {
                        td.bad[reach.created == 0] { code { (kind) } @if reach.created == 0 { " inconclusive" } }
                        td.number { (reach.scenarios) }
                        td.number { (reach.created) }
                        td.number { (super::reach::discard_rate(reach)) }
                        td.faint { @for line in super::reach::advice(reach) { div { (line) } } }
                    }
                }
            } }
        }
        ul.chips #features {
            @for (name, count) in report.features.iter().sorted_by_key(|(_, count)| **count) {
                li.bad[*count == 0] { (name) " " span.faint { @if *count == 0 { "never" } @else { (count) } } }
            }
        }
        @if !report.pairs.unmet.is_empty() {
            details {
                summary { "Pairs that never met" }
                table { @for (first, others) in &report.pairs.unmet { tr { th { (first) } td { (others.join(", ")) } } } }
            }
        }
        details {
            summary { "Which decision followed which" }
            ul.chips { @for (transition, count) in &report.transitions { li { (transition) " " span.faint { (count) } } } }
        }
    }
}
