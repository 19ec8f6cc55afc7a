//! Values that an attribute is likely to take, going by its name and its description, and by what
//! a provider says when it rejects one.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::{Remarks, formats};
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
const GUARDS: [&str; 8] =
    ["skip", "keep", "retain", "prevent", "protect", "protection", "bypass", "lock"];
/// What follows our prefix in a generated name, and in any other generated text.
pub(crate) const MADE_UP_ENDINGS: [&str; 8] =
    ["_a", "_b", "-c", "Upper", "plain", "_x", "_y", " Z é"];
/// The attribute that carries our prefix in an object that has no name.
pub(crate) const TAGS: &str = "tags";
/// In a description or an error, these phrases introduce a list of valid values.
const CUES: [&str; 11] = [
    "one of",
    "such as",
    "value set",
    "values",
    "default",
    "options",
    "must be",
    "can be",
    "either",
    "e.g.",
    "example",
];

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
        .filter(|word| !word.is_empty())
}

/// Whether an attribute names the object itself or a file path. Such attributes get only generated
/// names, so that none of the user's objects or files are touched.
pub(crate) fn is_identity(kind: &str, name: &str, remarks: &Remarks) -> bool {
    let noun = kind.rsplit('_').next().unwrap_or_default();
    let opening = remarks.description.trim_start().to_lowercase();
    // `policy` in a `bucket_policy` is its content.
    if name == noun && has_format(name) {
        return false;
    }
    NAMES.contains(&name)
        || remarks.has_prefix_form
        || is_path(name)
        || name
            .strip_prefix(noun)
            .is_some_and(|rest| ["", "_name", "_id", "_identifier"].contains(&rest))
        || opening.trim_start_matches("the ").starts_with("path ")
}

/// Whether an attribute's name says what its text looks like.
pub(crate) fn has_format(name: &str) -> bool {
    name == "acl" || !formats::documents(name).is_empty()
}

/// Whether `text` is empty or the sample of a format, and so names nothing real.
pub(super) fn is_placeholder(text: &str) -> bool {
    text.is_empty() || formats::is_sample(text)
}

/// Whether a value could let anyone at the object.
pub(super) fn opens_to_public(at: &str, value: &Value) -> bool {
    static OPEN: LazyLock<Regex> = LazyLock::new(|| {
        crate::regex(
            r#"(?i)public|anonymous|everyone|all_?users|authenticated|internet.facing|0\.0\.0\.0/0|::/0|^\*$|"(Principal|AWS)"\s*:\s*"\*""#,
        )
    });
    let has = |signs: &[&str]| at.split(['_', '.']).any(|word| signs.contains(&word));
    match value {
        Value::Bool(is_on) if has(&["public", "publicly", "anonymous", "unauthenticated"]) => {
            *is_on != has(&["block", "ignore", "restrict", "deny", "disable", "prevent"])
        }
        Value::String(text) => {
            OPEN.is_match(text)
                || (has(&["auth", "authorization", "authentication"])
                    && text.eq_ignore_ascii_case("none"))
        }
        _ => false,
    }
}

pub(crate) fn is_zone(at: &str) -> bool {
    at.ends_with("availability_zone") || at.ends_with("availability_zones")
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
    // A version is one of the object's own, as in `password_wo_version`.
    if is_zone(at) || last == "version" {
        return false;
    }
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
    static WORD: LazyLock<Regex> = LazyLock::new(|| crate::regex("[A-Za-z]+"));
    WORD.find_iter(text).map(misspell).collect()
}

/// Whether an attribute may keep an object from being destroyed, and has no value known to be safe.
pub(super) fn is_guard_setting(name: &str, kind: &Type) -> bool {
    *kind != Type::Bool
        && (name.ends_with("protection") || name.contains("lock_") && !name.contains("block"))
}

pub(super) fn waits(kind: &str, name: &str) -> bool {
    kind.split('_').chain(name.split('_')).any(|word| WAITS.contains(&word))
}

