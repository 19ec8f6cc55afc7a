//! Packing, judging, shrinking and identifying: from subjects and a seed to findings.

mod backlog;
mod baseline;
mod baseline_cache;
pub(crate) mod bisect;
mod causes;
mod changes;
mod check;
mod choice;
mod code;
mod compact;
mod corpus;
mod events;
mod executor;
mod identify;
mod investigate;
pub(crate) mod matrix;
mod pace;
pub(crate) mod pack;
mod preflight;
pub(crate) mod provide;
mod raw_finding;
mod recheck;
mod record;
mod repeats;
mod replay;
pub(crate) mod schedule;
mod sdk;
mod search;
mod settle;
mod shrink;
#[cfg(test)]
mod waiver_witnesses;
mod write_up;

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use self::backlog::Backlog;
pub(crate) use self::baseline_cache::BaselineCache;
pub(crate) use self::changes::BehaviourChange;
use self::changes::Differences;
pub use self::check::{check, check_all, check_with};
pub(crate) use self::code::{ChangedCode, ChangedLines, CodeGuide};
pub(crate) use self::corpus::{CORPUS_FILE, Corpus};
pub(crate) use self::events::{Event, Listener, Loose};
pub(crate) use self::executor::{Executor, Judged, Outcomes, SubjectPair, Trial};
use self::identify::Observations;
use self::investigate::Investigator;
pub(crate) use self::pace::Deadline;
pub(crate) use self::preflight::preflight;
use self::repeats::Repeats;
pub(crate) use self::replay::{ReplayVerdict, Treatment};
use crate::finding::Store;
use crate::oracle::Oracle;
use crate::target::Subject;

/// Under `--time`, one job's shrinking may take this long, or a quarter of the time if that is more.
const LONGEST_SHRINK: Duration = Duration::from_secs(90);

#[derive(Debug, Clone, Copy)]
pub(crate) enum Budget {
    Time(Duration),
    Cases(u64),
}

/// What is being tested, by which rules, and where the results go.
pub(crate) struct Campaign<'a> {
    pub subjects: &'a [Subject],
    /// Subjects that run only the scenarios of findings, to attribute each to the engine, the SDK
    /// or the bridge.
    pub controls: &'a [Subject],
    /// Releases of the subjects' engines, which tell a bug on record from one that looks like it.
    pub releases: &'a [Subject],
    pub oracles: &'a [&'static dyn Oracle],
    pub store: &'a Mutex<Store>,
    /// The ids of the findings that this command has seen.
    pub seen: &'a Mutex<BTreeSet<String>>,
    pub listener: &'a dyn Listener,
    pub deadline: Option<Deadline>,
    pub baseline_cache: Option<&'a BaselineCache>,
    /// Whether to stop at the first finding that fails the run.
    pub fails_fast: bool,
    /// Whether a repeat of a bug on record is shrunk and written up like a new finding.
    pub shrinks_repeats: bool,
    pub memory: Memory,
}

/// What a campaign's jobs share. One that needs several locks takes them in this order, and the
/// store's last.
#[derive(Default)]
pub(crate) struct Memory {
    filing: Mutex<()>,
    backlog: Mutex<Backlog>,
    observations: Mutex<Observations>,
    repeats: Mutex<Repeats>,
    differences: Mutex<Differences>,
    traced: Mutex<Vec<causes::Traced>>,
    sdk_symptoms: Mutex<sdk::SdkSymptoms>,
}

impl<'a> Campaign<'a> {
    fn store(&self) -> MutexGuard<'_, Store> {
        crate::locked(self.store)
    }

    fn backlog(&self) -> MutexGuard<'_, Backlog> {
        crate::locked(&self.memory.backlog)
    }

    fn is_time_up(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline.end)
    }

    fn investigator<'e>(
        &self,
        executor: &'e mut Executor<'a>,
        pair: SubjectPair,
    ) -> Investigator<'e, 'a> {
        let hurry_at = self.deadline.map(|deadline| {
            deadline.end.min(Instant::now() + LONGEST_SHRINK.max(deadline.budget / 4))
        });
        Investigator { executor, pair, oracles: self.oracles, hurry_at, absent_on: None }
    }
}
