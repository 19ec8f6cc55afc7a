//! The calls that we make of a real provider, with only the fields that we use. Protocols 5 and 6
//! number them alike, but for an attribute's last fields.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;

use super::messages::{Encoded, SEVERITY_ERROR};
use crate::plugin::grpc::messages;
use crate::scenario::{Path, Segment};
use crate::trace::Complaint;

messages! {
    Named { 1 type_name: String [string] }
    Offer {
        1 provider: Bytes [bytes = "bytes"],
        2 resources: BTreeMap<String, Vec<u8>> [btree_map = "string, bytes"],
        6 capabilities: Bytes [bytes = "bytes"],
    }
    Capabilities { 2 schema_is_optional: bool [bool] }
    Identities { 1 resources: BTreeMap<String, Vec<u8>> [btree_map = "string, bytes"] }
    Schema { 1 version: i64 [int64], 2 block: Block [message, required] }
    Block {
        2 attributes: Vec<Bytes> [bytes = "bytes", repeated],
        3 blocks: Vec<NestedBlock> [message, repeated],
    }
    NestedBlock {
        1 name: String [string],
        2 block: Block [message, required],
        3 nesting: i32 [int32],
        4 min_items: i64 [int64],
        5 max_items: i64 [int64],
    }
    Attribute {
        1 name: String [string],
        2 kind: Vec<u8> [bytes = "vec"],
        3 description: String [string],
        4 required: bool [bool],
        5 optional: bool [bool],
        6 computed: bool [bool],
        7 sensitive: bool [bool],
    }
    AttributeEnd5 { 10 write_only: bool [bool] }
    AttributeEnd6 { 10 nested: Option<NestedType> [message, optional], 11 write_only: bool [bool] }
    NestedType { 1 attributes: Vec<Bytes> [bytes = "bytes", repeated], 3 nesting: i32 [int32] }
    ValidateProvider { 1 config: Encoded [message, required] }
    Configure { 1 engine_version: String [string], 2 config: Encoded [message, required] }
    Abilities { 2 has_write_only: bool [bool] }
    Validate { 2 config: Encoded [message, required], 3 abilities: Abilities [message, required] }
    Read {
        2 state: Encoded [message, required],
        3 private: Vec<u8> [bytes = "vec"],
        6 identity: Option<Vec<u8>> [bytes = "vec", optional],
    }
    WasRead {
        1 state: Encoded [message, required],
        3 private: Vec<u8> [bytes = "vec"],
        5 identity: Option<Vec<u8>> [bytes = "vec", optional],
    }
    Plan {
        2 prior: Encoded [message, required],
        3 proposed: Encoded [message, required],
        4 config: Encoded [message, required],
    }
    Planned {
        1 state: Encoded [message, required],
        3 private: Vec<u8> [bytes = "vec"],
        5 is_legacy: bool [bool],
        7 identity: Option<Vec<u8>> [bytes = "vec", optional],
    }
    Apply {
        2 prior: Encoded [message, required],
        3 planned: Encoded [message, required],
        4 config: Encoded [message, required],
        5 private: Vec<u8> [bytes = "vec"],
        7 identity: Option<Vec<u8>> [bytes = "vec", optional],
    }
    Applied {
        1 state: Encoded [message, required],
        2 private: Vec<u8> [bytes = "vec"],
        5 identity: Option<Vec<u8>> [bytes = "vec", optional],
    }
    Import { 2 id: String [string] }
    Imported {
        1 resources: Vec<Bytes> [bytes = "bytes", repeated],
        2 diagnostics: Vec<Bytes> [bytes = "bytes", repeated],
    }
    ImportedResource {
        2 state: Encoded [message, required],
        3 private: Vec<u8> [bytes = "vec"],
        4 identity: Option<Vec<u8>> [bytes = "vec", optional],
    }
    Diagnostic {
        1 severity: i32 [int32],
        2 summary: String [string],
        3 detail: String [string],
        4 at: AttributePath [message, required],
    }
    AttributePath { 1 steps: Vec<PathStep> [message, repeated] }
    PathStep {
        1 attribute: Option<String> [string, optional],
        2 key: Option<String> [string, optional],
        3 index: Option<i64> [int64, optional],
    }
    Diagnosed1 { 1 all: Vec<Diagnostic> [message, repeated] }
    Diagnosed2 { 2 all: Vec<Diagnostic> [message, repeated] }
    Diagnosed3 { 3 all: Vec<Diagnostic> [message, repeated] }
    Diagnosed4 { 4 all: Vec<Diagnostic> [message, repeated] }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumIter)]
