//! `regression.json`: what a bug is, and where it is known to be.

use std::collections::BTreeSet;

use itertools::Itertools;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::{Finding, Fingerprint, Rate};
use crate::engine::{Identity, Layer, Recipe, Setting};
use crate::error::suggest;
use crate::oracle::{Severity, Symptom, Violation};
use crate::scenario::is_default;
use crate::trace::MayChange;

/// `format1.rs` and `format2.rs` read the earlier ones.
pub(super) const FORMAT: u32 = 3;

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Status {
    /// Nobody has looked at it; it fails every run
    #[default]
    New,
    /// A real bug, with a link or a note
    Known,
    /// Intended behaviour, with a link or a note
    ByDesign,
    /// The subject does not have it, and no later version may
    Fixed,
}

/// What a bug does to its user, the worst first.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Harm {
    /// An object is leaked, destroyed or left unwritten, state is corrupted, or a secret is printed
    High,
    /// A valid config fails, never converges, or gets a wrong value or order
    #[default]
    Medium,
    /// Only state or what is shown is wrong
    Low,
}

impl Harm {
    /// An estimate, until triage gives a rating.
    pub(crate) fn of(violation: &Violation) -> Self {
        match violation.severity {
            Severity::Minor => Self::Low,
            _ if violation.is_grave => Self::High,
            _ if violation.is_of_presentation() => Self::Low,
            _ => Self::Medium,
        }
    }
}

/// The state of the report that a record links to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Upstream {
    Open,
    Fixed,
    /// Closed as won't-fix, or as intended
    Declined,
    /// Closed for another reason
    Closed,
}

impl Upstream {
    pub(super) fn in_words(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Fixed => "fixed",
            Self::Declined => "closed as won't-fix",
            Self::Closed => "closed",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Regression {
    pub format: u32,
    pub id: String,
    pub summary: String,
    pub severity: Severity,
    #[serde(default, skip_serializing_if = "is_default")]
    pub harm: Option<Harm>,
    /// The id of the regression that this one was merged into as a duplicate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub same_as: Option<String>,
    /// The ids that were merged into this one. They lead here, even if their folders are gone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub merged: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub link: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub upstream: Option<Upstream>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub note: Option<String>,
    /// Why a maintainer may not take it for a bug.
    #[serde(default, skip_serializing_if = "is_default")]
    pub doubt: Option<String>,
    /// A language model has triaged it, which some trackers ask to be told.
    #[serde(default, rename = "model_labelled", skip_serializing_if = "is_default")]
    pub is_model_labelled: bool,
    pub reproduces: Rate,
    /// The regression's own fingerprint first, then any for other forms of the bug.
    pub fingerprints: Vec<Fingerprint>,
    pub sightings: Vec<Sighting>,
    /// The subject to compare with, for a finding of disagreement.
    #[serde(default, skip_serializing_if = "is_default")]
    pub peer: Option<Identity>,
}

/// A regression's status on one subject. It also holds for later versions of that subject, up to
/// the next sighting.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sighting {
    pub status: Status,
    pub subject: Identity,
}

/// A finding's id and status according to the store.
#[derive(Debug, Clone, Default)]
pub(crate) struct Standing {
    pub id: String,
    /// Never `Fixed`: a finding that is on record as fixed has returned, and is new again.
    pub status: Status,
    pub has_returned: bool,
    pub summary: String,
    pub link: Option<String>,
    pub harm: Option<Harm>,
}

/// The key that orders a subject's versions. The provider's or the bridge's version comes before
/// the engine's, since that is the likelier culprit. A local build sorts as the newest.
fn age(subject: &Identity) -> (Option<Version>, Option<&Version>) {
    let provider = subject.provider.as_ref().map(|spec| spec.rsplit('@').next().unwrap_or(spec));
    let own = provider.or(subject.bridge.as_deref());
    let own = own.map(|version| version.parse().unwrap_or(Version::new(u64::MAX, 0, 0)));
    (own, provider.is_none().then_some(&subject.version))
}

impl Sighting {
    /// Whether the sighting applies to `subject`: the same subject at any version, perhaps with
    /// more flags.
    fn speaks_for(&self, subject: &Identity) -> bool {
        let own = &self.subject;
        let is_same = match (&own.provider, &subject.provider) {
            (None, None) => (&own.engine, own.layer) == (&subject.engine, subject.layer),
            // A provider's bug is the same under any engine, and its symptom names the provider.
            // But a bug seen under Pulumi may be the bridge's, so that sighting applies only to
            // Pulumi.
            (Some(_), Some(_)) => !own.is_pulumi() || subject.is_pulumi(),
            _ => false,
        };
        // That a local build lacks a bug says nothing about the release that it claims to be.
        let is_local_fix = own.local_build && self.status == Status::Fixed;
        is_same && self.has_its_flags_in(subject) && (subject.local_build || !is_local_fix)
    }

