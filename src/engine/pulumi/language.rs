//! Which release supports which features, and the command lines that run a step.

use itertools::Itertools;
use semver::Version;

use crate::engine::{Identity, Layer};
use crate::plugin::pulumi::{Names, STACK};
use crate::scenario::{Command, Feature, Layout, Scenario, Step, address};
use crate::trace::{State, Traits};

pub(crate) fn traits(identity: &Identity) -> Traits {
    let since = |minor| identity.version >= Version::new(3, minor, 0);
    let is_true = |value: &String| value == "1" || value.eq_ignore_ascii_case("true");
    let is_set = |name| identity.env.get(name).is_some_and(is_true);
    identity.layer.limit(Traits {
        features: Feature::with(|own| since(own.since[2])),
        spreads_create_before_destroy: false,
        binding_plan: false,
        refresh_diffs_program: since(120) && !is_set("PULUMI_ENABLE_LEGACY_REFRESH_DIFF"),
        always_runs_program: since(165) && is_set("PULUMI_RUN_PROGRAM"),
        ignores_lopsided_paths: false,
        depends_by_block: false,
        targets_dependencies: false,
        plans_every_command: false,
        hides_sensitive_inputs: false,
        stores_triggers: true,
        keeps_marks: identity.layer == Layer::Native && identity.provider.is_none(),
        ..Traits::default()
    })
}

/// The engine commands of one step, as a person would type them.
pub(crate) fn commands(step: &Step, args: &[String], named: &[String]) -> Vec<Vec<String>> {
    let verbs: &[&str] = match step.command {
        Command::Plan => &["preview"],
        Command::SavedPlan => &["preview", "up"],
        Command::StateRemove | Command::Taint => {
            let verb = if step.command == Command::Taint { "taint" } else { "delete" };
            return named
                .iter()
                .map(|urn| ["state", verb, "--yes", urn].map(str::to_owned).into())
                .collect();
        }
        command if command.only_refreshes() => &["refresh"],
        command if command.destroys() => &["destroy"],
        _ => &["up"],
    };
    let command = |verb: &&str| {
        let consent = ["--yes", "--skip-preview"].into_iter().filter(|_| *verb != "preview");
        let refresh = (step.refresh && *verb != "refresh").then_some("--refresh");
        let dependents = step.with_dependents.then_some("--target-dependents");
        let options = args.iter().filter(|_| step.command.plans_config()).chain(named).cloned();
        [*verb]
            .into_iter()
            .chain(consent)
            .chain(refresh)
            .chain(dependents)
            .map(str::to_owned)
            .chain(options)
            .collect()
    };
    verbs.iter().map(command).collect()
}

/// The arguments that name a step's resources, such as `--target=URN`. An address is expanded to
/// the URN of each instance that it covers.
pub(crate) fn options(
    scenario: &Scenario,
    step: &Step,
    layout: &Layout,
    state: &State,
    prefix: &str,
) -> Vec<String> {
    let names = Names { scenario, prefix };
    let declared =
        layout.instances.iter().map(|one| &one.name).filter(|_| step.command.plans_config());
    let declared = declared.collect_vec();
    let is_renamed = |old: &&String| {
        **old != step.destination(old) && declared.contains(&&step.destination(old))
    };
    let held = state.0.iter().rev().map(|instance| &instance.name).filter(|old| !is_renamed(old));
    let known = declared.iter().copied().chain(held).unique().collect_vec();
    // A refresh refuses a URN that state lacks, but not a pattern that matches only that URN. It may
    // itself drop what a module no longer declares.
    let urn = |name: &String, outer: &String| {
        let is_leftover = name != outer && step.command.plans_config() && !declared.contains(&name);
        match step.refreshes() && (is_leftover || state.current(name).is_none()) {
            true => names.urn(name).replacen(STACK, "*", 1),
            false => names.urn(name),
        }
    };
    let urns = |outer: &String| {
        let covered =
            known.iter().copied().filter(|name| address::covers(outer, name)).collect_vec();
        let covered = if covered.is_empty() { vec![outer] } else { covered };
        covered.into_iter().map(|name| urn(name, outer)).collect_vec()
    };
    // A taint names one instance: `a` is not `a[0]`.
    if step.command == Command::Taint {
        return step.targets.iter().map(|name| names.urn(name)).collect();
    }
    if step.command.edits_state() {
        return step.targets.iter().flat_map(urns).collect();
    }
    [("replace", &step.replace), ("target", &step.targets), ("exclude", &step.excludes)]
        .into_iter()
        .flat_map(|(flag, named)| {
            named.iter().flat_map(urns).map(move |urn| format!("--{flag}={urn}")).collect_vec()
        })
        .collect()
}
