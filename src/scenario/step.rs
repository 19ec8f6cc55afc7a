//! One step of a history: a config, what happens to the world, and a command.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    EncryptionKey, Flags, Mistake, Move, Removal, Repeat, Resource, Schemas, Value, address,
    is_default,
};
use crate::scenario::Operation;

/// What an engine is asked to do. Their order may change.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Command {
    /// Say what would change, and change nothing.
    Plan,
    /// Plan and apply in one call.
    #[default]
    Apply,
    /// Plan, then apply that plan.
    SavedPlan,
    /// Bring state up to date with the cloud.
    RefreshOnly,
    /// Plan a refresh, then apply that plan.
    SavedRefresh,
    /// Delete everything.
    Destroy,
    /// Plan a destroy, then apply that plan.
    SavedDestroy,
    /// Adopt an object that exists already, for the step's one target.
    Import,
    /// Make the step's one move in state.
    StateMove,
    /// Drop the step's one target from state.
    StateRemove,
    /// Mark the step's one target for replacement.
    Taint,
    /// Move the step's one target to another Pulumi stack, and back.
    StackMove,
    /// Export Pulumi's state to a file, and import that.
    ExportImport,
}

impl Command {
    /// Whether it sets out to make the cloud match the config.
    pub fn applies(self) -> bool {
        matches!(self, Self::Apply | Self::SavedPlan)
    }

    /// Whether it compares the config with state.
    pub fn plans_config(self) -> bool {
        self.applies() || self == Self::Plan
    }

    pub(crate) fn only_refreshes(self) -> bool {
        matches!(self, Self::RefreshOnly | Self::SavedRefresh)
    }

    pub(crate) fn destroys(self) -> bool {
        matches!(self, Self::Destroy | Self::SavedDestroy)
    }

    pub(crate) fn saves_plan(self) -> bool {
        matches!(self, Self::SavedPlan | Self::SavedRefresh | Self::SavedDestroy)
    }

    pub(crate) fn writes(self) -> bool {
        self.applies() || self.destroys()
    }

    /// Whether it edits state directly, without a plan.
    pub(crate) fn edits_state(self) -> bool {
        matches!(
            self,
            Self::Import
                | Self::StateMove
                | Self::StateRemove
                | Self::Taint
                | Self::StackMove
                | Self::ExportImport
        )
    }
}

/// A command with the options that hold for a whole engine call. Steps that agree on these can
/// share the call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Invocation {
    /// The command.
    pub command: Command,
    /// Whether it reads the cloud first.
    pub refresh: bool,
    /// What it acts on.
    pub extent: Extent,
    /// Whether it gets Ctrl-C during its first write.
    pub interrupted: bool,
    pub(crate) killed: bool,
    /// Whether the engine that the subject upgrades from runs it.
    pub before_upgrade: bool,
    /// Whether the step has `expressions`.
    pub(crate) evaluates: bool,
    pub(crate) inspects: bool,
    pub(crate) generates_config: bool,
    pub(crate) is_encrypted: bool,
    pub(crate) flags: Flags,
}

/// What a command acts on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Extent {
    /// Everything.
    Whole,
    /// Its targets.
    Targets,
    /// Its targets, and what needs them.
    TargetsAndDependents,
    /// All but what it excludes.
    AllBut,
    /// All but what it excludes, and what needs that.
    AllButWithDependents,
}

/// A change made to objects behind the engine's back. If there are none, nothing happens.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Drift {
    /// One attribute gets a new value.
    #[non_exhaustive]
    Set {
        /// Whose objects.
        resource: String,
        /// A top-level attribute.
        attribute: String,
        /// Its value, as a config would write it.
        value: Value,
    },
    /// The current object is deleted.
    #[non_exhaustive]
    Delete {
        /// Whose object.
        resource: String,
    },
    /// On a real provider, the `edit` command of the settings changes the object.
    #[non_exhaustive]
    Edit {
        /// Whose object.
        resource: String,
    },
    /// The objects that were replaced and await their delete are deleted.
    #[non_exhaustive]
    DeleteDeposed {
        /// Whose objects.
        resource: String,
    },
}

