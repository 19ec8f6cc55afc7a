//! The forms in which an expression is evaluated. No model says what its value is: the engine is its
//! own reference, and the `expressions` oracle compares the forms with each other.

use itertools::Itertools;

use super::{Function, Scenario, Step, Value};

/// The prefix of an expression's name where an address is expected, as in a violation.
const ADDRESS: &str = "expression.";

/// The result of these depends on marks.
const SEE_MARKS: [&str; 3] = ["issensitive", "nonsensitive", "sensitive"];

/// These tell whether their argument fails, and do not mark that answer.
const CATCH_ERRORS: [&str; 2] = ["can", "try"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Form {
    /// With every `late` argument known in the plan.
    Known,
    /// As it is written, if it has such an argument.
    Late,
    /// Known, and without its marks.
    Unmarked,
    /// Known, and with other values under its marks.
    OtherSecret,
}

/// An expression, or a call inside one. Each is judged by itself, so that the innermost that goes
/// wrong can be named.
#[derive(Clone, Copy)]
pub(crate) struct Subexpression<'a> {
    /// The name of the whole expression.
    pub whole: &'a str,
    number: usize,
    pub written: &'a Value,
}

impl Subexpression<'_> {
    pub(crate) fn address(&self) -> String {
        format!("{ADDRESS}{}", self.whole)
    }

    /// The name of the output that holds a form. No other output has a dash in its name.
    pub(crate) fn output(&self, form: Form) -> String {
        format!("{}-{}-{form}", self.whole, self.number)
    }

    /// `None` if the form would be the same as another, or say nothing.
    pub(crate) fn in_form(&self, form: Form) -> Option<Value> {
        let has = |function| self.written.functions().contains(&function);
        let known = || without(self.written, Function::Late);
        let has_plain_marks = || has(Function::Sensitive) && !self.written.calls_any(&SEE_MARKS);
        match form {
            Form::Known => Some(known()),
            Form::Late => has(Function::Late).then(|| self.written.clone()),
            Form::Unmarked => has_plain_marks().then(|| without(&known(), Function::Sensitive)),
            Form::OtherSecret => (has_plain_marks()
                && !self.written.calls_any(&CATCH_ERRORS)
                && self.written.references().next().is_none())
            .then(|| with_other_secrets(&known(), false)),
        }
    }
}

pub(crate) fn is_output_of_form(name: &str) -> bool {
    name.contains('-')
}

fn without(value: &Value, function: Function) -> Value {
    value.replace(&mut |part| match part {
        Value::Expression(call) if call.function == function => {
            call.arguments.first().map(|only| without(only, function))
        }
        _ => None,
    })
}

fn with_other_secrets(value: &Value, is_marked: bool) -> Value {
    value.replace(&mut |part| match (part.as_call(), part) {
        // Its selector only gives the literal a type.
        (Some(("if", [_, literal, sample])), _) if part.is_constant() => {
            Some(with_other_secrets(literal, is_marked).typed_like(sample.clone()))
        }
        (Some((name, arguments)), _) => {
            Some(Value::call(name, arguments.iter().map(|one| with_other_secrets(one, is_marked))))
        }
        (_, Value::Expression(call)) => {
            Some(call.function.of([with_other_secrets(call.arguments.first()?, true)]))
        }
        (_, Value::String(text)) if is_marked => Some(Value::String(format!("{text}1"))),
        (_, Value::Number(number)) if is_marked => Some(Value::Number(number + 1)),
        (_, Value::Bool(flag)) if is_marked => Some(Value::Bool(!flag)),
        _ => None,
    })
}

impl Step {
    /// For each expression, its calls from the inside out, and last the whole of it.
    pub(crate) fn subexpressions(&self) -> impl Iterator<Item = Subexpression<'_>> {
        self.expressions.iter().flat_map(|(whole, expression)| {
            let inner = expression.parts().into_iter().skip(1).rev();
            // A conversion can fail too, and then only its own output would show that.
            let is_lazy = expression.any(&mut |part| part.is_lazy() && !part.is_constant());
            let calls = inner
                .filter(move |part| part.as_call().is_some() && (is_lazy || !part.is_constant()));
            let all = calls.chain([expression]).unique().zip(1..);
            all.map(move |(written, number)| Subexpression { whole, number, written })
        })
    }
}

impl Scenario {
    /// Drops every other expression, if `address` is that of one.
    pub(crate) fn keep_only_expression(&mut self, address: &str) {
        let Some(kept) = address.strip_prefix(ADDRESS) else { return };
        self.steps.iter_mut().for_each(|step| step.expressions.retain(|name, _| name == kept));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn each_call_has_the_forms_that_differ() {
        let inner = json!({"$call": ["upper", {"$sensitive": ["x"]}]});
        let outer = json!({"$call": ["join", inner, {"$late": [["y"]]}]});
        let step: Step =
            serde_json::from_value(json!({"resources": [], "expressions": {"e": outer}})).unwrap();
        let forms = step.subexpressions().flat_map(|one| {
            Form::iter().filter_map(move |form| Some((one.output(form), one.in_form(form)?)))
        });
        let forms = forms.map(|(name, value)| format!("{name} {value}")).collect_vec();
        assert_eq!(
            forms[..5],
            [
                r#"e-1-known upper(sensitive("x"))"#,
                r#"e-1-unmarked upper("x")"#,
                r#"e-1-other-secret upper(sensitive("x1"))"#,
                r#"e-2-known join(upper(sensitive("x")), ["y"])"#,
                r#"e-2-late join(upper(sensitive("x")), late(["y"]))"#,
            ]
        );
    }
}
