//! Builds of one's own, which have no release to install and may all say the same version.

use std::process::Command;

use serde_json::json;

use crate::support::{Ran, Sandbox, samestate, small_scenario};

/// Two builds of OpenTofu, of which `new` never refreshes under `condition`, and a history with drift.
fn two_builds(condition: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let tofu = sandbox.binary("tofu@1.11.5");
    let careless = format!("[ \"$1\" = apply ] && {condition} && set -- \"$@\" -refresh=false");
    sandbox.script("old/tofu", &format!("exec '{tofu}' \"$@\""));
    sandbox.script("new/tofu", &format!("{careless}\nexec '{tofu}' \"$@\""));
    let mut scenario = small_scenario();
    scenario["steps"][1] = scenario["steps"][0].clone();
    scenario["steps"][1]["drift"] = json!([{"delete": {"resource": "a"}}]);
    sandbox.write("s.json", scenario.to_string());
    sandbox
}

#[test]
fn two_builds_of_one_version_are_told_apart_and_replay_together() {
    let sandbox = two_builds("true");
    let both = "--engine ./old/tofu --engine ./new/tofu";
    let ran = sandbox.run(&format!("shrink s.json --oracle agreement {both}")).exits(1);
    ran.says("on tofu@1.11.5+new").says("peer     tofu@1.11.5+old").says(both);
    let folder = sandbox.only_finding("agreement");
    let replay = format!("replay --oracle agreement --out again '{}' {both}", folder.display());
    sandbox.run(&replay).exits(1).says("passes").says("new agreement");

    let reproduce = |engine| {
        let mut script = Command::new(folder.join("repro.sh"));
        script.arg(engine).env("SAMESTATE", samestate()).current_dir(sandbox.path(""));
        Ran::from(script.output().unwrap())
    };
    reproduce("./new/tofu").exits(1).says("BUG");
    sandbox.write("new/tofu", sandbox.read("old/tofu"));
    reproduce("./new/tofu").exits(0);
}

#[test]
fn a_flag_is_compared_on_the_build_that_is_named() {
    let sandbox = two_builds("[ -n \"$FLAG\" ]");
    let build = sandbox.read("new/tofu");
    let unreleased = "[ \"$1\" = version ] && exec echo OpenTofu v1.11.99-dev\n[";
    sandbox.write("new/tofu", build.replacen('[', unreleased, 1));
    sandbox.write("samestate.toml", "engines = ['./new/tofu']\n[matrix]\nenv.FLAG = {}\n");
    sandbox
        .run("matrix --oracle agreement --seed 1 --cases 48 --pack 6")
        .exits(1)
        .says("with FLAG=true");
    assert!(sandbox.report()["disagreements"]["decision"].as_u64().unwrap() > 0);
    let id = sandbox.findings()[0]["id"].as_str().unwrap().to_owned();
    sandbox.run(&format!("replay {id} --oracle agreement --env FLAG=true")).exits(1);
    sandbox.run(&format!("replay {id}")).exits(0).says("it was seen with --env FLAG=true");
    sandbox.run(&format!("triage {id} fixed --engine ./new/tofu --env FLAG=true")).exits(2);
}

#[test]
fn a_bare_replay_installs_nothing_for_the_shipped_regressions() {
    Sandbox::new().run("replay").exits(2).says("no regressions of your own");
}

#[test]
fn a_pulumi_with_no_version_is_told_how_to_get_one() {
    let sandbox = Sandbox::new();
    sandbox.script("pulumi", "echo");
    sandbox.run("run --engine ./pulumi").exits(3).says("-ldflags");
}
