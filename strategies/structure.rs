//! Edits to the outline of a config: its blocks, its modules, its instances and their addresses.

use itertools::Itertools;

use super::Dice;
use super::history::History;
use super::lifecycle::Lifecycle;
use super::value::Values;
use crate::scenario::{
    CROWD, Command, Feature, ImportForm, Move, Removal, Repeat, Resource, Role, Scope, address,
};

/// Every module uses the same few names, so that names recur at several levels.
const RESOURCES: &[&str] = &["a", "b", "c", "d", "e"];
const DATA_SOURCES: &[&str] = &["p", "q", "r"];
const MODULES: &[&str] = &["m", "n"];
const PROVIDERS: &[&str] = &["g", "h"];
const KEYS: &[&str] = &["x", "y", "z"];
const AWKWARD_KEYS: &[&str] = &["a.b", "two words", "é/x"];

pub(super) fn import_form(dice: &mut Dice<'_>) -> ImportForm {
    use Feature::{ImportByIdentity, ImportComputedId, ImportForEach, ImportInstances};
    let forms = [
        (2, ImportInstances),
        (3, ImportForEach),
        (1, ImportComputedId),
        (1, ImportByIdentity),
        (2, Feature::ImportNickname),
    ];
    match dice.sometimes(&forms, 60) {
        Some(ImportInstances) if dice.percent(30) => ImportForm::Last,
        Some(ImportInstances) => ImportForm::Each,
        Some(ImportForEach) => ImportForm::ForEach,
        Some(ImportComputedId) => ImportForm::ComputedId,
        Some(Feature::ImportNickname) => ImportForm::Nickname,
        Some(_) => ImportForm::Identity,
        None => ImportForm::First,
    }
}

impl History<'_, '_> {
    /// The position just past a module's last block.
    fn end_of(&self, module: &str) -> usize {
        self.step
            .resources
            .iter()
            .rposition(|one| address::covers(module, &one.name))
            .map_or(0, |last| last + 1)
    }

    fn free_name(&self, module: &str, stock: &[&str]) -> Option<String> {
        let is_left =
            |name: &String| self.step.moved.iter().any(|one| address::declared(&one.from) == *name);
        stock
            .iter()
            .map(|name| address::inside(module, name))
            .find(|name| self.step.resource(name).is_none() && !is_left(name))
    }

    /// Adds a block, perhaps in a new module.
    pub(super) fn add(&mut self) {
        let modules =
            self.step.resources.iter().filter(|one| one.is_module()).map(|one| one.name.clone());
        let mut home =
            self.dice.pick(modules).filter(|_| self.dice.percent(50)).unwrap_or_default();
        let nesting = if home.is_empty() { Feature::Module } else { Feature::NestedModule };
        while address::hops(&home).len() < 2
            && self.dice.uses(nesting, 25)
            && (home.is_empty() || self.dice.has(Feature::NestedModule))
        {
            let Some(name) = self.free_name(&home, MODULES) else { break };
            self.insert(Resource::module(&name));
            home = name;
            if self.dice.percent(12) {
                return;
            }
        }
        let other_package = self.dice.uses(Feature::SecondPackage, 20);
        if self.dice.uses(Feature::ExplicitProvider, 35)
            && let Some(name) = self.free_name(&home, PROVIDERS)
        {
            self.insert(Resource {
                role: Role::Provider,
                other_package,
                ..Resource::new(&name, "")
            });
        }
        let role = if self.dice.uses(Feature::DataSource, 22) { Role::Data } else { Role::Managed };
        let Some(name) =
            self.free_name(&home, if role == Role::Data { DATA_SOURCES } else { RESOURCES })
        else {
            return;
        };
        let former = self.scenario.kind_of(&name).map(str::to_owned);
        let import =
            former.is_none() && role == Role::Managed && self.dice.uses(Feature::Import, 14);
        let Some(kind) = former.or_else(|| self.dice.pick(self.schemas.keys().cloned())) else {
            return;
        };
        let import_form = if import { import_form(self.dice) } else { ImportForm::First };
        self.insert(Resource {
            role,
            import,
            import_form,
            other_package,
            ..Resource::new(&name, &kind)
        });
    }

    /// Puts a block last in its module, and fills it in.
    fn insert(&mut self, mut resource: Resource) {
        let position = self.end_of(address::parent(&resource.name));
        self.step.resources.insert(position, resource.clone());
        let chance = if resource.is_module() { 45 } else { 32 };
        resource.repeat = self
            .dice
            .sometimes(&[(1, Feature::Count), (1, Feature::ForEach)], chance)
            .and_then(|_| self.repeat(position));
        self.step.resources[position].repeat.clone_from(&resource.repeat);
        let scope = Scope::of(&self.step, position, &self.schemas);
        let block = self.block(&resource);
        let is_literal = resource.import && !self.dice.has(Feature::ImportBlock);
        let mut values = Values::at(self.dice, if is_literal { Scope::literal() } else { scope });
        resource.values = values.body(&block.fields().cloned().unwrap_or_default());
        // A block with dozens of instances costs as much as a pack, so it gets more
        // lifecycle settings.
        let is_crowd = self.step.keys(&resource.name).is_some_and(|keys| keys.len() >= CROWD);
        Lifecycle { block, scope }.generate(self.dice, &mut resource, if is_crowd { 3 } else { 1 });
        self.step.resources[position] = resource.fit_for_role();
    }

