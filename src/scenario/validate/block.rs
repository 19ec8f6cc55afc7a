//! What makes one block of a config valid.

use super::{Checked, Scope, check_name, ensure, unknown};
use crate::scenario::{
    Declared, Mode, OBJECTS, Path, Pick, Reference, Repeat, Resource, Role, Scenario, Type, Value,
    address,
};

/// An instance key must need no escaping in an address, an id, a URN or a quoted shell word.
pub(super) fn check_key(key: &str) -> Checked {
    let is_plain = |letter: char| letter.is_alphanumeric() || " ._-/".contains(letter);
    ensure(
        key.starts_with(char::is_alphabetic) && key.chars().all(is_plain) && key.len() <= 64,
        || {
            format!(
                "{key:?} is no key; use a letter, then up to 63 letters, digits, spaces or ._-/"
            )
        },
    )
}

impl Scenario {
    /// State outlives a config, so a name must keep its type and role throughout the history.
    pub(super) fn check_identity(&self, resource: &Resource) -> Checked {
        resource.name.split('.').try_for_each(check_name)?;
        let first = self.block_named(&resource.name).unwrap_or(resource);
        ensure(!resource.other_type || !resource.name.contains('.'), || {
            "`other_type` is for a root resource; remove it".into()
        })?;
        let identity = |one: &Resource| (one.role, one.other_type, one.other_package);
        ensure(first.kind == resource.kind && identity(first) == identity(resource), || {
            "its type, role or package differs in an earlier step; give it another name".into()
        })
    }
}

impl Scope<'_> {
    /// An earlier block of the same module.
    pub(crate) fn sibling(&self, name: &str) -> Result<&Resource, String> {
        let is_near = address::parent(name) == address::parent(self.site);
        ensure(is_near, || format!("`{name}` is in another module; name a block of its own"))?;
        self.find(name)
    }

    pub(crate) fn check_repeat(&self, repeat: &Repeat) -> Checked {
        match repeat {
            Repeat::Count(_) => Ok(()),
            Repeat::ForEach(keys) => keys.iter().try_for_each(|key| check_key(key)),
            Repeat::Like(model) => {
                let model = self.sibling(model)?;
                ensure(model.is_managed() && model.repeat.is_some(), || {
                    "`like` names what is not a repeated resource; name one that is".into()
                })
            }
        }
    }

    pub(crate) fn check_trigger(&self, to: &Reference) -> Checked {
        let source = self.sibling(&to.resource)?;
        self.check_pick(to)?;
        let is_known = to.attribute == crate::scenario::ID
            || self.attributes_of(source).any(|(name, _)| *name == to.attribute);
        let fits = to.attribute == OBJECTS || (is_known && to.pick != Pick::All);
        ensure(source.is_managed() && fits && !to.whole, || {
            format!(
                "{to} cannot trigger a replacement; name `a.*`, or an attribute of one instance"
            )
        })
    }

    pub(crate) fn check_partner(&self, name: &str) -> Checked {
        ensure(self.sibling(name)?.is_managed(), || format!("`{name}` is no resource; name one"))
    }

    pub(crate) fn check_parent(&self, name: &str) -> Checked {
        ensure(!self.sibling(name)?.is_module(), || {
            format!("`{name}` is a module; put the block inside it, in place of `parent`")
        })
    }

    /// A module may pass on a provider of either package.
    pub(crate) fn check_server(&self, own: &Resource, name: &str) -> Checked {
        let provider = self.sibling(name)?;
        let is_of_package = own.is_module() || provider.other_package == own.other_package;
        ensure(provider.role == Role::Provider && is_of_package, || {
            format!("`{name}` is no provider of its package; name one that is")
        })
    }

    pub(super) fn check_block(&self, resource: &Resource) -> Checked {
        ensure(self.find(&resource.name).is_err(), || "it is declared twice; rename one".into())?;
        let module = address::parent(&resource.name);
        let follows = self.earlier.last().is_some_and(|last| address::covers(module, &last.name));
        ensure(module.is_empty() || (follows && self.find(module)?.is_module()), || {
            format!("it does not follow the module `{module}` or another block of it; put it there")
        })?;
        ensure(*resource == resource.fit_for_role(), || {
            "it has a setting that its role has no use for; remove that".into()
        })?;
        resource.repeat.iter().try_for_each(|repeat| self.check_repeat(repeat))?;
        self.check_provider(resource)?;
        resource.depends_on.iter().try_for_each(|name| self.sibling(name).map(drop))?;
        resource.parent.iter().try_for_each(|name| self.check_parent(name))?;
        resource.served_by.iter().try_for_each(|name| self.check_server(resource, name))?;
        resource.deleted_with.iter().try_for_each(|name| self.check_partner(name))?;
        let names = ["precondition", "write_only", "provider_token", "region"];
        for (name, scope, text) in itertools::izip!(names, self.of_texts(), resource.texts()) {
            scope.check_value(&Type::String, text, &Path::attribute(name))?;
        }
        if resource.has_type() { self.check_resource(resource) } else { Ok(()) }
    }

    fn check_resource(&self, resource: &Resource) -> Checked {
        let schema = self.schemas.get(&resource.kind);
        let schema =
            schema.ok_or_else(|| unknown("schema", &resource.kind, self.schemas.keys()))?;
        let block = Type::Block(schema.attributes.clone());
        ensure(matches!(resource.values, Value::Map(_)), || "write `values` as an object".into())?;
        self.check_value(&block, &resource.values, &Path::default())?;
        let is_given = |name: &str| !resource.values.field(name).is_null();
        let rivals = schema.attributes.iter().filter(|(_, own)| own.is(Declared::ConflictsWith));
        let given: Vec<_> =
            rivals.map(|(name, _)| name.as_str()).filter(|name| is_given(name)).collect();
        ensure(given.len() < 2, || format!("`{}` conflict; set one", given.join("` and `")))?;
        resource.replace_triggered_by.iter().try_for_each(|to| self.check_trigger(to))?;
        for name in resource.replace_on_changes.iter().chain(&resource.secrets) {
            ensure(
                schema.attributes.get(name).is_some_and(|found| found.mode != Mode::Computed),
                || unknown("settable attribute", name, schema.attributes.keys()),
            )?;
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
}
