//! A reproduction on a real provider, as its author would run it: the engine, the provider, and
//! nothing in between.

use std::fmt::Write;

use itertools::Itertools;

use super::repro::{self, Reproduction};
use super::{Finding, SCENARIO_FILE, standalone};
use crate::engine::{ProviderSpec, pulumi};
use crate::oracle::Witness;
use crate::scenario::Drift;
use crate::scenario::origin::importer_of;
use crate::shell::quote;
use crate::trace::{Action, FailureKind};

/// Destroys the script's objects on exit. If that fails, the state is kept, since it is the only
/// record of the real objects.
const CLEAN_UP: &str = r#"clean_up() {
  verdict=$?
  if grep -qs '"instances"' terraform.tfstate && ! "$engine" destroy -auto-approve >out 2>&1; then
    cat out
    printf 'Objects may be left. Their state is kept in %s: destroy them there.\n' "$work" >&2
    [ "$verdict" -eq 1 ] || exit 125
  else
    rm -rf "$work"
  fi
}
trap clean_up EXIT
"#;

const BRIDGED: &str = "Configs are in the provider's own terms. The program gives the same values to the \
 bridge's `dynamic` provider.\n\n";

/// The provider's local name, as in `required_providers`.
fn local_name(finding: &Finding) -> &str {
    finding
        .scenario
        .schemas
        .keys()
        .next()
        .and_then(|kind| kind.split('_').next())
        .unwrap_or_default()
}

/// The script's lines that install the provider: the binary in `$PROVIDER`, or else its release.
fn set_up(finding: &Finding, spec: &ProviderSpec) -> String {
    let name = local_name(finding);
    let (source, version, default) = match spec {
        ProviderSpec::Release(source, version) => {
            let cached = format!(
                "$(\"${{SAMESTATE:-samestate}}\" engines --provider {} 2>/dev/null)",
                quote(&spec.to_string())
            );
            (source.clone(), format!(", version = \"{version}\""), cached)
        }
        ProviderSpec::Binary(path) => (
            format!("example.test/local/{}", name.to_lowercase()),
            String::new(),
            quote(&path.to_string_lossy()),
        ),
    };
    let file = source.rsplit('/').next().unwrap_or_default();
    let required = format!(
        "terraform {{\n  required_providers {{\n    {name} = {{ source = \"{source}\"{version} }}\n  }}\n}}\n"
    );
    format!(
        r#"{find_engine}provider=${{PROVIDER:-}}
[ -n "$provider" ] || provider={default}
[ -z "$provider" ] || provider=$(locate "$provider") || give_up 'name the provider in PROVIDER'
block=$([ -z "${{PROVIDER_TF:-}}" ] || cat "$PROVIDER_TF") || give_up 'cannot read PROVIDER_TF'
{enter}{clean_up}{prelude}printf '%s\n' "$block" >provider.tf
{required}if [ -n "$provider" ]; then
  ln -s "$provider" terraform-provider-{file}
  printf 'provider_installation {{ dev_overrides {{ "{source}" = "%s" }} }}\n' "$PWD" >cli.tfrc
  export TF_CLI_CONFIG_FILE=cli.tfrc
  run validate || give_up 'the provider does not start'
else
  run init || give_up 'cannot install the provider; name its binary in PROVIDER'
fi
"#,
        find_engine = repro::FIND_ENGINE,
        enter = repro::ENTER_SCRATCH,
        clean_up = if spec.is_local() { "" } else { CLEAN_UP },
        prelude = standalone::prelude(finding),
        required = repro::write_file("terraform.tf", &required),
    )
}

