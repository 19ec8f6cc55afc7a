//! Generates and edits one resource's values, and repairs those that the provider rejects.

use itertools::Itertools;

use super::value_pool::{ValuePool, below, mentioned};
use super::{Judge, Stage};
use crate::scenario::{Attribute, Fields, Mode, Segment, Type, Value};
use crate::strategies::Dice;
use crate::trace::Complaint;

const MAX_MENDS: usize = 10;
/// Blocks deeper than this are drawn only if they are required.
const MAX_DEPTH: usize = 3;
/// Roughly the most optional attributes to set in one block, however many it has.
const BUSY: usize = 6;
const MAP_KEYS: [&str; 3] = ["k", "m", "Other Key"];

impl ValuePool {
    /// A config with about `density` percent of the optional attributes.
    pub(crate) fn draw(&self, dice: &mut Dice<'_>, density: usize) -> Value {
        let example = dice.pick(&self.examples).filter(|_| dice.percent(35));
        self.block(dice, "", &self.schema.attributes, density, example)
    }

    /// Generates one block. An `example` decides which attributes are set, and supplies the values
    /// that are safe to copy.
    fn block(
        &self,
        dice: &mut Dice<'_>,
        at: &str,
        fields: &Fields,
        density: usize,
        example: Option<&Value>,
    ) -> Value {
        let density = if at.split('.').count() > MAX_DEPTH {
            0
        } else {
            density.min(100 * BUSY / fields.len().max(1))
        };
        let mut values = Value::empty_map();
        for (name, attribute) in fields {
            let at = below(at, name);
            let given = example.map(|example| example.field(name)).filter(|given| !given.is_null());
            let is_wanted = if example.is_some() { given.is_some() } else { dice.percent(density) };
            if self.is_required(&at, attribute) || (is_wanted && self.is_optional(&at, attribute)) {
                let value = given.and_then(|given| self.adopt(dice, &at, &attribute.kind, given));
                let value = value.or_else(|| self.value(dice, &at, attribute, density));
                value.into_iter().for_each(|value| values.insert(name, value));
            }
        }
        values
    }

    fn adopt(&self, dice: &mut Dice<'_>, at: &str, kind: &Type, given: &Value) -> Option<Value> {
        match (kind, given) {
            _ if self.pins.contains_key(at) => None,
            (Type::Block(fields) | Type::Object(fields), Value::Map(_)) => {
                Some(self.block(dice, at, fields, 0, Some(given)))
            }
            (Type::List(of) | Type::Set(of), Value::List(items)) if of.fields().is_some() => items
                .iter()
                .map(|item| self.adopt(dice, at, of, item))
                .collect::<Option<_>>()
                .map(Value::List),
            _ => (self.is_open(at)
                && kind.inner_fields().is_none()
                && given.is_known()
                && kind.check_literal(given).is_ok())
            .then(|| given.clone()),
        }
    }

    pub(super) fn is_required(&self, at: &str, attribute: &Attribute) -> bool {
        let has_minimum = self.remarks.get(at).is_some_and(|remarks| remarks.min_items > 0);
        attribute.mode == Mode::Required
            || has_minimum
            || self.pins.contains_key(at)
            || self.always_set.contains(at)
    }

    pub(super) fn is_optional(&self, at: &str, attribute: &Attribute) -> bool {
        attribute.mode != Mode::Computed
            && !self.excluded.contains(at)
            && !self.is_required(at, attribute)
    }

    /// Whether every candidate of an attribute has been rejected.
    pub(super) fn is_barren(&self, at: &str) -> bool {
        self.learnt.choices.get(at).is_some_and(|all| all.iter().all(|choice| choice.weight() == 0))
    }

    /// A value for an attribute. `None` for an optional scalar whose candidates were all rejected.
    pub(super) fn value(
        &self,
        dice: &mut Dice<'_>,
        at: &str,
        attribute: &Attribute,
        density: usize,
    ) -> Option<Value> {
        let drawn = self
            .pins
            .get(at)
            .cloned()
            .unwrap_or_else(|| self.of_type(dice, at, &attribute.kind, density));
        (!self.is_barren(at)
            || self.is_required(at, attribute)
            || attribute.kind.element().is_some())
        .then_some(drawn)
    }

