//! Attributes a finding to the engine, the SDK, the bridge or the provider, from the subjects that
//! it does and does not occur on.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::Finding;
use crate::engine::{Identity, Layer};

/// The code base that probably has the bug, if the results on other subjects identify one.
pub(crate) fn culprit(finding: &Finding) -> Option<&'static str> {
    let shows_on = |is_it: &dyn Fn(&Identity) -> bool| {
        let there = finding.elsewhere.iter().filter(|(other, _)| is_it(other));
        there.map(|(_, shows)| *shows).max()
    };
    let own = &finding.subject;
    let without_sdk = shows_on(&|other| other.engine == own.engine && other.layer == Layer::Native);
    let without_bridge = shows_on(&|other| !other.is_pulumi() && other.layer == own.layer);
    finding.target.culprit(own, without_sdk, without_bridge)
}

/// The smallest set of settings that separates the subjects that have the finding from those that
/// do not, as in "only with version=3.2.0 and FLAG unset".
pub(crate) fn smallest_setting(cells: &[(Identity, bool)]) -> Option<String> {
    let settings: Vec<(BTreeMap<String, String>, bool)> =
        cells.iter().map(|(cell, shows)| (cell.settings(), *shows)).collect();
    let (showing, clean): (Vec<_>, Vec<_>) = settings.iter().partition(|(_, shows)| *shows);
    let names = settings.iter().flat_map(|(cell, _)| cell.keys()).unique();
    let shared = names.filter_map(|name| {
        Some((name, showing.iter().map(|(cell, _)| cell.get(name)).all_equal_value().ok()?))
    });
    let explains = |chosen: &Vec<(&String, Option<&String>)>| {
        !clean.iter().any(|(cell, _)| chosen.iter().all(|(name, value)| cell.get(*name) == *value))
    };
    let smallest =
        shared.powerset().take(1 << 16).find(explains).filter(|chosen| !chosen.is_empty())?;
    let words = |(name, value): &(&String, Option<&String>)| {
        value.map_or(format!("{name} unset"), |value| format!("{name}={value}"))
    };
    Some(format!("only with {}", smallest.iter().map(words).join(" and ")))
}

/// Report lines: the peer, the result on each other subject, and the likely culprit.
pub(crate) fn lines(finding: &Finding) -> Vec<String> {
    let row = |(other, shows): &(Identity, bool)| {
        let is_bare = other.layer == Layer::Native && finding.subject.layer != Layer::Native;
        let layer = if is_bare { ", with no SDK" } else { "" };
        format!("{:9}{other}{layer}", if *shows { "also on" } else { "not on" })
    };
    let peer = finding.peer.iter().map(|(peer, _)| format!("peer     {peer}"));
    let is_peer = |other: &Identity| finding.peer.as_ref().is_some_and(|(peer, _)| peer == other);
    let rows = finding
        .elsewhere
        .iter()
        .filter(|(other, _)| !is_peer(other))
        .sorted_by_key(|(_, shows)| !shows)
        .map(row);
    let culprit = culprit(finding).filter(|_| !finding.elsewhere.is_empty());
    peer.chain(rows).chain(culprit.map(|culprit| format!("lies in  {culprit}"))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_smallest_setting_names_only_what_matters() {
        let grid = |shows: fn(bool, bool) -> bool| {
            let cell = |(is_new, flag): (bool, bool)| {
                let env = if flag { json!({"FLAG": "true"}) } else { json!({}) };
                let identity = json!({"engine": "pulumi", "version": if is_new { "3.2.0" } else { "3.1.0" }, "env": env});
                (serde_json::from_value(identity).unwrap(), shows(is_new, flag))
            };
            smallest_setting(
                &itertools::iproduct!([false, true], [false, true]).map(cell).collect_vec(),
            )
        };
        assert_eq!(grid(|_, flag| flag).unwrap(), "only with FLAG=true");
        assert_eq!(
            grid(|is_new, flag| is_new && !flag).unwrap(),
            "only with version=3.2.0 and FLAG unset"
        );
        assert_eq!(grid(|_, _| true), None);
        assert_eq!(grid(|is_new, flag| is_new != flag), None);
    }
}
