//! Drives the Pulumi CLI, offline, on a file backend or on a service of our own.

mod events;
pub(crate) mod language;
mod printed;
mod secrets;
mod service;
mod state;
pub(crate) mod yaml;

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use self::events::Reading;
use self::language::OTHER_STACK;
use self::service::Service;
use super::launcher::Launcher;
use super::provider::{Address, Provider, Source};
use super::{Batch, Engine, Member, Tuning, Workspace, outcome};
use crate::cloud::{INJECTED, NO_SUCH_OBJECT};
use crate::engine::DEBUG_FILE;
use crate::error::{Context, Result};
use crate::files;
use crate::plugin::pulumi::program::{Config, Program};
use crate::plugin::pulumi::{HeldUrns, Names, PROJECT, SECOND_PACKAGE, STACK};
use crate::plugin::server::Endpoint;
use crate::plugin::{self, Catalogue, PROVIDER};
use crate::process::Output;
use crate::scenario::{Command, Extent, Invocation, Step};
use crate::trace::{Failure, FailureKind, JOURNAL_DIFFERS, Traits};

const EVENT_LOG: &str = "events.jsonl";

pub(crate) struct Pulumi {
    pub launcher: Launcher,
    pub provider: Source,
}

impl Engine for Pulumi {
    fn traits(&self) -> Traits {
        language::traits(&self.launcher.identity)
    }

    fn open_counting(&self, counters: &Path) -> Result<Box<dyn Workspace>> {
        Self { launcher: self.launcher.counting_in(counters), provider: self.provider.clone() }
            .open()
    }

    fn open(&self) -> Result<Box<dyn Workspace>> {
        let provider =
            Provider::open(&self.provider, &self.launcher, plugin::pulumi::provider::serve)?;
        Ok(Box::new(PulumiWorkspace {
            launcher: self.launcher.clone(),
            scratch: files::scratch()?,
            program: Program::serve(matches!(self.provider, Source::Host(_)))?,
            service: Service::start()?,
            vault: secrets::serve_key()?,
            provider,
        }))
    }
}

struct PulumiWorkspace {
    launcher: Launcher,
    scratch: TempDir,
    program: Program,
    vault: Endpoint,
    service: Service,
    provider: Provider,
}

fn checkpoint(folder: &Path, stack: &str) -> PathBuf {
    folder.join(format!(".pulumi/stacks/{PROJECT}/{stack}.json"))
}

impl Member<'_> {
    fn pulumi_names<'s>(&'s self, held: &'s HeldUrns) -> Names<'s> {
        let Self { scenario, index, prefix, .. } = self;
        Names { scenario, index: *index, layout: self.layout(), prefix, held }
    }

    fn held_urns(&self) -> HeldUrns {
        state::held_urns(&self.saved["resources"], &self.prefix)
    }
}

impl Workspace for PulumiWorkspace {
    fn run(&mut self, batch: &mut Batch<'_>) -> Result<Option<Failure>> {
        let folder = self.scratch.path().join("project");
        // Every update leaves history and backups behind.
        let _ = fs::remove_dir_all(&folder);
        let (catalogue, address) = match self.provider.publish(batch)? {
            Ok(stocked) => stocked,
            Err(failure) => return Ok(Some(failure)),
        };
        self.prepare(batch, &folder, Member::held_urns)?;
        let failure = self.run_commands(batch, &catalogue, &folder, &address)?;
        // What a move that fails has left in the other stack is not lost, but we read only this one.
        let is_stranded = batch.invocation.command == Command::StackMove
            && (failure.is_some() || batch.has_failures());
        let stored = match is_stranded {
            true => state::join(batch).to_string().into_bytes(),
            false => fs::read(checkpoint(&folder, STACK)).unwrap_or_default(),
        };
        let parted = state::part(&stored, &catalogue, batch);
        if skips_checks(batch) && failure.is_none() && (batch.spared || !batch.has_failures()) {
            batch.spared = true;
            batch.members.iter_mut().for_each(state::check_integrity);
        }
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
        let address = self.provider.publish_or_refuse(batch)?;
        let stored = fs::read(checkpoint(folder, STACK)).unwrap_or_default();
        let stored: serde_json::Value = serde_json::from_slice(&stored).unwrap_or_default();
        let resources = &state::deployment(&stored).unwrap_or(&stored)["resources"];
        self.prepare(batch, folder, |member| state::held_urns(resources, &member.prefix))?;
        let output = self.call(folder, &address, batch, args)?;
        let sent = self
            .service
            .take_errors()
            .into_iter()
            .map(|error| format!("The service is sent: {error}\n"));
        Ok((
            format!("{}{}{}", output.stdout, output.stderr, sent.collect::<String>()),
            output.succeeded(),
        ))
    }
}

