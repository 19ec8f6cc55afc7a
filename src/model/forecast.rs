//! The predicted outcome of a step, for each instance and each output.

use crate::trace::{Action, Evidence, Instance, State, Traits};
use std::collections::{BTreeMap, BTreeSet};

use super::reach::Reach;
use super::refusal::Refusal;
use super::{Expected, provider};
use crate::cloud::{World, imported_id, looked_up};
use crate::scenario::{
    Command, ImportForm, Layout, NULL, Reference, Removal, Resource, Role, Scenario, Schemas, Step,
    Value, address, block_of,
};

/// All that a step's outcome depends on.
#[derive(Clone, Copy)]
pub(crate) struct Situation<'a> {
    pub scenario: &'a Scenario,
    /// One for each step, at least up to this one.
    pub layouts: &'a [Layout],
    pub index: usize,
    pub state: &'a State,
    pub world: &'a World,
    pub traits: &'a Traits,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Forecast {
    /// Every instance in the config or in state, by its address after the step's moves.
    pub resources: BTreeMap<String, Expected>,
    pub reads: BTreeMap<String, Read>,
    /// The root outputs. `None` where the language does not define them for this command.
    pub outputs: Option<BTreeMap<String, Value>>,
    /// Under targets, the root outputs that must be brought up to date.
    pub targeted_outputs: BTreeMap<String, Value>,
    /// The grounds on which the engine may refuse the step.
    pub refusals: Vec<Refusal>,
    /// A guard that obliges the engine to refuse the step, such as `prevent_destroy`, and the
    /// address of the instance that has it.
    pub obstacle: Option<(&'static str, String)>,
    /// The history has put two objects at one address, or one object at two addresses, or a
    /// `state mv` is ambiguous. That is a mistake in the config, so from there on only crashes and
    /// leaks are looked for.
    pub has_address_conflict: bool,
}

/// What should become of a data source.
#[derive(Debug, Clone)]
pub(crate) struct Read {
    /// Whether the read is deferred to the apply. `None` where the engine may choose.
    pub is_deferred: Option<bool>,
    pub values: Value,
}

impl Forecast {
    /// Whether the values of an instance can be predicted.
    pub(super) fn is_settled(&self, address: &str) -> bool {
        let read = || self.reads.get(address).is_some_and(|read| read.is_deferred.is_some());
        self.resources.get(address).map_or_else(read, Expected::is_settled)
    }
}

