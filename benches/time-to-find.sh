#!/usr/bin/env bash
# How soon a blind run has a shrunk finding of one kind, for each of several seeds.
# Usage: benches/time-to-find.sh SEEDS PATTERN RUN_FLAG...   Needs jq. SAMESTATE names the binary.
# PATTERN is a regular expression, matched against "ID: SUMMARY". The limit is 120 s a seed.
set -euo pipefail
seeds=$1 pattern=$2
shift 2
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

found() {
  jq -er --arg pattern "$pattern" \
    'first(.findings[] | select("\(.id): \(.summary)" | test($pattern))) | "\(.found_after_s) s  \(.id): \(.summary)"' \
    "$1/report.json" 2>/dev/null
}

for seed in $(seq "$seeds"); do
  "${SAMESTATE:-target/release/samestate}" run --fresh --time 120s --seed "$seed" --out "$out/$seed" "$@" >/dev/null 2>&1 &
  while kill -0 $! 2>/dev/null && ! found "$out/$seed" >/dev/null; do sleep 0.5; done
  kill $! 2>/dev/null || true
  wait $! || true
  echo "seed $seed: $(found "$out/$seed" || echo 'not found')"
done
