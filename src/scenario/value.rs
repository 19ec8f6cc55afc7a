//! One value type for configs, plans, states and the cloud.

use std::collections::BTreeMap;
use std::fmt;

use bigdecimal::BigDecimal;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{Expression, Path, Reference, Segment};

/// The attribute that tells the blocks of a set apart.
pub(crate) const KEY: &str = "key";

/// A value. In JSON it is itself, but for `{"$ref": "a.id"}`, `{"$concat": ["x", "y"]}` and
/// `{"$unknown": true}`; a map key that starts with `$` doubles it.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "Json", into = "Json")]
#[non_exhaustive]
pub enum Value {
    /// No value.
    #[default]
    Null,
    /// A value that is not known until apply.
    Unknown,
    /// True or false.
    Bool(bool),
    /// A number of any precision.
    Number(BigDecimal),
    /// Text.
    String(String),
    /// A sequence. A config writes its sets as lists, since some engines see their order.
    List(Vec<Value>),
    /// A set, in canonical order.
    Set(Vec<Value>),
    /// A map, an object or a block.
    Map(BTreeMap<String, Value>),
    /// Another resource's attribute. Only configs hold these.
    Reference(Reference),
    /// A function's result. Only configs hold these.
    Expression(Expression),
}

/// A place where two values differ.
#[derive(Debug, PartialEq)]
pub(crate) struct Difference<'a> {
    pub path: Path,
    pub left: &'a Value,
    pub right: &'a Value,
}

impl Difference<'_> {
    /// Whether the sides differ only in having null where the other has `""`, `0`,
    /// `false` or empty.
    pub(crate) fn is_null_against_empty(&self) -> bool {
        self.left.without_zeros() == self.right.without_zeros()
    }
}

pub(crate) static NULL: Value = Value::Null;

impl Value {
    pub(crate) fn map<K: Into<String>>(entries: impl IntoIterator<Item = (K, Value)>) -> Self {
        Self::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    pub(crate) fn empty_map() -> Self {
        Self::Map(BTreeMap::new())
    }

    /// Makes a set, sorted and without duplicates. Elements that contain an unknown may yet turn
    /// out to differ, so they are not merged.
    pub(crate) fn set(mut elements: Vec<Value>) -> Self {
        elements.sort_by(|a, b| (a.field(KEY), a).cmp(&(b.field(KEY), b)));
        elements.dedup_by(|a, b| a == b && a.is_known());
        Self::Set(elements)
    }

    /// Whether this is null.
    pub fn is_null(&self) -> bool {
        *self == Self::Null
    }

    /// Whether this is `""`, `0`, `false` or an empty collection.
    pub fn is_zero(&self) -> bool {
        match self {
            Self::Bool(flag) => !flag,
            Self::Number(number) => *number == 0,
            Self::String(text) => text.is_empty(),
            Self::List(items) | Self::Set(items) => items.is_empty(),
            Self::Map(entries) => entries.is_empty(),
            Self::Null | Self::Unknown | Self::Reference(_) | Self::Expression(_) => false,
        }
    }

    /// This, with every part that is null or zero left out; null if nothing is left.
    pub(crate) fn without_zeros(&self) -> Value {
        let items = || self.items().iter().map(Self::without_zeros).collect();
        let pruned = match self {
            Self::List(_) => Self::List(items()),
            Self::Set(_) => Self::set(items()),
            Self::Map(entries) => {
                let entries = entries.iter().map(|(key, entry)| (key, entry.without_zeros()));
                Self::map(entries.filter(|(_, entry)| !entry.is_null()))
            }
            other => other.clone(),
        };
        if pruned.is_zero() { Self::Null } else { pruned }
    }

    /// Whether no part of this is unknown.
    pub fn is_known(&self) -> bool {
        !self.any(&mut |part| *part == Self::Unknown)
    }

    /// The text, if this is a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The elements of a list or set; none for anything else.
    pub fn items(&self) -> &[Value] {
        if let Self::List(items) | Self::Set(items) = self { items } else { &[] }
    }

    /// The entries of a map; none for anything else.
    pub fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        if let Self::Map(entries) = self { Some(entries) } else { None }.into_iter().flatten()
    }

