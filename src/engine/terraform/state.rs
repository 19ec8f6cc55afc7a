//! Merges the members' states into one file for a call, and splits it again afterwards, so that
//! each member can run its next step in a batch with any other scenarios.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::evaluation;
use super::hcl::{BUILT_IN, FORK_SOURCE, address};
use super::plan::segment;
use crate::engine::{Batch, Member};
use crate::plugin::terraform::stored;
use crate::plugin::{Catalogue, Served};
use crate::scenario::{Configuration, Path, Value, WRITE_ONLY, address as ours};
use crate::trace::Instance;

const LISTS: [&str; 2] = ["resources", "check_results"];

/// The key under which a member keeps an encrypted state file. Such a member has its call to itself.
const ENCRYPTED: &str = "encrypted";

/// Empty if no member has any state yet.
pub(super) fn join(batch: &Batch<'_>) -> Vec<u8> {
    let saved =
        || batch.members.iter().map(|member| &member.saved).filter(|saved| saved.is_object());
    let Some(mut state) = saved().next().cloned() else { return Vec::new() };
    if let Some(encrypted) = state[ENCRYPTED].as_str() {
        return encrypted.into();
    }
    for list in LISTS {
        state[list] =
            saved().filter_map(|saved| saved[list].as_array()).flatten().cloned().collect();
    }
    let outputs = saved().filter_map(|saved| saved["outputs"].as_object()).flatten();
    state["outputs"] = outputs.map(|(name, output)| (name, output.clone())).collect();
    state.to_string().into_bytes()
}

/// `pulled` is the state as the engine has decrypted it.
pub(super) fn part_encrypted(
    file: &[u8],
    pulled: &[u8],
    catalogue: &Catalogue,
    batch: &mut Batch<'_>,
) -> Result<(), String> {
    part(pulled, catalogue, batch)?;
    let file = String::from_utf8_lossy(file);
    for member in &mut batch.members {
        let is_readable = catalogue.keys().any(|kind| file.contains(kind));
        member.said.exposed.extend(is_readable.then_some(("plain text", "an encrypted state")));
        member.saved = json!({ ENCRYPTED: file });
    }
    Ok(())
}

pub(super) fn part(
    bytes: &[u8],
    catalogue: &Catalogue,
    batch: &mut Batch<'_>,
) -> Result<(), String> {
    if bytes.is_empty() {
        batch.members.iter_mut().for_each(|member| member.saved = Json::Null);
        return Ok(());
    }
    let mut header: serde_json::Map<String, Json> =
        serde_json::from_slice(bytes).map_err(|cause| cause.to_string())?;
    batch.note_ephemeral_values("state", bytes);
    let [resources, checks] =
        LISTS.map(|list| header.insert(list.into(), json!([])).unwrap_or_default());
    let outputs = header.insert("outputs".into(), json!({})).unwrap_or_default();
    let Json::Array(resources) = resources else { return Err("it lists no resources".into()) };
    for member in &mut batch.members {
        let (tag, all) = (member.tag(), checks.as_array().into_iter().flatten());
        member.saved = Json::Object(header.clone());
        member.said.stored_reads = Some(BTreeSet::new());
        member.saved["check_results"] =
            all.filter(|check| check["config_addr"].to_string().contains(&tag)).cloned().collect();
    }
    for (name, output) in outputs.as_object().into_iter().flatten() {
        let (member, own) = batch.owner_of(name).ok_or("it has an output of no known name")?;
        if let Some(form) = evaluation::of_output(member, own) {
            evaluation::note_stored(form, output);
            continue;
        }
        member.said.outputs.insert(own.to_owned(), Value::from_plain(&output["value"]));
        member.said.stored_marks.add_output(own, output["sensitive"] == true);
        member.saved["outputs"][name] = output.clone();
    }
    for resource in resources.into_iter().filter(|resource| resource["type"] != BUILT_IN) {
        let served = resource["type"].as_str().and_then(|name| catalogue.get(name));
        let served = served.ok_or("it has a resource of no known type")?;
        let member = &mut batch.members[served.member];
        for object in resource["instances"].as_array().into_iter().flatten() {
            let instance = instance(&resource, object, served, member)
                .ok_or("it has a resource with no address")?;
            if resource["mode"] != "managed" {
                let is_data = resource["mode"] == "data";
                member
                    .said
                    .stored_reads
                    .get_or_insert_default()
                    .extend(is_data.then_some(instance.name));
                continue;
            }
            let has_write_only =
                served.abilities.write_only && !object["attributes"][WRITE_ONLY].is_null();
            member.said.exposed.extend(has_write_only.then_some(("a write-only value", "state")));
            member.said.stored_marks.add(&instance.name, sensitive_paths(object));
            member.said.state.0.push(instance);
        }
        if let Json::Array(own) = &mut member.saved["resources"] {
            own.push(resource);
        }
    }
    Ok(())
}

