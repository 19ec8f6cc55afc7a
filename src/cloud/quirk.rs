//! How the cloud's answers differ from what it holds, as a real API's do. The SDK layers get
//! these answers and must cope; the native layer reads what the cloud holds.

use crate::scenario::{Quirk, Type, Value};

/// What the API says about an object that holds `values`.
pub(crate) fn answer(block: &Type, values: &Value) -> Value {
    block.rebuild(values, &mut |attribute, value| match (attribute.quirk, value) {
        (Some(Quirk::Reorders), Value::Set(items)) => {
            Value::List(items.into_iter().rev().collect())
        }
        (Some(Quirk::EmptyForAbsent), Value::Null) => attribute.kind.zero(),
        (Some(Quirk::UpperCases), Value::String(text)) => Value::String(text.to_ascii_uppercase()),
        (_, value) => value,
    })
}

/// `values` in a form in which two spellings that the API takes for the same are equal.
pub(crate) fn without_quirks(block: &Type, values: &Value) -> Value {
    block.rebuild(values, &mut |attribute, value| match (attribute.quirk, value) {
        (Some(Quirk::EmptyForAbsent), value) if value.is_zero() => Value::Null,
        (Some(Quirk::UpperCases), Value::String(text)) => Value::String(text.to_ascii_uppercase()),
        (_, value) => value,
    })
}
