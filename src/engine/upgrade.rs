//! A subject that takes over from another engine in mid-history.

use std::path::Path;

use super::{Batch, Engine, Workspace};
use crate::error::Result;
use crate::scenario::{Feature, Signature};
use crate::trace::{Failure, Traits};

pub(super) struct EngineUpgrade<T> {
    pub earlier: T,
    pub later: T,
}

impl Engine for EngineUpgrade<Box<dyn Engine>> {
    fn traits(&self) -> Traits {
        let (earlier, mut traits) = (self.earlier.traits(), self.later.traits());
        traits.features.retain(|feature| earlier.features.contains(feature));
        traits.features.insert(Feature::Upgrade);
        traits.implied_module_moves_before = earlier.implies_module_moves;
        traits
    }

    fn functions(&self) -> Result<Vec<Signature>> {
        self.later.functions()
    }

    fn open(&self) -> Result<Box<dyn Workspace>> {
        Ok(Box::new(EngineUpgrade { earlier: self.earlier.open()?, later: self.later.open()? }))
    }

    fn open_counting(&self, counters: &Path) -> Result<Box<dyn Workspace>> {
        let (earlier, later) = (self.earlier.open()?, self.later.open_counting(counters)?);
        Ok(Box::new(EngineUpgrade { earlier, later }))
    }
}

impl EngineUpgrade<Box<dyn Workspace>> {
    fn for_batch(&mut self, batch: &Batch<'_>) -> &mut dyn Workspace {
        if batch.invocation.before_upgrade { self.earlier.as_mut() } else { self.later.as_mut() }
    }
}

impl Workspace for EngineUpgrade<Box<dyn Workspace>> {
    fn run(&mut self, batch: &mut Batch<'_>) -> Result<Option<Failure>> {
        self.for_batch(batch).run(batch)
    }

    fn run_once(
        &mut self,
        batch: &Batch<'_>,
        folder: &Path,
        args: &[String],
    ) -> Result<(String, bool)> {
        self.for_batch(batch).run_once(batch, folder, args)
    }
}
