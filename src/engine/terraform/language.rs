//! Which release supports which features, and the command lines that run a step.

use crate::scenario::{Command, Feature, NEVER};
use semver::Version;

use super::hcl::{Config, Dialect, Writer};
use crate::cloud::imported_id;
use crate::engine::{Family, Identity, Layer};
use crate::trace::{Evidence, Traits};

pub(crate) const PLAN_FILE: &str = "saved.plan";

/// The command that writes the config of imports that have none.
pub(crate) const GENERATE_CONFIG: [&str; 2] = ["plan", "-generate-config-out=generated.tf"];

fn is_at_least(identity: &Identity, [terraform, tofu]: [u64; 2]) -> bool {
    let minor = if identity.engine.parse() == Ok(Family::Tofu) { tofu } else { terraform };
    let Version { major, minor: own, .. } = identity.version;
    minor == 0 || (minor != NEVER && (major, own) >= (1, minor))
}

pub(crate) fn traits(identity: &Identity) -> Traits {
    identity.layer.limit(Traits {
        features: Feature::with(|own| is_at_least(identity, [own.since[0], own.since[1]])),
        implies_module_moves: is_at_least(identity, [NEVER, 11]),
        keeps_marks: true,
        evidence: match identity.layer {
            Layer::Native => &[Evidence::Ledger, Evidence::Prediction, Evidence::TerraformOutput],
            _ => &[Evidence::Ledger, Evidence::Prediction, Evidence::RawConfig],
        },
        ..Traits::default()
    })
}

pub(crate) fn dialect(identity: &Identity) -> Dialect {
    Dialect { layer: identity.layer, removed_has_lifecycle: is_at_least(identity, [7, 10]) }
}

/// The engine commands of one step, as a person would type them. `at_apply` are the options for
/// the apply of a saved plan.
pub(crate) fn commands(
    command: Command,
    refresh: bool,
    options: &[String],
    at_apply: &[String],
) -> Vec<Vec<String>> {
    let words = |text: &str| text.split(' ').map(str::to_owned).collect::<Vec<_>>();
    let mut first = words(match command {
        Command::Plan | Command::SavedPlan => "plan",
        Command::SavedRefresh => "plan -refresh-only",
        Command::SavedDestroy => "plan -destroy",
        Command::Apply => "apply -auto-approve",
        Command::RefreshOnly => "apply -auto-approve -refresh-only",
        Command::Destroy => "destroy -auto-approve",
        Command::Import => "import",
        Command::StateMove => "state mv",
        Command::StateRemove => "state rm",
        Command::Taint => "taint",
        Command::StackMove | Command::ExportImport => return Vec::new(),
    });
    first.extend(command.saves_plan().then(|| format!("-out={PLAN_FILE}")));
    first.extend((!refresh).then(|| "-refresh=false".to_owned()));
    first.extend_from_slice(options);
    let apply = || [&words("apply"), at_apply, &words(PLAN_FILE)].concat();
    std::iter::once(first).chain(command.saves_plan().then(apply)).collect()
}

/// The arguments that set a step's variables and name its resources, such as `-target=ADDRESS`.
pub(crate) fn options(writer: &Writer<'_>, config: &Config) -> Vec<String> {
    let command = writer.step().command;
    let takes_variables = command == Command::Import || !command.edits_state();
    config.flags.iter().filter(|_| takes_variables).cloned().chain(addresses(writer)).collect()
}

fn addresses(writer: &Writer<'_>) -> Vec<String> {
    let (step, address) = (writer.step(), |address: &String| writer.address(address));
    match step.command {
        Command::Import => {
            step.targets.iter().flat_map(|one| [address(one), imported_id(one)]).collect()
        }
        Command::StateMove => {
            step.moved.iter().flat_map(|one| [&one.from, &one.to].map(address)).collect()
        }
        Command::StateRemove | Command::Taint => step.targets.iter().map(address).collect(),
        _ => [("replace", &step.replace), ("target", &step.targets), ("exclude", &step.excludes)]
            .into_iter()
            .flat_map(|(flag, named)| {
                named.iter().map(move |one| format!("-{flag}={}", address(one)))
            })
            .collect(),
    }
}