impl Drift {
    pub(crate) fn resource(&self) -> &str {
        let (Self::Set { resource, .. }
        | Self::Delete { resource }
        | Self::Edit { resource }
        | Self::DeleteDeposed { resource }) = self;
        resource
    }

    pub(crate) fn resource_mut(&mut self) -> &mut String {
        let (Self::Set { resource, .. }
        | Self::Delete { resource }
        | Self::Edit { resource }
        | Self::DeleteDeposed { resource }) = self;
        resource
    }
}

/// A kind of call that the cloud fails, throughout one step.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Fault {
    /// Whose calls.
    pub resource: String,
    /// Which of them.
    pub operation: Operation,
    /// The call does its work before it fails.
    #[serde(default, skip_serializing_if = "is_default")]
    pub takes_effect: bool,
}

/// The cloud drifts, then the command runs on the config.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Step {
    /// What the engine is asked to do.
    #[serde(default)]
    #[serde_with(skip_apply)]
    pub command: Command,
    /// Whether it reads the cloud first.
    #[serde(default = "yes", skip_serializing_if = "Clone::clone")]
    #[serde_with(skip_apply)]
    pub refresh: bool,
    /// Instances to replace on request.
    pub replace: BTreeSet<String>,
    /// The only addresses to act on, if any are named.
    pub targets: BTreeSet<String>,
    /// What needs a target is one too.
    pub with_dependents: bool,
    /// Addresses to leave alone.
    pub excludes: BTreeSet<String>,
    /// The engine gets Ctrl-C during its first write.
    pub interrupted: bool,
    /// A write that `faults` names never answers, and the engine is killed once it stands idle.
    pub(crate) killed: bool,
    /// The engine that the subject upgrades from runs it.
    pub before_upgrade: bool,
    /// Schemas that change, from this step on.
    pub schemas: Schemas,
    /// What happens in the cloud first.
    pub drift: Vec<Drift>,
    /// Calls that fail.
    pub faults: Vec<Fault>,
    /// Every block of the config. Each comes after those that it needs.
    #[serde_with(skip_apply)]
    pub resources: Vec<Resource>,
    /// The config's moves, oldest first.
    pub moved: Vec<Move>,
    /// Blocks that the config declares as removed.
    pub removed: BTreeMap<String, Removal>,
    /// The config's outputs.
    pub outputs: BTreeMap<String, Value>,
    /// Expressions to evaluate in this step alone, by name.
    pub(crate) expressions: BTreeMap<String, Value>,
    /// A mistake that this step's config has, and the next has not.
    pub(crate) mistake: Option<Mistake>,
    /// `validate` runs before the command, and `show` after it. A saved plan is then applied again.
    pub(crate) inspects: bool,
    /// The key that state and plans are encrypted with.
    pub(crate) encryption: Option<EncryptionKey>,
    /// The options that only Pulumi has.
    pub(crate) flags: Flags,
}

fn yes() -> bool {
    true
}

impl Step {
    /// A plain apply of a config.
    pub(crate) fn apply(resources: Vec<Resource>) -> Self {
        Self {
            command: Command::Apply,
            refresh: true,
            replace: BTreeSet::new(),
            targets: BTreeSet::new(),
            with_dependents: false,
            excludes: BTreeSet::new(),
            interrupted: false,
            killed: false,
            before_upgrade: false,
            schemas: Schemas::new(),
            drift: Vec::new(),
            faults: Vec::new(),
            resources,
            moved: Vec::new(),
            removed: BTreeMap::new(),
            outputs: BTreeMap::new(),
            expressions: BTreeMap::new(),
            mistake: None,
            inspects: false,
            encryption: None,
            flags: Flags::default(),
        }
    }

    /// Whether a fault is injected into an operation that is no write, and so can fail the plan.
    pub(crate) fn fails_reads(&self) -> bool {
        self.faults.iter().any(|fault| !fault.operation.is_write())
    }

    /// Whether the engine gets Ctrl-C or is killed.
    pub(crate) fn is_cut_short(&self) -> bool {
        self.interrupted || self.killed
    }

