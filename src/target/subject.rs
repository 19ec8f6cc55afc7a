//! A subject: an engine binary, a provider layer, an environment and flags.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use semver::BuildMetadata;

use super::provider::{EngineWithProvider, ProviderOptions, RealProvider};
use super::simulated::SimulatedCloud;
use super::{SubjectBuilder, Target, Unimplemented};
use crate::engine::TIME_LIMIT;
use crate::engine::install::Installer;
use crate::engine::{
    Assembled, Engine, Identity, Launcher, Layer, Overrides, ProviderSpec, Recipe, Spec, build,
};
use crate::error::{Error, Result};
use crate::scenario::{Features, Scenario};
use crate::trace::{Evidence, MayChange, Traits};
use crate::trace::{Failure, FailureKind, Trace};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

/// What is under test.
#[derive(derive_more::Debug)]
#[debug("{identity}")]
pub struct Subject {
    identity: Identity,
    traits: Traits,
    pub(crate) engine: Box<dyn Engine>,
    pub(crate) recipe: Recipe,
    /// None for an engine that runs in this process.
    pub(crate) binary: Option<PathBuf>,
    /// The subject that this one would replace. Only violations that the baseline lacks are
    /// reported.
    pub(crate) baseline: Option<Box<Self>>,
    pub(crate) target: Arc<dyn Target>,
    pub(crate) unimplemented: Unimplemented,
    /// For a subject with a real provider, the same engine on the simulated cloud.
    bare_engine: Option<Box<Self>>,
    /// Whether it has been seen to stand idle and then go on, so that idleness says nothing.
    pub(crate) may_idle: AtomicBool,
    /// Each kind of panic that it has had, with the first run that had it until that is taken.
    panics: Mutex<BTreeMap<String, Option<(Scenario, Trace)>>>,
}

/// What subjects are prepared with, besides their recipes.
pub(crate) struct Setup {
    pub installer: Installer,
    /// For one engine call, if the user has set one. Idleness then never ends a call early.
    pub time_limit: Option<Duration>,
    pub provider: ProviderOptions,
}

impl Subject {
    /// The subject that `--engine SPEC` names, installed if need be.
    pub fn new(spec: &str) -> Result<Self> {
        Self::builder(spec).build()
    }

    /// Like [`Self::new`], but lets you set a layer, a bridge or flags.
    pub fn builder(spec: &str) -> SubjectBuilder {
        SubjectBuilder::new(spec)
    }

    /// A subject made of your own engine.
    pub fn custom(name: &str, engine: impl Engine + 'static) -> Self {
        Self::simulated(Assembled::in_process(
            name,
            Box::new(engine),
            Recipe::of(Spec::Binary(name.into())),
        ))
    }

    /// Installs and builds what `recipe` names.
    pub(crate) fn prepare(recipe: &Recipe, setup: &Setup) -> Result<Self> {
        let assemble = |recipe| {
            let assembled = Assembled::from_recipe(
                recipe,
                &setup.installer,
                setup.time_limit.unwrap_or(TIME_LIMIT),
            )?;
            Ok(Self { may_idle: setup.time_limit.is_some().into(), ..Self::simulated(assembled) })
        };
        let Some(spec) = &recipe.provider else { return assemble(recipe) };
        let earlier = recipe.upgrade_from.as_ref().map(|spec| match spec {
        Spec::Binary(text) => text.to_string_lossy().parse::<ProviderSpec>().map_err(Error::Input),
        engine => Err(Error::Input(format!("--upgrade-from {engine}: with a provider, name an older release of that, as NAMESPACE/NAME@VERSION"))),
    });
        if recipe.earlier != Overrides::default() {
            return Err(Error::Input(
                "two releases of a provider share their variables and arguments; use --env and --arg".into(),
            ));
        }
        setup.provider.check(spec)?;
        let bare =
            Recipe { provider: None, upgrade_from: None, layer: Layer::Native, ..recipe.clone() };
        let engine = assemble(&bare)?;
        let provider = RealProvider::open(
            spec,
            earlier.transpose()?.as_ref(),
            &setup.provider,
            &setup.installer,
            true,
        )?;
        engine.hosting(recipe, Arc::new(provider), setup)
    }

    fn simulated(Assembled { identity, engine, recipe, binary }: Assembled) -> Self {
        Self {
            identity,
            traits: engine.traits(),
            engine,
            recipe,
            binary,
            baseline: None,
            unimplemented: Unimplemented::default(),
            target: Arc::new(SimulatedCloud),
            bare_engine: None,
            may_idle: false.into(),
            panics: Mutex::default(),
        }
    }

    /// This engine, with the real provider that `recipe` names in place of ours.
    fn hosting(self, recipe: &Recipe, real: Arc<RealProvider>, setup: &Setup) -> Result<Self> {
        let Some(binary) = self.binary.clone().filter(|_| recipe.layer == Layer::Native) else {
            return Err(Error::Input(format!(
                "{} cannot run a real provider; name a real engine, and no --layer",
                self.identity
            )));
        };
        let bridge = recipe.bridge_if(self.identity.is_pulumi())?;
        let installer = &setup.installer.suited_to(recipe);
        let dynamic =
            bridge.as_ref().map(|bridge| build::dynamic(installer, bridge)).transpose()?;
        let recipe = &Recipe { bridge: bridge.clone(), ..recipe.clone() };
        let provider = recipe.provider.as_ref().map(ToString::to_string);
        let identity = Identity {
            provider,
            bridge,
            upgrade_from: recipe.upgrade_from.as_ref().map(ToString::to_string),
            ..self.identity.clone()
        };
        let engine = EngineWithProvider {
            provider: Arc::clone(&real),
            launcher: Launcher::new(
                &binary,
                &identity,
                recipe,
                setup.time_limit.unwrap_or(TIME_LIMIT),
            )?,
            bridge: dynamic,
        };
        Ok(Self {
            identity,
            traits: engine.traits(),
            engine: Box::new(engine),
            recipe: recipe.clone(),
            binary: Some(binary),
            baseline: None,
            unimplemented: Unimplemented::default(),
            target: real,
            bare_engine: Some(Box::new(self)),
            may_idle: true.into(),
            panics: Mutex::default(),
        })
    }

