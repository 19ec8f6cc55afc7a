//! A small executable specification: what a step should decide and send.
//!
//! It starts each step from the state and the cloud that were observed, not from a history of
//! its own, so one wrong step does not spoil the judgement of the next.

mod decision;
mod forecast;
pub(crate) mod ignore;
mod marks;
mod moves;
pub(crate) mod provider;
mod reach;
mod refusal;
mod trigger;

pub(crate) use decision::Expected;
pub(crate) use forecast::{Forecast, Situation};
