//! A new bug never passes for a known one, and one cause is one finding.

use itertools::Itertools;
use serde_json::{Value as Json, json};

use crate::hostile::troubled;
use crate::postgresql::Server;
use crate::regressions::{Needs, flags, is_at_hand, needs, records, sightings};
use crate::support::{Sandbox, project, shipped};
use crate::verdicts::error;

fn id(record: &Json) -> &str {
    record["id"].as_str().unwrap()
}

/// The id of the regression that `record` is, or has been merged into.
fn head(record: &Json) -> &str {
    record["same_as"].as_str().unwrap_or(id(record))
}

/// What is wrong with the verdict on a regression's scenario, once the regression is taken away.
fn mistake_without(record: &Json, server: Option<&Server>) -> Option<String> {
    let (sandbox, all) = (Sandbox::new(), records());
    sandbox.write("samestate.toml", "shipped_regressions = false");
    all.iter()
        .filter(|(_, other)| head(other) != head(record))
        .for_each(|(_, other)| sandbox.copy_regression(id(other)));
    sandbox.write(
        "s.json",
        sandbox.read(project(&format!("regressions/{}/scenario.json", id(record)))),
    );
    let failing = sightings(record)
        .iter()
        .filter(|seen| seen["status"] != "fixed")
        .map(|seen| &seen["subject"]);
    // A merge adds the other form's subject, which may lack a feature of this scenario.
    let forms = all.iter().filter(|(_, other)| other["same_as"] == record["id"]);
    let merged = forms.flat_map(|(_, form)| sightings(form)).map(|seen| &seen["subject"]);
    let merged = merged.filter(|subject| subject["layer"].is_string()).collect_vec();
    let subject =
        failing.max_by_key(|subject| (is_at_hand(subject), !merged.contains(subject))).unwrap();
    let mut flags = flags(subject);
    if let Some(end) = flags.find(" --config") {
        let example = |file| sandbox.read(project("examples/postgresql").join(file));
        sandbox.write(
            "samestate.toml",
            format!("shipped_regressions = false\n{}", example("samestate.toml")),
        );
        sandbox.write("observe.sh", example("observe.sh"));
        flags.truncate(end);
    }
    // A race may need several runs.
    for _ in 0..20 {
        let ran = sandbox.run_with(
            &format!("replay s.json {flags}"),
            server.iter().flat_map(|server| server.env()),
        );
        assert!(ran.code <= 1, "{}\n{}", ran.stdout, ran.stderr);
        if !sandbox.findings().is_empty() {
            break;
        }
    }
    let is_new = |found: &Json| {
        found["status"] == "new"
            && all
                .iter()
                .all(|(_, other)| other["id"] != found["id"] || head(other) == head(record))
    };
    let found = sandbox.findings();
    (!found.iter().any(is_new))
        .then(|| format!("{} gives [{}]", id(record), found.iter().map(id).join(", ")))
}

fn mistakes(is_chosen: impl Fn(&Json) -> bool, server: Option<&Server>) -> Vec<String> {
    let chosen = records().into_iter().map(|(_, record)| record).filter(is_chosen).collect_vec();
    assert!(!chosen.is_empty());
    let left = std::sync::Mutex::new(chosen);
    let job = || {
        std::iter::from_fn(|| left.lock().unwrap().pop())
            .filter_map(|record| mistake_without(&record, server))
            .collect_vec()
    };
    std::thread::scope(|scope| {
        [scope.spawn(job), scope.spawn(job)].map(|job| job.join().unwrap()).concat()
    })
}

/// Each of these has another on record that looks like it.
#[test]
fn with_its_record_taken_away_a_look_alike_is_new() {
    // Only a release that has one of them tells the two bugs with powers of two apart.
    Sandbox::new().binary("terraform@1.8.5");
    let sample = ["59e5143b", "4fc81f07", "15fbb105", "f810315e", "db3bca26", "2aabbae0"];
    assert_eq!(
        mistakes(|record| sample.iter().any(|end| id(record).ends_with(end)), None),
        [""; 0]
    );
}

/// Every eighth that needs Go, or with `SAMESTATE_ALL_RECORDS` set, all that there are.
#[test]
#[ignore = "builds Pulumi and the Go host, and needs PostgreSQL"]
fn with_its_record_taken_away_any_bug_is_new() {
    let is_of_go = |record: &Json| {
        sightings(record).iter().any(|seen| {
            seen["status"] != "fixed"
                && needs(&seen["subject"]) == Needs::Go
                && is_at_hand(&seen["subject"])
        })
    };
    let sample = records()
        .into_iter()
        .map(|(_, record)| record)
        .filter(|record| is_of_go(record) && !record.to_string().contains("\"hang\""))
        .step_by(8)
        .collect_vec();
    let takes_all = std::env::var_os("SAMESTATE_ALL_RECORDS").is_some();
    assert_eq!(
        mistakes(|record| takes_all || sample.contains(record), Some(&Server::start())),
        [""; 0]
    );
}

