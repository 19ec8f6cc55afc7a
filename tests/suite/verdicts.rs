//! A green run must have seen nothing new, and a red one must have a ground.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::hostile::troubled;
use crate::support::{Ran, Sandbox, leaking_scenario, signal, small_scenario, wait_for};

const LEAK: &str = "create-before-destroy-e705b030";

/// What a build prints when it fails with an ordinary error.
pub fn error(summary: &str) -> String {
    let line =
        json!({"type": "diagnostic", "diagnostic": {"severity": "error", "summary": summary}});
    format!("echo '{line}'; exit 1")
}

fn junit_errors(sandbox: &Sandbox) -> usize {
    let xml = sandbox.read("samestate-out/junit.xml");
    let junit = roxmltree::Document::parse(&xml).unwrap();
    junit.descendants().filter(|node| node.has_tag_name("error")).count()
}

#[test]
fn a_panic_that_is_seen_once_is_a_finding_with_its_stack() {
    let crash = "printf 'fatal error: concurrent map writes\\n\\ngoroutine 7 [running]:\\nengine.save(0x1)\\n' >&2";
    // In a replay the third apply is that of a twin.
    for (apply, line) in [(1, "run --seed 1 --cases 4 --jobs 1"), (3, "replay small.json --fresh")]
    {
        let is_due = format!(
            "[ \"$1\" = apply ] && echo >>\"$here/count\" && [ $(wc -l <\"$here/count\") = {apply} ]"
        );
        let sandbox = troubled(&format!("if {is_due}; then {crash}; exit 2; fi"));
        sandbox.run(&format!("{line} --engine ./engine")).exits(1).says("in 1 of");
        assert!(
            sandbox
                .read(sandbox.only_finding("no-crash").join("issue.md"))
                .contains("engine.save(0x1)")
        );
    }
}

#[test]
fn a_leak_that_is_seen_once_is_a_finding() {
    let sandbox = troubled(
        r#"if [ "$1" = apply ] && mkdir "$here/once" 2>/dev/null; then
          "$0" "$@"; "$0" state rm "$("$0" state list | head -n 1)" >/dev/null; exit 0
        fi"#,
    );
    sandbox
        .run("run --engine ./engine --seed 1 --cases 4 --jobs 1 --oracle no-leak")
        .exits(1)
        .says("in 1 of");
    sandbox.only_finding("no-leak");
}

#[test]
fn what_the_deadline_leaves_unsettled_is_in_every_report_and_is_no_hang() {
    let sandbox = troubled("exec sleep 600");
    sandbox
        .run("run --engine ./engine --seed 1 --time 12s --pack 1 --jobs 1")
        .exits(3)
        .says("unsettled, on tofu");
    let report = sandbox.report();
    assert_eq!(report["findings"], json!([]));
    samestate::Scenario::load(
        sandbox.path("samestate-out").join(report["violations"][0]["file"].as_str().unwrap()),
    )
    .unwrap();
    for file in ["summary.md", "report.html", "junit.xml"] {
        assert!(
            sandbox.read(format!("samestate-out/{file}")).contains("unsettled, on tofu"),
            "{file}"
        );
    }
    assert!(junit_errors(&sandbox) > 0);
    sandbox.run("merge samestate-out --out merged").exits(3).says("unsettled");
    assert_eq!(sandbox.list("merged/unsettled"), sandbox.list("samestate-out/unsettled"));
}

#[test]
fn the_deadline_also_ends_an_engine_that_never_answers() {
    let sandbox = Sandbox::new();
    sandbox.script("engine", "[ \"$1\" != version ] || exec echo OpenTofu v1.11.5\nexec sleep 600");
    sandbox
        .run("run --fresh --engine ./engine --time 1s")
        .exits(3)
        .says("time was up")
        .says("s  checking that the subjects work");
}

#[test]
fn an_engine_that_only_waits_is_no_hang() {
    // In the first replay it waits only after the check at the start, and later in that too.
    let sandbox = troubled("[ \"$1\" != apply ] || sleep 5");
    let mut one_step = small_scenario();
    one_step["steps"].as_array_mut().unwrap().pop();
    sandbox.write("small.json", one_step.to_string());
    for flags in ["", "", "--call-timeout 2m"] {
        sandbox.run(&format!("replay small.json --fresh --engine ./engine {flags}")).exits(0);
    }
}

