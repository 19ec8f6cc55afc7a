//! A verdict on each flag of a matrix: what it breaks, what it mends and what it merely changes.
//!
//! It rests on the pairs of cells that differ in that flag alone. The oracles judge each side by
//! itself, so a bug that both sides have counts for nothing.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::json::Digest;
use super::merge::add;
use super::summary::counted;
use crate::campaign::{Judged, Outcomes};
use crate::credentials;
use crate::oracle::Violation;
use crate::scenario::Scenario;
use crate::strategies::shrink::bulk;
use crate::target::Subject;
use crate::trace::{Change, Observation};

/// By the flag, as `NAME` or `NAME=VALUE`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct FlagVerdicts(pub BTreeMap<String, FlagVerdict>);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct FlagVerdict {
    /// How often a scenario ran with and without the flag.
    pub compared: u64,
    /// By oracle and symptom: violations that only the side with the flag has.
    pub breaks: Effects,
    /// The same for the side without it.
    pub mends: Effects,
    /// By what differs, where neither side has a violation of its own.
    pub changes: Effects,
}

type Effects = BTreeMap<String, Effect>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Effect {
    pub count: u64,
    /// What the example shows.
    pub detail: String,
    /// The smallest scenario that had it.
    pub example: Scenario,
}

impl Effect {
    pub(super) fn file(&self) -> String {
        format!("flags/{}.json", Digest::of(&self.example))
    }
}

fn note(effects: &mut Effects, what: &str, more: Effect) {
    let own = effects.entry(what.to_owned()).or_insert_with(|| Effect { count: 0, ..more.clone() });
    add(&mut own.count, more.count);
    if bulk(&more.example) < bulk(&own.example) {
        *own = Effect { count: own.count, ..more };
    }
}

/// Each flag that a subject has on, with the subject that differs from it only by having it off.
fn pairs(subjects: &[&Subject]) -> Vec<(String, usize, Option<usize>)> {
    let mut all = Vec::new();
    for (on, subject) in subjects.iter().enumerate() {
        for (axis, setting) in
            subject.recipe.cell.iter().filter(|(_, it)| it.is_flag && !it.value.is_empty())
        {
            let mut without = subject.recipe.cell.clone();
            without.entry(axis.clone()).and_modify(|it| it.value.clear());
            let name = if setting.value == "true" {
                axis.clone()
            } else {
                credentials::redact(&format!("{axis}={}", setting.value))
            };
            all.push((name, on, subjects.iter().position(|other| other.recipe.cell == without)));
        }
    }
    all
}

/// The violations of `own` that `other` lacks, up to the first step that fails on either side. How
/// far such a step gets is a matter of timing.
fn only_in<'j>(own: &'j Judged, other: &'j Judged) -> impl Iterator<Item = &'j Violation> {
    let failed = |side: &Judged| side.trace.iter().position(|record| record.said.failure.is_some());
    let last = [own, other].into_iter().filter_map(failed).min().unwrap_or(usize::MAX);
    let is_shared =
        |one: &Violation| other.violations().any(|it| it.is_like(one) && it.is_alongside(one));
    let all = own
        .ranked()
        .into_iter()
        .filter(move |one| one.peer.is_none() && one.step <= last && !is_shared(one));
    all.unique_by(|one| (one.step, &one.resource))
}

/// The first thing that the two sides do differently, and how.
fn difference(off: &Judged, on: &Judged) -> Option<(&'static str, String)> {
    type Aspect = fn(&Observation) -> BTreeSet<String>;
    fn shown(change: &Change) -> String {
        format!("{} [{}]", change.name, change.shown.iter().flatten().join(", "))
    }
    let aspects: [(&str, Aspect); 4] = [
        ("the decision", |said| {
            said.plan.iter().map(|it| format!("{} {}", it.name, it.action)).collect()
        }),
        ("the diff that is shown", |said| said.plan.iter().map(shown).collect()),
        ("what a refresh reports", |said| said.drift.iter().map(shown).collect()),
        ("state", |said| {
            said.state.0.iter().map(|it| format!("{} {}", it.name, it.values)).collect()
        }),
    ];
    let steps = off.trace.iter().zip(&on.trace).map(|(off, on)| [&off.said, &on.said]);
    let steps = steps.take_while(|sides| sides.iter().all(|said| said.failure.is_none())).zip(1..);
    steps.cartesian_product(aspects).find_map(|((sides, number), (what, read))| {
        let [off, on] = sides.map(read);
        let first = |own: &BTreeSet<String>, other| {
            own.difference(other).next().cloned().unwrap_or("nothing".into())
        };
        (off != on).then(|| {
            (what, format!("step {number}: {} becomes {}", first(&off, &on), first(&on, &off)))
        })
    })
}

