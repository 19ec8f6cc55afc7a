//! Tests, on the engines, whether a failure is a bug that is on record.
//!
//! A fingerprint only proposes that. The bug's own scenario, its witness, must still fail on this
//! binary, and the failure must show on the same other subjects as the witness does.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::Campaign;
use super::backlog::Likeness;
use super::executor::{Executor, SubjectPair, Trial};
use super::investigate::Investigator;
use super::raw_finding::RawFinding;
use crate::error::Result;
use crate::finding::{Finding, Status, Suspect};
use crate::locked;
use crate::oracle::{self, Violation};
use crate::scenario::Scenario;
use crate::target::Subject;

/// Each costs two runs for each finding.
const MAX_REFERENCES: usize = 6;

/// The most runs that a flaky witness gets.
const MAX_WITNESS_RUNS: u32 = 20;

/// What a regression's own scenario does on a subject of this run.
#[derive(Clone)]
pub(super) enum WitnessRun {
    Fails(Arc<Finding>),
    Passes,
    /// The subject lacks a feature or a type of it, so only the record can tell.
    CannotRun,
}

impl WitnessRun {
    pub(super) fn of(shown: Option<&Finding>) -> Self {
        shown.map_or(Self::Passes, |finding| Self::Fails(finding.clone().into()))
    }

    pub(super) fn finding(self) -> Option<Finding> {
        match self {
            Self::Fails(finding) => Some(Arc::unwrap_or_clone(finding)),
            Self::Passes | Self::CannotRun => None,
        }
    }
}

/// What this run has found out about the bugs on record, by id.
#[derive(Default)]
pub(super) struct Observations {
    witnesses: HashMap<(String, SubjectPair), WitnessRun>,
    /// Whether a witness fails on a reference subject, by that subject's name.
    elsewhere: HashMap<(String, String), Option<bool>>,
    /// Violations that shrinking has traced to a bug with another symptom.
    pub consequences: Vec<(String, Violation)>,
}

/// A failure, and the regression that it is taken for.
pub(super) struct Claim<'c> {
    pub id: &'c str,
    pub scenario: &'c Scenario,
    pub violation: &'c Violation,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ruling {
    SameBug,
    AnotherBug,
    /// Another bug, since it passes on this reference subject, where the witness fails.
    AbsentOn(usize),
}

/// The regression that a finding belongs to.
pub(super) enum Identified {
    Repeat(Suspect),
    /// Another form of these findings, which nobody has triaged, and so they are one.
    VariantOf(Vec<String>),
}

impl<'a> Campaign<'a> {
    /// The bugs of the subject that `raw` may be, whatever its features.
    pub(super) fn suspects(&self, raw: &RawFinding) -> Vec<Suspect> {
        self.suspects_of(raw, &raw.violation)
    }

    /// The same for any violation of its scenario.
    pub(super) fn suspects_of(&self, raw: &RawFinding, violation: &Violation) -> Vec<Suspect> {
        let observed = locked(&self.memory.observations);
        let has_caused = |id: &str| {
            observed
                .consequences
                .iter()
                .any(|(cause, other)| cause == id && other.repeats(violation))
        };
        let mut all = self.store().suspects(
            violation,
            self.subjects[raw.pair.subject].identity(),
            has_caused,
        );
        // Shrinking drops what the baseline does too, so it cannot end at a bug that both have.
        if let Some(baseline) = &self.subjects[raw.pair.subject].baseline {
            let store = self.store();
            all.retain(|one| {
                !store.get(&one.id).is_ok_and(|it| it.is_known_on(baseline.identity()))
            });
        }
        all.retain(|one| {
            let passes = matches!(
                observed.witnesses.get(&(one.id.clone(), raw.pair)),
                Some(WitnessRun::Passes)
            );
            one.is_on_record_as_failing() && !passes && !raw.ruled_out.contains(&one.id)
        });
        all
    }

    pub(super) fn likeness(&self, raw: &RawFinding) -> Likeness {
        let suspects = self.suspects(raw);
        let likely = suspects.iter().filter(|one| one.trigger.is_in(&raw.features));
        let has_shown = |one: &Suspect| {
            locked(&self.memory.observations).witnesses.contains_key(&(one.id.clone(), raw.pair))
        };
        match likely.map(|one| raw.screened_for.contains(&one.id)).min() {
            // Shrinking may still lead to that trigger, as it turns a destroy into a removal.
            None if suspects.iter().any(has_shown) => Likeness::Screened,
            None => Likeness::Unknown,
            Some(false) if !self.shrinks_repeats => Likeness::Unscreened,
            Some(_) => Likeness::Screened,
        }
    }

