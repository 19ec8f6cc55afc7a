//! `--corpus`.

use std::collections::BTreeSet;

use crate::support::Sandbox;

fn behaviours(sandbox: &Sandbox, folder: &str) -> BTreeSet<String> {
    let text = sandbox.read(format!("{folder}/corpus.jsonl"));
    let lines = text.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let each = |line: serde_json::Value| line["behaviours"].as_array().unwrap().clone();
    lines.flat_map(each).map(|one| one.as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_merge_joins_the_shards_corpora() {
    let sandbox = Sandbox::new();
    for shard in [1, 2] {
        let flags = format!("--shard {shard}/2 --corpus corpus-{shard} --out out-{shard}");
        sandbox.run(&format!("run --engine builtin --seed 1 --cases 100 {flags}")).exits(0);
    }
    sandbox.run("merge out-1 out-2 --out merged --corpus joined").exits(0);
    let [one, other, joined] =
        ["corpus-1", "corpus-2", "joined"].map(|one| behaviours(&sandbox, one));
    assert!(!one.is_subset(&other) && !other.is_subset(&one));
    assert_eq!(joined, &one | &other);
}

#[test]
fn a_corpus_grows_on_a_real_engine_and_does_not_change_what_cases_gives() {
    let sandbox = Sandbox::new();
    let run = |flags: &str| {
        sandbox
            .run(&format!("run --engine tofu@1.11.5 --oracle no-leak --seed 1 {flags}"))
            .exits(0);
        sandbox.report()["digest"].clone()
    };
    let digest = run("--cases 4 --corpus kept");
    let first = behaviours(&sandbox, "kept");
    assert!(first.iter().any(|one| one.ends_with("no change > create [create]")), "{first:#?}");
    run("--time 20s --pack 4 --corpus kept");
    let second = behaviours(&sandbox, "kept");
    assert!(second.is_superset(&first) && second.len() > first.len());
    assert_eq!(run("--cases 4 --corpus kept"), digest);
}

#[test]
fn a_damaged_entry_is_skipped_and_a_newer_corpus_is_left_alone() {
    let sandbox = Sandbox::new();
    let run = |seed: u8| {
        sandbox.run(&format!("run --engine builtin --cases 5 --seed {seed} --corpus kept"))
    };
    run(1).exits(0);
    let (sound, first) = (sandbox.read("kept/corpus.jsonl"), behaviours(&sandbox, "kept"));
    sandbox.write("kept/corpus.jsonl", format!("{}\n{sound}", &sound[..40]));
    run(2).exits(0).says("kept/corpus.jsonl:1: this entry is damaged");
    assert!(behaviours(&sandbox, "kept").is_superset(&first));
    sandbox.write("kept/corpus.jsonl", r#"{"format": 2}"#);
    run(2).exits(2).says("kept/corpus.jsonl:1: format 2 is newer");
    assert_eq!(sandbox.read("kept/corpus.jsonl"), r#"{"format": 2}"#);
}
