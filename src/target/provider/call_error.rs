//! How a call to a real provider can fail.

use bytes::Bytes;
use itertools::Itertools;
use prost::Message;

use crate::engine::go_panic;
use crate::error::Error;
use crate::plugin::terraform::Method;
use crate::plugin::terraform::client::NoResponse;
use crate::trace::{Complaint, Failure, FailureKind};

#[derive(Debug, thiserror::Error)]
pub(super) enum CallError {
    /// It gave no answer: it panicked, hung, ran out of memory, or broke the protocol.
    #[error("the provider failed: {}", .0.summary)]
    Crashed(Failure),
    #[error("{}", .0.iter().map(|one| &one.text).format("; "))]
    Refused(Vec<Complaint>),
    /// It was not waited for, or was lost, for this reason.
    #[error("{0}")]
    Unanswered(&'static str),
    /// An error that the call did not cause. It ends the run.
    #[error(transparent)]
    Fatal(#[from] Error),
}

pub(super) type CallResult<T> = Result<T, CallError>;

impl From<NoResponse> for CallError {
    fn from(cause: NoResponse) -> Self {
        match cause {
            NoResponse::Died(log) => Self::Crashed(go_panic(&log).unwrap_or_else(|| {
                let last = log.lines().rev().take(12).collect_vec().into_iter().rev().join("\n");
                Failure::new(FailureKind::Killed, "the provider died", &last)
            })),
            NoResponse::TimedOut(limit) => Self::Crashed(Failure::new(
                FailureKind::Hang,
                &format!("no answer after {}", humantime::format_duration(limit)),
                "",
            )),
            NoResponse::Abandoned(error) => Self::Fatal(error),
            NoResponse::Declined(status) => {
                Self::Crashed(Failure::new(FailureKind::Garbage, status.message(), ""))
            }
        }
    }
}

/// The result of a call that is allowed to fail. Only an error that ends the run is passed on.
pub(super) fn attempt<T>(outcome: CallResult<T>) -> Result<Option<T>, Error> {
    match outcome {
        Err(CallError::Fatal(error)) => Err(error),
        other => Ok(other.ok()),
    }
}

/// As `attempt`, where a call that was lost must not pass for one that failed.
pub(super) fn answered<T>(outcome: CallResult<T>) -> CallResult<Option<T>> {
    match outcome {
        Err(lost @ CallError::Unanswered(_)) => Err(lost),
        other => Ok(attempt(other)?),
    }
}

pub(super) fn decoded<T: Message + Default>(message: &[u8]) -> CallResult<T> {
    T::decode(message).map_err(|cause| {
        let failure =
            Failure::new(FailureKind::Garbage, "an unreadable message", &cause.to_string());
        CallError::Crashed(failure)
    })
}

/// The response, unless it has error diagnostics.
pub(super) fn accepted(method: Method, response: Bytes) -> CallResult<Bytes> {
    let complaints = method.complaints(&response);
    if complaints.is_empty() { Ok(response) } else { Err(CallError::Refused(complaints)) }
}
