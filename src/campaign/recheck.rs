//! Replays the stored regressions at the start of a run, and notes what has become of each.

use itertools::Itertools;

use super::deduplicator::RawFinding;
use super::executor::{Executor, Judged, SubjectPair, Trial};
use super::investigate::Investigator;
use super::{Campaign, Event};
use crate::engine::Tuning;
use crate::error::Result;
use crate::finding::{Outcome, Rate, Regression, Replayed, Standing, Status};
use crate::scenario::Scenario;

/// One that has always failed gets this many runs alone before it counts as fixed.
const BENEFIT_OF_DOUBT: u32 = 3;

/// The regressions of one site, with their scenarios.
pub(super) struct RegressionBatch {
    pair: SubjectPair,
    cases: Vec<(Regression, Scenario)>,
}

/// What a recheck has for the search.
#[derive(Default)]
pub(super) struct Rechecked {
    /// What each known bug looks like.
    pub known: Vec<(RawFinding, Standing)>,
    /// What else went wrong in their scenarios.
    pub raws: Vec<RawFinding>,
}

impl Campaign<'_> {
    /// The user's own regressions that are on record for a subject of this run.
    pub(super) fn batches(&self) -> Result<Vec<RegressionBatch>> {
        let (store, mut cases) = (self.store(), Vec::new());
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
                cases.extend(subject.can_run(&scenario).then(|| {
                    (
                        SubjectPair { subject: at, peer: peer.flatten() },
                        (regression.clone(), scenario),
                    )
                }));
            }
        }
        let batches = cases
            .into_iter()
            .into_group_map()
            .into_iter()
            .map(|(pair, cases)| RegressionBatch { pair, cases });
        Ok(batches.sorted_by_key(|batch| std::cmp::Reverse(batch.pair)).collect())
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
        let packed = executor.judge_at(pair, &trials, Tuning::Fast)?;
        let (mut investigator, mut rechecked) =
            (Investigator { executor, pair, oracles: self.oracles }, Rechecked::default());
        for ((regression, scenario), judged) in cases.iter().zip(packed) {
            self.recheck_one(&mut investigator, regression, scenario, judged, &mut rechecked)?;
        }
        Ok(rechecked)
    }

    fn recheck_one(
        &self,
        investigator: &mut Investigator<'_, '_>,
        regression: &Regression,
        scenario: &Scenario,
        mut judged: Judged,
        rechecked: &mut Rechecked,
    ) -> Result<()> {
        let (pair, subject) = (investigator.pair, &self.subjects[investigator.pair.subject]);
        let is_fixed = regression.status_on(subject.identity()) == Some(Status::Fixed);
        let own = |judged: &Judged| {
            judged.ranked().into_iter().find(|found| regression.is_shown_by(found)).cloned()
        };
        let was_plain = own(&judged).is_some() && regression.reproduces.is_certain() && !is_fixed;
        // Company can mask a bug, and luck can.
        for _ in 0..if is_fixed {
            regression.attempts() - 1
        } else {
            regression.attempts().max(BENEFIT_OF_DOUBT)
        } {
            if own(&judged).is_none() {
                judged = investigator
                    .executor
                    .judge_alone(pair, Trial { scenario, oracles: self.oracles })?;
            }
        }
        let others =
            RawFinding::all_in(pair.subject, scenario, &judged, &Default::default()).into_iter();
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
            // Against a baseline, one that they share is not seen at all.
            let is_news = !is_fixed
                && subject.baseline.is_none()
                && regression.was_seen_before(subject.identity());
            return self.note_replay(replayed(
                if is_news { Outcome::Fixed } else { Outcome::Passes },
                Rate::default(),
            ));
        };
        let mut finding = investigator.finding(scenario.clone(), judged, violation.clone());
        finding.reproduces = if was_plain {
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
            .push((RawFinding::new(pair, scenario, &violation, &Default::default()), standing));
        self.note_replay(replayed(outcome, finding.reproduces))
    }

    fn note_replay(&self, replayed: Replayed) -> Result<()> {
        self.store().learn(&replayed)?;
        self.listener.notify(Event::Replayed(replayed))
    }
}
