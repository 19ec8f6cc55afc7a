//! `samestate run` and `samestate matrix`.

use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;

use itertools::Itertools;
use strum::VariantNames;

use super::Exit;
use super::args::{BudgetArgs, OutputArgs, SubjectArgs};
use super::config::{Config, DEFAULT_ENGINE};
use crate::campaign::schedule::Schedule;
use crate::campaign::{Budget, Campaign};
use crate::engine::{Family, Recipe, Spec, Subject};
use crate::error::{Error, Result};
use crate::regression::Store;
use crate::regression::repro::command_line;
use crate::report::{Reporter, Terms, console, counted};

pub(super) fn engines_on_path() -> Vec<Spec> {
    let found = Family::VARIANTS.iter().filter(|name| which::which(name).is_ok());
    found.map(|name| Spec::Binary(name.into())).collect()
}

/// The subjects that are named; else the engines on `PATH`; else OpenTofu.
pub(super) fn subjects(config: &Config, flags: &SubjectArgs) -> Result<Vec<Subject>> {
    let mut otherwise = engines_on_path();
    otherwise.extend(otherwise.is_empty().then_some(DEFAULT_ENGINE));
    config.prepare(flags, &config.recipes(flags, &otherwise))
}

pub(super) fn run(
    config: &Config,
    flags: &SubjectArgs,
    baseline: Option<&Spec>,
    budget: &BudgetArgs,
    output: &OutputArgs,
) -> Result<Exit> {
    let may_fall_back = config.recipes(flags, &[]).is_empty() && engines_on_path().is_empty();
    let mut fell_back = false;
    let exit = search(config, flags, budget, output, || match subjects(config, flags) {
        Err(error) if may_fall_back && error != Error::Interrupted => {
            console::notice(&format!(
                "{error}\nTesting `builtin` instead, which says nothing about any real engine."
            ));
            fell_back = true;
            config.prepare(flags, &config.recipes(flags, &[Spec::Builtin]))
        }
        subjects => {
            subjects?.into_iter().map(|subject| against(config, flags, subject, baseline)).collect()
        }
    })?;
    let is_hollow = fell_back && exit == Exit::NothingNew && std::env::var_os("CI").is_some();
    Ok(if is_hollow { Exit::Inconclusive } else { exit })
}

/// A baseline has its candidate's layer and flags, and only the engine differs.
fn against(
    config: &Config,
    flags: &SubjectArgs,
    mut subject: Subject,
    baseline: Option<&Spec>,
) -> Result<Subject> {
    let recipe = baseline.map(|engine| Recipe { engine: engine.clone(), ..subject.recipe.clone() });
    subject.baseline = config.prepare(flags, recipe.as_slice())?.pop().map(Box::new);
    Ok(subject)
}

pub(super) fn matrix(
    config: &Config,
    lists: bool,
    budget: &BudgetArgs,
    output: &OutputArgs,
) -> Result<Exit> {
    let matrix = config.matrix.as_ref().ok_or_else(|| {
        Error::Input("there is no [matrix] in the settings; add one to samestate.toml, or name a file with --config".into())
    })?;
    let flags = SubjectArgs::default();
    let base = config.recipes(&flags, &[DEFAULT_ENGINE]).swap_remove(0);
    let cells = matrix
        .cells(&base)
        .map_err(|problem| Error::Input(format!("{}: [matrix]: {problem}", config.origin)))?;
    if lists {
        cells.iter().for_each(|cell| console::print(&command_line(&cell.flags())));
        return Ok(Exit::NothingNew);
    }
    search(config, &flags, budget, output, || config.prepare(&flags, &cells))
}

/// Subjects come last, since installing them is slow and other input may be bad.
fn search(
    config: &Config,
    subject_flags: &SubjectArgs,
    flags: &BudgetArgs,
    output: &OutputArgs,
    subjects: impl FnOnce() -> Result<Vec<Subject>>,
) -> Result<Exit> {
    let oracles = &config.oracles(&output.oracles)?;
    let store = if output.fresh {
        Store::default()
    } else {
        config.store(output.regressions.as_deref())?
    };
    let subjects = &subjects()?;
    let bystanders = &config.bystanders(subject_flags, subjects)?;
    // Short enough to type, and exact in every JSON reader.
    let seed = flags
        .seed
        .or(config.seed)
        .unwrap_or_else(|| RandomState::new().hash_one(0) % 1_000_000_000);
    let budget = config.budget(flags);
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    let jobs = flags.jobs.or(config.jobs).map_or_else(cores, |jobs| jobs.get().into());
    let (cases, extent) = match budget {
        Budget::Cases(cases) => (Some(cases), counted(cases, "scenario")),
        Budget::Time(time) => (None, humantime::format_duration(time).to_string()),
    };
    let names = if subjects.len() > 3 {
        format!("{} subjects", subjects.len())
    } else {
        subjects.iter().map(Subject::identity).join("; ")
    };
    console::task(&format!("Testing {names} for {extent}, with --seed {seed}"));
    let terms = Terms {
        seed,
        shard: flags.shard,
        budget: extent,
        fail_on_minor: output.fail_on_minor || config.fail_on_minor,
    };
    let reporter = Reporter::start(
        &config.out(output.out.as_deref()),
        terms,
        &subjects.iter().collect_vec(),
        oracles,
    )?;
    let campaign =
        Campaign { subjects, bystanders, oracles, store: &Mutex::new(store), reporter: &reporter };
    let outcome = campaign.search(
        Schedule::new(seed, cases, flags.shard, flags.pack.map(usize::from)).suited_to(subjects),
        budget,
        jobs,
    );
    conclude(&reporter, outcome, true)
}

/// What was found counts even if the run was cut short.
pub(super) fn conclude(reporter: &Reporter, outcome: Result<()>, is_search: bool) -> Result<Exit> {
    let report = reporter.finish(outcome.is_ok(), is_search)?;
    let fails = report.fails();
    match outcome {
        Err(error) if fails => {
            console::notice(&error.to_string());
            Ok(Exit::Finding)
        }
        Err(error) => Err(error),
        Ok(()) if fails => Ok(Exit::Finding),
        Ok(()) if report.oracles.values().all(|counts| counts.checked == 0) => {
            Err(Error::Unavailable("nothing was checked".into()))
        }
        Ok(()) => Ok(Exit::NothingNew),
    }
}
