//! Variations of what leads up to the last step: where a block is declared, what is around it, and
//! what state has of it.

use super::Variation;
use crate::scenario::{
    CROWD, Command, Fault, Feature, Function, ID, Operation, Reference, Repeat, Resource, Role,
    Step, Type, Value, address, block_of,
};
use crate::strategies::repair;
use crate::strategies::structure::import_form;

type Switch = fn(&mut Resource) -> &mut bool;

/// The settings that are either on or off, by weight.
const SWITCHES: [(usize, Feature, Switch); 7] = [
    (8, Feature::CreateBeforeDestroy, |own| &mut own.create_before_destroy),
    (1, Feature::Provisioner, |own| &mut own.create_provisioner),
    (1, Feature::Provisioner, |own| &mut own.destroy_provisioner),
    (1, Feature::Postcondition, |own| &mut own.postcondition),
    (1, Feature::PreventDestroy, |own| &mut own.prevent_destroy),
    (1, Feature::Protect, |own| &mut own.protect),
    (2, Feature::RetainOnDelete, |own| &mut own.retain_on_delete),
];

impl Variation<'_, '_> {
    fn draw_repeat(&mut self) -> Repeat {
        let size = self.dice.count(&[0, 3, 2]);
        self.repeat_of(size)
    }

    fn repeat_of(&mut self, size: usize) -> Repeat {
        match self.dice.feature(&[(1, Feature::Count), (1, Feature::ForEach)]) {
            Some(Feature::ForEach) => {
                Repeat::ForEach(["x", "y"].into_iter().take(size).map(str::to_owned).collect())
            }
            _ => Repeat::Count(size),
        }
    }

    /// Gives the block `name` instances. An option that named it then names the first.
    fn give_instances(&mut self, name: &str, repeat: &Repeat) {
        let depth = address::hops(name).len() - 1;
        for step in &mut self.scenario.steps {
            let Some(block) = step.resource_mut(name) else { continue };
            block.repeat = Some(repeat.clone());
            let key = step.keys(name).unwrap_or_default().into_iter().next();
            step.edit_mentions(&|mention| {
                let mut hops = address::hops(mention);
                if address::covers(name, mention) {
                    hops[depth].1 = key.as_deref();
                }
                address::spell(hops)
            });
        }
    }

    pub(super) fn repeat(&mut self) {
        let is_crowd = !self.block.contains('.') && self.dice.uses(Feature::Crowd, 8);
        if is_crowd || self.versions().all(|one| one.repeat.is_none()) {
            let repeat = if is_crowd { Repeat::Count(3 * CROWD) } else { self.draw_repeat() };
            self.give_instances(&self.block.clone(), &repeat);
        }
    }

    /// Gives the block `name` a single instance with a key, unless it has keys.
    pub(super) fn repeat_sparingly(&mut self, name: &str) {
        if self.scenario.resources().all(|one| one.name != name || one.repeat.is_none()) {
            let repeat = self.repeat_of(1);
            self.give_instances(name, &repeat);
        }
    }

    /// Flips a setting in every step, or only in the last, or in all but the last.
    pub(super) fn switch_setting(&mut self) {
        let offered = SWITCHES.into_iter().filter(|(_, feature, _)| self.dice.has(*feature));
        let offered: Vec<_> = offered.map(|(weight, _, setting)| (weight, setting)).collect();
        let Some(setting) = self.dice.weighted(offered) else { return };
        let (span, last) = (self.dice.count(&[3, 1, 1]), self.scenario.steps.len() - 1);
        for (index, step) in self.scenario.steps.iter_mut().enumerate() {
            let is_flipped = [true, index == last, index < last][span];
            step.resource_mut(&self.block).into_iter().for_each(|one| *setting(one) ^= is_flipped);
        }
    }

