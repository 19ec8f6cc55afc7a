//! What happens in the cloud behind the engine's back, with no line in the ledger.

use super::fault::Weather;
use super::{Cloud, imported_id};
use crate::model::provider;
use crate::scenario::{
    Command, Drift, Layout, Mode, Resource, Scenario, Schemas, Value, address, block_of,
};
use crate::trace::{Instance, State};

impl Cloud {
    /// Takes on new schemas, and brings every object into line with them.
    pub(crate) fn adopt(&mut self, schemas: Schemas) {
        if self.schemas != schemas {
            for object in self.objects.values_mut() {
                object.values = block_of(&schemas, &object.kind).conform(&object.values);
            }
            self.schemas = schemas;
        }
    }

    /// Does all that happens to the world before a step's command.
    pub(crate) fn prepare(
        &mut self,
        scenario: &Scenario,
        index: usize,
        layout: &Layout,
        state: &State,
    ) {
        let step = &scenario.steps[index];
        self.adopt(scenario.schemas_at(index));
        let is_adopted = |one: &&Resource| {
            one.import || (step.command == Command::Import && step.targets.contains(&one.name))
        };
        layout
            .managed()
            .filter(|one| !scenario.is_foreign() && is_adopted(one))
            .for_each(|resource| self.stock(resource));
        for drift in &step.drift {
            let held = state.0.iter().filter(|held| address::covers(drift.resource(), &held.name));
            held.for_each(|instance| self.drift(drift, instance));
        }
        self.expect(scenario, index, state);
    }

    /// Sets up a step's faults and delays.
    pub(crate) fn expect(&mut self, scenario: &Scenario, index: usize, state: &State) {
        self.weather = Weather::of(scenario, &scenario.steps[index], state);
    }

    /// Makes the object that a resource imports, once. It has the resource's literal values.
    fn stock(&mut self, resource: &Resource) {
        if !self.stocked.insert(resource.name.clone()) {
            return;
        }
        let block = self.block(&resource.kind);
        let literal = block.fields().into_iter().flatten().map(|(name, attribute)| {
            let value = resource.values.field(name);
            (
                name,
                match value.any(&mut |part| part.is_derived()) {
                    true if attribute.mode == Mode::Required => attribute.kind.zero(),
                    true => Value::Null,
                    false => value.clone(),
                },
            )
        });
        let values = provider::plan(&block, &Value::Null, &block.conform(&Value::map(literal)));
        self.store(&resource.kind, &imported_id(&resource.name), &values);
    }

    fn drift(&mut self, drift: &Drift, instance: &Instance) {
        let Drift::Set { attribute, value, .. } = drift else {
            if instance.deposed == matches!(drift, Drift::DeleteDeposed { .. }) {
                self.objects.remove(&instance.id);
            }
            return;
        };
        let Some(object) = self.objects.get(&instance.id).cloned() else { return };
        let (block, mut values) = (self.block(&object.kind), object.values.clone());
        values.insert(attribute, value.clone());
        let planned = provider::plan(&block, &object.values, &block.conform(&values));
        values = object.values;
        values.insert(attribute, planned.field(attribute).clone());
        self.store(&object.kind, &instance.id, &values);
    }
}
