//! A language runtime whose program is a batch's configs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use itertools::Itertools;
use prost::Message;
use tokio::task::JoinSet;
use tonic::Status;

use super::{Names, STACK_TYPE, messages as wire, property, spell, stack_name};
use crate::cloud::imported_id;
use crate::engine::{Batch, tag};
use crate::error::Result;
use crate::locked;
use crate::plugin::grpc::{self, Client};
use crate::plugin::server::Server;
use crate::scenario::{Function, ID, Layout, Resource, Scenario, Value, address};

/// One member's part of the program.
struct Config {
    prefix: String,
    scenario: Scenario,
    index: usize,
    layout: Layout,
}

pub(crate) struct Program {
    pub server: Server,
    configs: Arc<Mutex<Vec<Arc<Config>>>>,
}

impl Program {
    pub(crate) fn serve() -> Result<Self> {
        let configs = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::clone(&configs);
        let server = grpc::serve_async(Arc::new(move |method, message| match method {
            "Run" => Box::pin(answer_run(message, locked(&shared).clone())),
            "GetRequiredPlugins" | "GetPluginInfo" | "Cancel" => {
                Box::pin(std::future::ready(Ok(Bytes::new())))
            }
            _ => Box::pin(std::future::ready(Err(Status::unimplemented(method)))),
        }))?;
        Ok(Self { server, configs })
    }

    pub(crate) fn load(&self, batch: &Batch<'_>) {
        let configs = batch.members.iter().map(|member| Config {
            prefix: member.prefix.clone(),
            scenario: member.scenario.clone(),
            index: member.index,
            layout: member.layout().clone(),
        });
        *locked(&self.configs) = configs.map(Arc::new).collect();
    }
}

async fn answer_run(message: Bytes, configs: Vec<Arc<Config>>) -> grpc::Reply {
    let error =
        run(grpc::decode(message)?, configs).await.err().map(|status| status.message().to_owned());
    Ok(wire::Ran { error: error.unwrap_or_default() }.encode_to_vec().into())
}

/// The configs run side by side, and then the stack's outputs are registered.
async fn run(request: wire::Run, configs: Vec<Arc<Config>>) -> Result<(), Status> {
    let mut monitor = Client::connect(&request.monitor).await?;
    let stack =
        wire::Register { token: STACK_TYPE.into(), name: stack_name(), ..Default::default() };
    let stack = register(&mut monitor, &stack).await?.urn;
    let mut running = JoinSet::new();
    for config in configs {
        let run = Run {
            config,
            stack: stack.clone(),
            is_preview: request.is_preview,
            registered: BTreeMap::new(),
        };
        running.spawn(run.finish(monitor.clone()));
    }
    let outputs: Vec<(String, Value)> =
        running.join_all().await.into_iter().flatten_ok().try_collect()?;
    let outputs = wire::Outputs { urn: stack, outputs: property::encode(&Value::map(outputs)) };
    monitor.call("/pulumirpc.ResourceMonitor/RegisterResourceOutputs", &outputs).await
}

async fn register(
    monitor: &mut Client,
    request: &wire::Register,
) -> Result<wire::Registered, Status> {
    monitor.call("/pulumirpc.ResourceMonitor/RegisterResource", request).await
}

/// One config, part of the way through.
struct Run {
    config: Arc<Config>,
    stack: String,
    is_preview: bool,
    registered: BTreeMap<String, Value>,
}

impl Run {
    /// Registers its resources in order, and returns its outputs.
    async fn finish(mut self, mut monitor: Client) -> Result<Vec<(String, Value)>, Status> {
        let config = Arc::clone(&self.config);
        for resource in &config.layout.instances {
            let registered = register(&mut monitor, &self.registration(resource)).await?;
            let mut values = property::decode(&registered.outputs);
            values.insert(
                ID,
                if registered.id.is_empty() { Value::Null } else { Value::String(registered.id) },
            );
            self.registered.insert(resource.name.clone(), values);
        }
        Ok(config
            .layout
            .outputs
            .iter()
            .map(|(name, value)| (tag(&config.prefix) + name, self.evaluate(value)))
            .collect())
    }

    /// As in every language SDK, an output that a preview leaves out is unknown, and whatever is
    /// computed from a secret is one.
    fn evaluate(&self, value: &Value) -> Value {
        value.replace(&mut |part| match part {
            Value::Reference(to) => {
                Some(match self.registered.get(&to.resource).map(|all| all.field(&to.attribute)) {
                    None | Some(Value::Null) if self.is_preview => Value::Unknown,
                    found => found.cloned().unwrap_or_default(),
                })
            }
            Value::Expression(call) => {
                let given = call.arguments.iter().map(|one| self.evaluate(one)).collect_vec();
                let plain = given.iter().map(property::revealed).collect_vec();
                let result = call.function.apply(&plain).unwrap_or(Value::Unknown);
                Some(if plain != given || call.function == Function::Sensitive {
                    property::secret(result)
                } else {
                    result
                })
            }
            _ => None,
        })
    }

    fn registration(&self, resource: &Resource) -> wire::Register {
        let Config { prefix, scenario, index, .. } = &*self.config;
        let (names, module) = (Names { scenario, prefix }, address::parent(&resource.name));
        let component = wire::Register {
            token: names.token(&resource.name),
            name: resource.name.clone(),
            parent: if module.is_empty() { self.stack.clone() } else { names.urn(module) },
            aliases: scenario.steps[*index]
                .origins(&resource.name)
                .iter()
                .map(|old| names.urn(old))
                .collect(),
            accept_secrets: true,
            ..Default::default()
        };
        if resource.is_module() {
            return component;
        }
        let written = if scenario.is_foreign() {
            resource.values.clone()
        } else {
            resource.labelled_values()
        };
        let inputs = Value::map(written.entries().map(|(name, value)| {
            let (value, is_secret) = (self.evaluate(value), resource.secrets.contains(name));
            (
                name,
                if is_secret && !value.is_null() {
                    property::secret(property::revealed(&value))
                } else {
                    value
                },
            )
        }));
        // Without an entry for each property, every property would depend on every dependency.
        let sources = |value: &Value| wire::Urns {
            urns: value.references().map(|to| names.urn(&to.resource)).collect(),
        };
        let attributes =
            scenario.schemas.get(&resource.kind).into_iter().flat_map(|schema| &schema.attributes);
        wire::Register {
            custom: true,
            inputs: property::encode(&inputs),
            protect: resource.protect,
            dependencies: resource.dependencies().into_iter().map(|name| names.urn(name)).collect(),
            property_dependencies: written
                .entries()
                .map(|(name, value)| (name.clone(), sources(value)))
                .collect(),
            delete_before_replace: !resource.create_before_destroy,
            ignore_changes: resource
                .ignore_changes
                .iter()
                .map(|path| spell(path, resource.spelling))
                .collect(),
            secret_outputs: attributes
                .filter(|(_, attribute)| attribute.sensitive)
                .map(|(name, _)| name.clone())
                .collect(),
            import: if resource.import { imported_id(&resource.name) } else { String::new() },
            supports_partial_values: true,
            replace_on_changes: resource.replace_on_changes.iter().cloned().collect(),
            retain_on_delete: resource.retain_on_delete,
            deleted_with: resource
                .deleted_with
                .as_deref()
                .map(|name| names.urn(name))
                .unwrap_or_default(),
            ..component
        }
    }
}
