//! Makes a scenario valid again after an edit, for example by replacing references to a removed
//! resource, so that the edits themselves can stay simple.

use std::collections::{BTreeMap, BTreeSet};

use crate::scenario::{
    Declared, Fields, Function, Mode, Path, Pick, Reference, Resource, Scenario, Schemas, Scope,
    Step, Type, Value, address, value::show_number,
};

pub(super) fn scenario(scenario: &mut Scenario) {
    scenario.all_schemas_mut().for_each(|(_, schema)| declarations(&mut schema.attributes, true));
    packages(scenario);
    assets(scenario);
    let schemas: Vec<Schemas> =
        (0..scenario.steps.len()).map(|index| scenario.schemas_at(index)).collect();
    let earlier = std::iter::once(&scenario.schemas).chain(&schemas);
    for ((step, schemas), previous) in scenario.steps.iter_mut().zip(&schemas).zip(earlier) {
        config(step, schemas);
        step.schemas.retain(|kind, schema| previous.get(kind) != Some(schema));
    }
    schemas.iter().enumerate().for_each(|(index, schemas)| mentions(scenario, index, schemas));
    scenario.slow =
        scenario.slow.iter().filter(|name| scenario.check_mention(name).is_ok()).cloned().collect();
    drop_unused_schemas(scenario);
}

/// Drops the ways of declaring an attribute that no longer suit it.
pub(super) fn declarations(fields: &mut Fields, is_top_level: bool) {
    for (name, own) in fields {
        own.declared =
            own.declared.iter().copied().filter(|one| one.suits(name, own, is_top_level)).collect();
        own.kind.inner_fields_mut().into_iter().for_each(|inner| declarations(inner, false));
    }
}

pub(super) fn assets(scenario: &mut Scenario) {
    if !scenario.can_have_assets() {
        let attributes =
            scenario.all_schemas_mut().flat_map(|(_, own)| own.attributes.values_mut());
        attributes.for_each(|own| own.declared.retain(|one| *one != Declared::Asset));
    }
}

/// A block stays in the package that it had at first.
pub(super) fn packages(scenario: &mut Scenario) {
    let mut first = BTreeMap::new();
    for one in scenario.resources_mut() {
        one.other_package = *first.entry(one.name.clone()).or_insert(one.other_package);
    }
}

pub(super) fn drop_unused_schemas(scenario: &mut Scenario) {
    let used: BTreeSet<String> =
        scenario.resources().map(|resource| resource.kind.clone()).collect();
    let changes = scenario.steps.iter_mut().map(|step| &mut step.schemas);
    changes
        .chain([&mut scenario.schemas])
        .for_each(|schemas| schemas.retain(|kind, _| used.contains(kind)));
}

/// Drops the targets, replacements, faults, drift, moves and removals that have become invalid.
pub(super) fn mentions(scenario: &mut Scenario, index: usize, schemas: &Schemas) {
    settings(scenario, index);
    let (mut step, old) = (scenario.steps[index].clone(), &scenario.steps[index]);
    for named in [&mut step.targets, &mut step.excludes] {
        named.retain(|one| scenario.check_target(old, one).is_ok());
    }
    step.with_dependents &= step.can_reach_dependents();
    step.interrupted &= step.command.writes();
    step.replace = old
        .replace
        .iter()
        .filter(|one| scenario.check_replace(&step, one).is_ok())
        .cloned()
        .collect();
    step.faults.retain(|fault| scenario.check_fault(old, fault).is_ok());
    step.killed &= step.can_be_killed();
    step.drift.retain(|drift| scenario.check_drift(drift, schemas).is_ok());
    // Newest first, since an older move in a chain is valid only if the next one is kept.
    step.moved.clear();
    for one in old.moved.iter().rev() {
        if scenario.check_move(old, one, &step.moved.iter().collect::<Vec<_>>()).is_ok() {
            step.moved.insert(0, one.clone());
        }
    }
    step.removed = old
        .removed
        .iter()
        .filter(|(name, _)| scenario.check_removal(&step, name).is_ok())
        .map(|(name, how)| (name.clone(), *how))
        .collect();
    step.mistake = old.mistake.clone().filter(|mistake| step.admits_mistake(mistake));
    if !scenario.can_evaluate(&step) {
        step.expressions.clear();
    }
    step.inspects &= step.can_inspect();
    scenario.steps[index] = step;
    scenario.steps[index].flags = scenario.fitting_flags(index);
}

/// Mends the settings of a step that depend on the steps before it.
fn settings(scenario: &mut Scenario, index: usize) {
    let first = scenario.steps[0].encryption;
    scenario.steps[index].encryption = first.and(scenario.steps[index].encryption.or(first));
    for at in 0..scenario.steps[index].resources.len() {
        let own = &scenario.steps[index].resources[at];
        let other_type = !own.name.contains('.')
            && scenario.block_named(&own.name).is_some_and(|first| first.other_type);
        let keeps_form = own.import && scenario.check_import_form(index, own).is_ok();
        let own = &mut scenario.steps[index].resources[at];
        (own.other_type, own.import_form) =
            (other_type, if keeps_form { own.import_form } else { Default::default() });
    }
}

