//! Reports findings to the listener, and files them in the store.

use itertools::Itertools;

use super::executor::{Executor, Judged, SubjectPair, Trial};
use super::identify::{Identified, WitnessRun};
use super::investigate::Investigator;
use super::raw_finding::RawFinding;
use super::{Campaign, Event};
use crate::engine::{Identity, Tuning};
use crate::error::Result;
use crate::finding::{self, Finding, Rate, Standing, Status};
use crate::oracle;
use crate::scenario::Scenario;
use crate::{locked, process};

/// The most runs that a flaky finding gets on each other subject.
const MAX_RUNS_ELSEWHERE: u32 = 10;

impl<'a> Campaign<'a> {
    /// Reports a shrunk finding, and files it if it is new. Returns the id of the regression whose
    /// trigger it has.
    pub(super) fn record(
        &self,
        investigator: &mut Investigator<'_, 'a>,
        finding: Finding,
    ) -> Result<String> {
        // Two jobs may have shrunk one bug, and the second must see the first one's record.
        let filing = locked(&self.memory.filing);
        let head = match self.identify(investigator, &finding)? {
            Some(Identified::Repeat(suspect)) => {
                drop(filing);
                let sample = finding.scenario.clone();
                let witness = self.witness(investigator, &suspect.id)?.finding();
                let shown = witness.filter(|_| !self.shrinks_repeats).unwrap_or(finding);
                return self
                    .record_repeat(investigator, &suspect.id, shown, &sample)
                    .map(|()| suspect.id);
            }
            Some(Identified::VariantOf(heads)) => {
                for id in &heads[1..] {
                    self.store().group(id, &heads[0])?;
                    self.listener.notify(Event::Grouped { id, into: &heads[0] })?;
                }
                heads.into_iter().next()
            }
            None => self.with_same_cause(investigator.pair.subject, &finding),
        };
        let id = self.remember(investigator.pair, &finding, head.as_deref())?;
        drop(filing);
        match head {
            Some(head) => self.record_variant(investigator, &head, &id, &finding)?,
            None => self.write_up(investigator, &self.standing(&id, &finding)?, finding)?,
        }
        Ok(id)
    }

    /// Gives a new finding its id, and makes it a suspect for later violations.
    pub(super) fn remember(
        &self,
        pair: SubjectPair,
        finding: &Finding,
        same_as: Option<&str>,
    ) -> Result<String> {
        let id = self.store().remember(finding, same_as)?;
        self.note_witness(&id, pair, WitnessRun::of(Some(finding)));
        Ok(id)
    }

    pub(super) fn standing(&self, id: &str, finding: &Finding) -> Result<Standing> {
        Ok(self.store().get(id)?.standing(&finding.subject))
    }

    /// Reports that the bug `id` has occurred in `sample`. `shown` is how a report shows the bug.
    pub(super) fn record_repeat(
        &self,
        investigator: &mut Investigator<'_, 'a>,
        id: &str,
        mut shown: Finding,
        sample: &Scenario,
    ) -> Result<()> {
        let standing = self.standing(id, &shown)?;
        locked(&self.memory.repeats).count(&standing.id, &shown.fingerprint());
        let is_triaged = standing.status != Status::New;
        if is_triaged {
            self.listener.notify(Event::Waived(&standing.id, sample))?;
        }
        if !is_triaged
            || self.shrinks_repeats
            || self.subjects[investigator.pair.subject].baseline.is_some()
        {
            return self.write_up(investigator, &standing, shown);
        }
        if self.see(&standing, &shown, false)? {
            // If time is up, the grid only lacks the other subjects.
            shown.elsewhere =
                self.look_elsewhere(investigator.executor, &shown).unwrap_or_default();
            self.publish_stored(&standing, &shown)?;
        }
        Ok(())
    }

    fn record_variant(
        &self,
        investigator: &mut Investigator<'_, 'a>,
        head: &str,
        id: &str,
        variant: &Finding,
    ) -> Result<()> {
        let shown = self.witness(investigator, head)?.finding().unwrap_or_else(|| variant.clone());
        let standing = self.standing(head, variant)?;
        self.write_up(investigator, &standing, shown)?;
        self.publish_variant(&standing, id, variant)
    }

    fn publish_variant(&self, standing: &Standing, id: &str, variant: &Finding) -> Result<()> {
        let mut files = self.files_in_brief(id, variant)?;
        self.store().file(id, &mut files)?;
        self.listener.notify(Event::Variant {
            of: &standing.id,
            id,
            finding: variant,
            files: &files,
        })
    }

    /// Files a new finding with no further engine call.
    pub(super) fn record_unshrunk(&self, raw: &RawFinding, finding: Finding) -> Result<()> {
        let head = self.with_same_cause(raw.pair.subject, &finding);
        let id = self.store().remember(&finding, head.as_deref())?;
        self.note_traced(raw, &id, &finding)?;
        let standing = self.standing(&id, &finding)?;
        if head.is_some() {
            return self.publish_variant(&standing, &id, &finding);
        }
        self.see(&standing, &finding, false)?;
        self.publish(&standing, &finding, self.files_in_brief(&standing.id, &finding)?)
    }

    /// Reports an occurrence of a finding, and returns whether it is the first in this command.
    pub(super) fn see(
        &self,
        standing: &Standing,
        finding: &Finding,
        is_replay: bool,
    ) -> Result<bool> {
        let mut seen = locked(self.seen);
        self.listener.notify(Event::Seen { standing, finding, is_replay })?;
        Ok(seen.insert(standing.id.clone()))
    }

