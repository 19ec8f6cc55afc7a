//! Which features, pairs of features and sequences of decisions a run has reached.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::json::{Pairs, Report};
use crate::scenario::{Feature, Features};
use crate::target::Subject;
use crate::trace::{Evidence, Trace};

pub(super) struct Coverage {
    /// How many scenarios have used each pair of features that some subject has both of. A feature
    /// also pairs with itself.
    pairs: BTreeMap<(Feature, Feature), u64>,
    transitions: BTreeMap<String, u64>,
}

impl Coverage {
    /// Real providers are left out, since their coverage is measured by attribute.
    pub(super) fn of(subjects: &[&Subject]) -> Self {
        let simulated = subjects.iter().filter(|one| one.traits().gives(Evidence::Prediction));
        let possible = simulated.flat_map(|one| pairs(&one.traits().features));
        Self { pairs: possible.map(|pair| (pair, 0)).collect(), transitions: BTreeMap::new() }
    }

    pub(super) fn note<'a>(
        &mut self,
        features: &Features,
        traces: impl Iterator<Item = &'a Trace>,
    ) {
        for pair in pairs(features) {
            self.pairs.entry(pair).and_modify(|count| *count += 1);
        }
        for (earlier, later) in traces.flat_map(|trace| trace.iter().tuple_windows()) {
            for change in later.said.plan.iter().filter(|change| change.is_news()) {
                *self.transitions.entry(earlier.transition(change)).or_default() += 1;
            }
        }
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

fn pairs(features: &Features) -> impl Iterator<Item = (Feature, Feature)> {
    features.iter().flat_map(|first| features.range(first..).map(|second| (*first, *second)))
}
