//! Reads the `-json` message stream.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;

use super::evaluation;
use super::hcl::address;
use crate::engine::{Batch, Member, outcome};
use crate::plugin::Catalogue;
use crate::trace::{Action, Change, Event, Failure, FailureKind};

#[derive(Deserialize)]
struct Message {
    #[serde(rename = "type")]
    kind: String,
    #[serde(alias = "hook")]
    change: Option<Subject>,
    diagnostic: Option<Diagnostic>,
    #[serde(default)]
    outputs: BTreeMap<String, Json>,
}

#[derive(Deserialize)]
struct Subject {
    resource: Address,
    previous_resource: Option<Address>,
    importing: Option<Json>,
    #[serde(default)]
    action: String,
}

#[derive(Deserialize)]
struct Address {
    addr: String,
}

#[derive(Deserialize)]
pub(super) struct Diagnostic {
    severity: String,
    summary: String,
    #[serde(default)]
    detail: String,
    #[serde(default)]
    range: Json,
    #[serde(default)]
    snippet: Json,
}

impl Diagnostic {
    /// Its detail, and the values that people are shown with it.
    fn explanation(&self) -> String {
        let values = self.snippet["values"].as_array().into_iter().flatten();
        let line = |value: &Json| {
            Some(format!("\n{} {}", value["traversal"].as_str()?, value["statement"].as_str()?))
        };
        self.detail.clone() + &values.filter_map(line).collect::<String>()
    }

    /// `None` for a warning.
    pub(super) fn error(&self) -> Option<Failure> {
        (self.severity == "error").then(|| self.failure())
    }

    fn failure(&self) -> Failure {
        let panic = outcome::go_panic(&self.detail).or_else(|| outcome::go_panic(&self.summary));
        let error = || Failure::new(FailureKind::Error, &self.summary, &self.explanation());
        Failure { has_place: !self.range.is_null(), ..panic.unwrap_or_else(error) }
    }
}

/// What a stream reported about the call as a whole, and not about one member.
#[derive(Default)]
pub(super) struct Stream {
    /// It got as far as a summary of changes.
    pub summed_up: bool,
    /// It got as far as a write.
    pub has_written: bool,
    pub has_failed_expressions: bool,
    /// An error that names no member.
    pub stray: Option<Failure>,
}

pub(super) fn action(verb: &str) -> Action {
    match verb {
        "create" => Action::Create,
        "update" => Action::Update,
        "replace" => Action::Replace,
        "delete" => Action::Delete,
        "import" => Action::Import,
        "remove" | "forget" => Action::Forget,
        _ => Action::Same,
    }
}

/// Notes each member's events and errors, and with `with_plan` its planned changes and drift.
pub(super) fn read(
    text: &str,
    with_plan: bool,
    catalogue: &Catalogue,
    batch: &mut Batch<'_>,
) -> Stream {
    let mut stream = Stream::default();
    for line in text.lines() {
        let Ok(message) = serde_json::from_str::<Message>(line) else { continue };
        stream.summed_up |= message.kind == "change_summary";
        for warning in message.diagnostic.iter().filter(|one| one.severity == "warning") {
            batch.note_warning(&format!("{}: {}", warning.summary, warning.explanation()), line);
        }
        if let Some(error) = message.diagnostic
            && let Some(failure) = error.error()
        {
            let file = error.range["filename"].as_str().unwrap_or_default();
            if batch.invocation.evaluates
                && evaluation::claim(batch, file, &error.snippet, &failure)
            {
                stream.has_failed_expressions = true;
                continue;
            }
            stream.stray = stream
                .stray
                .into_iter()
                .chain(batch.blame(failure, line))
                .reduce(|first, later| first.and(&later));
        }
        for (name, output) in &message.outputs {
            let changes = output["action"].as_str().is_some_and(|verb| verb != "noop");
            batch
                .owner_of(name)
                .into_iter()
                .for_each(|(member, _)| member.said.changes_outputs |= changes);
        }
        let Some(subject) = message.change else { continue };
        let Some(parsed) = address::parse(&subject.resource.addr) else { continue };
        let Some(served) = catalogue.get(parsed.type_name) else { continue };
        let member = &mut batch.members[served.member];
        let (name, action) = (parsed.ours(&member.tag()), action(&subject.action));
        match message.kind.as_str() {
            "planned_change" if with_plan && parsed.is_data => {
                member.said.deferred.extend((subject.action == "read").then_some(name));
            }
            _ if parsed.is_data => {}
            "planned_change" if with_plan => note_change(member, &name, &subject),
            "resource_drift" if with_plan && action != Action::Same => {
                member.said.drift.push(Change::new(&name, action))
            }
            // Count starts: of two concurrent writes at one address, only one may
            // report completion.
            "apply_start" => {
                stream.has_written = true;
                member
                    .said
                    .events
                    .extend(action.writes().iter().map(|write| Event::new(&name, *write)));
            }
            _ => {}
        }
    }
    stream
}

