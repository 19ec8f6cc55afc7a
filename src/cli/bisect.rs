//! `samestate bisect`.

use itertools::Itertools;
use semver::Version;

use super::Exit;
use super::args::{BisectArgs, Over};
use super::config::Config;
use super::replay::{self, Stored};
use crate::campaign::bisect::{Range, bisect as search, probe};
use crate::engine::{Identity, Recipe, Spec};
use crate::error::{Error, Result};
use crate::finding::{Status, Store};
use crate::oracle::Violation;
use crate::report::console::{self, BOLD};

/// How many runs each release gets if the bug is flaky.
const FLAKY_ATTEMPTS: u32 = 20;

fn at_version(anchor: &Identity, over: Over, version: &Version) -> Identity {
    match over {
        Over::Engine => Identity { version: version.clone(), local_build: false, ..anchor.clone() },
        Over::Bridge => Identity { bridge: Some(version.to_string()), ..anchor.clone() },
    }
}

/// The releases to search, in order, and the index of the release of `anchor`, the subject that is
/// known to have the bug.
fn releases(
    config: &Config,
    args: &BisectArgs,
    anchor: &Identity,
) -> Result<(Vec<Version>, usize)> {
    let installer = config.installer();
    let bridge = anchor.bridge.as_ref().and_then(|bridge| bridge.parse().ok());
    let (own, family) = match (args.over, anchor.recipe().engine, bridge) {
        (Over::Engine, Spec::Release(family, version), _) => (version, Some(family)),
        (Over::Bridge, _, Some(version)) => (version, None),
        _ => {
            return Err(Error::Input(format!(
                "{anchor} has no such releases to search; name a released engine, or --bridge"
            )));
        }
    };
    let listed =
        if args.versions.is_empty() { installer.releases(family)? } else { args.versions.clone() };
    let versions = listed.into_iter().chain([own.clone()]).sorted().dedup().collect_vec();
    let place = versions.partition_point(|version| *version < own);
    Ok((versions, place))
}

pub(super) fn bisect(config: &Config, args: &BisectArgs) -> Result<Exit> {
    let mut store = config.store(args.regressions.as_deref())?;
    let stored = &replay::load(&args.scenario, &store)?;
    let subjects_for = replay::subjects_for(config, &args.subjects, stored);
    let Some([start]) = subjects_for.recipes.as_deref() else {
        return Err(Error::Input(
            "name one --engine on which it shows, such as terraform@1.8.5".into(),
        ));
    };
    let try_on = |recipe: &Recipe, attempts, is_it: &dyn Fn(&Violation) -> bool| {
        let recipes = subjects_for.peer.iter().chain([recipe]).cloned().collect_vec();
        let subjects = config.prepare(&args.subjects, &recipes)?;
        let shown = probe(&subjects, &stored.replay.scenario, attempts, is_it)?;
        Ok((subjects[subjects.len() - 1].identity().clone(), shown))
    };
    let is_recorded = |found: &Violation| {
        stored.replay.record.as_ref().is_none_or(|record| record.is_shown_by(found))
    };
    let (anchor, Some(Some(violation))) =
        try_on(start, stored.replay.attempts.max(3), &is_recorded)?
    else {
        return Err(Error::Unavailable(format!(
            "it does not show on {}; name an --engine on which it does",
            start.engine
        )));
    };
    let is_it = |found: &Violation| {
        found.is_like(&violation) || (stored.replay.record.is_some() && is_recorded(found))
    };
    let again: Vec<_> = (0..3).map(|_| try_on(start, 1, &is_it)).try_collect()?;
    let is_steady = again.iter().all(|(_, shown)| matches!(shown, Some(Some(_))));
    let attempts = stored.replay.attempts.max(if is_steady { 1 } else { FLAKY_ATTEMPTS });
    let (versions, place) = releases(config, args, &anchor)?;
    console::print(&format!("shows   {anchor}"));
    let range = search(versions.len(), place, &mut |at| {
        let subject = at_version(&anchor, args.over, &versions[at]);
        let (word, verdict) = match try_on(&subject.recipe(), attempts, &is_it) {
            Ok((_, Some(shown))) => {
                (if shown.is_some() { "shows" } else { "passes" }.to_owned(), Some(shown.is_some()))
            }
            Ok((_, None)) => ("skipped".to_owned(), None),
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(error) => (console::notice(&error.to_string()), ("skipped".to_owned(), None)).1,
        };
        console::print(&console::inert(&format!("{word:8}{subject}")));
        Ok(verdict)
    })?;
    let name = if args.over == Over::Bridge { "the bridge" } else { &anchor.engine };
    console::print(&format!("\n{BOLD}{}{BOLD:#}", describe(name, &versions, &range)));
    record(&mut store, stored, &anchor, &range, |at| {
        at_version(&anchor, args.over, &versions[at])
    })?;
    Ok(Exit::NothingNew)
}

fn describe(name: &str, versions: &[Version], range: &Range) -> String {
    let (first, last) = (&versions[range.first_bad], &versions[range.last_bad]);
    let span = if first == last { first.to_string() } else { format!("{first} to {last}") };
    let before = range
        .last_good
        .map_or("No older release that could be tried is without it.".to_owned(), |at| {
            format!("It is not in {}.", versions[at])
        });
    let after =
        range.first_fixed.map_or("not fixed in any release that could be tried".to_owned(), |at| {
            format!("gone in {}", versions[at])
        });
    format!("It is in {name} {span}, and {after}. {before}")
}

fn record(
    store: &mut Store,
    stored: &Stored,
    anchor: &Identity,
    range: &Range,
    subject: impl Fn(usize) -> Identity,
) -> Result<()> {
    let Some(id) =
        stored.replay.record.as_ref().map(|record| &record.id).filter(|id| store.get(id).is_ok())
    else {
        return Ok(());
    };
    store.change(id, |regression| {
        let status = regression
            .status_on(anchor)
            .filter(|status| *status != Status::Fixed)
            .unwrap_or(Status::New);
        [range.first_bad, range.last_bad]
            .into_iter()
            .for_each(|at| regression.sight(status, &subject(at)));
        range
            .last_good
            .into_iter()
            .chain(range.first_fixed)
            .for_each(|at| regression.sight(Status::Fixed, &subject(at)));
    })?;
    console::print(&format!("The range is on record in {id}."));
    Ok(())
}
