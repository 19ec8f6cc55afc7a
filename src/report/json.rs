//! `report.json`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::campaign::schedule::Shard;
use crate::oracle::Severity;
use crate::regression::{Rate, Status};

pub(super) const FORMAT: u32 = 1;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Report {
    pub format: u32,
    pub seed: u64,
    pub shard: Option<Shard>,
    /// False until the run has spent its budget, and if it was cut short.
    pub complete: bool,
    pub seconds: f64,
    /// Those that some subject checked. Twins and shrink candidates do not count.
    pub scenarios: u64,
    pub steps: u64,
    pub subjects: Vec<SubjectCounts>,
    pub oracles: BTreeMap<String, OracleCounts>,
    /// How many of the scenarios used each feature that a subject has.
    pub features: BTreeMap<String, u64>,
    pub pairs: Pairs,
    /// How often one decision about an instance followed another, as `create > update`.
    pub transitions: BTreeMap<String, u64>,
    pub job_seconds: JobSeconds,
    pub findings: Vec<Entry>,
    /// Violations that were seen once in a pack and never again.
    pub unconfirmed: u64,
    /// Violations with a familiar symptom that were still waiting when time ran out.
    pub unexamined: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct SubjectCounts {
    pub subject: String,
    pub scenarios: u64,
    /// Those with a feature that it lacks.
    pub skipped: u64,
}

/// In scenarios, summed over subjects.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct OracleCounts {
    pub checked: u64,
    pub violated: u64,
    pub exemptions: BTreeMap<String, u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub id: String,
    pub oracle: String,
    pub also_violates: Vec<String>,
    pub severity: Severity,
    /// Where it was first found.
    pub subject: String,
    /// New if it is new on any subject.
    pub status: Status,
    /// It is on record as fixed.
    pub returned: bool,
    pub summary: String,
    pub link: Option<String>,
    pub found_after_s: f64,
    pub dir: String,
    pub reproduces: Rate,
    /// Further violations that were, or looked like, the same.
    pub repeats: u64,
    /// Its status on each subject that it was found on.
    pub shows_on: BTreeMap<String, Status>,
    /// Whether its shrunk scenario fails, on each subject that ran it.
    pub grid: BTreeMap<String, bool>,
    /// The smallest setting that switches it on, among the run's subjects.
    pub setting: Option<String>,
    /// The engine, the SDK or the bridge.
    pub culprit: Option<String>,
}

/// Of features that one subject has both of.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Pairs {
    pub possible: u64,
    /// Those that no scenario had both of: under each feature, the later ones that it never met.
    pub unmet: BTreeMap<String, Vec<String>>,
}

impl Pairs {
    pub(crate) fn met(&self) -> u64 {
        self.possible.saturating_sub(self.unmet.values().map(|others| others.len() as u64).sum())
    }
}

/// Summed over jobs.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct JobSeconds {
    pub searching: f64,
    pub investigating: f64,
}
