//! Drives Terraform and OpenTofu.

mod backend;
pub(crate) mod hcl;
mod output;
mod state;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use tempfile::TempDir;

use self::backend::Backend;
use super::provider::{Provider, Source};
use super::subject::Launcher;
use super::{Batch, Catalogue, Engine, Family, Layer, Traits, Tuning, Workspace, outcome};
use crate::error::{Context, Error, Result};
use crate::files;
use crate::plugin;
use crate::process::{Ending, Output};
use crate::scenario::{Command, Invocation};
use crate::trace::{Failure, FailureKind};

const PLAN_FILE: &str = "saved.plan";

pub(crate) struct Terraform {
    pub launcher: Launcher,
    pub provider: Source,
}

impl Engine for Terraform {
    fn traits(&self) -> Traits {
        self.launcher.identity.layer.limit(Traits::default())
    }

    fn open(&self) -> Result<Box<dyn Workspace>> {
        let provider =
            Provider::open(&self.provider, &self.launcher, plugin::terraform::provider::serve)?;
        Ok(Box::new(Bench {
            launcher: self.launcher.clone(),
            scratch: files::scratch()?,
            provider,
            backend: None,
        }))
    }
}

/// The engine commands of one step, as a person would type them.
pub(crate) fn commands(invocation: Invocation, options: &[String]) -> Vec<Vec<String>> {
    let words = |text: &str| text.split(' ').map(str::to_owned).collect::<Vec<_>>();
    let mut first = match invocation.command {
        Command::Plan => words("plan"),
        Command::SavedPlan => words(&format!("plan -out={PLAN_FILE}")),
        Command::Apply => words("apply -auto-approve"),
        Command::RefreshOnly => words("apply -auto-approve -refresh-only"),
        Command::Destroy => words("destroy -auto-approve"),
    };
    first.extend((!invocation.refresh).then(|| "-refresh=false".to_owned()));
    first.extend_from_slice(options);
    let second =
        (invocation.command == Command::SavedPlan).then(|| words(&format!("apply {PLAN_FILE}")));
    std::iter::once(first).chain(second).collect()
}

/// The options by which a step names resources.
pub(crate) fn options<'a>(writer: &'a hcl::Writer<'a>) -> impl Iterator<Item = String> + 'a {
    writer.step.replace.iter().map(|name| format!("-replace={}", writer.address(name)))
}

/// The variable that attaches a provider that is already running.
fn attachment(address: std::net::SocketAddr, layer: Layer) -> (&'static str, String) {
    let provider = json!({
        "Protocol": "grpc",
        "ProtocolVersion": if layer == Layer::Sdkv2 { 5 } else { 6 },
        "Pid": std::process::id(),
        // Tells the engine that the process is not its own to end.
        "Test": true,
        "Addr": { "Network": "tcp", "String": address.to_string() },
    });
    ("TF_REATTACH_PROVIDERS", json!({ hcl::PROVIDER_SOURCE: provider }).to_string())
}

struct Bench {
    launcher: Launcher,
    scratch: TempDir,
    provider: Provider,
    backend: Option<Backend>,
}

/// One step's engine calls.
struct Session<'a> {
    launcher: &'a Launcher,
    folder: PathBuf,
    env: Vec<(&'static str, String)>,
    catalogue: Arc<Catalogue>,
}

impl Workspace for Bench {
    fn run(&mut self, batch: &mut Batch<'_>) -> Result<Option<Failure>> {
        let is_terraform = self.launcher.identity.engine == Family::Terraform.to_string();
        let remote = is_terraform && batch.tuning == Tuning::Fast;
        let (catalogue, address) = match self.provider.stock(batch)? {
            Ok(stocked) => stocked,
            Err(failure) => return Ok(Some(failure)),
        };
        let mut session = Session {
            launcher: &self.launcher,
            folder: self.scratch.path().join(if remote { "remote" } else { "local" }),
            env: vec![attachment(address, self.launcher.identity.layer)],
            catalogue,
        };
        session.env.push(("GOGC", "400".into()));
        session.env.extend((batch.tuning == Tuning::Fast).then(|| ("GOMAXPROCS", "1".into())));
        fs::create_dir_all(&session.folder).at(&session.folder)?;
        session.write("terraform.tf", hcl::preamble(remote))?;
        if remote && self.backend.is_none() {
            self.backend = Some(session.start_backend()?);
        }
        let backend = self.backend.as_ref().filter(|_| remote);
        session
            .env
            .extend(backend.map(|backend| ("TF_HTTP_ADDRESS", backend.endpoint.url.clone())));

        let state_file = session.folder.join("terraform.tfstate");
        match backend {
            Some(backend) => backend.put(state::join(batch)),
            None => fs::write(&state_file, state::join(batch)).at(&state_file)?,
        }
        let (configs, options) = session.write_configs(batch)?;
        let failure = session.run(batch, &options)?;
        configs.iter().try_for_each(|config| fs::remove_file(config).at(config))?;
        let state =
            backend.map_or_else(|| fs::read(&state_file).unwrap_or_default().into(), Backend::get);
        let unreadable = state::part(&state, &session.catalogue, batch).err();
        let unreadable =
            unreadable.map(|why| Failure::new(FailureKind::Garbage, "unreadable state", &why));
        Ok(self.provider.crash(batch).or(failure).or(unreadable))
    }

