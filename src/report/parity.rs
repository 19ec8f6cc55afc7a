//! The parity table: for each feature, whether a subject does with it what its baseline does.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::console::inert;
use super::merge::add;
use super::{REPORT_FILE, Report};
use crate::error::{Error, Result};
use crate::scenario::Features;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Parity {
    /// The date of the report that `--since` names.
    pub since: Option<String>,
    pub features: BTreeMap<String, Row>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Row {
    /// The scenarios that use the feature.
    pub scenarios: u64,
    /// Those in which both sides stored the same after every step.
    pub same: u64,
    /// Whether a finding needs it.
    pub in_finding: bool,
    pub status: Status,
    /// Its status in the earlier report.
    pub was: Option<Status>,
}

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Status {
    #[default]
    #[strum(serialize = "untested")]
    Untested,
    #[strum(serialize = "same")]
    Same,
    /// A shrunk change or finding needs it.
    #[strum(serialize = "different")]
    Different,
    /// A shrunk "not implemented" error needs it, and no scenario with it was the same.
    #[strum(serialize = "not implemented")]
    NotImplemented,
    #[strum(serialize = "partly implemented")]
    PartlyImplemented,
}

impl Row {
    /// Its earlier status, if that was another and both runs tested it.
    pub(super) fn moved_from(&self) -> Option<Status> {
        self.was.filter(|was| *was != self.status && (*was).min(self.status) != Status::Untested)
    }
}

/// The parity table of an earlier report, and that report's date.
#[derive(Debug, Clone)]
pub(crate) struct EarlierParity(String, Parity);

impl EarlierParity {
    pub(crate) fn load(out: &Path) -> Result<Self> {
        let out = out.parent().filter(|_| out.ends_with(REPORT_FILE)).unwrap_or(out);
        let Report { date, comparison, .. } = Report::load(out)?;
        comparison.map(|own| Self(date, own.parity)).ok_or_else(|| {
            Error::Input(format!(
                "{}: it has no parity table; give --since the --out of a run with --baseline",
                out.join(REPORT_FILE).display()
            ))
        })
    }
}

impl Parity {
    pub(super) fn new(features: &Features, earlier: Option<EarlierParity>) -> Self {
        let row = |name: String| {
            let was =
                earlier.as_ref().and_then(|earlier| Some(earlier.1.features.get(&name)?.status));
            (name, Row { was, ..Row::default() })
        };
        let features = features.iter().map(ToString::to_string).map(row).collect();
        Self { features, since: earlier.map(|earlier| earlier.0) }
    }

    fn update(&mut self, features: &Features, change: impl Fn(&mut Row)) {
        for name in features.iter().map(ToString::to_string) {
            self.features.entry(name).and_modify(&change);
        }
    }

    pub(super) fn count(&mut self, features: &Features, is_same: bool) {
        self.update(features, |row| {
            row.scenarios += 1;
            row.same += u64::from(is_same);
        });
    }

    pub(super) fn note_finding(&mut self, needs: &Features) {
        self.update(needs, |row| row.in_finding = true);
    }

    /// Sets each status, given the features that the shrunk differences need.
    pub(super) fn grade(&mut self, changed: &[&String], not_implemented: &[&String]) {
        for (name, row) in &mut self.features {
            row.status = match (not_implemented.contains(&name), row.same > 0) {
                (true, true) => Status::PartlyImplemented,
                (true, false) => Status::NotImplemented,
                _ if row.in_finding || changed.contains(&name) => Status::Different,
                (false, true) => Status::Same,
                (false, false) => Status::Untested,
            };
        }
    }

    pub(super) fn absorb(&mut self, other: &Self) {
        self.since = self.since.take().or(other.since.clone());
        for (name, more) in &other.features {
            let own = self.features.entry(name.clone()).or_default();
            add(&mut own.scenarios, more.scenarios);
            add(&mut own.same, more.same);
            own.was = own.was.or(more.was);
            own.in_finding |= more.in_finding;
        }
    }

    /// The features that are not the same, by status, and those whose status has changed.
    pub(super) fn lines(&self) -> Vec<String> {
        let by_status = self.features.iter().map(|(name, row)| (row.status, name)).into_group_map();
        let by_status = by_status.into_iter().sorted().rev().collect_vec();
        let counts = by_status.iter().map(|(status, names)| format!("{} {status}", names.len()));
        let mut lines = vec![format!("Parity by feature: {}.", counts.format(", "))];
        let odd = by_status.iter().filter(|(status, _)| *status > Status::Same);
        lines.extend(odd.map(|(status, names)| format!("  {status}: {}", names.iter().join(", "))));
        if let Some(date) = &self.since {
            let moved = self
                .features
                .iter()
                .filter_map(|(name, row)| Some(((row.moved_from()?, row.status), name)));
            let moved = moved.into_group_map().into_iter().sorted().collect_vec();
            lines.push(format!(
                "Since {date}{}",
                if moved.is_empty() { ", no status has changed." } else { ":" }
            ));
            lines.extend(moved.iter().map(|((was, now), names)| {
                format!("  {was} -> {now}: {}", names.iter().join(", "))
            }));
        }
        lines.iter().map(|line| inert(line)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::Feature::{Count, Import, Move, Target};

    #[test]
    fn shards_add_up_and_only_a_tested_feature_has_moved() {
        let all = [Count, Import, Move, Target].into();
        let mut earlier = Parity::new(&all, None);
        let names = crate::finding::fingerprint::names(&all);
        earlier.grade(&[], &names.iter().collect_vec());
        let shard = || Parity::new(&all, Some(EarlierParity("May".into(), earlier.clone())));
        let (mut first, mut second) = (shard(), shard());
        second.count(&[Move, Count].into(), true);
        first.absorb(&second);
        first.grade(&[], &[&names[1], &names[2]]);
        assert_eq!(
            first.lines(),
            [
                "Parity by feature: 1 partly implemented, 1 not implemented, 1 same, 1 untested.",
                "  partly implemented: move",
                "  not implemented: import",
                "Since May:",
                "  not implemented -> same: count",
                "  not implemented -> partly implemented: move",
            ]
        );
    }
}
