//! Our addresses in Terraform's spelling, and back.

use itertools::Itertools;

use super::Writer;
use super::syntax::quote;
use crate::scenario::{Role, address};

pub(super) fn index(key: &str) -> String {
    if address::is_index(key) { format!("[{key}]") } else { format!("[{}]", quote(key)) }
}

impl Writer<'_> {
    pub(crate) fn address(&self, address: &str) -> String {
        self.address_within(address, 0)
    }

    /// As the module `depth` levels down on its way spells it.
    pub(super) fn address_within(&self, address: &str, depth: usize) -> String {
        let mut name = String::new();
        let hops = address::hops(address).into_iter().map(|(hop, key)| {
            let local = self.local_name(&name, hop);
            name = address::inside(&name, hop);
            let block =
                match self.scenario.block_named(&name).map(|block| (block.role, &block.kind)) {
                    Some((Role::Managed, kind)) => format!("{}.{hop}", self.type_name(kind)),
                    Some((Role::Data, kind)) => format!("data.{}.{hop}", self.type_name(kind)),
                    _ => format!("module.{local}"),
                };
            block + &key.map(index).unwrap_or_default()
        });
        hops.collect_vec()[depth..].join(".")
    }

    /// As its own module spells it.
    pub(super) fn sibling(&self, name: &str) -> String {
        self.address_within(name, address::ancestors(name).count())
    }
}

/// An address that the engine printed.
#[derive(Debug, PartialEq)]
pub(crate) struct Parsed<'a> {
    pub type_name: &'a str,
    pub is_data: bool,
    /// Ours, but still with the member's tag on its outermost module.
    tagged: String,
}

impl Parsed<'_> {
    pub(crate) fn ours(&self, tag: &str) -> String {
        self.tagged.strip_prefix(tag).unwrap_or(&self.tagged).to_owned()
    }
}

pub(crate) fn parse(text: &str) -> Option<Parsed<'_>> {
    let (all, mut kept) = (address::hops(text), Vec::new());
    let mut rest = all.as_slice();
    while let [("module", None), module, inner @ ..] = rest {
        kept.push(*module);
        rest = inner;
    }
    let (is_data, [.., (type_name, None), resource]) = (rest.len() == 3, rest) else { return None };
    let unquoted = kept
        .iter()
        .chain([resource])
        .map(|(name, key)| (*name, key.map(|key| key.trim_matches('"'))));
    Some(Parsed { type_name, is_data, tagged: address::spell(unquoted) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_loses_its_types_its_quotes_and_its_tag() {
        let parsed = parse(r#"module.sim_s1_m["a.b"].module.n.data.sim_s1_thing.d[0]"#).unwrap();
        assert_eq!((parsed.type_name, parsed.is_data), ("sim_s1_thing", true));
        assert_eq!(parsed.ours("sim_s1_"), "m[a.b].n.d[0]");
        assert_eq!(parse("module.m"), None);
    }
}
