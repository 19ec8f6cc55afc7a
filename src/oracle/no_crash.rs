use crate::scenario::Path;
use itertools::Itertools;

use super::{Case, Symptom, Verdict, Witness};
use super::{StepRun, Violation};
use crate::trace::{Failure, FailureKind};
use crate::waiver::Waiver;

rule! {
    /// A valid scenario gives no panic, hang, cycle or error, under any option.
    ///
    /// Allowed: an error that the model predicts, and that says so. Each error of a command is
    /// judged by itself. Predicted are a call that the scenario fails, an interrupt and a kill;
    /// any error for a mistake, unless it calls itself a bug;
    /// `prevent_destroy`, `protect` and a failing precondition; an update, without a refresh, of an
    /// object that was deleted outside; an import of what does not exist, or of what must then be
    /// replaced; a targeted run that needs or moves something outside its targets; a request that
    /// names what is not in state; an ignored path that state lacks, on a release that does not
    /// allow for that; and, on an SDK, a program that lists an element of a set twice, or an API
    /// that answers so. Once two objects have been put at one address, any error is allowed, but
    /// no panic. A real provider may refuse any config but the one that it has just applied.
    "no-crash", Alone(check), needs: &[], judges_whole_calls: true
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    case.after_conflict.iter().for_each(|_| verdict.abstain(Waiver::AddressConflict));
    for run in case.all_steps() {
        verdict.applies();
        let mut is_first = true;
        for failure in run.record.said.failure.iter().flat_map(Failure::each) {
            let waiver = waiver(case, run, failure);
            // One error often brings others with it.
            verdict.violate_unless(
                waiver,
                Violation { is_consequence: !is_first, ..violation(case, run, failure) },
            );
            is_first &= waiver.is_some();
        }
    }
}

fn waiver(case: &Case<'_>, run: &StepRun<'_>, failure: &Failure) -> Option<Waiver> {
    let has_conflict = case.after_conflict.first().is_some_and(|first| first.index <= run.index);
    match failure.kind {
        FailureKind::Error if has_conflict => Some(Waiver::AddressConflict),
        FailureKind::Error if run.step.mistake.is_some() && failure.admits_bug() => None,
        FailureKind::Error => run.grounds_for(failure, case.traits).first().copied(),
        FailureKind::Refusal => {
            let was_accepted = case
                .apply_before(run)
                .is_some_and(|applied| applied.step.resources == run.step.resources);
            (!was_accepted || failure.is_not_the_providers()).then_some(Waiver::ProviderRefuses)
        }
        _ => None,
    }
}

fn violation(case: &Case<'_>, run: &StepRun<'_>, failure: &Failure) -> Violation {
    let symptom = Symptom::Failure.of([failure.kind.to_string(), gist(failure)]);
    let violation = run
        .violation(&failure.resource, symptom)
        .at(&faulted_attribute(case, failure))
        .seeing("success", &failure.summary);
    match failure.kind {
        FailureKind::Error | FailureKind::Refusal => {
            violation.shown_by(Witness::Prints(format!("Error: {}", failure.opening_words())))
        }
        FailureKind::Panic => violation.shown_by(Witness::Prints("goroutine ".into())),
        _ => violation,
    }
}

/// The first attribute that an engine's "Provider produced ..." error names, on a real provider.
fn faulted_attribute(case: &Case<'_>, failure: &Failure) -> Path {
    let own = case.scenario.block_named(&failure.resource).or(case.scenario.tested());
    let schema = own
        .and_then(|own| case.scenario.schemas.get(&own.kind))
        .filter(|own| own.origin.is_some() && failure.summary.starts_with("Provider "));
    let mut words =
        failure.detail.split('.').skip(1).filter_map(|rest| rest.split([':', '[', ' ']).next());
    words
        .find(|word| schema.is_some_and(|own| own.attributes.contains_key(*word)))
        .map(Path::attribute)
        .unwrap_or_default()
}

