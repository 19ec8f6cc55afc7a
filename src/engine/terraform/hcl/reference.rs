//! References, within a module and across modules.

use itertools::Itertools;

use super::Draft;
use super::address::instance_key;
use super::syntax::{Expr, call, word};
use crate::scenario::{OBJECTS, Pick, Reference, address};

impl Draft<'_> {
    /// Indexes `all`, the expression for block `name`, with the key that the reference `to`
    /// selects. `name` is the reference's target or a module around the target.
    pub(super) fn instance(&self, all: Expr, site: &str, to: &Reference, name: &str) -> Expr {
        if to.pick == Pick::Own && name == to.resource {
            return all.index(self.own_key(site));
        }
        let keys = self.writer.step().picked(to, name, None).into_iter().flatten();
        keys.fold(all, |all, key| match self.writer.scenario.rare_addresses {
            true if address::is_index(&key) => all.attribute(&key),
            _ => all.index(instance_key(&key)),
        })
    }

    /// Selects from `objects`, the expression for a resource, the instance and
    /// attribute that `to` names.
    fn select(&self, objects: Expr, site: &str, to: &Reference) -> Expr {
        match to.pick {
            _ if to.attribute == OBJECTS => objects,
            Pick::All => objects.index(word("*")).attribute(&to.attribute),
            _ => self.instance(objects, site, to, &to.resource).attribute(&to.attribute),
        }
    }

    pub(super) fn reference(&mut self, site: &str, to: &Reference) -> Expr {
        let (step, mut value) = (self.writer.step(), self.writer.sibling(&to.resource));
        let is_map = step.keys(&to.resource).is_some() && !step.is_counted(&to.resource);
        if is_map && to.pick == Pick::All && to.attribute != OBJECTS {
            value = call("values", [value]);
        }
        let selects_last = to.whole || to.pick == Pick::Own;
        if !selects_last {
            value = self.select(value, site, to);
        }
        for module in
            address::ancestors(&to.resource).filter(|module| !address::covers(module, site))
        {
            let (output, all) = (self.pass_out(module, value), self.writer.sibling(module));
            value = match step.keys(module) {
                Some(_) if to.pick == Pick::All => call(
                    "flatten",
                    [Expr::For("one", [all, word("one").attribute(&output)].into())],
                ),
                _ => self.instance(all, site, to, module).attribute(&output),
            };
        }
        let inward =
            address::ancestors(site).filter(|module| !address::covers(module, &to.resource));
        for module in inward.collect_vec().into_iter().rev() {
            value = self.pass_in("in", module, value);
        }
        if to.whole && address::parent(site) == address::parent(&to.resource) {
            value = self.local(address::parent(site), value);
        }
        if selects_last { self.select(value, site, to) } else { value }
    }
}
