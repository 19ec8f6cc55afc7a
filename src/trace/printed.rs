//! What an engine printed for people, and what came of a step's expressions.

use std::collections::{BTreeMap, BTreeSet};

use super::{Action, Failure};
use crate::scenario::Value;

/// A plan as text.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct PrintedPlan {
    pub changes: Vec<PrintedChange>,
    pub outputs: BTreeMap<String, PrintedValue>,
    /// Its summary and the JSON plan's totals, if they differ. Both cover the whole engine call.
    pub wrong_summary: Option<[String; 2]>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct PrintedChange {
    pub name: String,
    pub deposed: bool,
    pub action: Action,
    /// The top-level ones.
    pub attributes: BTreeMap<String, PrintedValue>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct PrintedValue {
    /// Whether it has a `+`, a `-` or a `~`.
    pub is_changed: bool,
    /// The strings, quoted keys, numbers, bools and unknowns in it, old and new.
    pub scalars: BTreeSet<Value>,
    /// Whether some of it is hidden as sensitive, or is laid out over lines.
    pub is_incomplete: bool,
}

/// What came of one form of an expression.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Evaluation {
    /// Its value in the plan, if it got that far.
    pub planned: Option<Value>,
    /// Its value and its type in state.
    pub value: Value,
    pub kind: String,
    /// Whether the engine has demanded `sensitive = true` of its output.
    pub is_marked: bool,
    pub error: Option<Failure>,
}
