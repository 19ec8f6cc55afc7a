//! Configs and histories for a real provider's resource types, whose valid values we must find out.

mod blame;
mod clash;
mod draw;
mod formats;
mod goal;
mod guess;
mod history;
mod needs;
mod value_pool;

pub(crate) use blame::Stage;
pub(crate) use guess::{
    MADE_UP_ENDINGS, TAGS, has_format, is_identity, is_path, is_reference, is_zone,
};
pub(crate) use history::{Abilities, Outline, Pace, TESTED, scenario, without_unknowns};
pub(crate) use needs::{Need, drop_unused_needs, with_needs, with_prefix};
pub(crate) use value_pool::{Learnt, ValuePool, names};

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
    /// It has a sibling such as `name_prefix`, and so is a name that the provider can make up.
    pub has_prefix_form: bool,
}

/// The provider's validation of a config.
pub(crate) type Judge<'a> = &'a mut dyn FnMut(&Value) -> Vec<Complaint>;

/// `judge`, which also adds each of its complaints to `rejections`, with the config.
pub(crate) fn noting<'a>(
    judge: Judge<'a>,
    rejections: &'a mut Vec<(Value, Complaint)>,
) -> impl FnMut(&Value) -> Vec<Complaint> + 'a {
    move |config| {
        let complaints = judge(config);
        rejections.extend(complaints.iter().map(|said| (config.clone(), said.clone())));
        complaints
    }
}
