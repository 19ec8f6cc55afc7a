//! One job's processes of the real provider. Each process takes one call at a time, so that a crash
//! can be attributed to one call. Every write goes through here, and into the journal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use itertools::Itertools;
use prost::Message;
use tempfile::TempDir;

use super::journal::{self, Certainty, Entry, Header, Journal, Object};
use super::real_provider::Build;
use super::{RealProvider, ownership};
use crate::engine::go_panic;
use crate::error::{Context, Error, Result};
use crate::plugin::terraform::client::{NoResponse, Plugin};
use crate::plugin::terraform::messages::{self as wire, retyped};
use crate::plugin::terraform::{Encoded, Method, msgpack};
use crate::process::CleanupDuty;
use crate::process::check_interrupt;
use crate::scenario::{Type, Value};
use crate::trace::{Complaint, Failure, FailureKind};
use crate::{files, locked};

/// The Terraform version that we report to the provider.
const ENGINE_VERSION: &str = "1.11.0";

pub(super) struct ProviderProcess {
    pub provider: Arc<RealProvider>,
    /// None in a dry run, which writes nothing.
    journal: Option<Mutex<Journal>>,
    /// For each build, the processes that have no call under way.
    idle: [Mutex<Vec<Plugin>>; 2],
    blocks: [Mutex<BTreeMap<String, Arc<Type>>>; 2],
    /// The keys of journal entries whose objects could be neither found nor shown to be absent.
    pub doubtful: BTreeSet<u64>,
    /// The types whose objects have been seen to have their name as their id.
    pub ids_are_names: Mutex<BTreeSet<String>>,
    folder: TempDir,
    duty: Option<CleanupDuty>,
}

/// The object that a call is about: its scenario's name prefix, its type, and the provider's build.
#[derive(Clone, Copy)]
pub(super) struct About<'a> {
    pub owner: &'a str,
    pub kind: &'a str,
    pub build: Build,
}

impl Entry {
    pub(super) fn about(&self) -> About<'_> {
        About { owner: &self.owner, kind: &self.kind, build: self.build }
    }
}

/// Why a call did not succeed.
#[derive(Debug, thiserror::Error)]
pub(super) enum CallError {
    /// It gave no answer: it panicked, hung, ran out of memory, or broke the protocol.
    #[error("the provider failed: {}", .0.summary)]
    Crashed(Failure),
    #[error("{}", .0.iter().map(|one| &one.text).format("; "))]
    Refused(Vec<Complaint>),
    /// An error that the call did not cause. It ends the run.
    #[error(transparent)]
    Fatal(#[from] Error),
}

type CallResult<T> = Result<T, CallError>;

impl From<NoResponse> for CallError {
    fn from(cause: NoResponse) -> Self {
        match cause {
            NoResponse::Died(log) => Self::Crashed(go_panic(&log).unwrap_or_else(|| {
                let last = log.lines().rev().take(12).collect_vec().into_iter().rev().join("\n");
                Failure::new(FailureKind::Killed, "the provider died", &last)
            })),
            NoResponse::TimedOut(limit) => Self::Crashed(Failure::new(
                FailureKind::Hang,
                &format!("no answer after {}", humantime::format_duration(limit)),
                "",
            )),
            NoResponse::Abandoned(error) => Self::Fatal(error),
            NoResponse::Declined(status) => {
                Self::Crashed(Failure::new(FailureKind::Garbage, status.message(), ""))
            }
        }
    }
}

fn decoded<T: Message + Default>(message: &[u8]) -> CallResult<T> {
    T::decode(message).map_err(|cause| {
        let failure =
            Failure::new(FailureKind::Garbage, "an unreadable message", &cause.to_string());
        CallError::Crashed(failure)
    })
}

impl ProviderProcess {
    pub(super) fn open(provider: &Arc<RealProvider>) -> Result<Self> {
        let folder = files::scratch()?;
        let header = Header {
            format: journal::FORMAT,
            provider: provider.current.portable_spec(),
            earlier: provider.earlier.as_ref().map(|earlier| earlier.portable_spec()),
            world: provider.world.clone(),
            folder: folder.path().to_owned(),
        };
        let mut process = Self::with(provider, folder);
        if provider.is_live {
            process.take_over(Journal::begin(header)?);
        }
        Ok(process)
    }

