//! Resources, data sources and module calls.

use itertools::Itertools;

use super::Draft;
use super::address::traversal;
use super::syntax::{Block, Expr, call, text, word};
use crate::cloud::Operation;
use crate::scenario::{
    ActionEvent, FORBIDDEN, Function, LABEL, OBJECTS, Path, Pick, Reference, Repeat, Resource,
    Role, Step, Type, WRITE_ONLY, address, block_of,
};

/// The type name of the file that provisioners write to.
pub(crate) const PROVISIONED: &str = "provisioned";

/// A condition that holds unless `value` is `forbidden`.
pub(super) fn check(keyword: &str, value: Expr, forbidden: &str) -> Block {
    check_that(keyword, value.operate("!=", text(forbidden)), text("Not allowed."))
}

pub(super) fn check_that(keyword: &str, condition: Expr, message: Expr) -> Block {
    Block::new(keyword, &[]).arguments([("condition", condition), ("error_message", message)])
}

pub(super) fn output(name: &str, value: Expr, is_sensitive: bool) -> Block {
    let sensitive = is_sensitive.then(|| ("sensitive", word(true)));
    Block::new("output", &[name]).arguments([("value", value)].into_iter().chain(sensitive))
}

impl Draft<'_> {
    pub(super) fn resource(&mut self, resource: &Resource) -> Block {
        let (writer, name) = (self.writer, resource.name.as_str());
        let kind = block_of(writer.schemas, &resource.kind);
        let schema = writer.schemas.get(&resource.kind);
        // Only the simulated provider has `label`: real providers and `terraform_data` do not.
        let has_label =
            writer.prefix.is_some() && schema.is_none_or(|schema| schema.origin.is_none());
        let label = has_label.then(|| (LABEL.to_owned(), Expr::Template(self.label(name))));
        let (arguments, nested) = match schema.filter(|schema| schema.nested_attributes) {
            Some(schema) => {
                (self.entries(name, &kind, &schema.spell_out(&resource.values)), Vec::new())
            }
            None => self.body(name, &kind, &resource.values),
        };
        let provisioners = [
            (resource.create_provisioner, Operation::Provision),
            (resource.destroy_provisioner, Operation::Deprovision),
        ];
        let keyword = if resource.role == Role::Data { "data" } else { "resource" };
        let write_only = Some(&resource.write_only).filter(|text| !text.is_null());
        let write_only = write_only
            .map(|text| (WRITE_ONLY.to_owned(), self.expression(name, &Type::String, text)));
        let provider = writer.provider_of(resource).map(|provider| ("provider", word(provider)));
        Block::new(keyword, &[&writer.type_of(resource), address::leaf(name)])
            .arguments(self.repetition(resource).into_iter().chain(provider))
            .arguments(label.into_iter().chain(arguments).chain(write_only))
            .blocks(nested)
            .arguments(self.depends_on(resource))
            .blocks(
                provisioners
                    .into_iter()
                    .filter(|(has, _)| *has)
                    .map(|(_, when)| self.provisioner(when)),
            )
            .blocks(self.lifecycle(resource, &kind).unless_empty())
    }

    pub(super) fn module_call(&mut self, module: &Resource) -> Block {
        let name =
            self.writer.local_name(address::parent(&module.name), address::leaf(&module.name));
        Block::new("module", &[&name])
            .arguments([("source", text(format!("./{name}")))])
            .arguments(self.repetition(module))
            .arguments(self.writer.providers_for(module))
            .arguments(std::mem::take(&mut self.module(&module.name).arguments))
            .arguments(self.depends_on(module))
    }

    /// The parts of a template that spells the address of a block's instance.
    fn label(&mut self, name: &str) -> Vec<Expr> {
        let (step, module) = (self.writer.step(), address::parent(name));
        let mut parts = vec![text(name)];
        if address::ancestors(name).any(|outer| step.keys(outer).is_some()) {
            let outer = Expr::Template(self.label(module));
            parts = vec![
                self.pass_in("path", module, outer),
                text(format!(".{}", address::leaf(name))),
            ];
        }
        parts.extend(
            step.keys(name).into_iter().flat_map(|_| [text("["), self.own_key(name), text("]")]),
        );
        parts
    }

    pub(super) fn own_key(&self, name: &str) -> Expr {
        word(if self.writer.step().is_counted(name) { "count.index" } else { "each.key" })
    }

    fn repetition(&self, resource: &Resource) -> Option<(&'static str, Expr)> {
        Some(match resource.repeat.as_ref()? {
            Repeat::Count(count) => ("count", word(count)),
            Repeat::ForEach(keys) => {
                ("for_each", call("toset", [Expr::Tuple(keys.iter().map(text).collect())]))
            }
            Repeat::Like(model) if self.writer.step().is_counted(model) => {
                ("count", call("length", [self.writer.sibling(model)]))
            }
            Repeat::Like(model) => ("for_each", self.writer.sibling(model)),
        })
    }

    fn depends_on(&self, resource: &Resource) -> Option<(&'static str, Expr)> {
        list("depends_on", resource.depends_on.iter().map(|name| self.writer.sibling(name)))
    }

    /// Declares the action for an event, with an instance for each of the resource's.
    fn action_trigger(&mut self, resource: &Resource, event: ActionEvent) -> Block {
        let (kind, site) = (self.writer.type_name(&resource.kind), resource.name.as_str());
        let name = format!("{}_{event}", address::leaf(site));
        let config = [(LABEL, Expr::Template(self.label(site))), ("event", text(event))];
        let action = Block::new("action", &[&kind, &name])
            .arguments(self.repetition(resource))
            .blocks([Block::new("config", &[]).arguments(config)]);
        self.module(address::parent(site)).blocks.push(action);
        let own = resource
            .repeat
            .iter()
            .fold(word(format!("action.{kind}.{name}")), |all, _| all.index(self.own_key(site)));
        Block::new("action_trigger", &[]).arguments([
            ("events", Expr::Tuple(vec![word(event)])),
            ("actions", Expr::Tuple(vec![own])),
        ])
    }

    pub(super) fn provisioner(&self, operation: Operation) -> Block {
        let file = crate::plugin::type_name(self.writer.prefix.unwrap_or_default(), PROVISIONED);
        let when = (operation == Operation::Deprovision).then(|| ("when", word("destroy")));
        let command = Expr::Template(vec![
            text(format!("echo '{operation} ")),
            word("self.id"),
            text(format!("' >>{file}")),
        ]);
        Block::new("provisioner", &["local-exec"])
            .arguments(when.into_iter().chain([("command", command)]))
    }

    fn lifecycle(&mut self, resource: &Resource, kind: &Type) -> Block {
        let writer = self.writer;
        let flags = [
            ("create_before_destroy", resource.create_before_destroy),
            ("prevent_destroy", resource.prevent_destroy),
        ];
        let mut settings = flags
            .into_iter()
            .filter(|(_, is_on)| *is_on)
            .map(|(name, _)| (name, word(true)))
            .collect_vec();
        let disables = |step: &Step| step.disabled().contains(resource.name.as_str());
        if resource.repeat.is_none() && writer.scenario.steps.iter().any(disables) {
            settings.push(("enabled", word(!disables(writer.step()))));
        }
        let spell = |path| traversal(kind, path, writer.dialect.layer, resource.spelling);
        settings.extend(match resource.ignore_changes.contains(&Path::default()) {
            true => Some(("ignore_changes", word("all"))),
            false => list("ignore_changes", resource.ignore_changes.iter().map(spell)),
        });
        let triggers =
            resource.replace_triggered_by.iter().map(|to| self.trigger(&resource.name, to));
        settings.extend(list("replace_triggered_by", triggers));
        let precondition =
            Some(&resource.precondition).filter(|value| !value.is_null()).map(|value| {
                // Terraform rejects a condition that refers to nothing, so a literal
                // goes in a local.
                let refers = value.references().next().is_some()
                    || value.functions().any(|f| f == Function::Key || f.is_named_value());
                let value =
                    if refers { value.clone() } else { Function::Local.of([value.clone()]) };
                check(
                    "precondition",
                    self.expression(&resource.name, &Type::String, &value),
                    FORBIDDEN,
                )
            });
        let postcondition =
            resource.postcondition.then(|| check("postcondition", word("self.id"), ""));
        let triggers = resource.actions.iter().map(|event| self.action_trigger(resource, *event));
        let blocks = precondition.into_iter().chain(postcondition).chain(triggers);
        Block::new("lifecycle", &[]).arguments(settings).blocks(blocks)
    }

    fn trigger(&self, site: &str, to: &Reference) -> Expr {
        let all = self.writer.sibling(&to.resource);
        let picked =
            if to.pick == Pick::All { all } else { self.instance(all, site, to, &to.resource) };
        if to.attribute == OBJECTS { picked } else { picked.attribute(&to.attribute) }
    }
}

/// An argument that is left out if it would list nothing.
fn list(name: &'static str, items: impl Iterator<Item = Expr>) -> Option<(&'static str, Expr)> {
    let items = items.collect_vec();
    (!items.is_empty()).then_some((name, Expr::Tuple(items)))
}
