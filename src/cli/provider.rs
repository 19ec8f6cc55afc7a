//! `samestate provider`.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::args::{ProviderArgs, ScopeArgs, SubjectArgs};
use super::config::Config;
use super::{Exit, run};
use crate::engine::ProviderSpec;
use crate::engine::terraform::hcl::{Dialect, Writer};
use crate::error::{Error, Result};
use crate::report::console::{self, RED, YELLOW, inert};
use crate::report::{counted, reach};
use crate::target::provider::{self, Leftover, OutOfReach};
use crate::target::{Scope, Subject};

/// The most leftover objects to list. More would bury the rest of the output.
const MAX_LISTED: usize = 50;

pub(super) fn provider(config: &Config, args: &ProviderArgs) -> Result<Exit> {
    if let Some(spec) = &args.search.subjects.provider {
        return Err(Error::Input(format!("drop --provider: write `samestate provider {spec}`")));
    }
    let named = args.source.clone();
    if args.cleanup {
        return clean_up(config, named.as_ref(), &args.search.subjects);
    }
    let spec = named.or(config.provider.source.clone()).ok_or_else(|| {
        Error::Input(
            "name a provider, such as hashicorp/random@3.9.0 or ./terraform-provider-mine".into(),
        )
    })?;
    if args.dry_run {
        return dry_run(config, &spec, args);
    }
    console::progress(std::time::Duration::ZERO, "reading the provider's schema");
    let mut search = args.search.clone();
    search.subjects.provider = Some(spec);
    run::run(config, &search, &Default::default(), &Default::default())
}

fn dry_run(config: &Config, spec: &ProviderSpec, args: &ProviderArgs) -> Result<Exit> {
    let seed = config.seed(&args.search.budget);
    console::task(&format!(
        "Validating configs for {spec}, with --seed {seed}. It is not configured, and nothing is created"
    ));
    let ScopeArgs { resources, examples, .. } = &args.search.scope;
    let scope = Scope {
        functions: Vec::new(),
        resources,
        examples,
        schema: None,
        aim: Default::default(),
        seed,
        shard: (0, 1),
        deadline: None,
        is_fresh: true,
        warn: console::warn,
    };
    let options = config.options(&args.search.subjects)?;
    let validated = provider::dry_run(spec, &options, &config.installer(), &scope)?;
    for scenario in validated.iter().filter_map(|(_, _, fullest)| fullest.as_ref()) {
        let writer = Writer {
            scenario,
            index: 0,
            schemas: &scenario.schemas,
            prefix: None,
            dialect: Dialect::default(),
        };
        writer.config(&Default::default()).files.values().for_each(|text| {
            console::print(&text.lines().map(inert).chain([String::new()]).join("\n"))
        });
    }
    let resources = validated.into_iter().map(|(kind, reach, _)| (kind, reach)).collect();
    console::print(&reach::table(&resources, ["drawn", "valid"]).join("\n"));
    Ok(if resources.values().all(|reach| reach.created > 0) {
        Exit::NothingNew
    } else {
        Exit::Inconclusive
    })
}

fn clean_up(config: &Config, only: Option<&ProviderSpec>, flags: &SubjectArgs) -> Result<Exit> {
    let cleanup = provider::clean_up(only, &config.options(flags)?, &config.installer())?;
    console::print(&format!(
        "Cleared {} that earlier runs left.",
        counted(cleanup.destroyed as u64, "object")
    ));
    for OutOfReach { provider, objects, how, journal } in &cleanup.out_of_reach {
        console::print(&inert(&format!(
            "{provider} has {} left, made {how}. Clean up with the settings and the variables of that \
             run, or if they are gone, delete {}.",
            counted(*objects as u64, "object"),
            journal.display()
        )));
    }
    list(&cleanup.leftovers);
    let is_done = cleanup.leftovers.is_empty() && cleanup.out_of_reach.is_empty();
    Ok(if is_done { Exit::NothingNew } else { Exit::Inconclusive })
}

fn list(leftovers: &BTreeSet<Leftover>) {
    for leftover in leftovers.iter().rev().take(MAX_LISTED) {
        let colour = if leftover.is_certain { RED } else { YELLOW };
        console::notice(&format!("{colour}{}{colour:#}", inert(&leftover.to_string())));
    }
    if leftovers.len() > MAX_LISTED {
        console::notice(&format!("and {} more", leftovers.len() - MAX_LISTED));
    }
    if leftovers.iter().any(|leftover| leftover.is_certain) {
        console::notice(
            "Remove the cause, then run `samestate provider --cleanup` with the same settings.",
        );
    }
    let doubtful = leftovers.iter().filter(|leftover| !leftover.is_certain);
    for journal in doubtful.map(|leftover| &leftover.journal).unique() {
        console::notice(&format!(
            "Look for what may exist yourself. Once all is gone, delete {}.",
            journal.display()
        ));
    }
}

/// Lists the objects that the subjects could not destroy. If there are any, a passing run becomes
/// inconclusive.
pub(super) fn report_leftovers<'a>(
    subjects: impl IntoIterator<Item = &'a Subject>,
    outcome: Result<Exit>,
) -> Result<Exit> {
    let leftovers: BTreeSet<Leftover> =
        subjects.into_iter().flat_map(|subject| subject.target.leftovers()).collect();
    list(&leftovers);
    let is_stuck = !leftovers.is_empty();
    outcome.map(|exit| if is_stuck && exit == Exit::NothingNew { Exit::Inconclusive } else { exit })
}
