//! The library's entry points: run scenarios on a subject, and return the violations.

use itertools::Itertools;

use super::executor::{Attempt, Executor, Judged, Trial};
use crate::error::{Error, Result};
use crate::oracle::{self, Oracle, Violation};
use crate::scenario::Scenario;
use crate::target::Subject;

/// Runs one scenario on a subject, and returns what it violates: the gravest first, and
/// then the earliest and most specific.
pub fn check(subject: &Subject, scenario: &Scenario) -> Result<Vec<Violation>> {
    check_with(subject, scenario, oracle::all())
}

/// As [`check`], with oracles of your choosing.
pub fn check_with(
    subject: &Subject,
    scenario: &Scenario,
    oracles: &[&dyn Oracle],
) -> Result<Vec<Violation>> {
    Ok(check_all(subject, std::slice::from_ref(scenario), oracles)?.concat())
}

/// As [`check_with`], for each of many scenarios. They share engine calls as one pack, which is
/// several times as fast. A scenario that fails in the pack is run again alone, and the result of
/// that second run is returned.
///
/// A pack can hide a bug in a result that covers the whole engine call, such as the exit code. Use
/// [`check_with`] to catch those bugs.
pub fn check_all(
    subject: &Subject,
    scenarios: &[Scenario],
    oracles: &[&dyn Oracle],
) -> Result<Vec<Vec<Violation>>> {
    scenarios.iter().try_for_each(|scenario| admit(subject, scenario))?;
    let trials = scenarios.iter().map(|scenario| Trial { scenario, oracles }).collect_vec();
    let is_final = |_, Attempt { outcomes, runs_alone }: &Attempt| {
        *runs_alone > 0 || outcomes.iter().flatten().all(|own| !own.fails() && !own.was_given_up)
    };
    let (mut executor, mut found) = (Executor::new(std::slice::from_ref(subject)), Vec::new());
    executor.packed_then_alone(&[0], &trials, is_final, |executor, at, attempt| {
        let outcomes = executor.confirming_hangs(&[0], trials[at], attempt.outcomes)?;
        found.push(outcomes.iter().flatten().flat_map(Judged::ranked).cloned().collect());
        Ok(())
    })?;
    Ok(found)
}

fn admit(subject: &Subject, scenario: &Scenario) -> Result<()> {
    scenario.validate()?;
    let cure =
        "generate with its own features; a real provider's scenario takes `samestate replay`";
    subject.lacks(scenario).map_or(Ok(()), |lack| Err(Error::Input(format!("{lack}; {cure}"))))
}