    fn has_its_flags_in(&self, subject: &Identity) -> bool {
        self.subject.env.iter().all(|(name, value)| subject.env.get(name) == Some(value))
            && self.subject.args.iter().all(|arg| subject.args.contains(arg))
    }
}

impl Regression {
    pub(crate) fn of(finding: &Finding) -> Self {
        let fingerprint = finding.fingerprint();
        Self {
            format: FORMAT,
            id: fingerprint.ids().take(1).collect(),
            summary: finding.summary(),
            severity: finding.violation.severity,
            harm: None,
            same_as: None,
            merged: BTreeSet::new(),
            link: None,
            upstream: None,
            note: None,
            doubt: None,
            is_model_labelled: false,
            reproduces: finding.reproduces,
            fingerprints: vec![fingerprint],
            sightings: vec![Sighting { status: Status::New, subject: finding.subject.clone() }],
            peer: finding.peer.as_ref().map(|(identity, _)| identity.clone()),
        }
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a record has only string keys") + "\n"
    }

    pub(crate) fn oracle(&self) -> &str {
        self.fingerprints.first().map_or("", |own| &own.oracle)
    }

    pub(super) fn harm(&self) -> Harm {
        self.harm.unwrap_or(if self.severity == Severity::Minor { Harm::Low } else { Harm::Medium })
    }

    /// Whether each subject that has it has a later release that does not.
    pub(super) fn is_fixed_everywhere(&self) -> bool {
        self.failures().all(|failing| {
            self.sightings.iter().any(|seen| {
                seen.status == Status::Fixed
                    && seen.speaks_for(&failing.subject)
                    && age(&seen.subject) > age(&failing.subject)
            })
        })
    }

    /// False if it is in both Terraform and OpenTofu, where a fix in one leaves the other open.
    pub(super) fn is_of_one_project(&self) -> bool {
        self.failures().map(|seen| &seen.subject.engine).all_equal()
    }

    pub(super) fn failures(&self) -> impl Iterator<Item = &Sighting> {
        self.sightings.iter().filter(|seen| seen.status != Status::Fixed)
    }

    /// A subject that it fails on.
    pub(crate) fn failing_subject(&self) -> Option<&Identity> {
        self.failures().next().map(|seen| &seen.subject)
    }

    /// Whether it has only ever failed with a layer or a flag that `subject` lacks.
    pub(crate) fn needs_more_than(&self, subject: &Identity) -> bool {
        !self.failures().any(|seen| {
            [Layer::Native, subject.layer].contains(&seen.subject.layer)
                && seen.has_its_flags_in(subject)
        })
    }

    /// The subject to compare `own` with, to replay a disagreement. If the recorded peer had the
    /// same engine or bridge as the failing subject, the new peer takes that of `own`, so that a
    /// flag is still compared on and off within one build.
    pub(crate) fn peer_of(&self, own: &Recipe) -> Option<Recipe> {
        let peer = self.peer.as_ref()?;
        let mut recipe = peer.recipe();
        for seen in self.failures().map(|seen| &seen.subject) {
            if (&seen.engine, &seen.version) == (&peer.engine, &peer.version) {
                recipe.engine.clone_from(&own.engine);
            }
            if seen.bridge.is_some() && seen.bridge == peer.bridge {
                recipe.bridge.clone_from(&own.bridge);
            }
        }
        // A replay has no matrix to declare that the flag changes nothing, so infer that from the
        // symptom on record.
        if self.fingerprints.iter().any(|own| own.symptom.is(Symptom::FlagChangesDiff)) {
            let setting =
                Setting { is_flag: false, value: String::new(), may_change: MayChange::Nothing };
            recipe.cell.insert(self.id.clone(), setting);
        }
        self.failures().any(|seen| seen.subject.layer == own.layer).then_some(recipe)
    }

    /// Whether a violation in its own scenario is this bug.
    pub(crate) fn is_shown_by(&self, found: &Violation) -> bool {
        self.fingerprints.iter().any(|own| own.is_shown_by(found))
    }

    pub(crate) fn standing(&self, subject: &Identity) -> Standing {
        let status = self.status_for(subject);
        Standing {
            id: self.id.clone(),
            status: status.filter(|status| *status != Status::Fixed).unwrap_or_default(),
            has_returned: status == Some(Status::Fixed),
            summary: self.summary.clone(),
            link: self.link.clone(),
            harm: self.harm,
        }
    }

    /// Whether it is on record as failing on `subject`.
    pub(crate) fn is_known_on(&self, subject: &Identity) -> bool {
        self.status_for(subject).is_some_and(|status| status != Status::Fixed)
    }

    /// The status that was recorded on this very release.
    pub(crate) fn status_of_release(&self, release: &Identity) -> Option<Status> {
        self.sightings
            .iter()
            .find(|seen| seen.subject == *release && !release.local_build)
            .map(|seen| seen.status)
    }

