//! A run: jobs take turns at checking packs and at looking into what those turn up.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::deduplicator::{Deduplicator, PackMates, RawFinding};
use super::executor::{Executor, Trial};
use super::investigate::{Conclusion, Investigator};
use super::recheck::{Rechecked, RegressionBatch};
use super::schedule::{PackPlan, Schedule};
use super::{Budget, Campaign, Event};
use crate::error::Result;
use crate::oracle::{self, Violation};
use crate::strategies::{FeaturePairs, Steering};
use crate::target::ScenarioSource;

/// Leads that are shrunk together, sharing engine calls.
const LEADS_AT_ONCE: usize = 3;
/// A real provider's have few candidates each.
const FOREIGN_LEADS_AT_ONCE: usize = 10;
/// Past this many waiting leads, a job waits for the others rather than add more.
const MAX_BACKLOG: usize = 600;

struct WorkQueue {
    batches: Vec<RegressionBatch>,
    /// Leads wait for these, since they teach the sieve what is known.
    open_batches: usize,
    schedule: Schedule,
    deduplicator: Deduplicator,
    pairs: FeaturePairs,
    /// How many violations are being shrunk.
    shrinking: usize,
    waiting: Vec<RawFinding>,
    /// Being looked into. Their like wait, to be recognised afterwards.
    claimed: Vec<RawFinding>,
    busy_jobs: usize,
    shrinking_jobs: usize,
    /// The time that went into leads which came to nothing new.
    wasted: Duration,
    has_failed: bool,
}

enum Task {
    Recheck(RegressionBatch),
    Check(PackPlan, Steering),
    Investigate(Vec<RawFinding>),
    Wait,
    Stop,
}

pub(super) struct Search<'a> {
    campaign: &'a Campaign<'a>,
    supply: &'a dyn ScenarioSource,
    budget: Budget,
    jobs: usize,
    started: Instant,
    queue: Mutex<WorkQueue>,
}

impl<'a> Search<'a> {
    pub(super) fn run(
        campaign: &'a Campaign<'a>,
        schedule: Schedule,
        supply: &'a dyn ScenarioSource,
        budget: Budget,
        jobs: usize,
    ) -> Result<()> {
        let batches = campaign.batches()?;
        let queue = Mutex::new(WorkQueue {
            open_batches: batches.len(),
            batches,
            schedule,
            deduplicator: Deduplicator::default(),
            pairs: FeaturePairs::among(campaign.subjects.iter().map(|subject| subject.traits())),
            shrinking: 0,
            waiting: Vec::new(),
            claimed: Vec::new(),
            busy_jobs: 0,
            shrinking_jobs: 0,
            wasted: Duration::ZERO,
            has_failed: false,
        });
        let search = Self { campaign, supply, budget, jobs, started: Instant::now(), queue };
        std::thread::scope(|scope| {
            let jobs = (0..jobs).map(|_| scope.spawn(|| search.work())).collect_vec();
            jobs.into_iter().try_for_each(|job| {
                job.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })
    }

    fn queue(&self) -> MutexGuard<'_, WorkQueue> {
        crate::locked(&self.queue)
    }

    fn work(&self) -> Result<()> {
        /// Tells the other jobs to stop if this one ends early, by an error or a panic.
        struct Alarm<'a>(&'a Search<'a>, bool);
        impl Drop for Alarm<'_> {
            fn drop(&mut self) {
                self.0.queue().has_failed |= self.1;
            }
        }
        let (mut executor, mut alarm) = (Executor::new(self.campaign.subjects), Alarm(self, true));
        loop {
            match self.next_task()? {
                Task::Check(plan, steering) => self.check(&mut executor, plan, &steering)?,
                Task::Recheck(batch) => self.recheck(&mut executor, batch)?,
                Task::Investigate(raws) => self.investigate(&mut executor, raws)?,
                Task::Wait => {
                    std::thread::sleep(Duration::from_millis(10));
                    continue;
                }
                Task::Stop => break,
            }
            self.queue().busy_jobs -= 1;
        }
        alarm.1 = false;
        Ok(())
    }

