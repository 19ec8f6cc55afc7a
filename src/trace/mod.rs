//! All that was observed of one scenario on one subject, in one form for every engine.

mod printed;
mod traits;

use crate::scenario::{Difference, Layout, Path, Resource, Value};
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub(crate) use self::printed::{Evaluation, PrintedChange, PrintedPlan, PrintedValue};
pub(crate) use self::traits::MayChange;
pub use self::traits::{Evidence, Traits};
use crate::cloud::{Call, Operation, Request, World};
use crate::scenario::Command;

/// The failure summary of a command that was stopped by Ctrl-C.
pub(crate) const INTERRUPTED: &str = "it was interrupted";

/// The failure summary of a command that was ended early because it used no CPU.
pub(crate) const IDLE: &str = "it stands still";

/// The failure summaries of a real provider's calls that say nothing about the provider.
pub(crate) const STUCK: &str = "a call took far longer than is usual for its type";
pub(crate) const CUT_OFF: &str = "another call crashed the provider";
pub(crate) const SERVER_FAILS: &str = "the server fails";

/// The summary of the error that Pulumi gives for a state that it has corrupted.
pub(crate) const CORRUPT_SNAPSHOT: &str = "snapshot integrity failure";

/// The summary of the error that Pulumi sends a service if its two ways of saving state disagree.
pub(crate) const JOURNAL_DIFFERS: &str = "the replay of the journal differs from the snapshot";

/// One record for each step that ran. It goes on after an error, and ends at a crash.
pub type Trace = Vec<Record>;

/// By the name of the output that holds each.
pub(crate) type Evaluations = BTreeMap<String, Evaluation>;

/// What happened in one step.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// The cloud as the command found it, after any drift.
    pub before: World,
    /// What the engine said.
    pub said: Observation,
    /// What the cloud was asked, in order.
    pub calls: Vec<Call>,
    /// The cloud as the command left it.
    pub after: World,
    /// What the provider was asked, in order, where the ledger does not say enough.
    pub(crate) requests: Vec<Request>,
}

impl Record {
    /// The condition that this step left an instance in, and what the next step decides for it, as
    /// in `tainted > replace`.
    pub(crate) fn transition(&self, next: &Change) -> String {
        let name = next.moved_from.as_deref().unwrap_or(&next.name);
        let held = || self.said.state.0.iter().filter(|held| held.name == name);
        let left = match self.said.change(name) {
            _ if held().any(|one| one.deposed) => "deposed".to_owned(),
            _ if held().any(|one| one.tainted || one.unfinished) => "tainted".to_owned(),
            _ if self.said.failure.is_some() => "failure".to_owned(),
            change => change.map_or_else(|| Action::Same.to_string(), Change::decision),
        };
        format!("{left} > {}", next.decision())
    }
}

/// What an engine said and stored, about one scenario, in one step.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Observation {
    /// What it planned to do.
    pub plan: Vec<Change>,
    /// What its refresh reported.
    pub drift: Vec<Change>,
    /// Whether its exit code reports changes. `None` if the exit code cannot be attributed to this
    /// scenario, as when another scenario of the pack has changes.
    pub signals_changes: Option<bool>,
    /// The writes that it reported, in order.
    pub events: Vec<Event>,
    /// Its state afterwards.
    pub state: State,
    /// Its outputs afterwards.
    pub outputs: BTreeMap<String, Value>,
    /// The output values in its plan, if the engine reports them.
    pub planned_outputs: Option<BTreeMap<String, Value>>,
    /// What its plan marks as sensitive, if the engine reports that.
    pub(crate) planned_marks: Marks,
    /// What its state marks as sensitive.
    pub(crate) stored_marks: Marks,
    /// The same for the inputs, where state has those too.
    pub(crate) input_marks: Marks,
    /// The URNs of each address in Pulumi's state, without the prefix of a pack.
    pub(crate) urns: BTreeMap<String, Vec<String>>,
    /// Whether its plan changes an output.
    pub changes_outputs: bool,
    /// The instances in its planned state, if the engine reports them.
    pub promised: Option<BTreeSet<String>>,
    /// The data sources that it left for the apply to read.
    pub deferred: BTreeSet<String>,
    /// The data sources in its state afterwards, if the engine keeps them there.
    pub(crate) stored_reads: Option<BTreeSet<String>>,
    /// What it printed for people to read, where that was asked for.
    pub printed: String,
    /// Its plan as it printed it, if that had changes.
    pub(crate) printed_plan: Option<PrintedPlan>,
    /// The values of each instance that `show` has both as text and as JSON, if that ran.
    pub(crate) shown_state: Option<BTreeMap<String, Value>>,
    /// The first error of `validate`, if that ran.
    pub(crate) rejection: Option<Failure>,
    /// Whether `validate` has run, and found no error.
    pub(crate) is_valid: bool,
    /// Whether it has applied its saved plan a second time.
    pub(crate) accepts_stale_plan: bool,
    pub(crate) evaluations: Evaluations,
    /// What it has stored that it must not, and where.
    pub(crate) exposed: BTreeSet<(&'static str, &'static str)>,
    /// Its warnings, each on one line.
    pub warnings: Vec<String>,
    /// Why it did not succeed.
    pub failure: Option<Failure>,
}

