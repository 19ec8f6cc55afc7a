//! Validates the addresses in a step's options, faults, moves and removals.

use itertools::Itertools;

use super::block::check_key;
use super::{Checked, ensure, unknown, within};
use crate::scenario::{
    Command, Fault, Move, Operation, Removal, Resource, Role, Scenario, Step, address,
};

impl Scenario {
    /// Checks the syntax of `address`, and returns its block, which some step must declare.
    fn mentioned(&self, address: &str) -> Result<&Resource, String> {
        let hops = address::hops(address);
        ensure(address::spell(hops.iter().copied()) == address, || {
            format!("`{address}` is no address; write it like m[0].a[x]")
        })?;
        for key in hops.into_iter().filter_map(|(_, key)| key) {
            let is_count = key.parse::<u16>().is_ok_and(|index| index.to_string() == key);
            if is_count { Ok(()) } else { check_key(key) }?;
        }
        let names = || self.resources().map(|resource| &resource.name).unique();
        self.block_named(address).ok_or_else(|| unknown("resource", address, names()))
    }

    pub(crate) fn check_mention(&self, address: &str) -> Checked {
        self.mentioned(address).map(drop)
    }

    /// Whether the module instance that contains `address` exists in some step. `m[0].a` needs a
    /// step in which `m` has the key 0, and `m.a` a step in which `m` is not repeated.
    fn is_reachable(&self, address: &str) -> bool {
        let module = address::parent(address);
        let has = |step: &Step| {
            step.instances(&address::declared(module)).iter().any(|one| one == module)
        };
        module.is_empty() || self.steps.iter().any(has)
    }

    pub(crate) fn check_target(&self, step: &Step, target: &str) -> Checked {
        let block = self.mentioned(target)?;
        let is_instance = || step.instances(&block.name).iter().any(|one| one == target);
        let fits = match step.command {
            Command::Import | Command::Taint => block.is_managed() && is_instance(),
            Command::StateMove | Command::ExportImport => false,
            Command::StateRemove | Command::StackMove => {
                (block.is_managed() || block.is_module()) && self.is_reachable(target)
            }
            _ => self.is_reachable(target),
        };
        ensure(fits, || {
            format!("`{target}` is not something that this command can name; remove it")
        })
    }

    pub(crate) fn check_replace(&self, step: &Step, name: &str) -> Checked {
        let block = self.mentioned(name)?;
        ensure(step.command.plans_config(), || {
            "`replace` goes with plan, apply and saved-plan; remove it".into()
        })?;
        ensure(
            block.is_managed() && step.instances(&block.name).iter().any(|one| one == name),
            || format!("it replaces `{name}`; name one instance of a resource of this config"),
        )?;
        let among = |named: &std::collections::BTreeSet<String>| {
            named.iter().any(|outer| address::covers(outer, name))
        };
        ensure((step.targets.is_empty() || among(&step.targets)) && !among(&step.excludes), || {
            "it replaces a resource that is not a target; add it to `targets`".into()
        })
    }

    pub(crate) fn check_fault(&self, step: &Step, fault: &Fault) -> Checked {
        self.check_mention(&fault.resource)?;
        let is_early = fault.operation == Operation::Read || fault.operation.is_preparation();
        let can_fail = fault.operation.is_write() || (is_early && !fault.takes_effect);
        ensure(can_fail && !step.command.edits_state(), || {
            "no provisioner and no state command fails, and only a write takes effect; remove it"
                .into()
        })
    }

    pub(super) fn check_options(&self, step: &Step) -> Checked {
        step.targets
            .iter()
            .chain(&step.excludes)
            .try_for_each(|one| self.check_target(step, one))?;
        step.replace.iter().try_for_each(|name| self.check_replace(step, name))?;
        step.faults
            .iter()
            .try_for_each(|one| within(|| "fault".into(), self.check_fault(step, one)))?;
        ensure(step.targets.is_empty() || step.excludes.is_empty(), || {
            "it has `targets` and `excludes`; keep one".into()
        })?;
        ensure(!step.with_dependents || step.can_reach_dependents(), || {
            "`with_dependents` goes with `targets`, or with `excludes` outside a destroy; remove it"
                .into()
        })?;
        ensure(!step.interrupted || step.command.writes(), || {
            "only an apply or a destroy is interrupted; remove `interrupted`".into()
        })?;
        ensure(!step.killed || step.can_be_killed(), || {
            "`killed` goes with an apply or a destroy that has a fault on a write, and is not `interrupted`; add such a fault, or remove `killed`".into()
        })?;
        let is_bare = step.targets.len() <= 1
            && step.excludes.is_empty()
            && step.refresh
            && !step.with_dependents;
        ensure(!step.command.edits_state() || is_bare, || {
            "a state command takes one target and no options; remove the rest".into()
        })
    }

