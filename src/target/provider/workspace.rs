//! An engine with a real provider behind it. Each scenario's objects get unique names, so that
//! scenarios cannot collide. In the results, the scenario's names are restored and secrets are
//! hidden.

use crate::trace::{Action, Evidence, Failure, FailureKind, Instance, SERVER_FAILS, State, Traits};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedSemaphorePermit;

use super::RealProvider;
use super::bridge::{self, Bridge};
use super::call_error::CallError;
use super::lease::Lease;
use super::provider_process::About;
use super::real_provider::Build;
use super::relay::{Caller, Incident, Relay};
use super::substitutions::Substitutions;
use crate::cloud::{Object, World};
use crate::engine::terraform::{Terraform, language};
use crate::engine::{Address, Batch, Engine, Launcher, Member, Source, Workspace, pulumi};
use crate::error::{Context, Result};
use crate::locked;
use crate::plugin::type_name;
use crate::scenario::origin::{data_source_of, importer_of};
use crate::scenario::{Command, Drift, Feature, ID, Reference, Scenario, Type, Value, block_of};

/// Features beyond the core set that scenarios on a real provider may use.
const EXTRAS: [Feature; 4] =
    [Feature::Dynamic, Feature::EdgeNumber, Feature::Import, Feature::ImportBlock];
/// Core features that need the simulated cloud.
const SIMULATED: [Feature; 3] =
    [Feature::NewAttribute, Feature::NewDefault, Feature::SchemaUpgrade];
/// Features that they may use if the engine's release has them.
const OF_RELEASE: [Feature; 2] = [Feature::WriteOnly, Feature::ImportByIdentity];

/// An HTTP status by which a server says that it is broken or busy, as providers quote it.
static SERVER_ERROR: LazyLock<regex::Regex> =
    LazyLock::new(|| crate::regex(r"(?i)(status ?code|code|http)[:=]? ?(5\d\d|429)\b"));

pub(crate) struct EngineWithProvider {
    pub provider: Arc<RealProvider>,
    pub launcher: Launcher,
    /// The bridge's `dynamic` command, if the engine is Pulumi.
    pub bridge: Option<PathBuf>,
}

impl Engine for EngineWithProvider {
    fn traits(&self) -> Traits {
        let mut features = &Feature::core() - &SIMULATED.into();
        features.extend(EXTRAS.into_iter().chain([Feature::SecretText]));
        features.extend(self.provider.earlier.as_ref().map(|_| Feature::Upgrade));
        // Our `import` blocks take their id from another resource's attribute, so require 1.7.
        let major = self.launcher.identity.version.major;
        let minor = self.launcher.identity.version.minor;
        features.retain(|feature| *feature != Feature::ImportBlock || (major, minor) >= (1, 7));
        let mut engines = Traits::default();
        if self.bridge.is_none() {
            features
                .extend(&language::traits(&self.launcher.identity).features & &OF_RELEASE.into());
        }
        if self.bridge.is_some() {
            // Pulumi's numbers are all floats, and it cannot import an object that it already
            // manages.
            features.retain(|feature| {
                ![Feature::EdgeNumber, Feature::Import, Feature::ImportBlock].contains(feature)
            });
            engines = pulumi::language::traits(&self.launcher.identity);
        }
        Traits {
            features,
            max_objects: Some(self.provider.room_of_job()),
            evidence: &[Evidence::ObservedObject],
            ..engines
        }
    }

    fn open(&self) -> Result<Box<dyn Workspace>> {
        let lease = Lease::of(&self.provider)?;
        let relay = Relay::open(&lease.process)?;
        let open = |build| {
            let (socket, protocol) = (&relay.server.address, self.provider.release(build).protocol);
            // The provider's calls may run one at a time, so allow each its own time limit.
            let turns = u32::try_from(self.provider.room_of_job() + 1).unwrap_or(u32::MAX);
            let time_limit =
                self.launcher.time_limit + self.provider.call_limit.saturating_mul(turns);
            let launcher = Launcher { time_limit, ..self.launcher.clone() };
            match self.bridge.clone() {
                Some(dynamic) => {
                    Ok(Box::new(Bridge::open(launcher, dynamic, socket, protocol)?) as _)
                }
                None => Terraform {
                    launcher,
                    provider: Source::Running(Address::Unix(socket.clone(), protocol)),
                }
                .open(),
            }
        };
        let engines = [open(Build::Current)?, open(Build::Earlier)?];
        Ok(Box::new(ProviderWorkspace {
            provider: Arc::clone(&self.provider),
            engines,
            relay,
            is_bridged: self.bridge.is_some(),
            room: None,
            owners: BTreeSet::new(),
            lease,
        }))
    }
}

