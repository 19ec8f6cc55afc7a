//! A run: jobs take turns at checking packs and at looking into what those turn up.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::investigate::{Conclusion, Investigator};
use super::lab::{Lab, Trial};
use super::recheck::{Docket, Lessons};
use super::schedule::{PackPlan, Schedule};
use super::sieve::{Company, Lead, Sieve};
use super::{Budget, Campaign, Event};
use crate::error::Result;
use crate::oracle::{self, Violation};
use crate::strategies::{FeaturePairs, Steering};
use crate::target::Supply;

/// Leads that are shrunk together, sharing engine calls.
const LEADS_AT_ONCE: usize = 3;
/// A real provider's have few candidates each.
const FOREIGN_LEADS_AT_ONCE: usize = 10;
/// Past this many waiting leads, a job waits for the others rather than add more.
const MAX_BACKLOG: usize = 600;

struct Board {
    dockets: Vec<Docket>,
    /// Leads wait for these, since they teach the sieve what is known.
    open_dockets: usize,
    schedule: Schedule,
    sieve: Sieve,
    pairs: FeaturePairs,
    /// How many violations are being shrunk.
    shrinking: usize,
    waiting: Vec<Lead>,
    /// Being looked into. Their like wait, to be recognised afterwards.
    claimed: Vec<Lead>,
    busy_jobs: usize,
    shrinking_jobs: usize,
    /// The time that went into leads which came to nothing new.
    wasted: Duration,
    has_failed: bool,
}

enum Task {
    Recheck(Docket),
    Check(PackPlan, Steering),
    Investigate(Vec<Lead>),
    Wait,
    Stop,
}

pub(super) struct Search<'a> {
    campaign: &'a Campaign<'a>,
    supply: &'a dyn Supply,
    budget: Budget,
    jobs: usize,
    started: Instant,
    board: Mutex<Board>,
}

impl<'a> Search<'a> {
    pub(super) fn run(
        campaign: &'a Campaign<'a>,
        schedule: Schedule,
        supply: &'a dyn Supply,
        budget: Budget,
        jobs: usize,
    ) -> Result<()> {
        let dockets = campaign.dockets()?;
        let board = Mutex::new(Board {
            open_dockets: dockets.len(),
            dockets,
            schedule,
            sieve: Sieve::default(),
            pairs: FeaturePairs::among(campaign.subjects.iter().map(|subject| subject.traits())),
            shrinking: 0,
            waiting: Vec::new(),
            claimed: Vec::new(),
            busy_jobs: 0,
            shrinking_jobs: 0,
            wasted: Duration::ZERO,
            has_failed: false,
        });
        let search = Self { campaign, supply, budget, jobs, started: Instant::now(), board };
        std::thread::scope(|scope| {
            let jobs = (0..jobs).map(|_| scope.spawn(|| search.work())).collect_vec();
            jobs.into_iter().try_for_each(|job| {
                job.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })
    }

    fn board(&self) -> MutexGuard<'_, Board> {
        crate::locked(&self.board)
    }

    fn work(&self) -> Result<()> {
        /// Tells the other jobs to stop if this one ends early, by an error or a panic.
        struct Alarm<'a>(&'a Search<'a>, bool);
        impl Drop for Alarm<'_> {
            fn drop(&mut self) {
                self.0.board().has_failed |= self.1;
            }
        }
        let (mut lab, mut alarm) = (Lab::new(self.campaign.subjects), Alarm(self, true));
        loop {
            match self.next_task()? {
                Task::Check(plan, steering) => self.check(&mut lab, plan, &steering)?,
                Task::Recheck(docket) => self.recheck(&mut lab, docket)?,
                Task::Investigate(leads) => self.investigate(&mut lab, leads)?,
                Task::Wait => {
                    std::thread::sleep(Duration::from_millis(10));
                    continue;
                }
                Task::Stop => break,
            }
            self.board().busy_jobs -= 1;
        }
        alarm.1 = false;
        Ok(())
    }

