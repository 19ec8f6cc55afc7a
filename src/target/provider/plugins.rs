//! The processes of a real provider.
//!
//! A large provider takes hundreds of megabytes, so all calls share one process. A crash ends every
//! call in it, so the types that have caused one share a second process, and a call that may be at
//! fault is repeated in a process of its own. A small provider's calls each have a process to
//! themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use tempfile::TempDir;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::RealProvider;
use super::call_error::{CallError, CallResult, accepted};
use super::provider_process::About;
use super::release::Release;
use crate::error::{Error, Result};
use crate::locked;
use crate::plugin::terraform::client::{NoResponse, Plugin};
use crate::plugin::terraform::messages::{self as wire, retyped};
use crate::plugin::terraform::{Encoded, Method, msgpack};
use crate::process::{RUNTIME, check_interrupt, failure_of};
use crate::scenario::Value;
use crate::trace::CUT_OFF;

/// The Terraform version that we report to the provider.
const ENGINE_VERSION: &str = "1.11.0";
/// The most resource types of a small provider, and the most processes of one whose calls may wait.
const SMALL: usize = 50;
const SMALL_PROCESSES: usize = 24;
const STOP_CALL_LIMIT: Duration = Duration::from_secs(5);

pub(super) struct Plugins {
    provider: Arc<RealProvider>,
    by_binary: Mutex<BTreeMap<PathBuf, Arc<Processes>>>,
    /// The types and methods whose calls have crashed the provider.
    dangerous: Mutex<BTreeSet<(String, Method)>>,
    /// The `parallelism` setting.
    turns: Arc<Semaphore>,
    folder: TempDir,
}

struct Processes {
    /// The one for most calls, and the one for those that are dangerous.
    shared: [Mutex<Option<Arc<Plugin>>>; 2],
    /// The processes for one call at a time that have none under way.
    idle: Mutex<Vec<Arc<Plugin>>>,
    /// Those that have one.
    busy: Mutex<Vec<Arc<Plugin>>>,
    /// Limits how many of both there are.
    turns: Arc<Semaphore>,
}

type MayGoOn<'a> = &'a dyn Fn() -> Result<()>;

/// Leave to make one call.
pub(super) struct Turn<'a> {
    plugins: &'a Plugins,
    release: &'a Release,
    processes: Arc<Processes>,
    kind: &'a str,
    method: Method,
    /// Set if the call gets a process to itself.
    alone: Option<OwnedSemaphorePermit>,
    _any: OwnedSemaphorePermit,
}

/// Waits for permits, unless `may_go_on` fails first.
pub(super) fn acquire(
    from: &Arc<Semaphore>,
    count: usize,
    may_go_on: MayGoOn<'_>,
) -> Result<OwnedSemaphorePermit> {
    RUNTIME.block_on(async {
        tokio::select! {
            biased;
            error = failure_of(may_go_on) => Err(error),
            permits = Arc::clone(from).acquire_many_owned(count as u32) => permits.map_err(|_| Error::Interrupted),
        }
    })
}

impl Turn<'_> {
    /// `before_repeat` is called if a call that may have had an effect is about to be made again.
    pub(super) fn send(
        self,
        message: &[u8],
        may_go_on: MayGoOn<'_>,
        before_repeat: &dyn Fn() -> Result<()>,
    ) -> CallResult<Bytes> {
        let Self { plugins, release, kind, method, .. } = self;
        let processes = &*self.processes;
        let call = |plugin: &Plugin| {
            plugin.call(method, retyped(message, kind), plugins.provider.call_limit, may_go_on)
        };
        let (mut alone, mut is_repeated) = (self.alone, false);
        while alone.is_none() {
            let is_dangerous = locked(&plugins.dangerous).contains(&(kind.to_owned(), method));
            let slot = &processes.shared[usize::from(is_dangerous)];
            let plugin = plugins.shared(release, slot)?;
            let log = match call(&plugin) {
                Err(NoResponse::Died(log)) => log,
                outcome => return Ok(outcome?),
            };
            let is_suspect = points_to(&log, kind, method.name(release.protocol));
            let crash = CallError::from(NoResponse::Died(log));
            let is_first_to_notice =
                locked(slot).take_if(|current| Arc::ptr_eq(current, &plugin)).is_some();
            if let Some(notice) =
                plugins.provider.notice.filter(|_| is_first_to_notice && !is_dangerous)
            {
                notice(&format!(
                    "Restarting, since {}",
                    plugins.provider.secrets.hide(&crash.to_string())
                ));
            }
            let was_only_call = is_first_to_notice && Arc::into_inner(plugin).is_some();
            locked(&plugins.dangerous)
                .extend((is_suspect || was_only_call).then(|| (kind.to_owned(), method)));
            if was_only_call {
                return Err(crash);
            } else if is_suspect {
                before_repeat()?;
                alone = Some(acquire(&processes.turns, 1, may_go_on)?);
            } else if method == Method::Apply || std::mem::replace(&mut is_repeated, true) {
                // A second write could make a second object.
                return Err(CallError::Unanswered(CUT_OFF));
            }
        }
        let waiting = locked(&processes.idle).pop();
        let plugin = waiting.map_or_else(|| plugins.start(release).map(Arc::new), Ok)?;
        locked(&processes.busy).push(Arc::clone(&plugin));
        let response = call(&plugin);
        let was_stopped =
            locked(&processes.busy).extract_if(.., |one| Arc::ptr_eq(one, &plugin)).count() == 0;
        match response {
            Ok(_) | Err(NoResponse::Declined(_)) if !was_stopped => {
                locked(&processes.idle).push(plugin)
            }
            _ => {}
        }
        Ok(response?)
    }
}

