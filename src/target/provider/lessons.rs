//! Keeps what a timed run has learnt about each type, for the next one on the same build.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::RealProvider;
use super::timing::Durations;
use crate::error::Result;
use crate::scenario::Origin;
use crate::strategies::real_provider::Learnt;
use crate::{files, parsing};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Lesson {
    format: u32,
    pub learnt: Learnt,
    pub origin: Option<Origin>,
    pub durations: Durations,
    pub id_template: Option<String>,
}

impl Lesson {
    pub(super) fn new(
        learnt: Learnt,
        origin: Option<Origin>,
        durations: Durations,
        id_template: Option<String>,
    ) -> Self {
        Self { format: FORMAT, learnt, origin, durations, id_template }
    }
}

/// A folder in the cache for one build of the provider, its settings and the server that they name.
pub(super) struct Lessons(PathBuf);

impl Lessons {
    pub(super) fn of(provider: &RealProvider, examples: &[PathBuf]) -> Self {
        let stamp =
            |path: &PathBuf| path.metadata().ok().map(|own| (own.len(), own.modified().ok()));
        let builds = [provider.current.binary.clone(), std::env::current_exe().unwrap_or_default()];
        let settings = &provider.settings;
        let key = format!(
            "{:?}",
            (
                builds.each_ref().map(stamp),
                &builds[0],
                &provider.world,
                &settings.resources,
                &settings.examples,
                examples
            )
        );
        Self(provider.installer.cache.join("lessons").join(crate::digest(key, 8)))
    }

    fn file(&self, kind: &str) -> PathBuf {
        self.0.join(format!("{}.json", kind.replace('/', "_")))
    }

    /// `None` if there is none, or it cannot be read: the type is then learnt again.
    pub(super) fn recall(&self, kind: &str) -> Option<Lesson> {
        parsing::parse_json(kind, &files::read_text(&self.file(kind)).ok()?, FORMAT).ok()
    }

    pub(super) fn keep(&self, kind: &str, lesson: &Lesson) -> Result<()> {
        files::write_json(&self.file(kind), lesson)
    }
}
