//! Histories of one real resource: applies of edited configs, with plans in between that each check
//! one property of the provider.

use super::{Judge, ValuePool};
use crate::scenario::{Command, Drift, Path, Resource, Scenario, Step, Value};
use crate::strategies::Dice;

/// The resource under test.
pub(crate) const TESTED: &str = "a";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StepKind {
    /// An apply of a first or an edited config.
    Write,
    /// A plan of the same config.
    Confirm,
    /// A plan that imports the object again, or that ignores an edit.
    Probe,
    Refresh,
    /// A plan after the object is deleted outside, and then an apply.
    Delete,
    Restore,
    /// Later steps use the new release of the provider.
    Upgrade,
    Destroy,
}

/// The sequence of steps that all the scenarios of a pack share.
pub(crate) fn step_kinds(dice: &mut Dice<'_>, upgrades: bool) -> Vec<StepKind> {
    let mut step_kinds = vec![StepKind::Write, StepKind::Confirm];
    step_kinds.extend([StepKind::Upgrade, StepKind::Confirm].into_iter().filter(|_| upgrades));
    step_kinds.push(StepKind::Probe);
    step_kinds.extend(dice.percent(40).then_some(StepKind::Refresh));
    for _ in 0..dice.count(&[0, 3, 1]) {
        step_kinds.extend([StepKind::Write, StepKind::Confirm]);
    }
    step_kinds.extend(dice.percent(40).then_some(StepKind::Probe));
    let deletes = dice.percent(35);
    step_kinds.extend([StepKind::Delete, StepKind::Restore].into_iter().filter(|_| deletes));
    step_kinds.push(StepKind::Destroy);
    step_kinds
}

pub(crate) fn scenario(
    dice: &mut Dice<'_>,
    pool: &ValuePool,
    step_kinds: &[StepKind],
    may_import: bool,
    judge: Judge<'_>,
) -> Scenario {
    let origin = pool.schema.origin.clone().unwrap_or_default();
    let mut resource = Resource::new(TESTED, &pool.kind);
    resource.depends_on = pool.unmentioned_needs();
    let mut steps: Vec<Step> = Vec::new();
    for kind in step_kinds {
        if *kind == StepKind::Write {
            resource.values = if steps.is_empty() {
                first(dice, pool, judge)
            } else {
                edited(dice, pool, &resource.values, judge)
            };
        }
        let (mut own, mut step) = (resource.clone(), Step::apply(Vec::new()));
        step.command = match kind {
            StepKind::Write | StepKind::Restore => Command::Apply,
            StepKind::Refresh => Command::RefreshOnly,
            StepKind::Destroy => Command::Destroy,
            _ => Command::Plan,
        };
        match kind {
            StepKind::Upgrade => {
                steps.iter_mut().for_each(|earlier| earlier.before_upgrade = true);
                continue;
            }
            StepKind::Delete if origin.is_tangible => {
                step.drift.push(Drift::Delete { resource: own.name.clone() })
            }
            StepKind::Probe if may_import && origin.import_id.is_some() && dice.percent(65) => {
                own.import = true
            }
            StepKind::Probe => {
                own.values = edited(dice, pool, &resource.values, judge);
                let changed = resource.values.differences(&own.values);
                own.ignore_changes =
                    changed.iter().filter_map(|one| one.path.root()).map(Path::attribute).collect();
            }
            _ => {}
        }
        step.resources = pool.needs.iter().map(|(need, _)| need.clone()).chain([own]).collect();
        steps.push(step);
    }
    let needed = pool.needs.iter().map(|(need, schema)| (need.kind.clone(), schema.clone()));
    Scenario::new(needed.chain([(pool.kind.clone(), pool.schema.clone())]).collect(), steps)
}

/// The first config: one of three attempts that passes validation. If none does, the last is
/// returned, and the scenario counts as discarded.
fn first(dice: &mut Dice<'_>, pool: &ValuePool, judge: Judge<'_>) -> Value {
    let mut values = Value::empty_map();
    for _ in 0..3 {
        let density = [10, 25, 45][dice.below(3)];
        values = pool.draw(dice, density);
        if pool.make_valid(dice, &mut values, judge, &mut |_, _| {}) {
            break;
        }
    }
    values
}

/// A valid edit of `old`, or `old` itself if three attempts find none.
fn edited(dice: &mut Dice<'_>, pool: &ValuePool, old: &Value, judge: Judge<'_>) -> Value {
    for _ in 0..3 {
        let mut values = old.clone();
        (0..dice.count(&[0, 3, 2])).for_each(|_| drop(pool.edit(dice, &mut values)));
        if values != *old && pool.make_valid(dice, &mut values, judge, &mut |_, _| {}) {
            return values;
        }
    }
    old.clone()
}
