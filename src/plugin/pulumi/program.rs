//! A language runtime whose program is a batch's configs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use prost::Message;
use tokio::task::JoinSet;
use tonic::Status;

use super::{STACK_TYPE, messages as wire, property, stack_name, token, urn};
use crate::cloud::imported_id;
use crate::engine::{Batch, type_name};
use crate::error::Result;
use crate::plugin::grpc::{self, Client};
use crate::plugin::server::Server;
use crate::scenario::{ID, Reference, Resource, Schemas, Value};

/// One member's resources.
#[derive(Clone)]
struct Config {
    prefix: String,
    schemas: Schemas,
    resources: Vec<Resource>,
}

pub(crate) struct Program {
    pub server: Server,
    configs: Arc<Mutex<Vec<Config>>>,
}

impl Program {
    pub(crate) fn serve() -> Result<Self> {
        let configs = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::clone(&configs);
        let server = grpc::serve_async(Arc::new(move |method, message| match method {
            "Run" => Box::pin(answer_run(
                message,
                shared.lock().unwrap_or_else(PoisonError::into_inner).clone(),
            )),
            "GetRequiredPlugins" | "GetPluginInfo" => {
                Box::pin(std::future::ready(Ok(Bytes::new())))
            }
            _ => Box::pin(std::future::ready(Err(Status::unimplemented(method)))),
        }))?;
        Ok(Self { server, configs })
    }

    pub(crate) fn load(&self, batch: &Batch<'_>) {
        let configs = batch.members.iter().map(|member| Config {
            prefix: member.prefix.clone(),
            schemas: member.schemas.clone(),
            resources: member.step().resources.clone(),
        });
        *self.configs.lock().unwrap_or_else(PoisonError::into_inner) = configs.collect();
    }
}

async fn answer_run(message: Bytes, configs: Vec<Config>) -> grpc::Reply {
    let error =
        run(grpc::decode(message)?, configs).await.err().map(|status| status.message().to_owned());
    Ok(wire::Ran { error: error.unwrap_or_default() }.encode_to_vec().into())
}

/// Each config registers its resources in order, and the configs run side by side.
async fn run(request: wire::Run, configs: Vec<Config>) -> Result<(), Status> {
    let mut monitor = Client::connect(&request.monitor).await?;
    let stack =
        wire::Register { token: STACK_TYPE.into(), name: stack_name(), ..Default::default() };
    let stack = register(&mut monitor, &stack).await?.urn;
    let mut running = JoinSet::new();
    for config in configs {
        let (mut monitor, parent) = (monitor.clone(), stack.clone());
        running.spawn(async move {
            let mut outputs = BTreeMap::new();
            for resource in &config.resources {
                let registration = config.registration(resource, &outputs, request.is_preview);
                let registered = register(
                    &mut monitor,
                    &wire::Register { parent: parent.clone(), ..registration },
                )
                .await?;
                let mut values = property::decode(&registered.outputs);
                values.insert(
                    ID,
                    if registered.id.is_empty() {
                        Value::Null
                    } else {
                        registered.id.as_str().into()
                    },
                );
                outputs.insert(resource.name.clone(), values);
            }
            Ok(())
        });
    }
    running.join_all().await.into_iter().collect()
}

async fn register(
    monitor: &mut Client,
    request: &wire::Register,
) -> Result<wire::Registered, Status> {
    monitor.call("/pulumirpc.ResourceMonitor/RegisterResource", request).await
}

impl Config {
    fn registration(
        &self,
        resource: &Resource,
        outputs: &BTreeMap<String, Value>,
        is_preview: bool,
    ) -> wire::Register {
        let token_of = |kind: &str| token(&type_name(&self.prefix, kind));
        let urn_of = |name: &str| {
            let found = self.resources.iter().find(|other| other.name == name);
            urn(&token_of(found.map_or(&resource.kind, |other| &other.kind)), name)
        };
        // As in every language SDK, an output that a preview leaves out is unknown.
        let look_up = |to: &Reference| match outputs
            .get(&to.resource)
            .map(|values| values.field(&to.attribute))
        {
            None | Some(Value::Null) if is_preview => Value::Unknown,
            found => found.cloned().unwrap_or_default(),
        };
        let written = resource.labelled_values();
        let inputs = Value::map(written.entries().map(|(name, value)| {
            let value = value.replace(&mut |part| {
                if let Value::Reference(to) = part { Some(look_up(to)) } else { None }
            });
            let is_secret = resource.secrets.contains(name) && !value.is_null();
            (name, if is_secret { property::secret(value) } else { value })
        }));
        // Without an entry for each property, every property would depend on every dependency.
        let sources = |value: &Value| wire::Urns {
            urns: value.references().map(|to| urn_of(&to.resource)).collect(),
        };
        let attributes =
            self.schemas.get(&resource.kind).into_iter().flat_map(|schema| &schema.attributes);
        wire::Register {
            token: token_of(&resource.kind),
            name: resource.name.clone(),
            parent: String::new(),
            custom: true,
            inputs: property::encode(&inputs),
            protect: resource.protect,
            dependencies: resource.dependencies().into_iter().map(urn_of).collect(),
            property_dependencies: written
                .entries()
                .map(|(name, value)| (name.clone(), sources(value)))
                .collect(),
            delete_before_replace: !resource.create_before_destroy,
            ignore_changes: resource.ignore_changes.iter().map(ToString::to_string).collect(),
            accept_secrets: true,
            secret_outputs: attributes
                .filter(|(_, attribute)| attribute.sensitive)
                .map(|(name, _)| name.clone())
                .collect(),
            aliases: resource.alias.as_deref().map(urn_of).into_iter().collect(),
            import: if resource.import { imported_id(resource.label()) } else { String::new() },
            supports_partial_values: true,
            replace_on_changes: resource.replace_on_changes.iter().cloned().collect(),
            retain_on_delete: resource.retain_on_delete,
            deleted_with: resource.deleted_with.as_deref().map(urn_of).unwrap_or_default(),
        }
    }
}
