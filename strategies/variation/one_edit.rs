//! Histories of one attribute. In a larger one, another change mostly hides an edit that a diff
//! has missed.

use itertools::Itertools;

use super::Variation;
use crate::scenario::{
    Command, Feature, ID, Mode, Reference, Resource, Scenario, Scope, Step, Value, block_of,
};
use crate::strategies::lifecycle::Lifecycle;
use crate::strategies::value::Values;
use crate::strategies::{Dice, repair};

const OBJECT: &str = "a";
const SOURCE: &str = "b";

/// The chance in a hundred that the object has `ignore_changes`, and drifts in place of the edit.
const DRIFT_SHARE: usize = 25;

/// The same for an edit that is only planned, with a text in it that is not known yet.
const UNKNOWN_SHARE: usize = 30;

/// Up to `count` histories that create an object of a type of `parent`'s, and then change one
/// attribute. They begin alike.
pub(crate) fn with_one_edit(dice: &mut Dice<'_>, parent: &Scenario, count: usize) -> Vec<Scenario> {
    let focus = std::mem::replace(&mut dice.focus, [Feature::Zero].into());
    let all = histories(dice, parent, count).unwrap_or_default();
    dice.focus = focus;
    all.into_iter().unique().filter(|one| one.check().is_ok()).collect()
}

fn histories(dice: &mut Dice<'_>, parent: &Scenario, count: usize) -> Option<Vec<Scenario>> {
    let (kind, schema) = dice.pick(&parent.schemas)?;
    let settable = schema.attributes.iter().filter(|(_, one)| one.mode != Mode::Computed);
    // A collection has many more ways to be edited.
    let weighted = settable.map(|one| (if one.1.kind.is_scalar() { 1 } else { 4 }, one));
    let (name, attribute) = dice.weighted(weighted)?;
    let (block, scope) = (block_of(&parent.schemas, kind), Scope::literal());
    let values = Values::at(dice, scope).body(&schema.attributes);
    let mut object = Resource { values, ..Resource::new(OBJECT, kind) };
    let drifts = dice.uses(Feature::Drift, DRIFT_SHARE);
    if drifts {
        Lifecycle { block, scope }.flip_ignored(dice, &mut object);
    }
    let history = |_| {
        let mut edited = object.clone();
        if !drifts {
            Values::at(dice, scope).edit_attribute(&mut edited.values, name, attribute, &[]);
        }
        let mut steps = [object.clone(), edited].map(|one| Step::apply(vec![one]));
        if !drifts && dice.has(Feature::Plan) && dice.uses(Feature::Reference, UNKNOWN_SHARE) {
            plan_with_unknown(dice, &mut steps[1], name);
        }
        let scenario = Scenario::new(parent.schemas.clone(), steps.into());
        let mut variation = Variation { dice, scenario, block: OBJECT.to_owned() };
        if drifts {
            if variation.dice.uses(Feature::RefreshOnly, 60) {
                variation.switch_to(Command::RefreshOnly);
            }
            variation.drift();
        }
        repair::drop_unused_schemas(&mut variation.scenario);
        variation.scenario
    };
    Some((0..count).map(history).collect())
}

/// Takes one text in the attribute from the id of an object that is yet to be made.
fn plan_with_unknown(dice: &mut Dice<'_>, step: &mut Step, attribute: &str) {
    let Some(object) = step.resources.first_mut() else { return };
    let (source, value) =
        (Resource { name: SOURCE.to_owned(), ..object.clone() }, object.values.field(attribute));
    let texts = value.paths().into_iter().filter_map(|path| value.get(&path));
    let Some(text) = dice.pick(texts.chain([value]).filter(|one| one.as_str().is_some())) else {
        return;
    };
    let id = || Value::Reference(Reference::to(SOURCE, ID));
    let unknown = value.replace(&mut |part| std::ptr::eq(part, text).then(id));
    object.values.insert(attribute, unknown);
    step.resources.insert(0, source);
    step.command = Command::Plan;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::strategies::{PackSeed, Steering};

    #[test]
    fn the_steps_differ_in_one_attribute_at_most() {
        let (mut edited, mut unknown) = (0, 0);
        for index in 0..200 {
            let seed = PackSeed { run: 1, index, first: 0, size: 1 };
            let parent = seed.generate(&[Feature::core()], &Steering::default()).remove(0);
            let dice = &mut seed.spare_dice();
            dice.features = Feature::core();
            for one in with_one_edit(dice, &parent, 3) {
                let [old, new] = [0, 1].map(|at| &one.steps[at].resource(OBJECT).unwrap().values);
                unknown += new.references().count();
                let paths = old.differences(new).into_iter().map(|found| found.path).collect_vec();
                assert!(paths.iter().map(|path| path.root()).all_equal());
                edited += usize::from(!paths.is_empty() || !one.steps[1].drift.is_empty());
            }
        }
        assert!(edited > 300 && unknown > 20, "{edited}, {unknown}");
    }
}
