//! Replays stored scenarios: first in one pack, then alone where the packed result is inconclusive.

use itertools::Itertools;

use super::executor::{Attempt, Executor, Judged, Outcomes, SubjectPair, Trial};
use super::identify::WitnessRun;
use super::raw_finding::RawFinding;
use super::{Campaign, Event};
use crate::engine::Identity;
use crate::error::Result;
use crate::finding::{Finding, RECORD_FILE, Regression, Replay, Status};
use crate::oracle::{self, Oracle, Violation};
use crate::scenario::Scenario;
use crate::target::Subject;

/// What to do with a stored scenario that fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Treatment {
    /// Report one of its violations as it is.
    AsItIs,
    /// Shrink whatever is not on record, to tell whether it is new.
    Recognise,
    Shrink,
    /// Write the report of the bug on record anew.
    Rewrite,
}

/// What one run says about a stored scenario.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReplayVerdict {
    /// It fails as on record, or if it has no record, in any way.
    Fails,
    FailsOtherwise,
    /// It did not run to the end, or its own oracle did not judge it.
    Unjudged,
    Passes,
}

impl ReplayVerdict {
    pub(crate) fn of(record: Option<&Regression>, subject: &Identity, judged: &Judged) -> Self {
        // Another engine's bug may be about something that this engine does not report.
        let is_judged = |record: &Regression| {
            record.status_for(subject).is_none()
                || judged
                    .verdicts
                    .iter()
                    .any(|(oracle, verdict)| *oracle == record.oracle() && verdict.applied)
        };
        match () {
            () if judged
                .violations()
                .any(|found| record.is_none_or(|record| record.is_shown_by(found))) =>
            {
                Self::Fails
            }
            () if judged.violations().any(|found| !found.is_pervasive) => Self::FailsOtherwise,
            () if !judged.is_complete || !record.is_none_or(is_judged) => Self::Unjudged,
            () => Self::Passes,
        }
    }
}

/// Whether the packed run is conclusive: it matches the record, and the other scenarios of the pack
/// cannot have masked a failure.
fn is_settled(replay: &Replay, subject: &Subject, judged: &Judged) -> bool {
    let Some(record) = replay.record.as_ref().filter(|_| !judged.was_given_up) else {
        return false;
    };
    match record.status_on(subject.identity()) {
        None | Some(Status::Fixed) => {
            !judged.fails()
                && judged.is_complete
                && replay.attempts == 1
                && oracle::named(record.oracle()).is_ok_and(|own| !own.about().judges_whole_calls)
        }
        Some(_) => judged.violations().any(|found| record.is_shown_by(found)),
    }
}

impl<'a> Campaign<'a> {
    /// Records what each scenario violates, and passes its index and outcomes to `note`. The first
    /// `peers` subjects are only there to compare with, and get no outcome.
    pub(crate) fn replay(
        &self,
        replays: &[&Replay],
        treatment: Treatment,
        peers: usize,
        note: impl FnMut(usize, Outcomes) -> Result<()>,
    ) -> Result<()> {
        self.replay_all(replays, treatment, peers, note).and(self.leave_all_unsettled())
    }

    fn replay_all(
        &self,
        replays: &[&Replay],
        treatment: Treatment,
        peers: usize,
        mut note: impl FnMut(usize, Outcomes) -> Result<()>,
    ) -> Result<()> {
        let oracles = replays.iter().map(|one| self.oracles_for(one)).collect_vec();
        let trials = replays
            .iter()
            .zip(&oracles)
            .map(|(one, oracles)| Trial { scenario: &one.scenario, oracles })
            .collect_vec();
        let is_final = |at: usize, Attempt { outcomes, runs_alone }: &Attempt| {
            let own = self.subjects.iter().zip(outcomes).skip(peers);
            let mut own = own.filter_map(|(subject, judged)| Some((subject, judged.as_ref()?)));
            match *runs_alone {
                0 => own.all(|(subject, judged)| is_settled(replays[at], subject, judged)),
                runs => {
                    runs >= replays[at].attempts
                        || own.any(|(subject, judged)| {
                            ReplayVerdict::of(
                                replays[at].record.as_ref(),
                                subject.identity(),
                                judged,
                            ) == ReplayVerdict::Fails
                        })
                }
            }
        };
        let (mut executor, mut reported) = (Executor::new(self.subjects), Vec::<Violation>::new());
        let all = executor.all_subjects();
        executor.packed_then_alone(&all, &trials, is_final, |executor, at, mut attempt| {
            // A hang that is on record has been confirmed before.
            let is_on_record = |judged: &Judged| {
                replays[at].record.as_ref().is_some_and(|record| {
                    judged
                        .violations()
                        .any(|found| found.is_suspected_hang() && record.is_shown_by(found))
                })
            };
            if !attempt.outcomes.iter().flatten().any(is_on_record) {
                attempt.outcomes = executor.confirming_hangs(&all, trials[at], attempt.outcomes)?;
            }
            for (subject, judged) in attempt
                .outcomes
                .iter()
                .enumerate()
                .skip(peers)
                .filter_map(|(subject, own)| Some((subject, own.as_ref()?)))
            {
                reported
                    .extend(judged.violations().filter(|found| found.is_self_evident()).cloned());
                self.treat(executor, replays[at], subject, judged, treatment)?;
            }
            note(at, attempt.outcomes.split_off(peers))
        })?;
        self.settle_all(&mut executor)?;
        let is_news = |raw: &RawFinding| {
            raw.pair.subject >= peers && !reported.iter().any(|other| other.is_like(&raw.violation))
        };
        for raw in self.stray_panics().into_iter().filter(is_news) {
            match treatment {
                Treatment::AsItIs => self.record_as_it_is(&mut executor, &raw)?,
                _ => self.backlog().waiting.push(raw),
            }
        }
        self.settle_all(&mut executor)
    }

