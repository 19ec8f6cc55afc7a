//! What makes a value valid: its type, and what it may refer to from where it stands.

use itertools::Itertools;

use super::{Checked, ensure, unknown, within};
use crate::scenario::{
    Attribute, Declared, Expression, Function, ID, KEY, Mode, OBJECTS, Path, Pick, Reference,
    Resource, Schemas, Step, Type, Value, address,
};

/// A position in a config, which determines what a value written there may refer to.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub(super) step: &'a Step,
    pub(super) schemas: &'a Schemas,
    pub earlier: &'a [Resource],
    /// The name of the block that the value is written in; empty for an output.
    pub site: &'a str,
    /// Whether `count.index` or `each.key` is available here.
    has_key: bool,
    /// Whether it is in the content of a `dynamic` block.
    pub has_each: bool,
    /// Whether nothing stores the value, so that it may be ephemeral.
    pub is_transient: bool,
    /// The value is outside any config, as a default or drift is, so only literals are allowed.
    pub is_literal: bool,
}

impl<'a> Scope<'a> {
    /// The scope of the block at `position`. The position after the last block is that of outputs.
    pub(crate) fn of(step: &'a Step, position: usize, schemas: &'a Schemas) -> Self {
        let site = step.resources.get(position).map_or("", |block| &block.name);
        let (earlier, has_key) = (&step.resources[..position], step.keys(site).is_some());
        Self {
            step,
            schemas,
            earlier,
            site,
            has_key,
            has_each: false,
            is_transient: false,
            is_literal: false,
        }
    }

