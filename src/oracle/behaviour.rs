//! Compares all that a subject and its baseline did in one scenario, whether or not a rule forbids
//! it. A difference is no bug. It takes the form of a violation only so that it can be shrunk.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Symptom, Violation, no_crash};
use crate::cloud::{Call, INJECTED, label_of};
use crate::scenario::{NULL, Value};
use crate::trace::{Change, Failure, Instance, Marks, Record, Traits};

rule! {
    /// A subject does what its baseline does.
    "change", Alone(|_, _| {})
}

/// What is compared. Causes come before their effects.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
enum Aspect {
    #[strum(serialize = "what a refresh reports")]
    Drift,
    #[strum(serialize = "the planned action")]
    Action,
    #[strum(serialize = "a planned value")]
    PlannedValues,
    #[strum(serialize = "what the plan shows as changed")]
    Presentation,
    #[strum(serialize = "what the plan marks as sensitive")]
    PlannedMarks,
    #[strum(serialize = "the result of an expression")]
    Result,
    #[strum(serialize = "what the provider is asked to do")]
    Calls,
    #[strum(serialize = "a value that the provider is sent")]
    Inputs,
    #[strum(serialize = "a value in state")]
    StoredValues,
    #[strum(serialize = "what state records about an object")]
    Bookkeeping,
    #[strum(serialize = "what state marks as sensitive")]
    StoredMarks,
}

impl Aspect {
    /// Whether the next step starts from it.
    fn lasts(self) -> bool {
        self >= Self::Inputs
    }
}

/// What one subject did in each step of one scenario.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Behaviour(Vec<Facts>);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Facts {
    /// The summary of its failure, and the part of that which holds no name.
    failure: Option<(String, String)>,
    is_unimplemented: bool,
    /// By instance, or `output.NAME`. Null values are left out.
    values: BTreeMap<String, BTreeMap<Aspect, Value>>,
}

/// How two runs of a scenario compare.
pub(crate) struct Contrast {
    /// One of each kind. Those after the two have stored something different are mere consequences,
    /// and are left out.
    pub differences: Vec<Violation>,
    /// Whether each step left both with the same state and the same objects.
    pub ends_alike: bool,
}

impl Behaviour {
    /// `unimplemented` is the error that ended the trace, if the subject lacks a feature.
    pub(crate) fn of(trace: &[Record], unimplemented: Option<&Failure>) -> Self {
        let last = unimplemented
            .map(|failure| Facts { is_unimplemented: true, ..Facts::failing(Some(failure)) });
        Self(trace.iter().map(Facts::of).chain(last).collect())
    }

    pub(crate) fn against(&self, baseline: &Self, traits: &Traits) -> Contrast {
        let (mut found, mut ends_alike) = (Vec::new(), self.0.len() == baseline.0.len());
        for (step, (own, theirs)) in self.0.iter().zip(&baseline.0).enumerate() {
            let differences = own.differences(theirs, step);
            let has_parted = differences.iter().any(|(aspect, _)| aspect.lasts());
            let ending = own.other_ending(theirs, step);
            let is_over = has_parted || ending.is_some() || theirs.is_unimplemented;
            found.extend(ending);
            // How far a failing command gets is a matter of timing, unless the engine goes on with
            // all of its plan that does not depend on the failed call.
            let runs_to_the_end = |side: &Facts| {
                side.failure
                    .as_ref()
                    .is_none_or(|(summary, _)| traits.binding_plan && summary == INJECTED)
            };
            if own.failure == theirs.failure && runs_to_the_end(own) {
                let all = differences.into_iter().map(|(_, one)| one);
                found.extend(all.unique_by(|one| one.resource.clone()));
            }
            if is_over {
                ends_alike = false;
                break;
            }
        }
        let named = found.into_iter().map(|one| Violation { oracle: RULE.about.name, ..one });
        Contrast { differences: named.unique_by(|one| one.code.clone()).collect(), ends_alike }
    }
}

impl Facts {
    fn failing(failure: Option<&Failure>) -> Self {
        let failure = failure.map(|one| (one.summary.clone(), no_crash::gist(one)));
        Self { failure, ..Self::default() }
    }

