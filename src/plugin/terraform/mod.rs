//! Terraform's plugin protocol, version 6.

mod messages;
mod msgpack;
pub(crate) mod provider;

use crate::scenario::{Type, Value};

/// A resource's attributes as a state file has them, where a dynamic value comes with its type.
pub(crate) fn stored(block: &Type, attributes: &serde_json::Value) -> Value {
    block.rebuild(&Value::from_plain(attributes), &mut |attribute, value| {
        if attribute.kind == Type::Dynamic { value.field("value").clone() } else { value }
    })
}
