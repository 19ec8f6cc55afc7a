//! Installs binaries on demand into a user cache, atomically and one process at a time.

pub(crate) mod conda;
pub(crate) mod go;
mod provider;
mod release;

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use semver::Version;
use serde::Deserialize;

use super::{Family, Recipe, Spec};
use crate::error::{Context, Error, Result};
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
    /// Stands in for the makers' download sites.
    pub mirror: Option<String>,
    /// Is told of each slow task as it starts.
    pub announce: fn(&str),
    /// What it builds with Go counts the statements that it reaches.
    pub covers: bool,
}

impl Default for Installer {
    fn default() -> Self {
        let default = || dirs::cache_dir().unwrap_or_else(std::env::temp_dir).join("samestate");
        let cache = std::env::var_os("SAMESTATE_CACHE").filter(|path| !path.is_empty());
        let cache = cache.map_or_else(default, PathBuf::from);
        Self {
            cache: std::path::absolute(&cache).unwrap_or(cache),
            sources: vec![Source::Conda, Source::Go, Source::Release],
            mirror: None,
            announce: |_| {},
            covers: false,
        }
    }
}

impl Installer {
    pub(super) fn suited_to(&self, recipe: &Recipe) -> Self {
        Self { covers: recipe.counters.is_some(), ..self.clone() }
    }

    pub(crate) fn engine(&self, family: Family, version: &Version) -> Result<PathBuf> {
        let spec = Spec::Release(family, version.clone());
        let is_covered = self.covers && family == Family::Pulumi;
        let shelf = self.cache.join(if is_covered { "covered" } else { "engines" });
        self.cached(shelf.join(spec.to_string()).join(family.to_string()), |workshop| {
            (self.announce)(&format!("Installing {spec}"));
            self.fetch(family, version, workshop)
        })
    }

    /// The releases of an engine, or else of the bridge, that can be installed and driven.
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
        if binary.is_file() {
            return Ok(binary);
        }
        let folder = binary.parent().unwrap_or(&self.cache);
        fs::create_dir_all(&self.cache).at(&self.cache)?;
        let _lock = self.lock()?;
        if !binary.is_file() {
            // Beside the cache, so that the last move is a rename. The lock makes it ours.
            let workshop = self.cache.join("workshop");
            let _ = fs::remove_dir_all(&workshop);
            fs::create_dir(&workshop).at(&workshop)?;
            let installed = make(&workshop).and_then(|made| {
                Ok(fs::create_dir_all(folder)
                    .and_then(|()| fs::rename(made, &binary))
                    .at(&binary)?)
            });
            let _ = fs::remove_dir_all(&workshop);
            installed?;
        }
        Ok(binary)
    }

    fn lock(&self) -> Result<File> {
        let path = self.cache.join("lock");
        let file = File::create(&path).at(&path)?;
        for attempt in 0_u64.. {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => check_interrupt()?,
                outcome => return outcome.at(&path).map(|()| file),
            }
            if attempt == 20 {
                (self.announce)("Waiting for another samestate to finish installing");
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(file)
    }

    fn fetch(&self, family: Family, version: &Version, workshop: &Path) -> Result<PathBuf> {
        let attempt = |source| match (source, family) {
            (Source::Conda, Family::Terraform | Family::Tofu) => {
                Some(conda::install(family, version, workshop))
            }
            (Source::Go, Family::Pulumi) => Some(go::build_pulumi(version, workshop, self)),
            (Source::Release, _) if !self.covers || family != Family::Pulumi => {
                Some(release::download(family, version, self.mirror.as_deref(), workshop))
            }
            _ => None,
        };
        self.try_sources(&format!("{family} {version}"), "give --engine a path", attempt)
    }

    /// The first that a source delivers. `attempt` gives none for a source that does not apply.
    fn try_sources(
        &self,
        what: &str,
        cure: &str,
        attempt: impl Fn(Source) -> Option<Result<PathBuf, Miss>>,
    ) -> Result<PathBuf> {
        let (mut reasons, mut is_unknown) = (String::new(), false);
        for &source in &self.sources {
            let reason = match attempt(source) {
                None => continue,
                Some(Ok(binary)) => return Ok(binary),
                Some(Err(Miss::Failed(Error::Interrupted))) => return Err(Error::Interrupted),
                Some(Err(Miss::Failed(error))) => error.to_string(),
                Some(Err(Miss::NoSuchVersion)) => {
                    is_unknown = true;
                    "no such version".to_owned()
                }
            };
            reasons += &format!("\n  {source}: {reason}");
        }
        Err(if is_unknown {
            Error::Input(format!("found no {what}; check the version, or {cure}{reasons}"))
        } else {
            Error::Unavailable(format!("cannot install {what}; {cure} instead{reasons}"))
        })
    }
}
