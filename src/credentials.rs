//! Distinguishes credentials from flags, and keeps credentials out of all output and stored files.
//!
//! A flag, such as `PULUMI_RUN_PROGRAM=true`, is part of a subject's identity, so it is shown and
//! stored. A credential is passed to the subject's processes and nowhere else.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{LazyLock, Mutex};

use regex::Regex;

use crate::locked;

pub(crate) const HIDDEN: &str = "(hidden)";
/// A shorter credential is not hidden, because it would also match unrelated text.
pub(crate) const MIN_LENGTH: usize = 4;
/// Values that are never credentials: `PULUMI_DISABLE_SECRET_CACHE=true` is a flag, although its
/// name contains `SECRET`.
const SWITCHES: [&str; 9] = ["", "0", "1", "true", "false", "on", "off", "yes", "no"];

/// Matches the names of credentials. The words on the pattern's first line count anywhere in a
/// name, those on the second at the end of a word (`apiKey`), and those on the third only as a
/// whole word (`GH_PAT`, but not `PATH`).
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    crate::regex(
        "(?i)secret|token|passw|passphrase|credential|authoriz|cookie|connection_?string\
         |(key|keys|pass|pwd|auth)($|[^a-z])\
         |(^|[^a-z])(pat|sas|jwt|dsn|creds?|bearer|webhook|signature|sig)($|[^a-z])",
    )
});
/// The password in `scheme://user:password@host`, or the token in `scheme://token@host`.
static IN_URL: LazyLock<Regex> =
    LazyLock::new(|| crate::regex(r"://(?:[^\s/:@]*:(\S+)|([^\s/:@]{16,}))@"));
/// The start of `name=value`, as in an argument, a connection string, HCL or JSON.
static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| crate::regex(r#"([\w.-]+)(?:"?\s*=|"\s*:)\s*"#));

/// The credentials that this process has been given, longest first, because one credential may
/// contain another.
static KNOWN: Mutex<BTreeSet<(Reverse<usize>, String)>> = Mutex::new(BTreeSet::new());

pub(crate) fn is_credential_name(name: &str) -> bool {
    NAME.is_match(name)
}

fn is_switch(value: &str) -> bool {
    SWITCHES.iter().any(|switch| value.eq_ignore_ascii_case(switch))
}

/// Whether a variable's name marks it as a credential, or its value holds one.
pub(crate) fn is_credential(name: &str, value: &str) -> bool {
    (is_credential_name(name) && !is_switch(value)) || !embedded_in(value).is_empty()
}

/// The credentials inside a longer text: `postgres://bob:THIS@db/x`, or `-var=db_password=THIS`.
pub(crate) fn embedded_in(text: &str) -> Vec<&str> {
    let in_urls = IN_URL.captures_iter(text).filter_map(|found| found.get(1).or(found.get(2)));
    let assigned = ASSIGNMENT.captures_iter(text).filter(|found| is_credential_name(&found[1]));
    let assigned = assigned.filter_map(|found| {
        let rest = &text[found.get_match().end()..];
        match rest.chars().next()? {
            quote @ ('"' | '\'') => rest[1..].split(quote).next(),
            // An unquoted password may contain any character, so take the rest of the line.
            _ => rest.lines().next(),
        }
    });
    in_urls.map(|found| found.as_str()).chain(assigned).filter(|value| !is_switch(value)).collect()
}

/// `text` without the credentials that are embedded in it.
pub(crate) fn redact(text: &str) -> String {
    let mut redacted = text.to_owned();
    let start_of = |part: &str| part.as_ptr().addr() - text.as_ptr().addr();
    let mut spans: Vec<_> = embedded_in(text)
        .into_iter()
        .map(|part| (start_of(part), start_of(part) + part.len()))
        .collect();
    spans.sort_unstable();
    let merged = itertools::Itertools::coalesce(spans.into_iter(), |first, next| {
        if next.0 <= first.1 { Ok((first.0, first.1.max(next.1))) } else { Err((first, next)) }
    });
    for (start, end) in merged.collect::<Vec<_>>().into_iter().rev() {
        redacted.replace_range(start..end, HIDDEN);
    }
    redacted
}

/// Registers `credential` with [`hide`], along with its JSON-escaped form, its long lines, and any
/// credentials embedded in it.
pub(crate) fn remember(credential: &str) {
    let quoted = serde_json::Value::from(credential).to_string();
    let forms = [credential, &quoted[1..quoted.len() - 1]].into_iter();
    let forms = forms.chain(credential.lines().filter(|line| line.len() >= 32));
    let forms = forms.chain(embedded_in(credential));
    let telling =
        forms.filter(|form| form.len() >= MIN_LENGTH && !is_switch(form) && *form != HIDDEN);
    locked(&KNOWN).extend(telling.map(|form| (Reverse(form.len()), form.to_owned())));
}

/// Registers the credentials embedded in `text`. An unquoted one may really end at a separator, as
/// in `password=x;host=y`, so the part before the first separator is registered too.
pub(crate) fn remember_embedded(text: &str) {
    for credential in embedded_in(text) {
        remember(credential);
        credential.split([' ', ';', '&', ',']).take(1).for_each(remember);
    }
}

/// `text` from an engine or a tool, without any credential that has been remembered.
pub(crate) fn hide(text: &str) -> String {
    let known = locked(&KNOWN);
    known.iter().fold(text.to_owned(), |text, (_, credential)| text.replace(credential, HIDDEN))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_told_from_flags() {
        for name in [
            "AWS_SECRET_ACCESS_KEY",
            "PGPASSWORD",
            "TF_TOKEN_host",
            "MYSQL_PWD",
            "GH_PAT",
            "apiKey",
        ] {
            assert!(is_credential(name, "hunter2"), "{name}");
        }
        assert!(is_credential("DATABASE", "postgres://bob:hunter2@db/x"));
        assert!(is_credential("TF_ENCRYPTION", "key_provider \"a\" \"b\" { passphrase = \"x\" }"));
        for (name, value) in [
            ("PULUMI_DISABLE_SECRET_CACHE", "true"),
            ("TF_LOG_PATH", "/log"),
            ("GODEBUG", "gctrace=1"),
            ("ENDPOINT", "http://bob@localhost:80/a"),
            ("GIT_AUTHOR", "bob"),
        ] {
            assert!(!is_credential(name, value), "{name}");
        }
    }

    #[test]
    fn only_the_credential_in_a_text_is_redacted() {
        for (text, shown) in [
            ("-var=db_password=a b;c", "-var=db_password=(hidden)"),
            ("https://bob:p@ss/w@host/x", "https://bob:(hidden)@host/x"),
            (r#"-var=m={"token": "x", "a": 1}"#, r#"-var=m={"token": "(hidden)", "a": 1}"#),
            ("-parallelism=1", "-parallelism=1"),
            ("--show-secrets=true", "--show-secrets=true"),
        ] {
            assert_eq!(redact(text), shown);
            assert_eq!(redact(shown), shown);
        }
    }
}
