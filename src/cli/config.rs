//! `samestate.toml`, and how flags override it.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::num::{NonZeroU16, NonZeroU64};
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use regex::Regex;
use serde::{Deserialize, Deserializer};

use super::args::{self, BudgetArgs, SubjectArgs};
use super::misnamed;
use crate::campaign::Budget;
use crate::campaign::matrix::Matrix;
use crate::engine::Family;
use crate::engine::install::{Installer, Source};
use crate::engine::{DEFAULT_ENGINE, Layer, Overrides, Recipe, Spec};
use crate::error::{Error, Result};
use crate::finding::Status;
use crate::finding::Store;
use crate::oracle::{self, Oracle};
use crate::report::console;
use crate::scenario::{Feature, Features};
use crate::strategies::Aim;
use crate::target::provider::{Jobs, ProviderOptions, Settings};
use crate::target::{Setup, Subject, Unimplemented};
use crate::{credentials, files, parsing};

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
    /// Variables for that engine alone. An empty value unsets one.
    upgrade_from_env: BTreeMap<String, String>,
    /// Arguments for that engine, in place of `args`. [""] leaves none.
    upgrade_from_args: Vec<String>,
    /// Variables for the engine and the provider.
    env: BTreeMap<String, String>,
    /// Names of your own variables that they get too. The values are never stored.
    pass_env: BTreeSet<String>,
    /// Arguments for the engine's planning commands.
    args: Vec<String>,
    /// How long one engine call may take, such as "2m".
    #[serde(deserialize_with = "duration")]
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    call_timeout: Option<Duration>,
    /// Regular expressions for the errors that mean a missing feature.
    #[serde(deserialize_with = "patterns")]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    not_implemented: Vec<Regex>,
    /// The only oracles to check.
    oracles: Vec<String>,
    /// Every scenario uses one of these features.
    #[serde(deserialize_with = "features")]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    features: Vec<Feature>,
    /// No scenario uses any of these features.
    #[serde(deserialize_with = "features")]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    without: Vec<Feature>,
    /// A number, or "today" for the date in UTC.
    #[serde(deserialize_with = "seed")]
    #[cfg_attr(test, schemars(extend("type" = ["integer", "string"])))]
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
    /// Under --baseline, a change of behaviour fails the run too.
    pub fail_on_change: bool,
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

fn seed<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    let written = toml::Value::deserialize(from)?;
    let text = written.as_str().map_or_else(|| written.to_string(), str::to_owned);
    args::seed(&text).map(Some).map_err(serde::de::Error::custom)
}

fn features<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Feature>, D::Error> {
    let names = Vec::<String>::deserialize(from)?;
    names.iter().map(|name| Feature::named(name).map_err(serde::de::Error::custom)).collect()
}

fn patterns<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Regex>, D::Error> {
    let texts = Vec::<String>::deserialize(from)?;
    texts.iter().map(|text| args::pattern(text).map_err(serde::de::Error::custom)).collect()
}

fn flag_or<'a, T>(flag: &'a [T], setting: &'a [T]) -> &'a [T] {
    if flag.is_empty() { setting } else { flag }
}