pub(crate) enum Method {
    Offer,
    Identities,
    ValidateProvider,
    Configure,
    Validate,
    Upgrade,
    UpgradeIdentity,
    Read,
    Plan,
    Apply,
    Import,
    Stop,
}

impl Method {
    pub(crate) fn name(self, protocol: u8) -> &'static str {
        match (self, protocol) {
            (Self::Offer, 5) => "GetSchema",
            (Self::Offer, _) => "GetProviderSchema",
            (Self::Identities, _) => "GetResourceIdentitySchemas",
            (Self::ValidateProvider, 5) => "PrepareProviderConfig",
            (Self::ValidateProvider, _) => "ValidateProviderConfig",
            (Self::Configure, 5) => "Configure",
            (Self::Configure, _) => "ConfigureProvider",
            (Self::Validate, 5) => "ValidateResourceTypeConfig",
            (Self::Validate, _) => "ValidateResourceConfig",
            (Self::Upgrade, _) => "UpgradeResourceState",
            (Self::UpgradeIdentity, _) => "UpgradeResourceIdentity",
            (Self::Read, _) => "ReadResource",
            (Self::Plan, _) => "PlanResourceChange",
            (Self::Apply, _) => "ApplyResourceChange",
            (Self::Import, _) => "ImportResourceState",
            (Self::Stop, 5) => "Stop",
            (Self::Stop, _) => "StopProvider",
        }
    }

    /// The errors in a response.
    pub(crate) fn complaints(self, response: &[u8]) -> Vec<Complaint> {
        let all = match self {
            Self::Configure | Self::Validate => Diagnosed1::decode(response).map(|said| said.all),
            Self::Apply => Diagnosed3::decode(response).map(|said| said.all),
            Self::Offer | Self::Plan => Diagnosed4::decode(response).map(|said| said.all),
            _ => Diagnosed2::decode(response).map(|said| said.all),
        };
        let segment = |step: PathStep| match step.attribute.or(step.key) {
            Some(name) => Segment::Key(name),
            None => Segment::Index(step.index.unwrap_or_default().try_into().unwrap_or_default()),
        };
        let errors = all.into_iter().flatten().filter(|one| one.severity == SEVERITY_ERROR);
        errors
            .map(|error| Complaint {
                at: Path::new(error.at.steps.into_iter().map(segment)),
                text: format!("{}: {}", error.summary, error.detail).trim_end_matches(": ").into(),
            })
            .collect()
    }

    /// A response that is nothing but an error.
    pub(crate) fn refusal(self, summary: &str) -> Bytes {
        let error =
            Diagnostic { severity: SEVERITY_ERROR, summary: summary.into(), ..Default::default() };
        let all = vec![error];
        match self {
            Self::Configure | Self::Validate => Diagnosed1 { all }.encode_to_vec(),
            Self::Apply => Diagnosed3 { all }.encode_to_vec(),
            Self::Offer | Self::Plan => Diagnosed4 { all }.encode_to_vec(),
            _ => Diagnosed2 { all }.encode_to_vec(),
        }
        .into()
    }
}

/// `message`, about another resource type. In protobuf a field's last value wins.
pub(crate) fn retyped(message: &[u8], type_name: &str) -> Bytes {
    [message, &Named { type_name: type_name.to_owned() }.encode_to_vec()].concat().into()
}

impl Encoded {
    pub(crate) fn null() -> Self {
        Self { msgpack: vec![0xc0] }
    }

    pub(crate) fn is_null(&self) -> bool {
        self.msgpack.is_empty() || *self == Self::null()
    }
}
