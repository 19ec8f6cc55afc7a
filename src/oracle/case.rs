//! What an oracle is given: a scenario, its trace, and what the model made of each step.

use crate::cloud::{Call, Operation, label_of};
use crate::engine::{Leeway, Traits};
use crate::model::{Expected, Forecast, Situation};
use crate::scenario::{Command, NULL, Scenario, Step, Value};
use crate::trace::{Instance, Record, State, Trace};

/// A scenario as it ran on one subject.
#[non_exhaustive]
pub struct Case<'a> {
    /// What was asked.
    pub scenario: &'a Scenario,
    /// What happened.
    pub trace: &'a Trace,
    /// How the subject means to behave.
    pub traits: &'a Traits,
    pub(crate) moments: Vec<Moment<'a>>,
}

/// One scenario as it ran on two subjects.
#[non_exhaustive]
pub struct Comparison<'a> {
    /// On the subject that is being judged.
    pub own: &'a Case<'a>,
    /// On the other.
    pub peer: &'a Case<'a>,
    /// Whether `own` was named after `peer`. A difference that is nobody's fault goes to it.
    pub is_later: bool,
    /// Each layer words its diffs in its own way, so presentation compares only within one.
    pub(crate) is_same_layer: bool,
    pub(crate) leeway: Leeway,
}

/// One step that ran.
pub(crate) struct Moment<'a> {
    pub index: usize,
    pub step: &'a Step,
    pub record: &'a Record,
    pub prior: &'a State,
    pub forecast: Forecast,
    /// The forecast with each reference at the value that it came to have.
    pub settled: Forecast,
    /// Before this step's own drift, state knew of all that had happened in the cloud.
    pub was_in_sync: bool,
}

static NO_STATE: State = State(Vec::new());

impl<'a> Case<'a> {
    pub(crate) fn new(scenario: &'a Scenario, trace: &'a Trace, traits: &'a Traits) -> Self {
        let (mut moments, mut prior, mut was_in_sync) = (Vec::new(), &NO_STATE, true);
        for (index, (step, record)) in scenario.steps.iter().zip(trace).enumerate() {
            let situation =
                Situation { scenario, index, state: prior, world: &record.before, traits };
            let forecast = situation.forecast(None);
            let applied = step.command.applies() && record.said.failure.is_none();
            let settled = if applied {
                situation.forecast(Some(&record.said.state))
            } else {
                forecast.clone()
            };
            moments.push(Moment { index, step, record, prior, forecast, settled, was_in_sync });
            let stores_refresh =
                step.refresh && step.command != Command::Plan && step.targets.is_empty();
            was_in_sync = stores_refresh || (was_in_sync && step.drift.is_empty());
            prior = &record.said.state;
        }
        Self { scenario, trace, traits, moments }
    }

    /// The steps that succeeded.
    pub(crate) fn successes(&self) -> impl DoubleEndedIterator<Item = &Moment<'a>> {
        self.moments.iter().filter(|moment| moment.record.said.failure.is_none())
    }

    /// The full apply that `moment` follows, with nothing in between but plans that found the
    /// cloud and the schemas unchanged.
    pub(crate) fn apply_before(&self, moment: &Moment<'_>) -> Option<&Moment<'a>> {
        let is_idle = |step: &Step| {
            step.command == Command::Plan && step.drift.is_empty() && step.schemas.is_empty()
        };
        let last = self.moments[..moment.index].iter().rfind(|earlier| !is_idle(earlier.step))?;
        (last.applies_in_full() && moment.step.schemas.is_empty()).then_some(last)
    }
}

impl<'a> Moment<'a> {
    pub(crate) fn applies_in_full(&self) -> bool {
        self.step.command.applies() && self.step.targets.is_empty()
    }

    /// Whether state was right about the cloud when this step's command began.
    pub(crate) fn is_undisturbed(&self) -> bool {
        self.was_in_sync && self.step.drift.is_empty()
    }

    /// Each resource of the config or of state, as the model expects it to end up.
    pub(crate) fn resources(&self) -> impl Iterator<Item = (&str, &Expected)> {
        self.settled.resources.iter().map(|(name, expected)| (name.as_str(), expected))
    }

    /// A resource outside the targets keeps its old name.
    fn instance(&self, name: &str) -> Option<&'a Instance> {
        let alias = self.step.resource(name).and_then(|resource| resource.alias.as_deref());
        let state = &self.record.said.state;
        state
            .current(name)
            .or(alias.filter(|_| !self.step.targets.is_empty()).and_then(|old| state.current(old)))
    }

    /// A resource's values in state afterwards; null if it has none.
    pub(crate) fn stored(&self, name: &str) -> &'a Value {
        self.instance(name).map_or(&NULL, |instance| &instance.values)
    }

    /// The values of a resource's object in the cloud afterwards; null if it has none.
    pub(crate) fn live(&self, name: &str) -> &'a Value {
        let object = self.instance(name).and_then(|found| self.record.after.get(&found.id));
        object.map_or(&NULL, |object| &object.values)
    }

    /// The resource that an object was made for.
    pub(crate) fn owner(&self, id: &'a str) -> &'a str {
        let declared = self.step.resources.iter().find(|resource| resource.label() == label_of(id));
        let stored = self.prior.0.iter().find(|instance| label_of(&instance.id) == label_of(id));
        let declared =
            declared.filter(|_| self.step.command.plans_config()).map(|resource| &resource.name);
        declared.or(stored.map(|instance| &instance.name)).map_or(label_of(id), String::as_str)
    }

    /// A resource's writes, each with its place in the ledger.
    pub(crate) fn writes(&self, name: &str) -> Vec<(usize, &'a Call)> {
        let is_its =
            |call: &'a Call| call.operation != Operation::Read && self.owner(&call.id) == name;
        self.record.calls.iter().enumerate().filter(|(_, call)| is_its(call)).collect()
    }

    pub(crate) fn operations(&self, name: &str) -> Vec<Operation> {
        self.writes(name).into_iter().map(|(_, call)| call.operation).collect()
    }

    /// Where in the ledger a resource first had this done to it.
    pub(crate) fn position(&self, name: &str, operation: Operation) -> Option<usize> {
        self.writes(name)
            .into_iter()
            .find(|(_, call)| call.operation == operation)
            .map(|(at, _)| at)
    }

    /// Why a resource's old object may leave state without a delete, if it may.
    pub(crate) fn excuse_for_keeping(&self, name: &str) -> Option<&'static str> {
        let instance = self.forecast.resources.get(name)?.instance.as_ref()?;
        let leaves = |other: &String| {
            self.prior.current(other).is_some_and(|other| !self.record.said.state.tracks(&other.id))
        };
        let declared = self.step.resource(name).filter(|_| self.step.command.applies());
        if instance.retain_on_delete || declared.is_some_and(|resource| resource.retain_on_delete) {
            return Some("retained on delete");
        }
        instance
            .deleted_with
            .as_ref()
            .is_some_and(leaves)
            .then_some("deleted with another resource")
    }
}

/// Writes, in words.
pub(super) fn list(operations: &[Operation]) -> String {
    if operations.is_empty() {
        "no write".to_owned()
    } else {
        itertools::join(operations, ", then ")
    }
}
