//! The action's scripts, against a stand-in for `gh` and a remote on this machine.

use std::collections::BTreeMap;

use crate::support::{Sandbox, project, samestate};

#[test]
fn filing_uses_the_token_and_origin_and_adds_to_an_open_pull_request() {
    let sandbox = Sandbox::new();
    // The hook runs with the push's own config, and so sees the header that a server would get.
    let script = format!(
        r#"set -e
export PATH="$PWD/bin:$PATH" FAKE_GITHUB="$PWD/github" GIT_CONFIG_GLOBAL="$PWD/gitconfig" GIT_CONFIG_NOSYSTEM=1
export GITHUB_SERVER_URL=https://forge.test GH_TOKEN=token SAMESTATE='{samestate}' FILE=pull-request
mkdir bin github && cp '{root}/tests/gh.sh' bin/gh && git init -q --bare remote.git
git config --global "url.$PWD/remote.git.insteadOf" https://forge.test/me/fork.git
git init -q checkout && cd checkout && git remote add origin https://forge.test/me/fork.git
git remote add upstream https://forge.test/them/project.git
git config http.https://forge.test/.extraheader "Authorization: the checkout's"
printf '#!/bin/sh\ngit config --get-all http.https://forge.test/.extraheader >../headers\n' >.git/hooks/pre-push
chmod +x .git/hooks/pre-push
git -c user.name=t -c user.email=t@localhost commit -q --allow-empty -m start
for fault in no-leak dependency-order; do
  samestate run --engine builtin --env SAMESTATE_FAULTS=$fault --seed 1 --cases 1000 --fresh --out ../only-shard || true
  SHARDS=../only-shard '{root}/action/run.sh' || [ $? = 1 ]
done"#,
        samestate = samestate(),
        root = project("").display()
    );
    sandbox.shell(&script).exits(0);
    assert_eq!(sandbox.read("github/repository"), "forge.test/me/fork\n");
    assert!(
        sandbox
            .read("headers")
            .ends_with("\n\nAuthorization: basic eC1hY2Nlc3MtdG9rZW46dG9rZW4=\n")
    );
    let body = sandbox.read("github/pull-request");
    assert!(body.contains("no-leak-") && body.contains("dependency-order-"), "{body}");
}

#[test]
fn names_are_valid_and_cache_keys_follow_arguments_and_engines() {
    let sandbox = Sandbox::new();
    let names = |env: &str| -> BTreeMap<String, String> {
        let script = project("action/names.sh");
        let printed = sandbox
            .shell(&format!("SAMESTATE_CACHE=cache {env} '{}'", script.display()))
            .exits(0)
            .stdout;
        printed
            .lines()
            .map(|line| line.split_once('=').unwrap())
            .map(|(k, v)| (k.into(), v.into()))
            .collect()
    };
    let plain = names("");
    assert_eq!(plain["artifact"], "samestate-report");
    assert_eq!(names("SHARD='a:1/4'")["artifact"], "samestate-shard-a-1-of-4");
    assert_ne!(names("ARGS='run --engine tofu@1.9.0'")["job"], plain["job"]);
    sandbox.write("cache/engines/tofu@1.9.0/tofu", "binary");
    assert_ne!(names("")["engines"], plain["engines"]);
}
