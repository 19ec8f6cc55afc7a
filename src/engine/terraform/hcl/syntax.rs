//! A syntax tree for the HCL that we write, and the one place that prints it.

use std::fmt::{self, Write as _};

use itertools::Itertools;

use crate::scenario::is_identifier;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Expr {
    /// HCL as it is, such as a number or `var.in`. Never text from a user, unless it is quoted.
    Word(String),
    Text(String),
    /// Texts, and expressions to interpolate between them.
    Template(Vec<Expr>),
    Tuple(Vec<Expr>),
    Object(Vec<(String, Expr)>),
    /// An object from addresses to addresses, as in a module's `providers`.
    Pairs(Vec<(String, String)>),
    Call(&'static str, Vec<Expr>),
    Attribute(Box<Expr>, String),
    Index(Box<[Expr; 2]>),
    Operation(&'static str, Box<[Expr; 2]>),
    Conditional(Box<[Expr; 3]>),
    /// The name of an element, then the collection and what each element becomes.
    For(&'static str, Box<[Expr; 2]>),
    Parenthesised(Box<Expr>),
}

pub(super) type Arguments = Vec<(String, Expr)>;

#[derive(Debug, Clone)]
pub(super) struct Block {
    pub keyword: String,
    pub labels: Vec<String>,
    pub body: Vec<Section>,
}

/// What stands between two blank lines.
#[derive(Debug, Clone)]
pub(super) enum Section {
    Arguments(Arguments),
    Block(Block),
}

pub(super) fn word(word: impl ToString) -> Expr {
    Expr::Word(word.to_string())
}

pub(super) fn text(text: impl ToString) -> Expr {
    Expr::Text(text.to_string())
}

pub(super) fn call(function: &'static str, arguments: impl Into<Vec<Expr>>) -> Expr {
    Expr::Call(function, arguments.into())
}

impl Expr {
    pub(super) fn attribute(self, name: &str) -> Self {
        Self::Attribute(self.into(), name.to_owned())
    }

    pub(super) fn index(self, key: Self) -> Self {
        Self::Index([self, key].into())
    }

    pub(super) fn operate(self, operator: &'static str, other: Self) -> Self {
        Self::Operation(operator, [self, other].into())
    }

    pub(super) fn parenthesised(self) -> Self {
        Self::Parenthesised(self.into())
    }
}

impl Block {
    pub(super) fn new(keyword: &str, labels: &[&str]) -> Self {
        let labels = labels.iter().map(ToString::to_string).collect();
        Self { keyword: keyword.to_owned(), labels, body: Vec::new() }
    }

    /// Adds a group of arguments, which are aligned with each other.
    pub(super) fn arguments(
        mut self,
        group: impl IntoIterator<Item = (impl ToString, Expr)>,
    ) -> Self {
        let group = group.into_iter().map(|(name, value)| (name.to_string(), value)).collect_vec();
        self.body.extend((!group.is_empty()).then_some(Section::Arguments(group)));
        self
    }

    pub(super) fn blocks(mut self, blocks: impl IntoIterator<Item = Self>) -> Self {
        self.body.extend(blocks.into_iter().map(Section::Block));
        self
    }

    pub(super) fn push(&mut self, block: Self) {
        self.body.push(Section::Block(block));
    }

    pub(super) fn unset(&mut self, name: &str) -> &mut Self {
        self.body.retain_mut(|section| {
            let Section::Arguments(group) = section else { return true };
            group.retain(|(other, _)| other != name);
            !group.is_empty()
        });
        self
    }

    /// Puts an argument in its first group, in place of any of that name.
    pub(super) fn set(&mut self, name: &str, value: Expr) {
        match self.unset(name).body.first_mut() {
            Some(Section::Arguments(group)) => group.push((name.to_owned(), value)),
            _ => self.body.insert(0, Section::Arguments(vec![(name.to_owned(), value)])),
        }
    }

    /// Its nested block with this keyword, which is added if it has none.
    pub(super) fn inner(&mut self, keyword: &str) -> &mut Self {
        let is_it = |section: &Section| matches!(section, Section::Block(block) if block.keyword == keyword);
        let at = self.body.iter().position(is_it).unwrap_or_else(|| {
            self.push(Self::new(keyword, &[]));
            self.body.len() - 1
        });
        let Section::Block(block) = &mut self.body[at] else { unreachable!("it is a block") };
        block
    }

    pub(super) fn unless_empty(self) -> Option<Self> {
        Some(self).filter(|block| !block.body.is_empty())
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entry = |(key, value): &(String, Self)| {
            format!("{} = {value}", if is_bare(key) { key.clone() } else { quote(key) })
        };
        let part = |part: &Self| match part {
            // Beside another part, a `$` or a `%` could start an interpolation.
            Self::Text(text) if !text.contains(['$', '%']) => escape(text),
            other => format!("${{{other}}}"),
        };
        match self {
            Self::Word(word) => f.write_str(word),
            Self::Text(text) => f.write_str(&quote(text)),
            Self::Template(parts) => write!(f, "\"{}\"", parts.iter().map(part).format("")),
            Self::Tuple(items) => write!(f, "[{}]", items.iter().format(", ")),
            Self::Object(entries) if entries.is_empty() => f.write_str("{}"),
            Self::Object(entries) => write!(f, "{{ {} }}", entries.iter().map(entry).format(", ")),
            Self::Pairs(pairs) => {
                write!(
                    f,
                    "{{ {} }}",
                    pairs.iter().map(|(to, from)| format!("{to} = {from}")).format(", ")
                )
            }
            Self::Call(name, arguments) => write!(f, "{name}({})", arguments.iter().format(", ")),
            Self::Attribute(object, name) => write!(f, "{object}.{name}"),
            Self::Index(parts) => write!(f, "{}[{}]", parts[0], parts[1]),
            Self::Operation(operator, parts) => write!(f, "{} {operator} {}", parts[0], parts[1]),
            Self::Conditional(parts) => write!(f, "{} ? {} : {}", parts[0], parts[1], parts[2]),
            Self::For(name, parts) => write!(f, "[for {name} in {} : {}]", parts[0], parts[1]),
            Self::Parenthesised(inner) => write!(f, "({inner})"),
        }
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Block(block) => block.fmt(f),
            Self::Arguments(group) => {
                let width = group.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
                group.iter().try_for_each(|(name, value)| writeln!(f, "{name:width$} = {value}"))
            }
        }
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self.labels.iter().map(|label| format!(" {}", quote(label))).join("");
        let indent =
            |line: &str| if line.is_empty() { "\n".to_owned() } else { format!("  {line}\n") };
        let body = self.body.iter().join("\n").lines().map(indent).join("");
        writeln!(
            f,
            "{}{labels} {{{}{body}}}",
            self.keyword,
            if body.is_empty() { "" } else { "\n" }
        )
    }
}

pub(super) fn is_bare(key: &str) -> bool {
    is_identifier(key) && !["for", "null", "true", "false"].contains(&key)
}

/// A string literal in which nothing is a template.
pub(super) fn quote(text: &str) -> String {
    format!("\"{}\"", escape(text))
}

fn escape(text: &str) -> String {
    let mut quoted = String::new();
    for (at, letter) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + letter.len_utf8()..]);
        let _ = match letter {
            '"' | '\\' => write!(quoted, "\\{letter}"),
            '\n' => write!(quoted, "\\n"),
            '\t' => write!(quoted, "\\t"),
            '$' | '%' if after.starts_with('{') && !before.ends_with(letter) => {
                write!(quoted, "{letter}{letter}")
            }
            // HCL would misread an escape by doubling after `$$`, so the brace is escaped instead.
            '{' if before.ends_with("$$") || before.ends_with("%%") => write!(quoted, "\\u007b"),
            _ if letter.is_control() => write!(quoted, "\\u{:04x}", u32::from(letter)),
            _ => write!(quoted, "{letter}"),
        };
    }
    quoted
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
