//! The shape of a resource type.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::value::{KEY, show_number};
use super::{Declared, Origin, Path, Segment, Value, is_default};

/// Every resource has this computed attribute.
pub(crate) const ID: &str = "id";
/// Every resource has this attribute, from which the cloud makes ids. It is read only on create.
pub(crate) const LABEL: &str = "label";

/// The write-only attribute of a type whose resources have `write_only`. No name in a schema can
/// start as this does.
pub(crate) const WRITE_ONLY: &str = "_password";

/// Attributes by name.
pub type Fields = BTreeMap<String, Attribute>;

/// A resource type.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Schema {
    /// State of a lower version is upgraded when it is read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: u32,
    /// Its attributes and blocks, besides `id` and `label`.
    #[serde(default)]
    pub attributes: Fields,
    /// Its blocks are declared, and written, as nested attributes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nested_attributes: bool,
    /// The provider keeps private data with each object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) private_data: bool,
    /// Each object has an identity.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) identity: bool,
    /// Its Pulumi provider leaves the diff to the engine, wherever the inputs tell the whole change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) leaves_diff: bool,
    /// Its Pulumi provider asks for delete-before-replace, so that a program need only overrule that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) deletes_first: bool,
    /// The real provider that it belongs to. Without one, it is the simulated cloud's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub origin: Option<Origin>,
}

/// An attribute or a nested block.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Attribute {
    /// What it holds.
    #[serde(rename = "type")]
    #[serde_with(skip_apply)]
    pub kind: Type,
    /// Who sets it.
    pub mode: Mode,
    /// What an optional attribute holds when the config leaves it out.
    pub default: Value,
    /// A change replaces the resource.
    pub force_new: bool,
    /// Engines hide it from people.
    pub sensitive: bool,
    /// How the cloud's answers differ from what it was sent.
    pub quirk: Option<Quirk>,
    /// An earlier version of the schema had a number here, which an upgrade turns into a string.
    pub(crate) was_number: bool,
    /// How an SDK layer declares it.
    pub(crate) declared: BTreeSet<Declared>,
}

/// Who sets an attribute.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Mode {
    /// The config may.
    #[default]
    Optional,
    /// The config must.
    Required,
    /// The cloud does.
    Computed,
    /// The cloud does, unless the config has.
    OptionalComputed,
}

/// A habit of real APIs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Quirk {
    /// A set comes back in another order.
    #[strum(to_string = "returns it in another order")]
    Reorders,
    /// An absent collection comes back empty.
    #[strum(to_string = "returns it empty when it is absent")]
    EmptyForAbsent,
    /// Text comes back with its ASCII letters in upper case.
    #[strum(to_string = "returns it in upper case")]
    UpperCases,
}

/// What an attribute holds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Type {
    /// Text.
    #[default]
    String,
    /// A number.
    Number,
    /// True or false.
    Bool,
    /// A sequence of values or blocks.
    List(Box<Type>),
    /// A set of values or blocks.
    Set(Box<Type>),
    /// Values by name.
    Map(Box<Type>),
    /// A value with fixed fields, which have a type and nothing else.
    Object(Fields),
    /// A nested block, whose fields are attributes in full.
    Block(Fields),
    /// A value of any type.
    Dynamic,
}

impl Schema {
    /// The type of a whole resource, `id` and `label` included.
    pub(crate) fn block(&self) -> Type {
        let mut fields = self.attributes.clone();
        if self.origin.is_some() {
            return Type::Block(fields);
        }
        fields.insert(ID.into(), Attribute { mode: Mode::Computed, ..Attribute::default() });
        fields.insert(LABEL.into(), Attribute { mode: Mode::Required, ..Attribute::default() });
        Type::Block(fields)
    }

    /// `values` as a config must write them when blocks are declared as nested attributes. An
    /// omitted nested attribute is null, unlike an omitted block, so empty lists are made explicit.
    pub(crate) fn spell_out(&self, values: &Value) -> Value {
        fn body(fields: &Fields, values: &Value) -> Value {
            let mut spelt = values.clone();
            let is_written = |one: &Attribute| one.kind.is_block() && one.mode != Mode::Computed;
            for (name, attribute) in fields.iter().filter(|(_, one)| is_written(one)) {
                let inner = |one| attribute.kind.inner_fields().map(|fields| body(fields, one));
                let nested = match (attribute.kind.element(), values.field(name)) {
                    (Some(_), blocks) if matches!(attribute.kind, Type::Map(_)) => {
                        Some(Value::map(
                            blocks.entries().filter_map(|(key, one)| Some((key, inner(one)?))),
                        ))
                    }
                    (Some(_), blocks) => {
                        Some(Value::List(blocks.items().iter().filter_map(inner).collect()))
                    }
                    (None, Value::Null) => None,
                    (None, block) => inner(block),
                };
                nested.into_iter().for_each(|nested| spelt.insert(name, nested));
            }
            spelt
        }
        if self.nested_attributes { body(&self.attributes, values) } else { values.clone() }
    }

    /// Every attribute at every depth, with its path of names, such as `["rule", "size"]`.
    pub(crate) fn all_attributes(&self) -> Vec<(Vec<String>, &Attribute)> {
        fn below<'a>(fields: &'a Fields, at: &[String]) -> Vec<(Vec<String>, &'a Attribute)> {
            let each = |(name, attribute): (&String, &'a Attribute)| {
                let names = [at, std::slice::from_ref(name)].concat();
                let inner = attribute.kind.inner_fields().map(|fields| below(fields, &names));
                std::iter::once((names, attribute)).chain(inner.into_iter().flatten())
            };
            fields.iter().flat_map(each).collect()
        }
        below(&self.attributes, &[])
    }
}

