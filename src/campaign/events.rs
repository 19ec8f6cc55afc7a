//! The progress events that a campaign sends to its listener. They do not affect the search.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{BehaviourChange, Outcomes};
use crate::engine::Identity;
use crate::error::Result;
use crate::finding::folder::Contents;
use crate::finding::{Finding, Replayed, Standing};
use crate::oracle::Violation;
use crate::scenario::{Features, Scenario};
use crate::target::{Reach, Subject};

pub(crate) enum Event<'a> {
    /// Scenarios have been judged. `outcomes` has an entry for each of them.
    Checked {
        subjects: &'a [Subject],
        scenarios: &'a [Scenario],
        outcomes: &'a [Outcomes],
    },
    /// A pack has been compared with the baseline. Each scenario is given by its features, and
    /// whether both sides stored the same to its end.
    Compared {
        scenarios: &'a [(Features, bool)],
        is_cached: bool,
    },
    /// A difference from the baseline has been shrunk. Its id may be that of an earlier one.
    Changed(&'a BehaviourChange<'a>),
    /// Further differences look like the changes with these ids, and this many still wait.
    Differences {
        repeats: &'a [&'a str],
        unexamined: usize,
    },
    /// How much of each of a real provider's resource types has been reached so far.
    Reached(BTreeMap<String, Reach>),
    /// One job has spent `time` checking new scenarios (`is_searching`), or else shrinking
    /// violations or replaying regressions.
    Spent {
        time: Duration,
        is_searching: bool,
    },
    /// A real provider's violation has been seen for the first time, and waits to be shrunk.
    Sighted(&'a Scenario, &'a Violation),
    /// This many violations are not settled yet.
    Backlog(usize),
    /// This many violations through the bridge have turned out to be the SDK's.
    OfSdk(u64),
    /// A violation in this scenario was let pass as a repeat of the triaged finding with this id.
    Waived(&'a str, &'a Scenario),
    /// A violation on this subject is neither a finding nor explained.
    Loose(Loose, &'a Identity, &'a Scenario, &'a Violation),
    /// A new finding is another form of the finding `of`.
    Variant {
        of: &'a str,
        id: &'a str,
        finding: &'a Finding,
        files: &'a Contents,
    },
    /// The finding `id` has turned out to be another form of the finding `into`.
    Grouped {
        id: &'a str,
        into: &'a str,
    },
    /// A finding has occurred, perhaps not for the first time. `is_replay` is true if it came from
    /// replaying its stored scenario.
    Seen {
        standing: &'a Standing,
        finding: &'a Finding,
        is_replay: bool,
    },
    /// A finding's files are ready. Sent once for each id, after its first `Seen`.
    WrittenUp {
        id: &'a str,
        finding: &'a Finding,
        files: &'a Contents,
    },
    Replayed(&'a Replayed),
}

pub(crate) trait Listener: Sync {
    /// An error ends the campaign.
    fn notify(&self, event: Event<'_>) -> Result<()>;

    /// Whether a finding so far fails the run.
    fn has_failure(&self) -> bool;
}

/// Why a violation is neither a finding nor explained.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Loose {
    /// The run ended first. That makes it inconclusive.
    Unsettled,
    /// It never showed again.
    Unconfirmed,
}
