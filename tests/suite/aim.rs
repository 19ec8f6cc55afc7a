//! `--feature` and `--without`.

use crate::support::Sandbox;

#[test]
fn every_scenario_has_a_named_feature_and_none_has_one_that_is_left_out() {
    let sandbox = Sandbox::new();
    sandbox.write("samestate.toml", "without = ['Create_Before_Destroy', 'unset-value']");
    for budget in ["--cases 8", "--time 12s --pack 4"] {
        let line =
            format!("run --engine tofu@1.11.5 --seed 1 --feature taint --oracle no-leak {budget}");
        sandbox.run(&line).exits(0).says("Never used: ");
        let report = sandbox.report();
        let used = |feature: &str| report["features"][feature].as_u64().unwrap();
        assert!(used("taint") > 0 && used("taint") == report["scenarios"], "{report:#}");
        assert_eq!((used("create-before-destroy"), used("unset-value")), (0, 0));
    }
}

#[test]
fn an_aim_that_cannot_be_met_is_refused() {
    let sandbox = Sandbox::new();
    let refused = |flags: &str| sandbox.run(&format!("run --cases 1 --engine {flags}")).exits(2);
    refused("builtin --feature dirft").says("did you mean `drift`?");
    refused("builtin --feature drift --without map,drift").says("`drift` is both");
    refused("builtin --feature exclude").says("no subject has the feature `exclude`");
    refused("builtin --feature ignore-key --without map")
        .says("no scenario can be made without map");
    sandbox.write("samestate.toml", "\nfeatures = ['dirft']");
    refused("builtin").says("samestate.toml:2").says("did you mean `drift`?");
}

#[test]
fn the_features_are_listed_with_their_releases() {
    let listed = Sandbox::new().run("explain features").exits(0);
    listed.says("OpenTofu from 1.9, Pulumi from 3.158").says("Dozens of instances.");
}
