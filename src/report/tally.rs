//! Adds a campaign's events up to a report.

use std::collections::BTreeMap;

use super::changes::{Change, Comparison};
use super::coverage::Coverage;
use super::flags::FlagVerdicts;
use super::folder_of;
use super::json::Variant;
use super::json::{Digest, Entry, Report, SubjectCounts};
use super::parity::{EarlierParity, Parity};
use super::usage::Usage;
use crate::campaign::schedule::Shard;
use crate::campaign::{BehaviourChange, Judged, Outcomes};
use crate::engine::Identity;
use crate::finding::{Finding, Harm, Standing, Status, attribution, story};
use crate::oracle::{self, Oracle, Severity};
use crate::scenario::Features;
use crate::target::Subject;

/// What a run was asked to do, and what fails it.
#[derive(Debug, Clone, Default)]
pub(crate) struct RunSettings {
    pub seed: u64,
    pub shard: Option<Shard>,
    pub budget: String,
    pub fail_on_minor: bool,
    pub fail_on_change: bool,
    pub earlier_parity: Option<EarlierParity>,
    /// Whether it is a search, and not a replay.
    pub is_search: bool,
    pub is_verbose: bool,
}

pub(super) struct Tally {
    pub report: Report,
    fail_on_minor: bool,
    /// Every finding that has been seen, and whether its folder is written yet.
    findings: BTreeMap<String, (Entry, bool)>,
    /// Findings, each with the one that it has turned out to be another form of.
    pub groups: Vec<(String, String)>,
    coverage: Coverage,
}

impl Tally {
    pub(super) fn new(terms: RunSettings, subjects: &[&Subject], oracles: &[&dyn Oracle]) -> Self {
        let named = |subject: &&Subject| SubjectCounts {
            subject: subject.identity().to_string(),
            ..SubjectCounts::default()
        };
        let RunSettings {
            seed, shard, budget, fail_on_minor, fail_on_change, earlier_parity, ..
        } = terms;
        let compared = subjects.iter().filter(|subject| subject.compared_baseline().is_some());
        let features: Features =
            compared.flat_map(|subject| subject.traits().features.clone()).collect();
        let report = Report {
            comparison: (!features.is_empty()).then(|| Comparison {
                fail_on_change,
                parity: Parity::new(&features, earlier_parity),
                ..Comparison::default()
            }),
            flags: FlagVerdicts::new(subjects),
            seed,
            shard,
            budget,
            baseline: subjects
                .iter()
                .find_map(|subject| subject.baseline.as_ref())
                .map(|baseline| baseline.identity().to_string()),
            subjects: itertools::Itertools::unique_by(subjects.iter().map(named), |counts| {
                counts.subject.clone()
            })
            .collect(),
            oracles: oracles
                .iter()
                .map(|oracle| (oracle.about().name.to_owned(), Default::default()))
                .collect(),
            ..Report::begin()
        };
        Self {
            report,
            fail_on_minor,
            findings: BTreeMap::new(),
            groups: Vec::new(),
            coverage: Coverage::of(subjects),
        }
    }

    /// The report as it stands after `seconds`.
    pub(super) fn current(&mut self, seconds: f64) -> &Report {
        let written = self.findings.values().filter(|(_, is_written)| *is_written);
        let judged = |(entry, _): &(Entry, bool)| Entry {
            fails_run: self.fails_run(entry),
            ..entry.clone()
        };
        self.report.findings = written.map(judged).collect();
        self.groups.iter().for_each(|(id, head)| self.report.group(id, head));
        self.report.sort_findings();
        self.report.comparison.iter_mut().for_each(Comparison::grade_parity);
        self.coverage.write_into(&mut self.report);
        (self.report.usage, self.report.seconds) = (Usage::so_far(), seconds);
        &self.report
    }

    fn fails_run(&self, entry: &Entry) -> bool {
        // With a baseline, every finding is one that the baseline lacks, so known bugs fail the run
        // too.
        let failing = if self.report.baseline.is_some() { Status::Known } else { Status::New };
        entry.status <= failing && (self.fail_on_minor || entry.severity == Severity::Major)
    }

    /// Counts a checked pack. `surveys` and `outcomes` each have an entry for each scenario.
    pub(super) fn count(
        &mut self,
        subjects: &[Subject],
        surveys: &[(Features, Digest)],
        outcomes: &[Outcomes],
    ) {
        let report = &mut self.report;
        for ((features, digest), own) in surveys.iter().zip(outcomes) {
            let traces = || own.iter().flatten().map(|judged| &judged.trace);
            let Some(steps) = traces().map(Vec::len).max() else { continue };
            report.scenarios += 1;
            report.steps += steps as u64;
            let differs = |in_presentation| {
                let mut all = own.iter().flatten().flat_map(Judged::violations);
                all.any(|one| one.peer.is_some() && one.is_of_presentation() == in_presentation)
            };
            report.disagreements.decision += u64::from(differs(false));
            report.disagreements.presentation += u64::from(differs(true));
            report.digest = report.digest.with(*digest);
            self.coverage.note(features, traces());
        }
        for (at, subject) in subjects.iter().enumerate() {
            let name = subject.identity().to_string();
            let ran = || outcomes.iter().flat_map(|own| &own[at]);
            let checked = ran().filter(|own| own.unimplemented.is_none()).count();
            for counts in report.subjects.iter_mut().filter(|counts| counts.subject == name) {
                counts.scenarios += checked as u64;
                counts.skipped += (outcomes.len() - checked) as u64;
                let lacked = surveys
                    .iter()
                    .flat_map(|(features, _)| features.difference(&subject.traits().features));
                counts.lacks.extend(lacked.map(ToString::to_string));
                for (name, _) in
                    ran().flat_map(|own| &own.verdicts).filter(|(_, it)| !it.violations.is_empty())
                {
                    *counts.violated.entry((*name).to_owned()).or_default() += 1;
                }
                let errors = ran().flat_map(|own| &own.unimplemented);
                counts.lacks.extend(errors.map(|error| format!("{:?}", oracle::gist(error))));
            }
        }
        for (name, verdict) in
            outcomes.iter().flatten().flatten().flat_map(|judged| &judged.verdicts)
        {
            let counts = report.oracles.entry((*name).to_owned()).or_default();
            counts.checked += u64::from(verdict.applied);
            counts.violated += u64::from(!verdict.violations.is_empty());
            verdict.reasons().iter().for_each(|reason| {
                *counts.exemptions.entry((*reason).to_owned()).or_default() += 1
            });
        }
    }

