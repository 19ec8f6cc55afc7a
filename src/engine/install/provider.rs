//! Providers: from conda-forge, or from their registry by way of an engine's own `init`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use semver::Version;

use super::{Installer, Miss, Source, conda};
use crate::engine::{DEFAULT_TOFU, Family, ProviderSpec};
use crate::error::{Context, Error, Result};
use crate::files;
use crate::process::{Process, QUIET};

impl Installer {
    pub(crate) fn provider(&self, spec: &ProviderSpec) -> Result<PathBuf> {
        let (source, version) = match spec {
            ProviderSpec::Release(source, version) => (source, version),
            ProviderSpec::Binary(path) => {
                let found = which::which(path).or_else(|_| which::which(Path::new(".").join(path))).map_err(|_| {
                    Error::Input(format!("there is no executable `{spec}`; check the path, or name a release, such as hashicorp/random@3.9.0"))
                })?;
                return std::path::absolute(&found).at(&found);
            }
        };
        let package = format!("terraform-provider-{}", spec.name());
        let binary =
            self.cache.join("provider-releases").join(format!("{source}@{version}")).join(&package);
        if super::is_installed(&binary) {
            return Ok(binary);
        }
        (self.announce)(&format!("Installing {spec}"));
        let from_conda = |build_folder: &Path| {
            let prefix = conda::create(&package, version, build_folder)?;
            let namespaces = conda::namespaces(&prefix, &package);
            if !namespaces.iter().any(|namespace| source.starts_with(&format!("{namespace}/"))) {
                let whose = namespaces.first().map_or("an unknown namespace", String::as_str);
                return Err(Error::Unavailable(format!("its {package} is that of {whose}")).into());
            }
            Ok(copy_out(&prefix, &package, build_folder)?)
        };
        let from_registry = || {
            let engine = self.engine(Family::Tofu, &DEFAULT_TOFU)?;
            self.cached(binary.clone(), |build_folder| {
                copy_out(&init(&engine, source, version, build_folder)?, &package, build_folder)
            })
        };
        self.try_sources(&spec.to_string(), "give the path of its binary", |from| match from {
            // conda-forge has nothing from a private registry.
            Source::Conda if source.split('/').count() == 2 => {
                Some(self.cached(binary.clone(), from_conda))
            }
            Source::Release => Some(from_registry().map_err(Miss::Failed)),
            _ => None,
        })
    }
}

/// Downloads a provider with the engine's `init`, which verifies its signature and honours the
/// user's mirror settings.
fn init(engine: &Path, source: &str, version: &Version, build_folder: &Path) -> Result<PathBuf> {
    let wanted = serde_json::json!({"source": source, "version": version});
    files::write_json(
        &build_folder.join("main.tf.json"),
        &serde_json::json!({"terraform": {"required_providers": {"wanted": wanted}}}),
    )?;
    let data = build_folder.join("data");
    let process =
        Process::tool(engine).in_folder(build_folder).env(QUIET).env([("TF_DATA_DIR", &data)]);
    let output =
        process.args(["init", "-input=false", "-no-color"]).run(Duration::from_secs(900))?;
    if output.succeeded() {
        Ok(data)
    } else {
        Err(Error::Unavailable(crate::unwrapped(&output.complaint())))
    }
}

fn copy_out(folder: &Path, package: &str, build_folder: &Path) -> Result<PathBuf> {
    let is_it = |file: &walkdir::DirEntry| {
        let name = file.file_name().to_string_lossy();
        let ending = name.strip_prefix(package);
        file.file_type().is_file()
            && ending.is_some_and(|ending| ending.is_empty() || ending.starts_with('_'))
    };
    let found = walkdir::WalkDir::new(folder).follow_links(true).into_iter().flatten().find(is_it);
    let found = found.ok_or_else(|| Error::Unavailable(format!("it holds no {package}")))?;
    let copy = build_folder.join("binary");
    fs::copy(found.path(), &copy).at(found.path()).map(|_| copy)
}
