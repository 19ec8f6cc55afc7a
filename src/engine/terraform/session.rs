//! One step's engine calls.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use super::language::{self, PLAN_FILE};
use super::{hcl, plan, stream};
use crate::engine::launcher::Launcher;
use crate::engine::{Batch, Tuning, outcome};
use crate::error::{Context, Result};
use crate::plugin::{Catalogue, type_name};
use crate::process::{Ending, Output, Partners, Process};
use crate::trace::{Failure, FailureKind};

pub(super) struct Session<'a> {
    pub launcher: &'a Launcher,
    pub folder: PathBuf,
    pub env: Vec<(&'static str, String)>,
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

    /// Writes each member's config, and returns their command-line options. Each member has its own
    /// files, so that an error that gives only a file and line still identifies its scenario.
    pub(super) fn write_configs(&self, batch: &Batch<'_>) -> Result<Vec<String>> {
        let (mut folders, mut options) = (Vec::new(), Vec::new());
        for member in &batch.members {
            let writer = hcl::Writer {
                scenario: member.scenario,
                index: member.index,
                schemas: &member.schemas,
                prefix: Some(&member.prefix),
                dialect: language::dialect(&self.launcher.identity),
            };
            for (folder, text) in writer.files() {
                self.write(Path::new(&folder).join(type_name(&member.prefix, "main.tf")), text)?;
                folders.push(folder);
            }
            options.extend(language::options(&writer));
        }
        self.write(".terraform/modules/modules.json", hcl::manifest(&folders)).map(|()| options)
    }

    fn process<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Process {
        let env = self.env.iter().map(|(name, value)| (*name, value.as_str())).collect_vec();
        self.launcher.process(&self.folder, &env).args(args).working_with(self.partners.clone())
    }

    pub(super) fn call<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Result<Output> {
        self.process(args).run(self.launcher.time_limit)
    }

    pub(super) fn run(&self, batch: &mut Batch<'_>, options: &[String]) -> Result<Option<Failure>> {
        let command = batch.invocation.command;
        if command.edits_state() {
            let options = [&["-no-color".to_owned()], options].concat();
            let words = language::commands(command, true, &options).concat();
            return Ok(self.plain_failure(&self.call(words.iter().map(String::as_str))?));
        }
        let options = [&self.launcher.args, options].concat();
        for (position, words) in
            language::commands(command, batch.invocation.refresh, &options).iter().enumerate()
        {
            let failure = self.plan_or_apply(batch, words, position == 0)?;
            if failure.is_some() || batch.has_failures() {
                return Ok(failure);
            }
        }
        Ok(None)
    }

    /// The failure, if any, of a command that has no JSON diagnostics.
    fn plain_failure(&self, output: &Output) -> Option<Failure> {
        outcome::abnormal(output, self.launcher.time_limit).or_else(|| {
            let summary = output.stderr.lines().find_map(|line| line.strip_prefix("Error: "));
            (!output.succeeded()).then(|| {
                // Strip the local folder from paths, since reports are shared in public.
                let detail = output.stderr.replace(&format!("{}/", self.folder.display()), "");
                Failure::new(FailureKind::Error, summary.unwrap_or(&detail), &detail)
            })
        })
    }

    fn plan_or_apply(
        &self,
        batch: &mut Batch<'_>,
        words: &[String],
        is_first: bool,
    ) -> Result<Option<Failure>> {
        let Some((verb, rest)) = words.split_first() else { return Ok(None) };
        let (plans, out) = (verb == "plan", format!("-out={PLAN_FILE}"));
        let mut args = vec![verb.as_str(), "-json", "-input=false"];
        args.extend(["-detailed-exitcode", &out].into_iter().filter(|_| plans));
        args.extend(
            (batch.has_slow_calls() && batch.tuning == Tuning::Fast && !plans)
                .then_some("-parallelism=256"),
        );
        args.extend(rest.iter().map(String::as_str).filter(|word| *word != out));
        let output =
            self.process(args).interrupted_by(batch.alarm()).run(self.launcher.time_limit)?;
        let stream = stream::read(&output.stdout, is_first, &self.catalogue, batch);
        let has_changes = plans && output.ending == Ending::Exited(2);
        if let Some(failure) = outcome::abnormal(&output, self.launcher.time_limit) {
            return Ok(Some(failure));
        }
        if output.was_interrupted && !output.succeeded() {
            batch.note_interrupt();
            return Ok(stream.stray.and_then(outcome::without_cancellations));
        }
        if stream.stray.is_some() || batch.has_failures() {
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
        if let Err(why) = plan::read(&output.stdout, &self.catalogue, batch) {
            return Ok(Some(Failure::new(FailureKind::Garbage, "unreadable plan", &why)));
        }
        if has_changes && batch.has_secrets() {
            let output = self.call(["show", "-no-color", PLAN_FILE])?;
            batch.note_printed(&output.stdout);
            if let Some(failure) = outcome::abnormal(&output, self.launcher.time_limit) {
                return Ok(Some(failure));
            }
        }
        batch.signal_changes(has_changes);
        Ok(None)
    }
}
