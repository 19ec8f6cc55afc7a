#!/usr/bin/env bash
# Stands in for as much of `gh` as action/file-regressions.sh uses. It keeps the open pull request's
# body, the issues' titles, the repository and a log of calls in $FAKE_GITHUB.
set -euo pipefail
echo "$*" >>"$FAKE_GITHUB/calls"
echo "${GH_REPO:?gh would choose a repository by itself}" >"$FAKE_GITHUB/repository"
command="$1 $2" title="" body=""
while [ $# -gt 0 ]; do
  case $1 in
    --title) title=$2 ;;
    --body-file | --field) body=$(cat "${2#body=@}") ;;
  esac
  shift
done
case $command in
  "pr list") if [ -e "$FAKE_GITHUB/pull-request" ]; then echo '[{"number": 1, "isCrossRepository": false}]'; else echo '[]'; fi ;;
  "pr create") [ ! -e "$FAKE_GITHUB/pull-request" ] && echo "$body" >"$FAKE_GITHUB/pull-request" ;;
  "api repos/{owner}/{repo}/pulls/1") [ -e "$FAKE_GITHUB/pull-request" ] && echo "$body" >"$FAKE_GITHUB/pull-request" ;;
  "issue list") touch "$FAKE_GITHUB/issues" && jq --raw-input '{title: .}' "$FAKE_GITHUB/issues" | jq --slurp . ;;
  "issue create") echo "$title" >>"$FAKE_GITHUB/issues" ;;
  *) echo "gh $command is not stood in for" >&2 && exit 1 ;;
esac
