use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Case, StepRun, Symptom, Verdict, Violation};
use crate::scenario::{NULL, Path, Value};
use crate::trace::{Action, Change, Evidence, PrintedChange, PrintedPlan, PrintedValue};
use crate::waiver::Waiver;

rule! {
    /// The printed plan has every change that the JSON plan has, and no other. Each attribute and
    /// output that changes is marked as changing, with the values that it gains and loses, and no
    /// value is printed that the plan lacks. The summary adds up. `show` has every object of state,
    /// with its values.
    ///
    /// Allowed: a sensitive value is hidden. A text that is printed over several lines, or as JSON,
    /// is not compared. An empty string may be printed as null, unless it takes the place of a null in a
    /// block that stays, or gives way to one.
    "printed-plan", Alone(check), needs: &[Evidence::TerraformOutput]
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    for run in case.all_steps().filter(|run| run.succeeded()) {
        check_state(run, verdict);
        let said = &run.record.said;
        let Some(printed) =
            said.printed_plan.as_ref().filter(|_| !run.step.command.only_refreshes())
        else {
            continue;
        };
        verdict.applies();
        if let Some([expected, actual]) = &printed.wrong_summary {
            verdict.violate(run.violation("", Symptom::WrongSummary).seeing(expected, actual));
        }
        check_changes(run, printed, verdict);
        let earlier = run.index.checked_sub(1).map(|index| &case.trace[index].said.outputs);
        for (name, after) in said.planned_outputs.iter().flatten() {
            let before = earlier.and_then(|outputs| outputs.get(name)).unwrap_or(&NULL);
            let violation = compare(run, "", [before, after], printed.outputs.get(name));
            violation.into_iter().for_each(|one| verdict.violate(one.at(&Path::attribute(name))));
        }
    }
}

fn check_state(run: &StepRun<'_>, verdict: &mut Verdict) {
    let Some(shown) = &run.record.said.shown_state else { return };
    verdict.applies();
    for held in run.record.said.state.0.iter().filter(|held| !held.deposed) {
        let differences = held.values.differences(shown.get(&held.name).unwrap_or(&NULL));
        for difference in differences.iter().take(1) {
            verdict.violate(Violation::of_value(
                run.index,
                &held.name,
                "what show prints",
                difference,
            ));
        }
    }
}

fn check_changes(run: &StepRun<'_>, printed: &PrintedPlan, verdict: &mut Verdict) {
    let mut unmatched: Vec<&PrintedChange> = printed.changes.iter().collect();
    for change in run.record.said.plan.iter().filter(|change| change.is_news()) {
        let is_it = |one: &&PrintedChange| {
            (&one.name, one.deposed, one.action) == (&change.name, change.deposed, change.action)
        };
        match unmatched.iter().position(is_it) {
            Some(at) => check_values(run, change, unmatched.remove(at), verdict),
            None => {
                let news = if change.action == Action::Same {
                    "a move"
                } else {
                    change.action.with_article()
                };
                verdict.violate(
                    run.violation(&change.name, Symptom::ChangeIsNotPrinted.of([news]))
                        .seeing(news, "nothing"),
                );
            }
        }
    }
    // The list of drift has moves too.
    for extra in unmatched.into_iter().filter(|extra| extra.action != Action::Same) {
        let violation = run
            .violation(&extra.name, Symptom::UnplannedIsPrinted.of([extra.action.with_article()]));
        verdict.violate(violation.seeing(run.action(&extra.name), extra.action));
    }
}

fn check_values(
    run: &StepRun<'_>,
    change: &Change,
    printed: &PrintedChange,
    verdict: &mut Verdict,
) {
    let has_values = [Action::Create, Action::Update, Action::Replace].contains(&change.action);
    let Some((before, after)) =
        change.before.as_ref().zip(change.after.as_ref()).filter(|_| has_values)
    else {
        return;
    };
    let block = run.forecast.resources.get(&change.name).map(|expected| &expected.block);
    for (name, new) in after.entries() {
        let path = Path::attribute(name);
        let is_block = block.and_then(|block| block.at(&path)).is_none_or(|kind| kind.is_block());
        // A new object's absent blocks are an empty collection.
        if is_block && new.is_zero() && before.is_null() {
            continue;
        }
        let sides = [before.field(name), new];
        let Some(violation) = compare(run, &change.name, sides, printed.attributes.get(name))
        else {
            continue;
        };
        let comes_or_goes = before.is_null() || (is_block && blocks(sides[0]) != blocks(new));
        let is_excused = violation.code.is(Symptom::EmptyIsNotPrinted)
            && (comes_or_goes || !has_null_against_empty(sides));
        let waiver = is_excused.then_some(Waiver::EmptyIsPrintedAsNull);
        verdict.violate_unless(waiver, violation.at(&path));
    }
}

/// Such a change cannot be seen at all once both sides are printed as null.
fn has_null_against_empty([before, after]: [&Value; 2]) -> bool {
    let is_blank = |side: &Value| side.is_null() || side.as_str() == Some("");
    before.differences(after).iter().any(|one| is_blank(one.left) && is_blank(one.right))
}

