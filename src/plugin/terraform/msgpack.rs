//! Values as the protocol carries them: msgpack, with an extension for unknowns.

use bigdecimal::ToPrimitive;
use rmpv::Value as Wire;

use crate::scenario::value::{parse_number, show_number};
use crate::scenario::{Type, Value};

pub(super) fn encode(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &to_wire(value)).expect("a Vec takes any write");
    bytes
}

pub(super) fn decode(kind: &Type, mut bytes: &[u8]) -> Result<Value, String> {
    let wire = rmpv::decode::read_value(&mut bytes).map_err(|cause| cause.to_string())?;
    from_wire(kind, &wire).map(|value| kind.conform(&value))
}

fn to_wire(value: &Value) -> Wire {
    match value {
        Value::Null => Wire::Nil,
        Value::Unknown | Value::Reference(_) => Wire::Ext(0, vec![0]),
        Value::Bool(flag) => (*flag).into(),
        // Text keeps every digit, where a float would not.
        Value::Number(number) => match number.to_i64().filter(|_| number.is_integer()) {
            Some(integer) => integer.into(),
            None => show_number(number).into(),
        },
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
        (Type::Bool, Wire::Boolean(flag)) => Ok(Value::Bool(*flag)),
        (Type::Number, Wire::Integer(_) | Wire::F32(_) | Wire::F64(_)) => number(&wire.to_string()),
        (Type::Number, Wire::String(text)) => number(text.as_str().ok_or_else(misfit)?),
        (Type::String, Wire::String(text)) => text.as_str().map(Value::from).ok_or_else(misfit),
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
    use crate::model::evaluate;
    use crate::scenario::Scenario;

    proptest! {
        #[test]
        fn values_survive_the_wire(scenario in any::<Scenario>()) {
            let schemas = scenario.schemas_at(scenario.steps.len());
            for resource in scenario.resources() {
                let block = schemas[&resource.kind].block();
                let value = evaluate(resource, &block, &|_| Value::Unknown);
                prop_assert_eq!(decode(&block, &encode(&value)), Ok(value));
            }
        }

        #[test]
        fn only_numbers_pass_for_a_number(bytes in any::<Vec<u8>>()) {
            let decoded = decode(&Type::Number, &bytes);
            prop_assert!(matches!(decoded, Err(_) | Ok(Value::Null | Value::Unknown | Value::Number(_))));
        }
    }
}
