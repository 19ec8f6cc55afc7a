//! Fault injection: cloud calls that fail, are slow, never answer, or trigger Ctrl-C.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedSender;

use super::{
    Call, Cloud, NICKNAME, NO_SUCH_OBJECT, Operation, Outcome, SharedCloud, WriteBarrier, label_of,
};
use crate::scenario::{Fault, LABEL, Value, address};

/// The error message of a call that the scenario makes fail.
pub(crate) const INJECTED: &str = "the cloud failed this call";
/// The same for a program or a provider that fails before it calls the cloud.
pub(crate) const ASKED_FAILURE: &str = "the scenario asks for a failure here";
/// How long a slow write takes: enough for an engine to start every operation that it thinks is
/// independent, or to notice a signal.
const DELAY: Duration = Duration::from_millis(200);
/// The same behind a barrier, which does most of that work.
const BRIEF_DELAY: Duration = Duration::from_millis(40);

/// The faults to inject into one step's calls.
#[derive(Debug, Clone, Default)]
pub(crate) struct FaultPlan {
    /// Each fault, with the ids of the objects that state holds at the fault's address.
    pub faults: Vec<(Fault, BTreeSet<String>)>,
    pub slow: BTreeSet<String>,
    /// The barrier that all scenarios of the engine call share, if it has one.
    pub barrier: Option<Arc<WriteBarrier>>,
    /// Whether this scenario's writes wait at the barrier.
    pub is_held: bool,
    pub alarm: Option<Arc<Notify>>,
    /// If the engine is to be killed: a write that fails says so here, and answers only once the
    /// receiver is gone.
    pub hang: Option<UnboundedSender<()>>,
}

impl FaultPlan {
    fn delay_write(&self, label: &str) {
        let is_slow = self.slow.iter().any(|slow| address::covers(slow, label));
        self.alarm.iter().for_each(|alarm| alarm.notify_one());
        let delay = match self.barrier {
            _ if self.alarm.is_some() => Some(DELAY),
            Some(_) => is_slow.then_some(BRIEF_DELAY),
            None => is_slow.then_some(DELAY),
        };
        let barrier = self.barrier.as_deref().filter(|_| self.is_held);
        if delay.is_some() || barrier.is_some() {
            tokio::task::block_in_place(|| {
                delay.into_iter().for_each(std::thread::sleep);
                barrier.into_iter().for_each(WriteBarrier::wait);
            });
        }
    }

    fn wait_for_kill(&self) {
        if let Some(hang) = self.hang.as_ref().filter(|hang| hang.send(()).is_ok()) {
            tokio::task::block_in_place(|| Handle::current().block_on(hang.closed()));
        }
    }

    /// How a call is to end. `id` is empty for a create or a data source, which `label` identifies.
    fn outcome(&self, operation: Operation, id: &str, label: &str) -> Outcome {
        let strikes = |(fault, ids): &&(Fault, BTreeSet<String>)| {
            let is_its = if id.is_empty() {
                address::covers(&fault.resource, label)
            } else {
                ids.contains(id)
            };
            fault.operation == operation && is_its
        };
        match self.faults.iter().find(strikes) {
            None => Outcome::Done,
            Some((fault, _)) if fault.takes_effect => Outcome::FailedAfter,
            Some(_) => Outcome::FailedBefore,
        }
    }
}

/// What came of a call.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Answer {
    /// The object, if the call saw one.
    pub values: Option<Value>,
    /// Why it failed. A [`Failure`](crate::trace::Failure) caused by this call must quote the text.
    pub error: Option<&'static str>,
}

impl SharedCloud {
    /// Notes that the engine is still busy with the provider, even if not with the cloud.
    pub(crate) fn note_provider_call(&self) {
        self.lock().fault_plan.barrier.iter().for_each(|barrier| barrier.note_call());
    }

    /// Whether the step has a fault on `operation` of the instance at `address`.
    pub(crate) fn fails(&self, operation: Operation, address: &str) -> bool {
        self.lock().fault_plan.outcome(operation, "", address) != Outcome::Done
    }

    /// Makes a call, subject to the step's faults. A read with an empty id is a data source lookup.
    pub(crate) fn call(
        &self,
        operation: Operation,
        kind: &str,
        id: &str,
        inputs: &Value,
    ) -> Answer {
        let id = id.strip_prefix(NICKNAME).unwrap_or(id);
        let answer = self.answer(operation, kind, id, inputs);
        if operation.is_write() && answer.error == Some(INJECTED) {
            let fault_plan = self.lock().fault_plan.clone();
            fault_plan.wait_for_kill();
        }
        answer
    }

    fn answer(&self, operation: Operation, kind: &str, id: &str, inputs: &Value) -> Answer {
        let label = if id.is_empty() {
            inputs.field(LABEL).as_str().unwrap_or_default()
        } else {
            label_of(id)
        };
        let (fault_plan, began) = {
            let cloud = self.lock();
            (cloud.fault_plan.clone(), cloud.calls.len())
        };
        // An engine that waited for a slow write would look idle, and be killed too soon.
        if operation.is_write() && fault_plan.hang.is_none() {
            fault_plan.delay_write(label);
        }
        let (outcome, mut cloud) = (fault_plan.outcome(operation, id, label), self.lock());
        let overlaps = cloud.calls.len().saturating_sub(began);
        if outcome == Outcome::FailedBefore {
            let id = if id.is_empty() { format!("{label}@") } else { id.to_owned() };
            let inputs = Value::Null;
            cloud.calls.push(Call { operation, id, inputs, found: true, outcome, overlaps });
            return Answer { values: None, error: Some(INJECTED) };
        }
        let values = cloud.carry_out(operation, kind, id, inputs);
        if let Some(call) = cloud.calls.last_mut() {
            (call.outcome, call.overlaps) = (outcome, overlaps);
        }
        let error = match outcome {
            Outcome::Done => {
                (operation == Operation::Update && values.is_none()).then_some(NO_SUCH_OBJECT)
            }
            _ => Some(INJECTED),
        };
        Answer { values, error }
    }
}

impl Cloud {
    fn carry_out(
        &mut self,
        operation: Operation,
        kind: &str,
        id: &str,
        inputs: &Value,
    ) -> Option<Value> {
        match operation {
            Operation::Create => Some(self.create(kind, inputs)),
            Operation::Update => self.update(kind, id, inputs),
            Operation::Delete => {
                self.delete(id);
                None
            }
            _ if id.is_empty() => Some(self.look_up(kind, inputs)),
            _ => self.read(id),
        }
    }

    /// Makes every later write notify `alarm`, so that the engine is interrupted in mid-write.
    pub(crate) fn arm(&mut self, alarm: &Arc<Notify>) {
        self.fault_plan.alarm = Some(Arc::clone(alarm));
    }
}
