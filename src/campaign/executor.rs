//! Runs scenarios on subjects, and has the oracles judge the traces. An oracle may ask for a twin:
//! a second scenario, derived from the first, whose trace it compares with the original's.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use itertools::{Itertools, izip};

use super::pack;
use crate::cloud::Operation;
use crate::engine::{Tuning, Workspace};
use crate::error::Result;
use crate::oracle::{self, Case, Comparison, Oracle, Verdict, Violation};
use crate::scenario::Scenario;
use crate::target::Subject;
use crate::trace::{Failure, FailureKind};
use crate::trace::{IDLE, Traits};
use crate::trace::{MayChange, Trace};
use std::sync::atomic::Ordering;

/// How many copies of a scenario share a pack, to give a race its chance.
pub(super) const COPIES_FOR_RACE: usize = 8;

/// Runs trials for one job (a worker thread), keeping a workspace open for each subject.
pub(crate) struct Executor<'a> {
    pub subjects: &'a [Subject],
    workspaces: BTreeMap<usize, Box<dyn Workspace>>,
    /// For subjects that are only compared with, such as a baseline, by address.
    others: BTreeMap<*const Subject, Executor<'a>>,
    /// Runs of the first subject that stand in for new ones, so that a baseline runs a pack once.
    pub(super) ran_ahead: HashMap<Scenario, Trace>,
    /// Whether engines get their whole time limit, even if they stand idle.
    pub(super) is_patient: bool,
    /// The folder for its subjects' coverage counters, in place of the run's.
    counters: Option<&'a Path>,
}

/// A scenario, and the oracles that are to judge it.
#[derive(Clone, Copy)]
pub(crate) struct Trial<'a> {
    pub scenario: &'a Scenario,
    pub oracles: &'a [&'a dyn Oracle],
}

/// The result of a trial on one subject.
#[derive(Debug, Clone, Default)]
pub(crate) struct Judged {
    pub trace: Trace,
    /// Whether the scenario was abandoned partway because of failures elsewhere in its pack.
    pub was_given_up: bool,
    /// Whether every step ran, with no failure but those that the scenario asks for.
    pub is_complete: bool,
    /// The error that ended the trace, if the subject says by it that it lacks a feature.
    pub unimplemented: Option<Failure>,
    pub verdicts: Vec<(&'static str, Verdict)>,
}

/// The result of a trial on each of the executor's subjects; `None` where it did not run.
pub(crate) type Outcomes = Vec<Option<Judged>>;

/// The latest run of a trial.
pub(crate) struct Attempt {
    pub outcomes: Outcomes,
    /// How many times the trial has run alone, including this run. 0 if this run was in a pack.
    pub runs_alone: u32,
}

/// The sort key of violations. Grave ones come first, so that no finding is named after a lighter
/// harm. Then earlier steps do, since a later violation may be a mere consequence, and within a
/// step, the most specific oracle.
fn rank(violation: &Violation) -> impl Ord + use<> {
    let Violation { severity, is_pervasive, is_grave, step, is_consequence, oracle, .. } =
        *violation;
    let vagueness = (is_consequence, violation.is_difference_from_twin());
    (severity, is_pervasive, !is_grave, step, vagueness, oracle::specificity(oracle))
}

impl Judged {
    pub(crate) fn violations(&self) -> impl Iterator<Item = &Violation> {
        self.verdicts.iter().flat_map(|(_, verdict)| &verdict.violations)
    }

    pub(crate) fn fails(&self) -> bool {
        self.violations().next().is_some()
    }

    pub(crate) fn ranked(&self) -> Vec<&Violation> {
        self.violations().sorted_by_key(|violation| rank(violation)).collect()
    }

    /// The top-ranked violation; in a tie, one with the same oracle and symptom as `favourite`.
    pub(crate) fn foremost<'a>(&'a self, favourite: &'a Violation) -> &'a Violation {
        let key = |violation: &&Violation| (rank(violation), !violation.is_like(favourite));
        let is_same_sort =
            |one: &&Violation| one.is_of_presentation() == favourite.is_of_presentation();
        // A pervasive violation is the cause of no other, not even of a minor one.
        let may_be_cause = |one: &&Violation| favourite.is_pervasive || !one.is_pervasive;
        self.violations()
            .filter(is_same_sort)
            .filter(may_be_cause)
            .min_by_key(key)
            .unwrap_or(favourite)
    }

