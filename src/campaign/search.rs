//! The jobs of a search. A free job replays regressions, settles violations, examines differences
//! from the baseline, or checks a new pack, in that order of preference.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::backlog::Work;
use super::changes::Difference;
use super::choice::Chooser;
use super::code::Reached;
use super::executor::{Executor, Judged, Trial};
use super::pace::{Deadline, Pace};
use super::raw_finding::{Evidence, RawFinding};
use super::recheck::RegressionBatch;
use super::schedule::{PackPlan, Schedule};
use super::{Campaign, CodeGuide, Corpus, Event};
use crate::engine::Layer;
use crate::error::{Error, Result};
use crate::finding::Regression;
use crate::locked;
use crate::process::check_interrupt;
use crate::scenario::Scenario;
use crate::strategies::{PackSeed, Steering};
use crate::target::{ScenarioSource, Subject, Supply};
use crate::trace::Evidence::Prediction;

/// Past this many unsettled violations, a job waits for the others rather than add more.
const MAX_BACKLOG: usize = 200;

/// Violations wait for others to share their calls only while this many scenarios are still to come.
const WORTH_WAITING_FOR: usize = 64;

/// Nor do they wait for a larger pack than this, which should avoid the bugs that they are.
const LARGE_PACK: usize = 200;

/// A pack that the deadline cuts off is suspicious if it has run this long, and five times as long
/// as any other.
const SUSPICIOUS_PACK: Duration = Duration::from_secs(30);

/// What a scenario is taken to need on each subject, until a pack has been timed.
const SIMULATED_SCENARIO: Duration = Duration::from_millis(400);
const ANY_SCENARIO: Duration = Duration::from_millis(1500);

struct Search<'s, 'a> {
    campaign: &'s Campaign<'a>,
    source: &'s dyn ScenarioSource,
    corpus: &'s Mutex<Corpus>,
    /// `None` if scenarios run as they are drawn.
    chooser: Option<Chooser<'s>>,
    guide: Option<&'s CodeGuide<'s>>,
    jobs: usize,
    progress: Mutex<Progress>,
}

struct Progress {
    schedule: std::iter::Peekable<Schedule>,
    batches: Vec<RegressionBatch>,
    pace: Pace,
    busy_jobs: usize,
    settling_jobs: usize,
    learning_shown: Option<Instant>,
    /// A job has ended early, so the others should stop.
    has_failed: bool,
}

enum Task {
    Recheck(RegressionBatch),
    Settle(Work),
    Examine(Vec<Difference>),
    Check(PackPlan),
    Wait,
    Stop,
}

impl Campaign<'_> {
    /// Replays the stored regressions, and checks random scenarios until the schedule or the time
    /// is used up.
    pub(crate) fn search(
        &self,
        schedule: Schedule,
        source: &dyn ScenarioSource,
        corpus: &Mutex<Corpus>,
        guide: Option<&CodeGuide<'_>>,
        jobs: usize,
    ) -> Result<()> {
        // Only a timed run adapts to its results, so that one with `--cases` is repeatable.
        let chooses = self.deadline.is_some()
            && self.subjects.iter().all(|subject| subject.traits().gives(Prediction));
        let has_baseline = self.subjects.iter().all(|subject| subject.baseline.is_some());
        let is_of_sdk = self.subjects.iter().all(|one| one.identity().layer != Layer::Native);
        let schedule =
            if chooses { schedule.of_chosen(has_baseline).of_sdk(is_of_sdk) } else { schedule };
        let chooser = self.deadline.filter(|_| chooses).map(|Deadline { budget, .. }| {
            Chooser::new(self.subjects, source, corpus, schedule.opening(), budget)
        });
        if chooses && !has_baseline {
            self.expect_records();
        }
        let progress = Progress {
            schedule: schedule.peekable(),
            batches: self.batches()?,
            pace: Pace::new(
                if chooses { SIMULATED_SCENARIO } else { ANY_SCENARIO }
                    * self.subjects.len() as u32,
            ),
            busy_jobs: 0,
            settling_jobs: 0,
            learning_shown: Some(Instant::now()),
            has_failed: false,
        };
        let guide = guide.filter(|_| chooses);
        let search = Search {
            campaign: self,
            source,
            corpus,
            chooser,
            guide,
            jobs,
            progress: progress.into(),
        };
        let outcome = crate::in_parallel(0..jobs, |_| search.work());
        outcome.and(self.leave_all_unsettled())
    }

    /// Makes the search as wary of each bug on record as if it had run into it once.
    fn expect_records(&self) {
        let is_known = |record: &&Regression| {
            self.subjects.iter().any(|subject| record.is_known_on(subject.identity()))
        };
        for Regression { id, fingerprints, .. } in self.store().all().filter(is_known) {
            let repeats = &mut locked(&self.memory.repeats);
            fingerprints.iter().take(1).for_each(|own| repeats.count(id, own));
        }
    }
}

