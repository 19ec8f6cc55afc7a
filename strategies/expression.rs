//! Random expressions over an engine's functions and HCL's syntax. Most have arguments of the right
//! types, and one argument or element that is odd: null, empty, unknown or sensitive.

use std::collections::BTreeMap;

use super::Dice;
use crate::scenario::library::{self, EXPANDED, TEMPLATE};
use crate::scenario::{
    Attribute, Feature, Function, ID, Pick, Reference, Scope, Signature, Type, Value,
};

/// How many expressions a step has.
const COUNT: usize = 48;
const MAX_DEPTH: usize = 2;

const KEYS: [&str; 2] = ["k", "m"];
const NUMBERS: [&str; 12] = ["0", "0", "1", "1", "2", "2", "3", "8", "16", "-1", "0.5", "1e30"];

/// Texts for a parameter whose name has one of the words. Those of the last row suit any.
const TEXTS: [(&[&str], &[&str]); 9] = [
    (&["path"], &[TEMPLATE.0, TEMPLATE.0, "files", "missing"]),
    (&["containing", "contained", "prefix"], &["10.0.0.0/8", "10.1.2.3", "fd00::/56", "x"]),
    (&["time"], &["2020-02-29T23:59:59Z", "1999-12-31T00:00:00-08:00"]),
    (&["duration"], &["1h", "-90m"]),
    (
        &["format"],
        &["%s", "%v-%v", "%d", "%5.1f", "%q", "%[2]v", "%#v", "x%t", "YYYY-MM-DD hh", "'x"],
    ),
    (&["pattern", "substr"], &["x", "(.)", "(?P<k>.)(y)?", "/./", "*", ""]),
    (&["encoding"], &["UTF-8", "UTF-16LE"]),
    (&["namespace"], &["dns", "url"]),
    (
        &[""],
        &[
            "x",
            "x",
            "k",
            "k",
            "m",
            "",
            "1",
            "true",
            "a,b\n1,2\n",
            " Two Words ",
            "e\u{301}\u{1d11e}",
            "eA==",
            "H4sIAAAAAAAAA6sAAIMW3IwBAAAA",
            r#"{"k":[1,null]}"#,
            "k: [1]",
            "${k}",
            "%zz",
        ],
    ),
];

/// Secrets that are wrong in many syntaxes, so that errors have cause to quote them.
const SECRETS: [&str; 6] =
    ["hunter9", "hunter9", "hunter9/8", "${hunter9}", "(hunter9%", "{\"hunter9"];

/// An expression for each of [`COUNT`] names.
pub(super) fn expressions(
    dice: &mut Dice<'_>,
    functions: &[Signature],
    scope: Scope<'_>,
) -> BTreeMap<String, Value> {
    let echo = dice.has(Feature::ProviderFunction).then(Signature::of_echo);
    let library: Vec<_> =
        functions.iter().cloned().chain(Signature::of_syntax()).chain(echo).collect();
    let mut draw = Draw { dice, library: &library, scope, is_marked: false };
    let drawn = (1..=COUNT)
        .filter_map(|number| Some((format!("e{number}"), draw.call(&Type::Dynamic, 0)?)));
    drawn.filter(|(_, one)| scope.check_free_expression(one).is_ok()).collect()
}

struct Draw<'a, 'd> {
    dice: &'a mut Dice<'d>,
    library: &'a [Signature],
    scope: Scope<'a>,
    is_marked: bool,
}

fn object(kinds: [Type; 2]) -> Type {
    Type::Object(KEYS.map(str::to_owned).into_iter().zip(kinds.map(Attribute::of)).collect())
}

