//! A fault in the set-up is never filed as an engine's bug, and never passes for a green run.

use std::os::unix::fs::symlink;

use crate::support::{Sandbox, leaking_scenario, shipped, small_scenario};

const TOFU: &str = "tofu@1.11.5";

fn sandbox() -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    sandbox.write("small.json", small_scenario().to_string());
    let tofu = sandbox.binary(TOFU);
    (sandbox, tofu)
}

#[test]
fn a_flag_that_breaks_every_command_is_bad_input() {
    let (sandbox, _) = sandbox();
    let run = |flags: &str| sandbox.run(&format!("run --engine {TOFU} --cases 4 {flags}")).exits(2);
    run("--arg=-paralelism=1").says("-paralelism").says("Check its --arg");
    run("--env TF_WORKSPACE=dev").says("workspace");
    run("--arg=-paralelism=1 --baseline terraform@1.9.8").says("terraform@1.9.8");
    sandbox
        .run(&format!("replay small.json --bisect --engine {TOFU} --arg=-paralelism=1"))
        .exits(125);
    assert_eq!(sandbox.list(""), ["small.json", "tmp"]);
}

#[test]
fn a_wrapper_that_changes_what_the_engine_says_is_inconclusive() {
    let (sandbox, tofu) = sandbox();
    for (wrapper, reason) in [
        (
            format!("'{tofu}' \"$@\"; code=$?; [ $code = 2 ] || exit $code"),
            "exits as if it had none",
        ),
        (format!("echo '[command] tofu'; exec '{tofu}' \"$@\""), "unreadable plan"),
        (
            format!("[ \"$1\" != version ] || exec '{tofu}' version; printf 'a\\000b'; exit 1"),
            "a b",
        ),
    ] {
        sandbox.script("engine", &wrapper);
        sandbox.run("run --engine ./engine --cases 4").exits(3).says(reason).says("wrapper");
    }
    assert!(!sandbox.path("regressions").exists());
}

#[test]
fn a_build_that_fails_where_its_baseline_works_has_a_finding() {
    let (sandbox, tofu) = sandbox();
    sandbox.script("engine", &format!("[ \"$1\" != apply ] || exit 1; exec '{tofu}' \"$@\""));
    sandbox.run(&format!("run --engine ./engine --baseline {TOFU} --seed 1 --cases 1")).exits(1);
}

#[test]
fn a_wrapper_gets_the_variables_that_are_passed_on() {
    let (sandbox, tofu) = sandbox();
    sandbox.script("engine", "exec \"${REAL_ENGINE:?}\" \"$@\"");
    let replay = |flags: &str| {
        sandbox.run_with(
            &format!("replay small.json --engine ./engine {flags}"),
            [("REAL_ENGINE", &tofu)],
        )
    };
    replay("").exits(3).says("--env NAME");
    replay("--env REAL_ENGINE").exits(0);
    replay(&format!("--env 'REAL_ENGINE={tofu}'")).exits(0);
    replay("--env REAL_ENGNIE").exits(2).says("REAL_ENGNIE is to be passed on, and is not set");
}

/// Each stands in for its tool's layout, and fails in a cleared environment as that does.
#[test]
fn the_engine_behind_a_setup_action_or_a_version_manager_is_run() {
    let (sandbox, tofu) = sandbox();
    let place = |name: &str| sandbox.path(name).display().to_string();
    sandbox
        .script("action/tofu", "echo '[command]'; \"${TOFU_CLI_PATH:?}/tofu-bin\" \"$@\"; exit 0");
    symlink(&tofu, place("action/tofu-bin")).unwrap();
    sandbox.script("shims/tofu", "exec asdf exec tofu \"$@\"");
    sandbox.script(
        "shims/asdf",
        &format!("[ -e small.json ] && [ \"$*\" = 'which tofu' ] && echo '{tofu}'"),
    );
    sandbox.script("proxies/tenv", "");
    sandbox.script("proxies/tofu", "exec \"${TENV_ROOT:?}/OpenTofu/1.11.5/tofu\" \"$@\"");
    std::fs::create_dir_all(place("tenv/OpenTofu/1.11.5")).unwrap();
    symlink(&tofu, place("tenv/OpenTofu/1.11.5/tofu")).unwrap();
    for folder in ["action", "shims", "proxies"] {
        let path = format!("{}:{}", place(folder), std::env::var("PATH").unwrap());
        let env =
            [("PATH", path), ("TOFU_CLI_PATH", place("action")), ("TENV_ROOT", place("tenv"))];
        sandbox.run_with("replay small.json --engine tofu", env).exits(0).says("passes");
    }
}

#[test]
fn no_script_takes_a_broken_engine_for_a_fixed_one() {
    let (sandbox, tofu) = sandbox();
    sandbox.script("broken", &format!("[ \"$1\" != version ] || exec '{tofu}' version; exit 1"));
    let scripts = shipped().map(|folder| folder.join("repro.sh"));
    let standalone: Vec<_> =
        scripts.filter(|script| sandbox.read(script).contains("Needs only the engine")).collect();
    assert!(standalone.len() > 10);
    for (script, engine) in itertools::iproduct!(&standalone, ["false", "true", "./broken"]) {
        sandbox.shell(&format!("sh '{}' {engine}", script.display())).exits(125);
    }
}

#[test]
fn a_new_script_heeds_neither_a_broken_engine_nor_the_users_arguments() {
    let sandbox = Sandbox::new();
    sandbox.write("leak.json", leaking_scenario("y"));
    sandbox.run("replay leak.json --fresh --engine terraform@1.8.5").exits(1);
    let script = sandbox.only_finding("create-before-destroy").join("repro.sh");
    let run = |engine: &str| {
        let env = "TF_CLI_ARGS_apply=-refresh-only TF_WORKSPACE=dev SAMESTATE=/nonexistent";
        sandbox.shell(&format!("{env} sh '{}' '{engine}'", script.display()))
    };
    run(&sandbox.binary("terraform@1.8.5")).exits(1);
    run(&sandbox.binary("terraform@1.9.8")).exits(0);
    run("true").exits(125).says("trivial config");
}

#[test]
fn text_is_compared_as_the_engine_normalises_it() {
    let sandbox = Sandbox::new();
    sandbox.write("s.json", leaking_scenario("Jose\u{301}"));
    sandbox.run(&format!("replay s.json --fresh --engine {TOFU}")).exits(0);
}
