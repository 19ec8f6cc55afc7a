//! Walks over a scenario, and asks each feature's descriptor whether a part uses it.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{DESCRIPTORS, Feature, Features};
use crate::scenario::{
    Attribute, Command, Drift, Function, Mode, Path, Reference, Resource, Scenario, Schemas, Step,
    Type, Value, address, block_of, library::ECHO, value::show_number,
};

/// A block with at least this many instances is a "crowd": large enough to provoke races.
pub(crate) const CROWD: usize = 12;

/// The kind of scenario part in which a feature appears, and the predicate that detects it there.
#[derive(Clone, Copy)]
pub(crate) enum Usage {
    Scenario(fn(&Scenario) -> bool),
    /// An attribute of a schema, with its name.
    Attribute(fn(&str, &Attribute) -> bool),
    /// An attribute of a schema that a step changes: the old definition, if any, and the new one.
    NewSchema(fn(Option<&Attribute>, &Attribute) -> bool),
    Type(fn(&Type) -> bool),
    Value(fn(&Type, &Value) -> bool),
    Reference(fn(&Reference) -> bool),
    /// A call of a function that `Function::feature` maps to this feature.
    Call,
    Block(fn(&Resource) -> bool),
    /// How many instances a repeated block has.
    Instances(fn(usize) -> bool),
    /// An `ignore_changes` entry that [`Feature::of_ignored`] maps to this feature.
    IgnoredPath,
    Step(fn(&Step) -> bool),
    /// A step that runs one of these commands. The first is the one that the feature is named for.
    Commands(&'static [Command]),
    Drift(fn(&Drift) -> bool),
    /// Whether the step before declared a block, and whether this one does.
    Presence(fn(bool, bool) -> bool),
    /// A block in the step before, and in this one.
    Edit(fn(&Resource, &Resource) -> bool),
    /// The new value at a path that changed between two steps.
    NewValue(fn(&Value) -> bool),
}

/// Adds to `$used` each feature of the `Usage` variant `$sort` whose predicate holds for the part.
macro_rules! note {
    ($used:expr, $sort:ident($($part:expr),+)) => {
        for (feature, descriptor) in DESCRIPTORS {
            if matches!(descriptor.usage, Usage::$sort(test) if test($($part),+)) {
                $used.insert(*feature);
            }
        }
    };
}

impl Scenario {
    /// The features that it uses.
    pub fn features(&self) -> Features {
        let mut used = Features::new();
        note!(used, Scenario(self));
        for (names, attribute) in self.all_schemas().flat_map(|(_, own)| own.all_attributes()) {
            note!(used, Attribute(names.last().map_or("", |name| name), attribute));
            note_type(&mut used, &attribute.kind);
            if !attribute.default.is_null() {
                note_value(&mut used, &attribute.kind, &attribute.default);
            }
        }
        if self.provider().is_some() {
            // The limits on our own schemas say nothing of a real provider's.
            used.retain(|one| {
                ![Feature::MapBlock, Feature::NestedSetting, Feature::KeylessDefault].contains(one)
            });
        }
        (0..self.steps.len()).for_each(|index| self.note_step(&mut used, index));
        (1..self.steps.len()).for_each(|index| self.note_edits(&mut used, index));
        used
    }

    /// The features that each block of a step uses in its settings and its values.
    pub(crate) fn features_by_block(
        &self,
        index: usize,
    ) -> impl Iterator<Item = (&Resource, Features)> {
        let (step, schemas) = (&self.steps[index], self.schemas_at(index));
        step.resources.iter().map(move |own| {
            let mut used = Features::new();
            note_block(&mut used, step, own, &schemas);
            (own, used)
        })
    }

    fn note_step(&self, used: &mut Features, index: usize) {
        let (step, schemas) = (&self.steps[index], self.schemas_at(index));
        note!(used, Step(step));
        let runs = |usage| matches!(usage, Usage::Commands(all) if all.contains(&step.command));
        used.extend(Feature::with(|own| runs(own.usage) && !step.is_idle()));
        step.outputs.values().for_each(|value| note_value(used, &Type::Dynamic, value));
        used.extend(calls_provider(step).then_some(Feature::ProviderFunction));
        step.resources.iter().for_each(|own| note_block(used, step, own, &schemas));
        for drift in &step.drift {
            note!(used, Drift(drift));
            let Drift::Set { resource, attribute, value } = drift else { continue };
            let block = block_of(&schemas, self.kind_of(resource).unwrap_or_default());
            if let Some(kind) = block.at(&Path::attribute(attribute)).filter(|_| !value.is_null()) {
                note_value(used, kind, value);
            }
        }
    }

