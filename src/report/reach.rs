//! The table of how much of each of a real provider's resource types a run has reached.

use std::collections::BTreeMap;

use super::console::inert;
use crate::target::Reach;

pub(super) fn discard_rate(reach: &Reach) -> String {
    format!("{}%", reach.discarded.saturating_mul(100) / reach.scenarios.max(1))
}

/// Hints for reaching more of a type, a line each. Unexercised attributes are not listed for a type
/// that was never created, since that would be all of them.
pub(super) fn advice(reach: &Reach) -> Vec<String> {
    let missed = reach.unexercised.iter().filter(|_| reach.created > 0);
    let missed = missed.map(|(name, hint)| format!("`{name}` was never exercised. {hint}"));
    reach.hints.iter().cloned().chain(missed).map(|line| inert(&line)).collect()
}

/// The table's lines. `headings` label the columns of `Reach::scenarios` and `Reach::created`.
pub(crate) fn table(resources: &BTreeMap<String, Reach>, headings: [&str; 2]) -> Vec<String> {
    let width = resources.keys().map(String::len).max().unwrap_or_default().max(22) + 2;
    let mut lines = vec![format!(
        "{:width$}{:>9}{:>10}{:>11}",
        "resource", headings[0], headings[1], "discarded"
    )];
    for (kind, reach) in resources {
        let verdict = if reach.created == 0 { "  inconclusive" } else { "" };
        let (kind, rate) = (inert(kind), discard_rate(reach));
        lines.push(format!(
            "{kind:width$}{:>9}{:>10}{rate:>11}{verdict}",
            reach.scenarios, reach.created
        ));
        lines.extend(advice(reach).iter().map(|line| format!("    {line}")));
    }
    lines
}
