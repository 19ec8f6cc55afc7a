//! Values that fit a type, and small edits to them.

use std::collections::BTreeMap;

use super::Dice;
use crate::scenario::{
    Attribute, Declared, Feature, Fields, KEY, Mode, Path, SECRET, Scope, Segment, Type, Value,
};

/// Few, so that values recur and collide. No two differ only in case.
const WORDS: &[&str] = &["x", "y", "z", "blue"];
const AWKWARD_TEXT: &[&str] = &[
    "say \"hi\"",
    "${var.x}",
    "%{if x}",
    "$${x}",
    "two\nlines",
    "back\\slash",
    " ",
    "naïve ☃ 𝄞",
    "<script>",
    "$(x) `y` 'z'",
    "\n::error",
    "true",
    "0",
    "null",
    "a.b",
];
const KEYS: &[&str] = &["k", "m", "n"];
const AWKWARD_KEYS: &[&str] = &["a.b", "two words", "é", "q\"", "0", "[0]", "${k}", "camelCase"];
const NUMBERS: &[&str] = &["1", "2", "3", "-1", "1.5", "1000000"];
/// The largest is the last that a Pulumi program can hold exactly.
const INTEGERS: &[i64] = &[0, 1, 2, -1, 1 << 31, (1 << 53) - 1];
const BLOCK_KEYS: &[&str] = &["p", "q", "r", "s"];

pub(super) struct Values<'a, 'd> {
    pub dice: &'a mut Dice<'d>,
    pub scope: Scope<'a>,
    /// Whether what is written here is sensitive.
    pub is_marked: bool,
    /// How many functions it is inside.
    pub depth: usize,
}

impl<'a, 'd> Values<'a, 'd> {
    pub(super) fn at(dice: &'a mut Dice<'d>, scope: Scope<'a>) -> Self {
        Self { dice, scope, is_marked: false, depth: 0 }
    }

    pub(super) fn is_literal(&self) -> bool {
        self.scope.is_literal
    }

    fn within<T>(
        &mut self,
        attribute: &Attribute,
        work: impl FnOnce(&mut Values<'_, 'd>) -> T,
    ) -> T {
        let is_marked = self.is_marked || (attribute.sensitive && !self.is_literal());
        work(&mut Values { dice: self.dice, scope: self.scope, is_marked, depth: self.depth })
    }

    fn of_attribute(&mut self, attribute: &Attribute) -> Value {
        if attribute.is(Declared::Integer) {
            return INTEGERS[self.dice.below(INTEGERS.len())].into();
        }
        if attribute.is(Declared::Asset) {
            return self.text(WORDS, WORDS).into();
        }
        let mut value = self.within(attribute, |values| values.value(&attribute.kind));
        if let Value::List(items) = &mut value
            && attribute.admits_null_elements()
            && self.dice.uses(Feature::NullElement, 20)
        {
            items.insert(self.dice.below(items.len() + 1), Value::Null);
        }
        value
    }

    /// A scalar, or a list or a map of values that each have a type of their own.
    fn dynamic(&mut self) -> Value {
        let shape = if self.depth < 2 { self.dice.count(&[5, 3, 1, 2, 2]) } else { 0 };
        let mut inner = Values {
            dice: self.dice,
            scope: self.scope,
            is_marked: self.is_marked,
            depth: self.depth + 1,
        };
        let size = inner.dice.count(&[1, 2, 3]);
        match shape {
            0 => self.value(&Type::String),
            1 => self.value(&Type::Number),
            2 => Value::Bool(self.dice.percent(50)),
            3 => Value::List((0..size).map(|_| inner.dynamic()).collect()),
            _ => Value::map(KEYS.iter().take(size).map(|key| (*key, inner.dynamic()))),
        }
    }