    /// A provider process with no journal. It cannot write until [`Self::take_over`] gives it one.
    pub(super) fn with(provider: &Arc<RealProvider>, folder: TempDir) -> Self {
        let (journal, idle, blocks, doubtful, ids_are_names, duty) = Default::default();
        let provider = Arc::clone(provider);
        Self { provider, journal, idle, blocks, doubtful, ids_are_names, folder, duty }
    }

    /// Takes responsibility for the journal's objects, which are destroyed when `self` is dropped.
    pub(super) fn take_over(&mut self, journal: Journal) {
        (self.journal, self.duty) = (Some(journal.into()), Some(CleanupDuty::begin()));
    }

    pub(super) fn folder(&self) -> &std::path::Path {
        self.folder.path()
    }

    pub(super) fn block(&self, about: About<'_>) -> Result<Arc<Type>> {
        let mut known = locked(&self.blocks[about.build as usize]);
        if !known.contains_key(about.kind) {
            let declared = self.provider.release(about.build).resource(about.kind)?;
            known.insert(about.kind.to_owned(), Arc::new(declared.block()));
        }
        Ok(Arc::clone(&known[about.kind]))
    }

    pub(super) fn values(&self, about: About<'_>, state: &[u8]) -> Result<Value> {
        if (Encoded { msgpack: state.to_vec() }).is_null() {
            return Ok(Value::Null);
        }
        let task =
            format!("read the state that {} gave for a {}", self.provider.spec(), about.kind);
        msgpack::decode(&*self.block(about)?, state).while_trying_to(&task)
    }

    pub(super) fn encode(&self, about: About<'_>, values: &Value) -> Result<Encoded> {
        let block = self.block(about)?;
        Ok(Encoded { msgpack: msgpack::encode(&block, &block.conform(values)) })
    }

    fn start(&self, build: Build) -> Result<Plugin> {
        let (provider, release) = (&self.provider, self.provider.release(build));
        let mut plugin = Plugin::start(&release.binary, self.folder.path(), &provider.env)?;
        if release.needs_schema_call() {
            let asked = plugin.call(Method::Offer, Default::default(), provider.call_limit, false);
            check_interrupt()?;
            asked.map_err(|cause| {
                Error::Unavailable(format!(
                    "{} gave no schema: {}",
                    release.spec,
                    CallError::from(cause)
                ))
            })?;
        }
        if !provider.is_live {
            return Ok(plugin);
        }
        let block = release.provider()?.block();
        let config = Encoded { msgpack: msgpack::encode(&block, &provider.config(&block)?) };
        let validate = wire::ValidateProvider { config: config.clone() }.encode_to_vec();
        let configure =
            wire::Configure { engine_version: ENGINE_VERSION.into(), config }.encode_to_vec();
        for (method, message) in
            [(Method::ValidateProvider, validate), (Method::Configure, configure)]
        {
            let response = plugin
                .call(method, message.into(), provider.call_limit, false)
                .map_err(CallError::from);
            check_interrupt()?;
            response.and_then(|response| accepted(method, response)).map_err(|error| {
                let (place, said) = (provider.settings.place(".config"), provider.secrets.hide(&error.to_string()));
                Error::Unavailable(format!(
                    "{} cannot be configured: {said}\nCheck {place}. It sees only the variables that `env` lists there.",
                    release.spec
                ))
            })?;
        }
        Ok(plugin)
    }

    /// Sends a request and returns the raw response, which may contain error diagnostics.
    pub(super) fn call(
        &self,
        about: About<'_>,
        method: Method,
        message: &[u8],
    ) -> CallResult<Bytes> {
        if method == Method::Apply {
            self.apply(about, message)
        } else {
            self.send(about, method, message)
        }
    }

