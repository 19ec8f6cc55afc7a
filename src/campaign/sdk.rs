//! Tells the SDK's violations from the bridge's, before any is shrunk. One that OpenTofu or
//! Terraform shows on the same layer is the SDK's.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::executor::{Executor, Judged, SubjectPair, Trial};
use super::raw_finding::RawFinding;
use super::{Campaign, Event};
use crate::engine::{Layer, Tuning};
use crate::error::Result;
use crate::locked;
use crate::oracle::{self, SymptomCode, Violation};
use crate::scenario::Scenario;
use crate::target::Subject;

/// The symptoms that have been traced to the SDK, for each subject.
pub(super) type SdkSymptoms = BTreeSet<(usize, SymptomCode)>;

fn is_same(own: &Violation, other: &Violation) -> bool {
    own.is_alongside(other) && own.path.overlaps(&other.path) && own.is_akin_to(other)
}

impl<'a> Campaign<'a> {
    fn without_bridge(&self, subject: &Subject) -> Option<&'a Subject> {
        let own = subject.identity();
        let is_it =
            |other: &&Subject| !other.identity().is_pulumi() && other.identity().layer == own.layer;
        self.subjects
            .iter()
            .chain(self.controls)
            .find(is_it)
            .filter(|_| own.is_pulumi() && own.layer != Layer::Native)
    }

    /// `raws` without those that are the SDK's. If no subject is there to report those, the first
    /// of each symptom stays.
    pub(super) fn without_sdks(
        &self,
        executor: &mut Executor<'a>,
        raws: Vec<RawFinding>,
    ) -> Result<Vec<RawFinding>> {
        let mut kept = Vec::new();
        for (at, raws) in raws
            .into_iter()
            .into_group_map_by(|raw| raw.pair.subject)
            .into_iter()
            .sorted_by_key(|(at, _)| *at)
        {
            let subject = &self.subjects[at];
            let Some(control) = self.without_bridge(subject) else {
                kept.extend(raws);
                continue;
            };
            let is_reported = self.subjects.iter().any(|one| std::ptr::eq(one, control));
            let mut settled = 0;
            for (raw, judged) in raws.iter().zip(judged_on(executor.of(control), control, &raws)?) {
                let is_sdks = raw.pair.peer.is_none()
                    && judged.violations().any(|other| is_same(&raw.violation, other));
                let is_first =
                    || locked(&self.memory.sdk_symptoms).insert((at, raw.violation.code.clone()));
                if is_sdks && (is_reported || !is_first()) {
                    settled += 1;
                } else {
                    kept.push(raw.clone());
                }
            }
            self.listener.notify(Event::OfSdk(settled))?;
        }
        Ok(kept)
    }
}

/// Runs each violation's scenario on the control, without what only Pulumi has.
fn judged_on(
    executor: &mut Executor<'_>,
    control: &Subject,
    raws: &[RawFinding],
) -> Result<Vec<Judged>> {
    let portable = |raw: &RawFinding| {
        let lacked = control.lacked_features(&raw.scenario);
        let plainer = (!lacked.is_empty())
            .then(|| control.target.shrinking().without(&raw.scenario, &lacked));
        plainer.flatten().unwrap_or_else(|| raw.scenario.clone())
    };
    let scenarios: Vec<Scenario> = raws.iter().map(portable).collect();
    let oracles: Vec<_> =
        raws.iter().map(|raw| oracle::of(&raw.violation).map(|own| [own])).try_collect()?;
    let trials =
        scenarios.iter().zip(&oracles).map(|(scenario, oracles)| Trial { scenario, oracles });
    executor.judge_at(SubjectPair::of(0), &trials.collect_vec(), Tuning::Fast)
}
