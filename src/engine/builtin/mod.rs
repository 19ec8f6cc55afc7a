//! The model, run as an engine. With its faults it tests the oracles and measures the
//! generators; it never stands in for a real engine.

pub(crate) mod fault;
mod schedule;
mod working_state;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use self::fault::{FAULTS, Fault};
use self::schedule::Task;
use self::working_state::WorkingState;
use super::{Batch, Engine, Member, Workspace};
use crate::cloud::{NO_SUCH_OBJECT, Operation, World};
use crate::error::Result;
use crate::model::{Expected, Forecast, Situation, provider};
use crate::scenario::Feature;
use crate::scenario::{Command, Path, Segment, Type, Value};
use crate::trace::{Action, Change, Event, Failure, FailureKind, Instance, State, Traits};

#[derive(Debug, Clone, Default)]
pub(crate) struct Builtin {
    faults: BTreeSet<Fault>,
}

/// The dependencies and `create_before_destroy` flags of the last apply, kept beside state.
#[derive(Default, Serialize, Deserialize)]
struct Memory {
    needed: BTreeMap<String, BTreeSet<String>>,
    created_first: BTreeSet<String>,
}

impl Builtin {
    pub(crate) fn from_env(env: &BTreeMap<String, String>) -> Result<Self> {
        Ok(Self { faults: fault::parse(env.get(FAULTS).map_or("", String::as_str))? })
    }
}

impl Engine for Builtin {
    fn traits(&self) -> Traits {
        let mut traits = Traits::default();
        // These faults show only with a feature from beyond the core.
        for (fault, feature) in
            [(Fault::Secrecy, Feature::SecretText), (Fault::Equivalence, Feature::Rewrite)]
        {
            traits.features.extend(self.faults.contains(&fault).then_some(feature));
        }
        traits
    }

    fn open(&self) -> Result<Box<dyn Workspace>> {
        Ok(Box::new(self.clone()))
    }
}

impl Workspace for Builtin {
    fn run(&mut self, batch: &mut Batch<'_>) -> Result<Option<Failure>> {
        for member in &mut batch.members {
            let world = member.cloud.lock().world().clone();
            let memory = serde_json::from_value(member.saved.take()).unwrap_or_default();
            let prior = member.prior.clone();
            let mut run = Run { faults: &self.faults, world, prior, memory, member };
            run.member.said.failure = run.step().err();
            run.member.saved = serde_json::to_value(&run.memory).unwrap_or_default();
        }
        Ok(None)
    }
}

/// One step of one scenario.
struct Run<'a, 'b> {
    faults: &'a BTreeSet<Fault>,
    world: World,
    prior: State,
    memory: Memory,
    member: &'a mut Member<'b>,
}

impl Run<'_, '_> {
    fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    fn forecast(&self, outcome: Option<&State>) -> Forecast {
        let (scenario, index, traits) =
            (self.member.scenario, self.member.index, &Traits::default());
        Situation {
            scenario,
            layouts: self.member.layouts,
            index,
            state: &self.prior,
            world: &self.world,
            traits,
        }
        .forecast(outcome)
    }

