#!/usr/bin/env bash
# Replays a scenario for each of some published fixes, on a release before the fix and one after.
# Usage: benches/changelog.sh [PREFIX]   SAMESTATE names the binary. Exits 1 if any does otherwise than listed.
set -euo pipefail
samestate=${SAMESTATE:-target/release/samestate} folder=$(dirname "$0")/changelog
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

status=0
expect() {
  local fix=$1 engine=$2 wanted=$3 code=0 subject
  read -ra subject <<<"$engine"
  "$samestate" replay "$folder/$fix.json" --fresh --engine "${subject[@]}" --out "$out" >/dev/null 2>&1 || code=$?
  echo "$fix on $engine: exit $code, expected $wanted"
  [ "$code" = "$wanted" ] || status=1
}

# A release may be followed by flags, such as --bridge. A dash stands for one that was not tried.
while IFS=$'\t' read -r fix before after; do
  [[ $fix == "${1-}"* ]] || continue
  [ "$before" = - ] || expect "$fix" "$before" 1
  [ "$after" = - ] || expect "$fix" "$after" 0
done <"$folder/releases.tsv"
exit "$status"
