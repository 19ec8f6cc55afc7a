//! `issue.md`: a bug report with the fields of the tracker that it belongs to.

use std::fmt::Write;

use itertools::Itertools;

use super::repro::{self, Reproduction, Transcript};
use super::sentence::{Sentences, engine_name};
use super::{
    Finding, Occasion, Regression, Status, attribution, list, sdk_schema, standalone, story,
};
use crate::engine::terraform::hcl::Writer;
use crate::engine::{self, DEBUG_FILE, Identity, Layer};
use crate::markdown::{code, escaped, fenced};
use crate::oracle;
use crate::plugin::type_name;
use crate::shell::command_line;
use crate::trace::Failure;

fn heading(summary: &str) -> String {
    format!("# {}", escaped(summary))
}

/// Puts what triage has changed into a report, and leaves whatever its user has written.
pub(super) fn bring_up_to_date(text: &mut Vec<u8>, old: &Regression, new: &Regression) {
    if old.summary != new.summary {
        let end = text.iter().position(|byte| *byte == b'\n').unwrap_or_default();
        text.splice(..end, heading(&new.summary).into_bytes());
    }
    if let Some(rest) = text.strip_suffix(references(old).as_bytes()) {
        *text = [rest, references(new).as_bytes()].concat();
    }
}

struct Issue<'a> {
    finding: &'a Finding,
    /// The finding whose steps are shown.
    shown: &'a Finding,
    occasion: &'a Occasion<'a>,
    reproduction: &'a Reproduction,
}

pub(super) fn render(
    finding: &Finding,
    occasion: &Occasion<'_>,
    reproduction: &Reproduction,
) -> String {
    let issue =
        Issue { finding, shown: occasion.plainer.unwrap_or(finding), occasion, reproduction };
    let Sentences { expected, actual } = issue.sentences();
    let (engine, output) = (engine_name(&finding.subject.engine), issue.output());
    let sections = match finding.subject.is_pulumi() {
        true => vec![
            ("What happened?".to_owned(), format!("{expected} {actual}\n\n{output}")),
            ("Example".to_owned(), issue.configs() + "### Steps\n\n" + &issue.steps()),
            ("Output of `pulumi about`".to_owned(), issue.version()),
            ("Additional context".to_owned(), issue.debug_output() + &issue.context()),
        ],
        false => vec![
            (format!("{engine} Version"), issue.version()),
            (format!("{engine} Configuration Files"), issue.configs()),
            ("Debug Output".to_owned(), issue.debug_output()),
            ("Expected Behavior".to_owned(), format!("{expected}\n\n")),
            ("Actual Behavior".to_owned(), format!("{actual}\n\n{output}")),
            ("Steps to Reproduce".to_owned(), issue.steps()),
            ("Additional Context".to_owned(), issue.context()),
        ],
    };
    let sections = sections.iter().map(|(name, text)| format!("## {name}\n\n{text}")).join("");
    format!("{}\n\n{sections}{}", heading(&occasion.record.summary), references(occasion.record))
}

/// The last section, which has all that triage can change.
fn references(record: &Regression) -> String {
    let releases = |is_fixed: bool| {
        let seen =
            record.sightings.iter().filter(|seen| (seen.status == Status::Fixed) == is_fixed);
        seen.map(|seen| escaped(&list::release(&seen.subject))).join("; ")
    };
    let is_by_design = record.sightings.iter().any(|seen| seen.status == Status::ByDesign);
    let link = record.link.as_ref().map(|link| {
        let state = record.upstream.map(|state| format!(" ({})", state.in_words()));
        format!("{}{}", list::link(link, link), state.unwrap_or_default())
    });
    let lines = [
        ("Related", link.unwrap_or_default()),
        (
            if is_by_design { "By design" } else { "Note" },
            record.note.iter().map(|it| escaped(it)).join(""),
        ),
        ("In doubt", record.doubt.iter().map(|it| escaped(it)).join("")),
        ("Shows on", releases(false)),
        ("Does not show on", releases(true)),
        ("samestate's main record of it", record.same_as.iter().map(|id| code(id)).join("")),
        ("samestate's other records of it", record.merged.iter().map(|id| code(id)).join(", ")),
    ];
    let lines = lines.iter().filter(|(_, text)| !text.is_empty());
    let declaration = match record.is_model_labelled {
        true => {
            "A language model chose the link, and wrote the title and the notes. The rest is generated from a real run. "
        }
        false => "",
    };
    format!(
        "## References\n\n{}\n{declaration}Found by samestate.\n",
        lines.map(|(name, text)| format!("- {name}: {text}\n")).format("")
    )
}

