//! The messages that we need, with only the fields that we use.

use std::collections::BTreeMap;

use prost_types::Struct;

use crate::plugin::grpc::messages;

/// The result of a registration that neither failed nor was skipped.
pub(super) const SUCCESS: i32 = 0;

pub(super) const NO_CHANGES: i32 = 1;
pub(super) const SOME_CHANGES: i32 = 2;

/// The kinds of a property's diff. Adding 1 gives the variant that forces a replacement.
pub(super) const ADDED: i32 = 0;
pub(super) const DELETED: i32 = 2;
pub(super) const UPDATED: i32 = 4;

messages! {
    Configured { 2 supports_preview: bool [bool] }
    Check { 1 urn: String [string], 3 news: Struct [message, required] }
    Checked { 1 inputs: Struct [message, required] }
    Diff {
        2 urn: String [string],
        3 olds: Struct [message, required],
        4 news: Struct [message, required],
        5 ignore_changes: Vec<String> [string, repeated],
    }
    PropertyDiff { 1 kind: i32 [int32] }
    Diffed {
        1 replaces: Vec<String> [string, repeated],
        4 changes: i32 [int32],
        5 diffs: Vec<String> [string, repeated],
        6 detailed: BTreeMap<String, PropertyDiff> [btree_map = "string, message"],
        7 has_detailed: bool [bool],
    }
    Create { 1 urn: String [string], 2 inputs: Struct [message, required], 4 preview: bool [bool] }
    Created { 1 id: String [string], 2 outputs: Struct [message, required] }
    Read { 1 id: String [string], 2 urn: String [string], 4 inputs: Struct [message, required] }
    WasRead {
        1 id: String [string],
        2 outputs: Option<Struct> [message, optional],
        3 inputs: Option<Struct> [message, optional],
    }
    Update {
        1 id: String [string],
        2 urn: String [string],
        3 olds: Struct [message, required],
        4 news: Struct [message, required],
        6 ignore_changes: Vec<String> [string, repeated],
        7 preview: bool [bool],
        8 old_inputs: Struct [message, required],
    }
    Updated { 1 outputs: Struct [message, required] }
    Delete { 1 id: String [string], 2 urn: String [string] }

    // The details of an error after which the object exists.
    Unfinished {
        1 id: String [string],
        2 outputs: Struct [message, required],
        3 reasons: Vec<String> [string, repeated],
    }
    RichStatus {
        1 code: i32 [int32],
        2 message: String [string],
        3 details: Vec<prost_types::Any> [message, repeated],
    }

    Outputs { 1 urn: String [string], 2 outputs: Struct [message, required] }
    Run { 7 is_preview: bool [bool], 9 monitor: String [string] }
    Ran { 1 error: String [string] }
    Urns { 1 urns: Vec<String> [string, repeated] }
    Register {
        1 token: String [string],
        2 name: String [string],
        3 parent: String [string],
        4 custom: bool [bool],
        5 inputs: Struct [message, required],
        6 protect: bool [bool],
        7 dependencies: Vec<String> [string, repeated],
        9 property_dependencies: BTreeMap<String, Urns> [btree_map = "string, message"],
        10 delete_before_replace: bool [bool],
        12 ignore_changes: Vec<String> [string, repeated],
        13 accept_secrets: bool [bool],
        14 secret_outputs: Vec<String> [string, repeated],
        15 aliases: Vec<String> [string, repeated],
        16 import: String [string],
        19 supports_partial_values: bool [bool],
        23 replace_on_changes: Vec<String> [string, repeated],
        25 retain_on_delete: bool [bool],
        27 deleted_with: String [string],
        32 hears_of_failure: bool [bool],
        38 replace_with: Vec<String> [string, repeated],
        39 trigger: Option<prost_types::Value> [message, optional],
    }
    Registered {
        1 urn: String [string],
        2 id: String [string],
        3 outputs: Struct [message, required],
        7 result: i32 [int32],
        8 is_unknown: bool [bool],
    }
    Get {
        1 id: String [string],
        2 token: String [string],
        3 name: String [string],
        4 parent: String [string],
        5 inputs: Struct [message, required],
        6 dependencies: Vec<String> [string, repeated],
        9 accept_secrets: bool [bool],
        10 secret_outputs: Vec<String> [string, repeated],
    }
    Got { 2 outputs: Struct [message, required], 3 result: i32 [int32], 4 is_unknown: bool [bool] }
}
