//! What the generators make is valid and varied, and shrinking keeps it valid.

use arbitrary::Unstructured;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, TestError, TestRunner};
use samestate::Scenario;
use samestate::scenario::{Feature, Features, Fields, Type};
use samestate::strategies::scenarios_with;

fn sample(features: &Features, count: usize) -> Vec<Scenario> {
    let (mut runner, strategy) = (TestRunner::deterministic(), scenarios_with(features.clone()));
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

#[test]
fn scenarios_are_valid_survive_json_and_reach_every_feature() {
    let mut reached = Features::new();
    for scenario in sample(&Feature::all(), 5000) {
        assert_eq!(
            Scenario::parse("generated", &scenario.to_json()),
            Ok(scenario.clone()),
            "{}",
            scenario.to_json()
        );
        reached.extend(scenario.features());
    }
    assert_eq!(reached, Feature::all());
}

#[test]
fn a_subject_is_offered_only_what_it_has() {
    let without = |lacks: &[Feature]| &Feature::all() - &lacks.iter().copied().collect();
    let offers = [
        &Feature::core()
            - &[Feature::Object, Feature::NestedCollection, Feature::CollectionDefault].into(),
        without(&[
            Feature::DataSource,
            Feature::Length,
            Feature::Local,
            Feature::ImportBlock,
            Feature::StateMove,
            Feature::IgnoreMissing,
            Feature::Forget,
        ]),
        without(&[
            Feature::Exclude,
            Feature::TargetDependents,
            Feature::Import,
            Feature::ImportBlock,
            Feature::Removed,
        ]),
    ];
    for offer in offers {
        for scenario in sample(&offer, 1500) {
            assert_eq!(&scenario.features() - &offer, Features::new(), "{}", scenario.to_json());
        }
    }
}

#[test]
fn a_list_of_blocks_holding_a_single_block_holding_a_set_of_blocks_comes_up() {
    fn blocks(fields: &Fields, nesting: char) -> impl Iterator<Item = &Fields> {
        fields.values().filter_map(move |attribute| match (nesting, &attribute.kind) {
            ('1', Type::Block(inner)) => Some(inner),
            ('l', Type::List(of)) | ('s', Type::Set(of)) => {
                if let Type::Block(inner) = &**of {
                    Some(inner)
                } else {
                    None
                }
            }
            _ => None,
        })
    }
    let has_it = |fields| {
        blocks(fields, 'l')
            .flat_map(|list| blocks(list, '1'))
            .any(|single| blocks(single, 's').count() > 0)
    };
    let scenarios = sample(&Feature::core(), 3000);
    assert!(
        scenarios
            .iter()
            .flat_map(|scenario| scenario.schemas.values())
            .any(|schema| has_it(&schema.attributes))
    );
}

#[test]
fn proptest_shrinks_by_structure_and_only_to_valid_scenarios() {
    let config =
        Config { failure_persistence: None, max_shrink_iters: 10_000, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRunner::deterministic().new_rng());
    let invalid = std::cell::Cell::new(0);
    let outcome = runner.run(&scenarios_with(Feature::all()), |scenario| {
        invalid.set(invalid.get() + usize::from(scenario.validate().is_err()));
        prop_assert!(!scenario.features().contains(&Feature::UnsetValue));
        Ok(())
    });
    let Err(TestError::Fail(_, smallest)) = outcome else { panic!("no scenario unsets a value") };
    assert_eq!(invalid.get(), 0);
    assert_eq!(smallest.steps.iter().map(|step| step.resources.len()).collect::<Vec<_>>(), [1, 1]);
    assert_eq!(smallest.features(), [Feature::UnsetValue].into(), "{}", smallest.to_json());
}

proptest! {
    #[test]
    fn any_bytes_make_a_valid_scenario(bytes in prop::collection::vec(any::<u8>(), 0..600)) {
        let scenario: Scenario = Unstructured::new(&bytes).arbitrary().unwrap();
        prop_assert_eq!(scenario.validate(), Ok(()));
    }
}
