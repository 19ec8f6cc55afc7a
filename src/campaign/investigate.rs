//! Turns a shrunk violation into a finding: confirms it by running it alone, names it after the
//! gravest and most specific rule that it breaks, and measures how often it shows.

use itertools::Itertools;

use super::executor::COPIES_FOR_RACE;
use super::executor::{Executor, Judged, SubjectPair, Trial};
use super::raw_finding::RawFinding;
use super::shrink::{self, Shrinker};
use crate::engine::Tuning;
use crate::error::Result;
use crate::finding::Suspect;
use crate::finding::{Finding, Rate};
use crate::oracle::{self, Oracle, Violation};
use crate::scenario::{Feature, Scenario};
use crate::strategies::shrink::{
    bulk, stand_ins_for_pack, unguarded, with_flag_of_pack, with_flags_of_pack,
};
use crate::target::Subject;
use crate::target::Target;
use std::time::Instant;

/// How many runs a violation gets to reproduce.
const ATTEMPTS: u32 = 6;
/// The largest pack, by [`bulk`], that is joined into one scenario and shrunk. Shrinking it takes a
/// separate run for each candidate.
const MAX_JOINED_BULK: usize = 400;
/// How many more runs a violation must reproduce in to count as deterministic.
const COPIES: u32 = 4;

/// How often a violation must show on a subject, and never on its baseline, to count as the
/// subject's own. If both had it, chance would give that less than once in a hundred times.
const FAILURES_AGAINST_NONE: usize = 6;
const ROUNDS_AGAINST_BASELINE: usize = 4;

pub(super) struct Investigator<'e, 'a> {
    pub executor: &'e mut Executor<'a>,
    pub pair: SubjectPair,
    pub oracles: &'a [&'static dyn Oracle],
    /// When to stop shrinking, and make do with the smallest scenario so far.
    pub hurry_at: Option<Instant>,
    /// A subject whose own violations do not count.
    pub absent_on: Option<&'a Subject>,
}

