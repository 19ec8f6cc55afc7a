//! Random schemas, and changes to them.

use strum::IntoEnumIterator;

use super::Dice;
use super::value::Values;
use crate::scenario::{
    Attribute, Declared, Feature, Fields, KEY, Mode, Quirk, Schema, Scope, Type,
};

/// The nesting limit for blocks and collections together. SDKs compare sets of sets in
/// exponential time.
const MAX_DEPTH: usize = 3;

const NAMES: [[&str; 3]; 8] = [
    ["rule", "route", "listener"],
    ["note", "zone", "owner"],
    ["size", "weight", "port"],
    ["enabled", "public", "locked"],
    ["items", "hosts", "paths"],
    ["members", "zones", "scopes"],
    ["tags", "headers", "limits"],
    ["settings", "policy", "network"],
];

pub(super) fn schema(dice: &mut Dice<'_>) -> Schema {
    // Left to chance, three levels of blocks would hardly ever come up.
    let dwells_on_blocks =
        [Feature::ListBlock, Feature::SetBlock].iter().any(|one| dice.focus.contains(one));
    let spine = dice.count(if dwells_on_blocks { &[2, 12, 3, 1] } else { &[10, 6, 2, 2] });
    let mut attributes = fields(dice, 0, spine);
    if dice.uses(Feature::Dynamic, 25) {
        add(
            &mut attributes,
            Attribute {
                force_new: dice.uses(Feature::ForceNew, 30),
                ..Attribute::of(Type::Dynamic)
            },
        );
    }
    let has_blocks = attributes.values().any(|attribute| attribute.kind.is_block());
    let nested_attributes = has_blocks && dice.uses(Feature::NestedAttribute, 35);
    if nested_attributes {
        give_nested_settings(dice, &mut attributes);
    }
    let [private_data, identity] =
        [Feature::PrivateData, Feature::Identity].map(|one| dice.uses(one, 30));
    let [leaves_diff, deletes_first] =
        [Feature::EngineDiff, Feature::ProviderDeletesFirst].map(|one| dice.uses(one, 25));
    declare(dice, &mut attributes, true);
    Schema {
        attributes,
        nested_attributes,
        private_data,
        identity,
        leaves_diff,
        deletes_first,
        ..Schema::default()
    }
}

fn declare(dice: &mut Dice<'_>, fields: &mut Fields, is_top_level: bool) {
    for (name, own) in fields {
        // A nested attribute may have settings already.
        let is_plain = own.mode == Mode::Optional && !own.sensitive;
        if own.kind.is_block() && is_plain && dice.uses(Feature::BlockSetting, 20) {
            if !(is_top_level && dice.percent(50) && make_computed(own)) {
                own.force_new = true;
            }
            own.declared.insert(Declared::BlockSetting);
        }
        for one in Declared::iter().filter(|one| *one != Declared::BlockSetting) {
            let has_whole_default = one != Declared::Integer || own.default.is_null();
            let chance = if one == Declared::Renamed { 15 } else { 30 };
            if one.suits(name, own, is_top_level)
                && has_whole_default
                && dice.uses(one.feature(), chance)
            {
                own.declared.insert(one);
            }
        }
        if own.kind.is_block() && own.mode != Mode::Computed {
            own.kind.inner_fields_mut().into_iter().for_each(|inner| declare(dice, inner, false));
        }
    }
}

/// Makes a block computed with all that is in it, unless it is a set or holds other blocks.
fn make_computed(own: &mut Attribute) -> bool {
    let is_set = matches!(own.kind, Type::Set(_));
    let is_flat = |inner: &&mut Fields| !is_set && inner.values().all(|one| !one.kind.is_block());
    let Some(inner) = own.kind.inner_fields_mut().filter(is_flat) else { return false };
    for one in inner.values_mut() {
        *one = Attribute { mode: Mode::Computed, ..Attribute::of(one.kind.clone()) };
    }
    own.mode = Mode::Computed;
    true
}

/// Unlike a block, a nested attribute has settings of its own.
fn give_nested_settings(dice: &mut Dice<'_>, fields: &mut Fields) {
    for own in fields.values_mut().filter(|one| one.kind.is_block()) {
        let is_set = matches!(own.kind, Type::Set(_));
        match dice.uses(Feature::NestedSetting, 50).then(|| dice.count(&[3, 3, 2, 2])) {
            Some(0) => own.sensitive = true,
            Some(1) => own.mode = Mode::Required,
            Some(2) => own.force_new = !make_computed(own),
            Some(_) => own.force_new = true,
            // What is inside a set has no place of its own to be computed in.
            None if is_set => {}
            None => own
                .kind
                .inner_fields_mut()
                .into_iter()
                .for_each(|inner| give_nested_settings(dice, inner)),
        }
    }
}

