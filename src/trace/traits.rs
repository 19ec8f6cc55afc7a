//! How a subject means to behave, which is needed to read its trace.

use serde::Deserialize;

use crate::cloud::without_quirks;
use crate::scenario::{Feature, Features, Layout, Scenario, Step, Type, Value};

/// Intended differences between subjects. Oracles read these, and never an engine's name.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traits {
    /// The features that it has.
    pub features: Features,
    /// The dependencies of a `create_before_destroy` resource inherit the flag.
    pub spreads_create_before_destroy: bool,
    /// An apply must follow its plan, as in Terraform. Otherwise it decides again once unknown
    /// values are known, as in Pulumi.
    pub binding_plan: bool,
    /// A refresh reports how the cloud differs from the program, not from state.
    pub refresh_diffs_program: bool,
    /// It defines `ignore_changes` as the model does for a path that exists only in state or only
    /// in the config.
    pub ignores_lopsided_paths: bool,
    /// Dependencies are between blocks and not instances, so they stay transitive across a block
    /// that has no instances.
    pub depends_by_block: bool,
    /// Targeting a resource also targets its dependencies, and excluding one excludes
    /// its dependents.
    pub targets_dependencies: bool,
    /// A refresh and a destroy read the config too: they apply its moves and evaluate its outputs.
    pub plans_every_command: bool,
    /// A refresh and a destroy run the program, and so make its moves.
    pub(crate) always_runs_program: bool,
    /// It updates an imported object whose values differ from the config. Otherwise it refuses.
    pub(crate) imports_with_diff: bool,
    /// Adding `count` to a module keeps its objects.
    pub implies_module_moves: bool,
    /// `implies_module_moves` for the engine that this subject upgrades from.
    pub(crate) implied_module_moves_before: bool,
    /// An attribute that the schema marks as sensitive is also hidden where it appears as an input.
    pub hides_sensitive_inputs: bool,
    /// Its state, and its plan if that binds, mark each attribute that the config marks as sensitive.
    pub(crate) keeps_marks: bool,
    /// A replacement is triggered by a change to a value kept in state, or by another resource's
    /// replacement, as in Pulumi. Otherwise any change planned for the trigger causes one.
    pub stores_triggers: bool,
    /// Its provider's SDK reads null as `""`, `0`, `false` or empty.
    pub has_no_null: bool,
    /// Its provider reads objects through the simulated API, and so sees the API's quirks.
    pub sees_quirks: bool,
    /// What its target lets oracles see, besides what the engine says.
    pub evidence: &'static [Evidence],
    /// The most objects that the scenarios of a pack may have alive at once.
    pub(crate) max_objects: Option<usize>,
}

/// Something that an oracle may need in order to judge.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Evidence {
    /// Every call that the provider made, and every object that lives.
    Ledger,
    /// What the model says that each step should do.
    Prediction,
    /// What trial creates have shown of each resource type, and what `observe` prints of an object.
    ObservedObject,
    /// What Terraform or OpenTofu prints, and what it asks of samestate's own provider.
    TerraformOutput,
    /// The inputs in Pulumi's state, and the hooks that it calls.
    PulumiOutput,
    /// The raw config that an SDK gives samestate's own provider.
    RawConfig,
}

impl Traits {
    pub(crate) fn gives(&self, evidence: Evidence) -> bool {
        self.evidence.contains(&evidence)
    }

    pub(crate) fn reads_config(&self, step: &Step) -> bool {
        let command = step.command;
        command.plans_config()
            || step.flags.run_program
            || ((self.plans_every_command || self.always_runs_program) && !command.edits_state())
    }

    /// Each step's config, expanded into instances under this subject's rules for dependencies.
    pub(crate) fn layouts(&self, scenario: &Scenario) -> Vec<Layout> {
        scenario.steps.iter().map(|step| Layout::of(step, self.depends_by_block)).collect()
    }

    /// `values`, without the distinctions that the API hides from this subject's provider.
    pub(crate) fn as_api_shows(&self, block: &Type, values: &Value) -> Value {
        if self.sees_quirks { without_quirks(block, values) } else { values.clone() }
    }

    /// `values`, without the distinctions that this subject's provider cannot keep.
    pub(crate) fn as_provider_sees(&self, block: &Type, values: &Value) -> Value {
        block.rebuild(&self.as_api_shows(block, values), &mut |attribute, value| {
            if self.has_no_null && value.is_zero() && !attribute.kind.is_block() {
                Value::Null
            } else {
                value
            }
        })
    }
}

/// The default traits are Terraform's.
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
            imports_with_diff: true,
            implies_module_moves: false,
            implied_module_moves_before: false,
            hides_sensitive_inputs: true,
            keeps_marks: false,
            stores_triggers: false,
            has_no_null: false,
            sees_quirks: false,
            evidence: &[Evidence::Ledger, Evidence::Prediction],
            max_objects: None,
        }
    }
}

/// What two subjects are allowed to differ in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum MayChange {
    Nothing,
    #[default]
    Presentation,
    Anything,
}