    fn of(Record { said, calls, .. }: &Record) -> Self {
        let mut facts = Self::failing(said.failure.as_ref());
        for change in said.drift.iter().filter(|one| one.is_news()) {
            facts.note(&change.name, Aspect::Drift, Value::String(change.action.to_string()));
        }
        // An instance has several entries if it has deposed objects.
        let planned = said.plan.iter().filter(|one| one.is_news());
        for (name, changes) in planned.into_group_map_by(|one| &one.name) {
            facts.note(name, Aspect::Action, words(changes.iter().map(|one| action(one)).sorted()));
        }
        for change in said.plan.iter().filter(|one| one.is_news() && !one.deposed) {
            let paths = change.shown.iter().chain(&change.causes).flatten();
            facts.note(&change.name, Aspect::Presentation, words(paths.sorted()));
            facts.note(
                &change.name,
                Aspect::PlannedValues,
                change.after.clone().unwrap_or_default(),
            );
        }
        for name in &said.deferred {
            facts.note(name, Aspect::Action, "read during apply".into());
        }
        let outputs = [
            (Aspect::PlannedValues, said.planned_outputs.as_ref()),
            (Aspect::StoredValues, Some(&said.outputs)),
        ];
        for (aspect, outputs) in outputs {
            for (name, value) in outputs.into_iter().flatten() {
                facts.note(&format!("output.{name}"), aspect, value.clone());
            }
        }
        for (name, own) in &said.evaluations {
            let outcome = if own.error.is_some() { "an error".into() } else { own.value.clone() };
            let name = format!("expression.{}", name.split('-').next().unwrap_or_default());
            let earlier = facts.get(&name, Aspect::Result).items().to_vec();
            facts.note(&name, Aspect::Result, Value::List([earlier, vec![outcome]].concat()));
        }
        facts.note_marks(Aspect::PlannedMarks, &said.planned_marks);
        facts.note_marks(Aspect::StoredMarks, &said.stored_marks);
        facts.note_calls(calls);
        for (name, held) in said.state.0.iter().into_group_map_by(|one| &one.name) {
            facts.note(
                name,
                Aspect::Bookkeeping,
                words(held.iter().map(|one| bookkeeping(one)).sorted()),
            );
        }
        for held in said.state.0.iter().filter(|one| !one.deposed) {
            facts.note(&held.name, Aspect::StoredValues, held.values.clone());
        }
        facts
    }

    fn note(&mut self, name: &str, aspect: Aspect, value: Value) {
        // JSON has no sets, and a behaviour must equal its cached copy.
        let value = Value::try_from(serde_json::Value::from(value)).unwrap_or_default();
        if !value.is_null() {
            self.values.entry(name.to_owned()).or_default().insert(aspect, value);
        }
    }

    fn note_marks(&mut self, aspect: Aspect, Marks(marks): &Marks) {
        for (name, paths) in marks {
            let named = paths.iter().map(|path| {
                if path.is_whole() { "all of it".to_owned() } else { path.to_string() }
            });
            self.note(name, aspect, words(named));
        }
    }

    /// Calls on different objects may come in any order, so only each object's own order counts.
    fn note_calls(&mut self, calls: &[Call]) {
        let by_object = calls.iter().sorted_by_key(|call| &call.id);
        for (name, own) in by_object.into_group_map_by(|call| label_of(&call.id)) {
            let asked = own.chunk_by(|one, next| one.id == next.id).map(|calls| {
                format!("{} ({})", calls[0].id, calls.iter().map(|call| call.operation).join(", "))
            });
            self.note(name, Aspect::Calls, words(asked));
            let sent = own.iter().rfind(|call| !call.inputs.is_null());
            self.note(
                name,
                Aspect::Inputs,
                sent.map(|call| call.inputs.clone()).unwrap_or_default(),
            );
        }
    }

    fn get(&self, name: &str, aspect: Aspect) -> &Value {
        self.values.get(name).and_then(|own| own.get(&aspect)).unwrap_or(&NULL)
    }

    fn other_ending(&self, theirs: &Self, step: usize) -> Option<Violation> {
        let symptom = match (&self.failure, &theirs.failure) {
            _ if theirs.is_unimplemented => return None,
            (Some((_, gist)), _) if self.is_unimplemented => Symptom::NotImplemented.of([gist]),
            (Some((_, gist)), None) => Symptom::NowFails.of([gist]),
            (None, Some((_, gist))) => Symptom::NoLongerFails.of([gist]),
            _ => return None,
        };
        let [theirs, own] = [theirs, self]
            .map(|side| side.failure.as_ref().map_or("success", |(summary, _)| summary));
        Some(Violation::of(step, "", symptom).seeing(theirs, own))
    }

    /// In the order of their aspects.
    fn differences(&self, theirs: &Self, step: usize) -> Vec<(Aspect, Violation)> {
        let places = self.values.iter().chain(&theirs.values);
        let places = places.flat_map(|(name, own)| own.keys().map(move |aspect| (*aspect, name)));
        let differs = |(aspect, name): (Aspect, &String)| {
            let differences = theirs.get(name, aspect).differences(self.get(name, aspect));
            let first = differences.first()?;
            let is_of_values = matches!(
                aspect,
                Aspect::PlannedValues | Aspect::Result | Aspect::Inputs | Aspect::StoredValues
            );
            let shown = |value: &Value| match is_of_values {
                true => value.to_string(),
                false => value.as_str().unwrap_or("nothing").to_owned(),
            };
            let violation = Violation::of(step, name, Symptom::Differs.of([aspect]));
            Some((aspect, violation.at(&first.path).seeing(shown(first.left), shown(first.right))))
        };
        places.sorted().dedup().filter_map(differs).collect()
    }
}

