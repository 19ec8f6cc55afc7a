//! What holds for an instance in a step, besides the action that is planned for it.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::rehearsal::{Rehearsed, fault_of};
use crate::cloud::Operation;
use crate::model::{Expected, provider};
use crate::scenario::{
    Command, Difference, Extent, Feature, Features, Resource, Scenario, Step, Topic, Value, address,
};
use crate::trace::{Action, Instance};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Circumstance {
    Command(Command),
    /// Under targets or exclusions, whether the command acts on it.
    Reach(Extent, bool),
    /// A target or an exclusion names it, or a module around it.
    Named,
    /// Its block, a module around it, or the request for it uses this feature.
    Has(Feature),
    /// Its block has gained, or lost, this feature since it was applied.
    Gains(Feature),
    Loses(Feature),
    Tainted,
    HasDeposed,
    CreatesFirst,
    /// It has `create_before_destroy` only because something that depends on it does.
    InheritsCreateFirst,
    /// State has another value than the config for this setting.
    Stale(Feature),
    /// This is the only reason to replace it.
    ReplacedFor(Feature),
    /// It leaves the config, but its block stays.
    BlockStays,
    /// A guard of its own stops the command.
    Guarded,
    /// Its config is not known until the apply.
    RestsOnUnknown,
    /// This call of its fails, and whether that takes effect.
    Fails(Operation, bool),
    /// What the last step that could write did to it, and whether that failed.
    After(Action, bool),
    /// A value in the config differs from state.
    Edit(Edit),
    /// The same, at a path that this kind of entry in `ignore_changes` covers.
    IgnoredEdit(Edit, Feature),
    /// The attribute that is edited has this feature, such as a type or a default.
    EditOf(Feature),
}

/// The ways to make a value sensitive.
const MARKS: [Feature; 4] = [
    Feature::Secret,
    Feature::SensitiveFunction,
    Feature::SensitiveOutput,
    Feature::SensitiveVariable,
];

impl Circumstance {
    /// How likely an engine is to have code of its own for it. That is most so for what decides the
    /// outcome or how a command runs, and least for how a value is written.
    pub(super) fn weight(self) -> f32 {
        use Feature::{Count, Crowd, Deletion, Drift, ForEach, ImportBlock, NoRefresh, Replace};
        match self {
            Self::Has(
                Deletion | Drift | ImportBlock | NoRefresh | Replace | Feature::RunProgram,
            ) => 3.0,
            Self::Has(Count | ForEach) => 1.5,
            // Other circumstances say when it matters.
            Self::Has(Feature::CreateBeforeDestroy) => 0.7,
            // It has to be worth its many instances.
            Self::Has(Crowd) => 12.0,
            Self::Has(one) if one.can_be_trigger() => 2.0,
            Self::Gains(one) | Self::Loses(one) if one.can_be_trigger() => 0.7,
            Self::Has(_) | Self::Gains(_) | Self::Loses(_) | Self::EditOf(_) => 0.35,
            Self::After(..) | Self::Edit(_) | Self::Named => 1.0,
            Self::Command(_) | Self::Reach(..) | Self::IgnoredEdit(..) => 2.0,
            _ => 3.0,
        }
    }

