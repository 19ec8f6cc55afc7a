//! Values that a config computes: references, functions, marks and awkward numbers.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use strum::IntoEnumIterator;

use super::value::Values;
use crate::scenario::{Feature, Function, ID, OBJECTS, Pick, Reference, Type, Value};

const MAX_DEPTH: usize = 2;

impl Values<'_, '_> {
    pub(super) fn derived(&mut self, kind: &Type, eagerness: usize) -> Option<Value> {
        if self.is_literal() {
            return None;
        }
        if self.scope.has_each && *kind == Type::String && self.dice.percent(50) {
            return Some(Function::Each.of([]));
        }
        if Function::Blocks.parameters(kind).is_some() {
            return self.dynamic_block(kind);
        }
        let reference = self
            .dice
            .uses(Feature::Reference, 30 * eagerness)
            .then(|| self.reference(kind))
            .flatten();
        let wraps = self.depth < MAX_DEPTH && (reference.is_none() || self.dice.percent(30));
        wraps.then(|| self.expression(kind, 16 * eagerness)).flatten().or(reference)
    }

    /// A reference to an earlier block. The most recent is favoured, to build long
    /// dependency chains.
    pub(super) fn reference(&mut self, kind: &Type) -> Option<Value> {
        let scope = self.scope;
        let picks = [
            (2, Pick::First, Feature::Reference),
            (1, Pick::Last, Feature::Reference),
            (12, Pick::Own, Feature::OwnKey),
            (6, Pick::All, Feature::Splat),
        ];
        let mut choices = Vec::new();
        for (age, source) in
            scope.earlier.iter().rev().enumerate().filter(|(_, source)| source.has_type())
        {
            let attributes =
                scope.attributes_of(source).filter(|(_, one)| one.can_be_referred_to());
            for (attribute, (weight, pick, feature)) in
                itertools::iproduct!(attributes.map(|(name, _)| name.as_str()).chain([ID]), picks)
            {
                let to = Reference { pick, ..Reference::to(&source.name, attribute) };
                if self.dice.has(feature) && scope.admits(kind, &Value::Reference(to.clone())) {
                    choices.push((if age == 0 { 2 * weight } else { weight }, to));
                }
            }
        }
        let to = self.dice.weighted(choices)?;
        Some(Value::Reference(Reference {
            whole: to.pick != Pick::All && self.dice.uses(Feature::WholeObject, 15),
            ..to
        }))
    }

    fn expression(&mut self, kind: &Type, chance: usize) -> Option<Value> {
        let fits = |function: &Function| {
            function.parameters(kind).is_some()
                && *function != Function::Each
                && (self.scope.is_transient || !function.is_ephemeral())
        };
        let functions: Vec<Function> = Function::iter().filter(fits).collect();
        let weight = |function: &Function| match function {
            _ if function.is_ephemeral() => 12,
            _ if function.is_marking() || *function == Function::Length => 3,
            _ => 1,
        };
        let feature = self.dice.sometimes(
            &functions.iter().map(|one| (weight(one), one.feature())).collect::<Vec<_>>(),
            chance,
        )?;
        let function =
            self.dice.pick(functions.into_iter().filter(|one| one.feature() == feature))?;
        let value =
            if function == Function::Length { self.length()? } else { self.call(function, kind) };
        self.scope.admits(kind, &value).then_some(value)
    }

    fn call(&mut self, function: Function, kind: &Type) -> Value {
        let scope = self.scope.inside(function);
        let is_marked = self.is_marked || function.is_marking();
        let mut inner = Values { dice: self.dice, scope, is_marked, depth: self.depth + 1 };
        let allows = |inner: &Values<'_, '_>, kind: &Type| {
            *kind != Type::Number || inner.dice.has(Feature::Number)
        };
        let argument = |kind: Type| {
            let listed = (function == Function::Join && inner.dice.has(Feature::Reference))
                .then(|| inner.reference(&kind))
                .flatten();
            listed.unwrap_or_else(
                || if allows(&inner, &kind) { inner.value(&kind) } else { 1.into() },
            )
        };
        function.of(function
            .parameters(kind)
            .into_iter()
            .flatten()
            .map(argument)
            .collect::<Vec<_>>())
    }

