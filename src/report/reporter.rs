//! Listens to a campaign, and keeps the terminal and the output folder up to date.

use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::json::LooseViolation;
use super::json::{Digest, Report};
use super::tally::{RunSettings, Tally};
use super::{OutFolder, REPORT_FILE, SIGHTED, WAIVED, code, console, summary};
use crate::campaign::Loose;
use crate::campaign::{ChangedCode, Event, Listener};
use crate::engine::Identity;
use crate::engine::Profile;
use crate::error::Result;
use crate::oracle::{Oracle, Violation};
use crate::scenario::Scenario;
use crate::strategies::shrink;
use crate::target::Subject;
use crate::waiver::Waiver;
use crate::{files, locked};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use strum::IntoEnumIterator;

static HAS_STARTED: AtomicBool = AtomicBool::new(false);

const SAVE_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Reporter {
    out: OutFolder,
    is_search: bool,
    is_verbose: bool,
    started: Instant,
    progress: Mutex<Progress>,
}

struct Progress {
    tally: Tally,
    /// How many violations are not settled yet.
    backlog: usize,
    /// For each waiver and each triaged finding, by id, the smallest scenario that it let pass.
    samples: BTreeMap<String, (usize, Scenario)>,
    saved: Instant,
}

impl Reporter {
    pub(crate) fn start(
        out: OutFolder,
        terms: RunSettings,
        subjects: &[&Subject],
        oracles: &[&dyn Oracle],
    ) -> Result<Self> {
        let RunSettings { is_search, is_verbose, .. } = terms;
        let (mut tally, started) = (Tally::new(terms, subjects, oracles), Instant::now());
        tally.current(0.0).save(&out)?;
        HAS_STARTED.store(true, Ordering::Relaxed);
        let progress = Progress { tally, backlog: 0, samples: BTreeMap::new(), saved: started };
        console::progress(Duration::ZERO, "working");
        Ok(Self { out, is_search, is_verbose, started, progress: Mutex::new(progress) })
    }

    /// Whether this command has written a report.
    pub(crate) fn has_started() -> bool {
        HAS_STARTED.load(Ordering::Relaxed)
    }

    pub(crate) fn folder(&self) -> &Path {
        self.out.path()
    }

    pub(crate) fn report(&self) -> Report {
        self.snapshot(&mut locked(&self.progress)).clone()
    }

    fn seconds(&self) -> f64 {
        (self.started.elapsed().as_secs_f64() * 10.0).round() / 10.0
    }

    /// The report as it stands, for saving.
    fn snapshot<'p>(&self, progress: &'p mut Progress) -> &'p Report {
        progress.saved = Instant::now();
        progress.tally.current(self.seconds())
    }

    fn show(&self, progress: &Progress) {
        let (report, elapsed) = (&progress.tally.report, self.started.elapsed());
        let rate = u128::from(report.steps) * 1000 / elapsed.as_millis().max(1);
        let backlog = match progress.backlog {
            0 => String::new(),
            count => format!(", {count} to settle"),
        };
        let scenarios = summary::counted(report.scenarios, "scenario");
        let findings = summary::findings(report);
        let learning = match report.resources.values().filter(|one| one.is_learning).count() {
            0 => String::new(),
            count => format!(", learning {count} of {} types", report.resources.len()),
        };
        console::progress(
            elapsed,
            &format!("{scenarios}, {rate} steps/s, {findings}{backlog}{learning}"),
        );
    }

    fn keep(
        &self,
        report: &mut Report,
        state: Loose,
        subject: &Identity,
        scenario: &Scenario,
        violation: &Violation,
    ) -> Result<()> {
        let file = format!("{state}/{}-{}.json", violation.oracle, Digest::of(scenario));
        self.out.add_file(file.as_ref(), scenario.to_json().as_bytes())?;
        *match state {
            Loose::Unsettled => &mut report.unexamined,
            Loose::Unconfirmed => &mut report.unconfirmed,
        } += 1;
        report.violations.push(LooseViolation {
            state,
            oracle: violation.oracle.to_owned(),
            subject: subject.to_string(),
            text: violation.to_string(),
            file,
        });
        Ok(())
    }

    pub(crate) fn add_file(&self, name: &Path, content: &[u8]) -> Result<()> {
        self.out.add_file(name, content)
    }

    /// Adds the code coverage that `go build -cover` binaries wrote into `counters` to the report.
    pub(crate) fn note_code(&self, counters: &Path, changed: &ChangedCode) -> Result<()> {
        let (profile, report) = (Profile::of(counters)?, &mut locked(&self.progress).tally.report);
        (report.code, report.changed_lines) = (code::by_file(&profile), changed.reach(&profile));
        self.out.add_file(Path::new(code::PROFILE), profile.0.as_bytes())
    }

    /// Saves the report, prints its summary, and returns it. The summary is printed even if saving
    /// fails.
    pub(crate) fn finish(&self, complete: bool, gaps: Vec<String>) -> Result<Report> {
        let progress = &mut *locked(&self.progress);
        let samples = std::mem::take(&mut progress.samples);
        let gaps = gaps.iter().map(|gap| crate::credentials::hide(gap)).collect();
        (progress.tally.report.complete, progress.tally.report.gaps) = (complete, gaps);
        let report = self.snapshot(progress);
        let keep = |(id, (_, scenario)): (&String, &(_, Scenario))| {
            self.out.add_file(
                &Path::new(WAIVED).join(format!("{id}.json")),
                scenario.to_json().as_bytes(),
            )
        };
        let saved = report
            .save(&self.out)
            .and_then(|()| samples.iter().filter(|_| self.is_search).try_for_each(keep));
        report.announce(self.out.path(), self.is_search, self.is_verbose);
        saved.map(|()| report.clone())
    }
}