    /// A regression is always judged by its own oracle, whichever others are asked for.
    fn oracles_for(&self, replay: &Replay) -> Vec<&'static dyn Oracle> {
        let own = replay.record.as_ref().and_then(|record| oracle::named(record.oracle()).ok());
        self.oracles.iter().copied().chain(own).unique_by(|oracle| oracle.about().name).collect()
    }

    fn treat(
        &self,
        executor: &mut Executor<'a>,
        replay: &Replay,
        subject: usize,
        judged: &Judged,
        treatment: Treatment,
    ) -> Result<()> {
        let scenario = &replay.scenario;
        let own = replay
            .record
            .as_ref()
            .and_then(|record| judged.ranked().into_iter().find(|found| record.is_shown_by(found)));
        if treatment == Treatment::AsItIs {
            let mut judged = judged.clone();
            own.into_iter().for_each(|own| {
                judged.retain(|found| found.is_akin_to(own) || found.step == own.step)
            });
            let first = self.raws_in(subject, scenario, judged).into_iter().next();
            return first.iter().try_for_each(|raw| self.record_as_it_is(executor, raw));
        }
        // A record counts only with the very scenario that the store has for it.
        let is_stored = |record: &&Regression| {
            self.store()
                .witness(&record.id)
                .is_ok_and(|(stored, witness)| stored.id == record.id && witness == *scenario)
        };
        let record = replay
            .record
            .as_ref()
            .filter(|record| treatment != Treatment::Shrink && is_stored(record));
        if treatment != Treatment::Rewrite {
            self.queue_other_violations(subject, record, scenario, judged);
        }
        let Some((record, own)) = record.zip(own) else { return Ok(()) };
        let pair = SubjectPair { subject, peer: own.peer };
        let finding = self.investigator(executor, pair).finding(
            scenario.clone(),
            judged.clone(),
            own.clone(),
        );
        let finding = Finding { reproduces: record.reproduces, ..finding };
        self.note_witness(&record.id, pair, WitnessRun::of(Some(&finding)));
        let standing = self.standing(&record.id, &finding)?;
        let is_first = self.see(&standing, &finding, false)?;
        if treatment != Treatment::Rewrite {
            return if is_first { self.publish_stored(&standing, &finding) } else { Ok(()) };
        }
        let (id, investigator) = (&record.id, &mut self.investigator(executor, pair));
        let mut files = self.files_in_full(investigator, id, &finding)?;
        files.insert(RECORD_FILE, self.store().record(id)?.to_json().into());
        if *id == standing.id {
            return self.announce(&standing, &finding, &files);
        }
        // A merged record has a folder of its own, and no row in the report.
        let variant = Event::Variant { of: &standing.id, id, finding: &finding, files: &files };
        self.listener.notify(variant)
    }

    fn record_as_it_is(&self, executor: &mut Executor<'a>, raw: &RawFinding) -> Result<()> {
        let investigator = &mut self.investigator(executor, raw.pair);
        let finding = investigator.as_it_is(raw);
        let same = self.store().with_fingerprint_of(&finding);
        let id = same.map_or_else(|| self.remember(raw.pair, &finding, None), Ok)?;
        self.write_up(investigator, &self.standing(&id, &finding)?, finding)
    }

    /// Queues the violations of a stored scenario that its record does not account for.
    pub(super) fn queue_other_violations(
        &self,
        subject: usize,
        record: Option<&Regression>,
        scenario: &Scenario,
        judged: &Judged,
    ) {
        let is_own = |found: &Violation| record.is_some_and(|record| record.is_shown_by(found));
        let (is_shown, mut raws) =
            (judged.violations().any(is_own), self.raws_in(subject, scenario, judged.clone()));
        let has_others = raws.iter().any(|raw| !raw.violation.is_pervasive);
        raws.retain(|RawFinding { violation, .. }| {
            let is_side_effect =
                (is_shown && violation.is_consequence) || (has_others && violation.is_pervasive);
            !is_own(violation) && !is_side_effect
        });
        // Whoever names a scenario wants to hear of its failure, however rare.
        raws.iter_mut().for_each(|raw| raw.is_proof |= record.is_none());
        self.backlog().waiting.extend(raws);
    }
}
