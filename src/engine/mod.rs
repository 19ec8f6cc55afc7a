//! What is under test: engines, and the subjects that are made of them.

mod batch;
mod builder;
pub(crate) mod builtin;
#[cfg(test)]
mod fixture;
mod host;
mod identity;
pub(crate) mod install;
mod launcher;
mod locate;
mod outcome;
mod provider;
pub(crate) mod pulumi;
mod spec;
mod subject;
mod succession;
pub(crate) mod terraform;

use std::path::Path;

pub use batch::{Batch, Member, Tuning};
pub(crate) use batch::{Catalogue, PROVIDER, Served, tag, type_name};
pub use builder::SubjectBuilder;
pub(crate) use host::NO_LOGS;
pub(crate) use host::build::bridge_options;
pub use identity::{Identity, Layer};
pub(crate) use identity::{Leeway, Recipe, Setting};
pub(crate) use launcher::{Launcher, QUIET, WRAPPER_CURE, identify};
pub(crate) use locate::locate;
pub(crate) use outcome::go_panic;
pub(crate) use provider::{Address, Source};
pub(crate) use spec::{DEFAULT_TOFU, Family, Spec, parse_version};
pub use subject::Subject;
pub(crate) use subject::TIME_LIMIT;

use crate::cloud::without_quirks;
use crate::error::{Error, Result};
use crate::scenario::{Command, Feature, Features, Layout, Scenario, Type, Value};
use crate::trace::Failure;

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
    /// returned. After either, the other members are run again from where they were, unless the
    /// batch says that it `spared` them.
    fn run(&mut self, batch: &mut Batch<'_>) -> Result<Option<Failure>>;

    /// Clears away what a pack's scenarios have left, once they have all ended.
    fn tidy(&mut self) -> Result<()> {
        Ok(())
    }

    /// Runs the engine's binary in `folder` with `args`, beside a provider for `batch`, and
    /// returns what it printed and whether it succeeded. Reproductions use this.
    #[doc(hidden)]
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
    /// Dependencies are between blocks, so they hold through one that has no instance.
    pub depends_by_block: bool,
    /// A target takes along what it needs, and an exclusion what needs it.
    pub targets_dependencies: bool,
    /// A refresh and a destroy read the config too: they make its moves and evaluate its outputs.
    pub plans_every_command: bool,
    /// A refresh and a destroy run the program, and so make its moves.
    pub(crate) always_runs_program: bool,
    /// Adding `count` to a module keeps its objects.
    pub implies_module_moves: bool,
    /// It did so on the engine that this one takes over from.
    pub(crate) implied_module_moves_before: bool,
    /// A schema's sensitive attribute is hidden where it is an input too.
    pub hides_sensitive_inputs: bool,
    /// A trigger is a value that state keeps, or another resource's replacement. Otherwise it is
    /// any change that is planned for what it names.
    pub stores_triggers: bool,
    /// Its provider's SDK reads null as `""`, `0`, `false` or empty.
    pub has_no_null: bool,
    /// Its provider sees the cloud only through the API, quirks and all.
    pub sees_quirks: bool,
    /// Its objects are the simulated cloud's, and the model can say what should happen to them.
    pub(crate) is_simulated: bool,
    /// How many objects a pack may have alive.
    pub(crate) max_objects: Option<usize>,
}

impl Traits {
    pub(crate) fn reads_config(&self, command: Command) -> bool {
        command.plans_config()
            || ((self.plans_every_command || self.always_runs_program) && !command.edits_state())
    }

    /// Each step's config, written out as this subject reads it.
    pub(crate) fn layouts(&self, scenario: &Scenario) -> Vec<Layout> {
        scenario.steps.iter().map(|step| Layout::of(step, self.depends_by_block)).collect()
    }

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
            depends_by_block: true,
            targets_dependencies: true,
            plans_every_command: true,
            always_runs_program: false,
            implies_module_moves: false,
            implied_module_moves_before: false,
            hides_sensitive_inputs: true,
            stores_triggers: false,
            has_no_null: false,
            sees_quirks: false,
            is_simulated: true,
            max_objects: None,
        }
    }
}
