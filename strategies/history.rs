//! Histories: a first config, then edits, drift and options for each command of a [`Shape`].

use super::lifecycle::Lifecycle;
use super::shape::{Beat, Mood};
use super::value::Values;
use super::{Dice, Shape, repair, schema};
use crate::scenario::{
    Command, Drift, Feature, ID, Mode, Path, Reference, Resource, Scenario, Schemas, Step, Type,
    Value,
};

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

/// `ForceNew` is a change of value that is aimed at a force-new attribute.
const EDITS: &[(usize, Feature)] = &[
    (30, Feature::ChangeValue),
    (10, Feature::UnsetValue),
    (20, Feature::ToggleLifecycle),
    (9, Feature::Replace),
    (8, Feature::ForceNew),
    (6, Feature::AddResource),
    (7, Feature::RemoveResource),
    (6, Feature::Revert),
    (3, Feature::Reorder),
    (4, Feature::Alias),
];

/// A setting shows its effect only when something happens to its resource.
const SEQUELS: &[(usize, Feature)] =
    &[(1, Feature::ChangeValue), (1, Feature::Replace), (3, Feature::ForceNew)];

pub(crate) fn scenario(dice: &mut Dice<'_>, shape: &Shape) -> Scenario {
    dice.features.clone_from(&shape.features);
    let kinds = ["thing", "other"].into_iter().take(dice.count(&[0, 4, 1]));
    let schemas: Schemas = kinds.map(|kind| (kind.to_owned(), schema::schema(dice))).collect();
    let mut history = History {
        dice,
        scenario: Scenario::new(schemas.clone(), Vec::new()),
        schemas,
        step: Step::apply(Vec::new()),
    };
    shape.beats.iter().for_each(|beat| history.advance(*beat));
    repair::drop_unused_schemas(&mut history.scenario);
    history.scenario
}

struct History<'a, 'd> {
    dice: &'a mut Dice<'d>,
    /// The steps that are finished.
    scenario: Scenario,
    schemas: Schemas,
    /// The step in the making.
    step: Step,
}

impl History<'_, '_> {
    fn advance(&mut self, Beat { invocation, mood }: Beat) {
        let previous = std::mem::replace(&mut self.step, Step::apply(Vec::new()));
        self.step.resources = previous.resources;
        if mood == Mood::Again {
            (self.step.replace, self.step.targets) = (previous.replace, previous.targets);
        }
        (self.step.command, self.step.refresh) = (invocation.command, invocation.refresh);
        self.step.resources.iter_mut().for_each(|resource| resource.import = false);
        if self.scenario.steps.is_empty() {
            (0..self.dice.count(&[0, 9, 7, 4])).for_each(|_| self.add());
        } else if mood == Mood::Busy {
            self.change();
        }
        if invocation.targeted && self.step.targets.is_empty() {
            if self.step.resources.is_empty() {
                self.add();
            }
            let names = || self.step.resources.iter().map(|resource| resource.name.clone());
            let targets: Vec<_> = (0..2).filter_map(|_| self.dice.pick(names())).collect();
            self.step.targets.extend(targets.into_iter().chain(self.step.replace.clone()));
            // Without what they need, targets are mostly just refused.
            let needed = self.step.targets.iter().flat_map(|target| self.step.needs(target));
            let needed: Vec<String> =
                needed.filter(|_| self.dice.percent(80)).map(str::to_owned).collect();
            self.step.targets.extend(needed);
        }
        repair::step(&mut self.step, &self.schemas);
        self.scenario.steps.push(self.step.clone());
    }

    /// Several edits in one step, mostly of one resource, since bugs need features to meet.
    fn change(&mut self) {
        let plans = self.step.command.plans_config();
        let drifts = self.dice.uses(Feature::Drift, if plans { 22 } else { 70 });
        if drifts {
            self.drift();
        }
        if self.dice.uses(Feature::Deletion, 7) {
            let resource =
                self.dice.pick(&self.step.resources).map(|resource| resource.name.clone());
            self.step.drift.extend(resource.map(|resource| Drift::Delete { resource }));
        }
        if self.dice.percent(14) {
            self.evolve();
        }
        let is_busy = drifts || !plans || !self.step.schemas.is_empty();
        let mut focus = self.dice.below(self.step.resources.len());
        for _ in 0..self.dice.count(if is_busy { &[6, 3, 1] } else { &[0, 9, 7, 3, 1] }) {
            if self.dice.percent(25) {
                focus = self.dice.below(self.step.resources.len());
            }
            let edit = self.dice.feature(EDITS);
            self.edit(focus, edit);
            if edit == Some(Feature::ToggleLifecycle) && self.dice.percent(75) {
                let sequel = self.dice.feature(SEQUELS);
                self.edit(focus, sequel);
            }
            repair::step(&mut self.step, &self.schemas);
        }
    }

