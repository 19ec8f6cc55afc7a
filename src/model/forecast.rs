//! The decision that a step should reach for each resource.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{ignore, provider};
use crate::cloud::{NO_SUCH_OBJECT, World};
use crate::engine::Traits;
use crate::scenario::{
    Attribute, Command, NULL, Path, Reference, Resource, Scenario, Schemas, Step, Type, Value,
};
use crate::trace::{Action, Instance, State};

/// All that a step's outcome depends on.
#[derive(Clone, Copy)]
pub(crate) struct Situation<'a> {
    pub scenario: &'a Scenario,
    pub index: usize,
    pub state: &'a State,
    pub world: &'a World,
    pub traits: &'a Traits,
}

/// What should become of one resource.
#[derive(Debug, Clone, Default)]
pub(crate) struct Expected {
    pub block: Type,
    pub action: Action,
    /// False where the language leaves the action, and so the values, to the engine.
    pub certain: bool,
    /// The action if null and empty, and every spelling of a text, are told apart.
    pub literal_action: Action,
    /// What a provider's SDK may decide instead.
    pub alternatives: BTreeSet<Action>,
    /// Its config holds a value that is not known until apply.
    pub rests_on_unknown: bool,
    /// Its sensitivity may have changed, which alone is an update.
    pub may_remark: bool,
    pub create_first: bool,
    /// Its entry in state before the step.
    pub instance: Option<Instance>,
    /// Its values once refreshed; null if it has no object.
    pub prior: Value,
    /// Its config, evaluated, with nothing ignored.
    pub config: Value,
    /// Its values if its object is kept.
    pub kept: Value,
    /// Its values if an object is made.
    pub made: Value,
}

impl Expected {
    /// Whether what refers to it can be foretold.
    fn is_settled(&self) -> bool {
        self.certain
            && (self.action == Action::Replace) == self.allows(Action::Replace)
            && (self.action != Action::Replace || !self.allows(Action::Update))
    }

    pub(crate) fn allows(&self, action: Action) -> bool {
        self.action == action || self.alternatives.contains(&action)
    }

