//! Keeps the tally of a run as it goes.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::coverage::Coverage;
use super::json::{self, Digest, Entry, Replayed, Report, SubjectCounts};
use super::usage::Usage;
use super::{OutFolder, REPORT_FILE, Reach, UNCONFIRMED, code, console, folder_of, story, summary};
use crate::campaign::Judged;
use crate::campaign::schedule::Shard;
use crate::engine::{Identity, Subject};
use crate::error::Result;
use crate::oracle::{Oracle, Severity, Violation};
use crate::regression::folder::Contents;
use crate::regression::{Finding, Standing, Status, attribution};
use crate::scenario::{Features, Scenario};
use crate::strategies::Dice;
use crate::{files, locked};

/// Enough to look into; more would only fill the disk.
const MAX_UNCONFIRMED_FILES: u64 = 20;
/// A real provider's run is measured by its attributes.
static NO_FEATURES: Features = Features::new();
const SAVE_INTERVAL: Duration = Duration::from_secs(2);

/// What a run was asked to do, and what is to fail it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Terms {
    pub seed: u64,
    pub shard: Option<Shard>,
    pub budget: String,
    pub fail_on_minor: bool,
}

pub(crate) struct Reporter {
    out: OutFolder,
    fail_on_minor: bool,
    started: Instant,
    tally: Mutex<Tally>,
}

struct Tally {
    report: Report,
    /// Every finding that has been sighted, and whether its folder is written yet.
    findings: BTreeMap<String, (Entry, bool)>,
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
    pub(crate) fn start(
        out: OutFolder,
        terms: Terms,
        subjects: &[&Subject],
        oracles: &[&dyn Oracle],
    ) -> Result<Self> {
        let named = |subject: &&Subject| SubjectCounts {
            subject: subject.identity().to_string(),
            ..SubjectCounts::default()
        };
        let Terms { seed, shard, budget, fail_on_minor } = terms;
        let report = Report {
            format: json::FORMAT,
            seed,
            shard,
            budget,
            baseline: subjects
                .iter()
                .find_map(|subject| subject.baseline.as_ref())
                .map(|baseline| baseline.identity().to_string()),
            subjects: itertools::Itertools::unique_by(subjects.iter().map(named), |counts| {
                counts.subject.clone()
            })
            .collect(),
            oracles: oracles
                .iter()
                .map(|oracle| (oracle.about().name.to_owned(), Default::default()))
                .collect(),
            ..Report::default()
        };
        let started = Instant::now();
        let tally = Tally {
            report,
            findings: BTreeMap::new(),
            coverage: Coverage::of(subjects),
            shrinking: 0,
            saved: started,
        };
        let reporter = Self { out, fail_on_minor, started, tally: Mutex::new(tally) };
        reporter.update(&mut reporter.tally()).save(&reporter.out)?;
        Ok(reporter)
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        locked(&self.tally)
    }

    fn seconds(&self) -> f64 {
        (self.started.elapsed().as_secs_f64() * 10.0).round() / 10.0
    }

    fn fails_run(&self, entry: &Entry, report: &Report) -> bool {
        // Against a baseline every finding is the candidate's own doing, on record or not.
        let failing = if report.baseline.is_some() { Status::Known } else { Status::New };
        entry.status <= failing && (self.fail_on_minor || entry.severity == Severity::Major)
    }

