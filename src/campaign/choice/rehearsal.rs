//! What the model expects of a whole history, with no engine. It is only good enough to choose
//! scenarios by: no oracle sees it.

use std::collections::BTreeSet;

use crate::cloud::{Cloud, Operation, imported_id};
use crate::model::{Expected, Forecast, Situation};
use crate::scenario::{Command, Fault, Layout, Scenario, Step, address};
use crate::target::Subject;
use crate::trace::{Action, Instance, ServedBy, State};
use crate::waiver::Waiver;

/// One step, as the model expects it to go.
pub(super) struct Rehearsed {
    pub layout: Layout,
    /// State before the step.
    pub prior: State,
    pub forecast: Forecast,
}

impl Rehearsed {
    /// Whether the engine is sure, or all but sure, to refuse the step.
    pub(super) fn is_refused(&self) -> bool {
        let is_likely = |(waiver, _): &(Waiver, _)| {
            [
                Waiver::Mistaken,
                Waiver::MoveOutsideTargets,
                Waiver::NotInState,
                Waiver::TargetIsNotInStack,
            ]
            .contains(waiver)
        };
        self.forecast.obstacle.is_some() || self.forecast.refusals.iter().any(is_likely)
    }
}

pub(super) fn rehearse(scenario: &Scenario, subject: &Subject) -> Vec<Rehearsed> {
    let (traits, mut cloud, mut state) = (subject.traits(), Cloud::default(), State::default());
    let (layouts, mut steps) = (traits.layouts(scenario), Vec::new());
    for (index, (step, layout)) in scenario.steps.iter().zip(&layouts).enumerate() {
        subject.target.prepare_step(&mut cloud, scenario, index, layout, &state);
        let world = &cloud.world().clone();
        let situation =
            Situation { scenario, layouts: &layouts, index, state: &state, world, traits };
        let forecast = situation.forecast(None);
        let is_last = index + 1 == layouts.len();
        let mut next = state.clone();
        if step.command != Command::Plan
            && forecast.obstacle.is_none()
            && step.mistake.is_none()
            && !is_last
        {
            next = Apply {
                step,
                layout,
                cloud: &mut cloud,
                failed: BTreeSet::new(),
                taints: traits.binding_plan,
            }
            .all(&state, &forecast);
            if forecast.resources.values().any(|expected| expected.rests_on_unknown) {
                fill_in_references(&mut next, &situation, &mut cloud);
            }
        }
        steps.push((std::mem::replace(&mut state, next), forecast));
    }
    let with_layout = |((prior, forecast), layout)| Rehearsed { layout, prior, forecast };
    steps.into_iter().zip(layouts).map(with_layout).collect()
}

/// The fault that strikes one of the calls that carry out `action`.
pub(super) fn fault_of<'s>(step: &'s Step, name: &str, action: Action) -> Option<&'s Fault> {
    let is_called = |operation| match operation {
        Operation::Read => step.refreshes() && action != Action::Create,
        early if early.is_preparation() => step.command.plans_config(),
        write => step.command.writes() && action.writes().contains(&write),
    };
    step.faults
        .iter()
        .find(|fault| address::covers(&fault.resource, name) && is_called(fault.operation))
}

fn fill_in_references(state: &mut State, situation: &Situation<'_>, cloud: &mut Cloud) {
    let settled = situation.forecast(Some(state));
    for held in state.0.iter_mut().filter(|held| !held.deposed) {
        let Some(expected) = settled.resources.get(&held.name) else { continue };
        if [Action::Create, Action::Update, Action::Replace].contains(&expected.action) {
            held.values = cloud.store(&held.kind, &held.id, expected.after(expected.action));
        }
    }
}

struct Apply<'a> {
    step: &'a Step,
    layout: &'a Layout,
    cloud: &'a mut Cloud,
    /// The instances whose writes have failed, so that their dependents are not written.
    failed: BTreeSet<&'a String>,
    /// Whether a half-created object is marked for replacement, and not for an update.
    taints: bool,
}

impl<'a> Apply<'a> {
    fn all(mut self, prior: &State, forecast: &'a Forecast) -> State {
        let keeps_deposed = !self.step.command.writes() || !self.step.faults.is_empty();
        let mut state: Vec<Instance> =
            prior.0.iter().filter(|held| held.deposed && keeps_deposed).cloned().collect();
        // An instance has more needs than any that it needs, so this is an order of dependency.
        let mut instances: Vec<_> = forecast.resources.iter().collect();
        instances.sort_by_key(|(name, _)| self.layout.needs(name).len());
        for (name, expected) in instances {
            state.extend(self.one(name, expected).into_iter().flatten());
        }
        State(state)
    }

