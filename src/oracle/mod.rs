//! The rules that engines are held to. Each is a pure function from a scenario and its trace to
//! violations, and none knows which engine it judges.

/// Declares a file's `RULE`. Its comment is the rule, and is what `samestate explain` prints. Then
/// come its name, its [`Check`], and any fields of [`About`]. Unless it says otherwise, it `needs`
/// the ledger and the model's prediction.
macro_rules! rule {
    ($(#[doc = $line:literal])+ $name:literal, $check:ident $functions:tt $(, $setting:ident: $value:expr)* $(,)?) => {
        pub(super) const RULE: super::Rule = super::Rule {
            check: super::Check::$check $functions,
            about: super::About {
                $($setting: $value,)*
                ..super::About::new($name, concat!($($line, "\n"),+))
                    .needing(&[crate::trace::Evidence::Ledger, crate::trace::Evidence::Prediction])
            },
        };
    };
}

mod agreement;
mod behaviour;
mod case;
mod clean_refresh;
mod convergence;
mod create_before_destroy;
mod data_source;
mod deletion;
mod dependency_order;
mod diff_presentation;
mod ephemeral;
mod equivalence;
mod expressions;
#[cfg(test)]
mod fixture;

mod hands_off;
mod history_independence;
mod hooks;
mod ignore_changes;
mod import;
mod matches_model;
mod mistakes;
mod no_crash;
mod no_leak;
mod origin;
mod outside_edit;
mod plan_matches_apply;
mod policies;
mod printed_plan;
mod provider_calls;
mod raw_config;
mod recovery;
mod secrecy;
mod state_integrity;
mod step_run;
mod stored_inputs;
mod symptom;
mod upgrade;
mod verdict;

pub(crate) use behaviour::{Behaviour, Contrast};
pub(crate) use case::Comparison;
pub use case::{Case, Prediction};
pub(crate) use no_crash::gist;
pub(crate) use step_run::StepRun;
pub(crate) use symptom::{Symptom, SymptomCode};
use verdict::first_that_holds;
pub(crate) use verdict::{Cause, Witness};
pub use verdict::{Severity, Verdict, Violation};

use crate::error::{Error, Result, suggest};
use crate::scenario::Scenario;
use crate::trace::{Evidence, Traits};
use itertools::Itertools;
use std::sync::OnceLock;

/// A rule that engines must follow, and the code that checks it.
pub trait Oracle: Send + Sync {
    /// Its name and its rule.
    fn about(&self) -> About;

    /// Another scenario to run on the same subject, for `check` to compare with. One that is not
    /// valid, or that the subject cannot run, counts as none.
    fn twin(&self, _case: &Case<'_>) -> Option<Scenario> {
        None
    }

    /// Notes every violation, and whether the rule applied at all.
    fn check(&self, case: &Case<'_>, twin: Option<&Case<'_>>, verdict: &mut Verdict);

    /// As `check`, for two subjects that ran the same scenario. Each gets a turn as `own`.
    #[doc(hidden)]
    fn compare(&self, _comparison: &Comparison<'_>, _verdict: &mut Verdict) {}
}

/// One of our own oracles.
struct Rule {
    about: About,
    check: Check,
}

enum Check {
    /// It judges one run.
    Alone(fn(&Case<'_>, &mut Verdict)),
    /// The first function gives another scenario to run, and the second judges with both runs.
    WithTwin(fn(&Case<'_>) -> Option<Scenario>, fn(&Case<'_>, Option<&Case<'_>>, &mut Verdict)),
    /// The second function also judges it beside each other subject's run.
    WithPeer(fn(&Case<'_>, &mut Verdict), fn(&Comparison<'_>, &mut Verdict)),
}

impl Oracle for Rule {
    fn about(&self) -> About {
        self.about
    }

    fn twin(&self, case: &Case<'_>) -> Option<Scenario> {
        if let Check::WithTwin(twin, _) = self.check { twin(case) } else { None }
    }

    fn check(&self, case: &Case<'_>, twin: Option<&Case<'_>>, verdict: &mut Verdict) {
        match self.check {
            Check::Alone(check) | Check::WithPeer(check, _) => check(case, verdict),
            Check::WithTwin(_, check) => check(case, twin, verdict),
        }
    }

    fn compare(&self, comparison: &Comparison<'_>, verdict: &mut Verdict) {
        if let Check::WithPeer(_, compare) = self.check {
            compare(comparison, verdict);
        }
    }
}

/// An oracle's name, its rule in words, and the evidence that it needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct About {
    pub(crate) name: &'static str,
    rule: &'static str,
    needs: &'static [Evidence],
    /// It judges the result of a whole engine call, such as the exit code, which the other
    /// scenarios of a pack can mask.
    pub(crate) judges_whole_calls: bool,
}

impl About {
    /// A name in kebab case, and the rule in words.
    pub const fn new(name: &'static str, rule: &'static str) -> Self {
        Self { name, rule, needs: &[], judges_whole_calls: false }
    }

    /// Restricts the oracle to subjects whose target provides all of this evidence.
    #[must_use]
    pub const fn needing(self, needs: &'static [Evidence]) -> Self {
        Self { needs, ..self }
    }

    /// The name that `--oracle` takes.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The rule, with what it allows.
    pub(crate) fn explanation(&self) -> String {
        self.rule
            .lines()
            .map(|line| line.strip_prefix(' ').unwrap_or(line).to_owned() + "\n")
            .collect()
    }

    /// The rule alone, on one line.
    pub(crate) fn rule(&self) -> String {
        self.explanation().split("\n\n").next().unwrap_or_default().trim().replace('\n', " ")
    }
}

/// Every oracle, the most specific first. When a bug violates several, the first names the finding.
const ALL: &[&dyn Oracle] = &[
    &no_crash::RULE,
    &expressions::RULE,
    &mistakes::RULE,
    &upgrade::RULE,
    &import::RULE,
    &deletion::RULE,
    &outside_edit::RULE,
    &data_source::RULE,
    &secrecy::RULE,
    &ephemeral::RULE,
    &state_integrity::RULE,
    &hands_off::RULE,
    &recovery::RULE,
    &create_before_destroy::RULE,
    &clean_refresh::RULE,
    &ignore_changes::RULE,
    &convergence::RULE,
    &agreement::RULE,
    &no_leak::RULE,
    &plan_matches_apply::RULE,
    &dependency_order::RULE,
    &provider_calls::RULE,
    &hooks::RULE,
    &policies::RULE,
    &history_independence::RULE,
    &matches_model::RULE,
    &stored_inputs::RULE,
    &raw_config::RULE,
    &diff_presentation::RULE,
    &printed_plan::RULE,
    &equivalence::RULE,
];

/// Whether a subject with these traits provides the evidence that the oracle needs.
pub(crate) fn judges(oracle: &dyn Oracle, traits: &Traits) -> bool {
    oracle.about().needs.iter().all(|needed| traits.gives(*needed))
}

/// Runs `judge` and attributes its violations to `oracle`. The verdict is empty if the case's
/// subject lacks the evidence that the oracle needs.
pub(crate) fn verdict(
    oracle: &dyn Oracle,
    case: &Case<'_>,
    judge: impl FnOnce(&mut Verdict),
) -> Verdict {
    let mut verdict = Verdict::default();
    if judges(oracle, case.traits) {
        judge(&mut verdict);
        verdict.sign(oracle.about().name, case);
    }
    verdict
}

/// The failures that the scenario does not ask for.
pub(crate) fn crashes(case: &Case<'_>) -> Verdict {
    verdict(&no_crash::RULE, case, |found| no_crash::RULE.check(case, None, found))
}

pub(crate) const CRASH: &str = no_crash::RULE.about.name;
pub(crate) const CHANGE: &str = behaviour::RULE.about.name;
pub(crate) const AGREEMENT: &str = agreement::RULE.about.name;
pub(crate) const DIFF: &str = diff_presentation::RULE.about.name;
pub(crate) const MODEL: &str = matches_model::RULE.about.name;

/// The oracle that can show `violation` again. That of changes is in no list, since it is no rule.
pub(crate) fn of(violation: &Violation) -> Result<&'static dyn Oracle> {
    if violation.oracle == CHANGE { Ok(&behaviour::RULE) } else { named(violation.oracle) }
}

/// The oracle's position in `ALL`: lower is more specific. `None`, which sorts first, for an oracle
/// that the user added.
pub(crate) fn specificity(name: &str) -> Option<usize> {
    ALL.iter().position(|oracle| oracle.about().name == name)
}

/// The oracles that a program has added with [`crate::main_with`], followed by the built-in ones.
static WITH_ADDED: OnceLock<Vec<&dyn Oracle>> = OnceLock::new();

pub(crate) fn add(own: &[&'static dyn Oracle]) -> Result<()> {
    let all = WITH_ADDED.get_or_init(|| [own, ALL].concat());
    // The name is used in the names of folders.
    let is_name = |name: &str| crate::regex("^[a-z][a-z0-9-]*$").is_match(name);
    let names = all.iter().map(|oracle| oracle.about().name);
    match names
        .clone()
        .take(own.len())
        .find(|name| !is_name(name))
        .or(names.chain([CHANGE]).duplicates().next())
    {
        Some(name) => Err(Error::Input(format!(
            "no oracle can be called `{name}`; choose a name in kebab case that no other has"
        ))),
        None => Ok(()),
    }
}

/// Every oracle: samestate's own, and any that [`crate::main_with`] has added.
pub fn all() -> &'static [&'static dyn Oracle] {
    WITH_ADDED.get().map_or(ALL, Vec::as_slice)
}

/// The oracle that `samestate explain` lists under this name.
pub fn named(name: &str) -> Result<&'static dyn Oracle> {
    all().iter().copied().find(|oracle| oracle.about().name == name).ok_or_else(|| {
        let cure = suggest(name, all().iter().map(|oracle| oracle.about().name));
        Error::Input(format!("there is no oracle `{name}`; {cure}"))
    })
}
