//! Checks that a subject can run a trivial scenario before testing starts. Otherwise a mistyped
//! flag, or a wrapper around the engine, would be filed as the engine's bug.

use itertools::Itertools;

use super::executor::{Executor, Judged, SubjectPair, Trial};
use crate::engine::WRAPPER_CURE;
use crate::error::{Error, Result};
use crate::scenario::{Feature, Scenario};
use crate::target::Subject;

const TRIVIAL_HISTORY: &str = r#"{
  "format": 1,
  "schemas": {"thing": {"attributes": {"note": {"type": "string"}}}},
  "steps": [
    {"resources": [{"name": "a", "type": "thing", "values": {"note": "x"}}]},
    {"resources": [{"name": "a", "type": "thing", "values": {"note": "y"}}], "command": "plan"}
  ]
}"#;

/// Checks `jobs` subjects at a time. For a subject with a baseline, only the baseline is checked:
/// if the subject alone fails, that is a finding.
pub(crate) fn preflight<'a>(
    subjects: impl IntoIterator<Item = &'a Subject>,
    jobs: usize,
) -> Result<()> {
    let subjects =
        subjects.into_iter().map(|subject| subject.baseline.as_deref().unwrap_or(subject));
    let real = subjects.map(Subject::bare_engine).filter(|subject| subject.binary.is_some());
    real.collect_vec()
        .chunks(jobs)
        .try_for_each(|batch| crate::in_parallel(batch, |subject| check(subject)))
}

fn check(subject: &Subject) -> Result<()> {
    // Try twice. A failure that does not repeat is a race, which the search should report, or it was
    // an engine that only waits.
    if obstacle(subject, false)?.is_none() {
        return Ok(());
    }
    let Some(obstacle) = obstacle(subject, true)? else { return Ok(()) };
    let identity = subject.identity();
    let problem = format!(
        "{identity} cannot create one resource and plan a change to it, so nothing was tested: {obstacle}"
    );
    Err(if identity.args.is_empty() && identity.env.is_empty() {
        Error::Unavailable(format!("{problem}\n{WRAPPER_CURE}"))
    } else {
        Error::Input(format!(
            "{problem}\nCheck its --arg and --env, and the settings' `args` and `env`"
        ))
    })
}

fn obstacle(subject: &Subject, is_patient: bool) -> Result<Option<String>> {
    let mut scenario = Scenario::parse("the trivial history", TRIVIAL_HISTORY)?;
    scenario.steps[0].before_upgrade = subject.traits().features.contains(&Feature::Upgrade);
    let trial = Trial { scenario: &scenario, oracles: &[] };
    let mut executor = Executor::new(std::slice::from_ref(subject));
    let Judged { trace, unimplemented, .. } = match is_patient {
        true => executor.patiently(&[0], trial)?.pop().flatten().unwrap_or_default(),
        false => executor.judge_alone(SubjectPair::of(0), trial)?,
    };
    let failure = trace.iter().find_map(|record| record.said.failure.as_ref());
    if let Some(failure) = failure.or(unimplemented.as_ref()) {
        let detail = failure.detail.lines().take(12).map(|line| format!("\n  {line}")).join("");
        return Ok(Some(format!("{}{detail}", failure.summary)));
    }
    Ok(match &trace[..] {
        [created, _] if created.said.state.current("a").is_none() => {
            Some("after the apply, the resource is not in the default workspace's state".into())
        }
        [_, planned] if planned.said.signals_changes == Some(false) => {
            Some("a plan with a change exits as if it had none".into())
        }
        [_, _] => None,
        _ => Some("it stopped after the apply".into()),
    })
}
