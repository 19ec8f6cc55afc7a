//! Wire protocols, and our own provider on each of them.

mod catalogue;
pub(crate) mod grpc;
pub(crate) mod pulumi;
pub(crate) mod server;
pub(crate) mod terraform;

pub(crate) use catalogue::{
    Abilities, Catalogue, PROVIDER, Served, SharedCatalogue, other_type, tag, type_name,
};

/// The SDKs log every call unless told not to, and that costs more than the call.
pub(crate) const NO_LOGS: [(&str, &str); 5] = [
    ("TF_LOG_SDK", "off"),
    ("TF_LOG_SDK_PROTO", "off"),
    ("TF_LOG_SDK_FRAMEWORK", "off"),
    ("TF_LOG_SDK_HELPER_SCHEMA", "off"),
    ("GOGC", "400"),
];
