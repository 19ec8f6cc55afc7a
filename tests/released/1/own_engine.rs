//! An engine of your own, and the rule that it breaks: `cargo run --example own_engine`

use samestate::engine::{Batch, Engine, Traits, Workspace};
use samestate::trace::{Failure, Instance};
use samestate::{Result, Scenario, Subject, check_with, oracle};

/// Makes everything anew on every apply, and forgets what it made before.
struct Forgetful;

impl Engine for Forgetful {
    fn traits(&self) -> Traits {
        Traits::default()
    }

    fn open(&self) -> Result<Box<dyn Workspace>> {
        Ok(Box::new(Self))
    }
}

impl Workspace for Forgetful {
    fn run(&mut self, batch: &mut Batch<'_>) -> Result<Option<Failure>> {
        for member in &mut batch.members {
            for instance in member.instances() {
                let inputs = member.inputs(instance, &member.said.state);
                let made = member.cloud.create(&instance.kind, &inputs).values;
                let entry = made.map(|made| Instance::new(&instance.name, &instance.kind, made));
                member.said.state.0.extend(entry);
            }
        }
        Ok(None)
    }
}

fn main() -> Result<()> {
    let step = r#"{"resources": [{"name": "a", "type": "thing"}]}"#;
    let file =
        format!(r#"{{"format": 1, "schemas": {{"thing": {{}}}}, "steps": [{step}, {step}]}}"#);
    let (subject, twice) =
        (Subject::custom("forgetful", Forgetful), Scenario::parse("twice", &file)?);
    let violations = check_with(&subject, &twice, &[oracle::named("no-leak")?])?;
    assert_eq!(violations.len(), 1);
    println!("{}", violations[0]);
    Ok(())
}
