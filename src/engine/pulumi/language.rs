//! Which release supports which features, and the command lines that run a step.

use itertools::Itertools;
use semver::Version;

use crate::cloud::imported_id;
use crate::engine::{Identity, Layer};
use crate::plugin::pulumi::{Names, PROVIDER_TYPES, STACK, is_provider};
use crate::scenario::{Command, Feature, Step, address};
use crate::trace::Evidence::{Ledger, Prediction, PulumiOutput, RawConfig};
use crate::trace::{State, Traits};

/// The stack that `state move` takes resources to.
pub(super) const OTHER_STACK: &str = "other";
const PLAN_FILE: &str = "plan.json";
const EXPORT_FILE: &str = "export.json";

pub(crate) fn traits(identity: &Identity) -> Traits {
    let since = |minor| identity.version >= Version::new(3, minor, 0);
    let is_true = |value: &String| value == "1" || value.eq_ignore_ascii_case("true");
    let is_set = |name| identity.env.get(name).is_some_and(is_true);
    let mut features = Feature::with(|own| since(own.since[2]));
    // To the engine, blocks that a loop makes are like any other value. Only the bridge tells them apart.
    features.retain(|one| {
        identity.layer != Layer::Native
            || ![Feature::DynamicBlock, Feature::SensitiveForEach].contains(one)
    });
    identity.layer.limit(Traits {
        features,
        spreads_create_before_destroy: false,
        binding_plan: false,
        refresh_diffs_program: since(120) && !is_set("PULUMI_ENABLE_LEGACY_REFRESH_DIFF"),
        always_runs_program: since(165) && is_set("PULUMI_RUN_PROGRAM"),
        imports_with_diff: since(174),
        ignores_lopsided_paths: false,
        depends_by_block: false,
        targets_dependencies: false,
        plans_every_command: false,
        hides_sensitive_inputs: false,
        stores_triggers: true,
        keeps_marks: identity.layer == Layer::Native && identity.provider.is_none(),
        evidence: match identity.layer {
            Layer::Native => &[Ledger, Prediction, PulumiOutput],
            _ => &[Ledger, Prediction, PulumiOutput, RawConfig],
        },
        ..Traits::default()
    })
}

fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(str::to_owned).into()
}

/// The commands of a step that is no state command, as a person would type them. `named` is from
/// [`options`].
pub(crate) fn commands(step: &Step, args: &[String], named: &[String]) -> Vec<Vec<String>> {
    let verbs: &[&str] = match step.command {
        Command::Plan => &["preview"],
        Command::SavedPlan => &["preview", "up"],
        command if command.only_refreshes() => &["refresh"],
        command if command.destroys() => &["destroy"],
        _ => &["up"],
    };
    let command = |verb: &&str| {
        let (flags, is_preview) = (step.flags, *verb == "preview");
        let plan = format!("--{}={PLAN_FILE}", if is_preview { "save-plan" } else { "plan" });
        let switches = [
            (true, *verb),
            (!is_preview, "--yes"),
            (!is_preview, "--skip-preview"),
            (step.refresh && *verb != "refresh", "--refresh"),
            (step.with_dependents && step.excludes.is_empty(), "--target-dependents"),
            (step.with_dependents && !step.excludes.is_empty(), "--exclude-dependents"),
            (flags.run_program, "--run-program"),
            (flags.continue_on_error && !is_preview, "--continue-on-error"),
            (flags.exclude_protected, "--exclude-protected"),
            (flags.update_plan, &plan),
            (flags.policy_pack, "--policy-pack=policy"),
        ];
        let options = args.iter().filter(|_| step.command.plans_config()).chain(named).cloned();
        switches
            .into_iter()
            .filter(|(is_on, _)| *is_on)
            .map(|(_, word)| word.to_owned())
            .chain(options)
            .collect()
    };
    verbs.iter().map(command).collect()
}

