//! Merges the members' states into one checkpoint for a call, and splits it again afterwards.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::secrets;
use crate::engine::{Batch, Member};
use crate::plugin::pulumi::bridged::{from_pulumi, path_from_pulumi};
use crate::plugin::pulumi::property::{SECRET, SIGNATURE, UNKNOWNS};
use crate::plugin::pulumi::{
    COMPONENT, HeldUrns, PROJECT, REGION, STACK, STACK_TYPE, address_in, is_provider, parse_urn,
    stack_name, urn,
};
use crate::plugin::{Catalogue, Served, type_name};
use crate::scenario::{ID, Path, Value};
use crate::trace::{CORRUPT_SNAPSHOT, Failure, FailureKind, Instance, ServedBy};

pub(super) const ORGANIZATION: &str = "organization";

/// Members' states may come from different calls, so all give a default provider this id.
const DEFAULT_PROVIDER_ID: &str = "00000000-0000-4000-8000-000000000000";

fn is_default_provider(urn: &str) -> bool {
    is_provider(urn) && parse_urn(urn).is_some_and(|(_, name)| name.starts_with("default"))
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

fn urn_of(resource: &Json) -> &str {
    resource["urn"].as_str().unwrap_or_default()
}

/// The URN in an entry's reference to its provider.
fn provider_urn(resource: &Json) -> Option<&str> {
    Some(resource["provider"].as_str()?.rsplit_once("::")?.0)
}

/// The deployment in a checkpoint. The state commands of older releases capitalise its key.
pub(super) fn deployment(checkpoint: &Json) -> Option<&Json> {
    ["latest", "Latest"]
        .into_iter()
        .map(|key| &checkpoint["checkpoint"][key])
        .find(|one| one.is_object())
}

/// The checkpoint of `stack`, with nothing in it.
pub(super) fn empty(stack: &str) -> Json {
    let manifest = json!({"time": "2000-01-01T00:00:00Z", "magic": "", "version": ""});
    let latest = json!({"manifest": manifest, "secrets_providers": secrets::manager()});
    json!({"version": 3, "checkpoint": {"stack": format!("{ORGANIZATION}/{PROJECT}/{stack}"), "latest": latest}})
}

pub(super) fn join(batch: &Batch<'_>) -> Json {
    let saved = |part: &'static str| batch.members.iter().map(move |member| &member.saved[part]);
    let outputs = saved("outputs").filter_map(Json::as_object).flatten();
    let outputs: Json = outputs.map(|(name, output)| (name, output.clone())).collect();
    let stack = json!({"urn": urn(STACK_TYPE, &stack_name()), "custom": false, "type": STACK_TYPE, "outputs": outputs});
    let providers = saved("providers").flat_map(items).unique_by(|one| urn_of(one));
    let resources = [&stack].into_iter().chain(providers).chain(saved("resources").flat_map(items));
    let mut joined = empty(STACK);
    joined["checkpoint"]["latest"]["resources"] = resources.cloned().collect();
    joined["checkpoint"]["latest"]["pending_operations"] =
        saved("pending").flat_map(items).cloned().collect();
    joined
}

/// The URNs of a member's entries among `resources`.
pub(super) fn held_urns(resources: &Json, prefix: &str) -> HeldUrns {
    let own = items(resources).filter(|one| one["type"] != STACK_TYPE);
    let mut held = HeldUrns::new();
    for urn in own.sorted_by_key(|one| one["delete"] == true).map(urn_of).unique() {
        if let Some(address) = address_in(urn, prefix) {
            held.entry(address.to_owned()).or_default().push(urn.to_owned());
        }
    }
    held
}

fn owner<'b, 'a>(batch: &'b mut Batch<'a>, urn: &str) -> Option<&'b mut Member<'a>> {
    let (kind, name) = parse_urn(urn)?;
    let tagged = if is_provider(urn) { name } else { kind };
    batch.members.iter_mut().find(|member| tagged.starts_with(&type_name(&member.prefix, "")))
}

/// An entry as a member keeps it.
fn portable(resource: &Json) -> Json {
    let mut kept = resource.clone();
    if is_default_provider(urn_of(resource)) {
        kept["id"] = DEFAULT_PROVIDER_ID.into();
    }
    if let Some(urn) = provider_urn(resource).filter(|urn| is_default_provider(urn)) {
        kept["provider"] = format!("{urn}::{DEFAULT_PROVIDER_ID}").into();
    }
    kept
}

fn keep(member: &mut Member<'_>, part: &str, entry: Json) {
    member.saved[part].as_array_mut().into_iter().for_each(|saved| saved.push(entry.clone()));
}

pub(super) fn part(
    bytes: &[u8],
    catalogue: &Catalogue,
    batch: &mut Batch<'_>,
) -> Result<(), String> {
    let state: Json = serde_json::from_slice(bytes).map_err(|cause| cause.to_string())?;
    let latest = deployment(&state).ok_or("it has no deployment")?;
    for member in &mut batch.members {
        member.saved = json!({"providers": [], "resources": [], "outputs": {}, "pending": []});
    }
    for pending in items(&latest["pending_operations"]) {
        if let Some(member) = owner(batch, urn_of(&pending["resource"])) {
            keep(
                member,
                "pending",
                json!({"type": pending["type"], "resource": portable(&pending["resource"])}),
            );
        }
    }
    let resources = || items(&latest["resources"]);
    let providers = resources().filter(|one| is_provider(urn_of(one)));
    let providers: BTreeMap<String, &Json> = providers
        .map(|one| (format!("{}::{}", urn_of(one), one["id"].as_str().unwrap_or_default()), one))
        .collect();
    let pending = || resources().filter(|resource| resource["pendingReplacement"] == true);
    let needed_by_pending: BTreeSet<&str> = pending().flat_map(needs).collect();
    let mut seen = BTreeSet::new();
    for resource in resources() {
        let own = urn_of(resource);
        let is_sound = needs(resource).chain(provider_urn(resource)).all(|urn| seen.contains(urn));
        seen.insert(own);
        if resource["type"] == STACK_TYPE {
            part_outputs(&resource["outputs"], batch)?;
        }
        let Some(member) = owner(batch, own) else { continue };
        keep(member, "resources", portable(resource));
        let Some((served, name)) =
            parse_urn(own).and_then(|(kind, name)| Some((catalogue.get(kind)?, name)))
        else {
            continue;
        };
        // An entry pending replacement has been deleted, and an external one is only read.
        let is_there = resource["pendingReplacement"] != true && resource["external"] != true;
        let provider = resource["provider"].as_str().and_then(|reference| providers.get(reference));
        member.said.state.0.extend(is_there.then(|| Instance {
            flaw: (!is_sound).then(|| UNSOUND.to_owned()),
            has_pending_dependent: needed_by_pending.contains(own),
            is_deleted_with_pending: pending().any(|one| one["urn"] == resource["deletedWith"]),
            provider: provider.and_then(|entry| served_by(entry, &member.prefix)),
            ..instance(name, resource, served, &member.prefix)
        }));
        let marks = |side: &str| {
            secret_paths(&resource[side])
                .iter()
                .map(|path| path_from_pulumi(&served.block, path))
                .collect_vec()
        };
        member.said.stored_marks.add(name, marks("outputs"));
        member.said.input_marks.add(name, marks("inputs"));
    }
    let is_alone = batch.members.len() == 1;
    for member in &mut batch.members {
        let pending = items(&member.saved["pending"]).map(|one| &one["resource"]);
        let used: BTreeSet<&str> =
            items(&member.saved["resources"]).chain(pending).filter_map(provider_urn).collect();
        let defaults = providers.values().filter(|one| is_default_provider(urn_of(one)));
        let kept =
            defaults.filter(|one| is_alone || used.contains(urn_of(one))).map(|one| portable(one));
        member.saved["providers"] = kept.collect();
        let [tagged, plain] = [member.prefix.as_str(), ""].map(|prefix| type_name(prefix, ""));
        member.said.urns = held_urns(&member.saved["resources"], &member.prefix);
        member.said.urns.values_mut().flatten().for_each(|urn| *urn = urn.replace(&tagged, &plain));
    }
    Ok(())
}

/// Fails a member whose state the engine would refuse: each entry has to come after all that it names,
/// and only one of a URN may be current.
pub(super) fn check_integrity(member: &mut Member<'_>) {
    let (mut seen, mut current) = (BTreeSet::new(), BTreeSet::new());
    let is_shared =
        |named: &str| named.contains(STACK_TYPE) || named.ends_with(DEFAULT_PROVIDER_ID);
    let flaw = items(&member.saved["resources"]).find_map(|entry| {
        let own = urn_of(entry);
        let mut named = needs(entry).chain(entry["provider"].as_str());
        let missing = named.find(|other| !is_shared(other) && !seen.contains(*other));
        seen.extend([
            own.to_owned(),
            format!("{own}::{}", entry["id"].as_str().unwrap_or_default()),
        ]);
        let is_second = entry["delete"] != true && !current.insert(own);
        let missing =
            missing.map(|other| format!("{own} names {other}, which does not come before it"));
        missing.or(is_second.then(|| format!("{own} is there twice")))
    });
    if let Some(flaw) = flaw {
        member.said.note_failure(Failure::new(FailureKind::Error, CORRUPT_SNAPSHOT, &flaw));
    }
}

fn part_outputs(outputs: &Json, batch: &mut Batch<'_>) -> Result<(), String> {
    for (name, output) in outputs.as_object().into_iter().flatten() {
        let (member, own) = batch.owner_of(name).ok_or("it has an output of no known name")?;
        member.said.outputs.insert(own.to_owned(), read_one(output));
        member.said.stored_marks.add_output(own, !secret_paths(output).is_empty());
        member.saved["outputs"][name] = output.clone();
    }
    Ok(())
}

/// `None` for a default provider.
fn served_by(provider: &Json, prefix: &str) -> Option<ServedBy> {
    Some(ServedBy {
        name: address_in(urn_of(provider), prefix)?.to_owned(),
        region: read_one(&provider["inputs"][REGION]),
        is_deposed: provider["delete"] == true,
    })
}

const UNSOUND: &str = "names a resource that does not come before it";

/// The URNs that an entry names.
fn needs(resource: &Json) -> impl Iterator<Item = &str> {
    let by_property =
        resource["propertyDependencies"].as_object().into_iter().flat_map(|all| all.values());
    let lists = by_property
        .chain([&resource["dependencies"], &resource["replaceWith"]])
        .filter_map(Json::as_array)
        .flatten();
    lists.chain([&resource["parent"], &resource["deletedWith"]]).filter_map(Json::as_str)
}

fn instance(name: &str, resource: &Json, served: &Served, prefix: &str) -> Instance {
    let flag = |key: &str| resource[key] == true;
    let name_in = |urn: &str| address_in(urn, prefix).map(str::to_owned);
    let parent = resource["parent"].as_str().filter(|urn| !urn.contains(STACK_TYPE));
    let is_container = |urn: &str| {
        urn.contains(STACK_TYPE)
            || parse_urn(urn).is_some_and(|(kind, _)| kind.ends_with(COMPONENT))
    };
    let mut values = values_of(&resource["outputs"], served);
    values.insert(ID, Value::from_plain(&resource["id"]));
    let by_property = resource["propertyDependencies"].as_object().into_iter().flatten();
    let attribute_needs = by_property.flat_map(|(property, urns)| {
        let urns = urns.as_array().into_iter().flatten().filter_map(Json::as_str);
        let attribute =
            path_from_pulumi(&served.block, &Path::attribute(property)).root().map(str::to_owned);
        urns.filter_map(name_in).filter_map(move |needed| Some((attribute.clone()?, needed)))
    });
    Instance {
        attribute_needs: attribute_needs.collect(),
        deposed: flag("delete"),
        tainted: flag("taint"),
        unfinished: resource["initErrors"].is_array(),
        needs: needs(resource).filter(|urn| !is_container(urn)).filter_map(name_in).collect(),
        protect: flag("protect"),
        retain_on_delete: flag("retainOnDelete"),
        deleted_with: resource["deletedWith"].as_str().and_then(name_in),
        trigger: read_one(&resource["replacementTrigger"]),
        parent: Some(parent.and_then(name_in).unwrap_or_default()),
        inputs: Some(values_of(&resource["inputs"], served)),
        ..Instance::new(name, &served.kind, values)
    }
}

/// A resource's inputs or outputs, as its schema has them.
pub(super) fn values_of(properties: &Json, served: &Served) -> Value {
    served.block.conform(&from_pulumi(&served.block, &read(properties)))
}

fn secret_paths(property: &Json) -> Vec<Path> {
    Value::from_plain(property).paths_to(&|part| part.field(SIGNATURE).as_str() == Some(SECRET))
}

fn read_one(property: &Json) -> Value {
    read(&json!({ "value": property })).field("value").clone()
}

/// Properties as state and events write them. A secret that is masked reads as unknown.
pub(super) fn read(properties: &Json) -> Value {
    let properties =
        if properties.is_null() { Value::empty_map() } else { Value::from_plain(properties) };
    properties.replace(&mut |part| match part.as_str() {
        Some(text) => (UNKNOWNS.contains(&text) || text == "[secret]").then_some(Value::Unknown),
        None => (part.field(SIGNATURE).as_str() == Some(SECRET)).then(|| {
            // A secret inside another is not encrypted a second time.
            let ciphertext = part.field("ciphertext").as_str().unwrap_or_default();
            let plain =
                secrets::decrypt(ciphertext).or_else(|| serde_json::from_str(ciphertext).ok());
            plain.map_or(Value::Unknown, |plain| read_one(&plain))
        }),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::engine::fixture::{damaged, observe};

    fn sound() -> Json {
        let secret = json!({SIGNATURE: SECRET, "ciphertext": "v1:AAAA:AAAA"});
        let resources = json!([
            {"urn": urn(STACK_TYPE, &stack_name()), "type": STACK_TYPE, "outputs": {"o": secret}},
            {"urn": urn("sim:index:sim_thing", "a"), "custom": true, "id": "a@1", "outputs": {"tags": [secret]}, "propertyDependencies": {"tags": ["x"]}},
        ]);
        json!({"checkpoint": {"latest": {"resources": resources}}})
    }

    proptest! {
        #[test]
        fn whatever_is_parted_joins_and_parts_the_same(state in damaged(sound())) {
            let mut joined = None;
            let first = observe(|catalogue, batch| joined = part(state.to_string().as_bytes(), catalogue, batch).ok().map(|()| join(batch).to_string()));
            if let Some(joined) = joined {
                let second = observe(|catalogue, batch| part(joined.as_bytes(), catalogue, batch).unwrap());
                let objects = |state: crate::trace::State| state.0.into_iter().map(|held| (held.name, held.values)).collect_vec();
                prop_assert_eq!(objects(second.state), objects(first.state));
            }
        }
    }
}
