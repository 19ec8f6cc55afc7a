//! A provider under test, with all that its processes share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use super::declaration::{Declared, coerce};
use super::lease::Lease;
use super::ownership::Markers;
use super::release::Release;
use super::settings::{self, Settings};
use super::substitutions::Secrets;
use super::timing::slowness;
use super::world::World;
use super::{Leftover, Survey};
use crate::cloud::Cloud;
use crate::engine::install::Installer;
use crate::engine::{DEFAULT_ENGINE, Identity, ProviderSpec, Recipe};
use crate::error::{Error, Result};
use crate::scenario::origin::STEM;
use crate::scenario::{Drift, Layout, Resource, Scenario, Type, Value};
use crate::strategies::shrink::{FixedTypes, Shrink};
use crate::target::simulated::set_schemas;
use crate::target::{Packing, ScenarioSource, Scope, Subject, Target};
use crate::trace::State;

/// The default limits on objects that exist at once: on this machine, and anywhere else.
const MAX_LOCAL_OBJECTS: usize = 512;
const MAX_REAL_OBJECTS: usize = 48;
/// Jobs on a real API mostly wait, so there are more of them than cores. Each has an engine in
/// memory, and needs room for a few scenarios.
const WAITING_JOBS: usize = 12;
const OBJECTS_PER_JOB: usize = 8;
/// Local providers whose resources may be prerequisites of another provider's.
const COMPANIONS: [(&str, &str); 2] =
    [("tls_", "hashicorp/tls@4.3.0"), ("random_", "hashicorp/random@3.9.0")];
const LOCAL_CALL_LIMIT: Duration = Duration::from_secs(20);
const REAL_CALL_LIMIT: Duration = Duration::from_secs(20 * 60);

