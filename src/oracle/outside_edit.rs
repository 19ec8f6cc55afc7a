use super::origin::are_equivalent;
use super::{Case, StepRun, Symptom, Verdict, Witness};
use crate::scenario::origin::View;
use crate::scenario::{Command, Difference, Drift, NULL, Origin, Path};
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
        let name = drift.resource();
        let is_as_applied = case
            .apply_before(run)
            .is_some_and(|applied| applied.step.resources == run.step.resources);
        let Some(origin) = case.scenario.origin_of(name).filter(|_| is_as_applied) else {
            continue;
        };
        let attribute =
            if let Drift::Set { attribute, .. } = drift { Some(attribute.as_str()) } else { None };
        let changes = seen_changes(run, name, attribute, origin);
        if attribute.is_some() && changes.is_empty() {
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

/// How the edit has taken the real object away from the config, in `edited` or else anywhere.
fn seen_changes<'r>(
    run: &StepRun<'r>,
    name: &str,
    edited: Option<&str>,
    origin: &Origin,
) -> Vec<Difference<'r>> {
    let config = run.step.resource(name).map_or(&NULL, |own| &own.values);
    let configured = edited.map(|attribute| config.field(attribute));
    let sides = run.record.before.get(name).zip(run.record.after.get(name));
    let Some((old, new)) =
        sides.filter(|(old, new)| old.values.is_known() && new.values.is_known())
    else {
        return Vec::new();
    };
    if configured.is_some_and(|value| value.is_null() || value.as_str() == Some("")) {
        return Vec::new();
    }
    // An import or a data source has the config's own attributes, and much else that may change.
    let has_attributes = !origin.is_observed && origin.view != Some(View::Files);
    let mut changes = old.values.differences(&new.values);
    changes.retain(|one| {
        let root = one.path.root().unwrap_or_default();
        let is_edited = edited.map_or(!config.field(root).is_null(), |edited| edited == root);
        // A config such as `tier = "automatic"` leaves the value to the server.
        let was_as_configured = configured.is_none_or(|value| {
            value.any(&mut |part| part.is_derived())
                || value.parts().len() > 1
                || are_equivalent(value, one.left)
        });
        !are_equivalent(one.left, one.right)
            && !origin.random.contains(root)
            && !origin.volatile.contains(root)
            && (!has_attributes || (is_edited && was_as_configured))
    });
    changes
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
