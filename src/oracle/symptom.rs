//! What went wrong, as a code with parameters. The wording is for people: no logic and no id
//! depends on it.

use std::fmt::{self, Display};

use crate::scenario::{Feature, Topic};
use crate::trace::FailureKind;
use heck::ToKebabCase;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// A symptom as fingerprints store and compare it.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SymptomCode {
    pub code: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parameters: Vec<String>,
    /// The resource type, or `type.attribute`, where the type is a real provider's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<String>,
}

impl SymptomCode {
    /// A parameter is stored as a bare term: "an update" becomes `update`.
    pub(crate) fn new(code: impl Display, parameters: &[impl AsRef<str>]) -> Self {
        let term = |words: &str| {
            let bare = ["a ", "an ", "the "].iter().find_map(|article| words.strip_prefix(article));
            bare.unwrap_or(words).to_kebab_case()
        };
        let parameters = parameters.iter().map(|words| term(words.as_ref())).collect();
        Self { code: code.to_string(), parameters, at: None }
    }

    pub(crate) fn is(&self, symptom: Symptom) -> bool {
        self.code == <&str>::from(symptom)
    }

    pub(crate) fn is_failure(&self, kind: FailureKind) -> bool {
        self.is(Symptom::Failure) && self.parameters.first() == Some(&kind.to_string())
    }

    /// Whether the two are of one [`Class`].
    pub(crate) fn is_akin_to(&self, other: &Self) -> bool {
        self.class().is_some() && self.class() == other.class()
    }

    fn class(&self) -> Option<Class> {
        use Symptom::*;
        Some(match self.code.parse().ok().filter(|_| self.at.is_none())? {
            Leak | ReplacedNotDeleted => Class::Leak,
            WriteMissing | TargetedWriteMissing => Class::SkippedWrite,
            WrittenBeforeDependency | WrittenAfterFailure => Class::EarlyWrite,
            DeletedBeforeDependent | DeletedBeforeUpdate | DeletedAfterUpdate => Class::DeleteOrder,
            ChangeNotShown | NoChangeShowsPath | NoCauseShown | IgnoredIsShown | EqualIsShown
            | ShownTwice | WrongSetIndex => Class::Diff,
            PlansAgain
            | OutputChangesAgain
            | PlansInstead
            | PeerDecidesOtherwise
            | RewriteDecidesOtherwise
            | IgnoredIsPlanned
            | OtherIsSwallowed
            | UpdateChangesIgnored
            | DirtyRefresh
            | RefreshReportsIgnored
            | RefreshSwallowsDrift
            | NullAgainstEmpty
            | WrongValue
            | WrongSortOfValue => Class::Value,
            _ => return None,
        })
    }

    /// Whether the symptom says so much that it identifies its bug, whatever the scenario.
    pub(crate) fn is_telling(&self) -> bool {
        use Symptom::{
            ErrorHasNoPlace, MistakeIsAccepted, MistakePrintsSecret, WritesDespiteMistake,
        };
        self.at.is_some()
            || self.is(Symptom::NumberRounded)
            || self.is(Symptom::ReplacementKeepsIgnored)
            || self.is(Symptom::FailureLeavesOpen)
            || self.is(Symptom::EmptyIsNotPrinted)
            || self.is_of_expression()
            || [MistakeIsAccepted, WritesDespiteMistake, ErrorHasNoPlace, MistakePrintsSecret]
                .into_iter()
                .any(|one| self.is(one))
    }

    pub(crate) fn is_of_expression(&self) -> bool {
        use Symptom::*;
        matches!(
            self.code.parse(),
            Ok(CallPanics
                | PanicsOnUnknown
                | PanicsOnMark
                | FailsOnUnknown
                | FailsOnMark
                | PlannedResultIsWrong
                | MarkChangesResult
                | ResultLacksMark
                | ErrorQuotesSecret)
        )
    }

