//! Looks at a real object without the engine's state, which may only repeat the config.

use std::os::unix::fs::PermissionsExt;

use itertools::Itertools;

use super::call_error::attempt;
use super::direct::Direct;
use super::substitutions::Substitutions;
use crate::error::Result;
use crate::scenario::origin::{View, fill};
use crate::scenario::{ID, Mode, Origin, Value};
use crate::strategies::real_provider::is_path;

impl Direct<'_> {
    /// The object that state describes as `held`, with the scenario's names. `None` if there is no
    /// such object or no way to look, and unknown if looking failed.
    pub(super) fn view(
        self,
        origin: &Origin,
        held: &Value,
        substitutions: &mut Substitutions<'_>,
    ) -> Result<Option<Value>> {
        Ok(match origin.view {
            None | Some(View::State) => None,
            Some(View::Files) => self.files(held, substitutions),
            Some(View::DataSource) => self.data(held, substitutions)?,
            Some(View::Import) => {
                let id = origin.import_id.as_deref().and_then(|template| fill(template, held));
                match id.map(|id| attempt(self.import(id))).transpose()?.flatten() {
                    None => Some(Value::Unknown),
                    Some(None) => None,
                    Some(Some(object)) => Some(self.inward(&self.values(&object)?, substitutions)?),
                }
            }
        })
    }

    fn inward(self, values: &Value, substitutions: &mut Substitutions<'_>) -> Result<Value> {
        let block = self.process.block(self.about)?;
        substitutions.note_sensitive(&block, values);
        Ok(substitutions.inward(&block, values))
    }

    /// The mode and a digest of each file in the provider's folder that an attribute names.
    pub(super) fn files(self, held: &Value, substitutions: &Substitutions<'_>) -> Option<Value> {
        let facts = |(name, path): (&String, &Value)| {
            let path =
                path.as_str().filter(|path| is_path(name) && path.starts_with(self.about.owner))?;
            let path = self.process.plugins.folder().join(path);
            let mode = path.metadata().ok()?.permissions().mode() & 0o7777;
            let text =
                substitutions.text_inward(&String::from_utf8_lossy(&std::fs::read(path).ok()?));
            let content = crate::digest(text, 4);
            Some(
                [("mode", format!("{mode:04o}")), ("content", content)]
                    .map(|(fact, text)| (format!("{name}_{fact}"), Value::String(text))),
            )
        };
        let all = held.entries().filter_map(facts).flatten().collect_vec();
        (!all.is_empty()).then(|| Value::map(all))
    }

    /// What the type's data source reads of the object, in the attributes that both have. `None` if
    /// it cannot be pointed at this very object, or fails.
    pub(super) fn data(
        self,
        held: &Value,
        substitutions: &mut Substitutions<'_>,
    ) -> Result<Option<Value>> {
        let (provider, kind, build) = (&self.process.provider, self.about.kind, self.about.build);
        let Some(source) = provider.data_source(kind, build) else { return Ok(None) };
        let (own, markers) = (provider.resource(kind, build)?, provider.markers(kind, build)?);
        // `key_id` in the data source is `id` in the resource.
        let argument = |name: &String| {
            let short = name.rsplit('_').next().unwrap_or(name);
            let value = [name.as_str(), short]
                .map(|name| held.field(name))
                .into_iter()
                .find(|one| !one.is_null());
            Some((name.clone(), value?.clone()))
        };
        let of_mode = |is_wanted: fn(Mode) -> bool| {
            source.fields.iter().filter(move |(_, own)| is_wanted(own.mode)).map(|(name, _)| name)
        };
        let identifies = |name: &str, value: &Value| {
            let is_name =
                markers.names.iter().chain(&markers.parents).any(|own| held.field(own) == value);
            is_name || [ID, "arn"].iter().any(|id| name.ends_with(id) && held.field(id) == value)
        };
        let required: Option<Vec<_>> =
            of_mode(|mode| mode == Mode::Required).map(argument).collect();
        let Some(mut arguments) = required else { return Ok(None) };
        if !arguments.iter().any(|(name, value)| identifies(name, value)) {
            let keys = of_mode(|mode| mode != Mode::Computed).filter_map(argument);
            let keys = keys.filter(|(name, value)| identifies(name, value));
            // SDKv2 gives every data source an optional `id`, which most of them ignore.
            let Some(key) = keys.min_by_key(|(name, _)| (name == ID, name != "name")) else {
                return Ok(None);
            };
            arguments.push(key);
        }
        let Some(read) = attempt(self.read_data(&source.block, &Value::map(arguments)))? else {
            return Ok(None);
        };
        // A data source may ignore the key that it was given, and read another object.
        let [its_arn, own_arn] = [&read, held].map(|values| values.field("arn").as_str());
        if its_arn.zip(own_arn).is_some_and(|(its, own)| !its.is_empty() && its != own) {
            return Ok(None);
        }
        let is_shared = |name: &&String| {
            let kinds = own.fields.get(*name).zip(source.fields.get(*name));
            kinds.is_some_and(|(a, b)| a.kind == b.kind && a.kind.inner_fields().is_none())
        };
        substitutions.note_sensitive(&source.block, &read);
        let shared = source.fields.keys().filter(is_shared);
        let of_shared = |values: &Value| {
            Value::map(shared.clone().map(|name| (name, values.field(name).clone())))
        };
        Ok(Some(of_shared(&self.inward(&of_shared(&read), substitutions)?)))
    }
}
