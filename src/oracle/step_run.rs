//! One step that ran, with what the model made of it.

use super::symptom::Worded;
use super::{Violation, first_that_holds};
use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use crate::cloud::{Call, Operation, Outcome, label_of};
use crate::model::{Expected, Forecast, Situation};
use crate::scenario::{
    Command, LABEL, Layout, NULL, Path, Reference, Removal, Step, Value, address,
};
use crate::trace::{Action, Change, Failure, Instance, Record, State, Traits};
use crate::waiver::Waiver;

pub(crate) struct StepRun<'a> {
    pub index: usize,
    pub step: &'a Step,
    pub layout: Layout,
    pub record: &'a Record,
    pub prior: &'a State,
    pub forecast: Forecast,
    /// The forecast recomputed with the value that each reference had after the apply.
    pub settled: Forecast,
    /// Before this step's own drift, state reflected every change in the cloud.
    pub was_in_sync: bool,
    /// The address that this step gives each object that state held or that it deletes, by id.
    owners: BTreeMap<&'a str, String>,
    /// For each instance, the indexes of its calls in the ledger.
    places: BTreeMap<String, Vec<usize>>,
    index_of: Indexes<'a>,
}

/// Lookup tables. Oracles query them for every instance, and a scenario may have a thousand.
struct Indexes<'a> {
    changes: HashMap<&'a str, Vec<&'a Change>>,
    events: HashMap<&'a str, Vec<Operation>>,
    prior_by_id: HashMap<&'a str, &'a Instance>,
    prior_by_owner: HashMap<String, Vec<&'a Instance>>,
    deposed_before: HashSet<&'a str>,
    state_by_id: HashMap<&'a str, &'a Instance>,
    state_by_name: HashMap<&'a str, &'a Instance>,
    longest_id: usize,
}

impl<'a> Indexes<'a> {
    fn new(prior: &'a State, record: &'a Record, owners: &BTreeMap<&str, String>) -> Self {
        let said = &record.said;
        // Collected in reverse, so that the first of two entries with the same key wins.
        let by_id = |state: &'a State| state.0.iter().rev().map(|held| (&*held.id, held)).collect();
        let current = said.state.0.iter().rev().filter(|held| !held.deposed);
        Self {
            changes: said.plan.iter().map(|change| (&*change.name, change)).into_group_map(),
            events: said
                .events
                .iter()
                .map(|event| (&*event.name, event.operation))
                .into_group_map(),
            prior_by_id: by_id(prior),
            prior_by_owner: prior.0.iter().into_group_map_by(|held| owners[&*held.id].clone()),
            deposed_before: prior
                .0
                .iter()
                .filter(|held| held.deposed)
                .map(|held| &*held.id)
                .collect(),
            state_by_id: by_id(&said.state),
            longest_id: said.state.0.iter().map(|held| held.id.len()).max().unwrap_or(0),
            state_by_name: current.map(|held| (&*held.name, held)).collect(),
        }
    }
}

impl<'a> StepRun<'a> {
    pub(super) fn new(
        situation: Situation<'_>,
        step: &'a Step,
        prior: &'a State,
        record: &'a Record,
        was_in_sync: bool,
    ) -> Self {
        let (index, forecast) = (situation.index, situation.forecast(None));
        let applied = step.command.applies() && record.said.failure.is_none();
        let settled =
            if applied { situation.forecast(Some(&record.said.state)) } else { forecast.clone() };
        // An object that was deleted earlier is not in state, but its entry may still have moved.
        let gone =
            record.calls.iter().filter(|call| call.operation == Operation::Delete && !call.found);
        let owners = gone
            .map(|call| (&call.id, label_of(&call.id)))
            .chain(prior.0.iter().map(|held| (&held.id, held.name.as_str())))
            .map(|(id, name)| (id.as_str(), situation.destination(name)))
            .collect();
        let (layout, places) = (situation.layouts[index].clone(), BTreeMap::new());
        let mut run = Self {
            index,
            step,
            layout,
            record,
            prior,
            forecast,
            settled,
            was_in_sync,
            index_of: Indexes::new(prior, record, &owners),
            owners,
            places,
        };
        for (place, call) in record.calls.iter().enumerate() {
            run.places.entry(run.owner(&call.id).to_owned()).or_default().push(place);
        }
        run
    }

