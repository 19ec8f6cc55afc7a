//! What engines are run against, the simulated cloud or a real provider, and the subjects that an
//! engine and one of those make up.

mod builder;
pub(crate) mod provider;
mod reach;
pub(crate) mod simulated;
mod subject;
mod supply;

pub use builder::SubjectBuilder;
pub(crate) use reach::Reach;
pub use subject::Subject;
pub(crate) use supply::{ScenarioSource, Simulated};
