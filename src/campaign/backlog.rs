//! The violations that are not settled yet, and which of them to take next. One leaves the backlog
//! only by being settled, or by being reported as unsettled.

use std::time::Duration;

use itertools::Itertools;

use super::raw_finding::RawFinding;
use crate::oracle::{self, Violation};

/// Probable repeats are screened together, to share engine calls, once there are this many or one
/// has waited for `MAX_WAIT`.
const SCREENING_SIZE: usize = 24;
const MAX_WAIT: Duration = Duration::from_secs(30);

/// Fewer failures share a call, since each makes the other scenarios run again.
const FRAGILE_SCREENING_SIZE: usize = 6;

/// How a violation compares with the bugs on record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Likeness {
    /// It has the symptom and the trigger of none.
    Unknown,
    /// It has those of one, and a quick test may show that it is a repeat.
    Unscreened,
    /// The quick test was not enough, or it has only the symptom of a bug that this run has shown.
    Screened,
}

/// Violations of one subject, to be settled together.
pub(super) struct Work {
    pub raws: Vec<RawFinding>,
    /// Only the quick test is wanted.
    pub is_screening: bool,
}

#[derive(Default)]
pub(super) struct Backlog {
    pub waiting: Vec<RawFinding>,
    /// Those that a job has taken, and whether it is only screening them.
    claimed: Vec<(RawFinding, bool)>,
}

impl Backlog {
    pub(super) fn len(&self) -> usize {
        self.waiting.len() + self.claimed.len()
    }

    /// Adds `raw` and returns true, unless one that `is_alike` is there. If that is still waiting,
    /// the cheaper of the two stays.
    pub(super) fn add_unless(
        &mut self,
        raw: RawFinding,
        is_alike: impl Fn(&RawFinding, &RawFinding) -> bool,
    ) -> bool {
        if self.claimed.iter().any(|(other, _)| is_alike(other, &raw)) {
            return false;
        }
        let cost = |one: &RawFinding| (one.slowness, one.bulk);
        match self.waiting.iter_mut().find(|other| is_alike(other, &raw)) {
            Some(other) if cost(&raw) < cost(other) && is_alike(&raw, other) => *other = raw,
            Some(_) => {}
            None => {
                self.waiting.push(raw);
                return true;
            }
        }
        false
    }

    /// Takes the gravest violation that is ready, with others that can share its calls. If no more
    /// violations are coming, none waits for company.
    pub(super) fn take(
        &mut self,
        likeness: impl Fn(&RawFinding) -> Likeness,
        expects_more: bool,
    ) -> Option<Work> {
        let urgency = |(raw, likeness): &(RawFinding, Likeness)| {
            let Violation { oracle, is_consequence, is_grave, is_pervasive, severity, .. } =
                raw.violation;
            let gravity = (severity, is_pervasive, !(is_grave || raw.violation.is_self_evident()));
            (
                gravity,
                *likeness != Likeness::Unknown,
                is_consequence,
                raw.is_fragile(),
                oracle::specificity(oracle),
                raw.bulk,
            )
        };
        let sorted = self
            .waiting
            .drain(..)
            .map(|raw| {
                let likeness = likeness(&raw);
                (raw, likeness)
            })
            .sorted_by_key(urgency)
            .collect_vec();
        let unscreened = sorted
            .iter()
            .filter(|(_, likeness)| *likeness == Likeness::Unscreened)
            .map(|(raw, _)| raw)
            .collect_vec();
        let may_screen = !expects_more
            || unscreened.len() >= SCREENING_SIZE
            || unscreened.iter().any(|raw| raw.seen_at.elapsed() > MAX_WAIT);
        let mut work: Option<Work> = None;
        for (raw, likeness) in sorted {
            let is_screening = likeness == Likeness::Unscreened;
            // It will probably turn out to repeat the one like it that is being shrunk.
            let must_wait = likeness == Likeness::Unknown
                && self.claimed.iter().any(|(other, is_quick)| !is_quick && other.is_like(&raw));
            let room = match is_screening {
                true if raw.is_fragile() => FRAGILE_SCREENING_SIZE,
                true => 2 * SCREENING_SIZE,
                // These mostly stop after a round or two, as repeats.
                false if likeness == Likeness::Screened => 2 * raw.packing.violations,
                false if raw.is_slight() => 3 * raw.packing.violations,
                false => raw.packing.violations,
            };
            let fits = work.as_ref().is_none_or(|work| {
                let first = &work.raws[0];
                (first.pair, first.is_fragile(), first.slowness, work.is_screening)
                    == (raw.pair, raw.is_fragile(), raw.slowness, is_screening)
                    && work.raws.len() < room
            });
            if fits && !must_wait && (may_screen || !is_screening) {
                self.claimed.push((raw.clone(), is_screening));
                work.get_or_insert(Work { raws: Vec::new(), is_screening }).raws.push(raw);
            } else {
                self.waiting.push(raw);
            }
        }
        work
    }

    /// Ends the work on `raw`. `sequels` are what is still to be settled of it.
    pub(super) fn resolve(
        &mut self,
        raw: &RawFinding,
        sequels: impl IntoIterator<Item = RawFinding>,
    ) {
        self.claimed.retain(|(other, _)| other.serial != raw.serial);
        self.waiting.extend(sequels);
    }

    pub(super) fn take_all(&mut self) -> Vec<RawFinding> {
        self.claimed.drain(..).map(|(raw, _)| raw).chain(self.waiting.drain(..)).collect()
    }
}