    /// Whether it has a write that the engine could be left waiting for.
    pub(crate) fn can_be_killed(&self) -> bool {
        let fails_writes = self.faults.iter().any(|fault| fault.operation.is_write());
        fails_writes && self.command.writes() && !self.interrupted
    }

    /// A plain apply of this step's config, without its options, drift or faults.
    pub(crate) fn config(&self) -> Self {
        let moved =
            if self.command == Command::StateMove { Vec::new() } else { self.moved.clone() };
        let (removed, outputs) = (self.removed.clone(), self.outputs.clone());
        Self {
            moved,
            removed,
            outputs,
            encryption: self.encryption,
            ..Self::apply(self.resources.clone())
        }
    }

    /// `pulumi destroy` has no `--exclude-dependents`.
    pub(crate) fn can_reach_dependents(&self) -> bool {
        !self.targets.is_empty() || (!self.excludes.is_empty() && !self.command.destroys())
    }

    /// Whether it has targets or exclusions.
    pub(crate) fn has_named_extent(&self) -> bool {
        !self.targets.is_empty() || !self.excludes.is_empty()
    }

    /// The command and options that steps must have in common to share an engine call.
    pub fn invocation(&self) -> Invocation {
        let extent = match (self.targets.is_empty(), self.excludes.is_empty()) {
            (false, _) if self.with_dependents => Extent::TargetsAndDependents,
            (false, _) => Extent::Targets,
            (true, false) if self.with_dependents => Extent::AllButWithDependents,
            (true, false) => Extent::AllBut,
            (true, true) => Extent::Whole,
        };
        let Self { command, refresh, interrupted, killed, before_upgrade, inspects, .. } = *self;
        Invocation {
            command,
            refresh,
            extent,
            interrupted,
            killed,
            before_upgrade,
            inspects,
            evaluates: !self.expressions.is_empty(),
            generates_config: self.generates_config(),
            is_encrypted: self.encryption.is_some(),
            flags: self.flags,
        }
    }

    pub(crate) fn refreshes(&self) -> bool {
        self.refresh && !self.command.edits_state()
    }

    /// Whether its refresh goes by the program, and so passes over what is to be deleted anyway.
    pub(crate) fn refreshes_only_declared(&self) -> bool {
        self.flags.run_program && self.refresh && !self.command.only_refreshes()
    }

    pub(crate) fn is_whole(&self) -> bool {
        !self.has_named_extent() && !self.flags.exclude_protected
    }

    /// Whether it is a state command that names nothing, and so does nothing.
    pub(crate) fn is_idle(&self) -> bool {
        match self.command {
            Command::StateMove => self.moved.is_empty(),
            Command::ExportImport => false,
            command => command.edits_state() && self.targets.is_empty(),
        }
    }

    /// A block of the config.
    pub fn resource(&self, name: &str) -> Option<&Resource> {
        self.resources.iter().find(|resource| resource.name == name)
    }

    pub(crate) fn resource_mut(&mut self, name: &str) -> Option<&mut Resource> {
        self.resources.iter_mut().find(|resource| resource.name == name)
    }

    /// The resources that the config declares with `enabled = false`.
    pub(crate) fn disabled(&self) -> impl Iterator<Item = &str> {
        self.removed
            .iter()
            .filter(|(_, how)| **how == Removal::Disable)
            .map(|(name, _)| name.as_str())
    }

    /// Every value that the config writes.
    pub(crate) fn values(&self) -> impl Iterator<Item = &Value> {
        self.resources.iter().flat_map(Resource::written).chain(self.outputs.values())
    }

    /// The instance keys of a block. `None` if it has no `count` or `for_each`.
    pub(crate) fn keys(&self, name: &str) -> Option<Vec<String>> {
        let position = self.resources.iter().position(|resource| resource.name == name)?;
        match self.resources[position].repeat.as_ref()? {
            Repeat::Count(count) => Some((0..*count).map(|index| index.to_string()).collect()),
            Repeat::ForEach(keys) => Some(keys.iter().cloned().collect()),
            Repeat::Like(model) => {
                let is_earlier = self.resources[..position].iter().any(|one| one.name == *model);
                is_earlier.then(|| self.keys(model)).flatten()
            }
        }
    }