    /// An entry of a map, or null.
    pub fn field(&self, name: &str) -> &Value {
        if let Self::Map(entries) = self { entries.get(name).unwrap_or(&NULL) } else { &NULL }
    }

    /// Sets an entry of a map. Any other value stays as it is.
    pub fn insert(&mut self, name: &str, value: Value) {
        if let Self::Map(entries) = self {
            entries.insert(name.to_owned(), value);
        }
    }

    /// The direct children, each with its path segment. The elements of a set are included only if
    /// each has a distinct `key`.
    pub(crate) fn children(&self) -> Vec<(Segment, &Value)> {
        match self {
            Self::List(items) => {
                items.iter().enumerate().map(|(at, item)| (Segment::Index(at), item)).collect()
            }
            Self::Set(items) if self.is_keyed() => items
                .iter()
                .filter_map(|item| Some((Segment::Key(item.field(KEY).as_str()?.into()), item)))
                .collect(),
            _ => self.entries().map(|(key, value)| (Segment::Key(key.clone()), value)).collect(),
        }
    }

    fn is_keyed(&self) -> bool {
        let keys = || self.items().iter().map(|item| item.field(KEY));
        keys().all(|key| key.as_str().is_some()) && keys().tuple_windows().all(|(a, b)| a != b)
    }

    pub(crate) fn child(&self, segment: &Segment) -> Option<&Value> {
        match (self, segment) {
            (Self::Map(entries), Segment::Key(key)) => entries.get(key),
            (Self::List(items), Segment::Index(at)) => items.get(*at),
            (Self::Set(items), Segment::Key(key)) => {
                items.iter().find(|item| item.field(KEY).as_str() == Some(key))
            }
            _ => None,
        }
    }

    pub(crate) fn child_mut(&mut self, segment: &Segment) -> Option<&mut Value> {
        match (self, segment) {
            (Self::Map(entries), Segment::Key(key)) => entries.get_mut(key),
            (Self::List(items), Segment::Index(at)) => items.get_mut(*at),
            (Self::Set(items), Segment::Key(key)) => {
                items.iter_mut().find(|item| item.field(KEY).as_str() == Some(key))
            }
            _ => None,
        }
    }

    /// The part at `path`.
    pub fn get(&self, path: &Path) -> Option<&Value> {
        path.segments().iter().try_fold(self, Self::child)
    }

    pub(crate) fn get_mut(&mut self, path: &Path) -> Option<&mut Value> {
        path.segments().iter().try_fold(self, Self::child_mut)
    }

    /// Takes out the map entry or list element at `path`.
    pub(crate) fn remove(&mut self, path: &Path) -> Option<Value> {
        let (parent, last) = path.split_last()?;
        match (self.get_mut(&parent)?, last) {
            (Self::Map(entries), Segment::Key(key)) => entries.remove(key),
            (Self::List(items), Segment::Index(at)) if *at < items.len() => Some(items.remove(*at)),
            _ => None,
        }
    }

    /// The path of every part, parents first.
    pub(crate) fn paths(&self) -> Vec<Path> {
        let below = |(segment, child): (Segment, &Value)| {
            let here = Path::new([segment]);
            let deeper: Vec<Path> = child.paths().iter().map(|rest| here.concat(rest)).collect();
            std::iter::once(here).chain(deeper)
        };
        self.children().into_iter().flat_map(below).collect()
    }

    /// Whether `test` holds for this or any part of it.
    pub(crate) fn any<'a>(&'a self, test: &mut dyn FnMut(&'a Value) -> bool) -> bool {
        let inner = if let Self::Expression(call) = self { &call.arguments } else { self.items() };
        test(self)
            || inner.iter().any(|item| item.any(test))
            || self.entries().any(|(_, value)| value.any(test))
    }

    /// This and every part of it.
    pub(crate) fn parts(&self) -> Vec<&Value> {
        let mut parts = Vec::new();
        self.any(&mut |part| {
            parts.push(part);
            false
        });
        parts
    }

    /// A copy with each part replaced for which `swap` returns a value. Replaced parts are not
    /// searched further.
    pub(crate) fn replace(&self, swap: &mut dyn FnMut(&Value) -> Option<Value>) -> Value {
        swap(self).unwrap_or_else(|| match self {
            Self::List(items) => Self::List(items.iter().map(|item| item.replace(swap)).collect()),
            Self::Set(items) => Self::set(items.iter().map(|item| item.replace(swap)).collect()),
            Self::Map(entries) => Self::map(entries.iter().map(|(k, v)| (k, v.replace(swap)))),
            Self::Expression(call) => {
                call.function.of(call.arguments.iter().map(|one| one.replace(swap)).collect_vec())
            }
            other => other.clone(),
        })
    }

