//! `samestate init` and `samestate doctor`.

use std::path::Path;
use std::time::Duration;

use itertools::Itertools;

use super::Exit;
use super::args::SubjectArgs;
use super::config::{self, Config};
use crate::engine::install::conda;
use crate::engine::{Layer, Spec, identify, locate};
use crate::error::{Context, Error, Result};
use crate::files;
use crate::finding::Status;
use crate::process::Process;
use crate::report::console::{self, GREEN, RED, YELLOW, inert};
use crate::report::counted;

const WORKFLOW: &str = ".github/workflows/samestate.yml";
/// What the workflow's template has in place of the action.
const PLACEHOLDER: &str = "OWNER/samestate@main";

pub(super) fn init(action: Option<&str>) -> Result<Exit> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_./@".contains(letter);
    if action.is_some_and(|action| action.is_empty() || !action.chars().all(is_plain)) {
        return Err(Error::Input(format!("--action: write it like {PLACEHOLDER}")));
    }
    let workflow = include_str!("../../templates/workflow.yml")
        .replace(PLACEHOLDER, action.unwrap_or(PLACEHOLDER));
    for (path, text) in
        [(config::FILE, include_str!("../../templates/samestate.toml")), (WORKFLOW, &workflow)]
    {
        if Path::new(path).exists() {
            console::print(&format!("Kept {path}, which exists already."));
            continue;
        }
        files::write(Path::new(path), text)?;
        console::print(&format!("Wrote {path}."));
        if text.contains(PLACEHOLDER) {
            console::print(&format!(
                "  In it, replace {PLACEHOLDER} with the repository that you got samestate from."
            ));
        }
    }
    console::print(
        "Next: name your engines in the settings, then `samestate doctor` and `samestate run`.",
    );
    Ok(Exit::NothingNew)
}

/// One line of the output of `doctor`.
struct Check {
    name: String,
    /// What was found, or what to do.
    outcome: Result<String, String>,
    is_needed: bool,
}

fn tool(name: &str, version: &str, purpose: &str, is_needed: bool) -> Check {
    let handshake = |path| Process::tool(path).args([version]).run(Duration::from_secs(30)).ok();
    let found = which::which(name)
        .ok()
        .and_then(handshake)
        .map(|said| said.stdout.lines().next().unwrap_or_default().to_owned());
    Check {
        name: name.to_owned(),
        outcome: found.ok_or(format!("install it {purpose}")),
        is_needed,
    }
}

pub(super) fn doctor(config: &Config) -> Exit {
    let (installer, recipes) = (config.installer(), config.recipes(&SubjectArgs::default(), &[]));
    let needed = |name: &str, outcome: Result<String>| Check {
        name: name.to_owned(),
        outcome: outcome.map_err(|error| error.to_string()),
        is_needed: true,
    };
    let cache = &installer.cache;
    let is_writable = std::fs::create_dir_all(cache)
        .and_then(|()| tempfile::tempfile_in(cache))
        .while_trying_to("write to the cache (set SAMESTATE_CACHE)");
    let regressions = config.store(None).map(|store| {
        let untriaged = store
            .own()
            .filter(|one| one.sightings.iter().any(|seen| seen.status == Status::New))
            .count();
        format!(
            "{}, {untriaged} untriaged",
            counted(store.own().count() as u64, "of your own").trim_end_matches('s')
        )
    });
    let client = conda::client().map(|path| path.display().to_string());
    let mut checks = vec![
        needed(
            "settings",
            Ok(if config.origin.is_empty() {
                "none; `samestate init` writes some".into()
            } else {
                config.origin.clone()
            }),
        ),
        needed("cache", is_writable.map(|_| cache.display().to_string())),
        needed("scratch", files::scratch().map(|_| std::env::temp_dir().display().to_string())),
        needed("regressions", regressions),
        Check {
            name: "conda".into(),
            outcome: client.map_err(|_| {
                "install micromamba for `bisect`; engines come from their makers without it".into()
            }),
            is_needed: false,
        },
        tool(
            "go",
            "version",
            "for the SDK layers and the bridge",
            recipes.iter().any(|recipe| recipe.layer != Layer::Native),
        ),
    ];
    checks.extend(
        ["git", "gh", "jq"]
            .map(|name| tool(name, "--version", "to file regressions as a pull request", false)),
    );
    let installed = installer
        .installed()
        .into_iter()
        .map(|(family, version, binary)| (Spec::Release(family, version), binary))
        .collect_vec();
    let named = recipes
        .iter()
        .map(|recipe| recipe.engine.clone())
        .chain(super::run::engines_on_path())
        .chain(installed.iter().map(|(spec, _)| spec.clone()));
    checks.extend(named.unique_by(Spec::to_string).map(|spec| {
        let outcome = match &spec {
            Spec::Builtin => Ok("built in".to_owned()),
            Spec::Binary(path) => locate(path)
                .and_then(|binary| identify(&binary, &config.options(&SubjectArgs::default())?.env))
                .map(|(family, version)| format!("{family} {version}")),
            Spec::Release(..) => match installed.iter().find(|(own, _)| *own == spec) {
                None => Ok("will be installed on first use".to_owned()),
                Some((_, binary)) => identify(binary, &Default::default())
                    .map(|_| "installed".to_owned())
                    .map_err(|_| {
                        Error::Unavailable(format!(
                            "{} does not run; delete it, and it is installed again",
                            binary.display()
                        ))
                    }),
            },
        };
        Check {
            is_needed: recipes.iter().any(|recipe| recipe.engine == spec)
                || matches!(spec, Spec::Release(..)),
            ..needed(&spec.to_string(), outcome)
        }
    }));
    for Check { name, outcome, is_needed } in &checks {
        let (colour, word, text) = match outcome {
            Ok(found) => (GREEN, "ok", found),
            Err(cure) => (
                if *is_needed { RED } else { YELLOW },
                if *is_needed { "missing" } else { "absent" },
                cure,
            ),
        };
        console::print(&format!("{colour}{word:8}{colour:#}{:20}{}", inert(name), inert(text)));
    }
    if checks.iter().any(|check| check.is_needed && check.outcome.is_err()) {
        Exit::Inconclusive
    } else {
        Exit::NothingNew
    }
}
