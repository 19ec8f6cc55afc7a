#!/bin/sh
# After a failure, an apply leaves an instance with no object, given a failed write and --replace
# Found on pulumi@3.116.1. Needs samestate, on PATH or in $SAMESTATE, as the provider.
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
set -- --engine "$engine" 
cat >scenario.json <<'END_OF_FILE'
{
  "format": 1,
  "schemas": {
    "thing": {
      "attributes": {}
    }
  },
  "steps": [
    {
      "command": "apply",
      "resources": [
        {
          "name": "a",
          "type": "thing"
        }
      ]
    },
    {
      "command": "apply",
      "replace": [
        "a"
      ],
      "faults": [
        {
          "resource": "a",
          "operation": "create"
        }
      ],
      "resources": [
        {
          "name": "a",
          "type": "thing"
        }
      ]
    },
    {
      "command": "apply",
      "resources": [
        {
          "name": "a",
          "type": "thing"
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
    options:
      deleteBeforeReplace: true
END_OF_FILE
"$samestate" provide "$@" --step 1 scenario.json -- up --yes --skip-preview --refresh || give_up 'step 1'

# Step 2
# First, the cloud is set to fail each create of a, with no effect.
"$samestate" provide "$@" --step 2 scenario.json -- up --yes --skip-preview --refresh --replace=urn:pulumi:test::samestate::sim:index:sim_thing::a

# Step 3
"$samestate" provide "$@" --step 3 scenario.json -- up --yes --skip-preview --refresh
cat >regression.json <<'END_OF_FILE'
{
  "format": 3,
  "id": "recovery-e77d9657",
  "summary": "After a failure, an apply leaves an instance with no object, given a failed write and --replace",
  "severity": "major",
  "reproduces": {
    "failures": 5,
    "runs": 5
  },
  "fingerprints": [
    {
      "oracle": "recovery",
      "symptom": {
        "code": "stays-absent"
      },
      "features": [
        "fail-before",
        "replace"
      ]
    }
  ],
  "sightings": [
    {
      "status": "new",
      "subject": {
        "engine": "pulumi",
        "version": "3.116.1"
      }
    }
  ]
}
END_OF_FILE

# The verdict takes the cloud's ledger, so the oracle gives it.
"$samestate" replay --bisect --oracle recovery "$@" --out out scenario.json
case $? in
  0) printf '%s\n' 'OK: the bug did not show.' ;;
  1) printf '%s\n' 'BUG: after a failure, an apply leaves an instance with no object (step 3, a).'; exit 1 ;;
  *) give_up 'the replay was inconclusive' ;;
esac