#[test]
fn a_broken_build_fixes_nothing_and_is_skipped_by_a_bisection() {
    let sandbox =
        troubled(&format!("case \"$*\" in apply*-refresh=false*) {} ;; esac", error("Broken")));
    sandbox.write(
        "engine",
        sandbox
            .read("engine")
            .replace("exec '", "[ \"$1\" != version ] || exec echo Terraform v1.8.5\nexec '"),
    );
    sandbox.write(
        "engine",
        sandbox
            .read("engine")
            .replace(&sandbox.binary("tofu@1.11.5"), &sandbox.binary("terraform@1.8.5")),
    );
    sandbox.copy_regression(LEAK);
    let record = format!("regressions/{LEAK}/regression.json");
    let before = sandbox.read(&record);
    sandbox
        .run("run --engine ./engine --seed 1 --cases 1 --oracle create-before-destroy")
        .says("inconclusive");
    assert_eq!(
        (&sandbox.report()["regressions"][0]["outcome"], sandbox.read(&record)),
        (&json!("inconclusive"), before)
    );
    sandbox.run(&format!("triage {LEAK} fixed --engine ./engine")).exits(2).says("says nothing");
    for oracles in ["", "oracles = ['secrecy']"] {
        sandbox.write("samestate.toml", oracles);
        let bisect = |engine| sandbox.run(&format!("replay {LEAK} --bisect --engine {engine}"));
        bisect("./engine").exits(125);
        bisect("terraform@1.8.5").exits(1);
        bisect("terraform@1.9.8").exits(0);
    }
}

#[test]
fn a_local_build_never_rewrites_the_record_of_a_release() {
    let sandbox = Sandbox::new();
    let fixed = sandbox.binary("terraform@1.9.8");
    sandbox.script(
        "engine",
        &format!("[ \"$1\" != version ] || exec echo Terraform v1.8.5\nexec '{fixed}' \"$@\""),
    );
    sandbox.copy_regression(LEAK);
    sandbox.run("run --engine ./engine --seed 1 --cases 1").exits(0).says("1 fixed");
    sandbox
        .run("run --engine terraform@1.8.5 --seed 1 --cases 1")
        .exits(0)
        .says("1 failing as on record");
}

#[test]
fn git_bisect_reaches_commits_older_than_the_regression() {
    let sandbox = Sandbox::new();
    sandbox.write("leak.json", leaking_scenario("y"));
    sandbox.write("samestate.toml", "shipped_regressions = false");
    sandbox.run("shrink leak.json --engine terraform@1.8.5").exits(1);
    let id = sandbox.list("regressions").remove(0);
    let [good, bad] = ["terraform@1.9.8", "terraform@1.8.5"].map(|engine| sandbox.binary(engine));
    let script = format!(
        "git init -q . && commit() {{ ln -sf \"$1\" engine; git add engine; git -c user.name=t -c user.email=t@localhost commit -q --allow-empty -m \"$2\"; }}
        commit '{good}' start; commit '{good}' sound; commit '{bad}' culprit; git add regressions; commit '{bad}' filed
        git bisect start HEAD HEAD~3 && git bisect run '{}' replay {id} --bisect --engine ./engine",
        crate::support::samestate()
    );
    sandbox.shell(&script).exits(0).says("is the first bad commit").says("    culprit");
}

#[test]
fn a_provider_that_hangs_is_a_finding_and_no_discard() {
    let sandbox = Sandbox::new();
    sandbox.write("samestate.toml", "[provider.resources.time_sleep]\nlist.create_duration = ['1ms', '1h']\nexclude = ['destroy_duration', 'triggers']");
    let line = "provider hashicorp/time@0.14.0 --engine tofu@1.11.5 --fresh --seed 1 --cases 48 --call-timeout 1s --oracle no-crash";
    sandbox.run(line).exits(1).says("time_sleep: hang").says("1h");
    assert_eq!(sandbox.report()["resources"]["time_sleep"]["discarded"], 0);
}

#[test]
fn a_run_that_cannot_start_replaces_the_last_report() {
    let sandbox = Sandbox::new();
    for (settings, code) in [("engines = ['./missing']", 3), ("engines = 7", 2)] {
        sandbox.write("samestate.toml", "engines = ['builtin']");
        sandbox.run("run --cases 5").exits(0);
        let date = sandbox.report()["date"].as_str().unwrap().to_owned();
        for file in ["summary.md", "report.html", "junit.xml"] {
            assert!(sandbox.read(format!("samestate-out/{file}")).contains(&date[..19]), "{file}");
        }
        sandbox.write("samestate.toml", settings);
        sandbox.run("run --cases 5").exits(code);
        let summary = sandbox.read("samestate-out/summary.md");
        assert!(
            summary.starts_with("## samestate: inconclusive")
                && summary.contains("could not start"),
            "{summary}"
        );
        assert_eq!(junit_errors(&sandbox), 1);
    }
}

