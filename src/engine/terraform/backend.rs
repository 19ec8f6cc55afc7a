//! An `http` state backend in memory. Terraform's local backend rewrites the whole state after
//! each resource, which makes a pack quadratic.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::Method;

use crate::error::Result;
use crate::locked;
use crate::plugin::server::Endpoint;

pub(super) struct Backend {
    pub endpoint: Endpoint,
    state: Arc<Mutex<Bytes>>,
}

impl Backend {
    pub(super) fn start() -> Result<Self> {
        let state = Arc::new(Mutex::new(Bytes::new()));
        let shared = Arc::clone(&state);
        let endpoint = Endpoint::start(move |method, body| {
            if method == Method::GET {
                return locked(&shared).clone();
            }
            *locked(&shared) = body;
            Bytes::new()
        })?;
        Ok(Self { endpoint, state })
    }

    pub(super) fn get(&self) -> Bytes {
        locked(&self.state).clone()
    }

    pub(super) fn put(&self, state: Vec<u8>) {
        *locked(&self.state) = state.into();
    }
}
