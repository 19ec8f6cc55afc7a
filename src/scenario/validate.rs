//! What makes a scenario valid. An engine has no excuse for failing on one that passes.

use itertools::Itertools;

use super::{
    Attribute, Command, Drift, Fields, ID, KEY, LABEL, Mode, Path, Quirk, Reference, Resource,
    Scenario, Schemas, Segment, Step, Type, Value,
};
use crate::error::suggest;

const MAX_STEPS: usize = 1000;
const MAX_RESOURCES: usize = 1000;

/// Words that HCL, an SDK or we give a meaning of our own.
const RESERVED: &[&str] = &[
    ID,
    LABEL,
    "count",
    "for_each",
    "provider",
    "lifecycle",
    "depends_on",
    "provisioner",
    "connection",
    "dynamic",
    "timeouts",
    "urn",
    "all",
    "for",
    "null",
    "true",
    "false",
];

/// The place and the cure.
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
    /// Checks that every engine with its features can run it. The error names the place and
    /// the cure.
    pub fn validate(&self) -> Result<(), String> {
        ensure((1..=MAX_STEPS).contains(&self.steps.len()), || {
            format!("steps: there are {}; give from 1 to {MAX_STEPS}", self.steps.len())
        })?;
        for (name, schema) in self.all_schemas() {
            check_name(name)?;
            within(|| format!("schema `{name}`"), check_fields(&schema.attributes))?;
        }
        for index in 0..self.steps.len() {
            within(|| format!("step {}", index + 1), self.check_step(index))?;
        }
        Ok(())
    }

    fn check_step(&self, index: usize) -> Checked {
        let (step, schemas) = (&self.steps[index], self.schemas_at(index));
        ensure(step.resources.len() <= MAX_RESOURCES, || {
            format!("it has over {MAX_RESOURCES} resources; split the scenario")
        })?;
        ensure(step.refresh || step.command != Command::RefreshOnly, || {
            "refresh-only always refreshes; remove `refresh`".into()
        })?;
        let names_resources = !step.replace.is_empty() || !step.targets.is_empty();
        ensure(!names_resources || step.command.plans_config(), || {
            "`replace` and `targets` go with plan, apply and saved-plan; remove them".into()
        })?;
        ensure(step.targets.is_empty() || step.replace.is_subset(&step.targets), || {
            "it replaces a resource that is not a target; add it to `targets`".into()
        })?;
        for name in step.replace.iter().chain(&step.targets) {
            let names = step.resources.iter().map(|resource| &resource.name);
            ensure(step.resource(name).is_some(), || unknown("resource", name, names))?;
        }
        let before = index.checked_sub(1).map_or(self.schemas.clone(), |at| self.schemas_at(at));
        for (name, schema) in &step.schemas {
            let old = before.get(name).ok_or_else(|| unknown("schema", name, before.keys()))?;
            let grows = extends(&old.attributes, &schema.attributes);
            ensure(grows && old.version <= schema.version, || {
                format!(
                    "schema `{name}`: only add optional attributes, change defaults or raise the version"
                )
            })?;
        }
        for (position, resource) in step.resources.iter().enumerate() {
            let scope = Scope { schemas: &schemas, earlier: &step.resources[..position] };
            let checked = self.check_identity(index, resource).and_then(|()| scope.check(resource));
            within(|| format!("resource `{}`", resource.name), checked)?;
        }
        step.drift
            .iter()
            .try_for_each(|drift| within(|| "drift".into(), self.check_drift(drift, &schemas)))
    }

    /// State outlives a config, so a name must mean one thing throughout the history.
    fn check_identity(&self, index: usize, resource: &Resource) -> Checked {
        check_name(&resource.name)?;
        let first = self.resources().find(|other| other.name == resource.name).unwrap_or(resource);
        ensure(first.kind == resource.kind && first.alias == resource.alias, || {
            "its type or alias differs in an earlier step; give it another name".into()
        })?;
        let declares =
            |steps: &[Step], name: &str| steps.iter().any(|s| s.resource(name).is_some());
        let (past, future) = self.steps.split_at(index);
        if let Some(alias) = &resource.alias {
            let mut rivals = self.resources().filter(|other| other.label() == alias);
            let alone = rivals.all(|other| [alias, &resource.name].contains(&&other.name));
            let renames = declares(past, alias) && !declares(future, alias);
            ensure(renames && alone && self.kind_of(alias) == Some(&resource.kind), || {
                "its alias must be the name that only it had in earlier steps; correct it".into()
            })?;
        }
        let is_new = !declares(past, resource.label()) && !declares(past, &resource.name);
        let applies = future[0].command.applies() && future[0].targets.is_empty();
        let plain = resource.values.references().next().is_none() && future[0].replace.is_empty();
        ensure(!resource.import || (is_new && applies && plain), || {
            "import only a new resource without references, in a plain apply".into()
        })
    }

    fn check_drift(&self, drift: &Drift, schemas: &Schemas) -> Checked {
        let name = drift.resource();
        let schema = self.kind_of(name).and_then(|kind| schemas.get(kind));
        let names = self.resources().map(|resource| &resource.name).unique();
        let fields = &schema.ok_or_else(|| unknown("resource", name, names))?.attributes;
        let Drift::Set { attribute, value, .. } = drift else { return Ok(()) };
        let field =
            fields.get(attribute).ok_or_else(|| unknown("attribute", attribute, fields.keys()))?;
        Scope::LITERAL.check_attribute(field, Some(value), &Path::attribute(attribute))
    }
}

