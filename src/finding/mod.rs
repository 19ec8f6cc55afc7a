//! Findings, and their life as regressions: fingerprints, the store and the write-up.

mod additions;
pub(crate) mod attribution;
pub(crate) mod fingerprint;
pub(crate) mod folder;
mod format1;
mod format2;
mod issue;
mod misfiled;
mod on_real_provider;
mod record;
mod replay;
mod repro;
mod standalone;
mod store;
pub(crate) mod story;
mod suspect;
mod variant;

use crate::oracle::Violation;
use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub(crate) use fingerprint::Fingerprint;
pub(crate) use record::{Regression, Standing, Status};
pub(crate) use replay::{Outcome, Replay, Replayed};
pub(crate) use store::Store;
pub(crate) use suspect::Suspect;

use crate::engine::{Identity, Recipe, Spec};
use crate::error::Result;
use crate::scenario::Scenario;
use crate::target::Target;
use crate::trace::Trace;

pub(crate) const SCENARIO_FILE: &str = "scenario.json";
pub(crate) const RECORD_FILE: &str = "regression.json";

const ISSUE_FILE: &str = "issue.md";
const SCRIPT_FILE: &str = "repro.sh";

/// A violation that has been confirmed alone.
#[derive(Clone)]
pub(crate) struct Finding {
    pub scenario: Scenario,
    pub trace: Trace,
    pub violation: Violation,
    /// Every violation of its scenario, the gravest first.
    pub violations: Vec<Violation>,
    pub subject: Identity,
    pub recipe: Recipe,
    pub target: Arc<dyn Target>,
    pub binary: Option<PathBuf>,
    pub reproduces: Rate,
    /// The subject that it disagrees with, if that is the finding.
    pub peer: Option<(Identity, Recipe)>,
    /// Other subjects that ran its scenario, and whether it showed on each.
    pub elsewhere: Vec<(Identity, bool)>,
}

impl Finding {
    pub(crate) fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(&self.violation, &self.scenario)
    }

    /// The other oracles that its scenario violates.
    pub(crate) fn also_violates(&self) -> Vec<String> {
        let all = self.violations.iter().map(|other| other.oracle);
        all.filter(|name| *name != self.violation.oracle).unique().map(str::to_owned).collect()
    }

    /// The path of the peer's engine, if that is a local binary other than the subject's own.
    fn peer_build(&self) -> Option<String> {
        let (_, Recipe { engine, .. }) = self.peer.as_ref()?;
        (matches!(engine, Spec::Binary(_)) && *engine != self.recipe.engine)
            .then(|| engine.to_string())
    }

    /// The command-line flags that select the subjects needed to reproduce the finding.
    pub(crate) fn flags(&self) -> Vec<String> {
        let peer = self.peer_build().into_iter().flat_map(|path| ["--engine".to_owned(), path]);
        peer.chain(self.recipe.flags()).collect()
    }

    /// One line that sets it apart from other findings.
    pub(crate) fn summary(&self) -> String {
        let symptom = self.violation.symptom.clone();
        let features = fingerprint::names(&self.fingerprint().features);
        if features.is_empty() { symptom } else { format!("{symptom} ({})", features.join(", ")) }
    }
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, derive_more::Display,
)]
#[display("{failures} of {runs} runs")]
#[serde(deny_unknown_fields)]
pub(crate) struct Rate {
    pub failures: u32,
    pub runs: u32,
}

impl Rate {
    /// The rate of a finding that has not been run again yet.
    pub(crate) const SEEN_ONCE: Self = Self { failures: 1, runs: 1 };

    pub(crate) fn is_certain(self) -> bool {
        self.failures == self.runs
    }

    /// How many runs it takes to be fairly sure of seeing the failure. The margin is wide, since a
    /// race's rate varies between machines.
    pub(crate) fn attempts(self) -> u32 {
        if self.is_certain() { 1 } else { (10 * self.runs.min(20)).div_ceil(self.failures.max(1)) }
    }
}

/// The files of a finding's folder.
pub(crate) fn write_up(
    finding: &Finding,
    standing: &Standing,
    may_run_engine: bool,
) -> Result<folder::Contents> {
    let reproduction = match &finding.recipe.provider {
        Some(spec) => on_real_provider::reproduction(finding, spec),
        None if may_run_engine => {
            standalone::find(finding)?.unwrap_or_else(|| repro::with_provider(finding))
        }
        None => repro::with_provider(finding),
    };
    Ok([
        (RECORD_FILE, Regression { id: standing.id.clone(), ..Regression::of(finding) }.to_json()),
        (SCENARIO_FILE, finding.scenario.to_json()),
        (ISSUE_FILE, issue::render(finding, standing, &reproduction)?),
        (SCRIPT_FILE, reproduction.script),
    ]
    .map(|(name, text)| (name, text.into_bytes()))
    .into())
}
