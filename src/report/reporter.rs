//! Listens to a campaign, and keeps the terminal and the output folder up to date.

use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::json::{Digest, Report};
use super::tally::{RunSettings, Tally};
use super::{OutFolder, REPORT_FILE, UNCONFIRMED, code, console, summary};
use crate::campaign::{Event, Listener};
use crate::error::Result;
use crate::oracle::{Oracle, Violation};
use crate::scenario::Scenario;
use crate::target::Subject;
use crate::{files, locked};

/// How many unconfirmed violations are saved. More would only fill the disk.
const MAX_UNCONFIRMED_FILES: u64 = 20;
const SAVE_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Reporter {
    out: OutFolder,
    started: Instant,
    progress: Mutex<Progress>,
}

struct Progress {
    tally: Tally,
    /// How many violations are being shrunk.
    shrinking: usize,
    saved: Instant,
}

impl Reporter {
    pub(crate) fn start(
        out: OutFolder,
        terms: RunSettings,
        subjects: &[&Subject],
        oracles: &[&dyn Oracle],
    ) -> Result<Self> {
        let (mut tally, started) = (Tally::new(terms, subjects, oracles), Instant::now());
        tally.current(0.0).save(&out)?;
        Ok(Self {
            out,
            started,
            progress: Mutex::new(Progress { tally, shrinking: 0, saved: started }),
        })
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
        let shrinking = match progress.shrinking {
            0 => String::new(),
            count => format!(", shrinking {count}"),
        };
        let scenarios = summary::counted(report.scenarios, "scenario");
        let findings = summary::findings(report);
        console::progress(elapsed, &format!("{scenarios}, {rate} steps/s, {findings}{shrinking}"));
    }

    fn keep_unconfirmed(
        &self,
        number: u64,
        scenario: &Scenario,
        violation: &Violation,
    ) -> Result<()> {
        let path = Path::new(UNCONFIRMED).join(format!("{}-{number}.json", violation.oracle));
        self.out.add_file(&path.with_extension("txt"), format!("{violation}\n").as_bytes())?;
        self.out.add_file(&path, scenario.to_json().as_bytes())
    }

    /// Adds the code coverage that `go build -cover` binaries wrote into `counters` to the report.
    pub(crate) fn note_code(&self, counters: &Path) -> Result<()> {
        code::collect(counters, &self.out)
            .map(|code| locked(&self.progress).tally.report.code = code)
    }

    /// Saves the report, prints its summary, and returns it. The summary is printed even if saving
    /// fails.
    pub(crate) fn finish(&self, complete: bool, is_search: bool) -> Result<Report> {
        let progress = &mut *locked(&self.progress);
        progress.tally.report.complete = complete;
        let report = self.snapshot(progress);
        let saved = report.save(&self.out);
        report.announce(self.out.path(), is_search);
        saved.map(|()| report.clone())
    }
}

impl Listener for Reporter {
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
            Event::Checked { subjects, outcomes, .. } => {
                progress.tally.count(subjects, &surveys, outcomes);
                self.show(progress);
                if is_save_due {
                    files::write_json(&self.out.path().join(REPORT_FILE), self.snapshot(progress))?;
                }
            }
            Event::Reached(resources) => report.resources = resources,
            Event::Spent { time, is_searching: true } => {
                report.job_seconds.searching += time.as_secs_f64()
            }
            Event::Spent { time, .. } => report.job_seconds.investigating += time.as_secs_f64(),
            Event::Shrinking(count) => {
                progress.shrinking = count;
                self.show(progress);
            }
            Event::Repeated(id) => progress.tally.count_repeat(id),
            Event::Unexamined => report.unexamined += 1,
            Event::Unconfirmed(scenario, violation) => {
                report.unconfirmed += 1;
                if report.unconfirmed <= MAX_UNCONFIRMED_FILES {
                    self.keep_unconfirmed(report.unconfirmed, scenario, violation)?;
                }
            }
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
            Event::Replayed(replayed) => report.regressions.push(replayed),
        }
        Ok(())
    }
}
