//! Installs binaries on demand into a user cache, atomically. Each has a lock of its own.

pub(crate) mod conda;
pub(crate) mod go;
mod provider;
mod release;

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use semver::Version;
use serde::Deserialize;

use super::{Family, Recipe, Spec, identify};
use crate::error::{Context, Error, Result};
use crate::files;
use crate::process::check_interrupt;

/// Where a binary can come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, strum::Display)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Source {
    Conda,
    Go,
    Release,
}

/// Why a source did not deliver.
#[derive(Debug)]
enum Miss {
    /// It answered, and has no such version.
    NoSuchVersion,
    /// The program that the source needs is not on `PATH`.
    NoTool(&'static str),
    Failed(Error),
}

impl From<Error> for Miss {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Installer {
    pub cache: PathBuf,
    pub sources: Vec<Source>,
    /// A base URL to use instead of the vendors' download sites.
    pub mirror: Option<String>,
    /// Called with a message at the start of each slow task.
    pub announce: fn(&str),
    /// Whether Go builds are instrumented for coverage.
    pub covers: bool,
}

impl Default for Installer {
    fn default() -> Self {
        let default = || dirs::cache_dir().unwrap_or_else(std::env::temp_dir).join("samestate");
        let cache = std::env::var_os("SAMESTATE_CACHE").filter(|path| !path.is_empty());
        let cache = cache.map_or_else(default, |path| files::expand_home(path.as_ref()));
        Self {
            cache: std::path::absolute(&cache).unwrap_or(cache),
            sources: vec![Source::Conda, Source::Release, Source::Go],
            mirror: None,
            announce: |_| {},
            covers: false,
        }
    }
}

/// A full disk or a cache's restore can leave an empty file, which is then installed again.
fn is_installed(binary: &Path) -> bool {
    binary.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
}

impl Installer {
    pub(crate) fn suited_to(&self, recipe: &Recipe) -> Self {
        Self { covers: recipe.counters.is_some(), ..self.clone() }
    }

    pub(crate) fn engine(&self, family: Family, version: &Version) -> Result<PathBuf> {
        let spec = Spec::Release(family, version.clone());
        let is_covered = self.covers && family == Family::Pulumi;
        let offered = self.cache.join(if is_covered { "covered" } else { "engines" });
        let binary = offered.join(spec.to_string()).join(family.to_string());
        let is_wanted = |own: &PathBuf| {
            identify(own, &Default::default()).is_ok_and(|it| it == (family, version.clone()))
        };
        // Only Pulumi is slow enough to install for this to be worth a call.
        if family == Family::Pulumi
            && !is_covered
            && !is_installed(&binary)
            && let Some(own) = which::which(family.to_string()).ok().filter(is_wanted)
        {
            return Ok(own);
        }
        self.cached(binary, |build_folder| {
            (self.announce)(&format!("Installing {spec}"));
            self.fetch(family, version, build_folder)
        })
    }

    /// The releases that can be installed and run: of an engine, or of the bridge if
    /// `family` is `None`.
    pub(crate) fn releases(&self, family: Option<Family>) -> Result<Vec<Version>> {
        let (listed, oldest) = match family {
            None => (go::versions(go::BRIDGE), Version::new(3, 60, 0)),
            Some(Family::Pulumi) => (go::versions(go::PULUMI), Version::new(3, 116, 0)),
            Some(family) => (conda::versions(family), Version::new(1, 3, 0)),
        };
        let listed = listed.map_err(|error| {
            Error::Unavailable(format!(
                "cannot list the releases; name them with --versions ({error})"
            ))
        })?;
        let cached = self
            .installed()
            .into_iter()
            .filter(|(own, ..)| Some(*own) == family)
            .map(|(_, version, _)| version);
        let all = listed.iter().filter_map(|text| text.parse::<Version>().ok()).chain(cached);
        Ok(all
            .filter(|version| version.pre.is_empty() && *version >= oldest)
            .sorted()
            .dedup()
            .collect())
    }

