//! Real providers whose objects are local.

use std::path::PathBuf;

use crate::support::Sandbox;

const RANDOM: &str = "hashicorp/random@3.9.0";
const TOFU: &str = "--engine tofu@1.11.5";

fn binary(sandbox: &Sandbox, release: &str) -> PathBuf {
    sandbox.run(&format!("engines --provider {release}")).exits(0).stdout.trim().into()
}

#[test]
fn a_panic_is_found_unaided_with_its_stack_and_reproduces_without_us() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("provider {RANDOM} {TOFU} --resource random_shuffle --fresh --seed 1 --cases 48 --oracle no-crash")).exits(1);
    let folder = sandbox.only_finding("no-crash");
    let issue = sandbox.read(folder.join("issue.md"));
    assert!(
        issue.contains("result_count = -1") && issue.contains("resource_shuffle.go"),
        "{issue}"
    );
    let mut script = std::process::Command::new(folder.join("repro.sh"));
    script
        .arg(sandbox.binary("terraform@1.15.5"))
        .env("PROVIDER", binary(&sandbox, RANDOM))
        .env("SAMESTATE", "/nonexistent");
    crate::support::Ran::from(script.output().unwrap()).exits(1).says("BUG");
}

#[test]
fn a_mode_that_is_changed_outside_goes_unnoticed() {
    let flags = "--oracle outside-edit --fresh --seed 1 --time 5m --fail-fast";
    let ran = Sandbox::new().run(&format!("provider hashicorp/local@2.9.0 {TOFU} {flags}"));
    ran.exits(1).says("file_permission: an edit outside goes unnoticed").says("seen once");
}

#[test]
fn files_are_made_in_the_scratch_folder_and_missed_when_deleted() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "samestate.toml",
        "[provider.resources.'*']\nexclude = ['source', 'file_permission']",
    );
    sandbox
        .run(
            "provider hashicorp/local@2.9.0 --engine terraform@1.15.5 --fresh --seed 2 --cases 144",
        )
        .exits(0);
    for oracle in [
        "convergence",
        "clean-refresh",
        "history-independence",
        "ignore-changes",
        "deletion",
        "data-source",
    ] {
        assert!(sandbox.report()["oracles"][oracle]["checked"].as_u64().unwrap() > 0, "{oracle}");
    }
    let mut left: Vec<_> =
        sandbox.path("").read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    left.sort();
    assert_eq!(left, ["samestate-out", "samestate.toml", "state", "tmp"]);
}

#[test]
fn an_observe_that_cannot_tell_there_from_gone_is_refused() {
    let sandbox = Sandbox::new();
    let observing = |command: &str| {
        let hints = format!("[provider.resources.local_file]\nobserve = '{command}'\n");
        sandbox.write("samestate.toml", hints);
        sandbox.run(&format!(
            "provider hashicorp/local@2.9.0 {TOFU} --fresh --seed 1 --cases 6 --oracle no-leak"
        ))
    };
    observing("true").exits(2).says("printed nothing for any new object");
    observing("ls $attr_nothing/nowhere").exits(2).says("failed on a new object");
    let look = "cd \"$SAMESTATE_SCRATCH\" && test -e \"$attr_filename\" && echo there";
    observing(look).exits(2).says("failed on an object that is gone");
    observing(&format!("{look} || true")).exits(0);
}

#[test]
fn what_was_found_with_observe_is_not_replayed_without() {
    let sandbox = Sandbox::new();
    sandbox.write("seeing.toml", "[provider.resources.null_resource]\nobserve = 'echo there'\n");
    let line = format!("hashicorp/null@3.3.0 {TOFU} --oracle no-leak");
    sandbox.run(&format!("provider {line} --config seeing.toml --seed 1 --cases 48")).exits(1);
    sandbox.run("replay").exits(2).says("--provider");
    sandbox.run(&format!("replay --provider {line}")).exits(2).says("found with an `observe`");
    sandbox.run(&format!("replay --provider {line} --config seeing.toml")).exits(1);
    for mistyped in ["ehco there", "true"] {
        sandbox.write(
            "blind.toml",
            format!("[provider.resources.null_resource]\nobserve = '{mistyped}'\n"),
        );
        sandbox
            .run(&format!("replay --provider {line} --config blind.toml"))
            .exits(2)
            .says("`observe`");
    }
}