    pub(super) fn count_compared(&mut self, scenarios: &[(Features, bool)], is_cached: bool) {
        let own = self.report.comparison.get_or_insert_default();
        for (features, is_same) in scenarios {
            own.scenarios += 1;
            own.same += u64::from(*is_same);
            own.cached += u64::from(is_cached);
            own.parity.count(features, *is_same);
        }
    }

    pub(super) fn count_differences(&mut self, repeats: &[&str], unexamined: usize) {
        let Some(own) = &mut self.report.comparison else { return };
        own.unexamined = unexamined as u64;
        for change in &mut own.changes {
            change.seen += repeats.iter().filter(|id| **id == change.id).count() as u64;
        }
    }

    /// Returns its entry, if it is the first with its id.
    pub(super) fn add_change(&mut self, change: &BehaviourChange<'_>) -> Option<Change> {
        let (own, entry) = (self.report.comparison.get_or_insert_default(), Change::of(change));
        own.add(entry.clone()).then_some(entry)
    }

    pub(super) fn add_variant(&mut self, of: &str, id: &str, finding: &Finding) {
        let variant = Variant { id: id.to_owned(), summary: finding.summary() };
        self.findings
            .get_mut(of)
            .into_iter()
            .for_each(|(entry, _)| entry.variants.push(variant.clone()));
    }

    pub(super) fn has_failure(&self) -> bool {
        self.findings.values().any(|(entry, is_written)| *is_written && self.fails_run(entry))
            || self.report.comparison.as_ref().is_some_and(Comparison::fails)
    }

    pub(super) fn see(&mut self, standing: &Standing, finding: &Finding, replayed: bool) {
        let subject = finding.subject.to_string();
        if let Some(own) = &mut self.report.comparison {
            own.parity.note_finding(&finding.fingerprint().features);
        }
        if let Some((entry, _)) = self.findings.get_mut(&standing.id) {
            entry.repeats += u64::from(!replayed);
            entry.status = entry.status.min(standing.status);
            entry.returned |= standing.has_returned;
            entry.grid.insert(subject.clone(), true);
            entry.shows_on.insert(subject, standing.status);
            return;
        }
        let violation = &finding.violation;
        let sentences = finding.sentences(&str::to_owned, &violation.path.to_string());
        let entry = Entry {
            id: standing.id.clone(),
            oracle: violation.oracle.to_owned(),
            also_violates: finding.also_violates(),
            severity: violation.severity,
            is_grave: violation.is_grave,
            harm: standing.harm.or(Some(Harm::of(violation))),
            shows_on: [(subject.clone(), standing.status)].into(),
            subject,
            flags: finding.flags(),
            status: standing.status,
            returned: standing.has_returned,
            replayed,
            summary: standing.summary.clone(),
            link: standing.link.clone(),
            dir: folder_of(&standing.id),
            schemas: story::types(&finding.scenario),
            timeline: story::timeline(&finding.scenario, &finding.trace),
            step: violation.step + 1,
            place: violation.place(),
            expected: violation.expected.clone(),
            actual: violation.actual.clone(),
            in_words: Some([sentences.expected, sentences.actual]),
            ..Entry::default()
        };
        self.findings.insert(standing.id.clone(), (entry, false));
    }

    /// Completes the entry of a finding whose folder has been written, and returns it.
    pub(super) fn publish(&mut self, id: &str, finding: &Finding, seconds: f64) -> Option<Entry> {
        let (entry, is_written) = self.findings.get_mut(id)?;
        (entry.found_after_s, entry.reproduces, *is_written) = (seconds, finding.reproduces, true);
        let cells = [(finding.subject.clone(), true)].into_iter().chain(finding.elsewhere.clone());
        entry.grid.extend(cells.clone().map(|(cell, shows)| (cell.to_string(), shows)));
        let is_tested = |(cell, _): &(Identity, bool)| {
            self.report.subjects.iter().any(|counts| counts.subject == cell.to_string())
        };
        entry.setting = attribution::smallest_setting(&cells.filter(is_tested).collect::<Vec<_>>());
        (entry.culprit, entry.attribution) =
            (attribution::culprit(finding).map(str::to_owned), attribution::lines(finding));
        let entry = entry.clone();
        Some(Entry { fails_run: self.fails_run(&entry), ..entry })
    }
}