impl Config {
    pub(super) fn load(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path.or(Some(Path::new(FILE)).filter(|path| path.exists())) else {
            misnamed::settings(FILE).iter().for_each(|word| console::warn(word));
            return Ok(Self::default());
        };
        let path = &files::expand_home(path);
        let (origin, text) = (path.display().to_string(), files::read_text(path)?);
        let refuse = |cause: toml::de::Error| {
            let before = cause.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            Error::Input(format!(
                "{origin}:{line}: {}",
                credentials::redact(&parsing::reword(cause.message()))
            ))
        };
        let loose: toml::Table = toml::from_str(&text).map_err(refuse)?;
        if let Some(format) = loose.get("format") {
            parsing::check_format(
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
        self.install.mirror.iter().for_each(|url| credentials::remember_embedded(url));
        let sources = self.install.sources.clone().unwrap_or(default.sources);
        Installer {
            sources,
            mirror: self.install.mirror.clone(),
            announce: console::task,
            ..default
        }
    }

    /// A recipe for each pair of engine and layer in the flags or settings. If they name no engine,
    /// the engines are `otherwise`.
    pub(super) fn recipes(&self, flags: &SubjectArgs, otherwise: &[Spec]) -> Vec<Recipe> {
        let engines = flag_or(flag_or(&flags.engines, &self.engines), otherwise);
        let layers = flag_or(flag_or(&flags.layers, &self.layers), &[Layer::Native]);
        let recipe = |(engine, layer): (&Spec, &Layer)| Recipe {
            layer: *layer,
            bridge: flags.bridge.clone().or(self.bridge.clone()),
            provider: flags.provider.clone(),
            upgrade_from: flags.upgrade_from.clone().or(self.upgrade_from.clone()),
            earlier: Overrides {
                env: self
                    .upgrade_from_env
                    .clone()
                    .into_iter()
                    .chain(flags.upgrade_from_env.clone())
                    .collect(),
                args: flag_or(&flags.upgrade_from_args, &self.upgrade_from_args).to_vec(),
            },
            env: self.assigned_env(flags),
            args: flag_or(&flags.args, &self.args).to_vec(),
            counters: flags.counters.clone(),
            ..Recipe::of(engine.clone())
        };
        engines.iter().cartesian_product(layers).map(recipe).collect()
    }

    /// The variables that are given with their values. `--env NAME` wins over the settings' value.
    fn assigned_env(&self, flags: &SubjectArgs) -> BTreeMap<String, String> {
        let set =
            self.env.clone().into_iter().filter(|(name, _)| !flags.inherited_env().contains(name));
        set.chain(flags.assigned_env()).collect()
    }

    /// Adds this command's credentials to `recipe`, since a recipe from a stored regression has
    /// none.
    fn with_credentials(&self, flags: &SubjectArgs, recipe: &Recipe) -> Recipe {
        let mut env = self.assigned_env(flags);
        env.retain(|name, value| credentials::is_credential(name, value));
        env.extend(recipe.env.clone());
        let inherited = self.pass_env.iter().chain(flags.inherited_env()).cloned().collect();
        Recipe { env, inherited, ..recipe.clone() }
    }

    /// Tells the user which variables and arguments are treated as credentials, since those are
    /// left out of the subject's identity and of stored findings.
    pub(super) fn announce_credentials(&self, flags: &SubjectArgs) {
        let env = self.assigned_env(flags);
        let names = env.iter().filter(|(name, value)| credentials::is_credential(name, value));
        let args = flag_or(&flags.args, &self.args)
            .iter()
            .filter(|arg| !credentials::embedded_in(arg).is_empty());
        let all = names
            .map(|(name, _)| name.clone())
            .chain(args.map(|arg| credentials::redact(arg)))
            .join(", ");
        if !all.is_empty() {
            console::notice(&console::inert(&format!(
                "Taken for a credential, so passed on but never shown or stored: {all}"
            )));
        }
    }

    pub(super) fn prepare(&self, flags: &SubjectArgs, recipes: &[Recipe]) -> Result<Vec<Subject>> {
        self.prepare_for(flags, recipes, self.chosen_jobs(None))
    }

    /// Prepares the subjects. A real provider's `max_objects` is divided among `jobs`.
    pub(super) fn prepare_for(
        &self,
        flags: &SubjectArgs,
        recipes: &[Recipe],
        jobs: Jobs,
    ) -> Result<Vec<Subject>> {
        let prepare = |recipe: &Recipe| {
            let recipe = &self.with_credentials(flags, recipe);
            let setup = Setup {
                installer: self.installer(),
                time_limit: flags.call_timeout.or(self.call_timeout),
                provider: self.options_for(flags, recipe, jobs)?,
            };
            Subject::prepare(recipe, &setup)
        };
        let mut subjects: Vec<Subject> = recipes.iter().map(prepare).try_collect()?;
        let origins = subjects.iter().map(Subject::origin).collect_vec();
        for subject in &mut subjects {
            subject.tell_apart(&origins);
            subject.unimplemented =
                Unimplemented(flag_or(&flags.not_implemented, &self.not_implemented).to_vec());
        }
        Ok(subjects)
    }

    pub(super) fn options(&self, flags: &SubjectArgs) -> Result<ProviderOptions> {
        let recipe = Recipe { env: self.assigned_env(flags), ..Recipe::of(DEFAULT_ENGINE) };
        self.options_for(flags, &self.with_credentials(flags, &recipe), self.chosen_jobs(None))
    }

    fn options_for(
        &self,
        flags: &SubjectArgs,
        recipe: &Recipe,
        jobs: Jobs,
    ) -> Result<ProviderOptions> {
        Ok(ProviderOptions {
            settings: self.provider.clone(),
            allows_real_objects: flags.allow_real_objects,
            call_limit: flags.call_timeout.or(self.call_timeout),
            jobs,
            notice: Some(console::warn),
            env: recipe.variables()?,
            private_names: recipe.private_names().into_iter().map(str::to_owned).collect(),
        })
    }

    /// The seed that was given, or else a random one that is short enough to type and exact in
    /// every JSON reader.
    pub(super) fn seed(&self, flags: &BudgetArgs) -> u64 {
        flags.seed.or(self.seed).unwrap_or_else(|| RandomState::new().hash_one(0) % 1_000_000_000)
    }

    pub(super) fn chosen_jobs(&self, flag: Option<NonZeroU16>) -> Jobs {
        let count = self.jobs(flag);
        if flag.or(self.jobs).is_some() { Jobs::Chosen(count) } else { Jobs::Cores(count) }
    }

    pub(super) fn jobs(&self, flag: Option<NonZeroU16>) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        flag.or(self.jobs).map_or_else(cores, |jobs| jobs.get().into())
    }

    /// Prepares the controls: subjects that attribute a finding to the engine, the SDK or the
    /// bridge. If one cannot be prepared, the run goes on, and findings may lack their attribution.
    pub(super) fn controls(
        &self,
        flags: &SubjectArgs,
        subjects: &[Subject],
    ) -> Result<Vec<Subject>> {
        let mut controls: Vec<Subject> = Vec::new();
        for recipe in subjects.iter().flat_map(|subject| subject.target.controls(subject)) {
            let is_there = |new: &Subject| {
                subjects.iter().chain(&controls).any(|old| old.identity() == new.identity())
            };
            match self.prepare(flags, &[recipe]) {
                Ok(prepared) => {
                    controls.extend(prepared.into_iter().filter(|new| !is_there(new)).collect_vec())
                }
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                Err(error) => {
                    console::notice(&format!("Findings may not say whose they are: {error}"))
                }
            }
        }
        Ok(controls)
    }

    /// Prepares the releases that the regressions in `store` name, of the subjects' engines. Only
    /// those that are installed are used, but a local Terraform or OpenTofu gets its nearest one.
    pub(super) fn releases(
        &self,
        flags: &SubjectArgs,
        subjects: &[Subject],
        store: &Store,
    ) -> Result<Vec<Subject>> {
        let (installed, mut recipes) = (self.installer().installed(), Vec::new());
        for subject in subjects.iter().filter(|one| {
            one.baseline.is_none()
                && one.recipe.provider.is_none()
                && one.recipe.upgrade_from.is_none()
        }) {
            let own = subject.identity();
            let Spec::Release(family, _) = own.recipe().engine else { continue };
            let sighted = store
                .all()
                .flat_map(|record| &record.sightings)
                .filter(|seen| seen.status != Status::New)
                .map(|seen| &seen.subject);
            let versions: BTreeSet<_> = sighted
                .filter(|seen| {
                    seen.engine == own.engine && !seen.local_build && seen.version.pre.is_empty()
                })
                .map(|seen| &seen.version)
                .collect();
            // Pulumi may take a long time to build.
            let nearest = own
                .nearest(versions.iter().copied())
                .filter(|_| own.local_build && family != Family::Pulumi);
            let is_wanted = |version| {
                Some(version) == nearest
                    || installed
                        .iter()
                        .any(|(other, at_hand, _)| (*other, at_hand) == (family, version))
            };
            let others = versions.iter().copied().filter(|version| {
                is_wanted(*version) && (own.local_build || **version != own.version)
            });
            recipes.extend(others.map(|version| Recipe {
                engine: Spec::Release(family, version.clone()),
                counters: None,
                ..subject.recipe.clone()
            }));
        }
        let mut releases = Vec::new();
        for recipe in recipes.into_iter().unique_by(Recipe::flags) {
            match self.prepare(flags, &[recipe]) {
                Ok(prepared) => releases.extend(prepared),
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                Err(error) => console::warn(&format!(
                    "A new bug may be taken for a known one, with no release to compare with: {error}"
                )),
            }
        }
        Ok(releases)
    }

    pub(super) fn oracles(&self, flags: &[String]) -> Result<Vec<&'static dyn Oracle>> {
        match flag_or(flags, &self.oracles) {
            [] => Ok(oracle::all().to_vec()),
            names => names.iter().unique().map(|name| oracle::named(name)).collect(),
        }
    }

