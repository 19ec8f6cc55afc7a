//! The messages that we need, with only the fields that we use.

use std::collections::BTreeMap;

use prost_types::Struct;

use crate::plugin::grpc::messages;

/// The result of a registration that neither failed nor was skipped.
pub(super) const SUCCESS: i32 = 0;

pub(super) const UNKNOWN_CHANGES: i32 = 0;
pub(super) const NO_CHANGES: i32 = 1;
pub(super) const SOME_CHANGES: i32 = 2;

/// The kinds of a property's diff. Adding 1 gives the variant that forces a replacement.
pub(super) const ADDED: i32 = 0;
pub(super) const DELETED: i32 = 2;
pub(super) const UPDATED: i32 = 4;

messages! {
    Configured { 2 supports_preview: bool [bool] }
    Check { 1 urn: String [string], 3 news: Struct [message, required] }
    CheckFailure { 2 reason: String [string] }
    Checked {
        1 inputs: Struct [message, required],
        2 failures: Vec<CheckFailure> [message, repeated],
    }
    PackageSchema { 1 json: String [string] }
    Diff {
        2 urn: String [string],
        3 olds: Struct [message, required],
        4 news: Struct [message, required],
        5 ignore_changes: Vec<String> [string, repeated],
        6 old_inputs: Struct [message, required],
    }
    PropertyDiff { 1 kind: i32 [int32] }
    Diffed {
        1 replaces: Vec<String> [string, repeated],
        3 deletes_first: bool [bool],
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

    Plugin { 1 name: String [string], 2 kind: String [string] }
    Plugins { 1 all: Vec<Plugin> [message, repeated] }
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
        6 protect: Option<bool> [bool, optional],
        7 dependencies: Vec<String> [string, repeated],
        8 provider: String [string],
        9 property_dependencies: BTreeMap<String, Urns> [btree_map = "string, message"],
        10 delete_before_replace: bool [bool],
        11 version: String [string],
        12 ignore_changes: Vec<String> [string, repeated],
        13 accept_secrets: bool [bool],
        14 secret_outputs: Vec<String> [string, repeated],
        15 alias_urns: Vec<String> [string, repeated],
        16 import: String [string],
        17 timeouts: Option<Timeouts> [message, optional],
        18 overrules_order: bool [bool],
        19 supports_partial_values: bool [bool],
        23 replace_on_changes: Vec<String> [string, repeated],
        22 providers: BTreeMap<String, String> [btree_map = "string, string"],
        25 retain_on_delete: Option<bool> [bool, optional],
        26 aliases: Vec<Alias> [message, repeated],
        28 has_sound_aliases: bool [bool],
        31 transforms: Vec<Callback> [message, repeated],
        34 hooks: Option<Hooks> [message, optional],
        27 deleted_with: String [string],
        32 hears_of_failure: bool [bool],
        38 replace_with: Vec<String> [string, repeated],
        39 trigger: Option<prost_types::Value> [message, optional],
    }
    Alias { 2 spec: AliasSpec [message, required] }
    AliasSpec { 1 name: String [string], 2 token: String [string], 5 parent: String [string] }
    Timeouts { 1 create: String [string], 2 update: String [string], 3 delete: String [string] }
    Hooks {
        1 before_create: Vec<String> [string, repeated],
        2 after_create: Vec<String> [string, repeated],
        3 before_update: Vec<String> [string, repeated],
        4 after_update: Vec<String> [string, repeated],
        5 before_delete: Vec<String> [string, repeated],
        6 after_delete: Vec<String> [string, repeated],
    }
    Callback { 1 target: String [string], 2 token: String [string] }
    Invoke { 1 token: String [string], 2 request: Vec<u8> [bytes] }
    Invoked { 1 response: Vec<u8> [bytes] }
    RegisterHook { 1 name: String [string], 2 callback: Callback [message, required] }
    Hook { 1 urn: String [string], 2 id: String [string] }
    // Inputs and options stay encoded, so that fields which we do not know pass through.
    Transform {
        1 token: String [string],
        2 name: String [string],
        4 parent: String [string],
        5 inputs: Vec<u8> [bytes],
        6 options: Vec<u8> [bytes],
    }
    Transformed { 1 inputs: Vec<u8> [bytes], 2 options: Vec<u8> [bytes] }
    TransformOptions {
        2 protect: Option<bool> [bool, optional],
        3 ignore_changes: Vec<String> [string, repeated],
        4 replace_on_changes: Vec<String> [string, repeated],
        10 retain_on_delete: Option<bool> [bool, optional],
        11 deleted_with: String [string],
        12 delete_before_replace: Option<bool> [bool, optional],
        17 import: String [string],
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
        7 provider: String [string],
        8 version: String [string],
        9 accept_secrets: bool [bool],
        10 secret_outputs: Vec<String> [string, repeated],
    }
    Got { 2 outputs: Struct [message, required], 3 result: i32 [int32], 4 is_unknown: bool [bool] }
    PolicyPack { 1 name: String [string] }
    Analyzed { 2 properties: Struct [message, required], 3 urn: String [string] }
    AnalyzedStack { 1 resources: Vec<Analyzed> [message, repeated] }
    Advice {
        1 policy: String [string],
        2 pack: String [string],
        5 message: String [string],
        8 urn: String [string],
    }
    Analysis { 2 all: Vec<Advice> [message, repeated] }
    Remediation {
        1 policy: String [string],
        2 pack: String [string],
        5 properties: Struct [message, required],
    }
    Remediated { 1 all: Vec<Remediation> [message, repeated] }
}
