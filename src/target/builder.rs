//! The library's equivalent of `--layer`, `--bridge`, `--env` and `--arg`.

use std::time::Duration;

use super::Subject;
use crate::engine::{Layer, Recipe, Spec};
use crate::error::{Error, Result};

/// A builder for a [`Subject`]; see [`Subject::builder`].
#[derive(Debug, Clone)]
#[must_use]
pub struct SubjectBuilder {
    spec: String,
    recipe: Recipe,
    call_timeout: Option<Duration>,
}

impl SubjectBuilder {
    pub(super) fn new(spec: &str) -> Self {
        Self { spec: spec.to_owned(), recipe: Recipe::of(Spec::Builtin), call_timeout: None }
    }

    /// What sits between the engine and the cloud. An SDK layer needs Go.
    pub fn layer(mut self, layer: Layer) -> Self {
        self.recipe.layer = layer;
        self
    }

    /// The bridge for Pulumi's SDK layers: a version, or the path of a checkout.
    pub fn bridge(mut self, bridge: &str) -> Self {
        self.recipe.bridge = Some(bridge.to_owned());
        self
    }

    /// An environment variable for the engine and the provider.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.recipe.env.insert(name.to_owned(), value.to_owned());
        self
    }

    /// An argument for the engine's planning commands.
    pub fn arg(mut self, arg: &str) -> Self {
        self.recipe.args.push(arg.to_owned());
        self
    }

    /// How long one engine call may take before it counts as a hang.
    pub fn call_timeout(self, call_timeout: Duration) -> Self {
        Self { call_timeout: Some(call_timeout), ..self }
    }

    /// Makes the subject, installing and building whatever it needs.
    pub fn build(self) -> Result<Subject> {
        let recipe = Recipe { engine: self.spec.parse().map_err(Error::Input)?, ..self.recipe };
        let (installer, provider) = Default::default();
        Subject::prepare(
            &recipe,
            &super::Setup { installer, time_limit: self.call_timeout, provider },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn its_settings_reach_the_subject() {
        let subject = Subject::builder("builtin").env("SAMESTATE_FAULTS", "no-leak").arg("-x");
        assert_eq!(
            subject.clone().build().unwrap().identity().to_string(),
            "builtin SAMESTATE_FAULTS=no-leak -x"
        );
        assert!(matches!(subject.layer(Layer::Sdkv2).build(), Err(Error::Input(_))));
    }
}