    /// Completes the report of a regression with the files that are stored for it.
    pub(super) fn publish_stored(&self, standing: &Standing, finding: &Finding) -> Result<()> {
        let files = self.store().export(&standing.id)?;
        self.announce(standing, finding, &files)
    }

    /// Reports an occurrence of a finding. The first is measured and written up.
    pub(super) fn write_up(
        &self,
        investigator: &mut Investigator<'_, 'a>,
        standing: &Standing,
        mut finding: Finding,
    ) -> Result<()> {
        let is_first = self.see(standing, &finding, false)?;
        self.store().note(&standing.id, &finding.subject)?;
        if !is_first {
            return Ok(());
        }
        let mut in_full = || {
            if finding.reproduces == Rate::SEEN_ONCE {
                finding.reproduces = investigator.rate(&finding.scenario, &finding.violation)?;
            }
            finding.elsewhere = self.look_elsewhere(investigator.executor, &finding)?;
            finding.elsewhere.extend(self.try_controls(&finding)?);
            self.files_in_full(investigator, &standing.id, &finding)
        };
        // The full write-up takes more engine calls. If they fail or are cut short, the finding
        // is still filed, with what is known so far.
        let (files, cut_short) = match in_full() {
            Ok(files) => (files, None),
            Err(error) => (self.files_in_brief(&standing.id, &finding)?, Some(error)),
        };
        self.publish(standing, &finding, files)?;
        cut_short.map_or(Ok(()), Err)
    }

    fn publish(
        &self,
        standing: &Standing,
        finding: &Finding,
        files: finding::folder::Contents,
    ) -> Result<()> {
        let announced = self.announce(standing, finding, &files);
        let mut store = self.store();
        store.note_rate(&standing.id, finding.reproduces);
        announced.and_then(|()| store.file(&standing.id, &mut files.clone()))
    }

    pub(super) fn announce(
        &self,
        standing: &Standing,
        finding: &Finding,
        files: &finding::folder::Contents,
    ) -> Result<()> {
        self.listener.notify(Event::WrittenUp { id: &standing.id, finding, files })?;
        self.stop_if_failing_fast();
        Ok(())
    }

    pub(super) fn stop_if_failing_fast(&self) {
        if self.fails_fast && self.listener.has_failure() {
            process::set_deadline(Some(std::time::Instant::now()));
        }
    }

    /// Whether a finding occurs on each of the run's other subjects that can tell.
    pub(super) fn look_elsewhere(
        &self,
        executor: &mut Executor<'_>,
        finding: &Finding,
    ) -> Result<Vec<(Identity, bool)>> {
        let trials = [Trial { scenario: &finding.scenario, oracles: oracle::all() }];
        let mut shows = vec![None; self.subjects.len()];
        // One pass proves nothing about a flaky finding.
        for _ in (0..finding.reproduces.attempts().min(MAX_RUNS_ELSEWHERE))
            .filter(|_| self.subjects.len() > 1)
        {
            let outcomes =
                executor.judge(&executor.all_subjects(), &trials, Tuning::Plain)?.concat();
            for (known, judged) in shows.iter_mut().zip(outcomes) {
                *known = (*known).max(judged.and_then(|judged| shows_on(finding, &judged, true)));
            }
        }
        // Two subjects that both have the bug agree with each other, so each meets the peer too.
        for (peer, subject) in finding.violation.peer.into_iter().cartesian_product(0..shows.len())
        {
            if subject != peer
                && shows[subject] == Some(false)
                && self.subjects[subject].identity() != &finding.subject
            {
                let both = executor.judge(&[subject, peer], &trials, Tuning::Plain)?.concat();
                shows[subject] =
                    Some(both.iter().flatten().any(|one| one.find(&finding.violation).is_some()));
            }
        }
        let all = self
            .subjects
            .iter()
            .zip(shows)
            .filter_map(|(subject, shows)| Some((subject.identity().clone(), shows?)));
        Ok(all.filter(|(other, _)| *other != finding.subject).collect())
    }

    fn try_controls(&self, finding: &Finding) -> Result<Vec<(Identity, bool)>> {
        let (trial, mut found) =
            (Trial { scenario: &finding.scenario, oracles: oracle::all() }, Vec::new());
        for (at, control) in self
            .controls
            .iter()
            .enumerate()
            .filter(|(_, control)| control.identity().is_control_for(&finding.subject))
        {
            if control.can_run(&finding.scenario) && !finding.violation.is_of_presentation() {
                let (mut executor, mut shows) = (Executor::new(self.controls), None);
                for _ in 0..finding.reproduces.attempts().min(MAX_RUNS_ELSEWHERE) {
                    let judged = executor.judge_alone(SubjectPair::of(at), trial)?;
                    shows = shows.max(shows_on(finding, &judged, false));
                }
                found.extend(shows.map(|shows| (control.identity().clone(), shows)));
            }
        }
        Ok(found)
    }
}

/// `None` if the scenario failed there in another way. A control is not `is_compared` with a peer,
/// so there a `model` violation counts in place of a disagreement.
fn shows_on(finding: &Finding, judged: &Judged, is_compared: bool) -> Option<bool> {
    let own = &finding.violation;
    let shows = match finding.peer.is_some() && is_compared {
        true => judged.find(own).is_some(),
        false => judged.violations().any(|found| {
            found.is_like(own)
                || (!found.is_pervasive && found.is_alongside(own))
                || (finding.peer.is_some() && found.oracle == oracle::MODEL)
        }),
    };
    (shows || judged.is_complete).then_some(shows)
}