fn extends(old: &Fields, new: &Fields) -> bool {
    let same = |old: &Attribute, new: &Attribute| {
        let shell = |attribute: &Attribute| {
            let mut shell = Attribute { default: Value::Null, ..attribute.clone() };
            shell.kind.inner_fields_mut().filter(|_| attribute.kind.is_block()).map(Fields::clear);
            shell
        };
        let inner = old.kind.inner_fields().zip(new.kind.inner_fields());
        shell(old) == shell(new) && inner.is_none_or(|(old, new)| extends(old, new))
    };
    old.iter().all(|(name, old)| new.get(name).is_some_and(|new| same(old, new)))
        && new.iter().all(|(name, new)| old.contains_key(name) || new.mode == Mode::Optional)
}

fn check_fields(fields: &Fields) -> Checked {
    fields.iter().try_for_each(|(name, attribute)| {
        check_name(name)?;
        ensure(!RESERVED.contains(&name.as_str()), || format!("`{name}` is reserved; rename it"))?;
        within(|| format!("`{name}`"), check_declaration(attribute))
    })
}

fn check_declaration(attribute: &Attribute) -> Checked {
    let kind = &attribute.kind;
    if kind.is_block() {
        let plain =
            attribute.mode == Mode::Optional && !attribute.sensitive && !attribute.force_new;
        ensure(plain && attribute.default.is_null() && !matches!(kind, Type::Map(_)), || {
            "a block is single, a list or a set, and has no settings; put them on its attributes"
                .into()
        })?;
        let ambiguous = matches!(kind, Type::Set(_)) && kind.holds(&Attribute::is_filled_in);
        ensure(!ambiguous || kind.is_keyed_set(), || {
            "a set with computed or default attributes needs a required string `key`; add one"
                .into()
        })?;
        let key = kind.inner_fields().and_then(|fields| fields.get(KEY));
        ensure(key.is_none_or(|key| kind.is_keyed_set() && key.quirk.is_none()), || {
            "`key` is a required string without a quirk, in a set of blocks; rename it".into()
        })?;
    } else {
        check_plain(kind)?;
    }
    ensure(kind.inner_fields().is_none_or(|fields| !fields.is_empty()), || {
        "it has no attributes; give it one".into()
    })?;
    kind.inner_fields().map_or(Ok(()), check_fields)?;
    let fits = match attribute.quirk {
        None => true,
        Some(Quirk::Reorders) => matches!(kind, Type::Set(_)),
        Some(Quirk::EmptyForAbsent) => kind.element().is_some() && !kind.is_block(),
        Some(Quirk::UpperCases) => *kind == Type::String,
    };
    ensure(fits, || "its quirk does not suit its type; remove it".into())?;
    ensure(attribute.default.is_null() || attribute.mode == Mode::Optional, || {
        "only an optional attribute has a default; remove one of the two".into()
    })?;
    Scope::LITERAL.check_value(kind, &attribute.default, &Path::attribute("default"))
}

fn check_plain(kind: &Type) -> Checked {
    ensure(!matches!(kind, Type::Block(_)), || {
        "a value cannot hold a block; use an object".into()
    })?;
    for (name, field) in kind.fields().into_iter().flatten() {
        ensure(*field == Attribute::of(field.kind.clone()) && name != KEY, || {
            format!(
                "`{name}`: an object's field has only a type, and is not called `key`; use a block"
            )
        })?;
        check_plain(&field.kind)?;
    }
    kind.element().map_or(Ok(()), check_plain)
}

/// What a value may refer to.
struct Scope<'a> {
    schemas: &'a Schemas,
    earlier: &'a [Resource],
}