    /// Keeps a run that ended in a panic, if it is the first of its kind.
    pub(crate) fn note_panic(&self, scenario: &Scenario, trace: &Trace) {
        let failure = trace.last().and_then(|record| record.said.failure.as_ref());
        let is_panic =
            |one: &&Failure| one.kind == FailureKind::Panic && !self.unimplemented.covers(one);
        if let Some(panic) = failure.filter(is_panic) {
            crate::locked(&self.panics)
                .entry(panic.opening_words().to_owned())
                .or_insert_with(|| Some((scenario.clone(), trace.clone())));
        }
    }

    pub(crate) fn take_panics(&self) -> Vec<(Scenario, Trace)> {
        crate::locked(&self.panics).values_mut().filter_map(Option::take).collect()
    }

    /// The features of each of `subjects`.
    pub(crate) fn offers(subjects: &[Self]) -> Vec<Features> {
        subjects.iter().map(|subject| subject.traits.features.clone()).collect()
    }

    /// The baseline, if its behaviour is compared. A real provider's is not: its values may be
    /// random, and its objects cost money.
    pub(crate) fn compared_baseline(&self) -> Option<&Self> {
        self.baseline.as_deref().filter(|_| self.traits.gives(Evidence::Prediction))
    }

    /// Its engine on the simulated cloud, where a trivial history makes no real object.
    pub(crate) fn bare_engine(&self) -> &Self {
        self.bare_engine.as_deref().unwrap_or(self)
    }

    /// The subject's engine, version, layer and flags.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// The features that the subject supports, and the behaviour that its engine declares.
    pub fn traits(&self) -> &Traits {
        &self.traits
    }

    /// Distinguishes local builds that report the same version, by adding the part of the binary's
    /// path that differs from `others`: `new/tofu` beside `old/tofu` becomes `tofu@1.12.0-dev+new`.
    pub(crate) fn tell_apart(&mut self, others: &[(Identity, Option<PathBuf>)]) {
        let (Spec::Binary(_), Some(own)) = (&self.recipe.engine, &self.binary) else { return };
        let twins =
            others.iter().filter(|(identity, _)| identity.to_string() == self.identity.to_string());
        let twins = twins.filter_map(|(_, binary)| binary.as_ref()).filter(|other| *other != own);
        let depth = |other: &PathBuf| {
            own.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| a == b).count()
        };
        let parts =
            twins.map(depth).sorted().rev().dedup().filter_map(|at| own.iter().nth_back(at));
        let label = parts.map(|part| part.to_string_lossy()).join("-");
        let words = label.split(|letter: char| !letter.is_ascii_alphanumeric());
        match words.filter(|word| !word.is_empty()).join("-").parse::<BuildMetadata>() {
            Ok(label) if !label.is_empty() => self.identity.version.build = label,
            _ => {}
        }
    }

    /// The identity and the binary, as [`Self::tell_apart`] takes them.
    pub(crate) fn origin(&self) -> (Identity, Option<PathBuf>) {
        (self.identity.clone(), self.binary.clone())
    }

    /// How many settings differ from those of `other`. A different layer weighs extra.
    pub(crate) fn distance(&self, other: &Self) -> usize {
        let (ours, theirs) = (self.identity.settings(), other.identity.settings());
        let differing = ours
            .keys()
            .chain(theirs.keys())
            .unique()
            .filter(|name| ours.get(*name) != theirs.get(*name));
        differing.count() + 3 * usize::from(self.identity.layer != other.identity.layer)
    }

    /// The most that the matrix axes on which it differs from `other` are declared to change.
    pub(crate) fn may_change(&self, other: &Self) -> MayChange {
        let (ours, theirs) = (&self.recipe.cell, &other.recipe.cell);
        let differing =
            ours.iter().chain(theirs).filter(|(axis, _)| ours.get(*axis) != theirs.get(*axis));
        differing.map(|(_, setting)| setting.may_change).max().unwrap_or_default()
    }

    /// Why it cannot run `scenario`, if it cannot.
    pub(crate) fn lacks(&self, scenario: &Scenario) -> Option<String> {
        let features = self.lacked_features(scenario).iter().join(", ");
        let lack = if features.is_empty() { "its resource types" } else { &features };
        (!self.can_run(scenario)).then(|| format!("{} lacks {lack}", self.identity))
    }

    /// Whether it has every resource type and every feature that `scenario` uses.
    pub fn can_run(&self, scenario: &Scenario) -> bool {
        self.target.has_types_of(scenario) && self.lacked_features(scenario).is_empty()
    }

    pub(crate) fn lacked_features(&self, scenario: &Scenario) -> Features {
        let mut lacked = scenario.features();
        lacked.retain(|one| !self.traits.features.contains(one) && !one.can_be_overlooked());
        lacked
    }
}
