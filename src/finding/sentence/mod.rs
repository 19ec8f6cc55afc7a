//! A finding in sentences, for a reader who knows the engine and has never heard of samestate.

mod templates;
mod terms;

use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};

use super::Finding;
use crate::markdown::code;
use crate::oracle::Symptom;
use crate::scenario::{Feature, Topic, address};
use crate::trace::FailureKind;

/// A title with more would not be read.
const MAX_TERMS: usize = 3;

/// Words of ours in a symptom's parameters, with those of the engines.
const JARGON: [(&str, &str); 3] = [
    ("the cloud, against its peer's,", "the remote object"),
    ("the cloud", "the remote object"),
    ("the ledger", "the calls to the provider"),
];

/// Both are Markdown, whose only markup is code spans.
pub(crate) struct Sentences {
    pub expected: String,
    pub actual: String,
}

fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

fn plain(text: &str) -> String {
    JARGON.iter().fold(text.to_owned(), |text, (ours, theirs)| text.replace(ours, theirs))
}

pub(super) fn engine_name(engine: &str) -> &str {
    match engine {
        "terraform" => "Terraform",
        "tofu" => "OpenTofu",
        "pulumi" => "Pulumi",
        other => other,
    }
}

impl Finding {
    /// One line that sets it apart from other findings: the symptom, and what it takes.
    pub(crate) fn summary(&self) -> String {
        let violation = &self.violation;
        if violation.code.at.is_some() {
            return violation.symptom.clone();
        }
        let message = violation.parameters.get(1).map_or("", String::as_str);
        let symptom = match violation.code.code.parse() {
            _ if violation.code.is_failure(FailureKind::Error) => {
                format!("A command fails with \"{message}\"")
            }
            _ if violation.code.is_failure(FailureKind::Hang) => "A command never ends".to_owned(),
            _ if violation.code.is_failure(FailureKind::Garbage) => {
                format!("A command's output cannot be used: {message}")
            }
            Ok(Symptom::Failure) => capitalised(&violation.symptom.replacen(": in ", " in ", 1)),
            // It may start with the name of a function.
            _ if violation.code.is_of_expression() => violation.symptom.clone(),
            Ok(Symptom::PlansInstead) => {
                capitalised(&violation.symptom.replacen("it plans", "a resource gets", 1))
            }
            _ => capitalised(&plain(&violation.symptom)),
        };
        let rank = |feature: &Feature| {
            let topic = feature.descriptor().topic;
            (!feature.can_be_trigger(), topic != Topic::Request, topic == Topic::Values)
        };
        let features = self.fingerprint().features.into_iter().rev().sorted_by_key(rank);
        let terms = features.map(|feature| terms::of(feature, self.subject.is_pulumi()));
        let terms = terms.filter(|term| !term.is_empty()).unique().take(MAX_TERMS).collect_vec();
        match terms.split_last() {
            None => symptom,
            Some((only, [])) => format!("{symptom}, given {only}"),
            Some((last, others)) => format!("{symptom}, given {} and {last}", others.join(", ")),
        }
    }

