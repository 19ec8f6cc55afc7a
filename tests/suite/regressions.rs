//! Each filed regression still fails where it is on record as failing, and passes where it is not.

use std::path::PathBuf;

use itertools::Itertools;
use serde_json::Value as Json;

use crate::aws::Moto;
use crate::postgresql::Server;
use crate::support::{Ran, Sandbox, project};
use crate::vault::Vault;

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
    let provider = subject["provider"].as_str().unwrap_or_default();
    if let Some(name) = ["postgresql", "aws", "vault"].iter().find(|name| provider.contains(*name))
    {
        let settings = project(&format!("examples/{name}/samestate.toml"));
        flags += &format!(" --allow-real-objects --config '{}'", settings.display());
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
    let servers =
        (kind == Needs::AProvider).then(|| (Server::start(), Moto::start(), Vault::start()));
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
        if let Some((postgresql, moto, vault)) = &servers {
            command.envs(postgresql.env()).envs(moto.env()).envs(vault.env());
        }
        let ran = Ran::from(command.output().unwrap()).exits(0);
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
#[ignore = "needs PostgreSQL, moto and Vault"]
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

#[test]
fn the_list_of_bugs_is_that_of_the_records() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("triage --shipped --markdown --regressions ../regressions");
    let list = Ran::from(command.current_dir(project("docs")).output().unwrap()).exits(0).stdout;
    let page = std::fs::read_to_string(project("docs/bugs.md")).unwrap();
    assert!(
        list.contains("## Fixed upstream") && page.ends_with(&list),
        "see CONTRIBUTING.md for how to renew it"
    );
}

#[test]
fn every_report_has_its_record_and_quotes_the_failure_that_it_is_about() {
    let ours = regex::Regex::new(r"sim_s\d+_|/root/|/home/[a-z]+/\.|## The rule").unwrap();
    for (folder, record) in records() {
        let issue = std::fs::read_to_string(folder.join("issue.md")).unwrap();
        let (id, references) = (&record["id"], issue.rsplit("## References").next().unwrap());
        assert_eq!(ours.find(&issue), None, "{id}");
        let merged = record["merged"].as_array().into_iter().flatten();
        for text in merged.chain([&record["link"], &record["same_as"]]).filter_map(Json::as_str) {
            assert!(references.contains(text), "{id} lacks {text}");
        }
        assert_eq!(references.contains("language model"), record["model_labelled"] == true, "{id}");
        // The output is that of the printed steps, so it shows that they fail as they are written.
        let symptom = &record["fingerprints"][0]["symptom"];
        let is_certain = record["reproduces"]["failures"] == record["reproduces"]["runs"];
        if let Some((_, output)) =
            issue.split_once("```console").filter(|_| symptom["code"] == "failure" && is_certain)
        {
            let output = output.split("\n## ").next().unwrap().to_lowercase();
            assert!(
                ["error", "panic", "failed", "fatal"].iter().any(|word| output.contains(word)),
                "{id}"
            );
        }
    }
}

/// A change of the generator shows in nearly every script, so a sample is enough.
#[test]
fn shipped_scripts_are_what_would_be_written_today() {
    let (sandbox, subject) = (Sandbox::new(), "--engine tofu@1.11.5");
    let is_written_there = |(folder, record): &(PathBuf, Json)| {
        let script = std::fs::read_to_string(folder.join("repro.sh")).unwrap();
        script.contains("# Found on tofu@1.11.5. ")
            && record["reproduces"]["failures"] == record["reproduces"]["runs"]
    };
    let sample = records().into_iter().filter(is_written_there).step_by(6).collect_vec();
    let folders = sample.iter().map(|(folder, _)| format!("'{}'", folder.display())).join(" ");
    sandbox.run(&format!("replay --rewrite {folders} {subject}")).exits(0);
    assert!(sample.len() > 10);
    for (folder, record) in sample {
        let new = format!("samestate-out/findings/{}", record["id"].as_str().unwrap());
        let shipped = std::fs::read_to_string(folder.join("repro.sh")).unwrap();
        assert_eq!(
            sandbox.read(format!("{new}/repro.sh")),
            shipped,
            "see CONTRIBUTING.md for how to renew it"
        );
        assert!(sandbox.read(format!("{new}/debug.log")).contains("[TRACE]"));
    }
}
