//! HCL's punctuation: blocks, strings and traversals.

use std::fmt::Write;

use itertools::Itertools;

use crate::engine::Layer;
use crate::scenario::{Path, Segment, Spelling, Type, is_identifier};

pub(super) fn aligned(arguments: &[(impl AsRef<str>, String)]) -> String {
    let width = arguments.iter().map(|(name, _)| name.as_ref().len()).max().unwrap_or_default();
    arguments.iter().map(|(name, value)| format!("{:width$} = {value}\n", name.as_ref())).join("")
}

pub(super) fn braces(header: &str, sections: &[String]) -> String {
    if sections.is_empty() {
        return format!("{header} {{}}\n");
    }
    let indent = |line: &str| if line.is_empty() { "\n".to_owned() } else { format!("  {line}\n") };
    format!("{header} {{\n{}}}\n", sections.join("\n").lines().map(indent).join(""))
}

/// A block with only arguments.
pub(super) fn simple(header: &str, arguments: &[(&str, String)]) -> String {
    braces(header, &[aligned(arguments)])
}

pub(super) fn is_bare(key: &str) -> bool {
    is_identifier(key) && !["for", "null", "true", "false"].contains(&key)
}

/// A path of `ignore_changes`.
pub(super) fn traversal(block: &Type, path: &Path, layer: Layer, spelling: Spelling) -> String {
    let (mut text, mut kind, mut is_single) = (String::new(), Some(block), false);
    for segment in path.segments() {
        // SDKv2 has a list of at most one block in place of a single one.
        text.extend((is_single && layer == Layer::Sdkv2).then_some("[0]"));
        let is_dotted = match spelling {
            _ if matches!(kind, Some(Type::Block(_))) => true,
            // Two numbers in a row would read as one.
            Spelling::Dots => !text.ends_with(|last: char| last.is_ascii_digit()),
            Spelling::Brackets => text.is_empty(),
            _ => kind.is_some_and(|kind| kind.element().is_none()),
        };
        let _ = match segment {
            Segment::Key(key) if is_dotted && is_bare(key) => write!(text, ".{key}"),
            Segment::Key(key) => write!(text, "[{}]", quote(key)),
            Segment::Index(index) if is_dotted => write!(text, ".{index}"),
            Segment::Index(index) => write!(text, "[{index}]"),
            Segment::Any => write!(text, "[*]"),
        };
        is_single = kind
            .and_then(|kind| kind.attribute(segment))
            .is_some_and(|found| matches!(found.kind, Type::Block(_)));
        kind = kind.and_then(|kind| kind.child(segment));
    }
    let text = text.trim_start_matches('.');
    if spelling == Spelling::Quoted && !text.contains('"') { quote(text) } else { text.to_owned() }
}

/// A string literal in which nothing is a template.
pub(super) fn quote(text: &str) -> String {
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
    }
}