/// The sensitive paths of each instance that has any, and of each such output as `output.NAME`.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Marks(pub BTreeMap<String, BTreeSet<Path>>);

impl Marks {
    pub(crate) fn add(&mut self, instance: &str, paths: impl IntoIterator<Item = Path>) {
        for path in paths {
            self.0.entry(instance.to_owned()).or_default().insert(path);
        }
    }

    pub(crate) fn add_output(&mut self, name: &str, is_sensitive: bool) {
        self.add(&format!("output.{name}"), is_sensitive.then(Path::default));
    }

    /// Whether any part of the value at `path` is marked.
    pub(crate) fn covers(&self, instance: &str, path: &Path) -> bool {
        self.0.get(instance).into_iter().flatten().any(|marked| marked.overlaps(path))
    }

    pub(crate) fn has_output(&self, name: &str) -> bool {
        self.0.contains_key(&format!("output.{name}"))
    }
}

impl Observation {
    /// Whether its plan has anything in it.
    pub(crate) fn has_changes(&self) -> bool {
        self.changes_outputs || !self.deferred.is_empty() || self.plan.iter().any(Change::is_news)
    }

    /// Whether it has reported changes, which the exit code of `command` must then say too.
    pub(crate) fn reports_changes(&self, command: Command) -> bool {
        match command.only_refreshes() {
            true => self.changes_outputs || self.drift.iter().any(Change::is_news),
            false => self.has_changes(),
        }
    }

    /// Adds a failure to those that it has already.
    pub(crate) fn note_failure(&mut self, failure: Failure) {
        self.failure = Some(match self.failure.take() {
            Some(earlier) => earlier.and(&failure),
            None => failure,
        });
    }

    /// The planned change of a resource's current object.
    pub fn change(&self, name: &str) -> Option<&Change> {
        self.plan.iter().find(|change| change.name == name && !change.deposed)
    }

    /// What is planned for a resource's current object.
    pub fn action(&self, name: &str) -> Action {
        self.change(name).map_or(Action::Same, |change| change.action)
    }
}

/// A decision about one resource.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Action {
    #[default]
    #[strum(serialize = "no change")]
    Same,
    Update,
    Replace,
    Create,
    Delete,
    Import,
    Forget,
}

impl Action {
    pub(crate) fn with_article(self) -> &'static str {
        match self {
            Self::Same => "no change",
            Self::Update => "an update",
            Self::Replace => "a replacement",
            Self::Create => "a create",
            Self::Delete => "a delete",
            Self::Import => "an import",
            Self::Forget => "a forget",
        }
    }

    /// The writes that carry it out, in no particular order.
    pub(crate) fn writes(self) -> &'static [Operation] {
        match self {
            Self::Same | Self::Import | Self::Forget => &[],
            Self::Update => &[Operation::Update],
            Self::Replace => &[Operation::Create, Operation::Delete],
            Self::Create => &[Operation::Create],
            Self::Delete => &[Operation::Delete],
        }
    }
}

/// One entry of a plan, or of a refresh's report. Not every engine reports every field.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// The resource.
    pub name: String,
    /// The decision.
    pub action: Action,
    /// It concerns an object that has been replaced but not yet deleted.
    pub deposed: bool,
    /// Its object is adopted first.
    pub imports: bool,
    /// The address that it had, if it is moved.
    pub moved_from: Option<String>,
    /// Whether a replacement creates before it deletes.
    pub create_first: Option<bool>,
    /// The values that it starts from.
    pub before: Option<Value>,
    /// The values that it promises.
    pub after: Option<Value>,
    /// The paths that it shows as changed.
    pub shown: Option<Vec<Path>>,
    /// The paths that it gives as the cause of a replacement.
    pub causes: Option<Vec<Path>>,
    /// Those of the paths shown that it adds or updates, and so are in the new inputs.
    pub(crate) written: Vec<Path>,
}

