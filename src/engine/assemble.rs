//! Builds an engine from a recipe: installs or finds the binary, and builds the layer's host.

use std::path::PathBuf;
use std::time::Duration;

use semver::Version;

use super::builtin::Builtin;
use super::host::build::{self, DEFAULT_BRIDGE};
use super::identity::{public_args, public_env};
use super::install::Installer;
use super::pulumi::Pulumi;
use super::terraform::Terraform;
use super::upgrade::EngineUpgrade;
use super::{
    Engine, Family, Identity, Launcher, Layer, Overrides, Recipe, Source, Spec, identify, locate,
};
use crate::error::{Error, Result};

/// How long one engine call may take, unless the user says otherwise.
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(120);

pub(crate) struct Assembled {
    pub identity: Identity,
    pub engine: Box<dyn Engine>,
    pub recipe: Recipe,
    /// None for an engine that runs in this process.
    pub binary: Option<PathBuf>,
}

impl Assembled {
    pub(crate) fn in_process(name: &str, engine: Box<dyn Engine>, recipe: Recipe) -> Self {
        Self {
            identity: identity(name, Version::new(0, 0, 0), &recipe),
            engine,
            recipe,
            binary: None,
        }
    }

    pub(crate) fn from_recipe(
        recipe: &Recipe,
        installer: &Installer,
        time_limit: Duration,
    ) -> Result<Self> {
        if let Some(earlier) = &recipe.upgrade_from {
            let plain = |engine: &Spec| Recipe {
                engine: engine.clone(),
                upgrade_from: None,
                earlier: Overrides::default(),
                ..recipe.clone()
            };
            let [earlier, later] = [recipe.earlier.apply_to(plain(earlier)), plain(&recipe.engine)]
                .map(|side| Self::from_recipe(&side, installer, time_limit));
            return later?.after(earlier?, &recipe.earlier);
        }
        if recipe.earlier != Overrides::default() {
            return Err(Error::Input(
                "there are variables or arguments for an earlier engine; name it with --upgrade-from".into(),
            ));
        }
        let installer = &installer.suited_to(recipe);
        let binary = match &recipe.engine {
            Spec::Builtin => return Self::builtin(recipe),
            Spec::Release(family, version) => installer.engine(*family, version)?,
            Spec::Binary(path) => locate(path)?,
        };
        let (family, version) = identify(&binary, &recipe.variables()?)?;
        let is_bridged = family == Family::Pulumi && recipe.layer != Layer::Native;
        let recipe = Recipe { bridge: recipe.bridge_if(is_bridged)?, ..recipe.clone() };
        let provider = match (&recipe.bridge, recipe.layer) {
            (_, Layer::Native) => Source::Native,
            (Some(bridge), _) => Source::Host(build::for_pulumi(installer, bridge)?),
            (None, _) => Source::Host(build::for_terraform(installer)?),
        };
        let identity = identity(&family.to_string(), version, &recipe);
        let launcher = Launcher::new(&binary, &identity, &recipe, time_limit)?;
        let engine: Box<dyn Engine> = match family {
            Family::Pulumi => Box::new(Pulumi { launcher, provider }),
            Family::Terraform | Family::Tofu => Box::new(Terraform { launcher, provider }),
        };
        Ok(Self { identity, engine, recipe, binary: Some(binary) })
    }

    /// This engine, taking over the state that `earlier` leaves.
    fn after(mut self, earlier: Self, overrides: &Overrides) -> Result<Self> {
        let (old, new) = (&earlier.identity, &self.identity);
        let goes_back = old.engine == new.engine && old.version > new.version;
        if goes_back
            || old.is_pulumi() != new.is_pulumi()
            || earlier.binary.is_none()
            || self.binary.is_none()
        {
            return Err(Error::Input(format!(
                "{new} cannot take over from {old}; give --upgrade-from an older engine of its kind"
            )));
        }
        self.identity.upgrade_from = Some(format!("{}@{}", old.engine, old.version));
        self.recipe.upgrade_from = Some(earlier.recipe.engine);
        (self.identity.earlier, self.recipe.earlier) = (overrides.public(), overrides.clone());
        let engine = Box::new(EngineUpgrade { earlier: earlier.engine, later: self.engine });
        Ok(Self { engine, ..self })
    }

    fn builtin(recipe: &Recipe) -> Result<Self> {
        if recipe.layer != Layer::Native {
            return Err(Error::Input("builtin has only the native layer; drop --layer".into()));
        }
        let engine = Box::new(Builtin::from_env(&recipe.variables()?)?);
        Ok(Self::in_process("builtin", engine, Recipe { bridge: None, ..recipe.clone() }))
    }
}

impl Recipe {
    /// The normalised bridge version or checkout path, if the subject uses the bridge.
    pub(crate) fn bridge_if(&self, is_bridged: bool) -> Result<Option<String>> {
        let named = self.bridge.as_deref().unwrap_or(DEFAULT_BRIDGE);
        is_bridged.then(|| build::normalise_bridge(named)).transpose()
    }
}

fn identity(engine: &str, version: Version, recipe: &Recipe) -> Identity {
    Identity {
        engine: engine.to_owned(),
        version,
        layer: recipe.layer,
        bridge: recipe.bridge.clone(),
        env: public_env(&recipe.env),
        args: public_args(&recipe.args),
        provider: None,
        upgrade_from: None,
        earlier: Overrides::default(),
        local_build: matches!(recipe.engine, Spec::Binary(_)),
    }
}
