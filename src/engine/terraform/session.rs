//! One step's engine calls.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use super::language::{self, PLAN_FILE};
use super::stream::{self, Stream};
use super::{evaluation, hcl, plan, printed};
use crate::engine::launcher::Launcher;
use crate::engine::{Batch, Layer, Member, Tuning, outcome};
use crate::error::{Context, Result};
use crate::plugin::Catalogue;
use crate::process::{Ending, Output, Partners, Process};
use crate::scenario::Invocation;
use crate::trace::{Failure, FailureKind};

/// Expressions fail in validation or in the plan, and a mark is seen only once they pass.
const MAX_PLANS: usize = 8;

enum Stage<'w> {
    Validate,
    First(&'w [String]),
    ApplySaved(&'w [String]),
    ShowState,
    ApplyAgain,
}

pub(super) fn writer<'m>(member: &'m Member<'_>, launcher: &Launcher) -> hcl::Writer<'m> {
    let Member { scenario, index, schemas, prefix, .. } = member;
    hcl::Writer {
        scenario,
        index: *index,
        schemas,
        prefix: Some(prefix),
        dialect: language::dialect(&launcher.identity),
    }
}

pub(super) struct Session<'a> {
    pub launcher: &'a Launcher,
    pub folder: PathBuf,
    pub env: Vec<(&'static str, String)>,
    /// The members' `TF_VAR_` variables.
    pub variables: BTreeMap<String, String>,
    /// The files of the members' configs. A config without its failed expressions has fewer.
    pub config_files: Vec<PathBuf>,
    pub catalogue: Arc<Catalogue>,
    pub partners: Option<Partners>,
}

impl Session<'_> {
    pub(super) fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.folder.join(name);
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&path, content))
            .at(&path)
    }

    /// Removes all that the last call left, but for what `init` made.
    pub(super) fn tidy(&self) -> Result<()> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_name() != ".terraform")
            .map(|entry| entry.path())
            .try_for_each(|path| {
                if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) }
                    .at(&path)
            })
    }

    /// Writes each member's config, and returns their options for the first command and for the apply
    /// of a saved plan. Each member has its own files, so that an error that gives only a file and line
    /// still identifies its scenario.
    fn write_configs(&mut self, batch: &Batch<'_>) -> Result<[Vec<String>; 2]> {
        let (mut folders, mut options, mut at_apply) = (Vec::new(), Vec::new(), Vec::new());
        self.config_files
            .drain(..)
            .unique()
            .try_for_each(|path| fs::remove_file(&path).at(&path))?;
        for member in &batch.members {
            let (writer, evaluations) = (writer(member, self.launcher), &member.said.evaluations);
            let config =
                writer.config(&evaluation::outputs(member.step(), evaluations, |_, own| {
                    own.error.is_none()
                }));
            config.files.iter().try_for_each(|(path, text)| self.write(path, text))?;
            self.config_files.extend(config.files.keys().map(|path| self.folder.join(path)));
            options.extend(language::options(&writer, &config));
            at_apply.extend(config.flags_at_apply);
            folders.extend(config.folders);
            self.variables.extend(config.env);
        }
        self.write(".terraform/modules/modules.json", hcl::manifest(&folders))?;
        Ok([options, at_apply])
    }

    fn process<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Process {
        let env = self.env.iter().map(|(name, value)| (*name, value.as_str())).collect_vec();
        let process = self.launcher.process(&self.folder, &env).env(&self.variables);
        process.args(args).working_with(self.partners.clone())
    }

    pub(super) fn call<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Result<Output> {
        self.process(args).run(self.launcher.time_limit)
    }

    pub(super) fn run(&mut self, batch: &mut Batch<'_>) -> Result<Option<Failure>> {
        for member in &mut batch.members {
            member.said.evaluations = evaluation::pending(member.step());
        }
        let (Invocation { command, refresh, .. }, [options, at_apply]) =
            (batch.invocation, self.write_configs(batch)?);
        if command.edits_state() {
            let options = [&["-no-color".to_owned()], &options[..]].concat();
            let words = language::commands(command, true, &options, &[]).concat();
            return Ok(self.plain_failure(&self.call(words.iter().map(String::as_str))?));
        }
        let options = [&self.launcher.args[..], &options].concat();
        let commands = language::commands(command, refresh, &options, &at_apply);
        let Invocation { inspects, generates_config, .. } = batch.invocation;
        let generate =
            language::GENERATE_CONFIG.map(str::to_owned).into_iter().chain(options).collect_vec();
        let stages = itertools::chain!(
            inspects.then_some(Stage::Validate),
            generates_config.then_some(Stage::First(&generate)),
            commands.first().map(|words| Stage::First(words)),
            commands.get(1).map(|words| Stage::ApplySaved(words)),
            inspects.then_some(Stage::ShowState),
            (inspects && command.saves_plan()).then_some(Stage::ApplyAgain),
        );
        for stage in stages {
            let failure = match stage {
                Stage::Validate => self.validate(batch)?,
                Stage::First(words) => self.until_expressions_pass(batch, words)?,
                Stage::ApplySaved(words) => self.plan_or_apply(batch, words, false)?.0,
                Stage::ApplyAgain => self.apply_again(batch)?,
                Stage::ShowState => self.show_state(batch)?,
            };
            if failure.is_some() || batch.has_failures() {
                return Ok(failure);
            }
        }
        Ok(None)
    }

    /// Runs a step's first command, again and again without the expressions that fail.
    fn until_expressions_pass(
        &mut self,
        batch: &mut Batch<'_>,
        words: &[String],
    ) -> Result<Option<Failure>> {
        let members = batch.members.iter().filter(|_| batch.invocation.evaluates);
        let clouds = members.map(|member| member.cloud.lock().clone()).collect_vec();
        for _ in 0..MAX_PLANS {
            let (failure, has_failed_expressions) = self.plan_or_apply(batch, words, true)?;
            if !has_failed_expressions {
                return Ok(failure);
            }
            batch
                .members
                .iter()
                .zip(&clouds)
                .for_each(|(member, cloud)| member.cloud.lock().clone_from(cloud));
            self.write_configs(batch)?;
        }
        Ok(Some(Failure::new(
            FailureKind::Garbage,
            "each plan has errors in other expressions",
            "",
        )))
    }

    /// The failure, if any, of a command that has no JSON diagnostics.
    pub(super) fn plain_failure(&self, output: &Output) -> Option<Failure> {
        outcome::abnormal(output, self.launcher.time_limit).or_else(|| {
            let summary = output.stderr.lines().find_map(|line| line.strip_prefix("Error: "));
            (!output.succeeded()).then(|| {
                // Strip the local folder from paths, since reports are shared in public.
                let detail = output.stderr.replace(&format!("{}/", self.folder.display()), "");
                Failure::new(FailureKind::Error, summary.unwrap_or(&detail), &detail)
            })
        })
    }

    /// Also says whether expressions have failed, and nothing else has.
    fn plan_or_apply(
        &self,
        batch: &mut Batch<'_>,
        words: &[String],
        is_first: bool,
    ) -> Result<(Option<Failure>, bool)> {
        let Some((verb, rest)) = words.split_first() else { return Ok((None, false)) };
        let (plans, out) = (verb == "plan", format!("-out={PLAN_FILE}"));
        let mut args = vec![verb.as_str(), "-json", "-input=false"];
        args.extend(["-detailed-exitcode", &out].into_iter().filter(|_| plans));
        args.extend(
            (batch.has_real_provider()
                || (batch.has_slow_calls() && batch.tuning == Tuning::Fast && !plans))
                .then_some("-parallelism=256"),
        );
        args.extend(rest.iter().map(String::as_str).filter(|word| *word != out));
        let process = self.process(args).interrupted_by(batch.alarm());
        let output = process.killed_after(batch.hanging_writes()).run(self.launcher.time_limit)?;
        let stream = stream::read(&output.stdout, is_first, &self.catalogue, batch);
        let is_normal = outcome::abnormal(&output, self.launcher.time_limit).is_none();
        if is_normal
            && stream.has_failed_expressions
            && stream.stray.is_none()
            && !batch.has_failures()
        {
            return Ok((None, true));
        }
        Ok((self.conclude(batch, &output, stream, plans)?, false))
    }

    fn conclude(
        &self,
        batch: &mut Batch<'_>,
        output: &Output,
        stream: Stream,
        plans: bool,
    ) -> Result<Option<Failure>> {
        let has_changes = plans && output.ending == Ending::Exited(2);
        if let Some(failure) = outcome::abnormal(output, self.launcher.time_limit) {
            return Ok(Some(failure));
        }
        if output.was_interrupted && !output.succeeded() {
            batch.note_interrupt();
            return Ok(stream.stray.and_then(outcome::without_cancellations));
        }
        if stream.stray.is_some() || batch.has_failures() {
            if output.succeeded() || has_changes {
                return Ok(Some(Failure::new(
                    FailureKind::Garbage,
                    "an error, and an exit code that reports none",
                    "",
                )));
            }
            // During an apply, the engine finishes everything that does not depend on what failed.
            batch.spared = stream.has_written;
            return Ok(stream.stray);
        }
        if !(output.succeeded() || has_changes) || !stream.summed_up {
            return Ok(Some(Failure::new(
                FailureKind::Garbage,
                outcome::SILENCE,
                &output.complaint(),
            )));
        }
        if plans { self.show(batch, has_changes) } else { Ok(None) }
    }

    fn show(&self, batch: &mut Batch<'_>, has_changes: bool) -> Result<Option<Failure>> {
        // Even an empty plan is read: what is seen of a scenario must not depend on its pack.
        let output = self.call(["show", "-json", "-no-color", PLAN_FILE])?;
        if let Some(failure) = self.plain_failure(&output) {
            return Ok(batch.blame(failure, &output.stderr));
        }
        let totals = match plan::read(&output.stdout, &self.catalogue, batch) {
            Ok(totals) => totals,
            Err(why) => {
                return Ok(Some(Failure::new(FailureKind::Garbage, "unreadable plan", &why)));
            }
        };
        batch.note_ephemeral_values("the saved plan", &self.unzipped_plan().unwrap_or_default());
        if has_changes
            && !batch.has_real_provider()
            && (self.launcher.identity.layer == Layer::Native || batch.has_secrets())
        {
            let output = self.call(["show", "-no-color", PLAN_FILE])?;
            batch.note_printed(&output.stdout);
            if let Some(failure) = self.plain_failure(&output) {
                return Ok(Some(failure));
            }
            printed::read(&output.stdout, totals, &self.catalogue, batch);
        }
        // The resource that makes arguments unknown is a change too.
        let evaluates = batch.invocation.evaluates && has_changes;
        batch.members.iter_mut().for_each(|member| member.said.changes_outputs |= evaluates);
        batch.signal_changes(has_changes);
        Ok(None)
    }

    /// The plan and the states in the saved plan. `None` if that is encrypted.
    fn unzipped_plan(&self) -> Option<Vec<u8>> {
        let mut archive =
            zip::ZipArchive::new(fs::File::open(self.folder.join(PLAN_FILE)).ok()?).ok()?;
        let mut content = Vec::new();
        for name in ["tfplan", "tfstate", "tfstate-prev"] {
            archive.by_name(name).ok()?.read_to_end(&mut content).ok()?;
        }
        Some(content)
    }
}
