//! `tests/formats/N` has a file of each kind that has a format N, and `corpus-N` a corpus. Never
//! edit one: every later release must open them.

use crate::support::{Sandbox, project};

fn stored(format: u8, name: &str) -> String {
    format!("'{}'", project(&format!("tests/formats/{format}/{name}")).display())
}

#[test]
fn a_scenario_keeps_every_key() {
    for name in ["language.json", "provider.json"] {
        let path = project("tests/formats/1").join(name);
        let scenario = samestate::Scenario::load(&path).unwrap();
        let json = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
        assert_eq!(
            json(&scenario.to_json()),
            json(&std::fs::read_to_string(path).unwrap()),
            "{name}"
        );
    }
}

#[test]
fn settings_open() {
    let listed =
        Sandbox::new().run(&format!("matrix --list --config {}", stored(1, "samestate.toml")));
    listed.exits(0).says("--engine terraform@1.9.8").says("--arg=-parallelism=1");
}

#[test]
fn a_regression_is_still_known_and_still_fails() {
    for (format, engine) in [(1, "terraform@1.8.5"), (2, "tofu@1.11.5"), (3, "terraform@1.8.5")] {
        let sandbox = Sandbox::new();
        sandbox.write("samestate.toml", "shipped_regressions = false");
        sandbox
            .run(&format!(
                "replay --engine {engine} --regressions {}",
                stored(format, "regressions")
            ))
            .exits(0);
        assert_eq!(sandbox.findings()[0]["status"], "known");
    }
}

#[test]
fn additions_to_a_shipped_regression_open() {
    let line = format!("triage no-crash-7427c412 --regressions {}", stored(3, "additions"));
    Sandbox::new()
        .run(&line)
        .exits(0)
        .says("by-design terraform@1.9.8")
        .says("We never refresh before the first apply.");
}

#[test]
fn a_report_merges_whole() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("merge {} --out samestate-out", stored(1, "report"))).exits(1);
    let (old, new) =
        (sandbox.json(project("tests/formats/1/report/report.json")), sandbox.report());
    for key in ["seed", "scenarios", "steps", "oracles", "features", "findings"] {
        assert_eq!(old[key], new[key], "{key}");
    }
}

#[test]
fn a_corpus_opens_whole() {
    let (sandbox, sample) = (Sandbox::new(), project("tests/formats/corpus-1/corpus.jsonl"));
    sandbox.write("kept/corpus.jsonl", sandbox.read(&sample));
    let line = format!("merge {} --out samestate-out --corpus kept", stored(1, "report"));
    sandbox.run(&line).exits(1).never_says("damaged");
    assert_eq!(sandbox.read("kept/corpus.jsonl"), sandbox.read(sample));
}

#[test]
fn a_journal_is_cleaned_up() {
    for format in [1, 2] {
        let (sandbox, journal) =
            (Sandbox::new(), project(&format!("tests/formats/{format}/journal.jsonl")));
        sandbox.write("state/samestate/journals/old.jsonl", sandbox.read(journal));
        sandbox.run("provider --cleanup").exits(0).says("Cleared 1 object");
    }
}