#[test]
fn a_binary_needs_consent_but_a_dry_run_does_not() {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(
        binary(&sandbox, "hashicorp/null@3.3.0"),
        sandbox.path("terraform-provider-null"),
    )
    .unwrap();
    sandbox.write(
        "examples/main.tf",
        "resource \"null_resource\" \"x\" {\n  triggers = { from = \"the example\" }\n}\n",
    );
    let line = format!("provider ./terraform-provider-null {TOFU} --seed 1 --cases 24");
    sandbox
        .run(&line)
        .exits(2)
        .says("creates, changes and deletes real objects")
        .says("--allow-real-objects");
    sandbox.run(&format!("{line} --dry-run")).exits(0).says("resource \"null_resource\"");
    assert!(!sandbox.path("samestate-out").exists());
    sandbox
        .run(&format!("{line} --allow-real-objects"))
        .exits(2)
        .says("no name that could be ours: null_resource");
    sandbox
        .run(&format!("{line} --resource null_resource --allow-real-objects --upgrade-from hashicorp/null@3.3.0 --pack 6"))
        .exits(0);
    assert!(sandbox.report()["oracles"]["upgrade"]["checked"].as_u64().unwrap() > 0);
}

#[test]
fn a_type_that_is_never_created_is_inconclusive_and_gets_a_hint() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "samestate.toml",
        "[provider.resources.tls_cert_request]\npin.private_key_pem = '${env.HOME}'",
    );
    let line = format!("provider hashicorp/tls@4.3.0 {TOFU} --seed 1 --cases 6");
    sandbox.run(&line).exits(3).says("never created").says("`needs`").says("PEM");
}

#[test]
fn a_chain_of_needs_is_inferred_and_a_value_that_cannot_be_removed_is_major() {
    let sandbox = Sandbox::new();
    let flags = "--resource tls_self_signed_cert --oracle history-independence --fresh --seed 1 --time 2m --fail-fast";
    sandbox
        .run(&format!("provider hashicorp/tls@4.3.0 {TOFU} {flags}"))
        .exits(1)
        .says("max_path_length: a removed value lives on in the real object");
}

#[test]
fn a_hinted_edit_must_be_noticed() {
    let run = |edit: &str| {
        let sandbox = Sandbox::new();
        let command = format!("cd \"$SAMESTATE_SCRATCH\" && {edit} \"$attr_filename\"");
        sandbox.write(
            "samestate.toml",
            format!(
                "[provider.resources.local_file]\nexclude = ['file_permission']\nedit = '{command}'"
            ),
        );
        let ran = sandbox.run(&format!("provider hashicorp/local@2.9.0 {TOFU} --oracle outside-edit --fresh --seed 1 --cases 48 --pack 8"));
        assert!(sandbox.report()["oracles"]["outside-edit"]["checked"].as_u64().unwrap() > 0);
        ran
    };
    run("echo more >>").exits(0);
    run("chmod 601").exits(1).says("`edit` command changes a");
}

#[test]
fn a_hint_for_all_types_applies_where_the_attribute_is() {
    let sandbox = Sandbox::new();
    let line = format!(
        "provider {RANDOM} --dry-run --seed 1 --resource random_pet --resource random_id --resource random_uuid"
    );
    sandbox.write("samestate.toml", "[provider.resources.'*']\npin.prefix = 'everywhere'");
    assert_eq!(sandbox.run(&line).exits(0).stdout.matches("everywhere").count(), 2);
    sandbox.write("samestate.toml", "[provider.resources.'*']\nobserve = 'true'");
    sandbox.run(&line).exits(2).says("suit one type only");
}

