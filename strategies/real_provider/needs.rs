//! The resources that a tested resource refers to.

use std::collections::BTreeSet;

use super::ValuePool;
use super::formats::is_sample;
use crate::scenario::origin::STEM;
use crate::scenario::{Reference, Resource, Scenario, Schema, Step, Value};

#[derive(Debug, Clone)]
pub(crate) struct Need {
    pub resource: Resource,
    pub schema: Schema,
    /// It is in every config, even one that does not refer to it.
    pub is_hinted: bool,
}

impl ValuePool {
    /// Adds a resource and its own prerequisites, and returns a reference to the last of `chain`.
    pub(crate) fn add_needs(&mut self, chain: &[Need], attribute: &str) -> Option<Value> {
        for need in chain {
            if self.needs.iter().all(|known| known.resource.name != need.resource.name) {
                self.needs.push(need.clone());
            }
        }
        let (resource, attribute) = (chain.last()?.resource.name.clone(), attribute.to_owned());
        Some(Value::Reference(Reference { resource, attribute, ..Reference::default() }))
    }

    /// Takes a required resource's settings as an example, since a subnet's range must lie in its
    /// network's.
    pub(crate) fn imitate(&mut self, need: &Value) {
        let is_shared = |(name, value): &(&String, &Value)| {
            self.is_open(name) && value.as_str().is_some_and(is_sample)
        };
        let shared =
            Value::map(need.entries().filter(is_shared).map(|(name, value)| (name, value.clone())));
        self.examples.extend(Some(shared).filter(|shared| !shared.is_zero()));
    }

    /// The hinted needs, and those that `configs` refer to, directly or not.
    pub(crate) fn needs_of<'v>(&self, configs: impl IntoIterator<Item = &'v Value>) -> Vec<&Need> {
        let referred = configs.into_iter().flat_map(Value::references);
        let mut wanted: BTreeSet<String> = referred.map(|to| to.resource.clone()).collect();
        let mut needs = Vec::new();
        for need in self.needs.iter().rev() {
            if need.is_hinted || wanted.contains(&need.resource.name) {
                wanted.extend(need.resource.values.references().map(|to| to.resource.clone()));
                needs.insert(0, need);
            }
        }
        needs
    }

    /// A second object of the type itself, for a scenario that needs some id that is not known yet.
    /// `None` if it could be the very same object, as with a setting of the account.
    pub(super) fn sibling(&self) -> Option<Need> {
        let config = self.proven().next().filter(|config| config.references().next().is_none())?;
        let values = with_prefix(config, "sibling");
        let resource = Resource { values, ..Resource::new("sibling", &self.kind) };
        (resource.values != *config || self.references.is_none()).then(|| Need {
            resource,
            schema: self.schema.clone(),
            is_hinted: false,
        })
    }

    pub(super) fn has_needs_of(&self, value: &Value) -> bool {
        value.references().all(|to| self.needs.iter().any(|need| need.resource.name == to.resource))
    }

    /// The configs that were created and can be now, the smallest first.
    pub(crate) fn proven(&self) -> impl Iterator<Item = &Value> {
        let is_allowed = |config: &&Value| {
            self.has_needs_of(config)
                && config.entries().all(|(name, _)| !self.excluded.contains(name))
        };
        self.learnt.proven.iter().filter(is_allowed)
    }

    /// Forgets the needs that are not `is_kept`, unless the smallest config has them.
    pub(crate) fn narrow_needs(&mut self, is_kept: impl Fn(&Need) -> bool) {
        let essential = self.needs_of(self.proven().next());
        let essential: BTreeSet<_> =
            essential.iter().map(|need| need.resource.name.clone()).collect();
        for need in std::mem::take(&mut self.needs) {
            let is_wanted = essential.contains(&need.resource.name) || is_kept(&need);
            if is_wanted && self.has_needs_of(&need.resource.values) {
                self.needs.push(need);
            }
        }
        let mut choices = std::mem::take(&mut self.learnt.choices);
        choices.values_mut().for_each(|all| all.retain(|one| self.has_needs_of(&one.value)));
        self.learnt.choices = choices;
    }

    /// The hinted needs that no value refers to, which the resource must list in `depends_on`.
    pub(super) fn unmentioned_needs(&self) -> BTreeSet<String> {
        let offered = self.learnt.choices.values().flatten().map(|choice| &choice.value);
        let written = offered
            .chain(self.pins.values())
            .chain(self.needs.iter().map(|need| &need.resource.values));
        let mentioned: BTreeSet<_> =
            written.flat_map(Value::references).map(|to| &to.resource).collect();
        let hinted = self.needs.iter().filter(|need| need.is_hinted);
        hinted
            .map(|need| need.resource.name.clone())
            .filter(|name| !mentioned.contains(name))
            .collect()
    }
}

/// `config` with `letters` after our prefix in every name, which keeps it apart from the tested one.
pub(crate) fn with_prefix(config: &Value, letters: &str) -> Value {
    let prefix = format!("{STEM}{letters}");
    config.replace(&mut |part| Some(part.as_str()?.replace(STEM, &prefix).as_str().into()))
}

/// The scenario of `steps`, whose one resource has `schema`, with `needs` before it in each.
pub(crate) fn with_needs(needs: &[&Need], schema: &Schema, mut steps: Vec<Step>) -> Scenario {
    let own = steps.iter().flat_map(|step| &step.resources).take(1).map(|own| (own, schema));
    let all = needs.iter().map(|need| (&need.resource, &need.schema)).chain(own);
    let schemas = all.map(|(own, schema)| (own.kind.clone(), schema.clone())).collect();
    for step in &mut steps {
        step.resources.splice(..0, needs.iter().map(|need| need.resource.clone()));
    }
    Scenario::new(schemas, steps)
}

/// Removes the prerequisites that nothing in the scenario depends on, and their types.
pub(crate) fn drop_unused_needs(scenario: &mut Scenario) {
    let Some(tested) = scenario.tested().map(|own| own.name.clone()) else { return };
    let mut wanted = BTreeSet::from([tested]);
    for _ in 0..2 {
        for own in scenario.steps.iter().flat_map(|step| step.resources.iter().rev()) {
            if wanted.contains(&own.name) {
                wanted.extend(own.dependencies().into_iter().map(str::to_owned));
            }
        }
    }
    scenario
        .steps
        .iter_mut()
        .for_each(|step| step.resources.retain(|own| wanted.contains(&own.name)));
    let kinds: BTreeSet<String> = scenario.resources().map(|own| own.kind.clone()).collect();
    scenario.schemas.retain(|kind, _| kinds.contains(kind));
}