impl<'a> Investigator<'_, 'a> {
    pub(super) fn target(&self) -> &'a dyn Target {
        &*self.executor.subjects[self.pair.subject].target
    }

    pub(super) fn must_hurry(&self) -> bool {
        self.hurry_at.is_some_and(|time| Instant::now() >= time)
    }

    pub(super) fn shrinker(
        &self,
        scenario: &Scenario,
        violation: &Violation,
    ) -> Result<Shrinker<'a>> {
        Shrinker::new(self.target().shrinking(), scenario, violation, self.absent_on)
    }

    /// Whether the violation is the subject's own. One run of the baseline does not show that, since
    /// both may have a race. `None` if it shows too seldom to tell.
    pub(super) fn is_lacked_by_baseline(
        &mut self,
        scenario: &Scenario,
        violation: &Violation,
    ) -> Result<Option<bool>> {
        let subjects = self.executor.subjects;
        let baseline = subjects[self.pair.subject]
            .baseline
            .as_deref()
            .filter(|_| !violation.takes_time_limit());
        let Some(baseline) = baseline else { return Ok(Some(true)) };
        let (oracles, mut failures) = ([oracle::named(violation.oracle)?], 0);
        let copies = [Trial { scenario, oracles: &oracles }; COPIES_FOR_RACE];
        // A feature that the baseline lacks may have no part in the violation.
        let lacked = &scenario.features() - &baseline.traits().features;
        let plainer =
            (!lacked.is_empty()).then(|| self.target().shrinking().without(scenario, &lacked));
        let plainer = plainer.flatten();
        let their_copies =
            [Trial { scenario: plainer.as_ref().unwrap_or(scenario), oracles: &oracles };
                COPIES_FOR_RACE];
        for _ in 0..ROUNDS_AGAINST_BASELINE {
            let is_it =
                |found: &Violation| found.repeats(violation) && found.step == violation.step;
            let theirs = self.executor.of(baseline).judge_at(
                SubjectPair::of(0),
                &their_copies,
                Tuning::Plain,
            )?;
            if theirs.iter().flat_map(Judged::violations).any(is_it) {
                return Ok(Some(false));
            }
            let own = self.executor.judge_at(self.pair, &copies, Tuning::Plain)?;
            failures += own.iter().filter(|copy| copy.violations().any(is_it)).count();
            if failures >= FAILURES_AGAINST_NONE {
                return Ok(Some(true));
            }
        }
        Ok(None)
    }

    /// Whether the baseline is seen to have it too. A race that hardly shows in its own scenario may
    /// need its pack, and shrinking that only to find it on both sides would take minutes.
    pub(super) fn is_shared_with_baseline(&mut self, raw: &RawFinding) -> Result<bool> {
        let mut lacked = self.is_lacked_by_baseline(&raw.scenario, &raw.violation)?;
        if lacked.is_none()
            && let Some(stand_in) = with_flags_of_pack(&raw.scenario, &raw.evidence.pack_mates)
        {
            lacked = self.is_lacked_by_baseline(&stand_in, &raw.violation)?;
        }
        Ok(lacked == Some(false))
    }

    /// The finding for a violation that has been shrunk in packs. `None` if it does not reproduce.
    pub(super) fn confirm(
        &mut self,
        raw: &RawFinding,
        mut shrinker: Shrinker<'a>,
    ) -> Result<Option<Finding>> {
        // In a pack, the first write of any scenario sets off the interrupt or the kill.
        let depends_on_pack = raw.violation.is_of_whole_call()
            || shrinker.best.steps.iter().any(|step| step.is_cut_short());
        if shrinker.has_reproduced && depends_on_pack {
            // The candidates that passed in a pack may only have been masked.
            shrinker =
                self.shrinker(&shrinker.best, &raw.violation)?.suspecting(shrinker.suspects, false);
            shrink::alone(self, &mut shrinker, 1)?;
            shrinker.best = shrinker.explained.take().map_or(shrinker.best, |one| one.scenario);
        }
        let forms = [self.target().shrinking().polished(&shrinker.best), shrinker.best];
        for scenario in forms.into_iter().dedup().filter(|_| shrinker.has_reproduced) {
            if let Some(judged) = self.show(&scenario, &raw.violation)? {
                return self.name(raw, scenario, judged).map(Some);
            }
        }
        match self.shrink_without_packs(raw, shrinker.suspects)? {
            Some((scenario, judged)) => self.name(raw, scenario, judged).map(Some),
            None => self.find_reworded_crash(raw),
        }
    }

    /// For a crash that did not reproduce, looks for another crash at the same step: an engine may
    /// word the same failure differently when the scenario runs alone.
    fn find_reworded_crash(&mut self, raw: &RawFinding) -> Result<Option<Finding>> {
        if raw.violation.oracle != oracle::CRASH {
            return Ok(None);
        }
        let judged = self
            .executor
            .judge_alone(self.pair, Trial { scenario: &raw.scenario, oracles: self.oracles })?;
        let is_reworded = |other: &&Violation| {
            let is_as_grave = other.is_self_evident() >= raw.violation.is_self_evident();
            other.oracle == oracle::CRASH
                && other.step == raw.violation.step
                && is_as_grave
                && raw.evidence.judged.find(other).is_none()
        };
        let Some(violation) = judged.violations().find(is_reworded).cloned() else {
            return Ok(None);
        };
        let mut shrinkers = [self.shrinker(&raw.scenario, &violation)?];
        shrink::in_packs(self, &mut shrinkers)?;
        let ([shrinker], reworded) = (shrinkers, RawFinding { violation, ..raw.clone() });
        let Some(judged) = self.show(&shrinker.best, &reworded.violation)? else { return Ok(None) };
        self.name(&reworded, shrinker.best, judged).map(Some)
    }

    /// As `confirm`, for a target whose scenarios cannot affect each other, so that the confirming
    /// runs can share a pack too.
    pub(super) fn confirm_together(
        &mut self,
        shrunk: &[(RawFinding, Shrinker<'a>)],
    ) -> Result<Vec<Option<Finding>>> {
        let runs = |raw: &RawFinding| match () {
            () if raw.violation.takes_time_limit() => 1,
            () if raw.is_slight() => 2,
            () => COPIES - 1,
        };
        let trials = shrunk.iter().flat_map(|(raw, one)| {
            (0..runs(raw)).map(|_| Trial { scenario: &one.best, oracles: self.oracles })
        });
        let mut judged =
            self.executor.judge_at(self.pair, &trials.collect_vec(), Tuning::Fast)?.into_iter();
        let conclude = |(raw, shrinker): &(RawFinding, Shrinker<'a>)| {
            let copies = judged.by_ref().take(runs(raw) as usize).collect_vec();
            let failing = copies
                .iter()
                .filter_map(|copy| Some((copy, copy.find(&raw.violation)?)))
                .collect_vec();
            let reproduces =
                Rate { failures: failing.len().try_into().unwrap_or(0), runs: runs(raw) };
            // A value that differs between the copies is random, even though the survey's sample
            // creates did not reveal that.
            let is_steady = reproduces.is_certain()
                && failing.iter().map(|(_, found)| (&found.expected, &found.actual)).all_equal();
            let (judged, violation) =
                *failing.first().filter(|(_, found)| is_steady || !found.compares_two_runs())?;
            Some(Finding {
                reproduces,
                ..self.finding(shrinker.best.clone(), judged.clone(), violation.clone())
            })
        };
        Ok(shrunk.iter().map(conclude).collect())
    }

    /// A finding of the one run in which the violation was seen.
    pub(super) fn as_it_is(&self, raw: &RawFinding) -> Finding {
        self.finding(raw.scenario.clone(), raw.evidence.judged.clone(), raw.violation.clone())
    }

    /// For a violation that packing masks or causes. Shrinks the scenario alone if it fails alone,
    /// and otherwise a stand-in for it and the other scenarios of its pack.
    fn shrink_without_packs(
        &mut self,
        raw: &RawFinding,
        suspects: Vec<Suspect>,
    ) -> Result<Option<(Scenario, Judged)>> {
        let (pack, own) = (&raw.evidence.pack_mates, [raw.scenario.clone()]);
        let alone = self.shrink_first_that_fails(raw, own, &suspects)?;
        // A race that sets two twins apart is found as what it is, by the other oracles.
        if alone.is_some() || pack.len() < 2 || raw.violation.is_difference_from_twin() {
            return Ok(alone);
        }
        let start = with_flag_of_pack(&raw.scenario, pack);
        let mut shrinker =
            self.shrinker(&start, &raw.violation)?.suspecting(suspects.clone(), false);
        shrink::in_company(self, &mut shrinker)?;
        let smaller = shrinker.explained.map(|explained| explained.scenario);
        let smaller = smaller.or(shrinker.has_reproduced.then_some(shrinker.best));
        let starts = smaller.iter().chain([&raw.scenario]);
        let stand_ins = starts.flat_map(|start| stand_ins_for_pack(start, pack));
        let affordable = stand_ins.filter(|joined| bulk(joined) <= MAX_JOINED_BULK);
        self.shrink_first_that_fails(raw, affordable, &suspects)
    }

    fn shrink_first_that_fails(
        &mut self,
        raw: &RawFinding,
        scenarios: impl IntoIterator<Item = Scenario>,
        suspects: &[Suspect],
    ) -> Result<Option<(Scenario, Judged)>> {
        for scenario in scenarios {
            let Some(judged) = self.show(&scenario, &raw.violation)? else { continue };
            let target = judged.find(&raw.violation).unwrap_or(&raw.violation);
            let mut shrinker = self.shrinker(&scenario, target)?.suspecting(suspects.into(), false);
            if shrinker.explained.is_some() {
                return Ok(Some((scenario, judged)));
            }
            // What needs company is mostly a race, which a smaller scenario shows less often.
            let least = if scenario == raw.scenario { 1 } else { ATTEMPTS / 2 };
            let rate = self.rate(&scenario, target)?;
            shrink::alone(self, &mut shrinker, if rate.is_certain() { least } else { ATTEMPTS })?;
            let best = shrinker.explained.map_or(shrinker.best, |explained| explained.scenario);
            let smaller = self.show(&best, &raw.violation)?.map(|judged| (best, judged));
            return Ok(smaller.or(Some((scenario, judged))));
        }
        Ok(None)
    }

    /// Runs the scenario alone, up to `ATTEMPTS` times, and returns the run that reproduces
    /// `target`.
    fn show(&mut self, scenario: &Scenario, target: &Violation) -> Result<Option<Judged>> {
        let trial = Trial { scenario, oracles: self.oracles };
        let attempts = if target.takes_time_limit() { 1 } else { ATTEMPTS };
        let judged =
            self.executor.until_shown(self.pair, trial, attempts, |found| found.repeats(target))?;
        let mut judged = judged.filter(|judged| judged.find(target).is_some());
        if let Some((judged, reference)) = judged.as_mut().zip(self.absent_on) {
            // Otherwise a bug that the reference has too could name the finding.
            let theirs = self.executor.of(reference).judge_alone(SubjectPair::of(0), trial)?;
            judged.retain(|found| found.repeats(target) || theirs.find(found).is_none());
        }
        Ok(judged)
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
            && self.absent_on.is_none()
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
        while tried.len() < 5 && !self.must_hurry() {
            let first = judged.foremost(&violation).clone();
            let is_untried = |other: &&Violation| !tried.iter().any(|old| old.is_like(other));
            let Some(target) = [
                Some(&first),
                plainest(&judged, &first)
                    .filter(|_| first.code.depends_on_values() && !first.is_grave),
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
            shrink::in_packs(self, &mut shrinkers)?;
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
        let subject = &self.executor.subjects[self.pair.subject];
        Finding {
            violations: judged.ranked().into_iter().cloned().collect(),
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
        if target.takes_time_limit() {
            return Ok(rate);
        }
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
    let found = judged
        .violations()
        .find(|other| other.is_alongside(violation) && other.oracle == oracle::MODEL);
    found.filter(|_| !violation.is_of_presentation())
}
