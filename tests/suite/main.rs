//! The product as its users meet it. One binary, since linking is most of a test build.
//!
//! Tests that build Pulumi or the Go host or need PostgreSQL, and a few long ones, are ignored by default.
//! `cargo test -- --include-ignored` runs them too.

mod action;
mod aim;
mod aws;
mod builds;
mod builtin;
mod causes;
mod changed;
mod changes;
mod corpus;
mod credentials;
mod durability;
mod dynamic_blocks;
mod engines;
mod formats;
mod generators;
mod hostile;
mod input;
mod install;
mod language;
mod layers;
mod leak;
mod nightly;
mod postgresql;
mod provider;
mod pulumi;
mod regressions;
mod reports;
mod set_up;
mod stopping;
mod structure;
mod support;
mod triage;
mod users_files;
mod vault;
mod verdicts;
