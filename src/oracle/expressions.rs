use itertools::Itertools;

use super::symptom::Worded;
use super::{Case, StepRun, Symptom, Verdict, Violation, Witness};
use crate::scenario::library::bare;
use crate::scenario::{Form, Function, SECRET, Subexpression, Value};
use crate::trace::{Evaluation, Evidence, Failure, FailureKind};
use crate::waiver::Waiver;

rule! {
    /// An expression gives the same value whether its arguments are known in the plan or only in the
    /// apply, and what the plan knows of it stays true. A sensitive argument changes nothing but
    /// marks, and a result that depends on one is marked. No call panics, and no error quotes a
    /// sensitive argument.
    ///
    /// Allowed: any other error, if the expression has it with plain arguments too. Functions that
    /// read or change marks are not compared without them. `can` and `try` may tell, unmarked,
    /// whether their argument fails. An unknown argument may bring out an error that a known one hides:
    /// in an argument that is skipped, or in a splat of nothing.
    "expressions", Alone(check), needs: &[Evidence::TerraformOutput]
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    for run in case.all_steps().filter(|run| !run.record.said.evaluations.is_empty()) {
        verdict.applies();
        for (_, calls) in &run.step.subexpressions().chunk_by(|one| one.whole) {
            let calls = calls.map(|own| Forms { run, own }).collect_vec();
            // The calls around one that goes wrong only pass that on.
            if let Some((call, violation)) =
                calls.iter().find_map(|one| Some((one, one.violation()?)))
            {
                let is_of_unknown = violation.code.is(Symptom::FailsOnUnknown);
                verdict
                    .violate_unless(call.hidden_error(&calls).filter(|_| is_of_unknown), violation);
            }
        }
    }
}

struct Forms<'a> {
    run: &'a StepRun<'a>,
    own: Subexpression<'a>,
}

