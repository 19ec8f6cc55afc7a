//! `samestate replay`, `shrink` and `provide`: the commands that take a stored scenario.

use std::path::Path;
use std::sync::Mutex;

use itertools::Itertools;

use super::args::{OutputArgs, SubjectArgs};
use super::config::Config;
use super::{Exit, run};
use crate::campaign::{self, Campaign, Replay};
use crate::engine::{Identity, Recipe};
use crate::error::{Context, Error, Result};
use crate::regression::repro::command_line;
use crate::regression::{RECORD_FILE, Regression, SCENARIO_FILE, Status, Store};
use crate::report::{Reporter, console};
use crate::scenario::Scenario;

#[derive(Clone, Copy)]
pub(super) struct Mode {
    pub fresh: bool,
    pub shrinks: bool,
}

struct Stored {
    name: String,
    replay: Replay,
    record: Option<Regression>,
}

fn load(name: &str, store: &Store) -> Result<Stored> {
    let path = Path::new(name);
    if !path.exists() && !name.contains(['/', '.']) {
        let record = store.get(name)?;
        return Ok(Stored {
            name: record.id.clone(),
            replay: store.replay(record)?,
            record: Some(record.clone()),
        });
    }
    let file = if path.is_dir() { path.join(SCENARIO_FILE) } else { path.to_owned() };
    let scenario = Scenario::load(&file)?;
    let folder = file
        .parent()
        .filter(|folder| file.ends_with(SCENARIO_FILE) && folder.join(RECORD_FILE).exists());
    let record = folder.map(Store::read).transpose()?;
    let attempts = record.as_ref().map_or(1, Regression::attempts);
    Ok(Stored { name: name.to_owned(), replay: Replay { scenario, attempts }, record })
}

/// A disagreement needs its peer beside whatever it is replayed on.
fn recipes(config: &Config, flags: &SubjectArgs, stored: &Stored) -> Option<Vec<Recipe>> {
    let record = stored.record.as_ref();
    let mut recipes = config.recipes(flags, &[]);
    if recipes.is_empty() {
        recipes.push(
            record?
                .sightings
                .iter()
                .find(|sighting| sighting.status != Status::Fixed)?
                .subject
                .recipe(),
        );
    }
    let peer = record
        .and_then(|record| record.peer.as_ref())
        .map(Identity::recipe)
        .filter(|peer| !recipes.contains(peer));
    Some(peer.into_iter().chain(recipes).collect())
}

pub(super) fn replay(
    config: &Config,
    names: &[String],
    flags: &SubjectArgs,
    output: &OutputArgs,
    mode: Mode,
) -> Result<Exit> {
    let oracles = config.oracles(&output.oracles)?;
    let store = Store::open(&config.regressions(output.regressions.as_deref()))?;
    let every = store
        .all()
        .map(|regression| regression.id.clone())
        .filter(|_| names.is_empty())
        .collect_vec();
    let stored: Vec<Stored> =
        names.iter().chain(&every).map(|name| load(name, &store)).try_collect()?;
    let mut groups: Vec<(Option<Vec<Recipe>>, Vec<&Stored>)> = Vec::new();
    for one in &stored {
        let home = recipes(config, flags, one);
        match groups.iter_mut().find(|(other, _)| *other == home) {
            Some((_, group)) => group.push(one),
            None => groups.push((home, vec![one])),
        }
    }
    let prepare = |home: &Option<Vec<Recipe>>| match home {
        Some(recipes) => config.prepare(flags, recipes),
        None => run::subjects(config, flags),
    };
    let subjects: Vec<_> = groups.iter().map(|(home, _)| prepare(home)).try_collect()?;
    let reporter = Reporter::start(
        &config.out(output.out.as_deref()),
        0,
        None,
        subjects.iter().flatten(),
        &oracles,
    )?;
    // What is not shrunk is not fit to be filed.
    let store = Mutex::new(if mode.fresh {
        Store::default()
    } else if mode.shrinks {
        store
    } else {
        store.read_only()
    });
    let outcome = groups.iter().zip(&subjects).try_for_each(|((_, group), subjects)| {
        let bystanders =
            &if mode.shrinks { config.bystanders(flags, subjects)? } else { Vec::new() };
        let campaign = Campaign {
            subjects,
            bystanders,
            oracles: &oracles,
            store: &store,
            reporter: &reporter,
        };
        group.iter().try_for_each(|one| {
            for (subject, fails) in subjects.iter().zip(campaign.replay(&one.replay, mode.shrinks)?)
            {
                let verdict =
                    fails.map_or("skipped", |fails| if fails { "fails" } else { "passes" });
                console::print(&console::inert(&format!(
                    "{verdict:8}{} on {}",
                    one.name,
                    subject.identity()
                )));
            }
            Ok(())
        })
    });
    run::conclude(
        &reporter,
        outcome,
        mode.fresh || output.fail_on_minor || config.fail_on_minor,
        false,
    )
}

pub(super) fn provide(
    config: &Config,
    flags: &SubjectArgs,
    scenario: &Path,
    step: usize,
    args: &[String],
) -> Result<Exit> {
    let (scenario, subjects) = (Scenario::load(scenario)?, run::subjects(config, flags)?);
    let [subject] = subjects.as_slice() else {
        return Err(Error::Input("name one --engine".into()));
    };
    let folder = std::env::current_dir().while_trying_to("find the current folder")?;
    console::print(&format!("\n$ {} {}", subject.identity().engine, command_line(args)));
    let provided = campaign::provide::provide(subject, &scenario, step, &folder, args)?;
    console::print(provided.printed.trim_end());
    for call in &provided.calls {
        let inputs =
            if call.inputs.is_null() { String::new() } else { format!(" {}", call.inputs) };
        console::print(&format!("cloud: {} {}{inputs}", call.operation, call.id));
    }
    Ok(if provided.succeeded { Exit::NothingNew } else { Exit::Finding })
}
