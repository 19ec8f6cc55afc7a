//! Shards, merges, baselines, bisection and filing.

use std::process::Command;

use crate::support::{Ran, Sandbox, project, samestate};

const FAULTY: &str = "--engine builtin --env SAMESTATE_FAULTS=no-leak --seed 3 --cases 1200";
const LEAK: &str = "create-before-destroy-e705b030";

fn four_shards() -> Sandbox {
    let sandbox = Sandbox::new();
    for shard in 1..=4 {
        sandbox.run(&format!("run {FAULTY} --fresh --shard {shard}/4 --out {shard}"));
    }
    sandbox
}

#[test]
fn four_shards_merged_are_one_run() {
    let sandbox = four_shards();
    sandbox.run(&format!("run {FAULTY} --fresh --out whole")).exits(1);
    sandbox.run("merge 1 2 3 4 --out merged --regressions filed").exits(1);
    let [whole, merged] = ["whole", "merged"].map(|out| sandbox.json(format!("{out}/report.json")));
    for key in ["digest", "scenarios", "steps", "oracles", "features", "transitions", "complete"] {
        assert_eq!(whole[key], merged[key], "{key}");
    }
    assert_ne!(whole["digest"], sandbox.json("1/report.json")["digest"]);
    let id = merged["findings"][0]["id"].as_str().unwrap();
    assert_eq!(
        (merged["findings"].as_array().unwrap().len(), id),
        (1, whole["findings"][0]["id"].as_str().unwrap())
    );
    assert!(
        sandbox.path(format!("merged/findings/{id}/repro.sh")).exists()
            && sandbox.path(format!("filed/{id}/issue.md")).exists()
    );
}

#[test]
fn a_merge_says_what_it_lacks() {
    let sandbox = Sandbox::new();
    let run =
        |flags: &str| sandbox.run(&format!("run --engine builtin --cases 100 {flags}")).exits(0);
    run("--seed 1 --shard 1/2 --out one");
    run("--seed 1 --shard 2/2 --out two");
    run("--seed 9 --shard 2/2 --out stray");
    let merge = |shards: &str| sandbox.run(&format!("merge {shards} --out merged"));
    merge("one two").exits(0);
    merge("one").exits(3).says("shard 2/2 is missing");
    merge("one stray").exits(3).says("stray has seed 9, and not 1");
    merge("one two two").exits(3).says("two repeats another").says("Checked 100 scenarios");
    run("--seed 1 --out whole");
    merge("one whole two").exits(3).says("one repeats another").says("Checked 100 scenarios");
    merge("one two lost").exits(3).says("lost has no report");
    merge("lost").exits(2).says("name the --out folders");
    let mut report = sandbox.json("two/report.json");
    report["complete"] = false.into();
    sandbox.write("two/report.json", report.to_string());
    merge("one two").exits(3).says("two was cut short");
}

#[test]
fn a_merge_follows_no_path_out_of_a_report() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("run {FAULTY} --fresh --out shard")).exits(1);
    let mut report = sandbox.json("shard/report.json");
    report["findings"][0]["dir"] = "../elsewhere".into();
    sandbox.write("shard/report.json", report.to_string());
    sandbox.run("merge shard --out merged").exits(2).says("that no run gives");
}

#[test]
fn bisect_finds_where_the_leak_ends() {
    let sandbox = Sandbox::new();
    sandbox
        .run(&format!("bisect {LEAK} --versions 1.5.7,1.8.5,1.9.1,1.9.8,1.15.5"))
        .exits(0)
        .says("It is in terraform 1.5.7 to 1.8.5, and gone in 1.9.1.");
    sandbox.run(&format!("triage {LEAK}")).exits(0).says("known     terraform@1.5.7");
    sandbox.run(&format!("bisect {LEAK} --engine terraform@1.9.8")).exits(3).says("does not show");
}

#[test]
fn replay_works_under_git_bisect() {
    let sandbox = Sandbox::new();
    let [good, bad] = ["terraform@1.9.8", "terraform@1.8.5"].map(|engine| sandbox.binary(engine));
    let script = format!(
        "git init -q . && commit() {{ ln -sf \"$1\" engine; git add engine; git -c user.name=t -c user.email=t@localhost commit -q --allow-empty -m \"$2\"; }}
         commit '{good}' start; commit /nonexistent unbuildable; commit '{good}' sound; commit '{bad}' culprit; commit '{bad}' end
         git bisect start HEAD HEAD~4 && git bisect run '{}' replay {LEAK} --bisect --engine ./engine", samestate()
    );
    let ran: Ran = Command::new("sh")
        .args(["-c", &script])
        .current_dir(sandbox.path(""))
        .output()
        .unwrap()
        .into();
    ran.exits(0).says("is the first bad commit").says("    culprit");
}

#[test]
fn against_a_baseline_only_the_candidates_own_bugs_count() {
    let sandbox = Sandbox::new();
    for id in [LEAK, "no-crash-d12b5bcc"] {
        sandbox.copy_regression(id);
    }
    let run = |engines: &str| sandbox.run(&format!("run --seed 1 --cases 1 {engines}"));
    run("--engine terraform@1.8.5").exits(0);
    assert_eq!(sandbox.findings().len(), 2);
    run("--engine terraform@1.8.5 --baseline terraform@1.9.8")
        .exits(1)
        .says("1 no worse than on the baseline")
        .says("1 known that the baseline does not have");
    assert!(sandbox.read("samestate-out/summary.md").contains("`terraform@1.9.8` does too"));
    assert_eq!(sandbox.findings().iter().map(|found| &found["id"]).collect::<Vec<_>>(), [LEAK]);
    run("--engine terraform@1.9.8 --baseline terraform@1.8.5").exits(0);
    run("--engine terraform@1.8.5 --baseline terraform@1.8.5").exits(2).says("another build");
}

#[test]
#[ignore = "takes minutes"]
fn three_nights() {
    let ran: Ran = Command::new(project("tests/nights.sh"))
        .env("SAMESTATE", samestate())
        .output()
        .unwrap()
        .into();
    ran.exits(0);
}

#[test]
fn init_writes_settings_that_work_and_keeps_what_is_there() {
    let sandbox = Sandbox::new();
    sandbox.run("init --action some/where@v1").exits(0).says("Wrote samestate.toml");
    assert!(sandbox.read(".github/workflows/samestate.yml").contains("uses: some/where@v1"));
    sandbox.run("doctor").exits(0).says("tofu@1.11.5");
    let is_setting = |line: &&str| line.starts_with("# [") || line.split(' ').nth(2) == Some("=");
    let uncommented = |line: &str| {
        Some(line)
            .filter(is_setting)
            .filter(|line| !line.contains("cases"))
            .map_or(line, |line| &line[2..])
            .to_owned()
            + "\n"
    };
    sandbox.write(
        "samestate.toml",
        sandbox.read("samestate.toml").lines().map(uncommented).collect::<String>(),
    );
    assert_eq!(sandbox.run("matrix --list").exits(0).stdout.lines().count(), 4);
    sandbox.write("samestate.toml", "engines = [\"./no-such-engine\"]");
    sandbox.run("init").exits(0).says("Kept samestate.toml");
    sandbox.run("doctor").exits(3).says("missing ./no-such-engine");
}
