//! One block of a config: a resource with its lifecycle settings, a data source or a module.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    ActionEvent, Configuration, ImportForm, LABEL, OBJECTS, Path, Reference, Segment, Value,
    is_default,
};

/// A resource, a data source or a module, as the config declares it.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Resource {
    /// Its name, after those of the modules that it is in: `m.a`.
    #[serde_with(skip_apply)]
    pub name: String,
    /// What sort of block it is.
    pub role: Role,
    /// The name of its schema. A module has none.
    #[serde(rename = "type")]
    pub kind: String,
    /// Its instances, if it has other than one.
    pub repeat: Option<Repeat>,
    /// A map of its attributes. One that is left out differs from one that is null.
    #[serde(default = "Value::empty_map", skip_serializing_if = "Value::is_zero")]
    #[serde_with(skip_apply)]
    pub values: Value,
    /// Blocks of its own module that it needs without referring to them.
    pub depends_on: BTreeSet<String>,
    /// A replacement creates first. Without this it deletes first, on every engine.
    pub create_before_destroy: bool,
    /// Paths whose changes do not count; `*` is all of them.
    pub ignore_changes: BTreeSet<Path>,
    /// How those paths are written.
    pub spelling: Spelling,
    /// Attributes whose change forces a replacement, whatever the schema says.
    pub replace_on_changes: BTreeSet<String>,
    /// Resources of its own module, or their attributes, whose change replaces this one.
    pub replace_triggered_by: BTreeSet<Reference>,
    /// Attributes that the config marks as secret.
    pub secrets: BTreeSet<String>,
    /// Once applied, the engine refuses to delete it.
    pub protect: bool,
    /// While it is declared, the engine refuses to delete it.
    pub prevent_destroy: bool,
    /// Once applied, deleting it only forgets it.
    pub retain_on_delete: bool,
    /// It needs no delete of its own when this resource is deleted too.
    pub deleted_with: Option<String>,
    /// The object of its first instance exists already, and is adopted.
    pub import: bool,
    /// A text that must not be `never`.
    pub precondition: Value,
    /// It checks, of itself, something that always holds.
    pub postcondition: bool,
    /// A provisioner runs after each create.
    pub create_provisioner: bool,
    /// A provisioner runs before each delete.
    pub destroy_provisioner: bool,
    /// How its `import` is written.
    pub(crate) import_form: ImportForm,
    /// A text for a write-only attribute, which the provider gets and nothing stores.
    pub(crate) write_only: Value,
    /// The provider configuration that serves it, or on a module all that is in it.
    pub(crate) provider: Option<Configuration>,
    /// It has a provider configuration of its own, with this text as an argument.
    pub(crate) provider_token: Value,
    /// It is declared under its type's second name, so that a move to it crosses types.
    pub(crate) other_type: bool,
    /// When it invokes an action.
    pub(crate) actions: BTreeSet<ActionEvent>,
    /// Its Pulumi parent, in place of its module: a block of that module which is no module.
    pub(crate) parent: Option<String>,
    /// The provider block of its own module that serves it and its children.
    pub(crate) served_by: Option<String>,
    /// Of a provider block, a text whose change replaces the provider and all that it serves.
    pub(crate) region: Value,
    /// The major version of the provider that it asks for; 0 for any.
    pub(crate) provider_version: u8,
    /// It is of a second Pulumi package, which has the same types.
    pub(crate) other_package: bool,
    /// It says `false` for `protect` and `retain_on_delete`, where it would inherit them.
    pub(crate) overrides_parent: bool,
    /// It has a hook before and after each write.
    pub(crate) hooks: bool,
    /// A transform sets its options.
    pub(crate) transformed: bool,
    /// What it takes from other resources is sent as output values, which name their sources.
    pub(crate) output_values: bool,
    /// It has `customTimeouts`, and an SDK declares timeouts for its type.
    pub(crate) timeouts: bool,
}

/// What sort of block it is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Role {
    /// The engine owns its objects.
    #[default]
    Managed,
    /// The engine only reads it.
    Data,
    /// It holds the blocks that follow it and have its name before theirs. In Pulumi, a component.
    Module,
    /// An explicit Pulumi provider.
    Provider,
}

/// How a block comes to have several instances, or none.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Repeat {
    /// This many.
    Count(usize),
    /// One for each key.
    ForEach(BTreeSet<String>),
    /// One for each instance of another resource of its module.
    Like(String),
}

/// A way to write the paths of `ignore_changes`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Spelling {
    /// As the engine's docs do.
    #[default]
    Usual,
    /// With dots wherever they can stand: `tags.k`, `rule.0.size`.
    Dots,
    /// With brackets wherever they can stand: `rule[0]["size"]`.
    Brackets,
    /// In quotes, as in old configs.
    Quoted,
}

impl Resource {
    pub(crate) fn new(name: &str, kind: &str) -> Self {
        Self { name: name.into(), kind: kind.into(), values: Value::empty_map(), ..Self::default() }
    }

    pub(crate) fn module(name: &str) -> Self {
        Self { role: Role::Module, ..Self::new(name, "") }
    }

