//! Values and paths in the shape that the bridge gives them, where that differs from the schema's.

use super::property::{ASSET, SECRET, SIGNATURE, secret};
use crate::scenario::{Attribute, Declared, Fields, Path, Segment, Type, Value};

/// What stands for an asset's text in the event log.
const ELIDED: &str = "<contents elided>";

/// Applies `convert` to a value, or to the value inside it if it is a secret.
fn inside_secret(value: &Value, convert: &dyn Fn(&Value) -> Value) -> Value {
    match value.field(SIGNATURE).as_str() {
        Some(SECRET) => secret(inside_secret(value.field("value"), convert)),
        _ => convert(value),
    }
}

/// Converts each block of `value`, which may be one block or a collection of them.
fn each_block(kind: &Type, value: &Value, convert: fn(&Fields, &Value) -> Value) -> Value {
    inside_secret(value, &|value| match (kind, value) {
        _ if !kind.is_block() => value.clone(),
        (Type::Block(fields), Value::Map(_)) => convert(fields, value),
        (_, Value::List(items)) => {
            let of = kind.element().unwrap_or(kind);
            Value::List(items.iter().map(|item| each_block(of, item, convert)).collect())
        }
        _ => value.clone(),
    })
}

pub(super) fn to_pulumi(block: &Type, values: &Value) -> Value {
    each_block(block, values, |fields, values| {
        Value::map(values.entries().map(|(name, value)| {
            let Some(own) = fields.get(name) else { return (name.clone(), value.clone()) };
            let shaped = inside_secret(&to_pulumi(&own.kind, value), &|value| match value {
                Value::Map(_) if own.is(Declared::AsList) => Value::List(vec![value.clone()]),
                Value::String(_) if own.is(Declared::Asset) => {
                    Value::map([(SIGNATURE, ASSET.into()), ("text", value.clone())])
                }
                _ => value.clone(),
            });
            (own.pulumi_name(name), shaped)
        }))
    })
}

fn attribute_called<'a>(fields: &'a Fields, called: &str) -> Option<(&'a String, &'a Attribute)> {
    fields.iter().find(|(name, own)| *name == called || own.pulumi_name(name) == called)
}

/// Undoes `to_pulumi`, but for a single block as a list, which conforming a value undoes.
pub(crate) fn from_pulumi(block: &Type, values: &Value) -> Value {
    each_block(block, values, |fields, values| {
        Value::map(values.entries().map(|(called, value)| {
            let Some((name, own)) = attribute_called(fields, called) else {
                return (called, value.clone());
            };
            let plain = inside_secret(value, &|value| match value.field("text").as_str() {
                _ if value.field(SIGNATURE).as_str() != Some(ASSET) => {
                    from_pulumi(&own.kind, value)
                }
                Some(ELIDED) => Value::Unknown,
                text => text.unwrap_or_default().into(),
            });
            (name, plain)
        }))
    })
}

pub(super) fn path_to_pulumi(block: &Type, path: &Path) -> Path {
    let (mut kind, mut spelt) = (Some(block), Vec::new());
    for (at, segment) in path.segments().iter().enumerate() {
        match (kind.and_then(|kind| kind.attribute(segment)), segment) {
            (Some(own), Segment::Key(name)) => {
                spelt.push(Segment::Key(own.pulumi_name(name)));
                let goes_in = own.is(Declared::AsList) && at + 1 < path.segments().len();
                spelt.extend(goes_in.then_some(Segment::Index(0)));
            }
            _ => spelt.push(segment.clone()),
        }
        kind = kind.and_then(|kind| kind.child(segment));
    }
    Path::new(spelt)
}

pub(crate) fn path_from_pulumi(block: &Type, path: &Path) -> Path {
    let (mut kind, mut plain) = (Some(block), Vec::new());
    for segment in path.segments() {
        let segment = match (kind, segment) {
            (Some(Type::Block(_)), Segment::Index(0)) => continue,
            (Some(Type::Block(fields)), Segment::Key(called)) => attribute_called(fields, called)
                .map_or(segment.clone(), |(name, _)| Segment::Key(name.clone())),
            _ => segment.clone(),
        };
        kind = kind.and_then(|kind| kind.child(&segment));
        plain.push(segment);
    }
    Path::new(plain)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_lists_and_assets_go_there_and_back() {
        let note = json!({"type": "string", "declared": ["renamed", "asset"]});
        let rule = json!({"type": {"block": {"note": note}}, "declared": ["renamed", "as-list"]});
        let block: Type = serde_json::from_value(json!({"block": {"rule": rule}})).unwrap();
        let values = Value::from_plain(&json!({"rule": {"note": "x"}}));
        let shaped = json!({"myRule": [{"myNote": {SIGNATURE: ASSET, "text": "x"}}]});
        assert_eq!(to_pulumi(&block, &values), Value::from_plain(&shaped));
        assert_eq!(block.conform(&from_pulumi(&block, &Value::from_plain(&shaped))), values);
        let [path, spelt] = ["rule.note", "myRule[0].myNote"].map(|text| text.parse().unwrap());
        assert_eq!(
            (path_to_pulumi(&block, &path), path_from_pulumi(&block, &spelt)),
            (spelt, path)
        );
    }
}