impl<'a> Situation<'a> {
    pub(super) fn step(&self) -> &'a Step {
        &self.scenario.steps[self.index]
    }

    pub(super) fn layout(&self) -> &'a Layout {
        &self.layouts[self.index]
    }

    /// Predicts the plan. Given `outcome`, the state after the apply, references take their final
    /// values from it, so the result is the plan as it would be with no unknown references.
    pub(crate) fn forecast(&self, outcome: Option<&State>) -> Forecast {
        if !self.traits.gives(Evidence::Prediction) {
            return Forecast::default();
        }
        let (step, schemas, reach) =
            (self.step(), self.scenario.schemas_at(self.index), self.reach());
        let mut forecast = Forecast {
            has_address_conflict: self.has_blocked_move() || self.has_ambiguous_move(),
            ..Forecast::default()
        };
        for instance in self.state.0.iter().filter(|instance| !instance.deposed) {
            let address = self.destination(&instance.name);
            let expected = self.undeclared(instance, &address, &schemas, reach(&address));
            forecast.has_address_conflict |= forecast.resources.insert(address, expected).is_some();
        }
        for resource in &self.layout().instances {
            match resource.role {
                Role::Managed if step.command.plans_config() => {
                    self.declared(
                        resource,
                        &schemas,
                        reach(&resource.name),
                        outcome,
                        &mut forecast,
                    );
                }
                Role::Managed
                    if step.command == Command::Import && step.targets.contains(&resource.name) =>
                {
                    let mut expected = self.take(resource, true, &schemas, &mut forecast);
                    expected.made.clone_from(&expected.prior);
                    (expected.action, expected.certain) = (Action::Import, true);
                    forecast.resources.insert(resource.name.clone(), expected);
                }
                Role::Data if step.command.plans_config() => {
                    let read = self.read(resource, &schemas, outcome, &forecast);
                    forecast.reads.insert(resource.name.clone(), read);
                }
                _ => {}
            }
        }
        forecast.outputs = self.outputs(outcome, &forecast);
        forecast.targeted_outputs = self.targeted_outputs(outcome, &forecast);
        forecast.refusals = self.refusals(&forecast);
        forecast.obstacle = self.obstacle(&forecast);
        forecast
    }

    /// The prediction for an object in state, assuming that the config does not declare it.
    fn undeclared(
        &self,
        instance: &Instance,
        address: &str,
        schemas: &Schemas,
        reach: Reach,
    ) -> Expected {
        let (step, block) = (self.step(), block_of(schemas, &instance.kind));
        let live = self.world.get(&instance.id).map_or(&NULL, |object| &object.values);
        let refreshes = step.refreshes() && reach != Reach::Out;
        let [live, stored] = [live, &instance.values]
            .map(|values| if values.is_null() { Value::Null } else { block.conform(values) });
        // Drift that the API's normalisation hides does not change state.
        let is_news = self.traits.has_no_null
            || self.traits.as_api_shows(&block, &live) != self.traits.as_api_shows(&block, &stored);
        let prior = if refreshes && is_news { live.clone() } else { stored };
        let is_forgotten = match step.command {
            Command::StateRemove => {
                step.targets.iter().any(|target| address::covers(target, address))
            }
            command if command.edits_state() || command.only_refreshes() => false,
            _ => step
                .removed
                .iter()
                .any(|(name, how)| *how == Removal::Forget && address::covers(name, address)),
        };
        let stays = prior.is_null() || step.command.only_refreshes() || step.command.edits_state();
        let action = match () {
            () if reach == Reach::Out => Action::Same,
            () if is_forgotten => Action::Forget,
            () if stays => Action::Same,
            () => Action::Delete,
        };
        // Engines differ in whether a destroy honours a `removed` block, and in whether they
        // refresh an object before they forget it.
        let is_open =
            is_forgotten && (step.command.destroys() || (step.refreshes() && live.is_null()));
        // Where state records dependencies between instances (Pulumi), a targeted run may keep an
        // object that another entry still depends on.
        let is_held = !step.is_whole()
            && !self.traits.depends_by_block
            && (self.state.0.iter().any(|other| other.needs.contains(&instance.name))
                || instance.has_pending_dependent
                || self.is_needed_by_unlisted(&instance.name));
        let may_be_unread = step.refreshes_only_declared() && reach != Reach::Out;
        Expected {
            alternatives: is_held
                .then_some(Action::Same)
                .into_iter()
                .chain(may_be_unread.then_some(Action::Delete))
                .collect(),
            action,
            literal_action: action,
            certain: reach != Reach::Unsure && !is_open,
            is_targeted: reach != Reach::Out,
            instance: Some(instance.clone()),
            kept: prior.clone(),
            prior,
            block,
            ..Expected::default()
        }
    }

    /// Removes a resource's entry from the forecast and returns it, with its prior values taken
    /// from state or from the object that it imports.
    fn take(
        &self,
        resource: &Resource,
        imports: bool,
        schemas: &Schemas,
        forecast: &mut Forecast,
    ) -> Expected {
        let mut expected = forecast.resources.remove(&resource.name).unwrap_or_default();
        expected.block = block_of(schemas, &resource.kind);
        if imports && expected.instance.is_none() {
            let id = imported_id(&resource.name);
            forecast.has_address_conflict |= self.state.tracks(&id);
            expected.prior =
                self.world.get(&id).map(|object| object.values.clone()).unwrap_or_default();
            expected.imports = true;
        }
        expected
    }

    fn declared(
        &self,
        resource: &Resource,
        schemas: &Schemas,
        reach: Reach,
        outcome: Option<&State>,
        forecast: &mut Forecast,
    ) {
        let mut expected =
            self.take(resource, resource.import && reach != Reach::Out, schemas, forecast);
        let (config, is_sure) = self.evaluate(&resource.labelled_values(), outcome, forecast);
        expected.config = expected.block.conform(&config);
        if self.traits.stores_triggers {
            let (trigger, is_sure) =
                self.evaluate(&self.scenario.trigger(resource), outcome, forecast);
            expected.trigger = if is_sure { trigger } else { Value::Unknown };
        }
        // Generated config has null in place of a sensitive value.
        let is_blanked = resource.imports_as(ImportForm::Generated)
            && expected.block.holds(&|attribute| attribute.sensitive);
        (expected.certain, expected.is_targeted) = (
            is_sure
                && !is_blanked
                && reach != Reach::Unsure
                && !self.may_misread(resource, &expected),
            reach != Reach::Out,
        );
        self.decide(resource, &mut expected, forecast);
        self.allow_cascade(resource, &mut expected, forecast);
        forecast.resources.insert(resource.name.clone(), expected);
    }

    /// Whether it is undefined if the step sees the resource's drift. Pulumi refreshes
    /// before it runs the program, when a renamed resource still has its old address,
    /// which targets may not match.
    fn may_misread(&self, resource: &Resource, expected: &Expected) -> bool {
        let has_drifted =
            |old: &Instance| self.world.get(&old.id).is_none_or(|live| live.values != old.values);
        let is_narrow =
            self.step().refreshes() && !self.step().is_whole() && !self.traits.plans_every_command;
        is_narrow
            && expected
                .instance
                .as_ref()
                .is_some_and(|old| old.name != resource.name && has_drifted(old))
    }

    /// Evaluates a value, and says whether the result is certain.
    fn evaluate(
        &self,
        value: &Value,
        outcome: Option<&State>,
        forecast: &Forecast,
    ) -> (Value, bool) {
        let look_up = |to: &Reference| {
            let source = forecast.resources.get(&to.resource);
            let former = source
                .and_then(|source| source.instance.as_ref())
                .filter(|_| !self.step().is_whole());
            let stored = outcome.and_then(|state| {
                state.current(&to.resource).or_else(|| state.current(&former?.name))
            });
            let read = || forecast.reads.get(&to.resource).map(|read| &read.values);
            let planned = source.map(|source| source.after(source.action)).or_else(read);
            stored
                .map(|instance| &instance.values)
                .or(planned)
                .unwrap_or(&NULL)
                .field(&to.attribute)
                .clone()
        };
        let mut is_sure =
            outcome.is_some() || value.references().all(|to| forecast.is_settled(&to.resource));
        (value.evaluate(&look_up, &mut is_sure), is_sure)
    }

    /// Predicts a data source. Its read must be deferred to the apply if its config is
    /// unknown, or if something in its `depends_on` changes. It may be deferred if any
    /// other dependency changes.
    fn read(
        &self,
        source: &Resource,
        schemas: &Schemas,
        outcome: Option<&State>,
        forecast: &Forecast,
    ) -> Read {
        let block = block_of(schemas, &source.kind);
        let (config, is_sure) = self.evaluate(&source.labelled_values(), outcome, forecast);
        let planned = provider::plan(&block, &NULL, &block.conform(&config));
        let changes = |name: &String| {
            forecast.resources.get(name).is_some_and(|e| e.certain && !e.action.writes().is_empty())
        };
        let needed: &BTreeSet<String> = self.layout().block_needs(&address::declared(&source.name));
        // `depends_on` a module covers all that state has in the module, declared or not.
        let way = address::ancestors(&source.name).chain([source.name.as_str()]);
        let blocks = way.filter_map(|name| self.step().resource(&address::declared(name)));
        let awaited: Vec<&String> = blocks.flat_map(|block| &block.depends_on).collect();
        let may_wait = forecast.resources.iter().any(|(name, e)| {
            let name = address::declared(name);
            (e.action != Action::Same || !e.certain || e.marks_may_change)
                && (needed.contains(&name)
                    || awaited.iter().any(|outer| address::covers(outer, &name)))
        }) || self.state.0.iter().any(|instance| instance.deposed);
        let is_deferred = match () {
            // An engine whose plan does not bind defers nothing: it reads again in the apply.
            () if !is_sure || !self.traits.binding_plan => {
                (is_sure && !may_wait && config.is_known()).then_some(false)
            }
            () if !config.is_known() || source.depends_on.iter().any(changes) => Some(true),
            () => (!may_wait).then_some(false),
        };
        // A lookup would turn a value that the model cannot compute into null.
        let waits = !is_sure || (outcome.is_none() && is_deferred != Some(false));
        Read { is_deferred, values: if waits { planned } else { looked_up(&block, &planned) } }
    }

    fn outputs(
        &self,
        outcome: Option<&State>,
        forecast: &Forecast,
    ) -> Option<BTreeMap<String, Value>> {
        let (step, layout) = (self.step(), self.layout());
        let exists =
            |one: &Resource| forecast.resources.get(&one.name).is_some_and(|e| !e.prior.is_null());
        let is_complete =
            || layout.managed().all(exists) && layout.managed().count() == forecast.resources.len();
        let evaluates = step.command.plans_config()
            || (step.command.only_refreshes() && self.traits.plans_every_command && is_complete());
        if step.command.destroys() && step.is_whole() {
            return Some(BTreeMap::new());
        }
        let output = |(name, value): (&String, &Value)| {
            let (value, is_sure) = self.evaluate(value, outcome, forecast);
            (name.clone(), if is_sure { value } else { Value::Unknown })
        };
        (evaluates && step.is_whole()).then(|| layout.outputs.iter().map(output).collect())
    }

    /// An output cannot be targeted itself, so it follows once all that it refers to is. One that
    /// refers into a module may depend on more of that module.
    fn targeted_outputs(
        &self,
        outcome: Option<&State>,
        forecast: &Forecast,
    ) -> BTreeMap<String, Value> {
        let step = self.step();
        if step.targets.is_empty()
            || !self.traits.targets_dependencies
            || !step.command.plans_config()
        {
            return BTreeMap::new();
        }
        let is_target = |to: &Reference| {
            step.targets.contains(&to.resource) && address::parent(&to.resource).is_empty()
        };
        let follows = |written: &Value| {
            written.references().next().is_some() && written.references().all(is_target)
        };
        let output = |(name, value): (&String, &Value)| {
            step.outputs.get(name).filter(|written| follows(written))?;
            let (value, is_sure) = self.evaluate(value, outcome, forecast);
            is_sure.then(|| (name.clone(), value))
        };
        self.layout().outputs.iter().filter_map(output).collect()
    }
}
