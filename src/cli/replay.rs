//! `samestate replay`, `shrink` and `provide`: the commands that take a stored scenario.

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use itertools::{Itertools, izip};

use super::args::{OutputArgs, SubjectArgs};
use super::config::Config;
use super::{Exit, run};
use super::{conclusion, git_bisect};
use crate::campaign::ReplayVerdict;
use crate::campaign::{self, Campaign, Event, Judged, Listener, Treatment};
use crate::engine::{DEFAULT_ENGINE, Identity, ProviderSpec, Recipe};
use crate::error::{Context, Error, Result};
use crate::files;
use crate::finding::{RECORD_FILE, Regression, Replay, SCENARIO_FILE, Status, Store, story};
use crate::report::{OutFolder, Reporter, RunSettings, console};
use crate::scenario::{Scenario, Schema};
use crate::shell::command_line;
use crate::target::provider::Jobs;
use crate::trace::Failure;

pub(super) struct Stored {
    name: String,
    pub replay: Replay,
}

pub(super) fn load(name: &str, store: &Store) -> Result<Stored> {
    let path = Path::new(name);
    if !path.exists() && !name.contains(['/', '.']) {
        let record = store.get(name)?;
        return Ok(Stored { name: record.id.clone(), replay: store.replay(record)? });
    }
    let file = if path.is_dir() { path.join(SCENARIO_FILE) } else { path.to_owned() };
    let scenario = Scenario::load(&file)?;
    let folder = file
        .parent()
        .filter(|folder| file.ends_with(SCENARIO_FILE) && folder.join(RECORD_FILE).exists());
    let record = folder.map(Store::read).transpose()?;
    Ok(Stored { name: name.to_owned(), replay: Replay::of(scenario, record) })
}

fn provider_of(scenario: &Scenario) -> Option<ProviderSpec> {
    scenario.provider()?.parse().ok()
}

/// The subjects to run a scenario on.
#[derive(PartialEq)]
pub(super) struct ReplaySubjects {
    /// `None` for the default subjects.
    pub recipes: Option<Vec<Recipe>>,
    /// For a finding of disagreement, the subject to compare with.
    pub peer: Option<Recipe>,
}

pub(super) fn subjects_for(
    config: &Config,
    flags: &SubjectArgs,
    stored: &Stored,
) -> ReplaySubjects {
    let record = stored.replay.record.as_ref();
    let seen = record.and_then(Regression::failing_subject);
    let named = Some(config.recipes(flags, &[])).filter(|named| !named.is_empty());
    let mut recipes = named.or_else(|| seen.map(|seen| flags.vary(&seen.recipe())));
    if let Some(own) = provider_of(&stored.replay.scenario) {
        let configured =
            config.provider.source.as_ref().filter(|source| source.name() == own.name());
        let earlier = seen.and_then(|seen| seen.recipe().upgrade_from);
        for recipe in recipes.get_or_insert_with(|| config.recipes(flags, &[DEFAULT_ENGINE])) {
            recipe.provider = Some(flags.provider.as_ref().or(configured).unwrap_or(&own).clone());
            recipe.upgrade_from = recipe.upgrade_from.take().or(earlier.clone());
        }
    }
    let peer = recipes.iter().flatten().find_map(|own| record?.peer_of(own));
    ReplaySubjects { peer: peer.filter(|peer| !recipes.iter().flatten().contains(peer)), recipes }
}

#[derive(Clone, Copy)]
pub(super) struct Mode {
    /// Nothing counts as known.
    pub fresh: bool,
    /// Only a regression's own failure counts as a failure.
    pub bisects: bool,
    pub shrinks: bool,
    pub rewrites: bool,
    pub jobs: Option<NonZeroU16>,
}

