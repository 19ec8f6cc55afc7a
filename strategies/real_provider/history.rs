//! Histories of one real resource: applies of edited configs, with plans in between that each check
//! one property of the provider.

use itertools::Itertools;

use super::goal::{Edit, Goal};
use super::{Judge, ValuePool, with_needs};
use crate::scenario::origin::View;
use crate::scenario::{
    Command, Drift, Function, ID, ImportForm, Origin, Path, Reference, Resource, Scenario, Step,
    Type, Value,
};
use crate::strategies::Dice;

/// The resource under test.
pub(crate) const TESTED: &str = "a";
/// A scenario has one goal for so many settable attributes, up to `MAX_GOALS`.
const ATTRIBUTES_PER_GOAL: usize = 8;
const MAX_GOALS: usize = 4;
/// Most scenarios start from one of so many smallest configs, since one may rule out an attribute.
const SMALLEST_STARTS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum StepKind {
    /// An apply of a first or an edited config.
    Write,
    /// A plan of the same config.
    Confirm,
    /// A plan that imports the object again, or that ignores an edit.
    Probe,
    Refresh,
    /// A plan after the object is edited or deleted outside, and then an apply.
    Drift,
    Restore,
    /// Later steps use the new release of the provider.
    Upgrade,
    Destroy,
}

/// How long a pack's writes take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    Quick,
    /// Only a short history fits into a run.
    Slow,
}

/// What every engine of the run can do.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Abilities {
    pub import: bool,
    pub import_by_identity: bool,
    pub write_only: bool,
}

/// What all the scenarios of a pack share.
pub(crate) struct Outline {
    steps: Vec<StepKind>,
    pace: Pace,
}

impl Outline {
    pub(crate) fn draw(dice: &mut Dice<'_>, upgrades: bool, pace: Pace) -> Self {
        Self { steps: step_kinds(dice, upgrades, pace), pace }
    }
}

fn step_kinds(dice: &mut Dice<'_>, upgrades: bool, pace: Pace) -> Vec<StepKind> {
    use StepKind::*;
    let is_quick = pace == Pace::Quick;
    let mut step_kinds = vec![Write, Confirm];
    step_kinds.extend([Upgrade, Confirm].into_iter().filter(|_| upgrades));
    step_kinds.push(Probe);
    step_kinds.extend(dice.percent(40).then_some(Refresh));
    step_kinds.extend([Write, Confirm]);
    step_kinds.extend([Write, Confirm].into_iter().filter({
        let edits_again = is_quick && dice.percent(20);
        move |_| edits_again
    }));
    step_kinds.extend(dice.percent(20).then_some(Probe));
    let drifts = is_quick && dice.percent(50);
    step_kinds.extend([Drift, Restore].into_iter().filter(|_| drifts));
    step_kinds.extend(is_quick.then_some(Destroy));
    step_kinds
}

