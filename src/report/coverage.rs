//! Which features, pairs of features and sequences of decisions a run has reached.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::json::{Pairs, Report};
use crate::scenario::Features;
use crate::strategies::FeaturePairs;
use crate::target::Subject;
use crate::trace::{Action, Change, Record, Trace};

pub(super) struct Coverage {
    pairs: FeaturePairs,
    transitions: BTreeMap<String, u64>,
}

impl Coverage {
    pub(super) fn of(subjects: &[&Subject]) -> Self {
        let pairs = FeaturePairs::among(subjects.iter().map(|subject| subject.traits()));
        Self { pairs, transitions: BTreeMap::new() }
    }

    pub(super) fn note<'a>(
        &mut self,
        features: &Features,
        traces: impl Iterator<Item = &'a Trace>,
    ) {
        self.pairs.count(features);
        for (earlier, later) in traces.flat_map(|trace| trace.iter().tuple_windows()) {
            for change in later.said.plan.iter().filter(|change| change.is_news()) {
                let name = change.moved_from.as_deref().unwrap_or(&change.name);
                *self
                    .transitions
                    .entry(format!("{} > {}", left(earlier, name), decision(change)))
                    .or_default() += 1;
            }
        }
    }

    pub(super) fn write_into(&self, report: &mut Report) {
        report.pairs = Pairs::default();
        for ((first, second), count) in &self.pairs.0 {
            if first == second {
                report.features.insert(first.to_string(), *count);
                continue;
            }
            report.pairs.possible += 1;
            if *count == 0 {
                report.pairs.unmet.entry(first.to_string()).or_default().push(second.to_string());
            }
        }
        report.transitions.clone_from(&self.transitions);
    }
}

/// The condition that a step left an instance in: deposed, tainted, failed, or else the planned
/// action.
fn left(record: &Record, name: &str) -> String {
    let held = || record.said.state.0.iter().filter(|held| held.name == name);
    match record.said.change(name) {
        _ if held().any(|one| one.deposed) => "deposed".to_owned(),
        _ if held().any(|one| one.tainted || one.unfinished) => "tainted".to_owned(),
        _ if record.said.failure.is_some() => "failure".to_owned(),
        change => change.map_or_else(|| Action::Same.to_string(), decision),
    }
}

fn decision(change: &Change) -> String {
    let imports = (change.imports && change.action != Action::Import).then_some("import and ");
    let moves = change.moved_from.as_ref().map(|_| "move and ");
    format!("{}{}", imports.or(moves).unwrap_or_default(), change.action)
}
