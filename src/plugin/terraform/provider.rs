//! The native layer for Terraform and OpenTofu: the model's provider, on the wire.

use bytes::Bytes;
use serde_json::{Value as Json, json};
use tonic::Status;

use super::messages::{self as wire, Encoded};
use super::msgpack;
use crate::cloud::{Answer, Operation};
use crate::error::Result;
use crate::model::provider;
use crate::plugin::grpc::{self, Reply, answer};
use crate::plugin::server::Server;
use crate::plugin::{Catalogue, Served, SharedCatalogue};
use crate::scenario::{Fields, ID, Mode, NULL, Type, Value};

pub(crate) fn serve(offered: SharedCatalogue) -> Result<Server> {
    grpc::serve(move |method, message| Provider(&offered.catalogue()).dispatch(method, message))
}

struct Provider<'a>(&'a Catalogue);

impl Provider<'_> {
    fn dispatch(&self, method: &str, message: Bytes) -> Reply {
        match method {
            "GetProviderSchema" => answer(message, |()| Ok(self.schemas())),
            "UpgradeResourceState" => answer(message, |request| self.upgrade(&request)),
            "ReadResource" => answer(message, |request| self.read(&request)),
            "ReadDataSource" => answer(message, |request| self.look_up(&request)),
            "ImportResourceState" => answer(message, |request| self.import(request)),
            "PlanResourceChange" => answer(message, |request| self.plan(&request)),
            "ApplyResourceChange" => answer(message, |request| self.apply(&request)),
            "ValidateProviderConfig"
            | "ValidateResourceConfig"
            | "ValidateDataResourceConfig"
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
            block: served
                .block
                .fields()
                .map(|fields| describe(fields, served.nested_attributes))
                .unwrap_or_default(),
        };
        wire::Schemas {
            provider: wire::Schema::default(),
            resources: self.0.iter().map(|(name, served)| (name.clone(), schema(served))).collect(),
            data_sources: self
                .0
                .iter()
                .filter(|(_, served)| served.is_read)
                .map(|(name, served)| (name.clone(), schema(served)))
                .collect(),
            capabilities: wire::Capabilities { schema_is_optional: true },
        }
    }

    fn upgrade(&self, request: &wire::Upgrade) -> Result<wire::Upgraded, Status> {
        let json = serde_json::from_slice(&request.state.json)
            .map_err(|cause| Status::invalid_argument(cause.to_string()))?;
        let served = self.served(&request.type_name)?;
        Ok(wire::Upgraded { state: encode(served, &super::stored(&served.block, &json)) })
    }

    fn read(&self, request: &wire::Read) -> Result<wire::WasRead, Status> {
        let served = self.served(&request.type_name)?;
        let prior = decode(served, &request.state)?;
        let Answer { values, error } =
            served.cloud.call(Operation::Read, &served.kind, id(&prior), &NULL);
        let state = values.or(error.map(|_| prior)).unwrap_or_default();
        Ok(wire::WasRead { state: encode(served, &state), diagnostics: diagnostics(error) })
    }

    fn look_up(&self, request: &wire::Read) -> Result<wire::WasRead, Status> {
        let served = self.served(&request.type_name)?;
        let inputs = provider::plan(&served.block, &NULL, &decode(served, &request.state)?);
        let Answer { values, error } =
            served.cloud.call(Operation::Read, &served.kind, "", &inputs);
        Ok(wire::WasRead {
            state: encode(served, &values.unwrap_or_default()),
            diagnostics: diagnostics(error),
        })
    }

    /// Only the id, as most providers do; the engine then reads the rest.
    fn import(&self, request: wire::Import) -> Result<wire::Imported, Status> {
        let served = self.served(&request.type_name)?;
        let state =
            encode(served, &served.block.conform(&Value::map([(ID, Value::String(request.id))])));
        Ok(wire::Imported { resources: vec![wire::Read { type_name: request.type_name, state }] })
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
        let msgpack = msgpack::encode_plan(&served.block, &planned, &request.config.msgpack);
        Ok(wire::Planned { state: Encoded { msgpack }, requires_replace })
    }

    fn apply(&self, request: &wire::Apply) -> Result<wire::Applied, Status> {
        let served = self.served(&request.type_name)?;
        let (prior, planned) = (decode(served, &request.prior)?, decode(served, &request.planned)?);
        let operation = match (&prior, &planned) {
            (_, Value::Null) => Operation::Delete,
            (Value::Null, _) => Operation::Create,
            _ => Operation::Update,
        };
        let Answer { values, error } =
            served.cloud.call(operation, &served.kind, id(&prior), &planned);
        let state = values.or(error.map(|_| prior)).unwrap_or_default();
        Ok(wire::Applied { state: encode(served, &state), diagnostics: diagnostics(error) })
    }
}

fn diagnostics(error: Option<&str>) -> Vec<wire::Diagnostic> {
    error
        .into_iter()
        .map(|summary| wire::Diagnostic { severity: wire::SEVERITY_ERROR, summary: summary.into() })
        .collect()
}

fn id(state: &Value) -> &str {
    state.field(ID).as_str().unwrap_or_default()
}

fn encode(served: &Served, value: &Value) -> Encoded {
    Encoded { msgpack: msgpack::encode(&served.block, value) }
}

fn decode(served: &Served, encoded: &Encoded) -> Result<Value, Status> {
    msgpack::decode(&served.block, &encoded.msgpack).map_err(Status::invalid_argument)
}

fn describe(fields: &Fields, nested_attributes: bool) -> wire::Block {
    let mut block = wire::Block::default();
    for (name, attribute) in fields {
        let plain = wire::Attribute {
            name: name.clone(),
            required: attribute.mode == Mode::Required,
            optional: matches!(attribute.mode, Mode::Optional | Mode::OptionalComputed),
            // Only a computed attribute may be planned differently from its config.
            computed: attribute.is_filled_in(),
            sensitive: attribute.sensitive,
            ..Default::default()
        };
        let nesting = match attribute.kind {
            Type::List(_) => wire::NESTING_LIST,
            Type::Set(_) => wire::NESTING_SET,
            _ => wire::NESTING_SINGLE,
        };
        let inner = attribute.kind.inner_fields().filter(|_| attribute.kind.is_block());
        match inner.map(|inner| describe(inner, nested_attributes)) {
            Some(wire::Block { attributes, .. }) if nested_attributes => {
                let nested = Some(wire::Nested { attributes, nesting });
                block.attributes.push(wire::Attribute { nested, ..plain });
            }
            Some(inner) => {
                block.blocks.push(wire::NestedBlock { name: name.clone(), block: inner, nesting })
            }
            None => {
                let kind = constraint(&attribute.kind).to_string().into_bytes();
                block.attributes.push(wire::Attribute { kind, ..plain });
            }
        }
    }
    block
}

fn constraint(kind: &Type) -> Json {
    match kind {
        Type::String => json!("string"),
        Type::Number => json!("number"),
        Type::Bool => json!("bool"),
        Type::Dynamic => json!("dynamic"),
        Type::List(of) => json!(["list", constraint(of)]),
        Type::Set(of) => json!(["set", constraint(of)]),
        Type::Map(of) => json!(["map", constraint(of)]),
        Type::Object(fields) | Type::Block(fields) => {
            let fields: Json = fields.iter().map(|(name, f)| (name, constraint(&f.kind))).collect();
            json!(["object", fields])
        }
    }
}
