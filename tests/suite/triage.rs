//! The life of a finding, from filed to fixed.

use crate::support::Sandbox;

fn run(sandbox: &Sandbox, fault: &str, seed: u8) -> crate::support::Ran {
    sandbox.run(&format!(
        "run --engine builtin --env SAMESTATE_FAULTS={fault} --seed {seed} --cases 1000"
    ))
}

fn filed(sandbox: &Sandbox) -> Vec<String> {
    sandbox.list("regressions")
}

#[test]
fn a_finding_fails_every_run_until_it_is_triaged() {
    let sandbox = Sandbox::new();
    run(&sandbox, "no-leak", 1).exits(1);
    let id = filed(&sandbox).remove(0);
    sandbox.run("run --engine builtin --env SAMESTATE_FAULTS=no-leak --seed 1 --cases 1").exits(1);
    sandbox.run(&format!("triage {id} known")).exits(2).says("add --link or --note");
    sandbox
        .run(&format!("triage {id} known --note 'switched on for this test' --summary 'A leak'"))
        .exits(0);
    assert!(sandbox.read(format!("regressions/{id}/issue.md")).starts_with("# A leak\n\n## "));
    run(&sandbox, "no-leak", 2).exits(0).says("known");
    assert_eq!(filed(&sandbox), std::slice::from_ref(&id));
    sandbox
        .run(&format!("explain {id}"))
        .exits(0)
        .says("without refresh")
        .says("hold the same objects");
    sandbox.run(&format!("replay {id} --fresh")).exits(1);
    sandbox.reproduce(&sandbox.path("regressions").join(&id), "builtin", true).exits(1);
}

#[test]
fn a_fixed_finding_that_returns_fails_the_run() {
    let sandbox = Sandbox::new();
    run(&sandbox, "no-leak", 1).exits(1);
    let id = filed(&sandbox).remove(0);
    sandbox
        .run(&format!("triage {id} fixed --engine builtin --env SAMESTATE_FAULTS=no-leak"))
        .exits(2)
        .says("still fails");
    let record = format!("regressions/{id}/regression.json");
    sandbox.write(&record, sandbox.json(&record).to_string().replace("\"new\"", "\"fixed\""));
    run(&sandbox, "no-leak", 2).exits(1).says("returned");
}

#[test]
fn merged_findings_are_one_regression() {
    let sandbox = Sandbox::new();
    run(&sandbox, "no-leak,dependency-order", 1).exits(1);
    let [kept, merged] = filed(&sandbox).try_into().unwrap();
    sandbox.run(&format!("triage {merged} --link https://example.test/1 --note mine")).exits(0);
    sandbox.write(&format!("regressions/{merged}/debug.log"), "mine too");
    sandbox.run(&format!("triage {merged} --same-as {kept}")).exits(0);
    sandbox
        .run(&format!("explain {merged}"))
        .exits(0)
        .says(&format!("{kept}: "))
        .says("example.test/1")
        .says("mine");
    sandbox.run(&format!("triage {kept} --same-as {merged}")).exits(2).says("itself");
    assert_eq!(sandbox.read(format!("regressions/{merged}/debug.log")), "mine too");
    sandbox.run(&format!("triage {kept} by-design --note 'switched on for this test'")).exits(0);
    run(&sandbox, "no-leak,dependency-order", 2).exits(0);
    assert_eq!((filed(&sandbox).len(), sandbox.findings().len()), (2, 1));
    sandbox.run("triage").exits(0).says(&kept).never_says(&merged);
}

#[test]
fn triage_reaches_the_report_and_the_list_but_spares_what_the_user_wrote() {
    let sandbox = Sandbox::new();
    run(&sandbox, "no-leak", 1).exits(1);
    let id = filed(&sandbox).remove(0);
    let (issue, list) = (format!("regressions/{id}/issue.md"), || sandbox.run("triage --markdown"));
    list().says("## Not triaged");
    let link = "https://example.test/a/b/issues/7";
    sandbox
        .run(&format!(
            "triage {id} known --link {link} --upstream open --harm low --model-labelled"
        ))
        .exits(0);
    assert!([link, "language model"].iter().all(|text| sandbox.read(&issue).contains(text)));
    list().says("## Open and reported").says("| low |").says("[b 7]");
    run(&sandbox, "no-leak", 2).exits(0);
    assert_eq!(sandbox.findings()[0]["harm"], "low");

    let edited = sandbox.read(&issue) + "My own words.\n";
    sandbox.write(&issue, &edited);
    sandbox.run(&format!("triage {id} --doubt 'It may be meant.'")).exits(0);
    assert_eq!(sandbox.read(&issue), edited);
    list().says("## Doubtful").says("It may be meant.").never_says("## Open");
}

#[test]
fn a_shipped_doubt_can_be_taken_back() {
    let (sandbox, id) = (Sandbox::new(), "clean-refresh-57eb9f99");
    sandbox.run(&format!("explain {id}")).says("In doubt");
    sandbox.run(&format!("triage {id} --doubt ''")).exits(0);
    sandbox.run(&format!("explain {id}")).never_says("In doubt");
}