    /// A scope that allows only literals.
    pub(crate) fn literal() -> Scope<'static> {
        static EMPTY: std::sync::LazyLock<(Step, Schemas)> =
            std::sync::LazyLock::new(|| (Step::apply(Vec::new()), Schemas::new()));
        Scope { is_literal: true, ..Scope::of(&EMPTY.0, 0, &EMPTY.1) }
    }

    /// Whether the block's type is a real provider's, to which the limits on generated
    /// schemas do not apply.
    fn has_declared_schema(&self, block: &str) -> bool {
        let schema = self.step.resource(block).and_then(|own| self.schemas.get(&own.kind));
        schema.is_some_and(|schema| schema.origin.is_some())
    }

    /// The scope of the arguments of `function`.
    pub(crate) fn inside(self, function: Function) -> Self {
        let stays = !function.is_named_value();
        let has_each = function == Function::Blocks || (self.has_each && stays);
        let is_transient =
            self.is_transient && (stays || function.is_ephemeral() || function == Function::Local);
        let is_literal =
            self.is_literal || function.is_input() || function == Function::DefaultedVariable;
        Self { has_key: self.has_key && stays, has_each, is_transient, is_literal, ..self }
    }

    /// The scopes of a block's `Resource::texts`. A provider block has no key.
    pub(crate) fn of_texts(self) -> [Self; 4] {
        let transient = Self { is_transient: true, ..self };
        [transient, transient, Self { has_key: false, ..transient }, self]
    }

    pub(crate) fn attributes_of(
        &self,
        source: &Resource,
    ) -> impl Iterator<Item = (&'a String, &'a Attribute)> + use<'a> {
        self.schemas.get(&source.kind).into_iter().flat_map(|schema| &schema.attributes)
    }

    pub(super) fn find(&self, name: &str) -> Result<&'a Resource, String> {
        let found = self.earlier.iter().find(|resource| resource.name == name);
        found.ok_or_else(|| format!("it needs `{name}`; declare that earlier in the same config"))
    }

    pub(crate) fn admits(&self, kind: &Type, value: &Value) -> bool {
        self.check_value(kind, value, &Path::default()).is_ok()
    }

    pub(super) fn check_attribute(
        &self,
        attribute: &Attribute,
        value: Option<&Value>,
        at: &Path,
    ) -> Checked {
        let is_set = value.is_some_and(|value| !value.is_null());
        ensure(is_set || attribute.mode != Mode::Required, || {
            format!("`{at}` is required; set it")
        })?;
        ensure(value.is_none() || attribute.mode != Mode::Computed, || {
            format!("`{at}` is computed; leave it out")
        })?;
        let is_whole =
            |value: &Value| matches!(value, Value::Number(number) if number.is_integer());
        ensure(!is_set || !attribute.is(Declared::Integer) || value.is_some_and(is_whole), || {
            format!("`{at}` is an integer; write a whole number")
        })?;
        ensure(
            !attribute.is(Declared::Asset) || value.is_none_or(|text| text.as_str() != Some("")),
            || {
                format!(
                    "`{at}` is an asset, which an SDK cannot tell from none if it is empty; write some text"
                )
            },
        )?;
        match value {
            Some(Value::List(items)) if attribute.admits_null_elements() => {
                let present = items.iter().filter(|item| !item.is_null()).cloned();
                self.check_value(&attribute.kind, &Value::List(present.collect()), at)
            }
            _ => value.map_or(Ok(()), |value| self.check_value(&attribute.kind, value, at)),
        }
    }

    pub(super) fn check_value(&self, kind: &Type, value: &Value, at: &Path) -> Checked {
        let each = |of: &Type| {
            value.children().into_iter().try_for_each(|(segment, element)| {
                let at = at.join(segment);
                ensure(!element.is_null(), || format!("`{at}` is a null element; remove it"))?;
                self.check_value(of, element, &at)
            })
        };
        match (kind, value) {
            (_, Value::Null)
            | (Type::String | Type::Dynamic, Value::String(_))
            | (Type::Number | Type::Dynamic, Value::Number(_))
            | (Type::Bool | Type::Dynamic, Value::Bool(_)) => Ok(()),
            (Type::Dynamic, Value::List(_) | Value::Map(_)) => each(kind),
            // A provider must return a dynamic value with the type it came with. That type can be
            // inferred only from a scalar, so only strings and numbers may be computed here.
            (Type::Dynamic, Value::Reference(_) | Value::Expression(_)) => self
                .check_value(&Type::String, value, at)
                .or_else(|problem| self.check_value(&Type::Number, value, at).map_err(|_| problem)),
            (_, Value::Reference(to)) if !kind.is_block() => {
                within(|| format!("`{at}`"), self.check_reference(kind, to))
            }
            (_, Value::Expression(call)) => self.check_expression(kind, call, at),
            (Type::List(of) | Type::Set(of), Value::List(_)) | (Type::Map(of), Value::Map(_)) => {
                let keys = || value.items().iter().map(|item| item.field(KEY));
                let distinct = keys().all_unique() && keys().all(|key| key.as_str().is_some());
                ensure(
                    distinct || !kind.is_keyed_set() || self.has_declared_schema(self.site),
                    || format!("`{at}`: give each block its own literal `key`"),
                )?;
                each(of)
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

    fn check_expression(&self, kind: &Type, call: &Expression, at: &Path) -> Checked {
        let Expression { function, arguments } = call;
        ensure(!self.is_literal, || format!("`{at}` holds {call}; write a literal"))?;
        ensure(self.is_transient || !function.is_ephemeral(), || {
            format!(
                "`{at}` would store {call}; use it in `write_only`, `provider_token` or `precondition`"
            )
        })?;
        let parameters = function.parameters(kind).filter(|all| all.len() == arguments.len());
        let parameters =
            parameters.filter(|_| !arguments.contains(&Value::Null)).ok_or_else(|| {
                format!(
                    "`{at}`: {call} does not give a value like {}; check its arguments",
                    kind.zero()
                )
            })?;
        match (function, arguments.as_slice()) {
            (Function::Key, _) => ensure(self.has_key, || {
                format!("`{at}`: there is no key here; use it directly in a repeated block")
            }),
            (Function::Each, _) => ensure(self.has_each, || {
                format!("`{at}`: use `each` directly in the content of `blocks`")
            }),
            (Function::Blocks, [collection, content]) => {
                let schema =
                    self.step.resource(self.site).and_then(|own| self.schemas.get(&own.kind));
                ensure(
                    schema.is_some_and(|own| !own.nested_attributes) && !kind.is_keyed_set(),
                    || format!("`{at}` has nested attributes or keys; write its blocks out"),
                )?;
                self.check_value(&parameters[0], collection, at)?;
                self.inside(*function).check_value(&parameters[1], content, at)
            }
            (Function::Length, [Value::Reference(to)]) if self.can_count(to) => Ok(()),
            (Function::Length, _) => Err(format!(
                r#"`{at}`: give `length` a repeated block, as {{"$ref": "a.*", "pick": "all"}}"#
            )),
            _ => parameters.iter().zip(arguments).try_for_each(|(kind, argument)| {
                self.inside(*function).check_value(kind, argument, at)
            }),
        }
    }

    /// The repeated blocks among a reference's target and its modules, leaving out the modules that
    /// also contain this scope.
    fn repeated<'r>(&self, to: &'r Reference) -> impl Iterator<Item = &'r str> {
        let way = std::iter::once(to.resource.as_str()).chain(address::ancestors(&to.resource));
        way.filter(|name| !address::covers(name, self.site) && self.step.keys(name).is_some())
    }

    fn can_count(&self, to: &Reference) -> bool {
        let is_plain = to.attribute == OBJECTS && to.pick == Pick::All;
        is_plain && self.find(&to.resource).is_ok() && self.repeated(to).eq([to.resource.as_str()])
    }

    pub(super) fn check_pick(&self, to: &Reference) -> Checked {
        let keys = |name: &str| self.step.keys(name).unwrap_or_default();
        let is_alike = || {
            let theirs = self.step.keys(&to.resource).filter(|_| self.has_key);
            self.step.is_counted(self.site) == self.step.is_counted(&to.resource)
                && theirs
                    .is_some_and(|theirs| keys(self.site).iter().all(|key| theirs.contains(key)))
        };
        let is_there =
            |name: &str| (to.pick == Pick::Own && name == to.resource) || !keys(name).is_empty();
        let fits = match to.pick {
            Pick::All => self.repeated(to).next().is_some(),
            Pick::First => self.repeated(to).all(is_there),
            Pick::Last => self.repeated(to).next().is_some() && self.repeated(to).all(is_there),
            Pick::Own => is_alike() && self.repeated(to).all(is_there),
        };
        ensure(fits, || format!("{to} picks no instance; change `pick`, or the repetition"))
    }

    fn check_reference(&self, kind: &Type, to: &Reference) -> Checked {
        let source = self.find(&to.resource)?;
        self.check_pick(to)?;
        let is_listed = to.pick == Pick::All;
        let wanted = match kind {
            Type::List(of) if is_listed && **of == Type::String => Some(&**of),
            _ => Some(kind).filter(|_| !is_listed),
        };
        let fits = match self.attributes_of(source).find(|(name, _)| **name == to.attribute) {
            Some((_, attribute)) => {
                (attribute.can_be_referred_to() || self.has_declared_schema(&source.name))
                    && Some(&attribute.kind) == wanted
            }
            None => to.attribute == ID && wanted == Some(&Type::String) && source.has_type(),
        };
        ensure(fits && !(is_listed && to.whole), || {
            format!(
                "cannot use {to}; refer to `id`, or to an attribute of the same type that is never null"
            )
        })
    }
}
