//! A scenario file is refused, or else it reads back as it is written and can be run.
#![no_main]

use samestate::{Scenario, Subject, check};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(scenario) = Scenario::parse("input", text) else { return };
    let written = scenario.to_json();
    assert_eq!(Scenario::parse("output", &written).unwrap().to_json(), written);
    let subject = Subject::new("builtin").unwrap();
    if subject.can_run(&scenario) {
        check(&subject, &scenario).unwrap();
    }
});
