//! Reads the event log.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value as Json;

use super::state;
use crate::cloud::Operation;
use crate::engine::{Batch, outcome};
use crate::plugin::pulumi::bridged::path_from_pulumi;
use crate::plugin::pulumi::parse_urn;
use crate::plugin::{Catalogue, Served};
use crate::scenario::{ID, Path, Value};
use crate::trace::{Action, CORRUPT_SNAPSHOT, Change, Event, Failure, FailureKind, State};

/// What the bridge puts before the error of a write. Without it, an engine's bug has one symptom on
/// every layer.
static BRIDGED_WRITE: LazyLock<Regex> = LazyLock::new(|| {
    crate::regex(
        r"^1 error occurred: \* (creating|updating|deleting) urn:.*?: 1 error occurred: \* ",
    )
});

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    diagnostic_event: Option<Diagnostic>,
    resource_pre_event: Option<StepEvent>,
    res_outputs_event: Option<StepEvent>,
    summary_event: Option<Json>,
}

#[derive(Deserialize)]
struct Diagnostic {
    #[serde(default)]
    urn: String,
    message: String,
    severity: String,
}

#[derive(Deserialize)]
struct StepEvent {
    metadata: Step,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Step {
    op: String,
    urn: String,
    old: Option<Side>,
    new: Option<Side>,
    keys: Option<Vec<String>>,
    diffs: Option<Vec<String>>,
    detailed_diff: Option<BTreeMap<String, Json>>,
}

#[derive(Deserialize)]
struct Side {
    #[serde(default)]
    id: String,
    #[serde(default)]
    outputs: Json,
}

/// What to take from a log.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub is_preview: bool,
    /// The log's steps count as the plan. False for the `up` that follows a separate `preview`.
    pub is_plan: bool,
    pub runs_program: bool,
}

#[derive(Default)]
pub(super) struct Log {
    pub summed_up: bool,
    /// The first error that names no member.
    pub stray: Option<Failure>,
}

/// The Pulumi steps that the log has for one resource.
#[derive(Default)]
struct LoggedSteps {
    begun: Vec<Step>,
    /// How many refreshes are in progress. An old object that awaits its delete is refreshed at the
    /// same time as the current one, under the same URN.
    refreshes: usize,
    outputs: Option<Json>,
}

pub(super) fn read(
    text: &str,
    reading: Reading,
    catalogue: &Catalogue,
    batch: &mut Batch<'_>,
) -> Log {
    let (mut log, mut courses) = (Log::default(), BTreeMap::<String, LoggedSteps>::new());
    let owner = |urn: &str| {
        parse_urn(urn).and_then(|(kind, name)| Some((catalogue.get(kind)?, name.to_owned())))
    };
    let aliases = if reading.runs_program { aliases(batch) } else { BTreeMap::new() };
    for line in text.lines().filter_map(|line| serde_json::from_str::<Line>(line).ok()) {
        log.summed_up |= line.summary_event.is_some();
        for warning in line.diagnostic_event.iter().filter(|one| one.severity == "warning") {
            batch.note_warning(
                warning.message.trim_start_matches("warning: "),
                &format!("{} {}", warning.urn, warning.message),
            );
        }
        if let Some(error) =
            line.diagnostic_event.filter(|diagnostic| diagnostic.severity == "error")
        {
            let summary = crate::unwrapped(error.message.trim_start_matches("error: "));
            let summary = BRIDGED_WRITE.replace(&summary, "");
            if let Some((failure, named)) = corrupt_snapshot(&error.message) {
                log.stray = log.stray.or(batch.blame(failure, named));
                continue;
            }
            let failure = outcome::go_panic(&error.message)
                .unwrap_or_else(|| Failure::new(FailureKind::Error, &summary, &error.message));
            let named = if owner(&error.urn).is_some() { &error.urn } else { &error.message };
            log.stray = log.stray.or(batch.blame(failure, named));
        }
        if let Some(step) = line.resource_pre_event.map(|event| event.metadata.renamed(&aliases)) {
            let course = courses.entry(step.urn.clone()).or_default();
            course.refreshes = if step.op == "refresh" { course.refreshes + 1 } else { 0 };
            course.begun.push(step);
        }
        let Some(step) = line.res_outputs_event.map(|event| event.metadata.renamed(&aliases))
        else {
            continue;
        };
        let (Some((served, name)), Some(course)) = (owner(&step.urn), courses.get_mut(&step.urn))
        else {
            continue;
        };
        let said = &mut batch.members[served.member].said;
        if course.refreshes > 0 {
            course.refreshes -= 1;
            said.drift.extend(refreshed(&name, &step, served).filter(|_| reading.is_plan));
            continue;
        }
        said.events.extend(
            write(&step.op).filter(|_| !reading.is_preview).map(|write| Event::new(&name, write)),
        );
        if step.op != "replace" {
            course.outputs = step.new.map(|new| new.outputs).or(course.outputs.take());
        }
    }
    for (urn, course) in courses.iter().filter(|_| reading.is_plan) {
        let Some((served, name)) = owner(urn) else { continue };
        let member = &mut batch.members[served.member];
        member.said.plan.extend(course.changes(&name, served, &member.prior, reading));
    }
    // A destroy may pass over a resource under its new parent, and delete it under the old one.
    for plan in batch.members.iter_mut().map(|member| &mut member.said.plan) {
        let is_delete = |one: &&Change| one.action == Action::Delete && !one.deposed;
        let deleted = plan.iter().filter(is_delete).map(|one| one.name.clone()).collect_vec();
        plan.retain(|one| one.action != Action::Same || !deleted.contains(&one.name));
    }
    log
}

