//! Expressions, mistakes, the printed plan, ephemeral values, providers and imports, on real engines.
//! Each test shows that sound engines pass, and that a wrapper which spoils one thing is caught.

use serde_json::{Value as Json, json};

use crate::support::Sandbox;

const ENGINES: [&str; 2] = ["terraform@1.15.5", "tofu@1.11.5"];

fn sandbox_with(steps: Json) -> Sandbox {
    let sandbox = Sandbox::new();
    let thing = json!({"attributes": {"note": {"type": "string"}}, "private_data": true});
    let scenario = json!({"format": 1, "schemas": {"thing": thing}, "steps": steps});
    sandbox.write("it.json", scenario.to_string());
    sandbox
}

fn passes(sandbox: &Sandbox, engines: &[&str], oracle: &str) {
    for engine in engines {
        sandbox.run(&format!("replay it.json --fresh --engine {engine}")).exits(0);
        assert_eq!(sandbox.report()["oracles"][oracle]["checked"], 1, "{engine}");
    }
}

/// `wrapper` is a script in which `$tofu` is the real binary.
fn fails_with(sandbox: &Sandbox, wrapper: &str, symptom: &str) {
    sandbox.script("tofu", &format!("tofu={}\n{wrapper}", sandbox.binary("tofu@1.11.5")));
    let ran = sandbox.run("replay it.json --fresh --engine ./tofu").exits(1);
    assert!(ran.stdout.to_lowercase().contains(symptom), "no {symptom:?} in\n{}", ran.stdout);
}

/// A wrapper that edits the config before each command.
fn editing(sed: &str) -> String {
    format!("find . -name '*.tf' -exec sed -i -E '{sed}' {{}} +\nexec $tofu \"$@\"")
}

#[test]
fn an_expression_may_fail_but_may_not_lose_a_mark() {
    let expressions = json!({
        "late": {"$call": ["lookup", {"k": {"$late": ["x"]}}, "k"]},
        "marked": {"$call": ["upper", {"$sensitive": ["hunter9"]}]},
        "wrong": {"$call": ["parseint", "x", 10]},
    });
    let step = json!({"command": "saved-plan", "resources": [], "expressions": expressions});
    let sandbox = sandbox_with(json!([step]));
    passes(&sandbox, &ENGINES, "expressions");
    let unmarks = editing(r"s/= (upper\(local[^)]*\))$/= nonsensitive(\1)/");
    fails_with(&sandbox, &unmarks, "upper drops a sensitive mark");
}

#[test]
fn many_expressions_are_judged_though_most_of_them_fail() {
    let expression = |at: usize| {
        let argument = if at.is_multiple_of(3) { "1" } else { "x" };
        (format!("e{at}"), json!({"$call": ["tonumber", {"$late": [argument]}]}))
    };
    let expressions: serde_json::Map<_, _> = (0..30).map(expression).collect();
    let step = json!({"command": "saved-plan", "resources": [], "expressions": expressions});
    passes(&sandbox_with(json!([step])), &ENGINES, "expressions");
}

#[test]
fn a_mistake_is_refused_and_the_history_goes_on() {
    let config = json!([{"name": "a", "type": "thing"}]);
    let mistake = json!({"block": "a", "place": "count", "flaw": "negative"});
    let mended = json!({"resources": config, "inspects": true});
    let sandbox = sandbox_with(json!([{"resources": config, "mistake": mistake}, mended]));
    passes(&sandbox, &ENGINES, "mistakes");
    fails_with(&sandbox, &editing("/count +=/d"), "negative in count is accepted");
}

#[test]
fn the_printed_plan_has_the_planned_values() {
    let config = |note| json!([{"name": "a", "type": "thing", "values": {"note": note}}]);
    let plan = json!({"command": "plan", "resources": config("new")});
    let sandbox = sandbox_with(json!([{"resources": config("old")}, plan]));
    passes(&sandbox, &ENGINES, "printed-plan");
    let misprints = r#"[ "$1 $2" = 'show -no-color' ] || exec $tofu "$@"
$tofu "$@" | sed 's/"new"/"other"/'"#;
    fails_with(&sandbox, misprints, "the printed plan has a value that is not planned");
}

