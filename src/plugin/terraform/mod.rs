//! Terraform's plugin protocol: we serve version 6, and call 5 and 6.

mod auxiliary;
pub(crate) mod client;
pub(crate) mod messages;
mod method;
pub(crate) mod msgpack;
mod offer;
pub(crate) mod provider;

pub(crate) use self::messages::Encoded;
pub(crate) use self::method::Method;
use crate::scenario::{Type, Value};

/// A resource's attributes as a state file has them, where a dynamic value comes with its type.
pub(crate) fn stored(block: &Type, attributes: &serde_json::Value) -> Value {
    block.rebuild(&Value::from_plain(attributes), &mut |attribute, value| {
        let has_type = attribute.kind == Type::Dynamic && matches!(value, Value::Map(_));
        if has_type { value.field("value").clone() } else { value }
    })
}
