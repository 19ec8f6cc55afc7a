//! Runs one engine command of a reproduction beside our provider. The cloud lives in a file
//! between commands.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::cloud::{Call, Cloud, SharedCloud, label_of};
use crate::engine::{Batch, Member, Subject, Tuning};
use crate::error::{Error, Result};
use crate::files;
use crate::scenario::Scenario;
use crate::trace::{Instance, Observation, State};

const CLOUD_FILE: &str = "cloud.json";
const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    format: u32,
    /// The last step whose drift has happened, counting from 1.
    step: usize,
    cloud: Cloud,
}

pub(crate) struct Provided {
    pub printed: String,
    pub succeeded: bool,
    pub calls: Vec<Call>,
}

/// `number` counts from 1.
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
        true => files::parse_json(&path.display().to_string(), &files::read_text(&path)?, FORMAT)?,
        false => Stored::default(),
    };
    let schemas = scenario.schemas_at(index);
    stored.cloud.adopt(schemas.clone());
    if stored.step != number {
        let state = newest_objects(scenario, &stored.cloud);
        stored.cloud.prepare(step, schemas.clone(), &state);
    }
    let cloud = SharedCloud::default();
    *cloud.lock() = stored.cloud;
    let (prefix, prior, saved, said) =
        (String::new(), State::default(), serde_json::Value::Null, Observation::default());
    let members =
        vec![Member { prefix, scenario, index, schemas, cloud: cloud.clone(), prior, saved, said }];
    let batch = Batch { invocation: step.invocation(), tuning: Tuning::Plain, members };
    let (printed, succeeded) = subject.engine.open()?.lend(&batch, folder, args)?;
    let mut cloud = std::mem::take(&mut *cloud.lock());
    let calls = cloud.take_calls();
    files::write_json(&path, &Stored { format: FORMAT, step: number, cloud })?;
    Ok(Provided { printed, succeeded, calls })
}

/// Stands in for state, which drift needs only to find each resource's object.
fn newest_objects(scenario: &Scenario, cloud: &Cloud) -> State {
    let instance = |resource: &crate::scenario::Resource| {
        let own = cloud.world().iter().filter(|(id, _)| label_of(id) == resource.label());
        let (_, object) = own.max_by_key(|(id, _)| (id.len(), *id))?;
        Some(Instance::new(&resource.name, &resource.kind, object.values.clone()))
    };
    State(scenario.resources().filter_map(instance).collect())
}
