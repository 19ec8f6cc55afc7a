//! Errors, sorted by what the user should do about them.

use std::fmt::Display;
use std::path::Path;

/// Why a command could not do its work. A finding is not an error.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Bad usage, config or input.
    #[error("{0}")]
    Input(String),
    /// Something that the run needs is missing or would not start.
    #[error("{0}")]
    Unavailable(String),
    /// The user asked us to stop.
    #[error("interrupted")]
    Interrupted,
    /// The run's deadline has passed.
    #[error("time was up")]
    OutOfTime,
}

/// A result with samestate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Turns a system error into [`Error::Unavailable`], naming the task or the path that failed.
pub(crate) trait Context<T> {
    fn while_trying_to(self, task: &str) -> Result<T>;
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn while_trying_to(self, task: &str) -> Result<T> {
        self.map_err(|cause| Error::Unavailable(format!("cannot {task}: {cause}")))
    }

    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Unavailable(format!("{}: {cause}", path.display())))
    }
}

/// Advice for a name that is not among `known`: the closest match, or else the whole list.
pub(crate) fn suggest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let closest = known
        .iter()
        .map(|name| (strsim::jaro_winkler(wrong, name), name))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match closest {
        Some((_, name)) => format!("did you mean `{name}`?"),
        None if known.is_empty() => "there are none to choose from".to_owned(),
        None => format!("choose one of: {}", known.join(", ")),
    }
}
