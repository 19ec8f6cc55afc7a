//! Every figure of speed: `cargo bench`, or `cargo bench -- PART...` for some of them. It needs Go.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use samestate::{Scenario, Subject, check_all, oracle};
use serde_json::{Value as Json, json};

const SAMESTATE: &str = env!("CARGO_BIN_EXE_samestate");
const ENGINES: [&str; 2] = ["terraform@1.15.5", "tofu@1.11.5"];
/// A create, an update and a replacement. The check of convergence after each does not count.
const STEPS: usize = 3;

/// Ours, and that of every child that has ended.
fn cpu_seconds() -> f64 {
    let seconds = |who| {
        let usage = getrusage(who).unwrap();
        (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6
    };
    seconds(UsageWho::RUSAGE_SELF) + seconds(UsageWho::RUSAGE_CHILDREN)
}

fn steps_per_cpu_second(histories: usize, work: impl FnOnce()) -> f64 {
    let before = cpu_seconds();
    work();
    (histories * STEPS) as f64 / (cpu_seconds() - before)
}

fn succeed(command: &mut Command) -> String {
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    assert!(output.status.success(), "{command:?}: {printed}");
    printed
}

/// The history of `plugin-testing/history_test.go`. No two are alike, so none can stand for another.
fn history(number: usize) -> Scenario {
    let steps = [("x", "x"), ("y", "x"), ("y", "y")].into_iter().flat_map(|(note, zone)| {
        let values = json!({"note": format!("{note}{number}"), "zone": zone});
        let resources =
            ["a", "b", "c"].map(|name| json!({"name": name, "type": "thing", "values": values}));
        ["apply", "plan"].map(|command| json!({"command": command, "resources": resources}))
    });
    let attributes =
        json!({"note": {"type": "string"}, "zone": {"type": "string", "force_new": true}});
    let file = json!({"format": 1, "schemas": {"thing": {"attributes": attributes}}, "steps": steps.collect::<Json>()});
    Scenario::parse("history", &file.to_string()).unwrap()
}

fn side_by_side(scratch: &Path) {
    let (harness, source) =
        (scratch.join("harness"), concat!(env!("CARGO_MANIFEST_DIR"), "/benches/plugin-testing"));
    succeed(Command::new("go").args(["-C", source, "test", "-c", "-o"]).arg(&harness));
    println!(
        "| engine | terraform-plugin-testing | samestate, one a call | samestate, packed | ratio |\n|---|---|---|---|---|"
    );
    for engine in ENGINES {
        let binary = succeed(Command::new(SAMESTATE).args(["engines", engine]));
        let registry = if engine.starts_with("tofu") {
            "registry.opentofu.org"
        } else {
            "registry.terraform.io"
        };
        let mut test = Command::new(&harness);
        test.arg("-test.count=4").current_dir(scratch).env("TF_ACC_TERRAFORM_PATH", binary);
        test.envs([
            ("TF_ACC_PROVIDER_HOST", registry),
            ("TF_ACC_PROVIDER_NAMESPACE", "hashicorp"),
            ("CHECKPOINT_DISABLE", "1"),
        ]);
        let theirs = steps_per_cpu_second(4, || drop(succeed(&mut test)));

        let (subject, oracles) =
            (Subject::new(engine).unwrap(), [oracle::named("convergence").unwrap()]);
        let ours = |count: usize, pack: usize| {
            let histories: Vec<Scenario> = (0..count).map(history).collect();
            let check =
                |pack| assert_eq!(check_all(&subject, pack, &oracles).unwrap().concat(), []);
            steps_per_cpu_second(count, || histories.chunks(pack).for_each(check))
        };
        let (alone, packed) = (ours(8, 1), ours(400, 400));
        println!("| {engine} | {theirs:.2} | {alone:.1} | {packed:.1} | {:.1} |", packed / theirs);
    }
}

/// Runs the command, whatever it finds, and returns its report.
fn report(scratch: &Path, line: &str) -> Json {
    let _ = std::fs::remove_dir_all(scratch.join("regressions"));
    let output =
        Command::new(SAMESTATE).args(line.split(' ')).current_dir(scratch).output().unwrap();
    assert!(
        matches!(output.status.code(), Some(0 | 1)),
        "{line}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&std::fs::read(scratch.join("samestate-out/report.json")).unwrap())
        .unwrap()
}

fn number(report: &Json, pointer: &str) -> f64 {
    report.pointer(pointer).and_then(Json::as_f64).unwrap()
}

fn generators(scratch: &Path) {
    println!(
        "| subject | scenarios/s | steps/s | samestate's share of the CPU | its memory |\n|---|---|---|---|---|"
    );
    for subject in [ENGINES[0], ENGINES[1], "pulumi@3.246.0 --layer sdkv2"] {
        let report = report(scratch, &format!("run --engine {subject} --seed 1 --time 1m"));
        let [scenarios, steps, seconds, own, theirs, memory] = [
            "/scenarios",
            "/steps",
            "/seconds",
            "/usage/own_cpu_s",
            "/usage/subjects_cpu_s",
            "/usage/own_peak_mib",
        ]
        .map(|at| number(&report, at));
        println!(
            "| {subject} | {:.1} | {:.0} | {:.1}% | {memory} MiB |",
            scenarios / seconds,
            steps / seconds,
            100.0 * own / (own + theirs)
        );
    }
}

/// One oracle that seldom fires, so that shrinking does not blur the comparison.
fn jobs(scratch: &Path) {
    let run = |jobs| {
        let flags = format!("--seed 1 --cases 1500 --oracle state-integrity --jobs {jobs}");
        let report = report(scratch, &format!("run --engine {} {flags}", ENGINES[1]));
        let [seconds, own, theirs] =
            ["/seconds", "/usage/own_cpu_s", "/usage/subjects_cpu_s"].map(|at| number(&report, at));
        println!("{jobs} at a time: {seconds} s, with {:.2} cores busy", (own + theirs) / seconds);
        seconds
    };
    println!("Two jobs are {:.2} times as fast as one", run(1) / run(2));
}

fn finding(scratch: &Path) {
    let report = report(scratch, "run --engine terraform@1.8.5 --fresh --seed 1 --cases 600");
    let found = report["findings"].as_array().unwrap();
    let first =
        found.iter().filter_map(|one| one["found_after_s"].as_f64()).fold(f64::INFINITY, f64::min);
    let each = number(&report, "/job_seconds/investigating") / found.len() as f64;
    println!(
        "The first of {} findings is shrunk after {first} s; each takes a job {each:.1} s",
        found.len()
    );
}

fn replay(scratch: &Path) {
    for engine in ENGINES {
        let started = Instant::now();
        let count = number(&report(scratch, &format!("replay --engine {engine}")), "/scenarios");
        println!(
            "{count} regressions replay on {engine} in {:.1} s",
            started.elapsed().as_secs_f64()
        );
    }
}

/// The least CPU time of five runs of a command that must pass.
fn least_cpu_seconds(scratch: &Path, line: &str) -> f64 {
    let once = |_| {
        let before = cpu_seconds();
        succeed(Command::new(SAMESTATE).args(line.split(' ')).current_dir(scratch));
        cpu_seconds() - before
    };
    (0..5).map(once).fold(f64::INFINITY, f64::min)
}

/// Unconnected resources that are created, then replaced.
fn wide_scenario(scratch: &Path, instances: usize) -> String {
    let step = |zone| {
        let thing =
            |at| json!({"name": format!("r{at}"), "type": "thing", "values": {"zone": zone}});
        json!({"resources": (0..instances).map(thing).collect::<Json>()})
    };
    let schemas = json!({"thing": {"attributes": {"zone": {"type": "string", "force_new": true}}}});
    let scenario = json!({"format": 1, "schemas": schemas, "steps": [step("x"), step("y")]});
    std::fs::write(scratch.join("wide.json"), scenario.to_string()).unwrap();
    "replay wide.json --engine builtin --fresh".to_owned()
}

/// Copies of one known regression, each of which a run replays.
fn large_store(scratch: &Path, regressions: usize) -> String {
    let run = "run --engine builtin --env SAMESTATE_FAULTS=no-leak --seed 1 --jobs 1";
    let found = report(scratch, &format!("{run} --cases 200"));
    let id = found["findings"][0]["id"].as_str().unwrap();
    succeed(
        Command::new(SAMESTATE).args(["triage", id, "known", "--note", "-"]).current_dir(scratch),
    );
    for number in 0..regressions {
        let name = if number == 0 { id.to_owned() } else { format!("no-leak-{number:08x}") };
        let copy = scratch.join(format!("store-{regressions}/{name}"));
        std::fs::create_dir_all(&copy).unwrap();
        for file in scratch.join("regressions").join(id).read_dir().unwrap().flatten() {
            let text = std::fs::read_to_string(file.path()).unwrap().replace(id, &name);
            std::fs::write(copy.join(file.file_name()), text).unwrap();
        }
    }
    format!("{run} --cases 20 --regressions store-{regressions}")
}

fn sizes(scratch: &Path) {
    println!(
        "| what grows | size | CPU-seconds | at ten times the size | ratio |\n|---|---|---|---|---|"
    );
    let cases = [
        ("instances", 100, wide_scenario as fn(&Path, usize) -> String),
        ("regressions", 150, large_store),
    ];
    for (name, size, prepare) in cases {
        let [small, large] =
            [size, 10 * size].map(|size| least_cpu_seconds(scratch, &prepare(scratch, size)));
        println!("| {name} | {size} | {small:.3} | {large:.3} | {:.1} |", large / small);
    }
}

fn main() {
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let scratch = tempfile::tempdir().unwrap();
    let parts = [
        ("side-by-side", side_by_side as fn(&Path)),
        ("generators", generators),
        ("jobs", jobs),
        ("finding", finding),
        ("replay", replay),
        ("sizes", sizes),
    ];
    for (name, part) in parts
        .into_iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|one| one == name))
    {
        println!("\n## {name}\n");
        part(scratch.path());
    }
}
