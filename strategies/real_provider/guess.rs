//! Values that an attribute is likely to take, going by its name and its description, and by what
//! a provider says when it rejects one.

use itertools::Itertools;

use crate::scenario::origin::STEM;
use crate::scenario::value::parse_number;
use crate::scenario::{Type, Value};

/// A larger number could be a length, a count or a key size that takes minutes or gigabytes.
const MAX_NUMBER: i64 = 4096;
/// The weight of a value suggested by the attribute's name or description. Generic values weigh 1.
const LIKELY: usize = 3;

const PATHS: [&str; 7] = ["path", "file", "filename", "dir", "directory", "folder", "filepath"];
const NAMES: [&str; 6] = ["name", "name_prefix", "identifier", "username", "title", "slug"];
/// An attribute that ends in one of these points at another object.
const REFERENCES: [&str; 14] = [
    "id",
    "arn",
    "uuid",
    "urn",
    "name",
    "ref",
    "link",
    "owner",
    "parent",
    "project",
    "account",
    "namespace",
    "member",
    "principal",
];
/// An attribute with one of these in its name makes the provider wait that long.
const WAITS: [&str; 4] = ["sleep", "wait", "delay", "timeout"];
/// A flag with one of these in its name could keep an object from being destroyed.
const GUARDS: [&str; 6] = ["skip", "keep", "retain", "prevent", "protect", "protection"];
/// In a description or an error, these phrases introduce a list of valid values.
const CUES: [&str; 9] =
    ["one of", "values", "default", "options", "must be", "can be", "either", "e.g.", "example"];

/// Words that point to a format, and values in it. Hosts and addresses are those reserved for docs.
const FORMATS: &[(&[&str], &[&str])] = &[
    (
        &["rfc3339", "timestamp", "date", "datetime", "until", "expires", "expiry", "expiration"],
        &[
            "2099-01-01T00:00:00Z",
            "2098-06-15T12:30:00+02:00",
            "2001-02-03T04:05:06Z",
            "2099-01-01",
        ],
    ),
    (&["duration", "interval", "ttl", "period"], &["1ms", "5ms", "0s"]),
    (&["cidr", "cidrs"], &["192.0.2.0/24", "10.1.0.0/16", "198.51.100.7/32", "2001:db8::/64"]),
    (&["ip", "ips", "ipv4", "ipv6"], &["192.0.2.1", "198.51.100.7", "2001:db8::1"]),
    (
        &["url", "urls", "uri", "uris", "endpoint"],
        &["https://example.test/a", "https://example.test/b?c=d"],
    ),
    (&["email", "emails"], &["a@example.test", "B@example.test"]),
    (&["dns", "domain", "hostname", "fqdn"], &["a.example.test", "B.example.test"]),
    (&["json"], &["{}", r#"{"a":1}"#, r#"{ "b": [1, 2], "a": "x" }"#]),
    (&["base64"], &["eA==", "eXk="]),
    (&["permission", "permissions", "umask"], &["0700", "0755", "777"]),
    (
        &["uuid", "guid"],
        &["00000000-0000-4000-8000-000000000001", "00000000-0000-4000-8000-00000000000A"],
    ),
    (&["cron"], &["0 0 1 1 *", "30 4 1 1 *"]),
    (&["color", "colour"], &["#00ff00", "FF0000"]),
];
const LONG_DURATIONS: [&str; 3] = ["90s", "1h", "24h"];

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
        .filter(|word| !word.is_empty())
}

/// Whether an attribute names the object itself or a file path. Such attributes get only generated
/// names, so that none of the user's objects or files are touched.
pub(crate) fn is_identity(kind: &str, name: &str, description: &str) -> bool {
    let noun = kind.rsplit('_').next().unwrap_or_default();
    let opening = description.trim_start().to_lowercase();
    NAMES.contains(&name)
        || is_path(name)
        || name
            .strip_prefix(noun)
            .is_some_and(|rest| ["", "_name", "_id", "_identifier"].contains(&rest))
        || opening.trim_start_matches("the ").starts_with("path ")
}

/// Whether `text` is empty or one of the sample values in `FORMATS`, which name nothing real.
pub(super) fn is_placeholder(text: &str) -> bool {
    text.is_empty() || FORMATS.iter().any(|(_, values)| values.contains(&text))
}

pub(crate) fn is_path(name: &str) -> bool {
    name.rsplit('_').next().is_some_and(|last| PATHS.contains(&last))
}

/// Whether an attribute probably refers to another object. Its last word is then one of
/// `REFERENCES` or the last word of another resource type, as `role` and `roles` are for
/// `postgresql_role`.
pub(crate) fn is_reference<'a>(at: &str, mut kinds: impl Iterator<Item = &'a String>) -> bool {
    let last = at.rsplit(['_', '.']).next().unwrap_or(at);
    let is = |word: &str| last == word || last.strip_suffix('s') == Some(word);
    REFERENCES.into_iter().any(is) || kinds.any(|kind| kind.rsplit('_').next().is_some_and(is))
}