    fn send(&self, about: About<'_>, method: Method, message: &[u8]) -> CallResult<Bytes> {
        let idle = &self.idle[about.build as usize];
        let waiting = locked(idle).pop();
        let mut plugin = waiting.map_or_else(|| self.start(about.build), Ok)?;
        // Only the answer to a write says which real object there is to destroy.
        let must_finish = method == Method::Apply && !self.provider.is_local();
        let response = plugin.call(
            method,
            retyped(message, about.kind),
            self.provider.call_limit,
            must_finish,
        );
        locked(idle)
            .extend(matches!(response, Ok(_) | Err(NoResponse::Declined(_))).then_some(plugin));
        Ok(response?)
    }

    pub(super) fn journal(&self) -> Result<MutexGuard<'_, Journal>> {
        self.journal.as_ref().map(locked).ok_or(Error::Input("a dry run writes nothing".into()))
    }

    pub(super) fn entries(&self, is_wanted: impl Fn(&Entry) -> bool) -> BTreeMap<u64, Entry> {
        let Ok(journal) = self.journal() else { return BTreeMap::new() };
        journal
            .entries
            .iter()
            .filter(|(_, entry)| is_wanted(entry))
            .map(|(key, entry)| (*key, entry.clone()))
            .collect()
    }

    fn apply(&self, about: About<'_>, message: &[u8]) -> CallResult<Bytes> {
        let request: wire::Apply = decoded(message)?;
        let prior = self.values(about, &request.prior.msgpack)?;
        let old = if prior.is_null() { None } else { self.find(about, &prior)? };
        let wanted = self.values(about, &request.planned.msgpack)?;
        self.check_ownership(about, &wanted)?;
        if old.is_none() {
            self.check_ownership(about, &prior)?;
        }
        let (owner, kind, build) = (about.owner.to_owned(), about.kind.to_owned(), about.build);
        let entry = |certainty, object| Entry {
            owner: owner.clone(),
            kind: kind.clone(),
            build,
            certainty,
            object,
        };
        // An update can rename an object, so it is journalled beforehand just as a create is.
        let planned = Object { state: request.planned.msgpack.clone(), ..Object::default() };
        let doubt = (!request.planned.is_null())
            .then(|| self.journal()?.add(entry(Certainty::Asked, planned.clone())));
        let doubt = doubt.transpose()?;

        let response = self.send(about, Method::Apply, message)?;
        let wire::Applied { state, private, identity } = decoded(&response)?;
        let is_made = !state.is_null();
        let made = is_made
            .then(|| entry(Certainty::Made, Object { state: state.msgpack, private, identity }));
        made.iter().for_each(|made| self.note_id(made));
        let mut journal = self.journal()?;
        match (old, doubt, Method::Apply.complaints(&response).is_empty()) {
            (None, Some(doubt), _) if is_made => journal.set(doubt, made)?,
            (_, Some(doubt), false) => {
                journal.set(doubt, Some(entry(Certainty::Refused, planned)))?
            }
            (Some(old), doubt, true) => {
                journal.set(old, made)?;
                doubt.map_or(Ok(()), |doubt| journal.set(doubt, None))?;
            }
            _ => {}
        }
        Ok(response)
    }

    /// Refuses to write an object with these values, unless it would be ours.
    fn check_ownership(&self, about: About<'_>, values: &Value) -> CallResult<()> {
        if values.is_null() || self.provider.is_local() {
            return Ok(ownership::check_paths(about.kind, values)?);
        }
        let markers = self.provider.markers(about.kind, about.build)?;
        let made =
            self.made_by(about.owner)?.into_iter().map(|(_, _, values)| values).collect_vec();
        if markers.are_none() || markers.show_as_ours(values, about.owner, &made) {
            return Ok(());
        }
        let text = format!(
            "samestate did not ask the provider: the object would not be one of its own, going by {}",
            markers.names.iter().chain(&markers.parents).join(", ")
        );
        Err(CallError::Refused(vec![Complaint { text, ..Complaint::default() }]))
    }

    /// The key, the type and the values of each object that one run of a scenario has.
    fn made_by(&self, owner: &str) -> Result<Vec<(u64, String, Value)>> {
        let own = self.entries(|entry| entry.owner == owner && entry.certainty == Certainty::Made);
        let read = |(key, entry): (u64, Entry)| {
            let values = self.values(entry.about(), &entry.object.state)?;
            Ok((key, entry.kind, values))
        };
        own.into_iter().map(read).collect()
    }

