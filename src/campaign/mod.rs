//! Packing, judging, shrinking and confirming: from subjects and a seed to findings.

mod investigate;
mod lab;
pub(crate) mod matrix;
pub(crate) mod pack;
pub(crate) mod provide;
pub(crate) mod schedule;
mod search;
mod shrink;
mod sieve;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use self::investigate::Investigator;
pub(crate) use self::lab::Judged;
use self::lab::{Lab, Site, Trial};
use self::schedule::Schedule;
use self::search::Search;
use self::sieve::Lead;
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

impl Campaign<'_> {
    /// Checks random scenarios until the budget is spent. An untriaged regression fails every
    /// run, so those are replayed first.
    pub(crate) fn search(&self, schedule: Schedule, budget: Budget, jobs: usize) -> Result<()> {
        let untriaged =
            self.store.lock().unwrap_or_else(PoisonError::into_inner).untriaged(self.subjects)?;
        for replay in untriaged {
            self.replay(&replay, false)?;
        }
        Search::run(self, schedule, budget, jobs)
    }

    /// Runs a scenario alone on each subject, and records what it violates, shrunk or as it is.
    /// Returns for each subject whether it failed, or none if the subject cannot express it.
    pub(crate) fn replay(&self, replay: &Replay, shrinks: bool) -> Result<Vec<Option<bool>>> {
        let (scenario, mut lab) = (&replay.scenario, Lab::new(self.subjects));
        let (everyone, trials) = (
            (0..self.subjects.len()).collect::<Vec<_>>(),
            [Trial { scenario, oracles: self.oracles }],
        );
        let fails = |row: &Vec<Option<Judged>>| {
            row[0].as_ref().map(|judged| judged.violations().next().is_some())
        };
        let mut rows = lab.judge(&everyone, &trials, Tuning::Plain)?;
        for _ in 1..replay.attempts {
            if !rows.iter().any(|row| fails(row) == Some(true)) {
                rows = lab.judge(&everyone, &trials, Tuning::Plain)?;
            }
        }
        self.reporter.count(self.subjects, std::slice::from_ref(scenario), &rows)?;
        for (subject, judged) in
            rows.iter().enumerate().filter_map(|(at, row)| Some((at, row[0].as_ref()?)))
        {
            for lead in Lead::all_in(subject, scenario, judged, &Arc::default())
                .into_iter()
                .take(if shrinks { usize::MAX } else { 1 })
            {
                let mut investigator =
                    Investigator { lab: &mut lab, site: lead.site, oracles: self.oracles };
                let as_it_is =
                    investigator.finding(scenario.clone(), judged.clone(), lead.violation.clone());
                let shrunk = if shrinks {
                    investigator.conclude(vec![lead])?.pop().and_then(|c| c.found)
                } else {
                    None
                };
                self.record(&mut investigator, shrunk.map_or(as_it_is, |(_, finding)| finding))?;
            }
        }
        Ok(rows.iter().map(fails).collect())
    }

    /// Runs a finding's scenario on the run's other subjects, and on those that tell whose it is.
    fn look_elsewhere(
        &self,
        lab: &mut Lab<'_>,
        finding: &Finding,
    ) -> Result<Vec<(Identity, bool)>> {
        let trials = [Trial { scenario: &finding.scenario, oracles: self.oracles }];
        // With no peer at hand, a disagreement shows as one with the model.
        let shows = |judged: &Judged, is_compared: bool| match finding.peer.is_some() && is_compared
        {
            true => judged.find(&finding.violation).is_some(),
            false => judged.violations().any(|found| {
                found.is_like(&finding.violation)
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
        let store = || self.store.lock().unwrap_or_else(PoisonError::into_inner);
        let standing: Standing = store().standing(&Fingerprint::of(&finding), &finding.subject);
        let Some(folder) = self.reporter.sight(&standing, &finding) else {
            return store().note(&standing, &finding.subject).map(|()| standing);
        };
        finding.reproduces = investigator.rate(&finding.scenario, &finding.violation)?;
        finding.elsewhere = self.look_elsewhere(investigator.lab, &finding)?;
        let write_up = regression::write_up(&finding)?;
        write_up.save(&folder, &standing.id)?;
        store().file(&standing, &write_up)?;
        self.reporter.publish(&standing.id, finding).map(|()| standing)
    }
}
