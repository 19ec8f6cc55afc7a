//! The Go host that serves the SDK layers: building it, running it, and the cloud as it sees it.

mod api;
pub(crate) mod build;

use std::net::SocketAddr;

use serde_json::{Value as Json, json};
use tempfile::TempDir;

use super::launcher::Launcher;
use super::outcome;
use crate::error::{Error, Result};
use crate::files;
use crate::plugin::pulumi::package;
use crate::plugin::server::Endpoint;
use crate::plugin::{Catalogue, NO_LOGS, Served, SharedCatalogue};
use crate::process::{Daemon, Partners};
use crate::scenario::ID;
use crate::trace::Failure;

pub(super) struct Host {
    launcher: Launcher,
    cloud: Endpoint,
    running: Option<Running>,
    scratch: TempDir,
}

struct Running {
    types: Json,
    address: SocketAddr,
    process: Daemon,
    /// It is built with `-cover` and writes its counters on exit, so it must not be killed.
    is_covered: bool,
}

impl Host {
    pub(super) fn open(launcher: Launcher, offered: SharedCatalogue) -> Result<Self> {
        Ok(Self {
            launcher,
            cloud: api::serve(offered)?,
            running: None,
            scratch: files::scratch()?,
        })
    }

    /// Returns the address of a host that serves `catalogue`. An SDK cannot change its schemas once
    /// started, so different schemas need a new process.
    pub(super) fn serve(&mut self, catalogue: &Catalogue) -> Result<Result<SocketAddr, Failure>> {
        let types: Json = catalogue.iter().map(|(name, served)| (name, describe(served))).collect();
        // Pulumi never asks for the schemas, so a host that serves extra types is no slower for it.
        let suffices = |running: &&Running| match self.launcher.identity.is_pulumi() {
            true => catalogue.keys().all(|name| running.types[name] == types[name]),
            false => running.types == types,
        };
        if let Some(running) = self.running.as_ref().filter(suffices) {
            return Ok(Ok(running.address));
        }
        self.running = None;
        let spec = json!({"layer": self.launcher.identity.layer, "cloud": self.cloud.url, "types": types, "package": package::schema(catalogue, true)});
        files::write(&self.scratch.path().join("spec.json"), spec.to_string())?;
        let process = self.launcher.process(self.scratch.path(), &NO_LOGS).args(["spec.json"]);
        let (mut process, handshake) = process.start(self.launcher.time_limit)?;
        if let Ok(address) = handshake.trim().parse() {
            self.running = Some(Running {
                types,
                address,
                process,
                is_covered: self.launcher.counters.is_some(),
            });
            return Ok(Ok(address));
        }
        let log = process.take_stderr();
        let refusal = || {
            Error::Unavailable(format!(
                "the provider of {} would not start: {}",
                self.launcher.identity,
                log.trim()
            ))
        };
        outcome::go_panic(&log).map(Err).ok_or_else(refusal)
    }

    pub(super) fn partners(&self) -> Partners {
        self.running.iter().filter_map(|running| running.process.group()).collect()
    }

    /// Its log, if it has died.
    pub(super) fn take_stderr(&mut self) -> Option<String> {
        Some(self.running.take_if(|running| running.process.has_ended())?.process.take_stderr())
    }
}

/// A resource type for the host's spec. `id` is left out, since each SDK declares it in
/// its own way.
fn describe(served: &Served) -> Json {
    let mut attributes = served.block.fields().cloned().unwrap_or_default();
    attributes.remove(ID);
    json!({"version": served.version, "attributes": attributes, "nested_attributes": served.nested_attributes, "timeouts": served.abilities.timeouts})
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.is_covered {
            self.process.let_finish();
        }
    }
}

/// The Go module and the version of the SDK that a subject's provider is built on. The bridge brings
/// its own.
pub(crate) fn sdk_module(subject: &super::Identity) -> Option<&'static str> {
    let name = match subject.layer {
        super::Layer::Sdkv2 => "terraform-plugin-sdk/v2 ",
        super::Layer::Framework => "terraform-plugin-framework ",
        super::Layer::Native => return None,
    };
    let mut lines = include_str!("../../../hosts/go.mod").lines().map(str::trim);
    lines.find(|line| line.contains(name)).filter(|_| !subject.is_pulumi())
}