    fn step(&mut self) -> Result<(), Failure> {
        let step = self.member.step();
        self.member.said.state = self.prior.clone();
        let mut state = if step.refresh { self.refresh()? } else { self.prior.clone() };
        if self.has(Fault::NoLeak) && !step.refresh && step.command.applies() {
            state.0.retain(|instance| step.resource(&instance.name).is_some());
            self.prior = state.clone();
        }
        let plan: Vec<Change> =
            self.forecast(None).resources.iter().map(|(name, e)| self.plan(name, e)).collect();
        // A step that failed may have left a replaced object waiting for its delete.
        let leftovers: Vec<Instance> = state
            .0
            .iter()
            .filter(|held| held.deposed && !step.command.only_refreshes())
            .cloned()
            .collect();
        let deletes = leftovers
            .iter()
            .map(|held| Change { deposed: true, ..Change::new(&held.name, Action::Delete) });
        self.member.said.plan = plan.iter().cloned().chain(deletes).collect();
        if self.has(Fault::Secrecy) {
            let updates = plan.iter().filter(|change| change.action == Action::Update);
            self.member.said.printed =
                updates.filter_map(|change| change.before.as_ref()).map(Value::to_string).collect();
        }
        if step.command == Command::Plan {
            return Ok(());
        }
        let mut tasks = schedule::order(&plan, self.member.layout(), &self.memory.needed);
        if self.has(Fault::DependencyOrder) && step.command == Command::Destroy {
            tasks.sort_by_key(|task| self.memory.needed.get(&task.change.name).map(BTreeSet::len));
        }
        let mut state = WorkingState::of(state);
        let outcome = self.apply(&tasks, &mut state);
        self.member.said.state = state.to_state();
        outcome?;
        for held in leftovers {
            self.member.said.state.0.retain(|other| other.id != held.id);
            self.member.cloud.lock().delete(&held.id);
            self.member.said.events.push(Event::new(&held.name, Operation::Delete));
        }
        if self.has(Fault::StateIntegrity) && step.command == Command::RefreshOnly {
            let said = &mut self.member.said;
            let drifted = said.drift.iter().filter_map(|change| said.state.current(&change.name));
            let copies: Vec<_> =
                drifted.map(|held| Instance { deposed: true, ..held.clone() }).collect();
            said.state.0.extend(copies);
        }
        if step.command.applies() {
            let needs = |name: &str| self.member.layout().needs(name).clone();
            let held = self
                .member
                .said
                .state
                .0
                .iter()
                .map(|held| Instance { needs: needs(&held.name), ..held.clone() });
            let state = State(held.collect());
            let flagged = step.resources.iter().filter(|resource| resource.create_before_destroy);
            self.memory = Memory {
                needed: step.resources.iter().map(|r| (r.name.clone(), needs(&r.name))).collect(),
                created_first: flagged.map(|resource| resource.name.clone()).collect(),
            };
            self.member.said.state = state;
        }
        Ok(())
    }

    fn refresh(&mut self) -> Result<State, Failure> {
        let mut refreshed = State::default();
        for instance in &self.prior.0 {
            let block = self.member.schemas[&instance.kind].block();
            let drift = |action| Change {
                deposed: instance.deposed,
                ..Change::new(&instance.name, action)
            };
            let Some(mut values) = self.member.cloud.lock().read(&instance.id) else {
                if self.has(Fault::NoCrash) && self.member.step().command == Command::RefreshOnly {
                    return Err(Failure::new(FailureKind::Panic, "no object to refresh", ""));
                }
                self.member.said.drift.push(drift(Action::Delete));
                continue;
            };
            if self.has(Fault::CleanRefresh) {
                zero_out(&block, &mut values, |name, kind, values| {
                    matches!(kind, Type::Map(_)) && values.field(name).is_null()
                });
            }
            if values != block.conform(&instance.values) {
                let (before, after) = (Some(instance.values.clone()), Some(values.clone()));
                self.member.said.drift.push(Change { before, after, ..drift(Action::Update) });
            }
            refreshed.0.push(Instance { values, ..instance.clone() });
        }
        Ok(refreshed)
    }

    fn decide(&self, name: &str, expected: &Expected) -> Action {
        let (step, Expected { block, prior, config, kept, .. }) = (self.member.step(), expected);
        let is_live = expected
            .instance
            .as_ref()
            .is_some_and(|instance| self.world.contains_key(&instance.id));
        let is_calm = step.command.plans_config() && is_live && prior == kept && !config.is_null();
        let has_empty_set = || {
            config.entries().any(|(name, value)| {
                *value == Value::Set(Vec::new())
                    && block.at(&Path::attribute(name)).is_some_and(|kind| !kind.is_block())
            })
        };
        match expected.action {
            Action::Same if is_calm && self.has(Fault::Convergence) && has_empty_set() => {
                Action::Update
            }
            Action::Same
                if is_calm
                    && self.has(Fault::IgnoreChanges)
                    && !step.refresh
                    && provider::plan(block, prior, config) != *prior =>
            {
                Action::Update
            }
            Action::Replace
                if is_calm
                    && self.has(Fault::MatchesModel)
                    && step.command == Command::Plan
                    && step.replace.contains(name) =>
            {
                Action::Same
            }
            Action::Update
                if self.has(Fault::Equivalence)
                    && step.resource(name).is_some_and(|own| {
                        own.references().any(|to| own.depends_on.contains(&to.resource))
                    }) =>
            {
                Action::Same
            }
            action => action,
        }
    }

    fn plan(&self, name: &str, expected: &Expected) -> Change {
        let (command, action) = (self.member.step().command, self.decide(name, expected));
        let in_full = matches!(command, Command::Plan | Command::SavedPlan);
        Change {
            create_first: (action == Action::Replace).then_some(expected.create_first),
            before: in_full.then(|| expected.prior.clone()),
            after: in_full.then(|| expected.after(action).clone()),
            shown: Some(self.diff(expected)),
            causes: Some(
                provider::replacing(&expected.block, &expected.prior, &expected.kept)
                    .into_iter()
                    .map(Path::attribute)
                    .collect(),
            ),
            ..Change::new(name, action)
        }
    }

