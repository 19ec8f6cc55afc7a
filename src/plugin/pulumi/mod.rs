//! Pulumi's RPC: our provider, and a program that needs no language SDK.

mod messages;
pub(crate) mod program;
pub(crate) mod property;
pub(crate) mod provider;

use crate::engine::PROVIDER;

pub(crate) const PROJECT: &str = "samestate";
pub(crate) const STACK: &str = "test";
pub(crate) const STACK_TYPE: &str = "pulumi:pulumi:Stack";

pub(crate) fn token(type_name: &str) -> String {
    format!("{PROVIDER}:index:{type_name}")
}

pub(crate) fn urn(token: &str, name: &str) -> String {
    format!("urn:pulumi:{STACK}::{PROJECT}::{token}::{name}")
}

pub(crate) fn stack_name() -> String {
    format!("{PROJECT}-{STACK}")
}

/// The type name and the resource name in a URN.
pub(crate) fn parse_urn(urn: &str) -> Option<(&str, &str)> {
    let (qualified, name) = urn.rsplit_once("::")?;
    Some((qualified.rsplit(':').next()?, name))
}