/// The new URN of each old one.
fn aliases(batch: &Batch<'_>) -> BTreeMap<String, String> {
    let mut aliases = BTreeMap::new();
    for member in &batch.members {
        let held = member.held_urns();
        let names = member.pulumi_names(&held);
        for new in member.layout().managed().map(|resource| &resource.name) {
            aliases.extend(names.aliases(new).into_iter().map(|old| (old, names.urn(new))));
        }
    }
    aliases
}

fn write(op: &str) -> Option<Operation> {
    match op {
        "create" | "create-replacement" => Some(Operation::Create),
        "update" => Some(Operation::Update),
        "delete" | "delete-replaced" => Some(Operation::Delete),
        _ => None,
    }
}

fn paths<'a>(texts: impl IntoIterator<Item = &'a String>, served: &Served) -> Vec<Path> {
    texts
        .into_iter()
        .map(|text| text.parse().unwrap_or_else(|_| Path::attribute(text)))
        .map(|path| path_from_pulumi(&served.block, &path))
        .sorted()
        .dedup()
        .collect()
}

impl Step {
    /// Switches to the new URN, since the delete of a renamed resource's old object has
    /// the old one.
    fn renamed(mut self, aliases: &BTreeMap<String, String>) -> Self {
        if let Some(new) = aliases.get(&self.urn).filter(|_| self.op == "delete-replaced") {
            self.urn.clone_from(new);
        }
        self
    }

    /// The paths shown as changed: the detailed diff or, as in Pulumi's display, the plain keys.
    fn shown(&self, served: &Served) -> Vec<Path> {
        match &self.detailed_diff {
            Some(detailed) => paths(detailed.keys(), served),
            None => paths(self.diffs.iter().flatten(), served),
        }
    }

    /// The paths that the detailed diff adds or updates.
    fn written(&self, served: &Served) -> Vec<Path> {
        let is_delete =
            |diff: &Json| diff["diffKind"].as_str().is_some_and(|kind| kind.starts_with("delete"));
        let all = self.detailed_diff.iter().flatten();
        paths(all.filter(|(_, diff)| !is_delete(diff)).map(|(path, _)| path), served)
    }
}

/// The drift that a refresh step reports. `pulumi refresh` gives the outcome as the step's `op`,
/// but under `--refresh` it has to be inferred from the diff.
fn refreshed(name: &str, step: &Step, served: &Served) -> Option<Change> {
    let shown = step.shown(served);
    let action = match step.op.as_str() {
        "delete" => Action::Delete,
        "update" => Action::Update,
        "refresh" if step.new.is_none() => Action::Delete,
        "refresh" if !shown.is_empty() => Action::Update,
        _ => return None,
    };
    // Events mask secrets, and then only state can say what changed.
    let values = |side: &Option<Side>| {
        side.as_ref().map(|side| state::values_of(&side.outputs, served)).filter(Value::is_known)
    };
    Some(Change {
        before: values(&step.old),
        after: values(&step.new),
        shown: Some(shown),
        ..Change::new(name, action)
    })
}