struct ProviderWorkspace {
    provider: Arc<RealProvider>,
    engines: [Box<dyn Workspace>; 2],
    relay: Relay,
    is_bridged: bool,
    /// The allowance of objects of the pack that is running, and its scenarios' name prefixes.
    room: Option<OwnedSemaphorePermit>,
    owners: BTreeSet<String>,
    lease: Arc<Lease>,
}

impl Drop for ProviderWorkspace {
    fn drop(&mut self) {
        self.release();
    }
}

/// What a scenario carries from step to step.
#[derive(Default, Serialize, Deserialize)]
struct SavedState {
    owner: Option<String>,
    engine: serde_json::Value,
    /// The state with its real names and secrets, before substitution.
    state: State,
}

impl Workspace for ProviderWorkspace {
    fn run(&mut self, batch: &mut Batch<'_>) -> Result<Option<Failure>> {
        let provider = Arc::clone(&self.provider);
        let build = if batch.invocation.before_upgrade { Build::Earlier } else { Build::Current };
        let unpack = |member: &Member<'_>| {
            serde_json::from_value(member.saved.clone()).map(Option::unwrap_or_default)
        };
        let saved: Vec<SavedState> = batch
            .members
            .iter()
            .map(unpack)
            .try_collect()
            .while_trying_to("read a scenario's state")?;
        let mut all_substitutions =
            saved.iter().map(|own| Substitutions::of(&provider, own.owner.clone())).collect_vec();
        self.owners.extend(all_substitutions.iter().map(|own| own.owner.clone()));
        let scenarios =
            batch.members.iter().zip(&all_substitutions).map(|(member, substitutions)| {
                let mut real = member.scenario.clone();
                real.resources_mut()
                    .for_each(|one| one.values = substitutions.outward(&one.values));
                real
            });
        let scenarios: Vec<Scenario> = scenarios.collect();
        let members =
            itertools::izip!(&batch.members, &scenarios, &saved).map(|(member, scenario, own)| {
                Member {
                    prior: own.state.clone(),
                    ..member.with_scenario(scenario, own.engine.clone())
                }
            });
        let mut real = Batch { members: members.collect(), ..*batch };

        self.begin(&real, build, &saved, &all_substitutions)?;
        let stray = self.engines[build as usize].run(&mut real);
        let incidents = {
            let mut state = self.relay.state();
            state.callers.clear();
            std::mem::take(&mut *locked(&state.incidents))
        };
        if let Some(fatal) = incidents.iter().find_map(|one| match &one.error {
            CallError::Fatal(error) => Some(error.clone()),
            _ => None,
        }) {
            return Err(fatal);
        }
        let mut stray = stray?;
        batch.spared = real.spared || !(real.has_failures() || stray.is_some());
        // An engine gives no address for a failed delete, but the relay knows whose call it was.
        stray.take_if(|failure| failure.kind == FailureKind::Error && !incidents.is_empty());
        if let [only] = &mut real.members[..] {
            only.said.failure = stray.take().or(only.said.failure.take());
        }
        let was_spared = batch.spared && stray.is_none();
        let mut incidents = incidents.into_iter().into_group_map_by(|one| one.member);
        let incidents = (0..saved.len()).map(|at| incidents.remove(&at).unwrap_or_default());
        let all = itertools::izip!(
            &mut batch.members,
            real.members,
            saved,
            &mut all_substitutions,
            incidents
        );
        let (lease, is_bridged) = (&*self.lease, self.is_bridged);
        crate::in_parallel(all, |(member, substituted, old, substitutions, incidents)| {
            member.said = substituted.said;
            let (owner, state) = (Some(substitutions.owner.clone()), member.said.state.clone());
            note_values(member, old.state.0.iter().chain(&state.0), substitutions);
            member.said.failure = verdict(member, incidents, is_bridged)
                .map(|failure| inward(&failure, member, substitutions));
            if member.said.failure.is_none() && was_spared {
                observe(lease, build, member, &old.state, substitutions)?;
            }
            restore_names(member, substitutions);
            member.saved =
                serde_json::to_value(SavedState { owner, engine: substituted.saved, state })
                    .while_trying_to("keep a scenario's state")?;
            Ok(())
        })?;
        Ok(stray.map(|failure| Failure {
            detail: provider.secrets.hide(&failure.detail),
            ..failure.alone()
        }))
    }

    fn reserve(&mut self, objects: usize) -> Result<()> {
        self.release();
        self.room = Some(self.lease.reserve(objects)?);
        Ok(())
    }

    fn tidy(&mut self) -> Result<()> {
        self.release();
        Ok(())
    }
}

impl ProviderWorkspace {
    fn release(&mut self) {
        if let Some(room) = self.room.take() {
            self.lease.release(std::mem::take(&mut self.owners), room);
        }
    }

