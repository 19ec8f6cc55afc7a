//! What an oracle concludes.

use super::symptom::{Symptom, SymptomCode, Worded};
use super::{Case, origin};
use crate::scenario::{Difference, Path, Value, address};
use crate::trace::{Action, Change};
use heck::ToKebabCase;
use std::collections::BTreeSet;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::cloud::Operation;
use crate::trace::{FailureKind, IDLE};
use crate::waiver::Waiver;

/// One oracle's conclusion about one scenario.
#[derive(Debug, Clone, Default)]
pub struct Verdict {
    pub(crate) applied: bool,
    pub(crate) exemptions: BTreeSet<&'static str>,
    /// One example of each symptom that each waiver let pass.
    pub(crate) waived: Vec<(Waiver, Violation)>,
    pub(crate) violations: Vec<Violation>,
}

impl Verdict {
    /// Notes that the rule's conditions were met, so that this scenario counts as a test of it.
    pub fn applies(&mut self) {
        self.applied = true;
    }

    /// Notes that a would-be violation was allowed, and why.
    pub fn exempt(&mut self, reason: &'static str) {
        self.exemptions.insert(reason);
    }

    /// Notes a violation.
    pub fn violate(&mut self, violation: Violation) {
        self.applied = true;
        self.violations.push(violation);
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        self.applied |= other.applied;
        self.exemptions.extend(other.exemptions);
        self.waived.extend(other.waived);
        self.violations.extend(other.violations);
    }

    /// The reason of each exemption and each waiver that applied.
    pub(crate) fn reasons(&self) -> BTreeSet<&'static str> {
        self.waived
            .iter()
            .map(|(waiver, _)| waiver.reason())
            .chain(self.exemptions.iter().copied())
            .collect()
    }

    /// Notes that something was left unjudged.
    pub(crate) fn abstain(&mut self, waiver: Waiver) {
        self.exempt(waiver.reason());
    }

    /// Sets the oracle's name on each violation, revokes the waivers that do not hold for this
    /// subject, and applies those of real providers' types.
    pub(crate) fn sign(&mut self, oracle: &'static str, case: &Case<'_>) {
        let revoked = self.waived.extract_if(.., |(waiver, _)| !waiver.holds_for(case.traits));
        self.violations.extend(revoked.map(|(_, violation)| violation));
        for mut violation in std::mem::take(&mut self.violations) {
            violation.oracle = oracle;
            violation.is_pervasive =
                case.traits.has_no_null && violation.code.is(Symptom::NullAgainstEmpty);
            let waiver = origin::apply(case, &mut violation);
            self.violate_unless(waiver, violation);
        }
    }

    /// Notes a violation, unless there is a reason to let it pass.
    pub(crate) fn violate_unless(&mut self, excuse: Option<Waiver>, violation: Violation) {
        match excuse {
            Some(waiver) => {
                let is_alike = |(other, found): &(Waiver, Violation)| {
                    *other == waiver && found.code == violation.code
                };
                if !self.waived.iter().any(is_alike) {
                    self.waived.push((waiver, violation));
                }
            }
            None => self.violate(violation),
        }
    }
}

/// How much a finding matters.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// It fails a run.
    #[default]
    Major,
    /// It fails a run only on request.
    Minor,
}

/// A broken rule.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// The oracle's name.
    pub oracle: &'static str,
    /// The step, counting from 0.
    pub step: usize,
    /// The resource; empty if it concerns the whole step.
    pub resource: String,
    /// The place in the resource; the whole of it if none applies.
    pub path: Path,
    /// The class of what went wrong, in words that hold no name and no value.
    pub symptom: String,
    /// What the rule asks for.
    pub expected: String,
    /// What was seen.
    pub actual: String,
    /// How much it matters.
    pub severity: Severity,
    /// The stable code of `symptom`, which fingerprints store and compare.
    pub(crate) code: SymptomCode,
    /// The parameters of `code`, as `symptom` words them.
    pub(crate) parameters: Vec<String>,
    /// It is probably a consequence of another violation, so any other is preferred to
    /// name the bug.
    pub(crate) is_consequence: bool,
    /// It appears in most scenarios on this subject and has no further effect, like SDKv2's
    /// confusion of null and empty. So it neither names a finding nor hides another violation.
    pub(crate) is_pervasive: bool,
    /// An object is lost or left unwritten, or a secret is printed. Shrinking never trades such a
    /// violation for another.
    pub(crate) is_grave: bool,
    /// On a real provider, a cause that it probably shares with violations on other attributes.
    pub(crate) cause: Option<Cause>,
    pub(crate) witness: Option<Witness>,
    /// For a missing order, the block that has to be slow for it to show in every run.
    pub(crate) slow_block: Option<String>,
    /// For an expression, the outputs that show it.
    pub(crate) outputs: Vec<String>,
    /// For a difference between two subjects, the index of the other subject in the run.
    pub(crate) peer: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    /// SDKv2 does not tell null from empty.
    NoNull,
    /// The config has `""`, which the server or the provider takes for no value.
    EmptyText,
    /// The config has a block with nothing in it, which the object does not keep.
    EmptyBlock,
    /// The config refers to an object that does not exist, and the server has not refused that.
    MadeUpId,
    /// The server changes the case of a text.
    LetterCase,
}

