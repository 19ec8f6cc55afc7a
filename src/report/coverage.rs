//! Which features, pairs of features and sequences of decisions a run has reached.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::json::{Pairs, Report};
use crate::engine::Subject;
use crate::scenario::{Feature, Features};
use crate::strategies::Dice;
use crate::trace::{Action, Change, Record, Trace};

pub(super) struct Coverage {
    /// In scenarios, for each pair that a subject has. A feature pairs with itself too.
    pairs: BTreeMap<(Feature, Feature), u64>,
    transitions: BTreeMap<String, u64>,
}

fn pairs(features: &Features) -> impl Iterator<Item = (Feature, Feature)> {
    features.iter().flat_map(|first| features.range(first..).map(|second| (*first, *second)))
}

impl Coverage {
    pub(super) fn of(subjects: &[&Subject]) -> Self {
        let possible = subjects
            .iter()
            .filter(|subject| subject.traits().is_simulated)
            .flat_map(|subject| pairs(&subject.traits().features));
        Self { pairs: possible.map(|pair| (pair, 0)).collect(), transitions: BTreeMap::new() }
    }

    pub(super) fn note<'a>(
        &mut self,
        features: &Features,
        traces: impl Iterator<Item = &'a Trace>,
    ) {
        pairs(features).for_each(|pair| *self.pairs.entry(pair).or_default() += 1);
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

    /// The least met of a few pairs, so that one that cannot be reached does not hog the run.
    pub(super) fn least_met(&self, dice: &mut Dice<'_>) -> Features {
        let drawn = (0..24).filter_map(|_| self.pairs.iter().nth(dice.below(self.pairs.len())));
        let least = drawn.min_by_key(|(_, count)| **count);
        least
            .filter(|_| dice.percent(60))
            .into_iter()
            .flat_map(|((first, second), _)| [*first, *second])
            .collect()
    }

    pub(super) fn write_into(&self, report: &mut Report) {
        report.pairs = Pairs::default();
        for ((first, second), count) in &self.pairs {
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

/// How a step left an instance.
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
