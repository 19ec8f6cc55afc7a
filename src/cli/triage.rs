//! `samestate triage`.

use super::Exit;
use super::args::TriageArgs;
use super::config::Config;
use crate::campaign::bisect::probe;
use crate::engine::Identity;
use crate::error::{Error, Result};
use crate::finding::{Regression, Status, Store};
use crate::finding::{fingerprint, list};
use crate::oracle::Violation;
use crate::report::console::{self, BOLD, inert};

pub(super) fn triage(config: &Config, args: &TriageArgs) -> Result<Exit> {
    let mut store = config.store(args.regressions.as_deref())?;
    let Some(id) = &args.id else {
        match args.markdown {
            true => {
                let folder = config.regressions(args.regressions.as_deref());
                let records = if args.shipped {
                    store.all().collect::<Vec<_>>()
                } else {
                    store.own().collect()
                };
                console::print(
                    list::markdown(records.into_iter(), &folder.to_string_lossy()).trim_end(),
                );
            }
            false => list(&store, args.shipped),
        }
        return Ok(Exit::NothingNew);
    };
    let id = store.get(id)?.id.clone();
    if args.status.is_none() && !args.subjects.engines.is_empty() {
        return Err(Error::Input(
            "--engine goes with a status; add known, by-design or fixed".into(),
        ));
    }
    let into = args
        .same_as
        .as_ref()
        .map(|other| store.get(other).map(|into| into.id.clone()))
        .transpose()?;
    if into.as_ref() == Some(&id) {
        return Err(Error::Input("--same-as names the regression itself; name another".into()));
    }
    // Do the slow and fallible work on a copy, before the store is locked.
    let mut draft = store.get(&id)?.clone();
    annotate(&mut draft, args).map_err(Error::Input)?;
    let confirmed =
        args.status.map(|status| confirm(config, args, &store, &draft, status)).transpose()?;
    store.change(&id, |regression| {
        let _ = annotate(regression, args);
        match args.status.zip(confirmed.as_deref()) {
            Some((status, [])) => {
                let seen =
                    regression.sightings.iter_mut().filter(|seen| seen.status != Status::Fixed);
                seen.for_each(|seen| seen.status = status);
            }
            Some((status, subjects)) => {
                subjects.iter().for_each(|subject| regression.sight(status, subject))
            }
            None => {}
        }
    })?;
    into.iter().try_for_each(|into| store.merge(&id, into))?;
    describe_with_duplicates(&store, store.get(&id)?);
    Ok(Exit::NothingNew)
}

fn annotate(regression: &mut Regression, args: &TriageArgs) -> Result<(), String> {
    regression.link = args.link.clone().or(regression.link.take());
    regression.note = args.note.clone().or(regression.note.take());
    regression.upstream = args.upstream.or(regression.upstream);
    regression.harm = args.harm.or(regression.harm);
    regression.doubt =
        args.doubt.clone().or(regression.doubt.take()).filter(|text| !text.is_empty());
    regression.is_model_labelled |= args.model_labelled;
    args.summary.iter().for_each(|summary| regression.summary.clone_from(summary));
    args.needs.iter().try_for_each(|features| regression.broaden(features))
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

/// Replays the regression on each subject that `--engine` names, and returns those subjects. Fails
/// if a replay contradicts `status`.
fn confirm(
    config: &Config,
    args: &TriageArgs,
    store: &Store,
    regression: &Regression,
    status: Status,
) -> Result<Vec<Identity>> {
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
        return Ok(Vec::new());
    }
    let (replay, mut confirmed) = (store.replay(regression)?, Vec::new());
    for recipe in config.recipes(&args.subjects, &[]) {
        let recipes: Vec<_> = regression.peer_of(&recipe).into_iter().chain([recipe]).collect();
        let subjects = config.prepare(&args.subjects, &recipes)?;
        let is_it = |found: &Violation| regression.is_shown_by(found);
        let shown = probe(&subjects, &replay.scenario, replay.attempts, &is_it)?;
        let (Some(subject), Some(shown)) = (subjects.last(), shown) else {
            return Err(Error::Input(format!(
                "{} cannot be run to its end on that subject, so it says nothing; name another",
                regression.id
            )));
        };
        let fails = shown.is_some();
        if fails == (status == Status::Fixed) {
            let verb = if fails { "still fails" } else { "passes" };
            return Err(Error::Input(format!(
                "{} {verb} on {subject:?}, so it is not {status} there",
                regression.id
            )));
        }
        confirmed.push(subject.identity().clone());
    }
    Ok(confirmed)
}

pub(super) fn describe_with_duplicates(store: &Store, regression: &Regression) {
    describe(regression);
    for own in &regression.fingerprints {
        let more = if own.or_more { ", and anything more" } else { "" };
        console::print(&inert(&format!(
            "  matches   {} with [{}]{more}",
            own.symptom,
            fingerprint::names(&own.features).join(", ")
        )));
    }
    for duplicate in store.duplicates_of(&regression.id) {
        console::print(&format!("  also filed as {}", inert(&duplicate.id)));
        let evidence = duplicate.link.iter().chain(&duplicate.note);
        evidence.for_each(|line| console::print(&format!("    {}", inert(line))));
    }
}

fn describe(regression: &Regression) {
    console::print(&format!(
        "{BOLD}{}{BOLD:#}: {}",
        inert(&regression.id),
        inert(&regression.summary)
    ));
    let sightings = regression
        .sightings
        .iter()
        .map(|seen| format!("{:10}{}", seen.status.to_string(), seen.subject));
    let doubt = regression.doubt.iter().map(|doubt| format!("In doubt: {doubt}"));
    for line in sightings.chain(regression.link.clone()).chain(regression.note.clone()).chain(doubt)
    {
        console::print(&format!("  {}", inert(&line)));
    }
}
