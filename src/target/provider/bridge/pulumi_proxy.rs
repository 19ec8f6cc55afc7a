//! The gRPC server that Pulumi uses as its provider. It forwards each call to the bridge, rewriting
//! the resource type to the bridge's token and turning auto-naming off.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use prost::encoding::{message, string};
use tonic::Status;

use crate::error::Result;
use crate::locked;
use crate::plugin::PROVIDER;
use crate::plugin::grpc::{self, Client, messages};
use crate::plugin::pulumi::{parse_urn, urn};
use crate::plugin::server::Server;

messages! {
    UrnFirst { 1 urn: String [string] }
    UrnSecond { 2 urn: String [string] }
    Autonaming { 2 mode: i32 [int32] }
}

/// The calls about one resource, with the field numbers of its URN and of its type.
const FIELDS: [(&str, u32, u32); 6] = [
    ("Check", 1, 7),
    ("Diff", 2, 8),
    ("Create", 1, 6),
    ("Read", 2, 6),
    ("Update", 2, 10),
    ("Delete", 2, 7),
];
const AUTONAMING_FIELD: u32 = 8;
const NO_AUTONAMING: Autonaming = Autonaming { mode: 2 };

pub(super) struct PulumiProxy {
    pub server: Server,
    pub bridge: Arc<Mutex<Option<Client>>>,
}

impl PulumiProxy {
    pub(super) fn open() -> Result<Self> {
        let bridge = Arc::new(Mutex::new(None::<Client>));
        let shared = Arc::clone(&bridge);
        let server = grpc::serve_async(Arc::new(move |method, request| {
            let (client, path, request) =
                (locked(&shared).clone(), path(method), retyped(method, request));
            Box::pin(async move {
                client.ok_or(Status::unavailable("no bridge"))?.raw(&path, request?).await
            })
        }))?;
        Ok(Self { server, bridge })
    }
}

pub(super) fn path(method: &str) -> String {
    format!("/pulumirpc.ResourceProvider/{method}")
}

/// The bridge's token for a Terraform type: `sim_s1_a_b` is `sim:index/s1AB:S1AB`.
pub(super) fn token(type_name: &str) -> String {
    let recased = |word: &str, case: fn(&char) -> char| {
        word.chars()
            .take(1)
            .map(|first| case(&first))
            .chain(word.chars().skip(1))
            .collect::<String>()
    };
    let name: String =
        type_name.split('_').skip(1).map(|word| recased(word, char::to_ascii_uppercase)).collect();
    format!("{PROVIDER}:index/{}:{name}", recased(&name, char::to_ascii_lowercase))
}

/// Rewrites a request's URN and type by appending new fields. In protobuf the last occurrence of a
/// scalar field wins, so the rest of the message need not be decoded.
fn retyped(method: &str, request: Bytes) -> Result<Bytes, Status> {
    let Some((_, urn_field, type_field)) = FIELDS.into_iter().find(|(name, ..)| *name == method)
    else {
        return Ok(request);
    };
    let ours = match urn_field {
        1 => grpc::decode::<UrnFirst>(request.clone())?.urn,
        _ => grpc::decode::<UrnSecond>(request.clone())?.urn,
    };
    let (kind, name) = parse_urn(&ours).ok_or_else(|| Status::invalid_argument(&ours))?;
    let mut request = request.to_vec();
    string::encode(urn_field, &urn(&token(kind), name), &mut request);
    string::encode(type_field, &token(kind), &mut request);
    if method == "Check" {
        message::encode(AUTONAMING_FIELD, &NO_AUTONAMING, &mut request);
    }
    Ok(request.into())
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    #[test]
    fn a_call_reaches_the_bridge_with_its_own_token() {
        let request = UrnSecond { urn: urn("sim:index:sim_s1_random_id", "a") }.encode_to_vec();
        let passed: UrnSecond = grpc::decode(retyped("Diff", request.into()).unwrap()).unwrap();
        assert_eq!(passed.urn, urn("sim:index/s1RandomId:S1RandomId", "a"));
    }
}
