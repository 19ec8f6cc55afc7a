use crate::scenario::Path;
use itertools::Itertools;

use super::{Case, Cause, Symptom, Verdict, Witness};
use crate::trace::{Failure, FailureKind};

rule! {
    /// A valid scenario gives no panic, hang, cycle or error, under any option.
    ///
    /// Allowed: a refusal that the model predicts, and that says so. Those are a call that the
    /// scenario fails, and an interrupt; `prevent_destroy`, `protect` and a failing precondition; an
    /// update, without a refresh, of an object that was deleted outside; an import of what does not
    /// exist, of what must then be replaced, or by hand where a `count` is not known; a targeted run that needs or moves something outside
    /// its targets; a request that names what is not in state; an ignored path that state lacks, on a
    /// release that does not allow for that; and, on an SDK, a program that lists
    /// an element of a set twice, or an API that answers so. A real provider may refuse any config but the one that it has just
    /// applied.
    "no-crash", Alone(check), needs: &[], judges_whole_calls: true
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    for run in &case.steps {
        verdict.applies();
        let Some(failure) = &run.record.said.failure else { continue };
        let said = failure.text();
        let says = |phrase: &&str| said.contains(phrase);
        let predicted =
            failure.kind == FailureKind::Error && run.forecast.refusals.iter().any(says);
        let was_accepted = case
            .apply_before(run)
            .is_some_and(|applied| applied.step.resources == run.step.resources);
        if failure.kind == FailureKind::Refusal && !was_accepted {
            verdict.exempt("the provider refused the config");
            continue;
        }
        let symptom = Symptom::Failure.of([failure.kind.to_string(), gist(failure)]);
        let violation = run
            .violation(&failure.resource, symptom)
            .at(&faulted_attribute(case, failure))
            .seeing("success", &failure.summary);
        let shown = match failure.kind {
            FailureKind::Error | FailureKind::Refusal => {
                // These errors are generic: many different bugs give the same summary, so any
                // feature of the scenario may be what tells them apart.
                let is_vague = ["Cycle", "Provider produced", "Instance cannot be destroyed"]
                    .iter()
                    .any(|start| failure.summary.starts_with(start));
                let cause = if is_vague { Cause::Anything } else { Cause::Request };
                violation
                    .caused_by(cause)
                    .shown_by(Witness::Prints(format!("Error: {}", opening_words(failure))))
            }
            FailureKind::Panic => {
                violation.caused_by(Cause::Request).shown_by(Witness::Prints("goroutine ".into()))
            }
            _ => violation,
        };
        verdict.violate_unless(predicted.then_some("a predicted refusal"), shown);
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

fn opening_words(failure: &Failure) -> &str {
    failure.summary.split(": ").next().unwrap_or_default()
}

/// The part of a failure's summary that is the same whatever the names and values.
fn gist(failure: &Failure) -> String {
    if failure.kind == FailureKind::Panic {
        return opening_words(failure).to_owned();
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
        refusing("y").assert_exempts(&RULE, "the provider refused the config");
        refusing("x").assert_fails(&RULE, "refusal: Invalid value");
    }

    #[test]
    fn a_predicted_refusal_is_exempt_but_another_error_there_is_not() {
        let mut run = update_after_deletion();
        run.assert_exempts(&RULE, "a predicted refusal");
        run.trace[1].said.failure = Some(Failure::new(FailureKind::Error, "Invalid index", ""));
        run.assert_fails(&RULE, "error: Invalid index");
    }
}
