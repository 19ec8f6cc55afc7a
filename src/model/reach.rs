//! What a command with targets or exclusions acts on.

use std::collections::BTreeSet;

use super::{Expected, Situation};
use crate::scenario::{Resource, address};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    In,
    Out,
    /// It is related to a target or an exclusion, and engines differ in whether that includes it.
    Unsure,
}

impl<'a> Situation<'a> {
    fn named(&self) -> impl Iterator<Item = &'a String> + Clone + use<'a> {
        self.step().targets.iter().chain(&self.step().excludes)
    }

    /// The blocks, of any step, that the targets or exclusions name in whole or in part. To
    /// exclude the protected ones is to name those.
    fn named_blocks(&self) -> impl Iterator<Item = &'a Resource> + use<'a> {
        let named: Vec<String> = self.named().map(|one| address::declared(one)).collect();
        let names_protected = self.step().flags.exclude_protected;
        self.scenario.resources().filter(move |block| {
            named.iter().any(|outer| address::covers(outer, &block.name))
                || (names_protected && block.protect)
        })
    }

    /// The blocks connected to a target or an exclusion by any chain of dependencies or moves, in
    /// either direction, in any config so far.
    pub(super) fn connected_blocks(&self) -> BTreeSet<String> {
        let mut found: BTreeSet<String> =
            self.named_blocks().map(|block| block.name.clone()).collect();
        let mut size = 0;
        while size < found.len() {
            size = found.len();
            for (step, layout) in self.scenario.steps.iter().zip(&self.layouts[..=self.index]) {
                for block in &step.resources {
                    let mut tied = self.lineage(&block.name);
                    tied.extend(
                        layout.block_needs(&block.name).iter().chain(&block.deleted_with).cloned(),
                    );
                    if !tied.is_disjoint(&found) {
                        found.extend(tied);
                    }
                }
            }
        }
        found
    }

    pub(super) fn reach(&self) -> impl Fn(&str) -> Reach + use<'a> {
        let (this, step, layout) = (*self, self.step(), self.layout());
        let near = self.connected_blocks();
        move |address| {
            if step.is_whole() || step.command.edits_state() {
                return Reach::In;
            }
            let (named, others) = if step.excludes.is_empty() {
                (Reach::In, Reach::Out)
            } else {
                (Reach::Out, Reach::In)
            };
            let name = address::declared(address);
            if step.flags.exclude_protected {
                return if near.contains(&name) { Reach::Unsure } else { Reach::In };
            }
            let follows = this.traits.targets_dependencies || step.with_dependents;
            // In Terraform, the target `m.a` does not necessarily cover `m[0].a`.
            let skips_a_key = |outer: &&String| {
                let mut way =
                    address::hops(address::parent(outer)).into_iter().zip(address::hops(address));
                this.traits.targets_dependencies
                    && way.any(|(ours, theirs)| ours.1.is_none() && theirs.1.is_some())
            };
            let covering = || this.named().filter(|outer| address::covers(outer, address));
            let is_excluded = |needed: &String| {
                step.excludes
                    .iter()
                    .any(|one| one == needed || *one == address::with_key(needed, None))
            };
            match () {
                () if this.traits.reads_config(step) && this.may_have_other_parent(address) => {
                    Reach::Unsure
                }
                () if covering().any(|outer| !skips_a_key(&outer)) => named,
                () if covering().next().is_some() => Reach::Unsure,
                () if !follows || !near.contains(&name) => others,
                () if !step.command.plans_config() || layout.instance(address).is_none() => {
                    Reach::Unsure
                }
                () if layout.needs(address).iter().any(is_excluded) => Reach::Out,
                () if step.with_dependents => Reach::Unsure,
                () => this
                    .reach_by_dependency(&name)
                    .map_or(Reach::Unsure, |is_tied| if is_tied { named } else { others }),
            }
        }
    }

    /// Whether state records that an excluded resource depends on this one, even transitively.
    pub(super) fn is_needed_by_excluded(&self, expected: &Expected) -> bool {
        let excludes = &self.step().excludes;
        if self.traits.depends_by_block || excludes.is_empty() {
            return false;
        }
        let stored = self
            .state
            .0
            .iter()
            .map(|one| (&*one.name, one.needs.iter().map(String::as_str).collect()));
        let read = self.unlisted_so_far().map(|one| (&*one.name, one.dependencies()));
        let entries: Vec<(&str, BTreeSet<&str>)> = stored.chain(read).collect();
        let is_excluded =
            |name| excludes.iter().any(|outer| address::covers(outer, &self.destination(name)));
        let mut held = BTreeSet::new();
        while let Some((_, needs)) = entries.iter().find(|(name, needs)| {
            !needs.is_subset(&held) && (held.contains(name) || is_excluded(name))
        }) {
            held.extend(needs);
        }
        expected.instance.as_ref().is_some_and(|old| held.contains(&*old.name))
    }

    /// Whether a declared block is targeted because a target depends on it, or excluded because it
    /// depends on something excluded. `None` where engines differ.
    fn reach_by_dependency(&self, name: &str) -> Option<bool> {
        let (step, layout) = (self.step(), self.layout());
        let is_tied = |block: &&Resource| match step.excludes.is_empty() {
            true => layout.block_needs(&block.name).contains(name),
            false => layout.block_needs(name).contains(&block.name),
        };
        // To depend on a module is to depend on what is being removed from it, while state has that.
        let is_removed_from_needed_module = |block: &Resource| {
            step.resource(&block.name).is_none()
                && address::ancestors(&block.name).any(|one| layout.block_needs(name).contains(one))
        };
        if !step.excludes.is_empty() && self.named_blocks().any(is_removed_from_needed_module) {
            return None;
        }
        let tied: Vec<&Resource> = self.named_blocks().filter(is_tied).collect();
        let is_partly_named = self.named_blocks().any(|block| block.name == name);
        let is_partial = step.excludes.iter().any(|one| one.contains('['));
        let is_clear =
            tied.iter().any(|block| !block.is_module()) && !is_partly_named && !is_partial;
        (tied.is_empty() || is_clear).then_some(!tied.is_empty())
    }
}
