//! Shrinking for real providers, mostly by removal. Their schemas cannot be changed, and an
//! invented value might name a real object.

use itertools::Itertools;

use super::{Edit, Edits, Grain, Shrink};
use crate::scenario::origin::STEM;
use crate::scenario::{Drift, Mode, Path, Scenario, Value};
use crate::strategies::real_provider::{drop_unused_needs, names};

/// Shrinks scenarios with a real provider's types. Invalid edits are not repaired, since that would
/// invent values.
pub(crate) struct FixedTypes;

impl Shrink for FixedTypes {
    fn edits(&self, scenario: &Scenario) -> Vec<Edit> {
        let mut edits = Edits::default();
        propose(scenario, &mut edits);
        edits.0
    }

    /// Only the last step and the apply before it, and any drift in between: with the attribute at
    /// fault, with all that the history edits, and with everything.
    fn guesses(&self, scenario: &Scenario, _: &str, at_fault: &Path) -> Vec<Scenario> {
        let (mut short, last) = (scenario.clone(), scenario.steps.len().saturating_sub(1));
        let apply = scenario.steps[..last].iter().rposition(|step| step.command.applies());
        let drifts =
            (apply.unwrap_or(last)..last).filter(|at| !scenario.steps[*at].drift.is_empty());
        short.steps = apply
            .into_iter()
            .chain(drifts)
            .chain([last])
            .dedup()
            .map(|index| scenario.steps[index].clone())
            .collect();
        let Some(own) = scenario.tested() else { return Vec::new() };
        let configs = short.steps.iter().filter_map(|step| Some(&step.resource(&own.name)?.values));
        let edits = configs.tuple_windows().flat_map(|(old, new)| old.differences(new));
        let edited = edits.filter_map(|one| Some(one.path.root()?.to_owned())).collect_vec();
        let drifts = short.steps.iter().flat_map(|step| &step.drift);
        let drifted = drifts.filter_map(|drift| match drift {
            Drift::Set { attribute, .. } => Some(attribute.as_str()),
            _ => None,
        });
        let at_fault = drifted.chain(at_fault.root()).collect_vec();
        let all_edited =
            at_fault.iter().copied().chain(edited.iter().map(String::as_str)).collect_vec();
        let bare = [at_fault, all_edited].map(|kept| with_only(&short, &kept));
        bare.into_iter().chain([short.clone()]).filter(|guess| guess.validate().is_ok()).collect()
    }

    fn guesses_mostly_hold(&self) -> bool {
        true
    }
}

/// The scenario with only the attributes that are `kept`, and those without which nothing is created.
fn with_only(scenario: &Scenario, kept: &[&str]) -> Scenario {
    let mut bare = scenario.clone();
    let Some(tested) = scenario.tested() else { return bare };
    let schema = scenario.schemas.get(&tested.kind).cloned().unwrap_or_default();
    let origin = schema.origin.clone().unwrap_or_default();
    let is_kept = |name: &String| {
        kept.contains(&name.as_str())
            || schema.attributes.get(name).is_some_and(|own| own.mode == Mode::Required)
            || origin.essential.contains(name)
            || origin.pinned.iter().any(|at| at.split('.').next() == Some(name))
    };
    for own in bare.resources_mut().filter(|own| own.name == tested.name) {
        let entries = own.values.entries().filter(|(name, _)| is_kept(name));
        own.values = Value::map(entries.map(|(name, value)| (name.clone(), value.clone())));
        own.create_before_destroy = false;
    }
    drop_unused_needs(&mut bare);
    bare
}

