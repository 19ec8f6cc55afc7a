//! A violation that has been seen once, and is not yet shrunk or identified.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use itertools::Itertools;

use super::executor::{Judged, SubjectPair};
use crate::oracle::{self, Violation};
use crate::scenario::{Feature, Features, Scenario};
use crate::strategies::shrink;
use crate::target::{Packing, Subject};

static SERIAL: AtomicU64 = AtomicU64::new(0);

/// A scenario, and what came of it.
pub(super) struct Evidence {
    pub scenario: Scenario,
    pub judged: Judged,
    /// The scenarios of its pack.
    pub pack_mates: Arc<[Scenario]>,
}

#[derive(Clone)]
pub(super) struct RawFinding {
    pub serial: u64,
    pub seen_at: Instant,
    pub pair: SubjectPair,
    pub evidence: Arc<Evidence>,
    pub violation: Violation,
    /// The scenario's other violations that are probably the same bug. That is tested once this
    /// one's cause is known.
    pub stands_for: Vec<Violation>,
    /// The scenario up to the violation.
    pub scenario: Scenario,
    /// The features of the part of the scenario that can have caused it.
    pub features: Features,
    /// Roughly what it costs to run that part.
    pub bulk: usize,
    pub packing: Packing,
    /// Its scenario's class of speed.
    pub slowness: u32,
    /// Whether it is a finding even if it never shows again.
    pub is_proof: bool,
    /// The regressions whose triggers, by themselves, did not make it fail.
    pub screened_for: BTreeSet<String>,
    /// The regressions that it is not, although it has their triggers.
    pub ruled_out: BTreeSet<String>,
    /// A reference subject on which it passes, and must go on passing as it is shrunk.
    pub absent_on: Option<usize>,
}

impl RawFinding {
    pub(super) fn new(
        subject: &Subject,
        pair: SubjectPair,
        evidence: Arc<Evidence>,
        violation: &Violation,
    ) -> Self {
        let strategy = subject.target.shrinking();
        let mut scenario = strategy.cut(&evidence.scenario, violation.step);
        scenario.keep_only_expression(&violation.resource);
        let can_be_slow = |block: &&String| {
            subject.traits().features.contains(&Feature::Slow)
                && scenario.block_named(block).is_some()
        };
        if let Some(block) = violation.slow_block.as_ref().filter(can_be_slow) {
            scenario.slow = [block.clone()].into();
        }
        let part = shrink::slice(strategy, &scenario, &violation.resource);
        Self {
            serial: SERIAL.fetch_add(1, Ordering::Relaxed),
            seen_at: Instant::now(),
            pair,
            evidence,
            violation: violation.clone(),
            stands_for: Vec::new(),
            slowness: subject.target.slowness(&scenario),
            scenario,
            features: part.features(),
            bulk: shrink::bulk(&part),
            packing: subject.target.packing(),
            is_proof: violation.is_self_evident(),
            screened_for: BTreeSet::new(),
            ruled_out: BTreeSet::new(),
            absent_on: None,
        }
    }

    /// One raw finding for each violation that seems to be a bug of its own, the gravest first.
    pub(super) fn all_in(subjects: &[Subject], subject: usize, evidence: Evidence) -> Vec<Self> {
        let (evidence, mut raws) = (Arc::new(evidence), Vec::<Self>::new());
        let mut taken: Vec<(&Violation, usize)> = Vec::new();
        for violation in evidence.judged.ranked() {
            let alongside =
                taken.iter().find(|(other, _)| goes_with(violation, other)).map(|(_, at)| *at);
            let at =
                alongside.or_else(|| raws.iter().position(|raw| raw.violation.repeats(violation)));
            match at {
                Some(at) if raws[at].stands_for.iter().any(|other| other.is_like(violation)) => {}
                Some(at) => raws[at].stands_for.push(violation.clone()),
                None => {
                    let pair = SubjectPair { subject, peer: violation.peer };
                    raws.push(Self::new(
                        &subjects[subject],
                        pair,
                        Arc::clone(&evidence),
                        violation,
                    ));
                }
            }
            taken.extend(alongside.is_none().then(|| (violation, at.unwrap_or(raws.len() - 1))));
        }
        raws
    }

    /// The same violation in a smaller scenario, with what has been found out about it.
    pub(super) fn reduced_to(&self, subject: &Subject, scenario: Scenario, judged: Judged) -> Self {
        let violation = judged.find(&self.violation).unwrap_or(&self.violation).clone();
        let evidence = Evidence { scenario, judged, pack_mates: Arc::default() };
        Self {
            ruled_out: self.ruled_out.clone(),
            absent_on: self.absent_on,
            is_proof: self.is_proof,
            ..Self::new(subject, self.pair, evidence.into(), &violation)
        }
    }

    /// Whether `found` is like its violation, or like one that it stands for.
    pub(super) fn covers(&self, found: &Violation) -> bool {
        found.is_like(&self.violation) || self.stands_for.iter().any(|own| found.is_like(own))
    }

    /// The oracles of its violation and of those that it stands for.
    pub(super) fn oracles(&self) -> impl Iterator<Item = &'static str> {
        [&self.violation].into_iter().chain(&self.stands_for).map(|one| one.oracle).unique()
    }

    /// Whether its shrink candidates are likely to make engine calls fail, which forces the other
    /// scenarios in those calls to run again.
    pub(super) fn is_fragile(&self) -> bool {
        self.violation.oracle == oracle::CRASH && !self.packing.is_isolated
    }

    /// Whether it is a real provider's minor violation, which is worth only a guess at its cause.
    pub(super) fn is_slight(&self) -> bool {
        self.packing.is_isolated && self.violation.severity == oracle::Severity::Minor
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.pair == other.pair && self.violation.is_like(&other.violation)
    }
}

/// Whether two violations of one scenario are probably two views of one mistake.
fn goes_with(one: &Violation, other: &Violation) -> bool {
    let sort = |own: &Violation| {
        // Each error counts by itself, and so does a symptom that names an attribute.
        let is_separate = own.oracle == oracle::CRASH || own.code.at.is_some();
        (own.is_pervasive, own.is_of_presentation(), is_separate.then(|| own.code.clone()))
    };
    one.is_alongside(other) && sort(one) == sort(other)
}