pub(crate) fn scenario(
    dice: &mut Dice<'_>,
    pool: &mut ValuePool,
    outline: &Outline,
    abilities: Abilities,
    judge: Judge<'_>,
) -> Scenario {
    if !abilities.write_only {
        let unusable =
            pool.remarks.keys().filter(|at| pool.is_write_only(at)).cloned().collect_vec();
        pool.excluded.extend(unusable);
    }
    let count = pool.settable().len().div_ceil(ATTRIBUTES_PER_GOAL).min(MAX_GOALS);
    // A slow type has few scenarios, and a refusal would spoil all the goals of one.
    let is_quick = outline.pace == Pace::Quick;
    let has_no_goal = dice.percent(if pool.exercised.is_empty() { 35 } else { 5 });
    let count = if has_no_goal {
        0
    } else if is_quick {
        1 + dice.below(count.max(1))
    } else {
        1
    };
    let (mut goals, pool) = (pool.pick_goals(dice, count), &*pool);
    // An error may only seem to be about a pair, so a few scenarios try it again.
    let heeds_clashes = dice.percent(90);
    let judge = &mut |config: &Value| {
        let clashes = if heeds_clashes { pool.clashes_in(config) } else { Vec::new() };
        if clashes.is_empty() { judge(config) } else { clashes }
    };
    let origin = pool.schema.origin.clone().unwrap_or_default();
    let mut resource = Resource::new(TESTED, &pool.kind);
    resource.depends_on = pool.unmentioned_needs();
    // The new object must get another name than the old one, which is still there.
    let name = own_name(pool).filter(|_| !goals.iter().any(Goal::is_swap) && dice.percent(12));
    resource.create_before_destroy = name.is_some();
    let mut steps: Vec<Step> = Vec::new();
    for kind in &outline.steps {
        if *kind == StepKind::Write && steps.is_empty() {
            resource.values = first(dice, pool, &goals, judge);
        } else if *kind == StepKind::Write {
            let old = resource.values;
            resource.values = edited(dice, pool, &old, &std::mem::take(&mut goals), judge);
            if let Some(name) = name {
                resource.values =
                    renamed(dice, pool, &resource.values, &old, name, judge).unwrap_or(old);
            }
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
            StepKind::Drift if name.is_none() => {
                step.drift.extend(drift(dice, pool, &origin, &own.values, judge))
            }
            StepKind::Probe
                if abilities.import && origin.import_id.is_some() && dice.percent(75) =>
            {
                own.import = true;
                if abilities.import_by_identity && !origin.identity.is_empty() && dice.percent(50) {
                    own.import_form = ImportForm::Identity;
                }
            }
            StepKind::Probe => {
                own.values = edited(dice, pool, &resource.values, &[], judge);
                let changed = resource.values.differences(&own.values);
                own.ignore_changes =
                    changed.iter().filter_map(|one| one.path.root()).map(Path::attribute).collect();
            }
            _ => {}
        }
        step.resources = vec![own];
        steps.push(step);
    }
    let mut needs = pool.needs_of(steps.iter().map(|step| &step.resources[0].values));
    let sibling = pool.sibling().filter(|_| is_quick && needs.is_empty() && dice.percent(40));
    let source = needs.iter().copied().chain(&sibling);
    let source = source.filter(|need| need.schema.attributes.contains_key(ID)).collect_vec();
    if let Some(source) = source.first().filter(|_| dice.percent(25))
        && make_unknown(dice, pool, &mut steps, &source.resource.name)
    {
        needs.extend(&sibling);
    }
    with_needs(&needs, &pool.schema, steps)
}

fn own_name(pool: &ValuePool) -> Option<&str> {
    let is_name = |at: &&str| {
        pool.attribute(at).is_some_and(|own| pool.is_required(at, own)) && !pool.is_hinted(at)
    };
    Some("name").filter(is_name)
}

fn renamed(
    dice: &mut Dice<'_>,
    pool: &ValuePool,
    new: &Value,
    old: &Value,
    name: &str,
    judge: Judge<'_>,
) -> Option<Value> {
    let mut values = new.clone();
    values.insert(name, old.field(name).clone());
    pool.toggle(dice, "", &pool.schema.attributes, &mut values, name, 0);
    (values.field(name) != old.field(name) && judge(&values).is_empty()).then_some(values)
}

/// The first config: mostly one that has been created before, with the goals' attributes set. If it
/// is invalid, the scenario counts as discarded.
fn first(dice: &mut Dice<'_>, pool: &ValuePool, goals: &[Goal], judge: Judge<'_>) -> Value {
    let proven = pool.proven().collect_vec();
    // An attribute may work only beside others, as it has done before.
    let has_goal = |config: &&Value| {
        goals.first().is_some_and(|goal| pool.filled_in(config).contains(&goal.at))
    };
    let start = proven.iter().copied().find(has_goal).filter(|_| dice.percent(60));
    let start = start.or_else(|| {
        if dice.percent(60) {
            dice.pick(proven.iter().copied().take(SMALLEST_STARTS))
        } else {
            dice.pick(proven)
        }
    });
    let drawn = start.filter(|_| dice.percent(85)).cloned().or_else(|| {
        (0..3).find_map(|_| {
            let density = [10, 25, 45][dice.below(3)];
            let mut values = pool.draw(dice, density);
            pool.make_valid(dice, &mut values, judge, "").then_some(values)
        })
    });
    let values = drawn.or(start.cloned()).unwrap_or_else(|| pool.draw(dice, 0));
    goals.iter().fold(values, |values, goal| {
        // Removing a value shows little if it meant "none" anyway.
        let is_telling =
            |new: &Value| goal.then == Edit::Change || pool.filled_in(new).contains(&goal.at);
        let mut bare = values.clone();
        if !is_telling(&values)
            && pool.attribute(&goal.at).is_some_and(|own| pool.is_optional(&goal.at, own))
        {
            bare.remove(&Path::attribute(&goal.at));
        }
        let tries = (0..3).map_while(|_| pool.with_attribute(dice, &bare, &goal.at, judge));
        tries.find_or_first(is_telling).unwrap_or(values)
    })
}

