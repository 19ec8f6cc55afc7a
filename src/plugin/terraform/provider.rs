//! The native layer for Terraform and OpenTofu: the model's provider, on the wire.

use std::borrow::Cow;

use bytes::Bytes;
use prost::Message;
use tonic::Status;

use super::messages::{self as wire, Encoded};
use super::{Method, auxiliary, msgpack, offer};
use crate::cloud::{Answer, Operation, Request, RequestKind};
use crate::error::Result;
use crate::locked;
use crate::model::provider;
use crate::plugin::grpc::{self, Reply, answer};
use crate::plugin::server::{Connection, Server};
use crate::plugin::{Abilities, Catalogue, Served, SharedCatalogue};
use crate::scenario::{Attribute, ID, LABEL, NULL, Path, Type, Value, WRITE_ONLY};

/// An engine opens a connection for each configuration of a provider.
pub(crate) fn serve(offered: SharedCatalogue) -> Result<Server> {
    grpc::serve_connections(move |connection, method, message| {
        dispatch(&offered.catalogue(), connection, method, message)
    })
}

fn dispatch(catalogue: &Catalogue, connection: &Connection, method: &str, message: Bytes) -> Reply {
    let of_type = |name: String| {
        let served = catalogue.get(&name).ok_or_else(|| Status::not_found(name))?;
        served.cloud.note_provider_call();
        Ok::<_, Status>(Resources { served, connection })
    };
    let own = || of_type(grpc::decode::<wire::Named>(message.clone())?.type_name);
    let request = message.clone();
    match method {
        "GetProviderSchema" => Ok(offer::schemas(catalogue)),
        "GetResourceIdentitySchemas" => answer(request, |()| Ok(offer::identities(catalogue))),
        "GetFunctions" => answer(request, |()| Ok(offer::functions())),
        "ConfigureProvider" => answer(request, |request: wire::Configure| {
            *locked(&connection.0) = request.config.msgpack.into();
            Ok(())
        }),
        "UpgradeResourceState" => answer(request, |request: wire::Upgrade| {
            let own = own()?;
            Ok(wire::NewState { state: own.encode(&own.stored(&request.state)?) })
        }),
        "UpgradeResourceIdentity" => answer(request, |request: wire::Upgrade| {
            let own = own()?;
            Ok(wire::UpgradedIdentity { identity: own.identity(&own.stored(&request.state)?) })
        }),
        "MoveResourceState" => {
            answer(request, |request: wire::Move| of_type(request.target.clone())?.adopt(request))
        }
        "ReadResource" => own()?.read(grpc::decode(request)?),
        "ReadDataSource" => own()?.look_up(&grpc::decode(request)?),
        "ImportResourceState" => {
            answer(request, |request| Ok(own()?.import(request, &grpc::decode(message.clone())?)))
        }
        "PlanResourceChange" => {
            answer(request, |request| own()?.plan(&request, grpc::decode(message.clone())?))
        }
        "ApplyResourceChange" => own()?.apply(&grpc::decode(request)?),
        "OpenEphemeralResource" => {
            answer(request, |request| Ok(auxiliary::open(own()?.served, &request)))
        }
        "CloseEphemeralResource" => {
            answer(request, |request| own().map(|own| auxiliary::close(own.served, &request)))
        }
        "InvokeAction" => answer(request, |request| Ok(auxiliary::invoke(own()?.served, &request))),
        "CallFunction" => answer(request, |request| Ok(auxiliary::echo(request))),
        "ValidateResourceConfig" => own().map(|_| Bytes::new()),
        "ValidateProviderConfig"
        | "ValidateDataResourceConfig"
        | "ValidateEphemeralResourceConfig"
        | "ValidateActionConfig"
        | "PlanAction"
        | "StopProvider" => Ok(Bytes::new()),
        _ => Err(Status::unimplemented(method)),
    }
}

/// One resource type, as one configuration of the provider serves it. An object's private data and
/// its identity are both its id, so that any request shows whether the engine has kept them.
struct Resources<'a> {
    served: &'a Served,
    connection: &'a Connection,
}