    /// Adds a dependent or a dependency, which the last step mostly writes too.
    pub(super) fn add_neighbour(&mut self) {
        let Some((own, name)) =
            self.scenario.block_named(&self.block).cloned().zip(self.free_name(&["y", "z"]))
        else {
            return;
        };
        let block = block_of(&self.scenario.schemas, &own.kind);
        let mut new = Resource {
            role: if self.dice.uses(Feature::DataSource, 20) { Role::Data } else { Role::Managed },
            values: repair::literal(&block, &own.values, &|_| false),
            create_before_destroy: self.dice.uses(Feature::CreateBeforeDestroy, 25),
            ..Resource::new(&name, &own.kind)
        };
        let is_dependent = self.dice.percent(50);
        let text = self.text_attribute().filter(|_| self.dice.uses(Feature::Reference, 45));
        let tie = |from: &mut Resource, to: &str| match &text {
            Some(text) => from.values.insert(text, Value::Reference(Reference::to(to, ID))),
            None => drop(from.depends_on.insert(to.to_owned())),
        };
        if is_dependent {
            tie(&mut new, &self.block);
        }
        // It stays, or the last step adds it, or the last step removes it.
        let (span, last) = (self.dice.count(&[5, 1, 2]), self.scenario.steps.len() - 1);
        for (index, step) in self.scenario.steps.iter_mut().enumerate() {
            let at = step.resources.iter().position(|one| one.name == self.block);
            let home = address::parent(&self.block);
            let end = step.resources.iter().rposition(|one| address::covers(home, &one.name));
            if ![true, index == last, index < last][span] {
                continue;
            }
            if let Some(at) = at.filter(|_| !is_dependent) {
                tie(&mut step.resources[at], &name);
            }
            let before = at.map(|at| at + usize::from(is_dependent)).or(end.map(|end| end + 1));
            step.resources.insert(before.unwrap_or(0), new.clone());
        }
        if span == 0 && self.dice.uses(Feature::Replace, 65) {
            let instances = self.last().instances(&name);
            self.last().replace.extend(instances.into_iter().take(1));
        }
    }

    /// A top-level attribute that a config can set to any text.
    fn text_attribute(&mut self) -> Option<String> {
        let schema = self.scenario.schemas.get(self.scenario.kind_of(&self.block)?)?;
        let texts = schema.attributes.iter().filter(|(_, one)| {
            one.kind == Type::String && one.mode != crate::scenario::Mode::Computed
        });
        self.dice.pick(texts.map(|(name, _)| name.clone()))
    }

    /// Marks a text in every step, or only in the last, or in all but the last.
    pub(super) fn toggle_mark(&mut self) {
        let Some(name) = self.text_attribute() else { return };
        let (span, last) = (self.dice.count(&[2, 2, 1]), self.scenario.steps.len() - 1);
        for (index, step) in self.scenario.steps.iter_mut().enumerate() {
            let Some(own) = step.resource_mut(&self.block) else { continue };
            let text = match own.values.field(&name) {
                Value::Null => "x".into(),
                text => text.clone(),
            };
            let is_marked = [true, index == last, index < last][span];
            own.values.insert(&name, if is_marked { Function::Sensitive.of([text]) } else { text });
        }
    }

    /// The block adopts its object, in the step that first declares it.
    pub(super) fn import(&mut self) {
        let lasts = self.dice.uses(Feature::ImportBlock, 40);
        let form = import_form(self.dice);
        let versions = self.versions().take(if lasts { usize::MAX } else { 1 });
        versions.for_each(|one| (one.import, one.import_form) = (true, form));
    }

    pub(super) fn add_output(&mut self) {
        let attribute = self.text_attribute().filter(|_| self.dice.percent(50));
        let to = Reference::to(&self.block, attribute.as_deref().unwrap_or(ID));
        let mut value = Value::Reference(to);
        if self.dice.uses(Feature::SensitiveFunction, 30) {
            value = Function::Sensitive.of([value]);
        }
        for step in &mut self.scenario.steps {
            let is_declared = step.resource(&self.block).is_some();
            step.outputs.extend(is_declared.then(|| ("result".to_owned(), value.clone())));
        }
    }

