//! Calls to a real provider that come from samestate itself, with no engine.

use std::sync::Arc;

use prost::Message;

use super::call_error::{CallResult, accepted, decoded};
use super::declaration::Declared;
use super::journal::Object;
use super::provider_process::{About, ProviderProcess};
use crate::error::Result;
use crate::plugin::terraform::messages as wire;
use crate::plugin::terraform::{Encoded, Method, msgpack};
use crate::scenario::{Type, Value};

/// Makes calls about one object. Error diagnostics become `CallError::Refused`.
#[derive(Clone, Copy)]
pub(super) struct Direct<'a> {
    pub process: &'a Arc<ProviderProcess>,
    pub about: About<'a>,
    /// For cleaning up, which goes on after the run has ended, until this fails.
    pub may_go_on: Option<&'a dyn Fn() -> Result<()>>,
}

impl ProviderProcess {
    pub(super) fn direct<'a>(self: &'a Arc<Self>, about: About<'a>) -> Direct<'a> {
        Direct { process: self, about, may_go_on: None }
    }
}

impl Direct<'_> {
    fn ask<T: Message + Default>(self, method: Method, request: &impl Message) -> CallResult<T> {
        self.ask_encoded(method, &request.encode_to_vec())
    }

    fn ask_encoded<T: Message + Default>(self, method: Method, message: &[u8]) -> CallResult<T> {
        let process = self.process;
        let response = match self.may_go_on {
            Some(may_go_on) => process.plugins.send(self.about, method, message, may_go_on),
            None => process.call(self.about, method, message),
        };
        decoded(&accepted(method, response?)?)
    }

    pub(super) fn values(self, object: &Object) -> Result<Value> {
        self.process.values(self.about, &object.state)
    }

    pub(super) fn validate(self, config: &Value) -> CallResult<()> {
        let config = self.process.encode(self.about, config)?;
        let abilities = wire::Abilities { has_write_only: true };
        self.ask(Method::Validate, &wire::Validate { config, abilities })
    }

    pub(super) fn plan(
        self,
        prior: Option<&Object>,
        proposed: &Value,
        config: &Value,
    ) -> CallResult<wire::Planned> {
        let encode = |values| self.process.encode(self.about, values);
        let plan = wire::Plan {
            prior: state_of(prior),
            proposed: encode(proposed)?,
            config: encode(config)?,
        };
        let Object { private, identity, .. } = prior.cloned().unwrap_or_default();
        let end = wire::PlanEnd { private, identity }.encode_to_vec();
        self.ask_encoded(Method::Plan, &[plan.encode_to_vec(), end].concat())
    }

    pub(super) fn apply(
        self,
        prior: Option<&Object>,
        planned: wire::Planned,
        config: &Value,
    ) -> CallResult<Object> {
        let wire::Planned { state, private, identity, .. } = planned;
        let config = self.process.encode(self.about, config)?;
        let apply =
            wire::Apply { prior: state_of(prior), planned: state, config, private, identity };
        let wire::Applied { state, private, identity } = self.ask(Method::Apply, &apply)?;
        Ok(Object { state: state.msgpack, private, identity })
    }

    /// Plans and applies a create. Returns the object, and whether the provider says that it is
    /// built on SDKv2.
    pub(super) fn create(self, config: &Value) -> CallResult<(Object, bool)> {
        let planned = self.plan(None, config, config)?;
        let is_legacy = planned.is_legacy;
        Ok((self.apply(None, planned, config)?, is_legacy))
    }

    pub(super) fn read(self, object: &Object) -> CallResult<Option<Object>> {
        let Object { state, private, identity } = object.clone();
        let request = wire::Read { state: Encoded { msgpack: state }, private, identity };
        let wire::WasRead { state, private, identity } = self.ask(Method::Read, &request)?;
        Ok((!state.is_null()).then_some(Object { state: state.msgpack, private, identity }))
    }

    pub(super) fn import(self, id: String) -> CallResult<Option<Object>> {
        let imported: wire::Imported = self.ask(Method::Import, &wire::Import { id })?;
        let Some(first) = imported.resources.first() else { return Ok(None) };
        let wire::ImportedResource { state, private, identity } = decoded(first)?;
        self.read(&Object { state: state.msgpack, private, identity })
    }

    pub(super) fn delete(self, object: &Object) -> CallResult<()> {
        let Object { private, identity, .. } = object.clone();
        let (prior, planned, config) = (state_of(Some(object)), Encoded::null(), Encoded::null());
        self.ask(Method::Apply, &wire::Apply { prior, planned, config, private, identity })
    }

    /// Every object of the type. `None` if the provider cannot list them.
    pub(super) fn list(self) -> CallResult<Option<Vec<Object>>> {
        let release = self.process.provider.release_of(self.about.kind, self.about.build);
        let schema = release.offer.lists.get(self.about.kind);
        let Some(Ok(Declared { block, .. })) =
            schema.map(|schema| Declared::read(schema, release.protocol))
        else {
            return Ok(None);
        };
        let config =
            Encoded { msgpack: msgpack::encode(&block, &block.conform(&Value::empty_map())) };
        let request = wire::List { config, with_objects: true, limit: i64::MAX };
        let wire::Listed { events } = self.ask(Method::List, &request)?;
        let object = |wire::ListEvent { identity, state, diagnostics }| {
            let has_error = diagnostics
                .iter()
                .any(|one: &wire::Diagnostic| one.severity == wire::SEVERITY_ERROR);
            (!has_error).then_some(Object { state: state.msgpack, private: Vec::new(), identity })
        };
        Ok(events.into_iter().map(object).collect())
    }

    /// Reads the data source that has the type's name, and whose schema is `block`.
    pub(super) fn read_data(self, block: &Type, config: &Value) -> CallResult<Value> {
        let config = Encoded { msgpack: msgpack::encode(block, &block.conform(config)) };
        let wire::NewState { state } = self.ask(Method::ReadData, &wire::ReadData { config })?;
        Ok(msgpack::decode(block, &state.msgpack).unwrap_or_default())
    }
}

fn state_of(object: Option<&Object>) -> Encoded {
    object.map_or_else(Encoded::null, |object| Encoded { msgpack: object.state.clone() })
}
