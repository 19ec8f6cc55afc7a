//! Settles violations. Each ends as a repeat of a bug on record, a new finding, something that the
//! baseline does too, or something that never shows again.
//!
//! A violation is a repeat only if it needs the bug's trigger and no other: it must still show
//! with the others taken out of its scenario, and stop showing when the trigger is taken out.

use itertools::Itertools;

use super::backlog::Work;
use super::executor::{Executor, Judged, SubjectPair, Trial};
use super::identify::{Claim, Ruling};
use super::investigate::Investigator;
use super::raw_finding::{Evidence, RawFinding};
use super::shrink::{self, Explained, Shrinker};
use super::{Campaign, Event, Loose};
use crate::engine::Tuning;
use crate::error::Result;
use crate::finding::{Finding, Status};
use crate::locked;
use crate::oracle;
use crate::scenario::{Feature, Features, Scenario};

/// A violation, and the regression that it has been traced to.
struct Attributed<'r> {
    raw: &'r RawFinding,
    id: String,
    /// That regression's trigger.
    needs: Features,
}

impl<'a> Campaign<'a> {
    pub(super) fn settle(
        &self,
        executor: &mut Executor<'a>,
        Work { raws, is_screening }: Work,
    ) -> Result<()> {
        let investigator = &mut self.investigator(executor, raws[0].pair);
        let (mut open, mut shrinkers) = (Vec::new(), Vec::new());
        for raw in raws {
            if is_screening || self.is_worth_shrinking(investigator, &raw)? {
                let suspects =
                    self.suspects(&raw).into_iter().filter(|_| !self.shrinks_repeats).collect();
                investigator.absent_on =
                    raw.absent_on.map(|at| self.references(raw.pair.subject)[at]);
                shrinkers.push(
                    investigator
                        .shrinker(&raw.scenario, &raw.violation)?
                        .suspecting(suspects, is_screening),
                );
                open.push(raw);
            }
        }
        shrink::in_packs(investigator, &mut shrinkers)?;
        let (mut repeats, mut rest) = (Vec::new(), Vec::new());
        for (mut raw, mut shrinker) in open.into_iter().zip(shrinkers) {
            match shrinker.explained.take() {
                Some(explained) => repeats.push((raw, explained)),
                None if is_screening => {
                    raw.screened_for.extend(shrinker.suspects.into_iter().map(|one| one.id));
                    self.backlog().resolve(&raw, [raw.clone()]);
                }
                None => rest.push((raw, shrinker)),
            }
        }
        self.settle_repeats(investigator, &repeats)?;
        if rest.first().is_some_and(|(raw, _)| raw.packing.is_isolated) {
            let found = investigator.confirm_together(&rest)?;
            return rest
                .iter()
                .zip(found)
                .try_for_each(|((raw, _), found)| self.conclude(investigator, raw, found));
        }
        rest.into_iter()
            .try_for_each(|(raw, shrinker)| self.settle_shrunk(investigator, &raw, shrinker))
    }

