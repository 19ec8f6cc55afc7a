#!/bin/sh
# A command fails with "Cycle", given a write that fails halfway, a failed write and -exclude
# Found on tofu@1.11.5. Needs samestate, on PATH or in $SAMESTATE, as the provider.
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
      "attributes": {
        "zone": {
          "type": "string"
        }
      }
    }
  },
  "steps": [
    {
      "command": "apply",
      "resources": [
        {
          "name": "m",
          "role": "module"
        },
        {
          "name": "m.a",
          "type": "thing"
        },
        {
          "name": "a",
          "type": "thing",
          "depends_on": [
            "m"
          ],
          "create_before_destroy": true
        },
        {
          "name": "z",
          "type": "thing",
          "values": {
            "zone": {
              "$ref": "a.id"
            }
          }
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
          "operation": "create",
          "takes_effect": true
        }
      ],
      "resources": [
        {
          "name": "m",
          "role": "module"
        },
        {
          "name": "a",
          "type": "thing",
          "depends_on": [
            "m"
          ],
          "create_before_destroy": true
        },
        {
          "name": "z",
          "type": "thing",
          "values": {
            "zone": {
              "$ref": "a.id"
            }
          }
        }
      ]
    },
    {
      "command": "apply",
      "excludes": [
        "z"
      ],
      "drift": [
        {
          "delete": {
            "resource": "a"
          }
        }
      ],
      "faults": [
        {
          "resource": "m.a",
          "operation": "delete"
        },
        {
          "resource": "a",
          "operation": "delete"
        }
      ],
      "resources": [
        {
          "name": "m",
          "role": "module"
        },
        {
          "name": "a",
          "type": "thing",
          "depends_on": [
            "m"
          ],
          "create_before_destroy": true
        },
        {
          "name": "z",
          "type": "thing",
          "values": {
            "zone": {
              "$ref": "a.id"
            }
          }
        }
      ]
    },
    {
      "command": "apply",
      "resources": [
        {
          "name": "m",
          "role": "module"
        },
        {
          "name": "a",
          "type": "thing",
          "depends_on": [
            "m"
          ],
          "create_before_destroy": true
        },
        {
          "name": "z",
          "type": "thing",
          "values": {
            "zone": {
              "$ref": "a.id"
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
mkdir -p m
cat >m/main.tf <<'END_OF_FILE'
terraform {
  required_providers {
    sim = { source = "samestate.test/samestate/sim" }
  }
}

resource "sim_thing" "a" {
  label = "m.a"
}
END_OF_FILE
cat >main.tf <<'END_OF_FILE'
module "m" {
  source = "./m"
}

resource "sim_thing" "a" {
  label = "a"

  depends_on = [module.m]

  lifecycle {
    create_before_destroy = true
  }
}

resource "sim_thing" "z" {
  label = "z"
  zone  = sim_thing.a.id
}
END_OF_FILE
"$samestate" provide "$@" --step 1 scenario.json -- get || give_up 'step 1'
"$samestate" provide "$@" --step 1 scenario.json -- apply -auto-approve || give_up 'step 1'

# Step 2
# First, the cloud is set to fail each create of a, after taking effect.
mkdir -p m
cat >m/main.tf <<'END_OF_FILE'
END_OF_FILE
cat >main.tf <<'END_OF_FILE'
module "m" {
  source = "./m"
}

resource "sim_thing" "a" {
  label = "a"

  depends_on = [module.m]

  lifecycle {
    create_before_destroy = true
  }
}

resource "sim_thing" "z" {
  label = "z"
  zone  = sim_thing.a.id
}
END_OF_FILE
"$samestate" provide "$@" --step 2 scenario.json -- apply -auto-approve -replace=sim_thing.a

# Step 3
# First, in the cloud, a is deleted.
# First, the cloud is set to fail each delete of m.a, with no effect.
# First, the cloud is set to fail each delete of a, with no effect.
"$samestate" provide "$@" --step 3 scenario.json -- apply -auto-approve -exclude=sim_thing.z

# Step 4
"$samestate" provide "$@" --step 4 scenario.json -- apply -auto-approve
cat >regression.json <<'END_OF_FILE'
{
  "format": 3,
  "id": "no-crash-58007641",
  "summary": "A command fails with \"Cycle\", given a write that fails halfway, a failed write and -exclude",
  "severity": "major",
  "reproduces": {
    "failures": 5,
    "runs": 5
  },
  "fingerprints": [
    {
      "oracle": "no-crash",
      "symptom": {
        "code": "failure",
        "parameters": [
          "error",
          "cycle"
        ]
      },
      "features": [
        "create-before-destroy",
        "deletion",
        "depends-on",
        "exclude",
        "fail-after",
        "fail-before",
        "module",
        "reference",
        "remove-resource",
        "replace"
      ]
    }
  ],
  "sightings": [
    {
      "status": "new",
      "subject": {
        "engine": "tofu",
        "version": "1.11.5"
      }
    }
  ]
}
END_OF_FILE

# The verdict takes the cloud's ledger, so the oracle gives it.
"$samestate" replay --bisect --oracle no-crash "$@" --out out scenario.json
case $? in
  0) printf '%s\n' 'OK: the bug did not show.' ;;
  1) printf '%s\n' 'BUG: error: Cycle (step 4).'; exit 1 ;;
  *) give_up 'the replay was inconclusive' ;;
esac
