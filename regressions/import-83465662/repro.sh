#!/bin/sh
# random_id.prefix: an import plans a change
# Found on tofu@1.11.5 hashicorp/random@3.9.0. It makes real objects, and destroys them. PROVIDER may name the provider's binary, and PROVIDER_TF a file with its block.
# Usage: repro.sh ENGINE. DEBUG_LOG may give the full path of a debug log to write.
# Exits 1 if the bug shows, 0 if it does not, and 125 if the set-up fails.
set -u
give_up() { printf 'set-up failed: %s\n' "$1" >&2; exit 125; }
locate() {
  found=$(command -v "$1") || give_up "there is no executable $1"
  case $found in /*) printf '%s' "$found" ;; *) printf '%s' "$PWD/$found" ;; esac
}
[ $# -eq 1 ] || give_up 'usage: repro.sh ENGINE'
case $1 in
  */*) ;;
  *@*) set -- "$("${SAMESTATE:-samestate}" engines "$1" || echo "$1")" ;;
esac
engine=$(locate "$1") || exit 125
provider=${PROVIDER:-}
[ -n "$provider" ] || provider=$("${SAMESTATE:-samestate}" engines --provider hashicorp/random@3.9.0 2>/dev/null)
[ -z "$provider" ] || provider=$(locate "$provider") || give_up 'name the provider in PROVIDER'
block=$([ -z "${PROVIDER_TF:-}" ] || cat "$PROVIDER_TF") || give_up 'cannot read PROVIDER_TF'
work=$(mktemp -d) || give_up 'no temporary folder'
trap 'rm -rf "$work"' EXIT
trap 'exit 125' INT TERM
cd "$work" || give_up 'no temporary folder'
[ -z "${DEBUG_LOG:-}" ] || { : >"$DEBUG_LOG" && ln -s "$DEBUG_LOG" debug.log; }
# Your own settings for the engine could change the verdict.
for name in $(env | sed -n 's/^\(TF_[A-Za-z0-9_]*\)=.*/\1/p'); do
  case $name in TF_CLI_CONFIG_FILE | TF_PLUGIN_CACHE_DIR | TF_TOKEN_*) ;; *) unset "$name" ;; esac
done
export CHECKPOINT_DISABLE=1 TF_INPUT=0 TF_CLI_ARGS=-no-color
run() {
  printf '\n$ %s %s\n' "${engine##*/}" "$*"
  "$engine" "$@" >out 2>&1
  status=$?
  cat out
  return "$status"
}
mkdir check && echo 'output "a" { value = 1 }' >check/main.tf
(cd check && "$engine" apply -auto-approve && [ -s terraform.tfstate ]) >out 2>&1 ||
  { cat out; give_up 'the engine cannot apply a trivial config'; }
[ ! -e debug.log ] || export TF_LOG=trace TF_LOG_PATH="$PWD/debug.log"
printf '%s\n' "$block" >provider.tf
cat >terraform.tf <<'END_OF_FILE'
terraform {
  required_providers {
    random = { source = "hashicorp/random", version = "3.9.0" }
  }
}
END_OF_FILE
if [ -n "$provider" ]; then
  ln -s "$provider" terraform-provider-random
  printf 'provider_installation { dev_overrides { "hashicorp/random" = "%s" } }\n' "$PWD" >cli.tfrc
  export TF_CLI_CONFIG_FILE=cli.tfrc
  run validate || give_up 'the provider does not start'
else
  run init || give_up 'cannot install the provider; name its binary in PROVIDER'
fi

# Step 1
cat >main.tf <<'END_OF_FILE'
resource "random_id" "a" {
  byte_length = 8
  prefix      = "eA=="
}
END_OF_FILE
run apply -auto-approve || give_up 'step 1; if the provider needs a block, name its file in PROVIDER_TF'

# Step 2
cat >main.tf <<'END_OF_FILE'
resource "random_id" "a" {
  byte_length = 8
  prefix      = "eA=="
}

import {
  to = random_id.a_imported
  id = random_id.a.id
}

resource "random_id" "a_imported" {
  byte_length = 8
  prefix      = "eA=="
}
END_OF_FILE
run plan || give_up 'step 2'
cp out last

echo
if grep -qE '# random_id\.a_imported (must|will|is tainted, so must) be replaced' last; then
  printf '%s\n' 'BUG: random_id.prefix: an import plans a change (step 2, a.prefix).'
  exit 1
fi
printf '%s\n' 'OK: the bug did not show.'