impl PulumiWorkspace {
    /// Makes the project, and its stack unless `folder` has one.
    fn prepare<'a>(
        &self,
        batch: &Batch<'a>,
        folder: &Path,
        held: impl Fn(&Member<'a>) -> HeldUrns,
    ) -> Result<()> {
        let config = |member: &Member<'a>| {
            Config::new(member.pulumi_names(&held(member)), member.cloud.clone())
        };
        self.program.load(batch.members.iter().map(config));
        self.service.keep_state_in(&checkpoint(folder, STACK));
        let runtime =
            format!("{{name: client, options: {{address: \"{}\"}}}}", self.program.server.address);
        files::write(
            &folder.join("Pulumi.yaml"),
            format!("name: {PROJECT}\nruntime: {runtime}\n"),
        )?;
        if !checkpoint(folder, STACK).exists() {
            files::write(&folder.join(format!("Pulumi.{STACK}.yaml")), secrets::settings())?;
            files::write(&folder.join(".pulumi/meta.yaml"), "version: 1\n")?;
            files::write(&checkpoint(folder, STACK), state::join(batch).to_string())?;
        }
        if batch.invocation.flags.policy_pack {
            self.prepare_policy_pack(folder)?;
        }
        if batch.invocation.command == Command::StackMove
            && !checkpoint(folder, OTHER_STACK).exists()
        {
            files::write(&checkpoint(folder, OTHER_STACK), state::empty(OTHER_STACK).to_string())?;
        }
        Ok(())
    }

    /// The engine starts a plugin for the pack's runtime, and connects to the port that it prints.
    fn prepare_policy_pack(&self, folder: &Path) -> Result<()> {
        files::write(&folder.join("policy/PulumiPolicy.yaml"), "runtime: client\n")?;
        let plugin = "plugins/analyzer-policy-client-v1.0.0/pulumi-analyzer-policy-client";
        let script = format!("#!/bin/sh\necho {}\n", self.program.server.address.port());
        files::write_executable(&self.home().join(plugin), script)
    }

    fn home(&self) -> PathBuf {
        self.scratch.path().join("home")
    }

    fn call(
        &self,
        folder: &Path,
        provider: &Address,
        batch: &Batch<'_>,
        args: &[String],
    ) -> Result<Output> {
        let attached = format!("{PROVIDER}:{0},{SECOND_PACKAGE}:{0}", provider.port());
        let flags = batch.invocation.flags;
        let home = self.home();
        fs::create_dir_all(&home).at(&home)?;
        let home = home.to_string_lossy();
        let mut env = vec![
            ("PULUMI_BACKEND_URL", if flags.journal { &self.service.url } else { "file://." }),
            ("PULUMI_ACCESS_TOKEN", &self.service.token),
            ("PULUMI_HOME", &home),
            ("VAULT_SERVER_URL", &self.vault.url),
            ("PULUMI_DEBUG_PROVIDERS", &attached),
            ("PULUMI_DEBUG_COMMANDS", "true"),
            ("PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION", "true"),
            ("PULUMI_DISABLE_REGISTRY_RESOLVE", "true"),
            ("USER", "samestate"),
            ("GOGC", "800"),
        ];
        env.extend(folder.join(DEBUG_FILE).exists().then_some(("PULUMI_DEBUG_GRPC", DEBUG_FILE)));
        env.extend(flags.update_plan.then_some(("PULUMI_EXPERIMENTAL", "true")));
        if skips_checks(batch) {
            // Otherwise the whole state is written twice for each resource.
            env.push(("PULUMI_SKIP_CHECKPOINTS", "true"));
        }
        env.extend((batch.tuning == Tuning::Fast).then_some(("GOMAXPROCS", "1")));
        let stack = (batch.invocation.command != Command::StackMove).then_some(["--stack", STACK]);
        let common = stack.into_iter().flatten().chain(["--non-interactive", "--color=never"]);
        // With every operation under way at once, one call names all the members that fail.
        let parallel = (batch.tuning == Tuning::Fast && !batch.invocation.command.edits_state())
            .then_some("--parallel=256");
        self.launcher
            .process(folder, &env)
            .args(args)
            .args(common)
            .args(parallel)
            .args(skips_checks(batch).then_some("--disable-integrity-checking"))
            .interrupted_by(batch.alarm())
            .killed_after(batch.hanging_writes())
            .working_with(self.provider.partners(batch))
            .run(self.launcher.time_limit)
    }

    fn commands(&self, batch: &Batch<'_>, step: &Step) -> Vec<Vec<String>> {
        if let Some(member) = batch.members.first().filter(|_| step.command.edits_state()) {
            return language::state_commands(
                member.pulumi_names(&member.held_urns()),
                &member.prior,
            );
        }
        let named = batch.members.iter().flat_map(|member| {
            language::options(member.pulumi_names(&member.held_urns()), &member.prior)
        });
        language::commands(step, &self.launcher.args, &named.collect::<Vec<_>>())
    }

    fn run_commands(
        &self,
        batch: &mut Batch<'_>,
        catalogue: &Catalogue,
        folder: &Path,
        provider: &Address,
    ) -> Result<Option<Failure>> {
        let Some(step) = batch.members.first().map(Member::step) else { return Ok(None) };
        let traits = language::traits(&self.launcher.identity);
        let (runs_program, commands) = (traits.reads_config(step), self.commands(batch, step));
        let (plans, has_secrets) = (!step.command.edits_state(), batch.has_secrets());
        for (position, mut command) in commands.into_iter().enumerate() {
            let reading = Reading {
                is_preview: command[0] == "preview",
                is_plan: position == 0,
                runs_program,
            };
            command.extend(plans.then(|| format!("--event-log={EVENT_LOG}")));
            let prints = has_secrets || (reading.is_preview && traits.sees_quirks);
            command.extend((plans && prints).then(|| "--diff".to_owned()));
            let _ = fs::remove_file(folder.join(EVENT_LOG));
            let output = self.call(folder, provider, batch, &command)?;
            let events = fs::read(folder.join(EVENT_LOG)).unwrap_or_default();
            let events = String::from_utf8_lossy(&events);
            if prints {
                printed::read(&output.stdout, &events, batch);
            }
            let log = events::read(&events, reading, catalogue, batch);
            if let Some((failure, named)) = events::corrupt_snapshot(&output.stderr) {
                return Ok(if batch.has_failures() { None } else { batch.blame(failure, named) });
            }
            if let Some(failure) = outcome::abnormal(&output, self.launcher.time_limit) {
                // A failed assertion mostly names its resource, which saves a bisection.
                if failure.kind == FailureKind::Panic {
                    return Ok(batch.blame(failure.clone(), &failure.summary));
                }
                let waiting = self.program.unanswered();
                if failure.kind != FailureKind::Hang
                    || !(1..batch.members.len()).contains(&waiting.len())
                {
                    return Ok(Some(failure));
                }
                // Our program knows which members the engine left waiting, so no
                // bisection is needed.
                for (at, member) in batch.members.iter_mut().enumerate() {
                    member.said.failure = waiting.contains(&at).then(|| failure.clone());
                }
                return Ok(None);
            }
            if output.was_interrupted && !output.succeeded() {
                batch.note_interrupt();
            }
            if let Some(error) =
                self.service.take_errors().first().filter(|_| !output.was_interrupted)
            {
                let failure = Failure::new(FailureKind::Error, JOURNAL_DIFFERS, error);
                return Ok(batch.blame(failure, error));
            }
            // An error about a resource comes with generic ones, such as "update
            // failed". Ignore them.
            if batch.has_failures() {
                batch.spared |= !reading.is_preview && has_gone_on(batch);
                return Ok(None);
            }
            let has_summary = plans && !step.flags.exclude_protected;
            if !output.succeeded() || (has_summary && !log.summed_up) {
                // An import has no event log, and prints a resource's error among its diagnostics.
                let printed = output.stdout.lines().map(str::trim_start);
                let said = (output.stderr.lines())
                    .chain(printed.filter(|line| !plans && line.contains("urn:")))
                    .find_map(|line| line.strip_prefix("error: "));
                let refusal =
                    said.map(|line| Failure::new(FailureKind::Error, line, &output.stderr));
                let cause =
                    || Failure::new(FailureKind::Garbage, outcome::SILENCE, &output.complaint());
                let failure = log.stray.or(refusal).unwrap_or_else(cause);
                return Ok(batch.blame(failure.clone(), &failure.summary));
            }
        }
        Ok(None)
    }
}

