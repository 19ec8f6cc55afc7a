//! The `moved` and `removed` blocks of a config.

use serde::{Deserialize, Serialize};

use super::address::{self, Hop};

/// A resource, a module or one instance gets another address, and keeps its objects.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Move {
    /// The old address.
    pub from: String,
    /// The new address.
    pub to: String,
}

/// What becomes of the objects of a block that is declared as removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Removal {
    /// They leave state, and live on.
    Forget,
    /// They are deleted.
    Destroy,
    /// They are deleted, since the resource stays declared but is not enabled.
    Disable,
    /// They are deleted, each after a provisioner that the `removed` block has.
    Deprovision,
}

impl Move {
    pub(crate) fn new(from: &str, to: &str) -> Self {
        Self { from: from.to_owned(), to: to.to_owned() }
    }

    pub(crate) fn reversed(&self) -> Self {
        Self::new(&self.to, &self.from)
    }

    /// Whether the move is of a whole block (`a` to `b`), so that every instance keeps its key.
    pub(crate) fn is_whole(&self) -> bool {
        address::key(&self.from).is_none() && address::key(&self.to).is_none()
    }

    /// The nesting depth of the module that the `moved` block is written in: 1 for `m.a` to `m.b`.
    /// The move applies in every instance of that module.
    pub(crate) fn depth(&self) -> usize {
        let [from, to] = [&self.from, &self.to].map(|end| address::hops(address::parent(end)));
        from.iter().zip(&to).take_while(|(a, b)| a == b && a.1.is_none()).count()
    }

    /// The new address of `address`, or `None` if the move does not affect it.
    pub(crate) fn apply(&self, address: &str) -> Option<String> {
        let [from, to, hops] = [self.from.as_str(), &self.to, address].map(address::hops);
        let (depth, last) = (self.depth(), from.len().checked_sub(1)?);
        let fits = |(at, (pattern, hop)): (usize, (&Hop<'_>, &Hop<'_>))| {
            let is_any_key = at < depth || (at == last && self.is_whole());
            pattern.0 == hop.0 && (is_any_key || pattern.1 == hop.1)
        };
        if hops.len() < from.len() || !from.iter().zip(&hops).enumerate().all(fits) {
            return None;
        }
        let mut moved = [&hops[..depth], &to[depth..]].concat();
        if self.is_whole() {
            moved.last_mut()?.1 = hops[last].1;
        }
        Some(address::spell(moved.into_iter().chain(hops[from.len()..].iter().copied())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_move_keeps_the_keys_that_it_does_not_name() {
        let moved = |from, to, address| Move::new(from, to).apply(address);
        assert_eq!(moved("m.a", "m.b", "m[1].a[x]").unwrap(), "m[1].b[x]");
        assert_eq!(moved("m", "n", "m[1].a").unwrap(), "n[1].a");
        assert_eq!(moved("a", "m[0].a", "a[2]").unwrap(), "m[0].a[2]");
        assert_eq!(moved("a", "a[x]", "a").unwrap(), "a[x]");
        assert_eq!(moved("a", "a[x]", "a[y]"), None);
    }
}
