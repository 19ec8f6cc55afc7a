//! Reading how an engine's process ended, whichever engine it was.

use std::time::Duration;

use itertools::Itertools;

use crate::process::{Ending, Output};
use crate::trace::IDLE;
use crate::trace::{Failure, FailureKind};

pub(super) const SILENCE: &str = "it ended with neither a summary nor a diagnostic";

/// The failure of a process that hung, panicked, flooded its output or was killed, if it did.
pub(super) fn abnormal(output: &Output, limit: Duration) -> Option<Failure> {
    let fail = |kind, summary: &str| Some(Failure::new(kind, summary, &output.complaint()));
    match output.ending {
        Ending::TimedOut => fail(FailureKind::Hang, &format!("no end after {} s", limit.as_secs())),
        Ending::Stalled => fail(FailureKind::Hang, IDLE),
        Ending::Flooded => fail(FailureKind::Garbage, "endless output"),
        Ending::Exited(0) | Ending::KilledOnRequest => None,
        Ending::Exited(_) => go_panic(&output.stderr),
        Ending::Killed => {
            go_panic(&output.stderr).or_else(|| fail(FailureKind::Killed, "by a signal"))
        }
    }
}

/// The errors of an interrupted command, without those that only say that it was interrupted.
pub(crate) fn without_cancellations(failure: Failure) -> Option<Failure> {
    let signs = ["cancel", "halted", "interrupt"];
    let is_real = |error: &&Failure| {
        let text = error.text().to_lowercase();
        error.kind != FailureKind::Error || !signs.iter().any(|sign| text.contains(sign))
    };
    let real = failure.each().filter(is_real).map(Failure::alone);
    real.reduce(|first, later| first.and(&later))
}

/// A Go panic in `log`, summed up by its message and the function that raised it.
pub(crate) fn go_panic(log: &str) -> Option<Failure> {
    let lines: Vec<&str> = log.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let stack =
        lines.iter().position(|line| line.starts_with("goroutine ") && line.ends_with("]:"))?;
    let is_message = |line: &&str| {
        ["panic: ", "fatal error: ", "Panic: "].iter().any(|lead| line.starts_with(lead))
    };
    let start = lines[..stack].iter().position(is_message).unwrap_or(stack.saturating_sub(1));
    let raised = lines[stack..].iter().rposition(|line| line.starts_with("panic("));
    let is_library = |frame: &&str| {
        ["runtime", "goroutine ", "panic(", "created by"].iter().any(|lead| frame.starts_with(lead))
            || ["/go-cty/", "/contract."].iter().any(|part| frame.contains(part))
    };
    let frames = lines[stack + raised.unwrap_or(0)..].iter().filter(|line| line.ends_with(')'));
    let culprit = frames.into_iter().find(|frame| !is_library(frame)).and_then(|frame| {
        let (function, _) = frame.rsplit_once('(')?;
        function.rsplit('/').next()
    });
    let message = lines[start].trim_start_matches("panic: ").trim_start_matches("Panic:").trim();
    let summary = format!("in {}: {message}", culprit.unwrap_or("an unknown function"));
    let trace = log.find(lines[start]).map_or(log, |at| &log[at..]);
    Some(Failure::new(FailureKind::Panic, &summary, &trace.lines().map(portable).join("\n")))
}

/// Strips the local build folder from a stack frame's path, since reports are shared in public.
fn portable(line: &str) -> String {
    let mut roots =
        ["/pkg/mod/", "/workshop/", "/go/src/"].into_iter().filter(|_| line.starts_with("\t/"));
    roots
        .find_map(|root| line.split_once(root))
        .map_or(line.to_owned(), |(_, file)| format!("\t{file}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_named_after_the_first_frame_that_is_no_library() {
        let log = "noise\npanic: value is null\n\ngoroutine 7 [running]:\n\
            example.test/go-cty/cty.Value.Index({0x1, 0x2})\n\t/src/value.go:9 +0x1\n\
            example.test/engine/plan.(*Node).Diff(0xc0)\n\t/build/pkg/mod/engine/plan.go:4 +0x2\n";
        let failure = go_panic(log).unwrap();
        assert_eq!(failure.summary, "in plan.(*Node).Diff: value is null");
        assert!(failure.detail.starts_with("panic: value is null"));
        assert!(failure.detail.ends_with("\tengine/plan.go:4 +0x2"));
    }

    #[test]
    fn an_error_is_no_panic() {
        assert_eq!(go_panic("Error: panic: only a word"), None);
    }
}
