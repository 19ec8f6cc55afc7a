#!/usr/bin/env bash
# Replays a scenario for each of some published fixes, on a release before the fix and one after.
# Usage: benches/changelog.sh   SAMESTATE names the binary. Exits 1 if any does otherwise than listed.
set -euo pipefail
samestate=${SAMESTATE:-target/release/samestate} folder=$(dirname "$0")/changelog
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

status=0
expect() {
  local fix=$1 engine=$2 wanted=$3 code=0
  "$samestate" replay "$folder/$fix.json" --fresh --engine "$engine" --out "$out" >/dev/null 2>&1 || code=$?
  echo "$fix on $engine: exit $code, expected $wanted"
  [ "$code" = "$wanted" ] || status=1
}

# A dash stands for a release that could not be installed.
while read -r fix before after; do
  [ "$before" = - ] || expect "$fix" "$before" 1
  [ "$after" = - ] || expect "$fix" "$after" 0
done <"$folder/releases.tsv"
exit "$status"
