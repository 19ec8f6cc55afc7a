#!/usr/bin/env bash
# Blind runs on an old release: which filed regressions each finds again, and how soon.
# Usage: benches/rediscovery.sh ENGINE@VERSION SEED...   Needs jq. SAMESTATE names the binary.
# A run lasts TIME [10m], or until it has every regression whose id matches WANTED [all on record there].
set -euo pipefail
samestate=${SAMESTATE:-target/release/samestate} engine=$1
shift
out=${OUT:-$(mktemp -d)}
[ -n "${OUT:-}" ] || trap 'rm -rf "$out"' EXIT
mkdir -p "$out"

# Those that show on this release, by a replay of their scenarios, each with its merged forms.
"$samestate" replay --engine "$engine" --out "$out/replay" >/dev/null 2>&1 || true
jq --slurp --slurpfile replay "$out/replay/report.json" --arg wanted "${WANTED:-}" \
  '. as $all | map(select(.id | IN($replay[0].findings[].id) and test($wanted))
    | .id as $id | .fingerprints += [$all[] | select(.same_as == $id).fingerprints[]])' regressions/*/regression.json >"$out/wanted.json"

# Each wanted regression, with the time of the first finding that one of its fingerprints stands for.
table() {
  cat "$1"/findings/*/regression.json 2>/dev/null | jq --slurp --slurpfile report "$1/report.json" --slurpfile wanted "$out/wanted.json" '
    def stands_for($found): .symptom == $found.symptom and
      (.features == $found.features or (.or_more and (.features - $found.features) == []));
    . as $findings | $wanted[0] | map(. as $filed | {id, summary, after: (
      [$findings[] | . as $one | select(any($filed.fingerprints[]; stands_for($one.fingerprints[0])))
        | $report[0].findings[] | select(.id == $one.id).found_after_s] | min)})'
}

for seed; do
  "$samestate" run --fresh --engine "$engine" --time "${TIME:-10m}" --seed "$seed" --out "$out/$seed" >"$out/$seed.log" 2>&1 &
  while kill -0 $! 2>/dev/null && ! table "$out/$seed" 2>/dev/null | jq -e 'all(.after)' >/dev/null; do sleep 5; done
  kill $! 2>/dev/null || true
  wait $! || true
  table "$out/$seed" | jq -r --arg run "$engine seed $seed" '.[] | "\($run)  \(.after // "missed")  \(.id): \(.summary)"'
done