    /// Brings the report up to date.
    fn update<'t>(&self, tally: &'t mut Tally) -> &'t Report {
        let (report, written) =
            (&mut tally.report, tally.findings.values().filter(|(_, is_written)| *is_written));
        let judged = |(entry, _): &(Entry, bool)| Entry {
            fails_run: self.fails_run(entry, report),
            ..entry.clone()
        };
        report.findings = written.map(judged).collect();
        report.findings.sort_by(|a, b| a.found_after_s.total_cmp(&b.found_after_s));
        tally.coverage.write_into(report);
        report.usage = Usage::so_far();
        (report.seconds, tally.saved) = (self.seconds(), Instant::now());
        report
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
        let surveys: Vec<_> =
            scenarios.iter().map(|scenario| (scenario.features(), Digest::of(scenario))).collect();
        let tally = &mut *self.tally();
        let report = &mut tally.report;
        for (column, (features, digest)) in surveys.iter().enumerate() {
            let traces =
                || rows.iter().filter_map(|row| row[column].as_ref()).map(|judged| &judged.trace);
            let Some(steps) = traces().map(Vec::len).max() else { continue };
            report.scenarios += 1;
            report.steps += steps as u64;
            let differs = |in_presentation| {
                let mut all = rows.iter().flat_map(|row| &row[column]).flat_map(Judged::violations);
                all.any(|one| one.peer.is_some() && one.is_of_presentation() == in_presentation)
            };
            report.disagreements.decision += u64::from(differs(false));
            report.disagreements.presentation += u64::from(differs(true));
            report.digest = report.digest.with(*digest);
            tally.coverage.note(
                if scenarios[column].is_foreign() { &NO_FEATURES } else { features },
                traces(),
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
        if tally.saved.elapsed() < SAVE_INTERVAL {
            return Ok(());
        }
        files::write_json(&self.out.path().join(REPORT_FILE), self.update(tally))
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

    pub(crate) fn distinct_findings(&self) -> usize {
        self.tally().findings.len()
    }

    pub(crate) fn count_unexamined(&self) {
        self.tally().report.unexamined += 1;
    }

    pub(crate) fn note_reach(&self, resources: BTreeMap<String, Reach>) {
        self.tally().report.resources = resources;
    }

    /// Reads what covered builds have left in a folder.
    pub(crate) fn note_code(&self, counters: &Path) -> Result<()> {
        code::collect(counters, &self.out).map(|code| self.tally().report.code = code)
    }

    pub(crate) fn note_replay(&self, replayed: Replayed) {
        self.tally().report.regressions.push(replayed);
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
        let path = Path::new(UNCONFIRMED)
            .join(format!("{}-{}.json", violation.oracle, report.unconfirmed));
        self.out.add_file(&path.with_extension("txt"), format!("{violation}\n").as_bytes())?;
        self.out.add_file(&path, scenario.to_json().as_bytes())
    }

    /// Counts a showing of a finding. Says whether it is the first, which is to be published.
    pub(crate) fn sight(&self, standing: &Standing, finding: &Finding, replayed: bool) -> bool {
        let (mut tally, subject) = (self.tally(), finding.subject.to_string());
        if let Some((entry, _)) = tally.findings.get_mut(&standing.id) {
            entry.repeats += u64::from(!replayed);
            entry.status = entry.status.min(standing.status);
            entry.returned |= standing.has_returned;
            entry.grid.insert(subject.clone(), true);
            entry.shows_on.insert(subject, standing.status);
            return false;
        }
        let (violation, has_attributes) = (
            &finding.violation,
            finding.scenario.schemas.values().any(|schema| !schema.attributes.is_empty()),
        );
        let entry = Entry {
            id: standing.id.clone(),
            oracle: violation.oracle.to_owned(),
            also_violates: finding.also_violates.clone(),
            severity: violation.severity,
            shows_on: [(subject.clone(), standing.status)].into(),
            subject,
            flags: finding.flags(),
            status: standing.status,
            returned: standing.has_returned,
            replayed,
            summary: standing.summary.clone().unwrap_or_else(|| finding.summary()),
            link: standing.link.clone(),
            dir: folder_of(&standing.id),
            schemas: if finding.scenario.is_foreign() {
                story::types(&finding.scenario)
            } else if has_attributes {
                story::schemas(&finding.scenario.schemas)
            } else {
                Vec::new()
            },
            timeline: story::timeline(&finding.scenario, &finding.trace),
            step: violation.step + 1,
            place: violation.place(),
            expected: violation.expected.clone(),
            actual: violation.actual.clone(),
            ..Entry::default()
        };
        tally.findings.insert(standing.id.clone(), (entry, false));
        true
    }

    /// Writes a finding's folder, and adds it to the reports.
    pub(crate) fn publish(&self, id: &str, finding: &Finding, write_up: &Contents) -> Result<()> {
        self.out.add_finding(id, write_up)?;
        let tally = &mut *self.tally();
        let Some((entry, is_written)) = tally.findings.get_mut(id) else { return Ok(()) };
        (entry.found_after_s, entry.reproduces, *is_written) =
            (self.seconds(), finding.reproduces, true);
        let cells = [(finding.subject.clone(), true)].into_iter().chain(finding.elsewhere.clone());
        entry.grid.extend(cells.clone().map(|(cell, shows)| (cell.to_string(), shows)));
        let is_tested = |(cell, _): &(Identity, bool)| {
            tally.report.subjects.iter().any(|counts| counts.subject == cell.to_string())
        };
        entry.setting = attribution::smallest_setting(&cells.filter(is_tested).collect::<Vec<_>>());
        (entry.culprit, entry.attribution) =
            (attribution::culprit(finding).map(str::to_owned), attribution::lines(finding));
        entry.fails_run = self.fails_run(entry, &tally.report);
        if entry.fails_run || !entry.replayed {
            let headline = summary::headline(entry);
            console::notice(&format!("{:>4.0}s  {headline}", entry.found_after_s));
        }
        // A store may have thousands of regressions, and the reports list them all.
        if entry.replayed && tally.saved.elapsed() < SAVE_INTERVAL {
            return Ok(());
        }
        self.update(tally).save(&self.out)
    }

    /// Prints the summary, and returns the report. That is printed even if it cannot be saved.
    pub(crate) fn finish(&self, complete: bool, is_search: bool) -> Result<Report> {
        let tally = &mut *self.tally();
        tally.report.complete = complete;
        let report = self.update(tally);
        let saved = report.save(&self.out);
        report.announce(self.out.path(), is_search);
        saved.map(|()| report.clone())
    }
}
