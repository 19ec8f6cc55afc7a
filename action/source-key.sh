#!/usr/bin/env bash
# Prints a cache key that changes whenever the binary would.
set -euo pipefail
cd "$(dirname "$0")/.."
digest=$(find Cargo.* build.rs src strategies hosts regressions templates -type f -exec shasum {} + | sort | shasum)
echo "key=${digest%% *}"
