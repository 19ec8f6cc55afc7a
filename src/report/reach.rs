//! The table of how much of each of a real provider's resource types a run has reached.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::console::inert;
use crate::target::Reach;

/// The most attributes to name for one type. `report.json` has them all.
const MAX_LISTED: usize = 8;

fn exercised(reach: &Reach) -> u64 {
    reach.attributes.saturating_sub(reach.unexercised.len() as u64)
}

pub(super) fn discard_rate(reach: &Reach) -> String {
    format!("{}%", reach.discarded.saturating_mul(100) / reach.scenarios.max(1))
}

/// Hints for reaching more of a type, a line each. Unexercised attributes are not listed for a type
/// that was never created, since that would be all of them.
pub(super) fn advice(reach: &Reach) -> Vec<String> {
    // An attribute of a block that was never set goes without saying.
    let is_inside = |at: &str| {
        at.rsplit_once('.').is_some_and(|(outer, _)| reach.unexercised.contains_key(outer))
    };
    let missed =
        reach.unexercised.keys().filter(|at| reach.created > 0 && !is_inside(at)).collect_vec();
    let missed =
        (!missed.is_empty()).then(|| format!("Never set: {}.", crate::listed(&missed, MAX_LISTED)));
    let refusal =
        reach.commonest_refusal.as_ref().filter(|_| reach.created > 0 && reach.discarded > 0);
    let gaps = missed
        .into_iter()
        .chain(refusal.map(|text| format!("Commonest refusal: {text}")))
        .join(" ");
    reach
        .hints
        .iter()
        .chain([&gaps])
        .filter(|line| !line.is_empty())
        .map(|line| inert(line))
        .collect()
}

/// The table's lines. `headings` label the columns of `Reach::scenarios` and `Reach::created`.
pub(crate) fn table(resources: &BTreeMap<String, Reach>, headings: [&str; 2]) -> Vec<String> {
    let width = resources.keys().map(String::len).max().unwrap_or_default().max(22) + 2;
    let mut lines = vec![format!(
        "{:width$}{:>9}{:>10}{:>11}{:>16}",
        "resource", headings[0], headings[1], "discarded", "attributes set"
    )];
    for (kind, reach) in resources {
        let verdict = if reach.created == 0 { "  inconclusive" } else { "" };
        let (kind, rate) = (inert(kind), discard_rate(reach));
        lines.push(format!(
            "{kind:width$}{:>9}{:>10}{rate:>11}{:>16}{verdict}",
            reach.scenarios,
            reach.created,
            format!("{} of {}", exercised(reach), reach.attributes)
        ));
        lines.extend(advice(reach).iter().map(|line| format!("    {line}")));
    }
    let sum = |count: fn(&Reach) -> u64| resources.values().map(count).sum::<u64>();
    lines.extend((resources.len() > 1).then(|| {
        format!(
            "{} of {} types {}, and {} of their {} attributes set",
            sum(|one| (one.created > 0).into()),
            resources.len(),
            headings[1],
            sum(exercised),
            sum(|one| one.attributes)
        )
    }));
    lines
}
