//! Pulumi's RPC: our provider, and a program that needs no language SDK.

mod messages;
pub(crate) mod program;
pub(crate) mod property;
pub(crate) mod provider;
mod registration;

use itertools::Itertools;

use super::{PROVIDER, type_name};
use crate::scenario::{Path, Scenario, Segment, Spelling, address};

pub(crate) const PROJECT: &str = "samestate";
pub(crate) const STACK: &str = "test";
pub(crate) const STACK_TYPE: &str = "pulumi:pulumi:Stack";

/// The type of the component that represents a module. Schema names are lower case, so
/// none clashes.
pub(crate) const COMPONENT: &str = "Module";

/// What Pulumi calls one member's resources. A resource's name is its whole address.
#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    pub scenario: &'a Scenario,
    pub prefix: &'a str,
}

impl Names<'_> {
    pub(crate) fn token(self, address: &str) -> String {
        let kind = self.scenario.kind_of(address).filter(|kind| !kind.is_empty());
        format!("{PROVIDER}:index:{}", type_name(self.prefix, kind.unwrap_or(COMPONENT)))
    }

    pub(crate) fn urn(self, address: &str) -> String {
        let parents = address::ancestors(address).map(|module| self.token(module));
        urn(&parents.chain([self.token(address)]).join("$"), address)
    }
}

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
