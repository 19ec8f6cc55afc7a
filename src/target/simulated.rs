//! Prepares the simulated cloud for a step. This happens behind the engine's back, so the ledger
//! has no line for it.

use crate::cloud::FaultPlan;
use crate::cloud::{Cloud, imported_id};
use crate::model::provider;
use crate::scenario::{
    Command, Drift, Fault, Layout, Mode, Resource, Scenario, Schemas, Value, address, block_of,
};
use crate::trace::{Instance, State};

/// Takes on new schemas, and brings every object into line with them.
pub(crate) fn set_schemas(cloud: &mut Cloud, schemas: Schemas) {
    if cloud.schemas != schemas {
        for object in cloud.objects.values_mut() {
            object.values = block_of(&schemas, &object.kind).conform(&object.values);
        }
        cloud.schemas = schemas;
    }
}

/// Does all that happens to the world before a step's command.
pub(crate) fn prepare(
    cloud: &mut Cloud,
    scenario: &Scenario,
    index: usize,
    layout: &Layout,
    state: &State,
) {
    let step = &scenario.steps[index];
    set_schemas(cloud, scenario.schemas_at(index));
    let is_adopted = |one: &&Resource| {
        one.import || (step.command == Command::Import && step.targets.contains(&one.name))
    };
    layout
        .managed()
        .filter(|one| !scenario.is_foreign() && is_adopted(one))
        .for_each(|resource| make_importable(cloud, resource));
    for drift in &step.drift {
        let held = state.0.iter().filter(|held| address::covers(drift.resource(), &held.name));
        held.for_each(|instance| apply_drift(cloud, drift, instance));
    }
    set_faults(cloud, scenario, index, state);
}

/// Sets up a step's faults and delays.
pub(crate) fn set_faults(cloud: &mut Cloud, scenario: &Scenario, index: usize, state: &State) {
    let step = &scenario.steps[index];
    let with_ids = |fault: &Fault| {
        let held = state
            .0
            .iter()
            .filter(|held| address::covers(&fault.resource, &step.destination(&held.name)));
        (fault.clone(), held.map(|held| held.id.clone()).collect())
    };
    let faults = step.faults.iter().map(with_ids).collect();
    cloud.fault_plan = FaultPlan { faults, slow: scenario.slow.clone(), alarm: None };
}

/// Makes the object that a resource imports, once. It has the resource's literal values.
fn make_importable(cloud: &mut Cloud, resource: &Resource) {
    if !cloud.stocked.insert(resource.name.clone()) {
        return;
    }
    let block = cloud.block(&resource.kind);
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
    cloud.store(&resource.kind, &imported_id(&resource.name), &values);
}

fn apply_drift(cloud: &mut Cloud, drift: &Drift, instance: &Instance) {
    let Drift::Set { attribute, value, .. } = drift else {
        if instance.deposed == matches!(drift, Drift::DeleteDeposed { .. }) {
            cloud.objects.remove(&instance.id);
        }
        return;
    };
    let Some(object) = cloud.objects.get(&instance.id).cloned() else { return };
    let (block, mut values) = (cloud.block(&object.kind), object.values.clone());
    values.insert(attribute, value.clone());
    let planned = provider::plan(&block, &object.values, &block.conform(&values));
    values = object.values;
    values.insert(attribute, planned.field(attribute).clone());
    cloud.store(&object.kind, &instance.id, &values);
}