    /// `address` spells the name of a resource, and `path` is the violation's, as the reader sees them.
    pub(crate) fn sentences(&self, address: &dyn Fn(&str) -> String, path: &str) -> Sentences {
        static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| crate::regex(r"\{(`?\w+)\}"));
        let violation = &self.violation;
        let [expected, actual] =
            [&violation.expected, &violation.actual].map(|text| self.without_tags(text));
        let (expected, actual) = (&*expected, &*actual);
        let it =
            Some(&violation.resource).filter(|name| !name.is_empty()).map(|name| address(name));
        let at = match (&it, violation.path.is_whole()) {
            (None, true) => None,
            (None, false) => Some(path.to_owned()),
            (Some(it), true) => Some(it.clone()),
            (Some(it), false) if path.starts_with('[') => Some(format!("{it}{path}")),
            (Some(it), false) => Some(format!("{it}.{path}")),
        };
        let named = |name: &Option<String>| name.as_deref().map_or("a resource".to_owned(), code);
        let parameter = |digit: &str| {
            let given = digit.parse().ok().and_then(|at: usize| violation.parameters.get(at));
            plain(given.map_or("", String::as_str))
        };
        let fill = |found: &Captures<'_>| match &found[1] {
            "it" => named(&it),
            "at" => named(&at),
            "e" => code(expected),
            "a" => code(actual),
            "E" => self.with_addresses(expected, address),
            "A" => self.with_addresses(actual, address),
            "pe" => action(expected),
            "pa" => action(actual),
            "ne" => code(&address(expected)),
            "engine" => engine_name(&self.subject.engine).to_owned(),
            "peer" => code(&self.peer.iter().map(|(peer, _)| peer).join("")),
            other => {
                other.strip_prefix('`').map_or_else(|| parameter(other), |at| code(&parameter(at)))
            }
        };
        let [expected, actual] = self.templates().map(|text| PLACEHOLDER.replace_all(text, &fill));
        Sentences {
            expected: format!("In step {}, {expected}.", violation.step + 1),
            actual: format!("{actual}."),
        }
    }

    /// In a pack, each simulated scenario's names have a tag of their own, as in `sim_s3_thing`.
    pub(super) fn without_tags(&self, text: &str) -> String {
        static TAG: LazyLock<Regex> = LazyLock::new(|| crate::regex(r"(\b|_)s\d+_"));
        match self.recipe.provider {
            Some(_) => text.to_owned(),
            None => TAG.replace_all(text, "$1").into_owned(),
        }
    }

    fn templates(&self) -> [&'static str; 2] {
        let code = &self.violation.code;
        let [mut expected, mut actual] =
            code.code.parse().map_or(templates::OF_OWN_ORACLE, templates::of);
        let step =
            self.scenario.steps.get(self.violation.step).filter(|_| code.is(Symptom::Failure));
        if let Some(step) = step {
            expected = match () {
                () if step.mistake.is_some() => {
                    "the invalid config should be refused with an ordinary error"
                }
                () if step.interrupted => "the command should stop cleanly at Ctrl-C",
                () if !step.faults.is_empty() => {
                    "the command should report no error but the one that is provoked"
                }
                () if code.is_failure(FailureKind::Panic) => {
                    "the command should succeed, or else report an ordinary error"
                }
                () => expected,
            };
        }
        if code.is_failure(FailureKind::Panic) {
            actual = "It panics: {a}";
        } else if code.is_failure(FailureKind::Hang) {
            actual = "It never ends: {a}";
        }
        [expected, actual]
    }

    /// `text`, in which each name of a resource or an object (`a@1`) is an address.
    fn with_addresses(&self, text: &str, address: &dyn Fn(&str) -> String) -> String {
        static NAME: LazyLock<Regex> =
            LazyLock::new(|| crate::regex(r"((?:[\w-]+(?:\[[^\]]*\])?\.?)+)(@\d+)?( \w+)?"));
        let is_declared =
            |name: &str| self.scenario.block_named(&address::declared(name)).is_some();
        let (mut prose, mut rest) = (String::new(), text);
        while let Some((found, word)) =
            NAME.captures(rest).and_then(|it| Some((it.get(1)?, it))).map(|(word, it)| (it, word))
        {
            // A resource is often named `a`, which is also a word.
            let next = found.get(3).map(|next| next.as_str().trim());
            let is_article = word.as_str() == "a"
                && found.get(2).is_none()
                && next.is_some_and(|next| !["is", "stays", "goes", "failed"].contains(&next));
            prose += &crate::markdown::escaped(&rest[..word.start()]);
            prose += &match is_declared(word.as_str()) && !is_article {
                true => code(&address(word.as_str())),
                false => crate::markdown::escaped(word.as_str()),
            };
            rest = &rest[found.get(2).unwrap_or(word).end()..];
        }
        prose + &crate::markdown::escaped(rest)
    }
}

/// "update from 1 to 2" as "an update from `1` to `2`".
fn action(text: &str) -> String {
    let (verb, change) =
        text.split_once(" from ").map_or((text, None), |(verb, rest)| (verb, Some(rest)));
    let noun = match verb {
        "no change" => verb.to_owned(),
        "replace" => "a replacement".to_owned(),
        "update" | "import" => format!("an {verb}"),
        "create" | "delete" | "forget" => format!("a {verb}"),
        _ => return code(text),
    };
    change.map_or(noun.clone(), |change| format!("{noun}, from {}", code(change)))
}
