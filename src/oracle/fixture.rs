//! Traces for the oracles' tests: a correct one from `builtin`, which a test then corrupts.

use crate::trace::{Evidence, Record, Trace, Traits};
use serde_json::{Value as Json, json};

use super::{Case, Oracle, Verdict, Violation};
use crate::campaign::pack;
use crate::cloud::label_of;
use crate::engine::Tuning;
use crate::engine::builtin::Builtin;
use crate::scenario::{Origin, Scenario};
use crate::waiver::{Scope, Waiver};

pub(super) struct Fixture {
    pub scenario: Scenario,
    pub trace: Trace,
    pub traits: Traits,
}

pub(super) fn note(name: &str, text: &str) -> Json {
    json!({"name": name, "type": "thing", "values": {"note": text}})
}

fn trace(scenario: &Scenario) -> Trace {
    pack::run(
        &mut Builtin::default(),
        &crate::target::simulated::SimulatedCloud,
        &Traits::default(),
        &[scenario],
        Tuning::Plain,
        true,
    )
    .unwrap()
    .remove(0)
}

/// Uses resource names as object ids, as the trace of a real provider does.
fn by_name(record: &mut Record) {
    record.said.state.0.iter_mut().for_each(|held| held.id.clone_from(&held.name));
    for world in [&mut record.before, &mut record.after] {
        *world =
            world.iter().map(|(id, object)| (label_of(id).to_owned(), object.clone())).collect();
    }
}

impl Fixture {
    pub(super) fn run(steps: Json) -> Self {
        let rule =
            json!({"key": {"type": "string", "mode": "required"}, "weight": {"type": "number"}});
        let attributes = json!({
            "note": {"type": "string"},
            "size": {"type": "number"},
            "tags": {"type": {"map": "string"}},
            "zone": {"type": "string", "mode": "optional-computed"},
            "arn": {"type": "string", "mode": "computed"},
            "serial": {"type": "number", "mode": "computed"},
            "token": {"type": "string", "mode": "computed", "sensitive": true},
            "route": {"type": {"list": {"block": {"note": {"type": "string"}}}}},
            "rule": {"type": {"set": {"block": rule}}},
        });
        let json =
            json!({"format": 1, "schemas": {"thing": {"attributes": attributes}}, "steps": steps});
        let scenario = Scenario::parse("fixture", &json.to_string()).unwrap();
        Self { trace: trace(&scenario), scenario, traits: Traits::default() }
    }

    /// The same run, as a real provider's would be recorded.
    pub(super) fn on_real_provider(mut self) -> Self {
        self.traits.evidence = &[Evidence::ObservedObject];
        self.trace.iter_mut().for_each(by_name);
        self.origin();
        self
    }

    pub(super) fn origin(&mut self) -> &mut Origin {
        self.scenario.schemas.get_mut("thing").unwrap().origin.get_or_insert_default()
    }

    /// A real provider's violations, as they are reported.
    pub(super) fn reported(&self, oracle: &dyn Oracle) -> Vec<Violation> {
        let mut verdict = self.verdict(oracle);
        verdict.sign(oracle.about().name, &self.case());
        verdict.violations
    }

    pub(super) fn case(&self) -> Case<'_> {
        Case::new(&self.scenario, &self.trace, &self.traits)
    }

    pub(super) fn verdict(&self, oracle: &dyn Oracle) -> Verdict {
        let (case, mut verdict) = (self.case(), Verdict::default());
        let twin = oracle.twin(&case).map(|mut twin| {
            twin.schemas.values_mut().for_each(|schema| schema.origin = None);
            let mut trace = trace(&twin);
            trace.iter_mut().filter(|_| !self.traits.gives(Evidence::Ledger)).for_each(by_name);
            (trace, twin)
        });
        let twin = twin.as_ref().map(|(trace, twin)| Case::new(twin, trace, &self.traits));
        oracle.check(&case, twin.as_ref(), &mut verdict);
        verdict
    }

    #[track_caller]
    pub(super) fn assert_passes(&self, oracle: &dyn Oracle) {
        let verdict = self.verdict(oracle);
        assert!(verdict.applied && verdict.violations.is_empty(), "{verdict:#?}");
    }

    #[track_caller]
    pub(super) fn assert_fails(&self, oracle: &dyn Oracle, symptom: &str) {
        let verdict = self.verdict(oracle);
        assert!(verdict.violations.iter().any(|found| found.symptom == symptom), "{verdict:#?}");
    }

    #[track_caller]
    pub(super) fn assert_exempts(&self, oracle: &dyn Oracle, waiver: Waiver) {
        let mut verdict = self.verdict(oracle);
        if waiver.scope() == Scope::Provider {
            verdict.sign(oracle.about().name, &self.case());
        }
        assert!(
            verdict.reasons().contains(waiver.reason()) && verdict.violations.is_empty(),
            "{verdict:#?}"
        );
    }

    /// As `assert_fails`, for any symptom, once the waivers of a real provider's types have had their turn.
    #[track_caller]
    pub(super) fn assert_reports(&self, oracle: &dyn Oracle) {
        assert_ne!(self.reported(oracle), []);
    }
}
