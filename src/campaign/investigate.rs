//! Turns raw findings into findings: shrinks each, confirms it by running it alone, and names it
//! after the most specific oracle that it violates.

use itertools::Itertools;

use super::deduplicator::RawFinding;
use super::executor::{Executor, Judged, SubjectPair, Trial};
use super::shrink::{self, Shrinker};
use crate::engine::Tuning;
use crate::error::Result;
use crate::finding::{Finding, Rate};
use crate::oracle::{self, Cause, Oracle, Violation, Witness};
use crate::scenario::{Feature, Scenario};
use crate::strategies::shrink::{bulk, join, unguarded};
use crate::target::Target;

/// How many runs a violation gets to reproduce.
const ATTEMPTS: u32 = 6;
/// The largest pack, by [`bulk`], that is joined into one scenario and shrunk. Shrinking it takes a
/// separate run for each candidate.
const MAX_JOINED_BULK: usize = 400;
/// How many more runs a violation must reproduce in to count as deterministic.
const COPIES: u32 = 4;

/// The result of investigating a raw finding.
pub(crate) struct Conclusion {
    pub raw: RawFinding,
    /// The shrunk scenario and the resulting finding; `None` if the violation did not reproduce.
    pub found: Option<(Scenario, Finding)>,
}

pub(crate) struct Investigator<'a, 'l> {
    pub executor: &'a mut Executor<'l>,
    pub pair: SubjectPair,
    pub oracles: &'a [&'static dyn Oracle],
}

impl Investigator<'_, '_> {
    fn target(&self) -> &dyn Target {
        &*self.executor.subjects[self.pair.subject].target
    }

    fn shrinker(&self, scenario: &Scenario, violation: &Violation) -> Result<Shrinker> {
        Shrinker::new(self.target().shrinking(), scenario, violation)
    }

    /// Shrinks and confirms raw findings, which must all belong to `self.pair`.
    pub(crate) fn conclude(&mut self, raws: Vec<RawFinding>) -> Result<Vec<Conclusion>> {
        if self.target().packing().is_isolated {
            return self.conclude_together(raws);
        }
        let shrunk = self.shrink(&raws)?;
        let mut conclusions = Vec::new();
        for (raw, shrunk) in raws.into_iter().zip(shrunk) {
            let found = match shrunk {
                Some((own, judged)) => Some((own.clone(), self.name(&raw, own, judged)?)),
                None => self.find_reworded_crash(&raw)?,
            };
            conclusions.push(Conclusion { raw, found });
        }
        Ok(conclusions)
    }

    /// For a crash that did not reproduce, looks for another crash at the same step: an engine may
    /// word the same failure differently when the scenario runs alone.
    fn find_reworded_crash(&mut self, raw: &RawFinding) -> Result<Option<(Scenario, Finding)>> {
        if raw.violation.oracle != oracle::CRASH {
            return Ok(None);
        }
        let trial = Trial { scenario: &raw.scenario, oracles: self.oracles };
        let judged = self.executor.judge_alone(self.pair, trial)?;
        let is_alongside =
            |other: &&Violation| other.oracle == oracle::CRASH && other.step == raw.violation.step;
        let Some(violation) = judged.violations().find(is_alongside).cloned() else {
            return Ok(None);
        };
        let mut reworded =
            RawFinding::new(self.executor.subjects, raw.pair, &raw.scenario, &violation);
        reworded.pack_mates = raw.pack_mates.clone();
        let shrunk = self.shrink(std::slice::from_ref(&reworded))?.pop().flatten();
        shrunk
            .map(|(own, judged)| Ok((own.clone(), self.name(&reworded, own, judged)?)))
            .transpose()
    }