    fn next_task(&self) -> Result<Task> {
        let queue = &mut *self.queue();
        if let Some(batch) = queue.batches.pop().filter(|_| !queue.has_failed) {
            queue.busy_jobs += 1;
            return Ok(Task::Recheck(batch));
        }
        let (elapsed, listener) = (self.started.elapsed(), self.campaign.listener);
        let is_timed = matches!(self.budget, Budget::Time(_));
        let is_late = matches!(self.budget, Budget::Time(time) if elapsed >= time);
        // A new symptom is always worth a shrink, and a variant of an old one while few prove repeats.
        let is_thrifty = |share: u32| {
            !is_timed
                || (!is_late
                    && queue.wasted * share < elapsed * u32::try_from(self.jobs).unwrap_or(1))
        };
        let (may_vary, may_sample) = (is_thrifty(8), is_thrifty(16));
        let mut taken: Vec<RawFinding> = Vec::new();
        let waiting = std::mem::take(&mut queue.waiting).into_iter();
        let urgency = |raw: &RawFinding| {
            let Violation { oracle, is_consequence, .. } = raw.violation;
            // A crash is slow to shrink, since each candidate that has it breaks its call.
            (
                queue.deduplicator.has_seen_the_like_of(raw),
                is_consequence,
                oracle == oracle::CRASH,
                oracle::specificity(oracle),
                raw.bulk,
            )
        };
        // Half the jobs keep searching, or a subject with many shallow bugs would starve it. But a
        // new kind of failure is worth more than another pack.
        let is_spare =
            !is_timed || is_late || self.jobs == 1 || queue.shrinking_jobs * 2 < self.jobs;
        for raw in waiting.sorted_by_key(urgency) {
            // A provider's first pack alone may have dozens, which do better to wait and go together.
            let is_news = !raw.violation.is_consequence
                && !raw.scenario.is_foreign()
                && queue.deduplicator.is_of_a_new_kind(&raw);
            let fits = queue.open_batches == 0
                && (is_spare || is_news)
                && taken.first().is_none_or(|first| {
                    first.pair == raw.pair && first.is_fragile() == raw.is_fragile()
                })
                && taken.len()
                    < if raw.scenario.is_foreign() { FOREIGN_LEADS_AT_ONCE } else { LEADS_AT_ONCE };
            let must_wait =
                !fits || queue.claimed.iter().chain(&taken).any(|other| other.is_like(&raw));
            if let Some(finding) =
                queue.deduplicator.recognise(&raw, may_sample && !must_wait, is_timed && may_vary)
            {
                listener.notify(Event::Repeated(finding))?;
            } else if queue.waiting.len() >= MAX_BACKLOG / 2
                && is_timed
                && queue.deduplicator.has_seen_the_like_of(&raw)
            {
                listener.notify(Event::Unexamined)?;
            } else if must_wait {
                queue.waiting.push(raw);
            } else if queue.deduplicator.is_hopeless(&raw) {
                listener.notify(Event::Unexamined)?;
            } else if may_vary || !queue.deduplicator.has_seen_the_like_of(&raw) {
                taken.push(raw);
            } else if is_late {
                listener.notify(Event::Unexamined)?;
            } else {
                queue.waiting.push(raw);
            }
        }
        let may_go_on = !is_late && queue.waiting.len() < MAX_BACKLOG;
        let task = if queue.has_failed {
            return Ok(Task::Stop);
        } else if !taken.is_empty() {
            queue.claimed.extend(taken.iter().cloned());
            queue.shrinking_jobs += 1;
            Task::Investigate(taken)
        } else if let Some(plan) = may_go_on.then(|| queue.schedule.next()).flatten() {
            // A run with a fixed number of cases takes no feedback, so that it can be repeated.
            let dice = &mut plan.seed.spare_dice();
            let steering = is_timed.then(|| Steering {
                avoided: queue.deduplicator.steer(dice),
                wanted: queue.pairs.least_met(dice),
                ..Steering::default()
            });
            Task::Check(plan, steering.unwrap_or_default())
        } else {
            return Ok(if queue.busy_jobs > 0 { Task::Wait } else { Task::Stop });
        };
        queue.busy_jobs += 1;
        Ok(task)
    }