    fn lend(
        &mut self,
        batch: &Batch<'_>,
        folder: &Path,
        args: &[String],
    ) -> Result<(String, bool)> {
        let (name, value) =
            attachment(self.provider.stock_or_refuse(batch)?, self.launcher.identity.layer);
        let env = [(name, value.as_str()), ("TF_CLI_ARGS", "-no-color")];
        let output =
            self.launcher.process(folder, &env).args(args).run(self.launcher.time_limit)?;
        Ok((format!("{}{}", output.stdout, output.stderr), output.succeeded()))
    }
}

impl Session<'_> {
    fn write(&self, name: impl AsRef<Path>, content: String) -> Result<PathBuf> {
        let path = self.folder.join(name);
        fs::write(&path, content).at(&path).map(|()| path)
    }

    fn start_backend(&mut self) -> Result<Backend> {
        let backend = Backend::start()?;
        self.env.push(("TF_HTTP_ADDRESS", backend.endpoint.url.clone()));
        let output = self.call(["init", "-input=false", "-no-color"])?;
        if output.succeeded() {
            return Ok(backend);
        }
        Err(Error::Unavailable(format!(
            "{} init failed: {}",
            self.launcher.identity,
            output.complaint()
        )))
    }

    /// A file apiece, so that an error with only a place still names its scenario.
    fn write_configs(&self, batch: &Batch<'_>) -> Result<(Vec<PathBuf>, Vec<String>)> {
        let (mut configs, mut all_options) = (Vec::new(), self.launcher.identity.args.clone());
        for member in &batch.members {
            let writer = hcl::Writer {
                step: member.step(),
                schemas: &member.schemas,
                prefix: Some(&member.prefix),
                layer: self.launcher.identity.layer,
            };
            configs.push(self.write(super::type_name(&member.prefix, "main.tf"), writer.config())?);
            all_options.extend(options(&writer));
        }
        Ok((configs, all_options))
    }

    fn call<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Result<Output> {
        let env: Vec<(&str, &str)> =
            self.env.iter().map(|(name, value)| (*name, value.as_str())).collect();
        self.launcher.process(&self.folder, &env).args(args).run(self.launcher.time_limit)
    }

    fn run(&self, batch: &mut Batch<'_>, options: &[String]) -> Result<Option<Failure>> {
        let out = format!("-out={PLAN_FILE}");
        for (position, command) in commands(batch.invocation, options).iter().enumerate() {
            let Some((verb, rest)) = command.split_first() else { continue };
            let mut args = vec![verb.as_str(), "-json", "-input=false"];
            if verb == "plan" {
                args.extend(["-detailed-exitcode", &out]);
            }
            let output = self.call(args.into_iter().chain(rest.iter().map(String::as_str)))?;
            let stream = output::read_stream(&output.stdout, position == 0, &self.catalogue, batch);
            let has_changes = verb == "plan" && output.ending == Ending::Exited(2);
            if let Some(failure) =
                outcome::abnormal(&output, self.launcher.time_limit).or(stream.stray)
            {
                return Ok(Some(failure));
            }
            if batch.members.iter().any(|member| member.said.failure.is_some()) {
                return Ok(None);
            }
            if !(output.succeeded() || has_changes) || !stream.summed_up {
                return Ok(Some(Failure::new(
                    FailureKind::Garbage,
                    outcome::SILENCE,
                    &output.complaint(),
                )));
            }
            if verb == "plan" {
                let drifted = batch.members.iter().any(|member| !member.said.drift.is_empty());
                if let Some(failure) =
                    (has_changes || drifted).then(|| self.show(batch)).transpose()?.flatten()
                {
                    return Ok(Some(failure));
                }
                batch.signal_changes(has_changes);
            }
        }
        Ok(None)
    }

    fn show(&self, batch: &mut Batch<'_>) -> Result<Option<Failure>> {
        let output = self.call(["show", "-json", "-no-color", PLAN_FILE])?;
        Ok(outcome::abnormal(&output, self.launcher.time_limit).or_else(|| {
            let why = output::read_plan(&output.stdout, &self.catalogue, batch).err()?;
            Some(Failure::new(
                FailureKind::Garbage,
                "unreadable plan",
                &format!("{why}\n{}", output.stderr),
            ))
        }))
    }
}
