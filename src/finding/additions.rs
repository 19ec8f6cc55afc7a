//! `additions.json`: what the user has added to a regression that ships with samestate. The rest
//! comes from the binary, and so follows its releases.

use serde::{Deserialize, Serialize};

use super::record::{Harm, Regression, Sighting, Upstream};
use super::{Fingerprint, Rate};
use crate::scenario::is_default;

pub(super) const FILE: &str = "additions.json";
pub(super) const FORMAT: u32 = 1;

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Additions {
    #[serde_with(skip_apply)]
    format: u32,
    summary: Option<String>,
    harm: Option<Harm>,
    same_as: Option<String>,
    merged: Vec<String>,
    link: Option<String>,
    upstream: Option<Upstream>,
    note: Option<String>,
    doubt: Option<String>,
    model_labelled: Option<bool>,
    reproduces: Option<Rate>,
    fingerprints: Vec<Fingerprint>,
    sightings: Vec<Sighting>,
}

impl Additions {
    /// What `edited` says that `shipped` does not.
    pub(super) fn between(shipped: &Regression, edited: &Regression) -> Self {
        fn changed<T: Clone + PartialEq>(old: &T, new: &T) -> Option<T> {
            (old != new).then(|| new.clone())
        }
        fn added<T: Clone + PartialEq>(old: &[T], new: &[T]) -> Vec<T> {
            new.iter().filter(|one| !old.contains(one)).cloned().collect()
        }
        Self {
            format: FORMAT,
            summary: changed(&shipped.summary, &edited.summary),
            same_as: changed(&shipped.same_as, &edited.same_as).flatten(),
            link: changed(&shipped.link, &edited.link).flatten(),
            note: changed(&shipped.note, &edited.note).flatten(),
            harm: changed(&shipped.harm, &edited.harm).flatten(),
            merged: edited.merged.difference(&shipped.merged).cloned().collect(),
            upstream: changed(&shipped.upstream, &edited.upstream).flatten(),
            // An empty one takes the shipped doubt back, unless this is a copy from before triage.
            doubt: changed(&shipped.doubt, &edited.doubt)
                .filter(|_| edited.is_model_labelled || edited.doubt.is_some())
                .map(Option::unwrap_or_default),
            // A copy from before triage said so is no word against it.
            model_labelled: changed(&shipped.is_model_labelled, &edited.is_model_labelled)
                .filter(|is_on| *is_on),
            reproduces: changed(&shipped.reproduces, &edited.reproduces),
            fingerprints: added(&shipped.fingerprints, &edited.fingerprints),
            sightings: added(&shipped.sightings, &edited.sightings),
        }
    }

    pub(super) fn onto(self, mut record: Regression) -> Regression {
        record.fingerprints.extend(self.fingerprints);
        record.merged.extend(self.merged);
        self.sightings.iter().for_each(|seen| record.sight(seen.status, &seen.subject));
        Regression {
            summary: self.summary.unwrap_or(record.summary),
            same_as: self.same_as.or(record.same_as),
            link: self.link.or(record.link),
            note: self.note.or(record.note),
            harm: self.harm.or(record.harm),
            upstream: self.upstream.or(record.upstream),
            doubt: self.doubt.or(record.doubt).filter(|text| !text.is_empty()),
            is_model_labelled: self.model_labelled.unwrap_or(record.is_model_labelled),
            reproduces: self.reproduces.unwrap_or(record.reproduces),
            ..record
        }
    }
}
