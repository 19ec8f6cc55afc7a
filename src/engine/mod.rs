//! What is under test: engines, and the subjects that are made of them.

pub(crate) mod builtin;
mod host;
mod identity;
pub(crate) mod install;
mod outcome;
mod provider;
pub(crate) mod pulumi;
mod spec;
mod subject;
pub(crate) mod terraform;

use std::collections::BTreeMap;
use std::path::Path;

pub use identity::{Identity, Layer};
pub(crate) use identity::{Leeway, Recipe, Setting};
pub(crate) use spec::{Family, Spec};
pub use subject::Subject;
pub(crate) use subject::{TIME_LIMIT, identify};

use crate::cloud::{SharedCloud, without_quirks};
use crate::error::{Error, Result};
use crate::scenario::{Feature, Features, Invocation, Scenario, Schemas, Step, Type, Value};
use crate::trace::{Failure, Observation, State};

/// Something that can run scenarios.
pub trait Engine: Send + Sync {
    /// What it can do, and how it means to behave.
    fn traits(&self) -> Traits;

    /// A place to run in. Each job opens its own and keeps it.
    fn open(&self) -> Result<Box<dyn Workspace>>;
}

/// Where one job makes its engine calls.
pub trait Workspace {
    /// Runs one step of every member, together, and fills in each one's `said` and `saved`.
    ///
    /// A failure that names a member goes in that member's `said`; one that names none is
    /// returned. After either, the other members are run again from where they were.
    fn run(&mut self, batch: &mut Batch<'_>) -> Result<Option<Failure>>;

    /// Runs the engine's binary in `folder` with `args`, beside a provider for `batch`, and
    /// returns what it printed and whether it succeeded. Reproductions use this.
    fn lend(
        &mut self,
        _batch: &Batch<'_>,
        _folder: &Path,
        _args: &[String],
    ) -> Result<(String, bool)> {
        Err(Error::Input("this engine has no binary to run; name one that has".into()))
    }
}

/// Intended differences between subjects. Oracles read these, and never an engine's name.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traits {
    /// The features that it has.
    pub features: Features,
    /// What a `create_before_destroy` resource needs is replaced that way too.
    pub spreads_create_before_destroy: bool,
    /// An apply is held to its plan. Otherwise it decides afresh, once unknowns are known.
    pub binding_plan: bool,
    /// A refresh reports how the cloud differs from the program, not from state.
    pub refresh_diffs_program: bool,
    /// It defines `ignore_changes` where only one side has the path, as the model does.
    pub ignores_lopsided_paths: bool,
    /// Its provider's SDK reads null as `""`, `0`, `false` or empty.
    pub has_no_null: bool,
    /// Its provider sees the cloud only through the API, quirks and all.
    pub sees_quirks: bool,
}

impl Traits {
    /// `values`, without the distinctions that the API hides from this subject's provider.
    pub(crate) fn respell(&self, block: &Type, values: &Value) -> Value {
        if self.sees_quirks { without_quirks(block, values) } else { values.clone() }
    }

    /// `values`, without the distinctions that this subject's provider cannot keep.
    pub(crate) fn blur(&self, block: &Type, values: &Value) -> Value {
        block.rebuild(&self.respell(block, values), &mut |attribute, value| {
            if self.has_no_null && value.is_zero() && !attribute.kind.is_block() {
                Value::Null
            } else {
                value
            }
        })
    }
}

/// Terraform's.
impl Default for Traits {
    fn default() -> Self {
        Self {
            features: Feature::core(),
            spreads_create_before_destroy: true,
            binding_plan: true,
            refresh_diffs_program: false,
            ignores_lopsided_paths: true,
            has_no_null: false,
            sees_quirks: false,
        }
    }
}

/// How an engine is set up for a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tuning {
    /// As a user would run it, with its threads and its own way of saving state. Races need this.
    Plain,
    /// For the most steps a CPU-second.
    Fast,
}

/// Steps of unconnected scenarios that share an engine call.
#[derive(Debug)]
#[non_exhaustive]
pub struct Batch<'a> {
    /// The command that they all run.
    pub invocation: Invocation,
    /// How to set the engine up.
    pub tuning: Tuning,
    /// The scenarios.
    pub members: Vec<Member<'a>>,
}

/// One scenario's part in a [`Batch`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Member<'a> {
    /// Sets its resource types apart from its neighbours'. Empty when it has none.
    pub prefix: String,
    /// The scenario.
    pub scenario: &'a Scenario,
    /// Which of its steps to run.
    pub index: usize,
    /// Its resource types in that step.
    pub schemas: Schemas,
    /// Its cloud.
    pub cloud: SharedCloud,
    /// Its state after the step before.
    pub prior: State,
    /// Whatever the engine wants to keep between steps; null at first.
    pub saved: serde_json::Value,
    /// What the engine said.
    pub said: Observation,
}

impl<'a> Member<'a> {
    /// The step to run.
    pub fn step(&self) -> &'a Step {
        &self.scenario.steps[self.index]
    }
}

/// A resource type of one member of a batch.
#[derive(Debug, Clone)]
pub(crate) struct Served {
    pub member: usize,
    pub kind: String,
    pub version: u32,
    pub block: Type,
    pub cloud: SharedCloud,
}

/// The resource types of a batch, by the names that engines and providers know them by.
pub(crate) type Catalogue = BTreeMap<String, Served>;

/// The name of our provider.
pub(crate) const PROVIDER: &str = "sim";

pub(crate) fn type_name(prefix: &str, kind: &str) -> String {
    format!("{PROVIDER}_{prefix}{kind}")
}

impl Batch<'_> {
    pub(crate) fn catalogue(&self) -> Catalogue {
        let mut catalogue = Catalogue::new();
        for (position, member) in self.members.iter().enumerate() {
            catalogue.extend(member.schemas.iter().map(|(kind, schema)| {
                let served = Served {
                    member: position,
                    kind: kind.clone(),
                    version: schema.version,
                    block: schema.block(),
                    cloud: member.cloud.clone(),
                };
                (type_name(&member.prefix, kind), served)
            }));
        }
        catalogue
    }

    /// Lays `failure` at every member that `text` mentions; gives it back if it mentions none.
    pub(crate) fn blame(&mut self, failure: Failure, text: &str) -> Option<Failure> {
        let mut named = false;
        for member in &mut self.members {
            if text.contains(&type_name(&member.prefix, "")) {
                member.said.failure.get_or_insert_with(|| failure.clone());
                named = true;
            }
        }
        (!named).then_some(failure)
    }

    /// An exit code speaks for the whole call: "no changes" for everyone in it, and "changes"
    /// for whoever has some, or for all if nobody has.
    pub(crate) fn signal_changes(&mut self, changes: bool) {
        let busy =
            |member: &Member<'_>| member.said.plan.iter().any(|c| !c.action.writes().is_empty());
        let quiet = !self.members.iter().any(busy);
        for member in &mut self.members {
            member.said.signals_changes = (!changes || quiet || busy(member)).then_some(changes);
        }
    }
}
