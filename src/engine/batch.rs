//! The steps that share an engine call, and how the engine's output is attributed to each of them.

use std::sync::Arc;

use tokio::sync::Notify;
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::outcome::go_panic;
use super::outcome::without_cancellations;
use crate::cloud::{Cloud, EPHEMERAL_SUFFIX, SharedCloud, WriteBarrier};
use crate::plugin::{Abilities, Catalogue, Served, other_type, tag, type_name};
use crate::scenario::{
    CROWD, Function, Invocation, Layout, Reference, Repeat, Resource, Role, SECRET, Scenario,
    Schemas, Step, Value,
};
use crate::trace::{Failure, FailureKind, INTERRUPTED, Observation, State};

/// How an engine is set up for a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tuning {
    /// As a user would run it, with its threads and its own way of saving state. Races need this.
    Plain,
    /// Tuned for throughput: the most steps per CPU-second.
    Fast,
}

/// Steps of unconnected scenarios that share an engine call.
#[derive(Debug)]
#[non_exhaustive]
pub struct Batch<'a> {
    /// The command that they all run.
    pub invocation: Invocation,
    /// How to set the engine up.
    pub tuning: Tuning,
    /// The scenarios.
    pub members: Vec<Member<'a>>,
    /// Set by the engine if the failures did not affect the other members, so they need no rerun.
    pub spared: bool,
    /// The engine gets its whole time limit, even if it stands idle.
    pub(crate) is_patient: bool,
}

/// One scenario's part in a [`Batch`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Member<'a> {
    /// Distinguishes its resource types from those of the other members. Empty when it runs alone.
    pub prefix: String,
    /// The scenario.
    pub scenario: &'a Scenario,
    /// Which of its steps to run.
    pub index: usize,
    /// Its resource types in that step.
    pub schemas: Schemas,
    pub(crate) layouts: &'a [Layout],
    /// Its cloud.
    pub cloud: SharedCloud,
    /// Its state after the step before.
    pub prior: State,
    /// Whatever the engine wants to keep between steps; null at first.
    pub saved: serde_json::Value,
    /// What the engine said.
    pub said: Observation,
}

impl<'a> Member<'a> {
    /// With no prefix and no state.
    pub(crate) fn new(
        scenario: &'a Scenario,
        index: usize,
        layouts: &'a [Layout],
        own: Cloud,
    ) -> Self {
        let (prefix, cloud, prior, saved, said): (_, SharedCloud, _, _, _) = Default::default();
        *cloud.lock() = own;
        let schemas = scenario.schemas_at(index);
        Self { prefix, scenario, index, schemas, layouts, cloud, prior, saved, said }
    }

    /// The step to run.
    pub fn step(&self) -> &'a Step {
        &self.scenario.steps[self.index]
    }

    /// The managed resource instances of its step, with modules, `count` and `for_each` expanded.
    /// Each is named by its address, and comes after its dependencies.
    pub fn instances(&self) -> impl Iterator<Item = &'a Resource> + use<'a> {
        self.layout().managed()
    }

    /// What to send the cloud for one of its [`instances`](Self::instances). References are looked
    /// up in `state`, and one that it lacks is unknown.
    pub fn inputs(&self, instance: &Resource, state: &State) -> Value {
        let look_up = |to: &Reference| {
            state
                .current(&to.resource)
                .map_or(Value::Unknown, |source| source.values.field(&to.attribute).clone())
        };
        instance.labelled_values().evaluate(&look_up, &mut true)
    }

    /// A copy of this member that runs `scenario`, a variant of its own, with `saved`
    /// as saved state.
    pub(crate) fn with_scenario<'b>(
        &self,
        scenario: &'b Scenario,
        saved: serde_json::Value,
    ) -> Member<'b>
    where
        'a: 'b,
    {
        let (prefix, schemas, cloud, prior) =
            (self.prefix.clone(), self.schemas.clone(), self.cloud.clone(), self.prior.clone());
        Member {
            prefix,
            scenario,
            schemas,
            cloud,
            prior,
            saved,
            said: Observation::default(),
            ..*self
        }
    }

    pub(crate) fn layout(&self) -> &'a Layout {
        &self.layouts[self.index]
    }

    /// The prefix that keeps its modules, variables and outputs apart from those of other members.
    pub(crate) fn tag(&self) -> String {
        tag(&self.prefix)
    }
}

