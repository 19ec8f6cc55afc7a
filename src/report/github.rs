//! The job summary and the annotations of GitHub Actions.

use std::fs::OpenOptions;
use std::io::Write;

use itertools::Itertools;

use super::json::Report;
use super::{console, markdown};

/// GitHub's size limit for a step's summary, in bytes.
const MAX_SUMMARY: usize = 1 << 20;
/// How many annotations of one level GitHub shows for one step.
const MAX_ANNOTATIONS: usize = 10;

fn annotation(level: &str, title: &str, message: &str) -> String {
    let data = |text: &str| console::inert(text).replace('%', "%25");
    format!(
        "::{level} title={}::{}",
        data(title).replace(':', "%3A").replace(',', "%2C"),
        data(message)
    )
}

/// Prints an annotation for each title and message. Past GitHub's limit, the last annotation lists
/// the titles of the rest.
fn annotate<'a>(level: &str, all: impl Iterator<Item = (&'a str, String)>) {
    let mut all = all.collect_vec();
    let rest =
        if all.len() > MAX_ANNOTATIONS { all.split_off(MAX_ANNOTATIONS - 1) } else { Vec::new() };
    all.iter().for_each(|(title, message)| console::print(&annotation(level, title, message)));
    if !rest.is_empty() {
        let titles = rest.iter().map(|(title, _)| title).unique().join(", ");
        let message = format!("See the job summary for: {titles}");
        console::print(&annotation(level, &format!("{} more", rest.len()), &message));
    }
}

/// Prints the annotations and writes the job summary. Does nothing outside GitHub Actions.
pub(super) fn announce(report: &Report) {
    if std::env::var_os("GITHUB_ACTIONS").is_none() {
        return;
    }
    let failures = report.findings.iter().filter(|entry| entry.fails_run);
    let changes = report.changed_regressions();
    annotate(
        "error",
        failures
            .map(|entry| (&*entry.id, format!("{}, on {}", entry.summary, entry.subject)))
            .chain(
                report
                    .changes()
                    .filter(|one| report.is_failed_by(one))
                    .map(|one| (&*one.id, one.summary.clone())),
            ),
    );
    annotate("warning", report.doubts().into_iter().map(|gap| ("Incomplete", gap)));
    annotate(
        "notice",
        changes.map(|one| (&*one.id, format!("{} on {}", one.verdict(), one.subject))),
    );
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY") else { return };
    let whole = Some(markdown::render(report)).filter(|text| text.len() < MAX_SUMMARY);
    let text = whole.unwrap_or_else(|| {
        "## samestate\n\nThe summary is too long to show; see `summary.md` in the artifact.\n"
            .to_owned()
    });
    if let Err(cause) = OpenOptions::new()
        .create(true)
        .append(true)
        .open(path)
        .and_then(|mut file| file.write_all(text.as_bytes()))
    {
        console::notice(&format!("cannot write the job summary: {cause}"));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_cannot_start_a_command_of_its_own() {
        assert_eq!(
            super::annotation("error", "a,b::c", "1%0A\n::error"),
            "::error title=a%2Cb%3A%3Ac::1%250A ::error"
        );
    }
}
