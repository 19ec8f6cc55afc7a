//! `dynamic` blocks on real engines: written, judged, generated and shrunk.

use serde_json::{Value as Json, json};

use crate::support::Sandbox;

/// A history in which `b` has a `dynamic` block over each of `collections` in turn.
fn over(collections: &[Json]) -> String {
    let rule = json!({"name": {"type": "string"}, "peer": {"type": "string"}});
    let schema = json!({"attributes": {"rule": {"type": {"list": {"block": rule}}}}});
    let step = |collection| {
        let rule =
            json!({"$blocks": [collection, {"name": {"$each": []}, "peer": {"$ref": "a.id"}}]});
        json!({"resources": [
            {"name": "a", "type": "thing"},
            {"name": "b", "type": "thing", "values": {"rule": rule}},
        ]})
    };
    let steps: Vec<_> = collections.iter().map(step).collect();
    json!({"format": 1, "schemas": {"thing": schema}, "steps": steps}).to_string()
}

#[test]
fn unknown_known_empty_and_sensitive_collections_are_judged() {
    let sandbox = Sandbox::new();
    let unknown = json!({"$distinct": [[{"$ref": "a.id"}, "x"]]});
    let sensitive = json!({"$sensitive": [["z"]]});
    sandbox.write("it.json", over(&[unknown, json!(["x", "y"]), json!([]), sensitive]));
    for engine in ["terraform@1.15.5", "tofu@1.11.5"] {
        sandbox.run(&format!("replay it.json --fresh --engine {engine}")).exits(0);
        let report = sandbox.report();
        assert_eq!(report["oracles"]["matches-model"]["checked"], 1);
        assert_eq!(report["transitions"]["update > update"], 2);
    }
    sandbox
        .run("replay it.json --fresh --engine terraform@1.8.5")
        .exits(3)
        .says("sensitive-for-each");
}

#[test]
fn an_engine_that_expands_them_wrongly_is_found_and_shrunk() {
    let sandbox = Sandbox::new();
    let edit = r#"find . -name '*.tf' -exec sed -i 's/item\.value/"wrong"/g' {} +"#;
    sandbox.script("tofu", &format!("{edit}\nexec {} \"$@\"", sandbox.binary("tofu@1.11.5")));
    sandbox.run("run --engine ./tofu --oracle matches-model --fresh --seed 1 --cases 200").exits(1);
    let shrunk = sandbox.findings().into_iter().map(|finding| {
        samestate::Scenario::load(sandbox.folder_of(&finding).join("scenario.json")).unwrap()
    });
    let smallest =
        shrunk.filter(|one| one.to_json().contains("$each")).min_by_key(|one| one.to_json().len());
    let steps = smallest.expect("no finding has a dynamic block").steps;
    assert_eq!((steps.len(), steps[0].resources.len()), (1, 1));
}
