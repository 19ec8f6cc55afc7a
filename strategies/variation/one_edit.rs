//! Histories of one attribute. In a larger one, another change mostly hides an edit that a diff
//! has missed.

use itertools::Itertools;

use crate::scenario::{Feature, Mode, Resource, Scenario, Scope, Step, block_of};
use crate::strategies::value::Values;
use crate::strategies::{Dice, repair};

/// Up to `count` histories that create an object of a type of `parent`'s, and then edit one attribute.
/// They begin alike.
pub(crate) fn with_one_edit(dice: &mut Dice<'_>, parent: &Scenario, count: usize) -> Vec<Scenario> {
    let Some((kind, schema)) = dice.pick(&parent.schemas) else { return Vec::new() };
    let settable = schema.attributes.iter().filter(|(_, one)| one.mode != Mode::Computed);
    // A collection has many more ways to be edited.
    let weighted = settable.map(|one| (if one.1.kind.is_scalar() { 1 } else { 4 }, one));
    let Some((name, attribute)) = dice.weighted(weighted) else { return Vec::new() };
    let focus = std::mem::replace(&mut dice.focus, [Feature::Zero].into());
    let mut values = Values::at(dice, Scope::literal());
    let body = values.body(&schema.attributes);
    let step = |values| {
        let values = repair::literal(&block_of(&parent.schemas, kind), &values, &|_| false);
        Step::apply(vec![Resource { values, ..Resource::new("a", kind) }])
    };
    let history = |_| {
        let mut edited = body.clone();
        values.edit_attribute(&mut edited, name, attribute, &[]);
        let steps = vec![step(body.clone()), step(edited)];
        let mut scenario = Scenario::new(parent.schemas.clone(), steps);
        repair::drop_unused_schemas(&mut scenario);
        scenario
    };
    let all = (0..count).map(history).unique().filter(|one| one.check().is_ok()).collect();
    dice.focus = focus;
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::strategies::{PackSeed, Steering};

    #[test]
    fn the_steps_differ_in_one_attribute_at_most() {
        let mut edited = 0;
        for index in 0..200 {
            let seed = PackSeed { run: 1, index, first: 0, size: 1 };
            let parent = seed.generate(&[Feature::core()], &Steering::default()).remove(0);
            let dice = &mut seed.spare_dice();
            dice.features = Feature::core();
            for one in with_one_edit(dice, &parent, 3) {
                let [old, new] = [0, 1].map(|at| &one.steps[at].resources[0].values);
                let paths = old.differences(new).into_iter().map(|found| found.path).collect_vec();
                assert!(paths.iter().map(|path| path.root()).all_equal());
                edited += usize::from(!paths.is_empty());
            }
        }
        assert!(edited > 300, "{edited}");
    }
}
