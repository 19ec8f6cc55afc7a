//! `repro.sh`: a finding's steps as plain config and engine commands.

use std::fmt::Write;

use itertools::Itertools;

use super::{Finding, RECORD_FILE, Regression, SCENARIO_FILE, story};
use crate::engine::Identity;
use crate::engine::pulumi::{language as pulumi, yaml};
use crate::engine::terraform::hcl::{self, Files};
use crate::engine::terraform::{evaluation, language as terraform};
use crate::markdown::fenced;
use crate::oracle::Symptom;
use crate::plugin::pulumi::Names;
use crate::plugin::type_name;
use crate::scenario::{Layout, Scenario, Schema, Step};
use crate::shell::{command_line, quote};
use crate::trace::{Evaluation, Observation};

/// A script, and the steps that it takes, for a person to read.
#[derive(Default)]
pub(super) struct Reproduction {
    pub script: String,
    pub steps: Vec<Transcript>,
    /// What the script needs, in words.
    pub needs: &'static str,
    /// The prefix of its configs' resource types, as for [`hcl::Writer`].
    pub prefix: Option<&'static str>,
    /// What a reader needs to know before the steps, in Markdown.
    pub preface: String,
    /// The scenario of its configs, if that is not the finding's.
    pub translation: Option<Scenario>,
    /// What the commands of the violation's step print. Empty if they have not been run.
    pub printed: String,
    pub debug_log: String,
}

/// How the commands of the violation's step are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Commands {
    /// As a person types them.
    Plain,
    /// With the saved plan and the JSON that a search asks for, where some failures are.
    WithJson,
}

impl Commands {
    pub(super) fn rewrite(self, finding: &Finding, steps: &mut [Transcript]) {
        let Some(step) = steps.get_mut(finding.violation.step) else { return };
        let is_failure = finding.violation.code.is(Symptom::Failure);
        let out = format!("-out={}", terraform::PLAN_FILE);
        let words = |text: &str| text.split(' ').map(str::to_owned).collect_vec();
        for mut command in std::mem::take(&mut step.commands) {
            let [plans, applies] = ["plan", "apply"].map(|verb| command[0] == verb);
            let mut shows = Vec::new();
            if plans && finding.violation.code.is(Symptom::WrongExitCode) {
                command.insert(1, "-detailed-exitcode".to_owned());
            } else if plans && self == Self::WithJson {
                command.extend((!command.contains(&out)).then(|| out.clone()));
                shows.extend(
                    ["show -json", "show"]
                        .map(|show| words(&format!("{show} {}", terraform::PLAN_FILE))),
                );
            } else if (applies || command[0] == "destroy") && self == Self::WithJson && is_failure {
                command.insert(1, "-json".to_owned());
            }
            step.commands.extend([command].into_iter().chain(shows));
        }
    }
}

/// One step in an engine's own terms.
pub(super) struct Transcript {
    /// What happens before the command, in words.
    pub events: Vec<String>,
    pub language: &'static str,
    /// By path. None if they are the same as in the step before.
    pub files: Option<Files>,
    /// Whether the step failed in the finding's trace, so that the script must tolerate a failure.
    pub may_fail: bool,
    pub commands: Vec<Vec<String>>,
}

/// The subject's flags other than `--engine`. A private variable, whose value is never stored, is
/// passed on only if it is set when the script runs.
pub(super) fn subject_flags(finding: &Finding) -> String {
    let private = shell_names(finding).map(|name| format!(" ${{{name}+--env}} ${{{name}+{name}}}"));
    command_line(&finding.recipe.public_flags()[2..]) + &private.collect::<String>()
}

/// The names of the subject's private variables that are valid shell identifiers.
pub(super) fn shell_names(finding: &Finding) -> impl Iterator<Item = &str> {
    let is_name = |name: &&str| {
        !name.starts_with(|first: char| first.is_ascii_digit())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
    };
    finding.recipe.private_names().into_iter().filter(is_name)
}

