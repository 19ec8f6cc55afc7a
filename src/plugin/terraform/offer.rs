//! The schemas that our provider declares.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use serde_json::{Value as Json, json};

use super::messages as wire;
use crate::plugin::{Catalogue, Served};
use crate::scenario::{Attribute, Fields, ID, LABEL, Mode, Type, WRITE_ONLY};

/// A block of optional strings. A `token` is computed if it comes after an `input`.
pub(super) fn strings(names: &[&str]) -> Type {
    let attribute = |name: &&str| {
        let is_result = *name == TOKEN && names.contains(&INPUT);
        let mode = if is_result { Mode::Computed } else { Mode::Optional };
        ((*name).to_owned(), Attribute { mode, ..Attribute::default() })
    };
    Type::Block(names.iter().map(attribute).collect())
}

pub(super) const REGION: &str = "region";
pub(super) const TOKEN: &str = "token";
pub(super) const INPUT: &str = "input";
pub(super) const EVENT: &str = "event";

pub(super) const CONFIGURATION: [&str; 2] = [REGION, TOKEN];
pub(super) const EPHEMERAL: [&str; 2] = [INPUT, TOKEN];
pub(super) const ACTION: [&str; 2] = [LABEL, EVENT];

fn schema(block: &Type, version: u32, nested_attributes: bool) -> wire::Schema {
    let block = block.fields().map(|fields| describe(fields, nested_attributes));
    wire::Schema { version: version.into(), block: block.unwrap_or_default() }
}

fn by_name(
    catalogue: &Catalogue,
    of: impl Fn(&Served) -> Option<Vec<u8>>,
) -> BTreeMap<String, Vec<u8>> {
    catalogue.iter().filter_map(|(name, served)| Some((name.clone(), of(served)?))).collect()
}

pub(super) fn schemas(catalogue: &Catalogue) -> Bytes {
    let own = |served: &Served| schema(&served.block, served.version, served.nested_attributes);
    let plain = |names: [&str; 2]| schema(&strings(&names), 0, false);
    let resource = |served: &Served| {
        let mut schema = own(served);
        schema.block.attributes.extend(served.abilities.write_only.then(write_only));
        Some(schema.encode_to_vec())
    };
    let offer = wire::Offer {
        lists: Default::default(),
        provider: plain(CONFIGURATION).encode_to_vec().into(),
        resources: by_name(catalogue, resource),
        data_sources: by_name(catalogue, |one| one.is_read.then(|| own(one).encode_to_vec())),
        capabilities: wire::Capabilities { schema_is_optional: true, can_move: true }
            .encode_to_vec()
            .into(),
    };
    let action = || wire::ActionSchema { schema: plain(ACTION) }.encode_to_vec();
    let end = wire::OfferEnd {
        functions: functions().all,
        ephemeral_resources: by_name(catalogue, |one| {
            one.abilities.ephemeral.then(|| plain(EPHEMERAL).encode_to_vec())
        }),
        actions: by_name(catalogue, |one| one.abilities.action.then(action)),
    };
    [offer.encode_to_vec(), end.encode_to_vec()].concat().into()
}

fn type_bytes(kind: &Type) -> Vec<u8> {
    constraint(kind).to_string().into_bytes()
}

fn write_only() -> Bytes {
    let (name, kind) = (WRITE_ONLY.into(), type_bytes(&Type::String));
    let attribute = wire::Attribute { name, kind, optional: true, ..Default::default() };
    let end = wire::AttributeEnd6 { nested: None, write_only: true };
    [attribute.encode_to_vec(), end.encode_to_vec()].concat().into()
}

pub(super) fn functions() -> wire::Functions {
    let kind = type_bytes(&Type::Dynamic);
    let parameters =
        vec![wire::Parameter { name: "value".into(), kind: kind.clone(), allows_null: false }];
    let echo = wire::Function { parameters, result: wire::FunctionResult { kind } };
    wire::Functions { all: [("echo".into(), echo.encode_to_vec())].into() }
}

/// An object's identity is its id.
pub(super) fn identities(catalogue: &Catalogue) -> wire::Identities {
    let id = wire::IdentityAttribute {
        name: ID.into(),
        kind: type_bytes(&Type::String),
        is_required: true,
    };
    let schema = wire::IdentitySchema { attributes: vec![id] }.encode_to_vec();
    wire::Identities {
        resources: by_name(catalogue, |one| one.abilities.identity.then(|| schema.clone())),
    }
}

fn describe(fields: &Fields, nested_attributes: bool) -> wire::Block {
    let mut block = wire::Block::default();
    for (name, attribute) in fields {
        let plain = wire::Attribute {
            name: name.clone(),
            required: attribute.mode == Mode::Required,
            optional: matches!(attribute.mode, Mode::Optional | Mode::OptionalComputed),
            // Only a computed attribute may be planned differently from its config.
            computed: attribute.is_filled_in(),
            sensitive: attribute.sensitive,
            ..Default::default()
        };
        let nesting = match attribute.kind {
            Type::List(_) => wire::NESTING_LIST,
            Type::Set(_) => wire::NESTING_SET,
            Type::Map(_) => wire::NESTING_MAP,
            _ => wire::NESTING_SINGLE,
        };
        let inner = attribute.kind.inner_fields().filter(|_| attribute.kind.is_block());
        match inner.map(|inner| describe(inner, nested_attributes)) {
            Some(wire::Block { attributes, .. }) if nested_attributes => {
                let end = wire::AttributeEnd6 {
                    nested: Some(wire::NestedType { attributes, nesting }),
                    write_only: false,
                };
                block.attributes.push([plain.encode_to_vec(), end.encode_to_vec()].concat().into());
            }
            Some(inner) => block.blocks.push(wire::NestedBlock {
                name: name.clone(),
                block: inner,
                nesting,
                ..Default::default()
            }),
            None => {
                let kind = type_bytes(&attribute.kind);
                block.attributes.push(wire::Attribute { kind, ..plain }.encode_to_vec().into());
            }
        }
    }
    block
}

fn constraint(kind: &Type) -> Json {
    match kind {
        Type::String => json!("string"),
        Type::Number => json!("number"),
        Type::Bool => json!("bool"),
        Type::Dynamic => json!("dynamic"),
        Type::List(of) => json!(["list", constraint(of)]),
        Type::Set(of) => json!(["set", constraint(of)]),
        Type::Map(of) => json!(["map", constraint(of)]),
        Type::Object(fields) | Type::Block(fields) => {
            let fields: Json = fields.iter().map(|(name, f)| (name, constraint(&f.kind))).collect();
            json!(["object", fields])
        }
    }
}