    pub(super) fn violation(&self, name: &str, symptom: impl Into<Worded>) -> Violation {
        Violation::of(self.index, name, symptom.into())
    }

    /// A step with a mistake never counts, since the model knows only the config without it.
    pub(crate) fn succeeded(&self) -> bool {
        self.record.said.failure.is_none() && self.step.mistake.is_none()
    }

    /// The grounds for refusing this step that the error gives.
    pub(super) fn grounds_for(&self, error: &Failure, traits: &Traits) -> Vec<Waiver> {
        let said = error.text();
        let given = self.forecast.refusals.iter().filter(|(waiver, phrases)| {
            waiver.holds_for(traits) && phrases.iter().any(|phrase| said.contains(phrase))
        });
        given.map(|(waiver, _)| *waiver).collect()
    }

    pub(crate) fn was_killed(&self) -> bool {
        self.step.killed && self.record.said.failure.is_some()
    }

    pub(crate) fn applies_in_full(&self) -> bool {
        self.step.command.applies() && self.step.is_whole() && self.succeeded()
    }

    /// Whether state was right about the cloud when this step's command began.
    pub(crate) fn is_undisturbed(&self) -> bool {
        self.was_in_sync && self.step.drift.is_empty()
    }

    /// Each instance of the config or of state, as the model expects it to end up.
    pub(crate) fn resources(&self) -> impl Iterator<Item = (&str, &Expected)> {
        self.settled.resources.iter().map(|(name, expected)| (name.as_str(), expected))
    }

    /// An instance's entry in state before the step, under whatever name.
    pub(crate) fn old(&self, name: &str) -> Option<&Instance> {
        self.forecast.resources.get(name)?.instance.as_ref()
    }

