//! Pulumi, the bridge and the SDK layers.

use serde_json::{Value as Json, json};

use crate::engines::conforms;
use crate::support::{Ran, Sandbox};

const PULUMI: &str = "--engine pulumi@3.246.0";
/// SDKv2 cannot keep null apart from empty, which the other oracles would report.
const WITHOUT_NULLS: &str = "--oracle matches-model --oracle no-crash --oracle no-leak --oracle plan-matches-apply --oracle dependency-order";

#[test]
#[ignore = "builds Pulumi and the Go host"]
fn every_layer_conforms_under_both_engines() {
    crate::engines::has_the_whole_lifecycle(PULUMI);
    crate::engines::reads_and_triggers(PULUMI);
    for engine in [PULUMI, "--engine tofu@1.11.5"] {
        conforms(engine, "");
        conforms(&format!("{engine} --layer framework"), "");
        crate::engines::has_nested_attributes(&format!("{engine} --layer framework"));
        conforms(&format!("{engine} --layer sdkv2"), WITHOUT_NULLS);
    }
}

#[test]
#[ignore = "builds Pulumi and the Go host"]
fn a_bridge_finding_says_whose_it_is_and_reproduces() {
    let sandbox = Sandbox::new();
    let config = json!([{"name": "a", "type": "thing", "values": {"items": ["x"]}, "ignore_changes": ["items[*]"]}]);
    let drift = json!([{"set": {"resource": "a", "attribute": "items", "value": ["y"]}}]);
    let steps = json!([{"resources": config}, {"command": "refresh-only", "drift": drift, "resources": config}]);
    let schemas = json!({"thing": {"attributes": {"items": {"type": {"list": "string"}}}}});
    sandbox.write("s.json", json!({"format": 1, "schemas": schemas, "steps": steps}).to_string());
    sandbox.run(&format!("shrink s.json --fresh {PULUMI} --layer sdkv2")).exits(1);
    assert_eq!(sandbox.findings()[0]["culprit"], "the bridge");
    let folder = sandbox.only_finding("ignore-changes");
    let issue = std::fs::read_to_string(folder.join("issue.md")).unwrap();
    assert!(
        issue.contains("items: list of string")
            && issue.contains("ignoreChanges:\n        - \"items[*]\""),
        "{issue}"
    );
    sandbox.reproduce(&folder, "pulumi@3.246.0", true).exits(1).says("cloud: read a@1");
}

#[test]
#[ignore = "builds Pulumi and the Go host"]
fn a_flags_presentation_is_not_hidden_by_a_bug_that_both_cells_have() {
    let sandbox = Sandbox::new();
    let axes =
        "layer = ['sdkv2']\nbridge = ['3.101.0']\nbridge_options.EnableAccurateBridgePreview = {}";
    sandbox.write("samestate.toml", format!("engines = ['pulumi@3.246.0']\n[matrix]\n{axes}\n"));
    let ran =
        sandbox.run("matrix --oracle agreement --oracle history-independence --seed 1 --cases 8");
    ran.says("only with SAMESTATE_BRIDGE_OPTIONS=EnableAccurateBridgePreview");
    assert!(sandbox.report()["disagreements"]["presentation"].as_u64().unwrap() > 0);
}

#[test]
#[ignore = "builds Pulumi"]
fn ignored_drift_that_the_stored_inputs_lack_survives_an_update() {
    let config = |values| json!([{"name": "a", "type": "thing", "values": values, "ignore_changes": ["tags.k"]}]);
    let (bare, tagged) = (config(json!({})), config(json!({"tags": {"m": "x"}})));
    let drift = json!([{"set": {"resource": "a", "attribute": "tags", "value": {"k": "x"}}}]);
    let steps = json!([{"resources": bare}, {"drift": drift, "resources": bare}, {"refresh": false, "resources": tagged}]);
    let schemas = json!({"thing": {"attributes": {"tags": {"type": {"map": "string"}}}}});
    let sandbox = Sandbox::new();
    sandbox.write("s.json", json!({"format": 1, "schemas": schemas, "steps": steps}).to_string());
    sandbox.run(&format!("replay s.json --fresh {PULUMI}")).exits(0);
}

