//! Packing, judging, shrinking and confirming: from subjects and a seed to findings.

pub(crate) mod bisect;
mod investigate;
mod lab;
pub(crate) mod matrix;
pub(crate) mod pack;
pub(crate) mod provide;
mod recheck;
pub(crate) mod schedule;
mod search;
mod shrink;
mod sieve;
mod supply;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use self::investigate::Investigator;
pub(crate) use self::lab::Judged;
use self::lab::{Lab, Site, Trial};
use self::schedule::Schedule;
use self::search::Search;
use self::sieve::Lead;
pub(crate) use self::supply::{Simulated, Supply};
use crate::engine::{Identity, Subject, Tuning};
use crate::error::{Error, Result};
use crate::oracle::{self, Oracle, Violation};
use crate::regression::{self, Finding, Fingerprint, Standing, Store};
use crate::report::Reporter;
use crate::scenario::Scenario;

/// Runs one scenario on a subject, and returns what it violates: the earliest and most specific
/// first.
pub fn check(subject: &Subject, scenario: &Scenario) -> Result<Vec<Violation>> {
    check_with(subject, scenario, oracle::ALL)
}

/// As [`check`], with oracles of your choosing.
pub fn check_with(
    subject: &Subject,
    scenario: &Scenario,
    oracles: &[&dyn Oracle],
) -> Result<Vec<Violation>> {
    scenario.validate().map_err(Error::Input)?;
    if let Some(feature) = scenario.features().difference(&subject.traits().features).next() {
        return Err(Error::Input(format!(
            "{subject:?} has no {feature}; generate with its own features"
        )));
    }
    if let Some(provider) = scenario.provider().filter(|_| !subject.can_run(scenario)) {
        return Err(Error::Input(format!(
            "the scenario needs {provider}; run it with `samestate replay`"
        )));
    }
    let judged = Lab::new(std::slice::from_ref(subject))
        .judge_alone(Site::of(0), Trial { scenario, oracles })?;
    Ok(judged.ranked().into_iter().cloned().collect())
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Budget {
    Time(Duration),
    Cases(u64),
}

/// What is being tested, by which rules, and where the results go.
pub(crate) struct Campaign<'a> {
    pub subjects: &'a [Subject],
    /// Subjects that run only findings, to tell whose those are.
    pub bystanders: &'a [Subject],
    pub oracles: &'a [&'static dyn Oracle],
    pub store: &'a Mutex<Store>,
    pub reporter: &'a Reporter,
}

/// A stored scenario to run again.
pub(crate) struct Replay {
    pub scenario: Scenario,
    /// More than one for a scenario that fails only sometimes.
    pub attempts: u32,
}

impl Replay {
    /// What came of it on each subject, in the first attempt in which `fails` holds, or the last.
    pub(crate) fn run(
        &self,
        subjects: &[Subject],
        oracles: &[&dyn Oracle],
        fails: impl Fn(&[Option<Judged>]) -> bool,
    ) -> Result<Vec<Option<Judged>>> {
        let (mut lab, everyone) = (Lab::new(subjects), (0..subjects.len()).collect::<Vec<_>>());
        let mut attempt = 1;
        loop {
            let rows = lab.judge(
                &everyone,
                &[Trial { scenario: &self.scenario, oracles }],
                Tuning::Plain,
            )?;
            let outcomes: Vec<_> = rows.into_iter().flatten().collect();
            if fails(&outcomes) || attempt >= self.attempts {
                return Ok(outcomes);
            }
            attempt += 1;
        }
    }
}

/// What to make of a stored scenario that fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Treatment {
    /// Report its first violation as it is.
    AsItIs,
    /// Shrink whatever is not on record, to tell whether it is new.
    Recognise,
    Shrink,
}