pub(super) fn reproduction(finding: &Finding, spec: &ProviderSpec) -> Reproduction {
    let (scenario, violation) = (&finding.scenario, &finding.violation);
    let mut steps = repro::terraform_steps(finding, scenario, None, &finding.subject);
    for (shown, step) in
        steps.iter_mut().zip(&scenario.steps).filter(|_| finding.subject.is_pulumi())
    {
        shown.commands = pulumi::language::commands(step, &finding.subject.args, &[]);
    }
    let upgrades = scenario.steps.iter().any(|step| step.before_upgrade);
    let origins = scenario.schemas.values().filter_map(|schema| schema.origin.as_ref());
    let has_companion = !origins.map(|origin| &origin.provider).all_equal();
    let is_edited = scenario
        .steps
        .iter()
        .flat_map(|step| &step.drift)
        .any(|one| !matches!(one, Drift::Delete { .. }));
    let Some(witness) = violation
        .witness
        .as_ref()
        .filter(|_| !(upgrades || has_companion || is_edited || finding.subject.is_pulumi()))
    else {
        return Reproduction {
            script: by_replay(finding),
            steps,
            needs: "samestate, and the settings that it was found with",
            preface: if finding.subject.is_pulumi() { BRIDGED } else { "" }.to_owned(),
            ..Reproduction::default()
        };
    };
    let writer = standalone::writer(finding, scenario);
    let imports = writer.step().resources.iter().any(|resource| resource.import);
    let own = writer.address(&violation.resource);
    let mut script = repro::prologue(
        finding,
        "It makes real objects, and destroys them. PROVIDER may name the provider's binary, and PROVIDER_TF a file with its block.",
    );
    script += &set_up(finding, spec);
    let attribute = format!(
        "nonsensitive(sensitive(jsonencode({own}.{})))",
        violation.path.root().unwrap_or("id")
    );
    let compares = matches!(witness, Witness::Refreshes | Witness::Remembers);
    script.extend(compares.then(|| format!("stored() {{ echo {} | TF_CLI_ARGS='' \"$engine\" console 2>/dev/null | grep '^\"'; }}\n", quote(&attribute))));
    script += &repro::body(&steps, |index, command, _| {
        let cure = if index == 0 {
            "; if the provider needs a block, name its file in PROVIDER_TF"
        } else {
            ""
        };
        let is_last = index + 1 == steps.len();
        let give_up = format!("|| give_up 'step {}{cure}'", index + 1);
        let deletions = scenario.steps[index].drift.iter().map(|drift| {
            let target = quote(&format!("-target={}", writer.address(drift.resource())));
            format!("cp terraform.tfstate kept\nrun destroy -auto-approve {target} {give_up}\ncp kept terraform.tfstate\n")
        });
        let lines = match witness {
            _ if !is_last => format!("run {command} {give_up}"),
            Witness::Prints(_) => format!("run {command}; cp out last"),
            Witness::Refreshes => format!(
                "one=$(stored)\nrun apply -auto-approve -refresh-only {give_up}\nother=$(stored)"
            ),
            Witness::Remembers => format!(
                "run {command} {give_up}\none=$(stored)\n\n# The same config, from nothing\n\
                 run destroy -auto-approve {give_up}\nrun apply -auto-approve {give_up}\nother=$(stored)"
            ),
            _ => format!("run {command} {give_up}\ncp out last"),
        };
        deletions.chain([lines]).collect()
    });
    // Not every engine prints a provider's stack trace, so for a panic, match this message.
    let died = Witness::Prints("Plugin did not respond".into());
    let failure = finding.trace.get(violation.step).and_then(|record| record.said.failure.as_ref());
    let witness = if failure.is_some_and(|failure| failure.kind == FailureKind::Panic) {
        &died
    } else {
        witness
    };
    let mut test = match compares {
        true => "[ \"$one\" != \"$other\" ]".to_owned(),
        false => standalone::test(
            &|_| if imports { importer_of(&own) } else { own.clone() },
            &violation.resource,
            witness,
        ),
    };
    // A bug in another attribute may also plan an update, so require this attribute in the diff.
    if let (Witness::Plans(Action::Update), Some(name)) = (witness, violation.path.root()) {
        let _ = write!(test, " && grep -qE {} last", quote(&format!("^ +[-+~] {name} ")));
    }
    script += &standalone::verdict(finding, &test);
    Reproduction {
        script,
        steps,
        needs: "only the engine and the provider. `$PROVIDER` may name its binary, and `$PROVIDER_TF` a file with its block",
        ..Reproduction::default()
    }
}

/// A script that calls `samestate replay`, for a finding that engine commands alone cannot show,
/// such as one that needs `observe`, an edit outside, the bridge, or two providers or releases.
fn by_replay(finding: &Finding) -> String {
    let needs = "It makes real objects, and destroys them. Needs samestate, and its settings here or in $SAMESTATE_CONFIG.";
    let args = format!(
        r#"--engine "$engine" {} ${{SAMESTATE_CONFIG:+--config "$SAMESTATE_CONFIG"}} --out "$work/out" "$work/{SCENARIO_FILE}""#,
        repro::subject_flags(finding)
    );
    let mut script = repro::prologue(finding, needs) + repro::FIND_SAMESTATE + "here=$PWD\n";
    script += repro::ENTER_SCRATCH;
    script += &repro::write_file(SCENARIO_FILE, &finding.scenario.to_json());
    script += &repro::write_file(super::RECORD_FILE, &super::Regression::of(finding).to_json());
    script + "cd \"$here\" || exit 125\n" + &repro::replay_verdict(finding, &args)
}
