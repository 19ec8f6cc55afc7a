//! Runs the very commands that a report prints, to quote what the engine says to them.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::Finding;
use super::repro::{self, Commands, Reproduction};
use crate::engine::DEBUG_FILE;
use crate::engine::terraform::hcl;
use crate::error::Result;
use crate::oracle::{Symptom, Witness};
use crate::scenario::Scenario;
use crate::shell::command_line;
use crate::trace::FailureKind;
use crate::{credentials, files};

/// Of a longer output, so many lines are quoted of its start, and of its first error or its end.
const FIRST_LINES: usize = 45;
const LAST_LINES: usize = 25;
const MAX_LINE: usize = 600;

pub(crate) struct Ran {
    /// The engine's output, and then the calls that reached the cloud.
    pub printed: String,
    pub succeeded: bool,
}

/// Runs one engine command of a step (from 1) in a folder, beside the simulated provider.
pub(crate) type RunCommand<'a> = &'a dyn Fn(&Scenario, usize, &Path, &[String]) -> Result<Ran>;

/// The forms of the commands to try, the simplest first.
pub(super) fn forms(finding: &Finding) -> Vec<Commands> {
    if matches!(finding.violation.witness, Some(Witness::PlansOutput(..))) {
        return vec![Commands::WithJson];
    }
    let is_failure = finding.violation.code.is(Symptom::Failure) && !finding.subject.is_pulumi();
    [Commands::Plain].into_iter().chain(is_failure.then_some(Commands::WithJson)).collect()
}

/// The reproduction with the simplest commands that fail, if the finding is a failure.
pub(super) fn with_provider(finding: &Finding, run: RunCommand<'_>) -> Result<Reproduction> {
    let mut tried = Vec::new();
    let can_run = finding.binary.is_some() && !finding.violation.code.is_failure(FailureKind::Hang);
    for form in forms(finding).into_iter().filter(|_| can_run) {
        let mut reproduction = repro::with_provider(finding, form);
        if !take_steps(finding, &mut reproduction, run)? {
            return Ok(reproduction);
        }
        tried.push(reproduction);
    }
    // Output in which a race has not shown would only mislead.
    let first = tried.into_iter().next().filter(|_| !finding.violation.code.is(Symptom::Failure));
    Ok(first.unwrap_or_else(|| repro::with_provider(finding, Commands::Plain)))
}

/// Returns whether the commands of the violation's step succeed.
fn take_steps(
    finding: &Finding,
    reproduction: &mut Reproduction,
    run: RunCommand<'_>,
) -> Result<bool> {
    let (scratch, scenario) = (files::scratch()?, &finding.scenario);
    let (folder, mut succeeded, mut printed) = (scratch.path(), true, String::new());
    files::write(&folder.join(DEBUG_FILE), "")?;
    if !finding.subject.is_pulumi() {
        files::write(&folder.join("terraform.tf"), hcl::preamble(false, scenario.uses_fork()))?;
    }
    for (index, step) in reproduction.steps.iter().enumerate().take(finding.violation.step + 1) {
        for (path, text) in step.files.iter().flatten() {
            files::write(&folder.join(path), text)?;
        }
        (succeeded, printed) = (true, String::new());
        for command in &step.commands {
            let ran = run(scenario, index + 1, folder, command)?;
            let engine = &finding.subject.engine;
            printed += &format!("$ {engine} {}\n{}\n\n", command_line(command), ran.printed.trim());
            succeeded &= ran.succeeded;
        }
    }
    reproduction.keep(&printed, folder);
    Ok(succeeded)
}

impl Reproduction {
    /// Keeps what the violation's step has printed in `folder`, and the debug log that is there.
    pub(super) fn keep(&mut self, printed: &str, folder: &Path) {
        // Reports are shared in public, so they name no folder of the user's.
        static OWN_FOLDER: LazyLock<Regex> =
            LazyLock::new(|| crate::regex(r"/[\w./-]*/(pkg/mod|samestate-\w{6})/"));
        let home = dirs::home_dir().filter(|home| home.parent().is_some());
        let public = |text: &str| {
            let text = text.replace(&*folder.to_string_lossy(), ".");
            let text = OWN_FOLDER.replace_all(&text, "").into_owned();
            let shorten =
                |text: String, home: &PathBuf| text.replace(&format!("{}/", home.display()), "~/");
            credentials::hide(&home.iter().fold(text, shorten))
        };
        let printed = public(printed);
        // `show -json` prints a whole plan on one line.
        fn shortened(line: &str) -> &str {
            line.char_indices().nth(MAX_LINE).map_or(line, |(end, _)| &line[..end]).trim_end()
        }
        let mut lines: Vec<&str> = printed.trim().lines().map(shortened).collect();
        lines.dedup_by(|one, other| one.is_empty() && other.is_empty());
        if lines.len() > FIRST_LINES + LAST_LINES + 1 {
            let is_error = |line: &&str| line.starts_with("Error: ") || line.starts_with("panic: ");
            let error = lines.iter().position(is_error).filter(|at| *at >= FIRST_LINES);
            let last = error.unwrap_or(usize::MAX).min(lines.len() - LAST_LINES);
            let end = last + LAST_LINES;
            lines.splice(end.., (end < lines.len()).then_some("[...]"));
            lines.splice(FIRST_LINES..last, ["[...]"]);
        }
        self.printed = lines.join("\n");
        let log = std::fs::read(folder.join(DEBUG_FILE)).unwrap_or_default();
        self.debug_log = public(&String::from_utf8_lossy(&log));
    }
}
