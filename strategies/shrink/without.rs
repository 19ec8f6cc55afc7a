//! Takes features out of a scenario, to test whether a failure needs them. Each feature's
//! descriptor says where it is used, so a new feature needs no code here.

use itertools::Itertools;

use super::{resources, schemas, steps, structure};
use crate::scenario::{
    Attribute, Command, Declared, Expression, Feature, Features, Fields, Function, Mode, Repeat,
    Resource, Role, Scenario, Schema, Step, Type, Usage, Value, block_of,
};
use crate::strategies::repair;

const STEP_RESETS: [fn(&mut Step); 16] = [
    |step| step.refresh = true,
    |step| step.replace.clear(),
    |step| step.with_dependents = false,
    |step| (step.targets, step.excludes) = Default::default(),
    |step| step.moved.clear(),
    |step| step.removed.clear(),
    |step| step.outputs.clear(),
    |step| step.killed = false,
    |step| step.faults.retain(|fault| !fault.operation.is_preparation()),
    |step| step.faults.clear(),
    |step| step.expressions.clear(),
    |step| step.mistake = None,
    |step| step.inspects = false,
    |step| step.encryption = None,
    |step| (step.interrupted, step.before_upgrade) = (false, false),
    |step| {
        for one in &mut step.resources {
            (one.protect, one.retain_on_delete, one.overrides_parent, one.deleted_with) =
                Default::default();
        }
    },
];

const SCENARIO_RESETS: [fn(&mut Scenario); 13] = [
    |scenario| scenario.concurrent = false,
    |scenario| scenario.all_schemas_mut().for_each(|(_, schema)| schema.leaves_diff = false),
    |scenario| scenario.all_schemas_mut().for_each(|(_, schema)| schema.deletes_first = false),
    |scenario| scenario.rare_addresses = false,
    |scenario| scenario.json_syntax = false,
    |scenario| scenario.all_schemas_mut().for_each(|(_, schema)| schema.private_data = false),
    |scenario| scenario.all_schemas_mut().for_each(|(_, schema)| schema.identity = false),
    |scenario| scenario.resources_mut().for_each(|one| one.other_type = false),
    |scenario| scenario.rewrite = None,
    |scenario| scenario.all_schemas_mut().for_each(|(_, schema)| as_blocks(schema)),
    |scenario| scenario.all_schemas_mut().for_each(|(_, schema)| schema.version = 0),
    |scenario| scenario.resources_mut().for_each(|one| one.import = false),
    |scenario| scenario.steps.iter_mut().for_each(|step| step.moved.clear()),
];

/// `scenario` with as few of `unwanted` as it can have. `None` if the result is not valid.
pub(super) fn features(scenario: &Scenario, unwanted: &Features) -> Option<Scenario> {
    let mut rest = scenario.clone();
    // A change of settings often goes with the settings themselves, so it is left for last.
    let is_edit = |feature: &&Feature| matches!(feature.descriptor().usage, Usage::Edit(_));
    unwanted.iter().sorted_by_key(is_edit).for_each(|feature| take_out(&mut rest, *feature));
    repair::scenario(&mut rest);
    // A repair brings such a change back if the setting names what the earlier step lacks.
    for feature in rest.features().intersection(unwanted).filter(|one| one.can_be_trigger()) {
        if let Usage::Edit(uses) = feature.descriptor().usage {
            without_changed_settings(&mut rest, uses);
            repair::scenario(&mut rest);
        }
    }
    (!rest.steps.is_empty() && rest.validate().is_ok()).then_some(rest)
}

/// Makes the first of `resets` after which `part` no longer `uses` the feature.
fn reset<T: Clone>(
    part: &mut T,
    resets: impl IntoIterator<Item = impl Fn(&mut T)>,
    uses: impl Fn(&T) -> bool,
) {
    if uses(part) {
        let edited = resets.into_iter().map(|reset| {
            let mut copy = part.clone();
            reset(&mut copy);
            copy
        });
        edited.into_iter().find(|copy| !uses(copy)).into_iter().for_each(|copy| *part = copy);
    }
}

