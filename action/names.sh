#!/usr/bin/env bash
# Prints the action's cache keys and the name of its artifact, as NAME=VALUE lines.
#
#   ARGS, SHARD      the inputs of those names
#   SAMESTATE_CACHE  where engines are installed
set -euo pipefail
digest() { shasum | cut -c1-16; }

# An artifact's name cannot have a slash, nor a key a comma.
shard=$(printf '%s' "${SHARD:-}" | sed 's|/|-of-|g' | tr -c 'A-Za-z0-9._-' '-')
echo "artifact=samestate-${shard:+shard-}${shard:-report}"

# It changes whenever the binary would.
echo "source=$(cd "$(dirname "$0")/.." && find Cargo.* build.rs src strategies hosts regressions templates -type f -exec shasum {} + | sort | digest)"

# Jobs with other arguments need other engines, and a job's cache is saved again when it has gained one.
echo "job=$shard-$(printf '%s' "${ARGS:-run}" | digest)"
mkdir -p "$SAMESTATE_CACHE"
echo "engines=$(cd "$SAMESTATE_CACHE" && find . -type f -size +0 ! -path './workshop/*' ! -path './baselines/*' | sort | digest)"