#[test]
fn an_interrupted_run_is_not_green_in_junit() {
    let sandbox = Sandbox::new();
    let mut child = sandbox.start("run --engine builtin --time 1h");
    wait_for(&mut child, || sandbox.path("samestate-out/report.html").exists());
    signal(&child, Signal::SIGINT);
    Ran::from(child.wait_with_output().unwrap()).exits(3);
    assert_eq!(junit_errors(&sandbox), 1);
}

#[test]
fn fail_fast_stops_at_the_first_finding() {
    let sandbox = Sandbox::new();
    sandbox
        .run("run --engine builtin --env SAMESTATE_FAULTS=no-leak --fresh --time 1h --fail-fast")
        .exits(1);
    assert_eq!(sandbox.findings().len(), 1);
}

#[test]
fn a_race_that_the_baseline_shares_is_no_finding() {
    let sandbox = Sandbox::new();
    let tofu = sandbox.binary("tofu@1.11.5");
    // The candidate loses the race first, and the baseline a little later.
    for (build, turn) in [("new", 1), ("old", 0)] {
        let count = sandbox.path(format!("{build}.count")).display().to_string();
        let is_due = format!(
            "[ \"$1\" = apply ] && echo >>'{count}' && [ $(($(wc -l <'{count}') % 5)) = {turn} ]"
        );
        sandbox.script(
            &format!("{build}/tofu"),
            &format!("if {is_due}; then {}; fi\nexec '{tofu}' \"$@\"", error("Lost a race")),
        );
    }
    sandbox.run("run --engine ./new/tofu --baseline ./old/tofu --seed 1 --cases 6 --pack 1 --jobs 1 --oracle no-crash").exits(0);
    assert!(sandbox.report()["oracles"]["no-crash"]["violated"].as_u64().unwrap() > 0);
}

#[test]
fn a_known_finding_is_one_line_unless_more_is_asked_for() {
    let sandbox = Sandbox::new();
    let line = format!("replay {LEAK} --engine terraform@1.8.5");
    sandbox.run(&line).exits(0).says("known create-before-destroy").never_says("expected");
    sandbox.run(&format!("{line} --verbose")).exits(0).says("should delete, then create");
}

#[test]
fn a_replay_shows_a_passing_scenario_in_full_and_says_what_a_subject_lacks() {
    let (sandbox, mut scenario) = (Sandbox::new(), small_scenario());
    scenario["steps"][1]["targets"] = json!(["a"]);
    scenario["steps"][1]["command"] = "saved-plan".into();
    sandbox.write("s.json", scenario.to_string());
    let ran = sandbox.run("replay s.json --verbose --engine tofu@1.11.5 --engine builtin").exits(0);
    ran.says("planned  update a")
        .says("diff     a.note: \"x\" -> \"y\"")
        .says("warning  Resource targeting is in effect")
        .says("state    a {id = \"a@1\"")
        .says("builtin lacks target");
}

#[test]
fn the_exit_code_of_a_refresh_is_judged() {
    let sandbox = Sandbox::new();
    let (tofu, mut scenario) = (sandbox.binary("tofu@1.11.5"), small_scenario());
    sandbox.script("engine", &format!("case \"$*\" in plan*-refresh-only*) '{tofu}' \"$@\"; exit 0 ;; esac\nexec '{tofu}' \"$@\""));
    scenario["steps"][1]["command"] = "saved-refresh".into();
    scenario["steps"][1]["drift"] =
        json!([{"set": {"resource": "a", "attribute": "note", "value": "z"}}]);
    sandbox.write("s.json", scenario.to_string());
    sandbox.run("replay s.json --fresh --engine tofu@1.11.5").exits(0);
    sandbox
        .run("replay s.json --fresh --engine ./engine")
        .exits(1)
        .says("The exit code says no changes");
}

#[test]
fn an_interrupt_excuses_no_other_error() {
    let sandbox = troubled(&format!(
        "lose() {{ {}; }}\nif grep -qs depends_on ./*.tf; then trap lose INT; fi",
        error("Lost state")
    ));
    sandbox.write("engine", sandbox.read("engine").replace("\nexec '", "\n'"));
    let config = json!([{"name": "a", "type": "thing"}, {"name": "b", "type": "thing", "depends_on": ["a"]}]);
    sandbox.write("s.json", json!({"format": 1, "schemas": {"thing": {}}, "steps": [{"interrupted": true, "resources": config}]}).to_string());
    sandbox
        .run("replay s.json --fresh --engine ./engine")
        .exits(1)
        .says("fails with \"Lost state\"");
}

