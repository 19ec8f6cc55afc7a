//! How long each type's calls take, and which writes are under way.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::scenario::Operation;

/// A call counts as stuck once it has taken this, and three times what is usual.
const MARGIN: Duration = Duration::from_secs(25);

/// The usual duration of each operation on one type.
pub(super) type Durations = BTreeMap<Operation, Duration>;

#[derive(Clone)]
pub(super) struct Write {
    pub owner: String,
    pub kind: String,
    pub operation: Operation,
    pub started: Instant,
}

#[derive(Default)]
pub(super) struct Timing {
    pub usual: BTreeMap<String, Durations>,
    pub under_way: BTreeMap<u64, Write>,
    serial: u64,
}

impl Timing {
    pub(super) fn begin(&mut self, write: Write) -> u64 {
        self.serial += 1;
        self.under_way.insert(self.serial, write);
        self.serial
    }

    pub(super) fn note(&mut self, kind: &str, operation: Operation, time: Duration) {
        let own = self.usual.entry(kind.to_owned()).or_default();
        own.entry(operation).and_modify(|usual| *usual = (*usual * 3 + time) / 4).or_insert(time);
    }

    /// What it takes to make an object of this type and to delete it.
    pub(super) fn lifecycle(&self, kind: &str) -> Duration {
        let of = |operation| self.usual.get(kind)?.get(&operation);
        [Operation::Create, Operation::Delete].into_iter().filter_map(of).sum()
    }

    /// After how long a call counts as stuck. `None` until the type has been created.
    pub(super) fn patience(&self, kind: &str, operation: Operation) -> Option<Duration> {
        let own = self.usual.get(kind)?;
        let create = own.get(&Operation::Create)?;
        Some(MARGIN + 3 * *own.get(&operation).unwrap_or(create))
    }
}

/// Sorts durations into a few classes. Scenarios of one class can share a pack, in which each step
/// waits for the slowest.
pub(super) fn slowness(lifecycle: Duration) -> u32 {
    [4, 16, 40, 160, 640].into_iter().filter(|seconds| lifecycle.as_secs() >= *seconds).count()
        as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patience_follows_the_type_and_then_the_operation() {
        let (mut timing, seconds) = (Timing::default(), Duration::from_secs);
        timing.note("queue", Operation::Create, seconds(20));
        assert_eq!(timing.patience("topic", Operation::Create), None);
        assert_eq!(timing.patience("queue", Operation::Delete), Some(MARGIN + seconds(60)));
        timing.note("queue", Operation::Delete, seconds(100));
        assert_eq!(timing.patience("queue", Operation::Delete), Some(MARGIN + seconds(300)));
        assert_eq!(timing.lifecycle("queue"), seconds(120));
    }
}