/// `prefix` is as for [`hcl::Writer`].
pub(super) fn terraform_steps(
    finding: &Finding,
    scenario: &Scenario,
    prefix: Option<&str>,
    subject: &Identity,
) -> Vec<Transcript> {
    let mut modules = Vec::new();
    transcribe(finding, if scenario.json_syntax { "json" } else { "hcl" }, |index| {
        let (step, schemas) = (&scenario.steps[index], &scenario.schemas_at(index));
        let writer =
            hcl::Writer { scenario, index, schemas, prefix, dialect: terraform::dialect(subject) };
        let is_wanted = |name: &str, own: &Evaluation| match &finding.violation.outputs[..] {
            [] => own.error.is_none(),
            outputs => outputs.iter().any(|output| output == name),
        };
        let evaluations = finding.trace.get(index).map(|record| &record.said.evaluations);
        let forms = evaluations.map(|all| evaluation::outputs(step, all, is_wanted));
        let config = writer.config(&forms.unwrap_or_default());
        let args = subject.args_at(step).into_iter().filter(|_| !step.command.edits_state());
        let options = args.chain(terraform::options(&writer, &config)).collect_vec();
        let words = |words: &[&str]| words.iter().map(ToString::to_string).collect_vec();
        let has_new_module = config.folders.iter().any(|folder| !modules.contains(folder));
        let commands = itertools::chain!(
            has_new_module.then(|| words(&["get"])),
            step.inspects.then(|| words(&["validate"])),
            step.generates_config()
                .then(|| [words(&terraform::GENERATE_CONFIG), options.clone()].concat()),
            terraform::commands(step.command, step.refresh, &options, &config.flags_at_apply),
            (step.inspects && step.mistake.is_none())
                .then(|| [words(&["show"]), words(&["show", "-json"])])
                .into_iter()
                .flatten(),
            (finding.trace.get(index).is_some_and(|record| record.said.accepts_stale_plan))
                .then(|| words(&["apply", terraform::PLAN_FILE])),
        );
        let commands = commands.collect();
        modules = config.folders;
        let variables =
            config.env.iter().map(|(name, value)| format!("the environment has {name}={value:?}"));
        (config.files, commands, variables.collect())
    })
}

/// The steps under Pulumi. `program.yaml` is only for the reader: samestate itself serves the
/// equivalent program to the engine.
fn pulumi_steps(finding: &Finding) -> Vec<Transcript> {
    let (scenario, nothing) = (&finding.scenario, Observation::default());
    transcribe(finding, "yaml", |index| {
        let step = &scenario.steps[index];
        let earlier = index.checked_sub(1).and_then(|at| finding.trace.get(at));
        let said = earlier.map_or(&nothing, |record| &record.said);
        let layout = &Layout::of(step, false);
        let names = Names { scenario, index, layout, prefix: "", held: &said.urns };
        let commands = match step.command.edits_state() {
            true => pulumi::state_commands(names, &said.state),
            false => pulumi::commands(
                step,
                &finding.subject.args_at(step),
                &pulumi::options(names, &said.state),
            ),
        };
        ([("program.yaml".to_owned(), yaml::program(names))].into(), commands, yaml::remarks(names))
    })
}

/// `render` gives a step's files, its commands, and what else a reader has to know of it.
fn transcribe(
    finding: &Finding,
    language: &'static str,
    mut render: impl FnMut(usize) -> (Files, Vec<Vec<String>>, Vec<String>),
) -> Vec<Transcript> {
    let mut last = None;
    let transcript = |(index, step): (usize, &Step)| {
        let (files, mut commands, remarks) = render(index);
        commands.retain(|_| !step.is_idle());
        let files = (last.replace(files.clone()).as_ref() != Some(&files)).then_some(files);
        let may_fail = finding.trace.get(index).is_some_and(|record| {
            record.said.failure.is_some()
                || record.said.evaluations.values().any(|own| own.error.is_some())
        });
        Transcript {
            events: [story::events(&finding.scenario, index), remarks].concat(),
            language,
            files,
            may_fail,
            commands,
        }
    };
    finding.scenario.steps.iter().enumerate().map(transcript).collect()
}

