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

/// Modules, repetition, a move, a failure and the recovery from it, and a secret.
fn lifecycle() -> serde_json::Value {
    let attributes = json!({"note": {"type": "string"}, "items": {"type": {"list": "string"}}, "any": {"type": "dynamic"}});
    let config = |module: &str, count: u8| {
        let a = format!("{module}.a");
        let resources = json!([
            {"name": module, "role": "module", "repeat": {"for_each": ["x", "a.b"]}},
            {"name": a, "type": "thing", "repeat": {"count": count}, "values": {"note": {"$key": []}}},
            {"name": "b", "type": "thing", "create_before_destroy": true, "values": {
                "note": {"$sensitive": ["hunter2"]}, "items": {"$ref": format!("{a}.id"), "pick": "all"}, "any": [1, {"k": true}],
            }},
        ]);
        json!({"resources": resources, "outputs": {"result": {"$concat": [{"$ref": format!("{a}.id"), "pick": "last"}, "x"]}}})
    };
    let step = |mut step: serde_json::Value, more: serde_json::Value| {
        step.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        step
    };
    json!({"format": 1, "rewrite": "wrapped", "schemas": {"thing": {"attributes": attributes}}, "steps": [
        step(config("m", 1), json!({"command": "saved-plan"})),
        step(config("n", 2), json!({"moved": [{"from": "m", "to": "n"}]})),
        step(config("n", 2), json!({"replace": ["b"], "faults": [{"resource": "b", "operation": "delete"}]})),
        step(config("n", 3), json!({"interrupted": true})),
        config("n", 3),
        step(config("n", 3), json!({"command": "taint", "targets": ["b"]})),
        config("n", 1),
        step(config("n", 1), json!({"command": "destroy"})),
    ]})
}

pub fn has_the_whole_lifecycle(subject: &str) {
    let (sandbox, mut scenario) = (Sandbox::new(), lifecycle());
    scenario["steps"][0]["before_upgrade"] = subject.contains("--upgrade-from").into();
    sandbox.write("lifecycle.json", scenario.to_string());
    sandbox.run(&format!("replay lifecycle.json --fresh {subject}")).exits(0);
    let report = sandbox.report();
    for oracle in [
        "secrecy",
        "state-integrity",
        "hands-off",
        "recovery",
        "equivalence",
        "history-independence",
    ] {
        assert_eq!(report["oracles"][oracle]["checked"], 1, "{oracle}");
    }
    assert_eq!([&report["steps"], &report["transitions"]["tainted > replace"]], [8, 1]);
}

/// A data source between two resources, and both kinds of trigger.
pub fn reads_and_triggers(subject: &str) {
    let config = json!([
        {"name": "a", "type": "thing"},
        {"name": "p", "type": "thing", "role": "data", "values": {"note": {"$ref": "a.id"}}},
        {"name": "b", "type": "thing", "values": {"note": {"$ref": "p.id"}}},
        {"name": "c", "type": "thing", "replace_triggered_by": [{"$ref": "a.id"}]},
        {"name": "d", "type": "thing", "replace_triggered_by": [{"$ref": "a.*"}]},
    ]);
    let steps = json!([
        {"resources": config},
        {"command": "plan", "resources": config},
        {"replace": ["a"], "resources": config},
        {"command": "refresh-only", "resources": config},
    ]);
    let transitions = passes(subject, json!({"attributes": {"note": {"type": "string"}}}), steps);
    assert_eq!(transitions["no change > replace"], 3, "{transitions}");
}

pub fn has_nested_attributes(subject: &str) {
    let inner = json!({"list": {"block": {"size": {"type": "number", "default": 1}}}});
    let rule = json!({"block": {"note": {"type": "string"}, "route": {"type": inner}}});
    let step =
        |rule| json!({"resources": [{"name": "a", "type": "thing", "values": {"rule": rule}}]});
    let steps = json!([step(json!({"note": "x"})), step(json!({"route": [{}, {"size": 2}]}))]);
    let schema = json!({"nested_attributes": true, "attributes": {"rule": {"type": rule}}});
    assert_eq!(passes(subject, schema, steps)["create > update"], 1);
}

/// Returns how often one decision followed another.
fn passes(subject: &str, schema: serde_json::Value, steps: serde_json::Value) -> serde_json::Value {
    let sandbox = Sandbox::new();
    sandbox.write(
        "it.json",
        json!({"format": 1, "schemas": {"thing": schema}, "steps": steps}).to_string(),
    );
    sandbox.run(&format!("replay it.json --fresh {subject}")).exits(0);
    sandbox.report()["transitions"].take()
}

#[test]
fn terraform_has_the_whole_lifecycle() {
    let subject = "--engine terraform@1.15.5";
    has_the_whole_lifecycle(subject);
    reads_and_triggers(subject);
    has_nested_attributes(subject);
}

#[test]
fn opentofu_deletes_what_is_disabled() {
    let steps = json!([
        {"resources": [{"name": "a", "type": "thing", "repeat": {"count": 2}, "values": {"note": "x"}}]},
        {"resources": [], "removed": {"a": "disable"}},
    ]);
    let schema = json!({"attributes": {"note": {"type": "string", "mode": "required"}}});
    assert_eq!(passes("--engine tofu@1.11.5", schema, steps)["create > delete"], 1);
}

#[test]
fn opentofu_takes_over_from_terraform() {
    has_the_whole_lifecycle("--engine tofu@1.11.5 --upgrade-from terraform@1.8.5");
    Sandbox::new()
        .run("run --engine terraform@1.8.5 --upgrade-from terraform@1.9.8")
        .exits(2)
        .says("an older engine");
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
    assert!(sandbox.report()["oracles"]["agreement"]["checked"].as_u64().unwrap() > 400);
}

#[test]
fn the_users_own_settings_do_not_reach_the_engine() {
    let sandbox = Sandbox::new();
    sandbox.write("tour.json", crate::support::small_scenario().to_string());
    let mut command = sandbox.command("replay tour.json --fresh --engine tofu@1.11.5");
    assert!(command.env("TF_CLI_ARGS", "-no-such-flag").output().unwrap().status.success());
    sandbox
        .run("replay tour.json --fresh --engine tofu@1.11.5 --env TF_CLI_ARGS=-no-such-flag")
        .exits(2)
        .says("no-such-flag");
}
