//! Changes of behaviour: where a subject differs from its baseline, and no oracle objects. Each
//! difference is shrunk and run again, and those with one cause are reported as one change.

use std::path::PathBuf;
use std::time::Duration;

use itertools::Itertools;

use super::baseline::SHARED;
use super::executor::{COPIES_FOR_RACE, Executor, Judged, Outcomes, SubjectPair, Trial};
use super::investigate::Investigator;
use super::{Campaign, Event, baseline_cache, shrink};
use crate::engine::Tuning;
use crate::error::Result;
use crate::finding::Fingerprint;
use crate::locked;
use crate::oracle::{self, Contrast, Symptom, SymptomCode, Violation};
use crate::scenario::{Features, Scenario};
use crate::strategies::Dice;
use crate::strategies::shrink::{bulk, slice};
use crate::target::Subject;
use crate::trace::Trace;

/// Past this many, differences are examined before any new pack.
const MAX_WAITING: usize = 200;
/// How many differences share their shrinking calls.
const SHRUNK_TOGETHER: usize = 4;
/// A race can go the same way in all copies of one pack, but hardly in these runs too.
const RUNS_ALONE: usize = 4;

/// A shrunk difference that showed in every run.
pub(crate) struct BehaviourChange<'a> {
    pub id: String,
    pub subject: &'a Subject,
    pub scenario: Scenario,
    pub difference: Violation,
    /// The features that survived shrinking.
    pub needs: Features,
    pub trace: Trace,
    pub baseline_trace: Trace,
    /// The oracles that only the baseline breaks in this scenario.
    pub fixes: Vec<&'static str>,
}

/// A difference that has been seen once.
pub(super) struct Difference {
    subject: usize,
    scenario: Scenario,
    found: Violation,
    /// The features of the part of the scenario that can have caused it.
    features: Features,
    bulk: usize,
}

/// One shrunk form of a change.
struct Form {
    id: String,
    subject: usize,
    code: SymptomCode,
    needs: Features,
}

impl Form {
    fn is_missing_feature(&self) -> bool {
        self.code.is(Symptom::NotImplemented)
    }

    fn explains(&self, one: &Difference) -> bool {
        (self.subject, &self.code) == (one.subject, &one.found.code)
            && self.needs.is_subset(&one.features)
    }

    fn is_same_change(&self, other: &Self) -> bool {
        let has_cause = |form: &Self, other: &Self| {
            form.needs.iter().all(|one| !one.can_be_trigger() || other.needs.contains(one))
        };
        (self.subject, &self.code) == (other.subject, &other.code)
            && (self.is_missing_feature() || has_cause(self, other))
    }
}

#[derive(Default)]
pub(super) struct Differences {
    waiting: Vec<Difference>,
    /// The subjects and symptoms of those that jobs have taken.
    claimed: Vec<(usize, SymptomCode)>,
    forms: Vec<Form>,
    /// The time that jobs have spent on new packs, and on differences.
    pub searching: Duration,
    pub examining: Duration,
}

impl Differences {
    /// Takes the smallest differences of several kinds. While packs could run instead, they get at
    /// most half of the time.
    pub(super) fn take(&mut self, expects_more: bool) -> Option<Vec<Difference>> {
        if expects_more && self.examining > self.searching && self.waiting.len() < MAX_WAITING {
            return None;
        }
        self.waiting.sort_by_key(|one| one.bulk);
        let mut taken = Vec::<Difference>::new();
        for one in std::mem::take(&mut self.waiting) {
            let kind = (one.subject, one.found.code.clone());
            let fits = taken.len() < SHRUNK_TOGETHER
                && taken.iter().all(|other| other.subject == one.subject);
            if fits && !self.claimed.contains(&kind) {
                self.claimed.push(kind);
                taken.push(one);
            } else {
                self.waiting.push(one);
            }
        }
        (!taken.is_empty()).then_some(taken)
    }