    /// An instance's entry in state after the step. It is also looked up under its address before
    /// any move, since a plan stores no moves and a targeted run may not store all of them.
    pub(crate) fn instance(&self, name: &str) -> Option<&'a Instance> {
        let former =
            self.old(name).filter(|_| !self.step.is_whole() || self.step.command == Command::Plan);
        let current = |name: &str| self.index_of.state_by_name.get(name).copied();
        current(name).or_else(|| current(&former?.name))
    }

    /// The entry that holds the object `id` in state after the step.
    pub(crate) fn holder(&self, id: &str) -> Option<&'a Instance> {
        self.index_of.state_by_id.get(id).copied()
    }

    /// An instance's entries in state before the step, deposed ones too.
    pub(crate) fn held_before(&self, name: &str) -> &[&'a Instance] {
        self.index_of.prior_by_owner.get(name).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn had_deposed(&self) -> bool {
        !self.index_of.deposed_before.is_empty()
    }

    /// What the plan has for an instance, and for its deposed objects.
    pub(crate) fn changes(&self, name: &str) -> &[&'a Change] {
        self.index_of.changes.get(name).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn change(&self, name: &str) -> Option<&'a Change> {
        self.changes(name).iter().copied().find(|change| !change.deposed)
    }

    pub(crate) fn action(&self, name: &str) -> Action {
        self.change(name).map_or(Action::Same, |change| change.action)
    }

    /// What the engine says that it did to an instance.
    pub(crate) fn reported(&self, name: &str) -> &[Operation] {
        self.index_of.events.get(name).map_or(&[], Vec::as_slice)
    }

    /// Its values in state afterwards; null if it has none.
    pub(crate) fn stored(&self, name: &str) -> &'a Value {
        self.instance(name).map_or(&NULL, |instance| &instance.values)
    }

    /// The value of one of an instance's texts, once the step is done. Unknown if that is not certain.
    pub(crate) fn final_text(&self, text: &Value) -> Value {
        let look_up =
            |to: &Reference| match self.instance(&to.resource).filter(|_| self.applies_in_full()) {
                Some(source) => source.values.field(&to.attribute).clone(),
                None => Value::Unknown,
            };
        text.evaluate(&look_up, &mut true)
    }

    /// The values of its object in the cloud afterwards; null if it has none.
    pub(crate) fn live(&self, name: &str) -> &'a Value {
        let object = self.instance(name).and_then(|found| self.record.after.get(&found.id));
        object.map_or(&NULL, |object| &object.values)
    }

    /// The instance that an object belongs to.
    pub(crate) fn owner<'s>(&'s self, id: &'s str) -> &'s str {
        self.owners.get(id).map_or(label_of(id), String::as_str)
    }

    /// An instance's calls, each with its place in the ledger.
    pub(crate) fn calls(&self, name: &str) -> impl Iterator<Item = (usize, &'a Call)> {
        self.places
            .get(name)
            .into_iter()
            .flatten()
            .map(|place| (*place, &self.record.calls[*place]))
    }

    /// An instance's writes that took effect, except those to objects deposed before this step.
    fn writes(&self, name: &str) -> impl Iterator<Item = (usize, &'a Call)> {
        let is_leftover = |id: &str| self.index_of.deposed_before.contains(id);
        self.calls(name).filter(move |(_, call)| {
            call.operation.is_write()
                && call.outcome != Outcome::FailedBefore
                && !is_leftover(&call.id)
        })
    }

    pub(crate) fn operations(&self, name: &str) -> Vec<Operation> {
        self.writes(name).map(|(_, call)| call.operation).collect()
    }

    /// The ledger index of an instance's first write of this kind, or of its last call for a read.
    pub(crate) fn position(&self, name: &str, operation: Operation) -> Option<usize> {
        let is_it = |(_, call): &(usize, &Call)| call.operation == operation;
        let found = if operation.is_write() {
            self.writes(name).find(is_it)
        } else {
            self.calls(name).filter(is_it).last()
        };
        found.map(|(place, _)| place)
    }

    /// Why an object may leave state without a delete, if it may.
    pub(crate) fn excuse_for_keeping(&self, id: &str) -> Option<Waiver> {
        let (name, instance) = (self.owner(id), self.index_of.prior_by_id.get(id)?);
        let leaves = |other: &String| {
            let is_deleted = |call: &Call| {
                call.operation == Operation::Delete
                    && self.prior.0.iter().any(|held| held.name == *other && held.id == call.id)
            };
            self.record.calls.iter().any(is_deleted)
                || self
                    .prior
                    .current(other)
                    .is_some_and(|other| !self.record.said.state.tracks(&other.id))
        };
        let declared = self
            .layout
            .instance(name)
            .filter(|_| self.step.command.applies() || self.step.flags.run_program);
        let mut removals = self.step.removed.iter().filter(|_| self.step.command.writes());
        let is_forgotten = self
            .forecast
            .resources
            .get(name)
            .is_some_and(|expected| expected.action == Action::Forget)
            || removals.any(|(outer, how)| *how == Removal::Forget && address::covers(outer, name))
            || (self.step.command == Command::StateRemove
                && self.step.targets.iter().any(|outer| address::covers(outer, name)));
        first_that_holds([
            (is_forgotten, Waiver::Forgotten),
            (
                instance.retain_on_delete
                    || declared.is_some_and(|resource| resource.retain_on_delete),
                Waiver::RetainedOnDelete,
            ),
            (
                instance.is_deleted_with_pending
                    || instance.deleted_with.as_ref().is_some_and(leaves),
                Waiver::DeletedWithAnother,
            ),
        ])
    }

    /// `values` with each id replaced by its instance's address, and without the label. This lets
    /// two histories be compared although they created objects with different ids.
    pub(crate) fn anonymous(&self, values: &Value) -> Value {
        let mut values = values.replace(&mut |part| {
            part.as_str()
                .filter(|text| text.contains('@'))
                .map(|text| Value::String(self.without_ids(text)))
        });
        values.remove(&Path::attribute(LABEL));
        values
    }

    fn without_ids(&self, mut text: &str) -> String {
        let mut plain = String::new();
        while let Some(at) = text.find('@') {
            let digits = text[at + 1..].bytes().take_while(u8::is_ascii_digit).count();
            let (head, rest) = text.split_at(at + 1 + digits);
            // Find the longest id in state that ends here, since `a@1` is also a suffix of `m.a@1`.
            let longest = self.index_of.longest_id;
            let mut starts = head.len().saturating_sub(longest)..head.len();
            match starts.find_map(|start| self.holder(head.get(start..)?)) {
                Some(held) => plain.extend([&head[..head.len() - held.id.len()], &held.name, "@"]),
                None => plain += &head[..=at],
            }
            text = rest;
        }
        plain + text
    }
}