#[test]
#[ignore = "builds Pulumi"]
fn pulumi_may_keep_what_an_excluded_read_needs_and_preview_an_unknown_trigger_as_changed() {
    let (sandbox, a) = (Sandbox::new(), json!({"name": "a", "type": "thing"}));
    let read = |needs| json!({"name": "p", "role": "data", "type": "thing", "depends_on": needs});
    let import = json!({"name": "b", "type": "thing", "import": true, "replace_triggered_by": [{"$ref": "a.id"}]});
    for steps in [
        json!([{"resources": [a, read(json!(["a"]))]}, {"excludes": ["p"], "resources": [read(json!([]))]}]),
        json!([{"command": "saved-plan", "resources": [a, import]}]),
    ] {
        sandbox.write(
            "s.json",
            json!({"format": 1, "schemas": {"thing": {}}, "steps": steps}).to_string(),
        );
        sandbox.run(&format!("replay s.json --fresh {PULUMI}")).exits(0);
    }
}

#[test]
fn a_bridge_that_nothing_goes_through_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.run("run --engine builtin --bridge 3.101.0").exits(2).says("--layer sdkv2");
    sandbox.write("samestate.toml", "[matrix]\nbridge = ['3.101.0']\n");
    sandbox.run("matrix --list").exits(2).says("no cell goes through the bridge");
}

#[test]
fn without_go_it_says_what_to_install() {
    let sandbox = Sandbox::new();
    let mut command =
        sandbox.command(&format!("run --layer sdkv2 --engine '{}'", sandbox.binary("tofu@1.11.5")));
    let ran: Ran = command
        .env("PATH", "")
        .env("SAMESTATE_CACHE", sandbox.path("cache"))
        .output()
        .unwrap()
        .into();
    ran.exits(3).says("this needs Go");
}

#[test]
fn the_shipped_matrix_lists_its_cells() {
    let listed = Sandbox::new().run(&format!(
        "matrix --list --config '{}/matrix/pulumi-flags.toml'",
        env!("CARGO_MANIFEST_DIR")
    ));
    listed.exits(0).says("PULUMI_ENABLE_LEGACY_REFRESH_DIFF=true").says("--bridge 3.101.0");
}

#[test]
#[ignore = "builds the Go host"]
fn a_covered_build_says_what_was_reached() {
    let sandbox = Sandbox::new();
    let line = "run --engine tofu@1.11.5 --cover --seed 1 --cases 4 --oracle no-leak";
    sandbox.run(line).exits(3).says("go build -cover");
    sandbox.run(&format!("{line} --layer framework")).exits(0).says("server_planresourcechange.go");
    let report = sandbox.report();
    let (_, plan) = report["code"]
        .as_object()
        .unwrap()
        .iter()
        .find(|(file, _)| file.ends_with("server_planresourcechange.go"))
        .unwrap();
    assert!((1..plan["total"].as_u64().unwrap()).contains(&plan["reached"].as_u64().unwrap()));
}

#[test]
#[ignore = "builds Pulumi"]
fn pulumi_may_refuse_a_missing_target_and_a_component_with_a_child() {
    let sandbox = Sandbox::new();
    let remove = |child: Json| {
        let config = json!([{"name": "m", "role": "module"}, child]);
        json!([{"resources": config}, {"command": "state-remove", "targets": ["m"], "resources": config}])
    };
    for steps in [
        remove(json!({"name": "m.p", "role": "data", "type": "thing"})),
        remove(json!({"name": "m.n", "role": "module"})),
        json!([{"command": "destroy", "refresh": false, "targets": ["a"], "resources": [{"name": "a", "type": "thing"}]}]),
    ] {
        let scenario = json!({"format": 1, "schemas": {"thing": {}}, "steps": steps});
        sandbox.write("s.json", scenario.to_string());
        sandbox.run("replay s.json --fresh --engine pulumi@3.246.0").exits(0);
        assert_ne!(sandbox.report()["oracles"]["no-crash"]["exemptions"], json!({}));
    }
}
