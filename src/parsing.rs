//! Parses stored JSON, and rewords parse errors for users.

use std::collections::HashSet;
use std::fmt;

use serde::de::{self, Deserialize, DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};
use unicode_normalization::UnicodeNormalization;

use crate::error::{Error, Result, suggest};

/// Normalises to Unicode NFC, as Terraform and OpenTofu do with every string: `e` followed by a
/// combining accent becomes `é`.
pub(crate) fn nfc(text: &str) -> String {
    text.nfc().collect()
}

/// Refuses a file whose `format` this release cannot read.
pub(crate) fn check_format(origin: &str, found: Option<u64>, newest: u32) -> Result<()> {
    match found {
        Some(format) if format > newest.into() => Err(Error::Input(format!(
            "{origin}: format {format} is newer than this samestate, which reads up to {newest}; \
             upgrade samestate"
        ))),
        None | Some(0) => Err(Error::Input(format!(
            "{origin}: `format` must be a version number at the top level; set it to {newest}"
        ))),
        Some(_) => Ok(()),
    }
}

/// Parses stored JSON. The version is read first, since a newer file may have any shape.
pub(crate) fn parse_json<T: DeserializeOwned>(origin: &str, text: &str, newest: u32) -> Result<T> {
    let refuse_at = |cause: &serde_json::Error, path: &str| {
        let place = format!(" at line {} column {}", cause.line(), cause.column());
        let problem = reword(&cause.to_string().replace(&place, ""));
        let cure = if cause.is_data() { "" } else { "; correct the JSON there" };
        Error::Input(format!("{origin}:{}:{}: {problem}{cure}{path}", cause.line(), cause.column()))
    };
    let refuse = |cause| refuse_at(&cause, "");
    let loose: serde_json::Value = serde_json::from_str(text).map_err(refuse)?;
    check_format(origin, loose["format"].as_u64(), newest)?;
    serde_json::from_str::<UniqueKeys>(text).map_err(refuse)?;
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(
        |cause| {
            let path = cause.path().iter().next().map(|_| format!(" (at {})", cause.path()));
            refuse_at(cause.inner(), &path.unwrap_or_default())
        },
    )
}

/// Rewords a serde error, which names Rust types, to say what is wrong and how to fix it.
pub(crate) fn reword(problem: &str) -> String {
    if problem.starts_with("missing field ") {
        return format!("{problem}; add it");
    }
    let Some((complaint, expected)) = problem.rsplit_once(", expected ") else {
        return problem.to_owned();
    };
    match complaint.split_once(": ") {
        _ if complaint.starts_with("unknown ") => {
            let wrong = complaint.split('`').nth(1).unwrap_or_default();
            let cure = suggest(wrong, expected.split('`').skip(1).step_by(2));
            format!("{}; {cure}", complaint.replacen("unknown variant", "unknown value", 1))
        }
        Some((_, "unit variant")) => {
            r#"this name does not stand alone; make it the key of a map, as in {"list": "string"}"#
                .to_owned()
        }
        _ if expected == "unit" => {
            "this name takes no value; write just the name, in quotes".into()
        }
        Some(("invalid type" | "invalid value", found)) => {
            format!("found {}; write {}", plain_term(found), plain_term(expected))
        }
        _ if complaint.starts_with("invalid length") => format!("write {}", plain_term(expected)),
        _ => problem.to_owned(),
    }
}

fn plain_term(term: &str) -> &str {
    match term {
        "sequence" | "a sequence" => "a list",
        "map" => "a map",
        "unit value" => "null",
        "a boolean" => "true or false",
        "a string" | "path string" => "text in quotes",
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number that is not negative",
        "i32" | "i64" => "a whole number",
        "f64" => "a number",
        "variant identifier" | "string or map" => "a name in quotes",
        _ if term.starts_with("a nonzero ") => "a whole number above 0",
        _ if term.starts_with("struct ") => "a map of keys and values",
        _ if term.starts_with("enum ") => "a name in quotes",
        _ => term,
    }
}

/// Deserialises any JSON, but rejects a repeated key, where a map would silently keep the last
/// value.
struct UniqueKeys;

impl<'de> Deserialize<'de> for UniqueKeys {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self)
    }
}

macro_rules! accept_scalars {
    ($($method:ident($($kind:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $kind)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for UniqueKeys {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    accept_scalars!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        let mut keys = HashSet::new();
        while let Some(key) = entries.next_key::<String>()? {
            if !keys.insert(nfc(&key)) {
                return Err(de::Error::custom(format!("the key `{key}` is repeated; keep one")));
            }
            entries.next_value::<Self>()?;
        }
        Ok(self)
    }
}