/// The start of a script: its header, its helper functions, and retries for a flaky finding.
pub(super) fn prologue(finding: &Finding, needs: &str) -> String {
    let comment = |text: &str| text.replace(char::is_control, " ");
    let retries = match finding.reproduces {
        rate if rate.is_certain() => String::new(),
        rate => format!(
            "# It shows in {rate}, so it gets several tries.\nif [ -z \"${{REPRO_TRY:-}}\" ]; then\n  \
             for try in $(seq {}); do REPRO_TRY=$try sh \"$0\" \"$1\" || exit; done\n  exit 0\nfi\n",
            rate.attempts()
        ),
    };
    format!(
        r#"#!/bin/sh
# {summary}
# Found on {subject}. {needs}
# Usage: repro.sh ENGINE. DEBUG_LOG may give the full path of a debug log to write.
# Exits 1 if the bug shows, 0 if it does not, and 125 if the set-up fails.
set -u
give_up() {{ printf 'set-up failed: %s\n' "$1" >&2; exit 125; }}
locate() {{
  found=$(command -v "$1") || give_up "there is no executable $1"
  case $found in /*) printf '%s' "$found" ;; *) printf '%s' "$PWD/$found" ;; esac
}}
[ $# -eq 1 ] || give_up 'usage: repro.sh ENGINE'
{retries}"#,
        summary = comment(&finding.summary()),
        subject = comment(&finding.subject.to_string()),
    )
}

/// Sets `engine` to a binary, given its path, its name or its release.
pub(super) const FIND_ENGINE: &str = r#"case $1 in
  */*) ;;
  *@*) set -- "$("${SAMESTATE:-samestate}" engines "$1" || echo "$1")" ;;
esac
engine=$(locate "$1") || exit 125
"#;

pub(super) const ENTER_SCRATCH: &str = r#"work=$(mktemp -d) || give_up 'no temporary folder'
trap 'rm -rf "$work"' EXIT
trap 'exit 125' INT TERM
cd "$work" || give_up 'no temporary folder'
[ -z "${DEBUG_LOG:-}" ] || { : >"$DEBUG_LOG" && ln -s "$DEBUG_LOG" debug.log; }
"#;

/// Shell lines that write a file with a here-document. No line of `content` can be the delimiter,
/// since strings in configs and JSON are escaped.
pub(super) fn write_file(name: &str, content: &str) -> String {
    let folder =
        name.rsplit_once('/').map(|(folder, _)| format!("mkdir -p {folder}\n")).unwrap_or_default();
    format!("{folder}cat >{name} <<'END_OF_FILE'\n{content}END_OF_FILE\n")
}

/// The script's lines for the steps. `run` renders one command, given the step's index, the command
/// line, and whether the command may fail.
pub(super) fn body(steps: &[Transcript], run: impl Fn(usize, &str, bool) -> String) -> String {
    let mut script = String::new();
    for (index, step) in steps.iter().enumerate() {
        let _ = writeln!(script, "\n# Step {}", index + 1);
        script.extend(step.events.iter().map(|event| format!("# First, {event}.\n")));
        script.extend(step.files.iter().flatten().map(|(path, text)| write_file(path, text)));
        let may_fail = step.may_fail || index + 1 == steps.len();
        script.extend(
            step.commands.iter().map(|command| run(index, &command_line(command), may_fail) + "\n"),
        );
    }
    script
}

pub(super) fn verdicts(finding: &Finding) -> (String, String) {
    let violation = &finding.violation;
    let say = |text: String| format!("printf '%s\\n' {}", quote(&text));
    (
        say(format!("BUG: {} ({}).", violation.symptom, violation.place())),
        say("OK: the bug did not show.".into()),
    )
}

/// Sets `samestate` to its binary, and `engine` to what `--engine` takes.
pub(super) const FIND_SAMESTATE: &str = r#"samestate=$(locate "${SAMESTATE:-samestate}") || exit 125
case $1 in builtin | *@*) engine=$1 ;; *) engine=$(locate "$1") || exit 125 ;; esac
"#;

