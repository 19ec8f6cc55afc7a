//! `--baseline`: changes of behaviour, missing features and the parity table.

use serde_json::{Value as Json, json};

use crate::support::{Sandbox, small_scenario};

/// No oracle but the one that judges crashes, so that every other difference is a change.
const SMALL: &str = "--oracle no-crash --seed 1 --cases 12 --pack 6 --without crowd,interrupt,fail-before,fail-after";

/// `./tofu` is OpenTofu. With `NEW` set, it runs `lines` first.
fn with_build(lines: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let tofu = sandbox.binary("tofu@1.11.5");
    sandbox.script("tofu", &format!("if [ -n \"$NEW\" ]; then\n{lines}\nfi\nexec '{tofu}' \"$@\""));
    sandbox
}

const NEW_AGAINST_OLD: &str =
    "run --engine ./tofu --env NEW=1 --baseline ./tofu --baseline-env NEW=";

fn changes(sandbox: &Sandbox) -> Vec<Json> {
    sandbox.report()["comparison"]["changes"].as_array().unwrap().clone()
}

#[test]
fn a_change_is_shrunk_and_shown_everywhere_but_fails_a_run_only_on_request() {
    let sandbox = Sandbox::new();
    let line = "run --engine builtin --env SAMESTATE_FAULTS=hands-off --baseline builtin \
        --baseline-env SAMESTATE_FAULTS= --oracle no-crash --feature destroy --seed 1 --cases 400";
    let ran = sandbox.run(line).exits(0).says("1 change of behaviour");
    ran.says("(read, update, delete)").says("different: destroy");
    let change = changes(&sandbox).remove(0);
    assert!(change["seen"].as_u64().unwrap() > 1);
    assert_eq!(change["engine"]["timeline"].as_array().unwrap().len(), 2);
    assert_eq!(sandbox.list("regressions"), [""; 0]);

    let id = change["id"].as_str().unwrap();
    for shard in [1, 2] {
        sandbox.run(&format!("{line} --fail-on-change --shard {shard}/2 --out {shard}"));
    }
    sandbox.run("merge 1 2 --out merged").exits(1).says("1 change of behaviour");
    for report in ["junit.xml", "summary.md", "report.html"] {
        assert!(sandbox.read(format!("merged/{report}")).contains(id), "{report}");
    }
    assert_eq!(sandbox.json("merged/report.json")["comparison"]["scenarios"], 400);
    sandbox.run(&format!("replay --fresh merged/changes/{id}.json --engine builtin")).exits(0);
}

#[test]
fn a_fix_is_a_change_that_names_the_rule() {
    let sandbox = Sandbox::new();
    sandbox
        .run("run --engine builtin --baseline builtin --baseline-env SAMESTATE_FAULTS=hands-off --feature destroy --seed 1 --cases 400")
        .exits(0);
    assert!(changes(&sandbox)[0]["fixes"].as_array().unwrap().contains(&json!("hands-off")));
}

#[test]
fn an_argument_of_one_side_shows_as_a_change_on_a_real_engine() {
    let sandbox = Sandbox::new();
    let line = format!(
        "run --engine tofu@1.11.5 --baseline tofu@1.11.5 --fresh --fail-on-change {SMALL} --without refresh-only"
    );
    sandbox.run(&line).exits(2).says("--baseline-env");
    let ran = sandbox.run(&format!("{line} --baseline-arg=-refresh=false")).exits(1);
    ran.says("what the provider is asked to do differs").says("--arg=-refresh=false");
}

#[test]
fn the_baseline_runs_once_for_a_seed_and_a_damaged_cache_costs_only_time() {
    let sandbox = with_build(":");
    let run = |more: &str| {
        let line = format!("{NEW_AGAINST_OLD} {SMALL} --fail-on-change {more}");
        sandbox.run_with(&line, [("SAMESTATE_CACHE", sandbox.path("cache"))]).exits(0);
        let report = sandbox.report();
        (
            report["comparison"]["cached"].as_u64().unwrap(),
            report["comparison"]["same"].clone(),
            report["digest"].clone(),
        )
    };
    let (cached, same, digest) = run("");
    assert!(cached == 0 && same.as_u64().unwrap() > 0);
    assert_eq!(run(""), (12, same.clone(), digest.clone()));
    sandbox.write(&format!("cache/baselines/{}", sandbox.list("cache/baselines")[0]), "damaged");
    assert_eq!(run(""), (6, same, digest));
    assert_eq!(run("--fresh").0, 0);
}

