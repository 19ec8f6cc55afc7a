//! An `http` state backend in memory. Terraform's local backend rewrites the whole state after
//! each resource, which makes a pack quadratic.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use http::{Method, Response, StatusCode};
use http_body_util::{BodyExt, Full};

use crate::error::Result;
use crate::plugin::server::Server;

pub(super) struct Backend {
    pub url: String,
    state: Arc<Mutex<Bytes>>,
    _server: Server,
}

fn lock(state: &Mutex<Bytes>) -> MutexGuard<'_, Bytes> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Backend {
    pub(super) fn start() -> Result<Self> {
        let state = Arc::new(Mutex::new(Bytes::new()));
        // Other users of the machine can reach loopback, but cannot guess this.
        let path = format!("/{:x}", RandomState::new().hash_one(0));
        let (shared, secret) = (Arc::clone(&state), path.clone());
        let server = Server::start(move |request| {
            let (state, allowed) = (Arc::clone(&shared), request.uri().path() == secret);
            async move {
                let mut response = Response::new(Full::default());
                if !allowed {
                    *response.status_mut() = StatusCode::FORBIDDEN;
                } else if request.method() == Method::GET {
                    *response.body_mut() = Full::new(lock(&state).clone());
                } else if let Ok(body) = request.into_body().collect().await {
                    *lock(&state) = body.to_bytes();
                }
                response
            }
        })?;
        Ok(Self { url: format!("http://{}{path}", server.address), state, _server: server })
    }

    pub(super) fn get(&self) -> Bytes {
        lock(&self.state).clone()
    }

    pub(super) fn put(&self, state: Vec<u8>) {
        *lock(&self.state) = state.into();
    }
}
