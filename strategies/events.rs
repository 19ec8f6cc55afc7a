//! Generates the parts of a step besides its config: targets, drift and faults.

use itertools::Itertools;

use super::history::History;
use super::repair;
use super::value::Values;
use crate::cloud::Operation::{Check, Create, Delete, Diff, Read, Register, Update};
use crate::scenario::{
    Drift, Extent, Fault, Feature, Layout, Mode, Resource, Scope, Step, Type, address,
};

impl History<'_, '_> {
    /// Names targets or exclusions, mostly among what this step changes.
    pub(super) fn narrow(&mut self, extent: Extent, previous: &Step) {
        self.step.with_dependents =
            matches!(extent, Extent::TargetsAndDependents | Extent::AllButWithDependents);
        if extent == Extent::Whole || self.step.invocation().extent != Extent::Whole {
            return;
        }
        if self.step.resources.is_empty() {
            self.add();
        }
        let step = &self.step;
        let with_state = previous
            .resources
            .iter()
            .filter(|_| self.dice.has(Feature::TargetState))
            .map(|block| (previous, block));
        let blocks = step.resources.iter().map(|block| (step, block)).chain(with_state);
        let choices = blocks.flat_map(|(config, block)| {
            let weight =
                if step.resource(&block.name) == previous.resource(&block.name) { 1 } else { 3 };
            let instances = config.instances(&block.name).into_iter().take(3);
            let root = (!block.name.contains('.')).then(|| block.name.clone());
            instances
                .flat_map(|one| [address::with_key(&one, None), one])
                .chain(root)
                .map(move |one| (weight, one))
        });
        let choices = choices.collect_vec();
        let named = (0..self.dice.count(&[0, 5, 3, 1]))
            .filter_map(|_| self.dice.weighted(choices.clone()))
            .collect_vec();
        if matches!(extent, Extent::AllBut | Extent::AllButWithDependents) {
            return self.step.excludes.extend(named);
        }
        self.step.targets.extend(named.into_iter().chain(self.step.replace.clone()));
        // Pulumi refuses a target whose dependencies do not exist yet, and Terraform includes them.
        // So dependencies that do not exist are usually targeted as well.
        let layout = Layout::of(&self.step, false);
        let covered = layout.instances.iter().filter(|one| {
            self.step.targets.iter().any(|target| address::covers(target, &one.name))
        });
        let needed = covered.flat_map(|one| {
            layout.needs(&one.name).iter().map(String::as_str).chain(address::ancestors(&one.name))
        });
        for name in needed.unique().collect_vec() {
            let exists = self
                .step
                .resource(&address::declared(name))
                .is_some_and(|block| self.exists(block));
            let is_module = layout.instance(name).is_some_and(Resource::is_module);
            if self.dice.percent(if !exists {
                85
            } else if is_module {
                0
            } else {
                25
            }) {
                self.step.targets.insert(name.to_owned());
            }
        }
    }

    /// Adds faults, preferring the cloud calls that this step's edits are likely to cause.
    pub(super) fn inject_faults(&mut self, previous: &Step) {
        let (step, mut choices) = (&self.step, Vec::new());
        for block in step
            .resources
            .iter()
            .chain(&previous.resources)
            .filter(|one| one.has_type())
            .unique_by(|one| &one.name)
        {
            let old = previous.resource(&block.name).filter(|_| self.exists(block));
            let new = step.resource(&block.name);
            let is_replaced = step.replace.iter().any(|one| address::covers(&block.name, one));
            let weights = match (old, new) {
                _ if !block.is_managed() || !step.command.writes() => [0, 2, 0, 0],
                (_, None) => [0, 1, 0, 12],
                _ if step.command.destroys() => [0, 1, 0, 12],
                (None, _) => [12, 0, 0, 0],
                _ if is_replaced => [12, 1, 0, 12],
                _ if old != new => [6, 1, 6, 6],
                _ => [1, 1, 2, 1],
            };
            choices.extend(weights.into_iter().zip(
                [Create, Read, Update, Delete].map(|operation| (block.name.clone(), operation)),
            ));
        }
        for _ in 0..self.dice.count(&[1, 6, 2]) {
            let Some((name, operation)) = self.dice.weighted(choices.clone()) else { return };
            let resource = self
                .dice
                .pick(self.step.instances(&name))
                .filter(|_| self.dice.percent(60))
                .unwrap_or(name);
            let takes_effect =
                self.dice.feature(&[(3, Feature::FailBefore), (2, Feature::FailAfter)])
                    == Some(Feature::FailAfter);
            let earlier = [(1, Feature::FailInProvider), (2, Feature::FailInProgram)];
            let (operation, takes_effect) = match self.dice.sometimes(&earlier, 12) {
                Some(Feature::FailInProgram) => (Register, false),
                Some(_) => (if self.dice.percent(50) { Check } else { Diff }, false),
                None => (operation, takes_effect),
            };
            self.step.faults.push(Fault { resource, operation, takes_effect });
            self.step.faults.dedup();
        }
    }

    /// May add drift to the step: a changed value, a deletion or both. Returns whether it chose to
    /// change a value.
    pub(super) fn drift(&mut self) -> bool {
        let drifts =
            self.dice.uses(Feature::Drift, if self.step.command.plans_config() { 22 } else { 70 });
        if drifts {
            let likely = |one: &Resource| if one.ignore_changes.is_empty() { 1 } else { 3 };
            let resources = self.step.resources.iter().filter(|one| one.is_managed());
            let resource = self.dice.weighted(resources.map(|one| (likely(one), one))).cloned();
            resource.iter().for_each(|resource| self.drift_value(resource));
        }
        if self.dice.uses(Feature::Deletion, 7) {
            let instances = self
                .step
                .resources
                .iter()
                .filter(|one| one.is_managed())
                .flat_map(|one| self.step.instances(&one.name));
            let resource = self.dice.pick(instances);
            self.step.drift.extend(resource.map(|resource| Drift::Delete { resource }));
        }
        drifts
    }

    pub(super) fn drift_deposed(&mut self, previous: &Step) {
        let failed =
            self.dice.pick(&previous.faults).filter(|_| self.dice.uses(Feature::DeposedDrift, 25));
        self.step
            .drift
            .extend(failed.map(|fault| Drift::DeleteDeposed { resource: fault.resource.clone() }));
    }

    pub(super) fn drift_value(&mut self, resource: &Resource) {
        let (aim, block) = (self.aim(resource), self.block(resource));
        let settable = || {
            block
                .fields()
                .into_iter()
                .flatten()
                .filter(|(_, a)| a.mode != Mode::Computed && a.kind != Type::Dynamic)
        };
        let aimed = settable().find(|(name, _)| aim.root() == Some(name));
        let Some((name, attribute)) = aimed.or_else(|| self.dice.pick(settable())) else { return };
        let mut values = repair::literal(&block, &resource.values, &|_| false);
        let rest = aim.segments().get(1..).unwrap_or_default();
        Values::at(self.dice, Scope::literal()).edit_attribute(&mut values, name, attribute, rest);
        let value = values.field(name).clone();
        let whose = self.dice.pick(self.step.instances(&resource.name));
        self.step.drift.push(Drift::Set {
            resource: whose.unwrap_or_else(|| resource.name.clone()),
            attribute: name.clone(),
            value,
        });
    }
}
