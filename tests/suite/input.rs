//! Bad input gets one clear message and the right exit code.

use serde_json::json;

use crate::support::{Ran, Sandbox, small_scenario, wait_for};

#[test]
fn a_missing_engine_is_inconclusive() {
    let sandbox = Sandbox::new();
    sandbox
        .run("run --engine no-such-engine")
        .exits(3)
        .says("there is no executable `no-such-engine`");
    sandbox.write("small.json", small_scenario().to_string());
    sandbox.run("replay small.json --bisect --engine ./no-such-engine").exits(125);
}

#[test]
fn a_binary_that_is_no_engine_is_inconclusive() {
    let sandbox = Sandbox::new();
    sandbox.script("cowsay", "echo moo");
    sandbox.run("run --engine ./cowsay").exits(3).says("is not Terraform, OpenTofu or Pulumi");
}

#[test]
fn bad_flags_name_their_cure() {
    let sandbox = Sandbox::new();
    sandbox.run("run --engine terrafrom@1.8.5").exits(2).says("did you mean `terraform`?");
    sandbox.run("run --engine terraform@1.8").exits(2).says("give all three numbers");
    sandbox.run("run --engine builtin --oracle no-leek").exits(2).says("did you mean `no-leak`?");
    sandbox.run("run --engine builtin --shard 0/2").exits(2).says("K from 1 to N");
    sandbox
        .run("run --engine builtin --env SAMESTATE_FAULTS=leak")
        .exits(2)
        .says("builtin has no fault");
}

#[test]
fn with_no_engine_to_be_had_a_run_is_inconclusive() {
    let sandbox = Sandbox::new();
    sandbox.write("samestate.toml", "cases = 20\ninstall.sources = [\"conda\"]");
    let env = [("PATH", "".into()), ("SAMESTATE_CACHE", sandbox.path("cache"))];
    sandbox.run_with("run", env).exits(3).says("nothing was tested").says("--engine builtin");
}

fn replay(content: impl AsRef<[u8]>) -> Ran {
    let sandbox = Sandbox::new();
    sandbox.write("s.json", content);
    sandbox.run("replay s.json --engine builtin --fresh")
}

#[test]
fn a_bad_scenario_names_the_file_the_place_and_the_cure() {
    let with = |pointer: &str, value| {
        let mut scenario = small_scenario();
        *scenario.pointer_mut(pointer).unwrap() = value;
        replay(format!("{scenario:#}")).exits(2)
    };
    replay("{\n  \"format\": 1,,\n}").exits(2).says("s.json:2:15: ");
    replay("[]").exits(2).says("s.json: `format` must be a version number");
    replay([0xff, 0x00, 0x80]).exits(2).says("save it as UTF-8");
    replay("[".repeat(100_000)).exits(2).says("recursion limit");
    with("/format", json!(2)).says("s.json: format 2 is newer").says("upgrade samestate");
    with("/schemas/thing/attributes/note/type", json!("list")).says(r#"as in {"list": "string"}"#);
    with("/steps", json!({})).says("found a map; write a list");
    replay(small_scenario().to_string().replace(r#""note":"x""#, r#""note":"x","note":"z""#))
        .exits(2)
        .says("s.json:1:")
        .says("the key `note` is repeated");
    with("/steps/1", json!({"resorces": []})).says("did you mean `resources`?");
    with("/steps/1/resources/0/values", json!({"note": 7}))
        .says("s.json: step 2: resource `a`: `note` holds 7");
    with("/steps/0/resources/0/values", json!({"note": {"$ref": "b.id"}}))
        .says("declare that earlier");
}

#[test]
fn a_scenario_reads_the_same_however_it_was_saved() {
    let text = format!("\u{feff}{:#}", small_scenario()).replace('\n', "\r\n");
    replay(&text).exits(0);
    replay(text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).exits(0);
}

#[test]
fn settings_are_checked_and_flags_win() {
    let sandbox = Sandbox::new();
    let with = |settings: &str, line: &str| {
        sandbox.write("samestate.toml", settings);
        sandbox.run(line)
    };
    with("seed = 1\nengins = []", "run")
        .exits(2)
        .says("samestate.toml:2: ")
        .says("did you mean `engines`?");
    with("format = 2\nfuture = 1", "run").exits(2).says("upgrade samestate");
    with("[matrix]\nlayer = [\"native\"]\nexclude = [{ layr = \"native\" }]", "matrix")
        .exits(2)
        .says("did you mean `layer`?");
    let astray =
        "[matrix]\nengine = [\"pulumi@3.246.0\"]\nlayer = [\"sdkv2\"]\nbridge = [\"../brige\"]";
    with(astray, "matrix --list").exits(2).says("`../brige` is no bridge");
    with("engines = [\"builtin\"]\nseed = 4\ntime = \"1h\"", "run --cases 9").exits(0);
    assert_eq!([&sandbox.report()["seed"], &sandbox.report()["scenarios"]], [4, 9]);
}

#[test]
fn a_scenario_that_no_subject_can_express_is_inconclusive() {
    let mut scenario = small_scenario();
    scenario["steps"][0]["resources"][0]["retain_on_delete"] = true.into();
    replay(scenario.to_string())
        .exits(3)
        .says("nothing was checked: builtin lacks retain-on-delete");
}

#[test]
fn settings_take_what_flags_and_shells_do() {
    let sandbox = Sandbox::new();
    sandbox.write("samestate.toml", "engines = ['builtin']\nseed = 'today'\nout = '~/x'");
    sandbox.run_with("run --cases 1", [("HOME", sandbox.path("home"))]).exits(0);
    assert!(sandbox.json("home/x/report.json")["seed"].as_u64().unwrap() > 20_000_000);
    let mut child = sandbox.start("run --time 1M --out minute");
    wait_for(&mut child, || sandbox.path("minute/report.json").exists());
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(sandbox.json("minute/report.json")["budget"], "1m");
}

#[test]
fn what_is_passed_over_gets_a_word() {
    let sandbox = Sandbox::new();
    sandbox.write("Samestate.toml", "");
    sandbox.write("regresions/a/regression.json", "");
    sandbox.run("triage").exits(0).says("Not reading Samestate.toml").says("to read regresions");
    sandbox
        .shell("mv Samestate.toml samestate.toml; cd regresions; samestate triage")
        .says("run samestate in its folder");
    sandbox.write("regressions/engine/a/regression.json", "");
    sandbox.write("regressions/b/scenario.json", "");
    sandbox.write("regressions/README.md", "");
    sandbox
        .run("triage")
        .exits(0)
        .says("move regressions/engine/a up")
        .says("regressions/b: it has no regression.json")
        .never_says("README");
    sandbox.run("triage --regressions typo").exits(0).says("There is no folder typo");
}

#[test]
fn a_matrix_names_only_options_that_its_bridge_has() {
    let sandbox = Sandbox::new();
    sandbox.write("bridge/go.mod", "");
    sandbox.write(
        "bridge/pkg/tfbridge/info/info.go",
        "type Provider struct {\n\tEnableMore bool\n}\n",
    );
    let list = |option: &str| {
        let axes =
            format!("layer = ['sdkv2']\nbridge = ['./bridge']\nbridge_options.{option} = {{}}");
        sandbox.write("samestate.toml", format!("engines = ['pulumi@3.246.0']\n[matrix]\n{axes}"));
        sandbox.run("matrix --list")
    };
    list("EnableMore").exits(0);
    list("EnableMoor").exits(2).says("did you mean `EnableMore`?");
}
