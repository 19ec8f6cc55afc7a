//! `report.json`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::code::Statements;
use super::usage::Usage;
use crate::campaign::schedule::Shard;
use crate::finding::Outcome;
use crate::finding::story::StepSummary;
use crate::finding::{Rate, Replayed, Status};
use crate::oracle::Severity;
use crate::scenario::Scenario;
use crate::target::Reach;

pub(super) const FORMAT: u32 = 1;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Report {
    pub format: u32,
    pub seed: u64,
    pub shard: Option<Shard>,
    /// In words, such as `10m` or `500 scenarios`.
    pub budget: String,
    /// The subject whose own violations were left out.
    pub baseline: Option<String>,
    /// False until the run has spent its budget, and if it was cut short.
    pub complete: bool,
    /// Why a merged report is not complete.
    pub gaps: Vec<String>,
    pub seconds: f64,
    /// Those that some subject checked. Twins and shrink candidates do not count.
    pub scenarios: u64,
    pub steps: u64,
    pub digest: Digest,
    pub subjects: Vec<SubjectCounts>,
    pub oracles: BTreeMap<String, OracleCounts>,
    #[serde(default)]
    pub disagreements: Disagreements,
    /// How many of the scenarios used each feature that a subject has.
    pub features: BTreeMap<String, u64>,
    pub pairs: Pairs,
    /// How often one decision about an instance followed another, as `create > update`.
    pub transitions: BTreeMap<String, u64>,
    /// A real provider's resource types.
    #[serde(default)]
    pub resources: BTreeMap<String, Reach>,
    /// Under `--cover`, the subjects' files that plan, diff and apply.
    #[serde(default)]
    pub code: BTreeMap<String, Statements>,
    pub job_seconds: JobSeconds,
    #[serde(default)]
    pub usage: Usage,
    pub findings: Vec<Entry>,
    pub regressions: Vec<Replayed>,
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

/// The scenarios in which a subject differed from its peer, be that on record or not.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Disagreements {
    pub decision: u64,
    pub presentation: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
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
    /// Its stored scenario showed it before any random one did.
    pub replayed: bool,
    pub fails_run: bool,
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
    pub attribution: Vec<String>,
    /// The flags that name its subject.
    pub flags: Vec<String>,
    pub schemas: Vec<String>,
    pub timeline: Vec<StepSummary>,
    /// The step that breaks the rule, counting from 1.
    pub step: usize,
    pub place: String,
    pub expected: String,
    pub actual: String,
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

impl Report {
    /// The stored regressions that this run has found to be fixed, or flaky.
    pub(super) fn changed_regressions(&self) -> impl Iterator<Item = &Replayed> {
        self.regressions.iter().filter(|one| matches!(one.outcome, Outcome::Fixed | Outcome::Flaky))
    }

    /// The resource types that were never created, and so were not checked.
    pub(crate) fn untested(&self) -> Vec<&str> {
        self.resources
            .iter()
            .filter(|(_, reach)| reach.created == 0)
            .map(|(kind, _)| kind.as_str())
            .collect()
    }

    pub(crate) fn fails(&self) -> bool {
        self.findings.iter().any(|entry| entry.fails_run)
    }
}

impl Entry {
    pub(super) fn label(&self) -> String {
        let status = if self.returned { "returned".to_owned() } else { self.status.to_string() };
        if self.severity == Severity::Minor { format!("{status}, minor") } else { status }
    }
}

/// The same for any two runs that checked the same scenarios, in whatever order and parts.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Digest(u64);

impl Digest {
    /// Few enough bits to be exact in every JSON reader.
    const MASK: u64 = (1 << 53) - 1;

    pub(super) fn of(scenario: &Scenario) -> Self {
        let hash = <sha2::Sha256 as sha2::Digest>::digest(
            serde_json::to_vec(scenario).unwrap_or_default(),
        );
        Self(hash[..8].iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte)) & Self::MASK)
    }

    pub(super) fn with(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0) & Self::MASK)
    }
}
