//! A language runtime whose program is a batch's configs.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use itertools::Itertools;
use prost::Message;
use tokio::task::JoinSet;
use tonic::Status;

use super::registration::Registrar;
use super::{Names, STACK_TYPE, messages as wire, property, stack_name};
use crate::error::Result;
use crate::locked;
use crate::plugin::grpc::{self, Client};
use crate::plugin::server::Server;
use crate::plugin::tag;
use crate::scenario::{Function, ID, Layout, Resource, Role, Scenario, Value};

/// One member's part of the program.
pub(crate) struct Config {
    prefix: String,
    scenario: Scenario,
    index: usize,
    layout: Layout,
    is_running: AtomicBool,
}

impl Config {
    /// Step `index` of a scenario, whose types have `prefix`.
    pub(crate) fn new(prefix: &str, scenario: &Scenario, index: usize, layout: &Layout) -> Self {
        let (prefix, scenario, layout) = (prefix.to_owned(), scenario.clone(), layout.clone());
        Self { prefix, scenario, index, layout, is_running: AtomicBool::new(false) }
    }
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

    /// The members whose configs have started but not finished, as they are waiting for the engine.
    pub(crate) fn unanswered(&self) -> Vec<usize> {
        locked(&self.configs)
            .iter()
            .positions(|config| config.is_running.load(Ordering::Relaxed))
            .collect()
    }

    pub(crate) fn load(&self, configs: impl Iterator<Item = Config>) {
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
        config.is_running.store(true, Ordering::Relaxed);
        for resource in &config.layout.instances {
            let outputs = self.ask(&mut monitor, resource).await?;
            self.registered.extend(outputs.map(|outputs| (resource.name.clone(), outputs)));
        }
        config.is_running.store(false, Ordering::Relaxed);
        Ok(config
            .layout
            .outputs
            .iter()
            .map(|(name, value)| (tag(&config.prefix) + name, self.evaluate(value)))
            .collect())
    }

    /// Evaluates a value as Pulumi's language SDKs do: an output that a preview omits is unknown,
    /// and anything computed from a secret is secret.
    fn evaluate(&self, value: &Value) -> Value {
        value.replace(&mut |part| match part {
            Value::Reference(to) => {
                Some(match self.registered.get(&to.resource).map(|all| all.field(&to.attribute)) {
                    Some(Value::Null) if self.is_preview => Value::Unknown,
                    found => found.cloned().unwrap_or(Value::Unknown),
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

    /// Registers or reads a resource, and returns its outputs. `None` if the engine reports that it
    /// failed, was skipped or is unknown.
    async fn ask(
        &self,
        monitor: &mut Client,
        resource: &Resource,
    ) -> Result<Option<Value>, Status> {
        let (id, outputs, is_open) = if resource.role == Role::Data {
            let request = self.with_registrar(|registrar| registrar.get(resource));
            let got: wire::Got =
                monitor.call("/pulumirpc.ResourceMonitor/ReadResource", &request).await?;
            (request.id, got.outputs, got.result != wire::SUCCESS || got.is_unknown)
        } else {
            let request = self.with_registrar(|registrar| registrar.register(resource));
            let made = register(monitor, &request).await?;
            (made.id, made.outputs, made.result != wire::SUCCESS || made.is_unknown)
        };
        let mut values = property::decode(&outputs);
        let has_id = !id.is_empty() && !property::UNKNOWNS.contains(&id.as_str());
        values.insert(ID, if has_id { Value::String(id) } else { Value::Null });
        Ok((!is_open).then_some(values))
    }

    fn with_registrar<T>(&self, work: impl FnOnce(&Registrar<'_>) -> T) -> T {
        let Config { prefix, scenario, index, .. } = &*self.config;
        let (names, evaluate) = (Names { scenario, prefix }, &|value: &Value| self.evaluate(value));
        work(&Registrar { names, index: *index, stack: &self.stack, evaluate })
    }
}
