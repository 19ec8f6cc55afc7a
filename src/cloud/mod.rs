//! A simulated API with a ledger of every call and every live object: the ground truth that
//! state files cannot give.

mod barrier;
mod fault;
mod quirk;
mod request;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use serde::{Deserialize, Serialize};

pub(crate) use barrier::WriteBarrier;
pub use fault::Answer;
pub(crate) use fault::{ASKED_FAILURE, FaultPlan, INJECTED};
pub(crate) use quirk::{answer, with_empty_for_absent, without_quirks};
pub(crate) use request::{EPHEMERAL_SUFFIX, Request, RequestKind, ephemeral_suffix};

pub use crate::scenario::Operation;
use crate::scenario::{ID, ImportForm, LABEL, Resource, Schemas, Type, Value, block_of};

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

/// How a call ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Outcome {
    /// It succeeded.
    #[default]
    Done,
    /// It failed, and did nothing.
    FailedBefore,
    /// It did its work, and then failed.
    FailedAfter,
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
    /// How it ended.
    pub outcome: Outcome,
    /// How many of the lines just before it are of calls that ended while it was under way.
    #[serde(skip)]
    pub(crate) overlaps: usize,
}

/// One scenario's cloud.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Cloud {
    pub objects: World,
    generations: BTreeMap<String, u32>,
    /// The labels for which an object has been created in advance, for an import to adopt.
    pub stocked: BTreeSet<String>,
    #[serde(skip)]
    pub fault_plan: FaultPlan,
    #[serde(skip)]
    pub schemas: Schemas,
    #[serde(skip)]
    calls: Vec<Call>,
    /// Only scenarios that use more of a provider than its resources have these.
    #[serde(skip)]
    pub requests: Vec<Request>,
}

/// An id is the label and a count of the objects made with that label, such as `a@2`. So ids do not
/// depend on the order in which different resources are created.
fn id_of(label: &str, generation: u32) -> String {
    format!("{label}@{generation}")
}

pub(crate) fn label_of(id: &str) -> &str {
    id.rsplit_once('@').map_or(id, |(label, _)| label)
}

/// The id of the pre-existing object that an import adopts, such as `a@0`.
pub(crate) fn imported_id(label: &str) -> String {
    id_of(label, 0)
}

/// With this before it, the API knows an id too.
const NICKNAME: &str = "name:";

/// The id that a program gives for an instance's import.
pub(crate) fn import_id(instance: &Resource) -> String {
    let lead = if instance.import_form == ImportForm::Nickname { NICKNAME } else { "" };
    format!("{lead}{}", imported_id(&instance.name))
}

/// The id of what a data source finds.
pub(crate) fn looked_up_id(label: &str) -> String {
    format!("{label}@data")
}

/// The result of a data source with these inputs. It does not depend on which objects exist.
pub(crate) fn looked_up(block: &Type, inputs: &Value) -> Value {
    filled(block, &looked_up_id(inputs.field(LABEL).as_str().unwrap_or_default()), inputs)
}

fn filled(block: &Type, id: &str, inputs: &Value) -> Value {
    let mut values = block.rebuild(&known(inputs), &mut |attribute, value| {
        let is_empty_block = attribute.kind.is_block() && value.is_zero();
        if attribute.is_computed() && (value.is_null() || is_empty_block) {
            compute(&attribute.kind, id)
        } else {
            value
        }
    });
    values.insert(ID, id.into());
    values.insert(LABEL, label_of(id).into());
    values
}

impl Cloud {
    /// Makes an object and returns it.
    pub(crate) fn create(&mut self, kind: &str, inputs: &Value) -> Value {
        let label = inputs.field(LABEL).as_str().unwrap_or_default();
        let generation = self.generations.entry(label.to_owned()).or_default();
        *generation += 1;
        let id = id_of(label, *generation);
        self.record(Operation::Create, kind, &id, inputs);
        self.store(kind, &id, inputs)
    }

    /// The object, if it exists.
    pub(crate) fn read(&mut self, id: &str) -> Option<Value> {
        self.record(Operation::Read, "", id, &Value::Null);
        self.objects.get(id).map(|object| object.values.clone())
    }