impl Scope<'_> {
    const LITERAL: Scope<'static> = Scope { schemas: &Schemas::new(), earlier: &[] };

    fn find(&self, name: &str) -> Result<&Resource, String> {
        let found = self.earlier.iter().find(|resource| resource.name == name);
        found.ok_or_else(|| format!("it needs `{name}`; declare that earlier in the same config"))
    }

    fn check(&self, resource: &Resource) -> Checked {
        ensure(self.find(&resource.name).is_err(), || "it is declared twice; rename one".into())?;
        let schema = self.schemas.get(&resource.kind);
        let schema =
            schema.ok_or_else(|| unknown("schema", &resource.kind, self.schemas.keys()))?;
        let block = Type::Block(schema.attributes.clone());
        ensure(matches!(resource.values, Value::Map(_)), || "write `values` as an object".into())?;
        self.check_value(&block, &resource.values, &Path::default())?;
        for name in resource.depends_on.iter().chain(&resource.deleted_with) {
            self.find(name)?;
        }
        for name in resource.replace_on_changes.iter().chain(&resource.secrets) {
            let settable = |found: &Attribute| found.mode != Mode::Computed;
            ensure(schema.attributes.get(name).is_some_and(settable), || {
                unknown("settable attribute", name, schema.attributes.keys())
            })?;
        }
        let all = resource.ignore_changes.contains(&Path::default());
        ensure(!all || resource.ignore_changes.len() == 1, || {
            "`*` ignores everything; remove the other paths".into()
        })?;
        resource.ignore_changes.iter().try_for_each(|path| {
            ensure(block.can_ignore(path), || {
                format!("cannot ignore `{path}`; name a settable attribute, and enter a set only by [*] and only if it has a `key`")
            })
        })
    }

    fn check_attribute(&self, attribute: &Attribute, value: Option<&Value>, at: &Path) -> Checked {
        let is_set = value.is_some_and(|value| !value.is_null());
        ensure(is_set || attribute.mode != Mode::Required, || {
            format!("`{at}` is required; set it")
        })?;
        ensure(value.is_none() || attribute.mode != Mode::Computed, || {
            format!("`{at}` is computed; leave it out")
        })?;
        value.map_or(Ok(()), |value| self.check_value(&attribute.kind, value, at))
    }

    fn check_value(&self, kind: &Type, value: &Value, at: &Path) -> Checked {
        match (kind, value) {
            (_, Value::Null)
            | (Type::String, Value::String(_))
            | (Type::Number, Value::Number(_))
            | (Type::Bool, Value::Bool(_)) => Ok(()),
            (_, Value::Reference(reference)) if !kind.is_block() => {
                within(|| format!("`{at}`"), self.check_reference(kind, reference))
            }
            (Type::List(of) | Type::Set(of), Value::List(_)) | (Type::Map(of), Value::Map(_)) => {
                let keys = || value.items().iter().map(|item| item.field(KEY));
                let distinct = keys().all_unique() && keys().all(|key| key.as_str().is_some());
                ensure(distinct || !kind.is_keyed_set(), || {
                    format!("`{at}`: give each block its own literal `key`")
                })?;
                value.children().into_iter().try_for_each(|(segment, element)| {
                    let at = at.join(segment);
                    ensure(!element.is_null(), || format!("`{at}` is a null element; remove it"))?;
                    self.check_value(of, element, &at)
                })
            }
            (Type::Object(fields) | Type::Block(fields), Value::Map(entries)) => {
                if let Some(stray) = entries.keys().find(|name| !fields.contains_key(*name)) {
                    return Err(unknown("attribute", stray, fields.keys()));
                }
                fields.iter().try_for_each(|(name, attribute)| {
                    self.check_attribute(attribute, entries.get(name), &at.join_key(name))
                })
            }
            _ => Err(format!("`{at}` holds {value}; write a value like {}", kind.zero())),
        }
    }

    fn check_reference(&self, kind: &Type, reference: &Reference) -> Checked {
        let source = self.schemas.get(&self.find(&reference.resource)?.kind);
        let attribute = source.and_then(|schema| schema.attributes.get(&reference.attribute));
        let fits = match attribute {
            Some(attribute) => attribute.can_be_referred_to() && attribute.kind == *kind,
            None => reference.attribute == ID && *kind == Type::String,
        };
        ensure(fits, || {
            format!(
                "cannot use {reference}; refer to `id`, or to an attribute of the same type that is never null"
            )
        })
    }
}

impl Attribute {
    /// A reference may stand where null may not, so its source must always have a value.
    pub(crate) fn can_be_referred_to(&self) -> bool {
        self.mode != Mode::Optional && self.quirk.is_none()
    }
}

impl Type {
    /// Whether `path` may be listed in `ignore_changes`.
    pub(crate) fn can_ignore(&self, path: &Path) -> bool {
        let mut kind = self;
        path.segments().iter().all(|segment| {
            let allowed = match (kind, segment) {
                (Self::Object(fields) | Self::Block(fields), Segment::Key(name)) => {
                    name != KEY
                        && fields.get(name).is_some_and(|field| field.mode != Mode::Computed)
                }
                (Self::List(_), Segment::Index(_) | Segment::Any)
                | (Self::Map(_), Segment::Key(_) | Segment::Any) => true,
                (Self::Set(_), Segment::Any) => kind.is_keyed_set(),
                _ => false,
            };
            kind.child(segment).inspect(|child| kind = child).is_some() && allowed
        }) && !path
            .split_last()
            .is_some_and(|(parent, _)| matches!(self.at(&parent), Some(Self::Set(_))))
    }
}
