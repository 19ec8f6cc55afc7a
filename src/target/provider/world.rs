//! A storable digest of which server or account a provider's settings and variables point to.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::settings::{self, Settings};
use crate::{credentials, digest};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct World {
    /// A digest of the provider's block, and of the names in `env`.
    #[serde(rename = "world")]
    settings: String,
    /// A digest of each variable that is no credential. A journal of format 1 has none.
    #[serde(default)]
    variables: Option<BTreeMap<String, String>>,
    /// Two bytes of a digest of the credentials: enough to notice a change, too few to recover
    /// them.
    #[serde(default)]
    credentials: Option<String>,
}

/// Whether a cleanup reaches the same server and account as the run that wrote a journal.
#[derive(Debug, PartialEq)]
pub(super) enum Likeness {
    Same,
    /// The credentials differ, and may or may not be for the same account.
    Uncertain,
    /// Holds what differs, such as "with another PGPORT".
    Different(String),
}

impl World {
    /// `variables` are those in the provider's environment and those that its config refers to.
    pub(super) fn of(settings: &Settings, variables: &BTreeMap<String, String>) -> Self {
        let (mut places, mut secrets) = (BTreeMap::new(), Vec::new());
        for (name, value) in variables {
            secrets.extend(credentials::is_credential(name, value).then_some(value));
            if !credentials::is_credential_name(name) {
                places.insert(name.clone(), digest(credentials::redact(value), 8));
            }
        }
        Self {
            settings: Self::settings_digest(settings),
            variables: Some(places),
            credentials: Some(digest(format!("{secrets:?}"), 2)),
        }
    }

    fn settings_digest(settings: &Settings) -> String {
        digest(format!("{} {:?}", settings::table(&settings.config), settings.env), 8)
    }

    pub(super) fn has_settings(&self, settings: &Settings) -> bool {
        self.settings == Self::settings_digest(settings)
    }

    /// Compares variables and credentials. The caller has already checked [`Self::has_settings`].
    pub(super) fn compare(&self, now: &Self) -> Likeness {
        let Some((then, variables)) = self.variables.as_ref().zip(now.variables.as_ref()) else {
            return Likeness::Uncertain;
        };
        let names = then.keys().chain(variables.keys()).unique();
        let changed = names.filter(|name| then.get(*name) != variables.get(*name)).join(", ");
        match () {
            () if !changed.is_empty() => Likeness::Different(format!("with another {changed}")),
            () if self.credentials != now.credentials => Likeness::Uncertain,
            () => Likeness::Same,
        }
    }
}
