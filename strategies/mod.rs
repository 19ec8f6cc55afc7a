//! Generators of valid scenarios, and the edits that shrink them. No I/O.
//!
//! The generators draw from one source of choices, so the same code serves a campaign's seed,
//! a proptest runner and a fuzzer's bytes.

mod adapters;
mod aim;
mod derived;
mod dice;
mod events;
mod expression;
mod graph;
mod history;
mod lifecycle;
mod mistake;
mod mutation;
mod narrow;
mod pack;
pub(crate) mod real_provider;
mod real_types;
mod repair;
mod schema;
mod shape;
pub(crate) mod shrink;
mod structure;
mod value;
mod variation;

pub use adapters::{ScenarioStrategy, ScenarioTree, scenarios_with};
pub(crate) use aim::Aim;
pub(crate) use dice::Dice;
pub(crate) use history::scenario;
pub(crate) use mutation::Mutation;
pub(crate) use pack::PackSeed;
pub(crate) use shape::{Shape, Steering};
pub(crate) use variation::{
    Place, in_a_crowd, on_other_paths, variations, with_import_first, with_one_edit,
    without_refresh,
};
