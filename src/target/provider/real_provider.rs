//! A provider under test, with all that its processes share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::declaration::coerce;
use super::release::Release;
use super::settings::{self, Settings};
use super::substitutions::Secrets;
use super::world::World;
use super::{Leftover, Survey};
use crate::cloud::Cloud;
use crate::engine::install::Installer;
use crate::engine::{DEFAULT_ENGINE, Identity, ProviderSpec, Recipe};
use crate::error::{Error, Result};
use crate::scenario::origin::STEM;
use crate::scenario::{Layout, Scenario, Type, Value};
use crate::strategies::shrink::{FixedTypes, Shrink};
use crate::target::simulated::set_schemas;
use crate::target::{Packing, ScenarioSource, Scope, Subject, Target};
use crate::trace::State;

/// The default limits on objects that exist at once, summed over jobs.
const MAX_LOCAL_OBJECTS: usize = 512;
const MAX_REAL_OBJECTS: usize = 48;
const LOCAL_CALL_LIMIT: Duration = Duration::from_secs(20);
const REAL_CALL_LIMIT: Duration = Duration::from_secs(20 * 60);

/// What the user has said about testing providers.
#[derive(Debug, Clone, Default)]
pub(crate) struct ProviderOptions {
    pub settings: Settings,
    pub allows_real_objects: bool,
    pub call_limit: Option<Duration>,
    pub jobs: usize,
    /// The variables that the subject sets.
    pub env: BTreeMap<String, String>,
    /// The names of the variables whose values are never shown.
    pub private_names: BTreeSet<String>,
}

/// Which build of the provider.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Build {
    #[default]
    Current,
    /// The build that `--upgrade-from` names.
    Earlier,
}

pub(crate) struct RealProvider {
    pub(super) current: Release,
    pub(super) earlier: Option<Release>,
    pub(super) settings: Settings,
    pub(super) env: BTreeMap<String, String>,
    pub(super) world: World,
    pub(super) secrets: Secrets,
    pub(super) call_limit: Duration,
    /// Whether the provider may be configured, and so contact its API. False in a dry run.
    pub(super) is_live: bool,
    jobs: usize,
    pub(super) leftovers: Mutex<BTreeSet<Leftover>>,
    /// In a search, the types that the user has named. Unset in a replay, where any type in the
    /// scenarios is allowed.
    pub(super) named_types: OnceLock<BTreeSet<String>>,
    /// The types whose `observe` has shown an object, and so is known to work.
    pub(super) observed_types: Mutex<BTreeSet<String>>,
}

impl ProviderOptions {
    /// Refuses a provider that may make real objects, unless the user has agreed to that.
    pub(crate) fn check(&self, spec: &ProviderSpec) -> Result<()> {
        if spec.is_local() || self.allows_real_objects {
            return Ok(());
        }
        Err(Error::Input(format!(
            "{spec} is not known to be local. {}\nUse an account that holds nothing of value. To go \
             ahead, add --allow-real-objects; to contact nothing, use `samestate provider --dry-run`",
            warning(&self.settings)
        )))
    }
}

impl RealProvider {
    /// Unless it `is_live`, the provider is never configured.
    pub(crate) fn open(
        spec: &ProviderSpec,
        earlier: Option<&ProviderSpec>,
        options: &ProviderOptions,
        installer: &Installer,
        is_live: bool,
    ) -> Result<Self> {
        [Some(spec), earlier]
            .into_iter()
            .flatten()
            .filter(|_| is_live)
            .try_for_each(|one| options.check(one))?;
        // Ignore settings that are for another provider, so that a local provider's regressions can
        // be replayed from the same folder.
        let is_for_another = options
            .settings
            .source
            .as_ref()
            .is_some_and(|source| spec.is_local() && source.name() != spec.name());
        let settings = if is_for_another { Settings::default() } else { options.settings.clone() };
        let mut env = options.env.clone();
        for name in settings.env.iter().filter(|name| is_live && !options.env.contains_key(*name)) {
            // An unset variable is an error: the provider would fall back on a default server or
            // account.
            let value =
                std::env::var(name).ok().filter(|value| !value.is_empty()).ok_or_else(|| {
                    Error::Input(format!(
                        "{}: `env` lists {name}, which is not set; set it, or take it off the list",
                        settings.place("")
                    ))
                })?;
            env.insert(name.clone(), value);
        }
        let mut variables = settings.variables(&env, is_live)?;
        variables.extend(env.clone());
        // A variable that the subject sets is a flag and may be shown, unless it is marked private.
        // All others are hidden.
        let mut private = variables.clone();
        private.retain(|name, _| {
            !options.env.contains_key(name) || options.private_names.contains(name)
        });
        Secrets::remember(&private);
        let current = Release::open(spec, installer, &env)?;
        if let Some(stray) = settings.resources.keys().find_map(|kind| current.resource(kind).err())
        {
            return Err(Error::Input(format!("{}: {stray}", settings.place(".resources"))));
        }
        let secrets =
            Secrets::gather(&settings, &current.provider()?.block(), &variables, &private);
        let world = World::of(&settings, &variables);
        let default_limit = if spec.is_local() { LOCAL_CALL_LIMIT } else { REAL_CALL_LIMIT };
        Ok(Self {
            earlier: earlier.map(|earlier| Release::open(earlier, installer, &env)).transpose()?,
            current,
            settings,
            env,
            world,
            secrets,
            call_limit: options.call_limit.unwrap_or(default_limit),
            is_live,
            jobs: options.jobs.max(1),
            leftovers: Mutex::default(),
            named_types: OnceLock::new(),
            observed_types: Mutex::default(),
        })
    }

