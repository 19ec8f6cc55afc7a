//! When `replace_triggered_by`, or a change of Pulumi provider, replaces a resource.
//! `None` means that the model cannot tell.

use super::{Expected, Forecast, Situation};
use crate::scenario::{NULL, OBJECTS, Reference, Resource, Role, Value, address};
use crate::trace::{Action, ServedBy};

impl Situation<'_> {
    pub(super) fn triggers(
        &self,
        resource: &Resource,
        expected: &Expected,
        forecast: &Forecast,
    ) -> Vec<Option<bool>> {
        if !self.traits.stores_triggers {
            return resource.replace_triggered_by.iter().map(|to| changes(to, forecast)).collect();
        }
        let stored = expected.instance.as_ref().map(|instance| &instance.trigger);
        let stored = stored.or(expected.imports.then_some(&NULL));
        let by_value = stored.map(|stored| differs(stored, &expected.trigger));
        resource
            .replaced_with()
            .map(|source| is_replaced(source, forecast))
            .chain(by_value)
            .chain([self.follows_provider(resource, expected)])
            .collect()
    }

    /// An object has to be made again in another region. Releases differ on another provider for
    /// the same region.
    pub(super) fn follows_provider(&self, own: &Resource, expected: &Expected) -> Option<bool> {
        let Some(held) = &expected.instance else { return Some(false) };
        let (old, new) = (held.provider.as_ref(), ServedBy::of(self.layout(), own));
        let region =
            |provider: Option<&ServedBy>| provider.map_or(Value::Null, |it| it.region.clone());
        let is_same =
            old.map(|it| self.destination(&it.name)) == new.as_ref().map(|it| it.name.clone());
        match region(old) == region(new.as_ref()) {
            _ if self.has_unsettled_provider(own) => None,
            true => (is_same && !old.is_some_and(|it| it.is_deposed)).then_some(false),
            false => self.step().is_whole().then_some(true),
        }
    }

    /// Whether the provider of an instance has hung on another resource, in any config so far.
    pub(super) fn has_unsettled_provider(&self, own: &Resource) -> bool {
        let lineage = own.served_by.as_ref().map(|name| self.lineage(name)).unwrap_or_default();
        let instances = self.layouts[..=self.index].iter().flat_map(|layout| &layout.instances);
        instances
            .filter(|one| {
                one.role == Role::Provider && lineage.contains(&address::declared(&one.name))
            })
            .any(|one| one.region.is_derived() || one.deleted_with.is_some())
    }
}

fn changes(trigger: &Reference, forecast: &Forecast) -> Option<bool> {
    let source = forecast.resources.get(&trigger.resource).filter(|source| source.certain)?;
    let differs = source.prior.field(&trigger.attribute)
        != source.after(source.action).field(&trigger.attribute);
    match source.action {
        Action::Update | Action::Replace if trigger.attribute == OBJECTS || differs => Some(true),
        Action::Same | Action::Import | Action::Update if source.marks_may_change => None,
        _ => Some(false),
    }
}

fn is_replaced(source: &str, forecast: &Forecast) -> Option<bool> {
    let source = forecast.resources.get(source).filter(|source| source.is_settled())?;
    let is_open = source.rests_on_unknown && !source.prior.is_null();
    (!is_open).then_some(source.action == Action::Replace)
}

/// Whether a stored trigger value has changed. Adding or removing a trigger replaces nothing.
fn differs(stored: &Value, new: &Value) -> Option<bool> {
    match () {
        () if new.is_null() => Some(false),
        () if !stored.is_known() || !new.is_known() => None,
        () => Some(!stored.is_null() && stored != new),
    }
}
