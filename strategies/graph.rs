//! Scenarios about the graph in Pulumi's state: many ties between a few plain resources, a
//! replacement that fails half way, and then any command on a program that ties them otherwise.
//! The engine has to keep state in order through all that, and values have no part in it.

use super::Dice;
use super::history::History;
use super::shape::{Activity, StepOutline, plain};
use crate::scenario::{Command, Drift, Extent, Fault, Feature, Features, Operation, Step};

/// Each with its chance in a hundred of being in a scenario, and whether it is then used wherever it can be.
const FEATURES: [(usize, Feature, bool); 21] = [
    (100, Feature::ToggleLifecycle, false),
    (100, Feature::CreateBeforeDestroy, false),
    (100, Feature::TargetState, false),
    (100, Feature::ChangeValue, false),
    (70, Feature::DependsOn, true),
    (70, Feature::Parent, true),
    (70, Feature::NewParent, true),
    (60, Feature::Move, true),
    (60, Feature::RemoveResource, true),
    (50, Feature::AddResource, true),
    (50, Feature::ExplicitProvider, true),
    (25, Feature::ProviderRegion, false),
    (35, Feature::DeletedWith, true),
    (35, Feature::Reference, true),
    (35, Feature::ForceNew, true),
    (30, Feature::Module, false),
    (40, Feature::Deletion, true),
    (20, Feature::DeposedDrift, true),
    (20, Feature::Replace, false),
    (15, Feature::Protect, true),
    (15, Feature::InheritedOption, false),
];

pub(super) fn switch_on(dice: &mut Dice<'_>, offered: &Features) {
    (dice.features, dice.focus, dice.least_focus) = (Features::new(), Features::new(), 45);
    for (chance, feature, is_stressed) in
        FEATURES.into_iter().filter(|(_, one, _)| offered.contains(one))
    {
        if dice.percent(chance) {
            dice.features.insert(feature);
            dice.focus.extend(is_stressed.then_some(feature));
        }
    }
}

pub(super) fn outlines(dice: &mut Dice<'_>, offered: &Features) -> Vec<StepOutline> {
    let mut failing = plain(Command::Apply, Activity::FailedReplacement);
    (failing.invocation.refresh, failing.invocation.flags.continue_on_error) =
        (false, offered.contains(&Feature::ContinueOnError));
    let command =
        dice.pick([Command::Apply, Command::RefreshOnly, Command::Destroy]).unwrap_or_default();
    let mut last = plain(command, Activity::Edits);
    let by_program =
        if command.applies() { Feature::RefreshByProgram } else { Feature::RunProgram };
    last.invocation.refresh = command.only_refreshes() || dice.percent(50);
    last.invocation.flags.run_program =
        offered.contains(&by_program) && dice.percent(if command.applies() { 40 } else { 85 });
    if dice.percent(50) {
        last.invocation.extent = Extent::Targets;
    }
    vec![plain(Command::Apply, Activity::Edits), failing, last]
}

impl History<'_, '_> {
    /// Fails the second half of a replacement. That leaves an entry which awaits its delete, or one
    /// which is pending replacement.
    pub(super) fn fail_replacement(&mut self) {
        let all = &self.step.resources;
        let dependents =
            |name: &str| all.iter().filter(|one| one.dependencies().contains(name)).count();
        let managed = all.iter().filter(|one| one.is_managed());
        let own = self.dice.weighted(managed.map(|one| (1 + 3 * dependents(&one.name), one)));
        let Some(own) = own.filter(|_| self.dice.percent(65)) else { return };
        let operation =
            if own.create_before_destroy { Operation::Delete } else { Operation::Create };
        self.step.faults.push(Fault { resource: own.name.clone(), operation, takes_effect: false });
        self.step.replace.extend(self.step.instances(&own.name));
    }

    /// Ties the program otherwise. What a failed step has left, its user may delete by hand.
    pub(super) fn rearrange(&mut self, previous: &Step) {
        (0..2).for_each(|_| self.change(false));
        let failed = previous.faults.iter().filter(|_| self.dice.uses(Feature::Deletion, 50));
        self.step.drift.extend(failed.map(|it| Drift::Delete { resource: it.resource.clone() }));
        self.drift_deposed(previous);
    }
}
