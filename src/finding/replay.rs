//! A stored scenario that is to be run again, and what came of that.

use serde::{Deserialize, Serialize};

use super::{Rate, Regression};
use crate::engine::Identity;
use crate::scenario::Scenario;

/// A stored scenario to run again.
pub(crate) struct Replay {
    pub scenario: Scenario,
    /// More than one for a scenario that fails only sometimes.
    pub attempts: u32,
    pub record: Option<Regression>,
}

impl Replay {
    pub(crate) fn of(scenario: Scenario, record: Option<Regression>) -> Self {
        Self { scenario, attempts: record.as_ref().map_or(1, Regression::attempts), record }
    }
}

/// What a stored regression did on one subject.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Replayed {
    pub id: String,
    pub subject: Identity,
    pub outcome: Outcome,
    pub reproduces: Rate,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Outcome {
    /// It passes, as the record predicts; or it does no worse than on the baseline.
    Passes,
    /// It did not show, but its scenario did not run to the end, or failed in another way.
    Inconclusive,
    /// It has stopped failing.
    Fixed,
    /// It fails, as the record predicts.
    Fails,
    Flaky,
    /// It fails, and is on record as fixed.
    Returned,
}

impl Replayed {
    pub(crate) fn verdict(&self) -> String {
        if self.outcome == Outcome::Flaky {
            format!("flaky ({})", self.reproduces)
        } else {
            self.outcome.to_string()
        }
    }

    /// Merges in another shard's replay. A regression that failed in only one of the two is flaky.
    pub(crate) fn absorb(&mut self, other: &Self) {
        let outcomes = [self.outcome, other.outcome];
        if other.outcome > self.outcome {
            self.clone_from(other);
        }
        if outcomes.contains(&Outcome::Fixed) && outcomes.contains(&Outcome::Fails) {
            (self.outcome, self.reproduces) = (Outcome::Flaky, Rate { failures: 1, runs: 2 });
        }
    }
}
