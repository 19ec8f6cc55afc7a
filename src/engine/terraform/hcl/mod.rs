//! Configs as HCL that a person would write.

pub(crate) mod address;
mod block;
mod encryption;
mod expression;
mod form;
mod import;
mod json;
mod mistake;
mod named_value;
mod provider;
mod reference;
mod syntax;

use std::collections::BTreeMap;

use itertools::Itertools;

pub(crate) use self::block::PROVISIONED;
pub(crate) use self::form::FormOutputs;
pub(crate) use self::provider::{FORK_SOURCE, PROVIDER_SOURCE};
use self::syntax::{Arguments, Block, word};
use crate::cloud::Operation;
use crate::engine::Layer;
use crate::plugin::{other_type, tag, type_name};
use crate::scenario::{
    Command, Function, ImportForm, Mode, Removal, Resource, Scenario, Schemas, Step, Type, Value,
    address as ours,
};

/// The engine's own resource type. It only ever helps an expression or a mistake, and is not kept.
pub(crate) const BUILT_IN: &str = "terraform_data";

/// The settings of the root module, which all scenarios of a pack share.
pub(crate) fn preamble(on_http_backend: bool, has_fork: bool) -> String {
    Block::new("terraform", &[])
        .blocks(on_http_backend.then(|| Block::new("backend", &["http"])))
        .blocks([provider::requirements(&[], has_fork)])
        .to_string()
        + &has_fork.then(provider::fork).iter().map(|block| format!("\n{block}")).join("")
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

/// The text of each file, by its path.
pub(crate) type Files = BTreeMap<String, String>;

/// All that a step's command is given.
pub(crate) struct Config {
    pub files: Files,
    /// The folder of each module but the root.
    pub folders: Vec<String>,
    /// The `-var` flags.
    pub flags: Vec<String>,
    /// Those for the apply of a saved plan.
    pub flags_at_apply: Vec<String>,
    pub env: BTreeMap<String, String>,
}

/// A config that is being written. A reference across modules adds variables and outputs to them.
struct Draft<'a> {
    writer: &'a Writer<'a>,
    modules: BTreeMap<String, Module>,
    /// Those that hold no module.
    files: Files,
    /// The values of root variables, by how they are given.
    flags: BTreeMap<String, String>,
    flags_at_apply: BTreeMap<String, String>,
    definitions: BTreeMap<String, String>,
    env: BTreeMap<String, String>,
}

#[derive(Default)]
struct Module {
    /// What its caller passes.
    arguments: Arguments,
    variables: Vec<Block>,
    locals: Arguments,
    blocks: Vec<Block>,
    outputs: Vec<Block>,
    calls_provider: bool,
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

    fn type_of(&self, block: &Resource) -> String {
        let name = self.type_name(&block.kind);
        if block.other_type { other_type(&name) } else { name }
    }

