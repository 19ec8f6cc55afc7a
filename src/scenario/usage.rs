//! Which features a scenario uses.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{
    Attribute, Command, Drift, FORBIDDEN, Feature, Features, KEY, Mode, Path, Pick, Quirk, Removal,
    Repeat, Resource, Role, SECRET, Scenario, Spelling, Step, Type, Value, address, block_of,
};

/// From this many instances on, a block is a crowd.
pub(crate) const CROWD: usize = 12;

#[derive(Default)]
struct Usage(Features);

impl Scenario {
    /// The features that it uses.
    pub fn features(&self) -> Features {
        let mut usage = Usage::default();
        for (_, schema) in self.all_schemas() {
            usage.note([(Feature::NestedAttribute, schema.nested_attributes)]);
            for (names, attribute) in schema.all_attributes() {
                usage.attribute(attribute, names.last().is_some_and(|name| name == KEY));
            }
        }
        usage.note([
            (Feature::Slow, !self.slow.is_empty()),
            (Feature::Rewrite, self.rewrite.is_some()),
        ]);
        for (index, step) in self.steps.iter().enumerate() {
            usage.step(self, step);
            let schemas = self.schemas_at(index);
            for resource in &step.resources {
                usage.resource(resource, &block_of(&schemas, &resource.kind));
                usage.structure(step, resource);
                usage.note([(
                    Feature::ImportBlock,
                    resource.import && !self.is_plain_import(index, resource),
                )]);
            }
            for drift in &step.drift {
                usage.drift(
                    drift,
                    &block_of(&schemas, self.kind_of(drift.resource()).unwrap_or_default()),
                );
            }
            if let Some(previous) = index.checked_sub(1) {
                usage.edits(&self.steps[..index], step);
                usage.schema_changes(self, previous, step);
            }
        }
        usage.0
    }

    /// Whether a new resource with literal values is adopted by a plain apply.
    pub(crate) fn is_plain_import(&self, index: usize, resource: &Resource) -> bool {
        let step = &self.steps[index];
        let is_new =
            self.steps[..index].iter().all(|earlier| earlier.resource(&resource.name).is_none())
                && step.moved.is_empty();
        let is_literal = !resource.values.any(&mut |part| part.is_derived());
        is_new && is_literal && step.command.applies() && step.is_whole() && step.replace.is_empty()
    }
}

/// Whether a double would not do, or only just.
fn is_edge(number: &bigdecimal::BigDecimal) -> bool {
    super::value::show_number(number).len() > 9
}