    /// The subjects that tell one bug of `subject` from another: its engine's releases, then the
    /// run's other subjects. With a baseline there is no need, since every finding passes on that.
    pub(super) fn references(&self, subject: usize) -> Vec<&'a Subject> {
        let own = &self.subjects[subject];
        let releases =
            self.releases.iter().filter(|release| release.identity().is_release_of(own.identity()));
        let others = self.subjects.iter().filter(|other| other.identity() != own.identity());
        releases.chain(others).filter(|_| own.baseline.is_none()).collect()
    }

    /// For a local build, the reference that is the release nearest to it.
    pub(super) fn nearest_release(&self, subject: usize) -> Option<usize> {
        let own = self.subjects[subject].identity();
        let references = self.references(subject).into_iter().map(Subject::identity).enumerate();
        let releases = references
            .filter(|(_, other)| own.local_build && other.is_release_of(own))
            .collect_vec();
        let nearest = own.nearest(releases.iter().map(|(_, release)| &release.version))?;
        releases.iter().find(|(_, release)| release.version == *nearest).map(|(at, _)| *at)
    }

    pub(super) fn note_witness(&self, id: &str, pair: SubjectPair, run: WitnessRun) {
        locked(&self.memory.observations).witnesses.insert((id.to_owned(), pair), run);
    }

    /// Runs a regression's own scenario on the subject, once in a run.
    pub(super) fn witness(
        &self,
        investigator: &mut Investigator<'_, 'a>,
        id: &str,
    ) -> Result<WitnessRun> {
        let key = (id.to_owned(), investigator.pair);
        if let Some(known) = locked(&self.memory.observations).witnesses.get(&key) {
            return Ok(known.clone());
        }
        let (record, scenario) = self.store().witness(id)?;
        // A disagreement shows without its peer too, as a wrong decision or value.
        let lacks_peer = record.peer.is_some() && investigator.pair.peer.is_none();
        let is_it = |found: &Violation| {
            record.is_shown_by(found)
                || (lacks_peer
                    && !found.is_pervasive
                    && record.fingerprints.iter().any(|own| own.symptom.is_akin_to(&found.code)))
        };
        let (trial, attempts) = (
            Trial { scenario: &scenario, oracles: oracle::all() },
            record.attempts().clamp(2, MAX_WITNESS_RUNS),
        );
        let run =
            match investigator.executor.until_shown(investigator.pair, trial, attempts, is_it)? {
                None => WitnessRun::CannotRun,
                Some(judged) => {
                    match judged.ranked().into_iter().find(|found| is_it(found)).cloned() {
                        Some(found)
                            if investigator.is_lacked_by_baseline(&scenario, &found)?
                                == Some(true) =>
                        {
                            let finding = investigator.finding(scenario, judged, found);
                            WitnessRun::Fails(
                                Finding { reproduces: record.reproduces, ..finding }.into(),
                            )
                        }
                        _ => WitnessRun::Passes,
                    }
                }
            };
        self.note_witness(id, investigator.pair, run.clone());
        Ok(run)
    }

    /// Whether a witness fails on a reference subject. Unless it `may_run`, only if that is known.
    fn witness_fails_on(
        &self,
        executor: &mut Executor<'a>,
        id: &str,
        witness: &Finding,
        reference: &'a Subject,
        may_run: bool,
    ) -> Result<Option<bool>> {
        if let Some(status) = self.store().get(id)?.status_of_release(reference.identity()) {
            return Ok(Some(status != Status::Fixed));
        }
        let key = (id.to_owned(), reference.identity().to_string());
        let known = locked(&self.memory.observations).elsewhere.get(&key).copied();
        if known.is_some() || !may_run {
            return Ok(known.flatten());
        }
        let (executor, case) = (executor.of(reference), (&witness.scenario, &witness.violation));
        let fails = match witness.reproduces.is_certain() {
            true => executor.shows(&[case])?[0],
            false => executor.ever_shows(case)?,
        };
        locked(&self.memory.observations).elsewhere.insert(key, fails);
        Ok(fails)
    }

    /// Rules on each claim. Unless it `is_thorough`, only the nearest release of a local build,
    /// one subject that is known to have the bug and one that is known to lack it are tried.
    pub(super) fn rule_on(
        &self,
        investigator: &mut Investigator<'_, 'a>,
        claims: &[Claim<'_>],
        is_thorough: bool,
    ) -> Result<Vec<Ruling>> {
        let subject = investigator.pair.subject;
        let (references, nearest) = (self.references(subject), self.nearest_release(subject));
        let (mut rulings, mut expectations) = (vec![Ruling::SameBug; claims.len()], Vec::new());
        for (at, Claim { id, scenario, violation }) in claims.iter().enumerate() {
            let witness = match self.witness(investigator, id)? {
                WitnessRun::Fails(witness)
                    if !violation.is_like(&witness.violation)
                        || witness.violation.repeats(violation) =>
                {
                    witness
                }
                WitnessRun::CannotRun
                    if self.store().get(id)?.is_known_on(self.subjects[subject].identity()) =>
                {
                    continue;
                }
                _ => {
                    rulings[at] = Ruling::AnotherBug;
                    continue;
                }
            };
            if witness.scenario == **scenario
                || violation.peer.is_some()
                || violation.is_pervasive
                || violation.code.at.is_some()
            {
                continue;
            }
            let mut tried = Vec::new();
            for (place, reference) in references.iter().enumerate().rev() {
                let is_nearest = nearest == Some(place);
                let is_tested = self.subjects.iter().any(|own| std::ptr::eq(own, *reference));
                let may_run =
                    is_nearest || (is_thorough && is_tested && tried.len() < MAX_REFERENCES);
                let fails =
                    self.witness_fails_on(investigator.executor, id, &witness, reference, may_run)?;
                let has_room = |fails: &bool| match is_thorough {
                    true => tried.len() < MAX_REFERENCES,
                    false => !tried.contains(fails),
                };
                // A race may well not show on a release that has it.
                let is_telling = |fails: &bool| !fails || witness.reproduces.is_certain();
                if let Some(fails) =
                    fails.filter(|fails| is_nearest || has_room(fails) && is_telling(fails))
                {
                    tried.push(fails);
                    expectations.push((place, (at, fails, Arc::clone(&witness))));
                }
            }
        }
        for (place, expected) in
            expectations.into_iter().into_group_map().into_iter().sorted_by_key(|(place, _)| *place)
        {
            let cases = expected
                .iter()
                .map(|(at, ..)| (claims[*at].scenario, claims[*at].violation))
                .collect_vec();
            let executor = investigator.executor.of(references[place]);
            for (((at, witness_fails, witness), case), fails) in
                expected.into_iter().zip(&cases).zip(executor.shows(&cases)?)
            {
                match (witness_fails, fails) {
                    (false, Some(true)) if rulings[at] == Ruling::SameBug => {
                        rulings[at] = Ruling::AnotherBug
                    }
                    // The nearest release is the same code, so there any difference counts. What is
                    // on record for a bug need not hold for each form that was merged into it.
                    (true, Some(false))
                        if executor.ever_shows(*case)? == Some(false)
                            && (nearest == Some(place) || !executor.may_mask(*case)?)
                            && executor.ever_shows((&witness.scenario, &witness.violation))?
                                != Some(false) =>
                    {
                        rulings[at] = Ruling::AbsentOn(place)
                    }
                    _ => {}
                }
            }
        }
        Ok(rulings)
    }

    /// The regression that a shrunk finding belongs to, if any.
    pub(super) fn identify(
        &self,
        investigator: &mut Investigator<'_, 'a>,
        finding: &Finding,
    ) -> Result<Option<Identified>> {
        let Finding { scenario, violation, subject, .. } = finding;
        let (fingerprint, features) = (finding.fingerprint(), scenario.features());
        let suspects =
            self.store().suspects(violation, subject, |_| false).into_iter().filter(|one| {
                one.trigger.is_in(&features)
                    && one.trigger.extras(&violation.code, &fingerprint.features).is_empty()
            });
        let is_same_bug = |investigator: &mut Investigator<'_, 'a>, id: &str| -> Result<bool> {
            Ok(self.rule_on(investigator, &[Claim { id, scenario, violation }], true)?
                == [Ruling::SameBug])
        };
        let mut ruled_out = Vec::new();
        for suspect in suspects.unique_by(|one| one.id.clone()) {
            if is_same_bug(investigator, &suspect.id)? {
                return Ok(Some(Identified::Repeat(suspect)));
            }
            ruled_out.push(suspect.id);
        }
        let (untriaged, mut heads) =
            (self.store().untriaged_like(&fingerprint, subject), Vec::new());
        for id in untriaged.into_iter().filter(|id| !ruled_out.contains(id)) {
            let WitnessRun::Fails(other) = self.witness(investigator, &id)? else { continue };
            let head = self.store().get(&id)?.id.clone();
            // Only a plainer form of two findings links them. One that needs both could link any two.
            let is_plainer = fingerprint.is_within(&other.fingerprint());
            let may_link = heads
                .iter()
                .all(|(known, was_plainer)| *known != head && *was_plainer && is_plainer);
            if may_link && finding.may_be_variant_of(&other) && is_same_bug(investigator, &id)? {
                heads.push((head, is_plainer));
            }
        }
        let heads = heads.into_iter().map(|(head, _)| head).collect_vec();
        Ok((!heads.is_empty()).then_some(Identified::VariantOf(heads)))
    }
}
