//! The features that a scenario can use: what generators switch on, what subjects declare,
//! and what fingerprints are made of.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use super::{
    Attribute, Command, Drift, KEY, Mode, Path, Quirk, Resource, Scenario, Schema, Segment, Step,
    Type, Value,
};

/// One thing that a scenario can use.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::EnumIter,
    strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is named after the part of the language that it stands for")]
pub enum Feature {
    Number,
    Bool,
    List,
    Set,
    Map,
    Object,
    /// A collection of collections or of objects.
    NestedCollection,
    SingleBlock,
    ListBlock,
    SetBlock,
    Required,
    Computed,
    OptionalComputed,
    Default,
    /// A default on something other than a string, number or bool.
    CollectionDefault,
    ForceNew,
    Sensitive,
    Null,
    Zero,
    AwkwardText,
    Reference,
    DependsOn,
    CreateBeforeDestroy,
    IgnoreAttribute,
    IgnoreKey,
    IgnoreIndex,
    IgnoreAll,
    IgnoreWildcard,
    ReplaceOnChanges,
    Secret,
    Alias,
    Protect,
    RetainOnDelete,
    DeletedWith,
    Import,
    AddResource,
    RemoveResource,
    ChangeValue,
    UnsetValue,
    Reorder,
    Revert,
    ToggleLifecycle,
    Drift,
    Deletion,
    Plan,
    SavedPlan,
    RefreshOnly,
    Destroy,
    NoRefresh,
    Replace,
    Target,
    ApiReorders,
    ApiEmptyForAbsent,
    ApiUpperCases,
    NewAttribute,
    NewDefault,
    SchemaUpgrade,
}

/// A set of features.
pub type Features = BTreeSet<Feature>;

impl Feature {
    /// Every feature.
    pub fn all() -> Features {
        Self::iter().collect()
    }

    /// What Terraform, OpenTofu and Pulumi all have.
    pub fn core() -> Features {
        use Feature::{
            Alias, DeletedWith, IgnoreWildcard, Import, Protect, ReplaceOnChanges, RetainOnDelete,
            Secret, Target,
        };
        let beyond = [
            IgnoreWildcard,
            ReplaceOnChanges,
            Secret,
            Alias,
            Protect,
            RetainOnDelete,
            DeletedWith,
            Import,
            Target,
        ];
        Self::iter().filter(|feature| !beyond.contains(feature)).collect()
    }
}

#[derive(Default)]
struct Survey(Features);

impl Scenario {
    /// The features that it uses.
    pub fn features(&self) -> Features {
        let mut survey = Survey::default();
        for (_, schema) in self.all_schemas() {
            for (names, attribute) in schema.all_attributes() {
                survey.attribute(attribute, names.last().is_some_and(|name| name == KEY));
            }
        }
        for (index, step) in self.steps.iter().enumerate() {
            survey.step(step);
            let schemas = self.schemas_at(index);
            let block = |name: &str| {
                self.kind_of(name)
                    .and_then(|kind| schemas.get(kind))
                    .map(Schema::block)
                    .unwrap_or_default()
            };
            step.resources
                .iter()
                .for_each(|resource| survey.resource(resource, &block(&resource.name)));
            step.drift.iter().for_each(|drift| survey.drift(drift, &block(drift.resource())));
            if let Some(previous) = index.checked_sub(1) {
                survey.edits(&self.steps[..index], step);
                survey.schema_changes(self, previous, step);
            }
        }
        survey.0
    }
}

impl Survey {
    fn note(&mut self, uses: impl IntoIterator<Item = (Feature, bool)>) {
        self.0.extend(uses.into_iter().filter_map(|(feature, used)| used.then_some(feature)));
    }

    fn attribute(&mut self, attribute: &Attribute, is_key: bool) {
        let has_default = !attribute.default.is_null();
        self.note([
            (Feature::Required, attribute.mode == Mode::Required && !is_key),
            (Feature::Computed, attribute.mode == Mode::Computed),
            (Feature::OptionalComputed, attribute.mode == Mode::OptionalComputed),
            (Feature::Default, has_default),
            (Feature::CollectionDefault, has_default && !attribute.kind.is_scalar()),
            (Feature::ForceNew, attribute.force_new),
            (Feature::Sensitive, attribute.sensitive),
            (Feature::ApiReorders, attribute.quirk == Some(Quirk::Reorders)),
            (Feature::ApiEmptyForAbsent, attribute.quirk == Some(Quirk::EmptyForAbsent)),
            (Feature::ApiUpperCases, attribute.quirk == Some(Quirk::UpperCases)),
        ]);
        self.kind(&attribute.kind);
        if has_default {
            self.value(&attribute.kind, &attribute.default);
        }
    }

    fn kind(&mut self, kind: &Type) {
        self.0.extend(match kind {
            Type::String => None,
            Type::Number => Some(Feature::Number),
            Type::Bool => Some(Feature::Bool),
            Type::List(_) if kind.is_block() => Some(Feature::ListBlock),
            Type::Set(_) if kind.is_block() => Some(Feature::SetBlock),
            Type::List(_) => Some(Feature::List),
            Type::Set(_) => Some(Feature::Set),
            Type::Map(_) => Some(Feature::Map),
            Type::Object(_) => Some(Feature::Object),
            Type::Block(_) => Some(Feature::SingleBlock),
        });
        if let Some(element) = kind.element().filter(|_| !kind.is_block()) {
            self.note([(Feature::NestedCollection, !element.is_scalar())]);
            self.kind(element);
        }
    }