#[test]
fn examples_are_read_from_docs_and_from_acceptance_tests() {
    let config = |verb: &str| {
        format!(
            "resource \"random_pet\" \"p\" {{\n  length = {verb}\n}}\nresource \"null_resource\" \"n\" {{\n  triggers = {{ k = \"from-an-example\" }}\n}}\n"
        )
    };
    let files = [
        ("docs/resource.md", format!("# Title\n\n```terraform\n{}```\n", config("2"))),
        (
            "internal/resource_test.go",
            format!("return fmt.Sprintf(`\n%s\n{}`, base, 2)", config("%[2]d")),
        ),
    ];
    for (name, text) in files {
        let sandbox = Sandbox::new();
        sandbox.write(name, text);
        let dry_runs = (1..6).map(|seed| {
            sandbox.run(&format!("provider hashicorp/null@3.3.0 --dry-run --seed {seed}"))
        });
        assert!(dry_runs.into_iter().any(|ran| ran.stdout.contains("from-an-example")), "{name}");
    }
}

#[test]
fn an_upgrade_between_two_releases_is_checked() {
    let sandbox = Sandbox::new();
    let flags = "--upgrade-from hashicorp/tls@4.0.6 --resource tls_private_key --oracle upgrade --fresh --seed 1 --cases 24 --pack 6";
    sandbox.run(&format!("provider hashicorp/tls@4.3.0 {TOFU} {flags}")).exits(0);
    assert!(sandbox.report()["oracles"]["upgrade"]["checked"].as_u64().unwrap() > 0);
}

#[test]
fn a_listed_value_that_the_provider_refuses_is_pointed_out() {
    let sandbox = Sandbox::new();
    let dry_run = |lengths: &str| {
        let hints = format!("[provider.resources.random_string]\nlist.length = {lengths}\n");
        sandbox.write("samestate.toml", hints);
        sandbox.run(&format!("provider {RANDOM} --dry-run --seed 1")).exits(0)
    };
    dry_run("[-1, 64]").says("you gave `length` is invalid");
    assert!(!dry_run("[32, 64]").stdout.contains("is invalid"));
}

#[test]
fn a_secret_reaches_the_provider_and_no_file() {
    let sandbox = Sandbox::new();
    let hints =
        "[provider.resources.random_shuffle.pin]\nseed = \"${env.TOKEN}\"\nresult_count = -1\n";
    sandbox.write(
        "samestate.toml",
        format!("[provider]\nsource = \"{RANDOM}\"\nenv = [\"TOKEN\"]\n{hints}"),
    );
    let mut command = sandbox.command(&format!("provider {TOFU} --fresh --seed 1 --cases 4"));
    let ran =
        crate::support::Ran::from(command.env("TOKEN", "opensesame").output().unwrap()).exits(1);
    assert!(sandbox.read(sandbox.only_finding("no-crash").join("issue.md")).contains("TOKEN"));
    assert!(!(ran.stdout + &ran.stderr).contains("opensesame"));
    sandbox.assert_nowhere("opensesame");
}

#[test]
fn a_release_that_conda_lacks_comes_from_the_users_own_mirror() {
    let sandbox = Sandbox::new();
    let platform = format!(
        "{}_{}",
        std::env::consts::OS.replace("macos", "darwin"),
        if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" }
    );
    let folder = sandbox.path(format!("mirror/registry.test/acme/null/1.0.0/{platform}"));
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::copy(
        binary(&sandbox, "hashicorp/null@3.3.0"),
        folder.join("terraform-provider-null_v1.0.0"),
    )
    .unwrap();
    sandbox.write(
        "cli.tfrc",
        format!(
            "provider_installation {{\n  filesystem_mirror {{ path = {:?} }}\n}}\n",
            sandbox.path("mirror")
        ),
    );
    std::fs::create_dir_all(sandbox.path("cache/engines/tofu@1.11.5")).unwrap();
    std::os::unix::fs::symlink(
        sandbox.binary("tofu@1.11.5"),
        sandbox.path("cache/engines/tofu@1.11.5/tofu"),
    )
    .unwrap();
    let mut command = sandbox.command("provider registry.test/acme/null@1.0.0 --dry-run");
    command
        .env("SAMESTATE_CACHE", sandbox.path("cache"))
        .env("TF_CLI_CONFIG_FILE", sandbox.path("cli.tfrc"));
    crate::support::Ran::from(command.output().unwrap()).exits(0).says("null_resource");
}

