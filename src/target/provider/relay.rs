//! The gRPC server that an engine uses as its provider. It forwards each call to the real provider,
//! rewriting the resource type name, whose prefix says which scenario the call is for.
//!
//! The engine never configures the real provider, so it never sees a credential.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockWriteGuard};

use bytes::Bytes;
use prost::Message;
use strum::IntoEnumIterator;
use tempfile::TempDir;
use tonic::Status;

use super::call_error::CallError;
use super::provider_process::{About, ProviderProcess};
use super::real_provider::Build;
use super::release::Release;
use crate::error::Result;
use crate::plugin::grpc::{self, Reply};
use crate::plugin::server::Server;
use crate::plugin::terraform::Method;
use crate::plugin::terraform::messages::{self as wire, retyped};
use crate::{files, locked};

pub(super) struct Relay {
    /// Its socket is private, since whoever reaches it acts with the user's credentials.
    pub server: Server<PathBuf>,
    /// Each call holds a read lock throughout, so taking the write lock waits for calls in
    /// progress.
    state: Arc<RwLock<RelayState>>,
    _socket: TempDir,
}

pub(super) struct RelayState {
    /// None once the relay has closed.
    process: Option<Arc<ProviderProcess>>,
    pub build: Build,
    /// The types on offer during an engine call, by the names that the engine knows.
    pub callers: BTreeMap<String, Caller>,
    pub incidents: Mutex<Vec<Incident>>,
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
    /// Whether the call validated, planned, wrote or imported a config, which a provider may
    /// refuse. A failed read or delete is an error instead.
    pub was_request: bool,
    pub error: CallError,
}

impl Relay {
    pub(super) fn open(process: &Arc<ProviderProcess>) -> Result<Self> {
        let (callers, incidents) = Default::default();
        let state = RelayState {
            process: Some(Arc::clone(process)),
            build: Build::Current,
            callers,
            incidents,
        };
        let (state, socket) = (Arc::new(RwLock::new(state)), files::socket_scratch()?);
        let shared = Arc::clone(&state);
        let server = grpc::serve_privately(
            socket.path().join("relay"),
            Arc::new(move |name, message| {
                let (state, name) = (Arc::clone(&shared), name.to_owned());
                Box::pin(async move {
                    let answer = tokio::task::spawn_blocking(move || {
                        state.read().unwrap_or_else(PoisonError::into_inner).answer(&name, message)
                    });
                    answer.await.unwrap_or_else(|cause| Err(Status::internal(cause.to_string())))
                })
            }),
        )?;
        Ok(Self { server, state, _socket: socket })
    }

    /// Locks the state, once the calls in progress have finished.
    pub(super) fn state(&self) -> RwLockWriteGuard<'_, RelayState> {
        self.state.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Relay {
    /// Lets go of the processes now, though a server thread may hold the state for longer.
    fn drop(&mut self) {
        self.state().process = None;
    }
}

impl RelayState {
    fn answer(&self, name: &str, message: Bytes) -> Reply {
        let process = self.process.as_ref().ok_or_else(|| Status::unavailable("closed"))?;
        let release = process.provider.release(self.build);
        let renamed = |schemas: fn(&Release) -> &BTreeMap<String, Vec<u8>>| {
            let schema = |kind| schemas(process.provider.release_of(kind, self.build)).get(kind);
            let own = self.callers.iter();
            own.filter_map(|(name, caller)| {
                Some((name.clone(), schema(caller.kind.as_str())?.clone()))
            })
            .collect()
        };
        match Method::iter().find(|method| method.name(release.protocol) == name) {
            None => Err(Status::unimplemented(name)),
            Some(Method::ValidateProvider | Method::Configure | Method::Stop) => Ok(Bytes::new()),
            Some(Method::Offer) => {
                let offer = wire::Offer {
                    provider: wire::Schema::default().encode_to_vec().into(),
                    resources: renamed(|release| &release.offer.resources),
                    capabilities: release.offer.capabilities.clone(),
                    ..Default::default()
                };
                Ok(offer.encode_to_vec().into())
            }
            Some(Method::Identities) => {
                Ok(wire::Identities { resources: renamed(|release| &release.identities.resources) }
                    .encode_to_vec()
                    .into())
            }
            Some(method) => self.pass_on(process, method, &message),
        }
    }

    fn pass_on(&self, process: &Arc<ProviderProcess>, method: Method, message: &Bytes) -> Reply {
        let name = grpc::decode::<wire::Named>(message.clone())?.type_name;
        let Caller { member, owner, kind } =
            self.callers.get(&name).cloned().ok_or_else(|| Status::not_found(&name))?;
        let about = About { owner: &owner, kind: &kind, build: self.build };
        let (response, error) = match process.call(about, method, message) {
            Ok(response) => {
                let complaints = Some(method.complaints(&response)).filter(|all| !all.is_empty());
                (response, complaints.map(CallError::Refused))
            }
            Err(error) => (method.refusal(&error.to_string(), ""), Some(error)),
        };
        if let Some(error) = error {
            let was_request = match method {
                Method::Apply => !grpc::decode::<wire::Apply>(message.clone())?.planned.is_null(),
                other => [Method::Validate, Method::Plan, Method::Import].contains(&other),
            };
            locked(&self.incidents).push(Incident { member, kind, was_request, error });
        }
        if method != Method::Import {
            return Ok(response);
        }
        let mut imported: wire::Imported = grpc::decode(response)?;
        // Keep only the first imported resource: any others may have types that the relay does not
        // offer.
        imported.resources =
            imported.resources.iter().take(1).map(|one| retyped(one, &name)).collect();
        Ok(imported.encode_to_vec().into())
    }
}
