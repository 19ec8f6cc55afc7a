//! The same event on each of the usual paths through an engine. Paths seldom hide each other, so one
//! scenario takes several at once.

use itertools::Itertools;

use super::{Place, Variation, leading_to};
use crate::scenario::{Command, Feature, Scenario, address};
use crate::strategies::shrink::{GeneratedTypes, slice};
use crate::strategies::{Dice, repair};

/// An edit that is made, not drawn, with a feature that it needs.
type FixedEdit = (Feature, fn(&mut Variation<'_, '_>));

const REPEAT: FixedEdit = (Feature::Count, |it| it.repeat_sparingly(&it.block.clone()));
const ENCLOSE: FixedEdit = (Feature::Module, |it| it.enclose());
const WRAP: FixedEdit = (Feature::Module, |it| it.wrap());
const REPEAT_MODULE: FixedEdit = (Feature::RepeatedModule, |it| it.repeat_module());
const MOVE: FixedEdit = (Feature::Move, |it| it.refactor());
const MOVE_MODULE: FixedEdit = (Feature::MoveModule, |it| it.refactor_module());
const NO_REFRESH: FixedEdit = (Feature::NoRefresh, |it| it.skip_refresh());
const NARROW: FixedEdit = (Feature::Target, |it| it.narrow());
const DRIFT: FixedEdit = (Feature::Drift, |it| it.drift());
const FAIL: FixedEdit = (Feature::FailBefore, |it| it.fail());
const DEPOSE: FixedEdit = (Feature::FailBefore, |it| it.depose());
const TAINT: FixedEdit = (Feature::Replace, |it| it.taint());
const PLAN: FixedEdit = (Feature::Plan, |it| it.switch_to(Command::Plan));
const SAVED_PLAN: FixedEdit = (Feature::SavedPlan, |it| it.switch_to(Command::SavedPlan));
const REFRESH: FixedEdit =
    (Feature::RefreshOnly, |it| it.end_with(Command::SavedRefresh, Command::RefreshOnly));
const DESTROY: FixedEdit =
    (Feature::Destroy, |it| it.end_with(Command::SavedDestroy, Command::Destroy));

/// Edits of the whole history, each with the edits of its last step that are tried on top.
const PATHS: [(&[FixedEdit], &[&[FixedEdit]]); 5] = [
    (&[], &[&[NO_REFRESH], &[REFRESH], &[REFRESH, DRIFT], &[DESTROY], &[FAIL]]),
    (&[DEPOSE], &[&[SAVED_PLAN]]),
    (&[TAINT], &[&[]]),
    (
        &[REPEAT, WRAP, WRAP, REPEAT_MODULE],
        &[&[MOVE], &[MOVE_MODULE, PLAN], &[SAVED_PLAN, NO_REFRESH], &[NARROW]],
    ),
    (&[ENCLOSE, REPEAT_MODULE], &[&[]]),
];

/// Histories that lead to `place` as `parent` does. `dice` has the features to edit in.
pub(crate) fn on_other_paths(
    dice: &mut Dice<'_>,
    parent: &Scenario,
    place: &Place,
) -> Vec<Scenario> {
    let plain = slice(&GeneratedTypes, &leading_to(parent, place), &place.address);
    let mut all = Vec::new();
    for (of_history, endings) in PATHS {
        let Some(mut variation) = Variation::at(dice, plain.clone(), place) else { break };
        variation.make_all(of_history);
        let start = variation.scenario.clone();
        for ending in endings {
            variation.scenario.clone_from(&start);
            variation.make_all(ending);
            all.push(variation.scenario.clone());
        }
    }
    all.into_iter().unique().filter(|one| *one != plain && one.check().is_ok()).collect()
}

impl Variation<'_, '_> {
    fn make_all(&mut self, edits: &[FixedEdit]) {
        for (needed, edit) in edits {
            if self.dice.has(*needed) {
                edit(self);
                repair::scenario(&mut self.scenario);
            }
        }
    }

    /// A command with a saved plan does all that the plain one does, and shows more. Neither has
    /// anything to act on in the first step, so they come after it.
    fn end_with(&mut self, saved: Command, plain: Command) {
        if let [first] = &self.scenario.steps[..] {
            self.scenario.steps.push(first.config());
        }
        self.switch_to(if self.dice.has_command(saved) { saved } else { plain });
    }

    fn repeat_module(&mut self) {
        let module = address::parent(&self.block).to_owned();
        if !module.is_empty() && !self.has_crowd() {
            self.repeat_sparingly(&module);
        }
    }

    /// Moves the outermost module around the block.
    fn refactor_module(&mut self) {
        let outermost = address::ancestors(&self.block).min_by_key(|one| one.len());
        let Some(module) = outermost.map(str::to_owned) else { return };
        let block = std::mem::replace(&mut self.block, module);
        self.refactor();
        self.block = block;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_trigger_is_kept_on_several_paths_at_once() {
        let config = json!([
            {"name": "a", "type": "thing"},
            {"name": "b", "type": "thing", "replace_triggered_by": [{"$ref": "a.id"}]},
        ]);
        let steps = json!([{"resources": config}, {"replace": ["a"], "resources": config}]);
        let whole = json!({"format": 1, "schemas": {"thing": {}}, "steps": steps});
        let parent = Scenario::parse("", &whole.to_string()).unwrap();
        let dice = &mut Dice::seeded(1, 0);
        dice.features = Feature::all();
        let all = on_other_paths(dice, &parent, &Place { step: 1, address: "b".into() });
        for path in [Feature::Move, Feature::MoveModule, Feature::SavedPlan] {
            let wanted = [path, Feature::NestedModule, Feature::ReplaceTriggeredBy].into();
            assert!(all.iter().any(|one| one.features().is_superset(&wanted)), "{path}");
        }
    }
}
