//! A real provider under Pulumi, through the bridge's own `dynamic` command:
//!
//! ```text
//! pulumi → PulumiProxy → dynamic → TlsProxy → relay → provider
//! ```
//!
//! The two proxies adapt type names and TLS. The relay is the same one that Terraform talks to, so
//! the journal and the limits apply here too.

mod names;
mod pulumi_proxy;
mod tls_proxy;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use prost::Message;
use tempfile::TempDir;

use self::names::Names;
use self::pulumi_proxy::PulumiProxy;
use self::tls_proxy::TlsProxy;
use crate::engine::pulumi::Pulumi;
use crate::engine::{Address, Batch, Engine, Launcher, Source, Workspace};
use crate::error::{Context, Error, Result};
use crate::plugin::grpc::{Client, messages};
use crate::plugin::{NO_LOGS, PROVIDER, type_name};
use crate::process::{Daemon, RUNTIME};
use crate::scenario::{Layout, Resource, Scenario, Value, block_of};
use crate::trace::{Action, Failure, FailureKind};
use crate::{files, locked};

messages! {
    Words { 1 words: Vec<String> [string, repeated] }
    Parameterize { 1 args: Option<Words> [message, optional] }
    Package { 1 schema: String [string] }
}

/// Part of the bridge's error for a missing `name`. Auto-naming is turned off, because a name that
/// the bridge made up would lack our prefix.
pub(super) const NO_NAME: &str = "automatic naming is disabled";

pub(super) struct Bridge {
    dynamic: Launcher,
    pulumi: Box<dyn Workspace>,
    pulumi_proxy: PulumiProxy,
    tls_proxy: TlsProxy,
    /// The bridge's attribute names, by resource type.
    names: BTreeMap<String, Names>,
    scratch: TempDir,
}

impl Bridge {
    /// `protocol` is the one that is spoken on the `relay`'s socket.
    pub(super) fn open(
        engine: Launcher,
        dynamic: PathBuf,
        relay: &Path,
        protocol: u8,
    ) -> Result<Self> {
        let (pulumi_proxy, scratch) = (PulumiProxy::open()?, files::scratch()?);
        let tls_proxy = TlsProxy::open(relay, protocol, &scratch.path().join(placeholder()))?;
        let provider = Source::Running(Address::Loopback(pulumi_proxy.server.address));
        Ok(Self {
            dynamic: Launcher { binary: dynamic, ..engine.clone() },
            pulumi: Pulumi { launcher: engine, provider }.open()?,
            pulumi_proxy,
            tls_proxy,
            names: BTreeMap::new(),
            scratch,
        })
    }

    /// Starts the bridge. Each batch needs a new process, since the bridge reads the provider's
    /// types only once and each batch has its own.
    fn start(&self) -> Result<(Daemon, Client)> {
        let process = self.dynamic.process(self.tls_proxy.folder(), &NO_LOGS);
        let (mut daemon, port) = process.start(self.dynamic.time_limit)?;
        let request = Parameterize {
            args: Some(Words {
                words: vec![self.scratch.path().join(placeholder()).display().to_string()],
            }),
        };
        let connect = async {
            let mut client = Client::connect(&format!("127.0.0.1:{}", port.trim())).await?;
            client.raw(&pulumi_proxy::path("Parameterize"), request.encode_to_vec().into()).await?;
            Ok::<_, tonic::Status>(client)
        };
        match RUNTIME.block_on(connect) {
            Ok(client) => Ok((daemon, client)),
            Err(refusal) => {
                crate::process::check_interrupt().and(Err(Error::Unavailable(format!(
                    "the bridge would not take the provider: {} {}",
                    refusal.message(),
                    daemon.take_stderr().trim()
                ))))
            }
        }
    }