    /// The collection is a list like any other, so it may be empty, unknown or sensitive.
    fn dynamic_block(&mut self, kind: &Type) -> Option<Value> {
        let of = kind.element().filter(|_| self.dice.uses(Feature::DynamicBlock, 60))?;
        let mut collection = self.value(&Type::List(Type::String.into()));
        if self.dice.uses(Feature::Distinct, 35) {
            collection = Function::Distinct.of([collection]);
        }
        if self.dice.uses(Feature::SensitiveForEach, 30)
            && self.dice.has(Feature::SensitiveFunction)
        {
            collection = Function::Sensitive.of([collection]);
        }
        let scope = self.scope.inside(Function::Blocks);
        let content = Values { dice: self.dice, scope, ..*self }.value(of);
        let blocks = Function::Blocks.of([collection, content]);
        let is_offered =
            self.dice.has(Feature::SensitiveForEach) || !blocks.has_sensitive_for_each();
        (is_offered && self.scope.admits(kind, &blocks)).then_some(blocks)
    }

    fn length(&mut self) -> Option<Value> {
        let whole = |name: &str| Reference {
            pick: Pick::All,
            whole: false,
            ..Reference::to(name, OBJECTS)
        };
        let each = self
            .scope
            .earlier
            .iter()
            .map(|one| Function::Length.of([Value::Reference(whole(&one.name))]));
        let scope = self.scope;
        self.dice.pick(each.filter(|length| scope.admits(&Type::Number, length)))
    }

    /// Marks a value as sensitive, or removes its mark, without changing the value itself.
    pub(super) fn toggle_mark(&mut self, kind: &Type, value: &Value) -> Option<Value> {
        let marks = || Function::iter().filter(|function| function.is_marking());
        let features: Vec<_> = marks().map(|function| (1, function.feature())).collect();
        let chance = if value.functions().any(Function::is_marking) { 35 } else { 7 };
        let feature = self.dice.sometimes(&features, chance).filter(|_| !self.is_literal())?;
        let toggled = match value {
            Value::Expression(call) if call.function.is_marking() => {
                call.arguments.first()?.clone()
            }
            _ => marks().find(|function| function.feature() == feature)?.of([value.clone()]),
        };
        self.scope.admits(kind, &toggled).then_some(toggled)
    }

    /// One of a block's texts. It is usually computed, and often ephemeral.
    pub(super) fn transient_text(&mut self) -> Value {
        let ways = [(2, Feature::EphemeralResource), (1, Feature::EphemeralValue)];
        let feature = self.dice.sometimes(&ways, 50);
        let function =
            self.dice.pick(Function::iter().filter(|one| Some(one.feature()) == feature));
        function
            .map(|one| self.call(one, &Type::String))
            .or_else(|| self.derived(&Type::String, 3))
            .unwrap_or("x".into())
    }

    /// The value of an output. It is usually computed, since a literal output tests little.
    pub(super) fn output(&mut self) -> Value {
        if self.dice.uses(Feature::Length, 25)
            && let Some(length) = self.length()
        {
            return length;
        }
        let kind = if self.dice.uses(Feature::Number, 25) { Type::Number } else { Type::String };
        let derived = self.derived(&kind, 2).filter(|_| self.dice.percent(85));
        derived.unwrap_or_else(|| self.value(&Type::Dynamic))
    }

    /// At or next to a power of two or ten, large or tiny.
    pub(super) fn edge_number(&mut self) -> BigDecimal {
        let near_word_size = [32, 53, 63, 64, 128][self.dice.below(5)] + self.dice.below(3) - 1;
        let bits = u32::try_from(if self.dice.percent(70) {
            near_word_size
        } else {
            30 + self.dice.below(100)
        })
        .unwrap_or(64);
        let (power, tens) = (BigInt::from(2).pow(bits), i64::from(bits / 3));
        let number = match self.dice.count(&[10, 6, 4, 3, 3, 1]) {
            0 => BigDecimal::from(power),
            1 => BigDecimal::from(power + if self.dice.percent(50) { 1 } else { -1 }),
            2 => BigDecimal::new(1.into(), -tens),
            3 => BigDecimal::new(1.into(), tens),
            4 => BigDecimal::new(power, tens / 2),
            _ => BigDecimal::new(BigInt::from(5).pow(bits), bits.into()),
        };
        if self.dice.percent(15) { -number } else { number }.normalized()
    }
}