    fn recheck(&self, executor: &mut Executor<'_>, batch: RegressionBatch) -> Result<()> {
        let started = Instant::now();
        let Rechecked { known, raws } = self.campaign.recheck(executor, batch)?;
        self.campaign
            .listener
            .notify(Event::Spent { searching: Duration::ZERO, investigating: started.elapsed() })?;
        let queue = &mut *self.queue();
        known
            .iter()
            .for_each(|(raw, standing)| queue.deduplicator.learn(raw, &raw.scenario, standing));
        queue.waiting.extend(raws);
        queue.open_batches -= 1;
        Ok(())
    }

    fn check(
        &self,
        executor: &mut Executor<'_>,
        plan: PackPlan,
        steering: &Steering,
    ) -> Result<()> {
        let Campaign { subjects, oracles, listener, .. } = *self.campaign;
        let started = Instant::now();
        let offers = subjects.iter().map(|subject| subject.traits().features.clone()).collect_vec();
        let scenarios = self.supply.generate(plan.seed, &offers, steering)?;
        let trials = scenarios.iter().map(|scenario| Trial { scenario, oracles }).collect_vec();
        let judged = executor.judge(&trials, plan.tuning)?;
        let traces = judged[0].iter().map(|one| Some(&one.as_ref()?.trace)).collect_vec();
        self.supply.learn(&scenarios, &traces);
        for (column, scenario) in scenarios.iter().enumerate() {
            if judged.iter().any(|row| row[column].is_some()) {
                let features = scenario.features();
                self.queue().pairs.count(&features);
            }
        }
        listener.notify(Event::Reached(self.supply.reach()))?;
        listener.notify(Event::Checked { subjects, scenarios: &scenarios, rows: &judged })?;
        let (mut raws, pack_mates) = (Vec::new(), PackMates::of(&scenarios));
        for (subject, row) in judged.iter().enumerate() {
            for (scenario, judged) in scenarios.iter().zip(row) {
                raws.extend(
                    judged.iter().flat_map(|judged| {
                        RawFinding::all_in(subject, scenario, judged, &pack_mates)
                    }),
                );
            }
        }
        for raw in &mut raws {
            let subject = subjects[raw.pair.subject].identity();
            raw.looks_known =
                self.campaign.store().has_the_like_of(&raw.violation, &raw.features, subject);
        }
        self.queue().waiting.extend(raws);
        listener
            .notify(Event::Spent { searching: started.elapsed(), investigating: Duration::ZERO })
    }

    fn investigate(&self, executor: &mut Executor<'_>, raws: Vec<RawFinding>) -> Result<()> {
        let (started, pair, count) = (Instant::now(), raws[0].pair, raws.len());
        let (listener, findings) =
            (self.campaign.listener, || crate::locked(self.campaign.seen).len());
        let known = findings();
        let shrinking = {
            let mut queue = self.queue();
            queue.shrinking += count;
            queue.shrinking
        };
        listener.notify(Event::Shrinking(shrinking))?;
        let mut investigator = Investigator { executor, pair, oracles: self.campaign.oracles };
        for Conclusion { raw, found } in investigator.conclude(raws)? {
            match found {
                Some((own, finding)) => {
                    let standing = self.campaign.record(&mut investigator, finding)?;
                    self.queue().deduplicator.learn(&raw, &own, &standing);
                }
                None => {
                    listener.notify(Event::Unconfirmed(&raw.scenario, &raw.violation))?;
                    self.queue().deduplicator.learn_unreproduced(&raw);
                }
            }
            self.queue().claimed.retain(|claimed| !claimed.is_like(&raw));
        }
        self.campaign
            .listener
            .notify(Event::Spent { searching: Duration::ZERO, investigating: started.elapsed() })?;
        let mut queue = self.queue();
        let fruitless = count.saturating_sub(findings() - known);
        queue.wasted += started.elapsed().mul_f64(fruitless as f64 / count as f64);
        queue.shrinking_jobs -= 1;
        queue.shrinking -= count;
        listener.notify(Event::Shrinking(queue.shrinking))
    }
}
