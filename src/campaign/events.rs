//! The progress events that a campaign sends to its listener. They do not affect the search.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Outcomes;
use crate::error::Result;
use crate::finding::folder::Contents;
use crate::finding::{Finding, Replayed, Standing};
use crate::oracle::Violation;
use crate::scenario::Scenario;
use crate::target::{Reach, Subject};

pub(crate) enum Event<'a> {
    /// Scenarios have been judged. `outcomes` has an entry for each of them.
    Checked {
        subjects: &'a [Subject],
        scenarios: &'a [Scenario],
        outcomes: &'a [Outcomes],
    },
    /// How much of each of a real provider's resource types has been reached so far.
    Reached(BTreeMap<String, Reach>),
    /// One job has spent `time` checking new scenarios (`is_searching`), or else shrinking
    /// violations or replaying regressions.
    Spent {
        time: Duration,
        is_searching: bool,
    },
    /// This many violations are being shrunk now.
    Shrinking(usize),
    /// A violation looks like the finding with this id, and is not shrunk.
    Repeated(&'a str),
    /// A violation with a familiar symptom is dropped without shrinking, to save time.
    Unexamined,
    /// A violation could not be reproduced.
    Unconfirmed(&'a Scenario, &'a Violation),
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
    Replayed(Replayed),
}

pub(crate) trait Listener: Sync {
    /// An error ends the campaign.
    fn notify(&self, event: Event<'_>) -> Result<()>;
}
