//! Packing, judging, shrinking and confirming: from subjects and a seed to findings.

pub(crate) mod bisect;
mod check;
mod deduplicator;
mod events;
mod executor;
mod investigate;
pub(crate) mod matrix;
pub(crate) mod pack;
mod preflight;
pub(crate) mod provide;
mod queue;
mod recheck;
mod replay;
pub(crate) mod schedule;
mod search;
mod shrink;

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

pub use self::check::{check, check_all, check_with};
pub(crate) use self::events::{Event, Listener};
pub(crate) use self::executor::{Executor, Judged, Outcomes, SubjectPair, Trial};
use self::investigate::Investigator;
pub(crate) use self::preflight::preflight;
pub(crate) use self::replay::Treatment;

use crate::engine::{Identity, Tuning};
use crate::error::Result;
use crate::finding::{self, Finding, Fingerprint, Rate, Regression, Standing, Store};
use crate::oracle::{self, Oracle};
use crate::target::Subject;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Budget {
    Time(Duration),
    Cases(u64),
}

/// What is being tested, by which rules, and where the results go.
pub(crate) struct Campaign<'a> {
    pub subjects: &'a [Subject],
    /// Subjects that run only the scenarios of findings, to attribute each to the engine, the SDK
    /// or the bridge.
    pub controls: &'a [Subject],
    pub oracles: &'a [&'static dyn Oracle],
    pub store: &'a Mutex<Store>,
    /// The ids of the findings that this command has seen.
    pub seen: &'a Mutex<BTreeSet<String>>,
    pub listener: &'a dyn Listener,
}

impl Campaign<'_> {
    fn store(&self) -> MutexGuard<'_, Store> {
        crate::locked(self.store)
    }

    /// Runs a finding's scenario on the other subjects and on the controls, and returns whether the
    /// finding occurs on each.
    fn look_elsewhere(
        &self,
        executor: &mut Executor<'_>,
        finding: &Finding,
    ) -> Result<Vec<(Identity, bool)>> {
        let trials = [Trial { scenario: &finding.scenario, oracles: oracle::all() }];
        // A control has no peer to disagree with, so there a `model` violation counts instead.
        let shows = |judged: &Judged, is_compared: bool| match finding.peer.is_some() && is_compared
        {
            true => judged.find(&finding.violation).is_some(),
            false => judged.violations().any(|found| {
                let is_alongside = !found.is_pervasive
                    && (found.step, &found.resource)
                        == (finding.violation.step, &finding.violation.resource);
                found.is_like(&finding.violation)
                    || is_alongside
                    || (finding.peer.is_some() && found.oracle == oracle::MODEL)
            }),
        };
        let mut elsewhere = Vec::new();
        if self.subjects.len() > 1 {
            let outcomes =
                executor.judge(&executor.all_subjects(), &trials, Tuning::Plain)?.concat();
            let ran = self
                .subjects
                .iter()
                .zip(&outcomes)
                .filter_map(|(subject, own)| Some((subject.identity(), own.as_ref()?)));
            elsewhere.extend(
                ran.filter(|(other, _)| **other != finding.subject)
                    .map(|(other, judged)| (other.clone(), shows(judged, true))),
            );
        }
        for (at, control) in self
            .controls
            .iter()
            .enumerate()
            .filter(|(_, control)| control.identity().is_control_for(&finding.subject))
        {
            if control.can_run(&finding.scenario) && !finding.violation.is_of_presentation() {
                let judged =
                    Executor::new(self.controls).judge_alone(SubjectPair::of(at), trials[0])?;
                elsewhere.push((control.identity().clone(), shows(&judged, false)));
            }
        }
        Ok(elsewhere)
    }

    /// Reports an occurrence of a finding, and returns whether it is the first in this command.
    fn see(&self, standing: &Standing, finding: &Finding, is_replay: bool) -> Result<bool> {
        let mut seen = crate::locked(self.seen);
        self.listener.notify(Event::Seen { standing, finding, is_replay })?;
        Ok(seen.insert(standing.id.clone()))
    }

    /// Reports a regression that its stored scenario has reproduced, reusing its stored files.
    fn record_again(&self, standing: &Standing, finding: &Finding, is_recheck: bool) -> Result<()> {
        if !self.see(standing, finding, is_recheck)? {
            return Ok(());
        }
        let write_up = self.store().export(&standing.id)?;
        self.listener.notify(Event::WrittenUp { id: &standing.id, finding, files: &write_up })
    }

    /// Reports a finding, files it if it is new, and returns its id and status in the store.
    fn record(
        &self,
        investigator: &mut Investigator<'_, '_>,
        mut finding: Finding,
    ) -> Result<Standing> {
        let fingerprint = Fingerprint::of(&finding);
        let mut standing = self.store().standing(&fingerprint, &finding.subject);
        // The baseline passes this scenario, so a known bug of the baseline that matches only by a
        // broad fingerprint must be a different bug.
        let baseline = self.subjects[investigator.pair.subject].baseline.as_ref();
        let theirs = baseline.map(|one| self.store().standing(&fingerprint, one.identity()));
        if theirs.is_some_and(|theirs| theirs.id == standing.id && theirs.is_known_loosely()) {
            standing = Standing::unheard_of(&fingerprint);
        }
        if !self.see(&standing, &finding, false)? {
            return self.store().note(&standing.id, &finding.subject).map(|()| standing);
        }
        let mut in_full = || {
            if finding.reproduces == Rate::SEEN_ONCE {
                finding.reproduces = investigator.rate(&finding.scenario, &finding.violation)?;
            }
            finding.elsewhere = self.look_elsewhere(investigator.executor, &finding)?;
            finding::write_up(&finding, &standing, true)
        };
        // The full write-up takes more engine calls. If they fail or are interrupted, the finding
        // is still filed, with what is known so far.
        let (write_up, cut_short) = match in_full() {
            Ok(write_up) => (write_up, None),
            Err(error) => (finding::write_up(&finding, &standing, false)?, Some(error)),
        };
        self.listener.notify(Event::WrittenUp {
            id: &standing.id,
            finding: &finding,
            files: &write_up,
        })?;
        let record = Regression { id: standing.id.clone(), ..Regression::of(&finding) };
        self.store().adopt(&record, &write_up)?;
        cut_short.map_or(Ok(standing), Err)
    }
}
