//! A real provider as the target: it takes the place of the simulated provider, and makes real
//! objects.
//!
//! An engine reaches it through a [`relay`], which gives each scenario of a pack resource types of
//! its own, and writes every create into a [`journal`] first.

mod advice;
mod bridge;
mod call_error;
mod cleanup;
mod declaration;
mod direct;
mod examples;
mod hints;
mod journal;
mod learning;
mod lease;
mod lessons;
mod links;
pub(crate) mod listing;
mod lookup;
mod observe;
mod outside;
mod ownership;
mod plugins;
mod provider_process;
mod real_provider;
mod relay;
mod release;
mod selection;
mod settings;
mod substitutions;
mod survey;
mod sweep;
mod timing;
mod trial;
mod view;
mod workspace;
mod world;

pub(crate) use cleanup::{OutOfReach, clean_up};
pub(crate) use learning::dry_run;
pub(super) use real_provider::RealProvider;
pub(crate) use real_provider::{Jobs, ProviderOptions};
pub(crate) use settings::Settings;
use survey::Survey;
pub(crate) use sweep::Leftover;
pub(crate) use workspace::EngineWithProvider;
