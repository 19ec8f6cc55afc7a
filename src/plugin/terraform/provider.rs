//! The native layer for Terraform and OpenTofu: the model's provider, on the wire.

use bytes::Bytes;
use serde_json::{Value as Json, json};
use tonic::Status;

use super::messages::{self as wire, Encoded};
use super::msgpack;
use crate::engine::{Catalogue, Served};
use crate::error::Result;
use crate::model::provider;
use crate::plugin::Shelf;
use crate::plugin::grpc::{self, Reply, answer};
use crate::plugin::server::Server;
use crate::scenario::{Fields, ID, Mode, Type, Value};

pub(crate) fn serve(shelf: Shelf) -> Result<Server> {
    grpc::serve(move |method, message| Provider(&shelf.catalogue()).dispatch(method, message))
}

struct Provider<'a>(&'a Catalogue);

impl Provider<'_> {
    fn dispatch(&self, method: &str, message: Bytes) -> Reply {
        match method {
            "GetProviderSchema" => answer(message, |()| Ok(self.schemas())),
            "UpgradeResourceState" => answer(message, |request| self.upgrade(&request)),
            "ReadResource" => answer(message, |request| self.read(&request)),
            "PlanResourceChange" => answer(message, |request| self.plan(&request)),
            "ApplyResourceChange" => answer(message, |request| self.apply(&request)),
            "ValidateProviderConfig"
            | "ValidateResourceConfig"
            | "ConfigureProvider"
            | "StopProvider" => Ok(Bytes::new()),
            _ => Err(Status::unimplemented(method)),
        }
    }

    fn served(&self, type_name: &str) -> Result<&Served, Status> {
        self.0.get(type_name).ok_or_else(|| Status::not_found(type_name))
    }

    fn schemas(&self) -> wire::Schemas {
        let schema = |served: &Served| wire::Schema {
            version: served.version.into(),
            block: served.block.fields().map(describe).unwrap_or_default(),
        };
        wire::Schemas {
            provider: wire::Schema::default(),
            resources: self.0.iter().map(|(name, served)| (name.clone(), schema(served))).collect(),
            capabilities: wire::Capabilities { schema_is_optional: true },
        }
    }

    fn upgrade(&self, request: &wire::Upgrade) -> Result<wire::Upgraded, Status> {
        let json = serde_json::from_slice(&request.state.json)
            .map_err(|cause| Status::invalid_argument(cause.to_string()))?;
        let state = self.served(&request.type_name)?.block.conform(&Value::from_plain(&json));
        Ok(wire::Upgraded { state: encode(&state) })
    }

    fn read(&self, request: &wire::Read) -> Result<wire::WasRead, Status> {
        let served = self.served(&request.type_name)?;
        let live = served.cloud.lock().read(id(&decode(served, &request.state)?));
        Ok(wire::WasRead { state: encode(&live.unwrap_or_default()) })
    }

    fn plan(&self, request: &wire::Plan) -> Result<wire::Planned, Status> {
        let served = self.served(&request.type_name)?;
        let (prior, config) = (decode(served, &request.prior)?, decode(served, &request.config)?);
        let planned = provider::plan(&served.block, &prior, &config);
        let path = |name: &str| wire::AttributePath {
            steps: vec![wire::PathStep { attribute: name.into() }],
        };
        let causes = provider::replacing(&served.block, &prior, &planned).into_iter();
        let requires_replace = causes.filter(|_| !prior.is_null()).map(path).collect();
        Ok(wire::Planned { state: encode(&planned), requires_replace })
    }

    fn apply(&self, request: &wire::Apply) -> Result<wire::Applied, Status> {
        let served = self.served(&request.type_name)?;
        let (prior, planned) = (decode(served, &request.prior)?, decode(served, &request.planned)?);
        let mut cloud = served.cloud.lock();
        let state = if planned.is_null() {
            cloud.delete(id(&prior));
            Some(Value::Null)
        } else if prior.is_null() {
            Some(cloud.create(&served.kind, &planned))
        } else {
            cloud.update(&served.kind, id(&prior), &planned)
        };
        let missing = state.is_none().then(|| wire::Diagnostic {
            severity: wire::SEVERITY_ERROR,
            summary: crate::cloud::NO_SUCH_OBJECT.into(),
        });
        let diagnostics = missing.into_iter().collect();
        Ok(wire::Applied { state: encode(&state.unwrap_or(prior)), diagnostics })
    }
}

fn id(state: &Value) -> &str {
    state.field(ID).as_str().unwrap_or_default()
}

fn encode(value: &Value) -> Encoded {
    Encoded { msgpack: msgpack::encode(value) }
}

fn decode(served: &Served, encoded: &Encoded) -> Result<Value, Status> {
    msgpack::decode(&served.block, &encoded.msgpack).map_err(Status::invalid_argument)
}

fn describe(fields: &Fields) -> wire::Block {
    let mut block = wire::Block::default();
    for (name, attribute) in fields {
        match attribute.kind.inner_fields().filter(|_| attribute.kind.is_block()) {
            Some(inner) => block.blocks.push(wire::NestedBlock {
                name: name.clone(),
                block: describe(inner),
                nesting: match attribute.kind {
                    Type::List(_) => wire::NESTING_LIST,
                    Type::Set(_) => wire::NESTING_SET,
                    _ => wire::NESTING_SINGLE,
                },
            }),
            None => block.attributes.push(wire::Attribute {
                name: name.clone(),
                kind: constraint(&attribute.kind).to_string().into_bytes(),
                required: attribute.mode == Mode::Required,
                optional: matches!(attribute.mode, Mode::Optional | Mode::OptionalComputed),
                // Only a computed attribute may be planned differently from its config.
                computed: attribute.is_filled_in(),
                sensitive: attribute.sensitive,
            }),
        }
    }
    block
}

fn constraint(kind: &Type) -> Json {
    match kind {
        Type::String => json!("string"),
        Type::Number => json!("number"),
        Type::Bool => json!("bool"),
        Type::List(of) => json!(["list", constraint(of)]),
        Type::Set(of) => json!(["set", constraint(of)]),
        Type::Map(of) => json!(["map", constraint(of)]),
        Type::Object(fields) | Type::Block(fields) => {
            let fields: Json = fields.iter().map(|(name, f)| (name, constraint(&f.kind))).collect();
            json!(["object", fields])
        }
    }
}
