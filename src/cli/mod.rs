//! Arguments and config in, exit codes out. The work is done elsewhere.

mod args;
mod bisect;
mod conclusion;
mod config;
mod git_bisect;
mod inform;
mod merge;
mod misnamed;
mod provider;
mod replay;
mod run;
#[cfg(test)]
mod schemas;
mod setup;
mod triage;

use crate::oracle::{self, Oracle};
use std::panic::AssertUnwindSafe;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::args::{Action, Cli};
use self::args::{ProviderArgs, SearchArgs};
use self::config::Config;
use crate::campaign::ChangedCode;
use crate::error::{Error, Result};
use crate::report::Reporter;
use crate::report::console::{self, RED};
use crate::{credentials, files, process};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Exit {
    NothingNew = 0,
    Finding = 1,
    BadInput = 2,
    Inconclusive = 3,
    OurBug = 70,
    /// What `git bisect run` takes for "cannot tell".
    Skip = 125,
}

impl Exit {
    fn code(self) -> u8 {
        let bisects = std::env::args_os().any(|arg| arg == "--bisect");
        let is_verdict = matches!(self, Self::NothingNew | Self::Finding);
        (if bisects && !is_verdict { Self::Skip } else { self }) as u8
    }
}

/// The whole `samestate` command, with these oracles beside its own. They take part in the search,
/// in shrinking and in every report, and `--oracle` and `explain` know them.
pub fn main_with(oracles: &[&'static dyn Oracle]) -> ExitCode {
    let outcome = std::panic::catch_unwind(AssertUnwindSafe(|| match Cli::try_parse() {
        Ok(cli) => oracle::add(oracles).and_then(|()| dispatch(&cli)),
        Err(usage) if usage.use_stderr() => {
            console::notice(credentials::redact(&usage.render().ansi().to_string()).trim_end());
            Ok(Exit::BadInput)
        }
        Err(help) => {
            console::note_write(help.print());
            Ok(Exit::NothingNew)
        }
    }));
    console::end_progress();
    let mut exit = match outcome {
        Ok(outcome) => outcome.unwrap_or_else(|error| fail(&error)),
        Err(_) => {
            complain(
                "this is a bug in samestate; please report it, with the command and the message above",
            );
            Exit::OurBug
        }
    };
    if let Err(error) = console::check_stdout() {
        complain(&error.to_string());
        exit = if exit == Exit::NothingNew { Exit::Inconclusive } else { exit };
    }
    process::end_all_groups();
    exit.code().into()
}

fn complain(text: &str) {
    console::notice(&format!(
        "{RED}error{RED:#}: {}",
        console::printable(&credentials::hide(text))
    ));
}

fn fail(error: &Error) -> Exit {
    complain(&error.to_string());
    if matches!(error, Error::Input(_)) { Exit::BadInput } else { Exit::Inconclusive }
}

/// Exits when a command has not stopped in time after an interrupt. Files are written atomically,
/// so none is damaged.
fn abort() {
    process::end_all_groups();
    files::remove_temporary_folders();
    console::end_progress();
    std::process::exit(fail(&Error::Interrupted).code().into());
}

fn dispatch(cli: &Cli) -> Result<Exit> {
    let announce_cleanup =
        || console::notice("Interrupted; cleaning up the objects that were created.");
    process::catch_interrupts(announce_cleanup, abort)?;
    let config = Config::load(cli.config.as_deref());
    let outcome =
        config.as_ref().map_err(Error::clone).and_then(|config| perform(&cli.command, config));
    if let (Err(error), false) = (&outcome, Reporter::has_started()) {
        let config = config.unwrap_or_default();
        let (out, regressions) = match &cli.command {
            Action::Run { search: SearchArgs { output, .. }, .. }
            | Action::Matrix { output, list: false, .. }
            | Action::Provider(ProviderArgs {
                search: SearchArgs { output, .. },
                dry_run: false,
                cleanup: false,
                ..
            }) => (config.out(output.out.as_deref()), &output.regressions),
            Action::Replay { scenarios, output, .. } => {
                (replay::out_folder(&config, output, scenarios), &output.regressions)
            }
            Action::Merge { shards, out, regressions, .. }
                if !shards.iter().any(|shard| files::resolve(shard) == files::resolve(out)) =>
            {
                (config.out(Some(out)), regressions)
            }
            _ => return outcome,
        };
        conclusion::report_no_start(&out, &config.regressions(regressions.as_deref()), error);
    }
    outcome
}

fn perform(action: &Action, config: &Config) -> Result<Exit> {
    action.subjects().into_iter().for_each(|flags| config.announce_credentials(flags));
    match action {
        Action::Run { search, comparison, cover, changed } => {
            let folder = (*cover || changed.is_some()).then(files::scratch).transpose()?;
            let (changed, mut search) =
                (changed.as_deref().map(ChangedCode::since).transpose()?, search.clone());
            search.subjects.counters = folder.as_ref().map(|folder| folder.path().to_owned());
            run::run(config, &search, comparison, &changed.unwrap_or_default())
        }
        Action::Provider(args) => provider::provider(config, args),
        Action::Merge { shards, out, regressions, corpus } => {
            merge::merge(config, shards, out, regressions.as_deref(), corpus.as_deref())
        }
        Action::Bisect(args) => bisect::bisect(config, args),
        Action::Init { action } => setup::init(action.as_deref()),
        Action::Doctor => Ok(setup::doctor(config)),
        Action::Replay { scenarios, bisect, rewrite, jobs, subjects, output } => {
            let mode = replay::Mode {
                fresh: *bisect || output.fresh,
                bisects: *bisect,
                shrinks: false,
                rewrites: *rewrite,
                jobs: *jobs,
            };
            replay::replay(config, scenarios, subjects, output, mode)
        }
        Action::Matrix { scenarios, list, budget, output } => {
            run::matrix(config, scenarios, *list, budget, output)
        }
        Action::Shrink { scenario, subjects, output } => {
            let mode = replay::Mode {
                fresh: output.fresh,
                bisects: false,
                shrinks: true,
                rewrites: false,
                jobs: None,
            };
            replay::replay(config, std::slice::from_ref(scenario), subjects, output, mode)
        }
        Action::Provide { subjects, step, scenario, args } => {
            replay::provide(config, subjects, scenario, *step, args)
        }
        Action::Triage(args) => triage::triage(config, args),
        Action::Explain { name, regressions } => {
            inform::explain(config, name.as_deref(), regressions.as_deref())
        }
        Action::Engines { install, provider } => {
            inform::engines(config, install, provider.as_ref())
        }
        Action::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "samestate", &mut script);
            console::print(&String::from_utf8_lossy(&script));
            Ok(Exit::NothingNew)
        }
    }
}