    /// For a target whose scenarios cannot affect each other, so that the confirming runs can share
    /// a pack too.
    fn conclude_together(&mut self, raws: Vec<RawFinding>) -> Result<Vec<Conclusion>> {
        let mut shrinkers: Vec<_> =
            raws.iter().map(|raw| self.shrinker(&raw.scenario, &raw.violation)).try_collect()?;
        shrink::in_packs(self.executor, self.pair, &mut shrinkers)?;
        let trials = shrinkers.iter().flat_map(|one| {
            [Trial { scenario: &one.best, oracles: self.oracles }; 1 + COPIES as usize]
        });
        let judged = self.executor.judge_at(self.pair, &trials.collect_vec(), Tuning::Fast)?;
        let conclude = |(raw, shrinker, copies): (RawFinding, Shrinker, &[Judged])| {
            let failing = copies
                .iter()
                .filter_map(|copy| Some((copy, copy.find(&raw.violation)?)))
                .collect_vec();
            let reproduces =
                Rate { failures: failing.len().try_into().unwrap_or(0), runs: 1 + COPIES };
            // A value that differs between the copies is random, even though the survey's sample
            // creates did not reveal that.
            let is_steady = reproduces.is_certain()
                && failing.iter().map(|(_, found)| &found.actual).all_equal();
            let shown = failing
                .first()
                .filter(|(_, found)| is_steady || found.witness != Some(Witness::Remembers));
            let found = shown.map(|&(judged, violation)| {
                let finding =
                    self.finding(shrinker.best.clone(), judged.clone(), violation.clone());
                (shrinker.best, Finding { reproduces, ..finding })
            });
            Conclusion { raw, found }
        };
        Ok(itertools::izip!(raws, shrinkers, judged.chunks(1 + COPIES as usize))
            .map(conclude)
            .collect())
    }

    fn shrink(&mut self, raws: &[RawFinding]) -> Result<Vec<Option<(Scenario, Judged)>>> {
        let mut shrinkers: Vec<_> =
            raws.iter().map(|raw| self.shrinker(&raw.scenario, &raw.violation)).try_collect()?;
        shrink::in_packs(self.executor, self.pair, &mut shrinkers)?;
        let confirm = |(raw, shrinker): (&RawFinding, Shrinker)| {
            let forms = [self.target().shrinking().polished(&shrinker.best), shrinker.best];
            for scenario in forms.into_iter().dedup().filter(|_| shrinker.has_reproduced) {
                if let Some(judged) = self.show(&scenario, &raw.violation)? {
                    return Ok(Some((scenario, judged)));
                }
            }
            self.shrink_without_packs(raw)
        };
        raws.iter().zip(shrinkers).map(confirm).collect()
    }

    /// For a violation that packing masks or causes. Shrinks the scenario alone if it fails alone,
    /// and otherwise joins it with the other scenarios of its pack and shrinks the result.
    fn shrink_without_packs(&mut self, raw: &RawFinding) -> Result<Option<(Scenario, Judged)>> {
        // Try copies of the scenario before its real pack: they are smaller, and each can fail.
        let copies = [raw.scenario.clone(), raw.scenario.clone()];
        let pack_mates = raw.pack_mates.scenarios();
        let joined_packs = [&copies[..], &pack_mates].into_iter().filter(|_| pack_mates.len() > 1);
        let joined_packs = joined_packs
            .map(|pack_mates| join(&raw.scenario, pack_mates))
            .filter(|joined| bulk(joined) <= MAX_JOINED_BULK);
        for scenario in [raw.scenario.clone()].into_iter().chain(joined_packs) {
            let Some(judged) = self.show(&scenario, &raw.violation)? else { continue };
            let target = judged.find(&raw.violation).unwrap_or(&raw.violation);
            let rate = self.rate(&scenario, target)?;
            let mut shrinker = self.shrinker(&scenario, target)?;
            shrink::alone(
                self.executor,
                self.pair,
                &mut shrinker,
                if rate.is_certain() { 1 } else { ATTEMPTS },
            )?;
            let smaller =
                self.show(&shrinker.best, &raw.violation)?.map(|judged| (shrinker.best, judged));
            return Ok(smaller.or(Some((scenario, judged))));
        }
        Ok(None)
    }

    /// Runs the scenario alone, up to `ATTEMPTS` times, and returns the run that reproduces
    /// `target`.
    fn show(&mut self, scenario: &Scenario, target: &Violation) -> Result<Option<Judged>> {
        let trial = Trial { scenario, oracles: self.oracles };
        let judged =
            self.executor.until_shown(self.pair, trial, ATTEMPTS, |found| found.is_like(target))?;
        Ok(judged.filter(|judged| judged.find(target).is_some()))
    }