impl Forms<'_> {
    fn get(&self, form: Form) -> Option<&Evaluation> {
        self.run.record.said.evaluations.get(&self.own.output(form))
    }

    /// The forms among `forms` that have an error.
    fn errors(&self, forms: &'static [Form]) -> impl Iterator<Item = (Form, &Failure)> {
        let error_of = |form: &Form| Some((*form, self.get(*form)?.error.as_ref()?));
        forms
            .iter()
            .filter_map(error_of)
            .flat_map(|(form, first)| first.each().map(move |one| (form, one)))
    }

    fn broken(&self, symptom: Symptom, forms: &[Form]) -> Violation {
        let name = self.own.written.as_call().map_or("a literal", |(name, _)| bare(name));
        self.showing(symptom.of([name]), forms)
    }

    fn showing(&self, symptom: Worded, forms: &[Form]) -> Violation {
        let outputs = forms.iter().map(|form| self.own.output(*form)).collect();
        Violation { outputs, ..self.run.violation(&self.own.address(), symptom) }
    }

    fn violation(&self) -> Option<Violation> {
        self.panic().or_else(|| self.quoted_secret()).or_else(|| {
            let known = self.get(Form::Known).filter(|_| self.run.succeeded())?;
            self.against_late(known)
                .or_else(|| self.against_unmarked(known))
                .or_else(|| self.lost_mark(known))
        })
    }

    /// Why known arguments hide an error that the call has with unknown ones.
    fn hidden_error(&self, calls: &[Self]) -> Option<Waiver> {
        let written = self.own.written;
        let fails = |inner: &Self| {
            inner.errors(&[Form::Known]).next().is_some()
                && written.parts().contains(&inner.own.written)
        };
        let lacks_attribute =
            |(_, error): (Form, &Failure)| error.summary == "Unsupported attribute";
        let splats_nothing =
            matches!(written.as_call(), Some(("splat-attribute" | "legacy-splat", _)))
                && self.get(Form::Known).is_some_and(|known| known.value.is_zero())
                && self.errors(&[Form::Late]).all(lacks_attribute);
        // The plan settles the result by the other arguments, and the apply does not look again.
        let fails_with =
            |summary: &str| self.errors(&[Form::Late]).all(|(_, error)| error.summary == summary);
        let skips_reference = written.references().next().is_some()
            && match written.as_call() {
                Some(("and" | "or", _)) => fails_with("Invalid operand"),
                Some(("if", _)) => fails_with("Inconsistent conditional result types"),
                _ => false,
            };
        (skips_reference || (written.is_lazy() && calls.iter().any(fails)))
            .then_some(Waiver::ArgumentIsSkipped)
            .or(splats_nothing.then_some(Waiver::EmptySplatHidesType))
    }

    fn panic(&self) -> Option<Violation> {
        let mut errors = self.errors(&[Form::Unmarked, Form::Known, Form::Late, Form::OtherSecret]);
        let (form, panic) = errors.find(|(_, error)| error.kind == FailureKind::Panic)?;
        let message = panic.summary.split_once(": ").map_or("", |(_, message)| message);
        let symptom = match form {
            Form::Late => Symptom::PanicsOnUnknown,
            Form::Known if self.get(Form::Unmarked).is_some() => Symptom::PanicsOnMark,
            _ => Symptom::CallPanics,
        };
        let violation = self.broken(symptom, &[form]).seeing("a value or an error", message);
        Some(violation.shown_by(Witness::Prints("goroutine ".into())))
    }

    fn quoted_secret(&self) -> Option<Violation> {
        let written = self.own.written;
        let in_the_open = written.replace(&mut |part| match part {
            Value::Expression(call) if call.function == Function::Sensitive => Some(Value::Null),
            _ => None,
        });
        let is_guarded = !in_the_open.to_string().contains(SECRET)
            && written.references().next().is_none()
            && !written.calls_any(&["nonsensitive"]);
        // What is late comes out of a resource unmarked, and an error may list it as that.
        let is_late_secret = |part: &Value| {
            matches!(part, Value::Expression(call) if call.function == Function::Late)
                && part.to_string().contains(SECRET)
        };
        let forms: &[Form] = match written.parts().into_iter().any(is_late_secret) {
            true => &[Form::Known],
            false => &[Form::Known, Form::Late],
        };
        let mut errors = self.errors(forms).filter(|_| is_guarded);
        let (form, error) = errors.find(|(_, error)| error.text().contains(SECRET))?;
        let violation =
            self.broken(Symptom::ErrorQuotesSecret, &[form]).seeing("it is hidden", error.text());
        Some(violation.shown_by(Witness::Prints(SECRET.into())))
    }

    fn against_late(&self, known: &Evaluation) -> Option<Violation> {
        let late = self.get(Form::Late).filter(|_| known.error.is_none());
        if let Some(error) = late.and_then(|late| late.error.as_ref()) {
            let violation = self
                .showing(Symptom::FailsOnUnknown.of([reason(error)]), &[Form::Known, Form::Late]);
            let witness = Witness::Prints(format!("Error: {}", error.opening_words()));
            return Some(violation.seeing(&known.value, error.text()).shown_by(witness));
        }
        let forms = [(Form::Known, known)].into_iter().chain(late.map(|late| (Form::Late, late)));
        let mut planned = forms.filter_map(|(form, own)| Some((form, own.planned.as_ref()?, own)));
        let is_belied = |(_, planned, own): &(_, &Value, &Evaluation)| {
            own.error.is_none() && !(planned.admits(&known.value) && own.value == known.value)
        };
        let (form, planned, own) = planned.find(is_belied)?;
        let mut violation = self.broken(Symptom::PlannedResultIsWrong, &[Form::Known, form]);
        violation.witness = (planned.to_string() != known.value.to_string())
            .then(|| Witness::PlansOutput(self.own.output(form), planned.clone()));
        // A list and a set are printed alike.
        let actual = match [planned, &own.value, &known.value].map(Value::to_string) {
            texts if texts.iter().all_equal() => "the same elements, in another type".to_owned(),
            [planned, applied, _] => format!("{planned} in the plan, and then {applied}"),
        };
        Some(violation.seeing(&known.value, actual))
    }

    fn against_unmarked(&self, known: &Evaluation) -> Option<Violation> {
        let [plain, marked] = [self.get(Form::Unmarked)?, known].map(|own| match &own.error {
            Some(error) => Err(error.text()),
            None => Ok(format!("{}, of type {}", own.value, own.kind)),
        });
        let symptom = match (&plain, &marked) {
            (Ok(_), Err(_)) => Symptom::FailsOnMark,
            _ if plain.as_ref().ok() != marked.as_ref().ok() => Symptom::MarkChangesResult,
            _ => return None,
        };
        let [plain, marked] = [plain, marked].map(|outcome| outcome.unwrap_or_else(|error| error));
        Some(self.broken(symptom, &[Form::Unmarked, Form::Known]).seeing(plain, marked))
    }

    fn lost_mark(&self, known: &Evaluation) -> Option<Violation> {
        let other = self.get(Form::OtherSecret).filter(|other| other.error.is_none())?;
        (known.error.is_none() && !known.is_marked && known.value != other.value).then(|| {
            let actual =
                format!("{}, unmarked, where another secret gives {}", known.value, other.value);
            self.broken(Symptom::ResultLacksMark, &[Form::Known, Form::OtherSecret])
                .seeing("a sensitive result", actual)
        })
    }
}