impl FlagVerdicts {
    pub(super) fn new(subjects: &[&Subject]) -> Self {
        Self(pairs(subjects).into_iter().map(|(name, ..)| (name, FlagVerdict::default())).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn count(
        &mut self,
        subjects: &[Subject],
        scenarios: &[Scenario],
        outcomes: &[Outcomes],
    ) {
        for (name, on, off) in pairs(&subjects.iter().collect_vec()) {
            for (scenario, own) in scenarios.iter().zip(outcomes) {
                if let Some((off, on)) = off.and_then(|off| own[off].as_ref()).zip(own[on].as_ref())
                {
                    self.0.entry(name.clone()).or_default().count(scenario, off, on);
                }
            }
        }
    }

    pub(super) fn absorb(&mut self, other: &Self) {
        for (name, more) in &other.0 {
            let own = self.0.entry(name.clone()).or_default();
            add(&mut own.compared, more.compared);
            for (own, more) in [
                (&mut own.breaks, &more.breaks),
                (&mut own.mends, &more.mends),
                (&mut own.changes, &more.changes),
            ] {
                more.iter().for_each(|(what, effect)| note(own, what, effect.clone()));
            }
        }
    }

    pub(super) fn effects(&self) -> impl Iterator<Item = &Effect> {
        self.0.values().flat_map(FlagVerdict::sorts).flat_map(|(_, effects)| effects.values())
    }

    /// Plain text, which may hold an engine's words.
    pub(super) fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (name, own) in &self.0 {
            lines.push(format!("{name} {}.", own.headline()));
            for (verb, effects) in own.sorts() {
                for (what, effect) in
                    effects.iter().sorted_by_key(|(_, it)| std::cmp::Reverse(it.count))
                {
                    lines.push(format!("  {verb:7} {:>4}  {what}", effect.count));
                    lines.push(format!("{:16}{} ({})", "", effect.detail, effect.file()));
                }
            }
        }
        lines
    }
}

impl FlagVerdict {
    fn sorts(&self) -> [(&'static str, &Effects); 3] {
        [("breaks", &self.breaks), ("mends", &self.mends), ("changes", &self.changes)]
    }

    fn count(&mut self, scenario: &Scenario, off: &Judged, on: &Judged) {
        // A side that was abandoned has no violations to compare.
        if off.was_given_up || on.was_given_up {
            return;
        }
        self.compared += 1;
        let mut is_judged = false;
        for (effects, own, other) in [(&mut self.breaks, on, off), (&mut self.mends, off, on)] {
            for one in only_in(own, other).unique_by(|one| (one.oracle, &one.code)) {
                let detail =
                    format!("{}: expected {}, got {}", one.place(), one.expected, one.actual);
                let effect = Effect { count: 1, detail, example: scenario.through(one.step) };
                note(effects, &format!("{}: {}", one.oracle, one.symptom), effect);
                is_judged = true;
            }
        }
        if let Some((what, detail)) = difference(off, on).filter(|_| !is_judged) {
            note(&mut self.changes, what, Effect { count: 1, detail, example: scenario.clone() });
        }
    }

    fn headline(&self) -> String {
        let extent = counted(self.compared, "scenario");
        match self.sorts().map(|(_, effects)| effects.values().map(|it| it.count).sum::<u64>()) {
            _ if self.compared == 0 => {
                "has no verdict: no two cells that differ in it alone ran a scenario".into()
            }
            [0, 0, 0] => {
                format!("changed nothing at all in {extent}; check that these releases have it")
            }
            [0, mended, changed] => {
                format!("broke nothing in {extent}: it mends {mended} and merely changes {changed}")
            }
            [broken, mended, changed] => {
                format!(
                    "is not safe: in {extent} it breaks {broken}, mends {mended} and merely changes {changed}"
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::oracle::Verdict;
    use crate::trace::{Action, Record};

    fn side(action: Action, symptoms: &[&str]) -> Judged {
        let (mut verdict, mut record) = (Verdict::default(), Record::default());
        symptoms.iter().for_each(|symptom| verdict.violate(Violation::new(0, "a", symptom)));
        record.said.plan.push(Change::new("a", action));
        Judged { trace: vec![record], verdicts: vec![("", verdict)], ..Judged::default() }
    }

    #[test]
    fn a_flag_is_judged_by_what_only_one_side_does() {
        let scenario =
            Scenario::parse("", r#"{"format": 1, "schemas": {}, "steps": [{"resources": []}]}"#)
                .unwrap();
        let mut verdict = FlagVerdict::default();
        let mut after = |off: Judged, on: Judged| {
            verdict.count(&scenario, &off, &on);
            verdict.headline()
        };
        let update = |symptoms| side(Action::Update, symptoms);
        assert!(
            after(update(&["shared"]), update(&["shared"]))
                .starts_with("changed nothing at all in 1 scenario")
        );
        assert!(
            after(update(&[]), side(Action::Replace, &[]))
                .ends_with("it mends 0 and merely changes 1")
        );
        assert!(
            after(update(&["doubled"]), update(&[])).ends_with("it mends 1 and merely changes 1")
        );
        assert_eq!(
            after(update(&[]), update(&["empty"])),
            "is not safe: in 4 scenarios it breaks 1, mends 1 and merely changes 1"
        );
    }
}
