//! Each filed regression still fails where it is on record as failing, and passes where it is not.

use std::path::PathBuf;

use itertools::Itertools;
use serde_json::Value as Json;

use crate::postgresql::Server;
use crate::support::{Ran, Sandbox, project};

/// What a subject takes to run.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Needs {
    AnEngine,
    Go,
    AProvider,
}

pub fn needs(subject: &Json) -> Needs {
    match () {
        () if subject["provider"].is_string() => Needs::AProvider,
        () if subject["engine"] == "pulumi" || subject["layer"].is_string() => Needs::Go,
        () => Needs::AnEngine,
    }
}

/// Each release of Pulumi takes ten CPU-minutes to build, so the tests keep to one.
pub fn is_at_hand(subject: &Json) -> bool {
    subject["engine"] != "pulumi" || subject["version"] == "3.246.0"
}

fn engine(subject: &Json) -> String {
    format!("{}@{}", subject["engine"].as_str().unwrap(), subject["version"].as_str().unwrap())
}

pub fn flags(subject: &Json) -> String {
    let flag = |key| subject[key].as_str().map(|value| format!(" --{key} {value}"));
    let mut flags = format!("--engine {}", engine(subject));
    flags.extend(["layer", "bridge", "provider"].into_iter().filter_map(flag));
    let env = subject["env"].as_object().into_iter().flatten();
    flags.extend(env.map(|(name, value)| format!(" --env {name}={}", value.as_str().unwrap())));
    if subject["provider"].as_str().is_some_and(|provider| provider.contains("postgresql")) {
        flags += &format!(
            " --allow-real-objects --config '{}'",
            project("examples/postgresql/samestate.toml").display()
        );
    }
    flags
}

pub fn records() -> Vec<(PathBuf, Json)> {
    let folders = project("regressions").read_dir().unwrap().flatten().map(|entry| entry.path());
    let read = |folder: PathBuf| {
        let text = std::fs::read_to_string(folder.join("regression.json")).unwrap();
        (folder, serde_json::from_str(&text).unwrap())
    };
    folders.filter(|path| path.is_dir()).sorted().map(read).collect()
}

pub fn sightings(record: &Json) -> &[Json] {
    record["sightings"].as_array().unwrap()
}

fn replay_all(kind: Needs) {
    let (sandbox, records) = (Sandbox::new(), records());
    let server = (kind == Needs::AProvider).then(Server::start);
    let all = records
        .iter()
        .flat_map(|(_, record)| sightings(record).iter().map(move |seen| (record, seen)));
    let by_subject = all
        .filter(|(_, seen)| needs(&seen["subject"]) == kind && is_at_hand(&seen["subject"]))
        .into_group_map_by(|(_, seen)| flags(&seen["subject"]));
    assert!(!by_subject.is_empty());
    for (subject, cases) in by_subject {
        // By its id, a merged duplicate would stand for the regression that it was merged into.
        let folder = |record: &Json| project("regressions").join(record["id"].as_str().unwrap());
        let ids =
            cases.iter().map(|(record, _)| format!("'{}'", folder(record).display())).join(" ");
        let mut command = sandbox.command(&format!("replay {ids} {subject}"));
        let ran =
            Ran::from(command.envs(server.iter().flat_map(Server::env)).output().unwrap()).exits(0);
        for (record, seen) in cases {
            let found = sandbox
                .findings()
                .into_iter()
                .find(|found| found["id"] == record["id"] || found["id"] == record["same_as"]);
            let expected = Some(seen["status"].clone()).filter(|status| status != "fixed");
            assert_eq!(
                found.map(|found| found["status"].clone()),
                expected,
                "{} on {subject}\n{}",
                record["id"],
                ran.stdout
            );
        }
    }
}

#[test]
fn terraform_and_opentofu_regressions_replay_as_recorded() {
    replay_all(Needs::AnEngine);
}

#[test]
#[ignore = "builds Pulumi and the Go host"]
fn pulumi_and_sdk_regressions_replay_as_recorded() {
    replay_all(Needs::Go);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn provider_regressions_replay_as_recorded() {
    replay_all(Needs::AProvider);
}

/// Some bugs are in every release, and then the model is the only engine without them.
#[test]
fn every_regression_is_triaged_with_evidence_and_passes_on_the_model() {
    let model = samestate::Subject::new("builtin").unwrap();
    for (folder, record) in records() {
        assert!(record["link"].is_string() || record["note"].is_string(), "{}", folder.display());
        assert!(sightings(&record).iter().all(|sighting| sighting["status"] != "new"));
        let scenario = samestate::Scenario::load(folder.join("scenario.json")).unwrap();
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
    for (folder, record) in records() {
        let newest = sightings(&record)
            .iter()
            .rfind(|seen| seen["status"] != "fixed")
            .map(|seen| &seen["subject"]);
        if let Some(subject) = newest.filter(|subject| needs(subject) == Needs::AnEngine) {
            sandbox.reproduce(&folder, &engine(subject), true).exits(1).says("BUG");
        }
    }
}
