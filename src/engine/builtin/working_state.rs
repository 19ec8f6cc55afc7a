//! State during an apply, which edits one entry at a time.

use std::collections::{BTreeMap, HashMap};

use crate::trace::{Instance, State};

#[derive(Default)]
pub(super) struct WorkingState {
    /// In the order in which they were written.
    entries: BTreeMap<usize, Instance>,
    written: usize,
    by_id: HashMap<String, Vec<usize>>,
    by_name: HashMap<String, Vec<usize>>,
}

impl WorkingState {
    pub(super) fn of(state: State) -> Self {
        let mut working = Self::default();
        state.0.into_iter().for_each(|instance| working.push(instance));
        working
    }

    pub(super) fn push(&mut self, instance: Instance) {
        self.written += 1;
        self.by_id.entry(instance.id.clone()).or_default().push(self.written);
        self.by_name.entry(instance.name.clone()).or_default().push(self.written);
        self.entries.insert(self.written, instance);
    }

    pub(super) fn remove(&mut self, id: &str) {
        for key in self.by_id.remove(id).unwrap_or_default() {
            self.entries.remove(&key);
        }
    }

    pub(super) fn depose(&mut self, name: &str) {
        for key in self.by_name.get(name).into_iter().flatten() {
            self.entries.entry(*key).and_modify(|instance| instance.deposed = true);
        }
    }

    pub(super) fn to_state(&self) -> State {
        State(self.entries.values().cloned().collect())
    }
}
