//! The engines: how to install and start each, and how to read what it says.

mod assemble;
mod batch;
pub(crate) mod builtin;
#[cfg(test)]
mod fixture;
mod host;
mod identity;
pub(crate) mod install;
mod launcher;
mod locate;
mod outcome;
mod overrides;
mod profile;
mod provider;
mod provider_spec;
pub(crate) mod pulumi;
mod spec;
pub(crate) mod terraform;
mod upgrade;

use std::path::Path;

pub(crate) use assemble::{Assembled, TIME_LIMIT};
pub use batch::{Batch, Member, Tuning};
pub(crate) use host::build;
pub(crate) use host::sdk_module;
pub use identity::{Identity, Layer};
pub(crate) use identity::{Recipe, Setting};
pub(crate) use launcher::{Launcher, WRAPPER_CURE, describe, identify};
pub(crate) use locate::locate;
pub(crate) use outcome::go_panic;
pub(crate) use overrides::Overrides;
pub(crate) use profile::{CodeBlock, Profile};
pub(crate) use provider::{Address, Source};
pub(crate) use provider_spec::ProviderSpec;
pub(crate) use spec::{DEFAULT_TOFU, Family, Spec, parse_version};

use crate::error::{Error, Result};
use crate::scenario::Signature;
use crate::trace::Failure;
pub use crate::trace::Traits;

/// Something that can run scenarios.
pub trait Engine: Send + Sync {
    /// What it can do, and how it means to behave.
    fn traits(&self) -> Traits;

    /// The functions that a step's `expressions` can call.
    #[doc(hidden)]
    fn functions(&self) -> Result<Vec<Signature>> {
        Ok(Vec::new())
    }

    /// A place to run in. Each job opens its own and keeps it.
    fn open(&self) -> Result<Box<dyn Workspace>>;

    /// As `open`, with the coverage counters of its processes written into a folder of their own.
    #[doc(hidden)]
    fn open_counting(&self, _counters: &Path) -> Result<Box<dyn Workspace>> {
        self.open()
    }
}

/// Where one job makes its engine calls.
pub trait Workspace {
    /// Runs one step of every member, together, and fills in each one's `said` and `saved`.
    ///
    /// A failure that names a member goes in that member's `said`, and one that names none is
    /// returned. After either, the other members repeat the step from their previous state, unless
    /// the engine has set the batch's `spared`.
    fn run(&mut self, batch: &mut Batch<'_>) -> Result<Option<Failure>>;

    /// Whether a member's `saved` becomes another's when the tag in it is replaced.
    #[doc(hidden)]
    fn can_copy_state(&self) -> bool {
        false
    }

    /// Waits until a pack may make so many objects.
    #[doc(hidden)]
    fn reserve(&mut self, _objects: usize) -> Result<()> {
        Ok(())
    }

    /// Clears away what a pack's scenarios have left, once they have all ended.
    fn tidy(&mut self) -> Result<()> {
        Ok(())
    }

    /// Runs the engine's binary in `folder` with `args`, beside a provider for `batch`, and
    /// returns what it printed and whether it succeeded. Reproductions use this.
    #[doc(hidden)]
    fn run_once(
        &mut self,
        _batch: &Batch<'_>,
        _folder: &Path,
        _args: &[String],
    ) -> Result<(String, bool)> {
        Err(Error::Input("this engine has no binary to run; name one that has".into()))
    }
}

/// If [`Workspace::run_once`] finds this file in its folder, the engine logs to it.
pub(crate) const DEBUG_FILE: &str = "debug.log";

/// What is installed when a run needs an engine and none is named.
pub(crate) const DEFAULT_ENGINE: Spec = Spec::Release(Family::Tofu, DEFAULT_TOFU);
