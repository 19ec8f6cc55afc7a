use super::origin::are_equivalent;
use super::{Case, Symptom, Verdict, Witness};
use crate::scenario::origin::View;
use crate::scenario::{Command, Drift, Path};
use crate::trace::Action;

rule! {
    /// An object that is edited outside is noticed by the next plan, and put right by the next apply.
    ///
    /// It judges a real provider. The edit is another config, applied from a copy of the state, or the
    /// `edit` command of the settings. The former counts only if the real object is seen to change.
    "outside-edit", Alone(check), needs: &[crate::trace::Evidence::ObservedObject]
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    for run in case.successes().filter(|run| run.step.refresh && run.step.command == Command::Plan)
    {
        let [drift @ (Drift::Set { .. } | Drift::Edit { .. })] = &run.step.drift[..] else {
            continue;
        };
        let (name, record) = (drift.resource(), run.record);
        let is_as_applied = case
            .apply_before(run)
            .is_some_and(|applied| applied.step.resources == run.step.resources);
        let Some(origin) = case.scenario.origin_of(name).filter(|_| is_as_applied) else {
            continue;
        };
        let attribute =
            if let Drift::Set { attribute, .. } = drift { Some(attribute.as_str()) } else { None };
        let configured =
            run.step.resource(name).zip(attribute).map(|(own, name)| own.values.field(name));
        let sides = record.before.get(name).zip(record.after.get(name));
        let sides = sides.filter(|(old, new)| old.values.is_known() && new.values.is_known());
        let mut changes =
            sides.map(|(old, new)| old.values.differences(&new.values)).unwrap_or_default();
        // An import or a data source has the config's own attributes, and much else that may change.
        let has_attributes = !origin.is_observed && origin.view != Some(View::Files);
        changes.retain(|one| {
            let root = one.path.root().unwrap_or_default();
            let is_configured =
                run.step.resource(name).is_some_and(|own| !own.values.field(root).is_null());
            // A config such as `tier = "automatic"` leaves the value to the server.
            let was_as_configured = || {
                configured.is_none_or(|value| {
                    value.any(&mut |part| part.is_derived())
                        || value.parts().len() > 1
                        || are_equivalent(value, one.left)
                })
            };
            !are_equivalent(one.left, one.right)
                && (!has_attributes || was_as_configured())
                && !origin.random.contains(root)
                && !origin.volatile.contains(root)
                && (!has_attributes || attribute.map_or(is_configured, |edited| edited == root))
        });
        if attribute.is_some()
            && (changes.is_empty()
                || configured.is_some_and(|value| value.is_null() || value.as_str() == Some("")))
        {
            continue;
        }
        verdict.applies();
        let path = attribute.map(Path::attribute).unwrap_or_default();
        if run.action(name) == Action::Same {
            let actual = changes.first().map_or("no change".to_owned(), |one| {
                format!(
                    "no change, though the real object's {} went from {} to {}",
                    one.path, one.left, one.right
                )
            });
            let violation =
                run.violation(name, Symptom::EditUnnoticed).at(&path).seeing("a change", actual);
            verdict.violate(violation.grave_if(true).shown_by(Witness::Plans(Action::Same)));
            continue;
        }
        let next = case
            .steps
            .get(run.index + 1)
            .filter(|next| next.applies_in_full() && next.step.resources == run.step.resources);
        let Some(next) = next.filter(|next| next.live(name).is_known()) else { continue };
        if let Some(left) =
            changes.iter().find(|one| next.live(name).get(&one.path) == Some(one.right))
        {
            let violation = next.violation(name, Symptom::EditNotMended).at(&path);
            verdict.violate(violation.seeing(left.left, left.right).grave_if(true));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};

    #[test]
    fn an_edit_that_reaches_the_object_must_be_seen_and_undone() {
        let config = json!([note("a", "x")]);
        let drift = json!([{"set": {"resource": "a", "attribute": "note", "value": "y"}}]);
        let edit = json!({"command": "plan", "drift": drift, "resources": config});
        let mut run = Fixture::run(json!([{"resources": config}, edit, {"resources": config}]))
            .on_real_provider();
        run.trace[1].before = run.trace[0].after.clone();
        run.assert_passes(&RULE);
        run.trace[2].after = run.trace[1].after.clone();
        run.assert_fails(&RULE, "an edit outside is not undone by the next apply");
        run.trace[1].said.plan.clear();
        run.assert_fails(&RULE, "an edit outside goes unnoticed");
        run.trace[1].after = run.trace[0].after.clone();
        assert_eq!(run.reported(&RULE), []);
    }
}