/// The end of a script that gets its verdict from `samestate replay`, called with `args`.
pub(super) fn replay_verdict(finding: &Finding, args: &str) -> String {
    let ((bug, fine), oracle) = (verdicts(finding), finding.violation.oracle);
    format!(
        "\"$samestate\" replay --bisect --oracle {oracle} {args}\n\
         case $? in\n  0) {fine} ;;\n  1) {bug}; exit 1 ;;\n  *) give_up 'the replay was inconclusive' ;;\nesac\n"
    )
}

/// A script that runs each command against the simulated provider, and then calls
/// `samestate replay` for the oracle's verdict.
pub(super) fn with_provider(finding: &Finding, commands: Commands) -> Reproduction {
    let (scenario, subject) = (&finding.scenario, &finding.subject);
    let steps = if subject.is_pulumi() {
        pulumi_steps(finding)
    } else {
        let mut steps = terraform_steps(finding, scenario, Some(""), subject);
        commands.rewrite(finding, &mut steps);
        steps
    };
    let flags = subject_flags(finding);
    let mut script =
        prologue(finding, "Needs samestate, on PATH or in $SAMESTATE, as the provider.");
    script += FIND_SAMESTATE;
    let peer = finding.peer_build().map_or("", |path| {
        let _ = writeln!(
            script,
            "# The build to compare with.\n[ -n \"${{PEER:-}}\" ] || PEER={}\n\
             peer=$(locate \"$PEER\") || exit 125",
            quote(&path)
        );
        "--engine \"$peer\" "
    });
    script += ENTER_SCRATCH;
    let _ = writeln!(script, "set -- --engine \"$engine\" {flags}");
    script += &write_file(SCENARIO_FILE, &finding.scenario.to_json());
    if finding.binary.is_some() {
        script.extend(
            (!subject.is_pulumi())
                .then(|| write_file("terraform.tf", &hcl::preamble(false, scenario.uses_fork()))),
        );
        script += &body(&steps, |index, command, may_fail| {
            let fallback =
                if may_fail { String::new() } else { format!(" || give_up 'step {}'", index + 1) };
            format!(
                "\"$samestate\" provide \"$@\" --step {} {SCENARIO_FILE} -- {command}{fallback}",
                index + 1
            )
        });
    }
    // The record tells `replay` which failure to look for, which peer to compare with and how many
    // attempts to make.
    script += &write_file(RECORD_FILE, &Regression::of(finding).to_json());
    script += "\n# The verdict takes the cloud's ledger, so the oracle gives it.\n";
    script += &replay_verdict(finding, &format!(r#"{peer}"$@" --out out {SCENARIO_FILE}"#));
    let mut preface = "The provider `sim` is a test provider whose API, \"the cloud\", is simulated in memory. \
         Output lines that start with `cloud:` are the calls that reach it. Every resource has a `label`, \
         and a computed `id`: `a@1` is the first object made with the label `a`, and `a@0` one that was \
         there before.\n\n"
        .to_owned();
    if scenario.schemas.values().any(|schema| *schema != Schema::default()) {
        let types =
            story::schemas(&scenario.schemas).iter().map(|line| type_name("", line)).join("\n");
        let _ = write!(
            preface,
            "Its other attributes are optional, unless it says otherwise:\n\n{}",
            fenced("text", &types)
        );
    }
    let needs =
        "samestate, the test tool that found it, to serve the provider and judge the result";
    Reproduction { script, steps, needs, prefix: Some(""), preface, ..Reproduction::default() }
}
