//! Variations of the last step: its command, its options, and what else happens to the block in it.

use super::Variation;
use crate::scenario::{Command, Drift, Extent, Feature, Step};
use crate::strategies::history::History;

const COMMANDS: [(usize, Command); 7] = [
    (3, Command::Apply),
    (5, Command::Plan),
    (5, Command::SavedPlan),
    (3, Command::RefreshOnly),
    (1, Command::SavedRefresh),
    (3, Command::Destroy),
    (1, Command::SavedDestroy),
];

impl Variation<'_, '_> {
    /// Goes on generating the last step. `edit` gets the step before it too.
    fn resume(&mut self, edit: impl FnOnce(&mut History<'_, '_>, &Step)) {
        if self.last().command.edits_state() {
            return;
        }
        let mut history = History::resume(self.dice, self.scenario.clone());
        let previous = history.scenario.steps.last().cloned();
        edit(&mut history, &previous.unwrap_or_else(|| Step::apply(Vec::new())));
        history.repair();
        history.scenario.steps.push(history.step);
        self.scenario = history.scenario;
    }

    /// As `resume`, if the last step declares the block. `edit` gets its position.
    fn edit_block(&mut self, edit: impl FnOnce(&mut History<'_, '_>, usize)) {
        let block = self.block.clone();
        if let Some(at) = self.last().resources.iter().position(|one| one.name == block) {
            self.resume(|history, _| edit(history, at));
        }
    }

    pub(super) fn edit_values(&mut self) {
        self.edit_block(|history, at| {
            let (block, replaces) = (history.step.resources[at].clone(), history.dice.percent(40));
            history.edit_values(at, block, replaces);
        });
    }

    pub(super) fn drift(&mut self) {
        self.edit_block(|history, at| history.drift_value(&history.step.resources[at].clone()));
    }

    pub(super) fn remove(&mut self) {
        self.edit_block(|history, at| history.remove(&history.step.resources[at].clone()));
    }

    pub(super) fn refactor(&mut self) {
        self.edit_block(|history, at| history.refactor(at));
    }

    pub(super) fn delete(&mut self) {
        let step = self.last().clone();
        let resource = self.instance_in(&step).unwrap_or_else(|| self.block.clone());
        self.last().drift.push(Drift::Delete { resource });
    }

    pub(super) fn replace(&mut self) {
        let step = self.last().clone();
        let instance = self.instance_in(&step);
        self.last().replace.extend(instance);
    }

    pub(super) fn change_command(&mut self) {
        let old = self.last().command;
        let is_offered = |(_, one): &(usize, Command)| *one != old && self.dice.has_command(*one);
        let offered: Vec<_> = COMMANDS.into_iter().filter(is_offered).collect();
        self.dice.weighted(offered).into_iter().for_each(|command| self.switch_to(command));
    }

    pub(super) fn switch_to(&mut self, command: Command) {
        let last = self.last();
        if !last.command.edits_state() {
            (last.command, last.refresh) = (command, last.refresh || command.only_refreshes());
        }
    }

    pub(super) fn skip_refresh(&mut self) {
        let last = self.last();
        last.refresh = last.command.only_refreshes() || last.command.edits_state();
    }

    pub(super) fn narrow(&mut self) {
        let ways = [(4, Feature::Target), (3, Feature::Exclude), (2, Feature::TargetDependents)];
        let extent = match self.dice.feature(&ways) {
            Some(Feature::Exclude) if self.dice.uses(Feature::ExcludeDependents, 40) => {
                Extent::AllButWithDependents
            }
            Some(Feature::Exclude) => Extent::AllBut,
            Some(Feature::TargetDependents) => Extent::TargetsAndDependents,
            _ => Extent::Targets,
        };
        if self.last().is_whole() {
            self.resume(|history, previous| history.narrow(extent, previous));
        }
    }

    pub(super) fn fail(&mut self) {
        self.resume(|history, previous| history.inject_faults(previous));
    }

    /// May add the step that would show what the last one has left behind.
    pub(super) fn follow_up(&mut self) {
        let last = self.last().clone();
        let is_unfinished = !last.faults.is_empty() || last.interrupted;
        if last.command == Command::Plan || !self.dice.percent(if is_unfinished { 70 } else { 30 })
        {
            return;
        }
        let checks = [(2, Feature::ChangeValue), (2, Feature::Plan), (1, Feature::Destroy)];
        let command = match self.dice.feature(&checks) {
            Some(Feature::Plan) if !is_unfinished => Command::Plan,
            Some(Feature::Destroy) => Command::Destroy,
            _ => Command::Apply,
        };
        let refresh = !self.dice.uses(Feature::NoRefresh, 25);
        self.scenario.steps.push(Step { command, refresh, ..last.config() });
    }
}
