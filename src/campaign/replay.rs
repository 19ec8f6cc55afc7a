//! Runs stored scenarios again: together where that settles it, and alone where it does not.

use itertools::Itertools;

use super::Campaign;
use super::deduplicator::RawFinding;
use super::executor::{Executor, Judged, Trial};
use super::investigate::Investigator;
use crate::engine::Tuning;
use crate::error::Result;
use crate::finding::{Fingerprint, Replay, Status};
use crate::oracle::{self, Oracle};
use crate::target::Subject;

/// What came of one scenario on each subject that can express it.
pub(crate) type Outcomes = Vec<Option<Judged>>;

/// What to make of a stored scenario that fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Treatment {
    /// Report its first violation as it is.
    AsItIs,
    /// Shrink whatever is not on record, to tell whether it is new.
    Recognise,
    Shrink,
}

/// Alone, until `fails` holds or it has had its attempts.
pub(crate) fn replay_alone(
    replay: &Replay,
    executor: &mut Executor<'_>,
    oracles: &[&dyn Oracle],
    fails: impl Fn(&[Option<Judged>]) -> bool,
) -> Result<Outcomes> {
    let mut outcomes = Vec::new();
    for _ in 0..replay.attempts.max(1) {
        let rows =
            executor.judge(&[Trial { scenario: &replay.scenario, oracles }], Tuning::Plain)?;
        outcomes = rows.into_iter().flatten().collect();
        if fails(&outcomes) {
            break;
        }
    }
    Ok(outcomes)
}

/// Whether a pack showed just what is on record, where company cannot have hidden more.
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
    /// Records what each scenario violates, and tells `note` what came of it. The first `peers`
    /// subjects are only there to compare with, and get no outcome.
    pub(crate) fn replay(
        &self,
        replays: &[&Replay],
        treatment: Treatment,
        peers: usize,
        mut note: impl FnMut(usize, Outcomes) -> Result<()>,
    ) -> Result<()> {
        let (mut executor, may_pack) = (Executor::new(self.subjects), replays.len() > 1);
        let trials =
            replays.iter().map(|one| Trial { scenario: &one.scenario, oracles: self.oracles });
        let mut packed =
            executor.judge(&trials.filter(|_| may_pack).collect_vec(), Tuning::Fast)?;
        for (at, replay) in replays.iter().enumerate() {
            let mut outcomes: Outcomes =
                packed.iter_mut().map(|row| row.get_mut(at)?.take()).collect();
            let mut own = self.subjects.iter().zip(&outcomes).skip(peers);
            if !may_pack
                || !own.all(|(subject, one)| {
                    one.iter().all(|judged| is_settled(replay, subject, judged))
                })
            {
                let fails =
                    |all: &[Option<Judged>]| all[peers..].iter().flatten().any(Judged::fails);
                outcomes = replay_alone(replay, &mut executor, self.oracles, fails)?;
            }
            for (subject, judged) in outcomes.iter().enumerate().skip(peers) {
                judged.iter().try_for_each(|judged| {
                    self.treat(&mut executor, replay, subject, judged, treatment)
                })?;
            }
            note(at, outcomes.split_off(peers))?;
        }
        Ok(())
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
        for (rank, raw) in RawFinding::all_in(subject, scenario, judged, &Default::default())
            .into_iter()
            .enumerate()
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
