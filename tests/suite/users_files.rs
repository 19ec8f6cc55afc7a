//! Only what we wrote is replaced or deleted.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Sandbox, shipped};

const FAULTY: &str = "run --engine builtin --env SAMESTATE_FAULTS=no-leak --seed 1 --cases 200";
const CLEAN: &str = "run --engine builtin --seed 1 --cases 5";

fn with_a_finding() -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    sandbox.run(FAULTY).exits(1);
    let id = sandbox.list("regressions").remove(0);
    (sandbox, id)
}

#[test]
fn a_replay_leaves_the_runs_reports_and_findings() {
    let (sandbox, id) = with_a_finding();
    let (report, folder) = (sandbox.report(), format!("samestate-out/findings/{id}"));
    let in_full = format!("'{}'", sandbox.path(&folder).display());
    let own = format!("samestate-out/replay/findings/{id}");
    for name in
        [&id, &format!("./{folder}"), &in_full, &format!("{folder} --out ./samestate-out"), &own]
    {
        sandbox.run(&format!("replay {name} --jobs 1")).exits(1);
        assert_eq!(sandbox.report(), report, "{name}");
        assert!(sandbox.path(&folder).exists() && sandbox.path(&own).exists(), "{name}");
    }
}

#[test]
fn a_file_of_the_users_is_not_replaced_by_a_report() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("{CLEAN} --out shard")).exits(0);
    for name in ["summary.md", "report.json", "junit.xml", "report.html"] {
        sandbox.write(name, "mine");
        sandbox.run(&format!("{CLEAN} --out .")).exits(2).says(name).says("another folder");
        sandbox.run("merge shard --out .").exits(2);
        assert_eq!(sandbox.read(name), "mine");
        std::fs::remove_file(sandbox.path(name)).unwrap();
    }
    (0..2).for_each(|_| drop(sandbox.run(&format!("{CLEAN} --out .")).exits(0)));
}

#[test]
fn a_triaged_record_under_out_is_kept() {
    let (sandbox, id) = with_a_finding();
    let findings = "--regressions samestate-out/findings";
    sandbox.run(&format!("triage {id} known --note mine {findings}")).exits(0);
    sandbox.run(&format!("{FAULTY} {findings}")).exits(2).says("give --out another folder");
    for line in [&format!("{FAULTY} --fresh"), CLEAN] {
        sandbox.run(line).says("Keeping");
        assert_eq!(
            sandbox.json(format!("samestate-out/findings/{id}/regression.json"))["note"],
            "mine"
        );
    }
}

#[test]
fn a_reused_out_loses_the_old_findings_and_nothing_else() {
    let (sandbox, id) = with_a_finding();
    sandbox.run(CLEAN).exits(0);
    assert!(!sandbox.path("samestate-out/findings").exists());
    sandbox.run(FAULTY).exits(1);
    sandbox.write(&format!("samestate-out/findings/{id}/notes.txt"), "mine");
    sandbox.run(CLEAN).exits(0);
    assert_eq!(sandbox.list(&format!("samestate-out/findings/{id}")), ["notes.txt"]);
}

#[test]
fn files_heed_the_umask() {
    for (umask, forbidden, needed) in [("077", 0o077, 0o600), ("002", 0o002, 0o664)] {
        let sandbox = Sandbox::new();
        sandbox.shell(&format!("umask {umask}; samestate {FAULTY}")).exits(1);
        let written = ["samestate-out", "regressions"]
            .map(|folder| walkdir::WalkDir::new(sandbox.path(folder)));
        for entry in written.into_iter().flatten().map(Result::unwrap) {
            let mode = entry.path().metadata().unwrap().permissions().mode();
            assert_eq!((mode & forbidden, mode & needed), (0, needed), "{entry:?}");
        }
    }
}

#[test]
fn triage_commands_at_once_lose_no_edit() {
    let (sandbox, id) = with_a_finding();
    for round in 0..30 {
        let edits = ["note", "link", "summary"];
        let children = edits.map(|field| sandbox.start(&format!("triage {id} --{field} r{round}")));
        children
            .into_iter()
            .for_each(|child| assert!(child.wait_with_output().unwrap().status.success()));
        let record = sandbox.json(format!("regressions/{id}/regression.json"));
        edits.iter().for_each(|field| assert_eq!(record[field], format!("r{round}")));
    }
}

#[test]
fn a_local_provider_touches_no_file_outside_its_folder() {
    let sandbox = Sandbox::new();
    sandbox.write("precious", "mine");
    let (provider, engine) = ("hashicorp/local@2.9.0", "--engine tofu@1.11.5 --fresh");
    for path in [sandbox.path("precious").display().to_string(), "../../precious".into()] {
        let attributes =
            serde_json::json!({"filename": {"type": "string"}, "content": {"type": "string"}});
        let schemas = serde_json::json!({"local_file": {"attributes": attributes, "origin": {"provider": provider}}});
        let file = serde_json::json!({"name": "a", "type": "local_file", "values": {"filename": path, "content": "x"}});
        sandbox.write(
            "s.json",
            serde_json::json!({"format": 1, "schemas": schemas, "steps": [{"resources": [file]}]})
                .to_string(),
        );
        sandbox.run(&format!("replay s.json {engine}")).exits(2).says("give a relative path");
        sandbox
            .write("pin.toml", format!("[provider.resources.local_file]\npin.filename = '{path}'"));
        sandbox
            .run(&format!("provider {provider} {engine} --config pin.toml --cases 4"))
            .exits(2)
            .says("local_file.filename");
        assert_eq!(sandbox.read("precious"), "mine");
    }
}

#[test]
fn a_providers_script_keeps_its_state_when_the_destroy_fails() {
    let sandbox = Sandbox::new();
    let binary = sandbox.run("engines --provider hashicorp/random@3.9.0").exits(0).stdout;
    std::os::unix::fs::symlink(binary.trim(), sandbox.path("terraform-provider-random")).unwrap();
    let is_of_a_plan = |folder: &std::path::PathBuf| {
        let script = sandbox.read(folder.join("repro.sh"));
        script.contains("hashicorp/random")
            && script.contains("# Step 2")
            && script.contains("run apply")
    };
    let folder = shipped().find(is_of_a_plan).unwrap();
    let flags =
        "--engine tofu@1.11.5 --provider ./terraform-provider-random --allow-real-objects --fresh";
    sandbox.run(&format!("replay '{}' {flags}", folder.join("scenario.json").display())).exits(1);
    let script =
        format!("samestate-out/{}/repro.sh", sandbox.findings()[0]["dir"].as_str().unwrap());
    let tofu = sandbox.binary("tofu@1.11.5");
    sandbox.shell(&format!("sh {script} '{tofu}'")).exits(1);
    sandbox.assert_tidy();
    sandbox.script("engine", &format!("[ \"$1\" != destroy ] && exec '{tofu}' \"$@\""));
    sandbox.shell(&format!("sh {script} ./engine")).says("state is kept");
    assert!(
        sandbox
            .read(format!("tmp/{}/terraform.tfstate", sandbox.list("tmp")[0]))
            .contains("instances")
    );
}