#[test]
fn the_id_of_a_merged_record_leads_on_without_its_folder() {
    Sandbox::new().run("explain no-crash-d349aef5").exits(0).says("no-crash-4503f444");
}

#[test]
fn a_summary_stays_text_in_the_heading() {
    let sandbox = Sandbox::new();
    run(&sandbox, "no-leak", 1).exits(1);
    let (id, summary) =
        (filed(&sandbox).remove(0), "a[*] <b> &amp; *c* _d_ __e__ f_g ~~h~~ `i` \\ #");
    sandbox.run(&format!("triage {id} --summary '{summary}'")).exits(0);
    let issue = sandbox.read(format!("regressions/{id}/issue.md"));
    let events = pulldown_cmark::Parser::new_ext(
        issue.lines().next().unwrap(),
        pulldown_cmark::Options::all(),
    );
    let text = events.filter_map(|event| match event {
        pulldown_cmark::Event::Text(text) => Some(text.to_string()),
        _ => None,
    });
    assert_eq!(text.collect::<String>(), summary);
}

#[test]
fn shrink_makes_a_finding_of_a_scenario_written_by_hand() {
    let sandbox = Sandbox::new();
    let mut scenario = crate::support::small_scenario();
    let first = scenario["steps"][0].clone();
    scenario["steps"]
        .as_array_mut()
        .unwrap()
        .extend([first, serde_json::json!({"refresh": false, "resources": []})]);
    sandbox.write("long.json", scenario.to_string());
    sandbox
        .run("shrink long.json --fresh --engine builtin --env SAMESTATE_FAULTS=no-leak")
        .exits(1);
    let shrunk =
        samestate::Scenario::load(sandbox.only_finding("no-leak").join("scenario.json")).unwrap();
    assert_eq!((shrunk.steps.len(), shrunk.schemas["thing"].attributes.len()), (2, 0));
}

/// Real OpenTofu, but that it fails when `condition` holds. `$calls` counts its applies.
fn unreliable(sandbox: &Sandbox, condition: &str) {
    let (tofu, counter) =
        (sandbox.binary("tofu@1.11.5"), sandbox.path("calls").display().to_string());
    let count = format!("[ \"$1\" = apply ] && echo >>'{counter}' && calls=$(wc -l <'{counter}')");
    sandbox.script("engine", &format!("{count} && {condition} && exit 9\nexec '{tofu}' \"$@\""));
}

#[test]
fn a_run_tells_a_flaky_regression_from_a_fixed_one() {
    let sandbox = Sandbox::new();
    let mut scenario = crate::support::small_scenario();
    scenario["steps"][0]["resources"][0]["name"] = "cursed".into();
    sandbox.write("s.json", scenario.to_string());
    let outcome = |condition: &str| {
        unreliable(&sandbox, &format!("grep -qs cursed ./*.tf && {condition}"));
        sandbox.run("run --engine ./engine --seed 1 --cases 1 --jobs 1 --oracle no-crash");
        sandbox.report()["regressions"][0].clone()
    };
    unreliable(&sandbox, "grep -qs cursed ./*.tf");
    sandbox.run("shrink s.json --engine ./engine").exits(1);
    assert_eq!(outcome("true")["outcome"], "fails");
    std::fs::remove_file(sandbox.path("calls")).unwrap();
    let flaky = outcome("[ $((calls % 2)) = 1 ]");
    assert_eq!((&flaky["outcome"], &flaky["reproduces"]["runs"]), (&"flaky".into(), &10.into()));
    assert_eq!(outcome("false")["outcome"], "fixed");
    assert_eq!(outcome("false")["outcome"], "passes");
    assert_eq!(outcome("true")["outcome"], "returned");
    assert_eq!(sandbox.findings()[0]["fails_run"], true);
}

#[test]
fn a_known_bug_does_not_hide_a_new_one_in_its_scenario() {
    let sandbox = Sandbox::new();
    let config = |more: serde_json::Value| serde_json::json!([{"name": "a", "type": "thing", "values": {"members": []}}, more]);
    let [first, second] =
        ["b", "c"].map(|name| config(serde_json::json!({"name": name, "type": "thing"})));
    let schemas =
        serde_json::json!({"thing": {"attributes": {"members": {"type": {"set": "string"}}}}});
    let steps = serde_json::json!([{"resources": first}, {"resources": first}, {"refresh": false, "resources": second}]);
    sandbox.write(
        "s.json",
        serde_json::json!({"format": 1, "schemas": schemas, "steps": steps}).to_string(),
    );
    let with = |command: &str, faults: &str| {
        sandbox.run(&format!("{command} s.json --engine builtin --env SAMESTATE_FAULTS={faults}"))
    };
    with("shrink", "convergence,no-leak").exits(1);
    for id in filed(&sandbox) {
        match id.starts_with("convergence") {
            true => drop(sandbox.run(&format!("triage {id} known --note test")).exits(0)),
            false => std::fs::remove_dir_all(sandbox.path("regressions").join(id)).unwrap(),
        }
    }
    with("replay", "convergence,no-leak").exits(1).says("known convergence").says("new no-leak");
}
