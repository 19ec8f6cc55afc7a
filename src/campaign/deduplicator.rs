//! Decides, without running anything, whether a violation probably repeats a known finding or is
//! worth shrinking.

use std::sync::Arc;

use itertools::Itertools;

use super::executor::{Judged, SubjectPair};
use crate::finding::Standing;
use crate::oracle::{self, Cause, Violation};
use crate::scenario::{Feature, Features, Scenario};
use crate::strategies::{Dice, shrink};
use crate::target::{Packing, Subject};

const FEW_FINDINGS: usize = 2;

/// The scenarios of the pack that a violation was seen in. Hundreds of violations may be queued, so
/// the scenarios are kept as JSON, which takes less memory.
#[derive(Debug, Clone, Default)]
pub(crate) struct PackMates(Arc<str>);

impl PackMates {
    pub(crate) fn of(scenarios: &[Scenario]) -> Self {
        Self(serde_json::to_string(scenarios).unwrap_or_default().into())
    }

    pub(crate) fn scenarios(&self) -> Vec<Scenario> {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

/// A violation that has been seen once, and is not yet shrunk or confirmed.
#[derive(Debug, Clone)]
pub(crate) struct RawFinding {
    pub pair: SubjectPair,
    pub scenario: Scenario,
    pub violation: Violation,
    /// The features of the part of the scenario that can have caused it.
    pub features: Features,
    /// `features`, without those that come from attributes that seem unrelated to the violation.
    nearest: Features,
    /// Roughly what it costs to run the part of the scenario that can have caused the violation.
    pub bulk: usize,
    pub pack_mates: PackMates,
    /// Whether its symptom and features match a triaged regression.
    pub looks_known: bool,
    pub packing: Packing,
}

impl RawFinding {
    pub(crate) fn new(
        subjects: &[Subject],
        pair: SubjectPair,
        scenario: &Scenario,
        violation: &Violation,
    ) -> Self {
        let target = &subjects[pair.subject].target;
        let strategy = target.shrinking();
        let scenario = strategy.cut(scenario, violation.step);
        let part = shrink::slice(strategy, &scenario, &violation.resource);
        let (features, bulk) = (part.features(), shrink::bulk(&part));
        let nearest = strategy.narrowed(&part, &violation.path).features();
        Self {
            pair,
            scenario,
            violation: violation.clone(),
            features,
            nearest,
            bulk,
            pack_mates: PackMates::default(),
            looks_known: false,
            packing: target.packing(),
        }
    }

    /// One raw finding for each distinct violation, by step and resource, so that a known bug does
    /// not hide a new one in the same scenario.
    pub(crate) fn all_in(
        subjects: &[Subject],
        subject: usize,
        scenario: &Scenario,
        judged: &Judged,
    ) -> Vec<Self> {
        // A symptom that names an attribute counts as a separate bug, even on the same resource.
        let own_symptom =
            |violation: &Violation| violation.code.at.is_some().then(|| violation.code.clone());
        let ranked = judged.ranked().into_iter().unique_by(|violation| {
            let sort =
                (violation.is_pervasive, violation.is_of_presentation(), own_symptom(violation));
            (violation.step, &violation.resource, sort)
        });
        let distinct = ranked.unique_by(|violation| (violation.oracle, &violation.code));
        let pair = |violation: &Violation| SubjectPair { subject, peer: violation.peer };
        distinct.map(|one| Self::new(subjects, pair(one), scenario, one)).collect()
    }

    /// Whether its shrink candidates are likely to make engine calls fail, which forces the other
    /// scenarios in those calls to run again.
    pub(crate) fn is_fragile(&self) -> bool {
        (self.violation.oracle == oracle::CRASH && !self.packing.is_isolated)
            || self.scenario.steps.iter().any(|step| !step.faults.is_empty())
    }

    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.pair == other.pair && self.violation.is_like(&other.violation)
    }
}

/// What a violation looked like before shrinking showed which finding it was.
struct Pattern {
    pair: SubjectPair,
    violation: Violation,
    features: Features,
    /// Every feature of the shrunk scenario. Leaving any one out should avoid this violation.
    needs: Features,
    finding: String,
    hits: u64,
    /// How many repeats have been shrunk anyway, as samples.
    samples: u32,
}

#[derive(Default)]
pub(crate) struct Deduplicator {
    patterns: Vec<Pattern>,
    /// Violations that could not be reproduced.
    unreproduced: Vec<RawFinding>,
}

impl Deduplicator {
    /// Records that `raw` turned out to be the finding in `standing`. The pattern keeps only the
    /// features that the scenario had both before and after shrinking: shrinking may, for example,
    /// turn a reference into a `depends_on`, which the next unshrunk violation will not have.
    pub(crate) fn learn(&mut self, raw: &RawFinding, shrunk: &Scenario, standing: &Standing) {
        let mut features = &shrunk.features() & &raw.features;
        features.retain(|feature| raw.violation.cause.may_be(*feature));
        if let Some(broad) = standing
            .broad
            .as_ref()
            .filter(|broad| broad.covers(raw.violation.oracle, &raw.violation.code))
        {
            features.retain(|feature| broad.features.contains(&feature.to_string()));
        }
        if !self.patterns.iter().any(|known| known.resembles(raw) && known.features == features) {
            let (pair, violation, finding) = (raw.pair, raw.violation.clone(), standing.id.clone());
            self.patterns.push(Pattern {
                pair,
                violation,
                features,
                needs: shrunk.features(),
                finding,
                hits: 0,
                samples: 0,
            });
        }
    }

