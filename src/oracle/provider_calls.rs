use itertools::Itertools;

use super::{Case, StepRun, Symptom, Verdict};
use crate::cloud::{Operation, Request, RequestKind, label_of};
use crate::scenario::{ActionEvent, Place, Resource, address};
use crate::trace::{Action, Evidence};

rule! {
    /// Each object is served by the provider configuration that its block names, and once that is
    /// gone by the one that state names. A write finds its configuration's arguments known and
    /// current. An object's private data and its identity come back with every request. An action is
    /// invoked once for each write that triggers it, on the right side of that write.
    ///
    /// Allowed: a read or a delete may go to either configuration, where the config and state differ.
    "provider-calls", Alone(check), needs: &[Evidence::TerraformOutput]
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    for run in &case.steps {
        for request in &run.record.requests {
            verdict.applies();
            check_configuration(run, request, verdict);
            check_kept(run, request, verdict);
        }
        if run.succeeded() && run.step.command.applies() {
            run.layout.managed().for_each(|own| check_actions(run, own, verdict));
        }
        for own in run.layout.managed().filter(|_| run.applies_in_full()) {
            let (named, stored) = (run.step.configuration_of(&own.name), run.instance(&own.name));
            if let Some(stored) = stored.filter(|held| held.configuration != named) {
                let violation =
                    run.violation(&own.name, Symptom::StateMisrecords.of(["the provider"]));
                verdict.violate(violation.seeing(words(&named), words(&stored.configuration)));
            }
        }
    }
}

fn words(configuration: &str) -> &str {
    if configuration.is_empty() { "the default configuration" } else { configuration }
}

/// The instance that a request is about.
pub(super) fn owner<'r>(run: &'r StepRun<'_>, request: &'r Request) -> &'r str {
    match request.kind {
        RequestKind::Write(Operation::Create) | RequestKind::LookUp => &request.whose,
        _ => run.owner(&request.whose),
    }
}

fn check_configuration(run: &StepRun<'_>, request: &Request, verdict: &mut Verdict) {
    let follows_config = match request.kind {
        RequestKind::Write(Operation::Create | Operation::Update) | RequestKind::LookUp => true,
        RequestKind::Open | RequestKind::Close | RequestKind::Invoke(_) => return,
        _ => false,
    };
    let name = owner(run, request);
    let block = address::declared(name);
    // Such a mistake gives its block another configuration.
    let mut mistakes = run.step.mistake.iter().filter(|own| own.place == Place::ProviderArgument);
    if mistakes.any(|own| address::covers(&own.block, &block)) {
        return;
    }
    let is_declared =
        run.layout.block(run.step, name).is_some() || run.step.disabled().contains(&*block);
    let named = is_declared.then(|| run.step.configuration_of(name));
    let held = run.prior.0.iter().find(|held| held.id == request.whose).filter(|_| !follows_config);
    let allowed =
        held.map(|held| held.configuration.clone()).into_iter().chain(named).collect_vec();
    if !allowed.is_empty() && !allowed.contains(&request.configuration) {
        let violation = run.violation(name, Symptom::WrongConfiguration).grave_if(true);
        verdict.violate(violation.seeing(words(&allowed[0]), words(&request.configuration)));
    }
    let writes = matches!(request.kind, RequestKind::Write(_)) && follows_config;
    if let Some(own) = run.layout.instance(name).filter(|_| writes) {
        let (expected, actual) =
            (run.final_text(&own.provider_token), super::ephemeral::plain(&request.token));
        if !actual.is_known() || !expected.admits(&actual) {
            verdict.violate(
                run.violation(name, Symptom::StaleArgument.of(["a provider argument"]))
                    .seeing(expected, actual),
            );
        }
    }
}

fn check_kept(run: &StepRun<'_>, request: &Request, verdict: &mut Verdict) {
    // A write is sent the planned identity, and a delete plans none.
    let is_delete = request.kind == RequestKind::Write(Operation::Delete);
    let identity = request.identity.clone().filter(|_| !is_delete);
    for (what, sent) in [("its private data", &request.private), ("its identity", &identity)] {
        if let Some(sent) = sent.as_ref().filter(|sent| **sent != request.whose) {
            let how = match request.kind {
                RequestKind::Write(operation) => operation.to_string(),
                RequestKind::Plan => "plan".into(),
                _ => "read".into(),
            };
            let violation =
                run.violation(owner(run, request), Symptom::RequestLacks.of([how.as_str(), what]));
            verdict.violate(
                violation.seeing(&request.whose, if sent.is_empty() { "nothing" } else { sent }),
            );
        }
    }
}

