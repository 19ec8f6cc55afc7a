//! Whether two new findings may be forms of one bug, although neither has the other's trigger alone.
//! If they also fail on the same subjects, both are reported, as one finding.

use super::fingerprint::Trigger;
use super::{Finding, Fingerprint};
use crate::oracle::{self, SymptomCode, Violation};
use crate::scenario::{Feature, Features, Topic};

/// These only give a resource a reason to change, and shrinking cannot always swap them for an edit.
const REASONS_TO_CHANGE: [Feature; 6] = [
    Feature::Drift,
    Feature::Deletion,
    Feature::Replace,
    Feature::NewAttribute,
    Feature::NewDefault,
    Feature::Default,
];

/// Any of these leaves a command half done.
const STOPS: [Feature; 4] =
    [Feature::FailBefore, Feature::FailAfter, Feature::Interrupt, Feature::Kill];

impl Fingerprint {
    fn those(&self, test: impl Fn(Feature) -> bool) -> Features {
        self.features.iter().copied().filter(|one| test(*one)).collect()
    }

    /// Whether `other` needs all that this one needs.
    pub(crate) fn is_within(&self, other: &Self) -> bool {
        Trigger::bare(self).is_in(&other.features)
    }

    /// Whether both need the same things, once the reasons to change are left aside.
    pub(super) fn has_core_of(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|whole| Self {
            features: whole.those(|one| !REASONS_TO_CHANGE.contains(&one)),
            ..whole.clone()
        });
        let is_core = |inner: &Self, outer| !inner.features.is_empty() && inner.is_within(outer);
        // Where one needs no particular kind of value, the other's only say where it shows.
        let has_no_more = |inner: &Self, outer: &Self| {
            let is_telling = |one: Feature| {
                let is_of_values = |own: Feature| own.descriptor().topic == Topic::Values;
                one.can_be_trigger() && !(is_of_values(one) && inner.those(is_of_values).is_empty())
            };
            inner.those(is_telling) == outer.those(is_telling)
        };
        [(&own, &other), (&other, &own)]
            .into_iter()
            .any(|(inner, outer)| is_core(inner, outer) && has_no_more(inner, outer))
    }

    pub(crate) fn may_be_variant_of(&self, other: &Self) -> bool {
        let triggers = |own: &Self, test: fn(Feature) -> bool| -> Features {
            let as_one = |one| if STOPS.contains(&one) { STOPS[0] } else { one };
            own.those(test).into_iter().map(as_one).collect()
        };
        let is_within = |inner: &Self, outer| {
            let needs = triggers(inner, Feature::can_be_trigger);
            inner.is_within(outer)
                || (needs.len() > 1 && needs.is_subset(&triggers(outer, Feature::can_be_trigger)))
        };
        let requests = |own| triggers(own, |one| one.descriptor().topic == Topic::Request);
        let signs = [
            is_within(self, other) || is_within(other, self),
            requests(self) == requests(other),
            self.symptom.names_its_source(),
        ];
        let is_alike = self.symptom == other.symptom
            && (self.oracle == other.oracle || self.symptom.is_telling());
        (is_alike && signs.into_iter().filter(|holds| *holds).count() >= 2)
            || ((is_alike || self.symptom.is_akin_to(&other.symptom)) && self.has_core_of(other))
    }
}

impl Finding {
    /// What the model says is wrong with the same resource in the same step.
    fn mistake(&self) -> Option<&SymptomCode> {
        let own = &self.violation;
        let is_it = |one: &&Violation| one.oracle == oracle::MODEL && one.is_alongside(own);
        self.violations
            .iter()
            .find(is_it)
            .filter(|_| !own.is_of_presentation())
            .map(|one| &one.code)
    }

    /// Whether it cannot do without the trigger of `cause`, which has shown in an earlier step.
    fn follows_from(&self, cause: &Self) -> bool {
        let trigger = cause.fingerprint();
        let is_earlier =
            |one: &Violation| one.step < self.violation.step && one.is_like(&cause.violation);
        !trigger.those(Feature::can_be_trigger).is_empty()
            && trigger.is_within(&self.fingerprint())
            && self.violations.iter().any(is_earlier)
    }

    pub(crate) fn may_be_variant_of(&self, other: &Self) -> bool {
        let (own, its) = (self.fingerprint(), other.fingerprint());
        // A race shrinks badly, so its features say little.
        let is_one_race = own.is_shown_by(&other.violation)
            && (own.symptom.names_its_source() || own.is_within(&its) || its.is_within(&own))
            && !(self.reproduces.is_certain() && other.reproduces.is_certain());
        is_one_race
            || own.may_be_variant_of(&its)
            || (self.mistake().is_some()
                && self.mistake() == other.mistake()
                && own.has_core_of(&its))
            || self.follows_from(other)
            || other.follows_from(self)
    }
}

#[cfg(test)]
mod tests {
    use super::Feature::*;
    use crate::finding::fingerprint::tests::print;
    use crate::oracle::Symptom;

    #[test]
    fn variants_share_their_requests_and_their_kind_of_symptom() {
        let leak = print(Symptom::Leak, &[Target, Module]);
        assert!(print(Symptom::Leak, &[Target]).may_be_variant_of(&leak));
        assert!(print(Symptom::ReplacedNotDeleted, &[Target, Module]).may_be_variant_of(&leak));
        assert!(!print(Symptom::Leak, &[Module]).may_be_variant_of(&leak));
        let stopped = |features| print(Symptom::DeletedTwice, features);
        assert!(
            stopped(&[Interrupt, Module, Replace])
                .may_be_variant_of(&stopped(&[FailBefore, Module, Reference]))
        );
        assert!(!print(Symptom::DeletedTwice, &[Target, Module]).may_be_variant_of(&leak));
    }

    #[test]
    fn a_symptom_that_identifies_its_bug_is_one_finding_under_any_oracle() {
        let is_one = |symptom| {
            let own = print(symptom, &[]);
            own.may_be_variant_of(&super::Fingerprint { oracle: "other".into(), ..own.clone() })
        };
        assert!(is_one(Symptom::NumberRounded) && !is_one(Symptom::WrongValue));
    }

    #[test]
    fn variants_may_differ_in_why_a_resource_changes_but_not_in_a_trigger() {
        let plans = |features| print(Symptom::PlansAgain, features);
        assert!(plans(&[Map, Drift]).may_be_variant_of(&plans(&[Map, NewDefault])));
        assert!(!plans(&[Drift]).may_be_variant_of(&plans(&[NewDefault])));
        assert!(!plans(&[IgnoreKey, Spelling]).may_be_variant_of(&plans(&[IgnoreKey, Sensitive])));
    }
}
