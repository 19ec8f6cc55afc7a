//! A language runtime whose program is a batch's configs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use itertools::{Either, Itertools};
use prost::Message;
use tokio::task::JoinSet;
use tonic::Status;

use super::registration::Registrar;
use super::{
    HeldUrns, Names, SECOND_PACKAGE, STACK_TYPE, bridged, callbacks, messages as wire, policy,
    property, stack_name,
};
use crate::cloud::{ASKED_FAILURE, Operation, SharedCloud};
use crate::error::Result;
use crate::locked;
use crate::plugin::grpc::{self, Client};
use crate::plugin::server::Server;
use crate::plugin::{PROVIDER, tag, type_name};
use crate::scenario::{
    Expression, Function, ID, Layout, Reference, Resource, Role, Scenario, Value, address, block_of,
};

const REGISTER_OUTPUTS: &str = "/pulumirpc.ResourceMonitor/RegisterResourceOutputs";

/// One member's part of the program.
pub(crate) struct Config {
    prefix: String,
    scenario: Scenario,
    index: usize,
    layout: Layout,
    held: HeldUrns,
    cloud: SharedCloud,
    is_running: AtomicBool,
}

impl Config {
    pub(crate) fn new(names: Names<'_>, cloud: SharedCloud) -> Self {
        Self {
            prefix: names.prefix.to_owned(),
            scenario: names.scenario.clone(),
            index: names.index,
            layout: names.layout.clone(),
            held: names.held.clone(),
            cloud,
            is_running: AtomicBool::new(false),
        }
    }

    fn names(&self) -> Names<'_> {
        let Self { prefix, scenario, index, layout, held, .. } = self;
        Names { scenario, index: *index, layout, prefix, held }
    }
}

/// All that a run of the program needs.
#[derive(Clone, Default)]
struct Source {
    configs: Vec<Arc<Config>>,
    is_bridged: bool,
    /// The program's own address.
    callbacks: String,
}

pub(crate) struct Program {
    pub server: Server,
    source: Arc<Mutex<Source>>,
}

impl Program {
    pub(crate) fn serve(is_bridged: bool) -> Result<Self> {
        let source = Arc::new(Mutex::new(Source { is_bridged, ..Source::default() }));
        let shared = Arc::clone(&source);
        let server = grpc::serve_async(Arc::new(move |method, message| {
            let source = locked(&shared).clone();
            let reply = match method {
                "Run" => return Box::pin(answer_run(message, source)),
                "Invoke" => grpc::answer(message, |call| {
                    callbacks::invoke(call, |kind| source.cloud_of(kind))
                }),
                "GetRequiredPlugins" => grpc::answer(message, |()| Ok(source.plugins())),
                "GetPluginInfo" | "Cancel" => Ok(Bytes::new()),
                _ => policy::dispatch(method, message, |kind| source.cloud_of(kind)),
            };
            Box::pin(std::future::ready(reply))
        }))?;
        locked(&source).callbacks = server.address.to_string();
        Ok(Self { server, source })
    }

    /// The members whose configs have started but not finished, as they are waiting for the engine.
    pub(crate) fn unanswered(&self) -> Vec<usize> {
        let is_running = |config: &Arc<Config>| config.is_running.load(Ordering::Relaxed);
        locked(&self.source).configs.iter().positions(is_running).collect()
    }

    pub(crate) fn load(&self, configs: impl Iterator<Item = Config>) {
        locked(&self.source).configs = configs.map(Arc::new).collect();
    }
}

impl Source {
    /// If a program names no plugin, its default providers take their version from any provider in
    /// state, such as another member's.
    fn plugins(&self) -> wire::Plugins {
        let has_versions = self
            .configs
            .iter()
            .flat_map(|one| one.scenario.resources())
            .any(|one| one.provider_version > 0);
        let plugin =
            |name: &str| wire::Plugin { name: name.to_owned(), kind: "resource".to_owned() };
        wire::Plugins {
            all: [PROVIDER, SECOND_PACKAGE]
                .into_iter()
                .filter(|_| has_versions)
                .map(plugin)
                .collect(),
        }
    }

