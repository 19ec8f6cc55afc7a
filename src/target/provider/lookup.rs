//! Looks for the object of a write that was never confirmed.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use itertools::Itertools;
use regex::Regex;

use super::call_error::{CallError, CallResult, answered};
use super::direct::Direct;
use super::journal::{Certainty, Entry, Object};
use super::provider_process::{About, ProviderProcess};
use crate::error::{Error, Result};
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
        let name = process.own_name(entry, &planned);
        let likely = entry.likely_id.clone().or_else(|| process.likely_id(&entry.kind, &planned));
        let known = planned.field(ID).as_str().filter(|_| name.is_some());
        let ids = known.into_iter().chain(likely.as_deref()).collect_vec();
        let mut is_absent = !ids.is_empty();
        for id in ids.into_iter().chain(name).unique() {
            match answered(self.read(&self.as_planned(&planned, id)?))? {
                Some(Some(found)) => return Ok(Found::Object(found)),
                Some(None) => {}
                None => is_absent &= Some(id) == name && likely.as_deref() != name,
            }
        }
        // A create of several calls may stop halfway, and leave what no read finds.
        if let Some(name) = name.filter(|name| likely.as_deref().is_none_or(|id| id == *name)) {
            let object = self.as_planned(&planned, name)?;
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
        // It cannot know of one that the server made before it failed, so a list is still asked.
        let is_refused = entry.certainty == Certainty::Refused;
        let is_ours = |object: &Object| {
            self.values(object).is_ok_and(|all| all.to_string().contains(&entry.owner))
        };
        if is_ours(&entry.object)
            && !(is_refused && name.is_some())
            && let Some(all) = answered(self.list())?.flatten()
        {
            return Ok(all.into_iter().find(is_ours).map_or(Found::Nothing, Found::Object));
        } else if is_refused {
            return Ok(Found::Nothing);
        }
        let values = self.values(&self.as_planned(&planned, name.unwrap_or_default())?)?;
        let observed = process.provider.observe(&entry.kind, &values, process.plugins.folder())?;
        Ok(if observed == Some(Ok(None)) { Found::Nothing } else { Found::CannotTell })
    }

    /// The state that the object would have under this id, as far as the plan knew it.
    fn as_planned(self, planned: &Value, id: &str) -> Result<Object> {
        let mut values =
            planned.replace(&mut |part| (*part == Value::Unknown).then_some(Value::Null));
        values.insert(ID, id.into());
        Ok(Object { state: self.process.encode(self.about, &values)?.msgpack, ..Object::default() })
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
        let ids_for = |key: &String, value: Value| {
            let config = Value::map([(key, value)]);
            let read = reader.briefly(|direct| direct.read_data(&source.block, &config))?;
            let ids = match source.fields.contains_key("ids") {
                true => read.field("ids").items(),
                false => std::slice::from_ref(read.field(ID)),
            };
            Ok(ids.iter().filter_map(Value::as_str).map(str::to_owned).collect_vec())
        };
        for (key, value) in keys {
            let ids: Vec<String> = match ids_for(key, value.clone()) {
                // A search by tags may leave out an object that is not ready yet.
                Err(error) if says_not_found(&error) && value.as_str().is_some() => Vec::new(),
                outcome => match answered(outcome)? {
                    Some(ids) => ids,
                    None => continue,
                },
            };
            if ids.is_empty() {
                return Ok(Found::Nothing);
            }
            for id in &ids {
                match answered(self.import(id.clone()))? {
                    Some(Some(found)) if is_ours(&self.values(&found)?) => {
                        return Ok(Found::Object(found));
                    }
                    Some(_) => continue,
                    None => {}
                }
                // A half-made object may be unreadable. It is ours if the data source really
                // filters, and so lists nothing for a name that nobody has.
                let nobody = format!("{}none", entry.owner);
                let other = value.replace(&mut |part| {
                    Some(part.as_str()?.replace(&entry.owner, &nobody).as_str().into())
                });
                let is_filtered = source.fields.contains_key("ids")
                    && ids_for(key, other).is_ok_and(|others| others.is_empty());
                if is_filtered {
                    return Ok(Found::Object(self.as_planned(planned, id)?));
                }
            }
        }
        Ok(Found::CannotTell)
    }
}

fn says_not_found(error: &CallError) -> bool {
    static NOT_FOUND: LazyLock<Regex> = LazyLock::new(|| {
        crate::regex(
            r"(?i)not ?found|no ?such|(not|n't) (exist|find)|no matching|\bno( \w+){1,4} found|empty result",
        )
    });
    // "No such host" says nothing about the object.
    static UNREACHED: LazyLock<Regex> = LazyLock::new(|| {
        crate::regex(r"(?i)\bhost\b|dial |connection|credential|time(d )?out|denied")
    });
    let text = error.to_string();
    matches!(error, CallError::Refused(_))
        && NOT_FOUND.is_match(&text)
        && !UNREACHED.is_match(&text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::Complaint;

    #[test]
    fn an_outage_is_no_proof_that_an_object_is_gone() {
        let says = |text: &str| {
            says_not_found(&CallError::Refused(vec![Complaint {
                text: text.into(),
                ..Complaint::default()
            }]))
        };
        assert!(says("no Identity Group found") && says("NoSuchEntity: it cannot be found"));
        assert!(!says("dial tcp: lookup api.example.test: no such host"));
        assert!(!says("no valid credential sources found"));
    }
}
