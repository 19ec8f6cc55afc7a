//! A reproduction on `terraform_data`, which needs nothing but the engine.

use crate::scenario::{
    Attribute, Exclusion, Fields, ID, OBJECTS, Path, Reference, Resource, Scenario, Schema, Type,
    Value,
};
use std::fmt::Write;
use std::time::Duration;

use itertools::Itertools;

use super::repro::{self, Commands, Reproduction};
use super::{Finding, SCRIPT_FILE, transcript};
use crate::cloud::Operation;
use crate::engine::terraform::hcl::Writer;
use crate::engine::terraform::language;
use crate::engine::{DEBUG_FILE, Family, Layer, Spec};
use crate::error::Result;
use crate::files;
use crate::oracle::Witness;
use crate::process::{Ending, Process};
use crate::shell::quote;
use crate::trace::Action;

pub(super) const KIND: &str = "terraform_data";

/// Translates the finding to `terraform_data`, runs the script, and returns it if the bug still
/// shows.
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
    let Some(scenario) = translate(&finding.scenario, witness) else { return Ok(None) };
    for commands in transcript::forms(finding) {
        let mut reproduction = script(finding, &scenario, witness, commands);
        if shows_bug(finding, binary, &mut reproduction)? {
            return Ok(Some(Reproduction { translation: Some(scenario), ..reproduction }));
        }
    }
    Ok(None)
}

fn shows_bug(
    finding: &Finding,
    binary: &std::path::Path,
    reproduction: &mut Reproduction,
) -> Result<bool> {
    let (scratch, private) = (files::scratch()?, finding.recipe.private_names());
    let mut env = finding.recipe.variables()?;
    env.retain(|name, _| private.contains(name.as_str()));
    files::write(&scratch.path().join(SCRIPT_FILE), &reproduction.script)?;
    // The script checks one instance, but a race may hit a different instance each time, so a
    // finding with an instance key must reproduce five times.
    let runs =
        if crate::scenario::address::key(&finding.violation.resource).is_some() { 5 } else { 1 };
    for _ in 0..runs {
        let run =
            Process::isolated("sh", scratch.path()).env(&env).args([SCRIPT_FILE]).args([binary]);
        let run = run.env([("DEBUG_LOG", scratch.path().join(DEBUG_FILE))]);
        let output = run.run(Duration::from_secs(120))?;
        if output.ending != Ending::Exited(1) {
            return Ok(false);
        }
        // The script prints each command before its output, and its verdict last.
        let earlier = &reproduction.steps[..finding.violation.step];
        let earlier: usize = earlier.iter().map(|step| step.commands.len()).sum();
        let all = output.stdout.rsplit_once("\nBUG: ").map_or("", |(all, _)| all);
        let own = all.split("\n$ ").skip(earlier + 1).map(|text| format!("$ {text}\n"));
        reproduction.keep(&own.collect::<String>(), scratch.path());
    }
    Ok(true)
}

/// Force-new attributes go in `triggers_replace` and the rest in `input`.
///
/// An unexpected plan is evidence only if the translation should plan the same as the original. So
/// for `Witness::Plans`, anything with no equivalent in `terraform_data`, such as a computed
/// attribute, rules out translation.
fn translate(scenario: &Scenario, witness: &Witness) -> Option<Scenario> {
    let mut attributes = scenario.all_schemas().flat_map(|(_, schema)| schema.all_attributes());
    let is_exact = attributes
        .all(|(_, a)| a.kind == Type::String && !a.is_filled_in() && !a.sensitive)
        && scenario
            .resources()
            .all(|resource| resource.values.entries().all(|(_, value)| !value.is_null()))
        && scenario.resources().all(|resource| resource.ignore_changes.is_empty());
    if scenario.features().iter().any(|one| one.is_excluded_from(Exclusion::TerraformData))
        || (matches!(witness, Witness::Plans(_)) && !is_exact)
        || *witness == Witness::Refreshes
    {
        return None;
    }
    let argument = |block: &str, name: &str| holder_of(scenario, block, name);
    let follow = |to: &Reference| match to.attribute.as_str() {
        ID | OBJECTS => to.clone(),
        name => Reference {
            attribute: format!("{}.{name}", argument(&to.resource, name)),
            ..to.clone()
        },
    };
    let in_value = |value: &Value| {
        value.replace(&mut |part| {
            if let Value::Reference(to) = part { Some(Value::Reference(follow(to))) } else { None }
        })
    };
    let mut translated = scenario.clone();
    translated
        .steps
        .iter_mut()
        .flat_map(|step| step.outputs.values_mut().chain(step.expressions.values_mut()))
        .for_each(|output| *output = in_value(output));
    for resource in translated.resources_mut().filter(|resource| resource.is_managed()) {
        let values = in_value(&resource.values);
        let own = |name: &str| argument(&resource.name, name);
        let held_by = |holder| {
            Value::map(
                values
                    .entries()
                    .filter(|(name, _)| own(name) == holder)
                    .map(|(k, v)| (k, v.clone())),
            )
        };
        let holders = ["input", "triggers_replace"].map(|holder| (holder, held_by(holder)));
        let moved = |path: &Path| {
            path.root().map_or_else(Path::default, |name| Path::attribute(own(name)).concat(path))
        };
        *resource = Resource {
            kind: KIND.to_owned(),
            values: Value::map(holders.into_iter().filter(|(_, held)| !held.is_zero())),
            ignore_changes: resource.ignore_changes.iter().map(moved).collect(),
            precondition: in_value(&resource.precondition),
            replace_triggered_by: resource.replace_triggered_by.iter().map(follow).collect(),
            ..resource.clone()
        };
    }
    let attributes: Fields = ["input", "triggers_replace"]
        .map(|name| (name.to_owned(), Attribute::of(Type::Dynamic)))
        .into();
    translated.schemas = [(KIND.to_owned(), Schema { attributes, ..Schema::default() })].into();
    Some(translated)
}

