//! A resource type as its provider declares it, read from the wire.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use serde_json::Value as Json;

use crate::plugin::terraform::messages as wire;
use crate::scenario::value::parse_number;
use crate::scenario::{Attribute, Fields, Mode, Segment, Type, Value};
use crate::strategies::real_provider::Remarks;

#[derive(Debug, Clone, Default)]
pub(crate) struct Declared {
    pub version: u32,
    pub fields: Fields,
    /// The fields as one type.
    pub block: Arc<Type>,
    /// Keyed by the attribute's dotted path, such as `rule.port`.
    pub remarks: BTreeMap<String, Remarks>,
}

impl Declared {
    pub(super) fn read(schema: &[u8], protocol: u8) -> Result<Self, prost::DecodeError> {
        let schema = wire::Schema::decode(schema)?;
        let mut reader = Reader { protocol, remarks: BTreeMap::new() };
        let fields = reader.block(&schema.block, "")?;
        for (name, remarks) in &mut reader.remarks {
            remarks.has_prefix_form = fields.contains_key(&format!("{name}_prefix"));
        }
        Ok(Self {
            version: schema.version.try_into().unwrap_or(0),
            block: Type::Block(fields.clone()).into(),
            fields,
            remarks: reader.remarks,
        })
    }
}

struct Reader {
    protocol: u8,
    remarks: BTreeMap<String, Remarks>,
}

impl Reader {
    fn block(&mut self, block: &wire::Block, at: &str) -> Result<Fields, prost::DecodeError> {
        let mut fields = self.attributes(&block.attributes, at)?;
        for nested in &block.blocks {
            let name = format!("{at}{}", nested.name);
            let inner = Type::Block(self.block(&nested.block, &format!("{name}."))?);
            let [min_items, max_items] =
                [nested.min_items, nested.max_items].map(|items| items.try_into().unwrap_or(0));
            self.remarks.insert(name, Remarks { min_items, max_items, ..Remarks::default() });
            let nesting = ["", "single", "list", "set", "map"].get(nested.nesting as usize);
            fields.insert(nested.name.clone(), Attribute::of(nest(nesting.unwrap_or(&""), inner)));
        }
        Ok(fields)
    }

    fn attributes(&mut self, all: &[Bytes], at: &str) -> Result<Fields, prost::DecodeError> {
        let mut fields = Fields::new();
        for bytes in all {
            let own = wire::Attribute::decode(&bytes[..])?;
            let name = format!("{at}{}", own.name);
            let (nested, is_write_only) = match self.protocol {
                5 => (None, wire::AttributeEnd5::decode(&bytes[..])?.write_only),
                _ => wire::AttributeEnd6::decode(&bytes[..])
                    .map(|end| (end.nested, end.write_only))?,
            };
            let kind = match nested {
                Some(nested) => {
                    let inner = self.attributes(&nested.attributes, &format!("{name}."))?;
                    let nesting = ["", "single", "list", "set", "map"].get(nested.nesting as usize);
                    nest(nesting.unwrap_or(&""), Type::Object(inner))
                }
                None => constraint(&serde_json::from_slice(&own.kind).unwrap_or_default()),
            };
            let remarks =
                Remarks { description: own.description, is_write_only, ..Remarks::default() };
            self.remarks.insert(name, remarks);
            let mode = mode(own.required, own.optional, own.computed);
            fields.insert(
                own.name,
                Attribute { mode, sensitive: own.sensitive, ..Attribute::of(kind) },
            );
        }
        Ok(fields)
    }
}

pub(super) fn mode(required: bool, optional: bool, computed: bool) -> Mode {
    match (required, optional, computed) {
        (true, ..) => Mode::Required,
        (_, true, true) => Mode::OptionalComputed,
        (_, false, true) => Mode::Computed,
        _ => Mode::Optional,
    }
}

pub(super) fn nest(nesting: &str, inner: Type) -> Type {
    match nesting {
        "list" => Type::List(inner.into()),
        "set" => Type::Set(inner.into()),
        "map" => Type::Map(inner.into()),
        _ => inner,
    }
}

/// Parses a type constraint from Terraform's JSON form. Scenarios have no tuple type, so a tuple
/// becomes dynamic.
pub(super) fn constraint(json: &Json) -> Type {
    match json.as_str().or(json[0].as_str()).unwrap_or_default() {
        "string" => Type::String,
        "number" => Type::Number,
        "bool" => Type::Bool,
        nesting @ ("list" | "set" | "map") => nest(nesting, constraint(&json[1])),
        "object" => {
            let fields = json[1].as_object().into_iter().flatten();
            Type::Object(
                fields.map(|(name, of)| (name.clone(), Attribute::of(constraint(of)))).collect(),
            )
        }
        _ => Type::Dynamic,
    }
}

/// Converts as HCL does: between text and other scalars, and between a block and a list of one.
pub(super) fn coerce(kind: &Type, value: &Value) -> Value {
    match (kind, value) {
        (Type::String, Value::Number(_) | Value::Bool(_)) => Value::String(value.to_string()),
        (Type::Number, Value::String(text)) => {
            parse_number(text).map_or(value.clone(), Value::Number)
        }
        (Type::Bool, Value::String(text)) => text.parse().map_or(value.clone(), Value::Bool),
        (Type::List(of) | Type::Set(of), Value::Map(_)) if kind.is_block() => {
            Value::List(vec![coerce(of, value)])
        }
        (Type::List(of) | Type::Set(of), Value::List(items)) => {
            Value::List(items.iter().map(|item| coerce(of, item)).collect())
        }
        (Type::Block(_), Value::List(blocks)) if blocks.len() == 1 => coerce(kind, &blocks[0]),
        (_, Value::Map(entries)) => Value::map(entries.iter().map(|(key, entry)| {
            (key, coerce(kind.child(&Segment::Key(key.clone())).unwrap_or(&Type::Dynamic), entry))
        })),
        _ => value.clone(),
    }
}
