//! Judges differences from a fresh apply when the model makes no prediction, as on a real provider.
//! Which values may differ is then inferred from the history, and from the attributes that trial
//! creates have shown to be random.

use itertools::Itertools;

use super::real_object;
use crate::oracle::{Case, StepRun, Symptom, Verdict, Violation, Witness, first_that_holds};
use crate::scenario::origin::View;
use crate::scenario::{Difference, NULL, Path, Resource, Value, block_of};
use crate::waiver::Waiver;

/// `in_state` and `in_object` have the fresh apply's value on the left.
pub(super) fn judge(
    case: &Case<'_>,
    last: &StepRun<'_>,
    fresh: Option<&StepRun<'_>>,
    own: &Resource,
    [in_state, in_object]: [&[Difference<'_>]; 2],
    verdict: &mut Verdict,
) {
    let (name, block) = (own.name.as_str(), block_of(&case.scenario.schemas, &own.kind));
    let origin = case.scenario.origin_of(name).cloned().unwrap_or_default();
    let has_own_terms = !origin.is_observed && origin.view.is_some_and(|view| view != View::Files);
    let in_real_object = fresh
        .filter(|_| has_own_terms)
        .map(|fresh| real_object::judge(case, [fresh, last], own, &origin, verdict));
    let configured =
        |run: &StepRun<'_>| block.conform(run.step.resource(name).map_or(&NULL, |own| &own.values));
    let earlier = case.steps[..last.index].iter().filter(|run| run.step.command.applies());
    let config = configured(last);
    let earlier = earlier.map(|run| (configured(run), run.stored(name))).collect_vec();
    let is_set =
        |config: &Value, path: &Path| config.get(path).is_some_and(|value| !value.is_null());
    let stays = |one: &Difference<'_>| {
        earlier.iter().any(|(config, stored)| {
            is_set(config, &one.path) && stored.get(&one.path) == Some(one.right)
        })
    };
    let is_random =
        |one: &Difference<'_>| one.path.root().is_some_and(|root| origin.random.contains(root));
    let violation = |symptom, one: &Difference<'_>| {
        last.violation(name, symptom).at(&one.path).seeing(one.left, one.right)
    };

    // A computed value may be derived from any such difference, so it may then differ too.
    let is_explained = in_state.iter().filter(|one| !one.is_null_against_empty()).any(|one| {
        stays(one)
            || is_set(&config, &one.path)
            || (is_random(one) && one.path.root() != Some("id"))
    });
    let is_reported = |one: &Difference<'_>| {
        in_real_object.as_ref().zip(one.path.root()).is_some_and(|(all, root)| all.contains(root))
    };
    let is_explained = is_explained || in_real_object.as_ref().is_some_and(|all| !all.is_empty());
    for one in in_state.iter().filter(|one| !is_reported(one)) {
        // The protocol cannot mark a block as computed, though SDKv2 has such blocks.
        let is_computed = block
            .attributes_along(&one.path)
            .iter()
            .any(|(_, own)| own.is_computed() || (origin.view.is_some() && own.kind.is_block()));
        let was_set = earlier.iter().any(|(config, _)| is_set(config, &one.path));
        let found = match () {
            () if is_set(&config, &one.path) => Err(Waiver::TakenForTheSame),
            () if one.is_null_against_empty() && origin.has_no_null && !was_set => {
                Err(Waiver::ComesOfRefresh)
            }
            () if one.is_null_against_empty() && (origin.has_no_null || !is_computed) => {
                Ok(Violation::of_value(last.index, name, "state", one))
            }
            () if stays(one) && is_computed => {
                Ok(violation(Symptom::ComputedValueStays, one).minor())
            }
            () if stays(one) => Ok(violation(Symptom::RemovedValueStays, one)),
            () if is_random(one) => Err(Waiver::Random),
            () if !is_computed => Ok(violation(Symptom::StateDependsOnHistory, one)),
            () if is_explained => Err(Waiver::FollowsFromAnother),
            () => Ok(violation(Symptom::ComputedDependsOnHistory, one).minor()),
        };
        match found {
            Ok(found) if has_own_terms => {
                verdict.violate(found.minor().shown_by(Witness::Remembers))
            }
            Ok(found) => verdict.violate(found.shown_by(Witness::Remembers)),
            Err(waiver) => {
                verdict.violate_unless(Some(waiver), violation(Symptom::StateDependsOnHistory, one))
            }
        }
    }
    // Only a value that was removed from the config is reported above. Where the config has a new
    // value and the object keeps the old one, the write is lost.
    let has_stayed = in_state
        .iter()
        .any(|one| stays(one) && !one.is_null_against_empty() && !is_set(&config, &one.path));
    for one in in_object.iter().filter(|_| !has_own_terms) {
        let excuses = [(is_random(one), Waiver::Random), (has_stayed, Waiver::StateShowsIt)];
        verdict.violate_unless(
            first_that_holds(excuses),
            violation(Symptom::ObjectDependsOnHistory, one).grave_if(true),
        );
    }
}

