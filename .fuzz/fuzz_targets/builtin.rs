//! Any bytes make a valid scenario, on which the model breaks no rule.
#![no_main]

use samestate::{Scenario, Subject, check};

libfuzzer_sys::fuzz_target!(|scenario: Scenario| {
    let violations = check(&Subject::new("builtin").unwrap(), &scenario).unwrap();
    assert_eq!(violations, [], "{}", scenario.to_json());
});
