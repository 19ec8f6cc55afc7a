//! One scenario in place of a pack, for a failure that needs the pack's other scenarios.

use crate::scenario::{Repeat, Resource, Scenario, Schema, Schemas, Step};
use crate::strategies::repair;

/// A stand-in has no more of its pack's scenarios and flags than this, so that it can be shrunk.
const MAX_MATES: usize = 24;
const MAX_FLAGS: usize = 15;

/// Scenarios that may fail by themselves as `scenario` did in `pack`, the smallest first: three
/// copies of it, those with the pack's `-replace` flags, and it with the pack's other scenarios.
pub(crate) fn stand_ins_for_pack(scenario: &Scenario, pack: &[Scenario]) -> Vec<Scenario> {
    let copies = join(scenario, &[scenario.clone(), scenario.clone()]);
    let with_flags = with_replacements_of(pack, copies.clone(), MAX_FLAGS);
    let shares_calls = |other: &&Scenario| {
        let own = scenario.steps.iter().map(Step::invocation);
        other.steps.iter().map(Step::invocation).take(own.len()).eq(own)
    };
    let mates: Vec<_> = pack.iter().filter(shares_calls).take(MAX_MATES).cloned().collect();
    let mut all = vec![copies, with_flags, join(scenario, &mates)];
    all.dedup();
    all.retain(|one| pack.len() > 1 && one.validate().is_ok());
    all
}

/// The scenario with as many `-replace` flags as its pack had, if that is more than its own.
pub(crate) fn with_flags_of_pack(scenario: &Scenario, pack: &[Scenario]) -> Option<Scenario> {
    Some(with_replacements_of(pack, scenario.clone(), MAX_FLAGS))
        .filter(|one| one != scenario && one.validate().is_ok())
}

/// The scenario with a flag, if its pack had any. A pack of its shrink candidates then has many.
pub(crate) fn with_flag_of_pack(scenario: &Scenario, pack: &[Scenario]) -> Scenario {
    Some(with_replacements_of(pack, scenario.clone(), 1))
        .filter(|one| one.validate().is_ok())
        .unwrap_or_else(|| scenario.clone())
}

/// Adds plain instances, and replaces as many as give the last step the flags of `pack`, or `most`.
fn with_replacements_of(pack: &[Scenario], mut scenario: Scenario, most: usize) -> Scenario {
    let mut names = (1..).map(|length| format!("extra{}", "_".repeat(length - 1)));
    let name = &names.find(|name| !scenario.schemas.contains_key(name)).unwrap_or_default();
    let last = scenario.steps.len() - 1;
    let own = &scenario.steps[last];
    let steps = pack.iter().flat_map(|one| &one.steps);
    let alike = steps.filter(|step| step.invocation() == own.invocation());
    let flags: usize = alike.map(|step| step.replace.len()).sum();
    let count = flags.min(most).saturating_sub(own.replace.len());
    if count > 0 {
        scenario.schemas.insert(name.clone(), Schema::default());
        for step in &mut scenario.steps {
            step.resources
                .push(Resource { repeat: Some(Repeat::Count(count)), ..Resource::new(name, name) });
            if !step.targets.is_empty() && !step.command.edits_state() {
                step.targets.insert(name.clone());
            }
        }
        let instances = scenario.steps[last].instances(name);
        scenario.steps[last].replace.extend(instances);
    }
    scenario
}

/// Merges `scenario` and `others`, the other scenarios of its pack, into one scenario with as many
/// steps as `scenario` has. They must all run the same commands.
fn join(scenario: &Scenario, others: &[Scenario]) -> Scenario {
    let mut joined = scenario.clone();
    for (number, other) in others.iter().enumerate() {
        let own = |name: &str| {
            let (root, rest) = name.split_at(name.find(['.', '[']).unwrap_or(name.len()));
            if name.is_empty() { String::new() } else { format!("{root}_{number}{rest}") }
        };
        let own_schemas = |schemas: &Schemas| {
            schemas.iter().map(|(kind, schema)| (own(kind), schema.clone())).collect::<Schemas>()
        };
        joined.schemas.extend(own_schemas(&other.schemas));
        joined.slow.extend(other.slow.iter().map(|name| own(name)));
        for (into, mut step) in joined.steps.iter_mut().zip(other.steps.iter().cloned()) {
            step.rename(&own);
            step.resources.iter_mut().for_each(|resource| resource.kind = own(&resource.kind));
            into.schemas.extend(own_schemas(&step.schemas));
            into.resources.extend(step.resources);
            into.outputs.extend(step.outputs.into_iter().map(|(name, value)| (own(&name), value)));
            into.removed.extend(step.removed);
            into.drift.extend(step.drift);
            into.faults.extend(step.faults);
            into.replace.extend(step.replace);
            into.excludes.extend(step.excludes);
            if !step.command.edits_state() {
                into.moved.extend(step.moved);
                into.targets.extend(step.targets);
            }
        }
    }
    repair::scenario(&mut joined);
    joined
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_small_stand_in_has_as_many_replace_flags_as_the_pack() {
        let scenario = |replace: &[&str]| {
            let step = json!({"replace": replace, "resources": [{"name": "a", "type": "thing"}]});
            let whole = json!({"format": 1, "schemas": {"thing": {}}, "steps": [step]});
            Scenario::parse("", &whole.to_string()).unwrap()
        };
        let all = stand_ins_for_pack(&scenario(&[]), &vec![scenario(&["a"]); 5]);
        let sizes =
            all.iter().map(|one| (one.steps[0].resources.len(), one.steps[0].replace.len()));
        assert_eq!(sizes.collect::<Vec<_>>(), [(3, 0), (4, 5), (6, 5)]);
    }
}
