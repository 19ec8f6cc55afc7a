//! The native layer for Pulumi: the model's provider, on Pulumi's own protocol.

use std::collections::BTreeSet;

use bytes::Bytes;
use prost::Message;
use prost_types::Struct;
use tonic::{Code, Status};

use super::{REGION, messages as wire, package, parse_urn, property};
use crate::cloud::{ASKED_FAILURE, Answer, Operation, label_of, looked_up_id};
use crate::error::Result;
use crate::model::{ignore, provider};
use crate::plugin::grpc::{self, Reply, answer};
use crate::plugin::server::Server;
use crate::plugin::{Catalogue, Served, SharedCatalogue};
use crate::scenario::{Attribute, ID, Mode, NULL, Path, Segment, Type, Value};

const ERROR_DELAY: std::time::Duration = std::time::Duration::from_millis(250);

pub(crate) fn serve(offered: SharedCatalogue) -> Result<Server> {
    grpc::serve(move |method, message| Provider(&offered.catalogue()).dispatch(method, message))
}

struct Provider<'a>(&'a Catalogue);

impl Provider<'_> {
    fn dispatch(&self, method: &str, message: Bytes) -> Reply {
        match method {
            "Configure" => answer(message, |()| Ok(wire::Configured { supports_preview: true })),
            "CheckConfig" => answer(message, |request: wire::Check| {
                Ok(wire::Checked { inputs: request.news, failures: Vec::new() })
            }),
            "DiffConfig" => answer(message, |request| Ok(diff_config(&request))),
            "GetSchema" => answer(message, |()| {
                Ok(wire::PackageSchema { json: package::schema(self.0, false) })
            }),
            "Check" => answer(message, |request| self.check(&request)),
            "Diff" => answer(message, |request| self.diff(&request)),
            "Create" => answer(message, |request| self.create(&request)),
            "Read" => answer(message, |request| self.read(&request)),
            "Update" => answer(message, |request| self.update(&request)),
            "Delete" => answer(message, |request| self.delete(&request)),
            "Attach" | "GetPluginInfo" | "Cancel" => Ok(Bytes::new()),
            _ => Err(Status::unimplemented(method)),
        }
    }

    fn served(&self, urn: &str) -> Result<&Served, Status> {
        parse_urn(urn)
            .and_then(|(type_name, _)| self.0.get(type_name))
            .inspect(|served| served.cloud.note_provider_call())
            .ok_or_else(|| Status::not_found(urn))
    }

    /// Defaults are filled in when planning, so the inputs stay as the program wrote them.
    fn check(&self, request: &wire::Check) -> Result<wire::Checked, Status> {
        let fails = is_to_fail(self.served(&request.urn)?, Operation::Check, &request.urn);
        let failures = fails.then(|| wire::CheckFailure { reason: ASKED_FAILURE.to_owned() });
        Ok(wire::Checked { inputs: request.news.clone(), failures: failures.into_iter().collect() })
    }

    /// A refresh does not apply `ignoreChanges` to the inputs first, so `Diff` has to apply it.
    fn diff(&self, request: &wire::Diff) -> Result<wire::Diffed, Status> {
        let served = self.served(&request.urn)?;
        if is_to_fail(served, Operation::Diff, &request.urn) {
            return Err(Status::unknown(format!("{ASKED_FAILURE}: {}", served.name)));
        }
        let prior = decode(served, &request.olds);
        let planned = plan(served, &prior, &request.news, paths(&request.ignore_changes).collect());
        let replaces = provider::replacing(&served.block, &prior, &planned);
        let mut diffed =
            wire::Diffed { has_detailed: true, changes: wire::NO_CHANGES, ..Default::default() };
        for (name, new) in planned.entries().filter(|(name, new)| prior.field(name) != *new) {
            let kind = match (prior.field(name), new) {
                (Value::Null, _) => wire::ADDED,
                (_, Value::Null) => wire::DELETED,
                _ => wire::UPDATED,
            };
            let kind = kind + i32::from(replaces.contains(&name.as_str()));
            diffed.detailed.insert(name.clone(), wire::PropertyDiff { kind });
            diffed.diffs.push(name.clone());
            diffed.changes = wire::SOME_CHANGES;
        }
        if served.abilities.leaves_diff
            && replaces.is_empty()
            && inputs_tell(request, &diffed.diffs)
        {
            return Ok(wire::Diffed { changes: wire::UNKNOWN_CHANGES, ..Default::default() });
        }
        let deletes_first = served.abilities.deletes_first && !replaces.is_empty();
        let replaces = replaces.into_iter().map(str::to_owned).collect();
        Ok(wire::Diffed { replaces, deletes_first, ..diffed })
    }

    fn create(&self, request: &wire::Create) -> Result<wire::Created, Status> {
        let served = self.served(&request.urn)?;
        let planned = plan(served, &NULL, &request.inputs, BTreeSet::new());
        let values =
            if request.preview { planned } else { call(served, Operation::Create, "", &planned)? };
        let id = values.field(ID).as_str().unwrap_or_default().to_owned();
        Ok(wire::Created { id, outputs: encode(&served.block, &values) })
    }

    fn read(&self, request: &wire::Read) -> Result<wire::WasRead, Status> {
        let served = self.served(&request.urn)?;
        if request.id == looked_up_id(label_of(&request.id)) {
            let found = call(
                served,
                Operation::Read,
                "",
                &plan(served, &NULL, &request.inputs, BTreeSet::new()),
            )?;
            let outputs = Some(encode(&served.block, &found));
            let inputs = Some(request.inputs.clone());
            return Ok(wire::WasRead { id: request.id.clone(), outputs, inputs });
        }
        let live = call(served, Operation::Read, &request.id, &NULL)?;
        if live.is_null() {
            return Ok(wire::WasRead::default());
        }
        let inputs = live_inputs(&served.block, &live, &decode(served, &request.inputs));
        let outputs = Some(encode(&served.block, &live));
        let inputs = Some(encode(&served.block, &inputs));
        Ok(wire::WasRead {
            id: live.field(ID).as_str().unwrap_or_default().to_owned(),
            outputs,
            inputs,
        })
    }

    /// The engine has already restored the ignored values, but it does so by position,
    /// which is wrong for a set, and from the old inputs, which lack our defaults and
    /// any drift ignored earlier. Only such paths are restored again here, so that the
    /// engine is still tested on all the others.
    fn update(&self, request: &wire::Update) -> Result<wire::Updated, Status> {
        let served = self.served(&request.urn)?;
        let is_beyond_engine = |path: &Path| {
            let mut along = served.block.attributes_along(path).into_iter();
            let has_default = |attribute: &Attribute| !attribute.default.is_null();
            along.any(|(at, attribute)| {
                (attribute.kind.is_keyed_set() && at != *path)
                    || has_default(attribute)
                    || (at == *path && attribute.kind.holds(&has_default))
            })
        };
        let [prior, old_inputs] = [&request.olds, &request.old_inputs].map(|of| decode(served, of));
        let is_unrecorded = |path: &Path| {
            let restored =
                ignore::apply(&served.block, &old_inputs, &prior, &[path.clone()].into());
            restored.config != prior
        };
        let ignored =
            paths(&request.ignore_changes).filter(|at| is_beyond_engine(at) || is_unrecorded(at));
        let planned = plan(served, &prior, &request.news, ignored.collect());
        let values = if request.preview {
            planned
        } else {
            call(served, Operation::Update, &request.id, &planned)?
        };
        Ok(wire::Updated { outputs: encode(&served.block, &values) })
    }

    fn delete(&self, request: &wire::Delete) -> Result<(), Status> {
        call(self.served(&request.urn)?, Operation::Delete, &request.id, &NULL).map(drop)
    }
}