/// Script lines that set the engine's variables, define `run` (which saves a command's output in
/// `out`), and check that the engine works at all. Without the check, a broken build would look
/// free of the bug.
pub(super) fn prelude(finding: &Finding) -> String {
    let mut script = String::new();
    // A provider's script may need the user's mirrors, and their tokens.
    let needed = ["TF_CLI_CONFIG_FILE", "TF_PLUGIN_CACHE_DIR", "TF_TOKEN_*"].into_iter();
    let needed = needed.chain(repro::shell_names(finding).filter(|name| name.starts_with("TF_")));
    let _ = write!(
        script,
        r#"# Your own settings for the engine could change the verdict.
for name in $(env | sed -n 's/^\(TF_[A-Za-z0-9_]*\)=.*/\1/p'); do
  case $name in {}) ;; *) unset "$name" ;; esac
done
"#,
        needed
            .filter(|name| *name == "TF_TOKEN_*" || !name.starts_with("TF_TOKEN_"))
            .unique()
            .join(" | ")
    );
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
mkdir check && echo 'output "a" { value = 1 }' >check/main.tf
(cd check && "$engine" apply -auto-approve && [ -s terraform.tfstate ]) >out 2>&1 ||
  { cat out; give_up 'the engine cannot apply a trivial config'; }
[ ! -e debug.log ] || export TF_LOG=trace TF_LOG_PATH="$PWD/debug.log"
"#;
    script
}

fn script(
    finding: &Finding,
    scenario: &Scenario,
    witness: &Witness,
    commands: Commands,
) -> Reproduction {
    let mut steps = repro::terraform_steps(finding, scenario, None, &finding.subject);
    commands.rewrite(finding, &mut steps);
    let mut script = repro::prologue(finding, "Needs only the engine, at 1.4 or later.");
    script += repro::FIND_ENGINE;
    script += repro::ENTER_SCRATCH;
    script += &prelude(finding);
    script += &repro::body(&steps, |index, command, may_fail| {
        match (index + 1 == steps.len(), witness) {
            (true, Witness::Prints(_) | Witness::Succeeds | Witness::ValidateMisses) => {
                format!("run {command}; cat out >>last")
            }
            (true, Witness::ExitsWithChanges) => {
                format!("run {command}; echo \"Exit code: $?\" | tee -a last; cat out >>last")
            }
            (true, _) => format!("run {command} || give_up 'step {}'\ncat out >>last", index + 1),
            (false, _) if may_fail => format!("run {command}"),
            (false, _) => format!("run {command} || give_up 'step {}'", index + 1),
        }
    });
    let writer = writer(finding, scenario);
    script += &verdict(
        finding,
        &test(&|name| writer.address(name), &finding.violation.resource, witness),
    );
    Reproduction { script, steps, needs: "only the engine", ..Reproduction::default() }
}

/// The violation's path in the translation of its resource.
pub(super) fn path(finding: &Finding) -> Path {
    let (path, name) = (&finding.violation.path, &finding.violation.resource);
    let holder = path.root().map(|root| holder_of(&finding.scenario, name, root));
    holder.map_or_else(Path::default, |holder| Path::attribute(holder).concat(path))
}

fn holder_of(scenario: &Scenario, block: &str, name: &str) -> &'static str {
    let schema = scenario.kind_of(block).and_then(|kind| scenario.schemas.get(kind));
    let attribute = schema.and_then(|schema| schema.attributes.get(name));
    if attribute.is_some_and(|a| a.force_new || a.kind.holds(&|inner| inner.force_new)) {
        "triggers_replace"
    } else {
        "input"
    }
}

