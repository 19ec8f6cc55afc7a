//! The locals, variables, outputs and ephemeral resources that a value passes through.

use super::Draft;
use super::block::{check, output};
use super::syntax::{Block, Expr, call, text, word};
use crate::cloud::ephemeral_suffix;
use crate::plugin::tag;
use crate::scenario::{FORBIDDEN, Function, Repeat, Type, Value, address};

/// A value on its way through a function that returns it.
pub(super) struct Passing<'a> {
    pub function: Function,
    pub kind: &'a Type,
    pub value: Expr,
    pub is_literal: bool,
}

impl Passing<'_> {
    fn plain(value: Expr) -> Self {
        Self { function: Function::Variable, kind: &Type::Dynamic, value, is_literal: false }
    }

    /// What tells it from any other, so that equal ones share a declaration.
    fn meaning(&self) -> String {
        format!("{} {} {}", self.function, constraint(self.kind), self.value)
    }
}

fn constraint(kind: &Type) -> Expr {
    match kind {
        Type::String => word("string"),
        Type::Number => word("number"),
        Type::Bool => word("bool"),
        Type::Dynamic => word("any"),
        Type::List(of) => call("list", [constraint(of)]),
        Type::Set(of) => call("set", [constraint(of)]),
        Type::Map(of) => call("map", [constraint(of)]),
        Type::Object(fields) | Type::Block(fields) => {
            let optional = fields
                .iter()
                .map(|(name, field)| (name.clone(), call("optional", [constraint(&field.kind)])));
            call("object", [Expr::Object(optional.collect())])
        }
    }
}

/// Leaves null attributes out, for `optional()` to put them back.
fn without_nulls(value: Expr) -> Expr {
    match value {
        Expr::Tuple(items) => Expr::Tuple(items.into_iter().map(without_nulls).collect()),
        Expr::Object(entries) => {
            let set = entries.into_iter().filter(|(_, entry)| *entry != word("null"));
            Expr::Object(set.map(|(key, entry)| (key, without_nulls(entry))).collect())
        }
        other => other,
    }
}

