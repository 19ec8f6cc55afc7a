//! `--not-implemented`: errors by which an engine says that it lacks a feature.

use regex::Regex;

use crate::trace::{Failure, Trace};

#[derive(Debug, Clone, Default)]
pub(crate) struct Unimplemented(pub Vec<Regex>);

impl Unimplemented {
    pub(crate) fn covers(&self, failure: &Failure) -> bool {
        self.0.iter().any(|pattern| pattern.is_match(&failure.text()))
    }

    /// Ends `trace` at its first such error, and returns that. The step stays only if it has other
    /// errors, which still have to be judged.
    pub(crate) fn cut(&self, trace: &mut Trace) -> Option<Failure> {
        let (at, (lack, others)) = trace.iter().enumerate().find_map(|(at, record)| {
            let errors = record.said.failure.as_ref()?.each().map(Failure::alone);
            let (lacks, others): (Vec<_>, Vec<_>) = errors.partition(|one| self.covers(one));
            Some((at, (lacks.into_iter().next()?, others)))
        })?;
        trace[at].said.failure = others.into_iter().reduce(|first, later| first.and(&later));
        trace.truncate(at + usize::from(trace[at].said.failure.is_some()));
        Some(lack)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::{FailureKind, Record};

    #[test]
    fn another_error_of_the_same_command_is_kept() {
        let error = |summary| Failure::new(FailureKind::Error, summary, "");
        let cut = |failure| {
            let mut trace = vec![Record::default(); 3];
            trace[1].said.failure = Some(failure);
            let lack = Unimplemented(vec![Regex::new("not yet").unwrap()]).cut(&mut trace);
            (lack.is_some(), trace.len(), trace.pop().unwrap().said.failure)
        };
        assert_eq!(cut(error("Cycle")), (false, 3, None));
        assert_eq!(cut(error("It is not yet there")), (true, 1, None));
        assert_eq!(cut(error("not yet").and(&error("Cycle"))), (true, 2, Some(error("Cycle"))));
    }
}
