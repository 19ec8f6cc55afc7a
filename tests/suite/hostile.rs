//! Engines that hang, crash or print rubbish.

use crate::support::{Ran, Sandbox, small_scenario};

/// Real OpenTofu, but for what `trouble` does first. It runs the trivial history of the preflight check.
pub fn troubled(trouble: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let (tofu, here) = (sandbox.binary("tofu@1.11.5"), sandbox.path("").display().to_string());
    sandbox.script(
        "engine",
        &format!(
            "here='{here}'\nif [ -e \"$here/is-checked\" ] && [ \"$1\" != version ] && [ \"$1\" != metadata ]; then\n{trouble}\nfi\n\
             [ \"$1 $2\" != 'show -no-color' ] || touch \"$here/is-checked\"\nexec '{tofu}' \"$@\""
        ),
    );
    sandbox.write("small.json", small_scenario().to_string());
    sandbox
}

#[test]
fn a_hang_is_a_finding() {
    let sandbox = troubled("exec sleep 600");
    sandbox
        .run("replay small.json --fresh --engine ./engine --call-timeout 2s")
        .exits(1)
        .says("never ends");
}

#[test]
fn rubbish_is_a_finding() {
    let sandbox = troubled("printf '\\377{\"type\":7}\\n\\033[2J'; exit 0");
    let ran = sandbox
        .run("replay small.json --fresh --engine ./engine")
        .exits(1)
        .says("output cannot be used");
    assert!(!ran.stdout.contains('\u{1b}'));
}

#[test]
fn a_nul_byte_is_a_finding_that_can_be_filed_and_read_again() {
    let sandbox = troubled("printf 'a\\000b\\n'; exit 1");
    sandbox.run("run --engine ./engine --seed 1 --cases 1").exits(1);
    sandbox.run("merge samestate-out --out merged --regressions filed").exits(1);
    assert_eq!(sandbox.list("filed"), sandbox.list("regressions"));
    assert!(!sandbox.read(sandbox.only_finding("no-crash").join("issue.md")).contains('\0'));
}

#[test]
fn one_call_that_floods_or_is_killed_costs_no_other_pack() {
    for trouble in ["exec yes", "kill -9 $$"] {
        let sandbox = troubled(&format!("if mkdir \"$here/once\" 2>/dev/null; then {trouble}; fi"));
        sandbox
            .run("run --engine ./engine --seed 1 --cases 8 --pack 4 --jobs 1 --oracle no-crash")
            .exits(0);
        assert_eq!(
            [&sandbox.report()["scenarios"], &sandbox.report()["unconfirmed"]],
            [8, 1],
            "{trouble}"
        );
        assert!(sandbox.read("samestate-out/summary.md").contains("unconfirmed, on tofu"));
    }
}

#[test]
fn a_long_tmpdir_works() {
    let sandbox = Sandbox::new();
    let long = sandbox.path(format!("{0}/{0}", "long ".repeat(40)));
    std::fs::create_dir_all(&long).unwrap();
    for line in ["run", "provider hashicorp/null@3.3.0"] {
        let mut command =
            sandbox.command(&format!("{line} --engine terraform@1.15.5 --seed 1 --cases 2"));
        Ran::from(command.env("TMPDIR", &long).output().unwrap()).exits(0);
    }
    assert_eq!(long.read_dir().unwrap().count(), 0);
}

#[test]
fn a_crash_that_names_nobody_is_bisected_and_costs_the_others_nothing() {
    let crash =
        "printf 'panic: boom\\n\\ngoroutine 1 [running]:\\nengine.plan(0x1)\\n' >&2; exit 11";
    let sandbox = troubled(&format!("if grep -qs depends_on ./*.tf; then {crash}; fi"));
    sandbox
        .run("run --fresh --engine ./engine --seed 1 --cases 48 --pack 8 --oracle no-crash")
        .exits(1);
    let report = sandbox.report();
    assert_eq!(report["scenarios"], 48);
    assert!(report["oracles"]["no-crash"]["violated"].as_u64().unwrap() < 24);
    // The engine behind the wrapper has errors of its own.
    let mut panics = sandbox.findings();
    panics.retain(|finding| finding["summary"].as_str().unwrap().starts_with("Panic"));
    assert_eq!(panics.len(), 1, "{panics:#?}");
    let issue = sandbox.read(sandbox.folder_of(&panics[0]).join("issue.md"));
    assert!(
        issue.starts_with("# Panic in engine.plan\n")
            && issue.contains("depends_on")
            && issue.contains("goroutine 1"),
        "{issue}"
    );
}

#[test]
fn a_crash_that_is_worded_otherwise_the_first_time_is_not_lost() {
    let place = "at=plan; if mkdir \"$here/once\" 2>/dev/null; then at=save; fi";
    let crash = "printf 'panic: boom\\n\\ngoroutine 1 [running]:\\nengine.%s(0x1)\\n' $at >&2";
    let sandbox = troubled(&format!("{place}\n{crash}; exit 11"));
    let ran = sandbox.run("run --fresh --engine ./engine --seed 1 --cases 1 --oracle no-crash");
    ran.exits(1).says("Panic in engine.plan");
    assert_eq!(sandbox.report()["unconfirmed"], 0);
}

#[test]
fn a_failure_that_needs_a_crowd_keeps_its_company() {
    let sandbox =
        troubled("if [ \"$(cat ./*.tf | grep -c '^resource')\" -ge 7 ]; then kill -9 $$; fi");
    sandbox.run(
        "run --fresh --engine ./engine --seed 1 --cases 6 --pack 6 --jobs 1 --oracle no-crash",
    );
    // Bisecting the pack parts the crowd, and that must not pass for success.
    let scenario =
        samestate::Scenario::load(sandbox.only_finding("no-crash").join("scenario.json")).unwrap();
    assert_eq!(scenario.steps.iter().map(|step| step.resources.len()).collect::<Vec<_>>(), [7]);
}
