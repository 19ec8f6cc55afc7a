//! A real provider as the target: it takes the place of the simulated provider, and makes real
//! objects.
//!
//! An engine reaches it through a [`relay`], which gives each scenario of a pack resource types of
//! its own, and writes every create into a [`journal`] first.

mod advice;
mod bridge;
mod cleanup;
mod declaration;
mod examples;
mod hints;
mod journal;
pub(crate) mod listing;
mod observe;
mod ownership;
mod provider_process;
mod real_provider;
mod relay;
mod release;
mod settings;
mod substitutions;
mod survey;
mod sweep;
mod trial;
mod workspace;
mod world;

pub(crate) use cleanup::{OutOfReach, clean_up};
pub(crate) use real_provider::ProviderOptions;
pub(super) use real_provider::RealProvider;
pub(crate) use settings::Settings;
use survey::Survey;
pub(crate) use survey::dry_run;
pub(crate) use sweep::Leftover;
pub(crate) use workspace::EngineWithProvider;
