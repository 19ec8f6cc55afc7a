//! Where moves take the objects in state, and which names a block has had during a history.

use std::collections::BTreeSet;

use super::Situation;
use crate::scenario::{Command, Layout, Move, Resource, address};

impl<'a> Situation<'a> {
    fn moves(&self) -> bool {
        self.traits.reads_config(self.step()) || self.step().command == Command::StateMove
    }

    /// The address that the step gives to what state holds at `old`.
    pub(crate) fn destination(&self, old: &str) -> String {
        let new = self.step().destination(old);
        // A destroy refreshes in a plan of its own, so an implied move can follow an explicit one.
        let plans_twice = self.step().command.destroys() && self.step().refresh;
        match () {
            () if !self.moves() => old.to_owned(),
            // A Pulumi alias belongs to a resource, so it applies only if the program
            // declares that.
            () if !self.traits.plans_every_command && self.layout().instance(&new).is_none() => {
                old.to_owned()
            }
            () if (new == old || plans_twice)
                && self.traits.plans_every_command
                && self.step().command != Command::StateMove =>
            {
                self.implied(&new)
            }
            () => new,
        }
    }

    /// Terraform's implied moves: adding `count` moves `a` to `a[0]`, and removing it moves `a[0]`
    /// back. An explicit move of that block, in the same module instance, turns this off.
    fn implied(&self, old: &str) -> String {
        let (step, mut hops) = (self.step(), address::hops(old));
        let moves_modules = if step.before_upgrade {
            self.traits.implied_module_moves_before
        } else {
            self.traits.implies_module_moves
        };
        for at in 0..hops.len() {
            let name = address::declared(&address::spell(hops[..=at].iter().copied()));
            let speaks = |one: &Move| {
                let is_here = |end: &&String| {
                    let way =
                        address::hops(address::parent(end)).into_iter().zip(address::hops(old));
                    address::declared(end) == name
                        && way.skip(one.depth()).all(|(its, own)| its == own)
                };
                [&one.from, &one.to].iter().any(is_here)
            };
            let disabled = step.disabled().any(|one| one == name).then(Resource::default);
            let Some(block) = self
                .layout()
                .block(step, &name)
                .or(disabled.as_ref())
                .filter(|_| !step.moved.iter().any(speaks))
            else {
                continue;
            };
            let key = match hops[at].1 {
                _ if block.is_module() && !moves_modules => continue,
                None if block.repeat.is_some() && step.is_counted(&name) => Some("0"),
                Some("0") if block.repeat.is_none() => None,
                _ => continue,
            };
            hops[at].1 = key;
        }
        address::spell(hops)
    }

    /// Whether state already has an object at a move's destination, so that the move
    /// cannot be made.
    pub(super) fn has_blocked_move(&self) -> bool {
        let holds =
            |one: &Move| self.state.0.iter().any(|instance| one.apply(&instance.name).is_some());
        self.moves() && self.step().moved.iter().any(|one| holds(one) && holds(&one.reversed()))
    }

    /// Whether `state mv` names what is both a resource with keys and an instance without one.
    /// Terraform then moves only that instance.
    pub(super) fn has_ambiguous_move(&self) -> bool {
        let names = || self.state.0.iter().map(|held| &held.name);
        let is_ambiguous = |Move { from, .. }: &Move| {
            names().any(|name| name == from)
                && names().any(|name| name != from && address::with_key(name, None) == *from)
        };
        self.step().command == Command::StateMove && self.step().moved.iter().any(is_ambiguous)
    }

    /// Every block name that the moves so far connect to the block at `address`.
    pub(super) fn lineage(&self, address: &str) -> BTreeSet<String> {
        let mut names = BTreeSet::from([address::declared(address)]);
        let moves = || self.scenario.steps[..=self.index].iter().flat_map(|step| &step.moved);
        for one in moves().chain(moves().rev()) {
            let bare = Move::new(&address::declared(&one.from), &address::declared(&one.to));
            let linked =
                names.iter().flat_map(|name| [bare.apply(name), bare.reversed().apply(name)]);
            names.extend(linked.flatten().collect::<Vec<_>>());
        }
        names
    }

    /// Whether state may have an instance under another Pulumi parent than the config gives it.
    pub(super) fn may_have_other_parent(&self, address: &str) -> bool {
        let Some(own) = self.layout().instance(address) else { return false };
        let way = [own].into_iter().chain(self.layout().parents(own));
        let has_changed = |one: &Resource| {
            let mut versions =
                self.layouts[..self.index].iter().filter_map(|layout| layout.instance(&one.name));
            versions.any(|old| old.parent != one.parent)
        };
        let held = self.state.current(address).and_then(|held| held.parent.as_deref());
        held.is_some_and(|parent| parent != own.parent_or_module())
            || way.into_iter().any(has_changed)
    }

    /// The instances, in the configs so far, that may have had the object of `resource`.
    pub(super) fn versions(&self, resource: &Resource) -> Vec<(&'a Layout, &'a Resource)> {
        let lineage = self.lineage(&resource.name);
        let each = self.layouts[..=self.index].iter().flat_map(|layout| {
            let same = layout.instance(&resource.name).filter(|_| lineage.len() == 1);
            let others = same.is_none().then(|| layout.managed()).into_iter().flatten();
            let same_oracle =
                others.filter(|other| lineage.contains(&address::declared(&other.name)));
            same.into_iter().chain(same_oracle).map(|version| (layout, version)).collect::<Vec<_>>()
        });
        each.collect()
    }
}
