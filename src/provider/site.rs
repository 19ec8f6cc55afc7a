//! A provider under test, with all that its processes share.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::declaration::coerce;
use super::disguise::Secrets;
use super::release::Release;
use super::settings::{self, Settings};
use super::{Leftover, ProviderSpec};
use crate::engine::install::Installer;
use crate::error::{Error, Result};
use crate::scenario::origin::STEM;
use crate::scenario::{Scenario, Type, Value};

/// Live objects, summed over jobs.
const MAX_LOCAL_OBJECTS: usize = 512;
const MAX_REAL_OBJECTS: usize = 48;
const LOCAL_CALL_LIMIT: Duration = Duration::from_secs(20);
const REAL_CALL_LIMIT: Duration = Duration::from_secs(20 * 60);

/// What the user has said about testing providers.
#[derive(Debug, Clone, Default)]
pub(crate) struct Permit {
    pub settings: Settings,
    pub allows_real_objects: bool,
    pub call_limit: Option<Duration>,
    pub jobs: usize,
    /// The variables that the subject sets.
    pub env: Vec<(String, String)>,
}

/// Which build of the provider.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Era {
    #[default]
    Current,
    /// The one that it upgrades from.
    Earlier,
}

pub(crate) struct Site {
    pub(super) current: Release,
    pub(super) earlier: Option<Release>,
    pub(super) settings: Settings,
    pub(super) env: Vec<(String, String)>,
    pub(super) secrets: Secrets,
    pub(super) call_limit: Duration,
    /// Whether it may be configured, and so reach its world.
    pub(super) is_live: bool,
    jobs: usize,
    pub(super) leftovers: Mutex<BTreeSet<Leftover>>,
}

impl Permit {
    /// Refuses a provider that may make real objects, unless the user has agreed to that.
    pub(crate) fn check(&self, spec: &ProviderSpec) -> Result<()> {
        if spec.is_local() || self.allows_real_objects {
            return Ok(());
        }
        Err(Error::Input(format!(
            "{spec} is not known to be local. {}\nUse an account that holds nothing of value. To go \
             ahead, add --allow-real-objects; to contact nothing, use `samestate provider --dry-run`",
            self.warning()
        )))
    }

    pub(crate) fn warning(&self) -> String {
        format!(
            "The test creates, changes and deletes real objects wherever the provider's config \
             points: up to {} at a time, with names that start with `{}`. It destroys them at the end.",
            self.settings.max_objects.map_or(MAX_REAL_OBJECTS, usize::from),
            self.settings.prefix.as_deref().unwrap_or(STEM)
        )
    }
}

impl Site {
    /// Unless it `is_live`, the provider is never configured.
    pub(crate) fn open(
        [current, earlier]: [Option<&ProviderSpec>; 2],
        permit: &Permit,
        installer: &Installer,
        is_live: bool,
    ) -> Result<Self> {
        let spec = current.ok_or(Error::Input("name a provider".into()))?;
        [current, earlier]
            .into_iter()
            .flatten()
            .filter(|_| is_live)
            .try_for_each(|one| permit.check(one))?;
        // A local provider's stored regressions can be replayed beside another provider's settings.
        let is_for_another = permit
            .settings
            .source
            .as_ref()
            .is_some_and(|source| spec.is_local() && source.name() != spec.name());
        let settings = if is_for_another { Settings::default() } else { permit.settings.clone() };
        let passed =
            settings.env.iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
        let passed = passed.filter(|_| is_live).collect_vec();
        let env = [passed.as_slice(), &permit.env].concat();
        let current = Release::open(spec, installer, &env)?;
        let secrets = Secrets::gather(&settings, &current.provider()?.block(), &passed, is_live)?;
        let default_limit = if spec.is_local() { LOCAL_CALL_LIMIT } else { REAL_CALL_LIMIT };
        Ok(Self {
            earlier: earlier.map(|earlier| Release::open(earlier, installer, &env)).transpose()?,
            current,
            settings,
            env,
            secrets,
            call_limit: permit.call_limit.unwrap_or(default_limit),
            is_live,
            jobs: permit.jobs.max(1),
            leftovers: Mutex::default(),
        })
    }

    pub(crate) fn spec(&self) -> &ProviderSpec {
        &self.current.spec
    }

    pub(super) fn release(&self, era: Era) -> &Release {
        self.earlier.as_ref().filter(|_| era == Era::Earlier).unwrap_or(&self.current)
    }

    pub(super) fn is_local(&self) -> bool {
        self.spec().is_local()
    }

    pub(crate) fn has_types_of(&self, scenario: &Scenario) -> bool {
        scenario.schemas.keys().all(|kind| self.current.offer.resources.contains_key(kind))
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

    /// The same for settings that lead to the same world, as far as we can tell.
    pub(super) fn world_digest(settings: &Settings) -> String {
        let text = format!("{} {:?}", settings::table(&settings.config), settings.env);
        format!("{:02x}", Sha256::digest(text)[..8].iter().format(""))
    }

    /// What could not be destroyed so far.
    pub(crate) fn leftovers(&self) -> BTreeSet<Leftover> {
        crate::locked(&self.leftovers).clone()
    }
}
