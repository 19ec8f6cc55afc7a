//! A credential reaches the subject, and no file or stream.

use crate::support::{Sandbox, leaking_scenario, small_scenario};

/// Each credential starts with this. The settings that hold some are kept in another folder.
const SECRET: &str = "hunter2";

const ENGINE_SETTINGS: &str = r#"
pass_env = ["FROM_LIST"]
args = ["-var=from_settings_token=hunter2-e"]
env = { DB_PASSWORD = "hunter2-f" }
"#;
const ENGINE_FLAGS: &str =
    "--env AWS_SECRET_ACCESS_KEY=hunter2-a --env BY_NAME --env DB=postgres://bob:hunter2-b@db/x";
const ENGINE_ENV: [(&str, &str); 4] = [
    ("BY_NAME", "hunter2-c"),
    ("FROM_LIST", "hunter2-d"),
    ("GITHUB_ACTIONS", "true"),
    ("GITHUB_STEP_SUMMARY", "job.md"),
];

/// Terraform 1.8.5. It exits unless it has got every credential, and crashes with them on a config
/// that has `crash` in it.
fn talkative_engine(home: &Sandbox) -> String {
    let script = format!(
        r#"all="$AWS_SECRET_ACCESS_KEY $DB $BY_NAME $FROM_LIST $DB_PASSWORD"
case $all in *-a*-b*-c*-d*-f) ;; *) echo "missing a credential"; exit 1 ;; esac
if grep -qs crash ./*.tf; then
  printf 'panic: refused %s\n\ngoroutine 1 [running]:\nengine.plan(0x1)\n\t%s\n' "$all" "$*" >&2; exit 11
fi
for word; do shift; case $word in -var=*) ;; *) set -- "$@" "$word" ;; esac; done
exec '{}' "$@""#,
        home.binary("terraform@1.8.5")
    );
    home.script("engine", &script);
    home.write("samestate.toml", ENGINE_SETTINGS);
    format!("--engine '{0}/engine' --config '{0}/samestate.toml'", home.path("").display())
}

#[test]
fn no_route_leads_a_credential_to_a_file_or_a_stream() {
    let (home, sandbox) = (Sandbox::new(), Sandbox::new());
    let subject = format!("{} {ENGINE_FLAGS}", talkative_engine(&home));
    sandbox.write("leak.json", leaking_scenario("y"));
    sandbox.write("crash.json", small_scenario().to_string().replace("\"y\"", "\"crash\""));
    let run = |line: &str| sandbox.run_with(line, ENGINE_ENV).never_says(SECRET);
    run(&format!("replay leak.json --fresh --out leak {subject}"))
        .exits(1)
        .says("Taken for a credential");
    run(&format!("shrink crash.json {subject} --arg=-var=api_key=hunter2-g"))
        .exits(1)
        .says("refused (hidden)");
    assert!(
        sandbox
            .read(sandbox.only_finding("no-crash").join("issue.md"))
            .contains("-var=api_key=(hidden)")
    );
    run("merge samestate-out --out merged").exits(1);
    run("triage").exits(0);
    run("run --engine tofu@1.11.5 --arg=--password=hunter2-h").exits(2);
    run("run --enb=TOKEN=hunter2-i --env =TOKEN=hunter2-i").exits(2);

    home.write("matrix.toml", "engines = ['builtin']\n[matrix]\nenv.MY_TOKEN.values = ['hunter2-j']\nargs.a.values = ['-var=token=hunter2-k']");
    let matrix = format!("matrix --config '{}'", home.path("matrix.toml").display());
    run(&format!("{matrix} --list")).exits(0).says("--env MY_TOKEN");
    run(&format!("{matrix} --cases 4 --out matrix")).exits(0);

    home.write(
        "mirror.toml",
        "[install]\nsources = ['release']\nmirror = 'http://bob:hunter2-l@127.0.0.1:1'",
    );
    run(&format!("engines tofu@1.0.99 --config '{}'", home.path("mirror.toml").display()))
        .exits(3)
        .says("bob:(hidden)@");

    home.write("provider.toml", PROVIDER_SETTINGS);
    let provider = format!(
        "provider hashicorp/random@3.9.0 --engine tofu@1.11.5 --config '{}' --fresh --seed 1 --cases 4 --out provider \
         --env FLAG_TOKEN=hunter2-m --env BY_NAME",
        home.path("provider.toml").display()
    );
    let env = [
        ("DATABASE", "postgres://bob:hunter2-n@db/x"),
        ("LISTED", "hunter2-o"),
        ("BY_NAME", "hunter2-c"),
    ];
    sandbox.run_with(&provider, env).exits(1).never_says(SECRET);
    home.write(
        "provider.toml",
        PROVIDER_SETTINGS.replace(
            "result_count = -1",
            "[provider.resources.random_shuffle]\nobserve = 'env | grep hunter; false'",
        ),
    );
    sandbox.run_with(&provider, env).exits(2).says("`observe` failed").never_says(SECRET);
    sandbox.assert_nowhere(SECRET);
}

const PROVIDER_SETTINGS: &str = r#"
[provider]
env = ["DATABASE", "LISTED"]
[provider.resources.random_shuffle.pin]
seed = "${env.DATABASE} ${env.LISTED} ${env.FLAG_TOKEN} ${env.BY_NAME}"
result_count = -1
"#;

#[test]
fn a_new_token_does_not_make_a_triaged_finding_new() {
    let sandbox = Sandbox::new();
    let run = |token: &str| {
        let flags = format!(
            "--env API_TOKEN={token} --arg=-var=password={token} --env SAMESTATE_FAULTS=no-leak"
        );
        sandbox.run(&format!("run --engine builtin --seed 1 --cases 200 {flags}"))
    };
    run("first-token").exits(1);
    let id = sandbox.list("regressions").remove(0);
    sandbox.run(&format!("triage {id} known --note test")).exits(0);
    run("second-token").exits(0);

    // As format 1 stored it.
    let (record, script) =
        (format!("regressions/{id}/regression.json"), format!("regressions/{id}/repro.sh"));
    let mut stored = sandbox.json(&record);
    stored["sightings"][0]["subject"]["env"]["API_TOKEN"] = "old-token".into();
    stored["sightings"][0]["subject"]["args"][0] = "-var=password=old-token".into();
    sandbox.write(&record, stored.to_string());
    sandbox.write(&script, "export API_TOKEN=old-token");
    run("third-token").exits(0).never_says("old-token");
    std::fs::remove_dir_all(sandbox.path("regressions")).unwrap();
    sandbox.assert_nowhere("-token");
}
