//! A rule of your own, on a real engine: `cargo run --example own_oracle`

use proptest::prelude::*;
use samestate::cloud::Operation;
use samestate::oracle::{About, Case, Oracle, Verdict, Violation};
use samestate::scenario::Command;
use samestate::{Scenario, Subject, check_with};

struct PlansOnlyRead;

impl Oracle for PlansOnlyRead {
    fn about(&self) -> About {
        About::new("plans-only-read", "A plan does nothing to the cloud but read it.")
    }

    fn check(&self, case: &Case<'_>, _twin: Option<&Case<'_>>, verdict: &mut Verdict) {
        let steps = case.scenario.steps.iter().zip(case.trace).enumerate();
        for (index, (_, record)) in steps.filter(|(_, (step, _))| step.command == Command::Plan) {
            verdict.applies();
            for call in record.calls.iter().filter(|call| call.operation != Operation::Read) {
                let violation = Violation::new(index, &call.id, "a plan writes");
                verdict.violate(violation.seeing(Operation::Read, call.operation));
            }
        }
    }
}

fn main() -> samestate::Result<()> {
    let subject = Subject::new("tofu@1.11.5")?;
    proptest!(ProptestConfig::with_cases(4), |(scenario in any::<Scenario>())| {
        prop_assert_eq!(check_with(&subject, &scenario, &[&PlansOnlyRead])?, []);
    });
    Ok(())
}
