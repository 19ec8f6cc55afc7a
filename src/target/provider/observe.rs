//! Runs `observe` and `edit`: the user's shell commands that print and change a real object,
//! independently of the provider.

use std::path::Path;
use std::time::Duration;

use super::RealProvider;
use crate::error::{Error, Result};
use crate::locked;
use crate::process::{Output, Process};
use crate::scenario::Value;

const LIMIT: Duration = Duration::from_secs(120);

/// The object, if it exists; or what the command said when it failed.
pub(super) type Observed = Result<Option<Value>, String>;

impl RealProvider {
    pub(super) fn bad_observe(&self, kind: &str, problem: &str) -> Error {
        let place = self.settings.place(&format!(".resources.{kind}"));
        Error::Input(format!("{place}: `observe` {problem}"))
    }

    /// `None` if the settings have no command for this type. `folder` is the provider's working
    /// folder.
    pub(super) fn observe(
        &self,
        kind: &str,
        values: &Value,
        folder: &Path,
    ) -> Result<Option<Observed>> {
        let hints = self.settings.resources.get(kind);
        let Some(command) = hints.and_then(|hints| hints.observe.as_ref()) else { return Ok(None) };
        let output = self.run_command(command, values, folder)?;
        if !output.succeeded() {
            return Ok(Some(Err(self.secrets.hide(&output.complaint()))));
        }
        let text = output.stdout.trim();
        let object = serde_json::from_str(text).ok().filter(serde_json::Value::is_object);
        let seen = object
            .map_or_else(|| Value::map([("output", text.into())]), |json| Value::from_plain(&json));
        if !text.is_empty() {
            locked(&self.observed_types).insert(kind.to_owned());
        }
        Ok(Some(Ok((!text.is_empty()).then_some(seen))))
    }

    /// Runs the type's `edit` command on the object that has these values.
    pub(super) fn edit(&self, kind: &str, values: &Value, folder: &Path) -> Result<()> {
        let place = self.settings.place(&format!(".resources.{kind}"));
        let command = self.settings.resources.get(kind).and_then(|hints| hints.edit.as_ref());
        let command = command.ok_or_else(|| {
            Error::Input(format!(
                "{place}: the scenario runs `edit`; name the settings that have it with --config"
            ))
        })?;
        let output = self.run_command(command, values, folder)?;
        let said = self.secrets.hide(&output.complaint());
        output
            .succeeded()
            .then_some(())
            .ok_or(Error::Input(format!("{place}: `edit` fails; correct it\n{said}")))
    }

    fn run_command(&self, command: &str, values: &Value, folder: &Path) -> Result<Output> {
        // Values go in as variables, so that none can become part of the command.
        let attributes = values.entries().map(|(name, value)| {
            let text = match value {
                Value::Null => String::new(),
                Value::String(text) => text.replace('\0', ""),
                other => serde_json::Value::from(other.clone()).to_string(),
            };
            (format!("attr_{name}"), text)
        });
        Process::isolated("sh", folder)
            .in_folder(&self.settings.folder())
            .args(["-c", command])
            .env(&self.env)
            .env([("SAMESTATE_SCRATCH", folder)])
            .env(attributes.filter(|(_, text)| text.len() < 1 << 16))
            .run(LIMIT)
    }
}