/// The part of a failure's summary that is the same whatever the names and values.
pub(crate) fn gist(failure: &Failure) -> String {
    match failure.kind {
        FailureKind::Panic => return failure.opening_words().to_owned(),
        FailureKind::Hang => return "no end".to_owned(),
        _ => {}
    }
    let outside = failure.summary.split(['(', ')', '"']).step_by(2).join(" ");
    let words = outside.split(' ').map(|word| word.trim_end_matches([':', ',', ';', '.']));
    let is_word = |word: &&str| word.chars().all(|letter| letter.is_ascii_alphabetic());
    // The text after the first name is mostly a location, so prefer the words before it.
    let opening = words.clone().take_while(is_word).filter(|word| word.len() > 1).collect_vec();
    let all = words.filter(|word| word.len() > 1 && is_word(word)).collect_vec();
    if opening.len() >= 4 { opening } else { all }.into_iter().take(12).join(" ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};

    fn update_after_deletion() -> Fixture {
        Fixture::run(json!([
            {"resources": [note("a", "x")]},
            {"refresh": false, "drift": [{"delete": {"resource": "a"}}], "resources": [note("a", "y")]},
        ]))
    }

    #[test]
    fn an_error_fails_and_its_symptom_holds_no_names() {
        let mut run = Fixture::run(json!([{"resources": [note("a", "x")]}]));
        run.assert_passes(&RULE);
        run.trace[0].said.failure =
            Some(Failure::new(FailureKind::Error, "Cycle: sim_thing.a", ""));
        run.assert_fails(&RULE, "error: Cycle");
    }

    #[test]
    fn a_summary_that_is_cut_short_has_the_same_gist_wherever_the_cut_falls() {
        for padding in 0..40 {
            let names = "module.m.sim_thing.a (destroy), ".repeat(30);
            let summary = format!("Cycle: a.{}, {names}", "b".repeat(padding + 1));
            assert_eq!(gist(&Failure::new(FailureKind::Error, &summary, "")), "Cycle");
        }
    }

    #[test]
    fn a_real_provider_may_refuse_a_new_config_but_not_the_one_that_it_applied() {
        let refusing = |text| {
            let mut run = Fixture::run(
                json!([{"resources": [note("a", "x")]}, {"resources": [note("a", text)]}]),
            )
            .on_real_provider();
            run.trace[1].said.failure =
                Some(Failure::new(FailureKind::Refusal, "Invalid value", ""));
            run
        };
        refusing("y").assert_exempts(&RULE, Waiver::ProviderRefuses);
        refusing("x").assert_fails(&RULE, "refusal: Invalid value");
    }

    #[test]
    fn a_panic_counts_even_after_two_objects_meet_at_one_address() {
        let both = json!([note("a", "x"), note("b", "x")]);
        let mut run = Fixture::run(json!([{"resources": both}, {"resources": [note("b", "x")]}]));
        run.scenario.steps[1].moved.push(crate::scenario::Move::new("a", "b"));
        run.trace[1].said.failure = Some(Failure::new(FailureKind::Error, "No room", ""));
        run.assert_exempts(&RULE, Waiver::AddressConflict);
        run.trace[1].said.failure = Some(Failure::new(FailureKind::Panic, "in save", ""));
        run.assert_fails(&RULE, "panic: in save");
    }

    #[test]
    fn a_predicted_refusal_is_exempt_but_another_error_there_is_not() {
        let mut run = update_after_deletion();
        run.assert_exempts(&RULE, Waiver::UpdateOfDeleted);
        let second = Failure::new(FailureKind::Error, "Cycle", "");
        run.trace[1].said.failure =
            run.trace[1].said.failure.take().map(|first| first.and(&second));
        run.assert_fails(&RULE, "error: Cycle");
        run.trace[1].said.failure = Some(Failure::new(FailureKind::Error, "Invalid index", ""));
        run.assert_fails(&RULE, "error: Invalid index");
    }

    #[test]
    fn pulumi_may_refuse_a_conflict_only_with_a_value_that_it_keeps() {
        let old = json!({"name": "a", "type": "thing", "values": {"note": "x"}});
        let new = json!({"name": "a", "type": "thing", "values": {"size": 1}, "ignore_changes": ["note"]});
        let mut run = Fixture::run(json!([{"resources": [old]}, {"resources": [new]}]));
        for name in ["note", "size"] {
            let attributes = &mut run.scenario.schemas.get_mut("thing").unwrap().attributes;
            attributes
                .get_mut(name)
                .unwrap()
                .declared
                .insert(crate::scenario::Declared::ConflictsWith);
        }
        run.traits.binding_plan = false;
        run.trace[1].said.failure =
            Some(Failure::new(FailureKind::Error, "Conflicting configuration arguments", ""));
        run.assert_exempts(&RULE, Waiver::IgnoredValueConflicts);
        run.scenario.steps[1].resources[0].ignore_changes.clear();
        run.assert_fails(&RULE, "error: Conflicting configuration arguments");
    }

    #[test]
    fn each_of_pulumis_refusals_needs_its_ground() {
        let refusing = |summary: &str, values| {
            let config = json!([{"name": "a", "type": "thing", "values": values}]);
            let mut run = Fixture::run(json!([{"resources": config}, {"resources": config}]));
            (run.traits.binding_plan, run.traits.targets_dependencies, run.traits.sees_quirks) =
                (false, false, true);
            run.traits.features.remove(&crate::scenario::Feature::IgnoreMissing);
            run.trace[1].said.failure = Some(Failure::new(FailureKind::Error, summary, ""));
            run
        };
        let mut run = refusing("cannot ignore changes", json!({}));
        run.assert_fails(&RULE, "error: cannot ignore changes");
        run.scenario.steps[1].resources[0].ignore_changes.insert("tags.k".parse().unwrap());
        run.assert_exempts(&RULE, Waiver::IgnoredPathIsRefused);

        let mut run = refusing("could not be found in the stack", json!({}));
        run.assert_fails(&RULE, "error: could not be found in the stack");
        run.scenario.steps[1].targets.insert("b".into());
        run.assert_exempts(&RULE, Waiver::TargetIsNotInStack);

        let mut run = refusing("still specify an ID", json!({}));
        run.scenario.steps[1].replace.insert("a".into());
        run.assert_fails(&RULE, "error: still specify an ID");
        run.scenario.steps[1].resources[0].import = true;
        let object = std::mem::take(&mut run.trace[0].said.state.0)
            .pop()
            .map(|held| run.trace[0].after[&held.id].clone());
        run.trace[1].before.insert("a@0".into(), object.unwrap());
        run.assert_exempts(&RULE, Waiver::ImportIsReplaced);

        let differs = "inputs to import do not match";
        run.trace[1].said.failure = Some(Failure::new(FailureKind::Error, differs, ""));
        run.traits.imports_with_diff = true;
        run.assert_fails(&RULE, "error: inputs to import do not match");
        run.traits.imports_with_diff = false;
        run.assert_exempts(&RULE, Waiver::ImportDiffers);

        let mut run = refusing("Duplicate Set Element", json!({"rule": [{"key": "p"}]}));
        run.assert_fails(&RULE, "error: Duplicate Set Element");
        run.scenario.steps[1].resources[0].values =
            serde_json::from_value(json!({"rule": [{"key": "p"}, {"key": "p"}]})).unwrap();
        run.assert_exempts(&RULE, Waiver::DuplicateSetElement);
    }
}
