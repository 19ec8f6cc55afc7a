//! The oracles against `builtin`: silent when it is right, and each catches the fault meant for it.

use itertools::Itertools;

use crate::support::Sandbox;

/// These take a real provider.
const OF_PROVIDERS: [&str; 5] = ["upgrade", "import", "deletion", "outside-edit", "data-source"];

/// These take Terraform or OpenTofu.
const OF_HCL: [&str; 5] =
    ["expressions", "mistakes", "ephemeral", "provider-calls", "printed-plan"];

/// These take Pulumi, or an SDK's layer.
const OF_PULUMI_OR_SDKS: [&str; 4] = ["hooks", "policies", "stored-inputs", "raw-config"];

/// These apply to few scenarios of the core language, or to none.
const SELDOM_APPLIED: [&str; 3] = ["secrecy", "recovery", "equivalence"];

/// `builtin` has a fault named after each. That of `equivalence` also breaks more specific rules.
fn oracles() -> Vec<String> {
    let listing = Sandbox::new().run("explain").exits(0).stdout;
    listing
        .lines()
        .filter(|line| {
            !line.starts_with(' ')
                && !OF_PROVIDERS.contains(line)
                && !OF_HCL.contains(line)
                && !OF_PULUMI_OR_SDKS.contains(line)
                && *line != "equivalence"
        })
        .map(str::to_owned)
        .sorted()
        .collect()
}

fn oracles_that_fire(faults: &[String]) -> Vec<String> {
    let sandbox = Sandbox::new();
    sandbox
        .run(&format!(
            "run --engine builtin --env SAMESTATE_FAULTS={} --fresh --seed 1 --cases 2500",
            faults.join(",")
        ))
        .exits(1);
    sandbox
        .findings()
        .iter()
        .map(|finding| finding["oracle"].as_str().unwrap().to_owned())
        .sorted()
        .collect()
}

#[test]
fn with_no_fault_it_is_clean_and_every_oracle_applies() {
    let sandbox = Sandbox::new();
    sandbox.run("run --engine builtin --fresh --seed 1 --cases 4000").exits(0);
    for (oracle, counts) in sandbox.report()["oracles"].as_object().unwrap() {
        assert_eq!(counts["violated"], 0, "{oracle}");
        assert!(
            SELDOM_APPLIED.contains(&oracle.as_str()) || counts["checked"].as_u64().unwrap() >= 40,
            "{oracle} applied to {} scenarios",
            counts["checked"]
        );
    }
}

#[test]
fn each_fault_is_one_finding_of_its_own_oracle() {
    for fault in oracles().chunks(1) {
        assert_eq!(oracles_that_fire(fault), fault);
    }
}

#[test]
fn a_fault_that_shows_in_an_equivalent_program_is_caught() {
    let sandbox = Sandbox::new();
    sandbox.run("run --engine builtin --env SAMESTATE_FAULTS=equivalence --oracle equivalence --fresh --seed 2 --cases 4000").exits(1);
    sandbox.only_finding("equivalence");
}

/// Each fault with the next, or with `SAMESTATE_ALL_PAIRS` set, with every other.
#[test]
#[ignore = "takes minutes"]
fn any_two_faults_are_two_findings() {
    let (faults, takes_all) = (oracles(), std::env::var_os("SAMESTATE_ALL_PAIRS").is_some());
    let pairs = if takes_all {
        faults.into_iter().combinations(2).collect_vec()
    } else {
        faults.windows(2).map(Vec::from).collect()
    };
    let outcomes = pairs.into_iter().map(|faults| (oracles_that_fire(&faults), faults));
    assert_eq!(outcomes.filter(|(fired, faults)| fired != faults).collect_vec(), []);
}

#[test]
fn jobs_do_not_change_what_is_checked() {
    let counts = |jobs: u8| {
        let sandbox = Sandbox::new();
        sandbox
            .run(&format!("run --engine builtin --fresh --seed 5 --cases 500 --jobs {jobs}"))
            .exits(0);
        ["scenarios", "steps", "oracles", "features"].map(|key| sandbox.report()[key].clone())
    };
    assert_eq!(counts(1), counts(3));
}

#[test]
fn a_matrix_names_the_setting_that_switches_a_finding_on() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "samestate.toml",
        r#"
        [matrix]
        engine = ["builtin"]
        env.SAMESTATE_FAULTS.values = ["", "no-leak"]
        env.HARMLESS = { changes = "nothing" }
    "#,
    );
    assert_eq!(sandbox.run("matrix --list").exits(0).stdout.lines().count(), 4);
    sandbox.run("matrix --fresh --seed 1 --cases 600 --oracle no-leak").exits(1);
    let findings = sandbox.findings();
    assert_eq!(findings.len(), 1);
    assert_eq!(findings[0]["setting"], "only with SAMESTATE_FAULTS=no-leak");
    assert_eq!(
        findings[0]["grid"].as_object().unwrap().values().filter(|shows| **shows == true).count(),
        2
    );
    let flags = &sandbox.report()["flags"];
    let effects = |flag: &str, sort: &str| flags[flag][sort].as_object().unwrap().len();
    assert!(effects("SAMESTATE_FAULTS=no-leak", "breaks") > 0, "{flags}");
    assert_eq!(["breaks", "mends", "changes"].map(|sort| effects("HARMLESS", sort)), [0; 3]);
}
