//! One suite for every engine: each feature of the core language, alone and packed.

use serde_json::json;

use crate::support::Sandbox;

/// Every command, on a schema with every kind of type, with text that wants escaping.
fn tour() -> serde_json::Value {
    let rule = json!({"key": {"type": "string", "mode": "required"}, "weight": {"type": "number"}});
    let attributes = json!({
        "note": {"type": "string"},
        "zone": {"type": "string", "force_new": true, "default": "north"},
        "arn": {"type": "string", "mode": "computed"},
        "tags": {"type": {"map": "string"}},
        "route": {"type": {"list": {"block": {"limit": {"type": {"block": {"rule": {"type": {"set": {"block": rule}}}}}}}}}},
    });
    let config = |zone: &str, weight: f64| {
        json!([
            {"name": "a", "type": "thing", "create_before_destroy": true, "values": {"zone": zone, "note": "\"${x}\"\n☃ $${y}"}},
            {"name": "b", "type": "thing", "values": {
                "note": {"$ref": "a.arn"},
                "tags": {"two words": "x"},
                "route": [{"limit": {"rule": [{"key": "q", "weight": weight}, {"key": "p", "weight": 2}]}}],
            }},
        ])
    };
    let drift = json!([{"set": {"resource": "a", "attribute": "note", "value": "drifted"}}]);
    json!({"format": 1, "schemas": {"thing": {"attributes": attributes}}, "steps": [
        {"resources": config("east", 1.0)},
        {"command": "plan", "resources": config("west", 1.5)},
        {"command": "saved-plan", "refresh": false, "resources": config("west", 1.5)},
        {"command": "refresh-only", "drift": drift, "resources": config("west", 1.5)},
        {"replace": ["b"], "resources": config("west", 1.5)},
        {"command": "destroy", "resources": config("west", 1.5)},
    ]})
}

/// `oracles` limits the check where the subject has known bugs that the tour would trip.
pub fn conforms(subject: &str, oracles: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("tour.json", tour().to_string());
    sandbox.run(&format!("replay tour.json --fresh {subject} {oracles}")).exits(0);
    assert_eq!(sandbox.report()["steps"], 6);
    assert_eq!(sandbox.report()["oracles"]["matches-model"]["checked"], 1);
}

#[test]
fn builtin_conforms() {
    conforms("--engine builtin", "");
}

#[test]
fn terraform_conforms() {
    conforms("--engine terraform@1.15.5", "");
}

#[test]
fn opentofu_conforms() {
    conforms("--engine tofu@1.11.5", "");
}

#[test]
fn the_newest_releases_show_nothing_new_and_agree() {
    let sandbox = Sandbox::new();
    sandbox.run("run --engine terraform@1.15.5 --engine tofu@1.11.5 --seed 1 --cases 250").exits(0);
    assert_eq!(sandbox.report()["oracles"]["agreement"]["checked"], 500);
}

#[test]
fn the_users_own_settings_do_not_reach_the_engine() {
    let sandbox = Sandbox::new();
    sandbox.write("tour.json", crate::support::small_scenario().to_string());
    let mut command = sandbox.command("replay tour.json --fresh --engine tofu@1.11.5");
    assert!(command.env("TF_CLI_ARGS", "-no-such-flag").output().unwrap().status.success());
    sandbox
        .run("replay tour.json --fresh --engine tofu@1.11.5 --env TF_CLI_ARGS=-no-such-flag")
        .exits(1);
}
