name: samestate
description: Property-based differential tests for Terraform, OpenTofu, Pulumi and their providers
inputs:
  args:
    description: The command and its flags, with shell quoting but no expansion. Leave out --out.
    default: run
  shard:
    description: A name for this job among the shards. Its findings then fail the merge, and not the job.
    default: ""
  merge:
    description: Merge the shards of this workflow run, in place of running `args`.
    default: "false"
  file:
    description: How to file new regressions in this repository. `none`, `pull-request`, or `issues` for both.
    default: none
  regressions:
    description: The folder of regressions, if the settings name another.
    default: regressions
  token:
    description: The token for filing.
    default: ${{ github.token }}
runs:
  using: composite
  steps:
    - id: source
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/source-key.sh" >>"$GITHUB_OUTPUT"'
    - id: binary
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/samestate
        key: samestate-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.key }}
    - if: steps.binary.outputs.cache-hit != 'true'
      shell: bash
      run: cargo install --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/samestate" --target-dir "$RUNNER_TEMP/samestate-build"
    - if: steps.binary.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/samestate
        key: ${{ steps.binary.outputs.cache-primary-key }}
    - if: inputs.merge != 'true'
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/samestate-engines
        key: samestate-engines-${{ runner.os }}-${{ runner.arch }}-${{ inputs.shard }}-${{ steps.source.outputs.key }}-${{ hashFiles('samestate.toml', 'matrix/*.toml') }}
        restore-keys: samestate-engines-${{ runner.os }}-${{ runner.arch }}-${{ inputs.shard }}-
    - if: inputs.merge == 'true'
      uses: actions/download-artifact@v4
      with:
        pattern: samestate-shard-*
        path: ${{ runner.temp }}/samestate-shards
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/action/run.sh"'
      env:
        SAMESTATE: ${{ runner.temp }}/samestate/bin/samestate
        SAMESTATE_CACHE: ${{ runner.temp }}/samestate-engines
        ARGS: ${{ inputs.args }}
        SHARD: ${{ inputs.shard }}
        SHARDS: ${{ inputs.merge == 'true' && format('{0}/samestate-shards', runner.temp) || '' }}
        FILE: ${{ inputs.file }}
        REGRESSIONS: ${{ inputs.regressions }}
        GH_TOKEN: ${{ inputs.file != 'none' && inputs.token || '' }}
    - if: always()
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.shard && format('samestate-shard-{0}', inputs.shard) || 'samestate-report' }}
        path: samestate-out
        overwrite: true