/// How a violation shows in an engine's own output, for a reproduction that has no ledger.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Witness {
    Prints(String),
    Plans(Action),
    /// The engine plans this action, but does not perform this operation of it.
    Skips(Action, Operation),
    Precedes([(String, Operation); 2]),
    /// With `-detailed-exitcode`, a plan that says "No changes" exits 2.
    ExitsWithChanges,
    /// The engine deletes the first of these resources, and not the second, if there is one.
    Deletes(String, Option<String>),
    /// No command of the step reports an error.
    Succeeds,
    /// `validate` finds nothing, and the next command reports an error.
    ValidateMisses,
    /// The saved plan has this value for this output.
    PlansOutput(String, Value),
    /// The resource's entry in the state file lacks this dependency.
    StoresNoDependency(String),
    /// The resource's entry in the state file lacks `create_before_destroy`.
    StoresNoFlag,
    /// A refresh changes the attribute in state.
    Refreshes,
    /// The attribute in state differs from what a fresh apply stores.
    Remembers,
}

impl Violation {
    /// A violation in a step, counting from 0. `symptom` distinguishes it from the
    /// oracle's other violations, and must contain no name or value: a different
    /// wording counts as a different bug.
    pub fn new(step: usize, resource: &str, symptom: impl Display) -> Self {
        let words = symptom.to_string();
        Self::of(
            step,
            resource,
            Worded(SymptomCode::new(words.to_kebab_case(), &[""; 0]), words, Vec::new()),
        )
    }

    pub(super) fn of(
        step: usize,
        resource: &str,
        Worded(code, symptom, parameters): Worded,
    ) -> Self {
        Self { step, resource: resource.to_owned(), symptom, code, parameters, ..Self::default() }
    }

    /// Whether both are about the same resource in the same step.
    pub(crate) fn is_alongside(&self, other: &Self) -> bool {
        (self.step, &self.resource) == (other.step, &other.resource)
    }

    /// Adds what was expected and what was seen.
    #[must_use]
    pub fn seeing(self, expected: impl Display, actual: impl Display) -> Self {
        Self { expected: expected.to_string(), actual: actual.to_string(), ..self }
    }

    /// A wrong value in `holder`, such as "state" or "the cloud". The left side of `difference` is
    /// the expected value, and the right side the actual one.
    pub(crate) fn of_value(
        step: usize,
        resource: &str,
        holder: &str,
        difference: &Difference<'_>,
    ) -> Self {
        let class = |value: &Value| match value {
            Value::Null => "null",
            _ if value.is_zero() => "an empty value",
            _ => "a value",
        };
        let roughly = |value: &Value| {
            value.replace(&mut |part| match part {
                Value::Number(number) => {
                    Some(Value::String(number.with_prec(14).normalized().to_string()))
                }
                _ => None,
            })
        };
        let is_rounded = roughly(difference.left) == roughly(difference.right);
        let symptom = match (class(difference.left), class(difference.right)) {
            _ if difference.is_null_against_empty() => Symptom::NullAgainstEmpty.of([holder]),
            _ if is_rounded => Symptom::NumberRounded.into(),
            (expected, actual) if expected == actual => Symptom::WrongValue.of([holder]),
            (expected, actual) => Symptom::WrongSortOfValue.of([holder, actual, expected]),
        };
        Self::of(step, resource, symptom)
            .at(&difference.path)
            .seeing(difference.left, difference.right)
    }

    /// Adds the place in the resource.
    #[must_use]
    pub fn at(self, path: &Path) -> Self {
        Self { path: path.clone(), ..self }
    }

    /// For a plan that should be empty, adds the first value that `change` alters.
    pub(super) fn planning(self, change: &Change) -> Self {
        let violation = self.shown_by(Witness::Plans(change.action));
        match change.differences().iter().min_by_key(|one| one.is_null_against_empty()) {
            Some(first) => violation.planning_at(change, first),
            None => violation.seeing(Action::Same, change.action),
        }
    }

