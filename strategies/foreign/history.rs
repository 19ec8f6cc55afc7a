//! Histories of one real resource: applies of edited configs, with plans in between that each put
//! one question to the provider.

use super::{Judge, Palette};
use crate::scenario::{Command, Drift, Path, Resource, Scenario, Step, Value};
use crate::strategies::Dice;

/// The resource under test.
pub(crate) const PROTAGONIST: &str = "a";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Beat {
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
    /// From here on the new release of the provider serves.
    Upgrade,
    Destroy,
}

/// What the scenarios of a pack share.
pub(crate) fn beats(dice: &mut Dice<'_>, upgrades: bool) -> Vec<Beat> {
    let mut beats = vec![Beat::Write, Beat::Confirm];
    beats.extend([Beat::Upgrade, Beat::Confirm].into_iter().filter(|_| upgrades));
    beats.push(Beat::Probe);
    beats.extend(dice.percent(40).then_some(Beat::Refresh));
    for _ in 0..dice.count(&[0, 3, 1]) {
        beats.extend([Beat::Write, Beat::Confirm]);
    }
    beats.extend(dice.percent(40).then_some(Beat::Probe));
    let deletes = dice.percent(35);
    beats.extend([Beat::Delete, Beat::Restore].into_iter().filter(|_| deletes));
    beats.push(Beat::Destroy);
    beats
}

pub(crate) fn scenario(
    dice: &mut Dice<'_>,
    palette: &Palette,
    beats: &[Beat],
    may_import: bool,
    judge: Judge<'_>,
) -> Scenario {
    let origin = palette.schema.origin.clone().unwrap_or_default();
    let mut resource = Resource::new(PROTAGONIST, &palette.kind);
    resource.depends_on = palette.unmentioned_needs();
    let mut steps: Vec<Step> = Vec::new();
    for beat in beats {
        if *beat == Beat::Write {
            resource.values = if steps.is_empty() {
                first(dice, palette, judge)
            } else {
                edited(dice, palette, &resource.values, judge)
            };
        }
        let (mut own, mut step) = (resource.clone(), Step::apply(Vec::new()));
        step.command = match beat {
            Beat::Write | Beat::Restore => Command::Apply,
            Beat::Refresh => Command::RefreshOnly,
            Beat::Destroy => Command::Destroy,
            _ => Command::Plan,
        };
        match beat {
            Beat::Upgrade => {
                steps.iter_mut().for_each(|earlier| earlier.before_upgrade = true);
                continue;
            }
            Beat::Delete if origin.is_tangible => {
                step.drift.push(Drift::Delete { resource: own.name.clone() })
            }
            Beat::Probe if may_import && origin.import_id.is_some() && dice.percent(65) => {
                own.import = true
            }
            Beat::Probe => {
                own.values = edited(dice, palette, &resource.values, judge);
                let changed = resource.values.differences(&own.values);
                own.ignore_changes =
                    changed.iter().filter_map(|one| one.path.root()).map(Path::attribute).collect();
            }
            _ => {}
        }
        step.resources = palette.needs.iter().map(|(need, _)| need.clone()).chain([own]).collect();
        steps.push(step);
    }
    let needed = palette.needs.iter().map(|(need, schema)| (need.kind.clone(), schema.clone()));
    Scenario::new(needed.chain([(palette.kind.clone(), palette.schema.clone())]).collect(), steps)
}

/// If none is valid, the last that was tried, which then counts as a discard.
fn first(dice: &mut Dice<'_>, palette: &Palette, judge: Judge<'_>) -> Value {
    let mut values = Value::empty_map();
    for _ in 0..3 {
        let density = [10, 25, 45][dice.below(3)];
        values = palette.draw(dice, density);
        if palette.make_valid(dice, &mut values, judge, &mut |_, _| {}) {
            break;
        }
    }
    values
}

/// The old values if no edit of them is valid.
fn edited(dice: &mut Dice<'_>, palette: &Palette, old: &Value, judge: Judge<'_>) -> Value {
    for _ in 0..3 {
        let mut values = old.clone();
        (0..dice.count(&[0, 3, 2])).for_each(|_| drop(palette.edit(dice, &mut values)));
        if values != *old && palette.make_valid(dice, &mut values, judge, &mut |_, _| {}) {
            return values;
        }
    }
    old.clone()
}
