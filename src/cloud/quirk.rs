//! How the cloud's answers differ from what it holds, as a real API's do. The SDK layers get
//! these answers and must cope; the native layer reads what the cloud holds.

use crate::scenario::{Quirk, Type, Value};

/// What the API returns for an object that holds `values`. Sets are returned as lists, since a
/// quirk may make two distinct elements equal.
pub(crate) fn answer(block: &Type, values: &Value) -> Value {
    without_sets(block).rebuild(values, &mut |attribute, value| match (attribute.quirk, value) {
        (Some(Quirk::Reorders), Value::List(items)) => {
            Value::List(items.into_iter().rev().collect())
        }
        (Some(Quirk::EmptyForAbsent), Value::Null) => attribute.kind.zero(),
        (Some(Quirk::UpperCases), Value::String(text)) => Value::String(text.to_ascii_uppercase()),
        (_, value) => value,
    })
}

fn without_sets(kind: &Type) -> Type {
    let mut plain = match kind {
        Type::List(of) | Type::Set(of) => return Type::List(without_sets(of).into()),
        other => other.clone(),
    };
    let fields = plain.inner_fields_mut().into_iter().flat_map(|fields| fields.values_mut());
    fields.for_each(|field| field.kind = without_sets(&field.kind));
    plain
}

/// `values` as a provider stores them when it has no prior value to tell it whether an empty
/// collection from the API means an absent one.
pub(crate) fn with_empty_for_absent(block: &Type, values: &Value) -> Value {
    block.rebuild(values, &mut |attribute, value| match (attribute.quirk, value) {
        (Some(Quirk::EmptyForAbsent), Value::Null) => attribute.kind.zero(),
        (_, value) => value,
    })
}

/// Normalises `values`, so that two values that the API treats as the same compare equal.
pub(crate) fn without_quirks(block: &Type, values: &Value) -> Value {
    block.rebuild(values, &mut |attribute, value| match (attribute.quirk, value) {
        (Some(Quirk::EmptyForAbsent), value) if value.is_zero() => Value::Null,
        (Some(Quirk::UpperCases), Value::String(text)) => Value::String(text.to_ascii_uppercase()),
        (_, value) => value,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn elements_that_read_alike_both_come_back() {
        let items = json!({"type": {"list": "string"}, "quirk": "empty-for-absent"});
        let block: Type =
            serde_json::from_value(json!({"set": {"block": {"items": items}}})).unwrap();
        let held = block.conform(&Value::from_plain(&json!([{}, {"items": []}])));
        assert_eq!(
            answer(&block, &held),
            Value::from_plain(&json!([{"items": []}, {"items": []}]))
        );
    }
}