    /// The releases in the cache.
    pub(crate) fn installed(&self) -> Vec<(Family, Version, PathBuf)> {
        let folders = fs::read_dir(self.cache.join("engines")).into_iter().flatten().flatten();
        let release = |folder: fs::DirEntry| match folder.file_name().to_str()?.parse().ok()? {
            Spec::Release(family, version) => {
                Some((family, version, folder.path().join(family.to_string())))
            }
            _ => None,
        };
        folders.filter_map(release).filter(|(_, _, binary)| binary.is_file()).sorted().collect()
    }

    /// Returns `binary`, having first had `make` produce it in an empty folder if it is missing.
    pub(crate) fn cached<Why: From<Error>>(
        &self,
        binary: PathBuf,
        make: impl FnOnce(&Path) -> Result<PathBuf, Why>,
    ) -> Result<PathBuf, Why> {
        if is_installed(&binary) {
            return Ok(binary);
        }
        let folder = binary.parent().unwrap_or(&self.cache);
        let name =
            folder.strip_prefix(&self.cache).unwrap_or(folder).iter().map(OsStr::display).join("-");
        let _lock = self.lock(&name)?;
        if !is_installed(&binary) {
            // Build inside the cache, so that the final move is an atomic rename. The lock keeps
            // other processes out of this folder.
            let build_folder = self.cache.join("workshop").join(name);
            let _ = fs::remove_dir_all(&build_folder);
            fs::create_dir_all(&build_folder).at(&build_folder)?;
            files::note_temporary(&build_folder);
            let installed = make(&build_folder).and_then(|made| {
                Ok(fs::create_dir_all(folder)
                    .and_then(|()| fs::rename(made, &binary))
                    .at(&binary)?)
            });
            let _ = fs::remove_dir_all(&build_folder);
            installed?;
        }
        Ok(binary)
    }

    fn lock(&self, name: &str) -> Result<File> {
        let locks = self.cache.join("locks");
        let path = locks.join(name);
        let file = fs::create_dir_all(&locks).and_then(|()| File::create(&path)).at(&path)?;
        for attempt in 0_u64.. {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => check_interrupt()?,
                outcome => return outcome.at(&path).map(|()| file),
            }
            if attempt == 20 {
                (self.announce)("Waiting for another samestate to finish installing the same");
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(file)
    }

    fn fetch(&self, family: Family, version: &Version, build_folder: &Path) -> Result<PathBuf> {
        let attempt = |source| match (source, family) {
            (Source::Conda, Family::Terraform | Family::Tofu) => {
                Some(conda::install(family, version, build_folder))
            }
            (Source::Go, Family::Pulumi) => Some(go::build_pulumi(version, build_folder, self)),
            (Source::Release, _) if !self.covers || family != Family::Pulumi => {
                Some(release::download(family, version, self.mirror.as_deref(), build_folder))
            }
            _ => None,
        };
        self.try_sources(
            &format!("{family} {version}"),
            "give --engine a path, or try --engine builtin",
            attempt,
        )
    }

    /// Returns the binary from the first source that has it. `attempt` returns `None` for a source
    /// that does not apply.
    fn try_sources(
        &self,
        what: &str,
        cure: &str,
        attempt: impl Fn(Source) -> Option<Result<PathBuf, Miss>>,
    ) -> Result<PathBuf> {
        let (mut reasons, mut is_unknown, mut has_failed) = (String::new(), false, false);
        for &source in &self.sources {
            let reason = match attempt(source) {
                None => continue,
                Some(Ok(binary)) => return Ok(binary),
                Some(Err(Miss::Failed(Error::Interrupted))) => return Err(Error::Interrupted),
                Some(Err(Miss::Failed(error))) => {
                    has_failed = true;
                    error.to_string()
                }
                Some(Err(Miss::NoTool(tool))) => format!("no {tool} on PATH"),
                Some(Err(Miss::NoSuchVersion)) => {
                    is_unknown = true;
                    "no such version".to_owned()
                }
            };
            reasons += &format!("\n  {source}: {reason}");
        }
        // Blame the version only if no source failed, since one that failed may have that version.
        Err(if is_unknown && !has_failed {
            Error::Input(format!("found no {what}; check the version, or {cure}{reasons}"))
        } else {
            Error::Unavailable(format!("cannot install {what}; {cure}{reasons}"))
        })
    }
}
