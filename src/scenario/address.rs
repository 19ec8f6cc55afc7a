//! Addresses: `m[0].a[x]` is instance `x` of resource `a`, in instance 0 of module `m`.
//!
//! Without its keys, an address is the name that a config declares. A key that is a number comes
//! from `count`, and any other from `for_each`.

use itertools::Itertools;

/// One dot-separated part of an address: a module or resource name, and its instance key if any.
pub(crate) type Hop<'a> = (&'a str, Option<&'a str>);

pub(crate) fn hops(mut address: &str) -> Vec<Hop<'_>> {
    let mut hops = Vec::new();
    while !address.is_empty() {
        let (name, rest) = address.split_at(address.find(['.', '[']).unwrap_or(address.len()));
        let keyed = rest.strip_prefix('[').map(|rest| rest.split_once(']').unwrap_or((rest, "")));
        hops.push((name, keyed.map(|(key, _)| key)));
        let rest = keyed.map_or(rest, |(_, rest)| rest);
        address = rest.strip_prefix('.').unwrap_or(rest);
    }
    hops
}

pub(crate) fn spell<'a>(hops: impl IntoIterator<Item = Hop<'a>>) -> String {
    let one = |(name, key): Hop<'_>| key.map_or(name.to_owned(), |key| format!("{name}[{key}]"));
    hops.into_iter().map(one).join(".")
}

/// The address without instance keys, as the config declares it: `m[0].a[x]` gives `m.a`.
pub(crate) fn declared(address: &str) -> String {
    if address.contains('[') {
        hops(address).into_iter().map(|(name, _)| name).join(".")
    } else {
        address.to_owned()
    }
}

/// The instance key at the end of the address: `m[0].a[x]` gives `x`.
pub(crate) fn key(address: &str) -> Option<&str> {
    address.strip_suffix(']')?.rsplit_once('[').map(|(_, key)| key)
}

pub(crate) fn is_index(key: &str) -> bool {
    key.bytes().all(|byte| byte.is_ascii_digit())
}

/// `address` with its final instance key replaced, added or removed.
pub(crate) fn with_key(address: &str, new: Option<&str>) -> String {
    let bare = &address[..address.len() - key(address).map_or(0, |old| old.len() + 2)];
    new.map_or(bare.to_owned(), |new| format!("{bare}[{new}]"))
}

/// The module that contains the address: `m[0].a[x]` gives `m[0]`. Empty at the root.
pub(crate) fn parent(address: &str) -> &str {
    let bare = &address[..address.len() - key(address).map_or(0, |key| key.len() + 2)];
    &bare[..bare.rfind('.').unwrap_or(0)]
}

/// The last part of a declared name.
pub(crate) fn leaf(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

pub(crate) fn inside(module: &str, name: &str) -> String {
    if module.is_empty() { name.to_owned() } else { format!("{module}.{name}") }
}

/// The modules that contain the address, innermost first.
pub(crate) fn ancestors(address: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(parent(address)), |inner| Some(parent(inner)))
        .take_while(|module| !module.is_empty())
}

/// Whether `address` is `outer`, an instance of it, or inside it. A part of `outer` without a key
/// matches every instance: `m.a` covers `m[0].a[1]`.
pub(crate) fn covers(outer: &str, address: &str) -> bool {
    let (outer, inner) = (hops(outer), hops(address));
    outer.len() <= inner.len()
        && outer.iter().zip(&inner).all(|(a, b)| a.0 == b.0 && (a.1.is_none() || a.1 == b.1))
}

/// Whether two addresses are in the same instance of every module that they share. `m[0].a` and
/// `m[0].b` are; `m[0].a` and `m[1].b` are not.
pub(crate) fn share_module_instance(one: &str, other: &str) -> bool {
    let pairs = hops(parent(one)).into_iter().zip(hops(parent(other)));
    pairs.take_while(|(a, b)| a.0 == b.0).all(|(a, b)| a.1 == b.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_may_hold_a_dot() {
        let address = "m[a.b].n.r[c.d]";
        assert_eq!(hops(address), [("m", Some("a.b")), ("n", None), ("r", Some("c.d"))]);
        assert_eq!(spell(hops(address)), address);
        assert_eq!(ancestors(address).collect_vec(), ["m[a.b].n", "m[a.b]"]);
        assert_eq!(declared(address), "m.n.r");
    }

    #[test]
    fn a_hop_without_a_key_covers_every_instance() {
        assert!(covers("m", "m[0].a[1]") && covers("m.a[1]", "m[0].a[1]"));
        assert!(!covers("m[1]", "m[0].a") && !covers("a", "ab") && !covers("m.a", "m"));
    }
}