/// Whether the stack of a panic has the method, and near its top the last word of the type's name.
fn points_to(log: &str, kind: &str, method: &str) -> bool {
    let stack = log.split_once("goroutine ").map_or("", |(_, stack)| stack);
    let own = stack.split("\n\n").next().unwrap_or_default();
    let frames = own.lines().take_while(|line| !line.contains("terraform-plugin-"));
    let noun = kind.rsplit('_').next().unwrap_or(kind);
    own.contains(method) && frames.into_iter().any(|line| line.to_lowercase().contains(noun))
}

impl Plugins {
    pub(super) fn new(provider: &Arc<RealProvider>, folder: TempDir) -> Self {
        let turns = provider.settings.parallelism;
        Self {
            provider: Arc::clone(provider),
            by_binary: Mutex::default(),
            dangerous: Mutex::default(),
            turns: Semaphore::new(turns.map_or(Semaphore::MAX_PERMITS, |most| most.get().into()))
                .into(),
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
        self.wait_for_turn(about, method, may_go_on)?.send(message, may_go_on, &|| Ok(()))
    }

    pub(super) fn wait_for_turn<'a>(
        &'a self,
        about: About<'a>,
        method: Method,
        may_go_on: MayGoOn<'_>,
    ) -> Result<Turn<'a>> {
        let release = self.provider.release_of(about.kind, about.build);
        let processes = self.processes(release);
        let is_alone = release.offer.resources.len() <= SMALL;
        let alone = is_alone.then(|| acquire(&processes.turns, 1, may_go_on)).transpose()?;
        let _any = acquire(&self.turns, 1, may_go_on)?;
        Ok(Turn { plugins: self, release, processes, kind: about.kind, method, alone, _any })
    }

    /// Asks the provider to end its calls and answer them, as an engine does at Ctrl-C. Later calls
    /// get a new process.
    pub(super) fn stop(&self) {
        for processes in locked(&self.by_binary).values().cloned().collect::<Vec<_>>() {
            let busy = std::mem::take(&mut *locked(&processes.busy));
            let shared = processes.shared.iter().filter_map(|slot| locked(slot).take());
            for plugin in busy.into_iter().chain(shared) {
                let _ = plugin.call(Method::Stop, Bytes::new(), STOP_CALL_LIMIT, &|| Ok(()));
            }
        }
    }

    fn processes(&self, release: &Release) -> Arc<Processes> {
        let new = || {
            let most = match release.offer.resources.len() {
                _ if self.provider.is_local() => self.provider.jobs(),
                ..=SMALL if !release.spec.is_local() => SMALL_PROCESSES,
                _ => 1,
            };
            let (shared, idle, busy) = Default::default();
            Arc::new(Processes { shared, idle, busy, turns: Semaphore::new(most).into() })
        };
        Arc::clone(locked(&self.by_binary).entry(release.binary.clone()).or_insert_with(new))
    }

    fn shared(&self, release: &Release, slot: &Mutex<Option<Arc<Plugin>>>) -> Result<Arc<Plugin>> {
        let current = &mut *locked(slot);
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
        let block = release.provider()?.block;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_points_to_the_type_and_the_method_that_it_has() {
        let log = "panic: nil\n\ngoroutine 7 [running]:\nevents.resourceBusCreate()\n\
                   terraform-plugin-sdk/schema.(*Server).ApplyResourceChange()\n\ngoroutine 8:\nsqs.resourceQueueCreate()";
        assert!(points_to(log, "cloud_event_bus", "ApplyResourceChange"));
        assert!(!points_to(log, "cloud_event_bus", "ReadResource"));
        assert!(!points_to(log, "cloud_queue", "ApplyResourceChange"));
    }
}