/// `spine` is how many levels of blocks must lie below.
fn fields(dice: &mut Dice<'_>, depth: usize, spine: usize) -> Fields {
    let mut fields = Fields::new();
    let count = if depth == 0 && spine == 0 {
        dice.count(&[0, 3, 4, 3, 1])
    } else {
        dice.count(&[0, 3, 2])
    };
    for _ in 0..count {
        let attribute = attribute(dice, MAX_DEPTH.saturating_sub(depth).max(1));
        add(&mut fields, attribute);
    }
    if spine > 0 || (depth < MAX_DEPTH && dice.percent(6)) {
        block(dice, depth, spine.saturating_sub(1))
            .into_iter()
            .for_each(|block| add(&mut fields, block));
    }
    fields
}

fn block(dice: &mut Dice<'_>, depth: usize, spine: usize) -> Option<Attribute> {
    let nesting = dice.feature(&[
        (2, Feature::SingleBlock),
        (3, Feature::ListBlock),
        (3, Feature::SetBlock),
        (2, Feature::MapBlock),
    ])?;
    let mut inner = fields(dice, depth + 1, spine);
    Some(match nesting {
        Feature::SingleBlock => Attribute::of(Type::Block(inner)),
        Feature::MapBlock => Attribute::of(Type::Map(Type::Block(inner).into())),
        Feature::ListBlock => Attribute::of(Type::List(Type::Block(inner).into())),
        _ => {
            let block = Type::Block(inner.clone());
            let needs_key = block.holds(&Attribute::is_computed)
                || (block.holds(&Attribute::is_filled_in)
                    && !dice.uses(Feature::KeylessDefault, 60));
            if needs_key || dice.percent(70) {
                inner
                    .insert(KEY.into(), Attribute { mode: Mode::Required, ..Attribute::default() });
            }
            let quirk = dice.uses(Feature::ApiReorders, 40).then_some(Quirk::Reorders);
            Attribute { quirk, ..Attribute::of(Type::Set(Type::Block(inner).into())) }
        }
    })
}

fn attribute(dice: &mut Dice<'_>, room: usize) -> Attribute {
    let mut attribute = Attribute::of(kind(dice, 0, room));
    let modes = [
        (3, Feature::Required),
        (2, Feature::Computed),
        (3, Feature::OptionalComputed),
        (4, Feature::Default),
    ];
    match dice.feature(&modes).filter(|_| dice.percent(40)) {
        Some(Feature::Required) => attribute.mode = Mode::Required,
        Some(Feature::Computed) => attribute.mode = Mode::Computed,
        Some(Feature::OptionalComputed) => attribute.mode = Mode::OptionalComputed,
        Some(_) => give_default(dice, &mut attribute),
        None => {}
    }
    attribute.force_new = attribute.mode != Mode::Computed && dice.uses(Feature::ForceNew, 30);
    attribute.sensitive = dice.uses(Feature::Sensitive, 12);
    attribute.quirk = match attribute.kind {
        Type::String if dice.uses(Feature::ApiUpperCases, 10) => Some(Quirk::UpperCases),
        Type::Set(_) if dice.uses(Feature::ApiReorders, 30) => Some(Quirk::Reorders),
        Type::List(_) | Type::Set(_) | Type::Map(_)
            if dice.uses(Feature::ApiEmptyForAbsent, 45) =>
        {
            Some(Quirk::EmptyForAbsent)
        }
        _ => None,
    };
    attribute
}

fn give_default(dice: &mut Dice<'_>, attribute: &mut Attribute) {
    if attribute.kind.is_scalar() || dice.has(Feature::CollectionDefault) {
        attribute.default =
            Values::at(dice, Scope::literal()).other_than(&attribute.kind, &attribute.default);
    }
}