    /// `others` are the step's other moves.
    pub(crate) fn check_move(&self, step: &Step, one: &Move, others: &[&Move]) -> Checked {
        let (old, new) = (self.mentioned(&one.from)?, self.mentioned(&one.to)?);
        ensure(
            old.role != Role::Data
                && (old.role, &old.kind, old.other_package)
                    == (new.role, &new.kind, new.other_package),
            || "move a resource to one of its type, or a module to a module".into(),
        )?;
        ensure(step.command != Command::StateMove || old.other_type == new.other_type, || {
            "state-move cannot cross types; use a `moved` block".into()
        })?;
        let is_taken = |instance: &String| one.apply(instance).is_some();
        let stays = step.instances(&old.name).iter().any(is_taken)
            || (one.is_whole() && step.resource(&old.name).is_some());
        ensure(!stays, || format!("`{}` is still declared; remove it from the config", one.from))?;
        let nests = |a: &str, b: &str| address::covers(a, b) || address::covers(b, a);
        ensure(old.name == new.name || !nests(&old.name, &new.name), || {
            "it moves a module into or out of itself; move its blocks".into()
        })?;
        let is_chained =
            others.iter().any(|next| next.from == one.to && next.is_whole() && one.is_whole());
        let arrives = step.instances(&new.name).iter().any(|at| one.reversed().apply(at).is_some());
        let home = address::hops(&one.to).into_iter().take(one.depth());
        let has_home = one.depth() == 0 || step.resource(&address::spell(home)).is_some();
        ensure(has_home && (arrives || is_chained), || {
            format!("`{}` is not declared; declare it", one.to)
        })?;
        let clashes = |other: &&Move| {
            let is_link = one.is_whole()
                && other.is_whole()
                && (other.from == one.to) != (other.to == one.from);
            let ends = itertools::iproduct!([&one.from, &one.to], [&other.from, &other.to]);
            let meets =
                |(a, b): (&String, &String)| nests(&address::declared(a), &address::declared(b));
            !is_link && ends.into_iter().any(meets)
        };
        ensure(!others.iter().any(clashes), || {
            "it overlaps another move that it does not continue; keep one".into()
        })?;
        let is_concrete = || {
            let inner = |end: &str| {
                if old.is_module() { address::inside(end, "any") } else { end.to_owned() }
            };
            others.is_empty()
                && self.is_reachable(&inner(&one.from))
                && self.is_reachable(&inner(&one.to))
        };
        ensure(step.command != Command::StateMove || is_concrete(), || {
            "state-move takes one move, with every module's key; correct it".into()
        })
    }

    pub(crate) fn check_removal(&self, step: &Step, name: &str) -> Checked {
        let is_moved = |one: &Move| {
            [&one.from, &one.to]
                .map(|end| address::declared(end))
                .iter()
                .any(|end| address::covers(end, name) || address::covers(name, end))
        };
        let is_inside_another =
            step.removed.keys().any(|outer| outer != name && address::covers(outer, name));
        let block = self.mentioned(name)?;
        let has_home = address::ancestors(name).all(|module| step.resource(module).is_some());
        ensure(
            step.removed.get(name) != Some(&Removal::Disable) || (block.is_managed() && has_home),
            || format!("`{name}` cannot be disabled; name a resource whose module is declared"),
        )?;
        ensure(
            step.removed.get(name) != Some(&Removal::Deprovision) || block.is_managed(),
            || format!("`{name}` can have no provisioner; name a resource"),
        )?;
        let is_gone = step.resource(name).is_none() && !step.moved.iter().any(is_moved);
        ensure(
            block.name == name
                && (block.is_managed() || block.is_module())
                && is_gone
                && !is_inside_another,
            || {
                format!(
                    "`{name}` cannot be removed; name, without keys, a resource or a module that is neither declared nor moved"
                )
            },
        )
    }

    pub(super) fn check_refactoring(&self, step: &Step) -> Checked {
        for (at, one) in step.moved.iter().enumerate() {
            let others = step.moved[..at].iter().chain(&step.moved[at + 1..]).collect_vec();
            within(|| format!("the move of `{}`", one.from), self.check_move(step, one, &others))?;
        }
        step.removed.keys().try_for_each(|name| self.check_removal(step, name))
    }
}
