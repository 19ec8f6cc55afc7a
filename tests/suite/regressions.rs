//! Each filed regression still fails where it is on record as failing, and passes where it is not.

use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use crate::support::Sandbox;

fn flags(subject: &Json) -> String {
    let text = |key: &str| subject[key].as_str();
    let mut flags = format!("--engine {}@{}", text("engine").unwrap(), text("version").unwrap());
    flags.extend(
        ["layer", "bridge"]
            .map(|key| text(key).map(|value| format!(" --{key} {value}")).unwrap_or_default()),
    );
    let env = subject["env"].as_object().into_iter().flatten();
    flags.extend(env.map(|(name, value)| format!(" --env {name}={}", value.as_str().unwrap())));
    flags
}

fn folders() -> Vec<PathBuf> {
    let listing = Path::new(env!("CARGO_MANIFEST_DIR")).join("regressions").read_dir().unwrap();
    listing.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()).collect()
}

fn needs_go(subject: &Json) -> bool {
    subject["engine"] == "pulumi" || subject["layer"].is_string()
}

fn replay_all(with_go: bool) {
    let (sandbox, mut replayed) = (Sandbox::new(), 0);
    for folder in folders() {
        let record = sandbox.json(folder.join("regression.json"));
        let sightings = record["sightings"].as_array().unwrap();
        for sighting in
            sightings.iter().filter(|sighting| needs_go(&sighting["subject"]) == with_go)
        {
            let (status, subject) =
                (sighting["status"].as_str().unwrap(), flags(&sighting["subject"]));
            let ran = sandbox.run(&format!("replay '{}' {subject}", folder.display())).exits(0);
            let found = sandbox.findings().into_iter().find(|found| found["id"] == record["id"]);
            let expected = (status != "fixed").then(|| status.into());
            assert_eq!(
                found.map(|found| found["status"].clone()),
                expected,
                "{subject}\n{}",
                ran.stdout
            );
            replayed += 1;
        }
    }
    assert!(replayed > 0);
}

#[test]
fn terraform_and_opentofu_regressions_replay_as_recorded() {
    replay_all(false);
}

#[test]
#[ignore = "builds Pulumi and the Go host"]
fn pulumi_and_sdk_regressions_replay_as_recorded() {
    replay_all(true);
}

/// Some bugs are in every release, and then the model is the only engine without them.
#[test]
fn every_regression_is_triaged_with_evidence_and_passes_on_the_model() {
    let sandbox = Sandbox::new();
    for folder in folders() {
        let record = sandbox.json(folder.join("regression.json"));
        assert!(record["link"].is_string() || record["note"].is_string(), "{}", folder.display());
        assert!(
            record["sightings"]
                .as_array()
                .unwrap()
                .iter()
                .all(|sighting| sighting["status"] != "new")
        );
        let scenario = samestate::Scenario::load(folder.join("scenario.json")).unwrap();
        let model = samestate::Subject::new("builtin").unwrap();
        assert!(
            !model.can_run(&scenario) || samestate::check(&model, &scenario).unwrap().is_empty(),
            "{}",
            folder.display()
        );
    }
}

#[test]
fn terraform_and_opentofu_reproductions_show_their_bug() {
    let sandbox = Sandbox::new();
    for folder in folders() {
        let record = sandbox.json(folder.join("regression.json"));
        let mut subjects = record["sightings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|seen| seen["status"] != "fixed")
            .map(|seen| &seen["subject"]);
        if let Some(subject) = subjects.next_back().filter(|subject| !needs_go(subject)) {
            sandbox
                .reproduce(&folder, flags(subject).trim_start_matches("--engine "), true)
                .exits(1)
                .says("BUG");
        }
    }
}