impl Change {
    /// Whether the entry changes anything: an action, an import or a move.
    pub(crate) fn is_news(&self) -> bool {
        self.action != Action::Same || self.imports || self.moved_from.is_some()
    }

    fn decision(&self) -> String {
        let imports = (self.imports && self.action != Action::Import).then_some("import and ");
        let moves = self.moved_from.as_ref().map(|_| "move and ");
        format!("{}{}", imports.or(moves).unwrap_or_default(), self.action)
    }

    /// The values that an update or a replacement changes. If the plan names the causes of a
    /// replacement, only those are returned, and a cause that merely becomes unknown only if no
    /// other has a known value. Otherwise, values that become unknown are left out.
    pub(crate) fn differences(&self) -> Vec<Difference<'_>> {
        let (Some(before), Some(after), Action::Update | Action::Replace) =
            (&self.before, &self.after, self.action)
        else {
            return Vec::new();
        };
        let causes: Vec<&str> = self.causes.iter().flatten().filter_map(Path::root).collect();
        let mut all = before.differences(after);
        all.retain(|one| match one.path.root() {
            Some(name) if !causes.is_empty() => causes.contains(&name),
            _ => one.right.is_known(),
        });
        let has_known = all.iter().any(|one| one.right.is_known());
        all.retain(|one| one.right.is_known() || !has_known);
        all
    }

    /// A decision, with no detail.
    pub fn new(name: &str, action: Action) -> Self {
        Self { name: name.to_owned(), action, ..Self::default() }
    }
}

/// A write that the engine reported as done.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The resource.
    pub name: String,
    /// The write.
    pub operation: Operation,
}

impl Event {
    /// Reports a write.
    pub fn new(name: &str, operation: Operation) -> Self {
        Self { name: name.to_owned(), operation }
    }
}

/// The objects that an engine tracks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct State(pub Vec<Instance>);

impl State {
    /// A resource's current object.
    pub fn current(&self, name: &str) -> Option<&Instance> {
        self.0.iter().find(|instance| instance.name == name && !instance.deposed)
    }

    /// Whether any resource holds this object.
    pub fn tracks(&self, id: &str) -> bool {
        self.0.iter().any(|instance| instance.id == id)
    }
}

/// One object in state.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Instance {
    /// The address of the instance that it belongs to.
    pub name: String,
    /// The name of its schema.
    pub kind: String,
    /// Its id in the cloud.
    pub id: String,
    /// Its attributes.
    pub values: Value,
    /// It has been replaced, and awaits its delete.
    pub deposed: bool,
    /// It is marked for replacement.
    pub tainted: bool,
    /// Its last write failed, and it is marked for an update.
    pub unfinished: bool,
    /// The dependencies recorded in state: blocks for Terraform, instances for Pulumi.
    pub needs: BTreeSet<String>,
    /// Whether state says that its replacement creates first, where the engine stores that.
    pub create_before_destroy: Option<bool>,
    /// What is wrong with its entry in state, if anything. The text contains no resource name.
    pub flaw: Option<String>,
    /// The engine will refuse to delete it.
    pub protect: bool,
    /// The engine will forget it rather than delete it.
    pub retain_on_delete: bool,
    /// Pulumi's `deletedWith`: when that resource is deleted too, this one gets no delete call.
    pub deleted_with: Option<String>,
    /// The value whose change replaces it, where the engine stores one.
    pub trigger: Value,
    /// An entry that is pending replacement, and so has no object, depends on it.
    #[serde(default)]
    pub(crate) has_pending_dependent: bool,
    /// The entry that it is deleted with is pending replacement, and so has been deleted.
    #[serde(default)]
    pub(crate) is_deleted_with_pending: bool,
    /// Each attribute with each instance that it refers to, where the engine stores that.
    #[serde(default)]
    pub(crate) attribute_needs: BTreeSet<(String, String)>,
    /// The provider configuration that state names; empty for the default one.
    #[serde(default)]
    pub(crate) configuration: String,
    #[serde(default)]
    pub(crate) provider: Option<ServedBy>,
    /// The address of its Pulumi parent; empty for the stack.
    #[serde(default)]
    pub(crate) parent: Option<String>,
    /// The inputs that state has beside its values, if it has any.
    #[serde(default)]
    pub(crate) inputs: Option<Value>,
}

/// The explicit Pulumi provider of an object.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ServedBy {
    pub name: String,
    pub region: Value,
    /// The provider has been replaced, and awaits its delete.
    pub is_deposed: bool,
}