    /// Its values after `action`.
    pub(crate) fn after(&self, action: Action) -> &Value {
        match action {
            Action::Create | Action::Replace | Action::Import => &self.made,
            Action::Same | Action::Update => &self.kept,
            Action::Delete => &NULL,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Forecast {
    /// Every resource of the config or of state.
    pub resources: BTreeMap<String, Expected>,
    /// The engine is entitled to refuse the step, with an error that has one of these phrases.
    pub refusals: Vec<&'static str>,
}

/// A resource's config, conformed, with references replaced by what `look_up` finds.
pub(crate) fn evaluate(
    resource: &Resource,
    block: &Type,
    look_up: &dyn Fn(&Reference) -> Value,
) -> Value {
    block.conform(&resource.labelled_values().replace(&mut |part| match part {
        Value::Reference(reference) => Some(look_up(reference)),
        _ => None,
    }))
}

impl Situation<'_> {
    fn step(&self) -> &Step {
        &self.scenario.steps[self.index]
    }

    /// The plan; or, given the state that the apply reached, the plan as it would have been had
    /// every reference been known.
    pub(crate) fn forecast(&self, outcome: Option<&State>) -> Forecast {
        let (step, schemas) = (self.step(), self.scenario.schemas_at(self.index));
        let mut forecast = Forecast::default();
        for instance in self.state.0.iter().filter(|instance| !instance.deposed) {
            let renamed = step.resources.iter().find(|new| new.label() == instance.name);
            let name = renamed.filter(|_| step.command.plans_config()).map(|new| &new.name);
            let expected = self.undeclared(instance, &schemas);
            forecast.resources.insert(name.unwrap_or(&instance.name).clone(), expected);
        }
        for resource in step.resources.iter().filter(|_| step.command.plans_config()) {
            let mut expected = forecast.resources.remove(&resource.name).unwrap_or_default();
            expected.block = schemas.get(&resource.kind).cloned().unwrap_or_default().block();
            let source = |reference: &Reference| forecast.resources.get(&reference.resource);
            expected.config = evaluate(resource, &expected.block, &|reference| {
                let label = step.resource(&reference.resource).map_or("", Resource::label);
                let settled = outcome
                    .and_then(|state| state.current(&reference.resource).or(state.current(label)));
                let planned = source(reference).map(|source| source.after(source.action));
                let values = settled.map(|instance| &instance.values).or(planned);
                values.unwrap_or(&NULL).field(&reference.attribute).clone()
            });
            let mut references = resource.values.references();
            expected.certain = outcome.is_some()
                || references.all(|reference| source(reference).is_some_and(Expected::is_settled));
            self.decide(resource, &mut expected);
            self.take_along(resource, &mut expected, &forecast);
            forecast.resources.insert(resource.name.clone(), expected);
        }
        forecast.refusals = self.refusals(&forecast);
        forecast
    }

    /// What becomes of an object unless the config declares it.
    fn undeclared(&self, instance: &Instance, schemas: &Schemas) -> Expected {
        let step = self.step();
        let block = schemas.get(&instance.kind).cloned().unwrap_or_default().block();
        let live = self.world.get(&instance.id).map_or(&NULL, |object| &object.values);
        let refreshes = step.refresh && self.is_targeted(&instance.name);
        let prior = block.conform(if refreshes { live } else { &instance.values });
        let stays =
            prior.is_null() || step.command == Command::RefreshOnly || !step.targets.is_empty();
        Expected {
            action: if stays { Action::Same } else { Action::Delete },
            certain: true,
            instance: Some(instance.clone()),
            kept: prior.clone(),
            prior,
            block,
            ..Expected::default()
        }
    }

    fn is_targeted(&self, name: &str) -> bool {
        let step = self.step();
        let is_named = |target: &String| step.resource(target).is_some_and(|r| r.label() == name);
        step.targets.is_empty() || step.targets.contains(name) || step.targets.iter().any(is_named)
    }

    fn decide(&self, resource: &Resource, expected: &mut Expected) {
        let Expected { block, prior, config, .. } = &*expected;
        let ignored = ignore::apply(block, prior, config, &resource.ignore_changes);
        let is_targeted = self.is_targeted(&resource.name);
        let kept =
            if is_targeted { provider::plan(block, prior, &ignored.config) } else { prior.clone() };
        let decide = |prior: &Value, kept: &Value| {
            let forced = self.step().replace.contains(&resource.name)
                || resource
                    .replace_on_changes
                    .iter()
                    .any(|name| prior.field(name) != kept.field(name))
                || !provider::replacing(block, prior, kept).is_empty();
            match () {
                () if !is_targeted => Action::Same,
                () if prior.is_null() && resource.import => Action::Import,
                () if prior.is_null() => Action::Create,
                () if forced => Action::Replace,
                () if kept != prior => Action::Update,
                () => Action::Same,
            }
        };
        let action = decide(&self.traits.blur(block, prior), &self.traits.blur(block, &kept));
        let literal_action = decide(prior, &kept);
        let mut alternatives = BTreeSet::from([literal_action]);
        // Such an SDK has its own idea of which changes around a force-new attribute count.
        let is_near_force_new = |(name, attribute): (&String, &Attribute)| {
            attribute.kind.holds(&|inner| inner.force_new) && prior.field(name) != kept.field(name)
        };
        if self.traits.has_no_null && !prior.is_null() && is_targeted {
            let differs = action != Action::Same || alternatives.contains(&Action::Replace);
            alternatives
                .extend(differs.then_some(Action::Update).filter(|_| action != Action::Replace));
            if block.fields().into_iter().flatten().any(is_near_force_new) {
                alternatives.extend([Action::Update, Action::Replace]);
            }
        }
        // An import has no prior value to tell the API's spelling from the config's.
        if action == Action::Import
            && (self.traits.sees_quirks && block.holds(&|inner| inner.quirk.is_some())
                || self.traits.has_no_null)
        {
            alternatives.insert(Action::Update);
        }
        // Whether a default may fill an ignored null is up to the provider's SDK.
        let refills =
            || ignore::apply(block, prior, &kept, &resource.ignore_changes).config != kept;
        let is_unsettled = !prior.is_null()
            && ((ignored.lopsided && !self.traits.ignores_lopsided_paths)
                || (self.traits.has_no_null && refills()));
        *expected = Expected {
            action,
            literal_action,
            alternatives,
            certain: expected.certain && !is_unsettled,
            rests_on_unknown: !config.is_known(),
            may_remark: self.may_remark(resource),
            create_first: self.creates_first(resource),
            made: provider::plan(block, &NULL, config),
            kept,
            ..std::mem::take(expected)
        };
    }

    /// Where a plan does not bind, a resource that deletes first makes unknown whatever took a
    /// value from it, or is deleted with it, and so may take that along.
    fn take_along(&self, resource: &Resource, expected: &mut Expected, forecast: &Forecast) {
        let deletes_first = |name: &str| {
            let source = forecast.resources.get(name);
            source.is_some_and(|s| {
                (s.allows(Action::Replace) || !s.certain) && (!s.create_first || s.rests_on_unknown)
            })
        };
        let history = self.scenario.steps[..=self.index].iter().flat_map(|step| &step.resources);
        for version in
            history.filter(|other| other.label() == resource.label() && !self.traits.binding_plan)
        {
            let mut may_go = version.deleted_with.as_deref().is_some_and(|other| {
                forecast.resources.get(other).is_some_and(|s| s.allows(Action::Replace))
            });
            for (name, attribute) in expected.block.fields().into_iter().flatten() {
                if version
                    .values
                    .field(name)
                    .references()
                    .any(|reference| deletes_first(&reference.resource))
                {
                    expected.rests_on_unknown = true;
                    may_go |= attribute.force_new
                        || attribute.kind.holds(&|inner| inner.force_new)
                        || resource.replace_on_changes.contains(name);
                }
            }
            if may_go && !expected.prior.is_null() {
                expected.rests_on_unknown = true;
                expected.alternatives.insert(Action::Replace);
            }
        }
    }

    fn creates_first(&self, resource: &Resource) -> bool {
        let step = self.step();
        let passes_it_on = |other: &Resource| {
            other.create_before_destroy && step.needs(&other.name).contains(resource.name.as_str())
        };
        resource.create_before_destroy
            || (self.traits.spreads_create_before_destroy
                && step.resources.iter().any(passes_it_on))
    }

    /// Whether the configs so far differ in where this resource takes in sensitive values.
    fn may_remark(&self, resource: &Resource) -> bool {
        let marks = |step: &Step| {
            let resource = step.resources.iter().find(|other| other.label() == resource.label())?;
            let is_marked = |path: &Path| match resource.values.get(path) {
                Some(Value::Reference(reference)) => self.is_sensitive(step, reference),
                _ => false,
            };
            let marked: BTreeSet<Path> =
                resource.values.paths().into_iter().filter(is_marked).collect();
            Some((marked, resource.secrets.clone()))
        };
        !self.scenario.steps[..=self.index].iter().filter_map(marks).all_equal()
    }

    fn is_sensitive(&self, step: &Step, reference: &Reference) -> bool {
        let Some(source) = step.resource(&reference.resource) else { return false };
        let schema = self.scenario.schemas.get(&source.kind);
        let attribute = schema.and_then(|schema| schema.attributes.get(&reference.attribute));
        let mut inner = source.values.field(&reference.attribute).references();
        attribute.is_some_and(|attribute| attribute.sensitive)
            || inner.any(|reference| self.is_sensitive(step, reference))
    }

    fn refusals(&self, forecast: &Forecast) -> Vec<&'static str> {
        let step = self.step();
        let guarded = forecast.resources.iter().any(|(name, expected)| {
            let protected = expected.instance.as_ref().is_some_and(|instance| instance.protect)
                || step.resource(name).is_some_and(|resource| resource.protect);
            let deletes = expected.action == Action::Delete || expected.allows(Action::Replace);
            protected && (deletes || !expected.certain)
        });
        // Without a refresh, the engine may update an object that is no longer there.
        let vanished = |expected: &Expected| {
            let gone = |instance: &Instance| !self.world.contains_key(&instance.id);
            let may_update = matches!(expected.action, Action::Update | Action::Replace)
                && (expected.action == Action::Update || !expected.config.is_known());
            let stale = !expected.prior.is_null() && expected.instance.as_ref().is_some_and(gone);
            stale
                && (may_update
                    || expected.allows(Action::Update)
                    || !expected.certain
                    || expected.may_remark)
        };
        let updates_nothing = step.command.applies() && forecast.resources.values().any(vanished);
        let is_unborn = |name: &String| {
            self.state.current(name).is_none() || forecast.resources[name].prior.is_null()
        };
        let grounds = [
            (guarded, "protect"),
            (updates_nothing, NO_SUCH_OBJECT),
            (self.reaches_beyond_targets(forecast), "--target"),
            (
                step.replace
                    .iter()
                    .chain(step.targets.iter().filter(|_| step.refresh))
                    .any(is_unborn),
                "could not be found in the stack",
            ),
        ];
        grounds.into_iter().filter_map(|(holds, phrase)| holds.then_some(phrase)).collect()
    }

    /// Whether acting on the targets alone would take an action on something else.
    fn reaches_beyond_targets(&self, forecast: &Forecast) -> bool {
        let step = self.step();
        step.targets.iter().any(|target| {
            let mut needed = step.needs(target);
            needed.extend(
                step.resource(target).and_then(|resource| resource.deleted_with.as_deref()),
            );
            let is_missing = |name: &&str| {
                !self.is_targeted(name)
                    && forecast.resources.get(*name).is_none_or(|e| e.prior.is_null())
            };
            let replaced = |e: &Expected| e.allows(Action::Replace) || !e.certain;
            needed.iter().any(is_missing) || forecast.resources.get(target).is_some_and(replaced)
        })
    }
}