impl Campaign<'_> {
    fn store(&self) -> MutexGuard<'_, Store> {
        crate::locked(self.store)
    }

    /// Replays the stored regressions, and checks random scenarios until the budget is spent.
    pub(crate) fn search(
        &self,
        schedule: Schedule,
        supply: &dyn Supply,
        budget: Budget,
        jobs: usize,
    ) -> Result<()> {
        Search::run(self, schedule, supply, budget, jobs)
    }

    /// Runs a scenario alone on each subject, and records what it violates. The first `peers`
    /// subjects are only there to compare with, and get no outcome.
    pub(crate) fn replay(
        &self,
        replay: &Replay,
        treatment: Treatment,
        peers: usize,
    ) -> Result<Vec<Option<Judged>>> {
        let fails =
            |outcomes: &[Option<Judged>]| outcomes[peers..].iter().flatten().any(Judged::fails);
        let mut outcomes = replay.run(self.subjects, self.oracles, fails)?;
        let (scenario, mut lab) = (&replay.scenario, Lab::new(self.subjects));
        for (subject, judged) in outcomes.iter().enumerate().skip(peers) {
            let Some(judged) = judged else { continue };
            for (rank, lead) in
                Lead::all_in(subject, scenario, judged, &Arc::default()).into_iter().enumerate()
            {
                if rank > 0 && (treatment == Treatment::AsItIs || lead.violation.is_aside) {
                    continue;
                }
                let mut investigator =
                    Investigator { lab: &mut lab, site: lead.site, oracles: self.oracles };
                let mut finding =
                    investigator.finding(scenario.clone(), judged.clone(), lead.violation.clone());
                let is_on_record = self
                    .store()
                    .standing(&Fingerprint::of(&finding), &finding.subject)
                    .is_on_record();
                if treatment == Treatment::Shrink
                    || (treatment == Treatment::Recognise && !is_on_record)
                {
                    let shrunk = investigator
                        .conclude(vec![lead])?
                        .pop()
                        .and_then(|concluded| concluded.found);
                    finding = shrunk.map_or(finding, |(_, shrunk)| shrunk);
                }
                self.record(&mut investigator, finding)?;
            }
        }
        Ok(outcomes.split_off(peers))
    }

    /// Runs a finding's scenario on the run's other subjects, and on those that tell whose it is.
    fn look_elsewhere(
        &self,
        lab: &mut Lab<'_>,
        finding: &Finding,
    ) -> Result<Vec<(Identity, bool)>> {
        let trials = [Trial { scenario: &finding.scenario, oracles: oracle::ALL }];
        // With no peer at hand, a disagreement shows as one with the model.
        let shows = |judged: &Judged, is_compared: bool| match finding.peer.is_some() && is_compared
        {
            true => judged.find(&finding.violation).is_some(),
            false => judged.violations().any(|found| {
                let is_alongside = !found.is_aside
                    && (found.step, &found.resource)
                        == (finding.violation.step, &finding.violation.resource);
                found.is_like(&finding.violation)
                    || is_alongside
                    || (finding.peer.is_some() && found.oracle == oracle::MODEL)
            }),
        };
        let mut elsewhere = Vec::new();
        if self.subjects.len() > 1 {
            let rows =
                lab.judge(&(0..self.subjects.len()).collect::<Vec<_>>(), &trials, Tuning::Plain)?;
            let ran = self
                .subjects
                .iter()
                .zip(&rows)
                .filter_map(|(subject, row)| Some((subject.identity(), row[0].as_ref()?)));
            elsewhere.extend(
                ran.filter(|(other, _)| **other != finding.subject)
                    .map(|(other, judged)| (other.clone(), shows(judged, true))),
            );
        }
        for (at, bystander) in self
            .bystanders
            .iter()
            .enumerate()
            .filter(|(_, bystander)| bystander.identity().sheds_light_on(&finding.subject))
        {
            let judged = Lab::new(self.bystanders).judge(&[at], &trials, Tuning::Plain)?;
            elsewhere.extend(
                judged[0][0]
                    .iter()
                    .map(|judged| (bystander.identity().clone(), shows(judged, false))),
            );
        }
        Ok(elsewhere)
    }

    /// Reports a finding, files it if it is new, and returns what it is.
    fn record(
        &self,
        investigator: &mut Investigator<'_, '_>,
        mut finding: Finding,
    ) -> Result<Standing> {
        let standing = self.store().standing(&Fingerprint::of(&finding), &finding.subject);
        let Some(folder) = self.reporter.sight(&standing, &finding, false) else {
            return self.store().note(&standing.id, &finding.subject).map(|()| standing);
        };
        let mut in_full = || {
            if finding.reproduces.runs == 1 {
                finding.reproduces = investigator.rate(&finding.scenario, &finding.violation)?;
            }
            finding.elsewhere = self.look_elsewhere(investigator.lab, &finding)?;
            regression::write_up(&finding, &standing.id, true)
        };
        // That takes more engine calls. If they are cut short, the finding is kept all the same.
        let (write_up, cut_short) = match in_full() {
            Ok(write_up) => (write_up, None),
            Err(error) => (regression::write_up(&finding, &standing.id, false)?, Some(error)),
        };
        regression::folder::save(&folder, &write_up)?;
        self.reporter.publish(&standing.id, &finding)?;
        self.store().adopt(&folder)?;
        // Another run with the same --out may have rewritten the folder since.
        self.store().note(&standing.id, &finding.subject)?;
        cut_short.map_or(Ok(standing), Err)
    }
}
