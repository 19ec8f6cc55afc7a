//! `report.json`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::changes::{Change, Comparison};
use super::code::Statements;
use super::flags::FlagVerdicts;
use super::usage::Usage;
use crate::campaign::schedule::Shard;
use crate::campaign::{ChangedLines, Loose};
use crate::error::Error;
use crate::finding::story::StepSummary;
use crate::finding::{Harm, Outcome, Rate, Replayed, Status};
use crate::oracle::Severity;
use crate::scenario::Scenario;
use crate::target::Reach;
use std::collections::BTreeSet;

pub(super) const FORMAT: u32 = 1;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Report {
    pub format: u32,
    /// When the run began, in UTC.
    #[serde(default)]
    pub date: String,
    pub seed: u64,
    pub shard: Option<Shard>,
    /// In words, such as `10m` or `500 scenarios`.
    pub budget: String,
    /// The `--baseline` subject. Violations that it also has are left out.
    pub baseline: Option<String>,
    /// False until the run has spent its budget, and if it was cut short.
    pub complete: bool,
    /// Why it is inconclusive, where there is more to say than that it was cut short.
    pub gaps: Vec<String>,
    pub seconds: f64,
    /// The scenarios that at least one subject checked. Twins and shrink candidates do not count.
    pub scenarios: u64,
    pub steps: u64,
    pub digest: Digest,
    pub subjects: Vec<SubjectCounts>,
    pub oracles: BTreeMap<String, OracleCounts>,
    #[serde(default)]
    pub disagreements: Disagreements,
    /// For a matrix, the verdict on each flag.
    #[serde(default, skip_serializing_if = "FlagVerdicts::is_empty")]
    pub flags: FlagVerdicts,
    /// Violations through the bridge that also show without it, and so were not shrunk.
    #[serde(default)]
    pub sdk_violations: u64,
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
    /// Under `--changed`, each Go file that has changed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub changed_lines: BTreeMap<String, ChangedLines>,
    pub job_seconds: JobSeconds,
    #[serde(default)]
    pub usage: Usage,
    pub findings: Vec<Entry>,
    /// Under `--baseline`, the changes of behaviour and the parity table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comparison: Option<Comparison>,
    pub regressions: Vec<Replayed>,
    /// Violations that were seen once and could not be reproduced.
    pub unconfirmed: u64,
    /// Violations that the run ended before it could settle.
    pub unexamined: u64,
    /// Each of those two kinds.
    #[serde(default)]
    pub violations: Vec<LooseViolation>,
}

/// A violation that is neither a finding nor explained.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LooseViolation {
    pub state: Loose,
    pub oracle: String,
    pub subject: String,
    pub text: String,
    /// Its scenario, relative to the report.
    pub file: String,
}

/// Another form of a finding, with a folder of its own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Variant {
    pub id: String,
    pub summary: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct SubjectCounts {
    pub subject: String,
    pub scenarios: u64,
    /// The scenarios that use a feature that the subject lacks.
    pub skipped: u64,
    /// Those features, and in quotes the errors by which it said that it lacks one.
    #[serde(default)]
    pub lacks: BTreeSet<String>,
    /// For each oracle, the scenarios in which this subject violated it.
    #[serde(default)]
    pub violated: BTreeMap<String, u64>,
}

/// One oracle's counts of scenarios, summed over subjects.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct OracleCounts {
    pub checked: u64,
    pub violated: u64,
    pub exemptions: BTreeMap<String, u64>,
}