impl ServedBy {
    /// The one that a config gives an instance.
    pub(crate) fn of(layout: &Layout, own: &Resource) -> Option<Self> {
        let provider = layout.instance(own.served_by.as_ref()?)?;
        Some(Self {
            name: provider.name.clone(),
            region: provider.region.clone(),
            is_deposed: false,
        })
    }
}

impl Instance {
    /// A current object with no special settings.
    pub fn new(name: &str, kind: &str, values: Value) -> Self {
        let id = values.field(crate::scenario::ID).as_str().unwrap_or_default().to_owned();
        Self { name: name.to_owned(), kind: kind.to_owned(), id, values, ..Self::default() }
    }
}

/// How a command went wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum FailureKind {
    /// It reported an error.
    Error,
    /// A real provider rejected the config, which is not a bug in itself. The history ends there.
    Refusal,
    /// It, or its provider, crashed.
    Panic,
    /// It, or its provider, was ended by a signal, perhaps from outside.
    Killed,
    /// It ran past its time limit.
    Hang,
    /// Its output or its state could not be read.
    Garbage,
}

/// In characters.
const LONGEST_SUMMARY: usize = 400;

/// A command that did not succeed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// How it went wrong.
    pub kind: FailureKind,
    /// One line.
    pub summary: String,
    /// The rest, such as a stack trace.
    pub detail: String,
    /// The resource whose call failed, where that is known.
    pub(crate) resource: String,
    /// Whether it gives a file and a line.
    pub(crate) has_place: bool,
    /// The command's further errors.
    pub(crate) others: Vec<Self>,
}

impl Failure {
    /// This error and the command's further ones.
    pub(crate) fn each(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.others)
    }

    /// This error without the command's further ones.
    pub(crate) fn alone(&self) -> Self {
        Self { others: Vec::new(), ..self.clone() }
    }

    /// The summary up to its first colon. For a panic, that is the function that raised it.
    pub(crate) fn opening_words(&self) -> &str {
        self.summary.split(": ").next().unwrap_or_default()
    }

    /// All of it, on one line.
    pub(crate) fn text(&self) -> String {
        crate::unwrapped(&format!("{} {}", self.summary, self.detail))
    }

    /// Whether the disk is full, which is a problem of the host and not a bug in the engine.
    pub(crate) fn is_out_of_room(&self) -> bool {
        let text = self.text().to_lowercase();
        ["no space left on device", "disk quota exceeded"].iter().any(|sign| text.contains(sign))
    }

    /// A history goes on after an error, but not after a crash or with a state that is corrupt.
    pub(crate) fn ends_history(&self) -> bool {
        self.kind != FailureKind::Error || self.each().any(|one| one.summary == CORRUPT_SNAPSHOT)
    }

    pub(crate) fn is_not_the_providers(&self) -> bool {
        [STUCK, CUT_OFF, SERVER_FAILS].iter().any(|summary| self.summary.starts_with(summary))
    }

    pub(crate) fn admits_bug(&self) -> bool {
        self.kind != FailureKind::Error || self.detail.contains("is a bug in")
    }

    /// Merges two errors of one command. One error often causes others,
    /// so a crash or an error that calls itself a bug is kept alone.
    pub(crate) fn and(self, later: &Self) -> Self {
        let admits_bug = Self::admits_bug;
        let (mut cause, other) = if admits_bug(later) && !admits_bug(&self) {
            (later.clone(), &self)
        } else {
            (self.clone(), later)
        };
        for error in other.each().filter(|_| !admits_bug(&self) && !admits_bug(later)) {
            if cause.each().all(|known| known.summary != error.summary) {
                cause.others.push(error.alone());
            }
        }
        cause
    }

    /// Describes a failure. The credentials that subjects were given are hidden in it.
    pub fn new(kind: FailureKind, summary: &str, detail: &str) -> Self {
        let [summary, detail] = [summary, detail].map(crate::credentials::hide);
        let line = summary.trim().lines().next().unwrap_or_default();
        let summary = match line.char_indices().nth(LONGEST_SUMMARY) {
            // Half of a name would pass for a word of the message, and so change the symptom.
            Some((end, _)) => line[..end].rsplit_once(' ').map_or(&line[..end], |(whole, _)| whole),
            None => line,
        }
        .to_owned();
        let detail = detail.trim().chars().take(6000).collect();
        Self {
            kind,
            summary,
            detail,
            resource: String::new(),
            has_place: false,
            others: Vec::new(),
        }
    }
}

/// An error that a provider reported.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Complaint {
    /// The attribute that the error is about. The empty path if it names none.
    pub at: Path,
    pub text: String,
}