    /// Puts the block into a module of its own, so that its dependencies cross the module's boundary.
    pub(super) fn enclose(&mut self) {
        let is_allowed = !self.block.contains('.') || self.dice.has(Feature::NestedModule);
        let Some(module) = self.free_name(&["k"]).filter(|_| is_allowed) else { return };
        let (old, new) = (self.block.clone(), address::inside(&module, address::leaf(&self.block)));
        self.rename(&|name| crate::scenario::Move::new(&old, &new).apply(name));
        for step in &mut self.scenario.steps {
            let Some(at) = step.resources.iter().position(|one| one.name == new) else { continue };
            let depends_on = std::mem::take(&mut step.resources[at].depends_on);
            step.resources.insert(at, Resource { depends_on, ..Resource::module(&module) });
            for other in &mut step.resources {
                if other.depends_on.remove(&new) {
                    other.depends_on.insert(module.clone());
                }
            }
        }
        self.block = new;
    }

    /// Puts everything into one more module.
    pub(super) fn wrap(&mut self) {
        let depth = self.scenario.resources().map(|one| address::ancestors(&one.name).count());
        let room = if self.dice.has(Feature::NestedModule) { 2 } else { 1 };
        let is_free = |name: &&str| self.scenario.block_named(name).is_none();
        let Some(module) = ["u", "v"].into_iter().find(is_free) else { return };
        if depth.max().unwrap_or(0) >= room {
            return;
        }
        self.rename(&|name| Some(address::inside(module, name)));
        for step in &mut self.scenario.steps {
            step.resources.insert(0, Resource::module(module));
        }
        self.block = address::inside(module, &self.block);
        if self.dice.uses(Feature::RepeatedModule, 35) && !self.has_crowd() {
            let repeat = self.draw_repeat();
            self.give_instances(module, &repeat);
        }
    }

    pub(super) fn has_crowd(&self) -> bool {
        let is_crowd = |one: &Resource| matches!(one.repeat, Some(Repeat::Count(n)) if n >= CROWD);
        self.scenario.resources().any(is_crowd)
    }

    fn rename(&mut self, new: &dyn Fn(&str) -> Option<String>) {
        let renamed = |name: &str| new(name).unwrap_or_else(|| name.to_owned());
        self.scenario.steps.iter_mut().for_each(|step| step.rename(&renamed));
        self.scenario.slow = self.scenario.slow.iter().map(|name| renamed(name)).collect();
    }

    /// A step before the last, with the config of the latest apply and an instance of the block.
    fn insert_step(&mut self, fill: impl FnOnce(&mut Step, String)) {
        let last = self.scenario.steps.len() - 1;
        let earlier = self.scenario.steps[..last].iter().rfind(|step| step.command.applies());
        let Some(earlier) = earlier else { return };
        let mut step =
            Step { before_upgrade: self.scenario.steps[last].before_upgrade, ..earlier.config() };
        if let Some(instance) = self.instance_in(&step) {
            fill(&mut step, instance);
            self.scenario.steps.insert(last, step);
        }
    }

    /// A failed create shares a call with other scenarios, and the command does not.
    pub(super) fn taint(&mut self) {
        match self.dice.feature(&[(4, Feature::FailAfter), (1, Feature::Taint)]) {
            Some(Feature::Taint) => self.insert_step(|step, instance| {
                (step.command, step.targets) = (Command::Taint, [instance].into());
            }),
            Some(_) => self.insert_step(|step, instance| {
                fail_replacement(step, instance, Operation::Create, true);
            }),
            None => {}
        }
    }

    pub(super) fn depose(&mut self) {
        let block = self.block.clone();
        let is_half_created = self.dice.uses(Feature::FailAfter, 20);
        self.insert_step(|step, instance| {
            step.resource_mut(&block).into_iter().for_each(|one| one.create_before_destroy = true);
            let operation = if is_half_created { Operation::Create } else { Operation::Delete };
            fail_replacement(step, instance, operation, is_half_created);
        });
    }
}

/// Replaces `instance`, or every instance of a crowd, and fails one of the calls.
fn fail_replacement(step: &mut Step, instance: String, operation: Operation, takes_effect: bool) {
    let all = step.instances(&address::declared(&instance));
    let (resource, replaced) = match all.len() >= CROWD {
        true => (address::declared(&instance), all),
        false => (instance.clone(), vec![instance]),
    };
    step.replace.extend(replaced);
    step.faults.push(Fault { resource, operation, takes_effect });
}
