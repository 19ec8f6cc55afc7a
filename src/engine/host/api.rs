//! The simulated cloud as a JSON API for the Go host, with the API's quirks applied.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::cloud::{NO_SUCH_OBJECT, answer};
use crate::error::Result;
use crate::model::provider;
use crate::plugin::server::Endpoint;
use crate::plugin::{Catalogue, SharedCatalogue};
use crate::scenario::Value;

#[derive(Deserialize)]
struct Request {
    operation: String,
    #[serde(rename = "type")]
    type_name: String,
    id: String,
    values: Value,
    prior: Value,
}

pub(super) fn serve(offered: SharedCatalogue) -> Result<Endpoint> {
    Endpoint::start(move |_, body| {
        let response =
            respond(&offered.catalogue(), &body).unwrap_or_else(|error| json!({ "error": error }));
        response.to_string().into()
    })
}

fn respond(catalogue: &Catalogue, body: &[u8]) -> Result<Json, String> {
    let request: Request = serde_json::from_slice(body).map_err(|cause| cause.to_string())?;
    let served = catalogue.get(&request.type_name).ok_or("no such type")?;
    let (block, id, mut cloud) = (&served.block, &request.id, served.cloud.lock());
    let object = match request.operation.as_str() {
        "create" => cloud.create(&served.kind, &request.values),
        "read" => cloud.read(id).unwrap_or_default(),
        "update" => cloud.update(&served.kind, id, &request.values).ok_or(NO_SUCH_OBJECT)?,
        "delete" => {
            cloud.delete(id);
            Value::Null
        }
        _ => {
            let prior =
                if request.prior.is_null() { Value::Null } else { block.conform(&request.prior) };
            let planned = provider::plan(block, &prior, &block.conform(&request.values));
            let replacing = if prior.is_null() {
                Vec::new()
            } else {
                provider::replacing(block, &prior, &planned)
            };
            return Ok(json!({"values": planned, "replacing": replacing}));
        }
    };
    Ok(json!({"values": if object.is_null() { object } else { answer(block, &object) }}))
}
