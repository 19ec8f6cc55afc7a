//! Binary search for the first and last releases that have a bug.

use super::{Executor, SubjectPair, Trial, preflight};
use crate::error::Result;
use crate::oracle::{self, Violation};
use crate::scenario::Scenario;
use crate::target::Subject;

/// Indexes into the sorted list of releases.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Range {
    pub last_good: Option<usize>,
    pub first_bad: usize,
    pub last_bad: usize,
    pub first_fixed: Option<usize>,
}

/// Searches both ways from the release `bad`, assuming that the affected releases are contiguous.
/// `shows` says whether a release has the bug, or returns `None` if that release cannot be tested.
pub(crate) fn bisect(
    count: usize,
    bad: usize,
    shows: &mut dyn FnMut(usize) -> Result<Option<bool>>,
) -> Result<Range> {
    let (last_bad, first_fixed) = edge(bad, (bad + 1..count).collect(), shows)?;
    let (first_bad, last_good) = edge(bad, (0..bad).rev().collect(), shows)?;
    Ok(Range { last_good, first_bad, last_bad, first_fixed })
}

/// Going from `bad` along `way`, the last release that shows the bug and the first that does not.
fn edge(
    mut bad: usize,
    mut way: Vec<usize>,
    shows: &mut dyn FnMut(usize) -> Result<Option<bool>>,
) -> Result<(usize, Option<usize>)> {
    let mut good = None;
    while !way.is_empty() {
        // Try the far end first: many bugs are in the oldest release, or still in the newest.
        let at = if good.is_none() { way.len() - 1 } else { way.len() / 2 };
        match shows(way[at])? {
            Some(true) => bad = way.drain(..=at).next_back().unwrap_or(bad),
            Some(false) => good = way.drain(at..).next(),
            None => drop(way.remove(at)),
        }
    }
    Ok((bad, good))
}

/// Runs `scenario` on the last of `subjects`, up to `attempts` times, and returns the violation
/// that satisfies `is_it`: `Some(None)` if there is none, and `None` if the run cannot tell.
pub(crate) fn probe(
    subjects: &[Subject],
    scenario: &Scenario,
    attempts: u32,
    is_it: &dyn Fn(&Violation) -> bool,
) -> Result<Option<Option<Violation>>> {
    preflight(subjects, 1)?;
    let (pair, trial) =
        (SubjectPair::last_of(subjects), Trial { scenario, oracles: oracle::all() });
    let mut executor = Executor::new(subjects);
    let mut judged = executor.until_shown(pair, trial, attempts, is_it)?;
    if judged.as_ref().is_some_and(|judged| judged.has_suspected_hang()) {
        judged = executor.patiently(&pair.members(), trial)?[pair.subject].take();
    }
    Ok(judged.and_then(|judged| {
        let found = judged.ranked().into_iter().find(|found| is_it(found)).cloned();
        (found.is_some() || judged.is_complete).then_some(found)
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(releases: &str, bad: usize) -> Range {
        let mut shows = |at: usize| {
            Ok(Some(&releases[at..=at]).filter(|mark| *mark != "?").map(|mark| mark == "X"))
        };
        bisect(releases.len(), bad, &mut shows).unwrap()
    }

    #[test]
    fn both_ends_are_found_around_releases_that_cannot_tell() {
        assert_eq!(
            range("..?XXXX?X?....", 5),
            Range { last_good: Some(1), first_bad: 3, last_bad: 8, first_fixed: Some(10) }
        );
        assert_eq!(
            range("??XXX", 3),
            Range { last_good: None, first_bad: 2, last_bad: 4, first_fixed: None }
        );
    }
}