    /// The path of a file. Members of a pack share the root folder, so its name tells whose it is.
    fn path(&self, module: &str, name: &str) -> String {
        let name = tag(self.prefix.unwrap_or_default()) + name;
        if module.is_empty() { name } else { format!("{}/{name}", self.folder(module)) }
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

    /// `forms` says which forms of the step's expressions to write.
    pub(crate) fn config(&self, forms: &FormOutputs) -> Config {
        let (modules, files, flags, flags_at_apply, definitions, env) = Default::default();
        let mut draft =
            Draft { writer: self, modules, files, flags, flags_at_apply, definitions, env };
        draft.blocks(forms);
        let Draft { modules, mut files, flags, flags_at_apply, definitions, env, .. } = draft;
        let main = if self.scenario.json_syntax { "main.tf.json" } else { "main.tf" };
        files.extend(
            modules.iter().map(|(name, own)| (self.path(name, main), self.text(name, own))),
        );
        let definitions =
            definitions.iter().map(|(name, value)| format!("{name} = {value}\n")).join("");
        files.extend(
            (!definitions.is_empty()).then(|| (self.path("", "given.auto.tfvars"), definitions)),
        );
        let [flags, flags_at_apply] = [flags, flags_at_apply]
            .map(|all| all.iter().map(|(name, value)| format!("-var={name}={value}")).collect());
        Config {
            files,
            folders: modules.keys().skip(1).map(|name| self.folder(name)).collect(),
            flags,
            flags_at_apply,
            env,
        }
    }

    fn text(&self, name: &str, module: &Module) -> String {
        let step = self.step();
        let is_here = |one: &str| ours::parent(one) == name;
        let uses_provider = |one: &Resource| {
            is_here(&one.name) && (!one.is_module() || self.providers_for(one).is_some())
        };
        let is_passed_one =
            || step.resource(name).and_then(|own| self.providers_for(own)).is_some();
        let needs_provider = !name.is_empty()
            && self.prefix.is_some()
            && (step.resources.iter().any(uses_provider)
                || step.disabled().any(is_here)
                || module.calls_provider
                || is_passed_one());
        let required = || provider::requirements(&self.aliases_in(name), false);
        let head = needs_provider.then(|| Block::new("terraform", &[]).blocks([required()]));
        let head = head.or(step.encryption.filter(|_| name.is_empty()).map(encryption::settings));
        let locals = Block::new("locals", &[]).arguments(module.locals.clone()).unless_empty();
        let mut blocks =
            itertools::chain!(&head, &module.variables, &locals, &module.blocks, &module.outputs);
        if self.scenario.json_syntax { json::file(blocks) } else { blocks.join("\n") }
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

    fn blocks(&mut self, forms: &FormOutputs) {
        let (step, mut written) = (self.writer.step(), BTreeMap::<&str, Block>::new());
        let is_written =
            |one: &&Resource| !one.is_module() && !one.imports_as(ImportForm::Generated);
        for resource in step.resources.iter().filter(is_written) {
            written.insert(&resource.name, self.resource(resource));
        }
        self.disabled();
        self.outputs();
        self.configurations();
        self.forms(forms);
        // Innermost first, since a module's inputs may have to be passed through its parent.
        for module in step.resources.iter().rev().filter(|resource| resource.is_module()) {
            written.insert(&module.name, self.module_call(module));
        }
        for resource in &step.resources {
            let mut block = written.remove(resource.name.as_str());
            let mistake = step.mistake.as_ref().filter(|mistake| mistake.block == resource.name);
            if let Some((mistake, block)) = mistake.zip(block.as_mut()) {
                self.mistake(mistake, resource, block);
            }
            self.module(ours::parent(&resource.name)).blocks.extend(block);
        }
        self.refactorings();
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
            let other_type = writer.scenario.block_named(name).is_some_and(|own| own.other_type);
            let block =
                self.resource(&Resource { values, other_type, ..Resource::new(name, kind) });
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
                .arguments([("destroy", word(*how != Removal::Forget))]);
            let provisioner =
                (*how == Removal::Deprovision).then(|| self.provisioner(Operation::Deprovision));
            let removed =
                Block::new("removed", &[]).arguments([("from", from)]).blocks(provisioner);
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
    let modules = folders.into_iter().map(entry);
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
        fn configs_parse(scenario in scenarios_with(&Feature::all() - &[Feature::EdgeNumber, Feature::Spelling, Feature::RareAddress, Feature::JsonSyntax, Feature::Mistake, Feature::GenerateConfig].into())) {
            let dialect = Dialect { layer: Layer::Native, removed_has_lifecycle: true };
            for (index, step) in scenario.steps.iter().enumerate() {
                let files = Writer { scenario: &scenario, index, schemas: &scenario.schemas_at(index), prefix: Some(""), dialect }.config(&FormOutputs::new()).files;
                let bodies = files.values().map(|text| ::hcl::parse(text).unwrap()).collect_vec();
                let resources = bodies.iter().flat_map(|body| body.blocks()).filter(|block| ["resource", "data"].contains(&block.identifier()));
                let declared = step.resources.iter().filter(|one| !one.is_module()).count();
                prop_assert_eq!(resources.count(), declared + step.disabled().count());
            }
        }
    }
}