    pub(crate) fn is_managed(&self) -> bool {
        self.role == Role::Managed
    }

    pub(crate) fn is_module(&self) -> bool {
        self.role == Role::Module
    }

    /// Whether it has a type, and so attributes to refer to.
    pub(crate) fn has_type(&self) -> bool {
        matches!(self.role, Role::Managed | Role::Data)
    }

    /// An instance's values with its label, as an engine is given them.
    pub(crate) fn labelled_values(&self) -> Value {
        let mut values = self.values.clone();
        values.insert(LABEL, self.name.as_str().into());
        values
    }

    /// Whether every parent of `path` is present in the values. The final key may be absent: for
    /// `tags.k`, only `tags` has to be set.
    pub(crate) fn has_way_to(&self, path: &Path) -> bool {
        fn leads(value: &Value, segments: &[Segment]) -> bool {
            match segments {
                [] => true,
                [Segment::Key(_)] => matches!(value, Value::Map(_)),
                [Segment::Any, rest @ ..] => {
                    !value.is_null() && value.children().iter().all(|(_, child)| leads(child, rest))
                }
                [next, rest @ ..] => value.child(next).is_some_and(|child| leads(child, rest)),
            }
        }
        leads(&self.values, path.segments())
    }

    /// The texts that it has besides its attributes.
    pub(crate) fn texts(&self) -> [&Value; 4] {
        [&self.precondition, &self.write_only, &self.provider_token, &self.region]
    }

    pub(crate) fn texts_mut(&mut self) -> [&mut Value; 4] {
        [&mut self.precondition, &mut self.write_only, &mut self.provider_token, &mut self.region]
    }

    /// Its attributes and its texts.
    pub(crate) fn written(&self) -> impl Iterator<Item = &Value> {
        [&self.values].into_iter().chain(self.texts())
    }

    pub(crate) fn written_mut(&mut self) -> [&mut Value; 5] {
        let Self { values, precondition, write_only, provider_token, region, .. } = self;
        [values, precondition, write_only, provider_token, region]
    }

    pub(crate) fn references(&self) -> impl Iterator<Item = &Reference> {
        let written = self.written().filter(|one| !one.is_null()).flat_map(Value::references);
        written.chain(&self.replace_triggered_by)
    }

    /// The resources that `replace_triggered_by` names as a whole, and not by an attribute.
    pub(crate) fn replaced_with(&self) -> impl Iterator<Item = &str> {
        let whole = self.replace_triggered_by.iter().filter(|to| to.attribute == OBJECTS);
        whole.map(|to| to.resource.as_str())
    }

    /// The blocks that this one depends on directly: by reference, `depends_on` or repetition, or
    /// as its parent or its provider.
    pub fn dependencies(&self) -> BTreeSet<&str> {
        let around = self.parent.iter().chain(&self.served_by).map(String::as_str);
        self.awaited().chain(around).collect()
    }

    /// Its dependencies but for its parent and its provider, perhaps with repeats.
    pub(crate) fn awaited(&self) -> impl Iterator<Item = &str> {
        let like = if let Some(Repeat::Like(model)) = &self.repeat { Some(model) } else { None };
        let referred = self.references().map(|reference| &reference.resource);
        self.depends_on.iter().chain(referred).chain(like).map(String::as_str)
    }

    /// Its Pulumi parent: the one that it names, or else its module. Empty for the stack.
    pub(crate) fn parent_or_module(&self) -> &str {
        self.parent.as_deref().unwrap_or(super::address::parent(&self.name))
    }

    /// Whether it has a setting that its Pulumi children inherit.
    pub(crate) fn has_heritable_setting(&self) -> bool {
        self.protect || self.retain_on_delete || self.deleted_with.is_some()
    }

    /// A copy without the settings that its role cannot have, such as `ignore_changes` on a module.
    pub(crate) fn fit_for_role(&self) -> Self {
        let own = self.clone();
        let any = |depends_on, parent| Self {
            role: self.role,
            depends_on,
            parent,
            ..Self::new(&self.name, "")
        };
        let Self { provider, provider_version, other_package, protect, hooks, .. } = *self;
        match self.role {
            Role::Managed => Self { region: Value::Null, ..own },
            Role::Data => Self {
                kind: own.kind,
                repeat: own.repeat,
                values: own.values,
                precondition: own.precondition,
                postcondition: own.postcondition,
                served_by: own.served_by,
                provider,
                provider_version,
                other_package,
                ..any(own.depends_on, own.parent)
            },
            Role::Module => Self {
                repeat: own.repeat,
                served_by: own.served_by,
                deleted_with: own.deleted_with,
                retain_on_delete: own.retain_on_delete,
                overrides_parent: own.overrides_parent,
                provider,
                protect,
                hooks,
                ..any(own.depends_on, own.parent)
            },
            Role::Provider => Self {
                region: own.region,
                deleted_with: own.deleted_with,
                create_before_destroy: own.create_before_destroy,
                provider_version,
                other_package,
                protect,
                ..any(own.depends_on, own.parent)
            },
        }
    }
}
