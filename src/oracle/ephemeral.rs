use super::provider_calls::owner;
use super::{Case, StepRun, Symptom, Verdict};
use crate::cloud::{EPHEMERAL_SUFFIX, Operation, Request, RequestKind};
use crate::scenario::Value;
use crate::trace::{Evidence, FailureKind};

rule! {
    /// No ephemeral or write-only value is in state or in a saved plan, and nor is any of an encrypted
    /// state in the clear. A create or an update is sent its write-only value. An ephemeral resource is
    /// open while a write uses its value, and is closed before the command ends, even one that fails.
    "ephemeral", Alone(check), needs: &[Evidence::TerraformOutput]
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    for run in &case.steps {
        let (said, requests) = (&run.record.said, &run.record.requests);
        run.step.encryption.iter().for_each(|_| verdict.applies());
        for (what, holder) in &said.exposed {
            let violation = run.violation("", Symptom::IsStored.of([holder, what])).grave_if(true);
            verdict.violate(violation.seeing("it is left out", "it is there"));
        }
        let has_crashed = said.failure.as_ref().is_some_and(|one| one.kind != FailureKind::Error);
        // A plan with a failing expression has failed too, before it was repeated.
        let has_failed =
            said.failure.is_some() || said.evaluations.values().any(|own| own.error.is_some());
        for (at, request) in requests.iter().enumerate() {
            match request.kind {
                RequestKind::Open if !has_crashed => {
                    verdict.applies();
                    if !has(requests, RequestKind::Close, &request.whose) {
                        let symptom = if has_failed {
                            Symptom::FailureLeavesOpen
                        } else {
                            Symptom::IsNeverClosed
                        };
                        verdict.violate(run.violation("", symptom).seeing("a close", "none"));
                    }
                }
                RequestKind::Write(Operation::Create | Operation::Update) => {
                    check_write(run, request, &requests[..at], verdict)
                }
                _ => {}
            }
        }
    }
}

fn has(requests: &[Request], kind: RequestKind, suffix: &str) -> bool {
    requests.iter().any(|one| one.kind == kind && one.whose == suffix)
}

/// A value without the suffixes that say where it came from.
pub(super) fn plain(value: &Value) -> Value {
    value
        .as_str()
        .map_or(value.clone(), |text| EPHEMERAL_SUFFIX.replace_all(text, "").as_ref().into())
}

fn check_write(run: &StepRun<'_>, write: &Request, earlier: &[Request], verdict: &mut Verdict) {
    let name = owner(run, write);
    let Some(own) = run.layout.instance(name) else { return };
    (!own.write_only.is_null()).then(|| verdict.applies());
    let (expected, actual) = (run.final_text(&own.write_only), plain(&write.write_only));
    // `ignore_changes = all` covers it too.
    let is_ignored = own.ignore_changes.iter().any(|path| path.is_whole());
    if !is_ignored && (!actual.is_known() || !expected.admits(&actual)) {
        verdict.violate(
            run.violation(name, Symptom::StaleArgument.of(["a write-only value"]))
                .seeing(expected, actual),
        );
    }
    let texts = [&write.write_only, &write.token].into_iter().filter_map(Value::as_str);
    let mut suffixes = texts.flat_map(|text| EPHEMERAL_SUFFIX.find_iter(text));
    if suffixes.any(|suffix| has(earlier, RequestKind::Close, suffix.as_str())) {
        verdict.violate(
            run.violation(name, Symptom::IsUsedAfterClose).seeing("it is open", "it is closed"),
        );
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cloud::ephemeral_suffix;
    use crate::oracle::fixture::Fixture;

    /// `order` lists an open, a write and a close by their first letters.
    fn creating(order: &str, sent: &str) -> Fixture {
        let mut run = Fixture::run(
            json!([{"resources": [{"name": "a", "type": "thing", "write_only": {"$ephemeral": ["x"]}}]}]),
        );
        let suffix = ephemeral_suffix("", 1);
        let request = |letter| match letter {
            'o' => Request::new(RequestKind::Open, &suffix),
            'c' => Request::new(RequestKind::Close, &suffix),
            _ => Request {
                write_only: Value::String(format!("{sent}{suffix}")),
                ..Request::new(RequestKind::Write(Operation::Create), "a")
            },
        };
        run.trace[0].requests = order.chars().map(request).collect();
        run
    }

    #[test]
    fn a_value_is_opened_used_and_closed_in_that_order() {
        creating("owc", "x").assert_passes(&RULE);
        creating("ow", "x").assert_fails(&RULE, "an ephemeral resource is never closed");
        creating("ocw", "x")
            .assert_fails(&RULE, "an ephemeral value is used after its resource is closed");
        creating("owc", "y").assert_fails(&RULE, "a write has a write-only value wrong");
    }

    #[test]
    fn nothing_stores_it() {
        let mut run = creating("owc", "x");
        run.trace[0].said.exposed.insert(("an ephemeral value", "state"));
        run.assert_fails(&RULE, "state holds an ephemeral value");
    }
}
