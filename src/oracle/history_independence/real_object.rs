//! Judges how a real provider's object differs from that of a fresh apply, where it is seen in the
//! terms of its own schema: through an import, a data source or, if there is nothing else, state.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::oracle::origin::are_equivalent;
use crate::oracle::{Case, StepRun, Symptom, Verdict, Witness};
use crate::scenario::origin::View;
use crate::scenario::{NULL, Origin, Path, Resource, Value};
use crate::waiver::Waiver;

/// Returns the top-level attributes that it has reported.
pub(super) fn judge(
    case: &Case<'_>,
    [fresh, last]: [&StepRun<'_>; 2],
    own: &Resource,
    origin: &Origin,
    verdict: &mut Verdict,
) -> BTreeSet<String> {
    let (name, mut reported) = (own.name.as_str(), BTreeSet::new());
    let Some(schema) = case.scenario.schemas.get(&own.kind) else { return reported };
    let is_in_state = origin.view == Some(View::State);
    let object =
        |run: &StepRun<'_>| if is_in_state { run.stored(name) } else { run.live(name) }.clone();
    let [anew, kept] = [fresh, last].map(object);
    if [&anew, &kept].iter().any(|one| one.is_null() || !one.is_known()) {
        return reported;
    }
    let filled = |values: &Value| {
        let all = schema.leaves(values).into_iter();
        all.filter(|(_, value)| value.as_str() != Some("")).into_group_map()
    };
    let configured =
        |run: &StepRun<'_>| filled(run.step.resource(name).map_or(&NULL, |own| &own.values));
    let earlier =
        case.successes().filter(|run| run.index < last.index && run.step.command.applies());
    let earlier = earlier.map(|run| (configured(run), filled(&object(run)))).collect_vec();
    let (config, in_anew, in_kept) = (configured(last), filled(&anew), filled(&kept));
    for (names, attribute) in schema.all_attributes() {
        let (at, root) = (names.join("."), &names[0]);
        let [of_anew, of_kept] =
            [&in_anew, &in_kept].map(|all| all.get(&at).map_or(&[][..], Vec::as_slice));
        let lacks = |side: &[Value], value: &Value| {
            let is_unset_alike = side.is_empty() && value.means_none();
            !is_unset_alike && !side.iter().any(|other| are_equivalent(value, other))
        };
        let was_there = |value: &&Value| {
            earlier.iter().any(|(config, object)| {
                config.contains_key(&at) && object.get(&at).is_some_and(|all| all.contains(value))
            })
        };
        // Then the fresh apply is the one that is wrong, and its next plan shows that.
        let is_as_configured = config.get(&at).is_some_and(|wanted| {
            !wanted.iter().any(|value| lacks(of_kept, value))
                && !of_kept.iter().any(|value| lacks(wanted, value))
        });
        if is_as_configured {
            continue;
        }
        let is_lost = !is_in_state
            && config.contains_key(&at)
            && of_anew.iter().any(|value| lacks(of_kept, value));
        // In state, a configured value that differs is one that the provider takes for the same.
        let stays = !(is_in_state && config.contains_key(&at))
            && of_kept.iter().filter(was_there).any(|value| lacks(of_anew, value));
        // Removing such a value keeps it by design, and the user can write the default, or `[]`.
        let has_default = (attribute.is_computed() || names.len() > 1)
            && !config.contains_key(&at)
            && (attribute.kind.element().is_some()
                || of_anew
                    .iter()
                    .any(|value| !matches!(value, Value::Number(number) if *number < 0)));
        let violation = match (is_lost, stays) {
            (true, _) => last.violation(name, Symptom::WriteIsLost),
            (_, true) if has_default => last.violation(name, Symptom::ValueLivesOn).minor(),
            (_, true) => last.violation(name, Symptom::ValueLivesOn),
            _ => continue,
        };
        let mut violation = violation
            .at(&Path::attribute(root))
            .seeing(anew.field(root), kept.field(root))
            .grave_if(true);
        if is_in_state || fresh.stored(name).field(root) != last.stored(name).field(root) {
            violation = violation.shown_by(Witness::Remembers);
        }
        let is_random = origin.random.contains(root);
        if is_random || reported.insert(root.clone()) {
            verdict.violate_unless(is_random.then_some(Waiver::Random), violation);
        }
    }
    reported
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::Severity;
    use crate::oracle::fixture::Fixture;
    use crate::oracle::history_independence::RULE;

    /// What is reported if the object, but not state, stays as the first config made it.
    fn stuck(first: serde_json::Value, last: serde_json::Value) -> Vec<(String, Severity)> {
        let step =
            |values| json!({"resources": [{"name": "a", "type": "thing", "values": values}]});
        let mut run = Fixture::run(json!([step(first), step(last)])).on_real_provider();
        run.origin().view = Some(View::Import);
        run.trace[1].after = run.trace[0].after.clone();
        run.reported(&RULE).into_iter().map(|one| (one.symptom, one.severity)).collect()
    }

    #[test]
    fn a_lost_write_and_a_value_that_cannot_be_removed_are_major() {
        let major = |symptom: &str| vec![(format!("thing.note: {symptom}"), Severity::Major)];
        let lost = major("a configured value does not reach the real object");
        assert_eq!(stuck(json!({"note": "x"}), json!({"note": "y"})), lost);
        assert_eq!(stuck(json!({}), json!({"note": "y"})), lost);
        assert_eq!(
            stuck(json!({"note": "x"}), json!({})),
            major("a removed value lives on in the real object")
        );
        assert_eq!(stuck(json!({"note": "x"}), json!({"note": "X"})), []);
    }

    #[test]
    fn a_write_is_not_lost_where_only_the_fresh_apply_lacks_it() {
        let step = json!({"resources": [{"name": "a", "type": "thing", "values": {"note": "x"}}]});
        let [mut fresh, mut run] =
            [json!([step]), json!([step, step])].map(|all| Fixture::run(all).on_real_provider());
        fresh.trace[0].after.get_mut("a").unwrap().values.insert("note", "y".into());
        let origin = Origin { view: Some(View::Import), ..Origin::default() };
        let reported = |run: &Fixture| {
            let (case, twin) = (run.case(), fresh.case());
            let own = case.scenario.tested().unwrap();
            judge(&case, [&twin.steps[0], &case.steps[1]], own, &origin, &mut Verdict::default())
        };
        assert!(reported(&run).is_empty());
        run.trace[1].after.get_mut("a").unwrap().values.insert("note", "z".into());
        assert_eq!(reported(&run), ["note".to_owned()].into());
    }

    #[test]
    fn a_computed_value_that_stays_in_place_of_a_default_is_minor_and_has_its_attribute() {
        let symptom = "thing.zone: a removed value lives on in the real object".to_owned();
        assert_eq!(stuck(json!({"zone": "x"}), json!({})), [(symptom, Severity::Minor)]);
    }
}
