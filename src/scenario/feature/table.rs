//! One row for each feature. The order of the rows means nothing.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Exclusion::{Framework, Sdkv2, TerraformData, ValueScenarios};
use super::Topic::{Incidental, Request, Values};
use super::usage::{self, CROWD, Usage as In};
use super::{Descriptor, NEVER, Tier, Topic};
use crate::scenario::{
    self, Command, Configuration, Declared, FORBIDDEN, ImportForm, KEY, Mode, Operation, Pick,
    Quirk, Removal, Repeat, Role, SECRET, Type, Value,
};

const ALL: [u64; 3] = [0, 0, 0];
const HCL: [u64; 3] = [0, 0, NEVER];
const PULUMI: [u64; 3] = [NEVER, NEVER, 0];

/// A row is `Name: tier, first releases, usage test`, then any other field of [`Descriptor`].
macro_rules! features {
    ($($(#[doc = $doc:literal])* $name:ident: $tier:ident, $since:expr, $usage:expr
        $(, $field:ident: $value:expr)*;)*) => {
        /// One thing that a scenario can use. The order of the variants may change.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, strum::Display)]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case")]
        #[non_exhaustive]
        #[allow(missing_docs, reason = "most are named after a part of the language")]
        pub enum Feature { $($(#[doc = $doc])* $name),* }

        pub(super) static DESCRIPTORS: &[(Feature, Descriptor)] = {
            use Feature::*;
            &[$(($name, Descriptor { about: concat!($($doc),*), $($field: $value,)* ..row(Tier::$tier, $since, $usage) })),*]
        };
    };
}

const fn row(tier: Tier, since: [u64; 3], usage: In) -> Descriptor {
    Descriptor {
        about: "",
        tier,
        since,
        usage,
        needs: &[],
        topic: Topic::Other,
        is_means: false,
        stands_in_for: None,
        cost: 4,
        exclusions: &[],
        reaches_sdk: false,
    }
}

features! {
    Number: Core, ALL, In::Type(|kind| *kind == Type::Number), topic: Values,
        is_means: true;
    Bool: Core, ALL, In::Type(|kind| *kind == Type::Bool), topic: Values,
        is_means: true;
    List: Core, ALL, In::Type(|kind| matches!(kind, Type::List(_)) && !kind.is_block()),
        topic: Values, cost: 2,
        is_means: true;
    Set: Core, ALL, In::Type(|kind| matches!(kind, Type::Set(_)) && !kind.is_block()), topic: Values;
    Map: Core, ALL, In::Type(|kind| matches!(kind, Type::Map(_))), topic: Values;
    Object: Core, ALL, In::Type(|kind| matches!(kind, Type::Object(_))),
        topic: Values, exclusions: &[Sdkv2];
    /// A collection of collections or of objects.
    NestedCollection: Core, ALL,
        In::Type(|kind| !kind.is_block() && kind.element().is_some_and(|of| !of.is_scalar())),
        topic: Values, exclusions: &[Sdkv2];
    SingleBlock: Core, ALL, In::Type(|kind| matches!(kind, Type::Block(_))), topic: Values, cost: 2,
        is_means: true;
    ListBlock: Core, ALL, In::Type(|kind| matches!(kind, Type::List(_)) && kind.is_block()),
        topic: Values;
    SetBlock: Core, ALL, In::Type(|kind| matches!(kind, Type::Set(_)) && kind.is_block()),
        topic: Values, cost: 5;
    Required: Core, ALL, In::Attribute(|name, own| own.mode == Mode::Required && name != KEY),
        topic: Values,
        is_means: true;
    Computed: Core, ALL, In::Attribute(|_, own| own.mode == Mode::Computed), topic: Values;
    OptionalComputed: Core, ALL, In::Attribute(|_, own| own.mode == Mode::OptionalComputed),
        topic: Values;
    Default: Core, ALL, In::Attribute(|_, own| !own.default.is_null()), topic: Values;
    /// A default on something other than a string, number or bool.
    CollectionDefault: Core, ALL,
        In::Attribute(|_, own| !own.default.is_null() && !own.kind.is_scalar()),
        needs: &[Default], topic: Values, exclusions: &[Sdkv2];
    ForceNew: Core, ALL, In::Attribute(|_, own| own.force_new), cost: 5,
        is_means: true, stands_in_for: Some(Replace);
    Sensitive: Core, ALL, In::Attribute(|_, own| own.sensitive), exclusions: &[TerraformData];
    Null: Core, ALL, In::Value(|_, value| value.is_null()), topic: Values,
        is_means: true;
    /// `""`, `0`, `false` or an empty collection.
    Zero: Core, ALL,
        In::Value(|kind, value| value.is_zero() && kind.fields().is_none() && !kind.is_block()),
        topic: Values, cost: 1;
    /// Text or a map key that needs quoting or escaping.
    AwkwardText: Core, ALL, In::Value(usage::has_awkward_text), topic: Values;
    Reference: Core, ALL, In::Reference(|_| true), exclusions: &[ValueScenarios],
        is_means: true, stands_in_for: Some(DependsOn);
    DependsOn: Core, ALL, In::Block(|own| !own.depends_on.is_empty()), cost: 1,
        is_means: true;
    CreateBeforeDestroy: Core, ALL, In::Block(|own| own.create_before_destroy),
        exclusions: &[ValueScenarios];
    IgnoreAttribute: Core, ALL, In::IgnoredPath, cost: 1;
    IgnoreKey: Core, ALL, In::IgnoredPath, needs: &[Map], cost: 2;
    IgnoreIndex: Core, ALL, In::IgnoredPath, cost: 2;
    IgnoreAll: Core, ALL, In::IgnoredPath, exclusions: &[ValueScenarios];
    /// An `ignore_changes` path whose parent is absent from the config, such as `tags.k` when
    /// `tags` is unset.
    IgnoreMissing: Core, [0, 0, 190],
        In::Block(|own| own.ignore_changes.iter().any(|path| !own.has_way_to(path))),
        topic: Incidental, cost: 0;
    AddResource: Core, ALL, In::Presence(|was_declared, _| !was_declared), cost: 2,
        is_means: true;
    RemoveResource: Core, ALL, In::Presence(|_, is_declared| !is_declared), cost: 1,
        is_means: true;
    ChangeValue: Core, ALL, In::NewValue(|new| !new.is_null()), topic: Incidental, cost: 1;
    UnsetValue: Core, ALL, In::NewValue(Value::is_null), topic: Values, cost: 2,
        is_means: true;
    Reorder: Core, ALL, In::Edit(usage::is_reordered), topic: Values,
        is_means: true;
    /// A return to the config of an earlier step.
    Revert: Core, ALL, In::Scenario(usage::has_revert), topic: Incidental, cost: 0;
    ToggleLifecycle: Core, ALL, In::Edit(usage::has_other_settings), cost: 2;
    Drift: Core, ALL, In::Drift(|it| matches!(it, scenario::Drift::Set { .. })),
        cost: 5, exclusions: &[TerraformData],
        is_means: true;
    Deletion: Core, ALL, In::Drift(|it| matches!(it, scenario::Drift::Delete { .. })),
        cost: 5, exclusions: &[TerraformData, ValueScenarios];
    Plan: Core, ALL, In::Commands(&[Command::Plan]),
        is_means: true;
    SavedPlan: Core, ALL, In::Commands(&[Command::SavedPlan]), cost: 5,
        is_means: true, stands_in_for: Some(Plan);
    RefreshOnly: Core, ALL, In::Commands(&[Command::RefreshOnly, Command::SavedRefresh]),
        topic: Request;
    Destroy: Core, ALL, In::Commands(&[Command::Destroy, Command::SavedDestroy]),
        topic: Request, exclusions: &[ValueScenarios];
    NoRefresh: Core, ALL, In::Step(|step| !step.refresh), topic: Request;
    Replace: Core, ALL, In::Step(|step| !step.replace.is_empty()), cost: 1,
        is_means: true;
    ApiReorders: Core, ALL, In::Attribute(|_, own| own.quirk == Some(Quirk::Reorders));
    ApiEmptyForAbsent: Core, ALL, In::Attribute(|_, own| own.quirk == Some(Quirk::EmptyForAbsent));
    ApiUpperCases: Core, ALL, In::Attribute(|_, own| own.quirk == Some(Quirk::UpperCases));
    NewAttribute: Core, ALL, In::NewSchema(|old, _| old.is_none()), exclusions: &[TerraformData],
        is_means: true;
    NewDefault: Core, ALL,
        In::NewSchema(|old, new| old.is_some_and(|old| old.default != new.default)),
        needs: &[Default], exclusions: &[TerraformData];
    SchemaUpgrade: Core, ALL, In::Scenario(usage::has_schema_upgrade), exclusions: &[TerraformData];

    IgnoreWildcard: Resource, PULUMI, In::IgnoredPath, needs: &[List, ListBlock, SetBlock, Reorder];
    ReplaceOnChanges: Resource, PULUMI, In::Block(|own| !own.replace_on_changes.is_empty()),
        is_means: true, stands_in_for: Some(Replace);
    Secret: Resource, PULUMI, In::Block(|own| !own.secrets.is_empty());
    Protect: Resource, PULUMI, In::Block(|own| own.protect), exclusions: &[ValueScenarios];
    RetainOnDelete: Resource, PULUMI, In::Block(|own| own.retain_on_delete),
        exclusions: &[ValueScenarios];
    DeletedWith: Resource, PULUMI, In::Block(|own| own.deleted_with.is_some()),
        exclusions: &[ValueScenarios];
    Import: Resource, [5, 0, 0], In::Block(|own| own.import), topic: Request;
    Target: Resource, ALL, In::Step(|step| !step.command.edits_state() && !step.targets.is_empty()),
        topic: Request, exclusions: &[ValueScenarios];
    NestedAttribute: Resource, ALL,
        In::Scenario(|all| all.all_schemas().any(|(_, schema)| schema.nested_attributes)),
        needs: &[SingleBlock, ListBlock, SetBlock], topic: Values, exclusions: &[Sdkv2];

    Move: Structure, [1, 0, 0],
        In::Step(|step| !step.moved.is_empty() && step.command != Command::StateMove), topic: Request,
        reaches_sdk: true;
    Count: Structure, ALL, In::Block(|own| matches!(own.repeat, Some(Repeat::Count(_)))), cost: 2,
        is_means: true;
    ForEach: Structure, ALL, In::Block(|own| matches!(own.repeat, Some(Repeat::ForEach(_)))), cost: 5,
        is_means: true, stands_in_for: Some(Count);
    /// A `count` or `for_each` taken from the instances of another resource.
    Chained: Structure, ALL, In::Block(|own| matches!(own.repeat, Some(Repeat::Like(_)))),
        needs: &[Count], cost: 5,
        is_means: true, stands_in_for: Some(DependsOn);
    NoInstances: Structure, ALL, In::Instances(|count| count == 0), needs: &[Count];
    /// Dozens of instances.
    Crowd: Structure, ALL, In::Instances(|count| count >= CROWD), needs: &[Count],
        is_means: true;
    Resize: Structure, ALL, In::Edit(|old, new| old.repeat != new.repeat), needs: &[Count], cost: 2,
        is_means: true;
    Splat: Structure, ALL, In::Reference(|to| to.pick == Pick::All),
        needs: &[Count, Reference, Function],
        is_means: true;
    OwnKey: Structure, ALL, In::Reference(|to| to.pick == Pick::Own), needs: &[ForEach, Reference],
        is_means: true;
    WholeObject: Structure, HCL, In::Reference(|to| to.whole), needs: &[Reference],
        is_means: true;
    Length: Structure, HCL, In::Call, needs: &[Count];
    /// Nested blocks that are written once, for each element of a collection.
    DynamicBlock: Structure, ALL, In::Call, needs: &[ListBlock, SetBlock, Reference, Distinct],
        exclusions: &[TerraformData],
        reaches_sdk: true;
    /// A `dynamic` block over a collection that may be sensitive, which older releases refuse.
    SensitiveForEach: Structure, [10, 9, 0], In::Value(|_, value| value.has_sensitive_for_each()),
        needs: &[DynamicBlock, SensitiveFunction], exclusions: &[TerraformData], reaches_sdk: true;
    Distinct: Structure, HCL, In::Call, needs: &[List],
        is_means: true;
    Module: Structure, ALL, In::Block(|own| own.is_module());
    NestedModule: Structure, ALL, In::Block(|own| own.is_module() && own.name.contains('.')),
        needs: &[Module];
    RepeatedModule: Structure, ALL, In::Block(|own| own.is_module() && own.repeat.is_some()),
        needs: &[Module, Count];
    DataSource: Structure, ALL, In::Block(|own| own.role == Role::Data), exclusions: &[TerraformData];
    Output: Structure, ALL, In::Step(|step| !step.outputs.is_empty()), cost: 2,
        is_means: true,
        reaches_sdk: true;
    Local: Structure, HCL, In::Call,
        is_means: true;
    Variable: Structure, HCL, In::Call,
        is_means: true;
    Validation: Structure, HCL, In::Call, topic: Request;
    ModuleOutput: Structure, HCL, In::Call,
        is_means: true;
    Function: Structure, ALL, In::Call,
        is_means: true;
    Arithmetic: Structure, HCL, In::Call, needs: &[Number],
        is_means: true;
    /// A number that a double cannot hold, or only just.
    EdgeNumber: Structure, HCL, In::Value(usage::is_edge_number), needs: &[Number];
    /// An attribute of any type.
    Dynamic: Structure, ALL, In::Type(|kind| *kind == Type::Dynamic), topic: Values, cost: 5, exclusions: &[Sdkv2],
        reaches_sdk: true;
    /// A secret string that the config writes only in sensitive places.
    SecretText: Structure, ALL,
        In::Value(|_, value| value.as_str().is_some_and(|text| text.starts_with(SECRET))),
        needs: &[Sensitive], topic: Incidental, cost: 0,
        reaches_sdk: true;
    SensitiveFunction: Structure, ALL, In::Call, needs: &[SecretText], cost: 2,
        stands_in_for: Some(Sensitive),
        reaches_sdk: true;
    SensitiveVariable: Structure, HCL, In::Call, needs: &[SecretText];
    SensitiveOutput: Structure, HCL, In::Call, needs: &[SecretText];
    Precondition: Structure, [2, 0, NEVER], In::Block(|own| !own.precondition.is_null());
    FailingCondition: Structure, [2, 0, NEVER],
        In::Block(|own| own.precondition.as_str() == Some(FORBIDDEN)),
        needs: &[Precondition], topic: Request;
    Postcondition: Structure, [2, 0, NEVER], In::Block(|own| own.postcondition), topic: Request;
    MoveInstance: Structure, [1, 0, 0], In::Step(|step| step.moved.iter().any(|one| !one.is_whole())),
        needs: &[Move, Count],
        is_means: true;
    MoveModule: Structure, [1, 0, 0], In::Scenario(usage::has_module_move), needs: &[Move, Module];
    Forget: Structure, [7, 7, NEVER], In::Step(|step| step.removed.values().contains(&Removal::Forget)),
        needs: &[RemoveResource], topic: Request;
    Removed: Structure, [7, 10, NEVER],
        In::Step(|step| step.removed.values().contains(&Removal::Destroy)),
        needs: &[RemoveResource], topic: Request;
    /// A resource that stays in the config, with `enabled = false`.
    Disabled: Structure, [NEVER, 11, NEVER], In::Step(|step| step.disabled().next().is_some()),
        needs: &[RemoveResource], topic: Request;
    /// An `import` block that stays in the config after use, or that is combined with references or
    /// with a command other than a plain apply.
    ImportBlock: Structure, [5, 0, 0], In::Scenario(usage::has_lasting_import), needs: &[Import],
        is_means: true;
    ImportCommand: Structure, ALL, In::Commands(&[Command::Import]), topic: Request,
        reaches_sdk: true;
    StateMove: Structure, ALL, In::Commands(&[Command::StateMove]), topic: Request;
    StateRemove: Structure, ALL, In::Commands(&[Command::StateRemove]), topic: Request;
    Taint: Structure, [0, 0, 192], In::Commands(&[Command::Taint]), topic: Request,
        stands_in_for: Some(Replace);
    ReplaceTriggeredBy: Structure, [2, 0, 208], In::Block(|own| !own.replace_triggered_by.is_empty());
    PreventDestroy: Structure, HCL, In::Block(|own| own.prevent_destroy);
    Provisioner: Structure, HCL, In::Block(|own| own.create_provisioner || own.destroy_provisioner);
    /// An unusual way to write the paths of `ignore_changes`.
    Spelling: Structure, ALL, In::Block(|own| own.spelling != scenario::Spelling::Usual),
        needs: &[IgnoreKey, IgnoreIndex];
    Exclude: Structure, [NEVER, 9, 158], In::Step(|step| !step.excludes.is_empty()), topic: Request,
        cost: 5;
    TargetDependents: Structure, PULUMI,
        In::Step(|step| step.with_dependents && step.excludes.is_empty()), needs: &[Target];
    ExcludeDependents: Structure, [NEVER, NEVER, 158],
        In::Step(|step| step.with_dependents && !step.excludes.is_empty()), needs: &[Exclude];
    /// `--target-dependents` on a refresh.
    RefreshDependents: Structure, [NEVER, NEVER, 158],
        In::Step(|step| step.with_dependents && step.excludes.is_empty() && step.command.only_refreshes()),
        needs: &[RefreshOnly, Target, TargetState, TargetDependents];
    /// A target of a destroy or a refresh, or one that the config no longer declares.
    TargetState: Structure, ALL, In::Step(usage::targets_state), needs: &[Target],
        is_means: true;
    SavedRefresh: Structure, HCL, In::Commands(&[Command::SavedRefresh]), needs: &[RefreshOnly],
        is_means: true;
    SavedDestroy: Structure, HCL, In::Commands(&[Command::SavedDestroy]), needs: &[Destroy],
        is_means: true;
    /// A cloud call that fails and has no effect.
    FailBefore: Structure, ALL, In::Step(|step| step.faults.iter().any(|one| !one.takes_effect)),
        topic: Request, exclusions: &[TerraformData],
        reaches_sdk: true;
    /// A cloud call that takes effect, and then fails.
    FailAfter: Structure, ALL, In::Step(|step| step.faults.iter().any(|one| one.takes_effect)),
        topic: Request, cost: 5, exclusions: &[TerraformData],
        stands_in_for: Some(FailBefore),
        reaches_sdk: true;
    DeposedDrift: Structure, ALL, In::Drift(|it| matches!(it, scenario::Drift::DeleteDeposed { .. })),
        needs: &[FailBefore, CreateBeforeDestroy, Replace], exclusions: &[TerraformData];
    Slow: Structure, ALL, In::Scenario(|all| !all.slow.is_empty()),
        topic: Incidental, exclusions: &[TerraformData];
    Interrupt: Structure, ALL, In::Step(|step| step.interrupted),
        topic: Request, exclusions: &[TerraformData];
    /// `kill -9` while the engine waits for a write.
    Kill: Extended, ALL, In::Step(|step| step.killed),
        topic: Request, needs: &[FailBefore], exclusions: &[TerraformData];
    /// A switch of engine or provider release in mid-history. Only a subject that was given
    /// `--upgrade-from` has this feature.
    Upgrade: Structure, [NEVER; 3], In::Step(|step| step.before_upgrade),
        topic: Request, exclusions: &[TerraformData];
    /// Random expressions over the engine's functions, with arguments that are unknown or sensitive.
    Expression: Extended, [4, 0, NEVER], In::Step(|step| !step.expressions.is_empty()), topic: Request;
    /// One mistake in a config, which is then mended.
    Mistake: Extended, [5, 0, NEVER], In::Step(|step| step.mistake.is_some()), topic: Request;
    /// `validate` before an apply, and `show` after it.
    Inspect: Extended, HCL, In::Step(|step| step.inspects), topic: Request;
    JsonSyntax: Extended, HCL, In::Scenario(|all| all.json_syntax), topic: Request;
    /// Addresses in their rarer spellings, such as `resource.TYPE.NAME.0`.
    RareAddress: Extended, HCL, In::Scenario(|all| all.rare_addresses), topic: Request;
    /// Encrypted state and plans, with a key that may change.
    Encryption: Extended, [NEVER, 7, NEVER], In::Step(|step| step.encryption.is_some()),
        topic: Request;

    TypedVariable: Extended, [3, 0, NEVER], In::Call,
        is_means: true;
    /// A variable that is not nullable, and is given null.
    DefaultedVariable: Extended, [1, 0, NEVER], In::Call,
        is_means: true;
    /// A root variable that `-var` or a file sets.
    InputVariable: Extended, [3, 0, NEVER], In::Call,
        is_means: true;
    /// A root variable that `TF_VAR_` sets.
    EnvironmentVariable: Extended, [3, 0, NEVER], In::Call, cost: 5, exclusions: &[TerraformData],
        is_means: true;
    TypedOutput: Extended, [15, NEVER, NEVER], In::Call, cost: 5;
    DeprecatedOutput: Extended, [15, 10, NEVER], In::Call, cost: 5;

    /// An ephemeral resource.
    EphemeralResource: Extended, [10, 11, NEVER], In::Call, needs: &[WriteOnly, Precondition],
        cost: 5, exclusions: &[TerraformData];
    /// An ephemeral variable or output.
    EphemeralValue: Extended, [10, 11, NEVER], In::Call, needs: &[WriteOnly, Precondition],
        exclusions: &[TerraformData];
    WriteOnly: Extended, [11, 11, NEVER], In::Block(|own| !own.write_only.is_null()),
        cost: 5, exclusions: &[TerraformData];

    /// A provider configuration with an alias, on a resource or passed to a module.
    ProviderAlias: Extended, HCL,
        In::Block(|own| matches!(own.provider, Some(Configuration::East | Configuration::West))),
        exclusions: &[TerraformData];
    ProviderForEach: Extended, [NEVER, 9, NEVER],
        In::Block(|own| own.provider == Some(Configuration::PerKey)),
        needs: &[ForEach], cost: 5, exclusions: &[TerraformData];
    /// The same provider under another source address.
    ProviderAddress: Extended, HCL, In::Block(|own| own.provider == Some(Configuration::Fork)),
        cost: 5, exclusions: &[TerraformData];
    /// A provider configuration whose argument the config computes.
    ProviderArgument: Extended, HCL, In::Block(|own| !own.provider_token.is_null()),
        needs: &[Reference], cost: 5, exclusions: &[TerraformData];
    ProviderFunction: Extended, [8, 7, NEVER], In::Call, cost: 5, exclusions: &[TerraformData];
    PrivateData: Extended, HCL, In::Scenario(|all| all.all_schemas().any(|(_, own)| own.private_data)),
        exclusions: &[TerraformData];
    Identity: Extended, [12, NEVER, NEVER],
        In::Scenario(|all| all.all_schemas().any(|(_, own)| own.identity)),
        exclusions: &[TerraformData];
    /// A resource under its type's second name, which a move to it or from it has to cross.
    MoveAcrossTypes: Extended, [8, 10, NEVER], In::Scenario(|all| all.resources().any(|own| own.other_type)),
        needs: &[Move], exclusions: &[TerraformData];

    /// An import of the last instance, or of each.
    ImportInstances: Extended, [5, 0, NEVER],
        In::Block(|own| own.imports_as(ImportForm::Last) || own.imports_as(ImportForm::Each)),
        needs: &[Import, ImportBlock, Count],
        is_means: true;
    ImportForEach: Extended, [7, 7, NEVER], In::Block(|own| own.imports_as(ImportForm::ForEach)),
        needs: &[Import, ImportBlock, ForEach], cost: 5;
    ImportComputedId: Extended, [6, 7, NEVER], In::Block(|own| own.imports_as(ImportForm::ComputedId)),
        needs: &[Import, ImportBlock];
    ImportByIdentity: Extended, [12, NEVER, NEVER], In::Block(|own| own.imports_as(ImportForm::Identity)),
        needs: &[Import, ImportBlock, Identity], exclusions: &[TerraformData];
    /// `-generate-config-out`, and a plan of what it wrote.
    GenerateConfig: Extended, [5, 0, NEVER], In::Block(|own| own.imports_as(ImportForm::Generated)),
        needs: &[Import, ImportBlock, Plan], topic: Request, exclusions: &[TerraformData];

    MapBlock: Extended, HCL, In::Type(|kind| matches!(kind, Type::Map(_)) && kind.is_block()),
        needs: &[Map], topic: Values, cost: 5;
    /// A nested attribute that is itself required, computed, sensitive or force-new.
    NestedSetting: Extended, ALL, In::Attribute(usage::has_nested_setting),
        needs: &[NestedAttribute, SingleBlock, ListBlock], topic: Values, exclusions: &[TerraformData, Framework],
        reaches_sdk: true;
    /// A schema upgrade that turns a number into a string.
    NewType: Extended, ALL, In::NewSchema(|old, new| old.is_some_and(|old| old.was_number != new.was_number)),
        needs: &[Number, SchemaUpgrade], exclusions: &[TerraformData],
        reaches_sdk: true;

    /// A destroy provisioner in a `removed` block.
    RemovedProvisioner: Extended, [9, 10, NEVER],
        In::Step(|step| step.removed.values().contains(&Removal::Deprovision)),
        needs: &[RemoveResource], topic: Request, cost: 5;
    /// An action that a resource's create or update invokes.
    Action: Extended, [14, NEVER, NEVER], In::Block(|own| !own.actions.is_empty()),
        exclusions: &[TerraformData];
    Rewrite: Structure, ALL, In::Scenario(|all| all.rewrite.is_some());

    /// `--run-program` on a refresh or a destroy.
    RunProgram: Structure, [NEVER, NEVER, 165],
        In::Step(|step| step.flags.run_program && !step.command.plans_config()), topic: Request;
    /// `--run-program` on the refresh that comes before a preview or an update.
    RefreshByProgram: Structure, [NEVER, NEVER, 178],
        In::Step(|step| step.flags.run_program && step.command.plans_config()), topic: Request;
    ContinueOnError: Structure, [NEVER, NEVER, 116], In::Step(|step| step.flags.continue_on_error),
        needs: &[FailBefore], topic: Request;
    ExcludeProtected: Structure, PULUMI, In::Step(|step| step.flags.exclude_protected),
        needs: &[Destroy, Protect], topic: Request;
    /// `preview --save-plan`, then `up --plan`.
    UpdatePlan: Structure, PULUMI, In::Step(|step| step.flags.update_plan),
        needs: &[SavedPlan], topic: Request;
    /// State on a service, where the engine holds its journal's replay equal to its snapshot.
    Journal: Structure, [NEVER, NEVER, 205], In::Step(|step| step.flags.journal), topic: Request;
    PolicyPack: Structure, PULUMI, In::Step(|step| step.flags.policy_pack), topic: Request;
    /// `state move` to another stack, and back.
    StackMove: Structure, [NEVER, NEVER, 126], In::Commands(&[Command::StackMove]), topic: Request;
    /// `stack export`, then `stack import`.
    ExportImport: Structure, PULUMI, In::Commands(&[Command::ExportImport]), topic: Request;
    /// A provider that fails in Check or Diff.
    FailInProvider: Structure, PULUMI,
        In::Step(|step| step.faults.iter().any(|one| matches!(one.operation, Operation::Check | Operation::Diff))),
        needs: &[FailBefore], topic: Request;
    /// A program that fails half way.
    FailInProgram: Structure, PULUMI,
        In::Step(|step| step.faults.iter().any(|one| one.operation == Operation::Register)),
        needs: &[FailBefore], topic: Request;
    /// A program that registers its resources side by side.
    Concurrent: Structure, PULUMI, In::Scenario(|all| all.concurrent), topic: Incidental;
    /// A resource, a read or a provider as a parent.
    Parent: Structure, PULUMI, In::Block(|own| own.parent.is_some());
    NewParent: Structure, PULUMI, In::Edit(|old, new| old.parent != new.parent), needs: &[Parent],
        topic: Request;
    ExplicitProvider: Structure, PULUMI, In::Block(|own| own.role == Role::Provider);
    /// A setting of an explicit provider whose change replaces it.
    ProviderRegion: Structure, PULUMI, In::Block(|own| !own.region.is_null()),
        needs: &[ExplicitProvider];
    ProviderVersion: Structure, PULUMI, In::Block(|own| own.provider_version > 0);
    SecondPackage: Structure, PULUMI, In::Block(|own| own.other_package);
    /// `protect` or `retainOnDelete` on a parent, or overruled by a child.
    InheritedOption: Structure, [NEVER, NEVER, 158], In::Step(usage::has_inherited_option),
        needs: &[Module, Parent, Protect, RetainOnDelete];
    Hook: Structure, [NEVER, NEVER, 182], In::Block(|own| own.hooks), needs: &[RunProgram];
    Transform: Structure, PULUMI, In::Block(|own| own.transformed);
    ImportByTransform: Structure, [NEVER, NEVER, 199], In::Block(|own| own.transformed && own.import),
        needs: &[Import, Transform], is_means: true;
    OutputValue: Structure, PULUMI, In::Block(|own| own.output_values), needs: &[Reference];
    /// An import by another id than the object's own.
    ImportNickname: Structure, PULUMI, In::Block(|own| own.imports_as(ImportForm::Nickname)),
        needs: &[Import, ImportBlock];
    /// A provider that leaves the diff to the engine.
    EngineDiff: Structure, PULUMI, In::Scenario(|all| all.all_schemas().any(|(_, own)| own.leaves_diff));
    /// A provider that asks for delete-before-replace.
    ProviderDeletesFirst: Structure, PULUMI,
        In::Scenario(|all| all.all_schemas().any(|(_, own)| own.deletes_first));

    StateFunc: Sdk, ALL, In::Attribute(|_, own| own.is(Declared::StateFunc)),
        needs: &[ApiUpperCases], exclusions: &[Framework];
    /// A set with a hash function of its own.
    SetHash: Sdk, ALL, In::Attribute(|_, own| own.is(Declared::SetHash)),
        needs: &[SetBlock], exclusions: &[Framework];
    CustomizeDiff: Sdk, ALL, In::Attribute(|_, own| own.is(Declared::CustomizeDiff)),
        needs: &[ForceNew], exclusions: &[Framework];
    ConflictsWith: Sdk, ALL, In::Attribute(|_, own| own.is(Declared::ConflictsWith)),
        exclusions: &[Framework];
    Integer: Sdk, ALL, In::Attribute(|_, own| own.is(Declared::Integer)),
        needs: &[Number], topic: Values, exclusions: &[Framework];
    /// A block that is itself computed or force-new.
    BlockSetting: Sdk, ALL, In::Attribute(|_, own| own.is(Declared::BlockSetting)),
        needs: &[ListBlock, NestedSetting], topic: Values, exclusions: &[Framework];
    /// A set of blocks that have defaults and no key.
    KeylessDefault: Sdk, ALL, In::Attribute(|_, own| own.is_keyless_with_default()),
        needs: &[SetBlock, Default], topic: Values, exclusions: &[Framework];
    /// A null in a list of strings, which SDKv2 refuses.
    NullElement: Sdk, ALL, In::Value(|_, value| value.items().iter().any(Value::is_null)),
        needs: &[List], topic: Values, exclusions: &[Sdkv2];
    Timeouts: Sdk, PULUMI, In::Block(|own| own.timeouts), exclusions: &[Framework];
    /// An attribute that has another name in Pulumi.
    PulumiName: Sdk, PULUMI, In::Attribute(|_, own| own.is(Declared::Renamed));
    /// A single block that Pulumi has as a list, perhaps only in some releases of the provider.
    MaxItemsOne: Sdk, PULUMI, In::Attribute(|_, own| own.is(Declared::AsList)),
        needs: &[SingleBlock], exclusions: &[Framework];
    Asset: Sdk, PULUMI, In::Attribute(|_, own| own.is(Declared::Asset)), exclusions: &[Framework];
}