impl<'a> Search<'_, 'a> {
    fn progress(&self) -> MutexGuard<'_, Progress> {
        locked(&self.progress)
    }

    fn next(&self) -> Task {
        let (campaign, progress) = (self.campaign, &mut *self.progress());
        if progress.has_failed {
            return Task::Stop;
        }
        let strays = campaign.stray_panics();
        let backlog = &mut *campaign.backlog();
        backlog.waiting.extend(strays);
        let supply = self.source.supply();
        let affordable = match campaign.deadline {
            _ if backlog.len() >= MAX_BACKLOG || progress.schedule.peek().is_none() => 0,
            None => usize::MAX,
            Some(deadline) if supply.is_some() => {
                let is_closing =
                    Instant::now() + progress.pace.closing_time(deadline) > deadline.end;
                if supply == Some(Supply::Ready) && !is_closing { usize::MAX } else { 0 }
            }
            Some(deadline) => {
                let left = deadline.end.saturating_duration_since(Instant::now());
                progress.pace.affordable(deadline, left, backlog.len().div_ceil(self.jobs))
            }
        };
        let may_wait = affordable >= WORTH_WAITING_FOR
            && progress.schedule.peek().is_some_and(|next| next.seed.size <= LARGE_PACK);
        // A real provider may have more findings than there is time to shrink, so the search keeps
        // half of the jobs until the last quarter of the time.
        let is_late = campaign.deadline.is_some_and(|it| Instant::now() + it.budget / 4 > it.end);
        let has_share =
            affordable == 0 || is_late || progress.settling_jobs < self.jobs.div_ceil(2);
        let may_settle = supply.is_none() || (has_share && !campaign.is_time_up());
        let task = if let Some(batch) = progress.batches.pop() {
            Task::Recheck(batch)
        } else if may_settle
            && let Some(work) = backlog.take(|raw| campaign.likeness(raw), may_wait)
        {
            progress.settling_jobs += 1;
            Task::Settle(work)
        } else if let Some(taken) =
            self.take_differences(backlog.waiting.is_empty(), affordable > 0)
        {
            Task::Examine(taken)
        } else if let Some(plan) = progress.schedule.next_if(|_| affordable > 0) {
            let seed = PackSeed { size: plan.seed.size.min(affordable), ..plan.seed };
            Task::Check(PackPlan { seed, ..plan })
        } else {
            return if progress.busy_jobs > 0 || supply == Some(Supply::Later) {
                Task::Wait
            } else {
                Task::Stop
            };
        };
        progress.busy_jobs += 1;
        task
    }

    fn take_differences(&self, is_free: bool, expects_more: bool) -> Option<Vec<Difference>> {
        (is_free && !self.campaign.is_time_up())
            .then(|| locked(&self.campaign.memory.differences).take(expects_more))?
    }

    fn work(&self) -> Result<()> {
        // If this job ends by an error or a panic, the others must not wait for it.
        let stop_the_others = scopeguard::guard((), |()| self.progress().has_failed = true);
        let mut executor = Executor::new(self.campaign.subjects);
        loop {
            let (task, started) = (self.next(), Instant::now());
            let (is_searching, is_recheck) =
                (matches!(task, Task::Check(..)), matches!(task, Task::Recheck(_)));
            let outcome = match task {
                Task::Recheck(batch) => self.campaign.recheck(&mut executor, batch),
                Task::Settle(work) => self.settle(&mut executor, work),
                Task::Examine(taken) => {
                    self.campaign.examine(&mut executor, &taken).inspect(|()| {
                        locked(&self.campaign.memory.differences).examining += started.elapsed();
                    })
                }
                Task::Check(plan) => self.check(&mut executor, plan),
                Task::Wait => {
                    std::thread::sleep(Duration::from_millis(50));
                    self.show_learning()?;
                    continue;
                }
                Task::Stop if check_interrupt() == Err(Error::Interrupted) => {
                    return Err(Error::Interrupted);
                }
                Task::Stop => break,
            };
            let time = started.elapsed();
            self.campaign.listener.notify(Event::Spent { time, is_searching })?;
            if let Err(error) = outcome {
                return self.cut_short(error, is_recheck, is_searching.then_some(time));
            }
            self.progress().busy_jobs -= 1;
        }
        scopeguard::ScopeGuard::into_inner(stop_the_others);
        Ok(())
    }

    /// The deadline is no error, unless it leaves a doubt that no report would show. `pack` is how
    /// long the pack that it cut off had run.
    fn cut_short(&self, error: Error, is_recheck: bool, pack: Option<Duration>) -> Result<()> {
        let usual = self.progress().pace.slowest_pack().map(|(_, time)| time);
        let usual = usual.filter(|_| self.source.supply().is_none());
        let doubt = match pack.zip(usual) {
            _ if error != Error::OutOfTime
                || self.campaign.fails_fast && self.campaign.listener.has_failure() =>
            {
                return Err(error);
            }
            _ if is_recheck => "time was up before the stored regressions were replayed",
            Some((time, usual)) if time > SUSPICIOUS_PACK.max(usual * 5) => {
                "time was up while an engine was unusually slow, and it may hang"
            }
            _ => return Ok(()),
        };
        Err(Error::Unavailable(format!("{doubt}; give more --time")))
    }

    fn settle(&self, executor: &mut Executor<'a>, work: Work) -> Result<()> {
        let (started, count, is_screening) = (Instant::now(), work.raws.len(), work.is_screening);
        self.show_backlog()?;
        self.campaign.settle(executor, work)?;
        self.progress().settling_jobs -= 1;
        self.progress().pace.note_work(count, is_screening, started.elapsed());
        self.show_backlog()
    }

    fn show_learning(&self) -> Result<()> {
        let is_due = |shown: &mut Instant| shown.elapsed() > Duration::from_secs(1);
        if self.source.supply().is_some()
            && self.progress().learning_shown.take_if(is_due).is_some()
        {
            self.campaign.listener.notify(Event::Reached(self.source.reach()))?;
            self.progress().learning_shown = Some(Instant::now());
        }
        Ok(())
    }

    fn show_backlog(&self) -> Result<()> {
        let count = self.campaign.backlog().len();
        self.campaign.listener.notify(Event::Backlog(count))
    }

    fn scenarios(&self, seed: PackSeed) -> Result<Vec<Scenario>> {
        let Campaign { subjects, memory, deadline, .. } = self.campaign;
        let (dice, mut steering) = (&mut seed.spare_dice(), Steering::default());
        if deadline.is_some() {
            steering.avoided = locked(&memory.differences).steer(dice);
        }
        if let Some(chooser) = &self.chooser {
            let repeats = locked(&memory.repeats).by_trigger();
            let settling = self.progress().pace.settling_share();
            return chooser.pack(seed, &steering, repeats, settling);
        }
        if deadline.is_some() {
            steering.avoided.extend(locked(&memory.repeats).steer(dice));
        }
        self.source.generate(seed, &Subject::offers(subjects), &steering)
    }

    fn check(&self, executor: &mut Executor<'a>, plan: PackPlan) -> Result<()> {
        let (Campaign { subjects, oracles, listener, .. }, started) =
            (self.campaign, Instant::now());
        let scenarios: Arc<[Scenario]> = self.scenarios(plan.seed)?.into();
        let entries = self.campaign.run_baselines(executor, &scenarios, plan.tuning)?;
        let trials = scenarios.iter().map(|scenario| Trial { scenario, oracles }).collect_vec();
        let (outcomes, reached) = match self.guide {
            Some(guide) => guide.judge(&trials, plan.tuning)?,
            None => {
                (executor.judge(&executor.all_subjects(), &trials, plan.tuning)?, Reached::new())
            }
        };
        let traces = outcomes.iter().map(|own| Some(&own[0].as_ref()?.trace)).collect_vec();
        self.source.learn(&scenarios, &traces);
        listener.notify(Event::Reached(self.source.reach()))?;
        listener.notify(Event::Checked { subjects, scenarios: &scenarios, outcomes: &outcomes })?;
        let (mut raws, mut passed) = (Vec::new(), Vec::new());
        for (scenario, own) in scenarios.iter().zip(&outcomes) {
            // The mutants of a scenario that fails would only find its bug again.
            let evaluates = scenario.steps.iter().any(|step| !step.expressions.is_empty());
            if scenario.provider().is_none()
                && !evaluates
                && !own.iter().flatten().any(Judged::fails)
            {
                passed.push(scenario);
                for judged in own.iter().flatten().filter(|judged| judged.is_complete) {
                    locked(self.corpus).learn(scenario, &judged.trace);
                }
            }
            for (subject, judged) in own
                .iter()
                .enumerate()
                .filter_map(|(at, one)| Some((at, one.as_ref().filter(|one| one.fails())?.clone())))
            {
                let evidence = Evidence {
                    scenario: scenario.clone(),
                    judged,
                    pack_mates: Arc::clone(&scenarios),
                };
                raws.extend(RawFinding::all_in(subjects, subject, evidence));
            }
        }
        self.chooser.iter().for_each(|chooser| chooser.note_passes(&passed));
        // Scenarios that share the step of a violation share the violation, and an expression's
        // symptom says which bug it is.
        let raws =
            raws.into_iter().unique_by(|RawFinding { pair, scenario, violation, .. }| {
                (
                    *pair,
                    (!violation.code.is_of_expression()).then(|| scenario.clone()),
                    violation.code.clone(),
                )
            });
        let raws = raws.collect_vec();
        for raw in &raws {
            if let Some(chooser) = self
                .chooser
                .as_ref()
                .filter(|_| !raw.violation.is_pervasive && !raw.violation.code.is_of_expression())
            {
                chooser.note_failure(raw.pair.subject, &raw.evidence.scenario, &raw.violation);
            }
        }
        let raws = self.campaign.without_sdks(executor, raws)?;
        self.campaign.enqueue(raws)?;
        self.campaign.compare_with_baselines(
            executor,
            &scenarios,
            &outcomes,
            entries,
            plan.tuning,
        )?;
        locked(&self.campaign.memory.differences).searching += started.elapsed();
        self.progress().pace.note_pack(scenarios.len(), started.elapsed());
        self.show_backlog()?;
        // Tracing takes up to twice as long as the pack did, and its result needs time to pay off.
        let has_time = |deadline: Deadline| Instant::now() + 4 * started.elapsed() < deadline.end;
        let guide = self.guide.filter(|_| self.campaign.deadline.is_some_and(has_time));
        guide.map_or(Ok(()), |guide| guide.trace(&passed, &reached, self.corpus))
    }
}
