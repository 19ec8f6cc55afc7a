//! The messages of Terraform's plugin protocol, with only the fields that we use. Protocols 5 and 6
//! number them alike, but for an attribute's last fields. A request's type is in [`Named`].

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;

use crate::plugin::grpc::messages;

pub(crate) const SEVERITY_ERROR: i32 = 1;
pub(crate) const NESTING_SINGLE: i32 = 1;
pub(crate) const NESTING_LIST: i32 = 2;
pub(crate) const NESTING_SET: i32 = 3;
pub(crate) const NESTING_MAP: i32 = 4;

messages! {
    Encoded { 1 msgpack: Vec<u8> [bytes = "vec"] }
    Named { 1 type_name: String [string] }
    Offer {
        1 provider: Bytes [bytes = "bytes"],
        2 resources: BTreeMap<String, Vec<u8>> [btree_map = "string, bytes"],
        3 data_sources: BTreeMap<String, Vec<u8>> [btree_map = "string, bytes"],
        6 capabilities: Bytes [bytes = "bytes"],
        9 lists: BTreeMap<String, Vec<u8>> [btree_map = "string, bytes"],
    }
    OfferEnd {
        7 functions: BTreeMap<String, Vec<u8>> [btree_map = "string, bytes"],
        8 ephemeral_resources: BTreeMap<String, Vec<u8>> [btree_map = "string, bytes"],
        11 actions: BTreeMap<String, Vec<u8>> [btree_map = "string, bytes"],
    }
    Capabilities { 2 schema_is_optional: bool [bool], 3 can_move: bool [bool] }
    Functions { 1 all: BTreeMap<String, Vec<u8>> [btree_map = "string, bytes"] }
    Function { 1 parameters: Vec<Parameter> [message, repeated], 3 result: FunctionResult [message, required] }
    Parameter { 1 name: String [string], 2 kind: Vec<u8> [bytes = "vec"], 3 allows_null: bool [bool] }
    FunctionResult { 1 kind: Vec<u8> [bytes = "vec"] }
    FunctionCall { 2 argument: Encoded [message, required] }
    Returned { 1 result: Option<Encoded> [message, optional], 2 error: Option<FunctionError> [message, optional] }
    FunctionError { 1 text: String [string] }
    ActionSchema { 1 schema: Schema [message, required] }
    Invoked { 2 completed: Option<Vec<u8>> [bytes = "vec", optional] }
    Opened { 3 result: Encoded [message, required], 4 private: Vec<u8> [bytes = "vec"] }
    Close { 2 private: Vec<u8> [bytes = "vec"] }
    IdentitySchema { 2 attributes: Vec<IdentityAttribute> [message, repeated] }
    IdentityAttribute { 1 name: String [string], 2 kind: Vec<u8> [bytes = "vec"], 3 is_required: bool [bool] }
    Identity { 1 data: Encoded [message, required] }
    UpgradedIdentity { 1 identity: Option<Vec<u8>> [bytes = "vec", optional] }
    Move {
        4 state: StoredState [message, required],
        5 target: String [string],
        6 private: Vec<u8> [bytes = "vec"],
    }
    Moved {
        1 state: Encoded [message, required],
        3 private: Vec<u8> [bytes = "vec"],
        4 identity: Option<Vec<u8>> [bytes = "vec", optional],
    }
    PlanEnd { 5 private: Vec<u8> [bytes = "vec"], 8 identity: Option<Vec<u8>> [bytes = "vec", optional] }
    ImportEnd { 4 identity: Option<Vec<u8>> [bytes = "vec", optional] }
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
    StoredState { 1 json: Vec<u8> [bytes = "vec"] }
    Upgrade { 3 state: StoredState [message, required] }
    NewState { 1 state: Encoded [message, required] }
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
        2 requires_replace: Vec<AttributePath> [message, repeated],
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
    ReadData { 2 config: Encoded [message, required] }
    List { 2 config: Encoded [message, required], 3 with_objects: bool [bool], 4 limit: i64 [int64] }
    ListEvent {
        1 identity: Option<Vec<u8>> [bytes = "vec", optional],
        3 state: Encoded [message, required],
        4 diagnostics: Vec<Diagnostic> [message, repeated],
    }
    Listed { 1 events: Vec<ListEvent> [message, repeated] }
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

/// `message` with its resource type replaced. Appending suffices: in protobuf the last value wins.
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
