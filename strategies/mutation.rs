//! New scenarios from old ones: the first steps are kept, and the rest are drawn afresh.

use std::sync::Arc;

use super::Dice;
use super::shape::{Activity, StepOutline};
use crate::scenario::{Extent, Invocation, Scenario, Step};

/// The most steps that are kept, so that histories do not grow from one generation to the next.
const LONGEST_START: usize = 4;

#[derive(Debug, Clone)]
pub(crate) struct Mutation {
    /// The steps that are kept.
    pub start: Arc<Scenario>,
    /// The commands that follow. If there are none, they are drawn.
    pub(super) outlines: Vec<StepOutline>,
}

impl Mutation {
    /// Extends `parent`, or redoes its last steps with other edits, or splices the commands that
    /// end `other` onto it.
    pub(crate) fn draw(dice: &mut Dice<'_>, parent: &Scenario, other: &Scenario) -> Self {
        let writes = parent.steps.iter().rposition(|step| step.command.writes()).unwrap_or(0);
        let last = writes.min(LONGEST_START - 1);
        let (last, steps) = match dice.count(&[2, 1, 1]) {
            1 if last > 0 => (last - 1, &parent.steps[last..]),
            2 => (last, &other.steps[other.steps.len().saturating_sub(2)..]),
            _ => (last, &[][..]),
        };
        let outlines = steps.iter().take(2).map(outline).collect();
        Self { start: Arc::new(parent.through(last)), outlines }
    }
}

fn outline(step: &Step) -> StepOutline {
    let invocation = step.invocation();
    // What a state command names is its argument, and no `-target`.
    let extent = if step.command.edits_state() { Extent::Whole } else { invocation.extent };
    StepOutline {
        invocation: Invocation { extent, before_upgrade: false, evaluates: false, ..invocation },
        activity: if step.faults.is_empty() { Activity::Edits } else { Activity::CloudFaults },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::Feature;
    use crate::strategies::{PackSeed, Steering};

    #[test]
    fn a_mutant_is_valid_and_goes_on_from_its_parents_first_steps() {
        let offers = [Feature::all()];
        let seed = |index| PackSeed { run: 1, index, first: 0, size: 2 };
        let commands =
            [Feature::ImportCommand, Feature::StateMove, Feature::StateRemove, Feature::Taint];
        for index in 0..3000 {
            let wanted = commands.get(index as usize % 8).into_iter().copied().collect();
            let parents =
                seed(index).generate(&offers, &Steering { wanted, ..Steering::default() });
            parents.iter().for_each(|one| assert_eq!(one.check(), Ok(()), "{}", one.to_json()));
            if parents[0].schemas.is_empty() {
                continue;
            }
            let mutation = Mutation::draw(&mut seed(index).spare_dice(), &parents[0], &parents[1]);
            let kept = mutation.start.steps.len();
            let steering = Steering { mutation: Some(mutation), ..Steering::default() };
            for mutant in seed(10_000 + index).generate(&offers, &steering) {
                assert_eq!(mutant.check(), Ok(()), "{}", mutant.to_json());
                assert!(mutant.steps.len() > kept);
                // Changes to the schema of a type that is no longer used are dropped with it.
                let start = |whole: &Scenario| -> Vec<Step> {
                    let steps = whole.steps[..kept].iter().cloned();
                    steps.map(|step| Step { schemas: Default::default(), ..step }).collect()
                };
                assert_eq!(start(&mutant), start(&parents[0]));
            }
        }
    }
}