    /// Whether it has shown on this version or an earlier one, so that passing means a fix.
    pub(crate) fn was_seen_before(&self, subject: &Identity) -> bool {
        self.failures().any(|seen| seen.speaks_for(subject) && age(&seen.subject) <= age(subject))
    }

    /// Takes on the subjects of another record of the same bug. Subjects that only `duplicate` has failed on get
    /// this record's triage verdict, if it has one.
    pub(super) fn absorb(&mut self, duplicate: &Self) {
        let verdict = self
            .sightings
            .iter()
            .map(|seen| seen.status)
            .find(|status| [Status::Known, Status::ByDesign].contains(status));
        self.merged.extend(duplicate.merged.iter().chain([&duplicate.id]).cloned());
        for sighting in duplicate.failures() {
            if self.status_on(&sighting.subject).is_none() {
                self.sight(verdict.unwrap_or(sighting.status), &sighting.subject);
            }
        }
    }

    /// What is on record for `subject`: the nearest sighting at or before its version, or for a
    /// version older than all of them, the first one that is not a fix.
    pub(crate) fn status_on(&self, subject: &Identity) -> Option<Status> {
        let relevant = || self.sightings.iter().filter(|sighting| sighting.speaks_for(subject));
        let earlier = relevant().filter(|sighting| age(&sighting.subject) <= age(subject));
        let nearest = earlier.max_by_key(|Sighting { subject: own, .. }| {
            (age(own), own.env.len(), own.local_build == subject.local_build)
        });
        let first = || {
            relevant()
                .filter(|sighting| sighting.status != Status::Fixed)
                .min_by_key(|s| age(&s.subject))
        };
        nearest.or_else(first).map(|sighting| sighting.status)
    }

    /// As `status_on`, but what is known of an engine on the native layer holds on the others too.
    pub(crate) fn status_for(&self, subject: &Identity) -> Option<Status> {
        let native = || Identity { layer: Layer::Native, bridge: None, ..subject.clone() };
        let is_triaged = |status: &Status| [Status::Known, Status::ByDesign].contains(status);
        self.status_on(subject).or_else(|| self.status_on(&native()).filter(is_triaged))
    }

    /// Records the status on `subject`, replacing any earlier sighting of the same subject.
    pub(crate) fn sight(&mut self, status: Status, subject: &Identity) {
        self.sightings.retain(|sighting| sighting.subject != *subject);
        self.sightings.push(Sighting { status, subject: subject.clone() });
        self.sightings.sort_by(|a, b| a.subject.cmp(&b.subject));
    }

    /// Adds a broad fingerprint, which proposes a match for findings that have its symptom and at
    /// least the features `named`.
    pub(crate) fn broaden(&mut self, named: &[String]) -> Result<(), String> {
        let own = self.fingerprints.first().cloned().ok_or("it has no fingerprint; delete it")?;
        let known = super::fingerprint::names(&own.features);
        if let Some(stray) = named.iter().find(|feature| !known.contains(feature)) {
            return Err(format!(
                "{} has no feature `{stray}`; {}",
                self.id,
                suggest(stray, known.iter().map(String::as_str))
            ));
        }
        let features = own
            .features
            .iter()
            .copied()
            .filter(|feature| named.contains(&feature.to_string()))
            .collect();
        let broad = Fingerprint { features, or_more: true, ..own };
        self.fingerprints.retain(|other| *other != broad);
        self.fingerprints.push(broad);
        Ok(())
    }

    pub(crate) fn attempts(&self) -> u32 {
        self.reproduces.attempts()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_status_holds_for_one_engine_a_range_of_versions_and_its_flags() {
        let subject =
            |engine, version, env| json!({"engine": engine, "version": version, "env": env});
        let flag = || json!({"FLAG": "on"});
        let regression: Regression = serde_json::from_value(json!({
            "format": 1, "id": "x", "summary": "", "severity": "major", "fingerprints": [],
            "reproduces": {"failures": 3, "runs": 3},
            "sightings": [
                {"status": "known", "subject": subject("terraform", "1.8.5", flag())},
                {"status": "fixed", "subject": subject("terraform", "1.9.1", flag())},
            ],
        }))
        .unwrap();
        let on = |engine, version, env| {
            regression.status_on(&serde_json::from_value(subject(engine, version, env)).unwrap())
        };
        assert_eq!(on("terraform", "1.3.9", flag()), Some(Status::Known));
        assert_eq!(on("terraform", "1.9.0", flag()), Some(Status::Known));
        assert_eq!(on("terraform", "1.15.5", flag()), Some(Status::Fixed));
        assert_eq!(on("terraform", "1.8.5", json!({})), None);
        assert_eq!(on("tofu", "1.8.5", flag()), None);
        let on_an_sdk = |version| {
            let native = serde_json::from_value(subject("terraform", version, flag())).unwrap();
            regression.status_for(&Identity { layer: Layer::Sdkv2, ..native })
        };
        assert_eq!((on_an_sdk("1.8.5"), on_an_sdk("1.9.1")), (Some(Status::Known), None));
    }
}