/// `old` after the goals' edits. If they change nothing, any valid edit that three attempts find.
fn edited(
    dice: &mut Dice<'_>,
    pool: &ValuePool,
    old: &Value,
    goals: &[Goal],
    judge: Judge<'_>,
) -> Value {
    let values = goals.iter().fold(old.clone(), |values, goal| {
        pool.edited_for(dice, &values, goal, judge).unwrap_or(values)
    });
    if values != *old && (goals.iter().any(Goal::is_swap) || dice.percent(75)) {
        return values;
    }
    let further = (0..3).find_map(|_| {
        let mut further = values.clone();
        (0..dice.count(&[0, 3, 2])).for_each(|_| drop(pool.edit(dice, &mut further)));
        (further != *old && pool.make_valid(dice, &mut further, judge, "")).then_some(further)
    });
    further.unwrap_or(values)
}

/// The top-level attributes of `values` that hold plain data, and neither name nor place the object.
fn plain_attributes<'v>(pool: &ValuePool, values: &'v Value) -> Vec<&'v String> {
    let is_plain = |(name, value): &(&String, &Value)| {
        let kind = pool.attribute(name).map(|own| &own.kind);
        let is_reserved = pool.is_identity(name)
            || pool.is_write_only(name)
            || pool.pins.contains_key(*name)
            || pool.always_set.contains(*name);
        kind.is_some_and(|kind| kind.inner_fields().is_none() && *kind != Type::Dynamic)
            && !value.any(&mut Value::is_derived)
            && !is_reserved
    };
    values.entries().filter(is_plain).map(|(name, _)| name).collect()
}

fn drift(
    dice: &mut Dice<'_>,
    pool: &ValuePool,
    origin: &Origin,
    values: &Value,
    judge: Judge<'_>,
) -> Option<Drift> {
    let resource = TESTED.to_owned();
    if origin.is_edited && dice.percent(50) {
        return Some(Drift::Edit { resource });
    }
    let can_be_seen = origin.is_observed || origin.view.is_some_and(|view| view != View::State);
    let set = (0..if can_be_seen && dice.percent(70) { 3 } else { 0 }).find_map(|_| {
        let (name, mut other) = (dice.pick(plain_attributes(pool, values))?, values.clone());
        pool.toggle(dice, "", &pool.schema.attributes, &mut other, name, 0);
        let value = other.field(name).clone();
        let is_usable =
            value != *values.field(name) && !value.is_null() && !value.any(&mut Value::is_derived);
        let drift = Drift::Set { resource: resource.clone(), attribute: name.clone(), value };
        (is_usable && judge(&other).is_empty()).then_some(drift)
    });
    set.or(origin.is_tangible.then_some(Drift::Delete { resource }))
}

/// Makes one text of the first config wait for `source`, so that the first plan does not know it.
/// Returns whether there is such a text.
fn make_unknown(dice: &mut Dice<'_>, pool: &ValuePool, steps: &mut [Step], source: &str) -> bool {
    let values = steps[0].resources[0].values.clone();
    let texts = plain_attributes(pool, &values)
        .into_iter()
        .filter(|name| values.field(name).as_str().is_some());
    let Some(name) = dice.pick(texts) else { return false };
    let known = values.field(name);
    let id =
        Reference { resource: source.to_owned(), attribute: ID.to_owned(), ..Reference::default() };
    let late = Function::Choose.of([Value::Reference(id), known.clone(), known.clone()]);
    let configs = steps.iter_mut().map(|step| &mut step.resources[0].values);
    configs.filter(|own| own.field(name) == known).for_each(|own| own.insert(name, late.clone()));
    true
}

/// Undoes `make_unknown`.
pub(crate) fn without_unknowns(values: &Value) -> Value {
    values.replace(&mut |part| match part {
        Value::Expression(late) => late.arguments.last().cloned(),
        _ => None,
    })
}
