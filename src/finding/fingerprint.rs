//! What a bug looks like, and what it cannot do without. A fingerprint only proposes that a failure
//! is a bug on record; `campaign/identify.rs` tests that on the engines.

use itertools::Itertools;
use serde::{Deserialize, Serialize, Serializer};
use sha2::{Digest, Sha256};

use crate::oracle::{Symptom, SymptomCode, Violation};
use crate::scenario::{Feature, Features, Scenario, Topic, is_default};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fingerprint {
    pub oracle: String,
    #[serde(deserialize_with = "super::format1::symptom")]
    pub symptom: SymptomCode,
    /// The features that survived shrinking.
    #[serde(serialize_with = "by_name")]
    pub features: Features,
    /// Whether a failure with this very symptom may need any other features as well.
    #[serde(default, skip_serializing_if = "is_default")]
    pub or_more: bool,
}

fn by_name<S: Serializer>(features: &Features, to: S) -> Result<S::Ok, S::Error> {
    names(features).serialize(to)
}

pub(crate) fn names(features: &Features) -> Vec<String> {
    features.iter().map(ToString::to_string).sorted().collect()
}

/// The features of a shrunk scenario that tell its bug from others with the same symptom.
pub(super) fn essential(symptom: &SymptomCode, scenario: &Scenario) -> Features {
    let mut features = scenario.features();
    // If shrinking could not replace an edge-case number with a plain one, the number is the
    // cause, and the other features only say where it is stored.
    let is_of_number = features.contains(&Feature::EdgeNumber);
    features
        .retain(|one| symptom.depends_on(*one) && (!is_of_number || *one == Feature::EdgeNumber));
    features
}

impl Fingerprint {
    pub(crate) fn of(violation: &Violation, shrunk: &Scenario) -> Self {
        let or_more = violation.is_pervasive;
        Self {
            oracle: violation.oracle.to_owned(),
            symptom: violation.code.clone(),
            features: if or_more { Features::new() } else { essential(&violation.code, shrunk) },
            or_more,
        }
    }

    pub(crate) fn is_shown_by(&self, violation: &Violation) -> bool {
        self.oracle == violation.oracle && self.symptom == violation.code
    }

    /// Whether the violation has its symptom, or a kindred one. A kindred one counts only if the
    /// features say something of the cause.
    pub(super) fn resembles(&self, violation: &Violation) -> bool {
        let is_specific = || self.features.iter().any(|one| one.can_be_trigger());
        self.is_shown_by(violation)
            || (self.symptom == violation.code && self.symptom.is_telling())
            || (!violation.is_pervasive
                && self.symptom.is_akin_to(&violation.code)
                && is_specific())
    }

    /// Whether it is about values, and has so specific a trigger that neither the types involved
    /// nor the reason for a change says which bug a failure is.
    fn transcends_values(&self) -> bool {
        self.symptom.depends_on_values()
            && self.features.iter().filter(|one| one.can_be_trigger()).count() > 1
    }

    /// The trigger of a finding that nobody has triaged. A flag that may change presentation does
    /// so in most scenarios, and shrinking each would leave no time to look for a changed decision.
    pub(super) fn untriaged_trigger(&self, is_exact: bool) -> Trigger {
        match is_exact && self.symptom.is(Symptom::PeerPresentsOtherwise) {
            true => Trigger {
                needs: Features::new(),
                known_with: Features::new(),
                leeway: Leeway::Anything,
            },
            false => Trigger::bare(self),
        }
    }

    /// The trigger of a bug that has been triaged. `is_exact` says whether the failure to be
    /// explained has this very symptom, and not just a kindred one.
    pub(super) fn triaged_trigger(&self, is_exact: bool) -> Trigger {
        let mut trigger = Trigger::bare(self);
        if self.transcends_values() {
            trigger.needs.retain(|one| one.can_be_trigger());
            trigger.leeway = Leeway::Values;
        }
        if is_exact {
            trigger.leeway = self.leeway();
        }
        trigger
    }

    /// The leeway for a failure with this very symptom. The more bugs could have the symptom, the
    /// more the trigger has to say.
    fn leeway(&self) -> Leeway {
        let triggers = self.features.iter().filter(|one| one.can_be_trigger()).count();
        let is_distinctive = match () {
            () if self.symptom.is(Symptom::Failure) => {
                self.symptom.names_its_source() && triggers > 0
            }
            () if self.symptom.depends_on_values() => triggers > 1,
            () => triggers > 0,
        };
        match () {
            () if self.or_more => Leeway::Anything,
            () if is_distinctive => Leeway::Surroundings,
            () => Leeway::Nothing,
        }
    }

    /// Ids for a finding with this fingerprint. The later ones are for other bugs that have it too.
    pub(crate) fn ids(&self) -> impl Iterator<Item = String> {
        let text = [self.oracle.clone(), self.symptom.to_string()]
            .into_iter()
            .chain(names(&self.features))
            .join("\n");
        (0..).map(move |earlier| {
            let digest = Sha256::digest(text.clone() + &"\n".repeat(earlier));
            format!("{}-{:02x}", self.oracle, digest[..4].iter().format(""))
        })
    }
}

