//! An `http` state backend in memory. Terraform's local backend rewrites the whole state after
//! each resource, which makes a pack quadratic.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use http::Method;

use crate::error::Result;
use crate::plugin::server::Endpoint;

pub(super) struct Backend {
    pub endpoint: Endpoint,
    state: Arc<Mutex<Bytes>>,
}

fn lock(state: &Mutex<Bytes>) -> MutexGuard<'_, Bytes> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Backend {
    pub(super) fn start() -> Result<Self> {
        let state = Arc::new(Mutex::new(Bytes::new()));
        let shared = Arc::clone(&state);
        let endpoint = Endpoint::start(move |method, body| {
            if method == Method::GET {
                return lock(&shared).clone();
            }
            *lock(&shared) = body;
            Bytes::new()
        })?;
        Ok(Self { endpoint, state })
    }

    pub(super) fn get(&self) -> Bytes {
        lock(&self.state).clone()
    }

    pub(super) fn put(&self, state: Vec<u8>) {
        *lock(&self.state) = state.into();
    }
}
