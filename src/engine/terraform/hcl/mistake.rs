//! A step's mistake, written into the config that is otherwise finished.

use super::block::{check_that, output};
use super::syntax::{Block, Expr, call, text, word};
use super::{BUILT_IN, Draft};
use crate::plugin::PROVIDER;
use crate::scenario::{
    Flaw, ID, LABEL, MISTAKEN_SECRET, Mistake, Place, Resource, Role, Takes, address,
};

impl Draft<'_> {
    /// `block` is the mistake's own, as it would be without the mistake.
    pub(super) fn mistake(&mut self, mistake: &Mistake, host: &Resource, block: &mut Block) {
        let (home, place) = (address::parent(&host.name), mistake.place);
        let name = self.writer.local_name(home, "wrong");
        let value = mistake.flaw.map_or(word("null"), |flaw| self.flawed(mistake, flaw, host));
        let list = || Expr::Tuple(vec![value.clone()]);
        let beside = match place {
            Place::Count => return block.unset("for_each").set("count", value),
            Place::ForEach => return block.unset("count").set("for_each", value),
            Place::Enabled => return block.inner("lifecycle").set("enabled", value),
            Place::Argument => return block.set(self.argument(), value),
            Place::Provider => return block.set("provider", value),
            Place::DependsOn => return block.set("depends_on", list()),
            Place::IgnoreChanges => return block.inner("lifecycle").set("ignore_changes", list()),
            Place::ReplaceTriggeredBy => {
                return block.inner("lifecycle").set("replace_triggered_by", list());
            }
            Place::Precondition => {
                let condition = self.with_reference(home, value);
                return block.inner("lifecycle").push(check_that(
                    "precondition",
                    condition,
                    text("No."),
                ));
            }
            Place::ErrorMessage => {
                let fails = self.local(home, word(false));
                return block.inner("lifecycle").push(check_that("precondition", fails, value));
            }
            Place::ProvisionerCommand => {
                return block.push(
                    Block::new("provisioner", &["local-exec"]).arguments([("command", value)]),
                );
            }
            Place::ProvisionerSource => {
                let arguments = [("source", value), ("destination", text("x"))];
                return block.push(Block::new("provisioner", &["file"]).arguments(arguments));
            }
            Place::DynamicForEach => return block.push(self.dynamic_over(host, value)),
            Place::ResourceInBlock => {
                return block.push(Block::new("resource", &[BUILT_IN, &name]));
            }
            Place::Duplicate => block.clone(),
            Place::LifecycleAtTop => Block::new("lifecycle", &[]),
            Place::Output => output(&name, value, false),
            Place::Local => Block::new("locals", &[]).arguments([(&name, value)]),
            Place::VariableDefault => Block::new("variable", &[&name])
                .arguments([("type", word("string")), ("default", value)]),
            Place::Validation => {
                let own = word("var").attribute(&name).operate("==", text("x"));
                let condition = Expr::Conditional([own, value.clone(), value].into());
                Block::new("variable", &[&name])
                    .arguments([("default", text("x"))])
                    .blocks([check_that("validation", condition, text("No."))])
            }
            Place::CheckAssertion => Block::new("check", &[&name]).blocks([check_that(
                "assert",
                self.with_reference(home, value),
                text("No."),
            )]),
            Place::ProviderArgument => {
                let user = format!("{PROVIDER}.{name}");
                block.set(
                    if host.is_module() { "providers" } else { "provider" },
                    match host.role {
                        Role::Module => Expr::Pairs(vec![(PROVIDER.into(), user)]),
                        _ => word(user),
                    },
                );
                Block::new("provider", &[PROVIDER])
                    .arguments([("alias", text(&name)), ("token", value)])
            }
            Place::MovedKey => {
                let from = word(format!("{BUILT_IN}.{name}")).index(value);
                Block::new("moved", &[])
                    .arguments([("from", from), ("to", word(format!("{BUILT_IN}.{name}2")))])
            }
            Place::ChangedVariable => return self.changed_variable(),
            Place::ImportId
            | Place::ImportKey
            | Place::ImportForEach
            | Place::ImportInModule
            | Place::ImportWithoutResource => return self.mistaken_import(place, home, value),
        };
        self.module(home).blocks.push(beside);
    }

    fn changed_variable(&mut self) {
        let name = self.writer.local_name("", "wrong");
        let block = Block::new("variable", &[&name]).arguments([("sensitive", word(true))]);
        self.module("").variables.push(block);
        self.flags_at_apply.insert(name.clone(), format!("other-{MISTAKEN_SECRET}"));
        self.flags.insert(name, MISTAKEN_SECRET.into());
    }

    /// An argument that every resource has, and that takes a text.
    fn argument(&self) -> &'static str {
        if self.writer.prefix.is_some() { LABEL } else { "input" }
    }

    /// An engine refuses a condition that refers to nothing, whatever its value is.
    fn with_reference(&mut self, home: &str, value: Expr) -> Expr {
        Expr::Conditional([self.local(home, word(true)), value.clone(), value].into())
    }

    fn dynamic_over(&self, host: &Resource, collection: Expr) -> Block {
        let attributes =
            self.writer.schemas.get(&host.kind).into_iter().flat_map(|one| &one.attributes);
        let mut blocks =
            attributes.filter(|(_, one)| one.kind.is_block()).map(|(name, _)| name.as_str());
        Block::new("dynamic", &[blocks.next().unwrap_or("rule")])
            .arguments([("for_each", collection)])
            .blocks([Block::new("content", &[])])
    }

    /// It imports into a resource of its own, at the root.
    fn mistaken_import(&mut self, place: Place, home: &str, value: Expr) {
        let home = if place == Place::ImportInModule { home } else { "" };
        let name = self.writer.local_name(home, "wrong");
        let (to, mut target) =
            (word(format!("{BUILT_IN}.{name}")), Block::new("resource", &[BUILT_IN, &name]));
        let arguments = match place {
            Place::ImportId => vec![("to", to), ("id", value)],
            Place::ImportKey => vec![("to", to.index(value)), ("id", text("x"))],
            Place::ImportForEach => {
                vec![("for_each", value), ("to", to.index(word("each.key"))), ("id", text("x"))]
            }
            _ => vec![("to", to), ("id", text("x"))],
        };
        if matches!(place, Place::ImportKey | Place::ImportForEach) {
            target.set("for_each", call("toset", [Expr::Tuple(vec![text("x")])]));
        }
        let blocks = &mut self.module(home).blocks;
        blocks.push(Block::new("import", &[]).arguments(arguments));
        blocks.extend((place != Place::ImportWithoutResource).then_some(target));
    }

    fn flawed(&mut self, mistake: &Mistake, flaw: Flaw, host: &Resource) -> Expr {
        let place = mistake.place;
        let is_of_import =
            matches!(place, Place::ImportId | Place::ImportKey | Place::ImportForEach);
        let home = if is_of_import { "" } else { address::parent(&host.name) };
        let [wrong, helper] = ["wrong", "helper"].map(|name| self.writer.local_name(home, name));
        let itself = match place {
            _ if is_of_import => word(format!("{BUILT_IN}.{wrong}")),
            Place::Local => word("local").attribute(&wrong),
            Place::VariableDefault => word("var").attribute(&wrong),
            _ => self.writer.sibling(&host.name),
        };
        let variable =
            |settings: [(&str, Expr); 2]| Block::new("variable", &[&helper]).arguments(settings);
        let (resource, of_resource) =
            (Block::new("resource", &[BUILT_IN, &helper]), word(format!("{BUILT_IN}.{helper}")));
        let (value, declaration) = match flaw {
            Flaw::Itself => (itself.attribute(ID), None),
            Flaw::OwnInstance => (itself.index(word(0)).attribute(ID), None),
            Flaw::UndeclaredResource => (of_resource.attribute(ID), None),
            Flaw::UndeclaredVariable => (word("var").attribute(&helper), None),
            Flaw::NoSuchAttribute => (of_resource.attribute("nothing"), Some(resource)),
            Flaw::Unknown => (of_resource.attribute(ID), Some(resource)),
            Flaw::NoSuchKey => {
                let object = self.local(home, Expr::Object(vec![("k".into(), text("x"))]));
                (object.index(text("nothing")), None)
            }
            Flaw::Secret | Flaw::Ephemeral => {
                let (default, flag) = match flaw {
                    Flaw::Secret => (MISTAKEN_SECRET, "sensitive"),
                    _ => ("x", "ephemeral"),
                };
                let block = variable([("default", text(default)), (flag, word(true))]);
                (word("var").attribute(&helper), Some(block))
            }
            Flaw::Null => (word("null"), None),
            Flaw::Object => return Expr::Object(vec![("k".into(), Expr::Tuple(Vec::new()))]),
            Flaw::List => return Expr::Tuple(vec![text("x")]),
            Flaw::EmptyText => return text(""),
            Flaw::Negative => return word(-1),
            Flaw::False => return word(false),
        };
        self.module(home).blocks.extend(declaration);
        match (place.takes(), flaw) {
            _ if mistake.bare => value,
            (Takes::Keys, _) => call("toset", [Expr::Tuple(vec![value])]),
            (Takes::Text, Flaw::Null) => call("tostring", [value]),
            (Takes::Number, Flaw::Null) => call("tonumber", [value]),
            (Takes::Bool, Flaw::Null) => call("tobool", [value]),
            (Takes::Number, _) => call("length", [value]),
            (Takes::Bool, _) => value.operate("==", text("x")).parenthesised(),
            (Takes::Text | Takes::Address, _) => value,
        }
    }
}
