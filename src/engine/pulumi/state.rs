//! Joins the members' states into one checkpoint for a call, and parts it again afterwards.

use serde_json::{Value as Json, json};

use super::secrets;
use crate::engine::{Batch, Catalogue, PROVIDER};
use crate::plugin::pulumi::property::{SECRET, SIGNATURE, UNKNOWNS};
use crate::plugin::pulumi::{PROJECT, STACK, STACK_TYPE, parse_urn, stack_name, urn};
use crate::scenario::{ID, Value};
use crate::trace::Instance;

/// Members come from different calls, so each call starts with this one provider for all.
const PROVIDER_ID: &str = "00000000-0000-4000-8000-000000000000";

pub(super) fn join(batch: &Batch<'_>) -> String {
    let provider_type = format!("pulumi:providers:{PROVIDER}");
    let provider = urn(&provider_type, "default");
    let mut resources = vec![
        json!({"urn": urn(STACK_TYPE, &stack_name()), "custom": false, "type": STACK_TYPE}),
        json!({"urn": provider, "custom": true, "id": PROVIDER_ID, "type": provider_type}),
    ];
    for mut resource in
        batch.members.iter().filter_map(|member| member.saved.as_array()).flatten().cloned()
    {
        resource["provider"] = format!("{provider}::{PROVIDER_ID}").into();
        resources.push(resource);
    }
    let latest = json!({
        "manifest": {"time": "2000-01-01T00:00:00Z", "magic": "", "version": ""},
        "secrets_providers": {"type": "passphrase", "state": {"salt": secrets::salt()}},
        "resources": resources,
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
    batch.members.iter_mut().for_each(|member| member.saved = json!([]));
    let Some(Json::Array(resources)) = latest.remove("resources") else { return Ok(()) };
    for resource in resources {
        let name = |key: &str| resource[key].as_str().and_then(parse_urn);
        let Some((served, own)) =
            name("urn").and_then(|(kind, own)| Some((catalogue.get(kind)?, own)))
        else {
            continue;
        };
        let (member, flag) = (&mut batch.members[served.member], |key: &str| resource[key] == true);
        let mut values = served.block.conform(&read(&resource["outputs"]));
        values.insert(ID, Value::from_plain(&resource["id"]));
        // One that is pending replacement has been deleted, and only holds its place.
        member.said.state.0.extend((!flag("pendingReplacement")).then(|| Instance {
            deposed: flag("delete"),
            protect: flag("protect"),
            retain_on_delete: flag("retainOnDelete"),
            deleted_with: name("deletedWith").map(|(_, other)| other.to_owned()),
            ..Instance::new(own, &served.kind, values)
        }));
        if let Json::Array(saved) = &mut member.saved {
            saved.push(resource);
        }
    }
    Ok(())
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
            plain.map_or(Value::Unknown, |plain| {
                read(&json!({ "value": plain })).field("value").clone()
            })
        }),
    })
}
