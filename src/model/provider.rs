//! What a correct provider plans. The native layer and the model share it.

use crate::scenario::{KEY, LABEL, Mode, NULL, Segment, Type, Value};

/// The planned values for `config`, given `prior`, which is null for a new object. Both must
/// already be conformed to `block`.
pub(crate) fn plan(block: &Type, prior: &Value, config: &Value) -> Value {
    let mut planned = fill(block, prior, config);
    if [prior, config].iter().all(|own| !own.field(LABEL).is_null()) {
        planned.insert(LABEL, prior.field(LABEL).clone());
    }
    planned
}

fn fill(kind: &Type, prior: &Value, config: &Value) -> Value {
    match (kind, config) {
        (Type::Block(fields), Value::Map(_)) => {
            Value::map(fields.iter().map(|(name, attribute)| {
                let (prior, config) = (prior.field(name), config.field(name));
                let value = match config {
                    _ if attribute.mode == Mode::Computed && prior.is_null() => Value::Unknown,
                    _ if attribute.mode == Mode::Computed => prior.clone(),
                    _ if attribute.kind.is_block() => fill(&attribute.kind, prior, config),
                    Value::Null if attribute.is_computed() && prior.is_null() => Value::Unknown,
                    Value::Null if attribute.is_computed() => prior.clone(),
                    Value::Null => attribute.kind.conform(&attribute.default),
                    set => set.clone(),
                };
                (name, value)
            }))
        }
        (Type::List(of), Value::List(blocks)) => {
            let each = |(at, block)| fill(of, prior.items().get(at).unwrap_or(&NULL), block);
            Value::List(blocks.iter().enumerate().map(each).collect())
        }
        (Type::Map(of), Value::Map(blocks)) => {
            Value::map(blocks.iter().map(|(key, block)| (key, fill(of, prior.field(key), block))))
        }
        (Type::Set(of), Value::Set(blocks)) => {
            let each = |block: &Value| {
                let key = block.field(KEY).as_str().map(|key| Segment::Key(key.to_owned()));
                fill(of, key.and_then(|key| prior.child(&key)).unwrap_or(&NULL), block)
            };
            Value::set(blocks.iter().map(each).collect())
        }
        _ => config.clone(),
    }
}

/// The top-level attributes whose change forces a replacement.
pub(crate) fn replacing<'a>(block: &'a Type, prior: &Value, planned: &Value) -> Vec<&'a str> {
    let (prior, planned) = (forcing(block, prior), forcing(block, planned));
    let names = block.fields().into_iter().flat_map(|fields| fields.keys());
    names.filter(|name| prior.field(name) != planned.field(name)).map(String::as_str).collect()
}

/// Only the force-new parts of `value`; null if none of them is set.
fn forcing(kind: &Type, value: &Value) -> Value {
    let each = |of| value.items().iter().map(move |block| forcing(of, block));
    let kept = match kind {
        // Blocks that are not known yet may turn out to set one.
        _ if *value == Value::Unknown && kind.holds(&|inner| inner.force_new) => Value::Unknown,
        Type::Block(fields) => {
            let parts = fields.iter().map(|(name, attribute)| match attribute.force_new {
                true => (name, value.field(name).clone()),
                false => (name, forcing(&attribute.kind, value.field(name))),
            });
            let mut kept = Value::map(parts.filter(|(_, part)| !part.is_null()));
            if !kept.is_zero() && fields.contains_key(KEY) {
                kept.insert(KEY, value.field(KEY).clone());
            }
            kept
        }
        Type::List(of) => {
            let mut blocks: Vec<Value> = each(of).collect();
            blocks
                .truncate(blocks.iter().rposition(|block| !block.is_null()).map_or(0, |at| at + 1));
            Value::List(blocks)
        }
        Type::Set(of) => Value::set(each(of).filter(|block| !block.is_null()).collect()),
        Type::Map(of) => {
            let blocks = value.entries().map(|(key, block)| (key, forcing(of, block)));
            Value::map(blocks.filter(|(_, block)| !block.is_null()))
        }
        _ => Value::Null,
    };
    if kept.is_zero() { Value::Null } else { kept }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::scenario::value::tests::value;

    fn rules() -> Type {
        let fields = json!({
            "key": {"type": "string", "mode": "required"},
            "arn": {"type": "string", "mode": "computed"},
            "zone": {"type": "string", "force_new": true},
            "size": {"type": "number", "default": 3},
        });
        serde_json::from_value(json!({"block": {"rule": {"type": {"set": {"block": fields}}}}}))
            .unwrap()
    }

    fn with(blocks: serde_json::Value) -> Value {
        rules().conform(&value(json!({ "rule": blocks })))
    }

    #[test]
    fn a_block_of_a_set_keeps_its_computed_values_by_key() {
        let prior = with(json!([{"key": "q", "arn": "kept", "size": 1}]));
        let planned = plan(&rules(), &prior, &with(json!([{"key": "p"}, {"key": "q"}])));
        let expected = json!([
            {"key": "p", "arn": {"$unknown": true}, "size": 3},
            {"key": "q", "arn": "kept", "size": 3},
        ]);
        assert_eq!(planned, with(expected));
    }

    #[test]
    fn only_a_force_new_value_that_is_or_may_be_set_replaces() {
        let (block, none) = (rules(), with(json!([])));
        assert!(replacing(&block, &none, &with(json!([{"key": "p", "size": 1}]))).is_empty());
        assert_eq!(replacing(&block, &none, &with(json!([{"key": "p", "zone": ""}]))), ["rule"]);
        assert_eq!(replacing(&block, &none, &with(json!({"$unknown": true}))), ["rule"]);
    }
}
