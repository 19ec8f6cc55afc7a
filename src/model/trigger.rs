//! When `replace_triggered_by` replaces a resource. `None` means that the model cannot tell.

use super::{Expected, Forecast, Situation};
use crate::scenario::{NULL, OBJECTS, Reference, Resource, Value};
use crate::trace::Action;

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
            .collect()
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