    /// The rule of the engine's that it puts in force, given the action. Most other circumstances
    /// are only there, as `create_before_destroy` is in an update.
    pub(super) fn rule(self, action: Option<Action>) -> Option<Self> {
        use crate::trace::Action;
        use Feature::*;
        let writes = action.map(Action::writes).unwrap_or_default();
        let is_in_force = match self {
            Self::IgnoredEdit(_, kind) => {
                return (action != Some(Action::Replace)).then_some(Self::Has(kind));
            }
            Self::Has(DeletedWith | RetainOnDelete) => writes.contains(&Operation::Delete),
            Self::Has(Provisioner) => writes.iter().any(|write| *write != Operation::Update),
            Self::Has(Postcondition | Precondition | Validation) => !writes.is_empty(),
            Self::Has(Deletion | Drift | ImportBlock | Move | MoveInstance | MoveModule) => true,
            Self::Has(Removed | SchemaUpgrade | ImportForEach) => true,
            Self::Has(EphemeralResource | WriteOnly | ProviderArgument | Feature::Action) => {
                !writes.is_empty()
            }
            Self::Has(one) => MARKS.contains(&one),
            Self::Gains(one) | Self::Loses(one) => MARKS.contains(&one) && writes.is_empty(),
            // Nothing else makes the engine store the setting, or it must choose which one to follow.
            Self::Stale(_) => matches!(action, Some(Action::Same | Action::Replace)),
            Self::Command(_) | Self::Reach(..) | Self::Named | Self::After(..) => false,
            Self::Edit(_) | Self::EditOf(_) => false,
            _ => true,
        };
        is_in_force.then_some(self)
    }

    /// Whether it sends an instance down another path through the engine, on which any rule may
    /// have been forgotten.
    pub(super) fn is_path(self) -> bool {
        use Feature::*;
        match self {
            Self::Has(one) => [
                NoRefresh,
                Module,
                NestedModule,
                RepeatedModule,
                Count,
                ForEach,
                Move,
                ImportBlock,
                Drift,
                Deletion,
                Replace,
                RunProgram,
                UpdatePlan,
                Parent,
                ExplicitProvider,
            ]
            .contains(&one),
            Self::Command(command) => !command.edits_state(),
            Self::Reach(_, is_reached) => is_reached,
            Self::Fails(..) | Self::Tainted | Self::HasDeposed | Self::CreatesFirst => true,
            Self::RestsOnUnknown => true,
            _ => false,
        }
    }

