//! History independence, where what is random has been learnt and not declared.

use itertools::Itertools;

use super::configured;
use crate::oracle::{Case, Severity, StepRun, Verdict, Violation, Witness};
use crate::scenario::{Attribute, Difference, NULL, Path, Value};

/// `fresh` is the same config applied to nothing.
pub(in crate::oracle) fn check(
    case: &Case<'_>,
    last: &StepRun<'_>,
    fresh: &StepRun<'_>,
    verdict: &mut Verdict,
) {
    let Some(own) = case.scenario.tested().and_then(|own| last.step.resource(&own.name)) else {
        return;
    };
    let Some(schema) =
        case.scenario.schemas.get(&own.kind).filter(|_| own.ignore_changes.is_empty())
    else {
        return;
    };
    let (name, block, origin) =
        (own.name.as_str(), schema.block(), schema.origin.clone().unwrap_or_default());
    let config = configured(case, last, name);
    let earlier = case.steps[..last.index].iter().filter(|run| run.step.command.applies());
    let earlier = earlier.map(|run| (configured(case, run, name), run.stored(name))).collect_vec();
    let is_set =
        |config: &Value, path: &Path| config.get(path).is_some_and(|value| !value.is_null());
    let stays = |one: &Difference<'_>| {
        earlier.iter().any(|(config, stored)| {
            is_set(config, &one.path) && stored.get(&one.path) == Some(one.right)
        })
    };
    let is_random =
        |one: &Difference<'_>| one.path.root().is_some_and(|root| origin.random.contains(root));
    let is_computed = |one: &Difference<'_>| {
        block.attributes_along(&one.path).iter().any(|(_, own)| Attribute::is_computed(own))
    };
    let violation = |symptom: &str, one: &Difference<'_>| {
        Violation::new(last.index, name, symptom).at(&one.path).seeing(one.left, one.right)
    };
    let minor = |violation: Violation| Violation { severity: Severity::Minor, ..violation };

    verdict.applies();
    let differences = fresh.stored(name).differences(last.stored(name));
    // What is computed may follow from any of these, so they explain it.
    let is_explained = differences.iter().any(|one| {
        !one.is_null_against_empty()
            && (stays(one)
                || is_set(&config, &one.path)
                || (is_random(one) && one.path.root() != Some("id")))
    });
    for one in &differences {
        let found = match () {
            () if is_set(&config, &one.path) => {
                Err("the provider takes the two values for the same")
            }
            () if one.is_null_against_empty()
                && origin.has_no_null
                && !earlier.iter().any(|(config, _)| is_set(config, &one.path)) =>
            {
                Err("it comes of a refresh, which is judged by itself")
            }
            () if one.is_null_against_empty() && (origin.has_no_null || !is_computed(one)) => {
                Ok(Violation::of_value(last.index, name, "state", one))
            }
            () if stays(one) && is_computed(one) => {
                Ok(minor(violation("an Optional+Computed value stays after it is removed", one)))
            }
            () if stays(one) => Ok(violation("remove it, and its old value stays", one)),
            () if is_random(one) => Err("it is random"),
            () if !is_computed(one) => Ok(violation("state depends on history", one)),
            () if is_explained => Err("it may follow from a value that differs by rights"),
            () => Ok(minor(violation("a computed value depends on history", one))),
        };
        match found {
            Ok(found) => verdict.violate(found.shown_by(Witness::Remembers)),
            Err(excuse) => verdict.exempt(excuse),
        }
    }

    let has_stayed = differences.iter().any(|one| stays(one) && !one.is_null_against_empty());
    let [anew, kept] = [fresh, last].map(|run| run.live(name));
    // The real object may be nothing at all, as a grant of no privileges is.
    let seen = if anew.is_known() && kept.is_known() {
        anew.differences(kept)
    } else {
        NULL.differences(&NULL)
    };
    for one in &seen {
        let excuses =
            [(is_random(one), "it is random"), (has_stayed, "state shows the value that stayed")];
        let excuse = excuses.into_iter().find_map(|(holds, excuse)| holds.then_some(excuse));
        verdict.violate_unless(excuse, violation("the real object depends on history", one));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::oracle::fixture::{Fixture, note};
    use crate::oracle::history_independence::HistoryIndependence;

    fn removal() -> Fixture {
        Fixture::run(json!([{"resources": [note("a", "x")]}, {"resources": [{"name": "a", "type": "thing"}]}])).foreign()
    }

    #[test]
    fn a_removed_value_must_leave_state() {
        let mut run = removal();
        run.assert_passes(&HistoryIndependence);
        run.trace[1].said.state.0[0].values.insert("note", "x".into());
        run.assert_fails(&HistoryIndependence, "remove it, and its old value stays");
    }

    #[test]
    fn the_real_object_may_differ_only_where_it_is_random() {
        let mut run = removal();
        run.trace[1].after.get_mut("a").unwrap().values.insert("oid", 7.into());
        run.assert_fails(&HistoryIndependence, "the real object depends on history");
        run.origin().random.insert("oid".into());
        run.assert_exempts(&HistoryIndependence, "it is random");
        run.trace[1].after.get_mut("a").unwrap().values.insert("note", "x".into());
        run.assert_fails(&HistoryIndependence, "the real object depends on history");
    }
}
