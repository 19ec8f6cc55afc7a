//! `samestate run` and `samestate matrix`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use itertools::Itertools;
use strum::VariantNames;

use super::args::{BaselineArgs, BudgetArgs, OutputArgs, SearchArgs, SubjectArgs};
use super::conclusion;
use super::config::Config;
use super::{Exit, provider};
use crate::campaign::Deadline;
use crate::campaign::matrix::BRIDGE_OPTIONS;
use crate::campaign::schedule::Schedule;
use crate::campaign::{
    BaselineCache, Budget, CORPUS_FILE, Campaign, ChangedCode, CodeGuide, Corpus, Event, Listener,
    preflight,
};
use crate::engine::{DEFAULT_ENGINE, Family, Overrides, Recipe, Spec, build};
use crate::error::{Error, Result, suggest};
use crate::finding::Store;
use crate::oracle;
use crate::process;
use crate::report::{EarlierParity, OutFolder, Reporter, RunSettings, console, counted};
use crate::scenario::{Feature, Scenario};
use crate::shell::command_line;
use crate::strategies::{Aim, PackSeed, Steering};
use crate::target::provider::{Jobs, listing};
use crate::target::{ScenarioSource, Scope, Subject};
use crate::trace::Evidence;
use crate::{files, locked};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub(super) fn engines_on_path() -> Vec<Spec> {
    let found = Family::VARIANTS.iter().filter(|name| which::which(name).is_ok());
    found.map(|name| Spec::Binary(name.into())).collect()
}

/// The subjects that are named; else the engines on `PATH`; else OpenTofu.
pub(super) fn subjects(config: &Config, flags: &SubjectArgs, jobs: Jobs) -> Result<Vec<Subject>> {
    let mut otherwise = engines_on_path();
    if flags.provider.is_some() {
        // Use one engine, and not Pulumi: a provider's bugs are the same under any engine.
        otherwise.retain(|spec| spec.to_string() != Family::Pulumi.to_string());
        otherwise.drain(..otherwise.len().saturating_sub(1));
    }
    otherwise.extend(otherwise.is_empty().then_some(DEFAULT_ENGINE));
    let mut subjects = config.prepare_for(flags, &config.recipes(flags, &otherwise), jobs)?;
    // A later subject is compared with an earlier one, so those that need a peer go last.
    let peer = |subject: &Subject| subject.target.required_peer(subject);
    subjects.sort_by_key(|subject| peer(subject).is_some());
    let missing = subjects.first().and_then(peer);
    subjects.splice(..0, config.prepare_for(flags, missing.as_slice(), jobs)?);
    Ok(subjects)
}

pub(super) fn run(
    config: &Config,
    args: &SearchArgs,
    comparison: &BaselineArgs,
    changed: &ChangedCode,
) -> Result<Exit> {
    let flags = &args.subjects;
    search(config, args, comparison, changed, Vec::new(), |jobs| {
        let is_default = config.recipes(flags, &[]).is_empty() && engines_on_path().is_empty();
        let subjects = subjects(config, flags, jobs).map_err(|error| match error {
            Error::Interrupted => error,
            _ if is_default && flags.provider.is_none() => {
                Error::Unavailable(format!("nothing was tested: {error}"))
            }
            _ => error,
        })?;
        subjects.into_iter().map(|subject| against(config, flags, subject, comparison)).collect()
    })
}

/// Attaches the baseline to `subject`. It has the same layer, and the same flags unless it is
/// given its own.
fn against(
    config: &Config,
    flags: &SubjectArgs,
    mut subject: Subject,
    BaselineArgs { baseline, baseline_env, baseline_args, .. }: &BaselineArgs,
) -> Result<Subject> {
    let overrides =
        Overrides { env: baseline_env.iter().cloned().collect(), args: baseline_args.clone() };
    let flagged = overrides.apply_to(subject.recipe.clone());
    let has_same_flags = flagged == subject.recipe;
    let recipe = baseline.clone().map(|engine| Recipe { engine, counters: None, ..flagged });
    let mut baseline = config.prepare(flags, recipe.as_slice())?.pop();
    let file = |one: &Subject| one.binary.as_ref()?.canonicalize().ok();
    if let Some(same) = baseline
        .as_ref()
        .and_then(file)
        .filter(|its| has_same_flags && Some(its) == file(&subject).as_ref())
    {
        return Err(Error::Input(format!(
            "{} is both the engine and the baseline; name another build with --engine, or set them apart with --baseline-env",
            same.display()
        )));
    }
    baseline.iter_mut().for_each(|baseline| baseline.tell_apart(&[subject.origin()]));
    subject.baseline = baseline.map(Box::new);
    Ok(subject)
}

