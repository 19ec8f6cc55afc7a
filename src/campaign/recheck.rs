//! Replays the stored regressions at the start of a run, and notes what has become of each.

use itertools::Itertools;

use super::investigate::Investigator;
use super::lab::{Judged, Lab, Site, Trial};
use super::sieve::Lead;
use super::{Campaign, Event};
use crate::engine::Tuning;
use crate::error::Result;
use crate::finding::{Outcome, Rate, Regression, Replayed, Standing, Status};
use crate::scenario::Scenario;

/// One that has always failed gets this many runs alone before it counts as fixed.
const BENEFIT_OF_DOUBT: u32 = 3;

/// The regressions of one site, with their scenarios.
pub(super) struct Docket {
    site: Site,
    cases: Vec<(Regression, Scenario)>,
}

/// What a recheck has for the search.
#[derive(Default)]
pub(super) struct Lessons {
    /// What each known bug looks like.
    pub known: Vec<(Lead, Standing)>,
    /// What else went wrong in their scenarios.
    pub leads: Vec<Lead>,
}

impl Campaign<'_> {
    /// The user's own regressions that are on record for a subject of this run.
    pub(super) fn dockets(&self) -> Result<Vec<Docket>> {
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
                    (Site { subject: at, peer: peer.flatten() }, (regression.clone(), scenario))
                }));
            }
        }
        let dockets = cases
            .into_iter()
            .into_group_map()
            .into_iter()
            .map(|(site, cases)| Docket { site, cases });
        Ok(dockets.sorted_by_key(|docket| std::cmp::Reverse(docket.site)).collect())
    }

    pub(super) fn recheck(
        &self,
        lab: &mut Lab<'_>,
        Docket { site, cases }: Docket,
    ) -> Result<Lessons> {
        let trials = cases
            .iter()
            .map(|(_, scenario)| Trial { scenario, oracles: self.oracles })
            .collect_vec();
        let packed = lab.judge_at(site, &trials, Tuning::Fast)?;
        let (mut investigator, mut lessons) =
            (Investigator { lab, site, oracles: self.oracles }, Lessons::default());
        for ((regression, scenario), judged) in cases.iter().zip(packed) {
            self.recheck_one(&mut investigator, regression, scenario, judged, &mut lessons)?;
        }
        Ok(lessons)
    }

    fn recheck_one(
        &self,
        investigator: &mut Investigator<'_, '_>,
        regression: &Regression,
        scenario: &Scenario,
        mut judged: Judged,
        lessons: &mut Lessons,
    ) -> Result<()> {
        let (site, subject) = (investigator.site, &self.subjects[investigator.site.subject]);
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
                    .lab
                    .judge_alone(site, Trial { scenario, oracles: self.oracles })?;
            }
        }
        let others = Lead::all_in(site.subject, scenario, &judged, &Default::default()).into_iter();
        let is_own = |lead: &Lead| {
            regression.is_shown_by(&lead.violation)
                || (own(&judged).is_some() && (lead.violation.is_echo || lead.violation.is_aside))
        };
        lessons.leads.extend(others.filter(|lead| !is_own(lead)));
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
        lessons.known.push((Lead::new(site, scenario, &violation, &Default::default()), standing));
        self.note_replay(replayed(outcome, finding.reproduces))
    }

    fn note_replay(&self, replayed: Replayed) -> Result<()> {
        self.store().learn(&replayed)?;
        self.listener.notify(Event::Replayed(replayed))
    }
}