    fn repeat(&mut self, position: usize) -> Option<Repeat> {
        let block = &self.step.resources[position];
        let scope = Scope::of(&self.step, position, &self.schemas);
        if block.role == Role::Provider
            || (block.is_module() && !self.dice.has(Feature::RepeatedModule))
        {
            return None;
        }
        let is_crowd =
            |one: &Resource| self.step.keys(&one.name).is_some_and(|keys| keys.len() >= CROWD);
        let models = scope.earlier.iter().filter(|one| one.repeat.is_some() && !is_crowd(one));
        if let Some(model) = self.dice.pick(models).filter(|_| self.dice.percent(55)) {
            let like = Repeat::Like(model.name.clone());
            let follows = self.dice.uses(Feature::Chained, 50) && scope.check_repeat(&like).is_ok();
            return if follows { Some(like) } else { model.repeat.clone() };
        }
        let has_room = !block.is_module()
            && !block.name.contains('.')
            && !self.step.resources.iter().any(is_crowd);
        // Only a narrow scenario raises this chance, since a pack full of large counts takes minutes. Data
        // sources are cheap, so they get large counts more often.
        let usual = if block.is_managed() { 5 } else { 30 };
        let chance = if self.dice.focus.contains(&Feature::Crowd) {
            self.dice.least_focus.max(usual)
        } else {
            usual
        };
        if has_room
            && self.dice.has(Feature::Count)
            && self.dice.has(Feature::Crowd)
            && self.dice.percent(chance)
        {
            return Some(Repeat::Count(2 * CROWD + self.dice.below(4 * CROWD)));
        }
        let size = if self.dice.uses(Feature::NoInstances, 18) {
            0
        } else {
            self.dice.count(&[0, 5, 5, 1])
        };
        if self.dice.feature(&[(1, Feature::Count), (1, Feature::ForEach)])? == Feature::Count {
            return Some(Repeat::Count(size));
        }
        let pool = if self.dice.uses(Feature::AwkwardText, 10) { AWKWARD_KEYS } else { KEYS };
        Some(Repeat::ForEach(
            (0..size).filter_map(|_| self.dice.pick(pool)).map(|key| (*key).to_owned()).collect(),
        ))
    }

    /// Changes a block's `count` or `for_each`. Blocks that had the same one usually change with
    /// it, as if they shared a variable.
    pub(super) fn resize(&mut self) {
        let likely = |(at, one): (usize, &Resource)| (if one.repeat.is_some() { 6 } else { 1 }, at);
        let Some(position) = self.dice.weighted(self.step.resources.iter().enumerate().map(likely))
        else {
            return;
        };
        let old = self.step.resources[position].repeat.take();
        let new = (0..2).map(|_| self.repeat(position)).find(|new| *new != old).flatten();
        let new = new.filter(|_| old.is_none() || self.dice.percent(85));
        // A large count is not shared, since nested ones would make thousands of instances.
        let is_crowd = matches!(new, Some(Repeat::Count(count)) if count >= CROWD);
        let follows = old.is_some() && self.dice.percent(70) && !is_crowd;
        for (at, other) in self.step.resources.iter_mut().enumerate() {
            if at == position || (follows && other.repeat == old) {
                other.repeat.clone_from(&new);
            }
        }
    }

    /// Removes a block. Its dependents are either removed too, or lose the dependency.
    pub(super) fn remove(&mut self, resource: &Resource) {
        let (mut gone, cascades) = (vec![resource.clone()], self.dice.percent(45));
        for other in self.step.resources.iter().filter(|_| cascades) {
            if gone.iter().any(|one| other.dependencies().contains(one.name.as_str())) {
                gone.push(other.clone());
            }
        }
        for one in gone {
            self.step.resources.retain(|other| !address::covers(&one.name, &other.name));
            let ways = [
                (3, Feature::Forget),
                (1, Feature::Removed),
                (3, Feature::Disabled),
                (1, Feature::RemovedProvisioner),
            ];
            let how = self.dice.sometimes(&ways, 40).map(|feature| match feature {
                Feature::Forget => Removal::Forget,
                Feature::Disabled => Removal::Disable,
                Feature::RemovedProvisioner => Removal::Deprovision,
                _ => Removal::Destroy,
            });
            self.step.removed.extend(how.map(|how| (one.name, how)));
        }
    }

    /// Brings a block, with all that is in it, to the front of its module.
    pub(super) fn reorder(&mut self, position: usize) {
        let name = self.step.resources[position].name.clone();
        let start = self
            .step
            .resources
            .iter()
            .position(|one| one.name == address::parent(&name))
            .map_or(0, |module| module + 1);
        let end = self.end_of(&name);
        self.step.resources[start..end].rotate_right(end - position);
    }

