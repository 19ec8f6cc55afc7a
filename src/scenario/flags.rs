//! The options of a command that only Pulumi has.

use serde::{Deserialize, Serialize};

use super::{Command, Function, Scenario, Step, Value, is_default};

/// Each holds for a whole engine call.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Flags {
    /// `--run-program`: a refresh or a destroy runs the program.
    pub run_program: bool,
    /// `--continue-on-error`, on an apply or a destroy.
    pub continue_on_error: bool,
    /// `--exclude-protected`, on a destroy.
    pub exclude_protected: bool,
    /// `--save-plan` and `--plan`, on a saved plan.
    pub update_plan: bool,
    /// State is kept by a service, so that the engine writes a journal too. Not with secrets: the
    /// engine compares the two by their ciphertexts, which differ each time.
    pub journal: bool,
    /// `--policy-pack`, on a preview or an apply, with a pack that forbids nothing.
    pub policy_pack: bool,
}

impl Scenario {
    fn has_secret_by(&self, index: usize) -> bool {
        let is_marked = |step: &Step| {
            step.resources.iter().any(|one| !one.secrets.is_empty())
                || step.values().flat_map(Value::functions).any(Function::is_marking)
        };
        self.steps[..=index].iter().any(is_marked)
            || self.all_schemas().any(|(_, schema)| schema.block().holds(&|own| own.sensitive))
    }

    /// The flags of a step, as they have to be for its command.
    pub(crate) fn fitting_flags(&self, index: usize) -> Flags {
        let step = &self.steps[index];
        let (asked, command) = (step.flags, step.command);
        let mut so_far = self.steps[..=index].iter().flat_map(|step| &step.resources);
        let has_delete_hooks = command.destroys() && so_far.any(|one| one.hooks);
        Flags {
            run_program: has_delete_hooks
                || (asked.run_program && (step.refreshes() || command.destroys())),
            continue_on_error: asked.continue_on_error && command.writes(),
            exclude_protected: asked.exclude_protected
                && command.destroys()
                && !step.has_named_extent(),
            update_plan: asked.update_plan && command == Command::SavedPlan,
            policy_pack: asked.policy_pack && command.plans_config(),
            journal: asked.journal
                && (command.writes() || command.only_refreshes())
                && !self.has_secret_by(index),
        }
    }
}
