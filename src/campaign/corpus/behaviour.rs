//! What an engine did in a scenario, in few enough words that other scenarios can repeat it.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::scenario::{Scenario, Step};
use crate::trace::{Record, Trace};

/// One line for each kind of decision, sequence of writes and diagnostic in the trace.
pub(super) fn behaviours(scenario: &Scenario, trace: &Trace) -> BTreeSet<String> {
    let first = Record::default();
    let earlier = [&first].into_iter().chain(trace);
    let steps = scenario.steps.iter().zip(trace).zip(earlier);
    steps.flat_map(|((step, record), earlier)| of_step(step, record, earlier)).collect()
}

fn of_step(step: &Step, Record { said, .. }: &Record, earlier: &Record) -> Vec<String> {
    let options = [
        (!step.refresh, " without refresh"),
        (!step.is_whole(), " in part"),
        (said.failure.is_some(), " that fails"),
    ];
    let options = options.into_iter().filter_map(|(holds, words)| holds.then_some(words)).join("");
    let decisions = said.plan.iter().map(|change| {
        let own = said.events.iter().filter(|event| event.name == change.name);
        let writes = own.map(|event| event.operation).join(", ");
        format!("{} [{writes}]", earlier.transition(change))
    });
    let drift = said.drift.iter().map(|change| format!("drift: {}", earlier.transition(change)));
    let diagnostics = said.failure.iter().map(|failure| &failure.summary).chain(&said.warnings);
    let all = decisions.chain(drift).chain(diagnostics.map(|text| gist(text)));
    all.map(|behaviour| format!("{}{options}: {behaviour}", step.command)).collect()
}

/// The first words of a diagnostic, up to the first that may be a name or a value.
fn gist(diagnostic: &str) -> String {
    let is_plain = |word: &&str| word.len() > 1 && word.chars().all(|c| c.is_ascii_alphabetic());
    diagnostic.split([' ', ':']).take_while(is_plain).take(6).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diagnostic_is_the_same_whatever_it_names() {
        assert_eq!(gist("no change found for sim_s3_thing.a in the root"), "no change found for");
        assert_eq!(gist("Cycle: sim_thing.a, sim_thing.b"), gist("Cycle: sim_thing.c"));
    }
}