/// Whether only writes have failed, under `--continue-on-error`, so that all else has been done.
fn has_gone_on(batch: &Batch<'_>) -> bool {
    let is_of_write =
        |error: &Failure| [INJECTED, NO_SUCH_OBJECT].iter().any(|it| error.text().contains(it));
    batch.invocation.flags.continue_on_error
        && batch.members.iter().all(|member| {
            !member.step().fails_reads()
                && member.said.failure.iter().flat_map(Failure::each).all(is_of_write)
        })
}

/// Whether the engine neither writes checkpoints nor checks its state. Its check would end the call
/// at the first member that fails it, so we check each member's final state. A small call that
/// reorders state keeps the checkpoints, since a later write may hide the damage. A destroy's writes
/// nearly always do, so there it may be larger.
fn skips_checks(batch: &Batch<'_>) -> bool {
    let Invocation { flags, extent, killed, command, .. } = batch.invocation;
    let few = if command.destroys() && flags.run_program { 100 } else { 12 };
    let is_small = batch.members.iter().map(|member| member.prior.0.len()).sum::<usize>() <= few;
    let needs_checkpoints = killed || (is_small && (flags.run_program || extent != Extent::Whole));
    batch.tuning == Tuning::Fast && !needs_checkpoints && !command.edits_state()
}