    pub(crate) fn spec(&self) -> &ProviderSpec {
        &self.current.spec
    }

    pub(super) fn release(&self, build: Build) -> &Release {
        self.earlier.as_ref().filter(|_| build == Build::Earlier).unwrap_or(&self.current)
    }

    pub(super) fn is_local(&self) -> bool {
        self.spec().is_local()
    }

    /// How many objects may live at once, and how many of them in one job.
    pub(super) fn room(&self) -> (usize, usize) {
        let default = if self.is_local() { MAX_LOCAL_OBJECTS } else { MAX_REAL_OBJECTS };
        let all = self.settings.max_objects.map_or(default, usize::from);
        (all, all / self.jobs)
    }

    /// The provider's own config, with the variables filled in.
    pub(super) fn config(&self, block: &Type) -> Result<Value> {
        let config = coerce(block, &self.secrets.reveal(&settings::table(&self.settings.config)));
        block.check_literal(&config).map_err(|problem| {
            Error::Input(format!(
                "{}: {}",
                self.settings.place(".config"),
                self.secrets.hide(&problem)
            ))
        })?;
        Ok(block.conform(&config))
    }
}

fn warning(settings: &Settings) -> String {
    format!(
        "The test creates, changes and deletes real objects wherever the provider's config \
             points: up to {} at a time, each with a name that starts with `{}`, or belonging to such an \
             object. A type that can have neither is tested only if you name it. It destroys them at the end.",
        settings.max_objects.map_or(MAX_REAL_OBJECTS, usize::from),
        settings.prefix.as_deref().unwrap_or(STEM)
    )
}

impl Target for RealProvider {
    fn has_types_of(&self, scenario: &Scenario) -> bool {
        let has =
            |kind: &String| self.current.offer.resources.contains_key(kind) && self.may_test(kind);
        scenario.provider().is_some() && scenario.schemas.keys().all(has)
    }

    fn scenarios(self: Arc<Self>, scope: Scope<'_>) -> Result<Box<dyn ScenarioSource>> {
        if scope.schema.is_some() {
            return Err(Error::Input("a provider has its own schema; drop --schema".into()));
        }
        if !self.is_local() {
            (scope.warn)(&warning(&self.settings));
        }
        let mut survey = Survey::explore(&self, &scope)?;
        survey.try_out()?;
        Ok(Box::new(survey))
    }

    /// Applies drift only to the cloud, which here is just a mirror of what `observe` sees. The
    /// provider workspace deletes the real object.
    fn prepare_step(
        &self,
        cloud: &mut Cloud,
        scenario: &Scenario,
        index: usize,
        _: &Layout,
        state: &State,
    ) {
        let deleted =
            scenario.steps[index].drift.iter().filter_map(|drift| state.current(drift.resource()));
        deleted.for_each(|held| drop(cloud.objects.remove(&held.id)));
        set_schemas(cloud, scenario.schemas_at(index));
    }

    fn shrinking(&self) -> &'static dyn Shrink {
        &FixedTypes
    }

    fn culprit(
        &self,
        own: &Identity,
        _: Option<bool>,
        unbridged: Option<bool>,
    ) -> Option<&'static str> {
        Some(if !own.is_pulumi() || unbridged? { "the provider" } else { "the bridge" })
    }

    /// Few shrink candidates per round, since each makes real objects and there are few possible
    /// edits.
    fn packing(&self) -> Packing {
        Packing { scenarios: Some(24), violations: 10, candidates: 12, is_isolated: true }
    }

    /// Under Pulumi, also run the provider under OpenTofu, to tell the bridge's bugs from the
    /// provider's.
    fn required_peer(&self, subject: &Subject) -> Option<Recipe> {
        let recipe = subject.identity().is_pulumi().then(|| subject.recipe.clone())?;
        Some(Recipe { engine: DEFAULT_ENGINE, bridge: None, args: Vec::new(), ..recipe })
    }

    fn leftovers(&self) -> BTreeSet<Leftover> {
        crate::locked(&self.leftovers).clone()
    }
}
