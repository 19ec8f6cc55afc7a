//! Tells a probable repeat from a lead that is worth a shrink, without running anything.

use std::sync::Arc;

use itertools::Itertools;

use super::lab::{Judged, Site};
use crate::oracle::{self, Cause, Violation};
use crate::regression::Standing;
use crate::scenario::{Feature, Features, Scenario};
use crate::strategies::{Dice, shrink};

/// A violation that has been seen once, in a pack.
#[derive(Debug, Clone)]
pub(crate) struct Lead {
    pub site: Site,
    pub scenario: Scenario,
    pub violation: Violation,
    /// The features of the part of the scenario that can have caused it.
    pub features: Features,
    /// What that part costs to run.
    pub bulk: usize,
    pub company: Arc<[Scenario]>,
}

impl Lead {
    pub(crate) fn new(
        site: Site,
        scenario: &Scenario,
        violation: &Violation,
        company: &Arc<[Scenario]>,
    ) -> Self {
        let scenario = shrink::cut(scenario, violation.step);
        let part = shrink::slice(&scenario, &violation.resource);
        let (features, bulk) = (part.features(), shrink::bulk(&part));
        Self {
            site,
            scenario,
            violation: violation.clone(),
            features,
            bulk,
            company: Arc::clone(company),
        }
    }

    /// One for each resource and step that went wrong in its own way, so that a known bug does
    /// not hide a new one in the same scenario.
    pub(crate) fn all_in(
        subject: usize,
        scenario: &Scenario,
        judged: &Judged,
        company: &Arc<[Scenario]>,
    ) -> Vec<Self> {
        // A real provider's symptoms each name their own attribute.
        let own_symptom =
            |violation: &Violation| scenario.is_foreign().then(|| violation.symptom.clone());
        let ranked = judged.ranked().into_iter().unique_by(|violation| {
            (violation.step, &violation.resource, violation.is_aside, own_symptom(violation))
        });
        let distinct = ranked.unique_by(|violation| (violation.oracle, &violation.symptom));
        distinct
            .map(|violation| {
                Self::new(Site { subject, peer: violation.peer }, scenario, violation, company)
            })
            .collect()
    }

    /// Whether its candidates will fail their calls, which is slow for whatever shares those.
    pub(crate) fn is_fragile(&self) -> bool {
        (self.violation.oracle == oracle::CRASH && !self.scenario.is_foreign())
            || self.scenario.steps.iter().any(|step| !step.faults.is_empty())
    }

    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.site == other.site && self.violation.is_like(&other.violation)
    }
}

/// What a lead looked like that turned out to be a certain finding.
struct Pattern {
    site: Site,
    violation: Violation,
    features: Features,
    /// All that its shrunk scenario has. Without any one of these, it would not come up so.
    needs: Features,
    finding: String,
    hits: u64,
}

#[derive(Default)]
pub(crate) struct Sieve {
    patterns: Vec<Pattern>,
    /// Leads that never showed again.
    phantoms: Vec<Lead>,
}

impl Sieve {
    /// Only the features that the lead itself had, since shrinking swaps some for others.
    pub(crate) fn learn(&mut self, lead: &Lead, shrunk: &Scenario, standing: &Standing) {
        let mut features = &shrunk.features() & &lead.features;
        features.retain(|feature| lead.violation.cause.may_be(*feature));
        if let Some(broad) = standing
            .broad
            .as_ref()
            .filter(|broad| broad.covers(lead.violation.oracle, &lead.violation.symptom))
        {
            features.retain(|feature| broad.features.contains(&feature.to_string()));
        }
        if !self.patterns.iter().any(|known| known.resembles(lead) && known.features == features) {
            let (site, violation, finding) =
                (lead.site, lead.violation.clone(), standing.id.clone());
            self.patterns.push(Pattern {
                site,
                violation,
                features,
                needs: shrunk.features(),
                finding,
                hits: 0,
            });
        }
    }

    /// The finding that `lead` probably repeats. With `may_sample`, an ever rarer share of
    /// repeats gets through, since another bug may be hiding among them.
    pub(crate) fn recognise(&mut self, lead: &Lead, may_sample: bool) -> Option<&str> {
        let fitting = self
            .patterns
            .iter_mut()
            .filter(|known| known.resembles(lead) && known.features.is_subset(&lead.features));
        let pattern = fitting.max_by_key(|known| known.features.len())?;
        pattern.hits += 1;
        let is_sample =
            pattern.hits >= 16 && pattern.hits.is_power_of_two() && pattern.hits.ilog2() % 2 == 0;
        // Different crashes can share their few words, such as "Cycle", so they get more looks.
        let is_sample = is_sample
            || (lead.violation.oracle == oracle::CRASH
                && lead.violation.cause == Cause::Anything
                && pattern.hits <= 4);
        (!(may_sample && is_sample) || lead.scenario.is_foreign()).then_some(&pattern.finding)
    }

    pub(crate) fn learn_phantom(&mut self, lead: &Lead) {
        self.phantoms.push(Lead { company: Arc::default(), ..lead.clone() });
    }

    /// Whether so many of its like have come to nothing that it is not worth another try.
    pub(crate) fn is_hopeless(&self, lead: &Lead) -> bool {
        self.phantoms.iter().filter(|phantom| phantom.is_like(lead)).count() >= 5
    }

    pub(crate) fn has_seen_the_like_of(&self, lead: &Lead) -> bool {
        self.patterns.iter().any(|known| known.resembles(lead))
    }

    /// Features to leave out of one pack: for each frequent repeat, half the time, one it needs.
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
    fn resembles(&self, lead: &Lead) -> bool {
        self.site == lead.site && self.violation.is_like(&lead.violation)
    }
}