fn check_actions(run: &StepRun<'_>, own: &Resource, verdict: &mut Verdict) {
    use ActionEvent::*;
    for event in &own.actions {
        verdict.applies();
        let (write, triggers) = match event {
            BeforeCreate | AfterCreate => (Operation::Create, [Action::Create, Action::Replace]),
            BeforeUpdate | AfterUpdate => (Operation::Update, [Action::Update; 2]),
        };
        let is_its = |one: &&Request| {
            one.kind == RequestKind::Invoke(*event) && label_of(&one.whose) == own.name
        };
        let invoked = run.record.requests.iter().filter(is_its).collect_vec();
        let due = usize::from(triggers.contains(&run.action(&own.name)));
        if invoked.len() != due {
            let symptom = if invoked.len() < due {
                Symptom::ActionIsSkipped
            } else {
                Symptom::ActionUncalledFor
            };
            verdict.violate(
                run.violation(&own.name, symptom)
                    .seeing(format!("{due} for {event}"), invoked.len()),
            );
        } else if let Some((invoked, written)) = invoked.first().zip(run.position(&own.name, write))
            && (invoked.after_calls > written) != matches!(event, AfterCreate | AfterUpdate)
        {
            verdict.violate(
                run.violation(&own.name, Symptom::ActionIsOutOfOrder)
                    .seeing(event, "the other order"),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};

    fn deleting(edit: impl Fn(&mut Request)) -> Fixture {
        let mut run = Fixture::run(json!([{"resources": [note("a", "x")]}, {"resources": []}]));
        run.scenario.steps[0].resources[0].provider = Some(crate::scenario::Configuration::East);
        run.trace[0].said.state.0[0].configuration = "east".into();
        let mut request = Request::new(RequestKind::Write(Operation::Delete), "a@1");
        (request.configuration, request.private) = ("east".into(), Some("a@1".into()));
        edit(&mut request);
        run.trace[1].requests.push(request);
        run
    }

    #[test]
    fn an_object_keeps_its_configuration_and_its_private_data_to_the_end() {
        deleting(|_| {}).assert_passes(&RULE);
        deleting(|request| request.configuration.clear())
            .assert_fails(&RULE, "the wrong provider configuration serves an object");
        deleting(|request| request.private = Some(String::new()))
            .assert_fails(&RULE, "the delete of an object lacks its private data");
        let mut run = deleting(|_| {});
        run.trace[0].said.state.0[0].configuration.clear();
        run.assert_fails(&RULE, "state does not record the provider as configured");
    }

    #[test]
    fn a_mistaken_provider_argument_excuses_only_its_own_block() {
        let mut run = deleting(|request| request.configuration.clear());
        run.scenario.steps[1].command = crate::scenario::Command::Plan;
        let mistake = |block| json!({"block": block, "place": "provider-argument", "flaw": "null"});
        run.scenario.steps[1].mistake = serde_json::from_value(mistake("a")).unwrap();
        run.assert_passes(&RULE);
        run.scenario.steps[1].mistake = serde_json::from_value(mistake("b")).unwrap();
        run.assert_fails(&RULE, "the wrong provider configuration serves an object");
    }

    #[test]
    fn an_action_is_invoked_once_and_on_its_side_of_the_write() {
        let mut run = Fixture::run(
            json!([{"resources": [{"name": "a", "type": "thing", "actions": ["after_create"]}]}]),
        );
        run.assert_fails(&RULE, "an action is not invoked");
        run.trace[0]
            .requests
            .push(Request::new(RequestKind::Invoke(ActionEvent::AfterCreate), "a"));
        run.assert_fails(&RULE, "an action is invoked on the wrong side of its write");
        run.trace[0].requests[0].after_calls = 1;
        run.assert_passes(&RULE);
    }
}