    fn cloud_of(&self, kind: &str) -> Option<SharedCloud> {
        let owner = self.configs.iter().find(|one| kind.starts_with(&type_name(&one.prefix, "")));
        owner.map(|config| config.cloud.clone())
    }
}

async fn answer_run(message: Bytes, source: Source) -> grpc::Reply {
    let error =
        run(grpc::decode(message)?, source).await.err().map(|status| status.message().to_owned());
    Ok(wire::Ran { error: error.unwrap_or_default() }.encode_to_vec().into())
}

/// The configs run side by side, and then the stack's outputs are registered.
async fn run(request: wire::Run, source: Source) -> Result<(), Status> {
    let mut monitor = Client::connect(&request.monitor).await?;
    let stack =
        wire::Register { token: STACK_TYPE.into(), name: stack_name(), ..Default::default() };
    let stack = register(&mut monitor, &stack).await?.urn;
    // A resource that has left the config still needs its delete hooks.
    if source.configs.iter().flat_map(|one| one.scenario.resources()).any(|one| one.hooks) {
        callbacks::register_hooks(&mut monitor, &source.callbacks).await?;
    }
    let (mut running, source) = (JoinSet::new(), Arc::new(source));
    for config in &source.configs {
        let (config, source) = (Arc::clone(config), Arc::clone(&source));
        let (registered, urns) = Default::default();
        let run = Run { config, source, is_preview: request.is_preview, registered, urns };
        running.spawn(run.finish(monitor.clone()));
    }
    let (outputs, errors): (Vec<_>, Vec<Status>) =
        running.join_all().await.into_iter().partition_result();
    if !errors.is_empty() {
        return Err(Status::unknown(errors.iter().map(Status::message).unique().join("; ")));
    }
    let outputs =
        wire::Outputs { urn: stack, outputs: property::encode(&Value::map(outputs.concat())) };
    monitor.call::<()>(REGISTER_OUTPUTS, &outputs).await?;
    // As an SDK does, for the deletes to call their hooks. Older engines lack the method.
    let _ = monitor.call::<()>("/pulumirpc.ResourceMonitor/SignalAndWaitForShutdown", &()).await;
    Ok(())
}

async fn register(
    monitor: &mut Client,
    request: &wire::Register,
) -> Result<wire::Registered, Status> {
    monitor.call("/pulumirpc.ResourceMonitor/RegisterResource", request).await
}

/// A resource's outputs. `None` if the engine reports that it failed, was skipped or is unknown.
type Outputs = Option<Value>;

/// One config, part of the way through.
struct Run {
    config: Arc<Config>,
    source: Arc<Source>,
    is_preview: bool,
    registered: BTreeMap<String, Value>,
    urns: BTreeMap<String, String>,
}

impl Run {
    /// Registers its resources and its components' outputs, and returns its own outputs.
    async fn finish(mut self, mut monitor: Client) -> Result<Vec<(String, Value)>, Status> {
        let config = Arc::clone(&self.config);
        config.is_running.store(true, Ordering::Relaxed);
        let is_complete = self.register_all(&monitor).await?;
        config.is_running.store(false, Ordering::Relaxed);
        if !is_complete {
            return Err(Status::unknown(format!(
                "{ASKED_FAILURE}: {}",
                type_name(&config.prefix, "program")
            )));
        }
        for module in config.layout.instances.iter().rev().filter(|one| one.is_module()) {
            let children =
                config.layout.managed().filter(|one| address::parent(&one.name) == module.name);
            let ids = children.map(|one| {
                (&one.name, self.evaluate(&Value::Reference(Reference::to(&one.name, ID))))
            });
            let outputs = property::encode(&Value::map(ids));
            let request = wire::Outputs { urn: self.urn(&module.name), outputs };
            if self.registered.contains_key(&module.name) {
                monitor.call::<()>(REGISTER_OUTPUTS, &request).await?;
            }
        }
        let output =
            |(name, value): (&String, _)| (tag(&config.prefix) + name, self.evaluate(value));
        Ok(config.layout.outputs.iter().map(output).collect())
    }

