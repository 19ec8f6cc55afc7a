//! The messages that our provider needs, with only the fields that it uses.

use std::collections::BTreeMap;

use crate::plugin::grpc::messages;

pub(crate) const SEVERITY_ERROR: i32 = 1;
pub(crate) const NESTING_SINGLE: i32 = 1;
pub(crate) const NESTING_LIST: i32 = 2;
pub(crate) const NESTING_SET: i32 = 3;

messages! {
    Encoded { 1 msgpack: Vec<u8> [bytes = "vec"] }
    Diagnostic { 1 severity: i32 [int32], 2 summary: String [string] }
    PathStep { 1 attribute: String [string] }
    AttributePath { 1 steps: Vec<PathStep> [message, repeated] }
    Attribute {
        1 name: String [string],
        2 kind: Vec<u8> [bytes = "vec"],
        4 required: bool [bool],
        5 optional: bool [bool],
        6 computed: bool [bool],
        7 sensitive: bool [bool],
        10 nested: Option<Nested> [message, optional],
    }
    Nested { 1 attributes: Vec<Attribute> [message, repeated], 3 nesting: i32 [int32] }
    NestedBlock {
        1 name: String [string],
        2 block: Block [message, required],
        3 nesting: i32 [int32],
    }
    Block {
        2 attributes: Vec<Attribute> [message, repeated],
        3 blocks: Vec<NestedBlock> [message, repeated],
    }
    Schema { 1 version: i64 [int64], 2 block: Block [message, required] }
    Capabilities { 2 schema_is_optional: bool [bool] }
    Schemas {
        1 provider: Schema [message, required],
        2 resources: BTreeMap<String, Schema> [btree_map = "string, message"],
        3 data_sources: BTreeMap<String, Schema> [btree_map = "string, message"],
        6 capabilities: Capabilities [message, required],
    }
    StoredState { 1 json: Vec<u8> [bytes = "vec"] }
    Upgrade { 1 type_name: String [string], 3 state: StoredState [message, required] }
    Upgraded { 1 state: Encoded [message, required] }
    Read { 1 type_name: String [string], 2 state: Encoded [message, required] }
    WasRead {
        1 state: Encoded [message, required],
        2 diagnostics: Vec<Diagnostic> [message, repeated],
    }
    Import { 1 type_name: String [string], 2 id: String [string] }
    Imported { 1 resources: Vec<Read> [message, repeated] }
    Plan {
        1 type_name: String [string],
        2 prior: Encoded [message, required],
        4 config: Encoded [message, required],
    }
    Planned {
        1 state: Encoded [message, required],
        2 requires_replace: Vec<AttributePath> [message, repeated],
    }
    Apply {
        1 type_name: String [string],
        2 prior: Encoded [message, required],
        3 planned: Encoded [message, required],
    }
    Applied {
        1 state: Encoded [message, required],
        3 diagnostics: Vec<Diagnostic> [message, repeated],
    }
}