    /// Whether the types and the values in a scenario tell two bugs with this symptom apart.
    pub(crate) fn depends_on_values(&self) -> bool {
        let compares = [
            Symptom::PlansDifferentlyTwice,
            Symptom::FlagChangesDiff,
            Symptom::PeerPresentsOtherwise,
            Symptom::ChangeIsNotPrinted,
            Symptom::UnplannedIsPrinted,
            Symptom::Differs,
            Symptom::NowFails,
            Symptom::NoLongerFails,
            Symptom::NotImplemented,
        ];
        // Nothing is known of the symptoms of a user's own oracle.
        self.code.parse::<Symptom>().is_err()
            || matches!(self.class(), Some(Class::Value | Class::Diff))
            || compares.into_iter().any(|symptom| self.is(symptom))
            || self.has_message(&["provider-produced", "instance-cannot-be-destroyed"])
    }

    /// Whether it is a failure whose message points at one place in the engine, unlike "Cycle".
    pub(crate) fn names_its_source(&self) -> bool {
        self.is(Symptom::Failure)
            && !self.depends_on_values()
            && !self.has_message(&[
                "cycle",
                "invalid-index",
                "snapshot-integrity",
                "replay-of-the-journal",
            ])
    }

    pub(super) fn has_message(&self, starts: &[&str]) -> bool {
        let message = self.parameters.get(1).filter(|_| self.is(Symptom::Failure));
        message.is_some_and(|message| starts.iter().any(|start| message.starts_with(start)))
    }

    /// Whether a scenario's use of `feature` helps to tell two bugs with this symptom apart.
    pub(crate) fn depends_on(&self, feature: Feature) -> bool {
        match feature.descriptor().topic {
            _ if self.is_telling() => false,
            Topic::Incidental => false,
            Topic::Request => true,
            Topic::Values => self.depends_on_values(),
            // A panic names the function that raised it.
            Topic::Other => !self.is_failure(FailureKind::Panic),
        }
    }
}

/// Symptoms that are different views of one kind of mistake. One bug often has several of a class,
/// depending on the command that meets it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Leak,
    SkippedWrite,
    EarlyWrite,
    DeleteOrder,
    Value,
    Diff,
}

impl Display for SymptomCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", [&self.code].into_iter().chain(&self.parameters).chain(&self.at).join(" "))
    }
}

/// A symptom with its parameters filled in: its code, its wording, and the parameters as worded.
pub(crate) struct Worded(pub SymptomCode, pub String, pub Vec<String>);

impl Symptom {
    pub(crate) fn of(self, parameters: impl IntoIterator<Item = impl Display>) -> Worded {
        let parameters = parameters.into_iter().map(|one| one.to_string()).collect_vec();
        let words = self.wording().split("{}").interleave(parameters.iter().map(String::as_str));
        let words = words.collect();
        Worded(SymptomCode::new(<&str>::from(self), &parameters), words, parameters)
    }
}

impl From<Symptom> for Worded {
    fn from(symptom: Symptom) -> Self {
        symptom.of([""; 0])
    }
}

/// A variant's name, in kebab case, is the stored code, so it must never change.
macro_rules! symptoms {
    ($($name:ident = $wording:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
        #[strum(serialize_all = "kebab-case")]
        pub(crate) enum Symptom { $($name),* }

        impl Symptom {
            fn wording(self) -> &'static str {
                match self { $(Self::$name => $wording),* }
            }
        }
    };
}

