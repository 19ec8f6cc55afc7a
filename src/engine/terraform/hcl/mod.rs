//! Configs as HCL that a person would write.

pub(crate) mod address;
mod block;
mod expression;
mod reference;
mod syntax;

use std::collections::BTreeMap;

use itertools::Itertools;

pub(crate) use self::block::PROVISIONED;
use self::syntax::{Arguments, Block, Expr, call, text, word};
use crate::cloud::imported_id;
use crate::engine::Layer;
use crate::plugin::{PROVIDER, tag, type_name};
use crate::scenario::origin::{Piece, importer_of, pieces};
use crate::scenario::{
    Command, Function, Mode, Removal, Resource, Scenario, Schema, Schemas, Step, Type, Value,
    address as ours,
};

/// No registry has this, so nothing can be fetched in our provider's place.
pub(crate) const PROVIDER_SOURCE: &str = "samestate.test/samestate/sim";

fn settings(on_http_backend: bool) -> Block {
    let source = Expr::Object(vec![("source".into(), text(PROVIDER_SOURCE))]);
    let required = Block::new("required_providers", &[]).arguments([(PROVIDER, source)]);
    Block::new("terraform", &[])
        .blocks(on_http_backend.then(|| Block::new("backend", &["http"])))
        .blocks([required])
}

pub(crate) fn preamble(on_http_backend: bool) -> String {
    settings(on_http_backend).to_string()
}

/// What a config's spelling depends on.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Dialect {
    pub layer: Layer,
    /// Whether `removed` blocks take a `lifecycle` block. Without one, they always
    /// forget the object.
    pub removed_has_lifecycle: bool,
}

/// Writes one step's config.
pub(crate) struct Writer<'a> {
    pub scenario: &'a Scenario,
    pub index: usize,
    pub schemas: &'a Schemas,
    /// The prefix of our provider's types; none for the engine's own `terraform_data`.
    pub prefix: Option<&'a str>,
    pub dialect: Dialect,
}

/// The HCL text of each module, by its folder. The root module's folder is the empty string.
pub(crate) type Files = BTreeMap<String, String>;

/// A config that is being written. A reference across modules adds variables and outputs to them.
struct Draft<'a> {
    writer: &'a Writer<'a>,
    modules: BTreeMap<String, Module>,
}

#[derive(Default)]
struct Module {
    /// What its caller passes.
    arguments: Arguments,
    variables: Vec<Block>,
    locals: Arguments,
    blocks: Vec<Block>,
    outputs: Vec<Block>,
    /// The generated names so far, such as `in2`, by their stem and the expression that they hold.
    names: BTreeMap<(&'static str, String), String>,
}

impl<'a> Writer<'a> {
    pub(crate) fn step(&self) -> &'a Step {
        &self.scenario.steps[self.index]
    }

    fn type_name(&self, kind: &str) -> String {
        self.prefix.map_or_else(|| kind.to_owned(), |prefix| type_name(prefix, kind))
    }

    /// A name to declare in `module`. The root module is shared with the other scenarios of the
    /// pack, so names there get the member's tag.
    fn local_name(&self, module: &str, name: &str) -> String {
        if module.is_empty() {
            tag(self.prefix.unwrap_or_default()) + name
        } else {
            name.to_owned()
        }
    }

    fn folder(&self, module: &str) -> String {
        if module.is_empty() {
            String::new()
        } else {
            self.local_name("", &module.replace('.', "/"))
        }
    }

    pub(crate) fn files(&self) -> Files {
        let (step, mut draft) = (self.step(), Draft { writer: self, modules: BTreeMap::new() });
        let mut written: BTreeMap<&str, Block> = BTreeMap::new();
        for resource in step.resources.iter().filter(|resource| !resource.is_module()) {
            written.insert(&resource.name, draft.resource(resource));
        }
        draft.disabled();
        draft.outputs();
        // Innermost first, since a module's inputs may have to be passed through its parent.
        for module in step.resources.iter().rev().filter(|resource| resource.is_module()) {
            written.insert(&module.name, draft.module_call(module));
        }
        for resource in &step.resources {
            draft
                .module(ours::parent(&resource.name))
                .blocks
                .extend(written.remove(resource.name.as_str()));
        }
        draft.refactorings();
        draft
            .modules
            .iter()
            .map(|(name, module)| (self.folder(name), self.text(name, module)))
            .collect()
    }

    fn text(&self, name: &str, module: &Module) -> String {
        let uses_provider = |one: &Resource| !one.is_module() && ours::parent(&one.name) == name;
        let needs_provider = !name.is_empty()
            && self.prefix.is_some()
            && (self.step().resources.iter().any(uses_provider)
                || self.step().disabled().any(|one| ours::parent(one) == name));
        let locals = Block::new("locals", &[]).arguments(module.locals.clone()).unless_empty();
        let head = needs_provider.then(|| settings(false));
        head.iter()
            .chain(&module.variables)
            .chain(&locals)
            .chain(&module.blocks)
            .chain(&module.outputs)
            .join("\n")
    }

    /// Whether an output of `value` needs `sensitive = true`. State keeps sensitive marks that the
    /// config has dropped, so a mark from any earlier step may reach the output.
    fn may_be_sensitive(&self, value: &Value) -> bool {
        let is_marked = |value: &Value| value.functions().any(Function::is_marking);
        let has_marks = self
            .schemas
            .values()
            .any(|schema| schema.block().holds(&|attribute| attribute.sensitive))
            || self.scenario.steps[..=self.index].iter().flat_map(Step::values).any(is_marked);
        is_marked(value) || (has_marks && value.references().next().is_some())
    }
}

