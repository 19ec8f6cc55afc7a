#!/bin/sh
# A move writes to the object, given a moved block, a module with count or for_each and a module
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
      "attributes": {}
    }
  },
  "steps": [
    {
      "command": "apply",
      "resources": [
        {
          "name": "m",
          "role": "module",
          "repeat": {
            "count": 1
          }
        },
        {
          "name": "m.a",
          "type": "thing"
        },
        {
          "name": "m.b",
          "type": "thing"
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
          "name": "m.c",
          "type": "thing"
        },
        {
          "name": "m.b",
          "type": "thing"
        }
      ],
      "moved": [
        {
          "from": "m.a",
          "to": "m.c"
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

variable "path" {}

resource "sim_thing" "a" {
  label = "${var.path}.a"
}

resource "sim_thing" "b" {
  label = "${var.path}.b"
}
END_OF_FILE
cat >main.tf <<'END_OF_FILE'
module "m" {
  source = "./m"

  count = 1

  path = "m[${count.index}]"
}
END_OF_FILE
"$samestate" provide "$@" --step 1 scenario.json -- get || give_up 'step 1'
"$samestate" provide "$@" --step 1 scenario.json -- apply -auto-approve || give_up 'step 1'

# Step 2
mkdir -p m
cat >m/main.tf <<'END_OF_FILE'
terraform {
  required_providers {
    sim = { source = "samestate.test/samestate/sim" }
  }
}

resource "sim_thing" "c" {
  label = "m.c"
}

resource "sim_thing" "b" {
  label = "m.b"
}

moved {
  from = sim_thing.a
  to   = sim_thing.c
}
END_OF_FILE
cat >main.tf <<'END_OF_FILE'
module "m" {
  source = "./m"
}
END_OF_FILE
"$samestate" provide "$@" --step 2 scenario.json -- apply -auto-approve
cat >regression.json <<'END_OF_FILE'
{
  "format": 3,
  "id": "hands-off-50200688",
  "summary": "A move writes to the object, given a moved block, a module with count or for_each and a module",
  "severity": "major",
  "reproduces": {
    "failures": 5,
    "runs": 5
  },
  "fingerprints": [
    {
      "oracle": "hands-off",
      "symptom": {
        "code": "bookkeeping-writes",
        "parameters": [
          "move"
        ]
      },
      "features": [
        "count",
        "module",
        "move",
        "repeated-module",
        "resize"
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
"$samestate" replay --bisect --oracle hands-off "$@" --out out scenario.json
case $? in
  0) printf '%s\n' 'OK: the bug did not show.' ;;
  1) printf '%s\n' 'BUG: a move writes to the object (step 2, m.b).'; exit 1 ;;
  *) give_up 'the replay was inconclusive' ;;
esac
