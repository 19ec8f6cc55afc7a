//! Migrates the fingerprints of a record in format 1 or 2. Its id and its triage stay as they are.

use super::fingerprint::{Fingerprint, essential};
use super::record::Regression;
use crate::scenario::Scenario;
use crate::trace::FailureKind;

/// Stood for any oracle and any symptom.
const WILDCARD: &str = "*";

/// `shipped` is the record of the same id that ships with samestate, if this one is a copy of it.
pub(super) fn migrate(
    record: &mut Regression,
    scenario: Option<&Scenario>,
    shipped: Option<&Regression>,
) {
    record.fingerprints.iter_mut().for_each(rename_failure);
    let Some(own) = record.fingerprints.first().cloned() else { return };
    for broad in record.fingerprints.iter_mut().filter(|one| one.oracle == WILDCARD) {
        // A fingerprint that is not broad also covers the symptoms that are akin to its own.
        *broad = Fingerprint { features: broad.features.clone(), or_more: false, ..own.clone() };
    }
    // These formats left out many of the features that survived shrinking.
    scenario
        .into_iter()
        .for_each(|scenario| record.fingerprints[0].features = essential(&own.symptom, scenario));
    if let Some(shipped) = shipped {
        let is_outdated = |old: &Fingerprint| {
            let refines = |new: &Fingerprint| {
                (new.symptom == old.symptom || new.symptom.is_akin_to(&old.symptom))
                    && new.features.is_superset(&old.features)
            };
            shipped.fingerprints.iter().any(refines)
        };
        record.fingerprints.retain(|old| !is_outdated(old));
        record.fingerprints.iter_mut().for_each(|old| old.or_more = false);
    }
}

fn rename_failure(Fingerprint { symptom, .. }: &mut Fingerprint) {
    let renamed = match symptom.parameters.get(1).map(String::as_str) {
        _ if symptom.is_failure(FailureKind::Hang) => ["hang", "no-end"],
        Some("killed-by-a-signal") => ["killed", "by-signal"],
        Some("provider-died") => ["killed", "provider-died"],
        Some(words)
            if words.contains("snapshot-integrity")
                || words.contains("failed-to-save-snapshot") =>
        {
            ["error", "snapshot-integrity-failure"]
        }
        _ => return,
    };
    symptom.parameters = renamed.map(str::to_owned).into();
}
