//! Replays the stored regressions at the start of a run, and notes what has become of each.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::executor::{Attempt, Executor, Judged, SubjectPair, Trial};
use super::identify::WitnessRun;
use super::investigate::Investigator;
use super::replay::ReplayVerdict;
use super::{Campaign, Event};
use crate::error::Result;
use crate::finding::{Finding, Outcome, Rate, Regression, Replayed, Status};
use crate::scenario::Scenario;

/// A regression that is on record as failing must pass at least this many runs alone to count as
/// fixed.
const BENEFIT_OF_DOUBT: u32 = 3;

/// The regressions of one subject, with their scenarios.
pub(super) struct RegressionBatch {
    pair: SubjectPair,
    cases: Vec<(Regression, Scenario)>,
}

impl<'a> Campaign<'a> {
    /// The user's own regressions that are on record for a subject of this run.
    pub(super) fn batches(&self) -> Result<Vec<RegressionBatch>> {
        let (store, mut batches) = (self.store(), BTreeMap::<_, Vec<_>>::new());
        for (regression, (at, subject)) in
            store.own().cartesian_product(self.subjects.iter().enumerate())
        {
            let is_checked =
                self.oracles.iter().any(|oracle| regression.oracle() == oracle.about().name);
            let peer = regression.peer.as_ref().map(|peer| {
                self.subjects
                    .iter()
                    .position(|other| other.identity().to_string() == peer.to_string())
            });
            if is_checked
                && peer != Some(None)
                && regression.status_on(subject.identity()).is_some()
            {
                let scenario = store.replay(regression)?.scenario;
                if subject.can_run(&scenario) {
                    let pair = SubjectPair { subject: at, peer: peer.flatten() };
                    batches.entry(pair).or_default().push((regression.clone(), scenario));
                }
            }
        }
        Ok(batches.into_iter().rev().map(|(pair, cases)| RegressionBatch { pair, cases }).collect())
    }

    pub(super) fn recheck(
        &self,
        executor: &mut Executor<'a>,
        RegressionBatch { pair, cases }: RegressionBatch,
    ) -> Result<()> {
        let trials = cases
            .iter()
            .map(|(_, scenario)| Trial { scenario, oracles: self.oracles })
            .collect_vec();
        let subject = self.subjects[pair.subject].identity();
        let is_final = |at: usize, Attempt { outcomes, runs_alone }: &Attempt| {
            let regression = &cases[at].0;
            let Some(judged) = &outcomes[pair.subject] else { return true };
            let allowed = match regression.status_on(subject) {
                Some(Status::Fixed) => {
                    (regression.attempts() - 1).max(u32::from(!judged.is_complete))
                }
                _ => regression.attempts().max(BENEFIT_OF_DOUBT),
            };
            *runs_alone >= allowed || judged.violations().any(|found| regression.is_shown_by(found))
        };
        executor.packed_then_alone(
            &pair.members(),
            &trials,
            is_final,
            |executor, at, mut attempt| {
                let judged = attempt.outcomes[pair.subject].take().unwrap_or_default();
                let is_first_run = attempt.runs_alone == u32::from(trials.len() == 1);
                self.recheck_one(
                    &mut self.investigator(executor, pair),
                    &cases[at],
                    judged,
                    is_first_run,
                )
            },
        )
    }

    fn recheck_one(
        &self,
        investigator: &mut Investigator<'_, 'a>,
        (regression, scenario): &(Regression, Scenario),
        judged: Judged,
        is_first_run: bool,
    ) -> Result<()> {
        let (pair, subject) = (investigator.pair, &self.subjects[investigator.pair.subject]);
        let is_fixed = regression.status_on(subject.identity()) == Some(Status::Fixed);
        let verdict = ReplayVerdict::of(Some(regression), subject.identity(), &judged);
        self.queue_other_violations(pair.subject, Some(regression), scenario, &judged);
        let own = judged.ranked().into_iter().find(|found| regression.is_shown_by(found)).cloned();
        let shown = match own {
            Some(own) if investigator.is_lacked_by_baseline(scenario, &own)? == Some(true) => {
                let is_as_recorded =
                    is_first_run && regression.reproduces.is_certain() && !is_fixed;
                let reproduces = if is_as_recorded {
                    regression.reproduces
                } else {
                    investigator.rate(scenario, &own)?
                };
                Some(Finding { reproduces, ..investigator.finding(scenario.clone(), judged, own) })
            }
            _ => None,
        };
        self.note_witness(&regression.id, pair, WitnessRun::of(shown.as_ref()));
        let replayed = |outcome, reproduces| Replayed {
            id: regression.id.clone(),
            subject: subject.identity().clone(),
            outcome,
            reproduces,
        };
        let Some(mut finding) = shown
            .map_or_else(|| self.failing_variant(investigator, regression), |own| Ok(Some(own)))?
        else {
            // Violations that the baseline shares are dropped, so with a baseline a pass proves no fix.
            let outcome = match verdict {
                _ if subject.baseline.is_some() => Outcome::Passes,
                ReplayVerdict::Passes
                    if !is_fixed && regression.was_seen_before(subject.identity()) =>
                {
                    Outcome::Fixed
                }
                ReplayVerdict::Passes => Outcome::Passes,
                _ => Outcome::Inconclusive,
            };
            return self.note_replay(replayed(outcome, Rate::default()));
        };
        let outcome = match () {
            () if is_fixed => Outcome::Returned,
            () if finding.reproduces.is_certain() => Outcome::Fails,
            () => Outcome::Flaky,
        };
        let standing = regression.standing(subject.identity());
        if self.see(&standing, &finding, true)? {
            // Only a run on every subject shows which setting is to blame.
            if standing.status == Status::New {
                finding.elsewhere =
                    self.look_elsewhere(investigator.executor, &finding).unwrap_or_default();
            }
            self.publish_stored(&standing, &finding)?;
        }
        self.note_replay(replayed(outcome, finding.reproduces))
    }

    /// A bug is not fixed while one of the findings that were merged into it still fails.
    fn failing_variant(
        &self,
        investigator: &mut Investigator<'_, 'a>,
        regression: &Regression,
    ) -> Result<Option<Finding>> {
        let ids =
            self.store().duplicates_of(&regression.id).map(|one| one.id.clone()).collect_vec();
        for id in ids {
            if let Some(finding) = self.witness(investigator, &id)?.finding() {
                return Ok(Some(finding));
            }
        }
        Ok(None)
    }

    fn note_replay(&self, replayed: Replayed) -> Result<()> {
        self.store().learn(&replayed)?;
        self.listener.notify(Event::Replayed(&replayed))
    }
}
