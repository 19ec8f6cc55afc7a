//! Tells of a run as it goes: on the terminal, and in `report.json`.

pub(crate) mod console;
mod coverage;
mod json;
pub(crate) mod story;
mod summary;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use self::coverage::Coverage;
pub(crate) use self::json::Report;
use self::json::{Entry, SubjectCounts};
pub(crate) use self::summary::counted;
use crate::campaign::Judged;
use crate::campaign::schedule::Shard;
use crate::engine::{Identity, Subject};
use crate::error::Result;
use crate::files;
use crate::oracle::{Oracle, Severity, Violation};
use crate::regression::{Finding, Standing, Status, attribution};
use crate::scenario::{Features, Scenario};
use crate::strategies::Dice;

const REPORT_FILE: &str = "report.json";
const UNCONFIRMED: &str = "unconfirmed";
/// Enough to look into; more would only fill the disk.
const MAX_UNCONFIRMED_FILES: u64 = 20;
const SAVE_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Reporter {
    out: PathBuf,
    started: Instant,
    tally: Mutex<Tally>,
}

struct Tally {
    report: Report,
    /// Every finding that has been sighted, and its first showing once that is written up.
    findings: BTreeMap<String, (Entry, Option<Finding>)>,
    coverage: Coverage,
    shrinking: usize,
    saved: Instant,
}

/// Shows on the progress line that leads are being shrunk, while it lives.
pub(crate) struct Shrinking<'a>(&'a Reporter, usize);

impl Drop for Shrinking<'_> {
    fn drop(&mut self) {
        self.0.tally().shrinking -= self.1;
    }
}

