//! Property-based differential tests for infrastructure-as-code engines.
//!
//! A [`Scenario`] is a set of resource schemas and a history of configs and commands. A
//! [`Subject`] runs it against a simulated cloud, and [`check`] returns the rules that it broke.
//!
//! ```
//! use proptest::prelude::*;
//! use samestate::{Scenario, Subject, check};
//!
//! // "tofu@1.11.5" would install and test the real thing.
//! let subject = Subject::new("builtin")?;
//! proptest!(|(scenario in any::<Scenario>())| {
//!     prop_assert_eq!(check(&subject, &scenario)?, []);
//! });
//! # Ok::<(), samestate::Error>(())
//! ```

mod campaign;
mod cli;
pub mod cloud;
pub mod engine;
mod error;
mod files;
mod model;
pub mod oracle;
mod plugin;
mod process;
mod provider;
mod regression;
mod report;
pub mod scenario;
#[path = "../strategies/mod.rs"]
pub mod strategies;
pub mod trace;

pub use campaign::{check, check_with};
#[doc(hidden)]
pub use cli::main;
pub use engine::Subject;
pub use error::{Error, Result};
pub use scenario::Scenario;

/// A thread that panicked has stopped the run already, so what it held is still fit to read.
fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