/// The commands of a step that edits state. There are none if it finds nothing to act on.
pub(crate) fn state_commands(names: Names<'_>, state: &State) -> Vec<Vec<String>> {
    let step = &names.scenario.steps[names.index];
    let target = step.targets.first().map_or("", String::as_str);
    let covered = || names.held.iter().filter(|(name, _)| address::covers(target, name));
    match step.command {
        Command::Taint => vec![words(["state", "taint", "--yes", &names.held_urn(target)])],
        Command::StateRemove => {
            // Dependents come later in state, and have to go first.
            let held = state.0.iter().rev().map(|one| one.name.as_str());
            let held = held.filter(|name| address::covers(target, name)).unique().collect_vec();
            let held = if held.is_empty() { vec![target] } else { held };
            held.into_iter()
                .map(|name| words(["state", "delete", "--yes", &names.held_urn(name)]))
                .collect()
        }
        Command::Import => vec![words([
            "import",
            &names.token(target),
            target,
            &imported_id(target),
            "--yes",
            "--skip-preview",
            "--protect=false",
            "--generate-code=false",
        ])],
        Command::StateMove => {
            let moves = names.held.keys().map(|old| (old, step.destination(old)));
            let moves =
                moves.filter(|(old, new)| *old != new && names.layout.instance(new).is_some());
            moves
                .map(|(old, new)| {
                    words(["state", "rename", "--yes", &names.held_urn(old), &names.name(&new)])
                })
                .collect()
        }
        Command::StackMove => {
            let urns = covered().map(|(name, _)| names.held_urn(name));
            there_and_back(&urns.filter(|urn| !is_provider(urn)).collect_vec())
        }
        _ => ["export", "import"].map(|verb| words(["stack", verb, "--file", EXPORT_FILE])).into(),
    }
}

fn there_and_back(urns: &[String]) -> Vec<Vec<String>> {
    // A provider stays behind, so its children become children of the stack. Older releases leave
    // its type in their URNs all the same, and a URN that matches nothing is only a warning.
    let in_other = |urn: &String| {
        let [stack, project, types, name] = urn.splitn(4, "::").collect_array()?;
        let types = types.split('$').collect_vec();
        let kept = types.rsplit(|one| one.starts_with(PROVIDER_TYPES)).next()?.join("$");
        Some([&stack.replace(STACK, OTHER_STACK), project, &kept, name].join("::"))
    };
    let ways = [
        (STACK, OTHER_STACK, urns.to_vec()),
        (
            OTHER_STACK,
            STACK,
            urns.iter()
                .flat_map(|urn| {
                    in_other(urn).into_iter().chain([urn.replacen(STACK, OTHER_STACK, 1)])
                })
                .unique()
                .collect(),
        ),
    ];
    let command = |(from, to, urns): (_, _, Vec<String>)| {
        [
            words(["state", "move", "--yes", "--include-parents", "--source", from, "--dest", to]),
            urns,
        ]
        .concat()
    };
    ways.into_iter().filter(|_| !urns.is_empty()).map(command).collect()
}

/// The arguments that name a step's resources, such as `--target=URN`. An address is expanded to
/// the URN of each instance that it covers.
pub(crate) fn options(names: Names<'_>, state: &State) -> Vec<String> {
    let step = &names.scenario.steps[names.index];
    let declared = names.layout.instances.iter().map(|one| &one.name);
    let declared = declared.filter(|_| step.command.plans_config()).collect_vec();
    let is_renamed = |old: &&String| {
        **old != step.destination(old) && declared.contains(&&step.destination(old))
    };
    let held = state.0.iter().rev().map(|instance| &instance.name).filter(|old| !is_renamed(old));
    let known = declared.iter().copied().chain(held).unique().collect_vec();
    // A refresh refuses a URN that state lacks, but not a pattern that matches only that URN. It may
    // itself drop what a module no longer declares.
    let urns_of = |name: &String, outer: &String| {
        let is_declared = declared.contains(&name);
        let is_leftover = name != outer && step.command.plans_config() && !is_declared;
        let held = names.held.get(name).cloned().unwrap_or_else(|| vec![names.urn(name)]);
        let runs = is_declared || (step.flags.run_program && names.layout.instance(name).is_some());
        let new = Some(names.urn(name)).filter(|urn| runs && !held.contains(urn));
        let is_unsure = step.refreshes() && (is_leftover || state.current(name).is_none());
        let as_pattern = |urn: String| urn.replacen(STACK, "*", 1);
        let held = held
            .into_iter()
            .map(|urn| if is_unsure || new.is_some() { as_pattern(urn) } else { urn });
        held.chain(new.clone().map(as_pattern)).collect_vec()
    };
    let urns = |outer: &String| {
        let covered =
            known.iter().copied().filter(|name| address::covers(outer, name)).collect_vec();
        let covered = if covered.is_empty() { vec![outer] } else { covered };
        covered.into_iter().flat_map(|name| urns_of(name, outer)).unique().collect_vec()
    };
    [("replace", &step.replace), ("target", &step.targets), ("exclude", &step.excludes)]
        .into_iter()
        .flat_map(|(flag, named)| {
            named.iter().flat_map(urns).map(move |urn| format!("--{flag}={urn}")).collect_vec()
        })
        .collect()
}