pub(super) fn matrix(
    config: &Config,
    files: &[PathBuf],
    lists: bool,
    budget: &BudgetArgs,
    output: &OutputArgs,
) -> Result<Exit> {
    let matrix = config.matrix.as_ref().ok_or_else(|| {
        Error::Input("there is no [matrix] in the settings; add one to samestate.toml, or name a file with --config".into())
    })?;
    let args = SearchArgs { budget: budget.clone(), output: output.clone(), ..Default::default() };
    let base = config.recipes(&args.subjects, &[DEFAULT_ENGINE]).swap_remove(0);
    let refuse = |problem: String| Error::Input(format!("{}: [matrix]: {problem}", config.origin));
    let cells = matrix.cells(&base).map_err(refuse)?;
    for cell in &cells {
        cell.bridge_if(cell.bridge.is_some()).map_err(|error| refuse(error.to_string()))?;
    }
    check_bridge_options(&cells).map_err(|error| match error {
        Error::Input(problem) => refuse(problem),
        other => other,
    })?;
    if lists {
        cells.iter().for_each(|cell| console::print(&command_line(&cell.flags())));
        return Ok(Exit::NothingNew);
    }
    let given = files.iter().map(|file| Scenario::load(files::expand_home(file))).try_collect()?;
    search(config, &args, &BaselineArgs::default(), &ChangedCode::default(), given, |_| {
        config.prepare(&args.subjects, &cells)
    })
}

/// Checks that each bridge option exists. Options vary by bridge version, so this needs the source
/// code of each bridge.
fn check_bridge_options(cells: &[Recipe]) -> Result<()> {
    let mut wanted = BTreeMap::<String, BTreeSet<&str>>::new();
    for cell in cells {
        if let Some((options, bridge)) = cell.env.get(BRIDGE_OPTIONS).zip(cell.bridge_if(true)?) {
            wanted.entry(bridge).or_default().extend(options.split(','));
        }
    }
    for (bridge, options) in wanted {
        let known = match build::bridge_options(&bridge) {
            Err(Error::Unavailable(why)) => {
                console::notice(&format!("The options of bridge {bridge} are not checked: {why}"));
                continue;
            }
            known => known?,
        };
        if let Some(stray) = options.iter().find(|option| !known.iter().any(|own| own == **option))
        {
            let cure = suggest(stray, known.iter().map(String::as_str));
            return Err(Error::Input(format!("bridge {bridge} has no option `{stray}`; {cure}")));
        }
    }
    Ok(())
}