fn take_out(scenario: &mut Scenario, feature: Feature) {
    match feature.descriptor().usage {
        Usage::Scenario(uses) => reset(scenario, SCENARIO_RESETS, uses),
        Usage::Step(uses) => scenario
            .steps
            .iter_mut()
            .for_each(|step| reset(step, steps::FLAG_RESETS.into_iter().chain(STEP_RESETS), uses)),
        Usage::Commands(commands) => without_commands(scenario, commands),
        Usage::Drift(uses) => {
            scenario.steps.iter_mut().for_each(|step| step.drift.retain(|one| !uses(one)))
        }
        Usage::NewSchema(_) => scenario.steps.iter_mut().for_each(|step| step.schemas.clear()),
        Usage::Attribute(uses) => {
            scenario.all_schemas_mut().for_each(|(_, schema)| plainer(&mut schema.attributes, uses))
        }
        Usage::Type(uses) => without_types(scenario, uses),
        Usage::Block(uses) => {
            // An import in the first step may only be a short way to an object in state.
            if feature == Feature::Import
                && scenario.steps.first().is_some_and(|first| first.resources.iter().any(uses))
            {
                scenario.steps.insert(0, scenario.steps[0].config());
            }
            without_blocks(scenario, uses)
        }
        Usage::Instances(uses) => {
            for one in scenario.resources_mut() {
                let count = match &one.repeat {
                    Some(Repeat::Count(count)) => *count,
                    Some(Repeat::ForEach(keys)) => keys.len(),
                    _ => continue,
                };
                one.repeat = one.repeat.take().filter(|_| !uses(count)).or(Some(Repeat::Count(2)));
            }
        }
        Usage::IgnoredPath => {
            let schemas = scenario.schemas_at(scenario.steps.len());
            for one in scenario.resources_mut() {
                let block = block_of(&schemas, &one.kind);
                one.ignore_changes.retain(|path| Feature::of_ignored(path, &block) != feature);
            }
        }
        Usage::Value(uses) => without_parts(scenario, &|part| uses(&Type::Dynamic, part)),
        Usage::Reference(uses) => {
            without_parts(scenario, &|part| matches!(part, Value::Reference(to) if uses(to)))
        }
        Usage::Call => without_parts(
            scenario,
            &|part| matches!(part, Value::Expression(call) if call.function.feature() == feature),
        ),
        Usage::Edit(uses) => without_edits(scenario, uses),
        Usage::Presence(_) | Usage::NewValue(_) => {}
    }
}

fn without_commands(scenario: &mut Scenario, commands: &[Command]) {
    for index in (0..scenario.steps.len()).rev() {
        match scenario.steps[index].command {
            command if !commands.contains(&command) => {}
            command if command.plans_config() => scenario.steps[index].command = Command::Apply,
            _ if index + 1 < scenario.steps.len() => steps::remove(scenario, index, false),
            _ => scenario.steps[index] = scenario.steps[index].config(),
        }
    }
}

fn plainer(fields: &mut Fields, uses: fn(&str, &Attribute) -> bool) {
    for (name, attribute) in fields {
        for one in attribute.declared.clone() {
            reset(attribute, [|own: &mut Attribute| undeclare(own, one)], |own| uses(name, own));
        }
        reset(attribute, schemas::SETTINGS.map(|(_, reset)| reset), |own| uses(name, own));
        attribute.kind.inner_fields_mut().into_iter().for_each(|inner| plainer(inner, uses));
    }
}

fn undeclare(attribute: &mut Attribute, declared: Declared) {
    attribute.declared.remove(&declared);
    if declared == Declared::BlockSetting {
        drop_settings(attribute);
    }
}

fn as_blocks(schema: &mut Schema) {
    fn within(fields: &mut Fields) {
        for own in fields.values_mut().filter(|one| one.kind.is_block()) {
            if !own.is(Declared::BlockSetting) {
                drop_settings(own);
            }
            own.kind.inner_fields_mut().into_iter().for_each(within);
        }
    }
    schema.nested_attributes = false;
    within(&mut schema.attributes);
}

/// Only a nested attribute, or a block that is declared so, may have settings.
fn drop_settings(block: &mut Attribute) {
    if block.mode == Mode::Computed {
        let inner = block.kind.inner_fields_mut().into_iter().flat_map(Fields::values_mut);
        inner.for_each(|one| one.mode = Mode::Optional);
    }
    (block.force_new, block.sensitive, block.mode) = (false, false, Mode::Optional);
}

fn without_types(scenario: &mut Scenario, uses: fn(&Type) -> bool) {
    let is_in = |kind: &Type| uses(kind) || (!kind.is_block() && kind.element().is_some_and(uses));
    let mut kept: Vec<String> = Vec::new();
    for (name, own) in scenario.all_schemas().flat_map(|(_, schema)| &schema.attributes) {
        kept.extend(
            (!is_in(&own.kind) && !own.kind.holds(&|inner| is_in(&inner.kind)))
                .then(|| name.clone()),
        );
    }
    schemas::keep_only(scenario, &kept.iter().map(String::as_str).collect_vec());
}

