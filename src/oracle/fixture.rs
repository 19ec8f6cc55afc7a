//! Traces for the oracles' tests: a correct one from `builtin`, which a test then spoils.

use serde_json::{Value as Json, json};

use super::{Case, Oracle, Verdict};
use crate::campaign::pack;
use crate::engine::builtin::Builtin;
use crate::engine::{Traits, Tuning};
use crate::scenario::Scenario;
use crate::trace::Trace;

pub(super) struct Fixture {
    pub scenario: Scenario,
    pub trace: Trace,
    pub traits: Traits,
}

pub(super) fn note(name: &str, text: &str) -> Json {
    json!({"name": name, "type": "thing", "values": {"note": text}})
}

fn trace(scenario: &Scenario) -> Trace {
    pack::run(&mut Builtin::default(), &Traits::default(), &[scenario], Tuning::Plain)
        .unwrap()
        .remove(0)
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
            "rule": {"type": {"set": {"block": rule}}},
        });
        let json =
            json!({"format": 1, "schemas": {"thing": {"attributes": attributes}}, "steps": steps});
        let scenario = Scenario::parse("fixture", &json.to_string()).unwrap();
        Self { trace: trace(&scenario), scenario, traits: Traits::default() }
    }

    pub(super) fn case(&self) -> Case<'_> {
        Case::new(&self.scenario, &self.trace, &self.traits)
    }

    pub(super) fn verdict(&self, oracle: &dyn Oracle) -> Verdict {
        let (case, mut verdict) = (self.case(), Verdict::default());
        let twin = oracle.twin(&case).map(|twin| (trace(&twin), twin));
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
    pub(super) fn assert_exempts(&self, oracle: &dyn Oracle, reason: &str) {
        let verdict = self.verdict(oracle);
        assert!(
            verdict.exemptions.contains(reason) && verdict.violations.is_empty(),
            "{verdict:#?}"
        );
    }
}
