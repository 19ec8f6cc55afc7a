//! Our addresses in Terraform's spelling, and back.

use itertools::Itertools;

use super::Writer;
use super::syntax::{Expr, is_bare, quote, word};
use crate::engine::Layer;
use crate::scenario::{Path, Resource, Role, Segment, Spelling, Type, address};
use std::fmt::Write as _;

pub(super) fn instance_key(key: &str) -> Expr {
    if address::is_index(key) { word(key) } else { Expr::Text(key.to_owned()) }
}

/// The same key, as a fraction or with its first character escaped.
fn rare_instance_key(key: &str) -> Expr {
    let mut rest = key.chars();
    match rest.next() {
        _ if address::is_index(key) => word(format!(" {key}.0 ")),
        Some(first) => {
            word(format!(" \"\\U{:08x}{} ", u32::from(first), &quote(rest.as_str())[1..]))
        }
        None => instance_key(key),
    }
}

impl Writer<'_> {
    pub(crate) fn address(&self, address: &str) -> String {
        self.address_within(address, 0)
    }

    /// The Terraform address relative to the enclosing module at `depth`, where 0 is the root.
    pub(super) fn address_within(&self, address: &str, depth: usize) -> String {
        let mut spell_key =
            if self.scenario.rare_addresses { rare_instance_key } else { instance_key };
        self.address_with(address, depth, &mut spell_key)
    }

    pub(super) fn address_with(
        &self,
        address: &str,
        depth: usize,
        spell_key: &mut dyn FnMut(&str) -> Expr,
    ) -> String {
        let mut name = String::new();
        let hops = address::hops(address).into_iter().map(|(hop, key)| {
            let local = self.local_name(&name, hop);
            name = address::inside(&name, hop);
            let block = match self.scenario.block_named(&name).map(|block| (block.role, block)) {
                Some((Role::Managed, block)) => format!("{}.{hop}", self.type_of(block)),
                Some((Role::Data, block)) => format!("data.{}.{hop}", self.type_of(block)),
                _ => format!("module.{local}"),
            };
            block + &key.map(|key| format!("[{}]", spell_key(key))).unwrap_or_default()
        });
        hops.collect_vec()[depth..].join(".")
    }

    /// The Terraform address of a block, relative to the module that declares it.
    pub(super) fn sibling(&self, name: &str) -> Expr {
        let is_managed = || self.scenario.block_named(name).is_some_and(Resource::is_managed);
        let prefix = if self.scenario.rare_addresses && is_managed() { "resource." } else { "" };
        word(prefix.to_owned() + &self.address_within(name, address::ancestors(name).count()))
    }
}

/// An address that the engine printed.
#[derive(Debug, PartialEq)]
pub(crate) struct Parsed<'a> {
    pub type_name: &'a str,
    pub is_data: bool,
    /// The address in our syntax, but still with the member's tag on its outermost module.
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

/// A path of `ignore_changes`.
pub(super) fn traversal(block: &Type, path: &Path, layer: Layer, spelling: Spelling) -> Expr {
    let (mut text, mut kind, mut is_single) = (String::new(), Some(block), false);
    for segment in path.segments() {
        // SDKv2 has a list of at most one block in place of a single one.
        text.extend((is_single && layer == Layer::Sdkv2).then_some("[0]"));
        let is_dotted = match spelling {
            _ if matches!(kind, Some(Type::Block(_))) => true,
            // `a.0.1` would be read as the number 0.1, so no dot follows a digit.
            Spelling::Dots => !text.ends_with(|last: char| last.is_ascii_digit()),
            Spelling::Brackets => text.is_empty(),
            _ => kind.is_some_and(|kind| kind.element().is_none()),
        };
        let _ = match segment {
            Segment::Key(key) if is_dotted && is_bare(key) => write!(text, ".{key}"),
            Segment::Key(key) => write!(text, "[{}]", quote(key)),
            Segment::Index(index) if is_dotted => write!(text, ".{index}"),
            Segment::Index(index) => write!(text, "[{index}]"),
            Segment::Any => write!(text, "[*]"),
        };
        is_single = kind
            .and_then(|kind| kind.attribute(segment))
            .is_some_and(|found| matches!(found.kind, Type::Block(_)));
        kind = kind.and_then(|kind| kind.child(segment));
    }
    let text = text.trim_start_matches('.');
    if spelling == Spelling::Quoted && !text.contains('"') {
        Expr::Text(text.to_owned())
    } else {
        word(text)
    }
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
