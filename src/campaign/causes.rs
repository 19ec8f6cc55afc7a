//! On a real provider every run of a scenario costs real calls, and a symptom names its type and
//! attribute. So only the first violation of each cause is investigated, and the rest are counted.

use super::raw_finding::RawFinding;
use super::{Campaign, Event};
use crate::error::Result;
use crate::finding::{Finding, Standing, Status};
use crate::locked;
use crate::oracle::{Cause, Severity, Violation};

/// A violation that this run has traced to a finding.
pub(super) struct Traced {
    subject: usize,
    violation: Violation,
    standing: Standing,
    finding: Finding,
}

/// Whether `other` makes a violation not worth a run of its own.
fn covers(other: &Violation, own: &Violation) -> bool {
    own.code.at.is_some()
        && (other.repeats(own) || (own.cause == Some(Cause::NoNull) && own.has_cause_of(other)))
}

impl Campaign<'_> {
    pub(super) fn note_traced(&self, raw: &RawFinding, id: &str, finding: &Finding) -> Result<()> {
        if raw.violation.code.at.is_some() {
            let (standing, subject) = (self.standing(id, finding)?, raw.pair.subject);
            let traced = Traced {
                subject,
                violation: raw.violation.clone(),
                standing,
                finding: finding.clone(),
            };
            locked(&self.memory.traced).push(traced);
        }
        Ok(())
    }

    /// The new finding of this run that `finding` is another form of.
    pub(super) fn with_same_cause(&self, subject: usize, finding: &Finding) -> Option<String> {
        let traced = locked(&self.memory.traced);
        let is_head = |one: &&Traced| {
            (one.subject, one.standing.status) == (subject, Status::New)
                && finding.violation.cause.is_some()
                && finding.violation.has_cause_of(&one.violation)
        };
        traced.iter().find(is_head).map(|one| one.standing.id.clone())
    }

    /// Adds violations to the backlog, but for those whose cause is known or is being looked into.
    pub(super) fn enqueue(&self, raws: Vec<RawFinding>) -> Result<()> {
        for raw in raws {
            let traced = locked(&self.memory.traced);
            let is_it = |one: &&Traced| {
                one.subject == raw.pair.subject && covers(&one.violation, &raw.violation)
            };
            if let Some(Traced { standing, finding, .. }) = traced.iter().find(is_it) {
                self.listener.notify(Event::Seen { standing, finding, is_replay: false })?;
                continue;
            }
            drop(traced);
            let is_news = raw.violation.code.at.is_some()
                && raw.violation.severity == Severity::Major
                && self.suspects(&raw).is_empty();
            let (violation, scenario) = (raw.violation.clone(), raw.scenario.clone());
            let is_alike = |other: &RawFinding, own: &RawFinding| {
                other.pair == own.pair && covers(&other.violation, &own.violation)
            };
            if self.backlog().add_unless(raw, is_alike) && is_news {
                self.listener.notify(Event::Sighted(&scenario, &violation))?;
            }
        }
        Ok(())
    }
}
