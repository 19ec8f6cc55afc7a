//! What an engine has told our provider that the cloud's ledger does not show.

use std::sync::LazyLock;

use regex::Regex;

use super::{Cloud, Operation};
use crate::scenario::{ActionEvent, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RequestKind {
    Read,
    /// The read of a data source.
    LookUp,
    Plan,
    Write(Operation),
    Open,
    Close,
    Invoke(ActionEvent),
    /// A Pulumi resource hook, which the program gets. `whose` is an address.
    Hook {
        is_before: bool,
        write: Operation,
    },
    /// A Pulumi policy's check of one resource, or of the whole stack. `whose` is an address.
    Policy,
    StackPolicy,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Request {
    pub kind: RequestKind,
    /// An object's id, the label of one that has none, or the suffix of an ephemeral resource.
    pub whose: String,
    /// The name of the provider configuration that got it; empty for the default one.
    pub configuration: String,
    /// That configuration's argument.
    pub token: Value,
    /// The private data and the identity that came with it, where the object has them.
    pub private: Option<String>,
    pub identity: Option<String>,
    pub write_only: Value,
    /// The raw config that an SDK gave the provider with a write, or the properties that a policy saw.
    pub config: Value,
    /// How many lines the ledger had when it came.
    pub after_calls: usize,
}

impl Request {
    pub(crate) fn new(kind: RequestKind, whose: &str) -> Self {
        let (configuration, token, private, identity, write_only, after_calls) = Default::default();
        Self {
            kind,
            whose: whose.to_owned(),
            configuration,
            token,
            private,
            identity,
            write_only,
            config: Value::Null,
            after_calls,
        }
    }
}

impl Cloud {
    pub(crate) fn note_request(&mut self, request: Request) {
        self.requests.push(Request { after_calls: self.calls.len(), ..request });
    }
}

/// What each ephemeral value ends in, so that it can be found where it does not belong. No config
/// has this text. `number` is 0 for a variable, and otherwise tells one opening from the others.
pub(crate) fn ephemeral_suffix(tag: &str, number: usize) -> String {
    format!("~ephemeral-{tag}{number}~")
}

/// Matches any [`ephemeral_suffix`].
pub(crate) static EPHEMERAL_SUFFIX: LazyLock<Regex> =
    LazyLock::new(|| crate::regex(r"~ephemeral-\w+~"));
