//! What is stored stays whole: after `kill -9`, on a full disk, and with two runs at once.

use std::process::{Command, Stdio};
use std::time::Duration;

use crate::support::{Ran, Sandbox, samestate, small_scenario};

const RUN: &str =
    "run --engine builtin --env SAMESTATE_FAULTS=no-leak,dependency-order,no-crash --cases 600";

/// Every regression has all its files, and they and the report can be read. Returns how many there are.
#[track_caller]
fn assert_whole(sandbox: &Sandbox) -> usize {
    let listing = std::fs::read_dir(sandbox.path("regressions")).into_iter().flatten().flatten();
    let folders: Vec<_> = listing
        .filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
        .map(|entry| entry.path())
        .collect();
    for folder in &folders {
        samestate::Scenario::load(folder.join("scenario.json")).unwrap();
        assert!(sandbox.json(folder.join("regression.json"))["id"].is_string());
        assert!(
            sandbox.read(folder.join("issue.md")).ends_with("Found by samestate.\n")
                && sandbox.read(folder.join("repro.sh")).ends_with("esac\n")
        );
    }
    assert!(!sandbox.path("samestate-out/report.json").exists() || sandbox.report()["format"] == 1);
    folders.len()
}

#[test]
fn a_kill_at_any_moment_leaves_all_whole() {
    for run in 0..12 {
        let sandbox = Sandbox::new();
        let mut child = sandbox
            .command(&format!("{RUN} --seed 1"))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        // Half are killed on the clock, and half as the first regression is being filed.
        std::thread::sleep(Duration::from_millis(run * run * 5));
        while run % 2 == 1
            && !sandbox.path("regressions").exists()
            && child.try_wait().unwrap().is_none()
        {
            std::hint::spin_loop();
        }
        child.kill().and_then(|()| child.wait()).unwrap();
        assert_whole(&sandbox);
        sandbox.run(&format!("{RUN} --seed 1")).exits(1);
        assert!(assert_whole(&sandbox) > 0);
    }
}

/// A limit on the size of files makes writes fail part of the way through, as a full disk does.
#[test]
fn a_write_that_fails_leaves_all_whole() {
    let sandbox = Sandbox::new();
    sandbox
        .run("run --engine builtin --env SAMESTATE_FAULTS=no-leak --cases 600 --seed 1")
        .exits(1);
    for blocks in [0, 2, 24] {
        let script =
            format!("trap '' XFSZ; ulimit -f {blocks}; exec '{}' {RUN} --seed 1", samestate());
        let ran: Ran = Command::new("sh")
            .args(["-c", &script])
            .current_dir(sandbox.path(""))
            .output()
            .unwrap()
            .into();
        assert!([1, 3].contains(&ran.code), "{}", ran.stderr);
        assert!(assert_whole(&sandbox) > 0 && (blocks > 0 || ran.stderr.contains("too large")));
    }
    sandbox.run(&format!("{RUN} --seed 1")).exits(1);
    assert!(assert_whole(&sandbox) > 1);
}

#[test]
fn an_engine_that_meets_a_full_disk_is_no_finding() {
    let sandbox = Sandbox::new();
    sandbox.script("engine", "[ \"$1\" != version ] || exec echo 'OpenTofu v1.11.5'\necho 'write state: no space left on device' >&2; exit 1");
    sandbox.write("small.json", small_scenario().to_string());
    sandbox.run("shrink small.json --engine ./engine").exits(3).says("the disk is full");
    assert_eq!(assert_whole(&sandbox), 0);
}

#[test]
fn runs_at_once_lose_nothing_of_each_other() {
    let sandbox = Sandbox::new();
    std::thread::scope(|scope| {
        for name in ["A", "B", "C", "D"] {
            let sandbox = &sandbox;
            scope.spawn(move || {
                sandbox.run(&format!("{RUN} --seed 1 --jobs 1 --env {name}=1")).exits(1)
            });
        }
    });
    assert!(assert_whole(&sandbox) > 0);
    for folder in std::fs::read_dir(sandbox.path("regressions")).unwrap().flatten() {
        assert_eq!(
            sandbox.json(folder.path().join("regression.json"))["sightings"]
                .as_array()
                .unwrap()
                .len(),
            4
        );
    }
}
