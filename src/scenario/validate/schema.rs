//! What makes a schema valid, and what a config may do with its attributes.

use super::value::Scope;
use super::{Checked, check_name, ensure, unknown, within};
use crate::scenario::origin::names_in;
use crate::scenario::{
    Attribute, Declared, Fields, ID, KEY, LABEL, Mode, Origin, Path, Quirk, Schema, Segment, Type,
    Value, is_identifier,
};

/// Attribute names that HCL, a provider SDK or samestate reserves.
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

pub(super) fn extends(old: &Fields, new: &Fields, may_retype: bool) -> bool {
    let same = |old: &Attribute, new: &Attribute| {
        if may_retype && old.can_become_string() && new.kind == Type::String {
            return *new == Attribute { kind: Type::String, was_number: true, ..old.clone() };
        }
        let shell = |attribute: &Attribute| {
            let mut shell = Attribute { default: Value::Null, ..attribute.clone() };
            shell.declared.remove(&Declared::AsList);
            shell.kind.inner_fields_mut().filter(|_| attribute.kind.is_block()).map(Fields::clear);
            shell
        };
        let inner = old.kind.inner_fields().zip(new.kind.inner_fields());
        shell(old) == shell(new) && inner.is_none_or(|(old, new)| extends(old, new, false))
    };
    old.iter().all(|(name, old)| new.get(name).is_some_and(|new| same(old, new)))
        && new.iter().all(|(name, new)| old.contains_key(name) || new.mode == Mode::Optional)
}

/// `are_attributes` says whether blocks are declared as nested attributes.
fn check_fields(fields: &Fields, are_attributes: bool) -> Checked {
    fields.iter().try_for_each(|(name, attribute)| {
        check_name(name)?;
        ensure(!RESERVED.contains(&name.as_str()), || format!("`{name}` is reserved; rename it"))?;
        within(|| format!("`{name}`"), check_declaration(attribute, are_attributes))
    })
}

/// Checks a real provider's schema. The limits on generated schemas do not apply: its names only
/// have to be safe to write in a config, and its import id must use attributes that exist.
pub(super) fn check_declared(kind: &str, schema: &Schema, origin: &Origin) -> Checked {
    let all = schema.all_attributes();
    let is_name =
        |name: &str| is_identifier(&format!("a{}", name.replace('-', "_"))) && !name.is_empty();
    let mut names =
        all.iter().flat_map(|(names, _)| names.last()).map(String::as_str).chain([kind]);
    names.try_for_each(|name| {
        ensure(is_name(name), || format!("{name:?} is no name; use letters, digits, _ and -"))
    })?;
    let of_identity = origin.identity.iter().map(String::as_str);
    names_in(origin.import_id.as_deref().unwrap_or_default()).chain(of_identity).try_for_each(
        |name| {
            ensure(schema.attributes.contains_key(name), || {
                unknown("attribute", name, schema.attributes.keys())
            })
        },
    )
}

impl Schema {
    /// Whether the simulated cloud can serve this schema.
    pub(crate) fn is_declarable(&self) -> bool {
        self.check().is_ok()
            && !self.all_attributes().iter().any(|(_, own)| own.is_keyless_with_default())
    }

    pub(super) fn check(&self) -> Checked {
        check_fields(&self.attributes, self.nested_attributes)?;
        for (names, own) in self.all_attributes() {
            let name = names.last().map_or("", String::as_str);
            let mut unfit =
                own.declared.iter().filter(|one| !one.suits(name, own, names.len() == 1));
            if let Some(one) = unfit.next() {
                return Err(format!("`{name}` cannot be declared as `{one}`; remove that"));
            }
        }
        Ok(())
    }
}

fn check_declaration(attribute: &Attribute, are_attributes: bool) -> Checked {
    let kind = &attribute.kind;
    let is_nested = kind.element().is_some_and(|of| *of == Type::Dynamic)
        || kind.holds(&|inner| inner.kind == Type::Dynamic);
    let is_plain = attribute.mode == Mode::Optional && attribute.default.is_null();
    ensure(!is_nested && (is_plain || *kind != Type::Dynamic), || {
        "only an optional top-level attribute with no default is dynamic; give it a type".into()
    })?;
    if kind.is_block() {
        let plain =
            attribute.mode == Mode::Optional && !attribute.sensitive && !attribute.force_new;
        ensure(plain || are_attributes || attribute.is(Declared::BlockSetting), || {
            "a block has no settings; put them on its attributes, or use `nested_attributes`".into()
        })?;
        let mut inner = kind.inner_fields().into_iter().flat_map(Fields::values);
        let has_input = inner.any(|own| own.mode != Mode::Computed);
        let fits = match attribute.mode {
            Mode::Computed => !has_input,
            mode => mode != Mode::OptionalComputed,
        };
        ensure(fits && attribute.default.is_null(), || {
            "a nested attribute has no default, and is computed only if all of it is; correct it"
                .into()
        })?;
        let ambiguous = matches!(kind, Type::Set(_))
            && kind.holds(&Attribute::is_computed)
            && attribute.mode != Mode::Computed;
        ensure(!ambiguous || kind.is_keyed_set(), || {
            "a set with computed attributes needs a required string `key`; add one".into()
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
    kind.inner_fields().map_or(Ok(()), |inner| check_fields(inner, are_attributes))?;
    let fits = match attribute.quirk {
        None => true,
        Some(Quirk::Reorders) => matches!(kind, Type::Set(_)),
        Some(Quirk::EmptyForAbsent) => kind.element().is_some() && !kind.is_block(),
        Some(Quirk::UpperCases) => *kind == Type::String,
    };
    ensure(!attribute.was_number || *kind == Type::String, || {
        "only a string can have `was_number`; remove it".into()
    })?;
    ensure(fits, || "its quirk does not suit its type; remove it".into())?;
    ensure(attribute.default.is_null() || attribute.mode == Mode::Optional, || {
        "only an optional attribute has a default; remove one of the two".into()
    })?;
    Scope::literal().check_value(kind, &attribute.default, &Path::attribute("default"))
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

impl Attribute {
    pub(crate) fn is_keyless_with_default(&self) -> bool {
        matches!(self.kind, Type::Set(_))
            && !self.kind.is_keyed_set()
            && self.kind.holds(&|inner| !inner.default.is_null())
    }

    /// Nothing can refer to such a list, so no function meets the null.
    pub(crate) fn admits_null_elements(&self) -> bool {
        self.mode == Mode::Optional && self.kind == Type::List(Type::String.into())
    }

    /// A value that the cloud fills in would stay the old number, and differ from a new object's.
    pub(crate) fn can_become_string(&self) -> bool {
        self.kind == Type::Number && !self.is_filled_in() && !self.is(Declared::Integer)
    }

    /// A reference may be written where null is invalid, so it may only name an attribute that is
    /// never null and that the API returns unchanged.
    pub(crate) fn can_be_referred_to(&self) -> bool {
        self.mode != Mode::Optional && self.quirk.is_none() && !self.kind.is_block()
    }
}

impl Type {
    pub(crate) fn check_literal(&self, value: &Value) -> Checked {
        Scope::literal().check_value(self, value, &Path::default())
    }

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