pub(super) fn replay(
    config: &Config,
    names: &[String],
    flags: &SubjectArgs,
    output: &OutputArgs,
    Mode { fresh, bisects, shrinks, rewrites, jobs }: Mode,
) -> Result<Exit> {
    let out = out_folder(config, output, names);
    let regressions = config.regressions(output.regressions.as_deref());
    OutFolder::check(&out, &regressions)?;
    let oracles = config.oracles(&output.oracles)?;
    let needs_store =
        !fresh || names.is_empty() || names.iter().any(|name| !Path::new(name).exists());
    let store =
        if needs_store { config.store(output.regressions.as_deref())? } else { Store::default() };
    // Replay the shipped regressions only on a named subject: by default they would need the dozen
    // releases that they were found on, which take an hour to build.
    let has_subject = flags.provider.is_some() || !config.recipes(flags, &[]).is_empty();
    let every = if has_subject { store.all().collect_vec() } else { store.own().collect() };
    if names.is_empty() && every.is_empty() {
        return Err(Error::Input(
            "there are no regressions of your own; name one, or an --engine for the shipped ones"
                .into(),
        ));
    }
    let every = every.iter().map(|one| one.id.clone()).filter(|_| names.is_empty()).collect_vec();
    let mut stored: Vec<Stored> = names
        .iter()
        .chain(&every)
        .map(|name| match load(name, &store) {
            Err(error) if bisects => {
                let scratch = files::scratch()?;
                let folder =
                    git_bisect::restore(name, &regressions, scratch.path()).ok_or(error)?;
                Ok(Stored { name: name.clone(), ..load(&folder.to_string_lossy(), &store)? })
            }
            loaded => loaded,
        })
        .try_collect()?;
    // Unless scenarios are named, keep the regressions of the selected provider and, without
    // `--provider`, those on the simulated cloud.
    let wanted =
        flags.provider.as_ref().or(config.provider.source.as_ref()).map(ProviderSpec::name);
    stored.retain(|one| match provider_of(&one.replay.scenario) {
        _ if !names.is_empty() => true,
        Some(own) => wanted == Some(own.name()),
        None => flags.provider.is_none(),
    });
    if stored.is_empty() {
        return Err(Error::Input(
            "the regressions are all of other providers; name theirs with --provider".into(),
        ));
    }
    stored.iter().try_for_each(|one| check_observed(config, one))?;
    let mut groups: Vec<(ReplaySubjects, Vec<&Stored>)> = Vec::new();
    for one in &stored {
        let subjects_for = subjects_for(config, flags, one);
        match groups.iter_mut().find(|(other, _)| *other == subjects_for) {
            Some((_, group)) => group.push(one),
            None => groups.push((subjects_for, vec![one])),
        }
    }
    let prepare = |subjects_for: &ReplaySubjects| {
        let own = subjects_for.recipes.as_ref().map_or_else(
            || run::subjects(config, flags, Jobs::Chosen(1)),
            |named| config.prepare(flags, named),
        )?;
        // The peer may already be among the named subjects.
        let is_absent = |peer: &Recipe| own.iter().all(|one| one.identity().recipe() != *peer);
        let peers =
            config.prepare(flags, subjects_for.peer.clone().filter(is_absent).as_slice())?;
        Ok::<_, Error>((peers.len(), peers.into_iter().chain(own).collect_vec()))
    };
    let (peers, subjects): (Vec<_>, Vec<_>) =
        groups.iter().map(|(subjects_for, _)| prepare(subjects_for)).try_collect()?;
    let distinct = subjects.iter().flatten().unique_by(|subject| subject.identity().to_string());
    console::progress(std::time::Duration::ZERO, "checking that the subjects work");
    campaign::preflight(distinct, config.jobs(jobs))?;
    let reporter = Reporter::start(
        OutFolder::open(&out, &regressions)?,
        RunSettings {
            fail_on_minor: fresh || output.fail_on_minor || config.fail_on_minor,
            is_verbose: output.verbose || shrinks,
            ..RunSettings::default()
        },
        &subjects.iter().flatten().collect_vec(),
        &oracles,
    )?;
    let (treatment, store) = match (shrinks, fresh) {
        (true, true) => (Treatment::Shrink, Store::default()),
        (true, false) => (Treatment::Shrink, store),
        (false, true) => (Treatment::AsItIs, Store::default()),
        (false, false) if rewrites => (Treatment::Rewrite, store.read_only()),
        (false, false) => (Treatment::Recognise, store.read_only()),
    };
    let (store, seen) = (&Mutex::new(store), &Mutex::default());
    let (mut skips, mut verdicts) = (Vec::new(), Vec::new());
    let outcome = izip!(&groups, &subjects, peers).try_for_each(|((_, group), subjects, peers)| {
        let controls = &if shrinks { config.controls(flags, subjects)? } else { Vec::new() };
        let releases = &config.releases(flags, subjects, &crate::locked(store))?;
        let campaign = Campaign {
            subjects,
            controls,
            releases,
            oracles: &oracles,
            store,
            seen,
            listener: &reporter,
            deadline: None,
            baseline_cache: None,
            fails_fast: false,
            shrinks_repeats: shrinks,
            memory: Default::default(),
        };
        let replays = group.iter().map(|one| &one.replay).collect_vec();
        campaign.replay(&replays, treatment, peers, |at, outcomes| {
            let one = group[at];
            for (subject, judged) in subjects[peers..].iter().zip(&outcomes) {
                let unimplemented = judged
                    .as_ref()
                    .filter(|own| !own.fails())
                    .and_then(|own| own.unimplemented.as_ref());
                let Some(judged) = judged.as_ref().filter(|_| unimplemented.is_none()) else {
                    let says = |error: &Failure| {
                        format!("{} says {:?}", subject.identity(), error.summary)
                    };
                    let lack = unimplemented
                        .map(says)
                        .or(subject.lacks(&one.replay.scenario))
                        .unwrap_or_default();
                    console::print(&console::inert(&format!("skipped {}: {lack}", one.name)));
                    skips.push(lack);
                    continue;
                };
                let verdict =
                    ReplayVerdict::of(one.replay.record.as_ref(), subject.identity(), judged);
                announce(one, subject.identity(), judged, verdict, !names.is_empty());
                if output.verbose {
                    story::in_full(&one.replay.scenario, &judged.trace)
                        .iter()
                        .for_each(|line| console::print(&format!("  {}", console::inert(line))));
                }
                verdicts.push((verdict, format!("{} on {}", one.name, subject.identity())));
            }

            let scenarios = std::slice::from_ref(&one.replay.scenario);
            reporter.notify(Event::Checked {
                subjects: &subjects[peers..],
                scenarios,
                outcomes: &[outcomes],
            })
        })
    });
    let with = |wanted: ReplayVerdict| {
        verdicts.iter().filter(move |(verdict, _)| *verdict == wanted).map(|(_, name)| name)
    };
    let outcome = outcome
        .and_then(|()| conclusion::check_coverage(&reporter.report(), &skips))
        .and_then(|()| match with(ReplayVerdict::Unjudged).take(5).join("; ") {
            names if names.is_empty() => Ok(()),
            names => Err(Error::Unavailable(format!(
                "not judged to the end: {names}; see why with --verbose"
            ))),
        });
    let exit = conclusion::conclude(&reporter, outcome, subjects.iter().flatten())?;
    Ok(match () {
        () if !bisects || with(ReplayVerdict::Fails).next().is_some() => exit,
        () if verdicts.iter().all(|(verdict, _)| *verdict == ReplayVerdict::Passes)
            && !verdicts.is_empty() =>
        {
            Exit::NothingNew
        }
        () => Exit::Inconclusive,
    })
}

