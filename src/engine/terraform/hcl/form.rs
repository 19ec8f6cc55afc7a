//! A step's `expressions`, as an output for each form.

use std::collections::BTreeMap;

use itertools::Itertools;
use strum::IntoEnumIterator;

use super::block::output;
use super::syntax::{Block, Expr, call, word};
use super::{BUILT_IN, Draft};
use crate::scenario::library::{self, ECHO, EXPANDED, TEMPLATE};
use crate::scenario::{Form, Function, Type, Value};

/// The outputs to write, each with whether it is declared sensitive.
pub(crate) type FormOutputs = BTreeMap<String, bool>;

/// No plan or state can hold an infinite number, and that error does not say where the number is. So
/// the results of these are also given to `jsonencode`, which fails in the output itself.
const MAY_BE_INFINITE: [&str; 3] = ["divide", "log", "pow"];

/// For each error, an engine parses the whole file again. So many outputs are spread over files.
const OUTPUTS_PER_FILE: usize = 16;

impl Draft<'_> {
    pub(super) fn forms(&mut self, wanted: &FormOutputs) {
        let (writer, mut late, mut outputs) = (self.writer, Vec::new(), Vec::new());
        for one in writer.step().subexpressions() {
            for form in Form::iter() {
                let name = one.output(form);
                if let Some((is_sensitive, value)) = wanted.get(&name).zip(one.in_form(form)) {
                    let may_be_infinite = value.calls_any(&MAY_BE_INFINITE);
                    let mut value = self.free_expression(&value, &mut late);
                    if may_be_infinite {
                        value = Expr::Tuple(vec![value.clone(), call("jsonencode", [value])])
                            .index(word(0));
                    }
                    outputs.push(output(&writer.local_name("", &name), value, *is_sensitive));
                }
            }
        }
        let mut files = outputs.chunks(OUTPUTS_PER_FILE);
        self.module("").outputs.extend_from_slice(files.next().unwrap_or_default());
        for (blocks, number) in files.zip(2..) {
            let path = writer.path("", &format!("outputs{number}.tf"));
            self.files.insert(path, blocks.iter().join("\n"));
        }
        let inputs = late.into_iter().zip(1..).map(|(value, at)| (format!("v{at}"), value));
        let inputs = inputs.collect_vec();
        if !inputs.is_empty() {
            let block = Block::new("resource", &[BUILT_IN, &self.late_name()]);
            self.module("").blocks.push(block.arguments([("input", Expr::Object(inputs))]));
        }
    }

    /// Each step has a new resource, whose `output` is therefore unknown.
    fn late_name(&self) -> String {
        self.writer.local_name("", &format!("late{}", self.writer.index + 1))
    }

    /// `late` collects the values that have to be unknown.
    fn free_expression(&mut self, value: &Value, late: &mut Vec<Expr>) -> Expr {
        let mut each = |draft: &mut Self, all: &[Value]| {
            all.iter().map(|one| draft.free_expression(one, late)).collect_vec()
        };
        match (value.as_call(), value) {
            (Some((name, arguments)), _) => {
                let written = each(self, arguments);
                self.free_call(name, arguments, written)
            }
            (_, Value::Expression(applied)) => {
                let only = each(self, &applied.arguments).pop().unwrap_or(word("null"));
                if applied.function == Function::Late {
                    late.extend((!late.contains(&only)).then(|| only.clone()));
                    let at = late.iter().position(|other| *other == only).unwrap_or_default();
                    return word(format!("{BUILT_IN}.{}.output.v{}", self.late_name(), at + 1));
                }
                // An error quotes its line of the source, so the secret must stand in another.
                let marked = call("sensitive", [only]);
                let is_late = |one: &Value| matches!(one, Value::Expression(inner) if inner.function == Function::Late);
                match applied.arguments.iter().all(|one| one.is_constant() || is_late(one)) {
                    true => self.local("", marked),
                    false => marked,
                }
            }
            (_, Value::List(items)) => Expr::Tuple(each(self, items)),
            (_, Value::Map(entries)) => {
                let values = each(self, &entries.values().cloned().collect_vec());
                Expr::Object(entries.keys().cloned().zip(values).collect())
            }
            _ => self.expression("", &Type::Dynamic, value),
        }
    }

    fn free_call(&mut self, name: &str, arguments: &[Value], mut written: Vec<Expr>) -> Expr {
        // Terraform takes only a reference for its template.
        if library::bare(name) == "templatestring"
            && arguments.first().is_some_and(|first| first.as_str().is_some())
        {
            written[0] = self.local("", written[0].clone());
        }
        if library::reads_files(name) {
            self.files.insert(TEMPLATE.0.into(), TEMPLATE.1.into());
        }
        let Some((pattern, _)) = library::syntax(name) else {
            self.module("").calls_provider |= library::bare(name) == ECHO;
            let (function, dots) = name.split_at(name.trim_end_matches(EXPANDED).len());
            return word(format!("{function}({}{dots})", written.iter().format(", ")));
        };
        let operand = |at: usize, rest: &str| {
            let is_syntax = arguments[at].as_call().and_then(|(name, _)| library::syntax(name));
            let is_number = matches!(arguments[at], Value::Number(_));
            match is_syntax.is_some()
                || (is_number && (rest.starts_with(['.', '[']) || name == "negate"))
            {
                true => format!("({}){rest}", written[at]),
                false => format!("{}{rest}", written[at]),
            }
        };
        let mut pieces = pattern.split('#');
        let opening = pieces.next().unwrap_or_default().to_owned();
        let filled =
            pieces.map(|piece| operand(usize::from(piece.as_bytes()[0] - b'1'), &piece[1..]));
        word(opening + &filled.collect::<String>())
    }
}
