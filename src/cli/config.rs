//! `samestate.toml`, and how flags override it.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::num::{NonZeroU16, NonZeroU64};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Deserializer};

use super::args::{self, BudgetArgs, SubjectArgs};
use crate::campaign::Budget;
use crate::campaign::matrix::Matrix;
use crate::engine::install::{Installer, Source};
use crate::engine::{DEFAULT_TOFU, Family, Layer, Recipe, Spec, Subject, TIME_LIMIT};
use crate::error::{Error, Result};
use crate::files;
use crate::oracle::{self, Oracle};
use crate::provider::{Permit, ProviderSpec, Settings, Site};
use crate::regression::Store;
use crate::report::console;

/// What is installed when a run needs an engine and none is named.
pub(super) const DEFAULT_ENGINE: Spec = Spec::Release(Family::Tofu, DEFAULT_TOFU);
pub(super) const FILE: &str = "samestate.toml";
const FORMAT: u32 = 1;
const DEFAULT_TIME: Duration = Duration::from_secs(60);

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(super) struct Config {
    #[serde(skip)]
    pub origin: String,
    /// The version of this format.
    format: Option<u64>,
    /// Releases such as tofu@1.11.5, names on PATH, or paths.
    engines: Vec<Spec>,
    layers: Vec<Layer>,
    /// A version, or the path of a checkout.
    bridge: Option<String>,
    /// An older engine that runs the first steps of some histories.
    upgrade_from: Option<Spec>,
    /// Variables for the engine and the provider.
    env: BTreeMap<String, String>,
    /// Arguments for the engine's planning commands.
    args: Vec<String>,
    /// How long one engine call may take, such as "2m".
    #[serde(deserialize_with = "duration")]
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    call_timeout: Option<Duration>,
    /// The only oracles to check.
    oracles: Vec<String>,
    seed: Option<u64>,
    /// How long to search, such as "10m".
    #[serde(deserialize_with = "duration")]
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    time: Option<Duration>,
    /// How many scenarios to check, in place of `time`.
    cases: Option<NonZeroU64>,
    jobs: Option<NonZeroU16>,
    out: Option<PathBuf>,
    regressions: Option<PathBuf>,
    /// If false, the bugs that samestate ships with count as new.
    shipped_regressions: Option<bool>,
    pub fail_on_minor: bool,
    install: Install,
    pub matrix: Option<Matrix>,
    pub provider: Settings,
}

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
struct Install {
    sources: Option<Vec<Source>>,
    mirror: Option<String>,
}

fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    let written = toml::Value::deserialize(from)?;
    let text =
        written.as_str().ok_or("write a length of time in quotes, such as \"90s\"".to_owned());
    text.and_then(args::duration).map(Some).map_err(serde::de::Error::custom)
}

fn flag_or<'a, T>(flag: &'a [T], setting: &'a [T]) -> &'a [T] {
    if flag.is_empty() { setting } else { flag }
}

impl Config {
    pub(super) fn load(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path.or(Some(Path::new(FILE)).filter(|path| path.exists())) else {
            return Ok(Self::default());
        };
        let (origin, text) = (path.display().to_string(), files::read_text(path)?);
        let refuse = |cause: toml::de::Error| {
            let before = cause.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            Error::Input(format!("{origin}:{line}: {}", files::with_suggestion(cause.message())))
        };
        let loose: toml::Table = toml::from_str(&text).map_err(refuse)?;
        if let Some(format) = loose.get("format") {
            files::check_format(
                &origin,
                format.as_integer().and_then(|number| number.try_into().ok()),
                FORMAT,
            )?;
        }
        let config: Self = toml::from_str(&text).map_err(refuse)?;
        if config.time.is_some() && config.cases.is_some() {
            return Err(Error::Input(format!(
                "{origin}: `time` and `cases` are both set; keep one"
            )));
        }
        Ok(Self {
            origin,
            provider: Settings { file: path.to_owned(), ..config.provider },
            ..config
        })
    }

    pub(super) fn installer(&self) -> Installer {
        let default = Installer::default();
        let sources = self.install.sources.clone().unwrap_or(default.sources);
        Installer {
            sources,
            mirror: self.install.mirror.clone(),
            announce: console::task,
            ..default
        }
    }

    /// Every engine that is named, or else each of `otherwise`, on every layer that is named.
    pub(super) fn recipes(&self, flags: &SubjectArgs, otherwise: &[Spec]) -> Vec<Recipe> {
        let engines = flag_or(flag_or(&flags.engines, &self.engines), otherwise);
        let layers = flag_or(flag_or(&flags.layers, &self.layers), &[Layer::Native]);
        let recipe = |(engine, layer): (&Spec, &Layer)| Recipe {
            layer: *layer,
            bridge: flags.bridge.clone().or(self.bridge.clone()),
            provider: flags.provider.clone(),
            upgrade_from: flags.upgrade_from.clone().or(self.upgrade_from.clone()),
            env: self.env.clone().into_iter().chain(flags.env.clone()).collect(),
            args: flag_or(&flags.args, &self.args).to_vec(),
            counters: flags.counters.clone(),
            ..Recipe::of(engine.clone())
        };
        engines.iter().cartesian_product(layers).map(recipe).collect()
    }

