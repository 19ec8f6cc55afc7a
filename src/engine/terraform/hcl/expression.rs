//! Values as expressions and nested blocks.

use itertools::Itertools;

use super::Draft;
use super::named_value::Passing;
use super::syntax::{Arguments, Block, Expr, call, text, word};
use crate::scenario::library::ECHO;
use crate::scenario::{CHOSEN, Expression, Function, NULL, Segment, Type, Value, address};

/// The iterator of every `dynamic` block.
const ITERATOR: &str = "item";

fn type_of<'a>(parent: &'a Type, key: &str) -> &'a Type {
    parent.child(&Segment::Key(key.to_owned())).unwrap_or(&Type::Dynamic)
}

impl Draft<'_> {
    /// The arguments and the nested blocks of a block of type `kind`. Here and below, `site` is the
    /// resource that it is written in; empty for an output.
    pub(super) fn body(
        &mut self,
        site: &str,
        kind: &Type,
        values: &Value,
    ) -> (Arguments, Vec<Block>) {
        let (mut arguments, mut blocks) = (Vec::new(), Vec::new());
        for (name, value) in values.entries() {
            match type_of(kind, name) {
                kind if kind.is_block() => blocks.extend(self.nested(site, name, kind, value)),
                kind => arguments.push((name.clone(), self.expression(site, kind, value))),
            }
        }
        (arguments, blocks)
    }

    fn nested(&mut self, site: &str, name: &str, kind: &Type, value: &Value) -> Vec<Block> {
        let mut block = |keyword, labels: &[&str], values| {
            let (arguments, blocks) = self.body(site, kind.element().unwrap_or(kind), values);
            Block::new(keyword, labels).arguments(arguments).blocks(blocks)
        };
        if matches!(kind, Type::Map(_)) {
            return value.entries().map(|(key, values)| block(name, &[key], values)).collect();
        }
        let Value::Expression(Expression { arguments, .. }) = value else {
            let single = std::iter::once(value).filter(|value| matches!(value, Value::Map(_)));
            return single.chain(value.items()).map(|values| block(name, &[], values)).collect();
        };
        let content = block("content", &[], &arguments[1]);
        let for_each = self.expression(site, &Type::List(Type::String.into()), &arguments[0]);
        let settings = [("for_each", for_each), ("iterator", word(ITERATOR))];
        vec![Block::new("dynamic", &[name]).arguments(settings).blocks([content])]
    }

    /// Each entry as an expression. An object must name every field, if only to say null.
    pub(super) fn entries(&mut self, site: &str, kind: &Type, values: &Value) -> Arguments {
        let fields =
            kind.fields().filter(|_| matches!(kind, Type::Object(_))).into_iter().flatten();
        let keys = values.entries().map(|(key, _)| key).chain(fields.map(|(key, _)| key));
        let entry = |key: &String| {
            (key.clone(), self.expression(site, type_of(kind, key), values.field(key)))
        };
        keys.sorted().dedup().map(entry).collect()
    }

    pub(super) fn expression(&mut self, site: &str, kind: &Type, value: &Value) -> Expr {
        match value {
            Value::String(literal) => text(literal),
            Value::Reference(to) => self.reference(site, to),
            Value::Expression(applied) => self.function(site, kind, applied),
            Value::List(items) | Value::Set(items) => {
                let of = kind.element().unwrap_or(&Type::Dynamic);
                Expr::Tuple(items.iter().map(|item| self.expression(site, of, item)).collect())
            }
            Value::Map(_) => Expr::Object(self.entries(site, kind, value)),
            scalar => word(scalar),
        }
    }

    fn function(&mut self, site: &str, kind: &Type, applied: &Expression) -> Expr {
        let written = applied
            .typed_arguments(kind)
            .map(|(kind, one)| self.expression(site, &kind, one))
            .collect_vec();
        let [a, b, c] = [0, 1, 2].map(|at| written.get(at).cloned().unwrap_or(word("null")));
        let is_literal =
            !applied.arguments.iter().any(|one| one.any(&mut |part| part.is_derived()));
        self.module(address::parent(site)).calls_provider |= applied.function == Function::Echo;
        match applied.function {
            Function::Key => call("tostring", [self.own_key(site)]),
            Function::Concat => Expr::Template(vec![a, text("-"), b]),
            Function::Join => call("join", [text(","), a]),
            Function::Each => word(ITERATOR).attribute("value"),
            Function::Distinct => call("distinct", [a]),
            Function::Length => call("length", [a]),
            Function::Text => call("tostring", [a]),
            Function::Choose => {
                Expr::Conditional([a.operate("==", text(CHOSEN)), b, c].into()).parenthesised()
            }
            Function::First => Expr::Tuple(vec![a, b]).index(word(0)),
            Function::Try => call("try", [a, self.expression(site, kind, &kind.zero())]),
            Function::Add => a.operate("+", b).parenthesised(),
            Function::Multiply => a.operate("*", b).parenthesised(),
            Function::Third => a.operate("/", word(3)).parenthesised(),
            Function::Sensitive => call("sensitive", [a]),
            Function::Echo => call(ECHO, [a]),
            function => {
                let passing = Passing { function, kind, value: a, is_literal };
                self.named_value(site, passing, applied.arguments.first().unwrap_or(&NULL))
            }
        }
    }
}
