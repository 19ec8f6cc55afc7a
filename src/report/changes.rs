//! The changes of behaviour against a baseline, as `report.json` holds them and people read them.

use std::collections::BTreeSet;
use std::path::Path;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::console::inert;
use super::merge::add;
use super::parity::Parity;
use super::summary::{counted, heading, indented};
use crate::campaign::BehaviourChange;
use crate::finding::fingerprint;
use crate::finding::story::{self, StepSummary};
use crate::oracle::Symptom;
use crate::shell::command_line;

/// The folder of their scenarios, below a report.
pub(super) const FOLDER: &str = "changes";

/// How the subjects compare with their baseline.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Comparison {
    /// The scenarios that both sides ran.
    pub scenarios: u64,
    /// Those in which they stored the same after every step.
    pub same: u64,
    /// Those for which the baseline's run came from the cache.
    pub cached: u64,
    /// Differences that the run ended before it could shrink.
    pub unexamined: u64,
    pub fail_on_change: bool,
    pub changes: Vec<Change>,
    pub parity: Parity,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Change {
    pub id: String,
    pub summary: String,
    /// Whether it is an error that `--not-implemented` declares.
    pub not_implemented: bool,
    /// How many differences were, or looked like, this change.
    pub seen: u64,
    /// The features of each of its shrunk scenarios.
    pub needs: BTreeSet<Vec<String>>,
    /// The oracles that only the baseline breaks in its scenario.
    pub fixes: Vec<String>,
    pub schemas: Vec<String>,
    pub place: String,
    pub baseline: Side,
    pub engine: Side,
}

/// What one side did in a change's scenario.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Side {
    /// The flags that name it.
    pub flags: Vec<String>,
    /// What it has at the place of the difference.
    pub has: String,
    pub timeline: Vec<StepSummary>,
}

impl Comparison {
    pub(super) fn is_failed_by(&self, change: &Change) -> bool {
        self.fail_on_change && !change.not_implemented
    }

    pub(super) fn fails(&self) -> bool {
        self.changes.iter().any(|one| self.is_failed_by(one))
    }

    pub(super) fn doubt(&self) -> Option<String> {
        (self.fail_on_change && self.unexamined > 0)
            .then(|| format!("it left {} unexamined", counted(self.unexamined, "difference")))
    }

    /// Returns whether no change had its id yet.
    pub(super) fn add(&mut self, change: Change) -> bool {
        let Some(own) = self.changes.iter_mut().find(|own| own.id == change.id) else {
            self.changes.push(change);
            return true;
        };
        add(&mut own.seen, change.seen);
        // A form that has all the features of another was only not shrunk as far.
        let all = &own.needs | &change.needs;
        let has_part = |form: &Vec<String>| {
            all.iter().any(|other| other != form && other.iter().all(|name| form.contains(name)))
        };
        own.needs = all.iter().filter(|form| !has_part(form)).cloned().collect();
        false
    }

    pub(super) fn absorb(&mut self, other: &Self) {
        add(&mut self.scenarios, other.scenarios);
        add(&mut self.same, other.same);
        add(&mut self.cached, other.cached);
        add(&mut self.unexamined, other.unexamined);
        self.fail_on_change |= other.fail_on_change;
        for change in &other.changes {
            self.add(change.clone());
        }
        self.parity.absorb(&other.parity);
        self.grade_parity();
    }

    pub(super) fn grade_parity(&mut self) {
        let [changed, not_implemented] = [false, true].map(|wanted| {
            let changes = self.changes.iter().filter(|one| one.not_implemented == wanted);
            changes.flat_map(|one| &one.needs).flatten().collect_vec()
        });
        self.parity.grade(&changed, &not_implemented);
    }

    /// The commonest first, and missing features last.
    pub(super) fn sorted(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().sorted_by_key(|one| (one.not_implemented, std::cmp::Reverse(one.seen)))
    }

    /// Such as "2 changes of behaviour", if there are any.
    pub(super) fn count(&self) -> Option<String> {
        let count = self.changes.iter().filter(|one| !one.not_implemented).count() as u64;
        (count > 0).then(|| format!("{} of behaviour", counted(count, "change")))
    }

    pub(super) fn extent(&self) -> String {
        let rest = match self.unexamined {
            0 => String::new(),
            count => format!(" The run ended with {} unexamined.", counted(count, "difference")),
        };
        format!(
            "Both sides stored the same in {} of {}.{rest}",
            self.same,
            counted(self.scenarios, "scenario")
        )
    }

    /// A missing feature takes one line, unless it `is_verbose`.
    pub(super) fn for_console(&self, out: &Path, is_verbose: bool) -> String {
        let show = |change: &Change| {
            let headline =
                heading(self.is_failed_by(change), change.label(), &change.id, &change.summary);
            if change.not_implemented && !is_verbose {
                return format!("{headline} ({})", inert(&change.features()));
            }
            format!("{headline}\n{}\n", indented(&change.details(out)))
        };
        format!("\n{}", self.sorted().map(show).join("\n").trim_end())
    }
}

impl Change {
    pub(super) fn of(change: &BehaviourChange<'_>) -> Self {
        let BehaviourChange { subject, scenario, difference, .. } = change;
        let side = |flags, has: &String, trace| Side {
            flags,
            has: has.clone(),
            timeline: story::timeline(scenario, trace),
        };
        let baseline = subject.baseline.iter().flat_map(|one| one.recipe.flags()).collect();
        Self {
            id: change.id.clone(),
            summary: difference.symptom.clone(),
            not_implemented: difference.code.is(Symptom::NotImplemented),
            seen: 1,
            needs: [fingerprint::names(&change.needs)].into(),
            fixes: change.fixes.iter().map(ToString::to_string).collect(),
            schemas: story::types(scenario),
            place: difference.place(),
            baseline: side(baseline, &difference.expected, &change.baseline_trace),
            engine: side(subject.recipe.flags(), &difference.actual, &change.trace),
        }
    }

    /// Its scenario, relative to the report.
    pub(crate) fn file(&self) -> String {
        format!("{FOLDER}/{}.json", self.id)
    }

    pub(super) fn label(&self) -> &'static str {
        if self.not_implemented { "not implemented" } else { "changed" }
    }

    fn features(&self) -> String {
        let form = |names: &Vec<String>| {
            if names.is_empty() { "any resource".to_owned() } else { names.join(" and ") }
        };
        self.needs.iter().map(form).join("; or ")
    }

    /// Its steps and what each side did, as lines without control characters.
    pub(super) fn details(&self, out: &Path) -> Vec<String> {
        let file = out.join(self.file()).display().to_string();
        let replay = |side: &Side| {
            let words = ["samestate", "replay", "--fresh", "--verbose", &file].map(str::to_owned);
            command_line(&[&words[..], &side.flags].concat())
        };
        let fixes = (!self.fixes.is_empty()).then(|| format!("fixes    {}", self.fixes.join(", ")));
        let lines = itertools::chain!(
            [
                format!("seen {}, with {}", counted(self.seen, "time"), self.features()),
                String::new()
            ],
            self.schemas.clone(),
            story::steps(&self.engine.timeline),
            [String::new(), format!("at       {}", self.place)],
            [format!("baseline {}", self.baseline.has), format!("engine   {}", self.engine.has)],
            fixes,
            [
                format!("before   {}", replay(&self.baseline)),
                format!("after    {}", replay(&self.engine))
            ],
        );
        lines.map(|line| inert(&line)).collect()
    }
}
