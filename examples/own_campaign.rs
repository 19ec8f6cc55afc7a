//! The whole `samestate` command, with a rule of your own in its search, shrinking and reports:
//!
//! `cargo run --example own_campaign -- run --engine tofu@1.11.5 --oracle no-downtime --cases 30`

use std::process::ExitCode;

use samestate::cloud::Operation;
use samestate::oracle::{About, Case, Oracle, Verdict, Violation};
use samestate::trace::{Action, Evidence};

/// A house rule. Every engine breaks it unless a config says `create_before_destroy`.
struct NoDowntime;

impl Oracle for NoDowntime {
    fn about(&self) -> About {
        About::new("no-downtime", "A replacement makes the new object before the old one goes.")
            .needing(&[Evidence::Ledger, Evidence::Prediction])
    }

    fn check(&self, case: &Case<'_>, _twin: Option<&Case<'_>>, verdict: &mut Verdict) {
        for (step, records) in (1..).zip(case.trace.windows(2)) {
            let (before, now) = (&records[0], &records[1]);
            for old in &before.said.state.0 {
                let predicted =
                    case.prediction(step, &old.name).map(|prediction| prediction.action);
                let Some(new) = now.said.state.current(&old.name) else { continue };
                if predicted != Some(Action::Replace) || new.id == old.id {
                    continue;
                }
                verdict.applies();
                let when = |operation, id: &str| {
                    now.calls.iter().position(|call| call.operation == operation && call.id == id)
                };
                let times = when(Operation::Delete, &old.id).zip(when(Operation::Create, &new.id));
                if times.is_some_and(|(deleted, created)| deleted < created) {
                    let violation = Violation::new(step, &old.name, "a replacement deletes first");
                    verdict.violate(violation.seeing("create, then delete", "delete, then create"));
                }
            }
        }
    }
}

fn main() -> ExitCode {
    samestate::main_with(&[&NoDowntime])
}