    fn edit(&mut self, focus: usize, edit: Option<Feature>) {
        let Some(mut resource) = self.step.resources.get(focus).cloned() else { return self.add() };
        let block = self.block(&resource);
        match edit {
            Some(Feature::AddResource) => return self.add(),
            Some(Feature::RemoveResource) => return drop(self.step.resources.remove(focus)),
            Some(Feature::Revert) => return self.revert(),
            Some(Feature::Reorder) => return self.step.resources[..=focus].rotate_right(1),
            Some(Feature::Alias) => return self.rename(&resource),
            // Mostly of something that exists; the rest is a refusal on some engines.
            Some(Feature::Replace)
                if self.step.command.plans_config()
                    && (self.exists(&resource) || self.dice.percent(5)) =>
            {
                self.step.replace.insert(resource.name.clone());
            }
            Some(Feature::ToggleLifecycle) => {
                Lifecycle { block, earlier: &self.step.resources[..focus] }
                    .toggle(self.dice, &mut resource);
            }
            _ => {
                let forcing = |path: &Path| {
                    block
                        .attributes_along(path)
                        .last()
                        .is_some_and(|(_, attribute)| attribute.force_new)
                };
                let paths = block.conform(&resource.values).paths().into_iter().filter(forcing);
                let aim = self.dice.pick(paths).filter(|_| edit == Some(Feature::ForceNew));
                let (aim, sources) =
                    (aim.unwrap_or_else(|| self.aim(&resource)), self.sources(focus));
                Values { dice: self.dice, sources }.edit(
                    &block,
                    &mut resource.values,
                    aim.segments(),
                );
            }
        }
        self.step.resources[focus] = resource;
    }

    fn exists(&self, resource: &Resource) -> bool {
        let writes = |step: &&Step| step.command.applies() || step.command == Command::Destroy;
        self.scenario
            .steps
            .iter()
            .rfind(writes)
            .is_some_and(|last| last.command.applies() && last.resource(&resource.name).is_some())
    }

    fn block(&self, resource: &Resource) -> Type {
        Type::Block(self.schemas[&resource.kind].attributes.clone())
    }

    /// A change says most where a setting has something to say about it.
    fn aim(&mut self, resource: &Resource) -> Path {
        let named = resource
            .replace_on_changes
            .iter()
            .chain(&resource.secrets)
            .map(|name| Path::attribute(name));
        let aims = resource.ignore_changes.iter().cloned().chain(named);
        self.dice.pick(aims).filter(|_| self.dice.percent(70)).unwrap_or_default()
    }

    fn sources(&self, position: usize) -> Vec<(Type, Reference)> {
        let mut sources = Vec::new();
        for resource in &self.step.resources[..position] {
            let to =
                |name: &str| Reference { resource: resource.name.clone(), attribute: name.into() };
            sources.push((Type::String, to(ID)));
            let attributes = self.schemas[&resource.kind].attributes.iter();
            let solid = attributes.filter(|(_, attribute)| attribute.can_be_referred_to());
            sources.extend(solid.map(|(name, attribute)| (attribute.kind.clone(), to(name))));
        }
        sources
    }

    fn known(&self) -> impl Iterator<Item = &Resource> {
        self.scenario.resources().chain(&self.step.resources)
    }

    fn add(&mut self) {
        let is_renamed =
            |name: &str| self.known().any(|known| known.alias.as_deref() == Some(name));
        let is_free = |name: &&str| self.step.resource(name).is_none() && !is_renamed(name);
        let fallback = format!("r{}", self.scenario.steps.len());
        let Some(name) = NAMES.into_iter().chain([fallback.as_str()]).find(is_free) else { return };
        let former = self.scenario.kind_of(name).map(str::to_owned);
        let is_new = former.is_none();
        let Some(kind) = former.or_else(|| self.dice.pick(self.schemas.keys().cloned())) else {
            return;
        };
        let mut resource = Resource::new(name, &kind);
        resource.import = is_new && self.dice.uses(Feature::Import, 8);
        let position = self.step.resources.len();
        let sources = if resource.import { Vec::new() } else { self.sources(position) };
        resource.values = Values { dice: self.dice, sources }.body(&self.schemas[&kind].attributes);
        Lifecycle { block: self.block(&resource), earlier: &self.step.resources }
            .generate(self.dice, &mut resource);
        self.step.resources.push(resource);
    }

    fn revert(&mut self) {
        let has_renamed = self.known().any(|known| known.alias.is_some());
        let older = self.scenario.steps.iter().rev().skip(1).filter(|_| !has_renamed);
        if let Some(old) = self.dice.pick(older) {
            self.step.resources.clone_from(&old.resources);
            self.step.resources.iter_mut().for_each(|resource| resource.import = false);
        }
    }

    fn rename(&mut self, resource: &Resource) {
        let (old, new) = (&resource.name, format!("{}_renamed", resource.name));
        if resource.alias.is_none() && self.scenario.kind_of(old).is_some() {
            repair::rename(&mut self.step, old, &new);
            self.step
                .resource_mut(&new)
                .into_iter()
                .for_each(|renamed| renamed.alias = Some(old.clone()));
        }
    }

    fn drift(&mut self) {
        let likely = |resource: &Resource| if resource.ignore_changes.is_empty() { 1 } else { 3 };
        let resources = self.step.resources.iter().map(|resource| (likely(resource), resource));
        let Some(resource) = self.dice.weighted(resources).cloned() else { return };
        let (aim, block) = (self.aim(&resource), self.block(&resource));
        let settable =
            || block.fields().into_iter().flatten().filter(|(_, a)| a.mode != Mode::Computed);
        let aimed = settable().find(|(name, _)| aim.root() == Some(name));
        let Some((name, attribute)) = aimed.or_else(|| self.dice.pick(settable())) else { return };
        let mut values: Value = repair::literal(&block, &resource.values, &|_| false);
        let rest = aim.segments().get(1..).unwrap_or_default();
        Values::literal(self.dice).edit_attribute(&mut values, name, attribute, rest);
        let value = values.field(name).clone();
        self.step.drift.push(Drift::Set {
            resource: resource.name,
            attribute: name.clone(),
            value,
        });
    }

    fn evolve(&mut self) {
        let Some((kind, old)) = self.dice.pick(&mut self.schemas) else { return };
        let new = schema::evolve(self.dice, old);
        if new != *old {
            old.clone_from(&new);
            self.step.schemas.insert(kind.clone(), new);
        }
    }
}
