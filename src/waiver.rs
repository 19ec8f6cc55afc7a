//! The grounds on which an oracle lets a violation pass.
//!
//! Each has a witness in `waivers/`: a scenario in which it applies.
//! `campaign/waiver_witnesses.rs` tests that it does, and that the oracle fires once the ground is
//! taken away.

use crate::trace::{Evidence, Traits};

/// The subjects that a waiver holds for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub(crate) enum Scope {
    #[strum(to_string = "every subject")]
    All,
    #[strum(to_string = "Terraform and OpenTofu")]
    Terraform,
    Pulumi,
    #[strum(to_string = "the SDK layers")]
    Sdk,
    #[strum(to_string = "real providers")]
    Provider,
}

macro_rules! source {
    (terraform $page:literal) => {
        concat!("https://developer.hashicorp.com/terraform/", $page)
    };
    (opentofu $page:literal) => {
        concat!("https://github.com/opentofu/opentofu/blob/main/docs/", $page)
    };
    (opentofu_source $file:literal) => {
        concat!("https://github.com/opentofu/opentofu/blob/v1.11.5/internal/", $file)
    };
    (hcl $page:literal) => {
        concat!("https://github.com/hashicorp/hcl/blob/main/", $page)
    };
    (pulumi $page:literal) => {
        concat!("https://www.pulumi.com/docs/iac/", $page)
    };
    (bridge $page:literal) => {
        concat!("https://github.com/pulumi/pulumi-terraform-bridge/blob/v3.133.0/", $page)
    };
    (samestate $page:literal) => {
        concat!("samestate's docs/", $page)
    };
}

/// A row is `Name: subjects, reason, source`.
macro_rules! waivers {
    ($($name:ident: $scope:ident, $reason:literal, $site:ident $page:literal;)*) => {
        /// Its id is its name in kebab case.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumIter)]
        #[strum(serialize_all = "kebab-case")]
        pub(crate) enum Waiver { $($name),* }

        impl Waiver {
            pub(crate) fn scope(self) -> Scope {
                match self { $(Self::$name => Scope::$scope),* }
            }

            pub(crate) fn reason(self) -> &'static str {
                match self { $(Self::$name => $reason),* }
            }

            /// The page that documents the behaviour.
            pub(crate) fn source(self) -> &'static str {
                match self { $(Self::$name => source!($site $page)),* }
            }
        }
    };
}

impl Waiver {
    pub(crate) fn holds_for(self, traits: &Traits) -> bool {
        match self.scope() {
            Scope::All => true,
            Scope::Terraform => traits.binding_plan,
            Scope::Pulumi => !traits.binding_plan,
            Scope::Sdk => traits.sees_quirks || traits.has_no_null,
            Scope::Provider => traits.gives(Evidence::ObservedObject),
        }
    }
}

