//! What our provider has besides resources: an ephemeral resource, an action and a function.

use super::messages::{self as wire, Encoded};
use super::{msgpack, offer};
use crate::cloud::{Request, RequestKind, ephemeral_suffix};
use crate::plugin::Served;
use crate::scenario::{LABEL, Value};

/// Decodes a block of [`offer::strings`]. One that does not fit is null.
pub(super) fn strings(names: &[&str], encoded: &Encoded) -> Value {
    msgpack::decode(&offer::strings(names), &encoded.msgpack).unwrap_or_default()
}

/// The token is the input, with a suffix that no other has.
pub(super) fn open(served: &Served, request: &wire::Validate) -> wire::Opened {
    let mut values = strings(&offer::EPHEMERAL, &request.config);
    let mut cloud = served.cloud.lock();
    let suffix = ephemeral_suffix(&served.tag, cloud.requests.len() + 1);
    let token = format!("{}{suffix}", values.field(offer::INPUT).as_str().unwrap_or_default());
    values.insert(offer::TOKEN, Value::String(token));
    cloud.note_request(Request::new(RequestKind::Open, &suffix));
    let msgpack = msgpack::encode(&offer::strings(&offer::EPHEMERAL), &values);
    wire::Opened { result: Encoded { msgpack }, private: suffix.into_bytes() }
}

pub(super) fn close(served: &Served, request: &wire::Close) {
    let suffix = String::from_utf8_lossy(&request.private);
    served.cloud.lock().note_request(Request::new(RequestKind::Close, &suffix));
}

pub(super) fn invoke(served: &Served, request: &wire::Validate) -> wire::Invoked {
    let config = strings(&offer::ACTION, &request.config);
    let [label, event] =
        [LABEL, offer::EVENT].map(|name| config.field(name).as_str().unwrap_or_default());
    if let Ok(event) = event.parse() {
        served.cloud.lock().note_request(Request::new(RequestKind::Invoke(event), label));
    }
    wire::Invoked { completed: Some(Vec::new()) }
}

/// The function does not allow unknown values, so an engine must not call it with one.
pub(super) fn echo(wire::FunctionCall { argument }: wire::FunctionCall) -> wire::Returned {
    let text = "the engine has passed an unknown value".into();
    match msgpack::has_unknown(&argument.msgpack) {
        true => wire::Returned { result: None, error: Some(wire::FunctionError { text }) },
        false => wire::Returned { result: Some(argument), error: None },
    }
}
