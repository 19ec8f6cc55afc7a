//! Findings, and their life as regressions: fingerprints, the store and the write-up.

mod additions;
pub(crate) mod attribution;
pub(crate) mod fingerprint;
pub(crate) mod folder;
mod format1;
mod format2;
mod issue;
pub(crate) mod list;
mod misfiled;
mod on_real_provider;
mod record;
mod replay;
mod repro;
mod sdk_schema;
mod sentence;
mod standalone;
mod store;
pub(crate) mod story;
mod suspect;
mod transcript;
mod variant;

use crate::oracle::Violation;
use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub(crate) use fingerprint::Fingerprint;
pub(crate) use record::{Harm, Regression, Standing, Status, Upstream};
pub(crate) use replay::{Outcome, Replay, Replayed};
pub(crate) use store::Store;
pub(crate) use suspect::Suspect;
pub(crate) use transcript::{Ran, RunCommand};

use self::repro::Commands;
use crate::engine::{DEBUG_FILE, Identity, Recipe, Spec};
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

/// What a write-up takes besides the finding.
pub(crate) struct Occasion<'a> {
    /// The finding's record, with its id and its triage.
    pub record: &'a Regression,
    /// A subject on which the scenario passes.
    pub baseline: Option<&'a Identity>,
    /// Unset if there is no time for engine calls.
    pub run: Option<RunCommand<'a>>,
    /// The same failure with fewer options of ours, to show in its place.
    pub plainer: Option<&'a Finding>,
}

/// The files of a finding's folder.
pub(crate) fn write_up(finding: &Finding, occasion: &Occasion<'_>) -> Result<folder::Contents> {
    let shown = occasion.plainer.unwrap_or(finding);
    let reproduction = match (&shown.recipe.provider, occasion.run) {
        (Some(spec), _) => on_real_provider::reproduction(shown, spec),
        (None, Some(run)) => match standalone::find(shown)? {
            Some(alone) => alone,
            None => transcript::with_provider(shown, run)?,
        },
        (None, None) => repro::with_provider(shown, Commands::Plain),
    };
    let record = Regression { id: occasion.record.id.clone(), ..Regression::of(finding) };
    let files = [
        (RECORD_FILE, record.to_json()),
        (SCENARIO_FILE, finding.scenario.to_json()),
        (ISSUE_FILE, issue::render(finding, occasion, &reproduction)),
        (SCRIPT_FILE, reproduction.script),
        (DEBUG_FILE, reproduction.debug_log),
    ];
    let files = files.into_iter().filter(|(_, text)| !text.is_empty());
    Ok(files.map(|(name, text)| (name, text.into_bytes())).collect())
}