    /// Asks the bridge what it calls the attributes of each type that is new to us.
    fn learn_names(&mut self, batch: &Batch<'_>, client: &mut Client) -> Result<()> {
        let types = batch
            .members
            .iter()
            .flat_map(|member| member.schemas.iter().map(move |one| (member, one)));
        let unknown = types.filter(|(_, (kind, _))| !self.names.contains_key(*kind)).collect_vec();
        if unknown.is_empty() {
            return Ok(());
        }
        let task = "read the bridge's schema of the provider";
        let package: Package = RUNTIME
            .block_on(client.call(&pulumi_proxy::path("GetSchema"), &()))
            .while_trying_to(task)?;
        let package = serde_json::from_str(&package.schema).while_trying_to(task)?;
        for (member, (kind, schema)) in unknown {
            let token = pulumi_proxy::token(&type_name(&member.prefix, kind));
            self.names
                .insert(kind.clone(), Names::of_resource(&schema.attributes, &package, &token));
        }
        Ok(())
    }
}

fn placeholder() -> String {
    format!("terraform-provider-{PROVIDER}")
}

impl Workspace for Bridge {
    fn run(&mut self, batch: &mut Batch<'_>) -> Result<Option<Failure>> {
        let (mut daemon, mut client) = self.start()?;
        self.learn_names(batch, &mut client)?;
        *locked(&self.pulumi_proxy.bridge) = Some(client);

        // Refuse a config that sets an attribute with no known Pulumi name. Omitting the value
        // would make the bridge seem to have lost it.
        for member in &mut batch.members {
            let unpaired =
                |one: &Resource| Some(self.names.get(&one.kind)?.unpaired(&one.values)?.to_owned());
            if let Some(name) = member.step().resources.iter().find_map(unpaired) {
                let summary = format!("the bridge's schema has no property for `{name}`");
                member.said.failure = Some(Failure::new(FailureKind::Refusal, &summary, &summary));
                member.said.state = member.prior.clone();
            }
        }
        if batch.has_failures() {
            return Ok(None);
        }
        let scenarios: Vec<Scenario> = batch
            .members
            .iter()
            .map(|member| names::translate(member.scenario, &self.names))
            .collect();
        let layouts = scenarios
            .iter()
            .map(|one| one.steps.iter().map(|step| Layout::of(step, false)).collect_vec())
            .collect_vec();
        let members = itertools::izip!(&batch.members, &scenarios, &layouts).map(
            |(member, scenario, layouts)| {
                let mut substituted = member.with_scenario(scenario, member.saved.clone());
                (substituted.schemas, substituted.layouts) = (scenario.schemas.clone(), layouts);
                substituted
            },
        );
        let mut bridged = Batch { members: members.collect(), ..*batch };
        let stray = self.pulumi.run(&mut bridged)?;
        batch.spared = bridged.spared;
        for (member, substituted) in batch.members.iter_mut().zip(bridged.members) {
            (member.said, member.saved) = (substituted.said, substituted.saved);
            let (scenario, said) = (member.scenario, &mut member.said);
            let inward = |name: &str, values: &Value| {
                let kind = scenario.kind_of(name)?;
                Some(
                    block_of(&scenario.schemas, kind)
                        .conform(&self.names.get(kind)?.inward(values)),
                )
            };
            said.state.0.iter_mut().for_each(|held| {
                held.values = inward(&held.name, &held.values).unwrap_or_default()
            });
            for change in said.plan.iter_mut().chain(&mut said.drift) {
                for side in [&mut change.before, &mut change.after] {
                    *side = side.as_ref().and_then(|values| inward(&change.name, values));
                }
                let names = scenario.kind_of(&change.name).and_then(|kind| self.names.get(kind));
                for paths in [&mut change.shown, &mut change.causes].into_iter().flatten() {
                    *paths =
                        paths.iter().filter_map(|path| names?.attribute_of(path)).dedup().collect();
                }
            }
            for change in said.plan.iter_mut().filter(|change| change.action != Action::Create) {
                change.before = member.prior.current(&change.name).map(|held| held.values.clone());
            }
        }
        if !daemon.has_ended() {
            return Ok(stray);
        }
        Ok(Some(batch.note_death("the bridge", &daemon.take_stderr())))
    }
}
