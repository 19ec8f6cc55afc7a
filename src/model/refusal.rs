//! When an engine may refuse a valid step, and when it must.

use super::{Expected, Forecast, Situation};
use crate::cloud::{ASKED_FAILURE, INJECTED, NO_SUCH_OBJECT};
use crate::scenario::{
    Command, Declared, Extent, FORBIDDEN, Feature, Path, Reference, Resource, Role, Type, Value,
    address,
};
use crate::trace::{Action, INTERRUPTED, Instance};
use crate::waiver::Waiver;

/// A ground for refusing a step, and phrases of which the engine's error must have one.
pub(crate) type Refusal = (Waiver, &'static [&'static str]);

fn may_delete(expected: &Expected) -> bool {
    expected.allows(Action::Delete) || expected.allows(Action::Replace) || !expected.certain
}

impl Situation<'_> {
    fn block(&self, address: &str) -> Option<&Resource> {
        self.layout().block(self.step(), address)
    }

    /// What earlier steps may have left in state that a trace does not list: data sources, and in
    /// Pulumi providers and the components that depend on something.
    pub(super) fn unlisted_so_far(&self) -> impl Iterator<Item = &Resource> {
        let instances = self.layouts[..self.index].iter().flat_map(|layout| &layout.instances);
        instances.filter(|one| match one.role {
            Role::Managed => false,
            Role::Module => {
                !self.traits.depends_by_block
                    && (!one.dependencies().is_empty() || one.has_heritable_setting())
            }
            _ => true,
        })
    }

    /// Whether state may hold one of those that depends on the instance.
    pub(super) fn is_needed_by_unlisted(&self, name: &str) -> bool {
        let lineage = self.lineage(name);
        self.unlisted_so_far().any(|one| {
            let mut needed = one.dependencies().into_iter().chain(one.deleted_with.as_deref());
            needed.any(|other| {
                other == name || (lineage.len() > 1 && lineage.contains(&address::declared(other)))
            })
        })
    }

    fn failing_conditions(&self) -> impl Iterator<Item = &Resource> {
        self.layout().instances.iter().filter(|one| one.precondition.as_str() == Some(FORBIDDEN))
    }

    pub(super) fn refusals(&self, forecast: &Forecast) -> Vec<Refusal> {
        let (step, all) = (self.step(), || forecast.resources.iter());
        let is_protected = |(name, expected): (&String, &Expected)| {
            let stored = expected.instance.as_ref().is_some_and(|instance| instance.protect);
            (stored
                || self.layout().instance(name).or(self.block(name)).is_some_and(|own| own.protect))
                && may_delete(expected)
        };
        let is_guarded = |name: &str| self.block(name).is_some_and(|block| block.prevent_destroy);
        let deposed = || self.state.0.iter().filter(|instance| instance.deposed);
        // Without a refresh, the engine may update an object that is no longer there.
        let vanished = |expected: &Expected| {
            let gone = |instance: &Instance| !self.world.contains_key(&instance.id);
            let may_update = expected.action == Action::Replace && !expected.config.is_known();
            let stale = !expected.prior.is_null() && expected.instance.as_ref().is_some_and(gone);
            stale
                && (may_update
                    || expected.allows(Action::Update)
                    || !expected.certain
                    || expected.marks_may_change)
        };
        let is_not_created = |name: &String| {
            // What a module no longer declares is named by a pattern, which need match nothing.
            let is_named = |one: &&Instance| {
                let is_leftover = one.name != *name
                    && step.command.plans_config()
                    && step.refreshes()
                    && self.layout().instance(&one.name).is_none();
                address::covers(name, &one.name) && !is_leftover
            };
            let held = || self.state.0.iter().filter(is_named);
            let declared =
                || self.layout().managed().filter(|one| address::covers(name, &one.name));
            held().next().is_none()
                || held().count() != declared().count()
                || held().any(|one| step.refresh && !self.world.contains_key(&one.id))
                || declared().any(|one| self.state.current(&one.name).is_none())
        };
        let named = || step.replace.iter().chain(&step.targets).chain(&step.excludes);

        let mut addresses = self
            .state
            .0
            .iter()
            .map(|instance| &instance.name)
            .chain(self.unlisted_so_far().map(|one| &one.name));
        let is_moving = !step.is_whole() && addresses.any(|old| self.destination(old) != *old);

        // The old inputs may lack a parent of an ignored path even if the new inputs have it.
        let ignores_inside = |one: &Resource| {
            let prior = Resource {
                values: forecast
                    .resources
                    .get(&one.name)
                    .map(|e| e.prior.clone())
                    .unwrap_or_default(),
                ..Resource::default()
            };
            let olds = self
                .versions(one)
                .into_iter()
                .map(|(_, old)| old)
                .chain(Some(&prior).filter(|prior| !prior.values.is_null()));
            itertools::iproduct!(olds, &one.ignore_changes)
                .any(|(old, path)| !old.has_way_to(path) || path.has_wildcard())
        };
        let keeps_conflict = |one: &Resource| {
            forecast.resources.get(&one.name).is_some_and(|Expected { block, kept, .. }| {
                let given = block.fields().into_iter().flatten().filter(|(name, own)| {
                    own.is(Declared::ConflictsWith) && !kept.field(name).is_null()
                });
                !one.ignore_changes.is_empty() && given.count() > 1
            })
        };
        let imports_nothing = |one: &Resource| {
            let imports = (one.import && !step.command.destroys())
                || (step.command == Command::Import && step.targets.contains(&one.name));
            imports && !self.world.contains_key(&crate::cloud::imported_id(&one.name))
        };
        let grounds: [(bool, Refusal); _] = [
            (
                !step.flags.exclude_protected
                    && (all().any(is_protected)
                        || deposed().any(|instance| instance.protect)
                        || self
                            .unlisted_so_far()
                            .chain(&self.layout().instances)
                            .any(|one| one.protect && !one.is_managed())),
                (Waiver::Protect, &["protect"]),
            ),
            (
                all().any(|(name, e)| is_guarded(name) && may_delete(e))
                    || deposed().any(|one| is_guarded(&one.name)),
                (Waiver::PreventDestroy, &["cannot be destroyed"]),
            ),
            (
                step.command.applies() && forecast.resources.values().any(vanished),
                (Waiver::UpdateOfDeleted, &[NO_SUCH_OBJECT]),
            ),
            (!step.faults.is_empty(), (Waiver::InjectedFault, &[INJECTED, ASKED_FAILURE])),
            (step.mistake.is_some(), (Waiver::Mistaken, &[""])),
            (
                step.command == Command::Import
                    && step.resources.iter().any(|one| one.provider_token.is_derived()),
                (Waiver::ProviderIsNotKnown, &["cannot be determined until apply"]),
            ),
            (step.is_cut_short(), (Waiver::Interrupted, &[INTERRUPTED])),
            (
                all().any(|(name, e)| {
                    (e.imports || self.layout().instance(name).is_some_and(|own| own.import))
                        && may_delete(e)
                }),
                (Waiver::ImportIsReplaced, &["still specify an ID"]),
            ),
            (
                !self.traits.imports_with_diff
                    && all().any(|(name, e)| {
                        self.layout().instance(name).is_some_and(|own| own.import)
                            && (!e.certain || (e.imports && e.action != Action::Import))
                    }),
                (Waiver::ImportDiffers, &["inputs to import do not match"]),
            ),
            (
                self.traits.sees_quirks
                    && (self.repeats_set_element(forecast)
                        || all().any(|(_, e)| self.merges_set_elements(e))),
                (Waiver::DuplicateSetElement, &["Duplicate Set Element"]),
            ),
            (
                self.failing_conditions().next().is_some(),
                (Waiver::PreconditionFails, &["precondition failed"]),
            ),
            (
                self.layout().managed().any(imports_nothing),
                (Waiver::NothingToImport, &["non-existent", "does not exist"]),
            ),
            (
                !self.traits.features.contains(&Feature::IgnoreMissing)
                    && self.layout().managed().any(ignores_inside),
                (Waiver::IgnoredPathIsRefused, &["cannot ignore changes"]),
            ),
            (
                !self.traits.binding_plan && self.layout().managed().any(keeps_conflict),
                (Waiver::IgnoredValueConflicts, &["Conflicting configuration arguments"]),
            ),
            (is_moving, (Waiver::MoveOutsideTargets, &["Moved resource instances excluded"])),
            (
                !step.is_whole()
                    && self
                        .scenario
                        .resources()
                        .any(|one| one.role == Role::Provider || one.provider_version > 0),
                (Waiver::NeedsMoreTargets, &["change of providers mixed with --target"]),
            ),
            (
                self.reaches_beyond_targets(forecast),
                (Waiver::NeedsMoreTargets, &["--target", "--exclude"]),
            ),
            (
                !self.traits.targets_dependencies && named().any(is_not_created),
                (
                    Waiver::TargetIsNotInStack,
                    &["could not be found in the stack", "no resource named"],
                ),
            ),
        ];
        let planned = grounds.into_iter().filter_map(|(holds, refusal)| holds.then_some(refusal));
        planned.chain(self.state_refusal()).collect()
    }

    /// Whether the API's normalisation makes two elements of a set equal when they are read back.
    fn merges_set_elements(&self, Expected { block, prior, .. }: &Expected) -> bool {
        let sets = |values: &Value| -> usize {
            values
                .parts()
                .iter()
                .filter(|part| matches!(part, Value::Set(_)))
                .map(|set| set.items().len())
                .sum()
        };
        sets(&self.traits.as_api_shows(block, prior)) < sets(prior)
    }

    /// Whether the program may list one element of a set twice, which an SDK may refuse.
    fn repeats_set_element(&self, forecast: &Forecast) -> bool {
        let repeats = |one: &Resource| {
            let expected = forecast.resources.get(&one.name)?;
            let source = |to: &Reference| {
                forecast
                    .resources
                    .get(&to.resource)
                    .map(|e| e.after(e.action).field(&to.attribute).clone())
            };
            let written = one.values.evaluate(&|to| source(to).unwrap_or_default(), &mut true);
            let shrinks = |path: &Path| match (expected.block.at(path), written.get(path)) {
                (Some(kind @ Type::Set(_)), Some(set)) => {
                    !set.is_known() || kind.conform(set).items().len() < set.items().len()
                }
                _ => false,
            };
            Some(written.paths().iter().any(shrinks))
        };
        !self.traits.binding_plan && self.layout().managed().any(|one| repeats(one) == Some(true))
    }

    /// The refusal to expect if state does not meet a state command's precondition, as when
    /// tainting a resource that is not in state.
    fn state_refusal(&self) -> Option<Refusal> {
        let (step, held) = (self.step(), || self.state.0.iter());
        let is_named = |instance: &Instance| {
            step.targets.iter().any(|target| address::covers(target, &instance.name))
        };
        let is_current =
            |instance: &Instance| step.targets.contains(&instance.name) && !instance.deposed;
        let can_move = || {
            held().any(|one| step.destination(&one.name) != one.name) && !self.has_blocked_move()
        };
        // Pulumi refuses to remove an entry that is protected or that another entry depends on.
        let is_in_the_way = |instance: &Instance| {
            let is_needed =
                |name: &String| step.targets.iter().any(|target| address::covers(target, name));
            let is_needed_by_unlisted =
                || is_named(instance) && self.is_needed_by_unlisted(&instance.name);
            let is_guarded = is_named(instance)
                && (instance.protect || instance.deposed || instance.has_pending_dependent);
            !self.traits.depends_by_block
                && (is_guarded || instance.needs.iter().any(is_needed) || is_needed_by_unlisted())
        };
        // Nor does it remove a component that has a read or another component in it.
        let has_child = || {
            let modules = step.resources.iter().filter(|one| one.is_module()).map(|one| &one.name);
            let mut children = self.unlisted_so_far().map(|one| &one.name).chain(modules);
            let is_inside = |name: &String| {
                step.targets.iter().any(|target| target != name && address::covers(target, name))
            };
            !self.traits.depends_by_block && children.any(is_inside)
        };
        let absent: Refusal = (
            Waiver::NotInState,
            &[
                "No such resource",
                "Invalid target address",
                "Invalid source address",
                "No state file",
            ],
        );
        let (is_refused, refusal): (_, Refusal) = match step.command {
            Command::Import => (
                held().any(is_named),
                (Waiver::AlreadyManaged, &["already managed", "already exists"]),
            ),
            Command::Taint => (!held().any(is_current), absent),
            Command::StateRemove if has_child() => (
                true,
                (
                    Waiver::EntryIsNeeded,
                    &["protected", "be safely", "ambiguous", "No such resource"],
                ),
            ),
            Command::StateRemove if !held().any(is_named) => (true, absent),
            Command::StateRemove => (
                held().any(is_in_the_way),
                (Waiver::EntryIsNeeded, &["protected", "be safely", "ambiguous"]),
            ),
            Command::StateMove if !self.traits.plans_every_command => (
                self.has_blocked_move() || held().any(|one| one.deposed),
                (Waiver::EntryIsNeeded, &["ambiguous", "already exists"]),
            ),
            Command::StateMove => (!can_move(), absent),
            _ => return None,
        };
        is_refused.then_some(refusal)
    }

    /// Whether applying the targets would need an action on an untargeted resource,
    /// which Pulumi refuses.
    fn reaches_beyond_targets(&self, forecast: &Forecast) -> bool {
        let (step, near) = (self.step(), self.connected_blocks());
        let is_left_out =
            |name: &str| forecast.resources.get(name).is_none_or(|e| !e.is_targeted || !e.certain);
        let is_missing = |name: &String| {
            is_left_out(name) && forecast.resources.get(name).is_none_or(|e| e.prior.is_null())
        };
        let has_bystanders = forecast
            .resources
            .keys()
            .chain(self.unlisted_so_far().map(|one| &one.name))
            .any(|name| is_left_out(name) && near.contains(&address::declared(name)));
        let reaches = |(name, expected): (&String, &Expected)| {
            let partner = self.layout().instance(name).and_then(|one| one.deleted_with.as_ref());
            let lacks = self.layout().needs(name).iter().chain(partner).any(is_missing)
                || !address::parent(name).is_empty();
            expected.is_targeted && (lacks || (may_delete(expected) && has_bystanders))
        };
        // A provider or a component may itself need a target, or be needed by one that is skipped.
        let is_unlisted_near = self.unlisted_so_far().chain(&self.layout().instances).any(|one| {
            let is_tied = one.role == Role::Provider
                || self
                    .scenario
                    .resources()
                    .any(|child| child.parent == Some(address::declared(&one.name)))
                || !one.dependencies().is_empty()
                || one.deleted_with.is_some();
            !one.is_managed() && is_tied && near.contains(&address::declared(&one.name))
        });
        // Every provider is a target, named or not.
        let has_tied_provider = (self.layout().instances.iter())
            .any(|one| one.role == Role::Provider && !one.dependencies().is_empty());
        step.invocation().extent != Extent::Whole
            && !self.traits.targets_dependencies
            && (is_unlisted_near || has_tied_provider || forecast.resources.iter().any(reaches))
    }

    pub(super) fn obstacle(&self, forecast: &Forecast) -> Option<(&'static str, String)> {
        let sure = || forecast.resources.iter().filter(|(_, e)| e.certain && e.is_targeted);
        let is_guarded = |(name, expected): &(&String, &Expected)| {
            matches!(expected.action, Action::Delete | Action::Replace)
                && self.block(name).is_some_and(|block| block.prevent_destroy)
        };
        let fails = |(name, _): &(&String, &Expected)| {
            self.step().command.plans_config()
                && self.failing_conditions().any(|one| one.name == **name)
        };
        let is_protected = |(name, expected): &(&String, &Expected)| {
            let is_firm = !expected.is_open() && !expected.rests_on_unknown;
            matches!(expected.action, Action::Delete | Action::Replace)
                && is_firm
                && expected.instance.as_ref().is_some_and(|held| held.protect)
                && self.layout().instance(name).is_none_or(|own| own.protect)
        };
        let found = [
            ("prevent_destroy", sure().find(is_guarded)),
            ("protect", sure().find(is_protected)),
            ("a failing precondition", sure().find(fails)),
        ];
        found.into_iter().find_map(|(guard, one)| Some((guard, one?.0.clone())))
    }
}
