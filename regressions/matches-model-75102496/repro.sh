#!/bin/sh
# it plans an update in place of a replacement (force-new, map, unset-value, zero)
# Found on tofu@1.11.5 sdkv2. Needs samestate, on PATH or in $SAMESTATE, as the provider.
# Usage: repro.sh ENGINE
# Exits 1 if the bug shows, 0 if it does not, and 125 if the set-up fails.
set -u
give_up() { printf 'set-up failed: %s\n' "$1" >&2; exit 125; }
locate() {
  found=$(command -v "$1") || give_up "there is no executable $1"
  case $found in /*) printf '%s' "$found" ;; *) printf '%s' "$PWD/$found" ;; esac
}
[ $# -eq 1 ] || give_up 'usage: repro.sh ENGINE'
samestate=$(locate "${SAMESTATE:-samestate}") || exit 125
case $1 in builtin | *@*) engine=$1 ;; *) engine=$(locate "$1") || exit 125 ;; esac
work=$(mktemp -d) || give_up 'no temporary folder'
trap 'rm -rf "$work"' EXIT
trap 'exit 125' INT TERM
cd "$work" || give_up 'no temporary folder'
set -- --engine "$engine" --layer sdkv2
cat >scenario.json <<'END_OF_FILE'
{
  "format": 1,
  "schemas": {
    "thing": {
      "attributes": {
        "tags": {
          "type": {
            "map": "string"
          },
          "force_new": true
        }
      }
    }
  },
  "steps": [
    {
      "command": "apply",
      "resources": [
        {
          "name": "a",
          "type": "thing",
          "values": {
            "tags": {
              "m": ""
            }
          }
        }
      ]
    },
    {
      "command": "apply",
      "resources": [
        {
          "name": "a",
          "type": "thing",
          "values": {
            "tags": {
              "k": ""
            }
          }
        }
      ]
    }
  ]
}
END_OF_FILE
cat >terraform.tf <<'END_OF_FILE'
terraform {
  required_providers {
    sim = { source = "samestate.test/samestate/sim" }
  }
}
END_OF_FILE

# Step 1
cat >main.tf <<'END_OF_FILE'
resource "sim_thing" "a" {
  label = "a"
  tags  = { m = "" }
}
END_OF_FILE
"$samestate" provide "$@" --step 1 scenario.json -- apply -auto-approve || give_up 'step 1'

# Step 2
cat >main.tf <<'END_OF_FILE'
resource "sim_thing" "a" {
  label = "a"
  tags  = { k = "" }
}
END_OF_FILE
"$samestate" provide "$@" --step 2 scenario.json -- apply -auto-approve

# The verdict takes the cloud's ledger, so the oracle gives it.
"$samestate" replay "$@" --bisect --oracle matches-model --out out scenario.json
case $? in
  0) printf '%s\n' 'OK: the bug did not show.' ;;
  1) printf '%s\n' 'BUG: it plans an update in place of a replacement (step 2, a).'; exit 1 ;;
  *) give_up 'the replay was inconclusive' ;;
esac
