//! The simulated cloud as a JSON API for the Go host, with the API's quirks applied.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::cloud::{self, Answer, Operation, RequestKind, answer};
use crate::error::Result;
use crate::model::provider;
use crate::plugin::server::Endpoint;
use crate::plugin::{Catalogue, SharedCatalogue};
use crate::scenario::{ID, Value};

#[derive(Deserialize)]
struct Request {
    operation: String,
    #[serde(rename = "type")]
    type_name: String,
    id: String,
    values: Value,
    prior: Value,
    config: Value,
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
    let block = &served.block;
    let operation = match request.operation.as_str() {
        "create" => Operation::Create,
        "read" => Operation::Read,
        "update" => Operation::Update,
        "delete" => Operation::Delete,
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
    // The Framework plans an unknown id for a create.
    let id = if operation == Operation::Create { "" } else { &request.id };
    let Answer { values, error } = served.cloud.call(operation, &served.kind, id, &request.values);
    if let Some(written) = values.as_ref().filter(|_| !request.config.is_null()) {
        let id = written.field(ID).as_str().unwrap_or_default();
        let told = cloud::Request::new(RequestKind::Write(operation), id);
        served
            .cloud
            .lock()
            .note_request(cloud::Request { config: block.conform(&request.config), ..told });
    }
    Ok(json!({"values": values.map(|object| answer(block, &object)), "error": error}))
}