    pub(super) fn planning_at(self, change: &Change, difference: &Difference<'_>) -> Self {
        let Difference { path, left, right } = difference;
        let actual = format!("{} from {left} to {right}", change.action);
        self.at(path).seeing(Action::Same, actual).shown_by(Witness::Plans(change.action))
    }

    pub(super) fn minor(self) -> Self {
        Self { severity: Severity::Minor, ..self }
    }

    pub(crate) fn consequence(self) -> Self {
        Self { is_consequence: true, ..self }
    }

    pub(crate) fn grave_if(self, is_grave: bool) -> Self {
        Self { is_grave, ..self }
    }

    pub(crate) fn shown_by(self, witness: Witness) -> Self {
        Self { witness: Some(witness), ..self }
    }

    pub(super) fn shown_by_slow(self, instance: &str) -> Self {
        Self { slow_block: Some(address::declared(instance)), ..self }
    }

    /// Whether it is only a difference from a twin's run, which a race in either run also gives.
    pub(crate) fn is_difference_from_twin(&self) -> bool {
        self.code.is(Symptom::WritesDependOnRefresh)
            || self.code.is(Symptom::RewriteDecidesOtherwise)
    }

    /// Whether it compares a value with that of a fresh apply, so that a random one would give it too.
    pub(crate) fn compares_two_runs(&self) -> bool {
        self.witness == Some(Witness::Remembers)
            || self.code.is(Symptom::WriteIsLost)
            || self.code.is(Symptom::ValueLivesOn)
    }

    /// Whether `other` has the same oracle and the same symptom.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.oracle == other.oracle && self.code == other.code
    }

    /// Whether this is `original` again: alike, no lighter, and not for a commonplace cause that
    /// `original` lacks.
    pub(crate) fn repeats(&self, original: &Self) -> bool {
        self.is_like(original)
            && self.severity <= original.severity
            && self.is_grave >= original.is_grave
            && (self.cause.is_none() || original.cause.is_some())
    }

    /// Whether both are on a real provider, and tell the same story.
    pub(crate) fn has_cause_of(&self, other: &Self) -> bool {
        let shares_cause =
            self.cause.is_some() && self.cause == other.cause && self.severity >= other.severity;
        self.code.at.is_some() && (self.repeats(other) || shares_cause)
    }

    /// Whether one bug may well cause both, as when a wrong value is also a wrong plan.
    pub(crate) fn is_akin_to(&self, other: &Self) -> bool {
        self.is_like(other)
            || (self.code.is_akin_to(&other.code) && !self.is_pervasive && !other.is_pervasive)
    }

    /// A panic, a corrupt state or a leak in the ledger is proof of a bug even if it never shows again.
    pub(crate) fn is_self_evident(&self) -> bool {
        self.code.is_failure(FailureKind::Panic)
            || self.code.has_message(&["snapshot-integrity"])
            || self.code.is(Symptom::Leak)
    }

    /// Whether it is about the engine call as a whole, so that any other scenario of a pack can mask it.
    pub(crate) fn is_of_whole_call(&self) -> bool {
        self.code.is(Symptom::WrongExitCode)
            || self.code.has_message(&["cannot-apply", "unknown-provider"])
    }

    /// Whether a run that shows it lasts until its time limit.
    pub(crate) fn takes_time_limit(&self) -> bool {
        self.code.is_failure(FailureKind::Hang) && !self.is_suspected_hang()
    }

    /// Whether the engine was only seen to be idle, which is not yet a hang.
    pub(crate) fn is_suspected_hang(&self) -> bool {
        self.code.is_failure(FailureKind::Hang) && self.actual == IDLE
    }

    /// The step and the resource, in words.
    pub(crate) fn place(&self) -> String {
        match (self.resource.as_str(), self.path.is_whole()) {
            ("", _) => format!("step {}", self.step + 1),
            (name, true) => format!("step {}, {name}", self.step + 1),
            (name, false) => format!("step {}, {name}.{}", self.step + 1, self.path),
        }
    }
}

impl Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { oracle, symptom, expected, actual, .. } = self;
        write!(f, "{oracle}: {symptom} ({}): expected {expected}, got {actual}", self.place())
    }
}

/// The first waiver whose condition holds.
pub(super) fn first_that_holds<const N: usize>(waivers: [(bool, Waiver); N]) -> Option<Waiver> {
    waivers.into_iter().find_map(|(holds, reason)| holds.then_some(reason))
}
