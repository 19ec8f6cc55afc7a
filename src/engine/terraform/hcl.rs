//! Configs as HCL that a person would write.

use std::fmt::Write;

use itertools::Itertools;

use crate::engine::{Layer, PROVIDER, type_name};
use crate::scenario::{LABEL, Path, Resource, Schemas, Segment, Step, Type, Value, is_identifier};

/// No registry has this, so nothing can be fetched in our provider's place.
pub(crate) const PROVIDER_SOURCE: &str = "samestate.test/samestate/sim";

pub(crate) fn preamble(on_http_backend: bool) -> String {
    let backend = if on_http_backend { "  backend \"http\" {}\n" } else { "" };
    format!(
        "terraform {{\n{backend}  required_providers {{\n    \
         {PROVIDER} = {{ source = \"{PROVIDER_SOURCE}\" }}\n  }}\n}}\n"
    )
}

/// Writes one step's resources.
pub(crate) struct Writer<'a> {
    pub step: &'a Step,
    pub schemas: &'a Schemas,
    /// The prefix of our provider's types; none for the engine's own `terraform_data`.
    pub prefix: Option<&'a str>,
    pub layer: Layer,
}

impl Writer<'_> {
    pub(crate) fn config(&self) -> String {
        self.step.resources.iter().map(|resource| self.resource(resource)).join("\n")
    }

    fn type_name(&self, kind: &str) -> String {
        self.prefix.map_or_else(|| kind.to_owned(), |prefix| type_name(prefix, kind))
    }

    pub(crate) fn address(&self, name: &str) -> String {
        let kind = self.step.resource(name).map_or("", |resource| &resource.kind);
        format!("{}.{name}", self.type_name(kind))
    }

    fn resource(&self, resource: &Resource) -> String {
        let block = self.schemas.get(&resource.kind).cloned().unwrap_or_default().block();
        let values = if self.prefix.is_some() {
            resource.labelled_values()
        } else {
            resource.values.clone()
        };
        let mut sections = self.sections(&block, &values);
        if !resource.depends_on.is_empty() {
            let needed = resource.depends_on.iter().map(|name| self.address(name)).join(", ");
            sections.push(format!("depends_on = [{needed}]\n"));
        }
        let mut lifecycle = Vec::new();
        if resource.create_before_destroy {
            lifecycle.push(("create_before_destroy", "true".to_owned()));
        }
        if resource.ignore_changes.contains(&Path::default()) {
            lifecycle.push(("ignore_changes", "all".to_owned()));
        } else if !resource.ignore_changes.is_empty() {
            let paths = resource
                .ignore_changes
                .iter()
                .map(|path| traversal(&block, path, self.layer))
                .join(", ");
            lifecycle.push(("ignore_changes", format!("[{paths}]")));
        }
        if !lifecycle.is_empty() {
            sections.push(braces("lifecycle", &[aligned(&lifecycle)]));
        }
        braces(
            &format!("resource \"{}\" \"{}\"", self.type_name(&resource.kind), resource.name),
            &sections,
        )
    }

    /// A body's arguments, then each of its blocks.
    fn sections(&self, block: &Type, values: &Value) -> Vec<String> {
        let (mut arguments, mut blocks) = (Vec::new(), Vec::new());
        for (name, value) in values.entries().sorted_by_key(|(name, _)| *name != LABEL) {
            let kind = block.child(&Segment::Key(name.clone()));
            match kind.filter(|kind| kind.is_block()) {
                None => arguments.push((name.as_str(), self.expression(kind, value))),
                Some(kind) => {
                    let single =
                        std::iter::once(value).filter(|value| matches!(value, Value::Map(_)));
                    let inner = kind.element().unwrap_or(kind);
                    let bodies = single.chain(value.items()).map(|body| self.sections(inner, body));
                    blocks.extend(bodies.map(|body| braces(name, &body)));
                }
            }
        }
        (!arguments.is_empty()).then(|| aligned(&arguments)).into_iter().chain(blocks).collect()
    }

    fn expression(&self, kind: Option<&Type>, value: &Value) -> String {
        match value {
            Value::String(text) => quote(text),
            Value::Reference(to) => format!("{}.{}", self.address(&to.resource), to.attribute),
            Value::List(items) | Value::Set(items) => {
                let of = kind.and_then(Type::element);
                format!("[{}]", items.iter().map(|item| self.expression(of, item)).join(", "))
            }
            Value::Map(entries) => {
                // An object must name every field, if only to say null.
                let fields =
                    kind.and_then(Type::fields).into_iter().flat_map(|fields| fields.keys());
                let entry = |key: &String| {
                    let inner = kind.and_then(|kind| kind.child(&Segment::Key(key.clone())));
                    let is_bare =
                        is_identifier(key) && !["for", "null", "true", "false"].contains(&&**key);
                    let name = if is_bare { key.clone() } else { quote(key) };
                    format!("{name} = {}", self.expression(inner, value.field(key)))
                };
                let body = entries.keys().chain(fields).sorted().dedup().map(entry).join(", ");
                if body.is_empty() { "{}".to_owned() } else { format!("{{ {body} }}") }
            }
            scalar => scalar.to_string(),
        }
    }
}

