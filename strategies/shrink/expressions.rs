//! Fewer and smaller `expressions`.

use itertools::Itertools;

use super::{Edits, Grain};
use crate::scenario::{Function, Scenario, Value};

pub(super) fn propose(scenario: &Scenario, edits: &mut Edits) {
    let all = scenario.steps.iter().flat_map(|step| &step.expressions).collect_vec();
    let names = all.iter().map(|(name, _)| (*name).clone()).collect_vec();
    for part in names.chunks(names.len().div_ceil(4).max(1)).map(<[_]>::to_vec) {
        let (kept, label) = (part.clone(), part.join(" "));
        edits.of_steps(Grain::Sweeping, None, &format!("only {label}"), move |step| {
            step.expressions.retain(|name, _| kept.contains(name))
        });
        edits.of_steps(Grain::Coarse, None, &format!("no {label}"), move |step| {
            step.expressions.retain(|name, _| !part.contains(name))
        });
    }
    for (_, whole) in all.iter().filter(|_| all.len() <= 2) {
        let inner = whole.parts().into_iter().skip(1).filter(|part| part.as_call().is_some());
        let outright = inner.map(|part| (Grain::Sweeping, *whole, part.clone()));
        let parts = whole.parts().into_iter().unique();
        let plainer = parts
            .flat_map(|old| simpler(old).into_iter().map(move |new| (Grain::Medium, old, new)));
        for (grain, old, new) in outright.chain(plainer) {
            let old = old.clone();
            edits.of_steps(grain, None, &format!("{new} for {old}"), move |step| {
                for one in step.expressions.values_mut() {
                    *one = one.replace(&mut |part| (*part == old).then(|| new.clone()));
                }
            });
        }
    }
}

/// A part's own parts, the part without one of them, and plain literals.
fn simpler(part: &Value) -> Vec<Value> {
    let without_one = |all: &[Value]| {
        (0..all.len()).map(|at| [&all[..at], &all[at + 1..]].concat()).collect_vec()
    };
    let (inner, smaller) = match (part.as_call(), part) {
        (Some((name, arguments)), _) => (
            arguments.to_vec(),
            without_one(arguments).into_iter().map(|rest| Value::call(name, rest)).collect(),
        ),
        (_, Value::Expression(call)) => (call.arguments.clone(), Vec::new()),
        (_, Value::List(items)) => {
            (items.clone(), without_one(items).into_iter().map(Value::List).collect())
        }
        (_, Value::Map(entries)) => {
            let without =
                |gone| Value::map(entries.clone().into_iter().filter(|(key, _)| key != gone));
            (entries.values().cloned().collect(), entries.keys().map(without).collect())
        }
        (_, Value::Reference(_)) => (vec![Function::Late.of(["x".into()])], Vec::new()),
        // A text may be the name of a function.
        _ => return if matches!(part, Value::Number(_)) { vec![1.into()] } else { Vec::new() },
    };
    [inner, smaller, vec!["x".into(), 1.into()]].concat()
}
