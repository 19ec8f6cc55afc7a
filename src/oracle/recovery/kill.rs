//! What must hold from the step in which the engine is killed.

use super::check_outcome;
use crate::cloud::{Call, Operation, Outcome};
use crate::oracle::{Case, StepRun, Symptom, Verdict};

pub(super) fn check(case: &Case<'_>, verdict: &mut Verdict) {
    for run in &case.from_kill {
        if run.was_killed() {
            verdict.applies();
            check_saved_state(run, verdict);
        } else if run.succeeded() && run.step.command.writes() && run.step.is_whole() {
            check_outcome(run, verdict);
        }
    }
}

/// An engine may save as seldom as it likes. But a state that has one write was saved after it,
/// and so after each write that had ended when that one began.
fn check_saved_state(run: &StepRun<'_>, verdict: &mut Verdict) {
    // An update leaves no sure sign, since a refresh changes the stored values too.
    let is_saved = |call: &Call| match call.operation {
        _ if call.outcome != Outcome::Done => None,
        Operation::Create => Some(run.holder(&call.id).is_some()),
        Operation::Delete if run.prior.tracks(&call.id) => Some(run.holder(&call.id).is_none()),
        _ => None,
    };
    let calls = &run.record.calls;
    let saved = calls.iter().enumerate().filter(|(_, call)| is_saved(call) == Some(true));
    let starts = saved.map(|(place, call)| (place.saturating_sub(call.overlaps), call));
    let Some((start, later)) = starts.max_by_key(|(start, _)| *start) else { return };
    for lost in calls[..start].iter().filter(|call| is_saved(call) == Some(false)) {
        let symptom = Symptom::SavedStateLacksWrite.of([lost.operation]);
        verdict.violate(run.violation(run.owner(&lost.id), symptom).seeing(
            format!("the {} of {} is saved", lost.operation, lost.id),
            format!("only the later {} of {} is", later.operation, later.id),
        ));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::RULE;
    use crate::oracle::fixture::{Fixture, note};
    use crate::trace::{Failure, FailureKind, INTERRUPTED};

    /// The first step creates `a` and then `b`, and is killed.
    fn killed() -> Fixture {
        let config = json!([note("a", "x"), {"name": "b", "type": "thing", "depends_on": ["a"]}]);
        let mut run = Fixture::run(json!([{"resources": config}, {"resources": config}]));
        run.scenario.steps[0].killed = true;
        run.trace[0].said.failure = Some(Failure::new(FailureKind::Error, INTERRUPTED, ""));
        run
    }

    #[test]
    fn a_saved_state_may_lack_the_last_writes_but_no_earlier_one() {
        let saving = |names: &[&str]| {
            let mut run = killed();
            run.trace[0].said.state.0.retain(|held| names.contains(&&*held.name));
            run
        };
        [&[][..], &["a"], &["a", "b"]].into_iter().for_each(|own| saving(own).assert_passes(&RULE));
        saving(&["b"]).assert_fails(&RULE, "a state saved in mid-apply lacks an earlier create");
    }

    #[test]
    fn the_apply_after_a_kill_repairs_everything() {
        let mut run = killed();
        run.trace[1].said.state.0[0].deposed = true;
        run.assert_fails(&RULE, "after a failure, an apply leaves a deposed object");
    }
}
