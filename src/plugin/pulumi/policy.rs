//! A policy pack that forbids nothing. It advises on each resource, and its remediation returns
//! the inputs as they came, so a run must go as it would without the pack.

use bytes::Bytes;
use tonic::Status;

use super::{COMPONENT, messages as wire, parse_urn, property};
use crate::cloud::{Request, RequestKind, SharedCloud};
use crate::plugin::grpc::{Reply, answer};

const NAME: &str = "samestate";

/// `cloud_of` finds the member that has a type.
pub(super) fn dispatch(
    method: &str,
    message: Bytes,
    cloud_of: impl Fn(&str) -> Option<SharedCloud>,
) -> Reply {
    let owner = |urn: &str| {
        let (kind, name) = parse_urn(urn).filter(|(kind, _)| !kind.ends_with(COMPONENT))?;
        Some((cloud_of(kind)?, name.to_owned()))
    };
    let advise = |kind, resource: wire::Analyzed| {
        let (cloud, name) = owner(&resource.urn)?;
        let config = property::revealed(&property::decode(&resource.properties));
        cloud.lock().note_request(Request { config, ..Request::new(kind, &name) });
        let [policy, pack, message] = ["advice", NAME, "noted"].map(str::to_owned);
        Some(wire::Advice { policy, pack, message, urn: resource.urn })
    };
    match method {
        "GetAnalyzerInfo" => answer(message, |()| Ok(wire::PolicyPack { name: NAME.to_owned() })),
        "Configure" => Ok(Bytes::new()),
        "Remediate" => answer(message, |wire::Analyzed { properties, urn }| {
            let [policy, pack] = ["unchanged", NAME].map(str::to_owned);
            let unchanged = owner(&urn).map(|_| wire::Remediation { policy, pack, properties });
            Ok(wire::Remediated { all: unchanged.into_iter().collect() })
        }),
        "Analyze" => answer(message, |resource| {
            Ok(wire::Analysis { all: advise(RequestKind::Policy, resource).into_iter().collect() })
        }),
        "AnalyzeStack" => answer(message, |stack: wire::AnalyzedStack| {
            let all = stack.resources.into_iter();
            let all = all.filter_map(|one| advise(RequestKind::StackPolicy, one)).collect();
            Ok(wire::Analysis { all })
        }),
        _ => Err(Status::unimplemented(method)),
    }
}