/// The path of each block in a value. A block of a set has no path, and stands for itself.
fn blocks(value: &Value) -> (Vec<Path>, Vec<&Value>) {
    let is_block = |path: &Path| matches!(value.get(path), Some(Value::Map(_)));
    let paths = [Path::default()].into_iter().chain(value.paths()).filter(is_block);
    (
        paths.collect(),
        value.parts().into_iter().filter(|part| matches!(part, Value::Set(_))).collect(),
    )
}

fn scalars(value: &Value) -> BTreeSet<Value> {
    let is_scalar = |part: &&Value| {
        matches!(part, Value::Unknown | Value::Bool(_) | Value::Number(_) | Value::String(_))
    };
    value.parts().into_iter().filter(is_scalar).cloned().collect()
}

fn compare(
    run: &StepRun<'_>,
    name: &str,
    [before, after]: [&Value; 2],
    printed: Option<&PrintedValue>,
) -> Option<Violation> {
    let expected = format!("{before} -> {after}");
    let lacks = |is_of_empty, what: &str| match is_of_empty {
        true => run.violation(name, Symptom::EmptyIsNotPrinted),
        false => run.violation(name, Symptom::ChangeIsNotPrinted.of([what])),
    };
    let empty = Value::from("");
    let Some(printed) = printed.filter(|printed| printed.is_changed) else {
        let [old, new] = [before, after]
            .map(|side| side.replace(&mut |part| (*part == empty).then_some(Value::Null)));
        return (before != after || !after.is_known()).then(|| {
            lacks(old == new && new.is_known(), "a changed attribute").seeing(expected, "no change")
        });
    };
    if printed.is_incomplete {
        return None;
    }
    let (old, new, actual) = (scalars(before), scalars(after), printed.scalars.iter().join(", "));
    let keys: BTreeSet<Value> = [before, after]
        .into_iter()
        .flat_map(Value::parts)
        .flat_map(Value::entries)
        .map(|(key, _)| key.as_str().into())
        .collect();
    if printed.scalars.iter().any(|one| [&old, &new, &keys].iter().all(|all| !all.contains(one))) {
        return Some(
            run.violation(name, Symptom::UnplannedIsPrinted.of(["a value"]))
                .seeing(expected, actual),
        );
    }
    let missing = old.symmetric_difference(&new).filter(|one| !printed.scalars.contains(one));
    let missing = missing.min_by_key(|one| **one == empty)?;
    Some(lacks(*missing == empty, "a changed value").seeing(expected, actual))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};

    fn printing(action: Action, is_changed: bool, scalars: &[&str]) -> Fixture {
        let mut run = Fixture::run(
            json!([{"resources": [note("a", "x")]}, {"command": "plan", "resources": [note("a", "y")]}]),
        );
        let scalars = scalars.iter().map(|text| Value::from(*text)).collect();
        let attributes =
            [("note".to_owned(), PrintedValue { is_changed, scalars, is_incomplete: false })]
                .into();
        let changes = vec![PrintedChange { name: "a".into(), deposed: false, action, attributes }];
        run.trace[1].said.printed_plan = Some(PrintedPlan { changes, ..PrintedPlan::default() });
        run
    }

    #[test]
    fn each_change_and_each_value_is_printed_and_no_other() {
        printing(Action::Update, true, &["x", "y"]).assert_passes(&RULE);
        printing(Action::Replace, true, &["x", "y"])
            .assert_fails(&RULE, "the printed plan lacks an update");
        printing(Action::Delete, true, &[])
            .assert_fails(&RULE, "the printed plan has a delete that is not planned");
        printing(Action::Update, false, &["y"])
            .assert_fails(&RULE, "the printed plan lacks a changed attribute");
        printing(Action::Update, true, &["y"])
            .assert_fails(&RULE, "the printed plan lacks a changed value");
        printing(Action::Update, true, &["x", "z"])
            .assert_fails(&RULE, "the printed plan has a value that is not planned");
    }

    #[test]
    fn an_empty_string_may_be_printed_as_null_unless_that_hides_the_change() {
        let changing = |sides: [Value; 2], scalars: &[&str]| {
            let mut run = printing(Action::Update, !scalars.is_empty(), scalars);
            let Change { before, after, .. } = &mut run.trace[1].said.plan[0];
            let objects = before.iter_mut().chain(after);
            objects.zip(sides).for_each(|(object, note)| object.insert("note", note));
            run
        };
        changing(["".into(), "y".into()], &["y"])
            .assert_exempts(&RULE, Waiver::EmptyIsPrintedAsNull);
        changing([Value::Null, "".into()], &[]).assert_fails(
            &RULE,
            "the printed plan lacks a change between null and an empty string",
        );
    }

    #[test]
    fn the_summary_adds_up_and_show_has_every_object() {
        let mut run = printing(Action::Update, true, &["x", "y"]);
        run.trace[1].said.printed_plan.as_mut().unwrap().wrong_summary = Some(Default::default());
        run.assert_fails(&RULE, "the summary of the plan does not add up");
        run.trace[0].said.shown_state = Some(Default::default());
        run.assert_fails(&RULE, "what show prints has null in place of a value");
    }
}
