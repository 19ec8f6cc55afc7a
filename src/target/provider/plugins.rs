//! The processes of a real provider.
//!
//! A large provider takes hundreds of megabytes, so all calls share one process. A crash ends every
//! call in it, so a call that may have caused one is repeated in a process of its own. A local
//! provider is small and never waits, so each of its calls has a process to itself.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use prost::Message;
use tempfile::TempDir;
use tokio::sync::Semaphore;

use super::RealProvider;
use super::call_error::{CallError, CallResult, accepted};
use super::provider_process::About;
use super::release::Release;
use crate::error::{Error, Result};
use crate::locked;
use crate::plugin::terraform::client::{NoResponse, Plugin};
use crate::plugin::terraform::messages::{self as wire, retyped};
use crate::plugin::terraform::{Encoded, Method, msgpack};
use crate::process::{RUNTIME, check_interrupt};
use crate::scenario::Value;

/// The Terraform version that we report to the provider.
const ENGINE_VERSION: &str = "1.11.0";

pub(super) struct Plugins {
    provider: Arc<RealProvider>,
    by_binary: Mutex<BTreeMap<PathBuf, Arc<Processes>>>,
    /// The types and methods whose calls have crashed the provider.
    dangerous: Mutex<BTreeSet<(String, Method)>>,
    /// The `parallelism` setting.
    turns: Semaphore,
    folder: TempDir,
}

struct Processes {
    shared: Mutex<Option<Arc<Plugin>>>,
    /// The processes for one call at a time that have none under way.
    idle: Mutex<Vec<Plugin>>,
    /// Limits how many of those there are.
    turns: Semaphore,
}

type MayGoOn<'a> = &'a dyn Fn() -> Result<()>;

impl Plugins {
    pub(super) fn new(provider: &Arc<RealProvider>, folder: TempDir) -> Self {
        let turns = provider.settings.parallelism;
        Self {
            provider: Arc::clone(provider),
            by_binary: Mutex::default(),
            dangerous: Mutex::default(),
            turns: Semaphore::new(turns.map_or(Semaphore::MAX_PERMITS, |most| most.get().into())),
            folder,
        }
    }

    /// Where the processes run.
    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Sends a request and returns the raw response, which may contain error diagnostics.
    pub(super) fn send(
        &self,
        about: About<'_>,
        method: Method,
        message: &[u8],
        may_go_on: MayGoOn<'_>,
    ) -> CallResult<Bytes> {
        let release = self.provider.release_of(about.kind, about.build);
        let (processes, key) = (self.processes(release), (about.kind.to_owned(), method));
        let call = |plugin: &Plugin| {
            plugin.call(method, retyped(message, about.kind), self.provider.call_limit, may_go_on)
        };
        let _turn = RUNTIME.block_on(self.turns.acquire());
        if !release.spec.is_local() && !locked(&self.dangerous).contains(&key) {
            let plugin = self.shared(release, &processes)?;
            let log = match call(&plugin) {
                Err(NoResponse::Died(log)) => log,
                outcome => return Ok(outcome?),
            };
            locked(&processes.shared).take_if(|current| Arc::ptr_eq(current, &plugin));
            // A second write could make a second object, so only one that may be at fault gets it.
            let may_be_at_fault =
                log.contains(method.name(release.protocol)) || !log.contains("goroutine ");
            if method == Method::Apply && !may_be_at_fault {
                return Err(CallError::Unanswered);
            }
        }
        let _own_turn = RUNTIME.block_on(processes.turns.acquire());
        let waiting = locked(&processes.idle).pop();
        let plugin = waiting.map_or_else(|| self.start(release), Ok)?;
        let response = call(&plugin);
        match response {
            Ok(_) | Err(NoResponse::Declined(_)) => locked(&processes.idle).push(plugin),
            Err(NoResponse::Died(_)) => drop(locked(&self.dangerous).insert(key)),
            Err(_) => {}
        }
        Ok(response?)
    }

    /// Asks the provider to end its calls and answer them, as an engine does at Ctrl-C. Later calls
    /// get a new process.
    pub(super) fn stop(&self) {
        let all: Vec<_> = locked(&self.by_binary).values().cloned().collect();
        for plugin in all.iter().filter_map(|processes| locked(&processes.shared).take()) {
            let _ = plugin.call(Method::Stop, Bytes::new(), self.provider.call_limit, &|| Ok(()));
        }
    }

    fn processes(&self, release: &Release) -> Arc<Processes> {
        let new = || {
            let most = if release.spec.is_local() { self.provider.jobs() } else { 1 };
            let (shared, idle) = Default::default();
            Arc::new(Processes { shared, idle, turns: Semaphore::new(most) })
        };
        Arc::clone(locked(&self.by_binary).entry(release.binary.clone()).or_insert_with(new))
    }

    fn shared(&self, release: &Release, processes: &Processes) -> Result<Arc<Plugin>> {
        let current = &mut *locked(&processes.shared);
        Ok(Arc::clone(match current {
            Some(plugin) => plugin,
            None => current.insert(self.start(release)?.into()),
        }))
    }

    fn start(&self, release: &Release) -> Result<Plugin> {
        let provider = &self.provider;
        let is_companion = provider.is_companion(release);
        let env = if is_companion { &BTreeMap::new() } else { &provider.env };
        let plugin = Plugin::start(&release.binary, self.folder.path(), env)?;
        let call = |method, message: Vec<u8>| {
            let response =
                plugin.call(method, message.into(), provider.call_limit, &check_interrupt);
            check_interrupt().map(|()| response.map_err(CallError::from))
        };
        if release.needs_schema_call() {
            call(Method::Offer, Vec::new())?.map_err(|cause| {
                Error::Unavailable(format!("{} gave no schema: {cause}", release.spec))
            })?;
        }
        if !provider.is_live {
            return Ok(plugin);
        }
        let block = release.provider()?.block();
        let config = if is_companion {
            block.conform(&Value::empty_map())
        } else {
            provider.config(&block)?
        };
        let config = Encoded { msgpack: msgpack::encode(&block, &config) };
        let validate = wire::ValidateProvider { config: config.clone() }.encode_to_vec();
        let configure =
            wire::Configure { engine_version: ENGINE_VERSION.into(), config }.encode_to_vec();
        for (method, message) in
            [(Method::ValidateProvider, validate), (Method::Configure, configure)]
        {
            call(method, message)?.and_then(|response| accepted(method, response)).map_err(|error| {
                let (place, said) = (provider.settings.place(".config"), provider.secrets.hide(&error.to_string()));
                Error::Unavailable(format!(
                    "{} cannot be configured: {said}\nCheck {place}. It sees only the variables that `env` lists there.",
                    release.spec
                ))
            })?;
        }
        Ok(plugin)
    }
}
