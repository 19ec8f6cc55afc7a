//! What a program asks of the engine for one instance.

use super::{Names, REGION, bridged, callbacks, messages as wire, parse_urn, property, spell};
use crate::cloud::{import_id, looked_up_id};
use crate::scenario::{Command, Path, Resource, Role, Type, Value, block_of};

/// One config's instances, as far as they have been registered.
pub(super) struct Registrar<'a> {
    pub names: Names<'a>,
    /// Whether values and paths go in the bridge's shape.
    pub is_bridged: bool,
    /// The address that answers callbacks.
    pub callbacks: &'a str,
    pub evaluate: &'a dyn Fn(&Value) -> Value,
    /// The URN that the engine has answered with, which is the old one if it has skipped a rename.
    pub urn_of: &'a dyn Fn(&str) -> String,
    /// The id that the engine has given a provider.
    pub id_of: &'a dyn Fn(&str) -> String,
}

impl Registrar<'_> {
    pub(super) fn register(&self, own: &Resource) -> wire::Register {
        let common = self.common(own);
        let request = match own.role {
            Role::Module => wire::Register {
                providers: own
                    .served_by
                    .iter()
                    .map(|name| {
                        (self.names.package(name).to_owned(), self.provider_reference(name))
                    })
                    .collect(),
                ..common
            },
            Role::Provider => {
                let config = Some((REGION, own.region.clone())).filter(|_| !own.region.is_null());
                self.with_inputs(own, &Type::Dynamic, &Value::map(config), common)
            }
            _ => self.resource(own, common),
        };
        if own.transformed { callbacks::by_transform(request, self.callbacks) } else { request }
    }

    /// The options of any role. What the instance only inherits is left to the engine.
    fn common(&self, own: &Resource) -> wire::Register {
        let names = self.names;
        let written =
            names.layout.block(&names.scenario.steps[names.index], &own.name).unwrap_or(own);
        let said = |is_on: bool| (is_on || own.overrides_parent).then_some(is_on);
        let parent = (self.urn_of)(own.parent_or_module());
        let (aliases, alias_urns) = self.aliases(own);
        wire::Register {
            token: names.token(&own.name),
            name: names.name(&own.name),
            custom: !own.is_module(),
            parent,
            aliases,
            alias_urns,
            has_sound_aliases: true,
            provider: self.provider(own, written),
            version: match own.provider_version {
                0 => String::new(),
                major => format!("{major}.0.0"),
            },
            dependencies: own
                .awaited()
                .map(|name| (self.urn_of)(name))
                .collect::<std::collections::BTreeSet<_>>()
                .into_iter()
                .collect(),
            protect: said(written.protect),
            retain_on_delete: said(written.retain_on_delete),
            deleted_with: own
                .deleted_with
                .iter()
                .filter(|_| written.deleted_with.is_some())
                .map(|name| (self.urn_of)(name))
                .collect(),
            hooks: own.hooks.then(callbacks::all_hooks),
            accept_secrets: true,
            hears_of_failure: true,
            ..Default::default()
        }
    }

    /// Aliases by their parts, as for a change of parent, and as whole URNs.
    fn aliases(&self, own: &Resource) -> (Vec<wire::Alias>, Vec<String>) {
        let all = self.names.aliases(&own.name);
        let by_parts = |urn: &String| {
            let (head, name) = urn.rsplit_once("::")?;
            let (parent, token) = match head.rsplit_once('$') {
                // Only the types in a parent's URN count.
                Some((parent, token)) => (format!("{parent}::parent"), token),
                None => (self.names.urn(""), head.rsplit_once("::")?.1),
            };
            let spec = wire::AliasSpec { name: name.to_owned(), token: token.to_owned(), parent };
            Some(wire::Alias { spec })
        };
        let keeps_name = |urn: &String| {
            parse_urn(urn).is_some_and(|(_, name)| name == self.names.name(&own.name))
        };
        let (reparented, renamed): (Vec<_>, _) = all.into_iter().partition(keeps_name);
        (reparented.iter().filter_map(by_parts).collect(), renamed)
    }

    /// The engine finds the provider that a component names for its children. An SDK finds the others.
    fn provider(&self, own: &Resource, written: &Resource) -> String {
        let parent = self.names.layout.instance(own.parent_or_module());
        let is_of_component =
            parent.is_some_and(|one| one.is_module() && one.served_by == own.served_by);
        let is_left = own.is_managed() && written.served_by.is_none() && is_of_component;
        let is_of_package =
            |name: &&String| self.names.package(name) == self.names.package(&own.name);
        let named = own.served_by.iter().filter(|_| !is_left).filter(is_of_package);
        named.map(|name| self.provider_reference(name)).collect()
    }

    fn provider_reference(&self, name: &str) -> String {
        format!("{}::{}", (self.urn_of)(name), (self.id_of)(name))
    }

    fn resource(&self, own: &Resource, common: wire::Register) -> wire::Register {
        let Names { scenario, index, .. } = self.names;
        let block = block_of(&scenario.schemas_at(index), &own.kind);
        let shape = if self.is_bridged { &block } else { &Type::Dynamic };
        let path = |path: &Path| bridged::path_to_pulumi(shape, path);
        let named = |name: &String| path(&Path::attribute(name)).to_string();
        let sensitive = block.fields().into_iter().flatten().filter(|(_, one)| one.sensitive);
        let trigger = Some(scenario.trigger(own)).filter(|trigger| !trigger.is_null());
        let request = self.with_inputs(own, shape, &scenario.inputs(index, own), common);
        let asks = scenario.schemas.get(&own.kind).is_some_and(|schema| schema.deletes_first);
        wire::Register {
            delete_before_replace: request.delete_before_replace && !(asks && self.is_diffed(own)),
            overrules_order: asks && own.create_before_destroy,
            ignore_changes: own
                .ignore_changes
                .iter()
                .map(|one| spell(&path(one), own.spelling))
                .collect(),
            secret_outputs: sensitive.map(|(name, _)| named(name)).collect(),
            import: if own.import { import_id(own) } else { String::new() },
            replace_on_changes: own.replace_on_changes.iter().map(named).collect(),
            replace_with: own.replaced_with().map(|name| (self.urn_of)(name)).collect(),
            trigger: trigger.map(|trigger| property::property(&self.sent(own, &trigger))),
            timeouts: own.timeouts.then(|| {
                let [create, update, delete] = ["5m", "6m", "7m"].map(str::to_owned);
                wire::Timeouts { create, update, delete }
            }),
            ..request
        }
    }

    /// Whether only the provider's diff can replace the instance, so that the provider has a say in the order.
    fn is_diffed(&self, own: &Resource) -> bool {
        let so_far = &self.names.scenario.steps[..=self.names.index];
        let is_forced = |one: &Resource| one.role == Role::Provider || one.import;
        own.replace_triggered_by.is_empty()
            && own.replace_on_changes.is_empty()
            && so_far.iter().all(|step| {
                step.replace.is_empty()
                    && step.command != Command::Taint
                    && !step.resources.iter().any(is_forced)
            })
    }

    fn sent(&self, own: &Resource, written: &Value) -> Value {
        let value = (self.evaluate)(written);
        let mut sources = written.references().map(|to| (self.urn_of)(&to.resource)).peekable();
        if own.output_values && sources.peek().is_some() {
            property::output(&value, sources)
        } else {
            value
        }
    }

    fn with_inputs(
        &self,
        own: &Resource,
        shape: &Type,
        written: &Value,
        common: wire::Register,
    ) -> wire::Register {
        let input = |(name, value): (&String, &Value)| {
            let is_secret = own.secrets.contains(name) && !(self.evaluate)(value).is_null();
            let value = match is_secret {
                true => property::secret(property::revealed(&(self.evaluate)(value))),
                false => self.sent(own, value),
            };
            (name.clone(), value)
        };
        // Without an entry for each property, every property would depend on every dependency.
        let sources = |(name, value): (&String, &Value)| {
            let urns = value.references().map(|to| (self.urn_of)(&to.resource)).collect();
            let path = bridged::path_to_pulumi(shape, &Path::attribute(name));
            (path.root().unwrap_or(name).to_owned(), wire::Urns { urns })
        };
        let inputs = Value::map(written.entries().map(input));
        wire::Register {
            inputs: property::encode(&bridged::to_pulumi(shape, &inputs)),
            property_dependencies: written.entries().map(sources).collect(),
            delete_before_replace: !own.create_before_destroy,
            supports_partial_values: true,
            ..common
        }
    }

    /// A data source is a resource's `get`. While its inputs are unknown it is given an unknown id,
    /// so that the engine does not read it yet.
    pub(super) fn get(&self, source: &Resource) -> wire::Get {
        let wire::Register {
            token,
            name,
            parent,
            inputs,
            dependencies,
            provider,
            version,
            secret_outputs,
            ..
        } = self.register(source);
        let id = match property::decode(&inputs).is_known() {
            true => looked_up_id(&name),
            false => property::UNKNOWNS[0].to_owned(),
        };
        wire::Get {
            id,
            token,
            name,
            parent,
            inputs,
            dependencies,
            provider,
            version,
            accept_secrets: true,
            secret_outputs,
        }
    }
}