fn is_to_fail(served: &Served, operation: Operation, urn: &str) -> bool {
    parse_urn(urn).is_some_and(|(_, name)| served.cloud.fails(operation, name))
}

/// A new region replaces a provider, and any other change updates it.
fn diff_config(request: &wire::Diff) -> wire::Diffed {
    let [old, new] =
        [&request.olds, &request.news].map(|own| property::revealed(&property::decode(own)));
    let diffs: Vec<String> = [REGION, "version"]
        .into_iter()
        .filter(|name| old.field(name) != new.field(name))
        .map(str::to_owned)
        .collect();
    wire::Diffed {
        changes: if diffs.is_empty() { wire::NO_CHANGES } else { wire::SOME_CHANGES },
        replaces: diffs.iter().filter(|name| *name == REGION).cloned().collect(),
        diffs,
        ..Default::default()
    }
}

/// Whether the inputs differ in just the attributes that change, so that an engine which compares
/// them should decide rightly. They do not if a default has changed, say.
fn inputs_tell(request: &wire::Diff, changed: &[String]) -> bool {
    let [old, new] = [&request.old_inputs, &request.news].map(property::decode);
    let names: BTreeSet<&String> =
        old.entries().chain(new.entries()).map(|(name, _)| name).collect();
    let has_null = |values: &Value| values.any(&mut |part| part.is_null() || part.is_zero());
    names.into_iter().filter(|name| old.field(name) != new.field(name)).eq(changed)
        && !has_null(&old)
        && !has_null(&new)
}

