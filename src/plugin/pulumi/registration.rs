//! What a program asks of the engine for one instance.

use super::{Names, messages as wire, property, spell};
use crate::cloud::{imported_id, looked_up_id};
use crate::scenario::{Resource, Scenario, Value, address};

/// One config's instances, as far as they have been registered.
pub(super) struct Registrar<'a> {
    pub names: Names<'a>,
    pub index: usize,
    pub stack: &'a str,
    pub evaluate: &'a dyn Fn(&Value) -> Value,
}

impl Registrar<'_> {
    pub(super) fn register(&self, resource: &Resource) -> wire::Register {
        let (names, module) = (self.names, address::parent(&resource.name));
        let Names { scenario, .. } = names;
        let origins = scenario.steps[self.index].origins(&resource.name);
        let component = wire::Register {
            token: names.token(&resource.name),
            name: resource.name.clone(),
            parent: if module.is_empty() { self.stack.to_owned() } else { names.urn(module) },
            aliases: origins.iter().map(|old| names.urn(old)).collect(),
            accept_secrets: true,
            hears_of_failure: true,
            ..Default::default()
        };
        if resource.is_module() {
            return component;
        }
        let written = scenario.inputs(self.index, resource);
        let input = |(name, value): (&String, &Value)| {
            let value = (self.evaluate)(value);
            let is_secret = resource.secrets.contains(name) && !value.is_null();
            (
                name.clone(),
                if is_secret { property::secret(property::revealed(&value)) } else { value },
            )
        };
        // Without an entry for each property, every property would depend on every dependency.
        let sources = |(name, value): (&String, &Value)| {
            let urns = value.references().map(|to| names.urn(&to.resource)).collect();
            (name.clone(), wire::Urns { urns })
        };
        let trigger = Some(scenario.trigger(resource)).filter(|trigger| !trigger.is_null());
        wire::Register {
            custom: true,
            inputs: property::encode(&Value::map(written.entries().map(input))),
            protect: resource.protect,
            dependencies: resource.dependencies().into_iter().map(|name| names.urn(name)).collect(),
            property_dependencies: written.entries().map(sources).collect(),
            delete_before_replace: !resource.create_before_destroy,
            ignore_changes: resource
                .ignore_changes
                .iter()
                .map(|path| spell(path, resource.spelling))
                .collect(),
            secret_outputs: sensitive_attributes(scenario, resource),
            import: if resource.import { imported_id(&resource.name) } else { String::new() },
            supports_partial_values: true,
            replace_on_changes: resource.replace_on_changes.iter().cloned().collect(),
            retain_on_delete: resource.retain_on_delete,
            deleted_with: resource.deleted_with.iter().map(|name| names.urn(name)).collect(),
            replace_with: resource.replaced_with().map(|name| names.urn(name)).collect(),
            trigger: trigger.map(|trigger| property::property(&(self.evaluate)(&trigger))),
            ..component
        }
    }

    /// A data source is a resource's `get`. While its inputs are unknown it is given an unknown id,
    /// so that the engine does not read it yet.
    pub(super) fn get(&self, source: &Resource) -> wire::Get {
        let wire::Register { token, name, parent, inputs, dependencies, secret_outputs, .. } =
            self.register(source);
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
            accept_secrets: true,
            secret_outputs,
        }
    }
}

fn sensitive_attributes(scenario: &Scenario, resource: &Resource) -> Vec<String> {
    let all =
        scenario.schemas.get(&resource.kind).into_iter().flat_map(|schema| &schema.attributes);
    all.filter(|(_, attribute)| attribute.sensitive).map(|(name, _)| name.clone()).collect()
}
