//! The generators as a proptest strategy and as `arbitrary::Arbitrary`.

use arbitrary::Unstructured;
use proptest::prelude::Rng;
use proptest::strategy::{NewTree, Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use super::shrink::{Edit, GeneratedTypes, Shrink};
use super::{Dice, Shape, Steering};
use crate::scenario::{Feature, Features, Scenario};

fn generate(mut dice: Dice<'_>, offered: &Features) -> Scenario {
    let shape = Shape::generate(&mut dice, offered, &Steering::default());
    super::scenario(&mut dice, &shape)
}

/// Scenarios for a subject that has these features. `any::<Scenario>()` has [`Feature::core`].
pub fn scenarios_with(features: Features) -> ScenarioStrategy {
    ScenarioStrategy(features)
}

/// A proptest strategy for scenarios.
#[derive(Debug, Clone)]
pub struct ScenarioStrategy(Features);

impl Strategy for ScenarioStrategy {
    type Tree = ScenarioTree;
    type Value = Scenario;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        let failing =
            generate(Dice::new(|bound| runner.rng().next_u32() as usize % bound), &self.0);
        Ok(ScenarioTree { failing, trial: None, untried: None })
    }
}

/// Shrinks a scenario by its structure: steps, resources, schemas, values and options.
pub struct ScenarioTree {
    failing: Scenario,
    trial: Option<Scenario>,
    untried: Option<std::vec::IntoIter<Edit>>,
}

impl ScenarioTree {
    fn advance(&mut self) -> bool {
        let untried =
            self.untried.get_or_insert_with(|| GeneratedTypes.edits(&self.failing).into_iter());
        self.trial = untried.find_map(|edit| edit.apply(&GeneratedTypes, &self.failing));
        self.trial.is_some()
    }
}

impl ValueTree for ScenarioTree {
    type Value = Scenario;

    fn current(&self) -> Scenario {
        self.trial.as_ref().unwrap_or(&self.failing).clone()
    }

    fn simplify(&mut self) -> bool {
        if let Some(smaller) = self.trial.take() {
            (self.failing, self.untried) = (smaller, None);
        }
        self.advance()
    }

    fn complicate(&mut self) -> bool {
        let had_trial = self.trial.is_some();
        if had_trial {
            self.advance();
        }
        had_trial
    }
}

impl proptest::arbitrary::Arbitrary for Scenario {
    type Parameters = ();
    type Strategy = ScenarioStrategy;

    fn arbitrary_with((): ()) -> ScenarioStrategy {
        scenarios_with(Feature::core())
    }
}

impl<'a> arbitrary::Arbitrary<'a> for Scenario {
    fn arbitrary(bytes: &mut Unstructured<'a>) -> arbitrary::Result<Self> {
        Ok(generate(
            Dice::new(|bound| bytes.choose_index(bound).unwrap_or_default()),
            &Feature::core(),
        ))
    }
}
