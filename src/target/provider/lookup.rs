//! Looks for the object of a write that was never confirmed.

use std::time::{Duration, Instant};

use itertools::Itertools;

use super::call_error::{CallError, CallResult, answered};
use super::direct::Direct;
use super::journal::{Certainty, Entry, Object};
use super::provider_process::{About, ProviderProcess};
use crate::error::Error;
use crate::locked;
use crate::scenario::origin::{fill, names_in};
use crate::scenario::{ID, Mode, Value};

/// A shorter value may occur in an id by chance.
const MIN_PART: usize = 8;

const BRIEF: Duration = Duration::from_secs(8);

pub(super) enum Found {
    Object(Object),
    Nothing,
    CannotTell,
}

impl ProviderProcess {
    /// The name in `values`, if it has the prefix of the entry's scenario.
    pub(super) fn own_name<'v>(&self, entry: &Entry, values: &'v Value) -> Option<&'v str> {
        let names = self.provider.markers(&entry.kind, entry.build).ok()?.names;
        names
            .iter()
            .filter_map(|name| values.field(name).as_str())
            .find(|text| text.contains(&entry.owner))
    }

    /// Notes how a created object's id is made of its name and its parents, as in
    /// `https://queues.example/${name}`, so that others of its type can be found without an answer.
    pub(super) fn note_id(&self, kind: &str, values: &Value) {
        let markers = self.provider.markers(kind, Default::default()).unwrap_or_default();
        let parts = markers.names.iter().chain(&markers.parents).filter_map(|name| {
            Some((name, values.field(name).as_str().filter(|text| text.len() >= MIN_PART)?))
        });
        let id = values.field(ID).as_str().unwrap_or_default().to_owned();
        let template = parts
            .sorted_by_key(|(_, text)| std::cmp::Reverse(text.len()))
            .fold(id, |id, (name, text)| id.replace(text, &format!("${{{name}}}")));
        if names_in(&template).next().is_some() {
            locked(&self.id_templates).insert(kind.to_owned(), template);
        }
    }

    pub(super) fn likely_id(&self, kind: &str, planned: &Value) -> Option<String> {
        fill(locked(&self.id_templates).get(kind)?, planned)
    }
}

impl Direct<'_> {
    /// Only a name with our prefix or an id made of our objects is used, since a create may have
    /// failed because someone else's object was already there.
    pub(super) fn look_up(self, entry: &Entry) -> CallResult<Found> {
        let process = self.process;
        let planned = self.values(&entry.object)?;
        let mut values =
            planned.replace(&mut |part| (*part == Value::Unknown).then_some(Value::Null));
        let name = process.own_name(entry, &planned);
        let likely = entry.likely_id.clone().or_else(|| process.likely_id(&entry.kind, &planned));
        let known = planned.field(ID).as_str().filter(|_| name.is_some());
        let ids = known.into_iter().chain(likely.as_deref()).collect_vec();
        let mut is_absent = !ids.is_empty();
        for id in ids.into_iter().chain(name).unique() {
            values.insert(ID, id.into());
            let state = process.encode(self.about, &values)?.msgpack;
            match answered(self.read(&Object { state, ..Object::default() }))? {
                Some(Some(found)) => return Ok(Found::Object(found)),
                Some(None) => {}
                None => is_absent &= Some(id) == name && likely.as_deref() != name,
            }
        }
        // A create of several calls may stop halfway, and leave what no read finds.
        if let Some(name) = name.filter(|name| likely.as_deref().is_none_or(|id| id == *name)) {
            values.insert(ID, name.into());
            let state = process.encode(self.about, &values)?.msgpack;
            let object = Object { state, ..Object::default() };
            is_absent |= self.briefly(|direct| direct.delete(&object)).is_ok() && likely.is_some();
        }
        if is_absent {
            return Ok(Found::Nothing);
        }
        for name in [entry.kind.clone(), format!("{}s", entry.kind)] {
            match self.look_up_by_data_source(&name, entry, &planned)? {
                Found::CannotTell => {}
                found => return Ok(found),
            }
        }
        // A provider that returns an error must also return any object that it knows to have made.
        if entry.certainty == Certainty::Refused {
            return Ok(Found::Nothing);
        }
        let is_ours = |object: &Object| {
            self.values(object).is_ok_and(|all| all.to_string().contains(&entry.owner))
        };
        if let Some(all) = answered(self.list())?.flatten().filter(|_| is_ours(&entry.object)) {
            return Ok(all.into_iter().find(is_ours).map_or(Found::Nothing, Found::Object));
        }
        let observed = process.provider.observe(&entry.kind, &values, process.plugins.folder())?;
        Ok(if observed == Some(Ok(None)) { Found::Nothing } else { Found::CannotTell })
    }

    /// A provider may wait for minutes for an object that does not exist. Here that counts as a
    /// refusal.
    fn briefly<T>(self, call: impl FnOnce(Direct<'_>) -> CallResult<T>) -> CallResult<T> {
        let started = Instant::now();
        let may_go_on = || if started.elapsed() < BRIEF { Ok(()) } else { Err(Error::OutOfTime) };
        match call(Direct { may_go_on: Some(&may_go_on), ..self }) {
            Err(CallError::Fatal(Error::OutOfTime)) => Err(CallError::Refused(Vec::new())),
            outcome => outcome,
        }
    }

    /// Asks a data source for the `id` or the `ids` of what has our name or our tags.
    fn look_up_by_data_source(
        self,
        name: &str,
        entry: &Entry,
        planned: &Value,
    ) -> CallResult<Found> {
        let is_ours = |value: &Value| value.to_string().contains(&entry.owner);
        let Some(source) = self.process.provider.data_source(name, entry.build) else {
            return Ok(Found::CannotTell);
        };
        let reader = Direct { about: About { kind: name, ..self.about }, ..self };
        let arguments = source.fields.iter().filter(|(_, own)| own.mode != Mode::Computed);
        let keys = arguments.filter_map(|(name, own)| {
            // `group_name` in the data source is `name` in the resource.
            let values = [name.as_str(), name.rsplit('_').next()?].map(|name| planned.field(name));
            let fits = |value: &&Value| {
                value.is_known() && is_ours(value) && own.kind.check_literal(value).is_ok()
            };
            Some((name, values.into_iter().find(fits)?))
        });
        for (key, value) in keys {
            let config = Value::map([(key, value.clone())]);
            let read = reader.briefly(|direct| direct.read_data(&source.block, &config));
            let Some(read) = answered(read)? else { continue };
            let is_plural = source.fields.contains_key("ids");
            let ids = if is_plural {
                read.field("ids").items()
            } else {
                std::slice::from_ref(read.field(ID))
            };
            if ids.is_empty() {
                return Ok(Found::Nothing);
            }
            for id in ids.iter().filter_map(Value::as_str) {
                let imported = answered(self.import(id.to_owned()))?.flatten();
                if let Some(found) =
                    imported.filter(|it| self.values(it).is_ok_and(|all| is_ours(&all)))
                {
                    return Ok(Found::Object(found));
                }
            }
        }
        Ok(Found::CannotTell)
    }
}
