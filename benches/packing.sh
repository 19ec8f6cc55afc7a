#!/usr/bin/env bash
# Steps checked a second, packed and with one scenario a call, side by side.
# Usage: benches/packing.sh [ENGINE]...   Needs jq. SAMESTATE names the binary.
set -euo pipefail
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

rate() {
  "${SAMESTATE:-target/release/samestate}" run --seed 1 --out "$out" --regressions "$out/filed" "$@" >/dev/null 2>&1 || [ $? -eq 1 ]
  jq '.steps / .seconds * 10 | round / 10' "$out/report.json"
}

[ $# -gt 0 ] || set -- terraform@1.15.5 tofu@1.11.5
for engine; do
  packed=$(rate --engine "$engine" --cases 600)
  single=$(rate --engine "$engine" --cases 40 --pack 1)
  echo "$engine: $packed steps/s packed, $single alone, $(jq -n "$packed / $single | round") times"
done
