//! Decides what a job does next: replay regressions, check a new pack, or shrink what was found.

use std::time::Duration;

use itertools::Itertools;

use super::deduplicator::{Deduplicator, RawFinding};
use super::recheck::RegressionBatch;
use super::schedule::{PackPlan, Schedule};
use super::{Budget, Event, Listener};
use crate::error::Result;
use crate::oracle::{self, Violation};
use crate::strategies::{FeaturePairs, Steering};

/// Past this many waiting violations, a job waits for the others rather than add more.
const MAX_BACKLOG: usize = 600;

pub(super) struct WorkQueue {
    pub budget: Budget,
    pub jobs: usize,
    pub schedule: Schedule,
    pub pairs: FeaturePairs,
    pub batches: Vec<RegressionBatch>,
    /// Regression batches that are not finished. No violation is shrunk until they are, since they
    /// teach the deduplicator the known bugs.
    pub open_batches: usize,
    pub progress: Progress,
}

#[derive(Default)]
pub(super) struct Progress {
    pub deduplicator: Deduplicator,
    pub waiting: Vec<RawFinding>,
    /// The violations being shrunk. Others with the same symptom wait, since they will probably
    /// turn out to be repeats.
    pub claimed: Vec<RawFinding>,
    pub busy_jobs: usize,
    pub shrinking_jobs: usize,
    /// The time spent on violations that produced no new finding.
    pub wasted: Duration,
    /// A job has ended early, so the others should stop.
    pub has_failed: bool,
}

pub(super) enum Task {
    Recheck(RegressionBatch),
    Check(PackPlan, Steering),
    Investigate(Vec<RawFinding>),
    Wait,
    Stop,
}

impl WorkQueue {
    /// Only a timed run adapts to its results. A run with `--cases` does not, so that it is
    /// repeatable.
    fn is_timed(&self) -> bool {
        matches!(self.budget, Budget::Time(_))
    }

    fn is_late(&self, elapsed: Duration) -> bool {
        matches!(self.budget, Budget::Time(time) if elapsed >= time)
    }

    pub(super) fn next(&mut self, elapsed: Duration, listener: &dyn Listener) -> Result<Task> {
        if self.progress.has_failed {
            return Ok(Task::Stop);
        }
        let task = if let Some(batch) = self.batches.pop() {
            Task::Recheck(batch)
        } else if let Some(taken) = self.take_violations(elapsed, listener)? {
            self.progress.claimed.extend(taken.iter().cloned());
            self.progress.shrinking_jobs += 1;
            Task::Investigate(taken)
        } else if !self.is_late(elapsed)
            && self.progress.waiting.len() < MAX_BACKLOG
            && let Some(plan) = self.schedule.next()
        {
            let dice = &mut plan.seed.spare_dice();
            let steering = self.is_timed().then(|| Steering {
                avoided: self.progress.deduplicator.steer(dice),
                wanted: self.pairs.least_met(dice),
                ..Steering::default()
            });
            Task::Check(plan, steering.unwrap_or_default())
        } else {
            return Ok(if self.progress.busy_jobs > 0 { Task::Wait } else { Task::Stop });
        };
        self.progress.busy_jobs += 1;
        Ok(task)
    }

    /// Drops the waiting violations that repeat a finding, and takes those to be shrunk next.
    fn take_violations(
        &mut self,
        elapsed: Duration,
        listener: &dyn Listener,
    ) -> Result<Option<Vec<RawFinding>>> {
        let (is_timed, is_late) = (self.is_timed(), self.is_late(elapsed));
        let Progress { deduplicator, waiting, claimed, shrinking_jobs, wasted, .. } =
            &mut self.progress;
        // A new symptom is always shrunk. A familiar one is shrunk only while wasted time is a
        // small share of all job time: under 1/8 if its features are new, and under 1/16 if not.
        let job_time = elapsed * u32::try_from(self.jobs).unwrap_or(1);
        let [may_vary, may_sample] =
            [8, 16].map(|share| !is_timed || (!is_late && *wasted * share < job_time));
        // Half the jobs keep searching, or shrinking would take over on a subject with many easily
        // triggered bugs.
        let has_spare_job =
            !is_timed || is_late || self.jobs == 1 || *shrinking_jobs * 2 < self.jobs;
        let urgency = |raw: &RawFinding| {
            let Violation { oracle, is_consequence, .. } = raw.violation;
            // A crash is slow to shrink, since each candidate that crashes fails the whole call.
            let is_slow = oracle == oracle::CRASH;
            (
                deduplicator.has_seen_the_like_of(raw),
                is_consequence,
                is_slow,
                oracle::specificity(oracle),
                raw.bulk,
            )
        };
        let mut taken: Vec<RawFinding> = Vec::new();
        for raw in std::mem::take(waiting).into_iter().sorted_by_key(urgency) {
            // A new kind of failure is shrunk at once, even with no spare job. On an isolated
            // target it waits, since it can share calls with the violations of the next pack.
            let is_urgent = !raw.violation.is_consequence
                && !raw.packing.is_isolated
                && deduplicator.is_of_a_new_kind(&raw);
            let fits = self.open_batches == 0
                && (has_spare_job || is_urgent)
                && taken.first().is_none_or(|first| {
                    first.pair == raw.pair && first.is_fragile() == raw.is_fragile()
                })
                && taken.len() < raw.packing.violations;
            let must_wait = !fits || claimed.iter().chain(&taken).any(|other| other.is_like(&raw));
            let is_familiar = deduplicator.has_seen_the_like_of(&raw);
            if let Some(finding) =
                deduplicator.recognise(&raw, may_sample && !must_wait, is_timed && may_vary)
            {
                listener.notify(Event::Repeated(finding))?;
            } else if waiting.len() >= MAX_BACKLOG / 2 && is_timed && is_familiar {
                listener.notify(Event::Unexamined)?;
            } else if must_wait {
                waiting.push(raw);
            } else if deduplicator.keeps_vanishing(&raw) {
                listener.notify(Event::Unexamined)?;
            } else if may_vary || !is_familiar {
                taken.push(raw);
            } else if is_late {
                listener.notify(Event::Unexamined)?;
            } else {
                waiting.push(raw);
            }
        }
        Ok(Some(taken).filter(|taken| !taken.is_empty()))
    }
}
