//! A reproduction on `terraform_data`, which needs nothing but the engine.

use std::fmt::Write;
use std::time::Duration;

use super::repro::{self, Reproduction, quote};
use super::{Finding, SCRIPT_FILE};
use crate::cloud::Operation;
use crate::engine::{Family, Layer, Spec};
use crate::error::Result;
use crate::files;
use crate::oracle::Witness;
use crate::process::{Ending, Process};
use crate::scenario::{Attribute, Fields, ID, Path, Reference, Scenario, Schema, Type, Value};
use crate::trace::Action;

const KIND: &str = "terraform_data";

/// The script, if the bug survives translation. Only running it can tell.
pub(super) fn find(finding: &Finding) -> Result<Option<Reproduction>> {
    let is_terraform = matches!(
        finding.subject.recipe().engine,
        Spec::Release(Family::Terraform | Family::Tofu, _)
    );
    let eligible = is_terraform && finding.subject.layer == Layer::Native;
    let (Some(binary), Some(witness), true) =
        (&finding.binary, &finding.violation.witness, eligible)
    else {
        return Ok(None);
    };
    let Some(reproduction) =
        translate(&finding.scenario, witness).map(|scenario| script(finding, &scenario, witness))
    else {
        return Ok(None);
    };
    let scratch = files::scratch()?;
    files::write(&scratch.path().join(SCRIPT_FILE), &reproduction.script)?;
    for _ in 0..if finding.reproduces.is_certain() { 1 } else { 5 } {
        let run = Process::isolated("sh", scratch.path()).args([SCRIPT_FILE]).args([binary]);
        if run.run(Duration::from_secs(120))?.ending == Ending::Exited(1) {
            return Ok(Some(reproduction));
        }
    }
    Ok(None)
}

/// Force-new attributes go in `triggers_replace` and the rest in `input`.
///
/// An unexpected plan is evidence only if the translation should plan the same as the original,
/// so for that witness, anything that `terraform_data` has no like of rules it out.
fn translate(scenario: &Scenario, witness: &Witness) -> Option<Scenario> {
    let mut attributes = scenario.all_schemas().flat_map(|(_, schema)| schema.all_attributes());
    let is_exact = attributes
        .all(|(_, a)| a.kind == Type::String && !a.is_filled_in() && !a.sensitive)
        && scenario
            .resources()
            .all(|resource| resource.values.entries().all(|(_, value)| !value.is_null()))
        && scenario.resources().all(|resource| resource.ignore_changes.is_empty());
    let needs_cloud =
        scenario.steps.iter().any(|step| !step.drift.is_empty() || !step.schemas.is_empty());
    if needs_cloud || (matches!(witness, Witness::Plans(_)) && !is_exact) {
        return None;
    }
    let argument = |kind: &str, name: &str| {
        let attribute = scenario.schemas.get(kind).and_then(|schema| schema.attributes.get(name));
        let forces =
            attribute.is_some_and(|a| a.force_new || a.kind.holds(&|inner| inner.force_new));
        if forces { "triggers_replace" } else { "input" }
    };
    let mut translated = scenario.clone();
    for resource in translated.resources_mut() {
        let kind = std::mem::replace(&mut resource.kind, KIND.to_owned());
        let values = resource.values.replace(&mut |part| match part {
            Value::Reference(to) if to.attribute != ID => {
                let holder =
                    argument(scenario.kind_of(&to.resource).unwrap_or_default(), &to.attribute);
                Some(Value::Reference(Reference {
                    attribute: format!("{holder}.{}", to.attribute),
                    ..to.clone()
                }))
            }
            _ => None,
        });
        let held_by = |holder| {
            Value::map(
                values
                    .entries()
                    .filter(|(name, _)| argument(&kind, name) == holder)
                    .map(|(k, v)| (k, v.clone())),
            )
        };
        let holders = ["input", "triggers_replace"].map(|holder| (holder, held_by(holder)));
        resource.values = Value::map(holders.into_iter().filter(|(_, held)| !held.is_zero()));
        let moved = |path: &Path| {
            path.root().map_or_else(Path::default, |name| {
                Path::attribute(argument(&kind, name)).concat(path)
            })
        };
        resource.ignore_changes = resource.ignore_changes.iter().map(moved).collect();
    }
    let attributes: Fields =
        ["input", "triggers_replace"].map(|name| (name.to_owned(), Attribute::default())).into();
    translated.schemas = [(KIND.to_owned(), Schema { attributes, ..Schema::default() })].into();
    Some(translated)
}

fn script(finding: &Finding, scenario: &Scenario, witness: &Witness) -> Reproduction {
    let steps = repro::terraform_steps(scenario, None, &finding.subject);
    let mut script = repro::prologue(finding, "Needs only the engine, at 1.4 or later.");
    script += "engine=$(locate \"$1\") || exit 125\n";
    script += repro::ENTER_SCRATCH;
    script += "export CHECKPOINT_DISABLE=1 TF_INPUT=0 TF_CLI_ARGS=-no-color\n";
    script.extend(
        finding
            .subject
            .env
            .iter()
            .map(|(name, value)| format!("export {}\n", quote(&format!("{name}={value}")))),
    );
    script += r#"run() {
  printf '\n$ %s %s\n' "${engine##*/}" "$*"
  "$engine" "$@" >out 2>&1
  status=$?
  cat out
  return "$status"
}
"#;
    script += &repro::body(&steps, |index, command, is_last| match (is_last, witness) {
        (true, Witness::Prints(_)) => format!("run {command}; cat out >>last"),
        (true, _) => format!("run {command} || give_up 'step {}'\ncat out >>last", index + 1),
        (false, _) => format!("run {command} || give_up 'step {}'", index + 1),
    });
    let (bug, fine) = repro::verdicts(finding);
    let _ = write!(
        script,
        "\necho\nif {}; then\n  {bug}\n  exit 1\nfi\n{fine}\n",
        test(&finding.violation.resource, witness)
    );
    Reproduction { script, steps, needs_provider: false }
}

/// A shell condition on `last`, the output of the last step.
fn test(name: &str, witness: &Witness) -> String {
    let plans = |action: Action| {
        let verb = match action {
            Action::Create => "will be created",
            Action::Update => "will be updated",
            Action::Replace => "(must|will) be replaced",
            Action::Delete => "will be destroyed",
            _ => return format!("! grep -qE '# {KIND}\\.{name} (must|will) ' last"),
        };
        format!("grep -qE '# {KIND}\\.{name} {verb}' last")
    };
    let starts = |name: &str, operation: Operation| {
        let verb = match operation {
            Operation::Create => "Creating",
            Operation::Update => "Modifying",
            _ => "Destroying",
        };
        format!("'^{KIND}\\.{name}( \\(.*\\))?: {verb}'")
    };
    match witness {
        Witness::Prints(text) => format!("grep -qF -- {} last", quote(text)),
        Witness::Plans(action) => plans(*action),
        Witness::Skips(action, operation) => {
            format!("{} &&\n  ! grep -qE {} last", plans(*action), starts(name, *operation))
        }
        Witness::Precedes([(first, early), (second, late)]) => {
            let from_first = format!("/{}/,$p", starts(first, *early).trim_matches('\''));
            format!("sed -nE '{from_first}' last | grep -qE {}", starts(second, *late))
        }
    }
}
