//! Drives Terraform and OpenTofu.

mod backend;
pub(crate) mod evaluation;
mod functions;
pub(crate) mod hcl;
mod inspection;
pub(crate) mod language;
mod plan;
mod printed;
mod session;
mod state;
mod stream;

use std::fs;
use std::path::Path;

use serde_json::{Value as Json, json};
use tempfile::TempDir;

use self::backend::Backend;
use self::session::Session;
use super::launcher::Launcher;
use super::provider::{Address, Provider, Source};
use super::{Batch, Engine, Family, Layer, Tuning, Workspace};
use crate::cloud::Operation;
use crate::engine::DEBUG_FILE;
use crate::error::{Error, Result};
use crate::files;
use crate::plugin::{self, type_name};
use crate::scenario::Signature;
use crate::trace::{Failure, Traits};

const STATE_FILE: &str = "terraform.tfstate";

pub(crate) struct Terraform {
    pub launcher: Launcher,
    pub provider: Source,
}

impl Engine for Terraform {
    fn traits(&self) -> Traits {
        language::traits(&self.launcher.identity)
    }

    fn functions(&self) -> Result<Vec<Signature>> {
        functions::list(&self.launcher)
    }

    fn open_counting(&self, counters: &Path) -> Result<Box<dyn Workspace>> {
        Self { launcher: self.launcher.counting_in(counters), provider: self.provider.clone() }
            .open()
    }

    fn open(&self) -> Result<Box<dyn Workspace>> {
        let provider =
            Provider::open(&self.provider, &self.launcher, plugin::terraform::provider::serve)?;
        Ok(Box::new(TerraformWorkspace {
            launcher: self.launcher.clone(),
            scratch: files::scratch()?,
            provider,
            backend: None,
        }))
    }
}

/// The variable that attaches a provider that is already running.
fn attachment(address: Address, layer: Layer, has_fork: bool) -> (&'static str, String) {
    let (network, place, protocol) = match address {
        Address::Loopback(address) => {
            ("tcp", address.to_string(), if layer == Layer::Sdkv2 { 5 } else { 6 })
        }
        Address::Unix(socket, protocol) => ("unix", socket.display().to_string(), protocol),
    };
    let provider = json!({
        "Protocol": "grpc",
        "ProtocolVersion": protocol,
        "Pid": std::process::id(),
        // Tells the engine not to kill the provider's process.
        "Test": true,
        "Addr": { "Network": network, "String": place },
    });
    let sources = [hcl::PROVIDER_SOURCE].into_iter().chain(has_fork.then_some(hcl::FORK_SOURCE));
    (
        "TF_REATTACH_PROVIDERS",
        sources.map(|source| (source, provider.clone())).collect::<Json>().to_string(),
    )
}

struct TerraformWorkspace {
    launcher: Launcher,
    scratch: TempDir,
    provider: Provider,
    backend: Option<Backend>,
}

impl Workspace for TerraformWorkspace {
    fn run(&mut self, batch: &mut Batch<'_>) -> Result<Option<Failure>> {
        let is_terraform = self.launcher.identity.engine == Family::Terraform.to_string();
        // Only the local backend saves state in the first seconds of an apply.
        let remote = is_terraform && batch.tuning == Tuning::Fast && !batch.invocation.killed;
        let (catalogue, address) = match self.provider.publish(batch)? {
            Ok(stocked) => stocked,
            Err(failure) => return Ok(Some(failure)),
        };
        let has_fork = batch.members.iter().any(|member| member.scenario.uses_fork());
        let mut session = Session {
            launcher: &self.launcher,
            folder: self.scratch.path().join(if remote { "remote" } else { "local" }),
            env: vec![
                attachment(address, self.launcher.identity.layer, has_fork),
                ("GOGC", "400".into()),
            ],
            variables: Default::default(),
            config_files: Vec::new(),
            catalogue,
            partners: self.provider.partners(batch),
        };
        session.env.extend((!batch.needs_threads()).then(|| ("GOMAXPROCS", "1".into())));
        session.tidy()?;
        session.write("terraform.tf", hcl::preamble(remote, has_fork))?;
        if remote && self.backend.is_none() {
            self.backend = Some(start_backend(&mut session)?);
        }
        let backend = self.backend.as_ref().filter(|_| remote);
        session
            .env
            .extend(backend.map(|backend| ("TF_HTTP_ADDRESS", backend.endpoint.url.clone())));
        match backend {
            Some(backend) => backend.put(state::join(batch)),
            None => session.write(STATE_FILE, state::join(batch))?,
        }

        let failure = session.run(batch)?;
        note_provisioners(&session.folder, batch);
        let state = backend.map_or_else(
            || fs::read(session.folder.join(STATE_FILE)).unwrap_or_default().into(),
            Backend::get,
        );
        let parted = match batch.invocation.is_encrypted && !state.is_empty() {
            true => {
                let pulled = session.call(["state", "pull"])?.stdout;
                state::part_encrypted(&state, pulled.as_bytes(), &session.catalogue, batch)
            }
            false => state::part(&state, &session.catalogue, batch),
        };
        Ok(self.provider.conclude(batch, failure, parted))
    }

    fn can_copy_state(&self) -> bool {
        true
    }

    fn run_once(
        &mut self,
        batch: &Batch<'_>,
        folder: &Path,
        args: &[String],
    ) -> Result<(String, bool)> {
        let has_fork = batch.members.iter().any(|member| member.scenario.uses_fork());
        let (name, value) = attachment(
            self.provider.publish_or_refuse(batch)?,
            self.launcher.identity.layer,
            has_fork,
        );
        let configs = batch
            .members
            .iter()
            .map(|member| session::writer(member, &self.launcher).config(&Default::default()));
        let env = [(name, value.as_str()), ("TF_CLI_ARGS", "-no-color")];
        let debug = [("TF_LOG", "trace"), ("TF_LOG_PATH", DEBUG_FILE)];
        let process = self
            .launcher
            .process(folder, &env)
            .env(configs.flat_map(|config| config.env))
            .env(debug.into_iter().filter(|_| folder.join(DEBUG_FILE).exists()))
            .args(args)
            .interrupted_by(batch.alarm())
            .killed_after(batch.hanging_writes());
        let output = process.run(self.launcher.time_limit)?;
        note_provisioners(folder, batch);
        Ok((format!("{}{}", output.stdout, output.stderr), output.succeeded()))
    }
}

fn start_backend(session: &mut Session<'_>) -> Result<Backend> {
    let backend = Backend::start()?;
    session.env.push(("TF_HTTP_ADDRESS", backend.endpoint.url.clone()));
    let output = session.call(["init", "-input=false", "-no-color"])?;
    if output.succeeded() {
        return Ok(backend);
    }
    Err(Error::Unavailable(format!(
        "{} init failed: {}",
        session.launcher.identity,
        output.complaint()
    )))
}

/// Moves what the provisioners wrote into the ledger.
fn note_provisioners(folder: &Path, batch: &Batch<'_>) {
    for member in &batch.members {
        let file = folder.join(type_name(&member.prefix, hcl::PROVISIONED));
        let Ok(notes) = fs::read_to_string(&file) else { continue };
        for (word, id) in notes.lines().filter_map(|line| line.split_once(' ')) {
            let mut operations = [Operation::Provision, Operation::Deprovision].into_iter();
            operations
                .find(|one| one.to_string() == word)
                .into_iter()
                .for_each(|operation| member.cloud.lock().note(operation, id));
        }
        let _ = fs::remove_file(file);
    }
}
