//! Shrinks a failing scenario with the model alone. An edit that leaves the failing instance in the
//! same situation probably leaves the failure too, and trying it takes no engine call.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::circumstance::{Circumstance, Encounter, encounters};
use super::rehearsal::rehearse;
use super::situation::hash;
use crate::oracle::Violation;
use crate::scenario::{Scenario, address};
use crate::strategies::shrink::{Grain, bulk};
use crate::target::Subject;
use crate::trace::Action;

/// A larger scenario takes too long to rehearse, and its failure is mostly a race.
const MAX_BULK: usize = 120;

/// What holds for an instance in the last step, by hash.
type Facts = BTreeMap<u32, Bearing>;

/// How a fact may bear on a failure.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Bearing {
    /// It decides what becomes of the instance.
    Decides,
    /// It sends the instance down another path through the engine.
    Path,
    Incidental,
}

/// Smaller forms of `scenario`, which fails in its last step. In the first, the instance of the
/// violation meets all that it did. In the last ones, it is on one of its paths, or on none.
pub(crate) fn guesses(
    scenario: &Scenario,
    violation: &Violation,
    subject: &Subject,
) -> Vec<Scenario> {
    let is_modelled = scenario.steps.iter().all(|one| one.mistake.is_none())
        && !violation.code.is_of_expression();
    if !is_modelled || bulk(scenario) > MAX_BULK {
        return Vec::new();
    }
    let mut all = facts(scenario, subject);
    // An error is mostly about no instance, and then any may have caused it.
    let own = all.remove(&violation.resource);
    let wanted = own.map_or_else(|| all.into_values().unique().collect(), |own| vec![own]);
    let keeping = |start: &Scenario, is_kept: &dyn Fn(u32, Bearing) -> bool| {
        let mut kept = wanted.clone();
        kept.iter_mut().for_each(|facts| facts.retain(|id, bearing| is_kept(*id, *bearing)));
        smallest(start, &kept, subject)
    };
    let whole = keeping(scenario, &|_, _| true);
    let on_paths = keeping(&whole, &|_, bearing| bearing <= Bearing::Path);
    let paths = wanted.iter().flatten().filter(|(_, bearing)| **bearing == Bearing::Path).unique();
    let on_one = paths.map(|(id, _)| Some(*id)).chain([None]).map(|path| {
        keeping(&on_paths, &|id, bearing| bearing == Bearing::Decides || Some(id) == path)
    });
    [whole, on_paths.clone()].into_iter().chain(on_one).unique().collect()
}

/// Makes each edit after which every one of `wanted` still holds for some instance.
fn smallest(start: &Scenario, wanted: &[Facts], subject: &Subject) -> Scenario {
    let (strategy, mut best, mut tried) =
        (subject.target.shrinking(), start.clone(), HashSet::new());
    let has_wanted = |scenario: &Scenario| {
        let met = facts(scenario, subject);
        let holds = |all: &Facts| met.values().any(|own| all.keys().all(|id| own.contains_key(id)));
        wanted.iter().all(holds)
    };
    loop {
        let edits = strategy.edits(&best).into_iter().filter(|edit| edit.grain <= Grain::Medium);
        let smaller = edits.sorted_by_key(|edit| edit.grain).find_map(|edit| {
            let edited = (!tried.contains(&edit.label)).then(|| edit.apply(strategy, &best));
            let smaller = edited?.filter(|one| subject.can_run(one) && has_wanted(one));
            tried.extend(smaller.is_none().then_some(edit.label));
            smaller
        });
        match smaller {
            Some(smaller) => best = smaller,
            None => return best,
        }
    }
}

/// The facts of each instance, by address. What its neighbours do is among them.
fn facts(scenario: &Scenario, subject: &Subject) -> BTreeMap<String, Facts> {
    let rehearsed = rehearse(scenario, subject);
    let (Some(last), Some(met)) = (rehearsed.last(), encounters(scenario, &rehearsed).pop()) else {
        return BTreeMap::new();
    };
    let needs = |from: &str, to: &String| {
        let held = last.forecast.resources.get(from).and_then(|own| own.instance.as_ref());
        last.layout.needs(from).contains(to) || held.is_some_and(|held| held.needs.contains(to))
    };
    let of_instance = |name: &String, one: &Encounter| {
        let mut all = own_facts(one);
        let others = met.iter().filter(|(other, theirs)| {
            theirs.action != Some(Action::Same)
                && address::declared(other) != address::declared(name)
        });
        for (other, theirs) in others {
            let edge = [needs(name, other), needs(other, name)];
            let deciding = own_facts(theirs).into_iter().filter(|(_, it)| *it == Bearing::Decides);
            let tied = deciding.filter(|_| edge.contains(&true));
            all.extend(tied.map(|(id, bearing)| (hash((edge, theirs.action, id)), bearing)));
        }
        all
    };
    met.iter().map(|(name, one)| (name.clone(), of_instance(name, one))).collect()
}

fn own_facts(one: &Encounter) -> Facts {
    let bearing = |circumstance: &Circumstance| match circumstance {
        // It would keep an earlier step, whatever that did.
        Circumstance::After(..) => None,
        Circumstance::Edit(_) => Some(Bearing::Decides),
        _ if circumstance.rule(one.action).is_some() => Some(Bearing::Decides),
        _ if circumstance.is_path() => Some(Bearing::Path),
        _ => Some(Bearing::Incidental),
    };
    let each = one.circumstances.iter().filter_map(|it| Some((hash(it), bearing(it)?)));
    each.chain([(hash((one.kind, one.action, one.is_judged)), Bearing::Decides)]).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::scenario::Feature;

    #[test]
    fn the_guesses_keep_the_reason_for_a_replacement_and_each_path_by_itself() {
        let config = json!([
            {"name": "m", "role": "module"},
            {"name": "m.a", "type": "thing"},
            {"name": "m.b", "type": "thing", "replace_triggered_by": [{"$ref": "m.a.id"}]},
            {"name": "m.c", "type": "thing", "depends_on": ["m.b"]},
        ]);
        let last = json!({"refresh": false, "replace": ["m.a"], "resources": config});
        let steps = json!([{"resources": config}, {"resources": config}, last]);
        let whole = json!({"format": 1, "schemas": {"thing": {}}, "steps": steps});
        let scenario = Scenario::parse("", &whole.to_string()).unwrap();
        let violation = Violation { resource: "m.b".into(), ..Violation::default() };
        let all = guesses(&scenario, &violation, &Subject::new("tofu@1.11.5").unwrap());
        let outline = |one: &Scenario| {
            assert!(one.steps.len() == 2 && one.steps[1].replace.len() == 1);
            [Feature::Module, Feature::NoRefresh].map(|path| one.features().contains(&path))
        };
        assert_eq!(all.iter().map(outline).unique().count(), 4);
    }
}
