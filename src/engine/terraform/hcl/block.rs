//! Resources, data sources and module calls.

use itertools::Itertools;

use super::Draft;
use super::syntax::{aligned, braces, quote, simple, traversal};
use crate::cloud::Operation;
use crate::scenario::{
    FORBIDDEN, Function, LABEL, OBJECTS, Path, Pick, Reference, Repeat, Resource, Role, Segment,
    Step, Type, Value, address, block_of,
};

/// The type name of the file that provisioners write to.
pub(crate) const PROVISIONED: &str = "provisioned";

pub(super) fn check(header: &str, condition: String) -> String {
    simple(header, &[("condition", condition), ("error_message", quote("Not allowed."))])
}

impl Draft<'_> {
    pub(super) fn resource(&mut self, resource: &Resource) -> String {
        let (writer, name) = (self.writer, resource.name.as_str());
        let block = block_of(writer.schemas, &resource.kind);
        let label = writer
            .prefix
            .filter(|_| !writer.scenario.is_foreign())
            .map(|_| (LABEL.to_owned(), format!("\"{}\"", self.label(name))));
        let mut sections = self.repetition(resource).into_iter().collect_vec();
        sections.extend(
            match writer.schemas.get(&resource.kind).filter(|schema| schema.nested_attributes) {
                Some(schema) => {
                    vec![self.arguments(name, &block, &schema.spell_out(&resource.values), label)]
                }
                None => self.sections(name, &block, &resource.values, label),
            },
        );
        sections.extend(self.depends_on(resource));
        let provisioners = [
            (resource.create_provisioner, Operation::Provision),
            (resource.destroy_provisioner, Operation::Deprovision),
        ];
        sections.extend(
            provisioners
                .into_iter()
                .filter(|(has, _)| *has)
                .map(|(_, operation)| self.provisioner(operation)),
        );
        let lifecycle = self.lifecycle(resource, &block);
        sections.extend((!lifecycle.is_empty()).then(|| braces("lifecycle", &lifecycle)));
        let keyword = if resource.role == Role::Data { "data" } else { "resource" };
        braces(
            &format!(
                "{keyword} \"{}\" \"{}\"",
                writer.type_name(&resource.kind),
                address::leaf(name)
            ),
            &sections,
        )
    }

    pub(super) fn call(&mut self, module: &Resource) -> String {
        let name =
            self.writer.local_name(address::parent(&module.name), address::leaf(&module.name));
        let mut sections = vec![aligned(&[("source", quote(&format!("./{name}")))])];
        sections.extend(self.repetition(module));
        let arguments = std::mem::take(&mut self.module(&module.name).arguments);
        sections.extend((!arguments.is_empty()).then(|| aligned(&arguments)));
        sections.extend(self.depends_on(module));
        braces(&format!("module \"{name}\""), &sections)
    }

    /// The inside of a template that spells the address of a block's instance.
    fn label(&mut self, name: &str) -> String {
        let (step, module) = (self.writer.step(), address::parent(name));
        let own =
            step.keys(name).map(|_| format!("[${{{}}}]", self.own_key(name))).unwrap_or_default();
        if address::ancestors(name).all(|outer| step.keys(outer).is_none()) {
            return format!("{name}{own}");
        }
        let outer = format!("\"{}\"", self.label(module));
        format!("${{{}}}.{}{own}", self.import("path", module, outer), address::leaf(name))
    }

    pub(super) fn own_key(&self, name: &str) -> &'static str {
        if self.writer.step().is_counted(name) { "count.index" } else { "each.key" }
    }

    fn repetition(&self, resource: &Resource) -> Option<String> {
        Some(aligned(&[match resource.repeat.as_ref()? {
            Repeat::Count(count) => ("count", count.to_string()),
            Repeat::ForEach(keys) => {
                ("for_each", format!("toset([{}])", keys.iter().map(|key| quote(key)).join(", ")))
            }
            Repeat::Like(model) if self.writer.step().is_counted(model) => {
                ("count", format!("length({})", self.writer.sibling(model)))
            }
            Repeat::Like(model) => ("for_each", self.writer.sibling(model)),
        }]))
    }

    fn depends_on(&self, resource: &Resource) -> Option<String> {
        let needed = resource.depends_on.iter().map(|name| self.writer.sibling(name)).join(", ");
        (!needed.is_empty()).then(|| format!("depends_on = [{needed}]\n"))
    }

    fn provisioner(&self, operation: Operation) -> String {
        let file = crate::plugin::type_name(self.writer.prefix.unwrap_or_default(), PROVISIONED);
        let when = (operation == Operation::Deprovision).then(|| ("when", "destroy".to_owned()));
        let command = ("command", format!("\"echo '{operation} ${{self.id}}' >>{file}\""));
        simple("provisioner \"local-exec\"", &when.into_iter().chain([command]).collect_vec())
    }

    fn lifecycle(&mut self, resource: &Resource, block: &Type) -> Vec<String> {
        let flags = [
            ("create_before_destroy", resource.create_before_destroy),
            ("prevent_destroy", resource.prevent_destroy),
        ];
        let mut settings = flags
            .into_iter()
            .filter(|(_, is_on)| *is_on)
            .map(|(name, _)| (name, "true".to_owned()))
            .collect_vec();
        let disables = |step: &Step| step.disabled().contains(resource.name.as_str());
        if resource.repeat.is_none() && self.writer.scenario.steps.iter().any(disables) {
            settings.push(("enabled", (!disables(self.writer.step())).to_string()));
        }
        if resource.ignore_changes.contains(&Path::default()) {
            settings.push(("ignore_changes", "all".to_owned()));
        } else if !resource.ignore_changes.is_empty() {
            let spell = |path| traversal(block, path, self.writer.dialect.layer, resource.spelling);
            settings.push((
                "ignore_changes",
                format!("[{}]", resource.ignore_changes.iter().map(spell).join(", ")),
            ));
        }
        if !resource.replace_triggered_by.is_empty() {
            let triggers = resource
                .replace_triggered_by
                .iter()
                .map(|to| self.trigger(&resource.name, to))
                .join(", ");
            settings.push(("replace_triggered_by", format!("[{triggers}]")));
        }
        let mut sections =
            (!settings.is_empty()).then(|| aligned(&settings)).into_iter().collect_vec();
        if !resource.precondition.is_null() {
            // A condition has to refer to something.
            let value = &resource.precondition;
            let refers = value.references().next().is_some()
                || value.functions().any(|f| f == Function::Key || f.is_named_value());
            let value = if refers { value.clone() } else { Function::Local.of([value.clone()]) };
            let text = self.expression(&resource.name, &Type::String, &value);
            sections.push(check("precondition", format!("{text} != {}", quote(FORBIDDEN))));
        }
        sections.extend(
            resource.postcondition.then(|| check("postcondition", "self.id != \"\"".to_owned())),
        );
        sections
    }

    fn trigger(&self, site: &str, to: &Reference) -> String {
        let instance = if to.pick == Pick::All {
            String::new()
        } else {
            self.instance(site, to, &to.resource)
        };
        let attribute =
            if to.attribute == OBJECTS { String::new() } else { format!(".{}", to.attribute) };
        format!("{}{instance}{attribute}", self.writer.sibling(&to.resource))
    }

    /// A body that has no blocks.
    fn arguments(
        &mut self,
        site: &str,
        block: &Type,
        values: &Value,
        first: Option<(String, String)>,
    ) -> String {
        let argument = |(name, value): (&String, &Value)| {
            let kind = block.child(&Segment::Key(name.clone())).unwrap_or(&Type::Dynamic);
            (name.clone(), self.expression(site, kind, value))
        };
        aligned(&first.into_iter().chain(values.entries().map(argument)).collect_vec())
    }

    /// A body's arguments, then each of its blocks.
    fn sections(
        &mut self,
        site: &str,
        block: &Type,
        values: &Value,
        first: Option<(String, String)>,
    ) -> Vec<String> {
        let (mut arguments, mut blocks) = (first.into_iter().collect_vec(), Vec::new());
        for (name, value) in values.entries() {
            let kind = block.child(&Segment::Key(name.clone())).unwrap_or(&Type::Dynamic);
            if !kind.is_block() {
                arguments.push((name.clone(), self.expression(site, kind, value)));
                continue;
            }
            let single = std::iter::once(value).filter(|value| matches!(value, Value::Map(_)));
            for body in single.chain(value.items()) {
                blocks.push(braces(
                    name,
                    &self.sections(site, kind.element().unwrap_or(kind), body, None),
                ));
            }
        }
        (!arguments.is_empty()).then(|| aligned(&arguments)).into_iter().chain(blocks).collect()
    }
}