    pub(crate) fn references(&self) -> impl Iterator<Item = &Reference> {
        self.parts().into_iter().filter_map(|part| match part {
            Self::Reference(reference) => Some(reference),
            _ => None,
        })
    }

    /// The deepest places where two values differ. A missing part counts as null.
    pub(crate) fn differences<'a>(&'a self, other: &'a Value) -> Vec<Difference<'a>> {
        let mut found = Vec::new();
        self.compare(other, &Path::default(), &mut found);
        found
    }

    fn compare<'a>(&'a self, other: &'a Value, path: &Path, found: &mut Vec<Difference<'a>>) {
        if self == other {
            return;
        }
        let alike = match (self, other) {
            (Self::List(_), Self::List(_)) | (Self::Map(_), Self::Map(_)) => true,
            (Self::Set(_), Self::Set(_)) => self.is_keyed() && other.is_keyed(),
            _ => false,
        };
        if !alike {
            return found.push(Difference { path: path.clone(), left: self, right: other });
        }
        let segments = self.children().into_iter().chain(other.children());
        for segment in segments.map(|(segment, _)| segment).sorted().dedup() {
            let side = |value: &'a Value| value.child(&segment).unwrap_or(&NULL);
            side(self).compare(side(other), &path.join(segment.clone()), found);
        }
    }

    /// The paths of the outermost parts that pass `test`.
    pub(crate) fn paths_to(&self, test: &dyn Fn(&Value) -> bool) -> Vec<Path> {
        if test(self) {
            return vec![Path::default()];
        }
        let below = |(segment, child): (Segment, &Value)| {
            let here = Path::new([segment]);
            child.paths_to(test).into_iter().map(move |rest| here.concat(&rest))
        };
        self.children().into_iter().flat_map(below).collect()
    }

    /// Whether `actual` is what this could turn out to be, once its unknowns are known.
    pub(crate) fn admits(&self, actual: &Value) -> bool {
        self.surprises(actual).is_empty()
    }

    /// The differences from `actual` that this value's unknowns do not account for.
    pub(crate) fn surprises<'a>(&'a self, actual: &'a Value) -> Vec<Difference<'a>> {
        let mut found = self.differences(actual);
        found.retain(|difference| match (difference.left, difference.right) {
            (Self::Unknown, _) => false,
            (Self::Set(planned), Self::Set(actual)) => {
                !(planned.iter().all(|one| actual.iter().any(|other| one.admits(other)))
                    && actual.iter().all(|other| planned.iter().any(|one| one.admits(other))))
            }
            _ => true,
        });
        found
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Number(number.into())
    }
}

/// Parses a number. One that would be huge when written out, such as `1e999999999`, is refused.
pub(crate) fn parse_number(text: &str) -> Option<BigDecimal> {
    let number: BigDecimal = text.parse().ok().filter(|_| text.len() <= 1000)?;
    (number.fractional_digit_count().abs() <= 1000).then_some(number)
}

pub(crate) fn show_number(number: &BigDecimal) -> String {
    number.normalized().to_plain_string()
}

impl Value {
    /// Reads JSON that an engine wrote, in which keys that start with `$` are ordinary keys.
    pub(crate) fn from_plain(json: &Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Bool(*flag),
            Json::Number(number) => parse_number(number.as_str())
                .map_or_else(|| Self::String(number.to_string()), Self::Number),
            Json::String(text) => Self::String(text.clone()),
            Json::Array(items) => Self::List(items.iter().map(Self::from_plain).collect()),
            Json::Object(entries) => {
                Self::map(entries.iter().map(|(key, value)| (key, Self::from_plain(value))))
            }
        }
    }
}

fn is_function(key: &str) -> bool {
    key.starts_with('$') && !key.starts_with("$$")
}

impl TryFrom<Json> for Value {
    type Error = String;

