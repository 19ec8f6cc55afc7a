//! Builds a resource type's value pool from its schema and the user's hints, and rejects hints that
//! do not fit the schema.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::RealProvider;
use super::declaration::{Declared, coerce};
use super::real_provider::Build;
use super::settings::{Hints, table};
use super::substitutions::sensitive_texts;
use crate::error::{Error, Result, suggest};
use crate::scenario::origin::names_in;
use crate::scenario::{Mode, Origin, Resource, Scenario, Schema, Step, Type, Value};
use crate::strategies::Dice;
use crate::strategies::real_provider::{TESTED, ValuePool, is_path};

type Checked<T = ()> = Result<T, String>;

impl RealProvider {
    fn schema(&self, declared: &Declared, origin: Origin) -> Schema {
        let origin = Some(Origin { provider: self.spec().to_string(), ..origin });
        Schema {
            version: declared.version,
            attributes: declared.fields.clone(),
            origin,
            ..Schema::default()
        }
    }

    pub(super) fn pool(&self, kind: &str) -> Result<ValuePool> {
        let declared = self.current.resource(kind)?;
        let hints = self.settings.resources.get(kind).cloned().unwrap_or_default();
        let refuse = |problem: String| {
            Error::Input(format!(
                "{}: {problem}",
                self.settings.place(&format!(".resources.{kind}"))
            ))
        };
        let origin = Origin {
            import_id: hints.import_id.clone(),
            is_tangible: hints.observe.is_some(),
            is_observed: hints.observe.is_some(),
            volatile: hints.volatile.clone(),
            invisible_to_import: hints.invisible_to_import.clone(),
            pinned: hints.pin.keys().cloned().collect(),
            ..Origin::default()
        };
        let mut pool =
            ValuePool::new(kind, self.schema(&declared, origin), declared.remarks.clone());
        if !self.is_local() {
            pool.drop_users_objects(self.references_in(kind, &declared));
            let markers = self.markers(kind, Build::Current)?;
            let is_required = |name: &String| declared.fields[name].mode == Mode::Required;
            let names = markers.names.iter().filter(|name| !hints.exclude.contains(*name));
            let is_marked = markers.names.iter().chain(&markers.parents).any(is_required);
            pool.own_name = names
                .min_by_key(|name| (*name != "name", is_path(name)))
                .filter(|_| !is_marked)
                .cloned();
        }
        pool.needs = self.needs(&hints).map_err(refuse)?;
        apply(&mut pool, &hints).map_err(refuse)?;
        if pool.needs.len() >= self.room().0 {
            return Err(refuse("it needs more objects than `max_objects`; raise that".into()));
        }
        Ok(pool)
    }

    /// The resources in the `needs` hint, each after the resources that it refers to.
    fn needs(&self, hints: &Hints) -> Checked<Vec<(Resource, Schema)>> {
        let (mut waiting, mut needs) = (Vec::new(), Vec::<(Resource, Schema)>::new());
        for (name, need) in &hints.needs {
            let declared = self
                .current
                .resource(&need.kind)
                .map_err(|error| format!("needs.{name}: {error}"))?;
            let values = coerce(&declared.block(), &table(&need.values));
            check_secrets(&format!("needs.{name}"), sensitive_texts(&declared.block(), &values))?;
            if name == TESTED {
                return Err(format!(
                    "needs.{name}: that name is the tested resource's; choose another"
                ));
            }
            waiting.push((
                Resource { values, ..Resource::new(name, &need.kind) },
                self.schema(&declared, Origin::default()),
            ));
        }
        while !waiting.is_empty() {
            let is_ready = |(own, _): &(Resource, Schema)| {
                own.dependencies()
                    .iter()
                    .all(|name| needs.iter().any(|(done, _)| done.name == *name))
            };
            // A cycle or a dangling reference is reported later, when the config is checked.
            needs.push(waiting.remove(waiting.iter().position(is_ready).unwrap_or(0)));
        }
        Ok(needs)
    }
}

/// Requires each sensitive value to use a placeholder such as `${env.NAME}`. Scenarios are saved
/// verbatim, so they must not hold a real secret.
fn check_secrets(place: &str, sensitive: Vec<String>) -> Checked {
    match sensitive.iter().all(|text| names_in(text).next().is_some()) {
        true => Ok(()),
        false => Err(format!(
            "{place}: a sensitive value would be copied into reports; write \"${{env.NAME}}\""
        )),
    }
}

