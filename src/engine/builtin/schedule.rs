//! The order in which `builtin` writes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::scenario::Layout;
use crate::trace::{Action, Change};

/// Half of a replacement, or the whole of any other change.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Task<'a> {
    pub change: &'a Change,
    pub deletes: bool,
}

/// Orders a plan's writes. `needed` holds each object's dependencies as of its last apply.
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
    let tasks: Vec<Task<'a>> = plan.iter().flat_map(halves).collect();
    let places: HashMap<(&str, bool), usize> = tasks
        .iter()
        .enumerate()
        .map(|(at, task)| ((&*task.change.name, task.deletes), at))
        .collect();
    let place = |name: &str, deletes| places.get(&(name, deletes)).copied();
    let creates_first = |at: &usize| tasks[*at].change.create_first == Some(true);
    // `should` deletes dependents first. It yields to `must`, such as a replacement's own order.
    let (mut must, mut should) = (Waits::among(tasks.len()), Waits::among(tasks.len()));
    for (at, task) in tasks.iter().enumerate() {
        let name = &task.change.name;
        if task.deletes {
            let old_needs = needed.get(name).into_iter().flatten();
            // A removed dependent also goes before its dependency is updated.
            let is_removed = task.change.action == Action::Delete;
            let update = |need| {
                place(need, false)
                    .filter(|write| is_removed && tasks[*write].change.action == Action::Update)
            };
            old_needs
                .filter_map(|need| place(need, true).or(update(need)))
                .for_each(|need| should.add(need, at));
            continue;
        }
        match place(name, true) {
            Some(delete) if creates_first(&at) => must.add(delete, at),
            Some(delete) => must.add(at, delete),
            None => {}
        }
        for need in layout.needs(name) {
            place(need, false).into_iter().for_each(|write| must.add(at, write));
            place(need, true)
                .filter(creates_first)
                .into_iter()
                .for_each(|delete| must.add(delete, at));
        }
    }
    let rank = |at: usize, must: &Waits, should: &Waits| match (must.open[at], should.open[at]) {
        (0, 0) => 0,
        (0, _) if tasks[at].change.create_first == Some(false) => 1,
        (0, _) => 2,
        _ => 3,
    };
    let mut pending: BTreeSet<_> =
        (0..tasks.len()).map(|at| (rank(at, &must, &should), at)).collect();
    let mut ordered = Vec::new();
    while let Some((_, next)) = pending.pop_first() {
        ordered.push(tasks[next]);
        for freed in [must.finish(next), should.finish(next)].concat() {
            if (0..4).any(|old| pending.remove(&(old, freed))) {
                pending.insert((rank(freed, &must, &should), freed));
            }
        }
    }
    ordered
}

/// A dependency graph between tasks, by index.
struct Waits {
    /// For each task, how many unfinished tasks it waits for.
    open: Vec<usize>,
    waiting: Vec<Vec<usize>>,
}

impl Waits {
    fn among(tasks: usize) -> Self {
        Self { open: vec![0; tasks], waiting: vec![Vec::new(); tasks] }
    }

    fn add(&mut self, later: usize, earlier: usize) {
        self.open[later] += 1;
        self.waiting[earlier].push(later);
    }

    /// Marks `task` as finished, and returns the tasks that were waiting for it.
    fn finish(&mut self, task: usize) -> Vec<usize> {
        let waiting = std::mem::take(&mut self.waiting[task]);
        waiting.iter().for_each(|later| self.open[*later] -= 1);
        waiting
    }
}