    fn diff(&self, expected: &Expected) -> Vec<Path> {
        let paths = expected
            .prior
            .differences(&expected.kept)
            .into_iter()
            .map(|difference| difference.path);
        let is_left_out = |path: &Path| {
            self.has(Fault::DiffPresentation)
                && expected.block.at(path) == Some(&Type::Number)
                && path.segments().len() == 1
        };
        let is_coarse = self.has(Fault::Agreement) && self.member.step().command == Command::Plan;
        let coarsen = |path: Path| {
            if is_coarse && matches!(path.segments(), [_, Segment::Index(_), ..]) {
                path.prefix(1)
            } else {
                path
            }
        };
        paths.filter(|path| !is_left_out(path) && !expected.prior.is_null()).map(coarsen).collect()
    }

    fn apply(&mut self, tasks: &[Task<'_>], state: &mut WorkingState) -> Result<(), Failure> {
        let mut settled = self.forecast(Some(&state.to_state()));
        let mut changed_since = HashSet::new();
        for task in tasks {
            let name = &task.change.name;
            if task.deletes {
                self.delete(*task, &settled, state);
            } else {
                if self.member.layout().needs(name).iter().any(|need| changed_since.contains(need))
                {
                    settled = self.forecast(Some(&state.to_state()));
                    changed_since.clear();
                }
                self.write(task.change, &settled, state)?;
            }
            changed_since.insert(name);
        }
        Ok(())
    }

    fn write(
        &mut self,
        change: &Change,
        settled: &Forecast,
        state: &mut WorkingState,
    ) -> Result<(), Failure> {
        let (step, name) = (self.member.step(), &change.name);
        let (Some(expected), Some(resource)) =
            (settled.resources.get(name), self.member.layout().instance(name))
        else {
            return Ok(());
        };
        let old = expected.instance.as_ref().filter(|_| change.action == Action::Update);
        if old.is_some() && self.has(Fault::PlanMatchesApply) && step.command == Command::SavedPlan
        {
            return Ok(());
        }
        let (kind, inputs) = (&resource.kind, expected.after(change.action));
        let mut values = match old {
            Some(old) => self.member.cloud.lock().update(kind, &old.id, inputs),
            None => Some(self.member.cloud.lock().create(kind, inputs)),
        }
        .ok_or_else(|| Failure::new(FailureKind::Error, NO_SUCH_OBJECT, ""))?;
        if old.is_some() && self.has(Fault::HistoryIndependence) {
            zero_out(&expected.block, &mut values, |name, kind, values| {
                *kind == Type::String
                    && values.field(name).is_null()
                    && !expected.prior.field(name).is_null()
            });
        }
        let said = &mut self.member.said;
        said.events.push(Event::new(
            name,
            if old.is_some() { Operation::Update } else { Operation::Create },
        ));
        let instance = Instance::new(name, kind, values);
        state.remove(&instance.id);
        if old.is_none() {
            state.depose(name);
        }
        state.push(instance);
        Ok(())
    }

    fn delete(&mut self, task: Task<'_>, settled: &Forecast, state: &mut WorkingState) {
        let name = &task.change.name;
        let Some(old) = settled.resources.get(name).and_then(|expected| expected.instance.as_ref())
        else {
            return;
        };
        state.remove(&old.id);
        let dropped_flag =
            task.change.create_first == Some(false) && self.memory.created_first.contains(name);
        if !(self.has(Fault::CreateBeforeDestroy) && dropped_flag && !self.member.step().refresh) {
            let mut cloud = self.member.cloud.lock();
            if self.has(Fault::HandsOff) && self.member.step().command.destroys() {
                cloud.update(&old.kind, &old.id, &old.values);
            }
            if self.has(Fault::Recovery) && task.change.create_first == Some(true) {
                cloud.delete(&old.id);
            }
            cloud.delete(&old.id);
            self.member.said.events.push(Event::new(name, Operation::Delete));
        }
    }
}

/// Sets each top-level attribute that `picks` selects to the zero value of its type.
fn zero_out(block: &Type, values: &mut Value, picks: impl Fn(&str, &Type, &Value) -> bool) {
    for (name, attribute) in block.fields().into_iter().flatten() {
        if picks(name, &attribute.kind, values) {
            values.insert(name, attribute.kind.zero());
        }
    }
}