/// The output folder of a replay. It moves into a `replay` subfolder rather than delete the
/// scenarios being replayed or, unless `--out` was given, overwrite a search's reports.
pub(super) fn out_folder(config: &Config, output: &OutputArgs, names: &[String]) -> PathBuf {
    let mut out = config.out(output.out.as_deref());
    let holds_input =
        |out: &Path| names.iter().any(|name| OutFolder::would_clear(out, name.as_ref()));
    while holds_input(&out) || (output.out.is_none() && OutFolder::holds_a_search(&out)) {
        out.push("replay");
    }
    out
}

/// Refuses a scenario that was found with an `observe` command that the settings lack. Without the
/// command, a bug in the real object would go unseen and the replay would pass.
fn check_observed(config: &Config, stored: &Stored) -> Result<()> {
    let is_blind = |(kind, schema): &(&String, &Schema)| {
        schema.origin.as_ref().is_some_and(|origin| origin.is_observed)
            && config.provider.resources.get(*kind).is_none_or(|hints| hints.observe.is_none())
    };
    stored.replay.scenario.schemas.iter().find(is_blind).map_or(Ok(()), |(kind, _)| {
        Err(Error::Input(format!(
            "{} was found with an `observe` for {kind}; name those settings with --config",
            stored.name
        )))
    })
}

fn announce(
    stored: &Stored,
    subject: &Identity,
    judged: &Judged,
    verdict: ReplayVerdict,
    is_named: bool,
) {
    let (word, remark) = match verdict {
        ReplayVerdict::Fails => ("fails", None),
        ReplayVerdict::FailsOtherwise => {
            ("fails", Some("but in another way than the one on record".to_owned()))
        }
        ReplayVerdict::Unjudged if judged.is_complete => {
            ("unclear", Some("its own oracle did not apply".to_owned()))
        }
        ReplayVerdict::Unjudged => ("unclear", Some("it did not run to the end".to_owned())),
        ReplayVerdict::Passes => (
            "passes",
            stored
                .replay
                .record
                .as_ref()
                .and_then(|record| remark_on_pass(record, subject, is_named)),
        ),
    };
    console::print(&console::inert(&format!("{word:8}{} on {subject}", stored.name)));
    remark.iter().for_each(|text| console::warn(&format!("        {text}")));
}

/// A remark for when "passes" alone would mislead.
fn remark_on_pass(record: &Regression, subject: &Identity, is_named: bool) -> Option<String> {
    if let Some(seen) =
        record.failing_subject().filter(|_| is_named && record.needs_more_than(subject))
    {
        return Some(format!("but it was seen with {}", command_line(&seen.recipe().flags()[2..])));
    }
    let is_news =
        record.was_seen_before(subject) && record.status_on(subject) != Some(Status::Fixed);
    is_news.then(|| {
        format!("record the fix with `samestate triage {} fixed`, and the same --engine", record.id)
    })
}

pub(super) fn provide(
    config: &Config,
    flags: &SubjectArgs,
    scenario: &Path,
    step: usize,
    args: &[String],
) -> Result<Exit> {
    let (scenario, subjects) =
        (Scenario::load(scenario)?, run::subjects(config, flags, Jobs::Chosen(1))?);
    let [subject] = subjects.as_slice() else {
        return Err(Error::Input("name one --engine".into()));
    };
    let folder = std::env::current_dir().while_trying_to("find the current folder")?;
    console::print(&format!("\n$ {} {}", subject.identity().engine, command_line(args)));
    let provided = campaign::provide::provide(subject, &scenario, step, &folder, args)?;
    console::print(&provided.transcript());
    Ok(if provided.succeeded { Exit::NothingNew } else { Exit::Finding })
}
