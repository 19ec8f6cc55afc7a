//! The same event in other surroundings. A random history seldom has a rule in force, such as a
//! trigger that fires, together with a rare path through the engine, such as a move in the same step.
//! A variation starts from a step that has the first, and adds the second.

mod costly;
mod last_step;
mod one_edit;
mod paths;
mod whole_history;

use itertools::Itertools;

pub(crate) use self::costly::{in_a_crowd, with_import_first};
pub(crate) use self::one_edit::with_one_edit;
pub(crate) use self::paths::on_other_paths;
use super::shrink::{GeneratedTypes, slice};
use super::{Dice, mistake, repair};
use crate::scenario::{Feature, Resource, Scenario, Step, address};

/// An instance in a step.
#[derive(Debug, Clone)]
pub(crate) struct Place {
    pub step: usize,
    /// Empty for an output.
    pub address: String,
}

/// The scenario ends at the step of the place, until a follow-up is added.
struct Variation<'a, 'd> {
    dice: &'a mut Dice<'d>,
    scenario: Scenario,
    /// The block of the place, as it is declared.
    block: String,
}

/// An edit, with its weight and a feature that it needs.
type Edit = (usize, Feature, fn(&mut Variation<'_, '_>));

/// Edits are made in the order of these tables, so that none has to follow a block that an earlier
/// one has moved.
const OF_WHOLE_HISTORY: [Edit; 11] = [
    (8, Feature::Count, |it| it.repeat()),
    (8, Feature::ToggleLifecycle, |it| it.switch_setting()),
    (14, Feature::DependsOn, |it| it.add_neighbour()),
    (3, Feature::Import, |it| it.import()),
    (4, Feature::Output, |it| it.add_output()),
    (5, Feature::Module, |it| it.enclose()),
    (5, Feature::Replace, |it| it.taint()),
    (5, Feature::FailBefore, |it| it.depose()),
    (4, Feature::SensitiveFunction, |it| it.toggle_mark()),
    (9, Feature::Module, |it| it.wrap()),
    (5, Feature::NestedModule, |it| it.wrap()),
];
const OF_LAST_STEP: [Edit; 10] = [
    (3, Feature::ChangeValue, |it| it.edit_values()),
    (3, Feature::Drift, |it| it.drift()),
    (3, Feature::Deletion, |it| it.delete()),
    (3, Feature::Replace, |it| it.replace()),
    (5, Feature::RemoveResource, |it| it.remove()),
    (9, Feature::Move, |it| it.refactor()),
    (14, Feature::Plan, |it| it.change_command()),
    (10, Feature::NoRefresh, |it| it.skip_refresh()),
    (9, Feature::Target, |it| it.narrow()),
    (6, Feature::FailBefore, |it| it.fail()),
];

/// The chance in a hundred that the last step gets a mistake, in place of those edits.
const MISTAKE_SHARE: usize = 12;

/// Up to `count` histories that lead to `place` as `parent` does, with a few edits. They differ only
/// from that step on, so a pack runs the steps before it once. `dice` has the features to edit in.
pub(crate) fn variations(
    dice: &mut Dice<'_>,
    parent: &Scenario,
    place: &Place,
    count: usize,
) -> Vec<Scenario> {
    let mut scenario = leading_to(parent, place);
    if dice.percent(70) {
        scenario = slice(&GeneratedTypes, &scenario, &place.address);
    }
    let Some(mut variation) = Variation::at(dice, scenario, place) else { return Vec::new() };
    variation.edit(&OF_WHOLE_HISTORY, &[3, 5, 3, 1]);
    let start = variation.scenario.clone();
    let ending = |_| {
        variation.scenario.clone_from(&start);
        if variation.dice.has(Feature::Mistake) && variation.dice.percent(MISTAKE_SHARE) {
            variation.make_mistake();
        } else {
            variation.edit(&OF_LAST_STEP, &[1, 5, 5, 2]);
            variation.follow_up();
        }
        variation.scenario.clone()
    };
    (0..count).map(ending).unique().filter(|scenario| scenario.check().is_ok()).collect()
}

/// The history that leads to `place`, with no refresh in its last step. `None` if that has none
/// anyway, or cannot do without.
pub(crate) fn without_refresh(parent: &Scenario, place: &Place) -> Option<Scenario> {
    let mut scenario = slice(&GeneratedTypes, &leading_to(parent, place), &place.address);
    scenario.steps.last_mut().filter(|last| last.refresh)?.refresh = false;
    scenario.check().is_ok().then_some(scenario)
}

fn leading_to(parent: &Scenario, place: &Place) -> Scenario {
    let mut scenario = parent.through(place.step);
    scenario.rewrite = None;
    scenario
}

impl<'a, 'd> Variation<'a, 'd> {
    /// An output has no block, so any resource stands in.
    fn at(dice: &'a mut Dice<'d>, scenario: Scenario, place: &Place) -> Option<Self> {
        let any = || dice.pick(scenario.resources().filter(|one| one.is_managed()));
        let block = scenario.block_named(&place.address).or_else(any)?.name.clone();
        Some(Self { dice, scenario, block })
    }

    /// Makes some of `edits`. `how_many` has the weight of none, of one, and so on.
    fn edit(&mut self, edits: &[Edit], how_many: &[usize]) {
        let offered = edits.iter().enumerate().filter(|(_, (_, needed, _))| self.dice.has(*needed));
        let offered = offered.map(|(at, (weight, ..))| (*weight, at)).collect_vec();
        let drawn = (0..self.dice.count(how_many)).map(|_| self.dice.weighted(offered.clone()));
        for at in drawn.flatten().sorted().dedup() {
            edits[at].2(self);
            repair::scenario(&mut self.scenario);
        }
    }

    /// Only a refused apply can leave anything behind, so only that is followed by the mended config.
    fn make_mistake(&mut self) {
        let last = self.scenario.steps.len() - 1;
        if mistake::insert(self.dice, &mut self.scenario, last).is_some() {
            let mended = usize::from(self.scenario.steps[last].command.applies());
            self.scenario.steps.truncate(last + 1 + mended);
            repair::scenario(&mut self.scenario);
        }
    }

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
    use super::*;
    use crate::strategies::{PackSeed, Steering};

    #[test]
    fn variations_are_valid_begin_alike_and_add_the_feature_of_each_edit() {
        let (mut valid, mut added) = (0, Vec::new());
        for index in 0..1500 {
            let seed = PackSeed { run: 1, index, first: 0, size: 1 };
            let parent = seed.generate(&[Feature::core()], &Steering::default()).remove(0);
            let step = parent.steps.len() - 1;
            let address = parent.resources().last().map(|one| one.name.clone()).unwrap_or_default();
            let dice = &mut seed.spare_dice();
            dice.features = Feature::all();
            let all = variations(dice, &parent, &Place { step, address }, 3);
            valid += usize::from(!all.is_empty());
            added.extend(all.iter().flat_map(|one| &one.features() - &parent.features()));
            assert!(all.iter().filter(|_| step > 0).map(|one| one.history_hashes()[0]).all_equal());
        }
        assert!(valid > 1350, "{valid}");
        let missing = OF_WHOLE_HISTORY
            .iter()
            .chain(&OF_LAST_STEP)
            .map(|(_, one, _)| one)
            .filter(|one| !added.contains(one));
        assert_eq!(missing.collect_vec(), [&Feature::Number; 0]);
    }
}
