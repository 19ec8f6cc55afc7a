#!/usr/bin/env bash
# Three nights of a repository that runs samestate, on real engines: two shards a night, merged and
# filed by the scripts that the action runs, against a local remote and a stand-in for `gh`.
# Usage: tests/nights.sh    SAMESTATE names the binary. Needs git and jq.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
export SAMESTATE=${SAMESTATE:-$root/target/release/samestate}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

expect() { [ "$2" = "$3" ] || { echo "FAILED: $1: expected $2, got $3" >&2; cat "$work/log" >&2; exit 1; }; }

mkdir bin github
cp "$root/tests/gh.sh" bin/gh
export PATH=$work/bin:$PATH FAKE_GITHUB=$work/github GIT_CONFIG_GLOBAL=$work/gitconfig GIT_CONFIG_NOSYSTEM=1
unset GITHUB_ACTIONS GITHUB_REF_NAME
printf '[user]\nname = maintainer\nemail = maintainer@localhost\n[init]\ndefaultBranch = main\n' >gitconfig
git init --quiet --bare remote.git
git clone --quiet remote.git maintainer 2>/dev/null
# The release has bugs that are rarer than the one that this oracle sees, and a night that met one
# of those for the first time would rightly fail.
printf 'format = 1\nshipped_regressions = false\noracles = ["no-leak"]\nfeatures = ["toggle-lifecycle"]\ncases = 200\n' >maintainer/samestate.toml
git -C maintainer add . && git -C maintainer commit --quiet -m "Add samestate" && git -C maintainer push --quiet origin main

# Each job has a checkout of its own. Prints the exit code of the merge.
night() {
  local name=$1 engine=$2 seed=$3 status=0
  mkdir "$work/$name"
  for job in 1 2 merge; do git clone --quiet remote.git "$work/$name-$job"; done
  for shard in 1 2; do
    (cd "$work/$name-$shard" && SHARD=$shard ARGS="run --engine $engine --seed $seed --shard $shard/2" "$root/action/run.sh") >>log 2>&1
    mv "$work/$name-$shard/samestate-out" "$work/$name/$shard"
  done
  (cd "$work/$name-merge" && SHARDS=$work/$name FILE=issues "$root/action/run.sh") >>log 2>&1 || status=$?
  echo "$status"
}
report() { jq -r "$2" "$work/$1-merge/samestate-out/report.json"; }
filed() { git -C remote.git ls-tree --name-only "$1:regressions" | xargs; }
count() { grep -c "^$1" github/calls || true; }

expect "night one fails" 1 "$(night one terraform@1.8.5 "${SEED_ONE:-3}")"
found=$(report one '[.findings[].id] | sort | join(" ")')
with_variants=$(report one '[.findings[] | .id, .variants[]?.id] | sort | join(" ")')
expect "it files what it found" "$with_variants" "$(filed samestate/regressions)"
expect "as one pull request" 1 "$(count 'pr create')"
expect "and an issue each" "$(wc -w <<<"$found" | xargs)" "$(count 'issue create')"

# Filing the same again, as a second night before any triage would, changes nothing.
head=$(git -C remote.git rev-parse samestate/regressions)
(cd one-merge && "$root/action/file-regressions.sh" regressions issues) >>log 2>&1
expect "nothing is filed twice" "$head 1 $(wc -w <<<"$found" | xargs)" \
  "$(git -C remote.git rev-parse samestate/regressions) $(count 'pr create') $(count 'issue create')"

(
  cd maintainer
  git pull --quiet origin samestate/regressions
  for id in $found; do "$SAMESTATE" triage "$id" known --note "Seen on the first night."; done
  git commit --quiet --all -m "Triage" && git push --quiet origin main
) >>log 2>&1
rm github/pull-request

expect "night two passes" 0 "$(night two terraform@1.8.5 "${SEED_TWO:-5}")"
expect "it meets them again" true "$(report two '[.findings[].repeats] | add > 0')"
expect "and knows them" "$found" "$(report two '[.findings[] | select(.status == "known").id] | sort | join(" ")')"
expect "it files no duplicate" 1 "$(count 'pr create')"

expect "night three passes" 0 "$(night three terraform@1.9.8 3)"
expect "it reports them as fixed" "$found" "$(report three '[.regressions[] | select(.outcome == "fixed").id] | sort | join(" ")')"
expect "and files that" "2 $(wc -w <<<"$found" | xargs)" "$(count 'pr create') $(grep -c 'fixed on terraform 1.9.8' github/pull-request)"
echo "Three nights went as they should, with: $found"
