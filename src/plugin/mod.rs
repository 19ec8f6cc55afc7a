//! Wire protocols, and our own provider on each of them.

pub(crate) mod grpc;
pub(crate) mod pulumi;
pub(crate) mod server;
pub(crate) mod terraform;

use std::sync::{Arc, PoisonError, RwLock};

use crate::engine::Catalogue;

/// The resource types on offer. A server outlives many calls, and each brings its own.
#[derive(Debug, Clone, Default)]
pub(crate) struct Shelf(Arc<RwLock<Arc<Catalogue>>>);

impl Shelf {
    pub(crate) fn stock(&self, catalogue: Catalogue) -> Arc<Catalogue> {
        let catalogue = Arc::new(catalogue);
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Arc::clone(&catalogue);
        catalogue
    }

    pub(crate) fn catalogue(&self) -> Arc<Catalogue> {
        Arc::clone(&self.0.read().unwrap_or_else(PoisonError::into_inner))
    }
}
