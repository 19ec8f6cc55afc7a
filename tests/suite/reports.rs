//! The reports, as a browser, an XML parser, GitHub and a shell take them.

use std::process::Command;

use serde_json::json;

use crate::support::{Ran, Sandbox};

const NASTY: &str = "<script>document.write('pwn'+'ed')</script> `touch hit` $(touch hit) ``` ]]> ##[error]\n::error::x\nEND_OF_FILE";

/// A finding on real Terraform that has the nasty text in its config, its subject and its summary.
fn nasty_finding() -> (Sandbox, Ran) {
    let sandbox = Sandbox::new();
    let step = |flag: bool| {
        let resource = json!({"name": "a", "type": "thing", "values": {"note": NASTY, "zone": flag}, "create_before_destroy": flag});
        json!({"refresh": flag, "resources": [resource]})
    };
    let schemas = json!({"thing": {"attributes": {"note": {"type": "string"}, "zone": {"type": "bool", "force_new": true}}}});
    sandbox.write(
        "s.json",
        json!({"format": 1, "schemas": schemas, "steps": [step(true), step(false)]}).to_string(),
    );
    let mut command = sandbox.command("replay s.json --fresh --engine terraform@1.8.5");
    command
        .args(["--env", &format!("NOTE={NASTY}")])
        .env("GITHUB_ACTIONS", "true")
        .env("GITHUB_STEP_SUMMARY", sandbox.path("job.md"));
    let ran = Ran::from(command.output().unwrap()).exits(1);
    (sandbox, ran)
}

#[test]
fn text_stays_text_in_every_report_and_in_the_script() {
    let (sandbox, ran) = nasty_finding();
    let log = format!("{}{}", ran.stdout, ran.stderr);
    let commands: Vec<&str> = log
        .lines()
        .filter(|line| line.trim_start().starts_with("::") || line.contains("##["))
        .collect();
    assert!(
        matches!(commands[..], [only] if only.starts_with("::error title=create-before-destroy-")),
        "{commands:?}"
    );

    let xml = sandbox.read("samestate-out/junit.xml");
    let junit = roxmltree::Document::parse(&xml).unwrap();
    let failure = junit.descendants().find(|node| node.has_tag_name("failure")).unwrap();
    assert!(
        failure.text().unwrap().contains("<script>")
            && !junit.descendants().any(|node| node.has_tag_name("script"))
    );

    let folder = sandbox.only_finding("create-before-destroy");
    for file in
        [sandbox.path("job.md"), sandbox.path("samestate-out/summary.md"), folder.join("issue.md")]
    {
        let (text, mut html) = (sandbox.read(file), String::new());
        pulldown_cmark::html::push_html(&mut html, pulldown_cmark::Parser::new(&text));
        assert!(html.contains("&lt;script&gt;") && !html.contains("<script>"), "{html}");
    }

    sandbox.script("bin/touch", &format!("echo >'{}'", sandbox.path("hit").display()));
    let mut script = Command::new(folder.join("repro.sh"));
    script.arg(sandbox.binary("terraform@1.8.5")).env(
        "PATH",
        format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap()),
    );
    Ran::from(script.output().unwrap()).exits(1).says("$(touch hit)");
    assert!(!sandbox.path("hit").exists());
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_shows_the_page_and_runs_nothing_from_it() {
    let (sandbox, _) = nasty_finding();
    // Without its policy, so that only the escaping stands between the text and the browser.
    sandbox.write(
        "page.html",
        sandbox.read("samestate-out/report.html").replace("Content-Security-Policy", "none"),
    );
    let flags = "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync --dump-dom";
    let mut browser = Command::new("chromium");
    browser
        .args(flags.split(' '))
        .arg(format!("--user-data-dir={}", sandbox.path("profile").display()))
        .arg(sandbox.path("page.html"));
    let page = Ran::from(browser.output().expect("chromium is on PATH")).exits(0).stdout;
    assert!(
        !page.contains("<script") && !page.contains("pwned") && page.contains("&lt;script&gt;"),
        "{page}"
    );
    for part in [
        "id=\"grid\"",
        "class=\"broken\"",
        "<li><code>create a@2</code></li>",
        "id=\"oracles\"",
        "id=\"features\"",
    ] {
        assert!(page.contains(part), "no {part} in {page}");
    }
}

#[test]
fn a_character_that_xml_lacks_leaves_junit_well_formed() {
    let sandbox = Sandbox::new();
    sandbox.write("s.json", crate::support::leaking_scenario("\u{fffe}"));
    sandbox.run("replay s.json --fresh --engine terraform@1.8.5").exits(1);
    let xml = sandbox.read("samestate-out/junit.xml");
    assert!(roxmltree::Document::parse(&xml).is_ok() && xml.contains('\u{fffd}'), "{xml}");
}

#[test]
fn the_last_annotation_that_github_shows_names_the_rest() {
    let sandbox = Sandbox::new();
    sandbox.run("run --engine builtin --cases 1 --out shard").exits(0);
    let lost = (1..=12).map(|number| format!(" lost-{number}")).collect::<String>();
    let ran =
        sandbox.run_with(&format!("merge shard {lost} --out merged"), [("GITHUB_ACTIONS", "true")]);
    assert_eq!(ran.stdout.lines().filter(|line| line.starts_with("::warning")).count(), 10);
    ran.says("::warning title=3 more::");
}
