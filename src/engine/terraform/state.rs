//! Joins the members' states into one file for a call, and parts it again afterwards. Each
//! member can then go on in any company.

use serde_json::{Value as Json, json};

use crate::engine::{Batch, Catalogue};
use crate::scenario::Value;
use crate::trace::Instance;

/// Empty if no member has any state yet.
pub(super) fn join(batch: &Batch<'_>) -> Vec<u8> {
    let saved =
        || batch.members.iter().map(|member| &member.saved).filter(|saved| saved.is_object());
    let Some(mut state) = saved().next().cloned() else { return Vec::new() };
    state["resources"] =
        saved().filter_map(|saved| saved["resources"].as_array()).flatten().cloned().collect();
    state.to_string().into_bytes()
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
    let resources = header.insert("resources".into(), json!([]));
    let Some(Json::Array(resources)) = resources else {
        return Err("it lists no resources".into());
    };
    batch.members.iter_mut().for_each(|member| member.saved = Json::Object(header.clone()));
    for resource in resources {
        let served = resource["type"].as_str().and_then(|name| catalogue.get(name));
        let served = served.ok_or("it has a resource of no known type")?;
        let member = &mut batch.members[served.member];
        for object in resource["instances"].as_array().into_iter().flatten() {
            let values = served.block.conform(&Value::from_plain(&object["attributes"]));
            let instance =
                Instance::new(resource["name"].as_str().unwrap_or_default(), &served.kind, values);
            member
                .said
                .state
                .0
                .push(Instance { deposed: object["deposed"].is_string(), ..instance });
        }
        if let Json::Array(own) = &mut member.saved["resources"] {
            own.push(resource);
        }
    }
    Ok(())
}
