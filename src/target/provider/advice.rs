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
use crate::scenario::origin::{STEM, names_in};
use crate::scenario::{Mode, Origin, Resource, Schema, Step, Type, Value};
use crate::strategies::Dice;
use crate::strategies::real_provider::{
    Need, TAGS, TESTED, ValuePool, is_path, is_zone, with_needs,
};

/// Attributes that send an object elsewhere if the provider's own block has them too.
const PLACES: [&str; 5] = ["region", "namespace", "project", "account_id", "subscription_id"];

type Checked<T = ()> = Result<T, String>;

impl RealProvider {
    fn schema(&self, kind: &str, declared: &Declared, origin: Origin) -> Schema {
        let provider = self.release_of(kind, Build::Current).spec.to_string();
        let origin = Some(Origin { provider, ..origin });
        Schema {
            version: declared.version,
            attributes: declared.fields.clone(),
            origin,
            ..Schema::default()
        }
    }

    pub(super) fn pool(&self, kind: &str) -> Result<ValuePool> {
        let declared = self.resource(kind, Build::Current)?;
        let hints = self.settings.hints(kind, |at| {
            let is_required = declared
                .fields
                .get(at)
                .is_some_and(|own| matches!(own.mode, Mode::Required | Mode::Computed));
            declared.remarks.contains_key(at) && !is_required
        });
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
            is_edited: hints.edit.is_some(),
            volatile: hints.volatile.clone(),
            invisible_to_import: hints.invisible_to_import.clone(),
            pinned: hints.pin.keys().cloned().collect(),
            ..Origin::default()
        };
        let mut pool =
            ValuePool::new(kind, self.schema(kind, &declared, origin), declared.remarks.clone());
        if self.release_of(kind, Build::Current).spec.is_local() {
            let name = declared.fields.get("name").filter(|own| own.mode != Mode::Computed);
            pool.always_set.extend(name.map(|_| "name".to_owned()));
        } else {
            self.keep_to_our_objects(&mut pool, &declared, &hints)?;
        }
        pool.needs = self.needs(&hints).map_err(refuse)?;
        apply(&mut pool, &hints).map_err(refuse)?;
        if pool.needs.len() >= self.max_objects() {
            return Err(refuse("it needs more objects than `max_objects`; raise that".into()));
        }
        Ok(pool)
    }

    /// Has each config mark its object as ours, and neither name nor go near anyone else's.
    fn keep_to_our_objects(
        &self,
        pool: &mut ValuePool,
        declared: &Declared,
        hints: &Hints,
    ) -> Result<()> {
        let (kind, provider) = (pool.kind.clone(), self.current.provider()?);
        pool.drop_users_objects(self.references_in(&kind, declared));
        let markers = self.markers(&kind, Build::Current)?;
        let is_required = |name: &String| declared.fields[name].mode == Mode::Required;
        let is_prefix = |name: &String| {
            name.strip_suffix("_prefix").is_some_and(|name| declared.fields.contains_key(name))
        };
        let is_place =
            |name: &String| PLACES.contains(&name.as_str()) && provider.fields.contains_key(name);
        // With a prefix the provider makes up the name, so a create that is cut off cannot be found.
        let unwanted = declared
            .fields
            .keys()
            .filter(|name| (is_prefix(name) || is_place(name)) && !is_required(name));
        pool.excluded.extend(unwanted.cloned());
        let names =
            markers.names.iter().filter(|name| !hints.exclude.contains(*name) && !is_prefix(name));
        let is_proper = |name: &&String| *name == "name" || declared.remarks[*name].has_prefix_form;
        let is_marked = markers.names.iter().chain(&markers.parents).any(is_required);
        let own_name = names
            .filter(|name| !is_marked || is_proper(name))
            .min_by_key(|name| (!is_proper(name), is_path(name)));
        let has_tags =
            declared.fields.get(TAGS).is_some_and(|own| own.kind == Type::Map(Type::String.into()));
        if let Some(name) = own_name {
            pool.always_set.insert(name.clone());
        } else if has_tags
            && !markers.names.iter().any(is_required)
            && !hints.exclude.contains(TAGS)
        {
            let tags = |ending| Value::map([("Name", format!("{STEM}{ending}").as_str().into())]);
            pool.insist_on(TAGS, tags("_a"));
            pool.offer(TAGS, 1, tags("_b"));
        }
        pool.always_set.extend(markers.scopes.iter().cloned());
        let allows_delete = |name: &&String| name.contains("delet") && name.contains("allow");
        for name in declared
            .fields
            .keys()
            .filter(allows_delete)
            .filter(|name| declared.fields[*name].kind == Type::Bool)
        {
            pool.insist_on(name, Value::Bool(true));
        }
        let region = self.settings.config.get("region").and_then(|region| region.0.as_str());
        for (at, region) in
            declared.remarks.keys().filter(|at| is_zone(at)).cartesian_product(region)
        {
            pool.confine(at, ["a", "b"].map(|letter| Value::String(format!("{region}{letter}"))));
        }
        Ok(())
    }

    /// The resources in the `needs` hint, each after the resources that it refers to.
    fn needs(&self, hints: &Hints) -> Checked<Vec<Need>> {
        let (mut waiting, mut needs) = (Vec::new(), Vec::<Need>::new());
        for (name, need) in &hints.needs {
            let declared = self
                .resource(&need.kind, Build::Current)
                .map_err(|error| format!("needs.{name}: {error}"))?;
            let values = coerce(&declared.block, &table(&need.values));
            check_secrets(&format!("needs.{name}"), sensitive_texts(&declared.block, &values))?;
            if name == TESTED {
                return Err(format!(
                    "needs.{name}: that name is the tested resource's; choose another"
                ));
            }
            waiting.push(Need {
                resource: Resource { values, ..Resource::new(name, &need.kind) },
                schema: self.schema(&need.kind, &declared, Origin::default()),
                is_hinted: true,
            });
        }
        while !waiting.is_empty() {
            let is_ready = |own: &Need| {
                own.resource
                    .dependencies()
                    .iter()
                    .all(|name| needs.iter().any(|done| done.resource.name == *name))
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
    let in_our_words = |problem: String| {
        problem
            .replace("step 1: ", "")
            .replace(&format!("resource `{TESTED}`: "), "")
            .replace("declare that earlier in the same config", "add that to `needs`")
    };
    let needs = pool.needs.iter().collect_vec();
    with_needs(&needs, schema, vec![Step::apply(vec![resource])]).check().map_err(in_our_words)
}