    fn next_task(&self) -> Result<Task> {
        let board = &mut *self.board();
        if let Some(docket) = board.dockets.pop().filter(|_| !board.has_failed) {
            board.busy_jobs += 1;
            return Ok(Task::Recheck(docket));
        }
        let (elapsed, listener) = (self.started.elapsed(), self.campaign.listener);
        let is_timed = matches!(self.budget, Budget::Time(_));
        let is_late = matches!(self.budget, Budget::Time(time) if elapsed >= time);
        // A new symptom is always worth a shrink, and a variant of an old one while few prove repeats.
        let is_thrifty = |share: u32| {
            !is_timed
                || (!is_late
                    && board.wasted * share < elapsed * u32::try_from(self.jobs).unwrap_or(1))
        };
        let (may_vary, may_sample) = (is_thrifty(8), is_thrifty(16));
        let mut taken: Vec<Lead> = Vec::new();
        let waiting = std::mem::take(&mut board.waiting).into_iter();
        let urgency = |lead: &Lead| {
            let Violation { oracle, is_echo, .. } = lead.violation;
            // A crash is slow to shrink, since each candidate that has it breaks its call.
            (
                board.sieve.has_seen_the_like_of(lead),
                is_echo,
                oracle == oracle::CRASH,
                oracle::specificity(oracle),
                lead.bulk,
            )
        };
        // Half the jobs keep searching, or a subject with many shallow bugs would starve it. But a
        // new kind of failure is worth more than another pack.
        let is_spare =
            !is_timed || is_late || self.jobs == 1 || board.shrinking_jobs * 2 < self.jobs;
        for lead in waiting.sorted_by_key(urgency) {
            // A provider's first pack alone may have dozens, which do better to wait and go together.
            let is_news = !lead.violation.is_echo
                && !lead.scenario.is_foreign()
                && board.sieve.is_of_a_new_kind(&lead);
            let fits = board.open_dockets == 0
                && (is_spare || is_news)
                && taken.first().is_none_or(|first| {
                    first.site == lead.site && first.is_fragile() == lead.is_fragile()
                })
                && taken.len()
                    < if lead.scenario.is_foreign() {
                        FOREIGN_LEADS_AT_ONCE
                    } else {
                        LEADS_AT_ONCE
                    };
            let must_wait =
                !fits || board.claimed.iter().chain(&taken).any(|other| other.is_like(&lead));
            if let Some(finding) =
                board.sieve.recognise(&lead, may_sample && !must_wait, is_timed && may_vary)
            {
                listener.notify(Event::Repeated(finding))?;
            } else if board.waiting.len() >= MAX_BACKLOG / 2
                && is_timed
                && board.sieve.has_seen_the_like_of(&lead)
            {
                listener.notify(Event::Unexamined)?;
            } else if must_wait {
                board.waiting.push(lead);
            } else if board.sieve.is_hopeless(&lead) {
                listener.notify(Event::Unexamined)?;
            } else if may_vary || !board.sieve.has_seen_the_like_of(&lead) {
                taken.push(lead);
            } else if is_late {
                listener.notify(Event::Unexamined)?;
            } else {
                board.waiting.push(lead);
            }
        }
        let may_go_on = !is_late && board.waiting.len() < MAX_BACKLOG;
        let task = if board.has_failed {
            return Ok(Task::Stop);
        } else if !taken.is_empty() {
            board.claimed.extend(taken.iter().cloned());
            board.shrinking_jobs += 1;
            Task::Investigate(taken)
        } else if let Some(plan) = may_go_on.then(|| board.schedule.next()).flatten() {
            // A run with a fixed number of cases takes no feedback, so that it can be repeated.
            let dice = &mut plan.seed.spare_dice();
            let steering = is_timed.then(|| Steering {
                avoided: board.sieve.steer(dice),
                wanted: board.pairs.least_met(dice),
                ..Steering::default()
            });
            Task::Check(plan, steering.unwrap_or_default())
        } else {
            return Ok(if board.busy_jobs > 0 { Task::Wait } else { Task::Stop });
        };
        board.busy_jobs += 1;
        Ok(task)
    }