    /// The journal's key for the object that has most nearly these values.
    fn find(&self, about: About<'_>, values: &Value) -> Result<Option<u64>> {
        let own = self.made_by(about.owner)?.into_iter().filter(|(_, kind, _)| kind == about.kind);
        let nearest = own
            .min_by_key(|(key, _, held)| (held.differences(values).len(), std::cmp::Reverse(*key)));
        Ok(nearest.map(|(key, ..)| key))
    }

    /// Makes a call that does not come from an engine. Error diagnostics become
    /// `CallError::Refused`.
    fn ask<T: Message + Default>(
        &self,
        about: About<'_>,
        method: Method,
        request: &impl Message,
    ) -> CallResult<T> {
        decoded(&accepted(method, self.call(about, method, &request.encode_to_vec())?)?)
    }

    pub(super) fn validate(&self, about: About<'_>, config: &Value) -> CallResult<()> {
        let config = self.encode(about, config)?;
        let abilities = wire::Abilities { has_write_only: true };
        self.ask(about, Method::Validate, &wire::Validate { config, abilities })
    }

    /// Plans and applies a create. Returns the object, and whether the provider says that it is
    /// built on SDKv2.
    pub(super) fn create(&self, about: About<'_>, config: &Value) -> CallResult<(Object, bool)> {
        let (config, prior) = (self.encode(about, config)?, Encoded::null());
        let plan =
            wire::Plan { prior: prior.clone(), proposed: config.clone(), config: config.clone() };
        let wire::Planned { state, private, is_legacy, identity, .. } =
            self.ask(about, Method::Plan, &plan)?;
        let apply = wire::Apply { prior, planned: state, config, private, identity };
        let wire::Applied { state, private, identity } = self.ask(about, Method::Apply, &apply)?;
        Ok((Object { state: state.msgpack, private, identity }, is_legacy))
    }

    pub(super) fn read(&self, about: About<'_>, object: &Object) -> CallResult<Option<Object>> {
        let Object { state, private, identity } = object.clone();
        let request = wire::Read { state: Encoded { msgpack: state }, private, identity };
        let wire::WasRead { state, private, identity } = self.ask(about, Method::Read, &request)?;
        Ok((!state.is_null()).then_some(Object { state: state.msgpack, private, identity }))
    }

    pub(super) fn import(&self, about: About<'_>, id: String) -> CallResult<Option<Object>> {
        let imported: wire::Imported = self.ask(about, Method::Import, &wire::Import { id })?;
        let [only] = &imported.resources[..] else { return Ok(None) };
        let wire::ImportedResource { state, private, identity } = decoded(only)?;
        self.read(about, &Object { state: state.msgpack, private, identity })
    }

    /// Deletes the object of an entry, and the entry with it.
    pub(super) fn delete(&self, about: About<'_>, key: u64, object: &Object) -> CallResult<()> {
        let Object { state, private, identity } = object.clone();
        let (prior, planned, config) =
            (Encoded { msgpack: state }, Encoded::null(), Encoded::null());
        let request = wire::Apply { prior, planned, config, private, identity };
        accepted(Method::Apply, self.send(about, Method::Apply, &request.encode_to_vec())?)?;
        Ok(self.journal()?.set(key, None)?)
    }

    /// Deletes the object that has these values, if the journal has it, with no engine knowing.
    pub(super) fn delete_by_values(&self, about: About<'_>, values: &Value) -> CallResult<()> {
        let Some(key) = self.find(about, values)? else { return Ok(()) };
        let Entry { build, object, .. } = self.journal()?.entries[&key].clone();
        self.delete(About { build, ..about }, key, &object)
    }
}

fn accepted(method: Method, response: Bytes) -> CallResult<Bytes> {
    let complaints = method.complaints(&response);
    if complaints.is_empty() { Ok(response) } else { Err(CallError::Refused(complaints)) }
}

impl Drop for ProviderProcess {
    fn drop(&mut self) {
        self.sweep_at_last();
    }
}