    fn text(&mut self, plain: &[&'static str], awkward: &[&'static str]) -> &'static str {
        let pool = if self.dice.uses(Feature::AwkwardText, 15) { awkward } else { plain };
        pool[self.dice.below(pool.len())]
    }

    /// A random value of type `kind`, never null.
    pub(super) fn value(&mut self, kind: &Type) -> Value {
        if *kind == Type::Dynamic {
            return self.dynamic();
        }
        if let Some(derived) = self.derived(kind, 1) {
            return derived;
        }
        let mut value = kind.zero();
        match kind {
            Type::Object(fields) | Type::Block(fields) => value = self.body(fields),
            // Collections are empty less often, since an empty one cannot test
            // zero-valued elements.
            _ if self.dice.uses(Feature::Zero, if kind.is_scalar() { 20 } else { 12 }) => {}
            Type::String if self.is_marked && self.dice.uses(Feature::SecretText, 75) => {
                value = Value::String(format!("{SECRET}{}", 2 + self.dice.below(2)))
            }
            Type::Number if !self.is_literal() && self.dice.uses(Feature::EdgeNumber, 30) => {
                value = Value::Number(self.edge_number())
            }
            Type::String | Type::Dynamic => value = self.text(WORDS, AWKWARD_TEXT).into(),
            Type::Number => {
                value = Value::Number(self.text(NUMBERS, NUMBERS).parse().unwrap_or_default())
            }
            Type::Bool => value = Value::Bool(self.dice.percent(70)),
            Type::List(_) | Type::Set(_) | Type::Map(_) => {
                (0..self.dice.count(&[0, 4, 5, 1])).for_each(|_| self.grow(kind, &mut value));
            }
        }
        value
    }

    pub(super) fn other_than(&mut self, kind: &Type, old: &Value) -> Value {
        let differing = (0..3).map(|_| self.value(kind)).find(|new| new != old);
        differing.unwrap_or_else(|| self.value(kind))
    }

    pub(super) fn body(&mut self, fields: &Fields) -> Value {
        let mut body = BTreeMap::new();
        for (name, attribute) in fields.iter().filter(|(name, _)| *name != KEY) {
            let chance = match attribute.mode {
                Mode::Required => 100,
                Mode::Computed => continue,
                _ if attribute.kind.is_block() => 85,
                _ if attribute.is_filled_in() => 45,
                _ => 68,
            };
            if self.dice.percent(chance) {
                body.insert(name.clone(), self.of_attribute(attribute));
            } else if !attribute.kind.is_block() && self.dice.uses(Feature::Null, 25) {
                body.insert(name.clone(), Value::Null);
            }
        }
        Value::Map(body)
    }

    fn grow(&mut self, kind: &Type, collection: &mut Value) {
        let Some(of) = kind.element() else { return };
        let mut element = self.value(of);
        let Value::List(items) = collection else {
            return collection.insert(self.text(KEYS, AWKWARD_KEYS), element);
        };
        if kind.is_keyed_set() {
            let is_free =
                |key: &&&str| items.iter().all(|item| item.field(KEY).as_str() != Some(**key));
            let Some(key) = self.dice.pick(BLOCK_KEYS.iter().filter(is_free)) else { return };
            element.insert(KEY, (*key).into());
        }
        if !(matches!(kind, Type::Set(_)) && items.contains(&element)) {
            items.insert(items.len() - self.dice.below(items.len() + 1), element);
        }
    }

    /// Makes one small change, most likely at or near the end of `aim`.
    pub(super) fn edit(&mut self, kind: &Type, value: &mut Value, aim: &[Segment]) {
        if let Some(toggled) = self.toggle_mark(kind, value) {
            return *value = toggled;
        }
        let (next, rest) = match aim.split_first().filter(|_| self.dice.percent(85)) {
            Some((next, rest)) => (Some(next), rest),
            None => (None, &[][..]),
        };
        match (kind, &*value) {
            (Type::Object(fields) | Type::Block(fields), Value::Map(_)) => {
                let aimed = |name: &String| matches!(next, Some(Segment::Key(key)) if key == name);
                let settable =
                    || fields.iter().filter(|(name, a)| *name != KEY && a.mode != Mode::Computed);
                let chosen =
                    settable().find(|(name, _)| aimed(name)).or_else(|| self.dice.pick(settable()));
                if let Some((name, attribute)) = chosen {
                    self.edit_attribute(value, name, attribute, rest);
                }
            }
            (Type::List(_) | Type::Set(_), Value::List(_)) | (Type::Map(_), Value::Map(_)) => {
                self.edit_collection(kind, value, next, rest);
            }
            _ => *value = self.other_than(kind, value),
        }
    }

    pub(super) fn edit_attribute(
        &mut self,
        body: &mut Value,
        name: &str,
        attribute: &Attribute,
        aim: &[Segment],
    ) {
        let Value::Map(body) = body else { return };
        let mut value = body.remove(name).unwrap_or_default();
        let chance = if aim.is_empty() && !attribute.kind.is_block() { 30 } else { 8 };
        if value.is_null() {
            value = self.of_attribute(attribute);
        } else if attribute.mode != Mode::Required && self.dice.uses(Feature::UnsetValue, chance) {
            if attribute.kind.is_block() || !self.dice.uses(Feature::Null, 30) {
                return;
            }
            value = Value::Null;
        } else if attribute.is(Declared::Integer) || attribute.is(Declared::Asset) {
            value = self.of_attribute(attribute);
        } else {
            self.within(attribute, |values| values.edit(&attribute.kind, &mut value, aim));
        }
        body.insert(name.to_owned(), value);
    }

    fn edit_collection(
        &mut self,
        kind: &Type,
        value: &mut Value,
        next: Option<&Segment>,
        rest: &[Segment],
    ) {
        if let Value::List(items) = value
            && items.len() > 1
            && self.dice.uses(Feature::Reorder, 30)
        {
            let by = 1 + self.dice.below(items.len() - 1);
            return items.rotate_left(by);
        }
        let aimed = next.filter(|next| value.child(next).is_some()).cloned();
        let chosen =
            aimed.or_else(|| self.dice.pick(value.children().into_iter().map(|(at, _)| at)));
        // A wildcard has to match old elements with new ones, so for it, adding and removing
        // elements is as good a test as editing inside one.
        let inside = if next.is_some_and(|next| *next != Segment::Any) { 14 } else { 3 };
        let renaming = if matches!(kind, Type::Map(_)) { 3 } else { 0 };
        match (chosen, self.dice.count(&[2, 2, 1, renaming, inside])) {
            (None, _) | (_, 0) => self.grow(kind, value),
            (Some(at), 1) => drop(value.remove(&Path::new([at]))),
            (_, 2) => *value = self.other_than(kind, value),
            (Some(at), 3) => {
                let is_free = |key: &&&str| value.field(key).is_null();
                let key = self.dice.pick(KEYS.iter().filter(is_free)).unwrap_or(&KEYS[0]);
                if let Some(element) = value.remove(&Path::new([at])) {
                    value.insert(key, element);
                }
            }
            (Some(at), _) => {
                if let Some((of, element)) = kind.element().zip(value.child_mut(&at)) {
                    self.edit(of, element, rest);
                }
            }
        }
    }
}