/// Runs a search, or only the `given` scenarios if there are any. `subjects` is called only after the other input is checked, since installing
/// engines is slow.
fn search(
    config: &Config,
    SearchArgs { subjects: subject_flags, budget: flags, output, scope }: &SearchArgs,
    comparison: &BaselineArgs,
    changed: &ChangedCode,
    given: Vec<Scenario>,
    subjects: impl FnOnce(Jobs) -> Result<Vec<Subject>>,
) -> Result<Exit> {
    let mut oracles = config.oracles(&output.oracles)?;
    let aim = config.aim(flags)?;
    let schema = scope.schema.as_deref().map(listing::read).transpose()?;
    let earlier_parity = comparison.since.as_deref().map(EarlierParity::load).transpose()?;
    let store = if output.fresh {
        Store::default()
    } else {
        config.store(output.regressions.as_deref())?
    };
    let corpus_folder = flags.corpus.as_deref().map(files::expand_home);
    if corpus_folder.is_some() && subject_flags.provider.is_some() {
        return Err(Error::Input(
            "--corpus does not apply to a real provider; leave it out".into(),
        ));
    }
    let corpus = Mutex::new(stored_corpus(&corpus_folder)?);
    let out = config.out(output.out.as_deref());
    let regressions = config.regressions(output.regressions.as_deref());
    OutFolder::check(&out, &regressions)?;
    let budget =
        if given.is_empty() { config.budget(flags) } else { Budget::Cases(given.len() as u64) };
    let seed = config.seed(flags);
    let subjects = &subjects(config.chosen_jobs(flags.jobs))?;
    let jobs = config.jobs(flags.jobs);
    if subject_flags.bridge.is_some() && subjects.iter().all(|one| one.identity().bridge.is_none())
    {
        return Err(Error::Input(
            "no subject goes through --bridge; name Pulumi, and add --layer sdkv2".into(),
        ));
    }
    check_aim(&aim, subjects)?;
    let time = if let Budget::Time(time) = budget { Some(time) } else { None };
    let clock = Instant::now();
    let in_time = start_clock(time, Duration::ZERO);
    console::progress(Duration::ZERO, "checking that the subjects work");
    preflight(subjects, jobs).map_err(|error| {
        too_late(error, "the subjects had run a first scenario, so one may hang")
    })?;
    let spent = clock.elapsed();
    // Installing and building do not count against `--time`.
    drop(in_time);
    let releases = &config.releases(subject_flags, subjects, &store)?;
    oracles.retain(|one| subjects.iter().any(|subject| oracle::judges(*one, subject.traits())));
    let (oracles, controls) = (&oracles, &config.controls(subject_flags, subjects)?);
    let cache = (comparison.baseline.is_some() && !output.fresh)
        .then(|| BaselineCache::open(config.installer().cache.join("baselines"), subjects))
        .transpose()?;
    let (cases, extent) = match budget {
        Budget::Cases(cases) => (Some(cases), counted(cases, "scenario")),
        Budget::Time(time) => (None, humantime::format_duration(time).to_string()),
    };
    let names = if subjects.len() > 3 {
        format!("{} subjects", subjects.len())
    } else {
        subjects.iter().map(Subject::identity).join("; ")
    };
    let baseline = subjects.iter().find_map(|subject| subject.baseline.as_ref());
    let against = baseline.map(|one| format!(" against {}", one.identity())).unwrap_or_default();
    console::task(&format!("Testing {names}{against} for {extent}, with --seed {seed}"));
    let target = &subjects.first().ok_or(Error::Input("name an engine".into()))?.target;
    let evaluates =
        |one: &&Subject| (&one.traits().features - &aim.none_of).contains(&Feature::Expression);
    let functions =
        subjects.iter().rfind(evaluates).map(|one| one.engine.functions()).transpose()?;
    let in_time = start_clock(time, spent);
    let scope = Scope {
        functions: functions.unwrap_or_default(),
        resources: &scope.resources,
        examples: &scope.examples,
        schema,
        aim,
        seed,
        shard: flags.shard.map_or((0, 1), |shard| (shard.index - 1, shard.of)),
        deadline: in_time.map(|deadline| deadline.end),
        is_fresh: output.fresh,
        warn: console::warn,
    };
    let source = match given.is_empty() {
        true => Arc::clone(target).scenarios(scope),
        false => Ok(Box::new(given) as Box<dyn ScenarioSource>),
    };
    let source = match source {
        Ok(source) => source,
        Err(error) => {
            return provider::report_leftovers(
                subjects,
                Err(too_late(error, "the provider's types were explored")),
            );
        }
    };
    let fail_on_minor = output.fail_on_minor || config.fail_on_minor;
    let settings = RunSettings {
        seed,
        shard: flags.shard,
        budget: extent,
        fail_on_minor,
        fail_on_change: comparison.fail_on_change || config.fail_on_change,
        earlier_parity,
        is_search: true,
        is_verbose: output.verbose,
    };
    let folder = OutFolder::open(&out, &regressions)?;
    let reporter = Reporter::start(folder, settings, &subjects.iter().collect_vec(), oracles)?;
    let (store, seen) = (&Mutex::new(store), &Mutex::default());
    let campaign = Campaign {
        subjects,
        controls,
        releases,
        oracles,
        store,
        seen,
        listener: &reporter,
        deadline: *in_time,
        baseline_cache: cache.as_ref(),
        fails_fast: flags.fail_fast,
        shrinks_repeats: false,
        memory: Default::default(),
    };
    let pack = flags.pack.map(usize::from).or(target.packing().scenarios);
    reporter.notify(Event::Reached(source.reach()))?;
    let schedule = || Schedule::new(seed, cases, flags.shard, pack);
    let guide =
        subject_flags.counters.as_ref().map(|counters| CodeGuide::new(subjects, counters, changed));
    let outcome = campaign.search(
        schedule(),
        &*source,
        &corpus,
        guide.as_ref(),
        target.jobs().unwrap_or(jobs),
    );
    drop((source, in_time));
    let saved = corpus_folder.iter().try_for_each(|folder| {
        // `merge` reads the copy.
        let text = locked(&corpus).save(folder)?;
        reporter.add_file(Path::new(CORPUS_FILE), text.as_bytes())
    });
    let outcome = outcome.and(saved);
    let has_work = schedule().next().is_some();
    let outcome = outcome.and_then(|()| {
        subject_flags
            .counters
            .iter()
            .filter(|_| has_work)
            .try_for_each(|folder| reporter.note_code(folder, changed))
    });
    if !has_work {
        console::notice("This shard has no work: the others take all the scenarios.");
    }
    let outcome = outcome.and_then(|()| {
        if has_work { conclusion::check_coverage(&reporter.report(), &[]) } else { Ok(()) }
    });
    conclusion::conclude(&reporter, outcome, subjects.iter())
}