    /// The instance's entries in state afterwards: its current object, and a deposed one.
    fn one(&mut self, name: &'a String, expected: &Expected) -> [Option<Instance>; 2] {
        let old = self.refreshed(name, expected);
        let fault = fault_of(self.step, name, expected.action);
        if fault.is_some()
            || self.layout.needs(name).iter().any(|needed| self.failed.contains(needed))
        {
            self.failed.insert(name);
            return match fault.map(|fault| (fault.operation, fault.takes_effect)) {
                Some((Operation::Create, true)) => {
                    let new = self.create(name, expected).map(|new| Instance {
                        tainted: self.taints,
                        unfinished: !self.taints,
                        ..new
                    });
                    [new, old.filter(|_| expected.create_first).map(deposed)]
                }
                Some((Operation::Create, false)) => [old.filter(|_| expected.create_first), None],
                Some((Operation::Delete, _))
                    if expected.action == Action::Replace && expected.create_first =>
                {
                    [self.create(name, expected), old.map(deposed)]
                }
                _ => [old, None],
            };
        }
        let current = match expected.action {
            Action::Create | Action::Replace => self.create(name, expected),
            Action::Update => old.map(|old| {
                let values = self.cloud.store(&old.kind, &old.id, &expected.kept);
                self.configured(Instance { values, ..old }, expected)
            }),
            Action::Same | Action::Import => old.map(|old| self.configured(old, expected)),
            Action::Delete | Action::Forget => None,
        };
        [current, None]
    }

    fn refreshed(&self, name: &str, expected: &Expected) -> Option<Instance> {
        let imported = || {
            let kind = &self.layout.instance(name).filter(|_| expected.imports)?.kind;
            Some(Instance { id: imported_id(name), kind: kind.clone(), ..Instance::default() })
        };
        let old =
            expected.instance.clone().or_else(imported).filter(|_| !expected.prior.is_null())?;
        let is_named = self.step.command == Command::Taint && self.step.targets.contains(name);
        Some(Instance {
            name: name.to_owned(),
            values: expected.prior.clone(),
            tainted: old.tainted || is_named,
            ..old
        })
    }

    fn create(&mut self, name: &str, expected: &Expected) -> Option<Instance> {
        let kind = &self.layout.instance(name)?.kind;
        let new = Instance::new(name, kind, self.cloud.create(kind, &expected.made));
        Some(self.configured(new, expected))
    }

    /// With the settings that an apply stores.
    fn configured(&self, held: Instance, expected: &Expected) -> Instance {
        let declared = self.layout.instance(&held.name);
        let Some(own) = declared.filter(|_| self.step.command.applies() && expected.is_targeted)
        else {
            return held;
        };
        Instance {
            needs: self.layout.needs(&held.name).clone(),
            create_before_destroy: Some(expected.create_first),
            protect: own.protect,
            unfinished: false,
            trigger: expected.trigger.clone(),
            provider: ServedBy::of(self.layout, own),
            ..held
        }
    }
}

fn deposed(old: Instance) -> Instance {
    Instance { deposed: true, ..old }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_history_is_followed_through_references_and_failures() {
        let config = json!([
            {"name": "a", "type": "thing", "create_before_destroy": true},
            {"name": "b", "type": "thing", "values": {"note": {"$ref": "a.id"}}},
        ]);
        let fault = json!([{"resource": "a", "operation": "create", "takes_effect": true}]);
        let steps = json!([
            {"resources": config},
            {"resources": config},
            {"replace": ["a"], "faults": fault, "resources": config},
            {"resources": config},
        ]);
        let schemas = json!({"thing": {"attributes": {"note": {"type": "string"}}}});
        let scenario = Scenario::parse(
            "",
            &json!({"format": 1, "schemas": schemas, "steps": steps}).to_string(),
        )
        .unwrap();
        let rehearsed = rehearse(&scenario, &Subject::new("builtin").unwrap());
        let actions = rehearsed
            .iter()
            .map(|step| ["a", "b"].map(|name| step.forecast.resources[name].action));
        let (both, replace) = (|action| [action; 2], [Action::Replace, Action::Update]);
        assert_eq!(
            actions.collect::<Vec<_>>(),
            [both(Action::Create), both(Action::Same), replace, replace]
        );
        let left = rehearsed[3].prior.0.iter().map(|held| (&*held.id, held.tainted, held.deposed));
        assert_eq!(
            left.collect::<Vec<_>>(),
            [("a@2", true, false), ("a@1", false, true), ("b@1", false, false)]
        );
    }
}