/// Each value with its weight. `scalar` is the attribute's type, or that of its elements.
pub(super) fn values(
    kind: &str,
    name: &str,
    remarks: &Remarks,
    scalar: &Type,
) -> Vec<(usize, Value)> {
    let description = &remarks.description;
    let lower = description.to_lowercase();
    let mentions =
        |signs: &[&str]| name.split('_').chain(words(&lower)).any(|word| signs.contains(&word));
    let made_up = |ending: &str| Value::String(format!("{STEM}{ending}"));
    let (likely, plain): (Vec<Value>, Vec<Value>) = match scalar {
        Type::Bool if name.split('_').any(|word| GUARDS.contains(&word)) => {
            return vec![(1, Value::Bool(false))];
        }
        Type::Bool => return vec![(1, Value::Bool(true)), (1, Value::Bool(false))],
        // What expires within the test is replaced on purpose.
        Type::Number if name.split('_').any(|word| ["validity", "lifetime"].contains(&word)) => {
            return [9000, 20000].map(|length| (1, Value::from(length))).into();
        }
        Type::Number => {
            let usual = [1, 2, 8]
                .into_iter()
                .chain([443, 8080].into_iter().filter(|_| mentions(&["port"])))
                .chain([30, 3600].into_iter().filter(|_| {
                    mentions(&["seconds", "ttl", "period", "days"]) && !waits(kind, name)
                }));
            (usual.map(Value::from).collect(), [0, -1].map(Value::from).into())
        }
        _ if is_identity(kind, name, remarks) => {
            let weighted = [6, 6, 2, 1, 2].into_iter().zip(MADE_UP_ENDINGS);
            return weighted.map(|(weight, end)| (weight, made_up(end))).collect();
        }
        _ => {
            // `ipv4_pool_id` is no address.
            let is_id = name.ends_with("_id") || name.ends_with("_ids");
            let fits = |signs: &[&str]| mentions(signs) && (!is_id || signs.contains(&"uuid"));
            let formats = formats::signalled(fits, !waits(kind, name));
            let formats = formats.iter().chain(formats::documents(name));
            let plain = MADE_UP_ENDINGS[5..].iter().map(|end| made_up(end));
            (formats.map(|text| Value::from(*text)).collect(), plain.chain(["".into()]).collect())
        }
    };
    let quoted = harvest(description, scalar).into_iter().filter(|_| !waits(kind, name));
    let likely = likely.into_iter().chain(quoted).map(|value| (LIKELY, value));
    likely
        .chain(plain.into_iter().map(|value| (1, value)))
        .unique_by(|(_, value)| value.clone())
        .collect()
}

/// Values in the format that an error asks for, or with the beginning or the end that it asks for.
pub(super) fn asked_for(text: &str, rejected: &str) -> Vec<Value> {
    static AFFIX: LazyLock<Regex> = LazyLock::new(|| {
        crate::regex(
            r#"(?i)(begin|start|end)s?( and end)? with (?:an? )?(?:forward slash )?[(`'"]*([\w:./-]*[\w:/-])"#,
        )
    });
    let affixed = AFFIX.captures_iter(text).filter(|_| rejected.contains(STEM)).flat_map(|found| {
        let (is_end, affix) = (found[1].eq_ignore_ascii_case("end"), found[3].to_owned());
        let is_both = found.get(2).is_some();
        ["_a", "-c"].map(|ending| match (is_end, is_both) {
            (_, true) => format!("{affix}{STEM}{ending}{affix}"),
            (true, _) => format!("{STEM}{ending}{affix}"),
            _ => format!("{affix}{STEM}{ending}"),
        })
    });
    let affixed = affixed.filter(|text| text.contains(['/', '.', ':']) && !text.contains(".."));
    let lower = text.replace(rejected, "").to_lowercase();
    let mentions = |signs: &[&str]| words(&lower).any(|word| signs.contains(&word));
    let formats = formats::signalled(mentions, false).into_iter().map(str::to_owned);
    affixed.chain(formats).map(Value::String).collect()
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
    let bare = ["one of", "values are", "value set"]
        .into_iter()
        .find_map(|cue| listing.split_once(cue))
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

    fn saying(description: &str) -> Remarks {
        Remarks { description: description.into(), ..Remarks::default() }
    }

    #[test]
    fn an_error_gives_the_format_or_the_affix_that_it_asks_for() {
        let asked = |text| texts(asked_for(text, "samestate_a"));
        assert_eq!(
            asked(r#""name" must begin with 'alias/' and be short"#)[0],
            "alias/samestate_a"
        );
        assert_eq!(asked("must begin and end with /")[0], "/samestate_a/");
        assert!(asked("(samestate_a) is an invalid ARN")[0].starts_with("arn:"));
        assert_eq!(asked("must start with a letter"), [""; 0]);
    }

    #[test]
    fn what_opens_an_object_to_the_public_is_known() {
        let opens = |at, value: Value| opens_to_public(at, &value);
        assert!(opens("acl", "public-read-write".into()) && !opens("acl", "private".into()));
        assert!(opens("ingress.cidr_blocks", "0.0.0.0/0".into()));
        assert!(opens("policy", r#"{"Effect":"Allow","Principal": "*"}"#.into()));
        assert!(opens("publicly_accessible", Value::Bool(true)));
        assert!(opens("block_public_acls", Value::Bool(false)));
        assert!(!opens("block_public_acls", Value::Bool(true)));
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
            let guessed =
                values("cloud_bucket", name, &saying("Defaults to `production`."), &Type::String);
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
                values(kind, name, &saying("For example `5m`."), &scalar)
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
