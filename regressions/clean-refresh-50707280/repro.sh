#!/bin/sh
# A refresh after an apply reports a change, given a wildcard in ignoreChanges, an API that reorders a set and a set block
# Found on pulumi@3.246.0 framework bridge@3.133.0. Needs samestate, on PATH or in $SAMESTATE, as the provider.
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
set -- --engine "$engine" --layer framework --bridge 3.133.0
cat >scenario.json <<'END_OF_FILE'
{
  "format": 1,
  "schemas": {
    "thing": {
      "attributes": {
        "rule": {
          "type": {
            "set": {
              "block": {
                "key": {
                  "type": "string",
                  "mode": "required"
                },
                "note": {
                  "type": "string"
                }
              }
            }
          },
          "quirk": "reorders"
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
            "rule": [
              {
                "key": "p",
                "note": "y"
              },
              {
                "key": "q"
              }
            ]
          },
          "create_before_destroy": true,
          "ignore_changes": [
            "rule[*].note"
          ]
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
            "rule": [
              {
                "key": "p",
                "note": "y"
              },
              {
                "key": "q"
              }
            ]
          },
          "create_before_destroy": true,
          "ignore_changes": [
            "rule[*].note"
          ]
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
      rule:
        - key: p
          note: "y"
        - key: q
    options:
      ignoreChanges:
        - "rule[*].note"
END_OF_FILE
"$samestate" provide "$@" --step 1 scenario.json -- up --yes --skip-preview --refresh || give_up 'step 1'

# Step 2
"$samestate" provide "$@" --step 2 scenario.json -- up --yes --skip-preview --refresh
cat >regression.json <<'END_OF_FILE'
{
  "format": 3,
  "id": "clean-refresh-89908eeb",
  "summary": "A refresh after an apply reports a change, given a wildcard in ignoreChanges, an API that reorders a set and a set block",
  "severity": "major",
  "reproduces": {
    "failures": 5,
    "runs": 5
  },
  "fingerprints": [
    {
      "oracle": "clean-refresh",
      "symptom": {
        "code": "dirty-refresh"
      },
      "features": [
        "api-reorders",
        "create-before-destroy",
        "ignore-wildcard",
        "set-block"
      ]
    }
  ],
  "sightings": [
    {
      "status": "new",
      "subject": {
        "engine": "pulumi",
        "version": "3.246.0",
        "layer": "framework",
        "bridge": "3.133.0"
      }
    }
  ]
}
END_OF_FILE

# The verdict takes the cloud's ledger, so the oracle gives it.
"$samestate" replay --bisect --oracle clean-refresh "$@" --out out scenario.json
case $? in
  0) printf '%s\n' 'OK: the bug did not show.' ;;
  1) printf '%s\n' 'BUG: a refresh after an apply reports a change (step 2, a).'; exit 1 ;;
  *) give_up 'the replay was inconclusive' ;;
esac
