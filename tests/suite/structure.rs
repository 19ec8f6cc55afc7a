//! The layout that `docs/design.md` describes.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;

use crate::support::{Sandbox, project};

/// Each may use only those before it, so there can be no circle.
const MODULES: [&str; 20] = [
    "error",
    "credentials",
    "parsing",
    "files",
    "markdown",
    "shell",
    "scenario",
    "cloud",
    "trace",
    "waiver",
    "model",
    "strategies",
    "oracle",
    "process",
    "plugin",
    "engine",
    "target",
    "finding",
    "campaign",
    "report",
];

/// Each source file's path, its top-level module, and its code without tests and comments.
fn sources() -> Vec<(String, String, String)> {
    let files =
        ["src", "strategies"].into_iter().flat_map(|folder| walkdir::WalkDir::new(project(folder)));
    let read = |file: walkdir::DirEntry| {
        let path = file.path().strip_prefix(project("")).unwrap().to_str()?.strip_suffix(".rs")?;
        let module = path.trim_start_matches("src/").split('/').next()?;
        let text = std::fs::read_to_string(file.path()).unwrap();
        let lines = text.split("#[cfg(test)]\nmod tests").next()?.lines();
        let code: Vec<_> = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
        (!path.ends_with("/fixture")).then(|| (path.to_owned(), module.to_owned(), code.join("\n")))
    };
    files.map(Result::unwrap).filter_map(read).collect()
}

#[test]
fn a_module_uses_only_those_before_it() {
    let rank = |module: &str| MODULES.iter().chain(&["cli"]).position(|known| *known == module);
    let (path_in_crate, word) =
        (Regex::new(r"crate::(\w+|\{[^;]*;)").unwrap(), Regex::new(r"\w+").unwrap());
    // What the crate's root exports again would be a way around the order.
    let home = |name| match name {
        "Subject" | "SubjectBuilder" => "target",
        "Scenario" => "scenario",
        "check" | "check_all" | "check_with" => "campaign",
        "main_with" => "cli",
        module => module,
    };
    let (sources, mut edges) = (sources(), BTreeSet::new());
    for (path, module, code) in
        sources.iter().filter(|(_, module, _)| !["lib", "main"].contains(&module.as_str()))
    {
        let own = rank(module).unwrap_or_else(|| panic!("give {module} a place in MODULES"));
        for found in path_in_crate.find_iter(code) {
            for used in word.find_iter(found.as_str()).map(|name| home(name.as_str())) {
                assert!(rank(used).is_none_or(|theirs| theirs <= own), "{path} uses {used}");
                edges.insert((module.as_str(), used));
            }
        }
    }
    assert!(edges.contains(&("campaign", "target")) && edges.contains(&("strategies", "scenario")));
}

#[test]
fn only_the_target_module_knows_the_kinds_of_target() {
    let kind = Regex::new(r"\b(SimulatedCloud|RealProvider)\b").unwrap();
    let knowing = sources().into_iter().filter(|(_, _, code)| kind.is_match(code));
    assert_eq!(
        knowing.map(|(_, module, _)| module).collect::<BTreeSet<_>>(),
        ["target".to_owned()].into()
    );
}

#[test]
fn an_oracle_from_outside_the_crate_joins_a_whole_campaign() {
    let sandbox = Sandbox::new();
    let example =
        Path::new(env!("CARGO_BIN_EXE_samestate")).with_file_name("examples/own_campaign");
    assert!(example.exists(), "run `cargo test` with no --test, or `cargo build --examples` first");
    let run = |line: &str| sandbox.shell(&format!("'{}' {line}", example.display()));
    run("run --engine tofu@1.11.5 --oracle no-downtime --seed 1 --cases 30 --fresh").exits(1);
    let findings = sandbox.findings();
    assert!(findings.iter().all(|finding| finding["oracle"] == "no-downtime"));
    let folder = sandbox.path("samestate-out").join(findings[0]["dir"].as_str().unwrap());
    let shrunk = samestate::Scenario::load(folder.join("scenario.json")).unwrap();
    assert_eq!(shrunk.steps.len(), 2);
    assert!(sandbox.read(folder.join("issue.md")).contains("makes the new object before"));
    for report in ["junit.xml", "summary.md", "report.html"] {
        assert!(
            sandbox.read(format!("samestate-out/{report}")).contains("no-downtime"),
            "{report}"
        );
    }
    run(&format!("replay --fresh '{}'", folder.display())).exits(1).says("deletes first");
}