fn without_blocks(scenario: &mut Scenario, uses: fn(&Resource) -> bool) {
    let settings = resources::SETTINGS
        .map(|(_, copy)| move |one: &mut Resource| copy(one, &Resource::default()));
    scenario.resources_mut().for_each(|one| reset(one, settings, uses));
    let left = scenario
        .resources()
        .filter(|one| uses(one))
        .unique_by(|one| &one.name)
        .cloned()
        .collect_vec();
    // Inner blocks first, since flattening a module renames them.
    for block in left.into_iter().sorted_by_key(|one| std::cmp::Reverse(one.name.len())) {
        match block.role {
            _ if !uses(&Resource { repeat: None, ..block.clone() }) => {
                structure::only_one(scenario, &block.name)
            }
            Role::Module => structure::flatten(scenario, &block.name),
            _ => scenario
                .steps
                .iter_mut()
                .for_each(|step| resources::remove(step, &block.name, true)),
        }
    }
}

/// A call that only passes its argument on gives way to that, in a local if it was a variable or an
/// output, and still marked if the scenario has `sensitive()` anyway. An attribute that holds any
/// other such part is unset.
fn without_parts(scenario: &mut Scenario, is_unwanted: &dyn Fn(&Value) -> bool) {
    let may_mark = scenario.features().contains(&Feature::SensitiveFunction);
    let passed_on = |call: &Expression| {
        let plainer = [
            (may_mark && call.function.is_marking(), Function::Sensitive),
            (call.function.is_named_value(), Function::Local),
        ];
        let plainer =
            plainer.into_iter().filter(|(is_alike, one)| *is_alike && *one != call.function);
        Some(plainer.fold(call.arguments.first()?.clone(), |inner, (_, one)| one.of([inner])))
    };
    let edit = |value: &Value| {
        let rest = value.replace(&mut |part| match part {
            Value::Expression(call) if call.function.is_identity() && is_unwanted(part) => {
                passed_on(call)
            }
            // Another text keeps the attribute, and the edits that it takes part in.
            Value::String(_) if is_unwanted(part) => Some(Value::String("w".into())),
            _ => None,
        });
        Some(rest).filter(|rest| !rest.any(&mut |part| is_unwanted(part)))
    };
    for step in &mut scenario.steps {
        for one in &mut step.resources {
            one.values = Value::map(
                one.values.entries().filter_map(|(name, value)| Some((name, edit(value)?))),
            );
            one.texts_mut().into_iter().for_each(|text| *text = edit(text).unwrap_or_default());
        }
        step.outputs = step
            .outputs
            .iter()
            .filter_map(|(name, value)| Some((name.clone(), edit(value)?)))
            .collect();
    }
}

/// Where a block's edit uses the feature, the earlier step gets the later one's settings.
fn without_edits(scenario: &mut Scenario, uses: fn(&Resource, &Resource) -> bool) {
    for index in (1..scenario.steps.len()).rev() {
        for new in scenario.steps[index].resources.clone() {
            let Some(old) = scenario.steps[index - 1].resource_mut(&new.name) else { continue };
            let settings = |old: &mut Resource| {
                let Resource { values, repeat, import, .. } = old.clone();
                *old = Resource { values, repeat, import, ..new.clone() };
            };
            let whole = |old: &mut Resource| old.clone_from(&new);
            reset(old, [&settings as &dyn Fn(&mut Resource), &whole], |old| uses(old, &new));
        }
    }
}

/// Where a block's edit uses the feature, the block loses that setting in every step.
fn without_changed_settings(scenario: &mut Scenario, uses: fn(&Resource, &Resource) -> bool) {
    for (before, after) in scenario.steps.clone().iter().tuple_windows() {
        for new in &after.resources {
            let Some(old) = before.resource(&new.name).filter(|old| uses(old, new)) else {
                continue;
            };
            let changed = resources::SETTINGS.into_iter().find(|(_, copy)| {
                let mut alike = old.clone();
                copy(&mut alike, new);
                !uses(&alike, new)
            });
            let Some((_, copy)) = changed else { continue };
            let versions = scenario.resources_mut().filter(|one| one.name == new.name);
            versions.for_each(|one| copy(one, &Resource::default()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::campaign::schedule::Schedule;
    use crate::strategies::Steering;

    #[test]
    fn a_feature_that_can_be_a_trigger_can_nearly_always_be_taken_out() {
        let packs = Schedule::new(1, Some(300), None, Some(3));
        let all =
            packs.flat_map(|pack| pack.seed.generate(&[Feature::all()], &Steering::default()));
        let outcomes = all.flat_map(|scenario| {
            let used = scenario.features().into_iter().filter(|one| one.can_be_trigger());
            let is_gone = |one| {
                features(&scenario, &[one].into())
                    .is_some_and(|rest| !rest.features().contains(&one))
            };
            used.map(|one| (one, is_gone(one))).collect_vec()
        });
        let by_feature = outcomes.into_group_map();
        let stubborn = by_feature.iter().filter(|(_, all)| {
            all.len() >= 4 && 2 * all.iter().filter(|gone| **gone).count() < all.len()
        });
        assert_eq!(stubborn.map(|(feature, _)| *feature).collect_vec(), []);
        assert!(by_feature.len() > 50);
    }
}