/// `room` is how many levels of collections it may have.
fn kind(dice: &mut Dice<'_>, depth: usize, room: usize) -> Type {
    let may_nest = depth == 0 || (depth < room && dice.uses(Feature::NestedCollection, 50));
    let containers =
        [(3, Feature::List), (3, Feature::Set), (5, Feature::Map), (2, Feature::Object)];
    match dice.sometimes(&containers, 42).filter(|_| may_nest) {
        Some(Feature::List) => Type::List(kind(dice, depth + 1, room).into()),
        Some(Feature::Set) => Type::Set(kind(dice, depth + 1, room).into()),
        Some(Feature::Map) => Type::Map(kind(dice, depth + 1, room).into()),
        Some(_) => {
            let mut fields = Fields::new();
            for _ in 0..=dice.below(2) {
                add(&mut fields, Attribute::of(kind(dice, depth + 1, room)));
            }
            Type::Object(fields)
        }
        None => match dice
            .feature(&[(3, Feature::Number), (2, Feature::Bool)])
            .filter(|_| dice.percent(40))
        {
            Some(Feature::Number) => Type::Number,
            Some(_) => Type::Bool,
            None => Type::String,
        },
    }
}

/// Names that suit a type, so that a reproduction reads like a real config.
pub(super) fn names(kind: &Type) -> [&'static str; 3] {
    NAMES[match kind {
        _ if kind.is_block() => 0,
        Type::String => 1,
        Type::Number => 2,
        Type::Bool => 3,
        Type::List(_) => 4,
        Type::Set(_) => 5,
        Type::Map(_) => 6,
        Type::Object(_) | Type::Block(_) | Type::Dynamic => 7,
    }]
}

pub(super) fn is_stock_name(name: &str) -> bool {
    NAMES.as_flattened().contains(&name)
}

fn add(fields: &mut Fields, attribute: Attribute) {
    if let Some(name) = names(&attribute.kind).into_iter().find(|name| !fields.contains_key(*name))
    {
        fields.insert(name.to_owned(), attribute);
    }
}

/// What a new release of a provider might do to `schema`.
pub(super) fn evolve(dice: &mut Dice<'_>, schema: &Schema) -> Schema {
    let mut schema = schema.clone();
    let changes = [
        (3, Feature::NewDefault),
        (3, Feature::NewAttribute),
        (1, Feature::SchemaUpgrade),
        (2, Feature::NewType),
        (3, Feature::MaxItemsOne),
    ];
    let Some(change) = dice.feature(&changes) else { return schema };
    if change == Feature::MaxItemsOne {
        let singles =
            schema.attributes.values_mut().filter(|one| matches!(one.kind, Type::Block(_)));
        if let Some(own) = dice.pick(singles) {
            own.declared = &own.declared ^ &[Declared::AsList].into();
        }
        return schema;
    }
    if change == Feature::NewType {
        let numbers = schema.attributes.values_mut().filter(|one| one.can_become_string());
        if let Some(own) = dice.pick(numbers) {
            (own.kind, own.was_number, schema.version) = (Type::String, true, schema.version + 1);
        }
        return schema;
    }
    schema.version +=
        u32::from(change == Feature::SchemaUpgrade || dice.uses(Feature::SchemaUpgrade, 20));
    let mut fields = &mut schema.attributes;
    // A set of blocks without a key cannot take a default.
    let can_enter =
        |kind: &Type| kind.is_block() && (kind.is_keyed_set() || !matches!(kind, Type::Set(_)));
    while let Some(name) = fields
        .iter()
        .find(|(_, a)| can_enter(&a.kind) && a.mode != Mode::Computed && dice.percent(35))
        .map(|(n, _)| n.clone())
    {
        let inner = fields.get_mut(&name).and_then(|block| block.kind.inner_fields_mut());
        fields = inner.expect("a block has fields");
    }
    if change == Feature::NewAttribute {
        let mut attribute = Attribute::of(kind(dice, 0, 2));
        if dice.uses(Feature::Default, 50) {
            give_default(dice, &mut attribute);
        }
        add(fields, attribute);
    } else if change == Feature::NewDefault && dice.has(Feature::Default) {
        let optional = fields.values_mut().filter(|a| {
            a.mode == Mode::Optional
                && !a.kind.is_block()
                && a.kind != Type::Dynamic
                && a.declared.is_empty()
        });
        let weighted =
            optional.map(|attribute| (if attribute.default.is_null() { 1 } else { 8 }, attribute));
        dice.weighted(weighted).into_iter().for_each(|attribute| give_default(dice, attribute));
    }
    schema
}