impl Draw<'_, '_> {
    /// A call that may give a value of type `kind`. A function that takes any type has more cases, and
    /// so more weight.
    fn call(&mut self, kind: &Type, depth: usize) -> Option<Value> {
        let is_open = |kind: &Type| kind.element().unwrap_or(kind) == &Type::Dynamic;
        let weight = |one: &Signature| match () {
            () if *kind != Type::Dynamic && one.result != *kind => {
                usize::from(is_open(&one.result))
            }
            () if one.parameters.iter().any(|(_, kind)| is_open(kind)) => {
                if one.is_variadic {
                    16
                } else {
                    8
                }
            }
            () => 3,
        };
        let own = self.dice.weighted(self.library.iter().map(|one| (weight(one), one)))?;
        let mut parameters = own.parameters.clone();
        if own.is_variadic {
            let repeated = parameters.pop()?;
            parameters.extend(vec![repeated; self.dice.count(&[1, 8, 8, 2])]);
        }
        let (shared, odd) = (self.any_type(1), self.dice.below(parameters.len()));
        let (mut arguments, mut last) = (Vec::new(), None);
        for (at, (name, kind)) in parameters.iter().enumerate() {
            let repeats = last.take().filter(|(other, _)| *other == name && self.dice.percent(75));
            let kind = repeats.map_or_else(|| self.concrete(name, kind, &shared), |(_, kind)| kind);
            let may_nest = depth < MAX_DEPTH && !library::reads_files(&own.name);
            let inner = match self.dice.count(&[16, 3, 1]) {
                1 if may_nest => self.call(&kind, depth + 1),
                2 if may_nest => self.reference(&kind),
                _ => None,
            };
            arguments
                .push(inner.unwrap_or_else(|| {
                    self.argument(name, &kind, if at == odd { 85 } else { 20 })
                }));
            last = Some((name, kind));
        }
        if own.is_variadic && self.dice.percent(6) {
            let spread = Value::List(arguments.split_off(own.parameters.len() - 1));
            arguments.push(self.disguised(|_| spread));
            return Some(Value::call(&format!("{}{EXPANDED}", own.name), arguments));
        }
        Some(Value::call(&own.name, arguments))
    }

    /// An attribute of a resource, or a part of one.
    fn reference(&mut self, kind: &Type) -> Option<Value> {
        let source = self.dice.pick(self.scope.earlier.iter().filter(|one| one.has_type()))?;
        let attributes =
            self.scope.attributes_of(source).map(|(name, one)| (name.as_str(), &one.kind));
        let (name, mut reached) = self.dice.pick(attributes.chain([(ID, &Type::String)]))?;
        let pick = self.dice.pick([Pick::First, Pick::First, Pick::All])?;
        let to = Reference { pick, ..Reference::to(&source.name, name) };
        self.scope.check_any_attribute(&to).ok()?;
        let mut value = Value::Reference(to);
        while reached != kind && pick == Pick::First && self.dice.percent(70) {
            let (syntax, key, inner) = match reached {
                Type::List(of) => ("at", 0.into(), &**of),
                Type::Map(of) => ("at-key", KEYS[0].into(), &**of),
                Type::Object(fields) | Type::Block(fields) => {
                    let (name, field) = self.dice.pick(fields)?;
                    ("at-key", name.as_str().into(), &field.kind)
                }
                _ => break,
            };
            (value, reached) = (Value::call(syntax, [value, key]), inner);
        }
        Some(value)
    }

    fn any_type(&mut self, room: usize) -> Type {
        match self.dice.count(&[8, 4, 1, 2 * room, room, 2 * room, 3 * room]) {
            0 => Type::String,
            1 => Type::Number,
            2 => Type::Bool,
            3 => Type::List(self.any_type(room - 1).into()),
            4 => Type::Set(self.any_type(room - 1).into()),
            5 => Type::Map(self.any_type(room - 1).into()),
            _ => object([self.any_type(room - 1), self.any_type(room - 1)]),
        }
    }

    /// A type that fits a parameter. Where any does, the parameter's name says what is meant, and
    /// the parameters of a call mostly have `shared` as their type or their elements'.
    fn concrete(&mut self, name: &str, kind: &Type, shared: &Type) -> Type {
        let name = name.to_lowercase();
        let mentions = |words: &[&str]| words.iter().any(|word| name.contains(word));
        match kind {
            Type::List(of) => Type::List(self.concrete("", of, shared).into()),
            Type::Set(of) => Type::Set(self.concrete("", of, shared).into()),
            Type::Map(of) => Type::Map(self.concrete("", of, shared).into()),
            Type::Dynamic if self.dice.percent(15) => self.any_type(2),
            Type::Dynamic if mentions(&["map", "vars"]) => match self.dice.percent(45) {
                true => Type::Map(shared.clone().into()),
                false => object([shared.clone(), self.any_type(1)]),
            },
            Type::Dynamic if mentions(&["list", "seq", "set", "values"]) => {
                match self.dice.percent(75) {
                    true => Type::List(shared.clone().into()),
                    false => Type::Set(shared.clone().into()),
                }
            }
            Type::Dynamic => shared.clone(),
            scalar => scalar.clone(),
        }
    }