    /// Whether it is new in this step, and so may be what the engine has to act on.
    pub(super) fn is_change(self) -> bool {
        use Feature::{Deletion, Drift, Move, Replace};
        matches!(
            self,
            Self::Gains(_)
                | Self::Loses(_)
                | Self::Edit(_)
                | Self::IgnoredEdit(..)
                | Self::Has(Deletion | Drift | Move | Replace)
        )
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Edit {
    Set,
    Unset,
    NullAgainstEmpty,
    Emptied,
    Changed,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Kind {
    Resource,
    DataSource,
    Output,
}

/// What one instance, or one output, meets in one step.
pub(super) struct Encounter {
    /// `None` for a data source that is read at once, and a create for one that is deferred.
    pub action: Option<Action>,
    pub kind: Kind,
    /// Whether the oracles can say what the engine should do. They mostly cannot where the model
    /// abstains, or where another instance fails the step.
    pub is_judged: bool,
    pub circumstances: BTreeSet<Circumstance>,
}

/// What earlier steps have left of an instance.
#[derive(Clone, Default)]
struct Past {
    features: Features,
    last: Option<Circumstance>,
}

/// For each step, the encounter of each instance, by address.
pub(super) fn encounters(
    scenario: &Scenario,
    rehearsed: &[Rehearsed],
) -> Vec<BTreeMap<String, Encounter>> {
    let mut pasts = BTreeMap::<String, Past>::new();
    let mut all = Vec::new();
    for (index, (step, own)) in scenario.steps.iter().zip(rehearsed).enumerate() {
        let (blocks, mut met) = (features_by_block(scenario, index), BTreeMap::new());
        let is_faulty = |(name, expected): (&String, &Expected)| {
            fault_of(step, name, expected.action).is_some()
        };
        let fails =
            step.interrupted || own.forecast.resources.iter().any(is_faulty) || own.is_refused();
        let features_of = |name: &str| blocks.get(&address::declared(name));
        for (name, expected) in &own.forecast.resources {
            let past = expected.instance.as_ref().and_then(|held| pasts.get(&held.name)).cloned();
            let features = features_of(name)
                .or(past.as_ref().map(|past| &past.features))
                .cloned()
                .unwrap_or_default();
            let mut circumstances = of_step(step, name);
            circumstances.extend(features.iter().copied().map(Circumstance::Has));
            circumstances.extend(of_instance(step, own, name, expected));
            circumstances.extend(
                own.layout.instance(name).into_iter().flat_map(|one| of_edits(one, expected)),
            );
            if let Some(past) = &past {
                circumstances.extend(past.last);
                circumstances
                    .extend(features.difference(&past.features).copied().map(Circumstance::Gains));
                circumstances
                    .extend(past.features.difference(&features).copied().map(Circumstance::Loses));
            }
            if step.command != Command::Plan && expected.is_targeted {
                let last = Circumstance::After(
                    expected.action,
                    fault_of(step, name, expected.action).is_some(),
                );
                let features =
                    past.filter(|_| !step.command.applies()).map_or(features, |past| past.features);
                pasts.insert(name.clone(), Past { features, last: Some(last) });
            }
            let is_cause =
                |one: &Circumstance| matches!(one, Circumstance::Fails(..) | Circumstance::Guarded);
            let is_judged = expected.certain && (!fails || circumstances.iter().any(is_cause));
            let action = Some(expected.action);
            met.insert(
                name.clone(),
                Encounter { action, kind: Kind::Resource, is_judged, circumstances },
            );
        }
        for (name, read) in &own.forecast.reads {
            let mut circumstances = of_step(step, name);
            let extent = step.invocation().extent;
            circumstances.extend((!step.is_whole()).then_some(Circumstance::Reach(extent, false)));
            circumstances
                .extend(features_of(name).into_iter().flatten().copied().map(Circumstance::Has));
            let is_new =
                !rehearsed[..index].iter().any(|earlier| earlier.forecast.reads.contains_key(name));
            circumstances.extend(is_new.then_some(Circumstance::Gains(Feature::DataSource)));
            let action = (read.is_deferred == Some(true)).then_some(Action::Create);
            met.insert(
                name.clone(),
                Encounter { action, kind: Kind::DataSource, is_judged: !fails, circumstances },
            );
        }
        let applied = scenario.steps[..index].iter().rfind(|earlier| earlier.command.writes());
        met.extend(of_outputs(step, applied.filter(|earlier| earlier.command.applies()), !fails));
        all.push(met);
    }
    all
}

/// `applied` is the step whose outputs are in state.
fn of_outputs(step: &Step, applied: Option<&Step>, is_judged: bool) -> Vec<(String, Encounter)> {
    let stored = applied.map(|applied| &applied.outputs);
    let of_output = |name: &String| {
        let (old, new) = (stored.and_then(|all| all.get(name)), step.outputs.get(name));
        let action = match (old, new) {
            (None, _) => Action::Create,
            (_, None) => Action::Delete,
            _ if old == new => Action::Same,
            _ => Action::Update,
        };
        let mut circumstances = of_step(step, "");
        let functions = new.or(old).into_iter().flat_map(Value::functions);
        circumstances.extend(functions.map(|one| Circumstance::Has(one.feature())));
        let extent = step.invocation().extent;
        circumstances.extend((!step.is_whole()).then_some(Circumstance::Reach(extent, true)));
        let (action, kind) = (Some(action), Kind::Output);
        (format!("output.{name}"), Encounter { action, kind, is_judged, circumstances })
    };
    step.outputs.keys().chain(stored.into_iter().flat_map(BTreeMap::keys)).map(of_output).collect()
}

/// Each block's features, with those of its provider and of the modules around it. A parent has
/// `NewParent`. Types and values count only where they are edited.
fn features_by_block(scenario: &Scenario, index: usize) -> BTreeMap<String, Features> {
    let mut blocks = BTreeMap::<String, Features>::new();
    for (block, mut features) in scenario.features_by_block(index) {
        features.retain(|one| one.descriptor().topic != Topic::Values);
        features.extend(blocks.get(address::parent(&block.name)).into_iter().flatten());
        features.extend(block.served_by.iter().filter_map(|name| blocks.get(name)).flatten());
        let has_child = scenario.steps[index]
            .resources
            .iter()
            .any(|one| one.parent.as_ref() == Some(&block.name));
        features.extend(has_child.then_some(Feature::NewParent));
        let schema = scenario.schemas.get(&block.kind);
        features.extend(schema.is_some_and(|own| own.private_data).then_some(Feature::PrivateData));
        features.extend(schema.is_some_and(|own| own.identity).then_some(Feature::Identity));
        features.extend(block.other_type.then_some(Feature::MoveAcrossTypes));
        features.extend(schema.is_some_and(|own| own.leaves_diff).then_some(Feature::EngineDiff));
        features.extend(
            schema.is_some_and(|own| own.deletes_first).then_some(Feature::ProviderDeletesFirst),
        );
        features.extend(scenario.json_syntax.then_some(Feature::JsonSyntax));
        features.extend(scenario.rare_addresses.then_some(Feature::RareAddress));
        blocks.insert(block.name.clone(), features);
    }
    blocks
}

fn of_step(step: &Step, name: &str) -> BTreeSet<Circumstance> {
    let is_named = step.targets.iter().chain(&step.excludes).any(|one| address::covers(one, name));
    let options = [
        (!step.refresh, Feature::NoRefresh),
        (step.interrupted, Feature::Interrupt),
        (step.killed, Feature::Kill),
        (step.before_upgrade, Feature::Upgrade),
        (step.inspects, Feature::Inspect),
        (!step.schemas.is_empty(), Feature::SchemaUpgrade),
        (step.flags.run_program, Feature::RunProgram),
        (step.flags.continue_on_error, Feature::ContinueOnError),
        (step.flags.exclude_protected, Feature::ExcludeProtected),
        (step.flags.update_plan, Feature::UpdatePlan),
        (step.flags.journal, Feature::Journal),
        (step.flags.policy_pack, Feature::PolicyPack),
    ];
    let options =
        options.into_iter().filter(|(holds, _)| *holds).map(|(_, one)| Circumstance::Has(one));
    options
        .chain([Circumstance::Command(step.command)])
        .chain(is_named.then_some(Circumstance::Named))
        .collect()
}

fn of_instance(
    step: &Step,
    own: &Rehearsed,
    name: &str,
    expected: &Expected,
) -> impl Iterator<Item = Circumstance> {
    use Circumstance::{
        BlockStays, CreatesFirst, Fails, Guarded, Has, HasDeposed, InheritsCreateFirst, Reach,
        RestsOnUnknown, Stale, Tainted,
    };
    let (held, declared) = (expected.instance.as_ref(), own.layout.instance(name));
    let is_stale = |differs: &dyn Fn(&Instance, &Resource) -> bool| {
        held.zip(declared).is_some_and(|(held, declared)| differs(held, declared))
    };
    let is_removed = step.removed.keys().any(|outer| address::covers(outer, name));
    let moved = held.filter(|held| held.name != name);
    let all = [
        (
            !step.is_whole() && !step.command.edits_state(),
            Reach(step.invocation().extent, expected.is_targeted),
        ),
        (held.is_some_and(|held| held.tainted || held.unfinished), Tainted),
        (own.prior.0.iter().any(|other| other.deposed && other.name == name), HasDeposed),
        (held.is_some() && expected.prior.is_null(), Has(Feature::Deletion)),
        (
            held.is_some() && step.drift.iter().any(|one| address::covers(one.resource(), name)),
            Has(Feature::Drift),
        ),
        (moved.is_some(), Has(Feature::Move)),
        (
            moved.is_some_and(|old| address::key(&old.name) != address::key(name)),
            Has(Feature::MoveInstance),
        ),
        (
            moved.is_some_and(|old| address::parent(&old.name) != address::parent(name)),
            Has(Feature::MoveModule),
        ),
        (expected.imports, Has(Feature::ImportBlock)),
        (step.replace.contains(name), Has(Feature::Replace)),
        (step.command == Command::Taint && step.targets.contains(name), Has(Feature::Taint)),
        (is_removed, Has(Feature::Removed)),
        (
            match expected.action {
                Action::Delete => held.is_some_and(|held| held.create_before_destroy == Some(true)),
                action => action == Action::Replace && expected.create_first,
            },
            CreatesFirst,
        ),
        (
            matches!(expected.action, Action::Replace | Action::Update)
                && expected.create_first
                && declared.is_some_and(|one| !one.create_before_destroy),
            InheritsCreateFirst,
        ),
        (
            step.command.plans_config()
                && is_stale(&|held, _| held.create_before_destroy == Some(!expected.create_first)),
            Stale(Feature::CreateBeforeDestroy),
        ),
        (is_stale(&|held, _| held.needs != *own.layout.needs(name)), Stale(Feature::DependsOn)),
        (is_stale(&|held, own| held.protect != own.protect), Stale(Feature::Protect)),
        (declared.is_none() && own.layout.block(step, name).is_some(), BlockStays),
        (own.forecast.obstacle.as_ref().is_some_and(|(_, guard)| guard == name), Guarded),
        (expected.rests_on_unknown, RestsOnUnknown),
    ];
    let fails = fault_of(step, name, expected.action)
        .map(|fault| Fails(fault.operation, fault.takes_effect));
    let reason = declared.and_then(|declared| only_reason_to_replace(step, declared, expected));
    let all = all.into_iter().filter_map(|(holds, one)| holds.then_some(one));
    all.chain(fails).chain(reason.map(Circumstance::ReplacedFor))
}

/// With two reasons, an engine that overlooks one still decides rightly.
fn only_reason_to_replace(
    step: &Step,
    declared: &Resource,
    expected: &Expected,
) -> Option<Feature> {
    let Expected { block, prior, kept, instance, .. } = expected;
    let is_asked = step.replace.contains(&declared.name);
    let is_tainted = instance.as_ref().is_some_and(|held| held.tainted);
    let differs = |name: &String| prior.field(name) != kept.field(name);
    let reasons = (expected.action == Action::Replace).then(|| {
        [
            (is_asked, Feature::Replace),
            (is_tainted, Feature::Taint),
            (expected.is_forced && !is_asked && !is_tainted, Feature::ReplaceTriggeredBy),
            (declared.replace_on_changes.iter().any(differs), Feature::ReplaceOnChanges),
            (!provider::replacing(block, prior, kept).is_empty(), Feature::ForceNew),
        ]
    })?;
    reasons.into_iter().filter_map(|(holds, one)| holds.then_some(one)).exactly_one().ok()
}

fn of_edits(resource: &Resource, expected: &Expected) -> Vec<Circumstance> {
    let Expected { block, prior, kept, made, .. } = expected;
    let planned =
        prior.differences(kept).into_iter().map(|one| (Circumstance::Edit(Edit::of(&one)), one));
    let ignored = prior.differences(made).into_iter().filter_map(|one| {
        let path = resource.ignore_changes.iter().find(|path| path.overlaps(&one.path))?;
        Some((Circumstance::IgnoredEdit(Edit::of(&one), Feature::of_ignored(path, block)), one))
    });
    let edits = ignored.chain(planned).filter(|(_, one)| !prior.is_null() && one.right.is_known());
    let mut all = Vec::new();
    // One edit can hide another that an engine has missed, so only the first two count.
    for (circumstance, difference) in edits.take(2) {
        all.push(circumstance);
        for (_, attribute) in block.attributes_along(&difference.path) {
            all.extend(attribute.features().into_iter().map(Circumstance::EditOf));
        }
    }
    all
}

impl Edit {
    fn of(difference: &Difference<'_>) -> Self {
        match (difference.left, difference.right) {
            _ if difference.is_null_against_empty() => Self::NullAgainstEmpty,
            (Value::Null, _) => Self::Set,
            (_, Value::Null) => Self::Unset,
            (_, new) if new.is_zero() => Self::Emptied,
            _ => Self::Changed,
        }
    }
}