impl Attribute {
    pub(crate) fn of(kind: Type) -> Self {
        Self { kind, ..Self::default() }
    }

    pub(crate) fn is_computed(&self) -> bool {
        matches!(self.mode, Mode::Computed | Mode::OptionalComputed)
    }

    /// Whether it can hold a value that the config did not give it.
    pub(crate) fn is_filled_in(&self) -> bool {
        self.is_computed() || !self.default.is_null()
    }
}

impl Type {
    pub(crate) fn is_scalar(&self) -> bool {
        matches!(self, Self::String | Self::Number | Self::Bool)
    }

    /// Whether a config writes it with block syntax.
    pub(crate) fn is_block(&self) -> bool {
        matches!(self.element().unwrap_or(self), Self::Block(_))
    }

    pub(crate) fn element(&self) -> Option<&Type> {
        if let Self::List(of) | Self::Set(of) | Self::Map(of) = self { Some(of) } else { None }
    }

    pub(crate) fn fields(&self) -> Option<&Fields> {
        if let Self::Object(fields) | Self::Block(fields) = self { Some(fields) } else { None }
    }

    /// The fields of this, or of its elements.
    pub(crate) fn inner_fields(&self) -> Option<&Fields> {
        self.element().map_or_else(|| self.fields(), Self::inner_fields)
    }

    pub(crate) fn inner_fields_mut(&mut self) -> Option<&mut Fields> {
        match self {
            Self::List(of) | Self::Set(of) | Self::Map(of) => of.inner_fields_mut(),
            Self::Object(fields) | Self::Block(fields) => Some(fields),
            _ => None,
        }
    }

    /// Whether this is a set of blocks that are identified by a required string attribute `key`.
    pub(crate) fn is_keyed_set(&self) -> bool {
        let is_key = |key: &Attribute| key.mode == Mode::Required && key.kind == Self::String;
        matches!(self, Self::Set(_))
            && self.is_block()
            && self.inner_fields().and_then(|fields| fields.get(KEY)).is_some_and(is_key)
    }

    /// Whether `test` holds for an attribute at any depth inside.
    pub(crate) fn holds(&self, test: &dyn Fn(&Attribute) -> bool) -> bool {
        let mut fields = self.inner_fields().into_iter().flat_map(Fields::values);
        fields.any(|attribute| test(attribute) || attribute.kind.holds(test))
    }

    pub(crate) fn attribute(&self, segment: &Segment) -> Option<&Attribute> {
        if let Segment::Key(name) = segment { self.fields()?.get(name) } else { None }
    }

    pub(crate) fn child(&self, segment: &Segment) -> Option<&Type> {
        let dynamic = Some(self).filter(|kind| **kind == Self::Dynamic);
        self.attribute(segment).map(|attribute| &attribute.kind).or(self.element()).or(dynamic)
    }

    pub(crate) fn at(&self, path: &Path) -> Option<&Type> {
        path.segments().iter().try_fold(self, Self::child)
    }

    /// The attributes that `path` passes through, each with the path to it.
    pub(crate) fn attributes_along(&self, path: &Path) -> Vec<(Path, &Attribute)> {
        let (mut found, mut here, mut kind) = (Vec::new(), Path::default(), Some(self));
        for segment in path.segments() {
            here = here.join(segment.clone());
            found.extend(
                kind.and_then(|kind| kind.attribute(segment))
                    .map(|attribute| (here.clone(), attribute)),
            );
            kind = kind.and_then(|kind| kind.child(segment));
        }
        found
    }

    /// The zero value of the type: `""`, `0`, `false` or an empty collection.
    pub(crate) fn zero(&self) -> Value {
        match self {
            Self::String | Self::Dynamic => "".into(),
            Self::Number => 0.into(),
            Self::Bool => Value::Bool(false),
            Self::List(_) | Self::Set(_) => Value::List(Vec::new()),
            Self::Map(_) | Self::Object(_) | Self::Block(_) => Value::empty_map(),
        }
    }

    /// The canonical form of a value of this type: every field is present, sets are sorted, and an
    /// absent collection of blocks is empty. A value that does not fit the type is left unchanged.
    pub(crate) fn conform(&self, value: &Value) -> Value {
        self.rebuild(value, &mut |_, field| field)
    }

    /// Conforms `value`, passing each attribute's value through `edit`, innermost first.
    pub(crate) fn rebuild(
        &self,
        value: &Value,
        edit: &mut dyn FnMut(&Attribute, Value) -> Value,
    ) -> Value {
        let is_sequence =
            matches!(value, Value::List(_) | Value::Set(_)) || (value.is_null() && self.is_block());
        let mut each =
            |of: &Type| value.items().iter().map(|item| of.rebuild(item, edit)).collect();
        match (self, value) {
            (Self::List(of), _) if is_sequence => Value::List(each(of)),
            (Self::Set(of), _) if is_sequence => Value::set(each(of)),
            // SDKv2 represents a single block as a list of at most one.
            (Self::Block(_), Value::List(blocks)) if blocks.len() <= 1 => {
                blocks.first().map_or(Value::Null, |only| self.rebuild(only, edit))
            }
            (Self::Map(_), Value::Null) if self.is_block() => Value::empty_map(),
            (Self::Map(of), Value::Map(entries)) => {
                Value::map(entries.iter().map(|(key, entry)| (key, of.rebuild(entry, edit))))
            }
            (Self::Object(fields) | Self::Block(fields), Value::Map(_)) => {
                Value::map(fields.iter().map(|(name, attribute)| {
                    let field = match value.field(name) {
                        Value::Number(old) if attribute.was_number => {
                            Value::String(show_number(old))
                        }
                        field => attribute.kind.rebuild(field, edit),
                    };
                    (name, edit(attribute, field))
                }))
            }
            _ => value.clone(),
        }
    }
}
