//! Reads the plan that `show -json` prints.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value as Json;

use super::evaluation;
use super::hcl::{BUILT_IN, address};
use super::printed::Totals;
use super::stream::action;
use crate::engine::Batch;
use crate::plugin::{Catalogue, Served};
use crate::scenario::{Path, Segment, Value, WRITE_ONLY};
use crate::trace::{Action, Change};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Plan {
    resource_changes: Vec<Entry>,
    resource_drift: Vec<Entry>,
    output_changes: BTreeMap<String, Detail>,
    planned_values: PlannedValues,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PlannedValues {
    root_module: Module,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Module {
    resources: Vec<Planned>,
    child_modules: Vec<Module>,
}

#[derive(Deserialize)]
struct Planned {
    address: String,
}

impl Module {
    fn addresses(&self) -> Vec<&str> {
        let own = self.resources.iter().map(|resource| resource.address.as_str());
        own.chain(self.child_modules.iter().flat_map(Self::addresses)).collect()
    }
}

#[derive(Deserialize)]
struct Entry {
    address: String,
    previous_address: Option<String>,
    deposed: Option<String>,
    change: Detail,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Detail {
    actions: Vec<String>,
    before: Json,
    after: Json,
    after_unknown: Json,
    after_sensitive: Json,
    replace_paths: Vec<Vec<Json>>,
    importing: Option<Json>,
}

/// Replaces what the stream said of each member's plan with the plan in full.
pub(super) fn read(
    text: &str,
    catalogue: &Catalogue,
    batch: &mut Batch<'_>,
) -> Result<Totals, String> {
    let plan: Plan = serde_json::from_str(text).map_err(|cause| cause.to_string())?;
    for said in batch.members.iter_mut().map(|member| &mut member.said) {
        (said.plan, said.drift, said.planned_marks) = Default::default();
        (said.planned_outputs, said.promised) = (Some(BTreeMap::new()), Some(BTreeSet::new()));
    }
    let find = |text| {
        let found = address::parse(text)
            .and_then(|parsed| Some((catalogue.get(parsed.type_name)?, parsed)));
        found.ok_or("it has a resource of no known type")
    };
    for (entries, is_drift) in [(&plan.resource_changes, false), (&plan.resource_drift, true)] {
        for entry in entries.iter().filter(|entry| !is_helper(&entry.address)) {
            let (served, parsed) = find(&entry.address)?;
            let member = &mut batch.members[served.member];
            let previous = entry.previous_address.as_deref().and_then(address::parse);
            let moved_from = previous.map(|previous| previous.ours(&member.tag()));
            let change =
                Change { moved_from, ..change(&parsed.ours(&member.tag()), entry, served) };
            let has_write_only =
                served.abilities.write_only && !entry.change.after[WRITE_ONLY].is_null();
            member
                .said
                .exposed
                .extend(has_write_only.then_some(("a write-only value", "the saved plan")));
            if !is_drift {
                let marks = Value::from_plain(&entry.change.after_sensitive);
                let paths = marks.paths_to(&|part| *part == Value::Bool(true));
                member.said.planned_marks.add(&change.name, paths);
            }
            if is_drift { &mut member.said.drift } else { &mut member.said.plan }
                .extend((!parsed.is_data).then_some(change));
        }
    }
    for text in
        plan.planned_values.root_module.addresses().into_iter().filter(|text| !is_helper(text))
    {
        let (served, parsed) = find(text)?;
        let member = &mut batch.members[served.member];
        let name = parsed.ours(&member.tag());
        member.said.promised.get_or_insert_default().extend((!parsed.is_data).then_some(name));
    }
    for (name, change) in
        plan.output_changes.iter().filter(|(_, change)| change.actions != ["delete"])
    {
        let (member, own) = batch.owner_of(name).ok_or("it has an output of no known name")?;
        let value = with_unknowns(&change.after, &change.after_unknown);
        if let Some(form) = evaluation::of_output(member, own) {
            form.planned = Some(value);
            continue;
        }
        member.said.planned_outputs.get_or_insert_default().insert(own.to_owned(), value);
        member.said.planned_marks.add_output(own, change.after_sensitive == true);
    }
    Ok(totals(&plan))
}

fn is_helper(address: &str) -> bool {
    address::parse(address).is_some_and(|parsed| parsed.type_name == BUILT_IN)
}

fn totals(plan: &Plan) -> Totals {
    let is_managed =
        |entry: &&Entry| address::parse(&entry.address).is_some_and(|parsed| !parsed.is_data);
    let changes = || plan.resource_changes.iter().filter(is_managed).map(|entry| &entry.change);
    let count = |verb: &str| {
        changes().filter(|change| change.actions.iter().any(|one| one == verb)).count()
    };
    [
        changes().filter(|change| change.importing.is_some()).count(),
        count("create"),
        count("update"),
        count("delete"),
    ]
}

fn change(name: &str, entry: &Entry, served: &Served) -> Change {
    let (detail, imports) = (&entry.change, entry.change.importing.is_some());
    let (action, create_first) = match detail.actions.as_slice() {
        [first, _] => (Action::Replace, Some(first == "create")),
        [only] if only == "no-op" && imports => (Action::Import, None),
        verbs => (verbs.first().map_or(Action::Same, |verb| action(verb)), None),
    };
    let whole =
        |value: Value| Some(if value.is_null() { value } else { served.block.conform(&value) });
    Change {
        deposed: entry.deposed.is_some(),
        create_first,
        before: whole(Value::from_plain(&detail.before)),
        after: whole(with_unknowns(&detail.after, &detail.after_unknown))
            .filter(|_| action != Action::Forget),
        causes: Some(
            detail.replace_paths.iter().map(|path| Path::new(path.iter().map(segment))).collect(),
        ),
        imports,
        ..Change::new(name, action)
    }
}

pub(super) fn segment(step: &Json) -> Segment {
    match step.as_u64().and_then(|index| index.try_into().ok()) {
        Some(index) => Segment::Index(index),
        None => Segment::Key(step.as_str().unwrap_or_default().to_owned()),
    }
}

/// A plan leaves unknown values out, and marks them `true` in a structure of the same shape.
fn with_unknowns(known: &Json, unknown: &Json) -> Value {
    match (known, unknown) {
        (_, Json::Bool(true)) => Value::Unknown,
        (Json::Array(items), Json::Array(_)) => Value::List(
            items.iter().enumerate().map(|(at, item)| with_unknowns(item, &unknown[at])).collect(),
        ),
        (Json::Object(entries), Json::Object(marks)) => {
            let keys = entries.keys().chain(marks.keys());
            Value::map(keys.map(|key| (key, with_unknowns(&known[key], &unknown[key]))))
        }
        _ => Value::from_plain(known),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::engine::fixture::{damaged, observe};

    fn sound() -> Json {
        let change = json!({"actions": ["create", "delete"], "before": {"tags": ["x"]}, "after": {"tags": [null]}, "after_unknown": {"tags": [true]}, "replace_paths": [["tags", 0]]});
        json!({
            "resource_changes": [{"address": "sim_thing.a", "previous_address": "sim_thing.b[0]", "change": change}],
            "output_changes": {"o": change},
            "planned_values": {"root_module": {"resources": [{"address": "sim_thing.a"}]}},
        })
    }

    #[test]
    fn a_replacement_has_its_order_its_cause_and_its_unknowns() {
        let said = observe(|catalogue, batch| {
            assert_eq!(read(&sound().to_string(), catalogue, batch), Ok([0, 1, 0, 1]))
        });
        let change = said.change("a").unwrap();
        assert_eq!(
            (change.create_first, change.causes.clone()),
            (Some(true), Some(vec!["tags[0]".parse().unwrap()]))
        );
        assert!(!change.after.as_ref().unwrap().is_known());
    }

    proptest! {
        #[test]
        fn a_damaged_plan_is_refused_or_read_whole(plan in damaged(sound())) {
            let mut is_read = false;
            let said = observe(|catalogue, batch| is_read = read(&plan.to_string(), catalogue, batch).is_ok());
            let listed = plan["resource_changes"].as_array().map(Vec::len);
            prop_assert!(!is_read || listed.is_none_or(|listed| listed == said.plan.len()));
        }
    }
}