fn aligned(arguments: &[(&str, String)]) -> String {
    let width = arguments.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
    arguments.iter().map(|(name, value)| format!("{name:width$} = {value}\n")).join("")
}

fn braces(header: &str, sections: &[String]) -> String {
    if sections.is_empty() {
        return format!("{header} {{}}\n");
    }
    let indent = |line: &str| if line.is_empty() { "\n".to_owned() } else { format!("  {line}\n") };
    format!("{header} {{\n{}}}\n", sections.join("\n").lines().map(indent).join(""))
}

fn traversal(block: &Type, path: &Path, layer: Layer) -> String {
    let (mut text, mut kind, mut is_single) = (String::new(), Some(block), false);
    for segment in path.segments() {
        let _ = match segment {
            Segment::Key(key) if matches!(kind, Some(Type::Map(_))) => {
                write!(text, "[{}]", quote(key))
            }
            // SDKv2 has a list of at most one block in place of a single one.
            Segment::Key(key) if is_single && layer == Layer::Sdkv2 => write!(text, "[0].{key}"),
            Segment::Key(key) => write!(text, ".{key}"),
            Segment::Index(index) => write!(text, "[{index}]"),
            Segment::Any => write!(text, "[*]"),
        };
        is_single = kind
            .and_then(|kind| kind.attribute(segment))
            .is_some_and(|found| matches!(found.kind, Type::Block(_)));
        kind = kind.and_then(|kind| kind.child(segment));
    }
    text.trim_start_matches('.').to_owned()
}

/// A string literal in which nothing is a template.
fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for (at, letter) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + letter.len_utf8()..]);
        let _ = match letter {
            '"' | '\\' => write!(quoted, "\\{letter}"),
            '\n' => write!(quoted, "\\n"),
            '\t' => write!(quoted, "\\t"),
            '$' | '%' if after.starts_with('{') && !before.ends_with(letter) => {
                write!(quoted, "{letter}{letter}")
            }
            // Doubling would be misread after another `$`, so the brace is spelt out there.
            '{' if before.ends_with("$$") || before.ends_with("%%") => write!(quoted, "\\u007b"),
            _ if letter.is_control() => write!(quoted, "\\u{:04x}", u32::from(letter)),
            _ => write!(quoted, "{letter}"),
        };
    }
    quoted + "\""
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::scenario::Feature;
    use crate::strategies::scenarios_with;

    #[test]
    fn templates_are_escaped() {
        assert_eq!(quote("${a} %{b} $${c} $"), r#""$${a} %%{b} $$\u007bc} $""#);
    }

    proptest! {
        #[test]
        fn text_stays_text(text in "[a\"\\\\\n\r\u{0}é{} ]{0,8}") {
            let body = ::hcl::parse(&format!("x = {}\n", quote(&text))).unwrap();
            prop_assert_eq!(&body.attributes().next().unwrap().expr, &::hcl::Expression::String(text));
        }

        #[test]
        fn configs_parse(scenario in scenarios_with(Feature::core())) {
            for (index, step) in scenario.steps.iter().enumerate() {
                let config = Writer { step, schemas: &scenario.schemas_at(index), prefix: Some(""), layer: Layer::Native }.config();
                prop_assert_eq!(::hcl::parse(&config).unwrap().blocks().count(), step.resources.len());
            }
        }
    }
}
