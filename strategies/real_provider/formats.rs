//! Sample values of the formats that attributes ask for. None names anything real.

use itertools::Itertools;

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
    (
        &["cidr", "cidrs"],
        &["192.0.2.0/24", "10.1.0.0/16", "10.1.1.0/24", "198.51.100.7/32", "2001:db8::/112"],
    ),
    (&["ip", "ips", "ipv4", "ipv6"], &["192.0.2.1", "198.51.100.7", "2001:db8::1"]),
    (
        &["url", "urls", "uri", "uris", "endpoint"],
        &["https://example.test/a", "https://example.test/b?c=d"],
    ),
    (&["email", "emails"], &["a@example.test", "B@example.test"]),
    (&["dns", "domain", "hostname", "fqdn", "domains"], &["a.example.test", "B.example.test"]),
    (&["json"], &["{}", r#"{"a":["x"]}"#, r#"{ "b": [1, 2], "a": "x" }"#]),
    (&["base64"], &["eA==", "eXk="]),
    (&["permission", "permissions", "umask"], &["0700", "0755", "777"]),
    (
        &["uuid", "guid"],
        &["00000000-0000-4000-8000-000000000001", "00000000-0000-4000-8000-00000000000A"],
    ),
    (&["cron"], &["0 0 1 1 *", "30 4 1 1 *"]),
    (&["color", "colour"], &["#00ff00", "FF0000"]),
    (
        &["arn", "arns"],
        &[
            "arn:aws:iam::123456789012:role/samestate_x",
            "arn:aws:iam::123456789012:role/samestate_y",
        ],
    ),
    (&["schedule"], &["rate(365 days)", "cron(0 0 1 1 ? 2099)"]),
    (&["regex", "regexp", "pattern"], &[".*", ".+"]),
];
const LONG_DURATIONS: [&str; 3] = ["90s", "1h", "24h"];

/// JSON documents, by the end of the attribute's name. A policy denies one harmless action,
/// or lets a service of the cloud itself take a role that has no rights.
const DOCUMENTS: &[(&str, &[&str])] = &[
    (
        "policy",
        &[
            r#"{"Version":"2012-10-17","Statement":[{"Effect":"Deny","Action":"s3:GetObjectTorrent","Resource":"*"}]}"#,
            r#"{"Version":"2012-10-17","Statement":[{"Sid":"Other","Effect":"Deny","Action":["s3:GetObjectTorrent"],"Resource":"*"}]}"#,
            "{}",
        ],
    ),
    (
        "role_policy",
        &[
            r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"sts:AssumeRole","Principal":{"Service":"ec2.amazonaws.com"}}]}"#,
            r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"sts:AssumeRole","Principal":{"Service":"lambda.amazonaws.com"}}]}"#,
        ],
    ),
    (
        "definition",
        &[
            r#"{"StartAt":"a","States":{"a":{"Type":"Succeed"}}}"#,
            r#"{"StartAt":"b","States":{"b":{"Type":"Pass","End":true}}}"#,
        ],
    ),
];

/// The values of each format that `mentions` finds a sign of.
pub(super) fn signalled(mentions: impl Fn(&[&str]) -> bool, may_last: bool) -> Vec<&'static str> {
    let all = FORMATS.iter().filter(|(signs, _)| mentions(signs)).flat_map(|(_, all)| *all);
    let mut all = all.copied().collect_vec();
    if may_last && all.contains(&"1ms") {
        all.extend(LONG_DURATIONS);
    }
    all
}

pub(super) fn documents(name: &str) -> &'static [&'static str] {
    DOCUMENTS.iter().rfind(|(ending, _)| name.ends_with(ending)).map_or(&[], |(_, all)| all)
}

pub(super) fn is_sample(text: &str) -> bool {
    let samples = FORMATS.iter().map(|(_, all)| all).chain(DOCUMENTS.iter().map(|(_, all)| all));
    samples.into_iter().any(|all| all.contains(&text))
}
