//! A small executable specification: what a step should decide and send.
//!
//! It starts each step from the state and the cloud that were observed, not from a history of
//! its own, so one wrong step does not spoil the judgement of the next.

mod forecast;
pub(crate) mod ignore;
pub(crate) mod provider;

#[cfg(test)]
pub(crate) use forecast::evaluate;
pub(crate) use forecast::{Expected, Forecast, Situation};