    fn try_from(json: Json) -> Result<Self, String> {
        match json {
            Json::Number(number) => parse_number(number.as_str())
                .map(Self::Number)
                .ok_or_else(|| "a number has over 1000 digits; shorten it".to_owned()),
            Json::Array(items) => {
                items.into_iter().map(Self::try_from).try_collect().map(Self::List)
            }
            Json::Object(entries) if entries.len() == 1 && entries.contains_key("$unknown") => {
                Ok(Self::Unknown)
            }
            Json::Object(ref entries) if entries.contains_key("$ref") => {
                serde_json::from_value(json)
                    .map(Self::Reference)
                    .map_err(|cause| crate::parsing::reword(&cause.to_string()))
            }
            Json::Object(entries)
                if entries.len() == 1 && entries.keys().all(|key| is_function(key)) =>
            {
                let (name, arguments) = entries.into_iter().next().unwrap_or_default();
                Expression::parse(&name[1..], arguments).map(Self::Expression)
            }
            Json::Object(entries) => entries
                .into_iter()
                .map(|(key, value)| match key.strip_prefix('$') {
                    Some(rest) if rest.starts_with('$') => Ok((rest.into(), value.try_into()?)),
                    Some(_) => Err(format!("write the map key `{key}` as `${key}`")),
                    None => Ok((key, value.try_into()?)),
                })
                .try_collect()
                .map(Self::Map),
            scalar => Ok(Self::from_plain(&scalar)),
        }
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Unknown => serde_json::json!({ "$unknown": true }),
            Value::Bool(flag) => flag.into(),
            Value::Number(number) => show_number(&number).parse().map_or(Self::Null, Self::Number),
            Value::String(text) => text.into(),
            Value::List(items) | Value::Set(items) => items.into_iter().collect(),
            Value::Map(entries) => entries
                .into_iter()
                .map(|(key, value)| {
                    (if key.starts_with('$') { format!("${key}") } else { key }, value)
                })
                .collect(),
            Value::Reference(reference) => serde_json::json!(reference),
            Value::Expression(call) => {
                serde_json::json!({ format!("${}", call.function): call.arguments })
            }
        }
    }
}

/// On one line, with text quoted and escaped.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Unknown => f.write_str("(unknown)"),
            Self::Bool(flag) => write!(f, "{flag}"),
            Self::Number(number) => f.write_str(&show_number(number)),
            Self::String(text) => write!(f, "{}", Json::from(text.as_str())),
            Self::List(items) | Self::Set(items) => write!(f, "[{}]", items.iter().format(", ")),
            Self::Map(entries) => {
                let entry = |(key, value): (&String, &Value)| match super::is_identifier(key) {
                    true => format!("{key} = {value}"),
                    false => format!("{} = {value}", Json::from(key.as_str())),
                };
                write!(f, "{{{}}}", entries.iter().map(entry).format(", "))
            }
            Self::Reference(reference) => write!(f, "{reference}"),
            Self::Expression(call) => write!(f, "{call}"),
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::json;

    use super::*;

    pub(crate) fn value(json: Json) -> Value {
        json.try_into().unwrap()
    }

    fn set(json: Json) -> Value {
        Value::set(value(json).items().to_vec())
    }

    #[test]
    fn dollar_keys_survive_json() {
        let tricky = Value::map([("$ref", "a.id".into())]);
        assert_eq!(Json::from(tricky.clone()), json!({"$$ref": "a.id"}));
        assert_eq!(value(tricky.clone().into()), tricky);
    }

    #[test]
    fn an_enormous_exponent_is_refused() {
        assert!(serde_json::from_str::<Value>("1e999999999").is_err());
    }

    #[test]
    fn keyed_sets_differ_element_by_element() {
        let left = set(json!([{"key": "p", "n": 1}, {"key": "q", "n": 2}]));
        let right = set(json!([{"key": "q", "n": 0}, {"key": "p", "n": 1}]));
        let paths = left.differences(&right).iter().map(|d| d.path.to_string()).collect_vec();
        assert_eq!(paths, ["q.n"]);
    }

    #[test]
    fn unknown_elements_may_coalesce_but_known_ones_must_stay() {
        let planned = set(json!(["x", {"$unknown": true}]));
        assert!(planned.admits(&set(json!(["x"]))));
        assert!(!planned.admits(&set(json!(["y"]))));
    }
}