    fn value(&mut self, kind: &Type, value: &Value) {
        let awkward = |text: &str| !text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let mut texts = value.as_str().into_iter().chain(value.entries().map(|(key, _)| &**key));
        self.note([
            (Feature::Null, value.is_null()),
            (Feature::Zero, value.is_zero() && kind.fields().is_none() && !kind.is_block()),
            (Feature::AwkwardText, texts.any(awkward)),
            (Feature::Reference, matches!(value, Value::Reference(_))),
        ]);
        for (segment, part) in value.children() {
            kind.child(&segment).into_iter().for_each(|kind| self.value(kind, part));
        }
    }

    fn resource(&mut self, resource: &Resource, block: &Type) {
        self.value(block, &resource.values);
        self.note([
            (Feature::DependsOn, !resource.depends_on.is_empty()),
            (Feature::CreateBeforeDestroy, resource.create_before_destroy),
            (Feature::ReplaceOnChanges, !resource.replace_on_changes.is_empty()),
            (Feature::Secret, !resource.secrets.is_empty()),
            (Feature::Alias, resource.alias.is_some()),
            (Feature::Protect, resource.protect),
            (Feature::RetainOnDelete, resource.retain_on_delete),
            (Feature::DeletedWith, resource.deleted_with.is_some()),
            (Feature::Import, resource.import),
        ]);
        self.0.extend(resource.ignore_changes.iter().map(|path| Feature::of_ignored(path, block)));
    }

    fn step(&mut self, step: &Step) {
        self.note([
            (Feature::Plan, step.command == Command::Plan),
            (Feature::SavedPlan, step.command == Command::SavedPlan),
            (Feature::RefreshOnly, step.command == Command::RefreshOnly),
            (Feature::Destroy, step.command == Command::Destroy),
            (Feature::NoRefresh, !step.refresh),
            (Feature::Replace, !step.replace.is_empty()),
            (Feature::Target, !step.targets.is_empty()),
        ]);
    }

    fn drift(&mut self, drift: &Drift, block: &Type) {
        let Drift::Set { attribute, value, .. } = drift else {
            return self.note([(Feature::Deletion, true)]);
        };
        self.0.insert(Feature::Drift);
        if let Some(kind) = block.at(&Path::attribute(attribute)).filter(|_| !value.is_null()) {
            self.value(kind, value);
        }
    }

    fn edits(&mut self, earlier: &[Step], step: &Step) {
        let Some((previous, older)) = earlier.split_last() else { return };
        let reverts = older.iter().any(|old| old.resources == step.resources);
        let kept = |old: &Resource| step.resources.iter().any(|new| new.label() == old.label());
        self.note([
            (Feature::Revert, reverts && previous.resources != step.resources),
            (Feature::RemoveResource, !previous.resources.iter().all(kept)),
        ]);
        for new in &step.resources {
            let Some(old) = previous.resources.iter().find(|old| old.label() == new.label()) else {
                self.0.insert(Feature::AddResource);
                continue;
            };
            let settings = |resource: &Resource| Resource {
                name: String::new(),
                values: Value::Null,
                alias: None,
                import: false,
                ..resource.clone()
            };
            self.note([(Feature::ToggleLifecycle, settings(old) != settings(new))]);
            let sorted = |value: &Value| value.replace(&mut unordered);
            if old.values != new.values && sorted(&old.values) == sorted(&new.values) {
                self.0.insert(Feature::Reorder);
                continue;
            }
            for difference in old.values.differences(&new.values) {
                let unset = difference.right.is_null();
                self.0.insert(if unset { Feature::UnsetValue } else { Feature::ChangeValue });
            }
        }
    }

    fn schema_changes(&mut self, scenario: &Scenario, previous: usize, step: &Step) {
        let before = scenario.schemas_at(previous);
        for (name, new) in &step.schemas {
            let Some(old) = before.get(name) else { continue };
            self.note([(Feature::SchemaUpgrade, old.version != new.version)]);
            let old = old.all_attributes();
            for (names, attribute) in new.all_attributes() {
                match old.iter().find(|(old_names, _)| *old_names == names) {
                    Some((_, old)) => {
                        self.note([(Feature::NewDefault, old.default != attribute.default)])
                    }
                    None => self.note([(Feature::NewAttribute, true)]),
                }
            }
        }
    }
}

fn unordered(value: &Value) -> Option<Value> {
    let Value::List(items) = value else { return None };
    let mut items: Vec<Value> = items.iter().map(|item| item.replace(&mut unordered)).collect();
    items.sort();
    Some(Value::List(items))
}

impl Feature {
    /// The kind of `ignore_changes` entry that `path` is, in a resource of type `block`.
    pub(crate) fn of_ignored(path: &Path, block: &Type) -> Self {
        let Some((parent, _)) = path.split_last() else { return Self::IgnoreAll };
        if path.has_wildcard() {
            Self::IgnoreWildcard
        } else if matches!(block.at(&parent), Some(Type::Map(_))) {
            Self::IgnoreKey
        } else if path.segments().iter().any(|segment| matches!(segment, Segment::Index(_))) {
            Self::IgnoreIndex
        } else {
            Self::IgnoreAttribute
        }
    }
}
