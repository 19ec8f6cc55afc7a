#!/bin/sh
# A resource gets an update in place of a replacement, given an empty value, a map and an attribute that forces replacement
# Found on pulumi@3.280.0 sdkv2 bridge@3.133.0. Needs samestate, on PATH or in $SAMESTATE, as the provider.
# Usage: repro.sh ENGINE. DEBUG_LOG may give the full path of a debug log to write.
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
[ -z "${DEBUG_LOG:-}" ] || { : >"$DEBUG_LOG" && ln -s "$DEBUG_LOG" debug.log; }
set -- --engine "$engine" --layer sdkv2 --bridge 3.133.0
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
          },
          "create_before_destroy": true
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
          },
          "create_before_destroy": true
        }
      ]
    }
  ]
}
END_OF_FILE

# Step 1
cat >program.yaml <<'END_OF_FILE'
resources:
  a:
    type: "sim:index:sim_thing"
    properties:
      label: a
      tags:
        m: ""
END_OF_FILE
"$samestate" provide "$@" --step 1 scenario.json -- up --yes --skip-preview --refresh || give_up 'step 1'

# Step 2
cat >program.yaml <<'END_OF_FILE'
resources:
  a:
    type: "sim:index:sim_thing"
    properties:
      label: a
      tags:
        k: ""
END_OF_FILE
"$samestate" provide "$@" --step 2 scenario.json -- up --yes --skip-preview --refresh
cat >regression.json <<'END_OF_FILE'
{
  "format": 3,
  "id": "matches-model-67f18987",
  "summary": "A resource gets an update in place of a replacement, given an empty value, a map and an attribute that forces replacement",
  "severity": "major",
  "reproduces": {
    "failures": 5,
    "runs": 5
  },
  "fingerprints": [
    {
      "oracle": "matches-model",
      "symptom": {
        "code": "plans-instead",
        "parameters": [
          "update",
          "replacement"
        ]
      },
      "features": [
        "create-before-destroy",
        "force-new",
        "map",
        "unset-value",
        "zero"
      ]
    }
  ],
  "sightings": [
    {
      "status": "new",
      "subject": {
        "engine": "pulumi",
        "version": "3.280.0",
        "layer": "sdkv2",
        "bridge": "3.133.0"
      }
    }
  ]
}
END_OF_FILE

# The verdict takes the cloud's ledger, so the oracle gives it.
"$samestate" replay --bisect --oracle matches-model "$@" --out out scenario.json
case $? in
  0) printf '%s\n' 'OK: the bug did not show.' ;;
  1) printf '%s\n' 'BUG: it plans an update in place of a replacement (step 2, a).'; exit 1 ;;
  *) give_up 'the replay was inconclusive' ;;
esac