/// Spells addresses as the configs of an engine-only script do.
pub(super) fn writer<'a>(finding: &Finding, scenario: &'a Scenario) -> Writer<'a> {
    let (index, dialect) = (finding.violation.step, language::dialect(&finding.subject));
    Writer { scenario, index, schemas: &scenario.schemas, prefix: None, dialect }
}

/// The end of an engine-only script. The bug has shown if the shell condition `test` holds.
pub(super) fn verdict(finding: &Finding, test: &str) -> String {
    let (bug, fine) = repro::verdicts(finding);
    format!("\necho\nif {test}; then\n  {bug}\n  exit 1\nfi\n{fine}\n")
}

/// A shell condition that is true if `last`, the output of the last step, shows the bug.
pub(super) fn test(address: &dyn Fn(&str) -> String, name: &str, witness: &Witness) -> String {
    let pattern =
        |name: &str| address(name).replace('.', "\\.").replace('[', "\\[").replace('/', ".");
    let plans = |action: Action| {
        let verb = match action {
            Action::Create => "will be created",
            Action::Update => "will be updated",
            Action::Replace => "(must|will|is tainted, so must) be replaced",
            Action::Delete => "will be destroyed",
            _ => return format!("! grep -qE '# {} (must|will|is tainted)' last", pattern(name)),
        };
        format!("grep -qE '# {} {verb}' last", pattern(name))
    };
    let starts = |name: &str, operation: Operation| {
        let verb = match operation {
            Operation::Create => "Creating",
            Operation::Update => "Modifying",
            _ => "Destroying",
        };
        format!("^{}( \\(.*\\))?: {verb}", pattern(name))
    };
    // An entry is found by its name alone, so one in a module cannot be told from its namesakes.
    let entry_lacks = |text: &str| match name.contains(['.', '[']) {
        true => "false".to_owned(),
        false => format!(
            "tr -d ' \\n' <terraform.tfstate | awk '{{ gsub(/\"mode\":/, \"\\n\") }} 1' |\n  \
             grep -F '\"name\":\"{name}\",' >entry && printf '\\nIn terraform.tfstate: %s\\n' \"$(cat entry)\" &&\n  \
             ! grep -qF {} entry",
            quote(text)
        ),
    };
    match witness {
        Witness::Deletes(deleted, spared) => {
            let deletes = |name| format!("grep -qE '{}' last", starts(name, Operation::Delete));
            [deletes(deleted)]
                .into_iter()
                .chain(spared.iter().map(|name| format!("! {}", deletes(name))))
                .join(" &&\n  ")
        }
        Witness::Succeeds => "! grep -q '^Error: ' last".to_owned(),
        Witness::ValidateMisses => {
            "grep -q 'The configuration is valid' last && grep -q '^Error: ' last".to_owned()
        }
        Witness::PlansOutput(output, value) => {
            let after = serde_json::Value::from(without_unknowns(value));
            let change =
                format!(r#""{output}":{{"actions":["create"],"before":null,"after":{after},"#);
            format!("grep -qF {} last", quote(&change))
        }
        Witness::StoresNoDependency(lost) => {
            entry_lacks(&format!("\"{}\"", address(&crate::scenario::address::declared(lost))))
        }
        Witness::StoresNoFlag => entry_lacks(r#""create_before_destroy":true"#),
        Witness::Prints(text) => format!("grep -qF -- {} last", quote(text)),
        Witness::Plans(action) => plans(*action),
        Witness::ExitsWithChanges => {
            "grep -q '^Exit code: 2' last && grep -q '^No changes' last".to_owned()
        }
        // These witnesses are visible only in state, not in a command's output.
        Witness::Refreshes | Witness::Remembers => "false".to_owned(),
        Witness::Skips(action, operation) => {
            format!("{} &&\n  ! grep -qE '{}' last", plans(*action), starts(name, *operation))
        }
        Witness::Precedes([(first, early), (second, late)]) => {
            format!(
                "sed -nE '/{}/,$p' last | grep -qE '{}'",
                starts(first, *early),
                starts(second, *late)
            )
        }
    }
}

/// A planned value as `show -json` has it: an unknown is left out of a map, and null in a list.
fn without_unknowns(value: &Value) -> Value {
    value.replace(&mut |part| match part {
        Value::Unknown => Some(Value::Null),
        Value::Map(entries) => {
            let known = entries.iter().filter(|(_, one)| **one != Value::Unknown);
            Some(Value::map(known.map(|(key, one)| (key, without_unknowns(one)))))
        }
        _ => None,
    })
}
