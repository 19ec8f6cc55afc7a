//! Rewrites of a history that must not change its outcome. The `equivalence` oracle runs them.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Feature, Move, Resource, Role, Scenario, Step, address};

const WRAPPER: &str = "wrapper";
const SUFFIX: &str = "_renamed";

/// A change to a history that changes nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Rewrite {
    /// Everything is inside one more module.
    #[strum(to_string = "wrapped in a module")]
    Wrapped,
    /// From the second step on, everything at the root has another name, and is moved there.
    #[strum(to_string = "renamed with moves")]
    Renamed,
    /// Blocks are declared in another order.
    #[strum(to_string = "reordered")]
    Reordered,
    /// What a block refers to is in its `depends_on` as well.
    #[strum(to_string = "with redundant dependencies")]
    Redundant,
    /// The last apply is done for one target first.
    #[strum(to_string = "applied in parts")]
    InParts,
}

impl Rewrite {
    /// Maps a name or an id from the rewritten history back to its form in the original.
    pub(crate) fn undo(self, text: &str) -> String {
        match self {
            Self::Wrapped => text.replace(&format!("{WRAPPER}."), ""),
            Self::Renamed => text.replace(SUFFIX, ""),
            _ => text.to_owned(),
        }
    }
}

impl Scenario {
    /// The scenario with its `rewrite` applied. `None` if the result is invalid or unchanged.
    pub(crate) fn rewritten(&self) -> Option<Self> {
        let rewrite = self.rewrite?;
        let mut twin = Self::new(self.schemas.clone(), self.steps.clone());
        match rewrite {
            Rewrite::Wrapped => twin.steps.iter_mut().for_each(wrap),
            Rewrite::Renamed => twin.rename_after_first_step()?,
            Rewrite::Reordered => twin.steps.iter_mut().for_each(reorder),
            Rewrite::Redundant => {
                twin.resources_mut().filter(|one| one.is_managed()).for_each(repeat_dependencies)
            }
            Rewrite::InParts => twin.split_last_apply()?,
        }
        (twin.steps != self.steps && twin.validate().is_ok()).then_some(twin)
    }

    fn rename_after_first_step(&mut self) -> Option<()> {
        // These features also affect addresses, and would interfere with the renaming.
        let rivals = [
            Feature::Move,
            Feature::Forget,
            Feature::Removed,
            Feature::RemovedProvisioner,
            Feature::Disabled,
            Feature::Import,
            Feature::Resize,
            Feature::AddResource,
        ];
        let is_plain = self.steps.iter().all(|step| step.is_whole() && !step.command.edits_state());
        // A data source's result depends on its address, and `moved` cannot carry that over.
        let is_data = |name: &str| self.block_named(name).is_some_and(|one| one.role == Role::Data);
        let reads_data =
            self.resources().flat_map(Resource::references).any(|to| is_data(&to.resource));
        (is_plain && !reads_data && self.features().is_disjoint(&rivals.into())).then_some(())?;
        let renamed = |address: &str| {
            let end = address.find(['.', '[']).unwrap_or(address.len());
            format!("{}{SUFFIX}{}", &address[..end], &address[end..])
        };
        for step in self.steps.iter_mut().skip(1) {
            let roots = step
                .resources
                .iter()
                .filter(|one| one.role != Role::Data && !one.name.contains('.'));
            let moved = roots.map(|one| Move::new(&one.name, &renamed(&one.name))).collect();
            let drift = step.drift.clone();
            step.rename(&renamed);
            step.moved = moved;
            // State holds the old name until the moves are applied, so drift targets both names.
            step.drift = drift.into_iter().interleave(std::mem::take(&mut step.drift)).collect();
        }
        Some(())
    }

    fn split_last_apply(&mut self) -> Option<()> {
        let last = self
            .steps
            .pop()
            .filter(|last| last.command.applies() && last.is_whole() && last.replace.is_empty())?;
        let managed = last.resources.iter().filter(|one| one.is_managed()).collect_vec();
        let target =
            managed.get(managed.len().checked_sub(1)? / 2)?.name.split('.').next()?.to_owned();
        let rest =
            Step { refresh: last.refresh, before_upgrade: last.before_upgrade, ..last.config() };
        self.steps.extend([Step { targets: [target].into(), ..last }, rest]);
        Some(())
    }
}

fn wrap(step: &mut Step) {
    step.rename(&|name| address::inside(WRAPPER, name));
    step.resources.insert(0, Resource::module(WRAPPER));
}

/// Reverses the order of the root blocks, as far as their dependencies allow.
fn reorder(step: &mut Step) {
    let root = |name: &str| name.split('.').next().unwrap_or_default().to_owned();
    let mut waiting = std::mem::take(&mut step.resources);
    while !waiting.is_empty() {
        let roots: BTreeSet<String> = waiting.iter().map(|one| root(&one.name)).collect();
        let waits = |one: &Resource| {
            let mut needed =
                one.dependencies().into_iter().chain(one.deleted_with.as_deref()).map(root);
            needed.any(|other| other != root(&one.name) && roots.contains(&other))
        };
        let is_ready =
            |name: &String| !waiting.iter().any(|one| root(&one.name) == *name && waits(one));
        let next = waiting
            .iter()
            .map(|one| root(&one.name))
            .rfind(is_ready)
            .unwrap_or_else(|| root(&waiting[0].name));
        step.resources.extend(waiting.extract_if(.., |one| root(&one.name) == next));
    }
}

fn repeat_dependencies(resource: &mut Resource) {
    let is_sibling = |name: &&str| address::parent(name) == address::parent(&resource.name);
    resource.depends_on =
        resource.dependencies().into_iter().filter(is_sibling).map(str::to_owned).collect();
}
