//! Infers which other resource an attribute refers to, from the examples or else from its name.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::RealProvider;
use super::examples::Examples;
use super::real_provider::Build;
use crate::error::Result;
use crate::scenario::{ID, Mode, Type};
use crate::strategies::real_provider::{Remarks, ValuePool, has_format, is_identity};

/// The longest chain of prerequisites.
const MAX_DEPTH: usize = 4;
/// Endings of an attribute's name that say which attribute of the other resource it wants.
const HANDLES: [&str; 8] = ["id", "arn", "name", "url", "accessor", "path", "pem", "identifier"];
/// The attribute that says what a generic resource, such as a mount, is for.
pub(super) const VARIANT: &str = "type";
/// The attributes that name the mount in which an object lives.
pub(super) const CONTAINERS: [&str; 2] = ["backend", "mount"];
/// Keys and certificates come from the `tls` provider: the ends of names that ask for one, its type
/// and its attribute.
const PEM: [(&[&str], &str, &str); 5] = [
    (&["private_key", "private_key_pem"], "tls_private_key", "private_key_pem"),
    (&["public_key"], "tls_private_key", "public_key_openssh"),
    (&["public_key_pem"], "tls_private_key", "public_key_pem"),
    (&["csr", "cert_request_pem"], "tls_cert_request", "cert_request_pem"),
    (
        &["certificate", "certificate_body", "certificate_pem", "cert_pem"],
        "tls_self_signed_cert",
        "cert_pem",
    ),
];

#[derive(Debug, Clone)]
pub(super) struct Link {
    pub at: String,
    pub kind: String,
    pub attribute: String,
    /// The value for the other resource's `type`, such as `transit` for a mount.
    pub variant: Option<String>,
    /// No config goes without it, as where the object belongs to the other one.
    pub is_certain: bool,
    /// The type can hardly be created before the other one has been.
    pub is_needed: bool,
}

/// A type of the run, or one that such a type needs.
pub(super) struct Planned {
    pub pool: ValuePool,
    pub links: Vec<Link>,
}

pub(super) struct Planner<'a> {
    pub provider: &'a RealProvider,
    pub tested: &'a [String],
    pub examples: &'a Examples,
}

fn words(name: &str) -> Vec<&str> {
    name.split('_').collect()
}

