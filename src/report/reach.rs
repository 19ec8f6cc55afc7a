//! How much of each of a real provider's resource types a run has reached.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::console::inert;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Reach {
    pub scenarios: u64,
    /// Those in which it was created. If there are none, nothing is known of it.
    pub created: u64,
    /// Those that ended because the provider refused a config.
    pub discarded: u64,
    /// Each attribute that no applied config set, with the hint that would help.
    pub unexercised: BTreeMap<String, String>,
    pub hints: Vec<String>,
}

impl Reach {
    pub(super) fn discard_rate(&self) -> String {
        format!("{}%", self.discarded.saturating_mul(100) / self.scenarios.max(1))
    }

    /// What it lacks, a line each. For a type that was never created, its attributes go without saying.
    pub(super) fn advice(&self) -> Vec<String> {
        let missed = self.unexercised.iter().filter(|_| self.created > 0);
        let missed = missed.map(|(name, hint)| format!("`{name}` was never exercised. {hint}"));
        self.hints.iter().cloned().chain(missed).map(|line| inert(&line)).collect()
    }

    pub(super) fn absorb(&mut self, other: &Self) {
        self.unexercised.retain(|name, _| other.unexercised.contains_key(name));
        if self.created == 0 {
            self.hints.clone_from(&other.hints);
        }
        self.scenarios = self.scenarios.saturating_add(other.scenarios);
        self.created = self.created.saturating_add(other.created);
        self.discarded = self.discarded.saturating_add(other.discarded);
    }
}

/// `headings` are those of the first two counts.
pub(crate) fn table(resources: &BTreeMap<String, Reach>, headings: [&str; 2]) -> Vec<String> {
    let width = resources.keys().map(String::len).max().unwrap_or_default().max(22) + 2;
    let mut lines = vec![format!(
        "{:width$}{:>9}{:>10}{:>11}",
        "resource", headings[0], headings[1], "discarded"
    )];
    for (kind, reach) in resources {
        let verdict = if reach.created == 0 { "  inconclusive" } else { "" };
        let (kind, rate) = (inert(kind), reach.discard_rate());
        lines.push(format!(
            "{kind:width$}{:>9}{:>10}{rate:>11}{verdict}",
            reach.scenarios, reach.created
        ));
        lines.extend(reach.advice().iter().map(|line| format!("    {line}")));
    }
    lines
}
