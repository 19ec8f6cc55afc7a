//! Replays the stored regressions at the start of a run, and notes what has become of each.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::deduplicator::RawFinding;
use super::executor::{Attempt, Executor, Judged, SubjectPair, Trial};
use super::investigate::Investigator;
use super::{Campaign, Event};
use crate::error::Result;
use crate::finding::{Outcome, Rate, Regression, Replayed, Standing, Status};
use crate::scenario::Scenario;

/// A regression that is on record as failing must pass at least this many runs alone to count as
/// fixed.
const BENEFIT_OF_DOUBT: u32 = 3;

/// The regressions of one subject, with their scenarios.
pub(super) struct RegressionBatch {
    pair: SubjectPair,
    cases: Vec<(Regression, Scenario)>,
}

/// What replaying the regressions contributes to the search.
#[derive(Default)]
pub(super) struct Rechecked {
    /// The violation of each regression that still fails, for the deduplicator to learn.
    pub known: Vec<(RawFinding, Standing)>,
    /// Other violations in the regressions' scenarios, to be investigated.
    pub raws: Vec<RawFinding>,
}

impl Campaign<'_> {
    /// The user's own regressions that are on record for a subject of this run.
    pub(super) fn batches(&self) -> Result<Vec<RegressionBatch>> {
        let (store, mut batches) = (self.store(), BTreeMap::<_, Vec<_>>::new());
        for (regression, (at, subject)) in
            store.own().cartesian_product(self.subjects.iter().enumerate())
        {
            let is_checked =
                self.oracles.iter().any(|oracle| regression.oracle() == oracle.about().name);
            let peer = regression
                .peer
                .as_ref()
                .map(|peer| self.subjects.iter().position(|other| other.identity() == peer));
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
        executor: &mut Executor<'_>,
        RegressionBatch { pair, cases }: RegressionBatch,
    ) -> Result<Rechecked> {
        let trials = cases
            .iter()
            .map(|(_, scenario)| Trial { scenario, oracles: self.oracles })
            .collect_vec();
        let subject = self.subjects[pair.subject].identity();
        let is_final = |at: usize, Attempt { outcomes, runs_alone }: &Attempt| {
            let regression = &cases[at].0;
            let allowed = match regression.status_on(subject) {
                Some(Status::Fixed) => regression.attempts() - 1,
                _ => regression.attempts().max(BENEFIT_OF_DOUBT),
            };
            let mut found = outcomes[pair.subject].iter().flat_map(Judged::violations);
            *runs_alone >= allowed || found.any(|found| regression.is_shown_by(found))
        };
        let mut rechecked = Rechecked::default();
        executor.packed_then_alone(
            &pair.members(),
            &trials,
            is_final,
            |executor, at, mut attempt| {
                let judged = attempt.outcomes[pair.subject].take().unwrap_or_default();
                let is_first_run = attempt.runs_alone == u32::from(trials.len() == 1);
                let investigator = &mut Investigator { executor, pair, oracles: self.oracles };
                self.recheck_one(investigator, &cases[at], judged, is_first_run, &mut rechecked)
            },
        )?;
        Ok(rechecked)
    }

    fn recheck_one(
        &self,
        investigator: &mut Investigator<'_, '_>,
        (regression, scenario): &(Regression, Scenario),
        judged: Judged,
        is_first_run: bool,
        rechecked: &mut Rechecked,
    ) -> Result<()> {
        let (pair, subject) = (investigator.pair, &self.subjects[investigator.pair.subject]);
        let is_fixed = regression.status_on(subject.identity()) == Some(Status::Fixed);
        let own = |judged: &Judged| {
            judged.ranked().into_iter().find(|found| regression.is_shown_by(found)).cloned()
        };
        let is_as_recorded = is_first_run && regression.reproduces.is_certain() && !is_fixed;
        let others = RawFinding::all_in(self.subjects, pair.subject, scenario, &judged).into_iter();
        let is_own = |raw: &RawFinding| {
            regression.is_shown_by(&raw.violation)
                || (own(&judged).is_some()
                    && (raw.violation.is_consequence || raw.violation.is_pervasive))
        };
        rechecked.raws.extend(others.filter(|raw| !is_own(raw)));
        let replayed = |outcome, reproduces| Replayed {
            id: regression.id.clone(),
            subject: subject.identity().clone(),
            outcome,
            reproduces,
        };
        let Some(violation) = own(&judged) else {
            // Violations that the baseline shares are dropped, so with a baseline a pass proves no
            // fix.
            let is_news = !is_fixed
                && subject.baseline.is_none()
                && regression.was_seen_before(subject.identity());
            let outcome = if is_news { Outcome::Fixed } else { Outcome::Passes };
            return self.note_replay(replayed(outcome, Rate::default()));
        };
        let mut finding = investigator.finding(scenario.clone(), judged, violation.clone());
        finding.reproduces = if is_as_recorded {
            regression.reproduces
        } else {
            investigator.rate(scenario, &violation)?
        };
        finding.elsewhere.extend(finding.peer.iter().map(|(peer, _)| (peer.clone(), false)));
        let outcome = match () {
            () if is_fixed => Outcome::Returned,
            () if finding.reproduces.is_certain() => Outcome::Fails,
            () => Outcome::Flaky,
        };
        let standing = regression.standing(subject.identity(), None);
        self.record_again(&standing, &finding, true)?;
        rechecked
            .known
            .push((RawFinding::new(self.subjects, pair, scenario, &violation), standing));
        self.note_replay(replayed(outcome, finding.reproduces))
    }

    fn note_replay(&self, replayed: Replayed) -> Result<()> {
        self.store().learn(&replayed)?;
        self.listener.notify(Event::Replayed(replayed))
    }
}