impl Usage {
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
            Type::Dynamic => Some(Feature::Dynamic),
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
            (Feature::SecretText, value.as_str().is_some_and(|text| text.starts_with(SECRET))),
            (Feature::EdgeNumber, matches!(value, Value::Number(number) if is_edge(number))),
        ]);
        match value {
            Value::Reference(to) => self.reference(to),
            Value::Expression(call) => {
                self.0.insert(call.function.feature());
                let is_length = call.function == super::Function::Length;
                let kinds = call
                    .function
                    .parameters(kind)
                    .into_iter()
                    .flatten()
                    .chain(std::iter::repeat(Type::Dynamic));
                kinds
                    .zip(&call.arguments)
                    .filter(|_| !is_length)
                    .for_each(|(kind, argument)| self.value(&kind, argument));
            }
            _ => {}
        }
        for (segment, part) in value.children() {
            kind.child(&segment).into_iter().for_each(|kind| self.value(kind, part));
        }
    }

    fn reference(&mut self, to: &super::Reference) {
        self.note([
            (Feature::Reference, true),
            (Feature::Splat, to.pick == Pick::All),
            (Feature::OwnKey, to.pick == Pick::Own),
            (Feature::WholeObject, to.whole),
        ]);
    }

    fn resource(&mut self, resource: &Resource, block: &Type) {
        self.value(block, &resource.values);
        if !resource.precondition.is_null() {
            self.value(&Type::String, &resource.precondition);
        }
        self.note([
            (Feature::DependsOn, !resource.depends_on.is_empty()),
            (Feature::CreateBeforeDestroy, resource.create_before_destroy),
            (Feature::ReplaceOnChanges, !resource.replace_on_changes.is_empty()),
            (Feature::ReplaceTriggeredBy, !resource.replace_triggered_by.is_empty()),
            (Feature::Secret, !resource.secrets.is_empty()),
            (Feature::Protect, resource.protect),
            (Feature::PreventDestroy, resource.prevent_destroy),
            (Feature::RetainOnDelete, resource.retain_on_delete),
            (Feature::DeletedWith, resource.deleted_with.is_some()),
            (Feature::Import, resource.import),
            (
                Feature::IgnoreMissing,
                resource.ignore_changes.iter().any(|path| !resource.has_way_to(path)),
            ),
            (Feature::Spelling, resource.spelling != Spelling::Usual),
            (Feature::Precondition, !resource.precondition.is_null()),
            (Feature::FailingCondition, resource.precondition.as_str() == Some(FORBIDDEN)),
            (Feature::Postcondition, resource.postcondition),
            (Feature::Provisioner, resource.create_provisioner || resource.destroy_provisioner),
        ]);
        self.0.extend(resource.ignore_changes.iter().map(|path| Feature::of_ignored(path, block)));
    }

    fn structure(&mut self, step: &Step, resource: &Resource) {
        let count =
            resource.repeat.as_ref().and_then(|_| step.keys(&resource.name)).map(|keys| keys.len());
        self.note([
            (Feature::Count, matches!(resource.repeat, Some(Repeat::Count(_)))),
            (Feature::ForEach, matches!(resource.repeat, Some(Repeat::ForEach(_)))),
            (Feature::Chained, matches!(resource.repeat, Some(Repeat::Like(_)))),
            (Feature::NoInstances, count == Some(0)),
            (Feature::Crowd, count.is_some_and(|count| count >= CROWD)),
            (Feature::DataSource, resource.role == Role::Data),
            (Feature::Module, resource.is_module()),
            (Feature::NestedModule, resource.is_module() && resource.name.contains('.')),
            (Feature::RepeatedModule, resource.is_module() && count.is_some()),
        ]);
    }

    fn step(&mut self, scenario: &Scenario, step: &Step) {
        let plans = !step.command.edits_state();
        self.0.extend(Feature::of_command(step.command).filter(|_| !step.is_idle()));
        let is_undeclared = |target: &String| step.resource(&address::declared(target)).is_none();
        let mut named = step.targets.iter().chain(&step.excludes);
        self.note([
            (Feature::RefreshOnly, step.command.only_refreshes()),
            (Feature::Destroy, step.command.destroys()),
            (Feature::NoRefresh, !step.refresh),
            (Feature::Replace, !step.replace.is_empty()),
            (Feature::Target, plans && !step.targets.is_empty()),
            (
                Feature::TargetState,
                plans && named.any(|one| !step.command.plans_config() || is_undeclared(one)),
            ),
            (Feature::TargetDependents, step.with_dependents),
            (Feature::RefreshDependents, step.with_dependents && step.command.only_refreshes()),
            (Feature::Exclude, !step.excludes.is_empty()),
            (Feature::Interrupt, step.interrupted),
            (Feature::Upgrade, step.before_upgrade),
            (Feature::Output, !step.outputs.is_empty()),
            (Feature::Forget, step.removed.values().contains(&Removal::Forget)),
            (Feature::Removed, step.removed.values().contains(&Removal::Destroy)),
            (Feature::Disabled, step.removed.values().contains(&Removal::Disable)),
            (Feature::FailBefore, step.faults.iter().any(|fault| !fault.takes_effect)),
            (Feature::FailAfter, step.faults.iter().any(|fault| fault.takes_effect)),
        ]);
        step.outputs.values().for_each(|value| self.value(&Type::Dynamic, value));
        for one in &step.moved {
            self.note([
                (Feature::Move, step.command != Command::StateMove),
                (Feature::MoveInstance, !one.is_whole()),
                (
                    Feature::MoveModule,
                    scenario.block_named(&one.to).is_some_and(Resource::is_module),
                ),
            ]);
        }
    }

    fn drift(&mut self, drift: &Drift, block: &Type) {
        let Drift::Set { attribute, value, .. } = drift else {
            let is_current = matches!(drift, Drift::Delete { .. });
            return self
                .note([(Feature::Deletion, is_current), (Feature::DeposedDrift, !is_current)]);
        };
        self.0.insert(Feature::Drift);
        if let Some(kind) = block.at(&Path::attribute(attribute)).filter(|_| !value.is_null()) {
            self.value(kind, value);
        }
    }

    fn edits(&mut self, earlier: &[Step], step: &Step) {
        let Some((previous, older)) = earlier.split_last() else { return };
        let reverts = older.iter().any(|old| old.resources == step.resources);
        let successor = |old: &Resource| {
            let moved = step
                .moved
                .iter()
                .filter(|one| address::covers(&address::declared(&one.from), &old.name));
            moved.fold(old.name.clone(), |name, one| {
                name.replacen(&address::declared(&one.from), &address::declared(&one.to), 1)
            })
        };
        let names: BTreeSet<&String> = step.resources.iter().map(|new| &new.name).collect();
        let kept = |old: &Resource| names.contains(&successor(old));
        let predecessors: BTreeMap<_, _> =
            previous.resources.iter().rev().map(|old| (successor(old), old)).collect();
        self.note([
            (Feature::Revert, reverts && previous.resources != step.resources),
            (Feature::RemoveResource, !previous.resources.iter().all(kept)),
        ]);
        for new in &step.resources {
            let Some(old) = predecessors.get(&new.name) else {
                self.0.insert(Feature::AddResource);
                continue;
            };
            let settings = |resource: &Resource| Resource {
                name: String::new(),
                values: Value::Null,
                repeat: None,
                import: false,
                ..resource.clone()
            };
            self.note([
                (Feature::ToggleLifecycle, settings(old) != settings(new)),
                (Feature::Resize, old.repeat != new.repeat),
            ]);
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