    /// Registers in order, or each as soon as all that it names is answered. False if the scenario
    /// makes the program fail on the way.
    async fn register_all(&mut self, monitor: &Client) -> Result<bool, Status> {
        let config = Arc::clone(&self.config);
        let fails = |one: &&Resource| config.cloud.fails(Operation::Register, &one.name);
        let mut waiting =
            config.layout.instances.iter().take_while(|one| !fails(one)).collect_vec();
        let is_complete = waiting.len() == config.layout.instances.len();
        let (mut asked, mut answered) = (JoinSet::new(), BTreeSet::from([String::new()]));
        let at_once = if config.scenario.concurrent { usize::MAX } else { 1 };
        loop {
            let is_ready = |one: &mut &Resource| {
                let others =
                    one.deleted_with.as_deref().into_iter().chain([one.parent_or_module()]);
                one.dependencies().into_iter().chain(others).all(|name| answered.contains(name))
            };
            for one in waiting.extract_if(.., is_ready).take(at_once) {
                let (name, outputs) = (one.name.clone(), self.ask(monitor.clone(), one));
                asked.spawn(async move { (name, outputs.await) });
            }
            let Some(answer) = asked.join_next().await else { return Ok(is_complete) };
            let (name, answer) = answer.map_err(|cause| Status::internal(cause.to_string()))?;
            let (urn, outputs) = answer?;
            self.urns.extend((!urn.is_empty()).then(|| (name.clone(), urn)));
            self.registered.extend(outputs.map(|outputs| (name.clone(), outputs)));
            answered.insert(name);
        }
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
            Value::Expression(Expression { function: Function::Blocks, arguments }) => {
                let [collection, content] = &arguments[..] else { return None };
                let given = self.evaluate(collection);
                let plain = property::revealed(&given);
                let blocks =
                    plain.items().iter().map(|item| self.evaluate(&content.with_each(item)));
                let blocks = if plain == Value::Unknown {
                    Value::Unknown
                } else {
                    Value::List(blocks.collect())
                };
                Some(if plain == given {
                    blocks
                } else {
                    property::secret(property::revealed(&blocks))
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

    fn urn(&self, name: &str) -> String {
        self.urns.get(name).cloned().unwrap_or_else(|| self.config.names().urn(name))
    }

    /// Registers or reads a resource, and gives the URN of a registered one too.
    fn ask(
        &self,
        mut monitor: Client,
        own: &Resource,
    ) -> impl Future<Output = Result<(String, Outputs), Status>> + use<> {
        let id_of = |name: &str| {
            let id = self.registered.get(name).and_then(|outputs| outputs.field(ID).as_str());
            id.unwrap_or(property::UNKNOWNS[0]).to_owned()
        };
        let registrar = Registrar {
            names: self.config.names(),
            is_bridged: self.source.is_bridged,
            callbacks: &self.source.callbacks,
            evaluate: &|value| self.evaluate(value),
            urn_of: &|name| self.urn(name),
            id_of: &id_of,
        };
        let request = match own.role {
            Role::Data => Either::Left(registrar.get(own)),
            _ => Either::Right(registrar.register(own)),
        };
        let block = block_of(&self.config.scenario.schemas_at(self.config.index), &own.kind);
        async move {
            let mut urn = String::new();
            let (id, outputs, is_open) = match request {
                Either::Left(request) => {
                    let got: wire::Got =
                        monitor.call("/pulumirpc.ResourceMonitor/ReadResource", &request).await?;
                    (request.id, got.outputs, got.result != wire::SUCCESS || got.is_unknown)
                }
                Either::Right(request) => {
                    let made = register(&mut monitor, &request).await?;
                    urn = made.urn;
                    (made.id, made.outputs, made.result != wire::SUCCESS || made.is_unknown)
                }
            };
            let mut values = bridged::from_pulumi(&block, &property::decode(&outputs));
            let has_id = !id.is_empty() && !property::UNKNOWNS.contains(&id.as_str());
            values.insert(ID, if has_id { Value::String(id) } else { Value::Null });
            Ok((urn, (!is_open).then_some(values)))
        }
    }
}