#[test]
fn a_fork_is_not_taken_from_conda_under_its_name() {
    let sandbox = Sandbox::new();
    sandbox.write("samestate.toml", "install.sources = ['conda']");
    sandbox.run("engines --provider myfork/null@3.3.0").exits(3).says("is that of hashicorp");
}

#[test]
fn a_real_schema_is_simulated() {
    let sandbox = Sandbox::new();
    let rule = serde_json::json!({"nesting_mode": "set", "block": {"attributes": {"port": {"type": "number", "required": true}}}});
    let block = serde_json::json!({"attributes": {"tags": {"type": ["map", "string"], "optional": true}}, "block_types": {"rule": rule}});
    let types =
        serde_json::json!({"resource_schemas": {"acme_wall": {"version": 0, "block": block}}});
    sandbox.write("schema.json", serde_json::json!({"format_version": "1.0", "provider_schemas": {"registry.test/acme/acme": types}}).to_string());
    sandbox.run(&format!("run --schema schema.json {TOFU} --seed 1 --cases 16")).exits(0);
    sandbox.run("run --schema schema.json --engine builtin --env SAMESTATE_FAULTS=no-leak --fresh --seed 1 --cases 400").exits(1);
    assert!(
        sandbox.read(sandbox.only_finding("no-leak").join("scenario.json")).contains("acme_wall")
    );
}

#[test]
#[ignore = "builds Pulumi and the bridge"]
fn under_pulumi_it_goes_through_the_bridge_and_is_compared() {
    let sandbox = Sandbox::new();
    let settings = crate::support::project("examples/tls/samestate.toml");
    sandbox.run(&format!("provider --config '{}' --resource tls_cert_request --engine pulumi@3.246.0 --seed 1 --cases 8", settings.display())).exits(0);
    let report = sandbox.report();
    assert!(report["subjects"][1]["subject"].as_str().unwrap().contains("bridge@"));
    for (oracle, least) in [("agreement", 12), ("convergence", 12)] {
        assert!(report["oracles"][oracle]["checked"].as_u64().unwrap() >= least, "{report:#}");
    }
}

#[test]
fn calls_overlap_unless_parallelism_forbids_it() {
    let starts = |settings: &str| {
        let sandbox = Sandbox::new();
        let (real, log) = (binary(&sandbox, "hashicorp/null@3.3.0"), sandbox.path("starts"));
        let name = "terraform-provider-null";
        sandbox.script(name, &format!("echo >>'{}'\nexec '{}'", log.display(), real.display()));
        sandbox.write("samestate.toml", format!("[provider]\n{settings}"));
        let flags = "--allow-real-objects --resource null_resource --fresh --seed 1 --cases 24";
        sandbox.run(&format!("provider ./{name} {TOFU} {flags}")).exits(0);
        sandbox.read(log).lines().count()
    };
    // The first process only gives the schema.
    assert_eq!(starts("parallelism = 1"), 2);
    assert!(starts("") > 2);
}

#[test]
fn a_named_example_is_read_whatever_its_extension() {
    let sandbox = Sandbox::new();
    sandbox.write("pet.TF", "resource {");
    let flags = "--dry-run --resource random_pet --examples pet.TF";
    sandbox.run(&format!("provider {RANDOM} {flags}")).exits(0).says("pet.TF:1");
}

#[test]
fn an_example_that_is_a_broken_link_gets_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.write("examples/empty.tf", "");
    std::os::unix::fs::symlink("nowhere", sandbox.path("examples/pet.tf")).unwrap();
    let ran = sandbox.run(&format!("provider {RANDOM} --dry-run --resource random_pet"));
    ran.exits(0).says("Passing over an example").says("pet.tf");
}