impl Planner<'_> {
    /// The tested types and their prerequisites. Links that are needed form no cycle.
    pub(super) fn plan(&self) -> Result<BTreeMap<String, Planned>> {
        let mut plan = BTreeMap::new();
        self.tested.iter().try_for_each(|kind| self.add(kind, &mut Vec::new(), &mut plan))?;
        Ok(plan)
    }

    fn add(
        &self,
        kind: &str,
        chain: &mut Vec<String>,
        plan: &mut BTreeMap<String, Planned>,
    ) -> Result<()> {
        if plan.contains_key(kind) {
            return Ok(());
        }
        let pool = self.provider.pool(kind)?;
        let attributes = pool.settable().into_iter().filter(|at| !pool.is_hinted(at));
        let mut links = attributes.filter_map(|at| self.link(&pool, &at)).collect_vec();
        chain.push(kind.to_owned());
        // An optional attribute is no reason to make objects of a type that nobody asked for.
        let is_free = |kind: &str| self.provider.release_of(kind, Build::Current).spec.is_local();
        links.retain(|link| match link.is_needed || is_free(&link.kind) {
            true => !chain.contains(&link.kind) && chain.len() <= MAX_DEPTH,
            false => self.tested.contains(&link.kind),
        });
        for link in links.iter().filter(|link| link.is_needed || !self.tested.contains(&link.kind))
        {
            self.add(&link.kind, chain, plan)?;
        }
        chain.pop();
        plan.insert(kind.to_owned(), Planned { pool, links });
        Ok(())
    }

    fn link(&self, pool: &ValuePool, at: &str) -> Option<Link> {
        let own = pool.attribute(at)?;
        let is_scope = self
            .provider
            .markers(&pool.kind, Build::Current)
            .ok()?
            .scopes
            .iter()
            .any(|one| one == at);
        let is_text = *own.kind.element().unwrap_or(&own.kind) == Type::String;
        if !is_text
            || matches!(own.kind, Type::Map(_))
            || (pool.always_set.contains(at) && !is_scope)
        {
            return None;
        }
        if is_scope {
            let (kind, attribute) = self.by_name(&pool.kind, "mount", true)?;
            return Some(Link {
                at: at.to_owned(),
                kind,
                attribute,
                variant: None,
                is_certain: true,
                is_needed: true,
            });
        }
        let (name, is_top) = (at.rsplit('.').next()?, !at.contains('.'));
        // A description such as "path of the mount" may well be of another object.
        let remarks = Remarks {
            description: String::new(),
            ..pool.remarks.get(at).cloned().unwrap_or_default()
        };
        if is_identity(&pool.kind, name, &remarks) {
            return None;
        }
        let is_required = is_top && own.mode == Mode::Required;
        let shown = self.examples.reference(&pool.kind, at);
        let shown = shown.filter(|to| self.can_give(&pool.kind, &to.kind, &to.attribute));
        let (kind, attribute) = match &shown {
            Some(to) => (to.kind.clone(), to.attribute.clone()),
            None => self.by_name(&pool.kind, name, is_required)?,
        };
        let (own_words, its_words) = (words(&pool.kind), words(&kind));
        let is_part_of_it = its_words.iter().all(|word| own_words.contains(word));
        let variant = self.has_variants(&kind).then(|| {
            let first = own_words.iter().find(|word| !its_words.contains(word))?;
            let version = own_words.last().filter(|last| last.len() == 2 && last.starts_with('v'));
            Some([first].into_iter().chain(version).join("-"))
        });
        let holds_it = variant.is_some() && CONTAINERS.contains(&name);
        let is_parent =
            is_top && own.kind.is_scalar() && (holds_it || (is_part_of_it && is_required));
        let variant = shown.and_then(|to| to.variant).or(variant.flatten()).filter(|_| is_parent);
        Some(Link {
            at: at.to_owned(),
            kind,
            attribute,
            variant,
            is_certain: is_parent || (is_required && name.contains('_') && own.kind.is_scalar()),
            is_needed: is_required || is_parent,
        })
    }

    fn has_variants(&self, kind: &str) -> bool {
        let declared = self.provider.resource(kind, Build::Current);
        declared
            .is_ok_and(|it| it.fields.get(VARIANT).is_some_and(|own| own.mode == Mode::Required))
    }

    fn can_give(&self, own: &str, kind: &str, attribute: &str) -> bool {
        let declared = self.provider.resource(kind, Build::Current);
        let has = declared
            .is_ok_and(|it| it.fields.get(attribute).is_some_and(|own| own.kind == Type::String));
        has && kind != own
            && (self.provider.may_be_prerequisite(kind)
                || self.tested.iter().any(|one| one == kind))
    }

    /// `target_key_id` wants the `id` of a type that ends in `target_key`, or else in `key`.
    fn by_name(&self, own: &str, name: &str, is_required: bool) -> Option<(String, String)> {
        let asks_for = |ends: &[&str]| {
            ends.iter().any(|end| name == *end || name.ends_with(&format!("_{end}")))
        };
        if let Some((_, kind, attribute)) = PEM.iter().find(|(ends, ..)| asks_for(ends)) {
            return self
                .can_give(own, kind, attribute)
                .then(|| (kind.to_string(), attribute.to_string()));
        }
        if has_format(name) {
            return None;
        }
        let singular = name.strip_suffix("ies").map(|stem| format!("{stem}y"));
        let singular =
            singular.unwrap_or_else(|| name.strip_suffix('s').unwrap_or(name).to_owned());
        let mut noun = words(&singular);
        let handle = noun.pop_if(|last| HANDLES.contains(last));
        let mut nouns = (0..noun.len()).map(|start| noun[start..].to_vec()).collect_vec();
        // Without a handle, `delivery_stream` may well be a setting that only sounds like a stream.
        nouns.truncate(if handle.is_some() { usize::MAX } else { 1 });
        let offered = &self.provider.release_of(own, Build::Current).offer.resources;
        let own_words = words(own);
        let give = |kind: &String, noun: &[&str]| {
            let noun = noun.join("_");
            let attributes = match handle {
                Some(handle) => vec![format!("{noun}_{handle}"), handle.to_owned()],
                None => {
                    let own_name =
                        Some(noun).filter(|noun| is_identity(kind, noun, &Default::default()));
                    own_name.into_iter().chain(["name", "path", ID].map(str::to_owned)).collect()
                }
            };
            Some((kind.clone(), attributes.into_iter().find(|one| self.can_give(own, kind, one))?))
        };
        for noun in &nouns {
            let is_mount = *noun == ["backend"];
            let is_called =
                |its: &[&str]| its.ends_with(noun) || (is_mount && its.ends_with(&["mount"]));
            let ranked = offered.keys().filter_map(|kind| {
                let its = words(kind);
                let rest = &its[..its.len().checked_sub(noun.len()).filter(|_| is_called(&its))?];
                let foreign = rest.iter().filter(|word| !own_words.contains(word)).count();
                let is_tested = self.tested.contains(kind);
                // A bare `key` is mostly the object's own, as in a bucket.
                let is_telling = handle.is_some() || (is_required && *noun != ["key"]);
                let is_likely =
                    foreign == 0 || (handle.is_some() && foreign == 1) || (is_tested && is_telling);
                is_likely.then_some((
                    (
                        foreign > 0,
                        !is_tested && foreign > 0,
                        foreign,
                        !(is_mount && self.has_variants(kind)),
                        Reverse(its.len()),
                    ),
                    kind,
                ))
            });
            if let Some(found) = ranked.sorted().find_map(|(_, kind)| give(kind, noun)) {
                return Some(found);
            }
        }
        // `arn` in a `topic_policy` is that of the topic.
        let wholes = (2..own_words.len()).rev().map(|length| own_words[..length].join("_"));
        let mut wholes = wholes.filter(|kind| {
            is_required
                && handle.is_some_and(|it| it != "name" && it != "path")
                && offered.contains_key(kind)
        });
        wholes.find_map(|kind| give(&kind, &[]))
    }
}