fn apply(pool: &mut ValuePool, hints: &Hints) -> Checked {
    let known = pool.schema.all_attributes().iter().map(|(names, _)| names.join(".")).collect_vec();
    let (top, template) = (&pool.schema.attributes, hints.import_id.as_deref().unwrap_or_default());
    let unknown = |hint: &str, at: &str| {
        format!(
            "{hint}: there is no attribute `{at}`; {}",
            suggest(at, known.iter().map(String::as_str))
        )
    };
    let plain = hints.invisible_to_import.iter().map(|name| ("invisible_to_import", name.as_str()));
    // With `observe`, a `volatile` name may be a key of that command's output, not an attribute.
    let volatile = hints
        .volatile
        .iter()
        .filter(|_| hints.observe.is_none())
        .map(|name| ("volatile", name.as_str()));
    if let Some((hint, name)) =
        itertools::chain!(plain, volatile, names_in(template).map(|name| ("import_id", name)))
            .find(|(_, name)| !top.contains_key(*name))
    {
        return Err(unknown(hint, name));
    }
    let settable = |pool: &ValuePool, hint: &str, at: &str| match pool.attribute(at) {
        None => Err(unknown(hint, at)),
        Some(own) if own.mode == Mode::Computed => {
            Err(format!("{hint}: `{at}` is computed; leave it out"))
        }
        Some(own) => Ok(own.clone()),
    };
    for at in &hints.exclude {
        if settable(pool, "exclude", at)?.mode == Mode::Required {
            return Err(format!("exclude: `{at}` is required; pin it instead"));
        }
        pool.excluded.insert(at.clone());
    }
    for (at, [least, most]) in &hints.bound {
        let own = settable(pool, "bound", at)?;
        if *own.kind.element().unwrap_or(&own.kind) != Type::Number || least > most {
            return Err(format!("bound: write [least, most] for a number, which `{at}` must be"));
        }
        let inside = [*least, least.saturating_add(1), 0, least.midpoint(*most), *most].into_iter();
        pool.fix(
            at,
            inside
                .filter(|number| (least..=most).contains(&number))
                .collect::<BTreeSet<_>>()
                .into_iter()
                .map(Value::from),
        );
    }
    let pins = hints.pin.iter().map(|(at, only)| ("pin", at, std::slice::from_ref(only)));
    for (hint, at, written) in
        pins.chain(hints.list.iter().map(|(at, all)| ("list", at, all.as_slice())))
    {
        let own = settable(pool, hint, at)?;
        let is_element =
            |value: &Value| hint == "list" && !matches!(value, Value::List(_) | Value::Map(_));
        let kind_of =
            |value: &Value| own.kind.element().filter(|_| is_element(value)).unwrap_or(&own.kind);
        let values = written.iter().map(|one| coerce(kind_of(&one.0), &one.0)).collect_vec();
        for value in &values {
            let texts = value
                .parts()
                .into_iter()
                .filter_map(Value::as_str)
                .filter(|_| own.sensitive)
                .map(str::to_owned);
            check_secrets(
                &format!("{hint}.{at}"),
                texts.chain(sensitive_texts(&own.kind, value)).collect(),
            )?;
            if hint == "pin" && own.kind.is_scalar() && matches!(value, Value::List(_)) {
                return Err(format!("pin.{at} takes one value; for several, write list.{at}"));
            }
            check_in_place(pool, kind_of(value), value)
                .map_err(|problem| format!("{hint}.{at}: {problem}"))?;
        }
        match (hint, &values[..]) {
            (_, []) => {
                return Err(format!("list.{at} is empty; give it a value, or use `exclude`"));
            }
            ("pin", [only]) => drop(pool.pins.insert(at.clone(), only.clone())),
            _ => pool.fix(at, values),
        }
    }
    let values = pool.draw(&mut Dice::seeded(0, 0), 0);
    check_config(pool, Resource { values, ..Resource::new(TESTED, &pool.kind) }, &pool.schema)
}

/// Checks a hinted value inside a config that also has the `needs` resources, which it may refer
/// to.
fn check_in_place(pool: &ValuePool, kind: &Type, value: &Value) -> Checked {
    let attributes = [("value".to_owned(), crate::scenario::Attribute::of(kind.clone()))].into();
    let holder = Resource {
        values: Value::map([("value", value.clone())]),
        ..Resource::new(TESTED, "holder")
    };
    check_config(pool, holder, &Schema { attributes, ..pool.schema.clone() })
}

fn check_config(pool: &ValuePool, resource: Resource, schema: &Schema) -> Checked {
    let needed = pool.needs.iter().map(|(need, schema)| (need.kind.clone(), schema.clone()));
    let schemas = needed.chain([(resource.kind.clone(), schema.clone())]).collect();
    let resources = pool.needs.iter().map(|(need, _)| need.clone()).chain([resource]).collect();
    let in_our_words = |problem: String| {
        problem
            .replace("step 1: ", "")
            .replace(&format!("resource `{TESTED}`: "), "")
            .replace("declare that earlier in the same config", "add that to `needs`")
    };
    Scenario::new(schemas, vec![Step::apply(resources)]).check().map_err(in_our_words)
}