impl Resources<'_> {
    fn stored(&self, state: &wire::StoredState) -> Result<Value, Status> {
        let json = serde_json::from_slice(&state.json)
            .map_err(|cause| Status::invalid_argument(cause.to_string()))?;
        Ok(super::stored(&self.served.block, &json))
    }

    fn adopt(&self, wire::Move { state, private, .. }: wire::Move) -> Result<wire::Moved, Status> {
        let values = self.stored(&state)?;
        Ok(wire::Moved { state: self.encode(&values), private, identity: self.identity(&values) })
    }

    fn read(&self, request: wire::Read) -> Reply {
        let prior = self.decode(&request.state)?;
        self.note(
            RequestKind::Read,
            id(&prior),
            Some((&request.private, &request.identity)),
            NULL.clone(),
        );
        let Answer { values, error } =
            self.served.cloud.call(Operation::Read, &self.served.kind, id(&prior), &NULL);
        let values = values.or(error.map(|_| prior)).unwrap_or_default();
        let (state, identity) = (self.encode(&values), self.identity(&values));
        Ok(self.respond(
            Method::Read,
            &wire::WasRead { state, private: request.private, identity },
            error,
        ))
    }

    fn look_up(&self, request: &wire::Read) -> Reply {
        let Served { block, kind, cloud, .. } = self.served;
        let config =
            msgpack::decode(block, &request.state.msgpack).map_err(Status::invalid_argument)?;
        self.note(RequestKind::LookUp, label(&config), None, NULL.clone());
        let Answer { values, error } =
            cloud.call(Operation::Read, kind, "", &provider::plan(block, &NULL, &config));
        let state = Encoded { msgpack: msgpack::encode(block, &values.unwrap_or_default()) };
        Ok(self.respond(Method::Read, &wire::NewState { state }, error))
    }

    /// Returns only the id, as most providers do. The engine then reads the other attributes.
    fn import(&self, request: wire::Import, end: &wire::ImportEnd) -> wire::Imported {
        let id = id_in(&end.identity).unwrap_or(request.id);
        let values = self.served.block.conform(&Value::map([(ID, Value::String(id))]));
        let (state, private, identity) =
            (self.encode(&values), self.private(&values), self.identity(&values));
        let imported = wire::ImportedResource { state, private, identity }.encode_to_vec();
        wire::Imported {
            resources: vec![wire::retyped(&imported, &self.served.name)],
            ..Default::default()
        }
    }

    fn plan(&self, request: &wire::Plan, end: wire::PlanEnd) -> Result<wire::Planned, Status> {
        let (block, prior, config) =
            (&self.served.block, self.decode(&request.prior)?, self.decode(&request.config)?);
        if !prior.is_null() {
            self.note(
                RequestKind::Plan,
                id(&prior),
                Some((&end.private, &end.identity)),
                NULL.clone(),
            );
        }
        let planned = provider::plan(block, &prior, &config);
        let step =
            |name: &str| wire::PathStep { attribute: Some(name.into()), ..Default::default() };
        let causes =
            provider::replacing(block, &prior, &planned).into_iter().filter(|_| !prior.is_null());
        let requires_replace =
            causes.map(|name| wire::AttributePath { steps: vec![step(name)] }).collect();
        let msgpack =
            msgpack::encode_plan(block, &self.with_write_only(&planned), &request.config.msgpack);
        let (state, identity) = (Encoded { msgpack }, self.identity(&prior));
        Ok(wire::Planned {
            state,
            requires_replace,
            private: end.private,
            identity,
            is_legacy: false,
        })
    }

    fn apply(&self, request: &wire::Apply) -> Reply {
        let (prior, planned) = (self.decode(&request.prior)?, self.decode(&request.planned)?);
        let (operation, whose) = match (&prior, &planned) {
            (_, Value::Null) => (Operation::Delete, id(&prior)),
            (Value::Null, _) => (Operation::Create, label(&planned)),
            _ => (Operation::Update, id(&prior)),
        };
        let config = self.served.abilities.write_only.then(|| self.decode_whole(&request.config));
        let write_only = config.transpose()?.unwrap_or_default().field(WRITE_ONLY).clone();
        let kept = (!prior.is_null()).then_some((&request.private, &request.identity));
        self.note(RequestKind::Write(operation), whose, kept, write_only);
        let Answer { values, error } =
            self.served.cloud.call(operation, &self.served.kind, id(&prior), &planned);
        // A call that fails leaves the prior state.
        let values = values.or(error.map(|_| prior)).unwrap_or_default();
        let (state, private, identity) =
            (self.encode(&values), self.private(&values), self.identity(&values));
        Ok(self.respond(Method::Apply, &wire::Applied { state, private, identity }, error))
    }

    fn respond(&self, method: Method, response: &impl Message, error: Option<&str>) -> Bytes {
        // An engine does not say whose delete has failed, so the error itself must name the type.
        let errors = error.map(|summary| method.refusal(summary, &self.served.name));
        [&response.encode_to_vec()[..], &errors.unwrap_or_default()].concat().into()
    }

    /// `kept` is the private data and the identity that the engine has sent for an existing object.
    fn note(
        &self,
        kind: RequestKind,
        whose: &str,
        kept: Option<(&Vec<u8>, &Option<Vec<u8>>)>,
        write_only: Value,
    ) {
        let abilities = self.served.abilities;
        if abilities == Abilities::default() {
            return;
        }
        let config = Encoded { msgpack: locked(&self.connection.0).to_vec() };
        let config = auxiliary::strings(&offer::CONFIGURATION, &config);
        let private = kept.map(|(private, _)| String::from_utf8_lossy(private).into_owned());
        let identity = kept.map(|(_, identity)| id_in(identity).unwrap_or_default());
        self.served.cloud.lock().note_request(Request {
            configuration: config.field(offer::REGION).as_str().unwrap_or_default().to_owned(),
            token: config.field(offer::TOKEN).clone(),
            private: private.filter(|_| abilities.private_data),
            identity: identity.filter(|_| abilities.identity),
            write_only,
            ..Request::new(kind, whose)
        });
    }

    fn private(&self, values: &Value) -> Vec<u8> {
        if self.served.abilities.private_data { id(values).into() } else { Vec::new() }
    }

    fn identity(&self, values: &Value) -> Option<Vec<u8>> {
        (self.served.abilities.identity && !values.is_null()).then(|| {
            let msgpack =
                msgpack::encode(&offer::strings(&[ID]), &Value::map([(ID, id(values).into())]));
            wire::Identity { data: Encoded { msgpack } }.encode_to_vec()
        })
    }

    /// On the wire, an object has the write-only attribute too, as null.
    fn with_write_only<'v>(&self, values: &'v Value) -> Cow<'v, Value> {
        let mut whole = Cow::Borrowed(values);
        if self.served.abilities.write_only {
            whole.to_mut().insert(WRITE_ONLY, Value::Null);
        }
        whole
    }

    fn encode(&self, values: &Value) -> Encoded {
        Encoded { msgpack: msgpack::encode(&self.served.block, &self.with_write_only(values)) }
    }

    fn decode_whole(&self, encoded: &Encoded) -> Result<Value, Status> {
        let mut block = Cow::Borrowed(&self.served.block);
        if self.served.abilities.write_only
            && let Type::Block(fields) = block.to_mut()
        {
            fields.insert(WRITE_ONLY.into(), Attribute::default());
        }
        msgpack::decode(&block, &encoded.msgpack).map_err(Status::invalid_argument)
    }

    fn decode(&self, encoded: &Encoded) -> Result<Value, Status> {
        let mut values = self.decode_whole(encoded)?;
        values.remove(&Path::attribute(WRITE_ONLY));
        Ok(values)
    }
}

fn id(values: &Value) -> &str {
    values.field(ID).as_str().unwrap_or_default()
}

fn label(values: &Value) -> &str {
    values.field(LABEL).as_str().unwrap_or_default()
}

fn id_in(identity: &Option<Vec<u8>>) -> Option<String> {
    let identity = wire::Identity::decode(identity.as_deref()?).ok()?;
    auxiliary::strings(&[ID], &identity.data).field(ID).as_str().map(str::to_owned)
}