/// Calls the cloud, and returns the object or null. If the call fails but leaves an object, the
/// error carries it as `ErrorResourceInitFailed`.
fn call(served: &Served, operation: Operation, id: &str, inputs: &Value) -> Result<Value, Status> {
    let Answer { values, error } = served.cloud.call(operation, &served.kind, id, inputs);
    let Some(error) = error else { return Ok(values.unwrap_or_default()) };
    // The first error ends the whole update, so wait for the other members to reach
    // their own faults.
    tokio::task::block_in_place(|| std::thread::sleep(ERROR_DELAY));
    let details = values.map(|values| {
        let id = values.field(ID).as_str().unwrap_or_default().to_owned();
        let unfinished = wire::Unfinished {
            id,
            outputs: encode(&served.block, &values),
            reasons: vec![error.into()],
        };
        prost_types::Any {
            type_url: "type.googleapis.com/pulumirpc.ErrorResourceInitFailed".into(),
            value: unfinished.encode_to_vec(),
        }
    });
    let rich = wire::RichStatus {
        code: Code::Unknown.into(),
        message: error.into(),
        details: details.into_iter().collect(),
    };
    Err(Status::with_details(Code::Unknown, error, rich.encode_to_vec().into()))
}

fn paths(texts: &[String]) -> impl Iterator<Item = Path> {
    texts.iter().filter_map(|text| text.parse().ok())
}

fn plan(served: &Served, prior: &Value, inputs: &Struct, ignored: BTreeSet<Path>) -> Value {
    let config = ignore::apply(&served.block, prior, &decode(served, inputs), &ignored).config;
    provider::plan(&served.block, prior, &config)
}

fn decode(served: &Served, properties: &Struct) -> Value {
    served.block.conform(&property::decode(properties))
}

/// Pulumi leaves out what is null.
fn encode(block: &Type, values: &Value) -> Struct {
    fn without_nulls(value: &Value) -> Option<Value> {
        let present = value.entries().filter(|(_, entry)| !entry.is_null());
        matches!(value, Value::Map(_)).then(|| {
            Value::map(present.map(|(key, entry)| (key, entry.replace(&mut without_nulls))))
        })
    }
    property::encode(&block.conform(values).replace(&mut without_nulls))
}

/// The inputs that would produce the live object. An Optional+Computed attribute that the `old`
/// inputs left unset stays unset.
fn live_inputs(kind: &Type, live: &Value, old: &Value) -> Value {
    match (kind, live) {
        (Type::Block(fields), Value::Map(_)) => {
            let inputs = fields.iter().filter(|(name, attribute)| match attribute.mode {
                Mode::Computed => false,
                Mode::OptionalComputed => !old.field(name).is_null(),
                _ => true,
            });
            Value::map(inputs.map(|(name, attribute)| {
                (name, live_inputs(&attribute.kind, live.field(name), old.field(name)))
            }))
        }
        (Type::List(of) | Type::Set(of), _) if kind.is_block() && !live.children().is_empty() => {
            let each = |(at, block): (Segment, &Value)| {
                live_inputs(of, block, old.child(&at).unwrap_or(&NULL))
            };
            Value::List(live.children().into_iter().map(each).collect())
        }
        _ => live.clone(),
    }
}
