//! The order in which `builtin` writes.

use std::collections::{BTreeMap, BTreeSet};

use crate::scenario::Layout;
use crate::trace::{Action, Change};

/// Half of a replacement, or the whole of any other change.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Task<'a> {
    pub change: &'a Change,
    pub deletes: bool,
}

/// `needed` is what each object needed when it was last applied.
pub(super) fn order<'a>(
    plan: &'a [Change],
    layout: &Layout,
    needed: &BTreeMap<String, BTreeSet<String>>,
) -> Vec<Task<'a>> {
    let halves = |change: &'a Change| {
        let writes = matches!(change.action, Action::Create | Action::Update | Action::Replace);
        let deletes = matches!(change.action, Action::Delete | Action::Replace);
        [(writes, false), (deletes, true)]
            .into_iter()
            .filter(|half| half.0)
            .map(move |half| Task { change, deletes: half.1 })
    };
    let needs =
        |a: &Task<'_>, b: &Task<'_>| layout.needs(&a.change.name).contains(b.change.name.as_str());
    let needed = |a: &Task<'_>, b: &Task<'_>| {
        needed.get(&a.change.name).is_some_and(|all| all.contains(&b.change.name))
    };
    let must_wait = |task: &Task<'_>, other: &Task<'_>| {
        let (same, create_first) =
            (task.change == other.change, task.change.create_first == Some(true));
        match (task.deletes, other.deletes) {
            (false, false) => needs(task, other),
            (false, true) => same && !create_first,
            (true, false) => create_first && (same || needs(other, task)),
            (true, true) => false,
        }
    };
    // Dependents go first where they can; a replacement's own order outranks that.
    let would_wait =
        |task: &Task<'_>, other: &Task<'_>| task.deletes && other.deletes && needed(other, task);
    let mut pending: Vec<Task<'a>> = plan.iter().flat_map(halves).collect();
    let mut ordered = Vec::new();
    while !pending.is_empty() {
        let can_go = |task: &Task<'_>| !pending.iter().any(|other| must_wait(task, other));
        let is_free = |task: &Task<'_>| !pending.iter().any(|other| would_wait(task, other));
        let unblocks = |task: &Task<'_>| task.change.create_first == Some(false) && can_go(task);
        let next = pending.iter().position(|task| can_go(task) && is_free(task));
        let next = next
            .or_else(|| pending.iter().position(unblocks))
            .or_else(|| pending.iter().position(can_go));
        ordered.push(pending.remove(next.unwrap_or_default()));
    }
    ordered
}