    fn of_type(&self, dice: &mut Dice<'_>, at: &str, kind: &Type, density: usize) -> Value {
        let choices = self.learnt.choices.get(at).into_iter().flatten();
        let is_whole = |value: &Value| {
            matches!(value, Value::List(_) | Value::Map(_))
                == (kind.element().is_some() || kind.fields().is_some())
        };
        let fitting = choices.filter(|choice| is_whole(&choice.value)).collect_vec();
        let chosen = dice
            .weighted(fitting.iter().map(|choice| (choice.weight(), choice)))
            .or_else(|| dice.pick(&fitting));
        match (chosen, kind) {
            (Some(choice), _) => choice.value.clone(),
            (None, Type::Block(fields) | Type::Object(fields)) => {
                self.block(dice, at, fields, density.max(25), None)
            }
            (None, Type::List(of) | Type::Set(of) | Type::Map(of)) => {
                let remarks = self.remarks.get(at).cloned().unwrap_or_default();
                let is_barren = self.is_barren(at);
                let least = remarks.min_items.min(8).max(usize::from(kind.is_block()));
                let most =
                    if is_barren { 0 } else { remarks.max_items.wrapping_sub(1).saturating_add(1) };
                let count = dice.count(&[2, 5, 4, 1]).min(most).max(least);
                let items = (0..count).map(|_| self.of_type(dice, at, of, density)).collect_vec();
                match kind {
                    Type::Map(_) => Value::map(MAP_KEYS.into_iter().zip(items)),
                    Type::Set(_) => Value::List(items.into_iter().unique().collect()),
                    _ => Value::List(items),
                }
            }
            (None, scalar) => scalar.zero(),
        }
    }

    /// Sets, changes or removes one attribute, and returns its name.
    pub(super) fn edit(&self, dice: &mut Dice<'_>, values: &mut Value) -> Option<String> {
        let open = self.schema.attributes.iter().filter(|(name, own)| {
            !self.pins.contains_key(*name)
                && (self.is_optional(name, own) || self.is_required(name, own))
        });
        // Most provider bugs appear when an attribute that was already set changes.
        let weighted = open.map(|(name, own)| match values.field(name).is_null() {
            true => (1, name),
            false => (if self.is_optional(name, own) { 5 } else { 1 }, name),
        });
        let name = dice.weighted(weighted)?;
        self.toggle(dice, "", &self.schema.attributes, values, name, 55);
        Some(name.clone())
    }

    /// Removes an attribute with this chance if it can be removed, and otherwise draws it anew.
    pub(super) fn toggle(
        &self,
        dice: &mut Dice<'_>,
        at: &str,
        fields: &Fields,
        values: &mut Value,
        name: &str,
        chance: usize,
    ) {
        let (at, Some(attribute), Value::Map(entries)) =
            (below(at, name), fields.get(name), values)
        else {
            return;
        };
        let (old, is_optional) = (entries.remove(name), self.is_optional(&at, attribute));
        let stays_out = if is_optional {
            old.is_some() && dice.percent(chance)
        } else {
            !self.is_required(&at, attribute)
        };
        if !stays_out {
            let mut draws = (0..4).map(|_| self.value(dice, &at, attribute, 40));
            entries.extend(
                draws.find(|new| *new != old).unwrap_or(old).map(|value| (name.to_owned(), value)),
            );
        }
    }

    fn mend(
        &self,
        dice: &mut Dice<'_>,
        at: &str,
        fields: &Fields,
        values: &mut Value,
        way: &[Segment],
        (text, kept): (&str, &str),
    ) {
        let own = if let [Segment::Key(name), ..] = way { Some(name.as_str()) } else { None };
        if let Some((name, inner)) =
            own.and_then(|name| Some((name, fields.get(name)?.kind.inner_fields()?)))
        {
            let (rest, held) = (&way[1..], values.child_mut(&way[0]));
            let (rest, held) = match (rest, held) {
                ([index @ Segment::Index(_), rest @ ..], Some(list)) => {
                    (rest, list.child_mut(index))
                }
                other => other,
            };
            if let Some(held @ Value::Map(_)) = held.filter(|_| !rest.is_empty()) {
                return self.mend(dice, &below(at, name), inner, held, rest, (text, kept));
            }
        }
        let others = mentioned(text, fields, own);
        let mut involved = others.iter().map(|name| name.as_str()).chain(own).collect_vec();
        if involved.is_empty() {
            involved = fields
                .keys()
                .map(String::as_str)
                .filter(|name| !values.field(name).is_null())
                .collect();
        }
        // When an error names several attributes, either too many of them are set or too few.
        let set =
            involved.iter().copied().filter(|name| !values.field(name).is_null()).collect_vec();
        let is_kept = |name: &str| format!("{kept}.").starts_with(&format!("{}.", below(at, name)));
        let mut suspects = if set.len() > 1 && dice.percent(85) { set } else { involved };
        if !suspects.iter().all(|name| is_kept(name)) {
            suspects.retain(|name| !is_kept(name));
        }
        let name = dice.pick(suspects);
        let chance = match name {
            Some(name) if is_kept(name) => 0,
            _ if others.is_empty() => 15,
            _ => 65,
        };
        name.into_iter().for_each(|name| self.toggle(dice, at, fields, values, name, chance));
    }

