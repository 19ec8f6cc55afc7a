//! What an engine takes for the provider. It passes each call on as it is, but for the name of the
//! resource type, which tells it whose call that is.
//!
//! The engine never configures the real provider, so it never sees a credential.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use prost::Message;
use strum::IntoEnumIterator;
use tempfile::TempDir;
use tonic::Status;

use super::RealProvider;
use super::provider_process::{About, CallError, ProviderProcess};
use super::real_provider::Build;
use crate::error::Result;
use crate::plugin::grpc::{self, Reply};
use crate::plugin::server::Server;
use crate::plugin::terraform::calls::{self as wire, Method, retyped};
use crate::{files, locked};

pub(super) struct Relay {
    /// Its socket is private, since whoever reaches it acts with the user's credentials.
    pub server: Server<PathBuf>,
    state: Arc<Mutex<RelayState>>,
    _socket: TempDir,
}

pub(super) struct RelayState {
    /// None once the relay has closed.
    process: Option<ProviderProcess>,
    pub build: Build,
    /// The types on offer during an engine call, by the names that the engine knows.
    pub callers: BTreeMap<String, Caller>,
    pub incidents: Vec<Incident>,
}

#[derive(Clone)]
pub(super) struct Caller {
    pub member: usize,
    pub owner: String,
    pub kind: String,
}

/// A call that did not succeed.
pub(super) struct Incident {
    pub member: usize,
    pub kind: String,
    /// It asked for something new, which a provider is free to refuse.
    pub was_request: bool,
    pub error: CallError,
}

impl Relay {
    pub(super) fn open(provider: &Arc<RealProvider>) -> Result<Self> {
        let (callers, incidents) = Default::default();
        let state = RelayState {
            process: Some(ProviderProcess::open(provider)?),
            build: Build::Current,
            callers,
            incidents,
        };
        let (state, socket) = (Arc::new(Mutex::new(state)), files::socket_scratch()?);
        let shared = Arc::clone(&state);
        let server = grpc::serve_privately(
            socket.path().join("relay"),
            Arc::new(move |name, message| {
                let (state, name) = (Arc::clone(&shared), name.to_owned());
                // A write goes on to its end, and into the journal, even if the engine hangs up.
                let answer =
                    tokio::task::spawn_blocking(move || locked(&state).answer(&name, message));
                Box::pin(async {
                    answer.await.unwrap_or_else(|cause| Err(Status::internal(cause.to_string())))
                })
            }),
        )?;
        Ok(Self { server, state, _socket: socket })
    }

    /// Waits for the call that is under way.
    pub(super) fn state(&self) -> MutexGuard<'_, RelayState> {
        locked(&self.state)
    }
}

impl Drop for Relay {
    /// The keeper sweeps here, and not on whichever thread lets go of the desk last.
    fn drop(&mut self) {
        let process = self.state().process.take();
        drop(process);
    }
}

impl RelayState {
    pub(super) fn process(&mut self) -> Result<&mut ProviderProcess> {
        self.process.as_mut().ok_or(crate::Error::Interrupted)
    }

    fn answer(&mut self, name: &str, message: Bytes) -> Reply {
        let provider =
            Arc::clone(&self.process().map_err(|_| Status::unavailable("closed"))?.provider);
        let release = provider.release(self.build);
        let renamed = |all: &BTreeMap<String, Vec<u8>>| {
            let own = self.callers.iter();
            own.filter_map(|(name, caller)| Some((name.clone(), all.get(&caller.kind)?.clone())))
                .collect()
        };
        match Method::iter().find(|method| method.name(release.protocol) == name) {
            None => Err(Status::unimplemented(name)),
            Some(Method::ValidateProvider | Method::Configure | Method::Stop) => Ok(Bytes::new()),
            Some(Method::Offer) => {
                let offer = wire::Offer {
                    provider: wire::Schema::default().encode_to_vec().into(),
                    resources: renamed(&release.offer.resources),
                    capabilities: release.offer.capabilities.clone(),
                };
                Ok(offer.encode_to_vec().into())
            }
            Some(Method::Identities) => {
                Ok(wire::Identities { resources: renamed(&release.identities.resources) }
                    .encode_to_vec()
                    .into())
            }
            Some(method) => self.pass_on(method, &message),
        }
    }

    fn pass_on(&mut self, method: Method, message: &Bytes) -> Reply {
        let name = grpc::decode::<wire::Named>(message.clone())?.type_name;
        let Caller { member, owner, kind } =
            self.callers.get(&name).cloned().ok_or_else(|| Status::not_found(&name))?;
        let about = About { owner: &owner, kind: &kind, build: self.build };
        let outcome = self
            .process()
            .map_err(CallError::Fatal)
            .and_then(|process| process.call(about, method, message));
        let (response, error) = match outcome {
            Ok(response) => {
                let complaints = Some(method.complaints(&response)).filter(|all| !all.is_empty());
                (response, complaints.map(CallError::Refused))
            }
            Err(error) => (method.refusal(&error.to_string()), Some(error)),
        };
        if let Some(error) = error {
            let was_request = match method {
                Method::Apply => !grpc::decode::<wire::Apply>(message.clone())?.planned.is_null(),
                other => [Method::Validate, Method::Plan, Method::Import].contains(&other),
            };
            self.incidents.push(Incident { member, kind, was_request, error });
        }
        if method != Method::Import {
            return Ok(response);
        }
        let mut imported: wire::Imported = grpc::decode(response)?;
        // Only the first, since we offer no type for others that come along with it.
        imported.resources =
            imported.resources.iter().take(1).map(|one| retyped(one, &name)).collect();
        Ok(imported.encode_to_vec().into())
    }
}