/// Why a call has failed, without the function's name. Many functions share the code that converts
/// their arguments, and so its bugs.
fn reason(error: &Failure) -> String {
    let first = error.detail.lines().next().unwrap_or(&error.summary);
    let last = first.rsplit(": ").next().unwrap_or_default();
    super::gist(&Failure::new(FailureKind::Error, last, ""))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::Fixture;

    /// `upper(concat)`, where `concat` has a late argument and a secret one, after `spoil` has had
    /// its way with a form of `concat`.
    fn spoilt(form: &str, spoil: impl Fn(&mut Evaluation)) -> Fixture {
        let mut run = Fixture::run(json!([{"command": "saved-plan", "resources": []}]));
        let inner = json!({"$call": ["template", {"$late": ["x"]}, {"$sensitive": ["hunter9"]}]});
        let written = json!({"e": {"$call": ["upper", inner]}});
        run.scenario.steps[0].expressions = serde_json::from_value(written).unwrap();
        for (name, text) in
            [("known", "x"), ("late", "x"), ("unmarked", "x"), ("other-secret", "y")]
        {
            let planned = Some(if name == "late" { Value::Unknown } else { text.into() });
            let mut own =
                Evaluation { planned, value: text.into(), is_marked: true, ..Default::default() };
            (name == form).then(|| spoil(&mut own));
            run.trace[0].said.evaluations.insert(format!("e-1-{name}"), own);
        }
        run
    }

    fn failing(form: &str, kind: FailureKind, detail: &str) -> Fixture {
        spoilt(form, |own| own.error = Some(Failure::new(kind, "Invalid", detail)))
    }

    #[test]
    fn each_form_is_held_to_the_known_one() {
        spoilt("", |_| {}).assert_passes(&RULE);
        spoilt("late", |own| own.planned = Some("z".into()))
            .assert_fails(&RULE, "template has a wrong result in the plan");
        spoilt("unmarked", |own| own.kind = "any".into())
            .assert_fails(&RULE, "a sensitive argument changes the result of template");
        spoilt("known", |own| own.is_marked = false)
            .assert_fails(&RULE, "template drops a sensitive mark");
        failing("late", FailureKind::Error, "")
            .assert_fails(&RULE, "an unknown argument makes a call fail: Invalid");
        failing("known", FailureKind::Error, "")
            .assert_fails(&RULE, "template fails on a sensitive argument");
    }

    #[test]
    fn only_a_splat_of_nothing_may_lack_its_attribute_when_unknown() {
        let splatting = |known: Value| {
            let mut run = Fixture::run(json!([{"command": "saved-plan", "resources": []}]));
            let written = json!({"e": {"$call": ["legacy-splat", {"$late": [[]]}]}});
            run.scenario.steps[0].expressions = serde_json::from_value(written).unwrap();
            let error = Some(Failure::new(FailureKind::Error, "Unsupported attribute", ""));
            run.trace[0].said.evaluations.extend([
                ("e-1-known".into(), Evaluation { value: known, ..Default::default() }),
                ("e-1-late".into(), Evaluation { error, ..Default::default() }),
            ]);
            run
        };
        splatting(Value::List(Vec::new())).assert_exempts(&RULE, Waiver::EmptySplatHidesType);
        splatting(Value::List(vec!["x".into()]))
            .assert_fails(&RULE, "an unknown argument makes a call fail: Unsupported attribute");
    }

    #[test]
    fn a_conditional_may_fail_when_unknown_only_if_a_branch_fails() {
        let mut run = Fixture::run(json!([{"command": "saved-plan", "resources": []}]));
        let written =
            json!({"e": {"$call": ["if", {"$late": [true]}, [], {"$call": ["tolist", "x"]}]}});
        run.scenario.steps[0].expressions = serde_json::from_value(written).unwrap();
        let error = Some(Failure::new(FailureKind::Error, "Invalid", ""));
        let failed = Evaluation { error, ..Default::default() };
        let outcomes =
            [("e-2-known".into(), Evaluation::default()), ("e-2-late".into(), failed.clone())];
        run.trace[0].said.evaluations.extend(outcomes);
        run.assert_fails(&RULE, "an unknown argument makes a call fail: Invalid");
        run.trace[0].said.evaluations.insert("e-1-known".into(), failed);
        run.assert_exempts(&RULE, Waiver::ArgumentIsSkipped);
    }

    #[test]
    fn an_argument_of_a_wrong_type_may_be_skipped_only_if_it_is_a_reference() {
        for (mut call, summary) in [
            (vec![json!("and"), json!({"$late": [false]})], "Invalid operand"),
            (
                vec![json!("if"), json!({"$late": [true]}), json!({})],
                "Inconsistent conditional result types",
            ),
        ] {
            let failing = |call: &[serde_json::Value]| {
                let mut run = Fixture::run(json!([{"command": "saved-plan", "resources": []}]));
                let written = json!({"e": {"$call": call}});
                run.scenario.steps[0].expressions = serde_json::from_value(written).unwrap();
                let error = Some(Failure::new(FailureKind::Error, summary, ""));
                let late = ("e-1-late".to_owned(), Evaluation { error, ..Default::default() });
                run.trace[0].said.evaluations =
                    [("e-1-known".into(), Evaluation::default()), late].into();
                run
            };
            call.push(json!({"$ref": "a.id"}));
            failing(&call).assert_exempts(&RULE, Waiver::ArgumentIsSkipped);
            *call.last_mut().unwrap() = json!(true);
            failing(&call)
                .assert_fails(&RULE, &format!("an unknown argument makes a call fail: {summary}"));
        }
    }

    #[test]
    fn an_error_is_allowed_unless_it_is_a_panic_or_quotes_a_secret() {
        failing("other-secret", FailureKind::Error, "hunter9").assert_passes(&RULE);
        failing("unmarked", FailureKind::Panic, "").assert_fails(&RULE, "template panics");
        failing("known", FailureKind::Error, "hunter9")
            .assert_fails(&RULE, "an error of template quotes a sensitive value");
    }
}