    /// Chooses the violation that names the finding. If the shrunk scenario has an earlier or more
    /// specific violation, that is the cause or a better name, so the scenario is shrunk again for
    /// it.
    fn name(
        &mut self,
        raw: &RawFinding,
        mut scenario: Scenario,
        mut judged: Judged,
    ) -> Result<Finding> {
        let mut violation = judged.find(&raw.violation).unwrap_or(&raw.violation).clone();
        let mut tried = vec![violation.clone()];
        if violation.oracle == oracle::CRASH
            && let Some(bare) = unguarded(&scenario)
        {
            // `prevent_destroy` or `protect` turns a wrongly planned delete into an error. Without
            // them, the wrong plan itself shows.
            let shown = self
                .executor
                .judge_alone(self.pair, Trial { scenario: &bare, oracles: self.oracles })?;
            let cause = shown.ranked().into_iter().find(|found| !found.is_pervasive).cloned();
            if let Some(cause) = cause.filter(|cause| cause.oracle != oracle::CRASH) {
                (scenario, judged, violation) = (bare, shown, cause);
            }
        }
        while tried.len() < 5 {
            let first = judged.foremost(&violation).clone();
            let is_untried = |other: &&Violation| !tried.iter().any(|old| old.is_like(other));
            let Some(target) = [
                Some(&first),
                plainest(&judged, &first).filter(|_| first.cause == Cause::Anything),
            ]
            .into_iter()
            .flatten()
            .find(is_untried)
            .cloned() else {
                violation = first;
                break;
            };
            tried.push(target.clone());
            let mut shrinkers = [self.shrinker(&scenario, &target)?];
            // A `model` violation fits many bugs, so a stock edit could switch to a different bug.
            shrinkers[0].may_use_stock &= target.is_like(&first);
            shrink::in_packs(self.executor, self.pair, &mut shrinkers)?;
            let smaller = self.target().shrinking().polished(&shrinkers[0].best);
            if smaller != scenario
                && let Some(shown) = self.show(&smaller, &target)?
            {
                (scenario, judged) = (smaller, shown);
            }
            violation = judged.foremost(&violation).clone();
        }
        Ok(self.finding(scenario, judged, violation))
    }

    pub(crate) fn finding(
        &self,
        scenario: Scenario,
        judged: Judged,
        violation: Violation,
    ) -> Finding {
        let others = judged
            .ranked()
            .into_iter()
            .map(|other| other.oracle)
            .filter(|name| *name != violation.oracle);
        let subject = &self.executor.subjects[self.pair.subject];
        Finding {
            also_violates: others.unique().map(str::to_owned).collect(),
            subject: subject.identity().clone(),
            recipe: subject.recipe.clone(),
            target: subject.target.clone(),
            binary: subject.binary.clone(),
            peer: violation
                .peer
                .map(|peer| &self.executor.subjects[peer])
                .map(|peer| (peer.identity().clone(), peer.recipe.clone())),
            elsewhere: Vec::new(),
            reproduces: Rate::SEEN_ONCE,
            trace: judged.trace,
            scenario,
            violation,
        }
    }

    /// Measures how often `target` reproduces, counting the run that has just shown it.
    pub(crate) fn rate(&mut self, scenario: &Scenario, target: &Violation) -> Result<Rate> {
        let (oracles, mut rate) = ([oracle::named(target.oracle)?], Rate::SEEN_ONCE);
        // Copies in one pack cost one run, and if all fail, the violation is deterministic. But a
        // scenario with dozens of instances is meant to provoke races, and a pack would inflate its
        // rate.
        let may_race = scenario.features().contains(&Feature::Crowd);
        if !may_race {
            let copies = [Trial { scenario, oracles: &oracles }; COPIES as usize];
            let copies = self.executor.judge_at(self.pair, &copies, Tuning::Plain)?;
            if copies.iter().all(|copy| copy.find(target).is_some()) {
                return Ok(Rate { failures: 1 + COPIES, runs: 1 + COPIES });
            }
        }
        while rate.runs < if rate.is_certain() && !may_race { 1 + COPIES } else { 10 } {
            let judged =
                self.executor.judge_alone(self.pair, Trial { scenario, oracles: &oracles })?;
            rate.failures += u32::from(judged.find(target).is_some());
            rate.runs += 1;
        }
        Ok(rate)
    }
}

/// The `model` oracle's violation at the same step and resource as `violation`. Several oracles can
/// detect one bug, each with a different minimal scenario; shrinking toward the `model` violation
/// that they share makes those scenarios converge.
fn plainest<'a>(judged: &'a Judged, violation: &Violation) -> Option<&'a Violation> {
    let is_alongside =
        |other: &&Violation| (other.step, &other.resource) == (violation.step, &violation.resource);
    let found =
        judged.violations().filter(is_alongside).find(|other| other.oracle == oracle::MODEL);
    found.filter(|_| !violation.is_of_presentation())
}
