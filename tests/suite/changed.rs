//! `--changed`.

use serde_json::{Value as Json, json};

use crate::support::Sandbox;

/// A program that stands in for an engine. Line 11 runs only without a refresh, and line 14 never.
const WRAPPER: &str = r#"package main

import (
	"os"
	"os/exec"
	"slices"
)

func main() {
	if slices.Contains(os.Args, "-refresh=false") {
		os.Setenv("EDITION", "old")
	}
	if len(os.Args) == 0 {
		os.Setenv("EDITION", "old")
	}
	engine := exec.Command(ENGINE, os.Args[1:]...)
	engine.Stdout, engine.Stderr = os.Stdout, os.Stderr
	engine.Run()
	os.Exit(engine.ProcessState.ExitCode())
}
"#;

const COMMIT: &str = "git init -q && git add engine && git -c user.name=t -c user.email=t@localhost commit -qm first";

#[test]
#[ignore = "needs Go"]
fn a_search_finds_what_reaches_the_changed_lines_and_lists_the_rest() {
    let sandbox = Sandbox::new();
    let source = WRAPPER.replace("ENGINE", &json!(sandbox.binary("tofu@1.11.5")).to_string());
    sandbox.write("engine/go.mod", "module example.test/wrapper/v2\n\ngo 1.21\n");
    sandbox.write("engine/main.go", &source);
    sandbox.shell(COMMIT).exits(0);
    sandbox.write("engine/main.go", source.replace("old", "new"));
    sandbox.shell("go -C engine build -cover -o ../wrapper").exits(0);
    let flags =
        "--oracle state-integrity --without interrupt --seed 1 --pack 8 --jobs 1 --time 40s";
    sandbox
        .run(&format!("run --engine ./wrapper --changed HEAD --corpus kept {flags}"))
        .exits(0)
        .says("Reached 1 of 2 changed lines")
        .says("never reached  engine/main.go: 14");
    assert_eq!(sandbox.report()["changed_lines"]["engine/main.go"]["reached"], json!([11]));
    let corpus = sandbox.read("kept/corpus.jsonl");
    let traced = corpus.lines().find(|line| line.contains("wrapper/v2/main.go:10.")).unwrap();
    let traced: Json = serde_json::from_str(traced).unwrap();
    let steps = traced["scenario"]["steps"].as_array().unwrap();
    assert!(steps.iter().any(|step| step["refresh"] == false), "{traced}");
    sandbox.assert_tidy();
}

#[test]
fn a_revision_must_exist_and_differ() {
    let sandbox = Sandbox::new();
    let run = |revision: &str| sandbox.run(&format!("run --engine builtin --changed {revision}"));
    sandbox.write("engine/main.go", WRAPPER);
    sandbox.shell(COMMIT).exits(0);
    run("nowhere").exits(2).says("--changed nowhere").says("name a commit that it has fetched");
    run("HEAD").exits(2).says("no tracked Go code has changed");
}
