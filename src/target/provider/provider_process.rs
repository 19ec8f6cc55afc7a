//! The way to the real provider that all jobs share. Every write goes through here, and into the
//! journal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use itertools::Itertools;
use tempfile::TempDir;

use super::call_error::{CallError, CallResult, decoded};
use super::journal::{Certainty, Entry, Journal, Object};
use super::plugins::Plugins;
use super::real_provider::Build;
use super::timing::{Timing, Write};
use super::{RealProvider, ownership};
use crate::error::{Context, Error, Result};
use crate::locked;
use crate::plugin::terraform::messages as wire;
use crate::plugin::terraform::{Encoded, Method, msgpack};
use crate::process::{check_interrupt, despite_interrupts};
use crate::scenario::{Operation, Type, Value};
use crate::trace::{CUT_OFF, Complaint, STUCK};

pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// In a timed run, the first create of a type gets an eighth of the time, and at least this.
const FIRST_PATIENCE: Duration = Duration::from_secs(45);

/// How long a write gets to answer once the provider has been asked to stop.
const STOP_LIMIT: Duration = Duration::from_secs(15);

/// Errors of a create that may come of an earlier try, or of the moment, and not of its config.
static IS_CIRCUMSTANTIAL: LazyLock<regex::Regex> = LazyLock::new(|| {
    crate::regex(
        "(?i)already|exists|duplicate|conflict|in ?use|taken|limit|quota|exceed|too many|throttl|denied",
    )
});

/// An error that quotes an HTTP status of success: the provider could not read the answer.
static SERVER_ACCEPTS: LazyLock<regex::Regex> =
    LazyLock::new(|| crate::regex(r"(?i)status ?code[:=]? ?20\d\b"));

pub(super) struct ProviderProcess {
    pub provider: Arc<RealProvider>,
    pub plugins: Plugins,
    /// None in a dry run, which writes nothing.
    pub journal: Option<Mutex<Journal>>,
    pub timing: Mutex<Timing>,
    /// For each type, how the ids of its objects are made of their attributes.
    pub id_templates: Mutex<BTreeMap<String, String>>,
    /// The keys of journal entries whose objects could be neither found nor shown to be absent.
    pub doubtful: Mutex<BTreeSet<u64>>,
    /// The run is over, so only cleaning up goes on.
    pub is_closed: AtomicBool,
    /// When the provider was asked to cut its calls short.
    pub stopped: OnceLock<Instant>,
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

impl ProviderProcess {
    pub(super) fn new(provider: &Arc<RealProvider>, folder: TempDir) -> Self {
        let (journal, timing, id_templates, doubtful, is_closed, stopped) = Default::default();
        let (provider, plugins) = (Arc::clone(provider), Plugins::new(provider, folder));
        Self { provider, plugins, journal, timing, id_templates, doubtful, is_closed, stopped }
    }

