//! The jobs of a search. Each takes tasks from the [`WorkQueue`] until it has no more.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::deduplicator::{PackMates, RawFinding};
use super::investigate::{Conclusion, Investigator};
use super::queue::{Progress, Task, WorkQueue};
use super::recheck::{Rechecked, RegressionBatch};
use super::schedule::{PackPlan, Schedule};
use super::{Budget, Campaign, Event, Executor, Trial};
use crate::error::Result;
use crate::strategies::{FeaturePairs, Steering};
use crate::target::{ScenarioSource, Subject};

struct Search<'a> {
    campaign: &'a Campaign<'a>,
    source: &'a dyn ScenarioSource,
    started: Instant,
    queue: Mutex<WorkQueue>,
}

impl Campaign<'_> {
    /// Replays the stored regressions, and checks random scenarios until the budget is spent.
    pub(crate) fn search(
        &self,
        schedule: Schedule,
        source: &dyn ScenarioSource,
        budget: Budget,
        jobs: usize,
    ) -> Result<()> {
        let batches = self.batches()?;
        let pairs = FeaturePairs::among(self.subjects.iter().map(Subject::traits));
        let queue = WorkQueue {
            budget,
            jobs,
            schedule,
            pairs,
            open_batches: batches.len(),
            batches,
            progress: Progress::default(),
        };
        let search =
            Search { campaign: self, source, started: Instant::now(), queue: queue.into() };
        crate::in_parallel(0..jobs, |_| search.work())
    }
}

impl Search<'_> {
    fn queue(&self) -> MutexGuard<'_, WorkQueue> {
        crate::locked(&self.queue)
    }

    fn work(&self) -> Result<()> {
        // If this job ends by an error or a panic, the others must not wait for it.
        let stop_the_others = scopeguard::guard((), |()| self.queue().progress.has_failed = true);
        let mut executor = Executor::new(self.campaign.subjects);
        let listener = self.campaign.listener;
        loop {
            let task = self.queue().next(self.started.elapsed(), listener)?;
            let (started, is_searching) = (Instant::now(), matches!(task, Task::Check(..)));
            match task {
                Task::Check(plan, steering) => self.check(&mut executor, plan, &steering)?,
                Task::Recheck(batch) => self.recheck(&mut executor, batch)?,
                Task::Investigate(raws) => self.investigate(&mut executor, raws)?,
                Task::Wait => {
                    std::thread::sleep(Duration::from_millis(10));
                    continue;
                }
                Task::Stop => break,
            }
            listener.notify(Event::Spent { time: started.elapsed(), is_searching })?;
            self.queue().progress.busy_jobs -= 1;
        }
        scopeguard::ScopeGuard::into_inner(stop_the_others);
        Ok(())
    }

    fn recheck(&self, executor: &mut Executor<'_>, batch: RegressionBatch) -> Result<()> {
        let Rechecked { known, raws } = self.campaign.recheck(executor, batch)?;
        let queue = &mut *self.queue();
        for (raw, standing) in &known {
            queue.progress.deduplicator.learn(raw, &raw.scenario, standing);
        }
        queue.progress.waiting.extend(raws);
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
        let offers = subjects.iter().map(|subject| subject.traits().features.clone()).collect_vec();
        let scenarios = self.source.generate(plan.seed, &offers, steering)?;
        let trials = scenarios.iter().map(|scenario| Trial { scenario, oracles }).collect_vec();
        let outcomes = executor.judge(&executor.all_subjects(), &trials, plan.tuning)?;
        let traces = outcomes.iter().map(|own| Some(&own[0].as_ref()?.trace)).collect_vec();
        self.source.learn(&scenarios, &traces);
        listener.notify(Event::Reached(self.source.reach()))?;
        listener.notify(Event::Checked { subjects, scenarios: &scenarios, outcomes: &outcomes })?;

        let (mut raws, pack_mates) = (Vec::new(), PackMates::of(&scenarios));
        for (scenario, own) in scenarios.iter().zip(&outcomes) {
            if own.iter().any(Option::is_some) {
                let features = scenario.features();
                self.queue().pairs.count(&features);
            }
            for (subject, judged) in
                own.iter().enumerate().filter_map(|(at, one)| Some((at, one.as_ref()?)))
            {
                raws.extend(RawFinding::all_in(subjects, subject, scenario, judged));
            }
        }
        for raw in &mut raws {
            raw.pack_mates = pack_mates.clone();
            let subject = subjects[raw.pair.subject].identity();
            raw.looks_known =
                self.campaign.store().has_the_like_of(&raw.violation, &raw.features, subject);
        }
        self.queue().progress.waiting.extend(raws);
        Ok(())
    }

    fn investigate(&self, executor: &mut Executor<'_>, raws: Vec<RawFinding>) -> Result<()> {
        let Campaign { oracles, listener, seen, .. } = *self.campaign;
        let (started, count, findings) = (Instant::now(), raws.len(), || crate::locked(seen).len());
        let known = findings();
        listener.notify(Event::Shrinking(self.queue().progress.claimed.len()))?;
        let mut investigator = Investigator { executor, pair: raws[0].pair, oracles };
        for Conclusion { raw, found } in investigator.conclude(raws)? {
            match found {
                Some((own, finding)) => {
                    let standing = self.campaign.record(&mut investigator, finding)?;
                    self.queue().progress.deduplicator.learn(&raw, &own, &standing);
                }
                None => {
                    listener.notify(Event::Unconfirmed(&raw.scenario, &raw.violation))?;
                    self.queue().progress.deduplicator.learn_unreproduced(&raw);
                }
            }
            self.queue().progress.claimed.retain(|claimed| !claimed.is_like(&raw));
        }
        let fruitless = count.saturating_sub(findings() - known);
        let progress = &mut self.queue().progress;
        progress.wasted += started.elapsed().mul_f64(fruitless as f64 / count as f64);
        progress.shrinking_jobs -= 1;
        listener.notify(Event::Shrinking(progress.claimed.len()))
    }
}