    fn recheck(&self, lab: &mut Lab<'_>, docket: Docket) -> Result<()> {
        let started = Instant::now();
        let Lessons { known, leads } = self.campaign.recheck(lab, docket)?;
        self.campaign
            .listener
            .notify(Event::Spent { searching: Duration::ZERO, investigating: started.elapsed() })?;
        let board = &mut *self.board();
        known.iter().for_each(|(lead, standing)| board.sieve.learn(lead, &lead.scenario, standing));
        board.waiting.extend(leads);
        board.open_dockets -= 1;
        Ok(())
    }

    fn check(&self, lab: &mut Lab<'_>, plan: PackPlan, steering: &Steering) -> Result<()> {
        let Campaign { subjects, oracles, listener, .. } = *self.campaign;
        let started = Instant::now();
        let offers = subjects.iter().map(|subject| subject.traits().features.clone()).collect_vec();
        let scenarios = self.supply.generate(plan.seed, &offers, steering)?;
        let trials = scenarios.iter().map(|scenario| Trial { scenario, oracles }).collect_vec();
        let judged = lab.judge(&trials, plan.tuning)?;
        let traces = judged[0].iter().map(|one| Some(&one.as_ref()?.trace)).collect_vec();
        self.supply.learn(&scenarios, &traces);
        for (column, scenario) in scenarios.iter().enumerate() {
            if judged.iter().any(|row| row[column].is_some()) {
                let features = scenario.features();
                self.board().pairs.count(&features);
            }
        }
        listener.notify(Event::Reached(self.supply.reach()))?;
        listener.notify(Event::Checked { subjects, scenarios: &scenarios, rows: &judged })?;
        let (mut leads, company) = (Vec::new(), Company::of(&scenarios));
        for (subject, row) in judged.iter().enumerate() {
            for (scenario, judged) in scenarios.iter().zip(row) {
                leads.extend(
                    judged
                        .iter()
                        .flat_map(|judged| Lead::all_in(subject, scenario, judged, &company)),
                );
            }
        }
        for lead in &mut leads {
            let subject = subjects[lead.site.subject].identity();
            lead.looks_known =
                self.campaign.store().has_the_like_of(&lead.violation, &lead.features, subject);
        }
        self.board().waiting.extend(leads);
        listener
            .notify(Event::Spent { searching: started.elapsed(), investigating: Duration::ZERO })
    }

    fn investigate(&self, lab: &mut Lab<'_>, leads: Vec<Lead>) -> Result<()> {
        let (started, site, count) = (Instant::now(), leads[0].site, leads.len());
        let (listener, findings) =
            (self.campaign.listener, || crate::locked(self.campaign.seen).len());
        let known = findings();
        let shrinking = {
            let mut board = self.board();
            board.shrinking += count;
            board.shrinking
        };
        listener.notify(Event::Shrinking(shrinking))?;
        let mut investigator = Investigator { lab, site, oracles: self.campaign.oracles };
        for Conclusion { lead, found } in investigator.conclude(leads)? {
            match found {
                Some((own, finding)) => {
                    let standing = self.campaign.record(&mut investigator, finding)?;
                    self.board().sieve.learn(&lead, &own, &standing);
                }
                None => {
                    listener.notify(Event::Unconfirmed(&lead.scenario, &lead.violation))?;
                    self.board().sieve.learn_phantom(&lead);
                }
            }
            self.board().claimed.retain(|claimed| !claimed.is_like(&lead));
        }
        self.campaign
            .listener
            .notify(Event::Spent { searching: Duration::ZERO, investigating: started.elapsed() })?;
        let mut board = self.board();
        let fruitless = count.saturating_sub(findings() - known);
        board.wasted += started.elapsed().mul_f64(fruitless as f64 / count as f64);
        board.shrinking_jobs -= 1;
        board.shrinking -= count;
        listener.notify(Event::Shrinking(board.shrinking))
    }
}
