#!/usr/bin/env bash
# Files what a run changed under a folder of regressions as one pull request, in the repository that
# is checked out. While that stays open it is added to, and what people have changed in it is kept.
# Usage: file-regressions.sh [FOLDER] [pull-request | issues]    Needs git, gh and jq.
set -euo pipefail
folder=$(git rev-parse --show-prefix)${1:-regressions} mode=${2:-pull-request}
branch=${SAMESTATE_BRANCH:-samestate/regressions}
cd "$(git rev-parse --show-toplevel)"
[ -d "$folder" ] || { echo "Nothing to file."; exit 0; }
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Left to itself, gh takes a fork's upstream for the repository.
origin=$(git config remote.origin.url)
case $origin in
  *:*) GH_REPO=$(sed -E 's|^[a-z+]+://||; s|^[^/]*@||; s|:[0-9]+/|/|; s|:|/|; s|/$||; s|\.git$||' <<<"$origin") ;;
  *) GH_REPO=${GITHUB_REPOSITORY:-$origin} ;;
esac
export GH_REPO

# The token takes the place of whatever the checkout left. In the environment, no process list shows it.
if [ -n "${GH_TOKEN:-}" ]; then
  header=http.${GITHUB_SERVER_URL:-https://github.com}/.extraheader count=${GIT_CONFIG_COUNT:-0}
  for value in "" "Authorization: basic $(printf 'x-access-token:%s' "$GH_TOKEN" | base64 | tr -d '\n')"; do
    export "GIT_CONFIG_KEY_$count=$header" "GIT_CONFIG_VALUE_$count=$value"
    count=$((count + 1))
  done
  export GIT_CONFIG_COUNT=$count
fi

number=$(gh pr list --head "$branch" --state open --json number,isCrossRepository | jq '[.[] | select(.isCrossRepository | not)][0].number // empty')
parent=$(git rev-parse HEAD)
if [ -n "$number" ]; then
  git fetch --quiet origin "refs/heads/$branch"
  parent=$(git rev-parse FETCH_HEAD)
fi

# An index of our own, so that the checkout is left as it is.
export GIT_INDEX_FILE=$scratch/index
git read-tree HEAD
git add --all -- "$folder" ":(exclude,glob)**/.samestate-draft*" ":(exclude,glob)**/.samestate-draft*/**"
tonight=$(git write-tree)

# The ids of the regressions that differ between two trees.
changed() { git diff --name-only --relative="${folder%/}/" "$1" "$2" | sed -n 's|^\([a-z0-9-]*\)/.*|\1|p' | sort -u; }
tree_of() { git rev-parse --quiet --verify "$1:${folder%/}/$2" || true; }

git read-tree "$parent"
for id in $(changed HEAD "$tonight"); do
  if [ "$(tree_of "$parent" "$id")" = "$(tree_of HEAD "$id")" ] || [ -z "$(tree_of "$parent" "$id")" ]; then
    git add --all -- "$folder/$id"
  fi
done
tree=$(git write-tree)
if [ "$tree" = "$(git rev-parse "$parent^{tree}")" ]; then
  echo "Nothing new to file."
else
  commit=$(git -c user.name=samestate -c user.email=samestate@localhost commit-tree "$tree" -p "$parent" -m "Update the samestate regressions")
  # With no pull request open, the branch is only what an old one left behind.
  [ -n "$number" ] || commit=+$commit
  git push --quiet origin "$commit:refs/heads/$branch"
  {
    echo "samestate filed or updated these regressions. Each folder has an \`issue.md\` and a \`repro.sh\`."
    echo "A new one fails every run until it is fixed, or triaged with \`samestate triage ID known --link URL\`."
    for id in $(changed HEAD "$tree"); do
      [ -n "$(tree_of "$tree" "$id")" ] || continue
      # Indented, it is a block of code whatever it holds.
      printf '\n    %s\n' "$id"
      # A regression that ships with samestate has only the additions here.
      record=$(tree_of "$tree" "$id/regression.json")
      git show "${record:-$(tree_of "$tree" "$id/additions.json")}" |
        jq -r '.summary // empty, (.sightings[]? | "\(.status) on \(.subject.engine) \(.subject.version)") | "      " + gsub("[[:cntrl:]]"; " ")'
    done
  } >"$scratch/body.md"
  if [ -n "$number" ]; then
    # `gh pr edit` also reads the reviewers, which a workflow's token may not if one is a team.
    gh api "repos/{owner}/{repo}/pulls/$number" --silent --method PATCH --field "body=@$scratch/body.md"
  else
    gh pr create --head "$branch" --base "${GITHUB_REF_NAME:-$(git branch --show-current)}" --title "Regressions found by samestate" --body-file "$scratch/body.md"
  fi
fi

[ "$mode" = issues ] || exit 0
for id in $(changed HEAD "$tonight"); do
  is_new=$(jq '.same_as == null and any(.sightings[]; .status == "new")' "$folder/$id/regression.json" 2>/dev/null || true)
  [ "$is_new" = true ] || continue
  is_filed=$(gh issue list --state all --search "$id in:title" --json title | jq --arg id "$id" 'any(.[]; .title | contains($id))')
  [ "$is_filed" = true ] || gh issue create --title "samestate: $id" --body-file "$folder/$id/issue.md"
done
