//! What an oracle is given: a scenario, its trace, and what the model made of each step.

use super::StepRun;
use crate::cloud::Operation;
use crate::model::Situation;
use crate::scenario::{Command, Mistake, Scenario, Step, Value};
use crate::trace::{Action, MayChange, State, Trace, Traits};

/// A scenario as it ran on one subject.
#[non_exhaustive]
pub struct Case<'a> {
    /// What was asked.
    pub scenario: &'a Scenario,
    /// What happened.
    pub trace: &'a Trace,
    /// How the subject means to behave.
    pub traits: &'a Traits,
    pub(crate) steps: Vec<StepRun<'a>>,
    /// The steps from the one in which the engine is killed. State may then lack any of that step's
    /// work, so the history says little about it.
    pub(crate) from_kill: Vec<StepRun<'a>>,
    /// The steps from the one that puts two objects at one address, or applies a mistake. The model cannot follow them.
    pub(crate) after_conflict: Vec<StepRun<'a>>,
}

/// One scenario as it ran on two subjects.
#[non_exhaustive]
pub struct Comparison<'a> {
    /// On the subject that is being judged.
    pub own: &'a Case<'a>,
    /// On the other.
    pub peer: &'a Case<'a>,
    /// Whether `own` was named after `peer` in the run. A difference that the model cannot blame on
    /// either subject is reported on the later one.
    pub is_later: bool,
    /// Each layer formats diffs in its own way, so presentation is compared only within a layer.
    pub(crate) is_same_layer: bool,
    pub(crate) may_change: MayChange,
}

/// What the model says that a step should do to one instance.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Prediction<'a> {
    /// The decision.
    pub action: Action,
    /// The values afterwards. What the provider computes is unknown.
    pub values: &'a Value,
}

static NO_STATE: State = State(Vec::new());

impl<'a> Case<'a> {
    pub(crate) fn new(scenario: &'a Scenario, trace: &'a Trace, traits: &'a Traits) -> Self {
        let (mut steps, mut prior, mut was_in_sync) = (Vec::new(), &NO_STATE, true);
        let layouts = &traits.layouts(scenario);
        for (index, (step, record)) in scenario.steps.iter().zip(trace).enumerate() {
            let situation =
                Situation { scenario, layouts, index, state: prior, world: &record.before, traits };
            let run = StepRun::new(situation, step, prior, record, was_in_sync);

            let stores_refresh =
                step.refreshes() && step.command != Command::Plan && step.is_whole();
            was_in_sync = run.succeeded() && (stores_refresh || run.is_undisturbed());
            prior = &record.said.state;
            steps.push(run);
        }
        let applies_mistake = |run: &StepRun<'_>| {
            let may_write = |mistake: &Mistake| {
                run.record.said.failure.is_none() || !mistake.must_be_refused(run.step)
            };
            run.step.command.applies() && run.step.mistake.as_ref().is_some_and(may_write)
        };
        let conflict =
            steps.iter().position(|run| run.forecast.has_address_conflict || applies_mistake(run));
        let after_conflict = steps.split_off(conflict.unwrap_or(steps.len()));
        let kill = steps.iter().position(StepRun::was_killed);
        let from_kill = steps.split_off(kill.unwrap_or(steps.len()));
        Self { scenario, trace, traits, steps, from_kill, after_conflict }
    }

    /// Every step that ran, for rules that need no prediction.
    pub(crate) fn all_steps(&self) -> impl Iterator<Item = &StepRun<'a>> {
        self.steps.iter().chain(&self.from_kill).chain(&self.after_conflict)
    }

    /// The prediction for the instance at `address` in a step, counting from 0. `None` where the
    /// model makes no prediction, or allows more than one action.
    pub fn prediction(&self, step: usize, address: &str) -> Option<Prediction<'_>> {
        let expected = self.steps.get(step)?.forecast.resources.get(address)?;
        let is_open =
            expected.is_open() || (expected.rests_on_unknown && !self.traits.binding_plan);
        (!is_open).then(|| Prediction {
            action: expected.action,
            values: expected.after(expected.action),
        })
    }

    /// Whether a plan of the last applied config, in `run` or before it, still changes the
    /// resource. `None` if there was no such plan.
    pub(crate) fn has_perpetual_diff(&self, run: &StepRun<'_>, name: &str) -> Option<bool> {
        let applied = self.apply_before(run)?;
        let since = self.steps[applied.index + 1..=run.index].iter();
        let plans = since.filter(|later| {
            later.step.command.plans_config() && later.step.resources == applied.step.resources
        });
        plans.map(|plan| plan.action(name) != Action::Same).max()
    }

    /// The steps that succeeded.
    pub(crate) fn successes(&self) -> impl DoubleEndedIterator<Item = &StepRun<'a>> {
        self.steps.iter().filter(|run| run.succeeded())
    }

    /// Pairs its steps with those of another run, until either fails. How far a failing step gets
    /// is not defined, so the two runs may rightly differ afterwards.
    pub(crate) fn alongside<'s>(
        &'s self,
        other: &'s Case<'_>,
    ) -> impl Iterator<Item = (&'s StepRun<'s>, &'s StepRun<'s>)> {
        let pairs = self
            .steps
            .iter()
            .zip(&other.steps)
            .map(|(own, theirs)| (own as &StepRun<'s>, theirs as &StepRun<'s>));
        pairs.take_while(|(own, theirs)| own.succeeded() && theirs.succeeded())
    }

    /// The full apply that `run` follows, with nothing in between but plans that found the
    /// cloud and the schemas unchanged.
    pub(crate) fn apply_before(&self, run: &StepRun<'_>) -> Option<&StepRun<'a>> {
        let is_idle = |step: &Step| {
            step.command == Command::Plan && step.drift.is_empty() && step.schemas.is_empty()
        };
        let last = self.steps[..run.index].iter().rfind(|earlier| !is_idle(earlier.step))?;
        (last.applies_in_full() && run.step.schemas.is_empty()).then_some(last)
    }
}

/// Lists operations for a message, such as "create, then delete".
pub(super) fn list(operations: &[Operation]) -> String {
    if operations.is_empty() {
        "no write".to_owned()
    } else {
        itertools::join(operations, ", then ")
    }
}