/// How many scenarios had a subject differ from its peer, whether or not the difference is known.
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
    /// Whether a real object is lost, left behind or left wrong, or a secret is printed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_grave: bool,
    /// Unset in the report of an earlier release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub harm: Option<Harm>,
    /// The subject that it was first found on.
    pub subject: String,
    /// New if it is new on any subject.
    pub status: Status,
    /// Whether it is on record as fixed, and has come back.
    pub returned: bool,
    /// Whether its stored scenario reproduced it before any generated scenario did.
    pub replayed: bool,
    pub fails_run: bool,
    pub summary: String,
    pub link: Option<String>,
    pub found_after_s: f64,
    pub dir: String,
    pub reproduces: Rate,
    /// Further violations that were, or looked like, the same.
    pub repeats: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variants: Vec<Variant>,
    /// Its status on each subject that it was found on.
    pub shows_on: BTreeMap<String, Status>,
    /// Whether its shrunk scenario fails, on each subject that ran it.
    pub grid: BTreeMap<String, bool>,
    /// The fewest settings that separate the run's subjects that have it from those that do not.
    pub setting: Option<String>,
    /// The code base that probably has the bug: the engine, the SDK, the bridge or the provider.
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
    /// Both as sentences.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_words: Option<[String; 2]>,
}

impl Entry {
    /// What should happen and what does.
    pub(super) fn sentences(&self) -> [&str; 2] {
        let values = [&self.expected, &self.actual];
        self.in_words.as_ref().map_or(values, |both| both.each_ref()).map(String::as_str)
    }
}

impl Report {
    /// Puts the most harmful findings first.
    pub(super) fn sort_findings(&mut self) {
        let harm =
            |entry: &Entry| (entry.harm.unwrap_or_default(), entry.severity, !entry.is_grave);
        self.findings.sort_by(|a, b| {
            harm(a).cmp(&harm(b)).then(a.found_after_s.total_cmp(&b.found_after_s))
        });
    }
}

/// Coverage of pairs of features. A pair is possible if one subject supports both features.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Pairs {
    pub possible: u64,
    /// The pairs that no scenario used together. Each pair is listed once, under its first feature.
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
    /// A report with nothing in it but the date.
    pub(super) fn begin() -> Self {
        Self {
            format: FORMAT,
            date: humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string(),
            ..Self::default()
        }
    }

    pub(crate) fn not_started(error: &Error) -> Self {
        Self {
            gaps: vec![format!(
                "it could not start: {}",
                crate::credentials::hide(&error.to_string())
            )],
            ..Self::begin()
        }
    }

    /// Why it is no proof that there is nothing new.
    pub(crate) fn doubts(&self) -> Vec<String> {
        let is_cut_short = !self.complete && self.gaps.is_empty();
        let doubts = [
            is_cut_short.then(|| "the run was cut short, or is still going".to_owned()),
            (self.unexamined > 0).then(|| {
                format!("it left {} unsettled", super::counted(self.unexamined, "violation"))
            }),
            self.comparison.as_ref().and_then(Comparison::doubt),
        ];
        self.gaps.iter().cloned().chain(doubts.into_iter().flatten()).collect()
    }

    /// The stored regressions that this run has found to be fixed or flaky, or could not judge.
    pub(super) fn changed_regressions(&self) -> impl Iterator<Item = &Replayed> {
        self.regressions.iter().filter(|one| {
            matches!(one.outcome, Outcome::Fixed | Outcome::Flaky | Outcome::Inconclusive)
        })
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
            || self.comparison.as_ref().is_some_and(Comparison::fails)
    }

    pub(crate) fn changes(&self) -> impl Iterator<Item = &Change> {
        self.comparison.iter().flat_map(Comparison::sorted)
    }

    pub(super) fn is_failed_by(&self, change: &Change) -> bool {
        self.comparison.as_ref().is_some_and(|own| own.is_failed_by(change))
    }
}

impl Entry {
    /// Its id, and those of its variants.
    pub(crate) fn ids(&self) -> impl Iterator<Item = &str> {
        [&self.id].into_iter().chain(self.variants.iter().map(|one| &one.id)).map(String::as_str)
    }

    pub(super) fn label(&self) -> String {
        let status = if self.returned { "returned".to_owned() } else { self.status.to_string() };
        if self.severity == Severity::Minor { format!("{status}, minor") } else { status }
    }
}

/// A hash of the scenarios checked. It does not depend on their order, or on how they were sharded.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, derive_more::Display)]
#[display("{_0:014x}")]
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