    /// Adds the features used by the changes between step `index` and the step before it.
    fn note_edits(&self, used: &mut Features, index: usize) {
        let (previous, step) = (&self.steps[index - 1], &self.steps[index]);
        let moves =
            step.moved.iter().map(|one| [&one.from, &one.to].map(|end| address::declared(end)));
        let new_name = |old: &Resource| {
            let own = moves.clone().filter(|[from, _]| address::covers(from, &old.name));
            own.fold(old.name.clone(), |name, [from, to]| name.replacen(&from, &to, 1))
        };
        let mut olds: BTreeMap<_, _> =
            previous.resources.iter().rev().map(|old| (new_name(old), old)).collect();
        for new in &step.resources {
            let old = olds.remove(&new.name);
            note!(used, Presence(old.is_some(), true));
            let Some(old) = old.filter(|old| *old != new) else { continue };
            note!(used, Edit(old, new));
            if !is_reordered(old, new) {
                old.values
                    .differences(&new.values)
                    .iter()
                    .for_each(|one| note!(used, NewValue(one.right)));
            }
        }
        note!(used, Presence(true, olds.is_empty()));
        for (kind, schema) in &step.schemas {
            let Some(old) = self.schemas_at(index - 1).remove(kind) else { continue };
            let old: BTreeMap<_, _> = old.all_attributes().into_iter().collect();
            for (names, new) in schema.all_attributes() {
                note!(used, NewSchema(old.get(&names).copied(), new));
            }
        }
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

impl Attribute {
    /// The features of its settings and its type.
    pub(crate) fn features(&self) -> Features {
        let mut used = Features::new();
        note!(used, Attribute("", self));
        note_type(&mut used, &self.kind);
        used
    }
}

fn note_block(used: &mut Features, step: &Step, own: &Resource, schemas: &Schemas) {
    let block = block_of(schemas, &own.kind);
    note!(used, Block(own));
    note_value(used, &block, &own.values);
    for text in own.texts().into_iter().filter(|text| !text.is_null()) {
        note_value(used, &Type::String, text);
    }
    if let Some(keys) = own.repeat.as_ref().and_then(|_| step.keys(&own.name)) {
        note!(used, Instances(keys.len()));
    }
    used.extend(own.ignore_changes.iter().map(|path| Feature::of_ignored(path, &block)));
}

fn note_type(used: &mut Features, kind: &Type) {
    note!(used, Type(kind));
    kind.element().filter(|_| !kind.is_block()).into_iter().for_each(|of| note_type(used, of));
}

fn note_value(used: &mut Features, kind: &Type, value: &Value) {
    note!(used, Value(kind, value));
    match value {
        Value::Reference(to) => note!(used, Reference(to)),
        Value::Expression(call) => {
            used.insert(call.function.feature());
            let arguments =
                call.typed_arguments(kind).filter(|_| call.function != Function::Length);
            arguments.for_each(|(kind, argument)| note_value(used, &kind, argument));
        }
        _ => {}
    }
    for (segment, part) in value.children() {
        kind.child(&segment).into_iter().for_each(|kind| note_value(used, kind, part));
    }
}

pub(super) fn has_awkward_text(_: &Type, value: &Value) -> bool {
    let texts = value.as_str().into_iter().chain(value.entries().map(|(key, _)| &**key));
    texts.flat_map(str::chars).any(|letter| !letter.is_ascii_alphanumeric() && letter != '_')
}

pub(super) fn is_edge_number(_: &Type, value: &Value) -> bool {
    matches!(value, Value::Number(number) if show_number(number).len() > 9)
}

pub(super) fn is_reordered(old: &Resource, new: &Resource) -> bool {
    old.values != new.values
        && old.values.replace(&mut unordered) == new.values.replace(&mut unordered)
}

fn unordered(value: &Value) -> Option<Value> {
    let Value::List(items) = value else { return None };
    let mut items: Vec<Value> = items.iter().map(|item| item.replace(&mut unordered)).collect();
    items.sort();
    Some(Value::List(items))
}

pub(super) fn has_other_settings(old: &Resource, new: &Resource) -> bool {
    let Resource { name, values, repeat, import, import_form, other_type, .. } = new.clone();
    Resource { name, values, repeat, import, import_form, other_type, ..old.clone() } != *new
}

pub(super) fn has_nested_setting(_: &str, own: &Attribute) -> bool {
    own.kind.is_block() && (own.mode != Mode::Optional || own.sensitive || own.force_new)
}

fn calls_provider(step: &Step) -> bool {
    step.expressions.values().any(|one| one.calls_any(&[ECHO]))
}

pub(super) fn has_revert(scenario: &Scenario) -> bool {
    !scenario.steps.iter().map(|step| &step.resources).dedup().all_unique()
}

pub(super) fn has_schema_upgrade(scenario: &Scenario) -> bool {
    let mut all = scenario.all_schemas();
    all.any(|(kind, new)| scenario.schemas.get(kind).is_some_and(|old| old.version != new.version))
}

pub(super) fn has_module_move(scenario: &Scenario) -> bool {
    let mut moves = scenario.steps.iter().flat_map(|step| &step.moved);
    moves.any(|one| scenario.block_named(&one.to).is_some_and(Resource::is_module))
}

pub(super) fn has_lasting_import(scenario: &Scenario) -> bool {
    let mut steps = scenario.steps.iter().enumerate();
    steps.any(|(at, step)| {
        step.resources.iter().any(|one| one.import && !scenario.is_plain_import(at, one))
    })
}

pub(super) fn targets_state(step: &Step) -> bool {
    let mut named =
        step.targets.iter().chain(&step.excludes).filter(|_| !step.command.edits_state());
    named
        .any(|one| !step.command.plans_config() || step.resource(&address::declared(one)).is_none())
}

pub(super) fn has_inherited_option(step: &Step) -> bool {
    let passes_on = |one: &Resource| one.protect || one.retain_on_delete;
    step.resources.iter().any(|one| {
        let parent = one.parent.as_deref().and_then(|name| step.resource(name));
        one.overrides_parent
            || parent.is_some_and(passes_on)
            || (one.is_module() && one.has_heritable_setting())
    })
}