#[cfg(test)]
mod tests {
    use crate::waiver::Waiver;
    use serde_json::json;

    use crate::oracle::fixture::{Fixture, note};
    use crate::oracle::history_independence::RULE;

    fn removal() -> Fixture {
        Fixture::run(json!([{"resources": [note("a", "x")]}, {"resources": [{"name": "a", "type": "thing"}]}])).on_real_provider()
    }

    #[test]
    fn a_removed_value_must_leave_state() {
        let mut run = removal();
        run.assert_passes(&RULE);
        run.trace[1].said.state.0[0].values.insert("note", "x".into());
        run.assert_fails(&RULE, "remove it, and its old value stays");
    }

    #[test]
    fn a_write_that_neither_state_nor_the_object_gets_is_grave() {
        let mut run =
            Fixture::run(json!([{"resources": [note("a", "x")]}, {"resources": [note("a", "y")]}]))
                .on_real_provider();
        run.trace[1].said.state = run.trace[0].said.state.clone();
        run.trace[1].after = run.trace[0].after.clone();
        let found = run.reported(&RULE);
        assert!(
            found.iter().any(|one| one.is_grave
                && one.symptom == "thing.note: the real object depends on history"),
            "{found:#?}"
        );
    }

    #[test]
    fn the_real_object_may_differ_only_where_it_is_random() {
        let mut run = removal();
        run.trace[1].after.get_mut("a").unwrap().values.insert("oid", 7.into());
        run.assert_fails(&RULE, "the real object depends on history");
        run.origin().random.insert("oid".into());
        run.assert_exempts(&RULE, Waiver::Random);
        run.trace[1].after.get_mut("a").unwrap().values.insert("note", "x".into());
        run.assert_fails(&RULE, "the real object depends on history");
    }

    #[test]
    fn a_difference_in_state_passes_only_on_one_of_its_grounds() {
        let holding = |attribute: &str, value| {
            let mut run = Fixture::run(
                json!([{"resources": [note("a", "x")]}, {"resources": [note("a", "y")]}]),
            )
            .on_real_provider();
            run.trace[1].said.state.0[0].values.insert(attribute, value);
            run
        };
        let mut run = holding("note", "Y".into());
        run.assert_exempts(&RULE, Waiver::TakenForTheSame);
        run.trace[1].said.state.0[0].values.insert("arn", "other".into());
        run.assert_exempts(&RULE, Waiver::FollowsFromAnother);
        holding("arn", "other".into()).assert_reports(&RULE);
        holding("size", 1.into()).assert_reports(&RULE);

        let mut run = holding("size", 0.into());
        run.assert_reports(&RULE);
        run.origin().has_no_null = true;
        run.assert_exempts(&RULE, Waiver::ComesOfRefresh);
    }

    #[test]
    fn an_object_that_keeps_a_removed_value_is_reported_once() {
        let mut run = removal();
        run.trace[1].after = run.trace[0].after.clone();
        run.assert_fails(&RULE, "the real object depends on history");
        run.trace[1].said.state = run.trace[0].said.state.clone();
        assert_eq!(run.reported(&RULE).len(), 1);
        run.origin().volatile.insert("note".into());
        run.assert_exempts(&RULE, Waiver::StateShowsIt);
    }
}