fn propose(scenario: &Scenario, edits: &mut Edits) {
    let Some(own) = scenario.tested() else { return };
    let name = own.name.as_str();
    let schema = scenario.schemas.get(&own.kind).cloned().unwrap_or_default();
    let pinned = schema.origin.clone().unwrap_or_default().pinned;
    let block = schema.block();
    let is_free = |path: &Path| {
        (1..=path.segments().len())
            .all(|length| !pinned.contains(&names(&block, &path.prefix(length))))
    };
    let versions = scenario
        .steps
        .iter()
        .map(|step| step.resource(name))
        .enumerate()
        .filter_map(|(index, own)| Some((index, own?)));
    let paths = versions
        .clone()
        .flat_map(|(_, own)| own.values.paths())
        .filter(is_free)
        .sorted()
        .dedup()
        .collect_vec();
    let optional = paths.iter().filter(|path| {
        schema.attributes.get(&path.to_string()).is_some_and(|own| own.mode != Mode::Required)
    });
    let optional = optional.cloned().collect_vec();
    for kept in optional.iter().cloned().map(Some).chain([None]) {
        let others =
            optional.iter().filter(|path| Some(*path) != kept.as_ref()).cloned().collect_vec();
        edits.of_resource(Grain::Coarse, (name, None), &format!("only {kept:?}"), move |own| {
            others.iter().for_each(|path| drop(own.values.remove(path)));
        });
    }
    for need in
        scenario.resources().map(|one| one.name.clone()).unique().filter(|other| other != name)
    {
        edits.of_steps(Grain::Coarse, None, &format!("no {need}"), move |step| {
            step.resources.retain(|one| one.name != need)
        });
    }
    let values = versions
        .clone()
        .flat_map(|(_, own)| paths.iter().filter_map(|path| own.values.get(path)?.as_str()));
    for old in values.unique() {
        let Some(new) = plainer(old)
            .filter(|new| scenario.resources().all(|one| !one.values.parts().contains(&new)))
        else {
            continue;
        };
        let old = Value::from(old);
        edits.of_resource(Grain::Fine, (name, None), &format!("{new} for {old}"), move |own| {
            own.values = own.values.replace(&mut |part| (*part == old).then(|| new.clone()));
        });
    }
    // Later elements first, so that removing one does not renumber the next.
    for path in paths.into_iter().rev() {
        edits.of_resource(Grain::Medium, (name, None), &format!("no {path}"), move |own| {
            drop(own.values.remove(&path))
        });
    }
    for (index, version) in versions {
        for (attribute, value) in
            version.values.entries().map(|(name, value)| (name.clone(), value.clone()))
        {
            edits.of_resource(
                Grain::Fine,
                (name, None),
                &format!("{attribute} = {value}"),
                move |own| {
                    if !own.values.field(&attribute).is_null() {
                        own.values.insert(&attribute, Value::clone(&value));
                    }
                },
            );
        }
        edits.of_resource(Grain::Coarse, (name, Some(index)), "no probe", |own| {
            (own.import, own.import_form, own.ignore_changes) = Default::default()
        });
        edits.of_steps(Grain::Coarse, Some(index), "no drift", |step| step.drift.clear());
    }
    edits.of_resource(Grain::Coarse, (name, None), "destroy first", |own| {
        own.create_before_destroy = false
    });
    edits.of_resource(Grain::Coarse, (name, None), "all known", |own| {
        own.values = crate::strategies::real_provider::without_unknowns(&own.values)
    });
    edits.of_steps(Grain::Coarse, None, "no upgrade", |step| step.before_upgrade = false);
    for index in (0..scenario.steps.len()).rev() {
        edits.add(Grain::Sweeping, format!("no step {index}"), move |scenario| {
            scenario
                .steps
                .drain(index.min(scenario.steps.len())..(index + 1).min(scenario.steps.len()));
        });
    }
    for start in 1..scenario.steps.len() {
        edits.add(Grain::Sweeping, format!("from step {start}"), move |scenario| {
            if scenario.steps.get(start).is_some_and(|step| step.command.applies()) {
                scenario.steps.drain(..start);
            }
        });
    }
}

/// A simpler form of `text`: `samestate_a` for a generated name, or the date alone for a timestamp.
fn plainer(text: &str) -> Option<Value> {
    let day = text.split_once('T').map(|(day, _)| day).filter(|day| {
        day.len() == 10 && day.chars().all(|letter| letter.is_ascii_digit() || letter == '-')
    });
    if text.starts_with(STEM) {
        Some(Value::String(format!("{STEM}_a")))
    } else {
        day.map(Value::from)
    }
}