impl<'a> Batch<'a> {
    /// The member whose tag `name` starts with, and the rest of the name.
    pub(crate) fn owner_of<'n>(&mut self, name: &'n str) -> Option<(&mut Member<'a>, &'n str)> {
        self.members
            .iter_mut()
            .find_map(|member| name.strip_prefix(&member.tag()).map(|rest| (member, rest)))
    }

    pub(crate) fn has_failures(&self) -> bool {
        self.members.iter().any(|member| member.said.failure.is_some())
    }

    /// Whether some cloud calls will be slow, so that high parallelism saves time.
    pub(crate) fn has_slow_calls(&self) -> bool {
        let is_slow = |member: &Member<'_>| {
            !member.scenario.slow.is_empty() || member.cloud.lock().fault_plan.is_held
        };
        self.invocation.interrupted || self.invocation.killed || self.members.iter().any(is_slow)
    }

    pub(crate) fn has_real_provider(&self) -> bool {
        self.members.iter().any(|member| member.scenario.provider().is_some())
    }

    /// Puts the writes of the members that have had dependencies behind one barrier.
    pub(crate) fn hold_writes(&self) {
        let barrier = Arc::new(WriteBarrier::default());
        for member in &self.members {
            let plan = &mut member.cloud.lock().fault_plan;
            plan.barrier = Some(Arc::clone(&barrier));
            plan.is_held = member.layouts[..=member.index].iter().any(Layout::has_dependencies);
        }
    }

    /// Whether the engine should run with all its threads, so that races can show: under plain
    /// tuning, or when a block has dozens of instances.
    pub(crate) fn needs_threads(&self) -> bool {
        let is_crowd =
            |one: &Resource| matches!(one.repeat, Some(Repeat::Count(count)) if count >= CROWD);
        self.tuning == Tuning::Plain
            || self.members.iter().any(|member| member.step().resources.iter().any(is_crowd))
    }

    /// Whether any config so far has a secret, so that human-readable output must be
    /// checked for it.
    pub(crate) fn has_secrets(&self) -> bool {
        let is_secret =
            &mut |part: &Value| part.as_str().is_some_and(|text| text.starts_with(SECRET));
        let mut steps =
            self.members.iter().flat_map(|member| &member.scenario.steps[..=member.index]);
        steps.any(|step| step.values().any(|value| value.any(is_secret)))
    }

    /// Attributes each printed line to the member that was most recently mentioned.
    pub(crate) fn note_printed(&mut self, text: &str) {
        let (tags, mut current) = (self.members.iter().map(Member::tag).collect::<Vec<_>>(), None);
        for line in text.lines() {
            current = tags.iter().position(|tag| line.contains(tag)).or(current);
            for at in current.into_iter() {
                self.members[at].said.printed.extend([line, "\n"]);
            }
        }
    }

    /// If the command is to be interrupted, a signal that fires at the first cloud write.
    pub(crate) fn alarm(&self) -> Option<Arc<Notify>> {
        let alarm = self.invocation.interrupted.then(Arc::default)?;
        self.members.iter().for_each(|member| member.cloud.lock().arm(&alarm));
        Some(alarm)
    }

    /// If the engine is to be killed, makes the writes that fail hang, and reports each.
    pub(crate) fn hanging_writes(&self) -> Option<UnboundedReceiver<()>> {
        let (sender, receiver) = self.invocation.killed.then(mpsc::unbounded_channel)?;
        for member in &self.members {
            member.cloud.lock().fault_plan.hang = Some(sender.clone());
        }
        Some(receiver)
    }

    /// Marks every member as interrupted. Each keeps whatever progress it had made, and any error
    /// that the interrupt does not explain.
    pub(crate) fn note_interrupt(&mut self) {
        self.spared = true;
        for member in &mut self.members {
            let errors =
                member.said.failure.replace(Failure::new(FailureKind::Error, INTERRUPTED, ""));
            errors
                .and_then(without_cancellations)
                .into_iter()
                .for_each(|error| member.said.note_failure(error));
        }
    }

    pub(crate) fn note_warning(&mut self, warning: &str, text: &str) {
        for member in self.concerned_by(text) {
            member.said.warnings.push(crate::unwrapped(&crate::credentials::hide(warning)));
        }
    }

    /// The members that `text` mentions, or all if it mentions none.
    pub(crate) fn concerned_by(&mut self, text: &str) -> impl Iterator<Item = &mut Member<'a>> {
        let is_named = move |member: &Member<'_>| text.contains(&type_name(&member.prefix, ""));
        let is_general = !self.members.iter().any(is_named);
        self.members.iter_mut().filter(move |member| is_general || is_named(member))
    }

    /// Notes that `holder` has an ephemeral value, for each member whose value `content` has.
    pub(crate) fn note_ephemeral_values(&mut self, holder: &'static str, content: &[u8]) {
        for suffix in EPHEMERAL_SUFFIX.find_iter(&String::from_utf8_lossy(content)) {
            for member in self.concerned_by(suffix.as_str()) {
                member.said.exposed.insert(("an ephemeral value", holder));
            }
        }
    }

    /// The failure for a crash of a helper process, such as the provider, taken from
    /// its `log`. It clears the members' failures, since the engine blames whichever
    /// were waiting for that process.
    pub(crate) fn note_death(&mut self, who: &str, log: &str) -> Failure {
        self.members.iter_mut().for_each(|member| member.said.failure = None);
        go_panic(log)
            .unwrap_or_else(|| Failure::new(FailureKind::Killed, &format!("{who} died"), log))
    }

    pub(crate) fn catalogue(&self) -> Catalogue {
        let mut catalogue = Catalogue::new();
        for (position, member) in self.members.iter().enumerate() {
            for (kind, schema) in &member.schemas {
                let blocks = || member.scenario.resources().filter(|one| one.kind == *kind);
                let is_opened =
                    |text: &Value| text.functions().any(|one| one == Function::Ephemeral);
                let served = Served {
                    member: position,
                    kind: kind.clone(),
                    name: type_name(&member.prefix, kind),
                    version: schema.version,
                    is_read: blocks().any(|one| one.role == Role::Data),
                    nested_attributes: schema.nested_attributes,
                    block: schema.block(),
                    abilities: Abilities {
                        private_data: schema.private_data,
                        identity: schema.identity,
                        leaves_diff: schema.leaves_diff,
                        deletes_first: schema.deletes_first,
                        timeouts: blocks().any(|one| one.timeouts),
                        write_only: blocks().any(|one| !one.write_only.is_null()),
                        ephemeral: blocks().flat_map(Resource::texts).any(is_opened),
                        action: blocks().any(|one| !one.actions.is_empty()),
                        configurations: member
                            .scenario
                            .resources()
                            .any(|one| one.configuration().is_some()),
                    },
                    tag: member.tag(),
                    cloud: member.cloud.clone(),
                };
                let other = blocks()
                    .any(|one| one.other_type)
                    .then(|| Served { name: other_type(&served.name), ..served.clone() });
                catalogue
                    .extend(other.into_iter().chain([served]).map(|one| (one.name.clone(), one)));
            }
        }
        catalogue
    }

    /// Assigns `failure` to every member that `text` mentions, or returns it if `text`
    /// mentions none.
    pub(crate) fn blame(&mut self, failure: Failure, text: &str) -> Option<Failure> {
        let mut named = false;
        for member in &mut self.members {
            if text.contains(&type_name(&member.prefix, "")) {
                member.said.note_failure(failure.clone());
                named = true;
            }
        }
        (!named).then_some(failure)
    }

    /// Whether the call has several members and a wrong result that names none of them: an exit code
    /// that reports changes that none has, or a summary that does not add up.
    pub(crate) fn has_unexplained_result(&self) -> bool {
        let is_odd = |said: &Observation| {
            (said.signals_changes == Some(true) && !said.reports_changes(self.invocation.command))
                || said.printed_plan.as_ref().is_some_and(|plan| plan.wrong_summary.is_some())
        };
        self.members.len() > 1 && self.members.iter().all(|member| is_odd(&member.said))
    }

    /// Attributes the exit code of the whole call to its members. "No changes" applies to all of
    /// them. "Changes" applies to those whose plan has changes, or to all if no plan has any.
    pub(crate) fn signal_changes(&mut self, changes: bool) {
        let command = self.invocation.command;
        let busy = |member: &Member<'_>| member.said.reports_changes(command);
        let quiet = !self.members.iter().any(busy);
        for member in &mut self.members {
            member.said.signals_changes = (!changes || quiet || busy(member)).then_some(changes);
        }
    }
}
