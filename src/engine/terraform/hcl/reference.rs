//! References, and the locals, variables and outputs that carry a value to where it is used.

use itertools::Itertools;

use super::Draft;
use super::address::instance_key;
use super::block::{check, output};
use super::syntax::{Block, Expr, call, text, word};
use crate::scenario::{FORBIDDEN, Function, OBJECTS, Pick, Reference, address};

impl Draft<'_> {
    /// The generated name for the expression `meaning` in `module`, and whether it was
    /// just created.
    fn name(&mut self, module: &str, stem: &'static str, meaning: String) -> (String, bool) {
        let count = self.module(module).names.keys().filter(|(other, _)| *other == stem).count();
        let fresh = self.writer.local_name(
            module,
            &if count == 0 { stem.to_owned() } else { format!("{stem}{}", count + 1) },
        );
        let name = self.module(module).names.entry((stem, meaning)).or_insert(fresh.clone());
        (name.clone(), *name == fresh)
    }

    pub(super) fn local(&mut self, module: &str, value: Expr) -> Expr {
        let (name, is_new) = self.name(module, "value", value.to_string());
        self.module(module).locals.extend(is_new.then(|| (name.clone(), value)));
        word("local").attribute(&name)
    }

    /// A variable of `module`, which its caller sets to `value`. At the root that is its default.
    pub(super) fn variable(
        &mut self,
        stem: &'static str,
        module: &str,
        function: Function,
        value: Expr,
    ) -> Expr {
        let (name, is_new) = self.name(module, stem, format!("{function} {value}"));
        let variable = word("var").attribute(&name);
        if is_new {
            let default = module.is_empty().then(|| ("default", value.clone()));
            let sensitive =
                (function == Function::SensitiveVariable).then(|| ("sensitive", word(true)));
            let validation = (function == Function::ValidatedVariable)
                .then(|| check("validation", variable.clone(), FORBIDDEN));
            let block =
                Block::new("variable", &[&name]).arguments(default.into_iter().chain(sensitive));
            self.module(module).variables.push(block.blocks(validation));
            self.module(module).arguments.push((name, value));
        }
        variable
    }

    /// Hands `value` from the caller of `module` to the module.
    pub(super) fn pass_in(&mut self, stem: &'static str, module: &str, value: Expr) -> Expr {
        self.variable(stem, module, Function::Variable, value)
    }

    /// Makes `value` an output of `module`, and returns its name.
    fn pass_out(&mut self, module: &str, value: Expr, is_sensitive: bool) -> String {
        let (name, is_new) = self.name(module, "out", value.to_string());
        self.module(module).outputs.extend(is_new.then(|| output(&name, value, is_sensitive)));
        name
    }

    /// Sends `value` through a module that does nothing else.
    pub(super) fn through_module(
        &mut self,
        module: &str,
        function: Function,
        value: Expr,
        is_literal: bool,
    ) -> Expr {
        let (name, is_new) = self.name(module, "pass", format!("{function} {value}"));
        if is_new {
            let untagged = name.trim_start_matches(&self.writer.local_name(module, ""));
            let inner = address::inside(module, untagged);
            let value =
                if is_literal { value } else { self.variable("in", &inner, function, value) };
            self.pass_out(&inner, value, function == Function::SensitiveOutput);
            let source = ("source".to_owned(), text(format!("./{name}")));
            let arguments = [source].into_iter().chain(self.module(&inner).arguments.clone());
            self.module(module).blocks.push(Block::new("module", &[&name]).arguments(arguments));
        }
        word("module").attribute(&name).attribute("out")
    }

    /// Indexes `all`, the expression for block `name`, with the key that the reference `to`
    /// selects. `name` is the reference's target or a module around the target.
    pub(super) fn instance(&self, all: Expr, site: &str, to: &Reference, name: &str) -> Expr {
        if to.pick == Pick::Own && name == to.resource {
            return all.index(self.own_key(site));
        }
        let keys = self.writer.step().picked(to, name, None).into_iter().flatten();
        keys.fold(all, |all, key| all.index(instance_key(&key)))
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
            let (output, all) = (self.pass_out(module, value, false), self.writer.sibling(module));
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
