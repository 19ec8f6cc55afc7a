//! Property-based differential tests for infrastructure-as-code engines.
//!
//! # Check a history
//!
//! A [`Scenario`] is resource schemas and a history of configs and commands. A [`Subject`] runs it
//! against a simulated cloud, and [`check`] returns the rules that it broke. Terraform 1.8.5, which
//! is installed on demand, loses an object in this one:
//!
//! ```
//! use samestate::{Scenario, Subject, check};
//!
//! let scenario = Scenario::parse("the tour", r#"{
//!   "format": 1,
//!   "schemas": {"thing": {"attributes": {"zone": {"type": "string", "force_new": true}}}},
//!   "steps": [
//!     {"resources": [{"name": "a", "type": "thing", "create_before_destroy": true}]},
//!     {"resources": [{"name": "a", "type": "thing", "values": {"zone": "y"}}], "refresh": false}
//!   ]
//! }"#)?;
//! let violations = check(&Subject::new("terraform@1.8.5")?, &scenario)?;
//! assert_eq!(violations[0].oracle, "create-before-destroy");
//! assert_eq!(check(&Subject::new("tofu@1.11.5")?, &scenario)?, []);
//! # Ok::<(), samestate::Error>(())
//! ```
//!
//! # Generate histories
//!
//! `any::<Scenario>()` uses the core features, which every current engine has, and shrinks by
//! structure. [`strategies::scenarios_with`] takes a particular subject's features, and a fuzzer
//! can use `Arbitrary`. The `builtin` engine is the executable specification, and needs no binary.
//!
//! ```
//! use proptest::prelude::*;
//! use samestate::{Scenario, Subject, check};
//!
//! let subject = Subject::new("builtin")?;
//! proptest!(|(scenario in any::<Scenario>())| {
//!     prop_assert_eq!(check(&subject, &scenario)?, []);
//! });
//! # Ok::<(), samestate::Error>(())
//! ```
//!
//! A real engine takes a tenth of a second to start, so [`check_all`] has many scenarios share
//! each call.
//!
//! # Add a rule
//!
//! An [`Oracle`](oracle::Oracle) reads the [`trace`] of a run: plans, states, and the ledger of
//! calls that reached the cloud.
//!
//! ```
#![doc = include_str!("../examples/own_oracle.rs")]
//! ```
//!
//! # Add an engine
//!
//! An [`Engine`](engine::Engine) takes each step against the [`cloud`], and says what it did.
//!
//! ```
#![doc = include_str!("../examples/own_engine.rs")]
//! ```

mod campaign;
mod cli;
pub mod cloud;
mod credentials;
pub mod engine;
mod error;
mod files;
mod finding;
mod markdown;
mod model;
pub mod oracle;
mod parsing;
mod plugin;
mod process;
mod report;
pub mod scenario;
mod shell;
#[path = "../strategies/mod.rs"]
pub mod strategies;
mod target;
pub mod trace;
mod waiver;

pub use campaign::{check, check_all, check_with};
pub use cli::main_with;
pub use error::{Error, Result};
pub use scenario::Scenario;
pub use target::{Subject, SubjectBuilder};

/// Locks `mutex`, ignoring poisoning: a panic already stops the run, and the data is still
/// readable.
fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

fn regex(pattern: &str) -> regex::Regex {
    regex::Regex::new(pattern).expect("our own patterns are valid")
}

/// `text` on one line, since tools wrap their lines where they like.
fn unwrapped(text: &str) -> String {
    itertools::join(text.split_whitespace(), " ")
}

/// The first `bytes` of the SHA-256 of `content`, in hexadecimal.
fn digest(content: impl AsRef<[u8]>, bytes: usize) -> String {
    use sha2::Digest;
    sha2::Sha256::digest(content).iter().take(bytes).map(|byte| format!("{byte:02x}")).collect()
}

/// The first `most` items, and how many more there are.
fn listed(items: &[impl std::fmt::Display], most: usize) -> String {
    let shown = itertools::join(items.iter().take(most), ", ");
    match items.len().saturating_sub(most) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// As `in_parallel`, with the results in the order of the items.
fn map_in_parallel<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        let join = |thread: std::thread::ScopedJoinHandle<'_, R>| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        threads.into_iter().map(join).collect()
    })
}

/// Runs `work` on each item in its own thread. If several fail, returns the earliest item's error.
fn in_parallel<T: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    map_in_parallel(items, work).into_iter().collect()
}
