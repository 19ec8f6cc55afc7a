//! Values as the protocol carries them: msgpack, with an extension for unknowns.

use bigdecimal::{BigDecimal, ToPrimitive};
use rmpv::Value as Wire;
use serde_json::{Value as Json, json};

use crate::scenario::value::{parse_number, show_number};
use crate::scenario::{Segment, Type, Value};

/// `block` is the type of a resource, whose top-level attributes alone may be dynamic.
pub(crate) fn encode(block: &Type, value: &Value) -> Vec<u8> {
    encode_with(block, value, |_, own| {
        let constraint = Wire::Binary(type_of(own).to_string().into_bytes());
        if own.is_null() { Wire::Nil } else { Wire::Array(vec![constraint, to_wire(own)]) }
    })
}

/// Encodes a plan. Dynamic values are copied from `config` as they came, since an unknown inside
/// one has a type that `Value` does not keep.
pub(super) fn encode_plan(block: &Type, planned: &Value, mut config: &[u8]) -> Vec<u8> {
    let config = rmpv::decode::read_value(&mut config).unwrap_or(Wire::Nil);
    encode_with(block, planned, |name, _| config[name].clone())
}

fn encode_with(block: &Type, value: &Value, dynamic: impl Fn(&str, &Value) -> Wire) -> Vec<u8> {
    let entry = |(name, own): (&String, &Value)| {
        let is_dynamic = block.child(&Segment::Key(name.clone())) == Some(&Type::Dynamic);
        (name.as_str().into(), if is_dynamic { dynamic(name, own) } else { to_wire(own) })
    };
    let wire =
        if value.is_null() { Wire::Nil } else { Wire::Map(value.entries().map(entry).collect()) };
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &wire).expect("a Vec takes any write");
    bytes
}

/// The type that HCL gives a literal.
fn type_of(value: &Value) -> Json {
    match value {
        Value::Bool(_) => json!("bool"),
        Value::Number(_) => json!("number"),
        Value::List(items) => json!(["tuple", items.iter().map(type_of).collect::<Json>()]),
        Value::Map(entries) => json!([
            "object",
            entries.iter().map(|(key, entry)| (key, type_of(entry))).collect::<Json>()
        ]),
        _ => json!("string"),
    }
}

fn from_dynamic(constraint: &Json, wire: &Wire) -> Result<Value, String> {
    // A tuple or an object has a type for each part, and a collection one for all.
    let inner = &constraint[1];
    let is_uniform = ["list", "set", "map"].iter().any(|word| constraint[0] == *word);
    match (constraint.as_str(), wire) {
        (Some("dynamic"), _) => from_wire(&Type::Dynamic, wire),
        (Some("number"), _) => from_wire(&Type::Number, wire),
        (Some("bool"), _) => from_wire(&Type::Bool, wire),
        (None, Wire::Array(items)) => items
            .iter()
            .enumerate()
            .map(|(at, item)| from_dynamic(if is_uniform { inner } else { &inner[at] }, item))
            .collect::<Result<_, _>>()
            .map(Value::List),
        (None, Wire::Map(entries)) => {
            let entry = |(key, own): &(Wire, Wire)| {
                let key = key.as_str().unwrap_or_default();
                from_dynamic(if is_uniform { inner } else { &inner[key] }, own)
                    .map(|own| (key.to_owned(), own))
            };
            entries.iter().map(entry).collect::<Result<_, _>>().map(Value::Map)
        }
        _ => from_wire(&Type::String, wire),
    }
}

/// Encodes as HashiCorp's SDKs do: as an integer or a float if that is exact, or else as a string.
fn number_to_wire(number: &BigDecimal) -> Wire {
    let float = number
        .to_f64()
        .filter(|float| BigDecimal::try_from(*float).is_ok_and(|back| back == *number));
    match (number.is_integer(), number.to_i64(), float) {
        (true, Some(integer), _) => integer.into(),
        (false, _, Some(float)) => float.into(),
        _ => show_number(number).into(),
    }
}

/// Whether any part of a value of any type is unknown.
pub(super) fn has_unknown(mut bytes: &[u8]) -> bool {
    fn within(wire: &Wire) -> bool {
        match wire {
            Wire::Array(items) => items.iter().any(within),
            Wire::Map(entries) => entries.iter().any(|(_, entry)| within(entry)),
            other => other.is_ext(),
        }
    }
    rmpv::decode::read_value(&mut bytes).is_ok_and(|wire| within(&wire))
}