/// One misspelling of `text` for each of its words. An attribute that accepts `text` but rejects
/// every misspelling takes keywords, not free-form names.
pub(super) fn misspellings(text: &str) -> Vec<String> {
    let misspell = |word: regex::Match<'_>| {
        // A hexadecimal digit stays hexadecimal. Otherwise an id would be rejected for its format,
        // and be mistaken for a keyword.
        let letter = match text.as_bytes()[word.end() - 1] {
            b'a' => "b",
            b'A' => "B",
            b'B'..=b'Z' => "A",
            _ => "a",
        };
        [&text[..word.end() - 1], letter, &text[word.end()..]].concat()
    };
    crate::regex("[A-Za-z]+").find_iter(text).map(misspell).collect()
}

pub(super) fn waits(kind: &str, name: &str) -> bool {
    kind.split('_').chain(name.split('_')).any(|word| WAITS.contains(&word))
}

/// Each value with its weight. `scalar` is the attribute's type, or that of its elements.
pub(super) fn values(
    kind: &str,
    name: &str,
    description: &str,
    scalar: &Type,
) -> Vec<(usize, Value)> {
    let lower = description.to_lowercase();
    let mentions =
        |signs: &[&str]| name.split('_').chain(words(&lower)).any(|word| signs.contains(&word));
    let made_up = |ending: &str| Value::String(format!("{STEM}{ending}"));
    let (likely, plain): (Vec<Value>, Vec<Value>) = match scalar {
        Type::Bool if name.split('_').any(|word| GUARDS.contains(&word)) => {
            return vec![(1, Value::Bool(false))];
        }
        Type::Bool => return vec![(1, Value::Bool(true)), (1, Value::Bool(false))],
        Type::Number => {
            let usual = [1, 2, 8]
                .into_iter()
                .chain([443, 8080].into_iter().filter(|_| mentions(&["port"])));
            (usual.map(Value::from).collect(), [0, -1].map(Value::from).into())
        }
        _ if is_identity(kind, name, description) => {
            return [(6, "_a"), (6, "_b"), (1, "-c"), (1, "Upper"), (1, "plain")]
                .map(|(weight, end)| (weight, made_up(end)))
                .into();
        }
        _ => {
            let formats = FORMATS
                .iter()
                .filter(|(signs, _)| mentions(signs))
                .flat_map(|(_, all)| *all)
                .collect_vec();
            let is_lasting = formats.contains(&&"1ms") && !waits(kind, name);
            let formats = formats.into_iter().chain(LONG_DURATIONS.iter().filter(|_| is_lasting));
            (
                formats.map(|text| Value::from(*text)).collect(),
                vec![made_up("_x"), made_up("_y"), made_up(" Z é"), "".into()],
            )
        }
    };
    let quoted = harvest(description, scalar).into_iter().filter(|_| !waits(kind, name));
    let likely = likely.into_iter().chain(quoted).map(|value| (LIKELY, value));
    likely
        .chain(plain.into_iter().map(|value| (1, value)))
        .unique_by(|(_, value)| value.clone())
        .collect()
}

