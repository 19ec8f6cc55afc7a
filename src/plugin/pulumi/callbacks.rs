//! What the engine calls in a program: resource hooks and transforms.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use prost::Message;
use tonic::Status;

use super::{messages as wire, parse_urn};
use crate::cloud::{Operation, Request, RequestKind, SharedCloud};
use crate::plugin::grpc::{self, Client};

/// Each hook's name, whether it runs before its write, and the write.
const HOOKS: [(&str, bool, Operation); 6] = [
    ("before-create", true, Operation::Create),
    ("after-create", false, Operation::Create),
    ("before-update", true, Operation::Update),
    ("after-update", false, Operation::Update),
    ("before-delete", true, Operation::Delete),
    ("after-delete", false, Operation::Delete),
];

pub(super) fn all_hooks() -> wire::Hooks {
    let [before_create, after_create, before_update, after_update, before_delete, after_delete] =
        HOOKS.map(|(name, ..)| vec![name.to_owned()]);
    wire::Hooks {
        before_create,
        after_create,
        before_update,
        after_update,
        before_delete,
        after_delete,
    }
}

/// `target` is the address that answers the callbacks.
pub(super) async fn register_hooks(monitor: &mut Client, target: &str) -> Result<(), Status> {
    for (name, ..) in HOOKS {
        let callback = wire::Callback { target: target.to_owned(), token: name.to_owned() };
        let request = wire::RegisterHook { name: name.to_owned(), callback };
        monitor.call::<()>("/pulumirpc.ResourceMonitor/RegisterResourceHook", &request).await?;
    }
    Ok(())
}

/// Takes options out of a registration, and gives it a transform that puts them back. The callback's
/// token holds all that it needs.
pub(super) fn by_transform(mut request: wire::Register, target: &str) -> wire::Register {
    use std::mem::take;
    let deletes_first = take(&mut request.delete_before_replace);
    let options = wire::TransformOptions {
        protect: take(&mut request.protect),
        ignore_changes: take(&mut request.ignore_changes),
        replace_on_changes: take(&mut request.replace_on_changes),
        retain_on_delete: take(&mut request.retain_on_delete),
        deleted_with: take(&mut request.deleted_with),
        delete_before_replace: (take(&mut request.overrules_order) || deletes_first)
            .then_some(deletes_first),
        import: take(&mut request.import),
    };
    let wire::Register { token, name, parent, .. } = request.clone();
    let wanted = wire::Transform {
        token,
        name,
        parent,
        inputs: Vec::new(),
        options: options.encode_to_vec(),
    };
    let token = BASE64.encode(wanted.encode_to_vec());
    wire::Register {
        transforms: vec![wire::Callback { target: target.to_owned(), token }],
        ..request
    }
}

/// `cloud_of` finds the member that has a type.
pub(super) fn invoke(
    call: wire::Invoke,
    cloud_of: impl Fn(&str) -> Option<SharedCloud>,
) -> Result<wire::Invoked, Status> {
    let Some((_, is_before, write)) = HOOKS.into_iter().find(|(name, ..)| *name == call.token)
    else {
        let wanted = BASE64.decode(&call.token).map_err(|_| Status::not_found(&call.token))?;
        let response = transform(grpc::decode(wanted.into())?, grpc::decode(call.request.into())?)?;
        return Ok(wire::Invoked { response: response.encode_to_vec() });
    };
    let hook: wire::Hook = grpc::decode(call.request.into())?;
    let owner = parse_urn(&hook.urn).and_then(|(kind, name)| Some((cloud_of(kind)?, name)));
    let (cloud, name) = owner.ok_or_else(|| Status::not_found(&hook.urn))?;
    cloud.lock().note_request(Request::new(RequestKind::Hook { is_before, write }, name));
    Ok(wire::Invoked::default())
}

fn transform(wanted: wire::Transform, given: wire::Transform) -> Result<wire::Transformed, Status> {
    let wire::Transform { token, name, parent, inputs, mut options } = given;
    // Children inherit a transform.
    if (&token, &name) == (&wanted.token, &wanted.name) {
        if parent != wanted.parent {
            return Err(Status::invalid_argument(format!(
                "a transform is told the wrong parent: \"{parent}\" for {token} {name}"
            )));
        }
        // In protobuf, the later of two values for a field counts.
        options.extend(wanted.options);
    }
    Ok(wire::Transformed { inputs, options })
}
