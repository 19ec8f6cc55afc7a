//! The regressions that a violation may be a repeat of, going by their fingerprints.

use std::cmp::Reverse;

use super::fingerprint::{Fingerprint, Trigger};
use super::{Status, Store};
use crate::engine::Identity;
use crate::oracle::Violation;

/// One fingerprint of one regression.
#[derive(Debug, Clone)]
pub(crate) struct Suspect {
    /// The regression whose scenario is the witness. It may have been merged into another.
    pub id: String,
    pub trigger: Trigger,
    /// What is on record for the subject.
    pub status: Option<Status>,
}

impl Suspect {
    pub(crate) fn is_on_record_as_failing(&self) -> bool {
        self.status.is_some_and(|status| status != Status::Fixed)
    }
}

impl Store {
    /// The likeliest first. `has_caused` says whether a regression has been seen to cause this
    /// symptom, although no fingerprint has it.
    pub(crate) fn suspects(
        &self,
        violation: &Violation,
        subject: &Identity,
        has_caused: impl Fn(&str) -> bool,
    ) -> Vec<Suspect> {
        let mut found = Vec::new();
        for record in self.with_duplicates() {
            let has_caused = has_caused(&record.id);
            for own in
                record.fingerprints.iter().filter(|own| has_caused || own.resembles(violation))
            {
                let head = self.follow(record);
                // The title of a bug that was triaged under a flag or a layer would mislead without them.
                let may_spread = !head.needs_more_than(subject)
                    || head.status_for(subject).is_some()
                    || head.sightings.iter().any(|seen| seen.status == Status::New);
                let is_exact = own.is_shown_by(violation);
                // Other forms of a new finding are kept as its variants.
                let is_triaged = own.or_more
                    || head
                        .status_for(subject)
                        .is_some_and(|status| [Status::Known, Status::ByDesign].contains(&status));
                let trigger = Trigger {
                    known_with: record
                        .fingerprints
                        .iter()
                        .flat_map(|one| one.features.clone())
                        .collect(),
                    ..match head.status_for(subject) {
                        _ if is_triaged => own.triaged_trigger(is_exact),
                        Some(Status::New) => own.untriaged_trigger(is_exact),
                        _ => Trigger::bare(own),
                    }
                };
                let suspect =
                    Suspect { id: record.id.clone(), trigger, status: head.status_for(subject) };
                let is_failing = suspect.is_on_record_as_failing();
                let likelihood = (is_failing, is_exact, own.features.len());
                found.extend(
                    (is_failing || (is_exact && may_spread)).then_some((likelihood, suspect)),
                );
            }
        }
        found.sort_by_key(|(likelihood, _)| Reverse(*likelihood));
        found.into_iter().map(|(_, suspect)| suspect).collect()
    }

    /// The id of a regression that has the very fingerprint of `finding`.
    pub(crate) fn with_fingerprint_of(&self, finding: &super::Finding) -> Option<String> {
        let own = finding.fingerprint();
        self.all().find(|record| record.fingerprints.contains(&own)).map(|record| record.id.clone())
    }

    /// The ids of the findings that are new on `subject`, and whose features are like these.
    pub(crate) fn untriaged_like(
        &self,
        fingerprint: &Fingerprint,
        subject: &Identity,
    ) -> Vec<String> {
        let alike = self.with_duplicates().filter(|record| {
            let head = self.follow(record);
            record.fingerprints.iter().any(|own| {
                own.symptom == fingerprint.symptom
                    || own.is_within(fingerprint)
                    || fingerprint.is_within(own)
                    || fingerprint.has_core_of(own)
                    || fingerprint.may_be_variant_of(own)
            }) && head.status_on(subject) == Some(Status::New)
                && head.sightings.iter().all(|seen| seen.status == Status::New)
        });
        alike.map(|record| record.id.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_shipped_regression_matches_by_a_wildcard_or_broadly_on_a_common_symptom() {
        let store = Store::open("no such folder".as_ref(), true).unwrap();
        for record in store.with_duplicates() {
            for own in &record.fingerprints {
                assert!(crate::oracle::named(&own.oracle).is_ok(), "{}", record.id);
                let is_distinct = own.symptom.names_its_source()
                    || own.symptom.is(crate::oracle::Symptom::NullAgainstEmpty);
                assert!(!own.or_more || is_distinct, "{}", record.id);
            }
        }
    }
}