impl LoggedSteps {
    fn changes(&self, name: &str, served: &Served, prior: &State, reading: Reading) -> Vec<Change> {
        let is_leftover = |step: &Step| {
            let is_deposed =
                |old: &Side| prior.0.iter().any(|held| held.deposed && held.id == old.id);
            write(&step.op) == Some(Operation::Delete) && step.old.as_ref().is_some_and(is_deposed)
        };
        let (leftovers, steps): (Vec<&Step>, Vec<&Step>) = self
            .begun
            .iter()
            .filter(|step| !["refresh", "read", "discard"].contains(&step.op.as_str()))
            .partition(|step| is_leftover(step));
        let position = |operation| steps.iter().position(|step| write(&step.op) == Some(operation));
        let (created, deleted) = (position(Operation::Create), position(Operation::Delete));
        let action = match (created, deleted) {
            (Some(_), Some(_)) => Action::Replace,
            (Some(_), None) => Action::Create,
            (None, Some(_)) => Action::Delete,
            _ if position(Operation::Update).is_some() => Action::Update,
            _ if steps.iter().any(|step| step.op == "import") => Action::Import,
            _ => Action::Same,
        };
        let telling =
            steps.iter().find(|step| ["replace", "update", "same"].contains(&step.op.as_str()));
        let promises = reading.is_preview
            && matches!(action, Action::Create | Action::Update | Action::Replace);
        let change = Change {
            create_first: created.zip(deleted).map(|(created, deleted)| created < deleted),
            after: self
                .outputs
                .as_ref()
                .filter(|_| promises)
                .and_then(|outputs| previewed(outputs, served)),
            imports: steps.iter().any(|step| step.op == "import"),
            shown: telling.map(|step| step.shown(served)),
            written: telling.map(|step| step.written(served)).unwrap_or_default(),
            causes: telling.map(|step| paths(step.keys.iter().flatten(), served)),
            ..Change::new(name, action)
        };
        let leftovers =
            leftovers.iter().map(|_| Change { deposed: true, ..Change::new(name, Action::Delete) });
        leftovers.chain((!steps.is_empty()).then_some(change)).collect()
    }
}

/// A preview may leave out what it does not know, or say nothing at all.
fn previewed(outputs: &Json, served: &Served) -> Option<Value> {
    let outputs = Some(outputs).filter(|outputs| !state::read(outputs).is_zero())?;
    let mut values =
        served.block.rebuild(&state::values_of(outputs, served), &mut |attribute, value| {
            if attribute.is_computed() && value.is_null() { Value::Unknown } else { value }
        });
    values.insert(ID, Value::Unknown);
    Some(values)
}

/// A snapshot that fails Pulumi's own check, and the line that names the resources at fault. Timing
/// decides whether Pulumi reports it as the error of some step, or with a stack as if it had panicked.
pub(super) fn corrupt_snapshot(text: &str) -> Option<(Failure, &str)> {
    let line = text.lines().find(|line| line.contains(CORRUPT_SNAPSHOT))?;
    Some((Failure::new(FailureKind::Error, CORRUPT_SNAPSHOT, line.trim()), line))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::engine::fixture::{damaged, lines, observe};
    use crate::plugin::pulumi::urn;

    fn update_of(name: &str) -> Json {
        let side = json!({"id": "a@1", "outputs": {"tags": ["x"]}});
        let step = json!({"metadata": {"op": "update", "urn": urn("sim:index:sim_thing", name), "old": side, "new": side, "detailedDiff": {"tags[0]": {}}}});
        json!([{"resourcePreEvent": step}, {"resOutputsEvent": step}, {"diagnosticEvent": {"message": "x", "severity": "error"}}])
    }

    #[test]
    fn two_refreshes_of_one_name_may_overlap() {
        let ended = &update_of("a")[1];
        let begun = json!({"resourcePreEvent": {"metadata": {"op": "refresh", "urn": urn("sim:index:sim_thing", "a")}}});
        let log = lines(&json!([begun, begun, ended, ended]));
        let reading = Reading { is_preview: false, is_plan: true, runs_program: false };
        let said = observe(|catalogue, batch| drop(read(&log, reading, catalogue, batch)));
        assert_eq!((said.drift.len(), said.events.len()), (2, 0));
    }

    #[test]
    fn the_bridges_wrapping_is_no_part_of_a_writes_error() {
        let urn = urn("sim:index:sim_thing", "a");
        let message =
            format!("1 error occurred:\n\t* updating {urn}: 1 error occurred:\n\t* gone\n");
        let log = lines(
            &json!([{"diagnosticEvent": {"urn": urn, "message": message, "severity": "error"}}]),
        );
        let reading = Reading { is_preview: false, is_plan: true, runs_program: false };
        let said = observe(|catalogue, batch| drop(read(&log, reading, catalogue, batch)));
        assert_eq!(said.failure.unwrap().summary, "gone");
    }

    proptest! {
        #[test]
        fn a_damaged_event_costs_only_its_own_resource(junk in damaged(update_of("other"))) {
            let log = lines(&junk) + "\n" + &lines(&update_of("a"));
            let reading = Reading { is_preview: false, is_plan: true, runs_program: true };
            let said = observe(|catalogue, batch| drop(read(&log, reading, catalogue, batch)));
            let change = said.change("a").unwrap();
            prop_assert_eq!((change.action, change.shown.clone()), (Action::Update, Some(vec!["tags[0]".parse().unwrap()])));
        }
    }
}
