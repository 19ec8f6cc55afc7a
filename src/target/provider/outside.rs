//! Changes a real object behind the engine's back.

use super::call_error::{CallResult, attempt};
use super::direct::Direct;
use crate::scenario::origin::View;
use crate::scenario::{Drift, Value};

impl Direct<'_> {
    /// `held` is the object in the engine's state, and `config` the values that made it. `drift` has
    /// real names.
    pub(super) fn drift(
        self,
        drift: &Drift,
        view: Option<View>,
        held: &Value,
        config: &Value,
    ) -> CallResult<()> {
        let process = self.process;
        match drift {
            Drift::Delete { .. } => process.destroy_by_values(self.about, held),
            Drift::Edit { .. } => {
                Ok(process.provider.edit(self.about.kind, held, process.plugins.folder())?)
            }
            Drift::Set { attribute, value, .. } => {
                let [proposed, config] = [held, config].map(|values| {
                    let mut edited = values.clone();
                    edited.insert(attribute, value.clone());
                    edited
                });
                // If the provider refuses, the object stays as it is, and nothing is expected.
                Ok(attempt(self.apply_from_copy(held, &proposed, &config, view)).map(drop)?)
            }
            Drift::DeleteDeposed { .. } => Ok(()),
        }
    }

    /// Applies another config to the object, as a colleague would from a copy of its state.
    fn apply_from_copy(
        self,
        held: &Value,
        proposed: &Value,
        config: &Value,
        view: Option<View>,
    ) -> CallResult<()> {
        let Some(key) = self.process.find(self.about, held)? else { return Ok(()) };
        let mut object = self.process.journal()?.entries[&key].object.clone();
        object.state = self.process.encode(self.about, held)?.msgpack;
        let planned = self.plan(Some(&object), proposed, config)?;
        if planned.requires_replace.is_empty() {
            self.apply(Some(&object), planned, config)?;
        } else if view == Some(View::Files) {
            // Only a file is the same object after it has been made again.
            self.process.destroy_by_values(self.about, held)?;
            self.create(config)?;
        }
        Ok(())
    }
}