/// Null if there are none.
fn words(mut all: impl Iterator<Item = impl std::fmt::Display>) -> Value {
    Some(all.join(", ")).filter(|text| !text.is_empty()).map_or(Value::Null, Value::String)
}

fn action(change: &Change) -> String {
    let remarks = [
        change.deposed.then(|| "of a deposed object".to_owned()),
        (change.create_first == Some(true)).then(|| "creating first".to_owned()),
        change.imports.then(|| "after an import".to_owned()),
        change.moved_from.as_ref().map(|from| format!("after a move from {from}")),
    ];
    [change.action.to_string()].into_iter().chain(remarks.into_iter().flatten()).join(" ")
}

fn bookkeeping(held: &Instance) -> String {
    let flags = [
        (held.deposed, "deposed"),
        (held.tainted, "tainted"),
        (held.unfinished, "unfinished"),
        (held.create_before_destroy == Some(true), "create_before_destroy"),
        (held.protect, "protect"),
        (held.retain_on_delete, "retainOnDelete"),
    ];
    let mut remarks = itertools::chain!(
        flags.into_iter().filter(|(holds, _)| *holds).map(|(_, name)| name.to_owned()),
        held.needs.iter().map(|other| format!("depends on {other}")),
        held.deleted_with.iter().map(|other| format!("deleted with {other}")),
    );
    format!("{} {{{}}}", held.id, remarks.join(", "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};
    use crate::trace::{Action, FailureKind, Trace};

    fn history() -> Trace {
        let step = |text| json!({"resources": [note("a", text), note("b", text)]});
        Fixture::run(json!([step("x"), step("y"), step("z")])).trace
    }

    fn contrast(edit: impl FnOnce(&mut Trace)) -> (Vec<String>, bool) {
        let mut own = history();
        edit(&mut own);
        let found =
            Behaviour::of(&own, None).against(&Behaviour::of(&history(), None), &Traits::default());
        (found.differences.iter().map(ToString::to_string).collect(), found.ends_alike)
    }

    #[test]
    fn the_order_of_unrelated_calls_is_no_difference() {
        assert_eq!(contrast(|own| own[0].calls.reverse()), (vec![], true));
    }

    #[test]
    fn a_cause_is_reported_without_its_effects() {
        let found = contrast(|own| {
            own[1].said.plan[0].action = Action::Replace;
            own[1].said.state.0[0].tainted = true;
            own[2].calls.clear();
        });
        let cause = "change: the planned action differs (step 2, a): expected update, got replace";
        assert_eq!(found, (vec![cause.to_owned()], false));
    }

    #[test]
    fn a_difference_that_leaves_nothing_behind_does_not_hide_a_later_one() {
        let marked = |own: &mut Trace| own[0].said.planned_marks.add_output("o", true);
        assert!(contrast(marked).1);
        let (all, _) = contrast(|own| {
            marked(own);
            own[2].said.stored_marks.add("b", ["note".parse().unwrap()]);
        });
        assert!(all[1].ends_with("(step 3, b): expected nothing, got note"), "{all:?}");
    }

    #[test]
    fn a_run_that_was_given_up_does_not_end_alike() {
        assert_eq!(contrast(|own| own.truncate(1)), (vec![], false));
    }

    #[test]
    fn two_failures_are_not_compared_but_one_is_a_difference() {
        let failing = |is_tainted| {
            let mut trace = history();
            trace[1].said.failure = Some(Failure::new(FailureKind::Error, "No room", ""));
            trace[1].said.state.0[0].tainted = is_tainted;
            Behaviour::of(&trace, None)
        };
        for is_tainted in [true, false] {
            let found = failing(true).against(&failing(is_tainted), &Traits::default());
            assert_eq!((found.differences, found.ends_alike), (vec![], is_tainted));
        }
        let found = Behaviour::of(&history(), None)
            .against(&failing(false), &Traits::default())
            .differences;
        assert_eq!(found[0].symptom, "it succeeds where the baseline fails: No room");
    }

    #[test]
    fn a_behaviour_survives_json() {
        let mut trace = history();
        trace[0].said.outputs.insert("o".into(), Value::set(vec![Value::Unknown, "$x".into()]));
        let behaviour = Behaviour::of(&trace, None);
        let text = serde_json::to_string(&behaviour).unwrap();
        assert_eq!(serde_json::from_str::<Behaviour>(&text).unwrap(), behaviour);
    }

    #[test]
    fn what_a_failed_call_leaves_is_compared_where_the_rest_of_the_plan_runs() {
        let failing = |is_tainted| {
            let mut trace = history();
            trace[1].said.failure = Some(Failure::new(FailureKind::Error, INJECTED, ""));
            trace[1].said.state.0[0].tainted = is_tainted;
            Behaviour::of(&trace, None)
        };
        for binding_plan in [true, false] {
            let found = failing(true)
                .against(&failing(false), &Traits { binding_plan, ..Traits::default() });
            assert_eq!(found.differences.len(), usize::from(binding_plan));
        }
    }
}