/// The corpora in `folders`, joined.
pub(super) fn stored_corpus<'p>(folders: impl IntoIterator<Item = &'p PathBuf>) -> Result<Corpus> {
    let mut corpus = Corpus::default();
    for folder in folders {
        corpus.add_stored(folder)?.iter().for_each(|warning| console::warn(warning));
    }
    Ok(corpus)
}

/// Refuses an aim that no scenario of these subjects can meet, since the search would be empty.
fn check_aim(aim: &Aim, subjects: &[Subject]) -> Result<()> {
    let refuse = |problem: String| Err(Error::Input(problem));
    if aim.is_open() {
        return Ok(());
    }
    if subjects.iter().any(|subject| !subject.traits().gives(Evidence::Prediction)) {
        return refuse(
            "--feature and --without do not apply to a real provider; use --resource".into(),
        );
    }
    let offers = Subject::offers(subjects);
    if let Some(lacked) =
        aim.any_of.iter().find(|one| !offers.iter().any(|offer| offer.contains(one)))
    {
        return refuse(format!(
            "no subject has the feature `{lacked}`; `samestate explain features` says which engines do"
        ));
    }
    let steering = Steering { aim: aim.clone(), ..Steering::default() };
    let sample = |index| PackSeed { run: 0, index, first: 0, size: 1 }.generate(&offers, &steering);
    if (0..4).all(|index| sample(index).is_empty()) {
        return refuse(format!(
            "no scenario can be made without {}; leave out less",
            aim.none_of.iter().join(", ")
        ));
    }
    Ok(())
}

/// Cuts engine calls off when `time` has passed, counting `spent`, until the result is dropped.
fn start_clock(time: Option<Duration>, spent: Duration) -> impl Deref<Target = Option<Deadline>> {
    let deadline = time.map(|budget| Deadline { end: Instant::now() + budget - spent, budget });
    process::set_deadline(deadline.map(Deadline::cut_off));
    scopeguard::guard(deadline, |_| process::set_deadline(None))
}

fn too_late(error: Error, before: &str) -> Error {
    match error {
        Error::OutOfTime => Error::Unavailable(format!(
            "nothing was tested: time was up before {before}; give more --time"
        )),
        other => other,
    }
}
