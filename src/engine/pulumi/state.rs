//! Merges the members' states into one checkpoint for a call, and splits it again afterwards.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::secrets;
use crate::engine::Batch;
use crate::plugin::pulumi::property::{SECRET, SIGNATURE, UNKNOWNS};
use crate::plugin::pulumi::{COMPONENT, PROJECT, STACK, STACK_TYPE, parse_urn, stack_name, urn};
use crate::plugin::{Catalogue, PROVIDER, Served};
use crate::scenario::{ID, Value};
use crate::trace::Instance;

/// Members' states may come from different calls, so all are pointed at this one provider instance.
const PROVIDER_ID: &str = "00000000-0000-4000-8000-000000000000";

pub(super) fn join(batch: &Batch<'_>) -> String {
    let provider_type = format!("pulumi:providers:{PROVIDER}");
    let provider = urn(&provider_type, "default");
    let saved = || batch.members.iter().map(|member| &member.saved);
    let outputs = saved().filter_map(|saved| saved["outputs"].as_object()).flatten();
    let outputs: Json = outputs.map(|(name, output)| (name, output.clone())).collect();
    let mut resources = vec![
        json!({"urn": urn(STACK_TYPE, &stack_name()), "custom": false, "type": STACK_TYPE, "outputs": outputs}),
        json!({"urn": provider, "custom": true, "id": PROVIDER_ID, "type": provider_type}),
    ];
    let adopted = |resource: &Json| {
        let mut resource = resource.clone();
        if resource["custom"] == true {
            resource["provider"] = format!("{provider}::{PROVIDER_ID}").into();
        }
        resource
    };
    let adopted_operation = |pending: &Json| json!({"type": pending["type"], "resource": adopted(&pending["resource"])});
    resources
        .extend(saved().filter_map(|saved| saved["resources"].as_array()).flatten().map(adopted));
    let latest = json!({
        "manifest": {"time": "2000-01-01T00:00:00Z", "magic": "", "version": ""},
        "secrets_providers": secrets::manager(),
        "resources": resources,
        "pending_operations": saved().filter_map(|saved| saved["pending"].as_array()).flatten().map(adopted_operation).collect::<Json>(),
    });
    json!({"version": 3, "checkpoint": {"stack": format!("organization/{PROJECT}/{STACK}"), "latest": latest}}).to_string()
}

pub(super) fn part(
    bytes: &[u8],
    catalogue: &Catalogue,
    batch: &mut Batch<'_>,
) -> Result<(), String> {
    let mut state: Json = serde_json::from_slice(bytes).map_err(|cause| cause.to_string())?;
    let latest = state
        .pointer_mut("/checkpoint/latest")
        .and_then(Json::as_object_mut)
        .ok_or("it has no deployment")?;
    batch
        .members
        .iter_mut()
        .for_each(|member| member.saved = json!({"resources": [], "outputs": {}, "pending": []}));
    for pending in latest.get("pending_operations").and_then(Json::as_array).into_iter().flatten() {
        let owner = pending["resource"]["urn"]
            .as_str()
            .and_then(parse_urn)
            .and_then(|(kind, _)| catalogue.get(kind));
        let saved =
            owner.and_then(|served| batch.members[served.member].saved["pending"].as_array_mut());
        saved.into_iter().for_each(|saved| saved.push(pending.clone()));
    }
    let Some(Json::Array(resources)) = latest.remove("resources") else { return Ok(()) };
    let mut seen = BTreeSet::new();
    let pending = resources.iter().filter(|resource| resource["pendingReplacement"] == true);
    let needed_by_pending: BTreeSet<&str> = pending.flat_map(needs).collect();
    for resource in &resources {
        let own = resource["urn"].as_str().unwrap_or_default();
        let is_sound = needs(resource).all(|urn| seen.contains(urn));
        seen.insert(own);
        for (name, output) in resource["outputs"]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|_| resource["type"] == STACK_TYPE)
        {
            let (member, own) = batch.owner_of(name).ok_or("it has an output of no known name")?;
            member.said.outputs.insert(own.to_owned(), read_one(output));
            member.said.stored_marks.add_output(own, !secret_paths(output).is_empty());
            member.saved["outputs"][name] = output.clone();
        }
        let Some((kind, name)) = parse_urn(own) else { continue };
        let member = match catalogue.get(kind) {
            Some(served) => {
                let member = &mut batch.members[served.member];
                let flaw = (!is_sound).then(|| UNSOUND.to_owned());
                // An entry pending replacement has been deleted, and an external one is only read.
                let is_there =
                    resource["pendingReplacement"] != true && resource["external"] != true;
                member.said.state.0.extend(is_there.then(|| Instance {
                    flaw,
                    has_pending_dependent: needed_by_pending.contains(own),
                    ..instance(name, resource, served)
                }));
                member.said.stored_marks.add(name, secret_paths(&resource["outputs"]));
                Some(member)
            }
            None => {
                batch.owner_of(kind).filter(|_| kind.ends_with(COMPONENT)).map(|(member, _)| member)
            }
        };
        member
            .and_then(|member| member.saved["resources"].as_array_mut())
            .into_iter()
            .for_each(|saved| saved.push(resource.clone()));
    }
    Ok(())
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

fn instance(name: &str, resource: &Json, served: &Served) -> Instance {
    let flag = |key: &str| resource[key] == true;
    let name_in = |urn: &str| parse_urn(urn).map(|(_, name)| name.to_owned());
    let mut values = served.block.conform(&read(&resource["outputs"]));
    values.insert(ID, Value::from_plain(&resource["id"]));
    let by_property = resource["propertyDependencies"].as_object().into_iter().flatten();
    let attribute_needs = by_property.flat_map(|(property, urns)| {
        let urns = urns.as_array().into_iter().flatten().filter_map(Json::as_str);
        urns.filter_map(name_in).map(|needed| (property.clone(), needed))
    });
    Instance {
        attribute_needs: attribute_needs.collect(),
        deposed: flag("delete"),
        tainted: flag("taint"),
        unfinished: resource["initErrors"].is_array(),
        needs: needs(resource)
            .filter(|urn| resource["parent"] != *urn)
            .filter_map(name_in)
            .collect(),
        protect: flag("protect"),
        retain_on_delete: flag("retainOnDelete"),
        deleted_with: resource["deletedWith"].as_str().and_then(name_in),
        trigger: read_one(&resource["replacementTrigger"]),
        ..Instance::new(name, &served.kind, values)
    }
}

fn secret_paths(property: &Json) -> Vec<crate::scenario::Path> {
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
    use itertools::Itertools;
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
            let first = observe(|catalogue, batch| joined = part(state.to_string().as_bytes(), catalogue, batch).ok().map(|()| join(batch)));
            if let Some(joined) = joined {
                let second = observe(|catalogue, batch| part(joined.as_bytes(), catalogue, batch).unwrap());
                let objects = |state: crate::trace::State| state.0.into_iter().map(|held| (held.name, held.values)).collect_vec();
                prop_assert_eq!(objects(second.state), objects(first.state));
            }
        }
    }
}