impl Issue<'_> {
    fn sentences(&self) -> Sentences {
        let (shown, translation) = (self.shown, self.reproduction.translation.as_ref());
        let writer = Writer {
            prefix: self.reproduction.prefix,
            ..standalone::writer(shown, translation.unwrap_or(&shown.scenario))
        };
        let is_declared = |name: &str| shown.scenario.block_named(name).is_some();
        let address = |name: &str| match is_declared(name) && !shown.subject.is_pulumi() {
            true => writer.address(name),
            false => name.to_owned(),
        };
        let path = translation.map_or(shown.violation.path.clone(), |_| standalone::path(shown));
        let mut sentences = shown.sentences(&address, &path.to_string());
        // An error that is quoted from the search has the simulated types.
        for kind in shown.scenario.schemas.keys().filter(|_| translation.is_some()) {
            for text in [&mut sentences.expected, &mut sentences.actual] {
                *text = text.replace(&type_name("", kind), standalone::KIND);
            }
        }
        sentences
    }

    /// What the engine prints, or else what the search saw of the step.
    fn output(&self) -> String {
        let (shown, step) = (self.shown, self.shown.violation.step);
        if !self.reproduction.printed.is_empty() {
            return fenced("console", &self.reproduction.printed);
        }
        let Some(record) = shown.trace.get(step) else { return String::new() };
        let failures = record.said.failure.iter().flat_map(Failure::each);
        let details = failures.filter(|failure| !failure.detail.is_empty());
        let outcome = story::timeline(&shown.scenario, &shown.trace)[step].outcome();
        let texts = [outcome.join("\n")].into_iter().chain(details.map(|one| one.detail.clone()));
        texts.map(|text| fenced("text", &shown.without_tags(&text))).collect()
    }

    fn version(&self) -> String {
        let (subject, binary) = (&self.finding.subject, self.finding.binary.as_deref());
        let binary = binary.filter(|_| self.occasion.run.is_some());
        let said = binary.and_then(|binary| engine::describe(binary, subject.is_pulumi()));
        let own = format!("{} v{}", engine_name(&subject.engine), subject.version);
        let parts = itertools::chain!(
            [said.unwrap_or(own)],
            subject.provider.iter().map(|provider| format!("+ provider {provider}")),
            subject.bridge.iter().map(|bridge| format!("+ pulumi-terraform-bridge {bridge}")),
            engine::sdk_module(subject).map(|module| format!("+ {module}")),
        );
        let mut text = fenced("text", &parts.collect_vec().join("\n"));
        let settings = subject.env.iter().map(|(name, value)| code(&format!("{name}={value}")));
        if let Some(settings) = Some(settings.collect_vec()).filter(|all| !all.is_empty()) {
            let _ = write!(text, "The environment has {}.\n\n", settings.join(", "));
        }
        if let Some(earlier) = &subject.upgrade_from {
            let _ =
                write!(text, "The steps that are marked as older run on {}.\n\n", code(earlier));
        }
        text
    }

    fn configs(&self) -> String {
        let (scenario, layer) = (&self.shown.scenario, self.shown.subject.layer);
        let mut text = self.reproduction.preface.clone();
        if let Some(go) = sdk_schema::go(&scenario.schemas, layer) {
            let sdk = if layer == Layer::Sdkv2 { "SDKv2" } else { "the Plugin Framework" };
            let _ =
                write!(text, "It is built on {sdk}, with this schema:\n\n{}", fenced("go", &go));
        }
        text + &configs(&self.reproduction.steps)
    }

    fn steps(&self) -> String {
        let (shown, engine) = (self.shown, &self.shown.subject.engine);
        let mut text = commands(shown, &self.reproduction.steps, engine);
        if let Some((rewrite, twin)) = shown.scenario.rewrite.zip(shown.scenario.rewritten()) {
            let steps = story::steps(&story::timeline(&twin, &[])).join("\n");
            let _ = write!(text, "Then compare the same, {rewrite}:\n\n{}", fenced("text", &steps));
        }
        let (rate, needs) = (shown.reproduces, self.reproduction.needs);
        let script = code(&format!("sh repro.sh {engine}"));
        text + &format!("It shows in {rate}. {script} takes these steps, and needs {needs}.\n\n")
    }

    fn debug_output(&self) -> String {
        let subject = &self.finding.subject;
        if subject.provider.is_some() && !subject.is_pulumi() {
            return "Take the steps below with `TF_LOG=trace TF_LOG_PATH=debug.log`. Check that file for \
                    secrets, and attach it.\n\n".to_owned();
        }
        let setting = if subject.is_pulumi() { "PULUMI_DEBUG_GRPC" } else { "TF_LOG=trace" };
        let command = format!("DEBUG_LOG=$PWD/{DEBUG_FILE} sh repro.sh {}", subject.engine);
        format!(
            "Attach `{DEBUG_FILE}`, the log of these steps under `{setting}`. If it is not beside this file, {} writes it; check that one for secrets.\n\n",
            code(&command)
        )
    }

    fn context(&self) -> String {
        let finding = self.finding;
        let mut text = String::new();
        // A rule of the user's own has no sentences, so it speaks for itself.
        if finding.violation.code.code.parse::<oracle::Symptom>().is_err()
            && let Ok(own) = oracle::named(finding.violation.oracle)
        {
            let _ = write!(text, "It breaks this rule: {}\n\n", own.about().rule());
        }
        if let Some(baseline) = self.occasion.baseline {
            let _ = write!(
                text,
                "The same steps do not show it on {}.\n\n",
                code(&baseline.to_string())
            );
        }
        let elsewhere = attribution::lines(finding);
        text.extend((!elsewhere.is_empty()).then(|| fenced("text", &elsewhere.join("\n"))));
        let is_counterpart = |other: &&Identity| finding.subject.is_pulumi() && !other.is_pulumi();
        let clean = finding.elsewhere.iter().filter(|(_, shows)| !shows && finding.peer.is_none());
        let mut others =
            finding.peer.iter().map(|(peer, _)| peer).chain(clean.map(|(other, _)| other));
        if let Some(other) = others.find(is_counterpart) {
            let steps =
                repro::terraform_steps(finding, &finding.scenario, self.reproduction.prefix, other);
            let _ =
                write!(text, "The same on {} behaves as expected.\n\n", code(&other.to_string()));
            text += &(configs(&steps) + &commands(finding, &steps, &other.engine));
        }
        if text.is_empty() {
            "The steps were generated, and then cut down to what the bug needs.\n\n".to_owned()
        } else {
            text
        }
    }
}

