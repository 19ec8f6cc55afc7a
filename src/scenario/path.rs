//! Paths into values: `rule[0].tags["a.b"]`, and `rule[*].weight` to match many.

use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

/// One step of a [`Path`].
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Segment {
    /// An attribute, a map key, or the key of a block in a set.
    Key(String),
    /// A position in a list.
    Index(usize),
    /// Every element.
    Any,
}

/// A place in a value. The empty path is the whole value.
#[derive(
    Debug,
    Clone,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    SerializeDisplay,
    DeserializeFromStr,
)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
pub struct Path(Vec<Segment>);

impl Path {
    pub(crate) fn new(segments: impl IntoIterator<Item = Segment>) -> Self {
        Self(segments.into_iter().collect())
    }

    pub(crate) fn attribute(name: &str) -> Self {
        Self(vec![Segment::Key(name.to_owned())])
    }

    /// Its steps, outermost first.
    pub fn segments(&self) -> &[Segment] {
        &self.0
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.0.is_empty()
    }

    /// The top-level attribute that the path starts with: `rule` for `rule[0].size`.
    pub(crate) fn root(&self) -> Option<&str> {
        if let Some(Segment::Key(name)) = self.0.first() { Some(name) } else { None }
    }

    pub(crate) fn join(&self, segment: Segment) -> Self {
        Self::new(self.0.iter().cloned().chain([segment]))
    }

    pub(crate) fn join_key(&self, key: &str) -> Self {
        self.join(Segment::Key(key.to_owned()))
    }

    pub(crate) fn prefix(&self, length: usize) -> Self {
        Self::new(self.0.iter().take(length).cloned())
    }

    pub(crate) fn concat(&self, rest: &Self) -> Self {
        Self::new(self.0.iter().chain(&rest.0).cloned())
    }

    pub(crate) fn split_last(&self) -> Option<(Self, &Segment)> {
        self.0.split_last().map(|(last, parent)| (Self(parent.to_vec()), last))
    }

    pub(crate) fn has_wildcard(&self) -> bool {
        self.0.contains(&Segment::Any)
    }

    /// Whether `other` is this path or lies below it. `[*]` matches any segment.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.0.len() <= other.0.len() && self.overlaps(other)
    }

    /// Whether either path is a prefix of the other. `[*]` matches any segment.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(a, b)| a == b || [a, b].contains(&&Segment::Any))
    }
}

/// Whether `text` can be written without quotes.
pub(crate) fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic()) && text.chars().all(is_word)
}

fn is_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_whole() {
            return f.write_str("*");
        }
        self.0.iter().enumerate().try_for_each(|(at, segment)| match segment {
            Segment::Key(key) if is_identifier(key) && at == 0 => f.write_str(key),
            Segment::Key(key) if is_identifier(key) => write!(f, ".{key}"),
            Segment::Key(key) => write!(f, "[{}]", serde_json::Value::from(key.as_str())),
            Segment::Index(index) => write!(f, "[{index}]"),
            Segment::Any => f.write_str("[*]"),
        })
    }
}

impl FromStr for Path {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut segments = Vec::new();
        let mut rest = if text == "*" { "" } else { text };
        while !rest.is_empty() || text.is_empty() {
            let (segment, after) = next_segment(rest, segments.is_empty()).ok_or_else(|| {
                format!(
                    r#"`{text}` is not a path; write it like rule[0].tags["a b"] or rule[*].size"#
                )
            })?;
            segments.push(segment);
            rest = after;
        }
        Ok(Self(segments))
    }
}

fn next_segment(text: &str, first: bool) -> Option<(Segment, &str)> {
    let Some(inner) = text.strip_prefix('[') else {
        let text = if first { text } else { text.strip_prefix('.')? };
        let (name, rest) = text.split_at(text.find(|c| !is_word(c)).unwrap_or(text.len()));
        return match rest.strip_prefix('*') {
            Some(rest) if name.is_empty() => Some((Segment::Any, rest)),
            _ => (!name.is_empty()).then(|| (Segment::Key(name.to_owned()), rest)),
        };
    };
    if inner.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(inner).into_iter::<String>();
        let key = strings.next()?.ok()?;
        return Some((Segment::Key(key), inner[strings.byte_offset()..].strip_prefix(']')?));
    }
    let (index, rest) = inner.split_once(']')?;
    Some((if index == "*" { Segment::Any } else { Segment::Index(index.parse().ok()?) }, rest))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn segment() -> impl Strategy<Value = Segment> {
        prop_oneof![
            "[a-z_0-9]{0,3}|.{0,5}".prop_map(Segment::Key),
            any::<usize>().prop_map(Segment::Index),
            Just(Segment::Any)
        ]
    }

    proptest! {
        #[test]
        fn a_printed_path_reads_back(segments in prop::collection::vec(segment(), 0..5)) {
            let path = Path(segments);
            prop_assert_eq!(path.to_string().parse(), Ok(path));
        }
    }

    #[test]
    fn malformed_paths_are_refused() {
        for text in ["", "a.", "a[", "a[x]", "a[\"x]", "a b", "a[0]b", ".a"] {
            assert!(text.parse::<Path>().is_err(), "{text}");
        }
    }
}
