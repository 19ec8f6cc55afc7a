//! Ends a run or a replay: its last report, and its exit code.

use std::path::Path;

use itertools::Itertools;

use super::{Exit, provider};
use crate::error::{Error, Result};
use crate::report::{OutFolder, REPORT_FILE, Report, Reporter, console, counted};
use crate::target::Subject;

/// Why a run that met no error proves nothing, if it does not. `skips` are the reasons why
/// scenarios were not run.
pub(super) fn check_coverage(report: &Report, skips: &[String]) -> Result<()> {
    if report.oracles.values().all(|counts| counts.checked == 0) {
        let why = match skips {
            [] if report.scenarios == 0 => "time was up first; give more --time".to_owned(),
            [] => "no oracle applied to any scenario; check --oracle, or run more scenarios"
                .to_owned(),
            _ => format!(
                "{}; name a subject that has what it takes",
                skips.iter().unique().take(5).join("; ")
            ),
        };
        return Err(Error::Unavailable(format!("nothing was checked: {why}")));
    }
    match &report.untested()[..] {
        [] => Ok(()),
        kinds => Err(Error::Unavailable(format!(
            "never created, and so not checked: {}",
            kinds.join(", ")
        ))),
    }
}

/// A finding fails the run even if the run was cut short.
pub(super) fn conclude<'a>(
    reporter: &Reporter,
    outcome: Result<()>,
    subjects: impl Iterator<Item = &'a Subject> + Clone,
) -> Result<Exit> {
    let leftovers = subjects.clone().any(|subject| !subject.target.leftovers().is_empty());
    let problem = outcome
        .as_ref()
        .err()
        .filter(|error| matches!(error, Error::Input(_) | Error::Unavailable(_)));
    let gaps = problem
        .map(ToString::to_string)
        .into_iter()
        .chain(leftovers.then(|| "real objects may be left".to_owned()));
    let exit = reporter.finish(outcome.is_ok(), gaps.collect()).and_then(|report| match outcome {
        Ok(()) | Err(Error::OutOfTime) if report.fails() => Ok(Exit::Finding),
        Err(error) if report.fails() => {
            console::warn(&error.to_string());
            Ok(Exit::Finding)
        }
        Ok(()) if report.unexamined > 0 => Err(Error::Unavailable(format!(
            "time was up with {} unsettled; replay those in {}, or give more --time",
            counted(report.unexamined, "violation"),
            reporter.folder().join("unsettled").display()
        ))),
        Ok(()) if !report.doubts().is_empty() && !leftovers => {
            Err(Error::Unavailable(format!("{}; give more --time", report.doubts().join("; "))))
        }
        other => other.map(|()| Exit::NothingNew),
    });
    provider::report_leftovers(subjects, exit)
}

/// Replaces an earlier run's reports, which would otherwise pass for those of a command that could
/// not start. Bad input makes no new folder.
pub(super) fn report_no_start(out: &Path, regressions: &Path, error: &Error) {
    if out.join(REPORT_FILE).exists() || !matches!(error, Error::Input(_)) {
        // The error that the user is about to see matters more than this one.
        let _ = OutFolder::open_to_add(out, regressions)
            .and_then(|out| Report::not_started(error).save(&out));
    }
}
