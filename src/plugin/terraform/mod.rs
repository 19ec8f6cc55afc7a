//! Terraform's plugin protocol, version 6.

mod messages;
mod msgpack;
pub(crate) mod provider;
