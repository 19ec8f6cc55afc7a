//! Configs and histories for a real provider's resource types, whose valid values we must find out.

mod draw;
mod guess;
mod history;
mod value_pool;

pub(crate) use guess::{is_identity, is_path, is_reference};
pub(crate) use history::{StepKind, TESTED, scenario, step_kinds};
pub(crate) use value_pool::{Stage, ValuePool, names};

use crate::scenario::Value;
use crate::trace::Complaint;

/// What a schema says of an attribute or a block besides its type.
#[derive(Debug, Clone, Default)]
pub(crate) struct Remarks {
    pub description: String,
    pub min_items: usize,
    /// Zero for no limit.
    pub max_items: usize,
    pub is_write_only: bool,
}

/// The provider's validation of a config.
pub(crate) type Judge<'a> = &'a mut dyn FnMut(&Value) -> Vec<Complaint>;