    /// Registers each member's resource types with the relay, and applies the step's drift to the
    /// real objects.
    fn begin(
        &self,
        batch: &Batch<'_>,
        build: Build,
        saved: &[SavedState],
        all_substitutions: &[Substitutions<'_>],
    ) -> Result<()> {
        let (mut state, process) = (self.relay.state(), &self.lease.process);
        state.build = build;
        let members = itertools::izip!(0.., &batch.members, saved, all_substitutions);
        for (member, own, _, substitutions) in members.clone() {
            for kind in own.schemas.keys() {
                let caller =
                    Caller { member, owner: substitutions.owner.clone(), kind: kind.clone() };
                state.callers.insert(type_name(&own.prefix, kind), caller);
            }
        }
        let drifting = members.filter(|(_, own, ..)| !own.step().drift.is_empty());
        let incidents = &state.incidents;
        crate::in_parallel(drifting, |(member, own, saved, substitutions)| {
            let look_up = |to: &Reference| {
                let source = saved.state.current(&to.resource);
                source.map_or(Value::Null, |held| held.values.field(&to.attribute).clone())
            };
            for mut drift in own.step().drift.clone() {
                let name = drift.resource();
                let Some((held, block)) = saved.state.current(name).zip(own.step().resource(name))
                else {
                    continue;
                };
                let view = own.scenario.origin_of(name).and_then(|origin| origin.view);
                if let Drift::Set { value, .. } = &mut drift {
                    *value = substitutions.outward(value);
                }
                let direct =
                    process.direct(About { owner: &substitutions.owner, kind: &held.kind, build });
                let config = block.values.evaluate(&look_up, &mut true);
                if let Err(error) = direct.drift(&drift, view, &held.values, &config) {
                    let kind = held.kind.clone();
                    locked(incidents).push(Incident { member, kind, was_request: false, error });
                }
            }
            Ok(())
        })
    }
}

/// Tells `substitutions` of the secrets and the prerequisites' ids in a member's state.
fn note_values<'s>(
    member: &Member<'_>,
    instances: impl Iterator<Item = &'s Instance>,
    substitutions: &mut Substitutions<'_>,
) {
    let scenario = member.scenario;
    let references = scenario.resources().flat_map(|one| one.values.references()).collect_vec();
    for held in instances {
        substitutions.note_sensitive(&block_of(&member.schemas, &held.kind), &held.values);
        if scenario.tested().is_some_and(|tested| tested.name != held.name) {
            let referred = references.iter().filter(|to| to.resource == held.name);
            let referred = referred.map(|to| to.attribute.as_str()).unique();
            substitutions.note_prerequisite(&held.name, &held.values, referred);
        }
    }
}

/// Looks at the tested resource's object, and at its previous object if the id changed, and mirrors
/// what is seen into the member's cloud. A refresh also reads the type's data source.
fn observe(
    lease: &Lease,
    build: Build,
    member: &Member<'_>,
    old: &State,
    substitutions: &mut Substitutions<'_>,
) -> Result<()> {
    let (step, Some(own)) = (member.step(), member.scenario.tested()) else { return Ok(()) };
    if step.command == Command::Plan && step.drift.is_empty() {
        return Ok(());
    }
    let (provider, owner) = (&lease.process.provider, substitutions.owner.clone());
    let direct = lease.process.direct(About { owner: &owner, kind: &own.kind, build });
    let origin = member.scenario.origin_of(&own.name).cloned().unwrap_or_default();
    let mut see = |held: Option<&Instance>| -> Result<Option<Value>> {
        let Some(held) = held else { return Ok(None) };
        let folder = lease.process.plugins.folder();
        let Some(observed) = provider.observe(&held.kind, &held.values, folder)? else {
            return direct.view(&origin, &held.values, substitutions);
        };
        // A replay skips the survey that checks `observe`, and a command that never works would
        // hide a bug, so check it here.
        if step.drift.is_empty() && !locked(&provider.observed_types).contains(&held.kind) {
            let problem = match &observed {
                Err(said) => format!("fails; correct it\n{}", substitutions.text_inward(said)),
                Ok(_) => "printed nothing for a new object; check what it looks at".to_owned(),
            };
            return Err(provider.bad_observe(&held.kind, &problem));
        }
        let seen = observed.unwrap_or(Some(Value::Unknown));
        Ok(seen.map(|seen| substitutions.inward(&Type::Dynamic, &seen)))
    };
    let (before, now) = (old.current(&own.name), member.said.state.current(&own.name));
    let is_another =
        before.map(|held| held.values.field(ID)) != now.map(|held| held.values.field(ID));
    let current = see(now)?;
    let former = see(before.filter(|_| is_another))?
        .filter(|seen| seen.is_known() && Some(seen) != current.as_ref());
    let refreshed = now.filter(|_| step.command == Command::RefreshOnly && origin.view.is_some());
    let data =
        refreshed.map(|held| direct.data(&held.values, substitutions)).transpose()?.flatten();
    let objects = [
        (own.name.clone(), current),
        (format!("{}@old", own.name), former),
        (data_source_of(&own.name), data),
    ];
    let objects = objects
        .into_iter()
        .filter_map(|(id, seen)| Some((id, Object { kind: own.kind.clone(), values: seen? })));
    member.cloud.lock().mirror(objects.collect::<World>());
    Ok(())
}