/// Records a planned change. The stream does not say whether a delete is of a deposed object, so
/// the first deletes at an address are matched to the deposed objects that state has there.
fn note_change(member: &mut Member<'_>, name: &str, subject: &Subject) {
    let previous =
        subject.previous_resource.as_ref().and_then(|previous| address::parse(&previous.addr));
    let moved_from = previous.map(|previous| previous.ours(&member.tag()));
    // A destroy makes the config's moves, and those that a new or dropped `count` implies, but does
    // not list them.
    let may_be_implied =
        member.step().command.destroys() && member.prior.0.iter().all(|held| held.name != name);
    let is_here = |held: &str| {
        let moved = member.step().destination(held);
        held == moved_from.as_deref().unwrap_or(name)
            || moved == name
            || (may_be_implied && is_same_but_for_count(&moved, name))
    };
    let deposed = member.prior.0.iter().filter(|held| held.deposed && is_here(&held.name));
    let waiting = deposed.filter(|held| !member.cloud.lock().was_missed(&held.id)).count();
    let noted =
        member.said.plan.iter().filter(|change| change.deposed && change.name == name).count();
    let action = action(&subject.action);
    let is_extra = action == Action::Same && member.said.change(name).is_some();
    member.said.plan.extend((!is_extra).then(|| Change {
        deposed: matches!(action, Action::Delete | Action::Forget) && noted < waiting,
        imports: subject.importing.is_some(),
        moved_from,
        ..Change::new(name, action)
    }));
    // A deposed object that is gone is listed as a bare move, which must not hide the real change.
    member.said.plan.sort_by_key(|change| change.action == Action::Same);
}

/// Whether the addresses differ at most in having `[0]` or no key.
fn is_same_but_for_count(one: &str, other: &str) -> bool {
    one.replace("[0]", "") == other.replace("[0]", "")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::engine::fixture::{damaged, lines, observe};
    use crate::trace::Observation;

    fn sound() -> Json {
        let subject = json!({"resource": {"addr": "sim_thing.a"}, "previous_resource": {"addr": "module.m[\"k\"].sim_thing.b[0]"}, "action": "update"});
        json!([
            {"type": "planned_change", "change": subject},
            {"type": "apply_start", "hook": subject},
            {"type": "outputs", "outputs": {"o": {"action": "create"}}},
            {"type": "diagnostic", "diagnostic": {"severity": "error", "summary": "sim_thing.a", "detail": "panic: x"}},
        ])
    }

    fn said(messages: &Json) -> Observation {
        observe(|catalogue, batch| drop(read(&lines(messages), true, catalogue, batch)))
    }

    proptest! {
        #[test]
        fn a_damaged_message_costs_only_itself(junk in damaged(sound())) {
            let all = junk.as_array().into_iter().chain(sound().as_array()).flatten().cloned().collect();
            let said = said(&all);
            prop_assert!(said.changes_outputs && said.failure.is_some());
            prop_assert!(said.plan.iter().any(|change| change.moved_from.as_deref() == Some("m[k].b[0]")));
        }
    }
}