    /// Edits `values` until they pass, and says whether they do. The attribute `kept` stays set.
    pub(crate) fn make_valid(
        &self,
        dice: &mut Dice<'_>,
        values: &mut Value,
        judge: Judge<'_>,
        kept: &str,
    ) -> bool {
        for _ in 0..MAX_MENDS {
            let complaints = judge(values);
            if complaints.is_empty() {
                return true;
            }
            // Several attributes may each report the same conflict, and one repair fixes them all.
            let is_conflict = |one: &Complaint| {
                !mentioned(&one.text, &self.schema.attributes, one.at.root()).is_empty()
            };
            let (conflicts, own): (Vec<_>, Vec<_>) =
                complaints.iter().partition(|one| is_conflict(one));
            for Complaint { at, text } in own.into_iter().chain(dice.pick(conflicts)) {
                self.mend(dice, "", &self.schema.attributes, values, at.segments(), (text, kept));
            }
        }
        false
    }

    /// Draws configs, and learns from what validation makes of them. Returns those that passed.
    pub(crate) fn explore(
        &mut self,
        dice: &mut Dice<'_>,
        rounds: usize,
        judge: Judge<'_>,
    ) -> Vec<Value> {
        let mut valid = Vec::new();
        for round in 0..rounds {
            let mut values = self.draw(dice, [0, 30, 60, 100][round % 4]);
            let mut rejections = Vec::new();
            let passes =
                self.make_valid(dice, &mut values, &mut super::noting(judge, &mut rejections), "");
            rejections
                .iter()
                .for_each(|(config, said)| self.learn_refusal(Stage::Validation, config, said));
            if passes {
                self.learn_success(Stage::Validation, &values);
                valid.push(values);
            } else if let Some((_, said)) = rejections.pop() {
                self.note_discard(&said.text);
            }
        }
        valid
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::json;

    use super::*;
    use crate::scenario::Path;

    /// A fake validation. `tier` has two valid values, which only the error reveals, and exactly
    /// one of the sizes must be set.
    fn validate(config: &Value) -> Vec<Complaint> {
        let complain =
            |name: &str, text: &str| Complaint { at: Path::attribute(name), text: text.into() };
        let is_bad = !["gold", "silver"].contains(&config.field("tier").as_str().unwrap());
        let clashes = config.field("size_gb").is_null() == config.field("size_tb").is_null();
        let tier = is_bad.then(|| complain("tier", r#"must be one of ["gold" "silver"]"#));
        tier.into_iter()
            .chain(clashes.then(|| complain("size_gb", "give exactly one of size_gb, size_tb")))
            .collect()
    }

    #[test]
    fn it_learns_enumerations_and_conflicts_from_rejections() {
        let attributes = json!({"tier": {"type": "string", "mode": "required"}, "size_gb": {"type": "number"}, "size_tb": {"type": "number"}});
        let schema =
            serde_json::from_value(json!({"attributes": attributes, "origin": {"provider": "p"}}))
                .unwrap();
        let mut pool = ValuePool::new("disk", schema, Default::default());
        let dice = &mut Dice::seeded(1, 0);
        let valid = pool.explore(dice, 60, &mut validate);
        assert!(valid.len() > 50 && valid.iter().all(|config| validate(config).is_empty()));
        let seen: BTreeSet<String> = valid.iter().flat_map(|config| pool.set_in(config)).collect();
        assert_eq!(seen, pool.settable());
        let tiers: BTreeSet<Value> =
            (0..50).map(|_| pool.draw(dice, 0).field("tier").clone()).collect();
        assert_eq!(tiers, ["gold".into(), "silver".into()].into());
    }
}
