//! Runs one engine command of a `repro.sh` while serving the simulated provider. The cloud is kept
//! in a file between commands.

use std::path::Path;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::cloud::{Call, Cloud, label_of};
use crate::engine::{Batch, Member, Tuning};
use crate::error::{Error, Result};
use crate::scenario::Scenario;
use crate::target::{Subject, simulated};
use crate::trace::{Instance, State};
use crate::{files, parsing};

const CLOUD_FILE: &str = "cloud.json";
const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    format: u32,
    /// The last step whose drift has been applied, counting from 1.
    step: usize,
    cloud: Cloud,
}

pub(crate) struct Provided {
    pub printed: String,
    pub succeeded: bool,
    pub calls: Vec<Call>,
}

impl Provided {
    /// What the engine has printed, and then each call that has reached the cloud.
    pub(crate) fn transcript(&self) -> String {
        let calls = self.calls.iter().map(|call| {
            let inputs =
                if call.inputs.is_null() { String::new() } else { format!(" {}", call.inputs) };
            format!("cloud: {}{inputs}", crate::finding::story::call(call))
        });
        [self.printed.trim_end().to_owned()].into_iter().chain(calls).join("\n")
    }
}

/// Runs the engine with `args` in `folder`, as step `number` (counting from 1) of the scenario.
pub(crate) fn provide(
    subject: &Subject,
    scenario: &Scenario,
    number: usize,
    folder: &Path,
    args: &[String],
) -> Result<Provided> {
    let index = number.wrapping_sub(1);
    let step = scenario.steps.get(index).ok_or_else(|| {
        Error::Input(format!(
            "the scenario has no step {number}; give --step from 1 to {}",
            scenario.steps.len()
        ))
    })?;
    let path = folder.join(CLOUD_FILE);
    let mut stored: Stored = match path.exists() {
        true => {
            parsing::parse_json(&path.display().to_string(), &files::read_text(&path)?, FORMAT)?
        }
        false => Stored::default(),
    };
    let layouts = &subject.traits().layouts(scenario);
    let state = likely_state(scenario, index, &stored.cloud);
    simulated::set_schemas(&mut stored.cloud, scenario.schemas_at(index));
    if stored.step == number {
        simulated::set_faults(&mut stored.cloud, scenario, index, &state);
    } else {
        subject.target.prepare_step(&mut stored.cloud, scenario, index, &layouts[index], &state);
    }
    let members = vec![Member::new(scenario, index, layouts, stored.cloud)];
    let batch = Batch {
        invocation: step.invocation(),
        tuning: Tuning::Plain,
        members,
        spared: false,
        is_patient: true,
    };
    let (printed, succeeded) = subject.engine.open()?.run_once(&batch, folder, args)?;
    let mut cloud = std::mem::take(&mut *batch.members[0].cloud.lock());
    let calls = cloud.take_calls();
    files::write_json(&path, &Stored { format: FORMAT, step: number, cloud })?;
    Ok(Provided { printed: crate::credentials::hide(&printed), succeeded, calls })
}

/// Approximates the engine's state from the cloud, since drift and faults only need to find each
/// resource's objects. An object's address is its label, followed through the moves so far. Of
/// several objects at one address, all but the newest are deposed.
fn likely_state(scenario: &Scenario, index: usize, cloud: &Cloud) -> State {
    let newest_first =
        cloud.world().iter().sorted_by_key(|(id, _)| std::cmp::Reverse((id.len(), *id)));
    let mut state = State::default();
    for (id, object) in newest_first {
        let name = scenario.steps[..index]
            .iter()
            .fold(label_of(id).to_owned(), |at, step| step.destination(&at));
        let deposed = state.current(&name).is_some();
        state.0.push(Instance {
            deposed,
            ..Instance::new(&name, &object.kind, object.values.clone())
        });
    }
    state
}
