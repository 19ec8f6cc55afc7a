//! Replays stored scenarios: first in one pack, then alone where the packed result is inconclusive.

use itertools::Itertools;

use super::Campaign;
use super::deduplicator::RawFinding;
use super::executor::{Attempt, Executor, Judged, Outcomes, Trial};
use super::investigate::Investigator;
use crate::error::Result;
use crate::finding::{Fingerprint, Replay, Status};
use crate::oracle::{self};
use crate::target::Subject;

/// What to do with a stored scenario that fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Treatment {
    /// Report its first violation as it is.
    AsItIs,
    /// Shrink whatever is not on record, to tell whether it is new.
    Recognise,
    Shrink,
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
                && replay.attempts == 1
                && oracle::named(record.oracle()).is_ok_and(|own| !own.about().judges_whole_calls)
        }
        Some(_) => judged.violations().any(|found| record.is_shown_by(found)),
    }
}

impl Campaign<'_> {
    /// Records what each scenario violates, and passes its index and outcomes to `note`. The first
    /// `peers` subjects are only there to compare with, and get no outcome.
    pub(crate) fn replay(
        &self,
        replays: &[&Replay],
        treatment: Treatment,
        peers: usize,
        mut note: impl FnMut(usize, Outcomes) -> Result<()>,
    ) -> Result<()> {
        let trials =
            replays.iter().map(|one| Trial { scenario: &one.scenario, oracles: self.oracles });
        let is_final = |at: usize, Attempt { outcomes, runs_alone }: &Attempt| {
            let own = self.subjects.iter().zip(outcomes).skip(peers);
            let mut own = own.filter_map(|(subject, judged)| Some((subject, judged.as_ref()?)));
            match *runs_alone {
                0 => own.all(|(subject, judged)| is_settled(replays[at], subject, judged)),
                runs => runs >= replays[at].attempts || own.any(|(_, judged)| judged.fails()),
            }
        };
        let mut executor = Executor::new(self.subjects);
        let all = executor.all_subjects();
        executor.packed_then_alone(
            &all,
            &trials.collect_vec(),
            is_final,
            |executor, at, mut attempt| {
                for (subject, judged) in attempt.outcomes.iter().enumerate().skip(peers) {
                    judged.iter().try_for_each(|judged| {
                        self.treat(executor, replays[at], subject, judged, treatment)
                    })?;
                }
                note(at, attempt.outcomes.split_off(peers))
            },
        )
    }

    fn treat(
        &self,
        executor: &mut Executor<'_>,
        replay: &Replay,
        subject: usize,
        judged: &Judged,
        treatment: Treatment,
    ) -> Result<()> {
        let scenario = &replay.scenario;
        for (rank, raw) in
            RawFinding::all_in(self.subjects, subject, scenario, judged).into_iter().enumerate()
        {
            if rank > 0 && (treatment == Treatment::AsItIs || raw.violation.is_pervasive) {
                continue;
            }
            let mut investigator = Investigator { executor, pair: raw.pair, oracles: self.oracles };
            let mut finding =
                investigator.finding(scenario.clone(), judged.clone(), raw.violation.clone());
            let standing = self.store().standing(&Fingerprint::of(&finding), &finding.subject);
            let record = replay
                .record
                .as_ref()
                .filter(|record| record.id == standing.id && standing.is_on_record());
            match (treatment, record) {
                (Treatment::Recognise, Some(record)) => {
                    finding.reproduces = record.reproduces;
                    self.record_again(&standing, &finding, false)?;
                    continue;
                }
                (Treatment::AsItIs, _) => {}
                (Treatment::Recognise, _) if standing.is_on_record() => {}
                _ => {
                    let shrunk = investigator.conclude(vec![raw])?.pop().and_then(|one| one.found);
                    finding = shrunk.map_or(finding, |(_, shrunk)| shrunk);
                }
            }
            self.record(&mut investigator, finding)?;
        }
        Ok(())
    }
}
