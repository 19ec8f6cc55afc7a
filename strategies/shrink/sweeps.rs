//! Edits that each remove one kind of thing from a whole scenario, such as all outputs. Most of a
//! newly failing scenario is irrelevant, and these remove much of it in one cheap round.

use super::{Edits, Grain};
use crate::scenario::{Resource, Role, Scenario, Value};

type Sweep = fn(&mut Scenario);

const SWEEPS: [(&str, Sweep); 25] = [
    ("flags", |scenario| {
        scenario.steps.iter_mut().for_each(|step| step.flags = Default::default())
    }),
    ("concurrency", |scenario| scenario.concurrent = false),
    ("diff by the engine", |scenario| {
        scenario.all_schemas_mut().for_each(|(_, own)| own.leaves_diff = false)
    }),
    ("order by the provider", |scenario| {
        scenario.all_schemas_mut().for_each(|(_, own)| own.deletes_first = false)
    }),
    ("parents", |scenario| each(scenario, |one| one.parent = None)),
    ("packages or versions", |scenario| {
        each(scenario, |one| (one.other_package, one.provider_version) = Default::default())
    }),
    ("explicit providers", |scenario| {
        scenario
            .steps
            .iter_mut()
            .for_each(|step| step.resources.retain(|one| one.role != Role::Provider))
    }),
    ("callbacks", |scenario| {
        each(scenario, |one| {
            (one.hooks, one.transformed, one.output_values, one.timeouts) = Default::default()
        })
    }),
    ("rare addresses", |scenario| scenario.rare_addresses = false),
    ("JSON", |scenario| scenario.json_syntax = false),
    ("encryption", |scenario| scenario.steps.iter_mut().for_each(|step| step.encryption = None)),
    ("inspection", |scenario| scenario.steps.iter_mut().for_each(|step| step.inspects = false)),
    ("private data", |scenario| {
        scenario.all_schemas_mut().for_each(|(_, own)| own.private_data = false)
    }),
    ("identity", |scenario| scenario.all_schemas_mut().for_each(|(_, own)| own.identity = false)),
    ("providers", |scenario| {
        each(scenario, |one| (one.provider, one.provider_token) = Default::default())
    }),
    ("write-only values or actions", |scenario| {
        each(scenario, |one| (one.write_only, one.actions) = Default::default())
    }),
    ("attributes", |scenario| super::schemas::keep_only(scenario, &[])),
    ("functions", |scenario| each(scenario, |one| one.values = without_functions(&one.values))),
    ("conditions", |scenario| {
        each(scenario, |one| {
            (one.precondition, one.postcondition, one.create_provisioner, one.destroy_provisioner) =
                Default::default()
        });
    }),
    ("ignoring", |scenario| {
        each(scenario, |one| (one.ignore_changes, one.secrets) = Default::default())
    }),
    ("order", |scenario| each(scenario, |one| one.create_before_destroy = false)),
    ("guards", |scenario| {
        each(scenario, |one| {
            (one.protect, one.prevent_destroy, one.retain_on_delete, one.deleted_with, one.import) =
                Default::default()
        });
    }),
    ("outputs", |scenario| scenario.steps.iter_mut().for_each(|step| step.outputs.clear())),
    ("events", |scenario| {
        scenario.steps.iter_mut().for_each(|step| (step.drift, step.schemas) = Default::default())
    }),
    ("repetition", super::structure::no_repetition),
];

pub(super) fn propose(edits: &mut Edits) {
    SWEEPS
        .into_iter()
        .for_each(|(what, sweep)| edits.add(Grain::Sweeping, format!("no {what} at all"), sweep));
}

fn each(scenario: &mut Scenario, edit: fn(&mut Resource)) {
    scenario.resources_mut().for_each(edit);
}

fn without_functions(value: &Value) -> Value {
    value.replace(&mut |part| match part {
        Value::Expression(call) if call.function.is_identity() => {
            call.arguments.first().map(without_functions)
        }
        _ => None,
    })
}
