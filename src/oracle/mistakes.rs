use super::{Case, Symptom, Verdict, Witness};
use crate::scenario::{Flaw, MISTAKEN_SECRET, Place};
use crate::trace::{Evidence, Failure, FailureKind};
use crate::waiver::Waiver;

rule! {
    /// A config with a mistake that the language forbids is refused, with an error that gives a place
    /// in the source. Nothing is written, and no secret is printed. `validate` accepts a config that
    /// applies, and refuses a misplaced block or a reference to nothing if the plan does. A saved plan
    /// applies only once, and only with the variables that it was made with.
    ///
    /// Allowed: the error of a block that refers to itself may name the block, and no line. That
    /// of a variable that has changed needs none either. `validate` accepts an import with no resource,
    /// since a plan can generate that.
    "mistakes", Alone(check), needs: &[Evidence::TerraformOutput]
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    for run in case.all_steps() {
        let said = &run.record.said;
        if run.step.inspects && run.succeeded() {
            verdict.applies();
            if said.accepts_stale_plan {
                let violation = run.violation("", Symptom::MistakeIsAccepted.of(["a stale plan"]));
                verdict.violate(violation.seeing("an error", "success"));
            }
            if let Some(error) = &said.rejection {
                let violation =
                    run.violation("", Symptom::ValidateRejects.of([super::gist(error)]));
                verdict.violate(violation.seeing("success", error.text()));
            }
        }
        let Some(mistake) = &run.step.mistake else { continue };
        verdict.applies();
        let broken = |symptom: Symptom| run.violation(&mistake.block, symptom.of([mistake]));
        let errors = || said.failure.iter().flat_map(Failure::each);
        // An imported object has the id that the provider returns, which is not marked.
        let printed = (mistake.place != Place::ImportId).then(|| said.printed.clone());
        let mut texts = errors().map(Failure::text).chain(said.warnings.clone()).chain(printed);
        if let Some(text) = texts.find(|text| text.contains(MISTAKEN_SECRET)) {
            let line = text.lines().find(|line| line.contains(MISTAKEN_SECRET)).unwrap_or_default();
            let violation =
                run.violation(&mistake.block, Symptom::MistakePrintsSecret.of([mistake.place]));
            verdict.violate(
                violation
                    .seeing("it is hidden", line.trim())
                    .shown_by(Witness::Prints(MISTAKEN_SECRET.into())),
            );
        }
        if said.is_valid
            && mistake.is_static(run.step)
            && run.forecast.refusals.iter().all(|(why, _)| *why == Waiver::Mistaken)
            && let Some(error) = errors().find(|one| one.has_place)
        {
            let violation =
                run.violation(&mistake.block, Symptom::ValidateAccepts.of([mistake.place]));
            verdict.violate(
                violation.seeing(error.text(), "success").minor().shown_by(Witness::ValidateMisses),
            );
        }
        if !mistake.must_be_refused(run.step) {
            continue;
        }
        let has_other_cause = |error: &Failure| {
            run.grounds_for(error, case.traits).iter().any(|why| *why != Waiver::Mistaken)
        };
        let needs_place = !matches!(mistake.flaw, Some(Flaw::Itself | Flaw::OwnInstance))
            && !errors().all(has_other_cause)
            && mistake.place != Place::ChangedVariable;
        let write = run.record.calls.iter().find(|call| call.operation.is_write());
        match (&said.failure, write) {
            (None, _) => verdict.violate(
                broken(Symptom::MistakeIsAccepted)
                    .seeing("an error", "success")
                    .shown_by(Witness::Succeeds),
            ),
            (_, Some(write)) => {
                let actual = format!("{} {}", write.operation, write.id);
                verdict.violate(broken(Symptom::WritesDespiteMistake).seeing("no write", actual));
            }
            (Some(first), _)
                if first.kind == FailureKind::Error
                    && needs_place
                    && !errors().any(|one| one.has_place) =>
            {
                verdict.violate(
                    run.violation(
                        &mistake.block,
                        Symptom::ErrorHasNoPlace.of([super::gist(first)]),
                    )
                    .seeing("a file and a line", first.text())
                    .minor(),
                );
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};

    /// `builtin` knows no mistakes, and so applies the config.
    fn applied() -> Fixture {
        let mistake = json!({"block": "a", "place": "for-each", "flaw": "secret"});
        Fixture::run(json!([{"resources": [note("a", "x")], "mistake": mistake}]))
    }

    #[test]
    fn a_mistake_is_refused_before_any_write_with_a_place_and_no_secret() {
        let mut run = applied();
        run.assert_fails(&RULE, "secret in for-each is accepted");
        run.trace[0].said.failure = Some(Failure::new(FailureKind::Error, "Invalid", ""));
        run.assert_fails(&RULE, "secret in for-each is refused only after a write");
        run.trace[0].calls.clear();
        run.assert_fails(&RULE, "an error gives no place in the source: Invalid");
        run.trace[0].said.failure.as_mut().unwrap().has_place = true;
        run.assert_passes(&RULE);
        run.trace[0].said.warnings.push(MISTAKEN_SECRET.into());
        run.assert_fails(&RULE, "a sensitive value in for-each is printed");
    }

    #[test]
    fn an_error_that_comes_before_the_mistake_needs_no_place() {
        let imported = json!([{"name": "a", "type": "thing", "import": true}]);
        let mistake = json!({"block": "a", "place": "for-each", "flaw": "secret"});
        let last = json!({"resources": imported, "mistake": mistake});
        let mut run = Fixture::run(json!([{"resources": imported}, {"resources": []}, last]));
        run.trace[2].before.clear();
        let error = |summary| Some(Failure::new(FailureKind::Error, summary, ""));
        run.trace[2].said.failure = error("Cannot import non-existent remote object");
        run.assert_passes(&RULE);
        run.trace[2].said.failure = error("Invalid");
        run.assert_fails(&RULE, "an error gives no place in the source: Invalid");
    }

    #[test]
    fn validate_refuses_a_reference_to_nothing_but_need_not_know_values() {
        let validated = |flaw| {
            let mistake = json!({"block": "a", "place": "count", "flaw": flaw});
            let step =
                json!({"command": "plan", "resources": [note("a", "x")], "mistake": mistake});
            let mut run = Fixture::run(json!([step]));
            let error = Failure::new(FailureKind::Error, "Invalid", "");
            run.trace[0].said.failure = Some(Failure { has_place: true, ..error });
            run.trace[0].said.is_valid = true;
            run
        };
        validated("unknown").assert_passes(&RULE);
        validated("undeclared-variable")
            .assert_fails(&RULE, "validate accepts a mistake that the plan refuses: count");
    }

    #[test]
    fn validate_accepts_what_applies() {
        let mut run = Fixture::run(json!([{"resources": [note("a", "x")], "inspects": true}]));
        run.assert_passes(&RULE);
        run.trace[0].said.accepts_stale_plan = true;
        run.assert_fails(&RULE, "a stale plan is accepted");
        run.trace[0].said.rejection = Some(Failure::new(FailureKind::Error, "Invalid index", ""));
        run.assert_fails(&RULE, "validate rejects a config that applies: Invalid index");
    }
}