    /// Settles a violation that the baseline has too, or that only took a slow call for a hang.
    fn is_worth_shrinking(
        &self,
        investigator: &mut Investigator<'_, 'a>,
        raw: &RawFinding,
    ) -> Result<bool> {
        if investigator.is_shared_with_baseline(raw)? {
            self.backlog().resolve(raw, []);
            return Ok(false);
        }
        if raw.violation.is_suspected_hang() {
            let trial = Trial { scenario: &raw.evidence.scenario, oracles: self.oracles };
            let judged = investigator.executor.patiently(&raw.pair.members(), trial)?
                [raw.pair.subject]
                .take()
                .unwrap_or_default();
            if judged.find(&raw.violation).is_none() {
                let sequels = self.raws_in(raw.pair.subject, trial.scenario, judged);
                self.backlog().resolve(raw, sequels);
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn settle_repeats(
        &self,
        investigator: &mut Investigator<'_, 'a>,
        repeats: &[(RawFinding, Explained)],
    ) -> Result<()> {
        let claims = repeats.iter().map(|(raw, Explained { suspect, scenario, judged })| Claim {
            id: &suspect.id,
            scenario,
            violation: judged
                .as_ref()
                .and_then(|judged| judged.find(&raw.violation))
                .unwrap_or(&raw.violation),
        });
        let (subject, mut confirmed) = (&self.subjects[investigator.pair.subject], Vec::new());
        for ((raw, explained), ruling) in
            repeats.iter().zip(self.rule_on(investigator, &claims.collect_vec(), false)?)
        {
            let Explained { suspect, scenario, judged } = explained;
            let reduced = || {
                judged.clone().map_or_else(
                    || raw.clone(),
                    |judged| raw.reduced_to(subject, scenario.clone(), judged),
                )
            };
            let mut sequel = match ruling {
                Ruling::SameBug => {
                    let witness = self.witness(investigator, &suspect.id)?.finding();
                    let shown = witness.unwrap_or_else(|| investigator.as_it_is(&reduced()));
                    self.note_traced(raw, &suspect.id, &shown)?;
                    self.record_repeat(investigator, &suspect.id, shown, &raw.scenario)?;
                    confirmed.push(Attributed {
                        raw,
                        id: suspect.id.clone(),
                        needs: suspect.trigger.needs.clone(),
                    });
                    continue;
                }
                Ruling::AnotherBug => raw.clone(),
                Ruling::AbsentOn(reference) => {
                    RawFinding { absent_on: Some(reference), ..reduced() }
                }
            };
            sequel.ruled_out.insert(suspect.id.clone());
            self.backlog().resolve(raw, [sequel]);
        }
        self.look_for_other_bugs(investigator, &confirmed)
    }

    fn settle_shrunk(
        &self,
        investigator: &mut Investigator<'_, 'a>,
        raw: &RawFinding,
        shrinker: Shrinker<'a>,
    ) -> Result<()> {
        // The record may go by another of the rules that are broken at the same place.
        let resembles_a_record = || {
            let views =
                raw.evidence.judged.violations().filter(|other| other.is_alongside(&raw.violation));
            let mut suspects = views.flat_map(|one| self.suspects_of(raw, one));
            let features = shrinker.best.features();
            suspects.any(|one| one.trigger.is_in(&features))
        };
        if shrinker.was_hurried && (resembles_a_record() || !shrinker.has_reproduced) {
            // Half shrunk, it can be neither told from that bug nor given up.
            self.backlog().resolve(raw, []);
            return self.leave_unsettled(raw);
        }
        investigator.absent_on = shrinker.absent_on;
        let found = investigator.confirm(raw, shrinker)?;
        self.conclude(investigator, raw, found)
    }

    /// `found` is `None` if the violation did not reproduce.
    fn conclude(
        &self,
        investigator: &mut Investigator<'_, 'a>,
        raw: &RawFinding,
        found: Option<Finding>,
    ) -> Result<()> {
        let lacked = match &found {
            Some(found) => investigator.is_lacked_by_baseline(&found.scenario, &found.violation)?,
            None => None,
        };
        let finding = match lacked {
            Some(true) => found,
            None if raw.is_proof => found.or_else(|| Some(investigator.as_it_is(raw))),
            None => {
                self.listener.notify(Event::Loose(
                    Loose::Unconfirmed,
                    self.subjects[raw.pair.subject].identity(),
                    &raw.scenario,
                    &raw.violation,
                ))?;
                None
            }
            Some(false) => None,
        };
        let Some(finding) = finding else {
            self.backlog().resolve(raw, []);
            return Ok(());
        };
        // Cut short, a known bug keeps features that it does not need, and so looks new.
        let may_be_known = || {
            self.subjects[raw.pair.subject].baseline.is_none()
                && !raw.is_proof
                && self.suspects(raw).iter().any(|one| one.status != Some(Status::New))
        };
        if self.is_time_up() && may_be_known() && self.identify(investigator, &finding)?.is_none() {
            self.backlog().resolve(raw, []);
            return self.leave_unsettled(raw);
        }
        let (needs, is_renamed) =
            (finding.fingerprint().features, !finding.violation.is_akin_to(&raw.violation));
        let id = self.record(investigator, finding.clone())?;
        self.note_traced(raw, &id, &finding)?;
        if is_renamed {
            locked(&self.memory.observations)
                .consequences
                .push((id.clone(), raw.violation.clone()));
        }
        self.look_for_other_bugs(investigator, &[Attributed { raw, id, needs }])
    }

    /// Ends the work on violations whose causes are known. If a scenario still fails without a part
    /// of its cause's trigger, it holds another bug.
    fn look_for_other_bugs(
        &self,
        investigator: &mut Investigator<'_, 'a>,
        settled: &[Attributed<'_>],
    ) -> Result<()> {
        let (pair, subject) = (investigator.pair, &self.subjects[investigator.pair.subject]);
        let oracles: Vec<Vec<_>> = settled
            .iter()
            .map(|one| one.raw.oracles().map(oracle::named).collect())
            .try_collect()?;
        let mut reduced = Vec::new();
        for (at, Attributed { raw, needs, .. }) in settled.iter().enumerate() {
            let own = raw.evidence.judged.violations().filter(|found| raw.covers(found));
            let last = own.map(|found| found.step).max().unwrap_or(raw.violation.step);
            let whole = &subject.target.shrinking().cut(&raw.evidence.scenario, last);
            let has_trigger = needs.iter().any(|one| one.can_be_trigger());
            let used = whole.features();
            for needed in needs.iter().filter(|one| one.can_be_trigger() || !has_trigger) {
                let unwanted: Features =
                    used.iter().copied().filter(|one: &Feature| one.serves_as(*needed)).collect();
                let rest =
                    subject.target.shrinking().without(whole, &unwanted).filter(|rest| {
                        !unwanted.is_empty() && rest.features().is_disjoint(&unwanted)
                    });
                reduced.extend(rest.map(|rest| (at, rest)));
            }
        }
        let reduced = reduced.into_iter().unique().collect_vec();
        let trials = reduced
            .iter()
            .map(|(at, scenario)| Trial { scenario, oracles: &oracles[*at] })
            .collect_vec();
        let mut sequels: Vec<Vec<RawFinding>> = vec![Vec::new(); settled.len()];
        for (((at, _), trial), mut judged) in reduced
            .iter()
            .zip(&trials)
            .zip(investigator.executor.judge_at(pair, &trials, Tuning::Fast)?)
        {
            if judged.was_given_up {
                judged = investigator.executor.judge_alone(pair, *trial)?;
            }
            let raw = settled[*at].raw;
            judged.retain(|found| {
                raw.covers(found) && !sequels[*at].iter().any(|one| found.is_like(&one.violation))
            });
            sequels[*at].extend(self.raws_in(pair.subject, trial.scenario, judged));
        }
        for (at, sequel) in self.lacked_by_release(investigator, settled)? {
            sequels[at].push(sequel);
        }
        settled
            .iter()
            .zip(sequels)
            .for_each(|(one, sequels)| self.backlog().resolve(one.raw, sequels));
        Ok(())
    }

    /// A local build's violation that the nearest release lacks is none of that release's bugs,
    /// even if shrinking has led to one. Returns each such with its index, to be shrunk again.
    fn lacked_by_release(
        &self,
        investigator: &mut Investigator<'_, 'a>,
        settled: &[Attributed<'_>],
    ) -> Result<Vec<(usize, RawFinding)>> {
        let subject = investigator.pair.subject;
        let Some(nearest) = self.nearest_release(subject) else { return Ok(Vec::new()) };
        let release = self.references(subject)[nearest];
        let is_of_release = |id: &str| {
            self.store()
                .get(id)
                .is_ok_and(|record| record.standing(release.identity()).status != Status::New)
        };
        let open = settled.iter().enumerate().filter(|(_, Attributed { raw, id, .. })| {
            raw.absent_on.is_none() && raw.pair.peer.is_none() && is_of_release(id)
        });
        let open = open.map(|(at, one)| (at, one.raw)).collect_vec();
        let cases = open.iter().map(|(_, raw)| (&raw.scenario, &raw.violation)).collect_vec();
        let (executor, mut lacked) = (investigator.executor.of(release), Vec::new());
        for (((at, raw), case), shows) in open.iter().zip(&cases).zip(executor.shows(&cases)?) {
            if shows == Some(false) && executor.ever_shows(*case)? == Some(false) {
                lacked
                    .push((*at, RawFinding { absent_on: Some(nearest), ..RawFinding::clone(raw) }));
            }
        }
        Ok(lacked)
    }

    pub(super) fn raws_in(
        &self,
        subject: usize,
        scenario: &Scenario,
        judged: Judged,
    ) -> Vec<RawFinding> {
        RawFinding::all_in(
            self.subjects,
            subject,
            Evidence { scenario: scenario.clone(), judged, pack_mates: Default::default() },
        )
    }

    /// A panic is evidence wherever it happens, even in a twin or in a shrink candidate. Returns
    /// one for each kind that the subjects have had since the last call.
    pub(super) fn stray_panics(&self) -> Vec<RawFinding> {
        let is_checked = self.oracles.iter().any(|oracle| oracle.about().name == oracle::CRASH);
        let panics =
            self.subjects.iter().enumerate().filter(|_| is_checked).flat_map(|(at, subject)| {
                subject.take_panics().into_iter().flat_map(move |(scenario, trace)| {
                    self.raws_in(
                        at,
                        &scenario,
                        Judged::for_crashes(&scenario, trace, subject.traits()),
                    )
                })
            });
        panics.filter(|raw| raw.is_proof).collect()
    }

    /// Settles all that is in the backlog, on this thread.
    pub(super) fn settle_all(&self, executor: &mut Executor<'a>) -> Result<()> {
        loop {
            let Some(work) = self.backlog().take(|raw| self.likeness(raw), false) else {
                return Ok(());
            };
            self.settle(executor, work)?;
        }
    }

    /// Reports whatever is still in the backlog, without another engine call.
    pub(super) fn leave_all_unsettled(&self) -> Result<()> {
        let left = self.backlog().take_all();
        left.iter().try_for_each(|raw| self.leave_unsettled(raw))
    }

    fn leave_unsettled(&self, raw: &RawFinding) -> Result<()> {
        let (pair, subject) = (raw.pair, self.subjects[raw.pair.subject].identity());
        // A panic or a leak needs no more runs to be a finding, unless a record or a baseline could have it.
        // On a real provider, a slow type may leave no time for another run.
        let stands_as_seen = raw.violation.is_self_evident() || raw.packing.is_isolated;
        if stands_as_seen
            && self.subjects[pair.subject].baseline.is_none()
            && !self
                .suspects(raw)
                .iter()
                .any(|one| one.trigger.is_in(&raw.features) || one.status == Some(Status::New))
        {
            let executor = &mut Executor::new(self.subjects);
            let investigator = &mut self.investigator(executor, SubjectPair::of(pair.subject));
            let finding = investigator.as_it_is(raw);
            return self.record_unshrunk(raw, finding);
        }
        self.listener.notify(Event::Loose(Loose::Unsettled, subject, &raw.scenario, &raw.violation))
    }
}