impl Draft<'_> {
    fn module(&mut self, name: &str) -> &mut Module {
        self.modules.entry(name.to_owned()).or_default()
    }

    /// Writes the resources that have `enabled = false`, each with only its required attributes.
    fn disabled(&mut self) {
        let writer = self.writer;
        for name in writer.step().disabled() {
            let kind = writer.scenario.kind_of(name).unwrap_or_default();
            let attributes =
                writer.schemas.get(kind).into_iter().flat_map(|schema| &schema.attributes);
            let required = attributes.filter(|(_, attribute)| attribute.mode == Mode::Required);
            let values =
                Value::map(required.map(|(name, attribute)| (name, attribute.kind.zero())));
            let block = self.resource(&Resource { values, ..Resource::new(name, kind) });
            self.module(ours::parent(name)).blocks.push(block);
        }
    }

    fn outputs(&mut self) {
        let writer = self.writer;
        self.module("");
        for (name, value) in &writer.step().outputs {
            let expression = self.expression("", &Type::Dynamic, value);
            let name = writer.local_name("", name);
            self.module("").outputs.push(block::output(
                &name,
                expression,
                writer.may_be_sensitive(value),
            ));
        }
    }

    /// Writes the `import` block for the first instance. A real provider has no pre-existing object
    /// to import, so a second resource block imports the object that the first one created.
    fn import_blocks(&mut self, resource: &Resource) -> Vec<Block> {
        let (writer, name) = (self.writer, resource.name.as_str());
        let import =
            |to: String, id| Block::new("import", &[]).arguments([("to", word(to)), ("id", id)]);
        let Some(Schema { origin: Some(origin), attributes, .. }) =
            writer.schemas.get(&resource.kind)
        else {
            let first = writer.step().instances(name).into_iter().take(1);
            return first
                .map(|first| import(writer.address(&first), text(imported_id(&first))))
                .collect();
        };
        let own = writer.address(name);
        let part = |piece| match piece {
            Piece::Text(literal) => text(literal),
            Piece::Name(name) if attributes.get(name).is_some_and(|own| own.sensitive) => {
                call("nonsensitive", [word(&own).attribute(name)])
            }
            Piece::Name(name) => word(&own).attribute(name),
        };
        let parts = pieces(origin.import_id.as_deref().unwrap_or("${id}")).into_iter().map(part);
        let id = parts
            .exactly_one()
            .unwrap_or_else(|all| call("join", [text(""), Expr::Tuple(all.collect())]));
        vec![
            import(importer_of(&own), id),
            self.resource(&Resource { name: importer_of(name), ..resource.clone() }),
        ]
    }

    /// Writes `moved` and `removed` blocks in the innermost module that can express them, and
    /// `import` blocks at the root.
    fn refactorings(&mut self) {
        let (writer, step) = (self.writer, self.writer.step());
        for one in step.moved.iter().filter(|_| step.command != Command::StateMove) {
            let [from, to] =
                [&one.from, &one.to].map(|end| word(writer.address_within(end, one.depth())));
            let home = ours::spell(ours::hops(&one.to).into_iter().take(one.depth()));
            self.module(&home)
                .blocks
                .push(Block::new("moved", &[]).arguments([("from", from), ("to", to)]));
        }
        for (name, how) in step.removed.iter().filter(|(_, how)| **how != Removal::Disable) {
            let home = ours::ancestors(name)
                .find(|module| step.resource(module).is_some())
                .unwrap_or_default();
            let from = word(writer.address_within(name, ours::hops(home).len()));
            let lifecycle = Block::new("lifecycle", &[])
                .arguments([("destroy", word(*how == Removal::Destroy))]);
            let removed = Block::new("removed", &[]).arguments([("from", from)]);
            self.module(home)
                .blocks
                .push(removed.blocks(writer.dialect.removed_has_lifecycle.then_some(lifecycle)));
        }
        for resource in step.resources.iter().filter(|resource| resource.import) {
            let blocks = self.import_blocks(resource);
            self.module("").blocks.extend(blocks);
        }
    }
}

/// The `modules.json` that `init` would write for these local modules, so that `init` need not run.
pub(crate) fn manifest<'a>(folders: impl IntoIterator<Item = &'a String>) -> String {
    let entry = |folder: &String| {
        let source = format!("./{}", folder.rsplit('/').next().unwrap_or_default());
        serde_json::json!({"Key": folder.replace('/', "."), "Source": source, "Dir": folder})
    };
    let root = serde_json::json!({"Key": "", "Source": "", "Dir": "."});
    let modules = folders.into_iter().filter(|folder| !folder.is_empty()).map(entry);
    serde_json::json!({"Modules": modules.chain([root]).collect_vec()}).to_string()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::scenario::Feature;
    use crate::strategies::scenarios_with;

    proptest! {
        #[test]
        fn configs_parse(scenario in scenarios_with(&Feature::all() - &[Feature::EdgeNumber, Feature::Spelling].into())) {
            let dialect = Dialect { layer: Layer::Native, removed_has_lifecycle: true };
            for (index, step) in scenario.steps.iter().enumerate() {
                let files = Writer { scenario: &scenario, index, schemas: &scenario.schemas_at(index), prefix: Some(""), dialect }.files();
                let bodies = files.values().map(|text| ::hcl::parse(text).unwrap()).collect_vec();
                let resources = bodies.iter().flat_map(|body| body.blocks()).filter(|block| block.labels.len() == 2);
                let declared = step.resources.iter().filter(|one| !one.is_module()).count();
                prop_assert_eq!(resources.count(), declared + step.disabled().count());
            }
        }
    }
}