#[test]
fn each_oracle_of_real_providers_catches_a_fault() {
    let sandbox = troubled("[ \"$1\" != plan ] || set -- \"$@\" -refresh=false");
    let line = "provider hashicorp/local@2.9.0 --resource local_file --engine ./engine --fresh --seed 2 --cases 48 --oracle deletion";
    sandbox.run(line).exits(1).says("its deletion goes unnoticed");

    let is_second_plan =
        "[ \"$1\" = plan ] && echo >>\"$here/count\" && [ $(($(wc -l <\"$here/count\") % 2)) = 0 ]";
    let sandbox = troubled(&format!(
        "if {is_second_plan}; then set -- \"$@\" -replace=sim_null_resource.a; fi"
    ));
    let release = "hashicorp/null@3.3.0";
    let schema = json!({"origin": {"provider": release}, "attributes": {"id": {"type": "string", "mode": "computed"}, "triggers": {"type": {"map": "string"}}}});
    let step = |command, before_upgrade| json!({"command": command, "before_upgrade": before_upgrade, "resources": [{"name": "a", "type": "null_resource"}]});
    let steps = [step("apply", true), step("plan", true), step("plan", false)];
    sandbox.write(
        "s.json",
        json!({"format": 1, "schemas": {"null_resource": schema}, "steps": steps}).to_string(),
    );
    sandbox
        .run(&format!("replay s.json --fresh --engine ./engine --upgrade-from {release}"))
        .exits(1)
        .says("an upgrade plans a replacement");

    sandbox.run("replay import-cade793c --fresh").exits(1).says("an import plans a change");
}

#[test]
fn a_destroy_of_nothing_fails_no_more_in_a_pack_than_alone() {
    let (sandbox, mut tiny) = (Sandbox::new(), small_scenario());
    // The engine cannot plan this number, but with no state, a destroy plans nothing.
    let config = json!([{"name": "a", "type": "thing", "values": {"size": 2f64.powi(-62)}}]);
    tiny["schemas"]["thing"]["attributes"] = json!({"size": {"type": "number"}});
    tiny["steps"] = json!([{"resources": []}, {"command": "destroy", "resources": config}]);
    let mut other = small_scenario();
    other["steps"][1]["command"] = "destroy".into();
    sandbox.write("tiny.json", tiny.to_string());
    sandbox.write("other.json", other.to_string());
    let tofu = sandbox.binary("tofu@1.11.5");
    sandbox.script(
        "engine",
        &format!(
            "'{tofu}' \"$@\" || {{ code=$?; [ \"$1\" != destroy ] || touch '{}'; exit $code; }}",
            sandbox.path("failed").display()
        ),
    );
    sandbox.run("replay tiny.json other.json --fresh --engine ./engine").exits(0);
    assert!(!sandbox.path("failed").exists());
}

#[test]
fn a_move_by_hand_of_an_ambiguous_address_is_no_finding() {
    let (sandbox, mut scenario) = (Sandbox::new(), small_scenario());
    let config = |name| json!([{"name": name, "type": "thing"}]);
    // The failed delete leaves both `a` and `a["z"]` in state.
    scenario["steps"] = json!([
        {"resources": [{"name": "a", "type": "thing", "repeat": {"for_each": ["z"]}}]},
        {"faults": [{"resource": "a", "operation": "delete"}], "resources": config("a")},
        {"command": "state-move", "moved": [{"from": "a", "to": "b"}], "resources": config("b")},
    ]);
    sandbox.write("move.json", scenario.to_string());
    sandbox.run("replay --fresh move.json --engine tofu@1.11.5").exits(0);
}

#[test]
fn a_destroy_after_a_move_tells_a_deposed_object_from_the_one_that_is_gone() {
    let config = |name| json!([{"name": name, "type": "thing", "create_before_destroy": true}]);
    let steps = json!([
        {"resources": config("a")},
        {"replace": ["a"], "faults": [{"resource": "a", "operation": "delete"}], "resources": config("a")},
        {"command": "destroy", "drift": [{"delete": {"resource": "a"}}], "moved": [{"from": "a", "to": "b"}], "resources": config("b")},
    ]);
    passes("tofu@1.11.5", &steps);
}

