//! One build of a provider, and what it offers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use itertools::Itertools;
use prost::Message;

use super::declaration::Declared;
use crate::engine::ProviderSpec;
use crate::engine::install::Installer;
use crate::error::{Context, Error, Result, suggest};
use crate::plugin::terraform::Method;
use crate::plugin::terraform::client::Plugin;
use crate::plugin::terraform::messages::{Capabilities, Identities, IdentitySchema, Offer};
use crate::process::check_interrupt;
use crate::{files, locked};

const SCHEMA_LIMIT: Duration = Duration::from_secs(120);

pub(super) struct Release {
    pub spec: ProviderSpec,
    pub binary: PathBuf,
    pub protocol: u8,
    /// The schemas, still encoded: a large provider has thousands of types, and a run needs a few.
    pub offer: Offer,
    pub identities: Identities,
    decoded: Mutex<BTreeMap<String, Arc<Declared>>>,
}

impl Release {
    /// Whether each new process of the provider must be asked for its schemas before any other
    /// call.
    pub(super) fn needs_schema_call(&self) -> bool {
        !Capabilities::decode(self.offer.capabilities.clone()).is_ok_and(|it| it.schema_is_optional)
    }

    /// Installs the provider and reads its schemas, without configuring it.
    pub(super) fn open(
        spec: &ProviderSpec,
        installer: &Installer,
        env: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let (binary, folder) = (installer.provider(spec)?, files::scratch()?);
        let plugin = Plugin::start(&binary, folder.path(), env)?;
        let refuse = |why: String| Error::Unavailable(format!("{spec} gave no schema: {why}"));
        let response = plugin
            .call(Method::Offer, Bytes::new(), SCHEMA_LIMIT, &check_interrupt)
            .map_err(|cause| refuse(super::call_error::CallError::from(cause).to_string()))?;
        let complaints = Method::Offer.complaints(&response);
        if !complaints.is_empty() {
            return Err(refuse(complaints.iter().map(|one| &one.text).join("; ")));
        }
        let offer = Offer::decode(response).map_err(|cause| refuse(cause.to_string()))?;
        let identities =
            plugin.call(Method::Identities, Bytes::new(), SCHEMA_LIMIT, &check_interrupt).ok();
        let identities =
            identities.and_then(|all| Identities::decode(all).ok()).unwrap_or_default();
        let (spec, protocol) = (spec.clone(), plugin.protocol);
        Ok(Self { spec, binary, protocol, offer, identities, decoded: Mutex::default() })
    }

    pub(super) fn resource(&self, kind: &str) -> Result<Arc<Declared>> {
        if let Some(known) = locked(&self.decoded).get(kind) {
            return Ok(Arc::clone(known));
        }
        let schema = self.offer.resources.get(kind).ok_or_else(|| {
            let cure = suggest(kind, self.offer.resources.keys().map(String::as_str));
            Error::Input(format!("{} has no resource type `{kind}`; {cure}", self.spec))
        })?;
        let declared = Declared::read(schema, self.protocol)
            .while_trying_to(&format!("read the schema of {kind}"))?;
        Ok(Arc::clone(locked(&self.decoded).entry(kind.to_owned()).or_insert(declared.into())))
    }

    /// The attributes that an import by identity must give. Empty if the type has no identity.
    pub(super) fn identity(&self, kind: &str) -> Vec<String> {
        let schema = self.identities.resources.get(kind);
        let schema = schema.and_then(|schema| IdentitySchema::decode(&schema[..]).ok());
        let attributes = schema.into_iter().flat_map(|schema| schema.attributes);
        attributes.filter(|one| one.is_required).map(|one| one.name).collect()
    }

    /// The spec with a binary's path resolved, so that a cleanup in another folder can find it.
    pub(super) fn portable_spec(&self) -> ProviderSpec {
        match &self.spec {
            ProviderSpec::Binary(_) => ProviderSpec::Binary(self.binary.clone()),
            release => release.clone(),
        }
    }

    pub(super) fn provider(&self) -> Result<Declared> {
        Declared::read(&self.offer.provider, self.protocol)
            .while_trying_to("read the provider's schema")
    }
}
