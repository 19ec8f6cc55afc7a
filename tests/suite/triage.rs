//! The life of a finding, from filed to fixed.

use crate::support::Sandbox;

fn run(sandbox: &Sandbox, fault: &str, seed: u8) -> crate::support::Ran {
    sandbox.run(&format!(
        "run --engine builtin --env SAMESTATE_FAULTS={fault} --seed {seed} --cases 1000"
    ))
}

fn filed(sandbox: &Sandbox) -> Vec<String> {
    let folders = std::fs::read_dir(sandbox.path("regressions")).unwrap().flatten();
    folders.map(|folder| folder.file_name().into_string().unwrap()).collect()
}

#[test]
fn a_finding_fails_every_run_until_it_is_triaged() {
    let sandbox = Sandbox::new();
    run(&sandbox, "no-leak", 1).exits(1);
    let id = filed(&sandbox).remove(0);
    sandbox.run("run --engine builtin --env SAMESTATE_FAULTS=no-leak --seed 1 --cases 1").exits(1);
    sandbox.run(&format!("triage {id} known")).exits(2).says("add --link or --note");
    sandbox.run(&format!("triage {id} known --note 'switched on for this test'")).exits(0);
    run(&sandbox, "no-leak", 2).exits(0).says("known");
    assert_eq!(filed(&sandbox), std::slice::from_ref(&id));
    sandbox
        .run(&format!("explain {id}"))
        .exits(0)
        .says("without refresh")
        .says("hold the same objects");
    sandbox.run(&format!("replay {id} --fresh")).exits(1);
    sandbox.reproduce(&sandbox.path("regressions").join(&id), "builtin", true).exits(1);
}

#[test]
fn a_fixed_finding_that_returns_fails_the_run() {
    let sandbox = Sandbox::new();
    run(&sandbox, "no-leak", 1).exits(1);
    let id = filed(&sandbox).remove(0);
    sandbox
        .run(&format!("triage {id} fixed --engine builtin --env SAMESTATE_FAULTS=no-leak"))
        .exits(2)
        .says("still fails");
    let record = format!("regressions/{id}/regression.json");
    sandbox.write(&record, sandbox.json(&record).to_string().replace("\"new\"", "\"fixed\""));
    run(&sandbox, "no-leak", 2).exits(1).says("returned");
}

#[test]
fn merged_findings_are_one_regression() {
    let sandbox = Sandbox::new();
    run(&sandbox, "no-leak,dependency-order", 1).exits(1);
    let [kept, merged] = filed(&sandbox).try_into().unwrap();
    sandbox.run(&format!("triage {merged} --same-as {kept}")).exits(0);
    sandbox.run(&format!("triage {kept} by-design --note 'switched on for this test'")).exits(0);
    run(&sandbox, "no-leak,dependency-order", 2).exits(0);
    assert_eq!((filed(&sandbox), sandbox.findings().len()), (vec![kept], 1));
}

#[test]
fn shrink_makes_a_finding_of_a_scenario_written_by_hand() {
    let sandbox = Sandbox::new();
    let mut scenario = crate::support::small_scenario();
    let first = scenario["steps"][0].clone();
    scenario["steps"]
        .as_array_mut()
        .unwrap()
        .extend([first, serde_json::json!({"refresh": false, "resources": []})]);
    sandbox.write("long.json", scenario.to_string());
    sandbox
        .run("shrink long.json --fresh --engine builtin --env SAMESTATE_FAULTS=no-leak")
        .exits(1);
    let shrunk =
        samestate::Scenario::load(sandbox.only_finding("no-leak").join("scenario.json")).unwrap();
    assert_eq!((shrunk.steps.len(), shrunk.schemas["thing"].attributes.len()), (2, 0));
}
