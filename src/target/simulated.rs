//! The simulated cloud as a target. Drift and other set-up change the cloud directly, without the
//! engine, so they do not appear in the ledger of calls.

use super::{Packing, ScenarioSource, Scope, Subject, Target};
use crate::cloud::{Cloud, FaultPlan, imported_id};
use crate::engine::{DEFAULT_ENGINE, Identity, Layer, Recipe};
use crate::error::{Error, Result, suggest};
use crate::model::provider;
use crate::scenario::{
    Command, Drift, Fault, Features, Fields, Layout, Mode, Resource, Scenario, Schemas, Signature,
    Value, address, block_of,
};
use crate::strategies::shrink::{GeneratedTypes, Shrink};
use crate::strategies::{Aim, Mutation, PackSeed, Steering};
use crate::trace::{Instance, State};
use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) struct SimulatedCloud;

impl Target for SimulatedCloud {
    fn has_types_of(&self, scenario: &Scenario) -> bool {
        scenario.provider().is_none()
    }

    fn scenarios(self: Arc<Self>, scope: Scope<'_>) -> Result<Box<dyn ScenarioSource>> {
        let Scope { resources, examples, schema, aim, functions, .. } = scope;
        if schema.is_none() && !(resources.is_empty() && examples.is_empty()) {
            return Err(Error::Input(
                "--resource and --examples need a provider, or --schema; name one".into(),
            ));
        }
        let mut types = schema.unwrap_or_default();
        if let Some(stray) = resources.iter().find(|kind| !types.contains_key(*kind)) {
            let cure = suggest(stray, types.keys().map(String::as_str));
            return Err(Error::Input(format!("the schema has no resource type `{stray}`; {cure}")));
        }
        types.retain(|kind, _| resources.is_empty() || resources.contains(kind));
        Ok(Box::new(Generator { real_types: Arc::new(types), aim, functions: functions.into() }))
    }

    fn prepare_step(
        &self,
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
        layout.managed().filter(is_adopted).for_each(|resource| make_importable(cloud, resource));
        for drift in &step.drift {
            let held = state.0.iter().filter(|held| address::covers(drift.resource(), &held.name));
            held.for_each(|instance| apply_drift(cloud, drift, instance));
        }
        set_faults(cloud, scenario, index, state);
    }

    fn shrinking(&self) -> &'static dyn Shrink {
        &GeneratedTypes
    }

    fn culprit(
        &self,
        own: &Identity,
        without_sdk: Option<bool>,
        without_bridge: Option<bool>,
    ) -> Option<&'static str> {
        Some(match () {
            () if own.layer == Layer::Native || without_sdk? => "the engine",
            () if own.is_pulumi() && without_bridge != Some(true) => "the bridge",
            () => "the SDK",
        })
    }

    /// With more shrink candidates per round, most would be made obsolete by the edits that
    /// succeed.
    fn packing(&self) -> Packing {
        Packing { scenarios: None, violations: 3, candidates: 48, is_isolated: false }
    }

    /// For an SDK layer, the same engine without it; for Pulumi, OpenTofu on the same layer.
    fn controls(&self, subject: &Subject) -> Vec<Recipe> {
        let (layer, is_pulumi) = (subject.identity().layer, subject.identity().is_pulumi());
        let native = (layer != Layer::Native)
            .then(|| Recipe { layer: Layer::Native, ..subject.recipe.clone() });
        native
            .into_iter()
            .chain(is_pulumi.then(|| Recipe { layer, ..Recipe::of(DEFAULT_ENGINE) }))
            .collect()
    }
}

struct Generator {
    /// Schemas to use in place of random ones, if there are any.
    real_types: Arc<BTreeMap<String, Fields>>,
    aim: Aim,
    functions: Arc<[Signature]>,
}

impl ScenarioSource for Generator {
    fn has_aim(&self) -> bool {
        !self.aim.is_open()
    }

    fn admits(&self, scenario: &Scenario) -> bool {
        self.aim.admits(scenario)
    }

    fn generate(
        &self,
        seed: PackSeed,
        offers: &[Features],
        steering: &Steering,
    ) -> Result<Vec<Scenario>> {
        // A scenario of the corpus may be from a run with another scope.
        let is_in_scope = |mutation: &Mutation| {
            let start = &mutation.start;
            let has_type = |kind| self.real_types.is_empty() || self.real_types.contains_key(kind);
            start.schemas.keys().all(has_type) && self.aim.admits(start)
        };
        Ok(seed.generate(
            offers,
            &Steering {
                mutation: steering.mutation.clone().filter(is_in_scope),
                real_types: Arc::clone(&self.real_types),
                aim: self.aim.clone(),
                functions: Arc::clone(&self.functions),
                ..steering.clone()
            },
        ))
    }
}

/// Takes on new schemas, and brings every object into line with them.
pub(crate) fn set_schemas(cloud: &mut Cloud, schemas: Schemas) {
    if cloud.schemas != schemas {
        for object in cloud.objects.values_mut() {
            object.values = block_of(&schemas, &object.kind).conform(&object.values);
        }
        cloud.schemas = schemas;
    }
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
    cloud.fault_plan = FaultPlan { faults, slow: scenario.slow.clone(), ..FaultPlan::default() };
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