    /// Replaces every attribute of the object, if it exists, and returns it.
    pub(crate) fn update(&mut self, kind: &str, id: &str, inputs: &Value) -> Option<Value> {
        self.record(Operation::Update, kind, id, inputs);
        self.objects.contains_key(id).then(|| self.store(kind, id, inputs))
    }

    /// Deletes the object, if it exists.
    pub(crate) fn delete(&mut self, id: &str) {
        self.record(Operation::Delete, "", id, &Value::Null);
        self.objects.remove(id);
    }

    pub(crate) fn world(&self) -> &World {
        &self.objects
    }

    /// Replaces the simulated objects with those observed behind a real provider.
    pub(crate) fn mirror(&mut self, world: World) {
        self.objects = world;
    }

    pub(crate) fn take_calls(&mut self) -> Vec<Call> {
        std::mem::take(&mut self.calls)
    }

    pub(crate) fn block(&self, kind: &str) -> Type {
        block_of(&self.schemas, kind)
    }

    fn look_up(&mut self, kind: &str, inputs: &Value) -> Value {
        let values = looked_up(&self.block(kind), inputs);
        self.record(Operation::Read, kind, values.field(ID).as_str().unwrap_or_default(), inputs);
        values
    }

    /// Adds to the ledger an operation that ran outside the cloud, such as a provisioner.
    pub(crate) fn note(&mut self, operation: Operation, id: &str) {
        self.record(operation, "", id, &Value::Null);
    }

    /// Whether a read in this step found the object gone.
    pub(crate) fn was_missed(&self, id: &str) -> bool {
        self.calls
            .iter()
            .any(|call| call.operation == Operation::Read && call.id == id && !call.found)
    }

    fn record(&mut self, operation: Operation, kind: &str, id: &str, inputs: &Value) {
        let found = operation == Operation::Create || self.objects.contains_key(id);
        let inputs =
            if inputs.is_null() { Value::Null } else { self.block(kind).conform(&known(inputs)) };
        self.calls.push(Call {
            operation,
            id: id.to_owned(),
            inputs,
            found,
            outcome: Outcome::Done,
            overlaps: 0,
        });
    }

    pub(crate) fn store(&mut self, kind: &str, id: &str, inputs: &Value) -> Value {
        let values = filled(&self.block(kind), id, inputs);
        self.objects
            .insert(id.to_owned(), Object { kind: kind.to_owned(), values: values.clone() });
        values
    }
}

/// Replaces unknowns with null, since a provider cannot send an API a value that it does not know.
fn known(inputs: &Value) -> Value {
    inputs.replace(&mut |part| (*part == Value::Unknown).then_some(Value::Null))
}

/// The value of a computed attribute. Strings contain the object's id, so that a replacement
/// changes them and every reference to them has to be updated.
fn compute(kind: &Type, id: &str) -> Value {
    match kind {
        Type::String | Type::Dynamic => Value::String(format!("auto:{id}")),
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

/// One scenario's cloud, which any thread can call. Calls fail or are delayed as the
/// step specifies.
#[derive(Debug, Clone, Default)]
pub struct SharedCloud(Arc<Mutex<Cloud>>);

impl SharedCloud {
    /// Locks the cloud for direct access, which bypasses fault injection.
    pub(crate) fn lock(&self) -> MutexGuard<'_, Cloud> {
        crate::locked(&self.0)
    }

    /// Makes an object.
    pub fn create(&self, kind: &str, inputs: &Value) -> Answer {
        self.call(Operation::Create, kind, "", inputs)
    }

    /// Reads an object. One that is gone gives no values, and no error.
    pub fn read(&self, id: &str) -> Answer {
        self.call(Operation::Read, "", id, &Value::Null)
    }

    /// Replaces every attribute of an object.
    pub fn update(&self, kind: &str, id: &str, inputs: &Value) -> Answer {
        self.call(Operation::Update, kind, id, inputs)
    }

    /// Deletes an object, if it exists.
    pub fn delete(&self, id: &str) -> Answer {
        self.call(Operation::Delete, "", id, &Value::Null)
    }
}
