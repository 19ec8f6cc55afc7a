//! `samestate triage`.

use super::Exit;
use super::args::TriageArgs;
use super::config::Config;
use crate::campaign::{Judged, Lab};
use crate::error::{Error, Result};
use crate::oracle::{self, Violation};
use crate::regression::{Regression, Status, Store};
use crate::report::console::{self, BOLD, inert};

pub(super) fn triage(config: &Config, args: &TriageArgs) -> Result<Exit> {
    let mut store = config.store(args.regressions.as_deref())?;
    let Some(id) = &args.id else {
        list(&store, args.shipped);
        return Ok(Exit::NothingNew);
    };
    let stored = store.get(id)?.clone();
    let mut regression = Regression {
        link: args.link.clone().or(stored.link.clone()),
        note: args.note.clone().or(stored.note.clone()),
        summary: args.summary.clone().unwrap_or(stored.summary.clone()),
        ..stored.clone()
    };
    if args.status.is_none() && !args.subjects.engines.is_empty() {
        return Err(Error::Input(
            "--engine goes with a status; add known, by-design or fixed".into(),
        ));
    }
    if let Some(features) = &args.needs {
        regression.broaden(features, args.any_symptom).map_err(Error::Input)?;
    }
    if let Some(other) = &args.same_as {
        let into = store.get(other)?.clone();
        if into.id == stored.id {
            return Err(Error::Input("--same-as names the regression itself; name another".into()));
        }
        store.merge(&regression, &into.id)?;
        describe(store.get(other)?);
        return Ok(Exit::NothingNew);
    }
    if let Some(status) = args.status {
        set_status(config, args, &store, &mut regression, status)?;
    }
    describe(&regression);
    store.change(&stored.id, |old| old.clone_from(&regression))?;
    Ok(Exit::NothingNew)
}

fn list(store: &Store, with_shipped: bool) {
    if with_shipped {
        return store.all().for_each(describe);
    }
    store.own().for_each(describe);
    let (own, all) = (store.own().count(), store.all().count());
    if own < all {
        console::notice(&format!("{own} of your own; --shipped lists {} more.", all - own));
    }
}

fn set_status(
    config: &Config,
    args: &TriageArgs,
    store: &Store,
    regression: &mut Regression,
    status: Status,
) -> Result<()> {
    if matches!(status, Status::Known | Status::ByDesign)
        && regression.link.is_none()
        && regression.note.is_none()
    {
        return Err(Error::Input(format!("`{status}` needs evidence; add --link or --note")));
    }
    if args.subjects.engines.is_empty() {
        if status == Status::Fixed {
            return Err(Error::Input("`fixed` is a fact about a version; add --engine".into()));
        }
        let seen =
            regression.sightings.iter_mut().filter(|sighting| sighting.status != Status::Fixed);
        seen.for_each(|sighting| sighting.status = status);
        return Ok(());
    }
    let replay = store.replay(regression)?;
    for recipe in config.recipes(&args.subjects, &[]) {
        let recipes: Vec<_> = regression.peer_of(&recipe).into_iter().chain([recipe]).collect();
        let subjects = config.prepare(&args.subjects, &recipes)?;
        let is_it = |found: &Violation| regression.is_shown_by(found);
        let shows = |outcomes: &[Option<Judged>]| {
            outcomes.last().into_iter().flatten().flat_map(Judged::violations).any(is_it)
        };
        let outcomes = replay.run(&mut Lab::new(&subjects), oracle::all(), shows)?;
        let (Some(subject), Some(Some(_))) = (subjects.last(), outcomes.last()) else {
            return Err(Error::Input(format!(
                "that subject cannot express {}; name another",
                regression.id
            )));
        };
        let fails = shows(&outcomes);
        if fails == (status == Status::Fixed) {
            let verb = if fails { "still fails" } else { "passes" };
            return Err(Error::Input(format!(
                "{} {verb} on {subject:?}, so it is not {status} there",
                regression.id
            )));
        }
        regression.sight(status, subject.identity());
    }
    Ok(())
}

pub(super) fn describe(regression: &Regression) {
    console::print(&format!(
        "{BOLD}{}{BOLD:#}: {}",
        inert(&regression.id),
        inert(&regression.summary)
    ));
    let sightings = regression
        .sightings
        .iter()
        .map(|seen| format!("{:10}{}", seen.status.to_string(), seen.subject));
    for line in sightings.chain(regression.link.clone()).chain(regression.note.clone()) {
        console::print(&format!("  {}", inert(&line)));
    }
}
