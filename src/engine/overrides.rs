//! What a baseline, or the earlier engine of an upgrade, gets in place of the subject's own flags.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Recipe;
use super::identity::{public_args, public_env};

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Overrides {
    /// An empty value unsets the variable.
    pub env: BTreeMap<String, String>,
    /// They replace all of the subject's. A single empty one leaves none.
    pub args: Vec<String>,
}

impl Overrides {
    pub(crate) fn apply_to(&self, mut recipe: Recipe) -> Recipe {
        recipe.env.extend(self.env.clone());
        recipe.env.retain(|name, _| !self.env.get(name).is_some_and(String::is_empty));
        Recipe { args: self.args_for(&recipe.args), ..recipe }
    }

    pub(crate) fn args_for(&self, own: &[String]) -> Vec<String> {
        match &self.args[..] {
            [] => own.to_vec(),
            args => args.iter().filter(|arg| !arg.is_empty()).cloned().collect(),
        }
    }

    /// Without credentials.
    pub(super) fn public(&self) -> Self {
        Self { env: public_env(&self.env), args: public_args(&self.args) }
    }

    /// The flags that give these to the earlier engine of an upgrade.
    pub(super) fn upgrade_flags(&self) -> Vec<String> {
        let Self { env, args } = self.public();
        let env = env.iter().map(|(name, value)| format!("--upgrade-from-env={name}={value}"));
        env.chain(args.iter().map(|arg| format!("--upgrade-from-arg={arg}"))).collect()
    }
}
