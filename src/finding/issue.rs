//! `issue.md`: a bug report that can be pasted as it is.

use std::fmt::Write;

use itertools::Itertools;

use super::repro::{self, Reproduction, Transcript};
use super::{Finding, Standing, Status, attribution, story};
use crate::engine::Identity;
use crate::error::Result;
use crate::markdown::{code, escaped, fenced};
use crate::oracle;
use crate::shell::command_line;
use crate::trace::Failure;

pub(super) fn heading(summary: &str) -> String {
    format!("# {}", escaped(summary))
}

pub(super) fn render(
    finding: &Finding,
    standing: &Standing,
    reproduction: &Reproduction,
) -> Result<String> {
    let violation = &finding.violation;
    let mut text = format!(
        "{}\n\nVersion: {}\n\n",
        heading(&finding.summary()),
        code(&finding.subject.to_string())
    );
    if let Some((peer, _)) = &finding.peer {
        let _ = write!(text, "Compared with: {}\n\n", code(&peer.to_string()));
    }
    if standing.status != Status::New {
        let title = &standing.summary;
        let link = standing.link.iter().map(|link| format!(" See {}.", code(link))).join("");
        let _ = write!(text, "It is on record as: {}.{link}\n\n", code(title));
    }
    text += &reproduction.preface;
    text += "## Steps\n\n";
    text += &steps(&reproduction.steps, &finding.subject.engine);
    if let Some((rewrite, twin)) = finding.scenario.rewrite.zip(finding.scenario.rewritten()) {
        text += &format!(
            "### The same, {rewrite}\n\n{}",
            fenced("text", &story::steps(&story::timeline(&twin, &[])).join("\n"))
        );
    }
    let _ = write!(
        text,
        "## Expected\n\n{}: {}\n\n## Actual\n\n{}\n\n",
        code(&violation.place()),
        code(&violation.expected),
        code(&violation.actual)
    );
    if let Some(record) = finding.trace.get(violation.step) {
        text += &fenced(
            "text",
            &story::timeline(&finding.scenario, &finding.trace)[violation.step]
                .outcome()
                .join("\n"),
        );
        let details = record
            .said
            .failure
            .iter()
            .flat_map(Failure::each)
            .filter(|failure| !failure.detail.is_empty());
        text.extend(details.map(|failure| fenced("text", &failure.detail)));
    }
    let elsewhere = attribution::lines(finding);
    if !elsewhere.is_empty() {
        text += "## Where it shows\n\n";
        text += &fenced("text", &elsewhere.join("\n"));
    }
    let is_counterpart = |other: &&Identity| finding.subject.is_pulumi() && !other.is_pulumi();
    let clean = finding.elsewhere.iter().filter(|(_, shows)| !shows).map(|(other, _)| other);
    let clean = clean.filter(|_| finding.peer.is_none());
    if let Some(other) = finding.peer.iter().map(|(peer, _)| peer).chain(clean).find(is_counterpart)
    {
        let _ = write!(
            text,
            "## The same on {}, which behaves as expected\n\n",
            code(&other.to_string())
        );
        text += &steps(
            &repro::terraform_steps(finding, &finding.scenario, reproduction.prefix, other),
            &other.engine,
        );
    }
    let rule = oracle::named(violation.oracle)?.about().rule();
    let _ = write!(text, "## The rule\n\n**{}**: {rule}\n\n", violation.oracle);
    if !finding.also_violates().is_empty() {
        let _ = write!(
            text,
            "It also breaks {}.\n\n",
            finding.also_violates().iter().map(|name| code(name)).join(", ")
        );
    }
    let needs = reproduction.needs;
    let _ = writeln!(
        text,
        "It shows in {}. `repro.sh ENGINE` takes these steps, and needs {needs}. Found by samestate.",
        finding.reproduces
    );
    Ok(text)
}

fn steps(steps: &[Transcript], engine: &str) -> String {
    let mut text = String::new();
    for (index, step) in steps.iter().enumerate() {
        let _ = write!(text, "### Step {}\n\n", index + 1);
        text.extend(step.events.iter().map(|event| format!("First, {}.\n\n", code(event))));
        text.extend(step.files.is_none().then_some("The config is unchanged.\n\n"));
        for (path, config) in step.files.iter().flatten().sorted_by_key(|(path, _)| path.len()) {
            text.extend(
                step.files
                    .as_ref()
                    .filter(|all| all.len() > 1)
                    .map(|_| format!("{}\n\n", code(path))),
            );
            text += &if config.is_empty() {
                "The config is empty.\n\n".to_owned()
            } else {
                fenced(step.language, config)
            };
        }
        text += &fenced(
            "sh",
            &step
                .commands
                .iter()
                .map(|words| format!("{engine} {}", command_line(words)))
                .join("\n"),
        );
    }
    text
}
