//! The product as its users meet it. One binary, since linking is most of a test build.
//!
//! Tests that build Pulumi or the Go host, and a few long ones, are ignored by default.
//! `cargo test -- --include-ignored` runs them too.

mod builtin;
mod durability;
mod engines;
mod generators;
mod hostile;
mod input;
mod install;
mod layers;
mod leak;
mod nightly;
mod regressions;
mod reports;
mod support;
mod triage;