impl Reporter {
    pub(crate) fn start<'a>(
        out: &Path,
        seed: u64,
        shard: Option<Shard>,
        subjects: impl IntoIterator<Item = &'a Subject>,
        oracles: &[&dyn Oracle],
    ) -> Result<Self> {
        let subjects: Vec<&Subject> = subjects.into_iter().collect();
        let coverage = Coverage::of(&subjects);
        let named = |subject: &Subject| SubjectCounts {
            subject: subject.identity().to_string(),
            ..SubjectCounts::default()
        };
        let report = Report {
            format: json::FORMAT,
            seed,
            shard,
            subjects: subjects.into_iter().map(named).collect(),
            oracles: oracles
                .iter()
                .map(|oracle| (oracle.about().name.to_owned(), Default::default()))
                .collect(),
            ..Report::default()
        };
        let started = Instant::now();
        let tally =
            Tally { report, findings: BTreeMap::new(), coverage, shrinking: 0, saved: started };
        let reporter = Self { out: out.to_owned(), started, tally: Mutex::new(tally) };
        reporter.save(&mut reporter.tally())?;
        Ok(reporter)
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        crate::locked(&self.tally)
    }

    fn seconds(&self) -> f64 {
        (self.started.elapsed().as_secs_f64() * 10.0).round() / 10.0
    }

    fn save(&self, tally: &mut Tally) -> Result<()> {
        let written = tally.findings.values().filter(|(_, finding)| finding.is_some());
        tally.report.findings = written.map(|(entry, _)| entry.clone()).collect();
        tally.report.findings.sort_by(|a, b| a.found_after_s.total_cmp(&b.found_after_s));
        tally.coverage.write_into(&mut tally.report);
        (tally.report.seconds, tally.saved) = (self.seconds(), Instant::now());
        files::write_json(&self.out.join(REPORT_FILE), &tally.report)
    }

    fn show_progress(&self, tally: &Tally) {
        let (report, elapsed) = (&tally.report, self.started.elapsed());
        let rate =
            report.steps * 1000 / u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX).max(1);
        let shrinking = if tally.shrinking > 0 {
            format!(", shrinking {}", tally.shrinking)
        } else {
            String::new()
        };
        let (scenarios, findings) =
            (summary::counted(report.scenarios, "scenario"), summary::findings(report));
        console::progress(elapsed, &format!("{scenarios}, {rate} steps/s, {findings}{shrinking}"));
    }

    /// `rows` has one row for each of `subjects`, and one column for each scenario.
    pub(crate) fn count(
        &self,
        subjects: &[Subject],
        scenarios: &[Scenario],
        rows: &[Vec<Option<Judged>>],
    ) -> Result<()> {
        let features: Vec<_> = scenarios.iter().map(Scenario::features).collect();
        let tally = &mut *self.tally();
        let report = &mut tally.report;
        for (column, features) in features.iter().enumerate() {
            let Some(steps) =
                rows.iter().filter_map(|row| Some(row[column].as_ref()?.trace.len())).max()
            else {
                continue;
            };
            report.scenarios += 1;
            report.steps += steps as u64;
            tally.coverage.note(
                features,
                rows.iter().filter_map(|row| row[column].as_ref()).map(|judged| &judged.trace),
            );
        }
        for (subject, row) in subjects.iter().zip(rows) {
            let (name, checked) = (subject.identity().to_string(), row.iter().flatten().count());
            for counts in report.subjects.iter_mut().filter(|counts| counts.subject == name) {
                counts.scenarios += checked as u64;
                counts.skipped += (row.len() - checked) as u64;
            }
        }
        for (name, verdict) in rows.iter().flatten().flatten().flat_map(|judged| &judged.verdicts) {
            let counts = report.oracles.entry((*name).to_owned()).or_default();
            counts.checked += u64::from(verdict.applied);
            counts.violated += u64::from(!verdict.violations.is_empty());
            verdict.exemptions.iter().for_each(|reason| {
                *counts.exemptions.entry((*reason).to_owned()).or_default() += 1
            });
        }
        self.show_progress(tally);
        if tally.saved.elapsed() >= SAVE_INTERVAL { self.save(tally) } else { Ok(()) }
    }

    /// Features for a pack to dwell on: two that have seldom met.
    pub(crate) fn least_met(&self, dice: &mut Dice<'_>) -> Features {
        self.tally().coverage.least_met(dice)
    }

    /// Counts the time that a job spent on new scenarios, or on findings.
    pub(crate) fn count_time(&self, searching: Duration, investigating: Duration) {
        let spent = &mut self.tally().report.job_seconds;
        spent.searching += searching.as_secs_f64();
        spent.investigating += investigating.as_secs_f64();
    }

    pub(crate) fn shrinking(&self, leads: usize) -> Shrinking<'_> {
        let mut tally = self.tally();
        tally.shrinking += leads;
        self.show_progress(&tally);
        Shrinking(self, leads)
    }

    pub(crate) fn count_repeat(&self, id: &str) {
        self.tally().findings.get_mut(id).into_iter().for_each(|(entry, _)| entry.repeats += 1);
    }

    pub(crate) fn count_unexamined(&self) {
        self.tally().report.unexamined += 1;
    }

    pub(crate) fn keep_unconfirmed(
        &self,
        scenario: &Scenario,
        violation: &Violation,
    ) -> Result<()> {
        let report = &mut self.tally().report;
        report.unconfirmed += 1;
        if report.unconfirmed > MAX_UNCONFIRMED_FILES {
            return Ok(());
        }
        let path = self
            .out
            .join(UNCONFIRMED)
            .join(format!("{}-{}.json", violation.oracle, report.unconfirmed));
        files::write(&path.with_extension("txt"), format!("{violation}\n"))?;
        files::write(&path, scenario.to_json())
    }

    /// Counts a showing of a finding. For its first, returns the folder to write it up in.
    pub(crate) fn sight(&self, standing: &Standing, finding: &Finding) -> Option<PathBuf> {
        let (mut tally, subject) = (self.tally(), finding.subject.to_string());
        if let Some((entry, _)) = tally.findings.get_mut(&standing.id) {
            entry.repeats += 1;
            entry.status = entry.status.min(standing.status);
            entry.returned |= standing.has_returned;
            entry.shows_on.insert(subject, standing.status);
            return None;
        }
        let entry = Entry {
            id: standing.id.clone(),
            oracle: finding.violation.oracle.to_owned(),
            also_violates: finding.also_violates.clone(),
            severity: finding.violation.severity,
            shows_on: [(subject.clone(), standing.status)].into(),
            subject,
            status: standing.status,
            returned: standing.has_returned,
            summary: standing.summary.clone().unwrap_or_else(|| finding.summary()),
            link: standing.link.clone(),
            found_after_s: 0.0,
            dir: format!("findings/{}", standing.id),
            reproduces: finding.reproduces,
            repeats: 0,
            grid: BTreeMap::new(),
            setting: None,
            culprit: None,
        };
        let folder = self.out.join(&entry.dir);
        tally.findings.insert(standing.id.clone(), (entry, None));
        Some(folder)
    }

    /// Publishes a finding whose folder has been written.
    pub(crate) fn publish(&self, id: &str, finding: Finding) -> Result<()> {
        let tally = &mut *self.tally();
        if let Some((entry, first)) = tally.findings.get_mut(id) {
            (entry.found_after_s, entry.reproduces) = (self.seconds(), finding.reproduces);
            let cells =
                [(finding.subject.clone(), true)].into_iter().chain(finding.elsewhere.clone());
            entry.grid = cells.clone().map(|(cell, shows)| (cell.to_string(), shows)).collect();
            let is_tested = |(cell, _): &(Identity, bool)| {
                tally.report.subjects.iter().any(|counts| counts.subject == cell.to_string())
            };
            entry.setting =
                attribution::smallest_setting(&cells.filter(is_tested).collect::<Vec<_>>());
            entry.culprit = attribution::culprit(&finding).map(str::to_owned);
            *first = Some(finding);
            console::notice(&format!(
                "{:>4.0}s  {}",
                entry.found_after_s,
                summary::headline(entry)
            ));
        }
        self.save(tally)
    }

    /// Prints the summary, and returns the report and whether it fails the run.
    pub(crate) fn finish(
        &self,
        complete: bool,
        fail_on_minor: bool,
        with_oracles: bool,
    ) -> Result<(Report, bool)> {
        let tally = &mut *self.tally();
        tally.report.complete = complete;
        self.save(tally)?;
        console::end_progress();
        let report = &tally.report;
        if with_oracles {
            console::print(&summary::oracles(report));
        }
        let has_grid = with_oracles && report.subjects.len() > 1 && !report.findings.is_empty();
        // New ones last, where the eye lands.
        for entry in itertools::Itertools::sorted_by_key(report.findings.iter(), |entry| {
            std::cmp::Reverse(entry.status)
        }) {
            let first = tally.findings.get(&entry.id).and_then(|(_, first)| first.as_ref());
            first.into_iter().for_each(|first| {
                console::print(&summary::finding(entry, first, &self.out, has_grid))
            });
        }
        if has_grid {
            console::print(&summary::grid(report));
        }
        let counts = |entry: &Entry| {
            entry.status == Status::New && (fail_on_minor || entry.severity == Severity::Major)
        };
        let fails = report.findings.iter().any(counts);
        console::print(&summary::totals(report, fails || report.scenarios == 0, &self.out));
        Ok((report.clone(), fails))
    }
}