    /// Gives a block or one of its instances another address, and says so with a move.
    pub(super) fn refactor(&mut self, position: usize) {
        let block = self.step.resources[position].clone();
        let is_allowed =
            block.role != Role::Data && (!block.is_module() || self.dice.has(Feature::MoveModule));
        if !is_allowed || !self.exists(&block) {
            return;
        }
        let (before, home) = (self.step.instances(&block.name), address::parent(&block.name));
        let fresh = |name: &str| format!("{name}{}", self.scenario.steps.len() + 1);
        let leaf = fresh(address::leaf(&block.name));
        let wrapper = address::inside(home, &fresh("w"));
        let nesting = if home.is_empty() && !block.is_module() {
            Feature::Module
        } else {
            Feature::NestedModule
        };
        let ways = [
            (4, Feature::Move),
            (3, Feature::MoveInstance),
            (2, nesting),
            (if home.is_empty() { 0 } else { 2 }, Feature::Reorder),
        ];
        let way = self.dice.feature(&ways);
        let name = match way {
            Some(Feature::MoveInstance) if self.dice.percent(70) => block.name.clone(),
            Some(Feature::Module | Feature::NestedModule) => {
                address::inside(&wrapper, address::leaf(&block.name))
            }
            Some(Feature::Reorder) => address::inside(address::parent(home), &leaf),
            _ => address::inside(home, &leaf),
        };
        let is_known =
            |name: &str| self.scenario.block_named(name).or(self.step.resource(name)).is_some();
        if name != block.name && (is_known(&name) || is_known(&wrapper)) {
            return;
        }
        self.rename(position, &name);
        let may_cross =
            block.is_managed() && name != block.name && self.step.command != Command::StateMove;
        if let Some(moved) = self.step.resource_mut(&name).filter(|_| may_cross) {
            moved.other_type ^= self.dice.uses(Feature::MoveAcrossTypes, 40);
        }
        let one = if way == Some(Feature::MoveInstance) {
            self.step.resources[position].repeat =
                self.repeat(position).filter(|_| block.repeat.is_none() || self.dice.percent(70));
            let after = self.step.instances(&name);
            let from = self.dice.pick(before.iter().filter(|old| !after.contains(old)));
            from.zip(self.dice.pick(after.iter().filter(|new| !before.contains(new))))
                .map(|(from, to)| Move::new(from, to))
        } else if way == Some(Feature::Reorder) || self.step.command == Command::StateMove {
            let ends = before.first().cloned().zip(self.step.instances(&name).first().cloned());
            ends.map(|(from, to)| {
                Move::new(&address::with_key(&from, None), &address::with_key(&to, None))
            })
        } else {
            Some(Move::new(&block.name, &name))
        };
        self.step.moved.extend(one);
    }

    /// Renames a block and the references to it. Drift, moves and removals keep the old name, since
    /// they refer to state.
    fn rename(&mut self, position: usize, new: &str) {
        let (old, kept) = (self.step.resources[position].name.clone(), self.step.clone());
        let (home, new_home) = (address::parent(&old), address::parent(new));
        if new_home.len() < home.len() {
            let module =
                self.step.resources.iter().position(|one| one.name == home).unwrap_or_default();
            let end = self.end_of(&old);
            self.step.resources[module..end].rotate_right(end - position);
        } else if new_home != home {
            self.step.resources.insert(position, Resource::module(new_home));
        }
        let renamed =
            |name: &str| Move::new(&old, new).apply(name).unwrap_or_else(|| name.to_owned());
        self.step.rename(&renamed);
        (self.step.drift, self.step.moved, self.step.removed) =
            (kept.drift, kept.moved, kept.removed);
        self.step
            .resources
            .iter_mut()
            .filter(|one| address::covers(new, &one.name))
            .for_each(|one| one.import = false);
    }

    /// Picks the argument of a state command. Each such command needs an engine call of its own, so
    /// most scenarios of a pack skip the step.
    pub(super) fn edit_state(&mut self) {
        self.step.moved.retain(|_| self.step.command != Command::StateMove);
        if self.step.resources.is_empty() || !self.dice.percent(40) {
            return;
        }
        let position = self.dice.below(self.step.resources.len());
        let known = self.step.resources.clone();
        match self.step.command {
            Command::StateMove => self.refactor(position),
            Command::ExportImport => {}
            Command::Import => {
                self.add();
                let new =
                    self.step.resources.iter_mut().filter(|one| {
                        one.is_managed() && known.iter().all(|old| old.name != one.name)
                    });
                let names = new.map(|one| (one.name.clone(), one.import = false).0).collect_vec();
                self.step.targets.extend(
                    self.dice.pick(names.iter().flat_map(|name| self.step.instances(name))),
                );
            }
            command => {
                let instance = self.dice.pick(self.step.instances(&known[position].name));
                let is_whole = command == Command::StateRemove && self.dice.percent(40);
                self.step.targets.extend(
                    instance.map(|one| if is_whole { address::with_key(&one, None) } else { one }),
                );
            }
        }
    }
}
