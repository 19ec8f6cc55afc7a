//! The whole way through, on the release of Terraform that leaks a replaced object.

use samestate::Scenario;

use crate::support::Sandbox;

#[test]
fn the_leak_is_found_shrunk_and_reproduced() {
    let sandbox = Sandbox::new();
    sandbox.run("run --engine terraform@1.8.5 --seed 1 --cases 200 --fresh").exits(1);
    assert!(!sandbox.path("regressions").exists());
    let folder = sandbox.only_finding("create-before-destroy");
    let scenario = Scenario::load(folder.join("scenario.json")).unwrap();
    assert_eq!(scenario.steps.iter().map(|step| step.resources.len()).collect::<Vec<_>>(), [1, 1]);

    let issue = std::fs::read_to_string(folder.join("issue.md")).unwrap();
    for part in [
        "Terraform v1.8.5\non ",
        "In step 2, the replacement of `terraform_data.a` should delete, then create.",
        "Apply complete! Resources: 1 added, 0 changed, 0 destroyed.",
        "create_before_destroy = true",
        "-refresh=false",
        "## Expected",
        "5 of 5 runs",
    ] {
        assert!(issue.contains(part), "no {part} in\n{issue}");
    }
    assert!(sandbox.read(folder.join("debug.log")).contains("[TRACE]"));
    sandbox.reproduce(&folder, "terraform@1.8.5", false).exits(1).says("BUG");
    sandbox.reproduce(&folder, "terraform@1.9.8", false).exits(0).says("OK");

    let replay =
        |flags: &str| sandbox.run(&format!("replay '{}' --out again {flags}", folder.display()));
    replay("--fresh --engine terraform@1.8.5").exits(1);
    replay("--fresh --engine terraform@1.9.8 --engine tofu@1.11.5").exits(0);
    replay("--engine terraform@1.8.5").exits(0).says("known");
}