    pub(crate) fn find(&self, target: &Violation) -> Option<&Violation> {
        self.violations().find(|violation| violation.repeats(target))
    }

    pub(super) fn retain(&mut self, is_kept: impl Fn(&Violation) -> bool) {
        self.verdicts.iter_mut().for_each(|(_, verdict)| verdict.violations.retain(&is_kept));
    }

    /// A run, as `no-crash` alone judges it.
    pub(super) fn for_crashes(scenario: &Scenario, trace: Trace, traits: &Traits) -> Self {
        let verdicts = vec![(oracle::CRASH, oracle::crashes(&Case::new(scenario, &trace, traits)))];
        Self { trace, verdicts, ..Self::default() }
    }

    /// Whether an engine call was ended early because the engine stood idle.
    pub(crate) fn has_suspected_hang(&self) -> bool {
        self.trace
            .last()
            .and_then(|record| record.said.failure.as_ref())
            .is_some_and(|failure| failure.summary == IDLE)
    }
}

impl<'a> Executor<'a> {
    pub(crate) fn new(subjects: &'a [Subject]) -> Self {
        Self {
            subjects,
            workspaces: BTreeMap::new(),
            others: BTreeMap::new(),
            ran_ahead: HashMap::new(),
            is_patient: false,
            counters: None,
        }
    }

    pub(super) fn counting(subjects: &'a [Subject], counters: &'a Path) -> Self {
        Self { counters: Some(counters), ..Self::new(subjects) }
    }

    /// This job's executor for a subject that is only compared with.
    pub(super) fn of(&mut self, subject: &'a Subject) -> &mut Self {
        self.others.entry(subject).or_insert_with(|| Self::new(std::slice::from_ref(subject)))
    }

    /// Whether each scenario has a violation like the given one, on the first subject. `None` where
    /// it cannot be run to the end.
    pub(super) fn shows(&mut self, cases: &[(&Scenario, &Violation)]) -> Result<Vec<Option<bool>>> {
        let oracles: Vec<[&dyn Oracle; 1]> = cases
            .iter()
            .map(|(_, wanted)| oracle::named(wanted.oracle).map(|own| [own]))
            .try_collect()?;
        let trials = cases
            .iter()
            .zip(&oracles)
            .map(|((scenario, _), oracles)| Trial { scenario, oracles })
            .collect_vec();
        let judged = self.judge_at(SubjectPair::of(0), &trials, Tuning::Plain)?;
        let shows = |(judged, (_, wanted)): (Judged, &(_, &Violation))| {
            let shows = judged.violations().any(|found| found.is_akin_to(wanted));
            (shows || judged.is_complete).then_some(shows)
        };
        Ok(judged.into_iter().zip(cases).map(shows).collect())
    }

    /// As `shows`, for a violation that may need several runs.
    pub(super) fn ever_shows(&mut self, case: (&Scenario, &Violation)) -> Result<Option<bool>> {
        Ok(self.shows(&[case; COPIES_FOR_RACE])?.into_iter().max().flatten())
    }

    /// Whether the first subject goes wrong in another way by that step, or ends that step by a fault
    /// before it could have the error. The violation's absence there then says nothing.
    pub(super) fn may_mask(&mut self, (scenario, wanted): (&Scenario, &Violation)) -> Result<bool> {
        let judged =
            self.judge_alone(SubjectPair::of(0), Trial { scenario, oracles: oracle::all() })?;
        let is_cut_short = wanted.oracle == oracle::CRASH
            && judged.trace.get(wanted.step).is_some_and(|record| {
                record.said.failure.is_some()
                    && record.calls.iter().all(|call| call.operation == Operation::Read)
            });
        Ok(is_cut_short
            || judged.violations().any(|found| found.step <= wanted.step && !found.is_pervasive))
    }

    /// Runs a trial alone, with the whole time limit, to test a suspected hang. A subject that then
    /// finishes is not suspected again.
    pub(super) fn patiently(&mut self, among: &[usize], trial: Trial<'_>) -> Result<Outcomes> {
        self.is_patient = true;
        let outcomes = self.judge(among, &[trial], Tuning::Plain);
        self.is_patient = false;
        let outcomes = outcomes?.concat();
        for (subject, judged) in self
            .subjects
            .iter()
            .zip(&outcomes)
            .filter_map(|(subject, own)| Some((subject, own.as_ref()?)))
        {
            let hangs = judged
                .trace
                .iter()
                .filter_map(|record| record.said.failure.as_ref())
                .any(|failure| failure.kind == FailureKind::Hang);
            subject.may_idle.fetch_or(!hangs, Ordering::Relaxed);
        }
        Ok(outcomes)
    }