/// What the user has said about testing providers.
#[derive(Debug, Clone, Default)]
pub(crate) struct ProviderOptions {
    pub settings: Settings,
    pub allows_real_objects: bool,
    pub call_limit: Option<Duration>,
    pub jobs: Jobs,
    /// Tells the user what a run is waiting for.
    pub notice: Option<fn(&str)>,
    /// The variables that the subject sets.
    pub env: BTreeMap<String, String>,
    /// The names of the variables whose values are never shown.
    pub private_names: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Jobs {
    Chosen(usize),
    /// The user has not chosen, and there are so many cores.
    Cores(usize),
}

impl Default for Jobs {
    fn default() -> Self {
        Self::Chosen(1)
    }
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
    max_objects: usize,
    pub(super) notice: Option<fn(&str)>,
    pub(super) installer: Installer,
    /// One for each of `COMPANIONS`. `None` if it could not be installed.
    companions: [OnceLock<Option<Release>>; 2],
    pub(super) lease: Mutex<Weak<Lease>>,
    /// The length of a timed search.
    pub(super) budget: OnceLock<Duration>,
    pub(super) known_markers: Mutex<BTreeMap<(String, bool), Markers>>,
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
            warning(
                &self.settings,
                self.settings.max_objects.map_or(MAX_REAL_OBJECTS, usize::from)
            )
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
        settings.check()?;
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
        if let Some(stray) = settings.hinted_types().find_map(|kind| current.resource(kind).err()) {
            return Err(Error::Input(format!("{}: {stray}", settings.place(".resources"))));
        }
        let secrets = Secrets::gather(&settings, &current.provider()?.block, &variables, &private);
        let world = World::of(&settings, &variables);
        let default_limit = if spec.is_local() { LOCAL_CALL_LIMIT } else { REAL_CALL_LIMIT };
        let is_here = spec.is_local() || settings.names_only_loopback(&variables);
        let default_room = if is_here { MAX_LOCAL_OBJECTS } else { MAX_REAL_OBJECTS };
        let max_objects = settings.max_objects.map_or(default_room, usize::from);
        let jobs = match options.jobs {
            Jobs::Cores(_) if !spec.is_local() => (max_objects / OBJECTS_PER_JOB).min(WAITING_JOBS),
            Jobs::Cores(count) | Jobs::Chosen(count) => count,
        };
        Ok(Self {
            earlier: earlier.map(|earlier| Release::open(earlier, installer, &env)).transpose()?,
            current,
            settings,
            env,
            world,
            secrets,
            call_limit: options.call_limit.unwrap_or(default_limit),
            is_live,
            jobs: jobs.clamp(1, max_objects),
            max_objects,
            notice: options.notice,
            installer: installer.clone(),
            companions: Default::default(),
            lease: Mutex::default(),
            budget: OnceLock::new(),
            known_markers: Mutex::default(),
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

    /// The release that has this type: a build of the provider under test, or else a companion.
    pub(super) fn release_of(&self, kind: &str, build: Build) -> &Release {
        let own = self.release(build);
        let at = COMPANIONS.iter().position(|(prefix, _)| kind.starts_with(prefix));
        let at = at.filter(|at| {
            let prefix = COMPANIONS[*at].0;
            let mut later = own.offer.resources.range(prefix.to_owned()..);
            later.next().is_none_or(|(first, _)| !first.starts_with(prefix))
        });
        let companion = at.and_then(|at| {
            let open = || {
                Release::open(&COMPANIONS[at].1.parse().ok()?, &self.installer, &BTreeMap::new())
                    .ok()
            };
            self.companions[at].get_or_init(open).as_ref()
        });
        companion.filter(|release| release.offer.resources.contains_key(kind)).unwrap_or(own)
    }

    pub(super) fn is_companion(&self, release: &Release) -> bool {
        self.companions
            .iter()
            .filter_map(|one| one.get()?.as_ref())
            .any(|one| std::ptr::eq(one, release))
    }

    pub(super) fn resource(&self, kind: &str, build: Build) -> Result<Arc<Declared>> {
        self.release_of(kind, build).resource(kind)
    }

    /// The data source that has the name of a resource type.
    pub(super) fn data_source(&self, kind: &str, build: Build) -> Option<Declared> {
        let release = self.release_of(kind, build);
        Declared::read(release.offer.data_sources.get(kind)?, release.protocol).ok()
    }

    pub(super) fn is_local(&self) -> bool {
        self.spec().is_local()
    }

    pub(super) fn max_objects(&self) -> usize {
        self.max_objects
    }

    pub(super) fn jobs(&self) -> usize {
        self.jobs
    }

    /// How many objects one pack may have.
    pub(super) fn room_of_job(&self) -> usize {
        self.max_objects / self.jobs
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

fn warning(settings: &Settings, max_objects: usize) -> String {
    format!(
        "The test creates, changes and deletes real objects wherever the provider's config \
             points: up to {max_objects} at a time, each with a name that starts with `{}`, or belonging to such an \
             object. A type that can have neither is tested only if you name it. It destroys them at the end.",
        settings.prefix.as_deref().unwrap_or(STEM)
    )
}

impl Target for RealProvider {
    fn has_types_of(&self, scenario: &Scenario) -> bool {
        let is_own = |tested: &Resource| {
            self.current.offer.resources.contains_key(&tested.kind) && self.may_test(&tested.kind)
        };
        let may_make = |kind: &String| {
            self.resource(kind, Build::Current).is_ok()
                && (self.may_test(kind) || self.may_be_prerequisite(kind))
        };
        scenario.provider().is_some()
            && scenario.tested().is_none_or(is_own)
            && scenario.schemas.keys().all(may_make)
    }

    fn scenarios(self: Arc<Self>, scope: Scope<'_>) -> Result<Box<dyn ScenarioSource>> {
        if scope.schema.is_some() {
            return Err(Error::Input("a provider has its own schema; drop --schema".into()));
        }
        if !self.is_local() {
            (scope.warn)(&warning(&self.settings, self.max_objects));
        }
        Ok(Box::new(Survey::start(&self, &scope)?))
    }

    fn jobs(&self) -> Option<usize> {
        Some(self.jobs)
    }

    fn slowness(&self, scenario: &Scenario) -> u32 {
        let lease = crate::locked(&self.lease).upgrade();
        lease.map_or(0, |lease| {
            let timing = crate::locked(&lease.process.timing);
            slowness(scenario.schemas.keys().map(|kind| timing.lifecycle(kind)).sum())
        })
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
            scenario.steps[index].drift.iter().filter(|one| matches!(one, Drift::Delete { .. }));
        let deleted = deleted.filter_map(|drift| state.current(drift.resource()));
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
        let (violations, candidates) = if self.is_local() { (10, 12) } else { (4, 3) };
        Packing { scenarios: Some(24), violations, candidates, is_isolated: true }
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