    pub(super) fn prepare(&self, flags: &SubjectArgs, recipes: &[Recipe]) -> Result<Vec<Subject>> {
        self.prepare_for(flags, recipes, 1)
    }

    /// `jobs` share a real provider's room for objects.
    pub(super) fn prepare_for(
        &self,
        flags: &SubjectArgs,
        recipes: &[Recipe],
        jobs: usize,
    ) -> Result<Vec<Subject>> {
        let (installer, limit) =
            (self.installer(), flags.call_timeout.or(self.call_timeout).unwrap_or(TIME_LIMIT));
        let prepare = |recipe: &Recipe| {
            let Some(provider) = &recipe.provider else {
                return Subject::prepare(recipe, &installer, limit);
            };
            let earlier = recipe.upgrade_from.as_ref().map(|spec| match spec {
                Spec::Binary(text) => text.to_string_lossy().parse::<ProviderSpec>().map_err(Error::Input),
                engine => Err(Error::Input(format!("--upgrade-from {engine}: with a provider, name an older release of that, as NAMESPACE/NAME@VERSION"))),
            });
            let permit = Permit {
                env: recipe.env.clone().into_iter().collect(),
                ..self.permit(flags, jobs)
            };
            permit.check(provider)?;
            let engine = Recipe {
                provider: None,
                upgrade_from: None,
                layer: Layer::Native,
                ..recipe.clone()
            };
            let site = Site::open(
                [Some(provider), earlier.transpose()?.as_ref()],
                &permit,
                &installer,
                true,
            )?;
            Subject::prepare(&engine, &installer, limit)?.hosting(
                recipe,
                Arc::new(site),
                &installer,
                limit,
            )
        };
        let mut subjects: Vec<Subject> = recipes.iter().map(prepare).try_collect()?;
        let origins = subjects.iter().map(Subject::origin).collect_vec();
        subjects.iter_mut().for_each(|subject| subject.tell_apart(&origins));
        Ok(subjects)
    }

    pub(super) fn permit(&self, flags: &SubjectArgs, jobs: usize) -> Permit {
        Permit {
            settings: self.provider.clone(),
            allows_real_objects: flags.allow_real_objects,
            call_limit: flags.call_timeout.or(self.call_timeout),
            jobs,
            env: self.env.clone().into_iter().chain(flags.env.clone()).collect(),
        }
    }

    /// A random one is short enough to type, and exact in every JSON reader.
    pub(super) fn seed(&self, flags: &BudgetArgs) -> u64 {
        flags.seed.or(self.seed).unwrap_or_else(|| RandomState::new().hash_one(0) % 1_000_000_000)
    }

    pub(super) fn jobs(&self, flags: &BudgetArgs) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        flags.jobs.or(self.jobs).map_or_else(cores, |jobs| jobs.get().into())
    }

    /// For each SDK layer, the same engine without it; for Pulumi, OpenTofu on the same layer.
    /// One that cannot be had only costs a finding its attribution.
    pub(super) fn bystanders(
        &self,
        flags: &SubjectArgs,
        subjects: &[Subject],
    ) -> Result<Vec<Subject>> {
        let mut bystanders: Vec<Subject> = Vec::new();
        for subject in subjects.iter().filter(|subject| subject.site.is_none()) {
            let layer = subject.identity().layer;
            let native = (layer != Layer::Native)
                .then(|| Recipe { layer: Layer::Native, ..subject.recipe.clone() });
            let unbridged = subject
                .identity()
                .is_pulumi()
                .then(|| Recipe { layer, ..Recipe::of(DEFAULT_ENGINE) });
            for recipe in native.into_iter().chain(unbridged) {
                let is_there = |new: &Subject| {
                    subjects.iter().chain(&bystanders).any(|old| old.identity() == new.identity())
                };
                match self.prepare(flags, &[recipe]) {
                    Ok(prepared) => bystanders
                        .extend(prepared.into_iter().filter(|new| !is_there(new)).collect_vec()),
                    Err(Error::Interrupted) => return Err(Error::Interrupted),
                    Err(error) => {
                        console::notice(&format!("Findings may not say whose they are: {error}"))
                    }
                }
            }
        }
        Ok(bystanders)
    }

    pub(super) fn oracles(&self, flags: &[String]) -> Result<Vec<&'static dyn Oracle>> {
        match flag_or(flags, &self.oracles) {
            [] => Ok(oracle::all().to_vec()),
            names => names.iter().unique().map(|name| oracle::named(name)).collect(),
        }
    }

    pub(super) fn budget(&self, flags: &BudgetArgs) -> Budget {
        let budget = |time: Option<Duration>, cases: Option<NonZeroU64>| {
            time.map(Budget::Time).or(cases.map(|cases| Budget::Cases(cases.get())))
        };
        budget(flags.time, flags.cases)
            .or(budget(self.time, self.cases))
            .unwrap_or(Budget::Time(DEFAULT_TIME))
    }

    pub(super) fn out(&self, flag: Option<&Path>) -> PathBuf {
        flag.or(self.out.as_deref()).unwrap_or(Path::new("samestate-out")).to_owned()
    }

    pub(super) fn store(&self, flag: Option<&Path>) -> Result<Store> {
        Store::open(
            flag.or(self.regressions.as_deref()).unwrap_or(Path::new("regressions")),
            self.shipped_regressions != Some(false),
        )
    }
}
