use itertools::Itertools;

use super::{Case, Symptom, Verdict};

rule! {
    /// After every command, failed or not, state has one current object at each address, holds no
    /// object twice, and, where it lists resources in order, has each after those that it names.
    ///
    /// State that we cannot read, or that the engine itself calls corrupt, is a crash.
    "state-integrity", Alone(check)
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    for run in &case.steps {
        let (said, held) = (&run.record.said, || run.record.said.state.0.iter());
        if held().next().is_none()
            || said.failure.as_ref().is_some_and(|failure| failure.ends_history())
        {
            continue;
        }
        verdict.applies();
        let flaws = itertools::chain!(
            held()
                .filter(|one| !one.deposed)
                .duplicates_by(|one| &one.name)
                .map(|one| (one, "shares its address with another")),
            held().duplicates_by(|one| &one.id).map(|one| (one, "shares its object with another")),
            held().filter(|one| one.id.is_empty()).map(|one| (one, "has no id")),
            held().filter_map(|one| Some((one, one.flaw.as_deref()?))),
        );
        for (instance, flaw) in flaws {
            let violation = run.violation(&instance.name, Symptom::UnsoundEntry.of([flaw]));
            verdict.violate(
                violation.seeing("a sound entry", format!("that of {} {flaw}", instance.id)),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};

    #[test]
    fn an_address_has_one_current_object_and_an_object_one_entry() {
        let mut run = Fixture::run(json!([{"resources": [note("a", "x"), note("b", "x")]}]));
        run.assert_passes(&RULE);
        run.trace[0].said.state.0[1].name = "a".into();
        run.assert_fails(&RULE, "an entry in state shares its address with another");
        run.trace[0].said.state.0[1].deposed = true;
        run.assert_passes(&RULE);
        run.trace[0].said.state.0[1].id = "a@1".into();
        run.assert_fails(&RULE, "an entry in state shares its object with another");
    }
}