    /// Whether a block is repeated by `count`, so that its keys are numbers.
    pub(crate) fn is_counted(&self, name: &str) -> bool {
        match self.resource(name).and_then(|resource| resource.repeat.as_ref()) {
            Some(Repeat::Like(model)) => self.keys(name).is_some() && self.is_counted(model),
            repeat => matches!(repeat, Some(Repeat::Count(_))),
        }
    }

    /// The address of each instance of a block.
    pub(crate) fn instances(&self, name: &str) -> Vec<String> {
        self.resource(name).map_or_else(Vec::new, |block| self.instances_of(block))
    }

    pub(crate) fn instances_of(&self, block: &Resource) -> Vec<String> {
        let name = &block.name;
        let modules = match address::parent(name) {
            "" => vec![String::new()],
            module => self.instances(module),
        };
        let bare = modules.iter().map(|module| address::inside(module, address::leaf(name)));
        match block.repeat.as_ref().and_then(|_| self.keys(name)) {
            None => bare.collect(),
            Some(keys) => {
                bare.flat_map(|bare| keys.iter().map(move |key| format!("{bare}[{key}]"))).collect()
            }
        }
    }

    /// The address that `address` has after this step's moves.
    pub(crate) fn destination(&self, address: &str) -> String {
        self.moved.iter().fold(address.to_owned(), |at, one| one.apply(&at).unwrap_or(at))
    }

    /// The earlier addresses of `address`, following this step's moves backwards, latest first.
    pub(crate) fn origins(&self, address: &str) -> Vec<String> {
        let mut origins: Vec<String> = Vec::new();
        for one in self.moved.iter().rev() {
            origins.extend(one.reversed().apply(origins.last().map_or(address, String::as_str)));
        }
        origins
    }

    /// Applies `edit` to each address in `replace`, `targets`, `excludes`, `drift` and `faults`.
    pub(crate) fn edit_mentions(&mut self, edit: &dyn Fn(&str) -> String) {
        for named in [&mut self.replace, &mut self.targets, &mut self.excludes] {
            *named = named.iter().map(|address| edit(address)).collect();
        }
        let faulty = self.faults.iter_mut().map(|fault| &mut fault.resource);
        for address in self.drift.iter_mut().map(Drift::resource_mut).chain(faulty) {
            *address = edit(address);
        }
    }

    /// Applies `rename` to the name of every block, and to every name or address that
    /// refers to one.
    pub(crate) fn rename(&mut self, rename: &dyn Fn(&str) -> String) {
        let follow = |to: &super::Reference| super::Reference {
            resource: rename(&to.resource),
            ..to.clone()
        };
        let in_value = |value: &mut Value| {
            *value = value.replace(&mut |part| match part {
                Value::Reference(to) => Some(Value::Reference(follow(to))),
                _ => None,
            });
        };
        for resource in &mut self.resources {
            resource.name = rename(&resource.name);
            resource.depends_on = resource.depends_on.iter().map(|name| rename(name)).collect();
            for other in [&mut resource.deleted_with, &mut resource.parent, &mut resource.served_by]
            {
                *other = other.as_deref().map(rename);
            }
            resource.replace_triggered_by =
                resource.replace_triggered_by.iter().map(follow).collect();
            if let Some(Repeat::Like(model)) = &mut resource.repeat {
                *model = rename(model);
            }
            resource.written_mut().into_iter().for_each(in_value);
        }
        self.outputs.values_mut().chain(self.expressions.values_mut()).for_each(in_value);
        self.mistake.iter_mut().for_each(|mistake| mistake.block = rename(&mistake.block));
        self.edit_mentions(rename);
        self.moved =
            self.moved.iter().map(|one| Move::new(&rename(&one.from), &rename(&one.to))).collect();
        self.removed = self.removed.iter().map(|(name, how)| (rename(name), *how)).collect();
    }
}