#[test]
fn an_ephemeral_value_reaches_the_provider_and_nothing_stores_it() {
    let step = |note| {
        let a = json!({"name": "a", "type": "thing", "values": {"note": note}, "write_only": {"$ephemeral": [note]}});
        json!({"command": "saved-plan", "resources": [a]})
    };
    let sandbox = sandbox_with(json!([step("x"), step("y")]));
    passes(&sandbox, &ENGINES, "ephemeral");
    fails_with(&sandbox, &editing(r#"s/= ephemeral\..*/= "stale"/"#), "a write-only value wrong");
}

#[test]
fn each_object_is_served_by_its_own_provider_configuration() {
    let config = json!([
        {"name": "a", "type": "thing", "provider": "east"},
        {"name": "m", "role": "module", "provider": "west"},
        {"name": "m.b", "type": "thing"},
        {"name": "c", "type": "thing", "provider_token": {"$ref": "a.id"}},
    ]);
    let destroy = json!({"command": "destroy", "resources": config});
    let sandbox = sandbox_with(json!([{"resources": config}, destroy]));
    passes(&sandbox, &ENGINES, "provider-calls");
    fails_with(&sandbox, &editing("/^ *provider += /d"), "provider configuration");
}

#[test]
fn a_saved_plan_is_refused_with_another_variable_and_validate_refuses_an_undeclared_one() {
    let config = json!([{"name": "a", "type": "thing"}]);
    let changed = json!({"block": "a", "place": "changed-variable"});
    let undeclared = json!({"block": "a", "place": "import-id", "flaw": "undeclared-variable"});
    let sandbox = sandbox_with(json!([
        {"command": "saved-plan", "resources": config, "mistake": changed},
        {"command": "plan", "inspects": true, "resources": config, "mistake": undeclared},
        {"resources": config},
    ]));
    passes(&sandbox, &ENGINES, "mistakes");
}

#[test]
fn a_mistake_may_change_the_provider_configuration() {
    let config = json!([{"name": "a", "type": "thing", "provider": "west"}]);
    let mistake = json!({"block": "a", "place": "provider-argument", "flaw": "empty-text"});
    let plan = json!({"command": "plan", "resources": config, "mistake": mistake});
    passes(&sandbox_with(json!([{"resources": config}, plan])), &ENGINES, "provider-calls");
}

#[test]
fn excluding_what_leaves_a_module_may_exclude_the_modules_dependents() {
    let module = json!({"name": "m", "role": "module"});
    let dependent =
        |note| json!({"name": "b", "type": "thing", "depends_on": ["m"], "values": {"note": note}});
    let first = json!({"resources": [module, {"name": "m.a", "type": "thing"}, dependent("x")]});
    let second = json!({"resources": [module, dependent("y")], "excludes": ["m.a"]});
    passes(&sandbox_with(json!([first, second])), &["tofu@1.11.5"], "matches-model");
}

#[test]
fn each_form_of_import_adopts_its_objects() {
    for form in ["last", "each", "for-each", "computed-id"] {
        let a = json!({"name": "a", "type": "thing", "repeat": {"for_each": ["x", "y"]}, "import": true, "import_form": form});
        passes(&sandbox_with(json!([{"resources": [a]}])), &ENGINES, "hands-off");
    }
}

#[test]
fn encrypted_state_survives_a_change_of_key() {
    let step = |key| {
        let a = json!({"name": "a", "type": "thing", "values": {"note": key}});
        json!({"command": "saved-plan", "encryption": key, "resources": [a]})
    };
    let sandbox = sandbox_with(json!([step("old"), step("new")]));
    passes(&sandbox, &["tofu@1.11.5"], "ephemeral");
    assert_eq!(sandbox.report()["transitions"]["create > update"], 1);
}

#[test]
fn what_a_killed_engine_has_saved_is_whole_and_the_next_apply_recovers() {
    let after = |name, earlier| json!({"name": name, "type": "thing", "depends_on": [earlier]});
    let config = json!([{"name": "a", "type": "thing"}, after("b", "a"), after("c", "b")]);
    let fault = json!({"resource": "c", "operation": "create"});
    let killed = json!({"resources": config, "faults": [fault], "killed": true});
    let sandbox = sandbox_with(json!([killed, {"resources": config}]));
    passes(&sandbox, &ENGINES, "recovery");
    // It saves `b` and not `a`, and waits to be killed.
    let saves_late_write = r#"[ "$1" = apply ] && [ ! -s terraform.tfstate ] && grep -q '"c"' main.tf || exec $tofu "$@"
$tofu "$@" -target=sim_thing.b && $tofu state rm sim_thing.a >/dev/null
exec $tofu "$@" -refresh=false -target=sim_thing.c"#;
    fails_with(&sandbox, saves_late_write, "a state saved in mid-apply lacks an earlier create");
}

#[test]
fn rare_spellings_name_the_same_instances() {
    let config = json!([
        {"name": "a", "type": "thing", "repeat": {"count": 2}},
        {"name": "b", "type": "thing", "repeat": {"for_each": ["x"]}, "values": {"note": {"$ref": "a.id"}}},
    ]);
    let steps = json!([{"resources": config}, {"resources": config, "replace": ["a[1]", "b[x]"]}]);
    let sandbox = Sandbox::new();
    let thing = json!({"attributes": {"note": {"type": "string"}}});
    let scenario =
        json!({"format": 1, "rare_addresses": true, "schemas": {"thing": thing}, "steps": steps});
    sandbox.write("it.json", scenario.to_string());
    passes(&sandbox, &ENGINES, "matches-model");
    // The reference stays, or the order of the writes would be left to chance.
    let upper_cases = editing(r"s/= (resource\.sim_thing\.a\.0\.id)/= upper(\1)/");
    fails_with(&sandbox, &upper_cases, "has the wrong value");
}