impl Progress {
    fn keep_sample(&mut self, id: String, scenario: &Scenario) {
        let size = shrink::bulk(scenario);
        if self.samples.get(&id).is_none_or(|(smallest, _)| size < *smallest) {
            self.samples.insert(id, (size, scenario.clone()));
        }
    }
}

impl Listener for Reporter {
    fn has_failure(&self) -> bool {
        locked(&self.progress).tally.has_failure()
    }

    fn notify(&self, event: Event<'_>) -> Result<()> {
        // Computing features and digests is slow, so do it before taking the lock that all jobs
        // share.
        let surveys = match event {
            Event::Checked { scenarios, .. } => {
                scenarios.iter().map(|one| (one.features(), Digest::of(one))).collect_vec()
            }
            _ => Vec::new(),
        };
        let progress = &mut *locked(&self.progress);
        let is_save_due = progress.saved.elapsed() >= SAVE_INTERVAL;
        let report = &mut progress.tally.report;
        match event {
            Event::Checked { subjects, scenarios, outcomes } => {
                for (scenario, own) in scenarios.iter().zip(outcomes) {
                    let reasons: BTreeSet<_> = own
                        .iter()
                        .flatten()
                        .flat_map(|judged| &judged.verdicts)
                        .flat_map(|(_, verdict)| verdict.reasons())
                        .collect();
                    Waiver::iter()
                        .filter(|one| reasons.contains(one.reason()))
                        .for_each(|one| progress.keep_sample(one.to_string(), scenario));
                }
                progress.tally.count(subjects, &surveys, outcomes);
                progress.tally.report.flags.count(subjects, scenarios, outcomes);
                self.show(progress);
                if is_save_due {
                    files::write_json(&self.out.path().join(REPORT_FILE), self.snapshot(progress))?;
                }
            }
            Event::Compared { scenarios, is_cached } => {
                progress.tally.count_compared(scenarios, is_cached)
            }
            Event::Differences { repeats, unexamined } => {
                progress.tally.count_differences(repeats, unexamined)
            }
            Event::Changed(change) => {
                let Some(entry) = progress.tally.add_change(change) else { return Ok(()) };
                self.out.add_file(entry.file().as_ref(), change.scenario.to_json().as_bytes())?;
                let line = format!("{} {}: {}", entry.label(), entry.id, entry.summary);
                console::notice(&format!("{:>4.0}s  {}", self.seconds(), console::inert(&line)));
                self.snapshot(progress).save(&self.out)?;
            }
            Event::Reached(resources) => {
                report.resources = resources;
                self.show(progress);
            }
            Event::Sighted(scenario, violation) => {
                let file = format!("{SIGHTED}/{}-{}.json", violation.oracle, Digest::of(scenario));
                self.out.add_file(file.as_ref(), scenario.to_json().as_bytes())?;
                let line = console::inert(&format!("seen once: {} ({file})", violation.symptom));
                console::notice(&format!("{:>4.0}s  {line}", self.seconds()));
            }
            Event::Spent { time, is_searching: true } => {
                report.job_seconds.searching += time.as_secs_f64()
            }
            Event::Spent { time, .. } => report.job_seconds.investigating += time.as_secs_f64(),
            Event::Backlog(count) => {
                progress.backlog = count;
                self.show(progress);
            }
            Event::OfSdk(count) => report.sdk_violations += count,
            Event::Waived(id, scenario) => progress.keep_sample(id.to_owned(), scenario),
            Event::Loose(state, subject, scenario, violation) => {
                self.keep(report, state, subject, scenario, violation)?
            }
            Event::Variant { of, id, finding, files } => {
                self.out.add_finding(id, files)?;
                progress.tally.add_variant(of, id, finding);
            }
            Event::Grouped { id, into } => progress.tally.groups.push((id.into(), into.into())),
            Event::Seen { standing, finding, is_replay } => {
                progress.tally.see(standing, finding, is_replay)
            }
            Event::WrittenUp { id, finding, files } => {
                self.out.add_finding(id, files)?;
                let Some(entry) = progress.tally.publish(id, finding, self.seconds()) else {
                    return Ok(());
                };
                if entry.fails_run || !entry.replayed {
                    let headline = summary::headline(&entry);
                    console::notice(&format!("{:>4.0}s  {headline}", entry.found_after_s));
                }
                // Saving rewrites every report, and there may be thousands of regressions, so a
                // replayed one is saved only when the interval has passed.
                if is_save_due || !entry.replayed {
                    self.snapshot(progress).save(&self.out)?;
                }
            }
            Event::Replayed(replayed) => report.regressions.push(replayed.clone()),
        }
        Ok(())
    }
}