fn configs(steps: &[Transcript]) -> String {
    let mut text = String::new();
    for (step, number) in steps.iter().zip(1..) {
        let Some(files) = &step.files else { continue };
        let _ = write!(text, "### Config of step {number}\n\n");
        for (path, config) in files.iter().sorted_by_key(|(path, _)| path.len()) {
            text.extend((files.len() > 1).then(|| format!("{}\n\n", code(path))));
            text += &match config.is_empty() {
                true => "It is empty.\n\n".to_owned(),
                false => fenced(step.language, config),
            };
        }
    }
    text
}

fn commands(finding: &Finding, steps: &[Transcript], engine: &str) -> String {
    let mut text = String::new();
    for ((shown, step), number) in steps.iter().zip(&finding.scenario.steps).zip(1..) {
        let config = if shown.files.is_some() {
            format!("the config of step {number}")
        } else {
            "the same config".to_owned()
        };
        let events = shown.events.iter().map(|event| format!("First, {}. ", escaped(event)));
        let run =
            shown.commands.iter().map(|words| code(&format!("{engine} {}", command_line(words))));
        let run = Some(run.collect_vec().join(", then ")).filter(|all| !all.is_empty());
        let remarks = [
            (step.before_upgrade, " Use the older release."),
            (step.interrupted, " Press Ctrl-C during the first write."),
            (step.killed, " Kill it with `kill -9` while it waits for the failing write."),
        ];
        let _ = writeln!(
            text,
            "{number}. {}With {config}, run {}.{}",
            events.format(""),
            run.as_deref().unwrap_or("nothing"),
            remarks.iter().filter_map(|(holds, remark)| holds.then_some(remark)).format("")
        );
    }
    text + "\n"
}
