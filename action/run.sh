#!/usr/bin/env bash
# One job of a nightly run, on any CI system: a search, a shard of one, or the merge of the shards.
#
#   ARGS         the command and its flags, with shell quoting but no expansion [run]
#   SHARD        set in a shard, whose findings then fail the merge and not the shard
#   SHARDS       a folder of the shards' output folders, to merge in place of running ARGS
#   CORPUS       the folder of a corpus to start from and add to
#   FILE         none, pull-request, or issues for both [none]
#   REGRESSIONS  [regressions]
#   SAMESTATE    the binary [samestate]
set -euo pipefail
samestate=${SAMESTATE:-samestate} regressions=${REGRESSIONS:-regressions} file=${FILE:-none} out=samestate-out
case $file in none | pull-request | issues) ;; *) echo "FILE: give none, pull-request or issues" >&2 && exit 2 ;; esac

status=0
if [ -n "${SHARDS:-}" ]; then
  # An artifact that is the only match is downloaded without a folder of its own.
  if [ -f "$SHARDS/report.json" ]; then shards=("$SHARDS"); else shards=("$SHARDS"/*); fi
  "$samestate" merge "${shards[@]}" --out "$out" --regressions "$regressions" ${CORPUS:+--corpus "$CORPUS"} || status=$?
else
  split=$(xargs printf '%s\n' <<<"${ARGS:-run}")
  words=()
  while IFS= read -r word; do words+=("$word"); done <<<"$split"
  # The merge announces each finding once.
  [ -z "${SHARD:-}" ] || unset GITHUB_ACTIONS
  "$samestate" "${words[@]}" --out "$out" ${CORPUS:+--corpus "$CORPUS"} || status=$?
fi

if [ "$file" != none ]; then
  "$(dirname "$0")/file-regressions.sh" "$regressions" "$file"
fi
[ -n "${SHARD:-}" ] && [ "$status" = 1 ] || exit "$status"