/// One scenario with the history of `first`, an apply of nothing, and the history of `second`.
fn in_sequence(first: &str, second: &str) -> Json {
    let load = |id: &str| {
        let folder = shipped().find(|folder| folder.to_str().unwrap().ends_with(id)).unwrap();
        std::fs::read_to_string(folder.join("scenario.json")).unwrap()
    };
    // Its blocks and its types get names of their own.
    let block = regex::Regex::new(r#"(["\.])([a-dmnp])(["\.\[])"#).unwrap();
    let renamed =
        (0..2).fold(load(second), |text, _| block.replace_all(&text, "${1}${2}2${3}").into_owned());
    let [mut both, second]: [Json; 2] =
        [load(first), renamed.replace("\"thing\"", "\"other_thing\"")]
            .map(|text| serde_json::from_str(&text).unwrap());
    both["schemas"].as_object_mut().unwrap().extend(second["schemas"].as_object().unwrap().clone());
    let steps = both["steps"].as_array_mut().unwrap();
    steps.push(json!({"resources": []}));
    steps.extend(second["steps"].as_array().unwrap().clone());
    both
}

#[test]
#[ignore = "takes minutes"]
fn a_known_bug_hides_no_other_failure_of_its_scenario() {
    // Many of the pairs have one symptom, or two that are akin.
    let bugs = ["7427c412", "2aabbae0", "fdd05efb", "d0d5f78e", "db3bca26"];
    let full = |end: &str| {
        shipped()
            .map(|folder| folder.file_name().unwrap().to_str().unwrap().to_owned())
            .find(|id| id.ends_with(end))
            .unwrap()
    };
    let pairs = bugs.into_iter().permutations(2).collect_vec();
    assert_eq!(pairs.len(), 20);
    for (number, pair) in pairs.iter().enumerate() {
        let (sandbox, known, other) = (Sandbox::new(), pair[0], pair[1]);
        sandbox.write("samestate.toml", "shipped_regressions = false");
        sandbox.copy_regression(&full(known));
        // Only the end of a history is compared with a fresh apply.
        let is_known_last = known == bugs[4] || (other != bugs[4] && number % 2 == 1);
        sandbox.write(
            "s.json",
            if is_known_last { in_sequence(other, known) } else { in_sequence(known, other) }
                .to_string(),
        );
        let ran = sandbox.run("replay s.json --engine tofu@1.11.5").exits(1);
        let found = sandbox
            .findings()
            .into_iter()
            .sorted_by_key(|found| found["status"].to_string())
            .collect_vec();
        let outline = found
            .iter()
            .map(|found| (found["status"].as_str().unwrap(), found["oracle"].as_str().unwrap()))
            .collect_vec();
        let oracle = |end| full(end).rsplit_once('-').unwrap().0.to_owned();
        assert_eq!(
            outline,
            [("known", &*oracle(known)), ("new", &*oracle(other))],
            "{pair:?}\n{}",
            ran.stdout
        );
    }
}

#[test]
fn a_slip_with_the_symptom_and_the_features_of_a_known_bug_is_new() {
    let sandbox = troubled(&format!(
        "case \"$*\" in *-target=*) if grep -qs count ./*.tf && grep -qs output ./*.tf; then {}; fi ;; esac",
        error("Invalid index")
    ));
    let config = json!([{"name": "a", "type": "thing", "repeat": {"count": 1}}]);
    let step =
        json!({"targets": ["a"], "resources": config, "outputs": {"result": {"$ref": "a.id"}}});
    sandbox.write(
        "s.json",
        json!({"format": 1, "schemas": {"thing": {}}, "steps": [step]}).to_string(),
    );
    sandbox.run("replay s.json --engine tofu@1.11.5").exits(0);
    sandbox
        .run("replay s.json --engine ./engine")
        .exits(1)
        .says("new no-crash")
        .never_says("A target that matches no instance");
}

#[test]
fn a_fixed_bug_has_not_come_back_while_its_own_scenario_passes() {
    let sandbox = Sandbox::new();
    let step = json!({"command": "refresh-only", "resources": [{"name": "a", "type": "thing"}], "outputs": {"result": {"$ref": "a.id"}}});
    sandbox.write(
        "s.json",
        json!({"format": 1, "schemas": {"thing": {}}, "steps": [step]}).to_string(),
    );
    sandbox.run("replay s.json --engine terraform@1.15.5").exits(0).says("known no-crash-1863411d");
    sandbox.write("samestate.toml", "shipped_regressions = false");
    sandbox.copy_regression("no-crash-f810315e");
    sandbox
        .run("replay s.json --engine terraform@1.15.5")
        .exits(1)
        .never_says("returned")
        .never_says("f810315e");
}

#[test]
fn a_known_bug_that_loses_an_empty_text_is_still_known() {
    let sandbox = Sandbox::new();
    let step = |tags| json!({"resources": [{"name": "a", "type": "thing", "values": {"tags": tags}, "ignore_changes": ["tags.n"], "spelling": "dots"}]});
    let schemas = json!({"thing": {"attributes": {"tags": {"type": {"map": "string"}}}}});
    let steps = [step(json!({"n": ""})), step(json!({"k": "z"}))];
    sandbox.write("s.json", json!({"format": 1, "schemas": schemas, "steps": steps}).to_string());
    sandbox
        .run("replay s.json --engine tofu@1.11.5")
        .exits(0)
        .says("known ignore-changes-d0d5f78e");
}

#[test]
fn shrinking_keeps_a_lost_object() {
    // It fails on any dependency, and loses its state too if there is a note.
    let loses = "if grep -qs note ./*.tf; then \"$0\".real \"$@\" -state-out=elsewhere; fi";
    let sandbox = troubled(&format!(
        "if [ \"$1\" = apply ] && grep -qs depends_on ./*.tf; then {loses}; {}; fi",
        error("Failed")
    ));
    sandbox.script("engine.real", &format!("exec '{}' \"$@\"", sandbox.binary("tofu@1.11.5")));
    let config = json!([{"name": "a", "type": "thing", "values": {"note": "x"}}, {"name": "b", "type": "thing", "depends_on": ["a"]}]);
    let schemas = json!({"thing": {"attributes": {"note": {"type": "string"}}}});
    sandbox.write(
        "s.json",
        json!({"format": 1, "schemas": schemas, "steps": [{"resources": config}]}).to_string(),
    );
    sandbox.run("shrink s.json --fresh --engine ./engine").exits(1);
    assert!(sandbox.read(sandbox.only_finding("no-leak").join("scenario.json")).contains("note"));
}

#[test]
fn the_users_folder_gets_only_what_the_user_adds_to_a_shipped_regression() {
    let (sandbox, id) = (Sandbox::new(), "no-crash-7427c412");
    sandbox.run(&format!("triage {id} --note mine")).exits(0);
    assert_eq!(sandbox.list(&format!("regressions/{id}")), ["additions.json"]);
    assert_eq!(
        sandbox.json(format!("regressions/{id}/additions.json")),
        json!({"format": 1, "note": "mine"})
    );
    sandbox.run(&format!("explain {id}")).exits(0).says("mine").says("issues/32640");
    sandbox
        .run("run --engine tofu@1.11.5 --seed 1 --cases 1")
        .exits(0)
        .says("1 failing as on record");
}

#[test]
fn a_stored_wildcard_keeps_its_triage_and_takes_in_no_other_bug() {
    let sandbox = Sandbox::new();
    let run = |faults: &str| {
        sandbox.run(&format!(
            "run --engine builtin --env SAMESTATE_FAULTS={faults} --seed 2 --cases 600"
        ))
    };
    run("no-leak,hands-off").exits(1);
    let [other, id] = sandbox.list("regressions").try_into().unwrap();
    std::fs::remove_dir_all(sandbox.path("regressions").join(other)).unwrap();
    let path = format!("regressions/{id}/regression.json");
    let mut record = sandbox.json(&path);
    (record["format"], record["note"], record["sightings"][0]["status"]) =
        (2.into(), "mine".into(), "known".into());
    record["fingerprints"]
        .as_array_mut()
        .unwrap()
        .push(json!({"oracle": "*", "symptom": {"code": "*"}, "features": [], "or_more": true}));
    sandbox.write(&path, record.to_string());
    run("no-leak,hands-off").exits(1).says(&format!("known {id}")).says("new hands-off");
    sandbox.run(&format!("triage {id} --link https://example.test/1")).exits(0).says("mine");
    assert!(sandbox.json(&path)["format"] == 3 && !sandbox.read(&path).contains('*'));
}

#[test]
fn one_change_of_behaviour_is_one_finding_and_one_triage() {
    // It refreshes even when told not to.
    let sandbox =
        troubled(r#"for arg; do shift; [ "$arg" = -refresh=false ] || set -- "$@" "$arg"; done"#);
    let run = |seed| {
        sandbox.run(&format!(
            "run --engine ./engine --baseline tofu@1.11.5 --seed {seed} --cases 100 --fail-on-minor"
        ))
    };
    run(1).exits(1);
    let [finding] = sandbox.findings().try_into().unwrap();
    sandbox.run(&format!("triage {} by-design --note intended", id(&finding))).exits(0);
    run(1).exits(0);
}

#[test]
fn a_replayed_finding_blames_only_the_setting_that_causes_it() {
    let sandbox = Sandbox::new();
    let axes = "env.HARMLESS = {}\nenv.SAMESTATE_FAULTS.values = ['', 'plan-matches-apply']";
    sandbox.write("samestate.toml", format!("[matrix]\nengine = ['builtin']\n{axes}"));
    for cases in [300, 1] {
        sandbox.run(&format!("matrix --oracle agreement --seed 1 --cases {cases}")).exits(1);
        let [finding] = sandbox.findings().try_into().unwrap();
        assert_eq!(finding["setting"], "only with SAMESTATE_FAULTS=plan-matches-apply");
    }
}