waivers! {
    // Decisions
    CannotTell: All, "the model cannot tell", samestate "design.md";
    ChoiceIsOpen: All, "the model leaves the choice open", terraform "plugin/sdkv2/schemas/schema-behaviors";
    DecidedAfresh: Pulumi, "decided afresh once known", pulumi "concepts/how-pulumi-works/";
    SensitivityChanges: All, "only sensitivity changes", terraform "language/functions/sensitive";
    UnknownsTurnOutEqual: All, "unknowns turned out equal", opentofu "resource-instance-change-lifecycle.md";
    ConfigCallsForWrite: All, "the config calls for a write", terraform "language/import";

    // Two subjects
    OnlyOnePlanBinds: All, "only one plan binds", pulumi "concepts/how-pulumi-works/";
    TargetsReachDifferently: All, "engines draw the line around targets differently", pulumi "guides/basics/targeted-updates/";
    EnginesDiffer: All, "the engines are meant to differ", pulumi "guides/basics/targeted-updates/";
    OneSdkHasNull: All, "only one SDK can tell null from empty", terraform "plugin/framework-benefits";

    // ignore_changes
    IgnoredPathIsMissing: All, "an ignored path is missing on one side", pulumi "concepts/resources/options/ignorechanges/";
    RefersToUnpredicted: All, "it refers to a value that the model cannot tell", samestate "design.md";
    DefaultFillsIgnoredNull: All, "a default fills an ignored null", terraform "plugin/framework/resources/default";
    RemadeOutsideTargets: Pulumi, "what is outside the targets is remade as it was", pulumi "guides/basics/targeted-updates/";

    // Values that depend on history
    IgnoredKeepsFirstValue: All, "an ignored path keeps its first value", terraform "language/meta-arguments/lifecycle";
    ComputedValueStays: All, "an Optional+Computed value stays", opentofu "resource-instance-change-lifecycle.md";
    RefersToHistory: All, "it refers to a value that may depend on history", terraform "language/meta-arguments/lifecycle";
    PartsDependOnHistory: All, "a value may depend on history", terraform "cli/commands/plan#resource-targeting";

    // Objects that state and the cloud do not both have
    Forgotten: All, "forgotten", terraform "language/state/remove";
    RetainedOnDelete: Pulumi, "retained on delete", pulumi "concepts/resources/options/retainondelete/";
    DeletedWithAnother: Pulumi, "deleted with another resource", pulumi "concepts/resources/options/deletedwith/";
    DeletedOutside: All, "deleted outside", terraform "cli/commands/plan#planning-options";
    DeleteFailedLate: All, "its delete failed after taking effect", terraform "plugin/framework/resources/delete";
    DestroyLeavesForgotten: Terraform, "a destroy may leave what is to be forgotten", terraform "language/state/remove";

    // Order
    DependencyDeletesFirst: All, "a dependency deletes first", pulumi "concepts/resources/options/deletebeforereplace/";
    FlagFromOutsideTargets: Terraform, "the flag may come from outside the targets", terraform "cli/commands/plan#resource-targeting";
    HeldByExcluded: Pulumi, "what is excluded still needs it", pulumi "guides/basics/targeted-updates/";
    DependencyWithdrawn: All, "the config has withdrawn the dependency", opentofu "destroying.md";
    ProviderNeedsIt: Terraform, "its provider needs the dependency's new object first", opentofu_source "tofu/transform_destroy_edge.go";
    LinkIsGone: Pulumi, "the link between them is gone", pulumi "concepts/resources/options/dependson/";
    StaleIdStays: All, "the config lets the stale id stay", terraform "language/meta-arguments/lifecycle";
    ApplyNamesDependency: All, "the apply names the dependency", terraform "cli/commands/plan#resource-targeting";
    ProvisionerIsSkipped: Terraform, "a tainted or deposed object skips its provisioner", terraform "language/provisioners";

    // What is shown
    WriteIsFinished: Pulumi, "its last write is finished", pulumi "concepts/how-pulumi-works/";
    ReplacedOnRequest: All, "replaced on request, or along with a dependency", terraform "cli/commands/plan#planning-options";
    ReplacementStartsAfresh: All, "a replacement starts from its config", pulumi "concepts/resources/options/ignorechanges/";
    SdkEmptiesNull: Sdk, "its SDK turns null into empty", terraform "plugin/sdkv2/resources/data-consistency-errors";
    ReportHasNoValues: Sdk, "its report cannot be told from null against empty", terraform "plugin/sdkv2/resources/data-consistency-errors";
    ImportStoresSpelling: Sdk, "an import stores the API's spelling", terraform "plugin/framework/resources/import";
    EmptyIsPrintedAsNull: Terraform, "an attribute's empty string is printed as null", opentofu_source "command/jsonformat/differ/block.go";
    ValueOutlivesMark: All, "a value outlives its mark", terraform "language/functions/sensitive";
    ImportHasNoMarks: All, "an imported object has no marks", terraform "language/functions/sensitive";
    BridgeFillsDefault: Pulumi, "the bridge fills in a default before the provider is called", bridge "pkg/tfbridge/schema.go";

    // Expressions
    ArgumentIsSkipped: Terraform, "known arguments let it skip one that fails", hcl "hclsyntax/spec.md#conditional-operator";
    EmptySplatHidesType: Terraform, "a splat of nothing never looks for its attribute", terraform "language/expressions/splat#single-values-as-lists";

    // Refusals that the model predicts
    InjectedFault: All, "the scenario fails the call", samestate "scenarios.md";
    Interrupted: All, "the scenario interrupts the command", samestate "scenarios.md";
    Killed: All, "an engine that is killed cannot save what it has just made", samestate "scenarios.md";
    Mistaken: Terraform, "the config has a mistake", samestate "scenarios.md";
    ProviderIsNotKnown: Terraform, "the import command needs a provider configuration that is known", terraform "cli/commands/import#provider-configuration";
    AddressConflict: All, "the history puts two objects at one address", terraform "language/modules/develop/refactoring";
    Protect: Pulumi, "the resource is protected", pulumi "concepts/resources/options/protect/";
    PreventDestroy: Terraform, "prevent_destroy stops the plan", terraform "language/meta-arguments/lifecycle";
    PreconditionFails: Terraform, "a precondition fails", terraform "language/validate";
    UpdateOfDeleted: All, "without a refresh, it updates a deleted object", terraform "cli/commands/plan#planning-options";
    ImportIsReplaced: Pulumi, "an imported resource cannot be replaced", pulumi "concepts/resources/options/import/";
    ImportDiffers: Pulumi, "this release refuses an import whose inputs differ", pulumi "concepts/resources/options/import/";
    NothingToImport: All, "there is no object to import", terraform "plugin/framework/resources/import";
    AlreadyManaged: All, "the import's address is taken", terraform "cli/import/usage";
    DuplicateSetElement: Sdk, "a set has one element twice", terraform "plugin/framework/handling-data/types/set";
    IgnoredValueConflicts: Pulumi, "an ignored value is checked with the new ones, and conflicts", pulumi "concepts/resources/options/ignorechanges/";
    IgnoredPathIsRefused: Pulumi, "this release refuses an ignored path that state lacks", pulumi "concepts/resources/options/ignorechanges/";
    MoveOutsideTargets: Terraform, "a move lies outside the targets", terraform "cli/commands/plan#resource-targeting";
    NeedsMoreTargets: Pulumi, "a target needs something outside the targets", pulumi "guides/basics/targeted-updates/";
    TargetIsNotInStack: Pulumi, "a named resource is not in the stack", pulumi "guides/basics/targeted-updates/";
    NotInState: All, "a state command names what state lacks", terraform "cli/commands/state/rm";
    EntryIsNeeded: Pulumi, "the entry to remove is protected, needed or ambiguous", pulumi "cli/commands/pulumi_state_delete/";

    // Real providers
    ProviderRefuses: Provider, "the provider refused the config", terraform "plugin/framework/diagnostics";
    OlderReleasesDoing: Provider, "it is the older release's doing", samestate "providers.md";
    NewReleaseStoresMore: Provider, "a new release may store more than the older one did", terraform "plugin/framework/resources/state-upgrade";
    Volatile: Provider, "it is marked as volatile", samestate "providers.md";
    OnlyNeeded: Provider, "it is only needed here", samestate "providers.md";
    LeftToAnotherRule: Provider, "another rule says it better", samestate "providers.md";
    InvisibleToImport: Provider, "it is marked as invisible to import", terraform "plugin/testing/acceptance-tests/import-mode";
    SecretIsNotRead: Provider, "a secret cannot be read back", terraform "plugin/testing/acceptance-tests/import-mode";
    TakenForTheSame: Provider, "the provider takes the two values for the same", terraform "plugin/sdkv2/schemas/schema-behaviors";
    ComesOfRefresh: Provider, "it comes of a refresh, which is judged by itself", terraform "plugin/sdkv2/resources/data-consistency-errors";
    Random: Provider, "it is random", samestate "providers.md";
    FollowsFromAnother: Provider, "it may follow from a value that differs by rights", terraform "plugin/sdkv2/schemas/schema-behaviors";
    StateShowsIt: Provider, "state shows the value that stayed", samestate "providers.md";
}
