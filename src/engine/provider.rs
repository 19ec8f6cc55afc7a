//! The provider of a workspace: ours in this process, the Go host, or a relay to a real one.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use super::host::Host;
use super::{Batch, Launcher};
use crate::error::{Error, Result};
use crate::plugin::server::Server;
use crate::plugin::{Catalogue, SharedCatalogue};
use crate::process::Partners;
use crate::trace::{Failure, FailureKind};

#[derive(Debug, Clone)]
pub(crate) enum Source {
    Native,
    Host(PathBuf),
    /// A provider that is already running, and whose process is managed elsewhere.
    Running(Address),
}

#[derive(Debug, Clone)]
pub(crate) enum Address {
    Loopback(SocketAddr),
    /// With the version of Terraform's protocol that is spoken there.
    Unix(PathBuf, u8),
}

impl Address {
    pub(super) fn port(&self) -> u16 {
        if let Self::Loopback(address) = self { address.port() } else { 0 }
    }
}

pub(super) struct Provider {
    offered: SharedCatalogue,
    server: Running,
}

enum Running {
    Native(Server),
    Host(Box<Host>),
    Elsewhere(Address),
}

impl Provider {
    pub(super) fn open(
        source: &Source,
        engine: &Launcher,
        native: fn(SharedCatalogue) -> Result<Server>,
    ) -> Result<Self> {
        let offered = SharedCatalogue::default();
        let server = match source {
            Source::Native => Running::Native(native(offered.clone())?),
            Source::Running(address) => Running::Elsewhere(address.clone()),
            Source::Host(binary) => Running::Host(
                Host::open(Launcher { binary: binary.clone(), ..engine.clone() }, offered.clone())?
                    .into(),
            ),
        };
        Ok(Self { offered, server })
    }

    /// Makes the provider serve the batch's resource types. The inner error is a crash on startup.
    pub(super) fn publish(
        &mut self,
        batch: &Batch<'_>,
    ) -> Result<Result<(Arc<Catalogue>, Address), Failure>> {
        let catalogue = self.offered.publish(batch.catalogue());
        let address = match &mut self.server {
            Running::Native(server) => Ok(Address::Loopback(server.address)),
            Running::Elsewhere(address) => Ok(address.clone()),
            Running::Host(host) => host.serve(&catalogue)?.map(Address::Loopback),
        };
        Ok(address.map(|address| (catalogue, address)))
    }

    /// The processes that the engine may be waiting for, used to detect a stall early. `None` turns
    /// that detection off: for a real provider, or when the batch is to get its whole time limit.
    pub(super) fn partners(&self, batch: &Batch<'_>) -> Option<Partners> {
        match &self.server {
            _ if batch.is_patient => None,
            Running::Native(_) => Some(Partners::new()),
            Running::Host(host) => Some(host.partners()),
            Running::Elsewhere(_) => None,
        }
    }

    pub(super) fn publish_or_refuse(&mut self, batch: &Batch<'_>) -> Result<Address> {
        let stocked = self.publish(batch)?.map_err(|failure| Error::Unavailable(failure.detail));
        stocked.map(|(_, address)| address)
    }

    /// The failure of the call as a whole, in order of precedence: a provider crash, the engine's
    /// own `failure`, or unreadable state.
    pub(super) fn conclude(
        &mut self,
        batch: &mut Batch<'_>,
        failure: Option<Failure>,
        state: Result<(), String>,
    ) -> Option<Failure> {
        let log =
            if let Running::Host(host) = &mut self.server { host.take_stderr() } else { None };
        let crash = log.map(|log| batch.note_death("the provider", &log));
        let unreadable =
            state.err().map(|why| Failure::new(FailureKind::Garbage, "unreadable state", &why));
        crash.or(failure).or(unreadable)
    }
}