#[test]
fn an_error_that_is_declared_is_a_missing_feature_until_a_later_run_sees_it_work() {
    let error = json!({"type": "diagnostic", "@level": "error", "diagnostic": {"severity": "error", "summary": "Targeting is not yet supported"}});
    let sandbox = with_build(&format!("case \"$*\" in *-target*) echo '{error}'; exit 1 ;; esac"));
    let line = format!("{NEW_AGAINST_OLD} {SMALL} --fresh --feature target");
    sandbox.run(&format!("{line} --fail-fast")).exits(1).says("new no-crash");
    sandbox.write("samestate.toml", "not_implemented = ['NOT YET supported']");
    sandbox
        .run(&format!("{line} --fail-on-change --out first"))
        .exits(0)
        .says("not implemented: target");
    let id = sandbox.json("first/report.json")["comparison"]["changes"][0]["id"].clone();
    let replay =
        format!("replay first/changes/{}.json --engine ./tofu --env NEW=1", id.as_str().unwrap());
    sandbox.run(&replay).says("skipped").says("Targeting is not yet supported");

    let ran = sandbox.run(&format!(
        "{} --since first",
        line.replace("--env NEW=1", "--env OTHER=1").replace("NEW=", "OTHER=")
    ));
    ran.exits(0).says("not implemented -> same: target");
}

#[test]
fn the_earlier_engine_of_an_upgrade_has_flags_of_its_own() {
    let sandbox = Sandbox::new();
    let (tofu, log) = (sandbox.binary("tofu@1.11.5"), sandbox.path("log"));
    sandbox
        .script("tofu", &format!("echo \"[$NEW] $*\" >>'{}'\nexec '{tofu}' \"$@\"", log.display()));
    let mut scenario = small_scenario();
    scenario["steps"][0]["before_upgrade"] = json!(true);
    sandbox.write("s.json", scenario.to_string());
    let sides =
        "--upgrade-from ./tofu --upgrade-from-env NEW= --upgrade-from-arg=-compact-warnings";
    sandbox.run(&format!("replay --fresh s.json --engine ./tofu --env NEW=1 {sides}")).exits(0);
    let log = sandbox.read("log");
    let applies = |side: &str, has_arg| {
        log.lines()
            .any(|line| line.starts_with(side) && line.contains("-compact-warnings") == has_arg)
    };
    assert!(applies("[] apply", true) && applies("[1] apply", false), "{log}");
    assert!(!applies("[] apply", false) && !applies("[1] apply", true), "{log}");
}

#[test]
fn bad_input_names_its_cure() {
    let sandbox = Sandbox::new();
    let run = |flags: &str| sandbox.run(&format!("run --engine builtin --cases 1 {flags}"));
    run("--not-implemented 'a ('").exits(2).says("unclosed group");
    run("--not-implemented '.*'").exits(2).says("would match every error");
    run("--baseline builtin --baseline-env A").exits(2).says("NAME= to unset");
    run("--upgrade-from-env A=1").exits(2).says("name it with --upgrade-from");
    run("--out plain").exits(0);
    run("--baseline builtin --since plain").exits(2).says("no parity table");
}

#[test]
fn a_feature_that_the_baseline_lacks_does_not_make_a_shared_bug_new() {
    let (sandbox, file) = (Sandbox::new(), "regressions/no-crash-430e0aa9/scenario.json");
    sandbox.copy_regression("no-crash-430e0aa9");
    // Both releases round the number, and only the later one takes a sensitive `for_each`.
    let text = r#"{"format": 1,
      "schemas": {"thing": {"attributes": {"size": {"type": "number"}, "rule": {"type": {"list": {"block": {"note": {"type": "string"}}}}}}}},
      "steps": [{"resources": [
        {"name": "a", "type": "thing", "values": {"size": 2.1684043449710088680149056017398834228515625e-19}},
        {"name": "b", "type": "thing", "values": {"rule": {"$blocks": [{"$sensitive": [["x"]]}, {}]}}}]}]}"#;
    sandbox.write(file, text);
    sandbox.run(&format!("replay --fresh {file} --engine terraform@1.15.5")).exits(1);
    sandbox
        .run(&format!("replay --fresh {file} --engine terraform@1.8.5"))
        .says("lacks sensitive-for-each");
    let line = "run --engine terraform@1.15.5 --baseline terraform@1.8.5 --seed 1 --cases 1";
    sandbox.run(line).exits(0).says("1 no worse than on the baseline");
}