impl Draft<'_> {
    /// The generated name for the expression `meaning` in `module`, and whether it was
    /// just created.
    fn name(&mut self, module: &str, stem: &'static str, meaning: String) -> (String, bool) {
        let key = (stem, meaning);
        if let Some(name) = self.module(module).names.get(&key) {
            return (name.clone(), false);
        }
        let count = self.module(module).names.keys().filter(|(other, _)| *other == stem).count();
        let number = if count == 0 { String::new() } else { (count + 1).to_string() };
        let fresh = self.writer.local_name(module, &format!("{stem}{number}"));
        self.module(module).names.insert(key, fresh.clone());
        (fresh, true)
    }

    /// `site` is the block that it is written in.
    pub(super) fn named_value(
        &mut self,
        site: &str,
        passing: Passing<'_>,
        literal: &Value,
    ) -> Expr {
        use Function::*;
        let module = address::parent(site);
        match passing.function {
            Local => self.local(module, passing.value),
            Ephemeral => self.ephemeral_resource(site, passing.value),
            function if function.is_input() => self.input(module, passing, literal),
            EphemeralVariable if passing.is_literal && module.is_empty() => {
                self.input(module, passing, literal)
            }
            Variable | ValidatedVariable | SensitiveVariable | TypedVariable
                if passing.is_literal =>
            {
                self.variable("in", module, passing)
            }
            _ => self.through_module(module, passing),
        }
    }

    pub(super) fn local(&mut self, module: &str, value: Expr) -> Expr {
        let (name, is_new) = self.name(module, "value", value.to_string());
        self.module(module).locals.extend(is_new.then(|| (name.clone(), value)));
        word("local").attribute(&name)
    }

    /// A variable of `module`, which its caller sets. At the root the value is its default.
    fn variable(&mut self, stem: &'static str, module: &str, passing: Passing<'_>) -> Expr {
        let (name, is_new) = self.name(module, stem, passing.meaning());
        let (Passing { function, kind, mut value, .. }, variable) =
            (passing, word("var").attribute(&name));
        if !is_new {
            return variable;
        }
        let mut block = Block::new("variable", &[&name]);
        if function == Function::TypedVariable || function.is_input() {
            block.set("type", constraint(kind));
            value = without_nulls(value);
        }
        match function {
            Function::SensitiveVariable => block.set("sensitive", word(true)),
            Function::ValidatedVariable => {
                block.push(check("validation", variable.clone(), FORBIDDEN))
            }
            Function::DefaultedVariable => {
                block.set("nullable", word(false));
                block.set("default", std::mem::replace(&mut value, word("null")));
            }
            _ if function.is_ephemeral() => block.set("ephemeral", word(true)),
            _ => {}
        }
        if module.is_empty() {
            let is_given = function.is_input() || function.is_ephemeral();
            block.set("default", if is_given { word("null") } else { value.clone() });
        }
        self.module(module).variables.push(block);
        self.module(module).arguments.push((name, value));
        variable
    }

    /// A root variable that is set from outside the config, passed down to `module`.
    fn input(&mut self, module: &str, passing: Passing<'_>, literal: &Value) -> Expr {
        let (function, written) = (passing.function, without_nulls(passing.value.clone()));
        // Flags and the environment take a string as it is, and any other type as HCL.
        let is_raw = *passing.kind == Type::String;
        let given = literal.as_str().filter(|_| is_raw).map_or(written.to_string(), str::to_owned);
        let variable = self.variable("given", "", passing);
        let name = variable.to_string().trim_start_matches("var.").to_owned();
        let suffix = ephemeral_suffix(&tag(self.writer.prefix.unwrap_or_default()), 0);
        match function {
            Function::FlagVariable => self.flags.insert(name, given),
            Function::FileVariable => self.definitions.insert(name, written.to_string()),
            Function::EnvironmentVariable => self.env.insert(format!("TF_VAR_{name}"), given),
            _ => self.env.insert(format!("TF_VAR_{name}"), given + &suffix),
        };
        let way: Vec<&str> = [module].into_iter().chain(address::ancestors(module)).collect();
        let inward = way.into_iter().rev().filter(|module| !module.is_empty());
        inward.fold(variable, |value, module| self.pass_in("in", module, value))
    }

    /// It has instances and a postcondition if the block at `site` has.
    fn ephemeral_resource(&mut self, site: &str, input: Expr) -> Expr {
        let (writer, module) = (self.writer, address::parent(site));
        let Some(user) = writer.step().resource(site) else { return input };
        let (name, is_new) = self.name(module, "lease", format!("{site} {input}"));
        let kind = writer.type_name(&user.kind);
        let repetition = user.repeat.as_ref().map(|repeat| match repeat {
            Repeat::ForEach(_) => {
                (("for_each", call("toset", [Expr::Tuple(vec![text("x")])])), text("x"))
            }
            _ => (("count", word(2)), word(1)),
        });
        let (argument, key) = repetition.unzip();
        let postcondition =
            user.postcondition.then(|| check("postcondition", word("self.token"), ""));
        let block = Block::new("ephemeral", &[&kind, &name])
            .arguments(argument.into_iter().chain([("input", input)]))
            .blocks(Block::new("lifecycle", &[]).blocks(postcondition).unless_empty());
        self.module(module).blocks.extend(is_new.then_some(block));
        key.into_iter()
            .fold(word(format!("ephemeral.{kind}.{name}")), Expr::index)
            .attribute("token")
    }

    /// Hands `value` from the caller of `module` to the module.
    pub(super) fn pass_in(&mut self, stem: &'static str, module: &str, value: Expr) -> Expr {
        self.variable(stem, module, Passing::plain(value))
    }

    /// Makes `value` an output of `module`, and returns its name.
    pub(super) fn pass_out(&mut self, module: &str, value: Expr) -> String {
        let (name, is_new) = self.name(module, "out", value.to_string());
        self.module(module).outputs.extend(is_new.then(|| output(&name, value, false)));
        name
    }

    /// Sends a value through a module that does nothing else.
    fn through_module(&mut self, module: &str, passing: Passing<'_>) -> Expr {
        let (name, is_new) = self.name(module, "pass", passing.meaning());
        if is_new {
            let untagged = name.trim_start_matches(&self.writer.local_name(module, ""));
            let (inner, Passing { function, kind, .. }) =
                (address::inside(module, untagged), &passing);
            let (function, kind) = (*function, *kind);
            // Before 1.12, Terraform's ephemeral outputs take only ephemeral values.
            let is_of_variable = function == Function::DefaultedVariable || function.is_ephemeral();
            let value = match passing.is_literal && !is_of_variable {
                true => passing.value,
                false => self.variable("in", &inner, passing),
            };
            let mut block = output("out", value, function == Function::SensitiveOutput);
            match function {
                Function::TypedOutput => block.set("type", constraint(kind)),
                Function::DeprecatedOutput => block.set("deprecated", text("Use another.")),
                _ if function.is_ephemeral() => block.set("ephemeral", word(true)),
                _ => {}
            }
            self.module(&inner).outputs.push(block);
            let source = ("source".to_owned(), text(format!("./{name}")));
            let arguments = [source].into_iter().chain(self.module(&inner).arguments.clone());
            self.module(module).blocks.push(Block::new("module", &[&name]).arguments(arguments));
        }
        word("module").attribute(&name).attribute("out")
    }
}
