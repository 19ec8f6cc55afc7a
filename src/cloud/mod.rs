//! A simulated API with a ledger of every call and every live object: the ground truth that
//! state files cannot give.

mod quirk;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

pub(crate) use quirk::{answer, without_quirks};

use crate::model::provider;
use crate::scenario::{Drift, ID, LABEL, Schemas, Step, Type, Value};
use crate::trace::State;

/// What a provider says when asked to update an object that is gone.
pub(crate) const NO_SUCH_OBJECT: &str = "the object does not exist";

/// The live objects, by id.
pub type World = BTreeMap<String, Object>;

/// Something that exists in the cloud.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Object {
    /// The name of its schema.
    pub kind: String,
    /// Its attributes.
    pub values: Value,
}

/// What can be done to an object.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Operation {
    Create,
    Read,
    Update,
    Delete,
}

/// One line of the ledger.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Call {
    /// What was asked.
    pub operation: Operation,
    /// Of which object.
    pub id: String,
    /// What a create or an update sent.
    pub inputs: Value,
    /// Whether the object existed.
    pub found: bool,
}

/// One scenario's cloud.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Cloud {
    objects: World,
    generations: BTreeMap<String, u32>,
    #[serde(skip)]
    schemas: Schemas,
    #[serde(skip)]
    calls: Vec<Call>,
}

/// Ids count the objects of each label, so they do not depend on the order of calls.
fn id_of(label: &str, generation: u32) -> String {
    format!("{label}@{generation}")
}

pub(crate) fn label_of(id: &str) -> &str {
    id.rsplit_once('@').map_or(id, |(label, _)| label)
}

/// The id of the object that was there before any engine ran.
pub(crate) fn imported_id(label: &str) -> String {
    id_of(label, 0)
}

/// `value` with every id reduced to its label, to compare histories that made different objects.
pub(crate) fn without_identities(value: &Value) -> Value {
    value.replace(&mut |part| {
        let (label, generation) = part.as_str()?.rsplit_once('@')?;
        generation.parse::<u32>().is_ok().then(|| format!("{label}@").as_str().into())
    })
}

impl Cloud {
    /// Makes an object and returns it.
    pub fn create(&mut self, kind: &str, inputs: &Value) -> Value {
        let label = inputs.field(LABEL).as_str().unwrap_or_default();
        let generation = self.generations.entry(label.to_owned()).or_default();
        *generation += 1;
        let id = id_of(label, *generation);
        self.record(Operation::Create, kind, &id, inputs);
        self.store(kind, &id, inputs)
    }

    /// The object, if it exists.
    pub fn read(&mut self, id: &str) -> Option<Value> {
        self.record(Operation::Read, "", id, &Value::Null);
        self.objects.get(id).map(|object| object.values.clone())
    }

    /// Replaces every attribute of the object, if it exists, and returns it.
    pub fn update(&mut self, kind: &str, id: &str, inputs: &Value) -> Option<Value> {
        self.record(Operation::Update, kind, id, inputs);
        self.objects.contains_key(id).then(|| self.store(kind, id, inputs))
    }

    /// Deletes the object, if it exists.
    pub fn delete(&mut self, id: &str) {
        self.record(Operation::Delete, "", id, &Value::Null);
        self.objects.remove(id);
    }

    pub(crate) fn world(&self) -> &World {
        &self.objects
    }

    pub(crate) fn take_calls(&mut self) -> Vec<Call> {
        std::mem::take(&mut self.calls)
    }

    pub(crate) fn block(&self, kind: &str) -> Type {
        self.schemas.get(kind).cloned().unwrap_or_default().block()
    }

    fn record(&mut self, operation: Operation, kind: &str, id: &str, inputs: &Value) {
        let found = operation == Operation::Create || self.objects.contains_key(id);
        let inputs =
            if inputs.is_null() { Value::Null } else { self.block(kind).conform(&known(inputs)) };
        self.calls.push(Call { operation, id: id.to_owned(), inputs, found });
    }

    fn store(&mut self, kind: &str, id: &str, inputs: &Value) -> Value {
        let mut values = self.block(kind).rebuild(&known(inputs), &mut |attribute, value| {
            if attribute.is_computed() && value.is_null() {
                compute(&attribute.kind, id)
            } else {
                value
            }
        });
        values.insert(ID, id.into());
        values.insert(LABEL, label_of(id).into());
        self.objects
            .insert(id.to_owned(), Object { kind: kind.to_owned(), values: values.clone() });
        values
    }

    /// Takes on new schemas, and brings every object into line with them.
    pub(crate) fn adopt(&mut self, schemas: Schemas) {
        if self.schemas != schemas {
            for object in self.objects.values_mut() {
                let schema = schemas.get(&object.kind).cloned().unwrap_or_default();
                object.values = schema.block().conform(&object.values);
            }
            self.schemas = schemas;
        }
    }

    /// Does all that happens to the world before `step`'s command, without a line in the ledger.
    pub(crate) fn prepare(&mut self, step: &Step, schemas: Schemas, state: &State) {
        self.adopt(schemas);
        for resource in step.resources.iter().filter(|resource| resource.import) {
            let block = self.block(&resource.kind);
            let values = provider::plan(&block, &Value::Null, &block.conform(&resource.values));
            self.store(&resource.kind, &imported_id(resource.label()), &values);
        }
        for drift in &step.drift {
            let Some(instance) = state.current(drift.resource()) else { continue };
            let Some(object) = self.objects.remove(&instance.id) else { continue };
            if let Drift::Set { attribute, value, .. } = drift {
                let (block, mut values) = (self.block(&object.kind), object.values.clone());
                values.insert(attribute, value.clone());
                let planned = provider::plan(&block, &object.values, &block.conform(&values));
                values = object.values;
                values.insert(attribute, planned.field(attribute).clone());
                self.store(&object.kind, &instance.id, &values);
            }
        }
    }
}

/// A provider cannot send what it does not know, so it sends nothing there.
fn known(inputs: &Value) -> Value {
    inputs.replace(&mut |part| (*part == Value::Unknown).then_some(Value::Null))
}

/// Text depends on the object, so that whatever refers to it has to follow a replacement.
fn compute(kind: &Type, id: &str) -> Value {
    match kind {
        Type::String => Value::String(format!("auto:{id}")),
        Type::Number => 77.into(),
        Type::Bool => Value::Bool(true),
        Type::List(of) => Value::List(vec![compute(of, id)]),
        Type::Set(of) => Value::set(vec![compute(of, id)]),
        Type::Map(of) => Value::map([("auto", compute(of, id))]),
        Type::Object(fields) | Type::Block(fields) => {
            Value::map(fields.iter().map(|(name, field)| (name, compute(&field.kind, id))))
        }
    }
}

/// A cloud that a provider's threads can reach.
#[derive(Debug, Clone, Default)]
pub struct SharedCloud(Arc<Mutex<Cloud>>);

impl SharedCloud {
    /// Takes its turn at the cloud.
    pub fn lock(&self) -> MutexGuard<'_, Cloud> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
