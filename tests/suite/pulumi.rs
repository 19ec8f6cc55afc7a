//! What only Pulumi has: hooks, providers as resources, the journal, and a bridge above an SDK.

use serde_json::{Value as Json, json};

use crate::support::{Sandbox, project};

const PULUMI: &str = "--engine pulumi@3.246.0";

fn with_steps(steps: &Json) -> Sandbox {
    let schemas =
        json!({"thing": {"attributes": {"note": {"type": "string"}, "zone": {"type": "string"}}}});
    let sandbox = Sandbox::new();
    sandbox.write("s.json", json!({"format": 1, "schemas": schemas, "steps": steps}).to_string());
    sandbox
}

#[test]
#[ignore = "builds Pulumi"]
fn hooks_and_policies_run_around_each_write_of_a_child_with_its_own_provider_on_the_journal() {
    let config = |note| {
        json!([
            {"name": "v", "role": "provider"},
            {"name": "a", "type": "thing"},
            {"name": "b", "type": "thing", "values": {"note": note}, "parent": "a", "served_by": "v", "hooks": true},
        ])
    };
    let flags = json!({"journal": true, "run_program": true});
    let checked = json!({"journal": true, "policy_pack": true});
    let sandbox = with_steps(&json!([
        {"flags": checked, "resources": config("x")},
        {"flags": flags, "resources": config("y")},
        {"flags": flags, "command": "destroy", "resources": config("y")},
    ]));
    sandbox.run(&format!("replay s.json --fresh {PULUMI}")).exits(0);
    for oracle in ["hooks", "policies", "dependency-order", "no-leak"] {
        assert_eq!(sandbox.report()["oracles"][oracle]["checked"], 1, "{oracle}");
    }
    sandbox.assert_tidy();
}

#[test]
#[ignore = "builds Pulumi"]
fn what_pulumi_does_by_design_raises_no_alarm() {
    let thing = |name| json!({"name": name, "type": "thing", "ignore_changes": ["zone"]});
    let (first, flags) =
        (json!({"resources": [thing("a"), thing("b")]}), json!({"run_program": true}));
    let child = json!({"name": "a", "type": "thing", "parent": "b"});
    let drift = json!([{"set": {"resource": "a", "attribute": "note", "value": "x"}}]);
    let histories = [
        json!([first, {"command": "destroy", "flags": flags, "drift": [{"delete": {"resource": "b"}}], "resources": [thing("b"), child]}]),
        json!([first, {"command": "refresh-only", "flags": flags, "drift": drift, "moved": [{"from": "a", "to": "c"}], "resources": [thing("c"), thing("b")]}]),
        json!([first, {"command": "import", "targets": ["b"], "resources": [thing("a"), thing("b")]}]),
        json!([first, {"command": "destroy", "flags": flags, "resources": [{"name": "a", "type": "thing", "retain_on_delete": true}]}]),
        json!([{"targets": ["b"], "resources": [thing("a"), {"name": "g", "role": "provider", "depends_on": ["a"]}, thing("b")]}]),
        json!([{"killed": true, "faults": [{"resource": "a", "operation": "create", "takes_effect": true}], "resources": [thing("a")]}]),
    ];
    for steps in histories {
        with_steps(&steps).run(&format!("replay s.json --fresh {PULUMI}")).exits(0);
    }
}

#[test]
#[ignore = "builds Pulumi and the Go host"]
fn a_violation_that_opentofu_shares_is_put_down_to_the_sdk() {
    let sandbox = Sandbox::new();
    let subjects = format!("{PULUMI} --engine tofu@1.11.5 --layer sdkv2");
    let aim = "--feature set-block --feature computed --oracle convergence --oracle matches-model";
    sandbox.run(&format!("run {subjects} {aim} --seed 1 --cases 40")).exits(0);
    assert!(sandbox.report()["sdk_violations"].as_u64().unwrap() > 0);
}

#[test]
#[ignore = "builds Pulumi and the Go host"]
fn a_matrix_runs_scenario_files_and_says_when_a_flag_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("samestate.toml", "engines = ['pulumi@3.246.0']\n[matrix]\nenv.NO_FLAG = {}\n");
    let file = project("benches/changelog/pulumi-22404.json");
    sandbox.run(&format!("matrix '{}'", file.display())).exits(0).says("changed nothing");
    assert_eq!(sandbox.report()["flags"]["NO_FLAG"]["compared"], 1);
}
