//! The same event in other surroundings. A random history seldom has a rule in force, such as a
//! trigger that fires, together with a rare path through the engine, such as a move in the same step.
//! A variation starts from a step that has the first, and adds the second.

mod last_step;
mod whole_history;

use super::shrink::{GeneratedTypes, slice};
use super::{Dice, repair};
use crate::scenario::{Feature, Resource, Scenario, Step, address};

/// An instance in a step.
#[derive(Debug, Clone)]
pub(crate) struct Place {
    pub step: usize,
    /// Empty for an output.
    pub address: String,
}

/// The scenario ends at the step of the place, until the last edit.
struct Variation<'a, 'd> {
    dice: &'a mut Dice<'d>,
    scenario: Scenario,
    /// The block of the place, as it is declared.
    block: String,
}

type Edit = fn(&mut Variation<'_, '_>);

/// Each edit with its weight and a feature that it needs. They are made in this order, so that none
/// has to follow a block that an earlier one has renamed.
const EDITS: [(usize, Feature, Edit); 21] = [
    (8, Feature::Count, |it| it.repeat()),
    (8, Feature::ToggleLifecycle, |it| it.switch_setting()),
    (14, Feature::DependsOn, |it| it.add_neighbour()),
    (3, Feature::Import, |it| it.import()),
    (4, Feature::Output, |it| it.add_output()),
    (5, Feature::Module, |it| it.enclose()),
    (5, Feature::Replace, |it| it.taint()),
    (5, Feature::FailBefore, |it| it.depose()),
    (4, Feature::SensitiveFunction, |it| it.toggle_mark()),
    (3, Feature::ChangeValue, |it| it.edit_values()),
    (3, Feature::Drift, |it| it.drift()),
    (3, Feature::Deletion, |it| it.delete()),
    (3, Feature::Replace, |it| it.replace()),
    (4, Feature::RemoveResource, |it| it.remove()),
    (9, Feature::Move, |it| it.refactor()),
    (14, Feature::Plan, |it| it.change_command()),
    (10, Feature::NoRefresh, |it| it.skip_refresh()),
    (9, Feature::Target, |it| it.narrow()),
    (6, Feature::FailBefore, |it| it.fail()),
    (9, Feature::Module, |it| it.wrap()),
    (5, Feature::NestedModule, |it| it.wrap()),
];

/// A history that leads to `place` as `parent` does, with a few edits. `dice` has the features that
/// the edits may add. `None` if the result is not valid.
pub(crate) fn vary(dice: &mut Dice<'_>, parent: &Scenario, place: &Place) -> Option<Scenario> {
    let mut scenario = parent.through(place.step);
    scenario.rewrite = None;
    if dice.percent(70) {
        scenario = slice(&GeneratedTypes, &scenario, &place.address);
    }
    let any = || dice.pick(scenario.resources().filter(|one| one.is_managed()));
    let block = scenario.block_named(&place.address).or_else(any)?.name.clone();
    let offered = || EDITS.iter().enumerate().filter(|(_, (_, needed, _))| dice.has(*needed));
    let offered: Vec<_> = offered().map(|(at, (weight, ..))| (*weight, at)).collect();
    let chosen: std::collections::BTreeSet<usize> = (0..dice.count(&[0, 2, 4, 4, 2]))
        .filter_map(|_| dice.weighted(offered.iter().copied()))
        .collect();
    let mut variation = Variation { dice, scenario, block };
    for at in chosen {
        EDITS[at].2(&mut variation);
        repair::scenario(&mut variation.scenario);
    }
    variation.follow_up();
    Some(variation.scenario).filter(|scenario| scenario.check().is_ok())
}

impl Variation<'_, '_> {
    fn last(&mut self) -> &mut Step {
        self.scenario.steps.last_mut().expect("a scenario has a step")
    }

    /// The block in each step that declares it.
    fn versions(&mut self) -> impl Iterator<Item = &mut Resource> {
        self.scenario.resources_mut().filter(|one| one.name == self.block)
    }

    /// One instance of the block in `step`.
    fn instance_in(&mut self, step: &Step) -> Option<String> {
        self.dice.pick(step.instances(&self.block))
    }

    /// A name for a new block beside the one of the place.
    fn free_name(&self, stock: &[&str]) -> Option<String> {
        let names = stock.iter().map(|name| address::inside(address::parent(&self.block), name));
        names.into_iter().find(|name| self.scenario.block_named(name).is_none())
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::strategies::{PackSeed, Steering};

    #[test]
    fn most_variations_are_valid_and_each_edit_adds_its_feature() {
        let (mut valid, mut added) = (0, Vec::new());
        for index in 0..1500 {
            let seed = PackSeed { run: 1, index, first: 0, size: 1 };
            let parent = seed.generate(&[Feature::core()], &Steering::default()).remove(0);
            let step = parent.steps.len() - 1;
            let address = parent.resources().last().map(|one| one.name.clone()).unwrap_or_default();
            let dice = &mut seed.spare_dice();
            dice.features = Feature::all();
            if let Some(varied) = vary(dice, &parent, &Place { step, address }) {
                valid += 1;
                added.extend(&varied.features() - &parent.features());
            }
        }
        assert!(valid > 1350, "{valid}");
        let missing = EDITS.iter().map(|(_, one, _)| one).filter(|one| !added.contains(one));
        assert_eq!(missing.collect_vec(), [&Feature::Number; 0]);
    }
}