    /// Features to leave out of one pack. A scenario is compared only up to its first change, so a
    /// common one would hide the rest.
    pub(super) fn steer(&self, dice: &mut Dice<'_>) -> Features {
        let avoid = |form: &Form| {
            let chance = if form.is_missing_feature() { 85 } else { 30 };
            dice.pick(form.needs.iter().copied()).filter(|_| dice.percent(chance))
        };
        self.forms.iter().filter_map(avoid).collect()
    }
}

impl<'a> Campaign<'a> {
    /// Runs a pack on each baseline that has not cached it. Both the violations and the differences
    /// are then compared with that one run. Returns the cache's entry for each subject.
    pub(super) fn run_baselines(
        &self,
        executor: &mut Executor<'a>,
        scenarios: &[Scenario],
        tuning: Tuning,
    ) -> Result<Vec<Option<PathBuf>>> {
        let run = |(at, subject): (usize, &'a Subject)| {
            let Some(baseline) = subject.compared_baseline() else { return Ok(None) };
            let pack = scenarios.iter().filter(|one| baseline.can_run(one) && subject.can_run(one));
            let pack = pack.collect_vec();
            let entry = self.baseline_cache.and_then(|cache| cache.path(at, &pack, tuning));
            if !entry.as_ref().is_some_and(|path| path.exists()) {
                executor.of(baseline).run_ahead(&pack, tuning)?;
            }
            Ok(entry)
        };
        self.subjects.iter().enumerate().map(run).collect()
    }

    /// Compares a checked pack with each baseline, and queues the differences.
    pub(super) fn compare_with_baselines(
        &self,
        executor: &mut Executor<'a>,
        scenarios: &[Scenario],
        outcomes: &[Outcomes],
        entries: Vec<Option<PathBuf>>,
        tuning: Tuning,
    ) -> Result<()> {
        for (at, (subject, entry)) in self.subjects.iter().zip(entries).enumerate() {
            let Some(baseline) = subject.compared_baseline() else { continue };
            let ran = scenarios.iter().zip(outcomes).filter(|(one, _)| baseline.can_run(one));
            let (pack, judged): (Vec<_>, Vec<_>) =
                ran.filter_map(|(scenario, own)| Some((scenario, own[at].as_ref()?))).unzip();
            let cached = entry.as_deref().and_then(baseline_cache::read);
            let is_cached = cached.is_some();
            let theirs =
                cached.map_or_else(|| executor.of(baseline).behaviours(&pack, tuning), Ok)?;
            executor.of(baseline).ran_ahead.clear();
            if let Some(path) = entry.filter(|_| !is_cached) {
                // A cache that cannot be written costs only time.
                let _ = baseline_cache::write(&path, &theirs);
            }
            let mut compared = Vec::new();
            for (scenario, own, theirs) in itertools::izip!(pack, judged, theirs) {
                let Contrast { differences, ends_alike } =
                    own.behaviour().against(&theirs, baseline.traits());
                compared.push((
                    scenario.features(),
                    ends_alike && own.trace.len() == scenario.steps.len(),
                ));
                // What an oracle objects to becomes a finding.
                let is_change = |found: &Violation| {
                    !own.violations().any(|broken| broken.step <= found.step)
                        || found.code.is(Symptom::NotImplemented)
                };
                let changes = differences.into_iter().filter(is_change);
                let changes =
                    changes.map(|found| difference(at, subject, scenario, found)).collect_vec();
                locked(&self.memory.differences).waiting.extend(changes);
            }
            self.listener.notify(Event::Compared { scenarios: &compared, is_cached })?;
        }
        self.count_repeated_changes()
    }

    fn count_repeated_changes(&self) -> Result<()> {
        let Differences { waiting, claimed, forms, .. } = &mut *locked(&self.memory.differences);
        let mut repeats = Vec::new();
        waiting.retain(|one| {
            let form = forms.iter().find(|form| form.explains(one));
            repeats.extend(form.map(|form| form.id.as_str()));
            form.is_none()
        });
        let unexamined = waiting.len() + claimed.len();
        self.listener.notify(Event::Differences { repeats: &repeats, unexamined })
    }

