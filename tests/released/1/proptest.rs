//! Random histories on a real engine, shrunk by proptest: cargo run --example proptest [ENGINE]
use proptest::prelude::*;
use samestate::{Scenario, Subject, check_with, oracle};

fn main() -> samestate::Result<()> {
    let engine = std::env::args().nth(1).unwrap_or("tofu@1.11.5".into());
    let subject = Subject::new(&engine)?;
    let oracles = [oracle::named("no-leak")?, oracle::named("dependency-order")?];
    let config = ProptestConfig { cases: 8, failure_persistence: None, ..Default::default() };
    proptest!(config, |(scenario in any::<Scenario>())| {
        let violations = check_with(&subject, &scenario, &oracles)?;
        prop_assert!(violations.is_empty(), "{}\n{}", violations[0], scenario.to_json());
    });
    println!("{engine} lost no object, and kept them in order");
    Ok(())
}