pub(crate) fn decode(kind: &Type, mut bytes: &[u8]) -> Result<Value, String> {
    let wire = rmpv::decode::read_value(&mut bytes).map_err(|cause| cause.to_string())?;
    from_wire(kind, &wire).map(|value| kind.conform(&value))
}

fn to_wire(value: &Value) -> Wire {
    match value {
        Value::Null => Wire::Nil,
        Value::Unknown | Value::Reference(_) | Value::Expression(_) => Wire::Ext(0, vec![0]),
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number_to_wire(number),
        Value::String(text) => text.as_str().into(),
        Value::List(items) | Value::Set(items) => Wire::Array(items.iter().map(to_wire).collect()),
        Value::Map(entries) => {
            Wire::Map(entries.iter().map(|(k, v)| (k.as_str().into(), to_wire(v))).collect())
        }
    }
}

fn from_wire(kind: &Type, wire: &Wire) -> Result<Value, String> {
    let misfit = || format!("{wire} does not fit the schema");
    let number = |text: &str| parse_number(text).map(Value::Number).ok_or_else(misfit);
    match (kind, wire) {
        (_, Wire::Nil) => Ok(Value::Null),
        (_, Wire::Ext(..)) => Ok(Value::Unknown),
        (Type::Bool | Type::Dynamic, Wire::Boolean(flag)) => Ok(Value::Bool(*flag)),
        (Type::Number | Type::Dynamic, Wire::Integer(_)) => number(&wire.to_string()),
        (Type::Number | Type::Dynamic, Wire::F32(_) | Wire::F64(_)) => wire
            .as_f64()
            .and_then(|float| float.try_into().ok())
            .map(Value::Number)
            .ok_or_else(misfit),
        (Type::Dynamic, Wire::Array(pair))
            if pair.len() == 2 && matches!(pair[0], Wire::Binary(_)) =>
        {
            let constraint = pair[0].as_slice().and_then(|json| serde_json::from_slice(json).ok());
            from_dynamic(&constraint.ok_or_else(misfit)?, &pair[1])
        }
        (Type::Number, Wire::String(text)) => number(text.as_str().ok_or_else(misfit)?),
        // We treat a schema's tuple type as dynamic, but its value comes without a type.
        (Type::Dynamic, Wire::Array(_) | Wire::Map(_)) => {
            from_dynamic(&json!(["list", "dynamic"]), wire)
        }
        (Type::String | Type::Dynamic, Wire::String(text)) => {
            text.as_str().map(Value::from).ok_or_else(misfit)
        }
        (Type::List(of) | Type::Set(of), Wire::Array(items)) => {
            items.iter().map(|item| from_wire(of, item)).collect::<Result<_, _>>().map(Value::List)
        }
        (Type::Map(_) | Type::Object(_) | Type::Block(_), Wire::Map(entries)) => {
            let entry = |(key, value): &(Wire, Wire)| {
                let key = key.as_str().ok_or_else(misfit)?;
                let field =
                    kind.fields().and_then(|fields| fields.get(key)).map(|field| &field.kind);
                Ok((
                    key.to_owned(),
                    from_wire(field.or(kind.element()).ok_or_else(misfit)?, value)?,
                ))
            };
            entries.iter().map(entry).collect::<Result<_, _>>().map(Value::Map)
        }
        _ => Err(misfit()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::scenario::Feature;
    use crate::strategies::scenarios_with;

    #[test]
    fn a_dynamic_value_may_be_a_collection_or_a_bare_tuple() {
        let numbers = Wire::Array(vec![1.into(), 2.into()]);
        let typed = Wire::Array(vec![br#"["set","number"]"#[..].into(), numbers.clone()]);
        for wire in [typed, numbers] {
            assert_eq!(from_wire(&Type::Dynamic, &wire), Ok(Value::List(vec![1.into(), 2.into()])));
        }
    }

    proptest! {
        #[test]
        fn values_survive_the_wire(scenario in scenarios_with(Feature::all())) {
            let schemas = scenario.schemas_at(scenario.steps.len());
            for resource in scenario.resources().filter(|resource| resource.has_type()) {
                let block = schemas[&resource.kind].block();
                let value = block.conform(&resource.labelled_values().evaluate(&|_| Value::Unknown, &mut true));
                prop_assert_eq!(decode(&block, &encode(&block, &value)), Ok(value));
            }
        }

        #[test]
        fn only_numbers_pass_for_a_number(bytes in any::<Vec<u8>>()) {
            let decoded = decode(&Type::Number, &bytes);
            prop_assert!(matches!(decoded, Err(_) | Ok(Value::Null | Value::Unknown | Value::Number(_))));
        }
    }
}