/// A step of such a path is `{"value": NAME}`, or `{"value": {"value": KEY}}` for an element.
fn sensitive_paths(object: &Json) -> impl Iterator<Item = Path> {
    let step = |step: &Json| segment(step["value"].get("value").unwrap_or(&step["value"]));
    let paths = object["sensitive_attributes"].as_array().into_iter().flatten();
    paths.filter_map(Json::as_array).map(move |steps| Path::new(steps.iter().map(step)))
}

/// Our name for `provider["SOURCE"].ALIAS["KEY"]`.
fn configuration(provider: &str, tag: &str) -> String {
    match provider.split_once("\"].") {
        _ if provider.contains(FORK_SOURCE) => Configuration::Fork.to_string(),
        Some((_, alias)) => alias.trim_start_matches(tag).replace('"', ""),
        None => String::new(),
    }
}

fn instance(
    resource: &Json,
    object: &Json,
    served: &Served,
    member: &Member<'_>,
) -> Option<Instance> {
    let local = format!("{}.{}", resource["type"].as_str()?, resource["name"].as_str()?);
    let parse = |text: &str| address::parse(text).map(|parsed| parsed.ours(&member.tag()));
    let block = parse(&ours::inside(resource["module"].as_str().unwrap_or_default(), &local))?;
    let key = object["index_key"]
        .as_str()
        .map(str::to_owned)
        .or(object["index_key"].as_u64().map(|index| index.to_string()));
    let needs = object["dependencies"].as_array().into_iter().flatten().filter_map(Json::as_str);
    Some(Instance {
        configuration: configuration(
            object["provider"].as_str().or(resource["provider"].as_str()).unwrap_or_default(),
            &served.tag,
        ),
        deposed: object["deposed"].is_string(),
        tainted: object["status"] == "tainted",
        needs: needs.filter_map(parse).collect(),
        create_before_destroy: Some(object["create_before_destroy"] == true),
        ..Instance::new(
            &ours::with_key(&block, key.as_deref()),
            &served.kind,
            stored(&served.block, &object["attributes"]),
        )
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::engine::fixture::{damaged, observe};

    fn sound() -> Json {
        let object = json!({"index_key": 0, "status": "tainted", "dependencies": ["sim_thing.b"], "attributes": {"id": "a@1", "tags": ["x"]}});
        json!({
            "resources": [{"mode": "managed", "module": "module.m", "type": "sim_thing", "name": "a", "instances": [object]}],
            "outputs": {"o": {"value": 1}},
            "check_results": [{"config_addr": "sim_thing.a"}],
        })
    }

    proptest! {
        #[test]
        fn whatever_is_parted_joins_and_parts_the_same(state in damaged(sound())) {
            let mut joined = None;
            let first = observe(|catalogue, batch| joined = part(state.to_string().as_bytes(), catalogue, batch).ok().map(|()| join(batch)));
            if let Some(joined) = joined {
                prop_assert_eq!(observe(|catalogue, batch| part(&joined, catalogue, batch).unwrap()), first);
            }
        }
    }
}
