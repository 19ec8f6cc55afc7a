//! Fewer steps, plainer commands, less drift.

use super::{Edits, Grain};
use crate::scenario::{Command, Drift, Scenario, Step, address};

pub(super) const FLAG_RESETS: [fn(&mut Step); 6] = [
    |step| step.flags.run_program = false,
    |step| step.flags.continue_on_error = false,
    |step| step.flags.exclude_protected = false,
    |step| step.flags.update_plan = false,
    |step| step.flags.journal = false,
    |step| step.flags.policy_pack = false,
];

pub(super) fn propose(scenario: &Scenario, edits: &mut Edits) {
    for (index, step) in scenario.steps.iter().enumerate() {
        let mut add = |grain, what: &str, change: Box<dyn Fn(&mut Step)>| {
            edits.add(grain, format!("{what} in step {index}"), move |scenario| {
                scenario.steps.get_mut(index).into_iter().for_each(&change);
            });
        };
        add(Grain::Medium, "refresh", Box::new(|step| step.refresh = true));
        add(
            Grain::Medium,
            "apply",
            Box::new(|step| {
                if step.command.destroys() {
                    (step.resources, step.outputs) = Default::default();
                }
                step.command = Command::Apply;
            }),
        );
        add(
            Grain::Medium,
            "in one call",
            Box::new(|step| {
                step.command = match step.command {
                    Command::SavedRefresh => Command::RefreshOnly,
                    Command::SavedDestroy => Command::Destroy,
                    Command::SavedPlan => Command::Plan,
                    other => other,
                };
            }),
        );
        add(
            Grain::Coarse,
            "whole",
            Box::new(|step| (step.targets, step.excludes) = Default::default()),
        );
        add(Grain::Medium, "target the rest", Box::new(target_instead));
        add(Grain::Coarse, "no dependents", Box::new(|step| step.with_dependents = false));
        add(Grain::Coarse, "no interrupt", Box::new(|step| step.interrupted = false));
        add(Grain::Coarse, "no kill", Box::new(|step| step.killed = false));
        add(Grain::Coarse, "no mistake", Box::new(|step| step.mistake = None));
        for (at, reset) in FLAG_RESETS.into_iter().enumerate() {
            add(Grain::Coarse, &format!("no flag {at}"), Box::new(reset));
        }
        for named in step.targets.iter().chain(&step.excludes) {
            let (bare, dropped) = (named.clone(), named.clone());
            add(
                Grain::Medium,
                &format!("not {named}"),
                Box::new(move |step| {
                    [&mut step.targets, &mut step.excludes]
                        .into_iter()
                        .for_each(|all| all.retain(|one| *one != dropped));
                }),
            );
            add(
                Grain::Fine,
                &format!("all of {named}"),
                Box::new(move |step| {
                    step.edit_mentions(&|one| {
                        if one == bare { address::with_key(one, None) } else { one.to_owned() }
                    });
                }),
            );
        }
        for fault in step.faults.clone() {
            let milder = fault.clone();
            add(
                Grain::Coarse,
                &format!("no {fault:?}"),
                Box::new(move |step| step.faults.retain(|one| *one != fault)),
            );
            add(
                Grain::Medium,
                &format!("before {milder:?}"),
                Box::new(move |step| {
                    step.faults
                        .iter_mut()
                        .filter(|one| **one == milder)
                        .for_each(|one| one.takes_effect = false);
                }),
            );
        }
        for name in step.replace.clone() {
            add(
                Grain::Coarse,
                &format!("keep {name}"),
                Box::new(move |step| step.replace.retain(|n| *n != name)),
            );
        }
        for drift in step.drift.clone() {
            let edit = drift.clone();
            add(
                Grain::Coarse,
                &format!("no {drift:?}"),
                Box::new(move |step| step.drift.retain(|d| *d != drift)),
            );
            add(
                Grain::Fine,
                &format!("edit for {edit:?}"),
                Box::new(move |step| edit_instead(step, &edit)),
            );
        }
        edits.add(Grain::Coarse, format!("old schemas in step {index}"), move |scenario| {
            scenario.steps.iter_mut().skip(index).for_each(|step| step.schemas.clear());
        });
        edits.add(Grain::Medium, format!("schemas of step {index} throughout"), move |scenario| {
            scenario.schemas = scenario.schemas_at(index);
            scenario.steps.iter_mut().take(index + 1).for_each(|step| step.schemas.clear());
        });
    }
    edits.add(Grain::Medium, "refresh throughout".into(), |scenario| {
        scenario.steps.iter_mut().for_each(|step| step.refresh = true);
    });
    for index in (0..scenario.steps.len()).rev() {
        for keeps_drift in [false, true] {
            edits.add(Grain::Sweeping, format!("no step {index} {keeps_drift}"), move |scenario| {
                remove(scenario, index, keeps_drift);
            });
        }
    }
}

/// Every engine has targets, and a bug that shows either way then has one form.
fn target_instead(step: &mut Step) {
    let excludes = std::mem::take(&mut step.excludes);
    let blocks = step.resources.iter().filter(|one| !one.is_module() && !excludes.is_empty());
    let instances = blocks.flat_map(|one| step.instances_of(one));
    let rest = instances.filter(|one| !excludes.iter().any(|outer| address::covers(outer, one)));
    step.targets.extend(rest.collect::<Vec<_>>());
}

fn edit_instead(step: &mut Step, drift: &Drift) {
    step.drift.retain(|other| other != drift);
    if let (Drift::Set { attribute, value, .. }, Some(resource)) =
        (drift, step.resource_mut(&address::declared(drift.resource())))
    {
        resource.values.insert(attribute, value.clone());
    }
}

pub(super) fn remove(scenario: &mut Scenario, index: usize, keeps_drift: bool) {
    if index >= scenario.steps.len() || (keeps_drift && scenario.steps[index].drift.is_empty()) {
        return;
    }
    let removed = scenario.steps.remove(index);
    if let Some(next) = scenario.steps.get_mut(index) {
        next.schemas =
            removed.schemas.into_iter().chain(std::mem::take(&mut next.schemas)).collect();
        next.drift.splice(0..0, removed.drift.into_iter().filter(|_| keeps_drift));
    }
}