/// The values that a description or an error lists.
pub(super) fn harvest(text: &str, scalar: &Type) -> Vec<Value> {
    let lower = text.to_ascii_lowercase();
    let Some(start) = CUES
        .iter()
        .chain(&["at least", "range", "between"])
        .filter_map(|cue| lower.find(cue))
        .min()
    else {
        return Vec::new();
    };
    // In `must be one of [...], got "x"`, the last part is the rejected value, so it is cut off.
    let listing = text[start..].split(", got").next().unwrap_or_default();
    if *scalar == Type::Number {
        let numbers = listing
            .split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-')
            .filter_map(parse_number);
        return numbers
            .filter(|number| number.abs() <= MAX_NUMBER)
            .map(Value::Number)
            .unique()
            .take(6)
            .collect();
    }
    let quoted =
        ['`', '"', '\''].into_iter().flat_map(|mark| listing.split(mark).skip(1).step_by(2));
    let bare = listing
        .split_once("one of")
        .map(|(_, list)| list.split([')', ']', '.', '\n']).next().unwrap_or_default());
    // "one of" also occurs in prose, so it counts as a list only with a comma, colon or bracket.
    let bare = bare
        .filter(|list| list.contains([',', '[', ':']))
        .into_iter()
        .flat_map(|list| list.split([',', ' ', ':', '[', '(']));
    let bare = bare.filter(|word| !["or", "and", "the"].contains(word));
    let is_token = |word: &&str| {
        (1..=40).contains(&word.len())
            && word.starts_with(|first: char| first.is_ascii_alphanumeric())
            && word
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || "_-.:+/".contains(letter))
            && !word.contains("..")
            && !word.contains("//")
            && !word.contains(STEM)
    };
    quoted.chain(bare).filter(is_token).unique().take(40).map(Value::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(values: impl IntoIterator<Item = Value>) -> Vec<String> {
        values.into_iter().map(|value| value.to_string().replace('"', "")).collect()
    }

    #[test]
    fn enumerations_are_read_from_descriptions_and_errors() {
        for text in [
            "The tier (one of: gold, silver).",
            "Needs `size`. Valid values are `gold` and `silver`.",
            r#"expected tier to be one of ["gold" "silver"], got "tin""#,
        ] {
            assert_eq!(texts(harvest(text, &Type::String)), ["gold", "silver"], "{text}");
        }
        assert_eq!(harvest("Exactly one of these two must be set.", &Type::String), []);
        assert_eq!(
            texts(harvest("must be between 10 and 99999999, got: 1", &Type::Number)),
            ["10"]
        );
    }

    #[test]
    fn names_and_paths_are_ours_whatever_a_description_suggests() {
        for name in ["name", "bucket", "output_path"] {
            let guessed = values("cloud_bucket", name, "Defaults to `production`.", &Type::String);
            assert!(
                texts(guessed.into_iter().map(|(_, value)| value))
                    .iter()
                    .all(|text| text.starts_with(STEM))
            );
        }
    }

    #[test]
    fn nothing_is_guessed_that_waits_long_or_blocks_a_destroy() {
        let guessed = |kind, name, scalar| {
            texts(
                values(kind, name, "For example `5m`.", &scalar)
                    .into_iter()
                    .map(|(_, value)| value),
            )
        };
        assert!(
            !guessed("time_sleep", "create_duration", Type::String)
                .iter()
                .any(|text| ["5m", "1h"].contains(&&**text))
        );
        assert!(guessed("cache", "ttl", Type::String).contains(&"5m".to_owned()));
        assert_eq!(guessed("database", "deletion_protection", Type::Bool), ["false"]);
    }
}