symptoms! {
    // no-crash
    Failure = "{}: {}",
    // expressions. The parameter is mostly a function or a piece of syntax.
    CallPanics = "{} panics",
    PanicsOnUnknown = "{} panics on an unknown argument",
    PanicsOnMark = "{} panics on a sensitive argument",
    FailsOnUnknown = "an unknown argument makes a call fail: {}",
    FailsOnMark = "{} fails on a sensitive argument",
    PlannedResultIsWrong = "{} has a wrong result in the plan",
    MarkChangesResult = "a sensitive argument changes the result of {}",
    ResultLacksMark = "{} drops a sensitive mark",
    ErrorQuotesSecret = "an error of {} quotes a sensitive value",
    // mistakes
    MistakeIsAccepted = "{} is accepted",
    WritesDespiteMistake = "{} is refused only after a write",
    ErrorHasNoPlace = "an error gives no place in the source: {}",
    MistakePrintsSecret = "a sensitive value in {} is printed",
    ValidateRejects = "validate rejects a config that applies: {}",
    ValidateAccepts = "validate accepts a mistake that the plan refuses: {}",
    // ephemeral and provider-calls
    IsStored = "{} holds {}",
    IsNeverClosed = "an ephemeral resource is never closed",
    FailureLeavesOpen = "a command that fails leaves an ephemeral resource open",
    IsUsedAfterClose = "an ephemeral value is used after its resource is closed",
    StaleArgument = "a write has {} wrong",
    WrongConfiguration = "the wrong provider configuration serves an object",
    RequestLacks = "the {} of an object lacks {}",
    ActionIsSkipped = "an action is not invoked",
    ActionUncalledFor = "an action is invoked uncalled for",
    ActionIsOutOfOrder = "an action is invoked on the wrong side of its write",
    // hooks, policies, stored-inputs and raw-config
    HookIsSkipped = "the hook {} a {} does not run",
    HookUncalledFor = "a hook runs uncalled for",
    PolicyIsSkipped = "a resource is written without its policy check",
    StackPolicyMisses = "a policy on the stack does not see a resource",
    InputLosesMark = "a refresh stores a secret input as plain text",
    RawConfigHasMore = "the raw config has {} that the program leaves out",
    // printed-plan
    ChangeIsNotPrinted = "the printed plan lacks {}",
    EmptyIsNotPrinted = "the printed plan lacks a change between null and an empty string",
    UnplannedIsPrinted = "the printed plan has {} that is not planned",
    WrongSummary = "the summary of the plan does not add up",
    // import, upgrade and deletion
    ImportPlansChange = "an import plans a change",
    UpgradePlans = "an upgrade plans {}",
    DeletionUnnoticed = "its deletion goes unnoticed",
    NotMadeAgain = "it is not made again after its deletion",
    ImportLeavesUnset = "an import leaves a value unset, and plans an update to write it",
    // outside-edit and data-source
    EditUnnoticed = "an edit outside goes unnoticed",
    EditNotMended = "an edit outside is not undone by the next apply",
    DataSourceDisagrees = "its data source reads another value",
    DataSourceLeavesUnset = "its data source leaves a value unset",
    // secrecy and state-integrity
    SecretPrinted = "a sensitive value is printed",
    MarkIsLost = "{} lacks a sensitive mark",
    UnsoundEntry = "an entry in state {}",
    // hands-off
    DestroyWrites = "a destroy makes or changes an object",
    DestroyDeletesUntracked = "a destroy deletes an object that is not in state",
    DestroyReadsUntracked = "a destroy reads an object that is not in state",
    RetainedIsDeleted = "an object that is to be retained is deleted",
    ProtectedIsDeleted = "a destroy that excludes protected objects deletes one",
    BookkeepingWrites = "{} writes to the object",
    // recovery
    DeletedTwice = "an object is deleted twice",
    DestroyLeavesState = "after a failure, a destroy leaves an object in state",
    StaysDeposed = "after a failure, an apply leaves a deposed object",
    StaysTainted = "after a failure, an apply leaves a tainted object",
    StaysAbsent = "after a failure, an apply leaves an instance with no object",
    SavedStateLacksWrite = "a state saved in mid-apply lacks an earlier {}",
    HalfMadeIsTrusted = "a half-created object is stored as sound",
    HalfMadeIsLeft = "a half-written object is not written again",
    HalfMadeLosesDependency = "a half-created object is stored without a dependency",
    DeposedForNothing = "a failed create leaves the old object deposed",
    FailureDeletesKept = "a command that fails deletes an object that was to stay",
    DoesNotContinue = "after an error, an independent resource is left unwritten",
    // create-before-destroy
    ReplacedNotDeleted = "a replaced object is never deleted",
    ReplacementOrder = "a replacement wrongly {}s first",
    WritesDependOnRefresh = "the writes depend on refresh",
    // clean-refresh and convergence
    DirtyRefresh = "a refresh after an apply reports a change",
    PlansAgain = "the same config plans {} again",
    DefersAgain = "the same config defers a read again",
    OutputChangesAgain = "the same config changes an output again",
    // ignore-changes
    IgnoredIsPlanned = "an ignored difference is planned",
    OtherIsSwallowed = "a difference elsewhere is swallowed",
    UpdateChangesIgnored = "an update changes an ignored value",
    ReplacementKeepsIgnored = "a replacement keeps the old value at {} ignored path",
    RefreshReportsIgnored = "a refresh reports ignored drift",
    RefreshSwallowsDrift = "a refresh swallows drift elsewhere",
    // agreement
    PeerDecidesOtherwise = "it decides on {} where its peer decides on {}",
    PlansDifferentlyTwice = "asked twice, it plans differently",
    FlagChangesDiff = "a flag that should change nothing changes the diff",
    PeerPresentsOtherwise = "it presents the same decision differently",
    // no-leak
    Leak = "a live object is not in state",
    ObjectOutlives = "the real object outlives {}",
    StateKeepsGone = "state has an object that is gone",
    // plan-matches-apply
    PlannedInstanceMissing = "the planned state has an instance that state then lacks",
    UnplannedInstance = "the planned state lacks an instance that state then has",
    ProvisionerSkipped = "a {} provisioner does not run",
    ProvisionerUncalledFor = "a {} provisioner runs uncalled for",
    TargetedWriteMissing = "under targets, a planned write is missing from {}",
    WriteMissing = "a planned {} is missing from {}",
    UnplannedWrite = "{} has a write that was not planned",
    // dependency-order
    WrittenBeforeDependency = "a dependent is written before its dependency",
    WrittenAfterFailure = "a dependent is written although its dependency failed",
    DeletedBeforeDependent = "a dependency is deleted before its dependent",
    DeletedBeforeUpdate = "an old object is deleted before its dependent is updated",
    DeletedAfterUpdate = "a removed dependent is deleted after its dependency is updated",
    RefersToDeleted = "a surviving object refers to a deleted one",
    DependentSurvives = "a dependency is deleted while its dependent survives",
    DependencyForgotten = "state forgets a dependency that still holds",
    // history-independence
    StateLosesFlag = "state loses create_before_destroy",
    StateLosesDependency = "state loses a dependency",
    StateKeepsRead = "state keeps a data source that should be gone",
    StateLacksRead = "state lacks a data source",
    StateMisrecords = "state does not record {} as configured",
    ComputedValueStays = "an Optional+Computed value stays after it is removed",
    WriteIsLost = "a configured value does not reach the real object",
    ValueLivesOn = "a removed value lives on in the real object",
    RemovedValueStays = "remove it, and its old value stays",
    StateDependsOnHistory = "state depends on history",
    ComputedDependsOnHistory = "a computed value depends on history",
    ObjectDependsOnHistory = "the real object depends on history",
    // matches-model
    PlansInstead = "it plans {} in place of {}",
    OutputIsLost = "state loses an output",
    ImportNotShown = "the plan does not show an import",
    GuardIgnored = "{} does not stop it",
    ReadAtWrongTime = "a data source is wrongly read {}",
    NotRead = "a data source that the apply needs is not read",
    TaintLeavesNoMark = "a taint leaves no mark",
    TaintChanges = "an object becomes {} unasked",
    NotRefreshed = "a refresh does not read an object",
    ReadWithoutRefresh = "without a refresh, an object is read",
    // diff-presentation and equivalence
    WrongExitCode = "the exit code says {}, unlike the plan",
    ChangeNotShown = "a change is not shown",
    NoChangeShowsPath = "no change shows a path",
    NoCauseShown = "a replacement names no cause",
    IgnoredIsShown = "an ignored path is shown",
    EqualIsShown = "a path that is equal on both sides is shown",
    ShownTwice = "a change is shown twice",
    WrongSetIndex = "the diff of a set names the wrong element",
    RewriteDecidesOtherwise = "{}, it decides otherwise",
    // Changes of behaviour, against a baseline.
    Differs = "{} differs",
    NowFails = "it fails where the baseline succeeds: {}",
    NoLongerFails = "it succeeds where the baseline fails: {}",
    NotImplemented = "{}",
    // Any oracle that compares values. The first parameter is what holds the value.
    NumberRounded = "a number is rounded",
    NullAgainstEmpty = "{} mixes up null and empty",
    WrongValue = "{} has the wrong value",
    WrongSortOfValue = "{} has {} in place of {}",
}
