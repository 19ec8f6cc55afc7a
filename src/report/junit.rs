//! `junit.xml`: a test case for each finding, and one for each oracle that has none.

use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::console::{inert, printable};
use super::json::Report;
use super::summary;
use crate::campaign::Loose;
use crate::error::{Context, Result};

fn case(class: &str, name: &str, mut status: TestCaseStatus, message: &str) -> TestCase {
    status.set_message(inert(message));
    let mut case = TestCase::new(inert(name), status);
    case.set_classname(inert(class));
    case
}

fn described(fails_run: bool, details: &[String]) -> TestCaseStatus {
    let mut status = match fails_run {
        true => TestCaseStatus::non_success(NonSuccessKind::Failure),
        false => TestCaseStatus::skipped(),
    };
    status.set_description(printable(&details.join("\n")));
    status
}

pub(super) fn render(report: &Report) -> Result<String> {
    let mut suite = TestSuite::new("samestate");
    suite.set_time(Duration::try_from_secs_f64(report.seconds).unwrap_or_default());
    for (name, counts) in report
        .oracles
        .iter()
        .filter(|(name, _)| report.findings.iter().all(|entry| entry.oracle != **name))
    {
        let status =
            if counts.checked == 0 { TestCaseStatus::skipped() } else { TestCaseStatus::success() };
        suite.add_test_case(case(name, name, status, "it applied to no scenario"));
    }
    for entry in &report.findings {
        let status = described(entry.fails_run, &summary::details(entry));
        let message = format!("{}: {}", entry.label(), entry.summary);
        suite.add_test_case(case(&entry.oracle, &entry.id, status, &message));
    }
    for change in report.changes() {
        let status = described(report.is_failed_by(change), &change.details("".as_ref()));
        let message = format!("{}: {}", change.label(), change.summary);
        suite.add_test_case(case(crate::oracle::CHANGE, &change.id, status, &message));
    }
    let error = || TestCaseStatus::non_success(NonSuccessKind::Error);
    let untested = report.untested().into_iter();
    suite.add_test_cases(
        untested.map(|kind| case("resource", kind, error(), "it was never created")),
    );
    suite.add_test_cases(report.doubts().iter().map(|gap| case("run", gap, error(), gap)));
    for one in &report.violations {
        let status =
            if one.state == Loose::Unsettled { error() } else { TestCaseStatus::skipped() };
        suite.add_test_case(case(&one.oracle, &one.file, status, &summary::violation(one)));
    }
    suite.timestamp = report.date.parse().ok();
    let mut all = quick_junit::Report::new("samestate");
    all.add_test_suite(suite);
    all.to_string().while_trying_to("write JUnit XML")
}