pub(super) fn config(step: &mut Step, schemas: &Schemas) {
    let mut names = BTreeSet::from([String::new()]);
    step.resources
        .retain(|one| names.contains(address::parent(&one.name)) && names.insert(one.name.clone()));
    for position in 0..step.resources.len() {
        let scope = Scope::of(step, position, schemas);
        if step.resources[position]
            .repeat
            .as_ref()
            .is_some_and(|repeat| scope.check_repeat(repeat).is_err())
        {
            step.resources[position].repeat = None;
        }
        step.resources[position] = resource(
            Scope::of(step, position, schemas),
            step.resources[position].fit_for_role(),
            schemas,
        );
    }
    let root = Scope::of(step, step.resources.len(), schemas);
    step.outputs = step
        .outputs
        .iter()
        .map(|(name, output)| (name.clone(), value(root, &Type::Dynamic, output)))
        .collect();
    let root = Scope::of(step, step.resources.len(), schemas);
    let is_lost = |part: &Value| matches!(part, Value::Reference(to) if root.check_any_attribute(to).is_err());
    let mended = |one: &Value| one.replace(&mut |part| is_lost(part).then(|| "x".into()));
    step.expressions =
        step.expressions.iter().map(|(name, one)| (name.clone(), mended(one))).collect();
}

fn resource(scope: Scope<'_>, mut resource: Resource, schemas: &Schemas) -> Resource {
    let fields = schemas.get(&resource.kind).cloned().unwrap_or_default().attributes;
    let settable =
        |name: &String| fields.get(name).is_some_and(|found| found.mode != Mode::Computed);
    resource.depends_on.retain(|name| scope.sibling(name).is_ok());
    resource.deleted_with.take_if(|name| scope.check_partner(name).is_err());
    resource.parent.take_if(|name| scope.check_parent(name).is_err());
    resource.served_by =
        resource.served_by.clone().filter(|name| scope.check_server(&resource, name).is_ok());
    let rivals = fields.iter().filter(|(_, own)| own.is(Declared::ConflictsWith));
    let given = rivals.filter(|(name, _)| !resource.values.field(name).is_null());
    for name in given.skip(1).map(|(name, _)| name).collect::<Vec<_>>() {
        resource.values.remove(&Path::attribute(name));
    }
    resource.replace_triggered_by.retain(|to| scope.check_trigger(to).is_ok());
    resource.replace_on_changes.retain(settable);
    resource.secrets.retain(settable);
    for (name, _) in fields.iter().filter(|(_, attribute)| attribute.was_number) {
        if let Value::Number(number) = resource.values.field(name) {
            resource.values.insert(name, Value::String(show_number(number)));
        }
    }
    if scope.check_provider(&resource).is_err() {
        (resource.provider, resource.provider_token) = Default::default();
    }
    let block = Type::Block(fields);
    resource.ignore_changes.retain(|path| block.can_ignore(path));
    if resource.ignore_changes.is_empty() {
        resource.spelling = Default::default();
    }
    resource.values = value(scope, &block, &resource.values);
    for (scope, text) in scope.of_texts().into_iter().zip(resource.texts_mut()) {
        *text = value(scope, &Type::String, text);
    }
    resource
}

/// `written`, with each invalid reference or call replaced by the closest valid value.
fn value(scope: Scope<'_>, kind: &Type, written: &Value) -> Value {
    replace_derived(kind, written, &|kind, part| {
        let nearest = match part {
            _ if scope.admits(kind, part) => return part.clone(),
            Value::Reference(to) => Value::Reference(Reference { pick: Pick::First, ..to.clone() }),
            Value::Expression(call) if call.function != Function::Length => {
                let kinds = [kind, &Type::String, &Type::Number]
                    .into_iter()
                    .find_map(|kind| call.function.parameters(kind));
                let each = kinds.iter().flatten().zip(&call.arguments);
                call.function.of(each
                    .map(|(kind, one)| value(scope.inside(call.function), kind, one))
                    .collect::<Vec<_>>())
            }
            _ => plain(kind),
        };
        if scope.admits(kind, &nearest) { nearest } else { plain(kind) }
    })
}

/// `values`, with a literal in place of each derived value that `keep` does not want.
pub(super) fn literal(block: &Type, values: &Value, keep: &dyn Fn(&Value) -> bool) -> Value {
    replace_derived(block, values, &|kind, part| {
        if keep(part) { part.clone() } else { plain(kind) }
    })
}

fn replace_derived(kind: &Type, values: &Value, swap: &dyn Fn(&Type, &Value) -> Value) -> Value {
    if values.is_derived() {
        return swap(kind, values);
    }
    let mut repaired = values.clone();
    for (segment, part) in values.children() {
        if let Some((inner, place)) = kind.child(&segment).zip(repaired.child_mut(&segment)) {
            *place = replace_derived(inner, part, swap);
        }
    }
    repaired
}

pub(super) fn put(values: &mut Value, path: &Path, value: Value) {
    if let Some(place) = values.get_mut(path) {
        *place = value;
    }
}

/// The simplest value of a type: `"x"`, `1`, `true` or an empty collection.
pub(super) fn plain(kind: &Type) -> Value {
    match kind {
        Type::String | Type::Dynamic => "x".into(),
        Type::Number => 1.into(),
        Type::Bool => Value::Bool(true),
        other => other.zero(),
    }
}
