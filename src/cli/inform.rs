//! `samestate explain` and `samestate engines`.

use std::path::Path;

use super::args::SubjectArgs;
use super::config::Config;
use super::{Exit, run, triage};
use crate::engine::{ProviderSpec, Recipe, Spec, identify, locate};
use crate::error::Result;
use crate::finding::story;
use crate::oracle;
use crate::report::console::{self, BOLD, inert};
use crate::scenario::{Feature, NEVER};
use crate::waiver::Waiver;
use itertools::Itertools;
use strum::IntoEnumIterator;

pub(super) fn explain(
    config: &Config,
    name: Option<&str>,
    regressions: Option<&Path>,
) -> Result<Exit> {
    let Some(name) = name else {
        for about in oracle::all().iter().map(|oracle| oracle.about()) {
            let rule = about.rule();
            console::print(&format!(
                "{BOLD}{}{BOLD:#}\n  {}.",
                about.name,
                rule.split(". ").next().unwrap_or_default().trim_end_matches('.')
            ));
        }
        return Ok(Exit::NothingNew);
    };
    if name == "features" {
        Feature::all().into_iter().sorted_by_key(ToString::to_string).for_each(describe_feature);
        return Ok(Exit::NothingNew);
    }
    if name == "waivers" {
        for one in Waiver::iter() {
            console::print(&format!(
                "{BOLD}{one}{BOLD:#}: {}\n  for {}; see {}",
                one.reason(),
                one.scope(),
                one.source()
            ));
        }
        return Ok(Exit::NothingNew);
    }
    let store = config.store(regressions)?;
    let oracle = match (oracle::named(name), store.get(name)) {
        (Err(_), Ok(regression)) => {
            triage::describe_with_duplicates(&store, regression);
            let scenario = store.replay(regression)?.scenario;
            let lines = story::types(&scenario)
                .into_iter()
                .chain(story::steps(&story::timeline(&scenario, &[])));
            console::print(&format!(
                "\n{}",
                lines.map(|line| format!("  {}\n", inert(&line))).collect::<String>()
            ));
            oracle::named(regression.oracle())?
        }
        (oracle, _) => oracle?,
    };
    let about = oracle.about();
    console::print(&format!("{BOLD}{}{BOLD:#}\n\n{}", about.name, about.explanation().trim_end()));
    Ok(Exit::NothingNew)
}

fn describe_feature(feature: Feature) {
    let own = feature.descriptor();
    let engines = [("Terraform", 1), ("OpenTofu", 1), ("Pulumi", 3)].into_iter().zip(own.since);
    let mut engines =
        engines.filter(|(_, minor)| *minor != NEVER).map(|((name, major), minor)| match minor {
            0 => name.to_owned(),
            _ => format!("{name} from {major}.{minor}"),
        });
    console::print(
        format!("{BOLD}{:24}{BOLD:#}{}", feature.to_string(), engines.join(", ")).trim_end(),
    );
    if !own.about.is_empty() {
        console::print(&format!(" {}", own.about));
    }
}

pub(super) fn engines(
    config: &Config,
    install: &[Spec],
    provider: Option<&ProviderSpec>,
) -> Result<Exit> {
    let recipes: Vec<Recipe> = install.iter().cloned().map(Recipe::of).collect();
    for subject in config.prepare(&SubjectArgs::default(), &recipes)? {
        console::print(
            &subject.binary.map_or("builtin".into(), |binary| binary.display().to_string()),
        );
    }
    if let Some(spec) = provider {
        console::print(&config.installer().provider(spec)?.display().to_string());
    }
    if !install.is_empty() || provider.is_some() {
        return Ok(Exit::NothingNew);
    }
    let row = |name: String, place: String| console::print(&format!("{name:20}{place}"));
    for (family, version, binary) in config.installer().installed() {
        row(format!("{family}@{version}"), binary.display().to_string());
    }
    for name in run::engines_on_path().iter().map(Spec::to_string) {
        let Ok(binary) = locate(Path::new(&name)) else { continue };
        let version = identify(&binary, &Default::default())
            .map_or_else(|_| "does not start".into(), |(_, version)| version.to_string());
        row(name, format!("{} ({version}, on PATH)", binary.display()));
    }
    row("builtin".into(), "the model, in this process".into());
    Ok(Exit::NothingNew)
}