    /// The id of the finding that `raw` probably repeats. With `may_sample`, the 16th, 64th,
    /// 256th... repeat returns `None` and so is shrunk, since another bug may look the same. With
    /// `is_strict`, the pattern's features must be on the attributes that went wrong, not just in
    /// the scenario.
    pub(crate) fn recognise(
        &mut self,
        raw: &RawFinding,
        may_sample: bool,
        is_strict: bool,
    ) -> Option<&str> {
        let features = if is_strict { &raw.nearest } else { &raw.features };
        let fitting = self
            .patterns
            .iter_mut()
            .filter(|known| known.resembles(raw) && known.features.is_subset(features));
        let pattern = fitting.max_by_key(|known| known.features.len())?;
        pattern.hits += 1;
        // Different crashes can have the same short message, such as "Cycle", so their first four
        // repeats are sampled too.
        let is_vague =
            raw.violation.oracle == oracle::CRASH && raw.violation.cause == Cause::Anything;
        let rarer = pattern.samples.checked_sub(if is_vague { 4 } else { 0 });
        let is_due = rarer.is_none_or(|samples| pattern.hits >= 16 << (2 * samples));
        let is_sample = may_sample && is_due && raw.violation.code.at.is_none();
        pattern.samples += u32::from(is_sample);
        (!is_sample).then_some(&pattern.finding)
    }

    pub(crate) fn learn_unreproduced(&mut self, raw: &RawFinding) {
        self.unreproduced.push(RawFinding { pack_mates: PackMates::default(), ..raw.clone() });
    }

    /// Whether so many similar violations failed to reproduce that `raw` is not worth trying.
    pub(crate) fn keeps_vanishing(&self, raw: &RawFinding) -> bool {
        self.unreproduced.iter().filter(|earlier| earlier.is_like(raw)).count() >= 5
    }

    pub(crate) fn has_seen_the_like_of(&self, raw: &RawFinding) -> bool {
        raw.looks_known || self.patterns.iter().any(|known| known.resembles(raw))
    }

    /// Whether the symptom of `raw` is new and its oracle has few findings so far. The second
    /// condition is there because one easily triggered bug can have a dozen symptoms.
    pub(crate) fn is_of_a_new_kind(&self, raw: &RawFinding) -> bool {
        let same_oracle = self.patterns.iter().filter(|known| {
            known.pair == raw.pair && known.violation.oracle == raw.violation.oracle
        });
        !self.has_seen_the_like_of(raw) && same_oracle.count() < FEW_FINDINGS
    }

    /// Features to leave out of one pack, so that the search stops hitting the same bugs. Each
    /// frequently repeated finding contributes, half of the time, one feature that it needs.
    pub(crate) fn steer(&self, dice: &mut Dice<'_>) -> Features {
        let frequent = self.patterns.iter().filter(|known| {
            known.hits >= if known.violation.oracle == oracle::CRASH { 6 } else { 20 }
        });
        let avoid = |known: &Pattern| {
            let optional =
                known.needs.iter().copied().filter(|feature| *feature != Feature::ChangeValue);
            dice.pick(optional).filter(|_| dice.percent(50))
        };
        frequent.unique_by(|known| &known.finding).filter_map(avoid).take(3).collect()
    }
}

impl Pattern {
    fn resembles(&self, raw: &RawFinding) -> bool {
        self.pair == raw.pair && self.violation.is_like(&raw.violation)
    }
}