    /// The outcomes of a trial, or if an engine stood idle in it, those of a patient run.
    pub(super) fn confirming_hangs(
        &mut self,
        among: &[usize],
        trial: Trial<'_>,
        outcomes: Outcomes,
    ) -> Result<Outcomes> {
        match outcomes.iter().flatten().any(Judged::has_suspected_hang) {
            true => self.patiently(among, trial),
            false => Ok(outcomes),
        }
    }

    /// Runs the scenarios on the first subject now, for whatever asks for them until `ran_ahead` is
    /// cleared.
    pub(super) fn run_ahead(&mut self, scenarios: &[&Scenario], tuning: Tuning) -> Result<()> {
        let traces = self.run_afresh(0, scenarios, tuning)?;
        self.ran_ahead = scenarios.iter().copied().cloned().zip(traces).collect();
        Ok(())
    }

    fn run(&mut self, subject: usize, all: &[&Scenario], tuning: Tuning) -> Result<Vec<Trace>> {
        let rest = all.iter().copied().filter(|one| !self.ran_ahead.contains_key(one));
        let mut fresh = self.run_afresh(subject, &rest.collect_vec(), tuning)?.into_iter();
        let trace = |one: &&Scenario| self.ran_ahead.get(one).cloned().or_else(|| fresh.next());
        Ok(all.iter().filter_map(trace).collect())
    }

    fn run_afresh(
        &mut self,
        subject: usize,
        scenarios: &[&Scenario],
        tuning: Tuning,
    ) -> Result<Vec<Trace>> {
        let workspace = match self.workspaces.entry(subject) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(place) => {
                let engine = &self.subjects[subject].engine;
                place.insert(
                    self.counters.map_or_else(|| engine.open(), |own| engine.open_counting(own))?,
                )
            }
        };
        let (own, mut traces) = (&self.subjects[subject], Vec::new());
        let traits = own.traits();
        let mut rest = scenarios;
        while !rest.is_empty() {
            let objects =
                |part: &[&Scenario]| part.iter().map(|one| one.most_objects()).sum::<usize>();
            let fitting = |room| {
                (1..=rest.len()).take_while(|count| objects(&rest[..*count]) <= room).count()
            };
            let part;
            (part, rest) = rest.split_at(traits.max_objects.map_or(rest.len(), fitting).max(1));
            workspace.reserve(objects(part))?;
            traces.extend(pack::run(
                workspace.as_mut(),
                &*own.target,
                traits,
                part,
                tuning,
                self.is_patient || own.may_idle.load(Ordering::Relaxed),
            )?);
            scenarios
                .iter()
                .zip(&traces)
                .for_each(|(scenario, trace)| own.note_panic(scenario, trace));
            workspace.tidy()?;
        }
        Ok(traces)
    }

    pub(crate) fn all_subjects(&self) -> Vec<usize> {
        (0..self.subjects.len()).collect()
    }