    pub(super) fn aim(&self, flags: &BudgetArgs) -> Result<Aim> {
        let [any_of, none_of]: [Features; 2] =
            [(&flags.features, &self.features), (&flags.without, &self.without)]
                .map(|(flag, setting)| flag_or(flag, setting).iter().copied().collect());
        match any_of.intersection(&none_of).next() {
            Some(both) => {
                Err(Error::Input(format!("`{both}` is both asked for and left out; keep one")))
            }
            None => Ok(Aim { any_of, none_of }),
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
        files::expand_home(flag.or(self.out.as_deref()).unwrap_or(Path::new("samestate-out")))
    }

    pub(super) fn regressions(&self, flag: Option<&Path>) -> PathBuf {
        files::expand_home(flag.or(self.regressions.as_deref()).unwrap_or(Path::new("regressions")))
    }

    pub(super) fn store(&self, flag: Option<&Path>) -> Result<Store> {
        let folder = self.regressions(flag);
        let store = Store::open(&folder, self.shipped_regressions != Some(false))?;
        let is_named = flag.is_some() || self.regressions.is_some();
        let missing =
            (!folder.exists()).then(|| misnamed::regressions(&folder, is_named)).flatten();
        store.warnings.iter().chain(&missing).for_each(|word| console::warn(word));
        Ok(store)
    }
}