    pub(super) fn examine(&self, executor: &mut Executor<'a>, taken: &[Difference]) -> Result<()> {
        let investigator = &mut self.investigator(executor, SubjectPair::of(taken[0].subject));
        let mut shrinkers: Vec<_> = taken
            .iter()
            .map(|one| investigator.shrinker(&one.scenario, &one.found))
            .try_collect()?;
        shrink::in_packs(investigator, &mut shrinkers)?;
        for (one, shrinker) in taken.iter().zip(shrinkers) {
            if self.is_time_up() {
                break;
            }
            if shrinker.has_reproduced {
                let scenario = investigator.target().shrinking().polished(&shrinker.best);
                self.note_change(investigator, scenario, &one.found)?;
            }
            let is_it =
                |(subject, code): &(usize, _)| (*subject, code) == (one.subject, &one.found.code);
            locked(&self.memory.differences).claimed.retain(|kind| !is_it(kind));
            self.count_repeated_changes()?;
        }
        Ok(())
    }

    /// Reports a shrunk difference, unless it was only a race that both sides have.
    fn note_change(
        &self,
        investigator: &mut Investigator<'_, 'a>,
        scenario: Scenario,
        found: &Violation,
    ) -> Result<()> {
        let (Investigator { executor, pair, .. }, oracles) = (investigator, [oracle::of(found)?]);
        let (subject, trial) =
            (&self.subjects[pair.subject], Trial { scenario: &scenario, oracles: &oracles });
        let Some(baseline) = subject.baseline.as_deref() else { return Ok(()) };
        let mut last = None;
        for copies in [COPIES_FOR_RACE].into_iter().chain([1; RUNS_ALONE]) {
            for run in executor.judge_at(*pair, &vec![trial; copies], Tuning::Plain)? {
                last = run.find(found).cloned().map(|shown| (shown, run.trace.clone()));
                if last.is_none() && (copies == 1 || !run.was_given_up) {
                    return Ok(());
                }
            }
        }
        let Some((difference, trace)) = last else { return Ok(()) };
        let by_all = Trial { oracles: self.oracles, ..trial };
        let own = executor.judge_alone(*pair, by_all)?;
        let theirs = executor.of(baseline).judge_alone(SubjectPair::of(0), by_all)?;
        let fixes = fixed(&own, &theirs);
        self.backlog().waiting.extend(self.raws_in(pair.subject, &scenario, own));
        let print = Fingerprint::of(&difference, &scenario);
        let (id, needs) = (print.ids().next().unwrap_or_default(), print.features.clone());
        let mut form =
            Form { id, subject: pair.subject, code: print.symptom, needs: needs.clone() };
        let forms = &mut locked(&self.memory.differences).forms;
        if let Some(same) = forms.iter().find(|other| other.is_same_change(&form)) {
            form.id.clone_from(&same.id);
        }
        let (id, baseline_trace) = (form.id.clone(), theirs.trace);
        forms.push(form);
        let change = BehaviourChange {
            id,
            subject,
            scenario,
            difference,
            needs,
            trace,
            baseline_trace,
            fixes,
        };
        self.listener.notify(Event::Changed(&change))?;
        self.stop_if_failing_fast();
        Ok(())
    }
}

fn difference(at: usize, subject: &Subject, scenario: &Scenario, found: Violation) -> Difference {
    let strategy = subject.target.shrinking();
    let scenario = strategy.cut(scenario, found.step);
    let part = slice(strategy, &scenario, &found.resource);
    Difference { subject: at, features: part.features(), bulk: bulk(&part), scenario, found }
}

fn fixed(own: &Judged, baseline: &Judged) -> Vec<&'static str> {
    let is_obeyed = |name: &&str| {
        own.verdicts.iter().any(|(oracle, verdict)| {
            oracle == name && verdict.violations.is_empty() && !verdict.exemptions.contains(SHARED)
        })
    };
    let broken = baseline.violations().map(|found| found.oracle).unique();
    broken.filter(|name| own.unimplemented.is_none() && is_obeyed(name)).collect()
}
