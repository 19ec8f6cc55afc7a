//! The list of bugs on record, as Markdown.

use std::fmt::Write;

use itertools::Itertools;
use strum::IntoEnumIterator;

use super::sentence::engine_name;
use super::{ISSUE_FILE, Regression, Status, Upstream};
use crate::engine::{Identity, Layer};
use crate::markdown::escaped;

#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumIter)]
enum Section {
    #[strum(to_string = "Not triaged")]
    New,
    #[strum(to_string = "Open, with no report found")]
    Unreported,
    #[strum(to_string = "Open and reported")]
    Reported,
    #[strum(to_string = "Fixed upstream")]
    Fixed,
    Doubtful,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
enum Component {
    #[strum(to_string = "Terraform and OpenTofu")]
    Terraform,
    Pulumi,
    #[strum(to_string = "The bridge")]
    Bridge,
    #[strum(to_string = "The SDKs")]
    Sdk,
    Providers,
}

/// `None` for what is by design.
fn section(record: &Regression) -> Option<Section> {
    let has = |status| record.sightings.iter().any(|seen| seen.status == status);
    let is_report = |link: &String| link.contains("/issues/") || link.contains("/pull/");
    Some(match () {
        () if !has(Status::Known) => return has(Status::New).then_some(Section::New),
        () if record.upstream == Some(Upstream::Fixed)
            && record.doubt.is_none()
            && record.is_of_one_project() =>
        {
            Section::Fixed
        }
        () if record.doubt.is_some() || record.upstream == Some(Upstream::Declined) => {
            Section::Doubtful
        }
        () if record.is_fixed_everywhere() => Section::Fixed,
        () if record.link.as_ref().is_some_and(is_report) => Section::Reported,
        () => Section::Unreported,
    })
}

/// The lowest layer that it shows on.
fn component(record: &Regression) -> Component {
    let of = |subject: &Identity| match (subject.is_pulumi(), subject.layer == Layer::Native) {
        _ if subject.provider.is_some() => Component::Providers,
        (false, true) => Component::Terraform,
        (true, true) => Component::Pulumi,
        (true, false) => Component::Bridge,
        (false, false) => Component::Sdk,
    };
    let all = record.failures().map(|seen| of(&seen.subject));
    all.min_by_key(|one| (*one == Component::Bridge, *one)).unwrap_or(Component::Terraform)
}

/// A subject as its makers name it.
pub(super) fn release(subject: &Identity) -> String {
    let engine = format!("{} {}", engine_name(&subject.engine), subject.version);
    let sdk = if subject.layer == Layer::Sdkv2 { "SDKv2" } else { "the Plugin Framework" };
    let name = match (&subject.provider, &subject.bridge) {
        (Some(provider), _) => provider.rsplit('/').next().unwrap_or(provider).replace('@', " "),
        (_, Some(bridge)) => format!("bridge {bridge} on {sdk}"),
        _ if subject.layer != Layer::Native => format!("{engine} with {sdk}"),
        _ => engine,
    };
    let settings = subject.env.iter().map(|(name, value)| format!("{name}={value}"));
    [name].into_iter().chain(settings).chain(subject.args.clone()).join(" ")
}

/// A Markdown link, or plain text if `target` is no web address that is safe in one.
pub(super) fn link(text: &str, target: &str) -> String {
    let is_safe = |letter: char| letter.is_ascii_alphanumeric() || "/:.-_#?=%&".contains(letter);
    match target.starts_with("https://") && target.chars().all(is_safe) {
        true => format!("[{}]({target})", escaped(text)),
        false => escaped(target),
    }
}

fn row(record: &Regression, folder: &str) -> String {
    let releases = |is_fixed: bool| {
        let seen =
            record.sightings.iter().filter(|seen| (seen.status == Status::Fixed) == is_fixed);
        escaped(&seen.map(|seen| release(&seen.subject)).unique().join("; "))
    };
    let report = record.link.iter().map(|target| {
        let name = match target.split('/').collect_vec()[..] {
            [_, _, _, _, project, "issues" | "pull", number, ..] => format!("{project} {number}"),
            _ => "link".to_owned(),
        };
        let state = record.upstream.filter(|state| *state != Upstream::Open);
        link(&name, target)
            + &state.map(|state| format!(", {}", state.in_words())).unwrap_or_default()
    });
    format!(
        "| [{}]({folder}/{}/{ISSUE_FILE}) | {} | {} | {} | {} |\n",
        escaped(&record.summary),
        record.id,
        record.harm(),
        releases(false),
        releases(true),
        report.chain(record.doubt.iter().map(|doubt| escaped(doubt))).join(". ")
    )
}

/// A table of counts, and then the records by standing, component and harm. `folder` leads to them.
pub(crate) fn markdown<'r>(records: impl Iterator<Item = &'r Regression>, folder: &str) -> String {
    let encoded = |byte: u8| match byte.is_ascii_alphanumeric() || b"/.-_".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    let folder = &folder.bytes().map(encoded).join("");
    let records = records.filter_map(|one| Some((section(one)?, component(one), one)));
    let records = records
        .sorted_by_key(|(_, component, one)| (*component, one.harm(), &one.id))
        .collect_vec();
    let sections =
        Section::iter().filter(|own| records.iter().any(|one| one.0 == *own)).collect_vec();
    let components = records.iter().map(|one| one.1).dedup().collect_vec();
    let within = |section: Section, component: Option<Component>| {
        records
            .iter()
            .filter(move |one| one.0 == section && component.is_none_or(|own| own == one.1))
    };
    let mut text =
        format!("| | {} |\n|---|{}\n", sections.iter().join(" | "), "---|".repeat(sections.len()));
    for component in components.iter().copied().map(Some).chain([None]) {
        let name = component.map_or("All".to_owned(), |own| own.to_string());
        let counts = sections.iter().map(|section| within(*section, component).count());
        let _ = writeln!(text, "| {name} | {} |", counts.format(" | "));
    }
    for section in sections.iter().copied() {
        let _ = write!(text, "\n## {section}\n");
        for component in
            components.iter().filter(|own| within(section, Some(**own)).next().is_some())
        {
            let _ = write!(
                text,
                "\n### {component}\n\n| what goes wrong | harm | shows on | does not on | upstream |\n|---|---|---|---|---|\n"
            );
            text.extend(within(section, Some(*component)).map(|one| row(one.2, folder)));
        }
    }
    text
}
