//! Arguments and config in, exit codes out. The work is done elsewhere.

mod args;
mod bisect;
mod config;
mod inform;
mod merge;
mod provider;
mod replay;
mod run;
#[cfg(test)]
mod schemas;
mod setup;
mod triage;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::args::{Action, Cli, SubjectArgs};
use self::config::Config;
use crate::error::{Error, Result};
use crate::process;
use crate::report::console::{self, RED};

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

/// The `samestate` command.
pub fn main() -> ExitCode {
    let bisects = std::env::args_os().any(|arg| arg == "--bisect");
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) if bisects && usage.use_stderr() => {
            let _ = usage.print();
            return ExitCode::from(Exit::Skip as u8);
        }
        Err(usage) => usage.exit(),
    };
    let outcome = std::panic::catch_unwind(|| dispatch(&cli));
    console::end_progress();
    let complain = |text: &str| console::notice(&format!("{RED}error{RED:#}: {text}"));
    let exit = match outcome {
        Ok(Ok(exit)) => exit,
        Ok(Err(error)) => {
            complain(&error.to_string());
            if matches!(error, Error::Input(_)) { Exit::BadInput } else { Exit::Inconclusive }
        }
        Err(_) => {
            complain(
                "this is a bug in samestate; please report it, with the command and the message above",
            );
            Exit::OurBug
        }
    };
    let is_verdict = matches!(exit, Exit::NothingNew | Exit::Finding);
    ExitCode::from(if bisects && !is_verdict { Exit::Skip } else { exit } as u8)
}

fn dispatch(cli: &Cli) -> Result<Exit> {
    process::catch_interrupts()?;
    let config = Config::load(cli.config.as_deref())?;
    match &cli.command {
        Action::Run { subjects, baseline, cover, budget, output, scope } => {
            let folder = cover.then(crate::files::scratch).transpose()?;
            let counters = folder.as_ref().map(|folder| folder.path().to_owned());
            run::run(
                &config,
                &SubjectArgs { counters, ..subjects.clone() },
                baseline.as_ref(),
                budget,
                output,
                scope,
            )
        }
        Action::Provider(args) => provider::provider(&config, args),
        Action::Merge { shards, out, regressions } => {
            merge::merge(&config, shards, out, regressions.as_deref())
        }
        Action::Bisect(args) => bisect::bisect(&config, args),
        Action::Init { action } => setup::init(action.as_deref()),
        Action::Doctor => Ok(setup::doctor(&config)),
        Action::Replay { scenarios, bisect, subjects, output } => {
            replay::replay(&config, scenarios, subjects, output, *bisect || output.fresh, false)
        }
        Action::Matrix { list, budget, output } => run::matrix(&config, *list, budget, output),
        Action::Shrink { scenario, subjects, output } => replay::replay(
            &config,
            std::slice::from_ref(scenario),
            subjects,
            output,
            output.fresh,
            true,
        ),
        Action::Provide { subjects, step, scenario, args } => {
            replay::provide(&config, subjects, scenario, *step, args)
        }
        Action::Triage(args) => triage::triage(&config, args),
        Action::Explain { name, regressions } => {
            inform::explain(&config, name.as_deref(), regressions.as_deref())
        }
        Action::Engines { install, provider } => {
            inform::engines(&config, install, provider.as_ref())
        }
        Action::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "samestate", &mut script);
            console::print(&String::from_utf8_lossy(&script));
            Ok(Exit::NothingNew)
        }
    }
}