    /// A literal that is odd with `chance` percent: null, or else unknown or marked, as a whole or in
    /// a part.
    fn argument(&mut self, name: &str, kind: &Type, chance: usize) -> Value {
        if !self.dice.percent(chance) {
            return self.literal(name, kind, 0);
        }
        let in_part = if kind.is_scalar() { 0 } else { 8 };
        match self.dice.count(&[1, 3, 1, 10, in_part]) {
            0 => Value::Null,
            1 => self.null(kind),
            2 => self.disguised(|draw| draw.null(kind)),
            3 => self.disguised(|draw| {
                let inner_chance = if draw.dice.percent(20) { 50 } else { 0 };
                draw.literal(name, kind, inner_chance)
            }),
            _ => self.literal(name, kind, 55),
        }
    }

    /// What `draw` gives, made unknown, marked or both.
    fn disguised(&mut self, draw: impl FnOnce(&mut Self) -> Value) -> Value {
        let (is_late, is_marked) =
            [(true, false), (false, true), (true, true)][self.dice.count(&[4, 4, 1])];
        let was_marked = self.is_marked;
        self.is_marked |= is_marked;
        let mut value = draw(self);
        self.is_marked = was_marked;
        if is_late && value.is_constant() {
            value = Function::Late.of([value]);
        }
        if is_marked { Function::Sensitive.of([value]) } else { value }
    }

    fn null(&mut self, kind: &Type) -> Value {
        match kind {
            Type::String => Value::call("tostring", [Value::Null]),
            Type::Number => Value::call("tonumber", [Value::Null]),
            Type::Bool => Value::call("tobool", [Value::Null]),
            _ => Value::Null.typed_like(sample(kind)),
        }
    }

    /// Each element is odd with `chance` percent.
    fn literal(&mut self, name: &str, kind: &Type, chance: usize) -> Value {
        let (conversion, of) = match kind {
            Type::String | Type::Dynamic => return self.text(name),
            Type::Number => {
                return Value::Number(
                    NUMBERS[self.dice.below(NUMBERS.len())].parse().unwrap_or_default(),
                );
            }
            Type::Bool => return Value::Bool(self.dice.percent(50)),
            Type::Object(fields) | Type::Block(fields) => {
                return Value::map(
                    fields.iter().map(|(key, field)| (key, self.argument("", &field.kind, chance))),
                );
            }
            Type::List(of) => ("tolist", of),
            Type::Set(of) => ("toset", of),
            Type::Map(of) => ("tomap", of),
        };
        let size = self.dice.count(&[2, 4, 6, 1]);
        let elements: Vec<_> = (0..size).map(|_| self.argument("", of, chance)).collect();
        let bare = match kind {
            Type::Map(_) => Value::map(KEYS.into_iter().zip(elements)),
            _ => Value::List(elements),
        };
        match self.dice.percent(55) || matches!(kind, Type::Set(_)) {
            true if size == 0 && self.dice.percent(70) => bare.typed_like(sample(kind)),
            true => Value::call(conversion, [bare]),
            false => bare,
        }
    }

    fn text(&mut self, name: &str) -> Value {
        let is_path = name.contains("path");
        let suits = |(words, _): &&(&[&str], _)| words.iter().any(|word| name.contains(word));
        let pool = match self.is_marked && self.dice.percent(if is_path { 25 } else { 55 }) {
            true => &SECRETS[..],
            false => TEXTS.iter().find(suits).map_or(&[][..], |(_, texts)| texts),
        };
        crate::parsing::nfc(self.dice.pick(pool).unwrap_or(&"x")).as_str().into()
    }
}

/// The plainest literal that has exactly this type.
fn sample(kind: &Type) -> Value {
    match kind {
        Type::List(of) => Value::call("tolist", [Value::List(vec![sample(of)])]),
        Type::Set(of) => Value::call("toset", [Value::List(vec![sample(of)])]),
        Type::Map(of) => Value::call("tomap", [Value::map([(KEYS[0], sample(of))])]),
        Type::Object(fields) | Type::Block(fields) => {
            Value::map(fields.iter().map(|(key, field)| (key, sample(&field.kind))))
        }
        scalar => super::repair::plain(scalar),
    }
}