/// The failure of a member's step, if any, from the provider's failed calls and the engine's error.
fn verdict(member: &Member<'_>, incidents: Vec<Incident>, is_bridged: bool) -> Option<Failure> {
    let (said, step) = (member.said.failure.clone(), member.step());
    let rank = |one: &Incident| match one.error {
        CallError::Crashed(_) => 0,
        CallError::Unanswered(_) => 1,
        _ => 2,
    };
    let Some(incident) = incidents.into_iter().min_by_key(rank) else {
        // No provider call failed. Terraform's "Provider produced ..." errors are findings, while
        // its other errors just reject the config. The bridge has no reason to reject a config that
        // the provider accepts, except for a missing name.
        let is_finding = |failure: &Failure| {
            failure.kind != FailureKind::Error
                || failure.summary.starts_with("Provider ")
                || (is_bridged && !failure.detail.contains(bridge::NO_NAME))
        };
        let errors = said.iter().flat_map(Failure::each).map(Failure::alone);
        return errors.min_by_key(|error| !is_finding(error)).map(|failure| {
            if is_finding(&failure) {
                failure
            } else {
                Failure { kind: FailureKind::Refusal, ..failure }
            }
        });
    };
    let imports = step.resources.iter().any(|resource| resource.import);
    let failure = match incident.error {
        CallError::Crashed(failure) => failure,
        CallError::Unanswered(why) => Failure::new(FailureKind::Refusal, why, ""),
        other if SERVER_ERROR.is_match(&other.to_string()) => {
            let summary = format!("{SERVER_FAILS}: {}", crate::unwrapped(&other.to_string()));
            Failure::new(FailureKind::Refusal, &summary, "")
        }
        other => {
            let is_refusal = incident.was_request || imports;
            let kind = if is_refusal { FailureKind::Refusal } else { FailureKind::Error };
            Failure::new(kind, &crate::unwrapped(&other.to_string()), &other.to_string())
        }
    };
    let culprit = step.resources.iter().rfind(|resource| resource.kind == incident.kind);
    Some(Failure { resource: culprit.map(|one| one.name.clone()).unwrap_or_default(), ..failure })
}

fn inward(failure: &Failure, member: &Member<'_>, substitutions: &Substitutions<'_>) -> Failure {
    let plain =
        |text: &str| substitutions.text_inward(&text.replace(&type_name(&member.prefix, ""), ""));
    Failure { summary: plain(&failure.summary), detail: plain(&failure.detail), ..failure.clone() }
}

/// Restores the scenario's names in the engine's plan and state, and sets each object's id to its
/// resource's name. If a resource plans no change, the plan of its importer (the block that imports
/// its object a second time) is used in its place.
fn restore_names(member: &mut Member<'_>, substitutions: &mut Substitutions<'_>) {
    let (scenario, step, said) = (member.scenario, member.step(), &mut member.said);
    let mut importers: BTreeMap<String, &str> = BTreeMap::new();
    for name in step.resources.iter().filter(|one| one.import).map(|one| one.name.as_str()) {
        let is_quiet = said.action(name) == Action::Same;
        said.plan.retain(|change| {
            change.name != if is_quiet { name.to_owned() } else { importer_of(name) }
        });
        importers.insert(importer_of(name), name);
    }
    said.warnings.iter_mut().for_each(|text| *text = substitutions.text_inward(text));
    said.drift.retain(|change| !importers.contains_key(&change.name));
    for change in said.plan.iter_mut().chain(&mut said.drift) {
        importers.get(&change.name).into_iter().for_each(|name| change.name = (*name).to_owned());
        let block = block_of(&member.schemas, scenario.kind_of(&change.name).unwrap_or_default());
        for values in [&mut change.before, &mut change.after].into_iter().flatten() {
            substitutions.note_sensitive(&block, values);
            *values = substitutions.inward(&block, values);
        }
    }
    for held in &mut said.state.0 {
        held.values = substitutions.inward(&block_of(&member.schemas, &held.kind), &held.values);
        held.id.clone_from(&held.name);
    }
    said.events.iter().for_each(|event| member.cloud.lock().note(event.operation, &event.name));
}
