//! Values as expressions, with the locals, variables and outputs that carry them where they go.

use itertools::Itertools;

use super::Draft;
use super::address::index;
use super::block::check;
use super::syntax::{aligned, braces, is_bare, quote, simple};
use crate::scenario::{
    CHOSEN, Expression, FORBIDDEN, Function, OBJECTS, Pick, Reference, Segment, Type, Value,
    address,
};

impl Draft<'_> {
    /// `site` is the block that it is written in; empty for an output.
    pub(super) fn expression(&mut self, site: &str, kind: &Type, value: &Value) -> String {
        match value {
            Value::String(text) => quote(text),
            Value::Reference(to) => self.reference(site, to),
            Value::Expression(call) => self.function(site, kind, call),
            Value::List(items) | Value::Set(items) => {
                let of = kind.element().unwrap_or(&Type::Dynamic);
                format!("[{}]", items.iter().map(|item| self.expression(site, of, item)).join(", "))
            }
            Value::Map(entries) => {
                // An object must name every field, if only to say null.
                let object = kind.fields().filter(|_| matches!(kind, Type::Object(_)));
                let fields = object.into_iter().flat_map(|fields| fields.keys());
                let entry = |key: &String| {
                    let inner = kind.child(&Segment::Key(key.clone())).unwrap_or(&Type::Dynamic);
                    let name = if is_bare(key) { key.clone() } else { quote(key) };
                    format!("{name} = {}", self.expression(site, inner, value.field(key)))
                };
                let body = entries.keys().chain(fields).sorted().dedup().map(entry).join(", ");
                if body.is_empty() { "{}".to_owned() } else { format!("{{ {body} }}") }
            }
            scalar => scalar.to_string(),
        }
    }

    fn function(&mut self, site: &str, kind: &Type, call: &Expression) -> String {
        let kinds = call
            .function
            .parameters(kind)
            .into_iter()
            .flatten()
            .chain(std::iter::repeat(Type::Dynamic));
        let written = kinds
            .zip(&call.arguments)
            .map(|(kind, one)| self.expression(site, &kind, one))
            .collect_vec();
        let [a, b, c] = [0, 1, 2].map(|at| written.get(at).cloned().unwrap_or_default());
        let (module, is_literal) = (
            address::parent(site),
            !call.arguments.iter().any(|one| one.any(&mut |part| part.is_derived())),
        );
        match call.function {
            Function::Key => format!("tostring({})", self.own_key(site)),
            Function::Concat => format!("\"${{{a}}}-${{{b}}}\""),
            Function::Join => format!("join(\",\", {a})"),
            Function::Length => format!("length({a})"),
            Function::Text => format!("tostring({a})"),
            Function::Choose => format!("({a} == {} ? {b} : {c})", quote(CHOSEN)),
            Function::First => format!("[{a}, {b}][0]"),
            Function::Try => format!("try({a}, {})", self.expression(site, kind, &kind.zero())),
            Function::Add => format!("({a} + {b})"),
            Function::Multiply => format!("({a} * {b})"),
            Function::Third => format!("({a} / 3)"),
            Function::Sensitive => format!("sensitive({a})"),
            Function::Local => self.local(module, a),
            Function::Variable | Function::ValidatedVariable | Function::SensitiveVariable
                if is_literal =>
            {
                self.variable("in", module, call.function, a)
            }
            function => self.detour(module, function, a, is_literal),
        }
    }

    /// A name in `module` for `meaning`, and whether it is a new one.
    fn name(&mut self, module: &str, stem: &'static str, meaning: String) -> (String, bool) {
        let count = self.module(module).names.keys().filter(|(other, _)| *other == stem).count();
        let fresh = self.writer.local_name(
            module,
            &if count == 0 { stem.to_owned() } else { format!("{stem}{}", count + 1) },
        );
        let name = self.module(module).names.entry((stem, meaning)).or_insert(fresh.clone());
        (name.clone(), *name == fresh)
    }

    fn local(&mut self, module: &str, text: String) -> String {
        let (name, is_new) = self.name(module, "value", text.clone());
        self.module(module).locals.extend(is_new.then(|| (name.clone(), text)));
        format!("local.{name}")
    }

    /// A variable of `module`, which its caller sets to `text`. At the root that is its default.
    fn variable(
        &mut self,
        stem: &'static str,
        module: &str,
        function: Function,
        text: String,
    ) -> String {
        let (name, is_new) = self.name(module, stem, format!("{function} {text}"));
        if is_new {
            let mut settings =
                module.is_empty().then(|| ("default", text.clone())).into_iter().collect_vec();
            settings.extend(
                (function == Function::SensitiveVariable).then(|| ("sensitive", "true".to_owned())),
            );
            let mut sections =
                (!settings.is_empty()).then(|| aligned(&settings)).into_iter().collect_vec();
            let validation = || check("validation", format!("var.{name} != {}", quote(FORBIDDEN)));
            sections.extend((function == Function::ValidatedVariable).then(validation));
            self.module(module).variables.push(braces(&format!("variable \"{name}\""), &sections));
            self.module(module).arguments.push((name.clone(), text));
        }
        format!("var.{name}")
    }

    /// Hands `text` from the caller of `module` to the module.
    pub(super) fn import(&mut self, stem: &'static str, module: &str, text: String) -> String {
        self.variable(stem, module, Function::Variable, text)
    }

    /// Makes `text` an output of `module`, and returns its name.
    fn export(&mut self, module: &str, text: String, is_sensitive: bool) -> String {
        let (name, is_new) = self.name(module, "out", text.clone());
        let arguments = [("value", text), ("sensitive", "true".to_owned())];
        let output = is_new.then(|| {
            simple(&format!("output \"{name}\""), &arguments[..=usize::from(is_sensitive)])
        });
        self.module(module).outputs.extend(output);
        name
    }

    /// Sends `text` through a module that does nothing else.
    fn detour(
        &mut self,
        module: &str,
        function: Function,
        text: String,
        is_literal: bool,
    ) -> String {
        let (name, is_new) = self.name(module, "pass", format!("{function} {text}"));
        if is_new {
            let untagged = name.trim_start_matches(&self.writer.local_name(module, ""));
            let inner = address::inside(module, untagged);
            let text = if is_literal { text } else { self.variable("in", &inner, function, text) };
            self.export(&inner, text, function == Function::SensitiveOutput);
            let arguments = [("source".to_owned(), quote(&format!("./{name}")))]
                .into_iter()
                .chain(self.module(&inner).arguments.clone());
            let call = braces(&format!("module \"{name}\""), &[aligned(&arguments.collect_vec())]);
            self.module(module).blocks.push(call);
        }
        format!("module.{name}.out")
    }

    /// The index by which a reference picks one instance of the block `name` on its way.
    pub(super) fn instance(&self, site: &str, to: &Reference, name: &str) -> String {
        if to.pick == Pick::Own && name == to.resource {
            return format!("[{}]", self.own_key(site));
        }
        self.writer
            .step()
            .picked(to, name, None)
            .into_iter()
            .flatten()
            .map(|key| index(&key))
            .collect()
    }

    fn reference(&mut self, site: &str, to: &Reference) -> String {
        let (step, base) = (self.writer.step(), self.writer.sibling(&to.resource));
        let attribute = &to.attribute;
        let selection = match (to.pick, step.keys(&to.resource)) {
            _ if attribute == OBJECTS => String::new(),
            (Pick::All, _) => format!("[*].{attribute}"),
            _ => format!("{}.{attribute}", self.instance(site, to, &to.resource)),
        };
        let is_map = to.pick == Pick::All
            && attribute != OBJECTS
            && step.keys(&to.resource).is_some()
            && !step.is_counted(&to.resource);
        let base = if is_map { format!("values({base})") } else { base };
        let (mut text, rest) = if to.whole || to.pick == Pick::Own {
            (base, selection)
        } else {
            (base + &selection, String::new())
        };
        let is_around_site = |module: &&str| address::covers(module, site);
        for module in address::ancestors(&to.resource).filter(|module| !is_around_site(module)) {
            let (output, call) = (self.export(module, text, false), self.writer.sibling(module));
            text = match step.keys(module) {
                Some(_) if to.pick == Pick::All => {
                    format!("flatten([for one in {call} : one.{output}])")
                }
                _ => format!("{call}{}.{output}", self.instance(site, to, module)),
            };
        }
        let inward =
            address::ancestors(site).filter(|module| !address::covers(module, &to.resource));
        for module in inward.collect_vec().into_iter().rev() {
            text = self.import("in", module, text);
        }
        if to.whole && address::parent(site) == address::parent(&to.resource) {
            text = self.local(address::parent(site), text);
        }
        text + &rest
    }
}
