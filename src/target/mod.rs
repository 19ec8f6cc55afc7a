//! What engines are run against: the simulated cloud, or a real provider. Code outside this module
//! sees either only as a [`Target`].

mod builder;
pub(crate) mod provider;
mod reach;
pub(crate) mod simulated;
mod source;
mod subject;
mod unimplemented;

use std::collections::BTreeSet;
use std::sync::Arc;

pub(crate) use self::unimplemented::Unimplemented;
pub use builder::SubjectBuilder;
pub(crate) use provider::Leftover;
pub(crate) use reach::Reach;
pub(crate) use source::{ScenarioSource, Scope, Supply};
pub(crate) use subject::Setup;
pub use subject::Subject;

use crate::cloud::Cloud;
use crate::engine::{Identity, Recipe};
use crate::error::Result;
use crate::scenario::{Layout, Scenario};
use crate::strategies::shrink::Shrink;
use crate::trace::State;

/// The simulated cloud or a real provider. All jobs share one target, and call it concurrently.
pub(crate) trait Target: Send + Sync {
    fn has_types_of(&self, scenario: &Scenario) -> bool;

    /// Starts a search, which for a real provider means finding out what its types accept.
    fn scenarios(self: Arc<Self>, scope: Scope<'_>) -> Result<Box<dyn ScenarioSource>>;

    /// Prepares the cloud for step `index` without the engine knowing, as by applying drift.
    /// `state` is the engine's state before the step.
    fn prepare_step(
        &self,
        cloud: &mut Cloud,
        scenario: &Scenario,
        index: usize,
        layout: &Layout,
        state: &State,
    );

    fn shrinking(&self) -> &'static dyn Shrink;

    /// How many jobs a search should have, if the target has a say in that.
    fn jobs(&self) -> Option<usize> {
        None
    }

    /// A scenario's class of speed. One of a higher class would hold up a pack of the lower.
    fn slowness(&self, _scenario: &Scenario) -> u32 {
        0
    }

    fn packing(&self) -> Packing;

    /// Subjects that run only the findings of `subject`, to attribute each to the engine, the SDK
    /// or the bridge.
    fn controls(&self, _subject: &Subject) -> Vec<Recipe> {
        Vec::new()
    }

    /// The code base that probably has a bug that `own` shows, given whether it also shows without
    /// the SDK, and without the bridge. `None` there means that this was not tried.
    fn culprit(
        &self,
        own: &Identity,
        without_sdk: Option<bool>,
        without_bridge: Option<bool>,
    ) -> Option<&'static str>;

    /// A subject that must run every scenario beside `subject`, so that findings can be attributed.
    fn required_peer(&self, _subject: &Subject) -> Option<Recipe> {
        None
    }

    /// The objects that could not be destroyed so far.
    fn leftovers(&self) -> BTreeSet<Leftover> {
        BTreeSet::new()
    }
}

/// How much work should share an engine call.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Packing {
    /// Scenarios in each pack of a search. None leaves the sizes to the schedule.
    pub scenarios: Option<usize>,
    /// How many violations are shrunk together.
    pub violations: usize,
    /// The most candidates that one violation gets in a round of shrinking.
    pub candidates: usize,
    /// Whether scenarios in a pack cannot affect each other, even by a crash. If so, a finding need
    /// not be confirmed alone.
    pub is_isolated: bool,
}