/// What a bug needs. A failure may be that bug if it needs all of this, and nothing else.
#[derive(Debug, Clone)]
pub(crate) struct Trigger {
    pub needs: Features,
    /// What other forms of the bug are known to need.
    pub(super) known_with: Features,
    pub(super) leeway: Leeway,
}

/// What else a failure may need, and still be the bug.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Leeway {
    Nothing,
    /// Other types, and other ways to write a value.
    Values,
    /// Anything that describes the resources, but no other request to the engine, such as `-exclude`.
    Surroundings,
    Anything,
}

impl Trigger {
    pub(super) fn bare(fingerprint: &Fingerprint) -> Self {
        Self {
            needs: fingerprint.features.clone(),
            known_with: Features::new(),
            leeway: Leeway::Nothing,
        }
    }

    pub(crate) fn is_in(&self, features: &Features) -> bool {
        self.needs.iter().all(|needed| features.iter().any(|one| one.serves_as(*needed)))
    }

    /// Those of `features` that would make a failure with `symptom` another bug, if it needed them.
    pub(crate) fn extras(&self, symptom: &SymptomCode, features: &Features) -> Features {
        let is_extra = |one: &Feature| {
            let is_known =
                self.needs.iter().chain(&self.known_with).any(|known| one.serves_as(*known));
            let is_allowed = match self.leeway {
                Leeway::Nothing => false,
                Leeway::Values => one.descriptor().topic == Topic::Values,
                Leeway::Surroundings => one.descriptor().topic != Topic::Request,
                Leeway::Anything => true,
            };
            !is_allowed && one.can_be_trigger() && symptom.depends_on(*one) && !is_known
        };
        features.iter().copied().filter(is_extra).collect()
    }

    /// Whether a failing scenario with these features has the trigger, and no other.
    pub(crate) fn explains(&self, symptom: &SymptomCode, features: &Features) -> bool {
        self.is_in(features) && self.extras(symptom, features).is_empty()
    }
}

#[cfg(test)]
pub(super) mod tests {
    use Feature::*;

    use super::*;

    pub(in crate::finding) fn print(symptom: Symptom, features: &[Feature]) -> Fingerprint {
        let features = features.iter().copied().collect();
        Fingerprint {
            oracle: "any".into(),
            symptom: symptom.of([""; 0]).0,
            features,
            or_more: false,
        }
    }

    #[test]
    fn a_trigger_explains_other_means_to_it_but_not_another_cause() {
        let known = print(Symptom::Leak, &[Target, Replace]);
        let explains = |features: &[Feature]| {
            Trigger::bare(&known).explains(&known.symptom, &features.iter().copied().collect())
        };
        assert!(explains(&[Target, ForceNew, Reference, Map]));
        assert!(!explains(&[Target]));
        assert!(!explains(&[Exclude, Replace]));
        assert!(!explains(&[Target, Replace, Import]));
    }

    #[test]
    fn a_specific_bug_about_values_may_have_other_types_and_causes_of_change_but_no_other_setting()
    {
        let explains = |known: &[Feature], found: &[Feature]| {
            let known = print(Symptom::PlansAgain, known);
            known.triaged_trigger(false).explains(&known.symptom, &found.iter().copied().collect())
        };
        assert!(explains(&[IgnoreKey, Spelling, Drift], &[IgnoreKey, Spelling, Set]));
        assert!(!explains(&[IgnoreKey, Spelling, Drift], &[IgnoreKey, Spelling, Sensitive]));
        assert!(!explains(&[IgnoreKey, Drift], &[IgnoreKey]));
        assert!(!explains(&[IgnoreKey, Drift], &[IgnoreKey, Drift, Set]));
    }

    #[test]
    fn one_minor_difference_of_presentation_stands_for_the_rest_until_it_is_triaged() {
        let explains = |symptom, trigger: fn(&Fingerprint, bool) -> Trigger| {
            let known = print(symptom, &[SetBlock]);
            trigger(&known, true).explains(&known.symptom, &[Map].into())
        };
        assert!(explains(Symptom::PeerPresentsOtherwise, Fingerprint::untriaged_trigger));
        assert!(!explains(Symptom::PeerPresentsOtherwise, Fingerprint::triaged_trigger));
        assert!(!explains(Symptom::FlagChangesDiff, Fingerprint::untriaged_trigger));
    }

    #[test]
    fn only_a_distinctive_bug_may_show_in_other_surroundings_and_never_under_another_request() {
        let explains = |known: Fingerprint, more| {
            let features = known.features.iter().copied().chain([more]).collect();
            known.triaged_trigger(true).explains(&known.symptom, &features)
        };
        assert!(explains(print(Symptom::Leak, &[Move]), Module));
        assert!(!explains(print(Symptom::Leak, &[Move]), Exclude));
        assert!(!explains(print(Symptom::Leak, &[Replace]), Module));
        assert!(!explains(print(Symptom::PlansAgain, &[SetBlock]), Default));
        assert!(explains(print(Symptom::PlansAgain, &[IgnoreKey, Sensitive]), Default));
    }
}
