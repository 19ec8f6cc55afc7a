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
  corpus:
    description: A name under which the corpus is cached from run to run. Give the shards and their merge the same.
    default: ""
  token:
    description: The token for filing.
    default: ${{ github.token }}
runs:
  using: composite
  steps:
    - id: names
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/names.sh" >>"$GITHUB_OUTPUT"'
      env:
        ARGS: ${{ inputs.args }}
        SHARD: ${{ inputs.shard }}
        SAMESTATE_CACHE: ${{ runner.temp }}/samestate-engines
    - id: binary
      uses: actions/cache/restore@v6
      with:
        path: ${{ runner.temp }}/samestate
        key: samestate-${{ runner.os }}-${{ runner.arch }}-${{ steps.names.outputs.source }}
    - if: steps.binary.outputs.cache-hit != 'true'
      shell: bash
      run: cargo install --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/samestate" --target-dir "$RUNNER_TEMP/samestate-build"
    - if: steps.binary.outputs.cache-hit != 'true'
      uses: actions/cache/save@v6
      with:
        path: ${{ runner.temp }}/samestate
        key: ${{ steps.binary.outputs.cache-primary-key }}
    - id: engines
      if: inputs.merge != 'true'
      uses: actions/cache/restore@v6
      with:
        path: ${{ runner.temp }}/samestate-engines
        key: samestate-engines-${{ runner.os }}-${{ runner.arch }}-${{ steps.names.outputs.job }}
        restore-keys: samestate-engines-${{ runner.os }}-${{ runner.arch }}-${{ steps.names.outputs.job }}-
    - id: corpus
      if: inputs.corpus != ''
      uses: actions/cache/restore@v6
      with:
        path: ${{ runner.temp }}/samestate-corpus
        key: samestate-corpus-${{ inputs.corpus }}--${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: samestate-corpus-${{ inputs.corpus }}--
    - if: inputs.merge == 'true'
      uses: actions/download-artifact@v8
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
        CORPUS: ${{ inputs.corpus != '' && format('{0}/samestate-corpus', runner.temp) || '' }}
        FILE: ${{ inputs.file }}
        REGRESSIONS: ${{ inputs.regressions }}
        GH_TOKEN: ${{ inputs.file != 'none' && inputs.token || '' }}
    - if: always() && inputs.corpus != '' && inputs.shard == ''
      uses: actions/cache/save@v6
      with:
        path: ${{ runner.temp }}/samestate-corpus
        key: ${{ steps.corpus.outputs.cache-primary-key }}
    - id: installed
      if: always() && inputs.merge != 'true'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/names.sh" >>"$GITHUB_OUTPUT"'
      env:
        SAMESTATE_CACHE: ${{ runner.temp }}/samestate-engines
    - if: always() && inputs.merge != 'true' && !endsWith(steps.engines.outputs.cache-matched-key, steps.installed.outputs.engines)
      uses: actions/cache/save@v6
      with:
        path: ${{ runner.temp }}/samestate-engines
        key: ${{ steps.engines.outputs.cache-primary-key }}-${{ steps.installed.outputs.engines }}
    - if: always()
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.names.outputs.artifact }}
        path: samestate-out
        overwrite: true
