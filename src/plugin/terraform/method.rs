//! The methods of Terraform's plugin protocol, and the errors in their responses.

use bytes::Bytes;
use prost::Message;

use super::messages::{
    Diagnosed1, Diagnosed2, Diagnosed3, Diagnosed4, Diagnostic, PathStep, SEVERITY_ERROR,
};
use crate::scenario::{Path, Segment};
use crate::trace::Complaint;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter)]
pub(crate) enum Method {
    Offer,
    Identities,
    ValidateProvider,
    Configure,
    Validate,
    Upgrade,
    UpgradeIdentity,
    Read,
    Plan,
    Apply,
    Import,
    ReadData,
    List,
    Stop,
}

impl Method {
    pub(crate) fn name(self, protocol: u8) -> &'static str {
        match (self, protocol) {
            (Self::Offer, 5) => "GetSchema",
            (Self::Offer, _) => "GetProviderSchema",
            (Self::Identities, _) => "GetResourceIdentitySchemas",
            (Self::ValidateProvider, 5) => "PrepareProviderConfig",
            (Self::ValidateProvider, _) => "ValidateProviderConfig",
            (Self::Configure, 5) => "Configure",
            (Self::Configure, _) => "ConfigureProvider",
            (Self::Validate, 5) => "ValidateResourceTypeConfig",
            (Self::Validate, _) => "ValidateResourceConfig",
            (Self::Upgrade, _) => "UpgradeResourceState",
            (Self::UpgradeIdentity, _) => "UpgradeResourceIdentity",
            (Self::Read, _) => "ReadResource",
            (Self::Plan, _) => "PlanResourceChange",
            (Self::Apply, _) => "ApplyResourceChange",
            (Self::Import, _) => "ImportResourceState",
            (Self::ReadData, _) => "ReadDataSource",
            (Self::List, _) => "ListResource",
            (Self::Stop, 5) => "Stop",
            (Self::Stop, _) => "StopProvider",
        }
    }

    /// The errors in a response.
    pub(crate) fn complaints(self, response: &[u8]) -> Vec<Complaint> {
        let all = match self {
            Self::Configure | Self::Validate => Diagnosed1::decode(response).map(|said| said.all),
            Self::Apply => Diagnosed3::decode(response).map(|said| said.all),
            Self::Offer | Self::Plan => Diagnosed4::decode(response).map(|said| said.all),
            _ => Diagnosed2::decode(response).map(|said| said.all),
        };
        let segment = |step: PathStep| match step.attribute.or(step.key) {
            Some(name) => Segment::Key(name),
            None => Segment::Index(step.index.unwrap_or_default().try_into().unwrap_or_default()),
        };
        let errors = all.into_iter().flatten().filter(|one| one.severity == SEVERITY_ERROR);
        errors
            .map(|error| Complaint {
                at: Path::new(error.at.steps.into_iter().map(segment)),
                text: format!("{}: {}", error.summary, error.detail).trim_end_matches(": ").into(),
            })
            .collect()
    }

    /// A response that is nothing but an error.
    pub(crate) fn refusal(self, summary: &str, detail: &str) -> Bytes {
        let (summary, detail) = (summary.into(), detail.into());
        let error = Diagnostic { severity: SEVERITY_ERROR, summary, detail, ..Default::default() };
        let all = vec![error];
        match self {
            Self::Configure | Self::Validate => Diagnosed1 { all }.encode_to_vec(),
            Self::Apply => Diagnosed3 { all }.encode_to_vec(),
            Self::Offer | Self::Plan => Diagnosed4 { all }.encode_to_vec(),
            _ => Diagnosed2 { all }.encode_to_vec(),
        }
        .into()
    }
}
