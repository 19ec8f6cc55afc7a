//! Pulumi's RPC: our provider, and a program that needs no language SDK.

pub(crate) mod bridged;
mod callbacks;
mod messages;
mod names;
pub(crate) mod package;
mod policy;
pub(crate) mod program;
pub(crate) mod property;
pub(crate) mod provider;
mod registration;

pub(crate) use self::names::{HeldUrns, Names, address_in, is_provider};
use crate::scenario::{Path, Segment, Spelling};

pub(crate) const PROJECT: &str = "samestate";
pub(crate) const STACK: &str = "test";
pub(crate) const STACK_TYPE: &str = "pulumi:pulumi:Stack";

/// The type of the component that represents a module. Schema names are lower case, so
/// none clashes.
pub(crate) const COMPONENT: &str = "Module";

/// The second name of our provider's package.
pub(crate) const SECOND_PACKAGE: &str = "alt";
/// What the type of a provider starts with.
pub(crate) const PROVIDER_TYPES: &str = "pulumi:providers:";
/// The setting of a provider whose change replaces it.
pub(crate) const REGION: &str = "region";

/// Writes a path for `ignoreChanges`. Any spelling but the usual one puts every name in brackets.
pub(crate) fn spell(path: &Path, spelling: Spelling) -> String {
    let bracket = |segment: &Segment| match segment {
        Segment::Key(key) => format!("[{}]", serde_json::Value::from(key.as_str())),
        other => Path::new([other.clone()]).to_string(),
    };
    if spelling == Spelling::Usual || path.is_whole() {
        path.to_string()
    } else {
        path.segments().iter().map(bracket).collect()
    }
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
