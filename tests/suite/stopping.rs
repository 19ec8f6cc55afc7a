//! Signals, and runs that have nothing to do or nowhere to print.

use std::fs::File;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::hostile::troubled;
use crate::support::{Ran, Sandbox, samestate, signal, wait_for};

fn interrupt(child: Child) -> Ran {
    signal(&child, Signal::SIGINT);
    child.wait_with_output().unwrap().into()
}

#[test]
fn ctrl_c_leaves_no_process_and_no_folder() {
    let sandbox =
        troubled("echo $$ >\"$here/pid.new\"; mv \"$here/pid.new\" \"$here/pid\"; exec sleep 600");
    let mut child = sandbox.start("run --fresh --engine ./engine --jobs 1 --time 1h");
    wait_for(&mut child, || sandbox.path("pid").exists());
    interrupt(child).exits(3).says("interrupted");
    let engine = std::fs::read_to_string(sandbox.path("pid")).unwrap().trim().parse().unwrap();
    assert!(kill(Pid::from_raw(engine), None).is_err());
    sandbox.assert_tidy();
}

#[test]
fn ctrl_c_keeps_what_was_found() {
    let sandbox = Sandbox::new();
    let mut child =
        sandbox.start("run --fresh --engine builtin --env SAMESTATE_FAULTS=no-leak --time 1h");
    wait_for(&mut child, || {
        sandbox.path("samestate-out/report.json").exists() && !sandbox.findings().is_empty()
    });
    interrupt(child).exits(1).says("Cut short");
    assert_eq!(sandbox.report()["complete"], false);
    assert!(sandbox.only_finding("no-leak").join("repro.sh").exists());
}

#[test]
fn a_hung_engine_does_not_outlive_a_kill() {
    // The pipe has a writer for as long as the engine lives.
    let sandbox = troubled("sleep 1; exec sleep 600 >\"$here/pipe\"");
    sandbox.shell("mkfifo pipe").exits(0);
    let mut child = sandbox.start("replay small.json --fresh --engine ./engine");
    let pipe = File::open(sandbox.path("pipe")).unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    let (sender, closed) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(std::io::read_to_string(pipe)));
    closed.recv_timeout(Duration::from_secs(300)).expect("the engine lives on").unwrap();
}

#[test]
fn a_hangup_ends_a_run_unless_it_is_under_nohup() {
    // A child inherits an ignored signal, as these tests may have, but not a handler.
    signal_hook::flag::register(signal_hook::consts::SIGHUP, Arc::new(AtomicBool::new(false)))
        .unwrap();
    for (launcher, code) in [("env", 3), ("nohup", 0)] {
        let sandbox =
            troubled("touch \"$here/busy\"; until [ -e \"$here/go\" ]; do sleep 0.1; done");
        let mut command = Command::new(launcher);
        command.arg(samestate()).args("replay small.json --fresh --engine ./engine".split(' '));
        command.current_dir(sandbox.path("")).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        wait_for(&mut child, || sandbox.path("busy").exists());
        signal(&child, Signal::SIGHUP);
        if launcher == "nohup" {
            sandbox.write("go", "");
        }
        Ran::from(child.wait_with_output().unwrap()).exits(code);
    }
}

#[test]
fn a_command_that_is_blocked_heeds_sigterm() {
    let sandbox = Sandbox::new();
    sandbox.shell("mkfifo never-written.json").exits(0);
    for (flag, code) in [("--fresh", 3), ("--bisect", 125)] {
        let child = sandbox.start(&format!("replay never-written.json --engine builtin {flag}"));
        let _writer = File::create(sandbox.path("never-written.json")).unwrap();
        signal(&child, Signal::SIGTERM);
        Ran::from(child.wait_with_output().unwrap()).exits(code).says("interrupted");
    }
}

#[test]
fn a_shard_with_no_work_passes_and_merges() {
    let sandbox = Sandbox::new();
    let shard = |index| {
        sandbox.run(&format!(
            "run --engine builtin --seed 1 --cases 5 --shard {index}/2 --out {index}"
        ))
    };
    shard(1).exits(0);
    shard(2).exits(0).says("no work");
    sandbox.run("merge 1 2 --out merged").exits(0).says("Checked 5 scenarios");
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_cannot_be_written_is_no_success() {
    let sandbox = Sandbox::new();
    for line in ["run --engine builtin --cases 5", "completions bash", "--help"] {
        sandbox.shell(&format!("samestate {line} >/dev/full")).exits(3).says("standard output");
    }
    sandbox.shell("{ samestate triage --shipped; echo $? >code; } | true").exits(0);
    assert_eq!(sandbox.read("code"), "0\n");
}
