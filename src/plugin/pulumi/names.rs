//! What Pulumi calls a scenario's types and resources.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{COMPONENT, PROVIDER_TYPES, SECOND_PACKAGE, STACK_TYPE, parse_urn, stack_name, urn};
use crate::plugin::{PROVIDER, type_name};
use crate::scenario::{Layout, Role, Scenario, address};

/// The URNs that state has for each address, with that of the current entry first.
pub(crate) type HeldUrns = BTreeMap<String, Vec<String>>;

/// One member's names in one step. A resource's name is its whole address.
#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    pub scenario: &'a Scenario,
    pub index: usize,
    pub layout: &'a Layout,
    pub prefix: &'a str,
    pub held: &'a HeldUrns,
}

/// The address that a URN stands for. A provider's type has no room for the member's prefix, so its
/// name has that.
pub(crate) fn address_in<'u>(urn: &'u str, prefix: &str) -> Option<&'u str> {
    let (_, name) = parse_urn(urn)?;
    if is_provider(urn) { name.strip_prefix(&type_name(prefix, "")) } else { Some(name) }
}

pub(crate) fn is_provider(urn: &str) -> bool {
    urn.rsplit(['$']).next().is_some_and(|own| own.contains(PROVIDER_TYPES))
}

impl Names<'_> {
    fn role(self, address: &str) -> Role {
        self.scenario.block_named(address).map_or(Role::Module, |own| own.role)
    }

    pub(crate) fn package(self, address: &str) -> &'static str {
        let is_second = self.scenario.block_named(address).is_some_and(|own| own.other_package);
        if is_second { SECOND_PACKAGE } else { PROVIDER }
    }

    pub(crate) fn token(self, address: &str) -> String {
        let kind = match self.role(address) {
            Role::Provider => return format!("{PROVIDER_TYPES}{}", self.package(address)),
            Role::Module => COMPONENT,
            _ => self.scenario.kind_of(address).unwrap_or_default(),
        };
        format!("{}:index:{}", self.package(address), type_name(self.prefix, kind))
    }

    pub(crate) fn name(self, address: &str) -> String {
        match self.role(address) {
            Role::Provider => type_name(self.prefix, address),
            _ => address.to_owned(),
        }
    }

    fn parent<'s>(&'s self, address: &'s str) -> &'s str {
        self.layout.instance(address).map_or(address::parent(address), |own| own.parent_or_module())
    }

    /// The URN that the step's program gives an address. That of the stack for the empty one.
    pub(crate) fn urn(self, address: &str) -> String {
        if address.is_empty() {
            return urn(STACK_TYPE, &stack_name());
        }
        let way = std::iter::successors(Some(address), |inner| Some(self.parent(inner)));
        let way = way.take_while(|one| !one.is_empty()).collect_vec();
        urn(&way.into_iter().rev().map(|one| self.token(one)).join("$"), &self.name(address))
    }

    /// The URN that state has for an address, or else the program's.
    pub(crate) fn held_urn(self, address: &str) -> String {
        self.held
            .get(address)
            .and_then(|all| all.first().cloned())
            .unwrap_or_else(|| self.urn(address))
    }

    /// The URNs that an instance had before: those that the step's moves name, and the one that
    /// state has from another parent. Its author would look that up in the stack.
    pub(crate) fn aliases(self, address: &str) -> Vec<String> {
        let origins = self.scenario.steps[self.index].origins(address);
        let (own, held) = (self.urn(address), self.held.get(address));
        let is_held_so = held.is_some_and(|all| all.contains(&own));
        let former = Some(self.held_urn(address)).filter(|urn| *urn != own && !is_held_so);
        origins.iter().map(|old| self.held_urn(old)).chain(former).collect()
    }
}
