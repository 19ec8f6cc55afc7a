//! Values as Pulumi carries them: protobuf structs, with signatures for unknowns and secrets.

use bigdecimal::ToPrimitive;
use prost_types::value::Kind;
use prost_types::{ListValue, Struct, Value as Property};

use crate::scenario::Value;
use crate::scenario::value::parse_number;

/// The key that marks a map as something special, and its value for a secret.
pub(crate) const SIGNATURE: &str = "4dabf18193072939515e22adb298388d";
pub(crate) const SECRET: &str = "1b47061264138c4ac30d75fd1eb44270";

const OUTPUT: &str = "d0e6a833031e9bbcd3f4e8bde6ca49a4";
pub(super) const ASSET: &str = "c44067f5952c0a294b673a41bacd8c17";

/// The texts that stand for an unknown: of a string, a bool, a number, an array and an object.
pub(crate) const UNKNOWNS: [&str; 5] = [
    "04da6b54-80e4-46f7-96ec-b56ff0331ba9",
    "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7",
    "3eeb2bf0-c639-47a8-9e75-3b44932eb421",
    "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",
    "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",
];

pub(super) fn secret(value: Value) -> Value {
    Value::map([(SIGNATURE, SECRET.into()), ("value", value)])
}

/// `value` as an output value that comes from the resources with these URNs.
pub(super) fn output(value: &Value, sources: impl Iterator<Item = String>) -> Value {
    let is_secret = value.field(SIGNATURE).as_str() == Some(SECRET);
    let inner = if is_secret { value.field("value") } else { value };
    let known = (*inner != Value::Unknown).then(|| ("value", inner.clone()));
    let head = [
        (SIGNATURE, OUTPUT.into()),
        ("secret", Value::Bool(is_secret)),
        ("dependencies", Value::List(sources.map(Value::String).collect())),
    ];
    Value::map(head.into_iter().chain(known))
}

pub(super) fn revealed(value: &Value) -> Value {
    value.replace(&mut |part| {
        (part.field(SIGNATURE).as_str() == Some(SECRET)).then(|| revealed(part.field("value")))
    })
}

pub(super) fn encode(values: &Value) -> Struct {
    Struct { fields: values.entries().map(|(key, value)| (key.clone(), property(value))).collect() }
}

pub(super) fn property(value: &Value) -> Property {
    let kind = match value {
        Value::Null => Kind::NullValue(0),
        Value::Unknown | Value::Reference(_) | Value::Expression(_) => {
            Kind::StringValue(UNKNOWNS[0].into())
        }
        Value::Bool(flag) => Kind::BoolValue(*flag),
        Value::Number(number) => Kind::NumberValue(number.to_f64().unwrap_or_default()),
        Value::String(text) => Kind::StringValue(text.clone()),
        Value::List(items) | Value::Set(items) => {
            Kind::ListValue(ListValue { values: items.iter().map(property).collect() })
        }
        Value::Map(_) => Kind::StructValue(encode(value)),
    };
    Property { kind: Some(kind) }
}

/// A secret stays wrapped, so that it is still one when it is passed on.
pub(super) fn decode(properties: &Struct) -> Value {
    Value::map(properties.fields.iter().map(|(key, property)| (key, value(property))))
}

fn value(property: &Property) -> Value {
    match &property.kind {
        None | Some(Kind::NullValue(_)) => Value::Null,
        Some(Kind::BoolValue(flag)) => Value::Bool(*flag),
        Some(Kind::NumberValue(number)) => {
            parse_number(&number.to_string()).map_or(Value::Null, Value::Number)
        }
        Some(Kind::StringValue(text)) if UNKNOWNS.contains(&text.as_str()) => Value::Unknown,
        Some(Kind::StringValue(text)) => text.as_str().into(),
        Some(Kind::ListValue(list)) => Value::List(list.values.iter().map(value).collect()),
        Some(Kind::StructValue(properties)) => decode(properties),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::scenario::Scenario;

    proptest! {
        #[test]
        fn values_survive_the_wire(scenario in any::<Scenario>()) {
            for resource in scenario.resources() {
                let values = resource.values.replace(&mut |part| matches!(part, Value::Reference(_)).then_some(Value::Unknown));
                prop_assert_eq!(decode(&encode(&values)), values);
            }
        }
    }
}
