//! What a scenario sets out to do to one attribute. Goals that have had fewer tries come first, so
//! a few dozen scenarios set, change and remove most of a type's attributes.

use super::Judge;
use super::value_pool::{ValuePool, below};
use crate::scenario::{Fields, Segment, Type, Value};
use crate::strategies::Dice;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Goal {
    /// The attribute that the first config sets.
    pub at: String,
    pub then: Edit,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Edit {
    Remove,
    Change,
    /// It is removed, and this attribute, which may not stand beside it, is set.
    SwapFor(String),
}

impl Goal {
    pub(super) fn is_swap(&self) -> bool {
        matches!(self.then, Edit::SwapFor(_))
    }
}

impl ValuePool {
    pub(super) fn pick_goals(&mut self, dice: &mut Dice<'_>, count: usize) -> Vec<Goal> {
        let mut goals = Vec::new();
        for at in self
            .settable()
            .into_iter()
            .filter(|at| !self.pins.contains_key(at) && !self.is_barren(at))
        {
            let is_optional = self.attribute(&at).is_some_and(|own| self.is_optional(&at, own));
            let rivals = self
                .rivals
                .iter()
                .filter(|(one, other)| *one == at && !self.excluded.contains(other));
            // Moving a value from one attribute to another is where providers most often lose it.
            let swap_weight = (240 / self.rivals.len().max(1)).clamp(4, 40);
            let swaps = rivals.map(|(_, other)| (swap_weight, Edit::SwapFor(other.clone())));
            let change = (if self.is_identity(&at) { 1 } else { 2 }, Edit::Change);
            // A computed attribute keeps its value when it is removed, unless the provider sees to it.
            let removal =
                if self.attribute(&at).is_some_and(|own| own.is_computed()) { 8 } else { 3 };
            let edits =
                swaps.chain([(removal, Edit::Remove)]).filter(|_| is_optional).chain([change]);
            let novelty = if self.exercised.contains(&at) { 20 } else { 60 };
            for (weight, then) in edits {
                let novelty = if matches!(then, Edit::SwapFor(_)) { 40 } else { novelty };
                let goal = Goal { at: at.clone(), then };
                let tries = self.attempts.get(&goal).unwrap_or(&0);
                goals.push(((weight * novelty / (1 + 4 * tries)).max(1), goal));
            }
        }
        let mut picked = Vec::new();
        for _ in 0..count {
            let Some(goal) =
                dice.weighted(goals.iter().map(|(weight, goal)| (*weight, goal))).cloned()
            else {
                break;
            };
            // Another edit would mostly undo a swap, or replace the object and so hide it.
            goals.retain(|(_, other)| other.at != goal.at && !other.is_swap() && !goal.is_swap());
            *self.attempts.entry(goal.clone()).or_default() += 1;
            picked.push(goal);
        }
        picked
    }

    /// Takes over the tries that were counted in a copy of this pool.
    pub(crate) fn absorb_attempts(&mut self, copy: &Self) {
        for (goal, tries) in &copy.attempts {
            let own = self.attempts.entry(goal.clone()).or_default();
            *own = (*own).max(*tries);
        }
    }

    /// `values` with the attribute set, and whatever validation then asks for. `None` if that fails.
    pub(crate) fn with_attribute(
        &self,
        dice: &mut Dice<'_>,
        values: &Value,
        at: &str,
        judge: Judge<'_>,
    ) -> Option<Value> {
        (0..2).find_map(|_| {
            let mut values = values.clone();
            self.set(dice, &mut values, at);
            for (_, other) in self.enablers.iter().filter(|(own, _)| own == at) {
                match self.schema.attributes.get(other) {
                    _ if dice.percent(15) => {}
                    Some(own) if own.kind == Type::Bool && self.can_be_on(other) => {
                        values.insert(other, Value::Bool(true))
                    }
                    _ => self.set(dice, &mut values, other),
                }
            }
            let is_set = |values: &Value| self.set_in(values).contains(at);
            (self.make_valid(dice, &mut values, judge, at) && is_set(&values)).then_some(values)
        })
    }

    /// `values` after the goal's edit. `None` if that is invalid, or changes nothing.
    pub(super) fn edited_for(
        &self,
        dice: &mut Dice<'_>,
        old: &Value,
        Goal { at, then }: &Goal,
        judge: Judge<'_>,
    ) -> Option<Value> {
        let mut values = old.clone();
        let (outer, name) = at.rsplit_once('.').unwrap_or(("", at));
        let (fields, holder) = self.holder(&mut values, outer)?;
        self.toggle(dice, outer, fields, holder, name, if *then == Edit::Change { 0 } else { 100 });
        let mut kept = "";
        if let Edit::SwapFor(other) = then {
            self.set(dice, &mut values, other);
            // A write of the same value could be lost unseen.
            if values.field(other) == old.field(at) {
                self.toggle(dice, "", &self.schema.attributes, &mut values, other, 0);
            }
            kept = other;
        }
        (self.make_valid(dice, &mut values, judge, kept) && values != *old).then_some(values)
    }

    /// Gives an attribute a value if it has none, and so too the blocks around it.
    fn set(&self, dice: &mut Dice<'_>, values: &mut Value, at: &str) {
        let mut outer = String::new();
        for name in at.split('.') {
            let Some((fields, holder)) = self.holder(values, &outer) else { return };
            let at = below(&outer, name);
            let is_empty = |value: &Value| {
                value.is_null()
                    || (value.is_zero() && !matches!(value, Value::Bool(_) | Value::Number(_)))
            };
            if let Some(own) = fields.get(name).filter(|_| is_empty(holder.field(name))) {
                let mut draws = (0..4).filter_map(|_| self.value(dice, &at, own, 0));
                draws
                    .find(|value| !is_empty(value) || own.kind.is_block())
                    .into_iter()
                    .for_each(|value| holder.insert(name, value));
            }
            outer = at;
        }
    }

    /// The first block at `outer` in `values`, with its fields.
    fn holder<'v>(&self, values: &'v mut Value, outer: &str) -> Option<(&Fields, &'v mut Value)> {
        let mut names = outer.split('.').filter(|name| !name.is_empty());
        names.try_fold((&self.schema.attributes, values), |(fields, holder), name| {
            let inner = match holder.child_mut(&Segment::Key(name.to_owned()))? {
                Value::List(blocks) => blocks.first_mut()?,
                block => block,
            };
            Some((fields.get(name)?.kind.inner_fields()?, inner))
        })
    }
}