#[test]
fn a_destroy_that_refreshes_makes_an_implied_move_after_an_explicit_one() {
    let config = |module: &str, repeat| json!([{"name": module, "role": "module"}, {"name": format!("{module}.c"), "type": "thing", "repeat": repeat}]);
    for refresh in [true, false] {
        let steps = json!([
            {"resources": config("m", json!({"count": 1}))},
            {"command": "destroy", "refresh": refresh, "moved": [{"from": "m", "to": "a"}], "resources": config("a", json!(null))},
        ]);
        passes("tofu@1.11.5", &steps);
    }
}

#[test]
fn a_known_error_is_still_known_where_a_fault_hides_it_on_an_older_release() {
    let sandbox = Sandbox::new();
    let steps = json!([
        {"resources": [{"name": "a", "type": "thing"}, {"name": "b", "type": "thing"}]},
        {
            "command": "plan", "targets": ["b"], "schemas": {"thing": {"version": 1}}, "resources": [],
            "removed": {"b": "forget"}, "faults": [{"resource": "b", "operation": "read"}],
        },
    ]);
    sandbox.write(
        "s.json",
        json!({"format": 1, "schemas": {"thing": {}}, "steps": steps}).to_string(),
    );
    // That release reads what it forgets, and so meets the fault.
    sandbox.run("replay s.json --engine terraform@1.8.5").exits(0);
    sandbox.run("replay s.json --engine terraform@1.15.5").exits(0).says("known no-crash-98d52ed6");
}

#[test]
#[ignore = "builds Pulumi"]
fn pulumi_may_keep_what_an_entry_pending_replacement_needs() {
    let a = json!({"name": "a", "type": "thing"});
    let steps = json!([
        {"resources": [a, {"name": "b", "type": "thing", "replace_triggered_by": [{"$ref": "a.*"}]}]},
        {"replace": ["a"], "targets": ["a"], "resources": [a]},
        {"command": "state-remove", "targets": ["a"], "resources": []},
    ]);
    passes("pulumi@3.246.0", &steps);
}

#[test]
fn pulumi_may_refuse_a_component_as_target_once_a_refresh_has_dropped_its_child() {
    let k = json!({"name": "k", "role": "module"});
    let [b, y] = ["k.b", "k.y"].map(|name| json!({"name": name, "type": "thing"}));
    let drift = json!([{"delete": {"resource": "k.b"}}]);
    let steps = json!([
        {"resources": [k, b, y]},
        {"command": "destroy", "targets": ["k"], "drift": drift, "resources": [k, b]},
    ]);
    passes("pulumi@3.246.0", &steps);
}

#[test]
fn a_taint_of_a_block_that_has_lost_its_count_names_none_of_its_old_instances() {
    let steps = json!([
        {"resources": [{"name": "a", "type": "thing", "repeat": {"count": 1}}]},
        {"command": "taint", "targets": ["a"], "resources": [{"name": "a", "type": "thing"}]},
    ]);
    passes("pulumi@3.246.0", &steps);
}

#[test]
fn a_destroy_deletes_a_deposed_object_under_the_address_that_a_new_count_implies() {
    let b = json!({"name": "b", "type": "thing", "create_before_destroy": true});
    let mut counted = b.clone();
    counted["repeat"] = json!({"count": 1});
    let steps = json!([
        {"resources": [b]},
        {"replace": ["b"], "faults": [{"resource": "b", "operation": "delete"}], "resources": [b]},
        {"command": "destroy", "drift": [{"delete": {"resource": "b"}}], "resources": [counted]},
    ]);
    passes("tofu@1.11.5", &steps);
}

#[test]
fn a_merged_form_of_a_bug_is_known_although_it_shows_on_fewer_releases_than_the_bug() {
    let sandbox = Sandbox::new();
    sandbox.binary("tofu@1.11.5");
    let call = json!({"$call": ["templatestring", {"$sensitive": ["${hunter9}"]}, {}]});
    let step = json!({"command": "saved-plan", "resources": [], "expressions": {"e": call}});
    sandbox.write("s.json", json!({"format": 1, "schemas": {}, "steps": [step]}).to_string());
    sandbox
        .run("replay s.json --engine terraform@1.15.5")
        .exits(0)
        .says("known expressions-fb9cc73d");
}

/// Asserts that a history of resources without attributes gives no finding that is not on record.
fn passes(engine: &str, steps: &serde_json::Value) {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.json",
        json!({"format": 1, "schemas": {"thing": {}}, "steps": steps}).to_string(),
    );
    sandbox.run(&format!("replay s.json --engine {engine}")).exits(0);
}