    /// Runs the trials in one pack on each subject of `among`.
    pub(crate) fn judge(
        &mut self,
        among: &[usize],
        trials: &[Trial<'_>],
        tuning: Tuning,
    ) -> Result<Vec<Outcomes>> {
        let mut all = vec![vec![None; self.subjects.len()]; trials.len()];
        for &subject in among {
            for (outcomes, judged) in all.iter_mut().zip(self.judge_on(subject, trials, tuning)?) {
                outcomes[subject] = judged;
            }
        }
        for (trial, outcomes) in trials.iter().zip(&mut all).filter(|_| among.len() > 1) {
            let ran = outcomes
                .iter_mut()
                .enumerate()
                .filter_map(|(subject, own)| Some((subject, own.as_mut()?)));
            self.compare(*trial, ran);
        }
        Ok(all)
    }

    /// Runs the trials in one pack, which is cheap. The other scenarios of a pack can cause or mask
    /// a violation, and so can timing, so each trial is then rerun alone until `is_final` accepts
    /// the attempt. `finish` receives that last attempt. Both callbacks get the trial's index.
    pub(crate) fn packed_then_alone(
        &mut self,
        among: &[usize],
        trials: &[Trial<'_>],
        is_final: impl Fn(usize, &Attempt) -> bool,
        mut finish: impl FnMut(&mut Self, usize, Attempt) -> Result<()>,
    ) -> Result<()> {
        let is_packed = trials.len() > 1;
        let first =
            self.judge(among, trials, if is_packed { Tuning::Fast } else { Tuning::Plain })?;
        for (at, outcomes) in first.into_iter().enumerate() {
            let mut attempt = Attempt { outcomes, runs_alone: u32::from(!is_packed) };
            while !is_final(at, &attempt) {
                attempt.outcomes = self.judge(among, &trials[at..=at], Tuning::Plain)?.concat();
                attempt.runs_alone += 1;
            }
            finish(self, at, attempt)?;
        }
        Ok(())
    }

    /// Runs the trial alone up to `attempts` times, until a violation satisfies `is_wanted`, and
    /// returns the last run. `None` if the subject cannot run the scenario.
    pub(crate) fn until_shown(
        &mut self,
        pair: SubjectPair,
        trial: Trial<'_>,
        attempts: u32,
        is_wanted: impl Fn(&Violation) -> bool,
    ) -> Result<Option<Judged>> {
        let is_final = |_, attempt: &Attempt| {
            let own = attempt.outcomes[pair.subject].as_ref();
            attempt.runs_alone >= attempts || own.is_none_or(|own| own.violations().any(&is_wanted))
        };
        let mut last = None;
        self.packed_then_alone(&pair.members(), &[trial], is_final, |_, _, mut attempt| {
            last = attempt.outcomes[pair.subject].take();
            Ok(())
        })?;
        Ok(last)
    }

    /// Compares each subject with the most similar earlier subject, so that a disagreement can be
    /// attributed to as few settings as possible.
    fn compare<'j>(&self, trial: Trial<'_>, ran: impl Iterator<Item = (usize, &'j mut Judged)>) {
        let part = |(at, Judged { trace, verdicts, .. }): (usize, &'j mut Judged)| {
            ((at, Case::new(trial.scenario, trace, self.subjects[at].traits())), (at, verdicts))
        };
        let (cases, mut verdicts): (BTreeMap<_, _>, BTreeMap<_, _>) = ran.map(part).unzip();
        let pairs = cases.keys().filter_map(|&later| {
            let (own, earlier) = (&self.subjects[later], cases.range(..later).map(|(at, _)| *at));
            let comparable =
                earlier.filter(|at| own.may_change(&self.subjects[*at]) != MayChange::Anything);
            comparable
                .min_by_key(|at| own.distance(&self.subjects[*at]))
                .map(|earlier| (later, earlier))
        });
        for (own, peer) in pairs.flat_map(|(later, earlier)| [(later, earlier), (earlier, later)]) {
            let (ours, theirs) = (&self.subjects[own], &self.subjects[peer]);
            let comparison = Comparison {
                own: &cases[&own],
                peer: &cases[&peer],
                is_later: own > peer,
                is_same_layer: ours.identity().layer == theirs.identity().layer,
                may_change: ours.may_change(theirs),
            };
            // Where one side's diff is itself wrong, that says more than that the two differ.
            let of_either = [own, peer].into_iter().flat_map(|at| verdicts[&at].iter());
            let wrong = of_either
                .flat_map(|(_, verdict)| &verdict.violations)
                .filter(|one| one.oracle == oracle::DIFF);
            let wrong = wrong.cloned().collect_vec();
            let verdicts = verdicts.get_mut(&own).into_iter().flat_map(|all| all.iter_mut());
            for (oracle, (_, verdict)) in trial.oracles.iter().zip(verdicts) {
                let mut found = oracle::verdict(*oracle, comparison.own, |found| {
                    oracle.compare(&comparison, found)
                });
                found.violations.retain(|one| {
                    !(one.is_of_presentation() && wrong.iter().any(|it| it.is_alongside(one)))
                });
                found.violations.iter_mut().for_each(|one| one.peer = Some(peer));
                verdict.absorb(found);
            }
        }
    }

    fn judge_on(
        &mut self,
        subject: usize,
        trials: &[Trial<'_>],
        tuning: Tuning,
    ) -> Result<Vec<Option<Judged>>> {
        let (under_test, traits) = (&self.subjects[subject], self.subjects[subject].traits());
        let able = trials
            .iter()
            .enumerate()
            .filter(|(_, trial)| under_test.can_run(trial.scenario))
            .collect_vec();
        let mut traces =
            self.run(subject, &able.iter().map(|(_, trial)| trial.scenario).collect_vec(), tuning)?;
        let cut = |trace: &mut Trace| under_test.unimplemented.cut(trace);
        let lacks = traces.iter_mut().map(cut).collect_vec();
        // A case takes far more memory than its trace, so only one exists at a time.
        let twins_of = |((_, trial), trace): (&(usize, &Trial<'_>), _)| {
            let case = &Case::new(trial.scenario, trace, traits);
            trial
                .oracles
                .iter()
                .map(|oracle| oracle::judges(*oracle, traits).then(|| oracle.twin(case)).flatten())
                .map(|twin| twin.filter(|twin| under_test.can_run(twin) && twin.check().is_ok()))
                .collect_vec()
        };
        let twins = able.iter().zip(&traces).map(twins_of).collect_vec();
        // Candidates of one shrink round often have the same twin.
        let distinct = twins.iter().flatten().flatten().unique().collect_vec();
        let mut twin_traces = self.run(subject, &distinct, tuning)?;
        twin_traces.iter_mut().for_each(|trace| drop(cut(trace)));
        let mut judged = vec![None; trials.len()];
        for ((position, trial), trace, twins, unimplemented) in izip!(&able, traces, &twins, lacks)
        {
            let case = &Case::new(trial.scenario, &trace, traits);
            let verdict = |(oracle, twin): (&&dyn Oracle, &Option<Scenario>)| {
                let twin =
                    distinct.iter().zip(&twin_traces).find(|(ran, _)| Some(**ran) == twin.as_ref());
                let twin = twin.map(|(twin, trace)| Case::new(twin, trace, traits));
                (
                    oracle.about().name,
                    oracle::verdict(*oracle, case, |found| {
                        oracle.check(case, twin.as_ref(), found)
                    }),
                )
            };
            let verdicts = trial.oracles.iter().zip(twins).map(verdict).collect();
            let is_cut_short = trace.len() < trial.scenario.steps.len();
            let may_go_on = unimplemented.is_none();
            judged[*position] = Some(Judged {
                is_complete: !is_cut_short
                    && may_go_on
                    && oracle::crashes(case).violations.is_empty(),
                was_given_up: is_cut_short && may_go_on && !pack::has_crashed(&trace),
                unimplemented,
                verdicts,
                trace,
            });
        }
        if let Some(baseline) = under_test.baseline.as_deref() {
            self.subtract_baseline(baseline, trials, tuning, &mut judged)?;
            self.compare_with_baseline(baseline, trials, tuning, &mut judged)?;
        }
        Ok(judged)
    }

    /// Judges the trials on `pair.subject`. If the pair has a peer, the peer runs them too, for
    /// comparison.
    pub(crate) fn judge_at(
        &mut self,
        pair: SubjectPair,
        trials: &[Trial<'_>],
        tuning: Tuning,
    ) -> Result<Vec<Judged>> {
        let all = self.judge(&pair.members(), trials, tuning)?.into_iter();
        Ok(all.map(|mut outcomes| outcomes[pair.subject].take().unwrap_or_default()).collect())
    }

    /// One scenario by itself, as a user would run it.
    pub(crate) fn judge_alone(&mut self, pair: SubjectPair, trial: Trial<'_>) -> Result<Judged> {
        Ok(self.judge_at(pair, &[trial], Tuning::Plain)?.pop().unwrap_or_default())
    }
}

/// The subject that a violation occurs on and, for a disagreement, the peer that it is compared
/// with. Both are indexes into the list of subjects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SubjectPair {
    pub subject: usize,
    pub peer: Option<usize>,
}

impl SubjectPair {
    pub(crate) fn of(subject: usize) -> Self {
        Self { subject, peer: None }
    }

    /// The last of `subjects`, compared with the one before it, if there is one.
    pub(crate) fn last_of(subjects: &[Subject]) -> Self {
        Self { subject: subjects.len().saturating_sub(1), peer: subjects.len().checked_sub(2) }
    }

    pub(crate) fn members(self) -> Vec<usize> {
        self.peer.into_iter().chain([self.subject]).sorted().collect()
    }
}