    pub(super) fn block(&self, about: About<'_>) -> Result<Arc<Type>> {
        Ok(Arc::clone(&self.provider.resource(about.kind, about.build)?.block))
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

    /// Fails once the run has been interrupted or has ended.
    pub(super) fn check_open(&self) -> Result<()> {
        check_interrupt()?;
        if self.is_closed.load(Ordering::SeqCst) { Err(Error::OutOfTime) } else { Ok(()) }
    }

    /// Whether a call has taken so much longer than is usual that it will hardly succeed.
    pub(super) fn is_stuck(&self, kind: &str, operation: Operation, time: Duration) -> bool {
        let first = self.provider.budget.get().map(|budget| FIRST_PATIENCE.max(*budget / 8));
        let patience = locked(&self.timing).patience(kind, operation).or(first);
        !self.provider.is_local() && patience.is_some_and(|patience| time > patience)
    }

    /// Sends a request and returns the raw response, which may contain error diagnostics. A timed
    /// search does not wait for a call that is stuck.
    pub(super) fn call(
        self: &Arc<Self>,
        about: About<'_>,
        method: Method,
        message: &[u8],
    ) -> CallResult<Bytes> {
        self.check_open()?;
        let started = Instant::now();
        let gives_up = |operation| {
            self.provider.budget.get().is_some()
                && self.is_stuck(about.kind, operation, started.elapsed())
        };
        if method == Method::Apply {
            return self.write(about, message, gives_up);
        }
        let may_go_on =
            || if gives_up(Operation::Read) { Err(Error::OutOfTime) } else { self.check_open() };
        match self.plugins.send(about, method, message, &may_go_on) {
            Err(CallError::Fatal(Error::OutOfTime)) if self.check_open().is_ok() => {
                Err(CallError::Unanswered(STUCK))
            }
            outcome => outcome,
        }
    }

    /// Only the answer to a write says which object there is to destroy. So it runs on a thread of
    /// its own, and is journalled even if the caller has stopped waiting.
    fn write(
        self: &Arc<Self>,
        about: About<'_>,
        message: &[u8],
        gives_up: impl Fn(Operation) -> bool,
    ) -> CallResult<Bytes> {
        let request: wire::Apply = decoded(message)?;
        let operation = match (request.prior.is_null(), request.planned.is_null()) {
            (true, _) => Operation::Create,
            (_, true) => Operation::Delete,
            _ => Operation::Update,
        };
        let (owner, kind, build) = (about.owner.to_owned(), about.kind.to_owned(), about.build);
        let write = Write { owner, kind, operation, started: Instant::now() };
        let serial = locked(&self.timing).begin(write.clone());
        let (process, message, (sender, answer)) =
            (Arc::clone(self), message.to_vec(), mpsc::channel());
        std::thread::spawn(move || {
            let about = About { owner: &write.owner, kind: &write.kind, build };
            let response = process
                .check_open()
                .map_err(CallError::from)
                .and_then(|()| despite_interrupts(|| process.apply(about, &request, &message)));
            let mut timing = locked(&process.timing);
            if response.as_ref().is_ok_and(|said| Method::Apply.complaints(said).is_empty()) {
                timing.note(about.kind, operation, write.started.elapsed());
            }
            timing.under_way.remove(&serial);
            drop(timing);
            drop(process);
            let _ = sender.send(response);
        });
        loop {
            match answer.recv_timeout(POLL_INTERVAL) {
                Ok(response) => return response,
                Err(RecvTimeoutError::Timeout) if !gives_up(operation) => self.check_open()?,
                Err(_) => return Err(CallError::Unanswered(STUCK)),
            }
        }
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

    /// A create that another call's crash has cut off is tried again. Each try has its own entry in
    /// the journal, since both may have made an object.
    fn apply(&self, about: About<'_>, request: &wire::Apply, message: &[u8]) -> CallResult<Bytes> {
        let first = self.apply_once(about, request, message);
        if !request.prior.is_null() || !matches!(first, Err(CallError::Unanswered(CUT_OFF))) {
            return first;
        }
        let response = self.apply_once(about, request, message)?;
        let complaints = Method::Apply.complaints(&response);
        if complaints.iter().any(|one| IS_CIRCUMSTANTIAL.is_match(&one.text)) {
            return first;
        }
        // What is refused now was refused then.
        let is_first = |entry: &Entry| {
            (&*entry.owner, entry.certainty) == (about.owner, Certainty::Asked)
                && entry.object.state == request.planned.msgpack
        };
        let is_refused = !complaints.is_empty()
            && decoded::<wire::Applied>(&response)?.state.is_null()
            && !complaints.iter().any(|one| SERVER_ACCEPTS.is_match(&one.text))
            && self.stopped.get().is_none();
        for (key, entry) in self.entries(|entry| is_refused && is_first(entry)) {
            self.journal()?.set(key, Some(Entry { certainty: Certainty::Refused, ..entry }))?;
        }
        Ok(response)
    }

    fn apply_once(
        &self,
        about: About<'_>,
        request: &wire::Apply,
        message: &[u8],
    ) -> CallResult<Bytes> {
        let prior = self.values(about, &request.prior.msgpack)?;
        let old = if prior.is_null() { None } else { self.find(about, &prior)? };
        let wanted = self.values(about, &request.planned.msgpack)?;
        self.check_ownership(about, &wanted)?;
        if old.is_none() {
            self.check_ownership(about, &prior)?;
        }
        let is_open =
            || if self.is_closed.load(Ordering::SeqCst) { Err(Error::OutOfTime) } else { Ok(()) };
        let turn = self.plugins.wait_for_turn(about, Method::Apply, &is_open)?;
        let entry = |certainty, object| Entry {
            owner: about.owner.to_owned(),
            kind: about.kind.to_owned(),
            build: about.build,
            certainty,
            object,
            likely_id: self.likely_id(about.kind, &wanted).filter(|_| certainty != Certainty::Made),
        };
        // An update can rename an object, so it is journalled beforehand just as a create is.
        let planned = Object { state: request.planned.msgpack.clone(), ..Object::default() };
        let markers = self.provider.markers(about.kind, about.build)?;
        let mut identifying = markers.names.iter().chain(&markers.parents);
        let is_another =
            old.is_none() || identifying.any(|name| prior.field(name) != wanted.field(name));
        let doubt = (!request.planned.is_null() && is_another)
            .then(|| entry(Certainty::Asked, planned.clone()));
        let doubt = doubt.map(|asked| self.journal()?.add(asked)).transpose()?;

        let may_go_on = || match self.stopped.get() {
            Some(stopped) if stopped.elapsed() > STOP_LIMIT => Err(Error::OutOfTime),
            // A local provider's objects go with its folder.
            _ if self.provider.is_local() => is_open(),
            _ => Ok(()),
        };
        // The first try may have made an object too, so it gets an entry of its own.
        let note_first_try = || match doubt {
            Some(_) => self.journal()?.add(entry(Certainty::Asked, planned.clone())).map(drop),
            None => Ok(()),
        };
        let response = turn.send(message, &may_go_on, &note_first_try)?;
        let wire::Applied { state, private, identity } = decoded(&response)?;
        self.note_id(about.kind, &self.values(about, &state.msgpack).unwrap_or_default());
        let made = (!state.is_null())
            .then(|| entry(Certainty::Made, Object { state: state.msgpack, private, identity }));
        // A write that was cut short may have done more than its answer says.
        let is_stopped = self.stopped.get().is_some();
        let complaints = Method::Apply.complaints(&response);
        let is_unclear =
            is_stopped || complaints.iter().any(|one| SERVER_ACCEPTS.is_match(&one.text));
        let failed = entry(if is_unclear { Certainty::Asked } else { Certainty::Refused }, planned);
        let mut journal = self.journal()?;
        match (old, doubt, complaints.is_empty()) {
            (None, Some(doubt), _) if made.is_some() => journal.set(doubt, made)?,
            (_, Some(doubt), false) => journal.set(doubt, Some(failed))?,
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
    pub(super) fn find(&self, about: About<'_>, values: &Value) -> Result<Option<u64>> {
        let own = self.made_by(about.owner)?.into_iter().filter(|(_, kind, _)| kind == about.kind);
        let nearest = own
            .min_by_key(|(key, _, held)| (held.differences(values).len(), std::cmp::Reverse(*key)));
        Ok(nearest.map(|(key, ..)| key))
    }
}
