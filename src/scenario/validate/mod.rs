//! What makes a scenario valid. An engine that fails on a valid one, other than by a refusal that
//! the model predicts, has a bug.

mod block;
mod expression;
mod options;
mod schema;
mod setting;
mod value;

pub(crate) use self::value::Scope;
use super::{Command, Declared, Drift, Path, Scenario, Schema, Schemas, Step, Type, address};
use crate::error::suggest;

const MAX_STEPS: usize = 1000;
const MAX_INSTANCES: usize = 1000;
const MAX_MODULE_DEPTH: usize = 8;

/// The error says where the problem is and how to fix it.
type Checked = Result<(), String>;

fn ensure(holds: bool, problem: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(problem()) }
}

fn within(place: impl FnOnce() -> String, checked: Checked) -> Checked {
    checked.map_err(|problem| format!("{}: {problem}", place()))
}

fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a String>) -> String {
    format!("there is no {what} `{name}`; {}", suggest(name, known.into_iter().map(String::as_str)))
}

fn check_name(name: &str) -> Checked {
    ensure(super::is_identifier(name) && name == name.to_lowercase() && name.len() <= 64, || {
        format!("{name:?} is no name; use a-z, then up to 63 of a-z, 0-9 and _")
    })
}

impl Scenario {
    /// Checks that the scenario can run on any engine that has the features it uses. The error says
    /// where the problem is and how to fix it.
    pub fn validate(&self) -> crate::Result<()> {
        self.check().map_err(crate::Error::Input)
    }

    pub(crate) fn check(&self) -> Checked {
        ensure((1..=MAX_STEPS).contains(&self.steps.len()), || {
            format!("steps: there are {}; give from 1 to {MAX_STEPS}", self.steps.len())
        })?;
        for (name, schema) in self.all_schemas() {
            let checked = match &schema.origin {
                Some(origin) => schema::check_declared(name, schema, origin),
                None if self.all_schemas().any(|(_, other)| other.origin.is_some()) => {
                    Err("it has no `origin`, and another has; give each one".into())
                }
                None => check_name(name).and_then(|()| schema.check()),
            };
            within(|| format!("schema `{name}`"), checked)?;
        }
        for (index, step) in self.steps.iter().enumerate() {
            within(|| format!("step {}", index + 1), check_size(step))?;
        }
        for index in 0..self.steps.len() {
            within(|| format!("step {}", index + 1), self.check_step(index))?;
        }
        let has_asset = self
            .all_schemas()
            .flat_map(|(_, own)| own.attributes.values())
            .any(|own| own.is(Declared::Asset));
        ensure(!has_asset || self.can_have_assets(), || {
            "an `asset` goes with no drift, fault, import or ignored path; remove one of the two"
                .into()
        })?;
        self.slow.iter().try_for_each(|name| within(|| "slow".into(), self.check_mention(name)))
    }

    fn check_step(&self, index: usize) -> Checked {
        let (step, schemas) = (&self.steps[index], self.schemas_at(index));
        self.check_schema_changes(index)?;
        for (position, resource) in step.resources.iter().enumerate() {
            let checked = self
                .check_identity(resource)
                .and_then(|()| Scope::of(step, position, &schemas).check_block(resource))
                .and_then(|()| self.check_import_form(index, resource));
            within(|| format!("resource `{}`", resource.name), checked)?;
        }
        let root = Scope::of(step, step.resources.len(), &schemas);
        for (name, value) in &step.outputs {
            check_name(name)?;
            ensure(!value.is_null(), || format!("output `{name}` is null; remove it"))?;
            within(
                || "output".into(),
                root.check_value(&Type::Dynamic, value, &Path::attribute(name)),
            )?;
        }
        for (name, expression) in &step.expressions {
            check_name(name)?;
            within(|| format!("expression `{name}`"), root.check_free_expression(expression))?;
        }
        self.check_step_settings(step)?;
        self.check_refactoring(step)?;
        self.check_options(step)?;
        ensure(step.flags == self.fitting_flags(index), || {
            let fitting = serde_json::json!(self.fitting_flags(index));
            format!(
                "its `flags` do not suit its command, or a destroy needs `run_program` for hooks; write {fitting}"
            )
        })?;
        ensure(
            !step.before_upgrade
                || self.steps[..index].iter().all(|earlier| earlier.before_upgrade),
            || "it is `before_upgrade` after a step that is not; mark only the first steps".into(),
        )?;
        ensure(
            step.refresh || !matches!(step.command, Command::RefreshOnly | Command::SavedRefresh),
            || "refresh-only always refreshes; remove `refresh`".into(),
        )?;
        step.drift
            .iter()
            .try_for_each(|drift| within(|| "drift".into(), self.check_drift(drift, &schemas)))
    }

    fn check_schema_changes(&self, index: usize) -> Checked {
        let before = index.checked_sub(1).map_or(self.schemas.clone(), |at| self.schemas_at(at));
        self.steps[index].schemas.iter().try_for_each(|(name, new)| {
            let old = before.get(name).ok_or_else(|| unknown("schema", name, before.keys()))?;
            let flags = |one: &Schema| (one.nested_attributes, one.private_data, one.identity);
            let is_alike = flags(old) == flags(new) && old.version <= new.version;
            ensure(is_alike && schema::extends(&old.attributes, &new.attributes, old.version < new.version), || {
                format!("schema `{name}`: only add optional attributes, change defaults or raise the version, with which a plain number may become a string")
            })
        })
    }

    pub(crate) fn check_drift(&self, drift: &Drift, schemas: &Schemas) -> Checked {
        self.check_mention(drift.resource())?;
        ensure(
            !matches!(drift, Drift::Edit { .. })
                || schemas.values().any(|own| own.origin.is_some()),
            || "`edit` needs a real provider; use `set`".into(),
        )?;
        let Drift::Set { resource, attribute, value } = drift else { return Ok(()) };
        let schema = self.kind_of(resource).and_then(|kind| schemas.get(kind));
        let fields = &schema.ok_or("a module has no attributes; name a resource")?.attributes;
        let field =
            fields.get(attribute).ok_or_else(|| unknown("attribute", attribute, fields.keys()))?;
        ensure(field.kind != Type::Dynamic, || {
            "a dynamic attribute cannot drift; name another".into()
        })?;
        Scope::literal().check_attribute(field, Some(value), &Path::attribute(attribute))
    }
}

/// Limits the number of instances. It runs before the other step checks, which expand them all.
fn check_size(step: &Step) -> Checked {
    let too_many = || format!("it has over {MAX_INSTANCES} instances; split the scenario");
    ensure(step.resources.len() <= MAX_INSTANCES, too_many)?;
    let is_huge = |one: &super::Resource| matches!(one.repeat, Some(super::Repeat::Count(count)) if count > MAX_INSTANCES);
    ensure(!step.resources.iter().any(is_huge), too_many)?;
    let mut total = 0_usize;
    for resource in &step.resources {
        ensure(address::ancestors(&resource.name).count() <= MAX_MODULE_DEPTH, || {
            format!("`{}` is over {MAX_MODULE_DEPTH} modules deep; flatten it", resource.name)
        })?;
        let way = address::ancestors(&resource.name).chain([resource.name.as_str()]);
        let counts = way.filter_map(|name| step.keys(name)).map(|keys| keys.len().max(1));
        total = total.saturating_add(counts.fold(1, usize::saturating_mul));
    }
    ensure(total <= MAX_INSTANCES, too_many)
}
