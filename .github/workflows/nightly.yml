name: nightly
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
concurrency: nightly

jobs:
  search:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        suite: [terraform-versions, pulumi-versions, pulumi-flags]
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: stable
          cache-dependency-path: hosts/go.sum
      - uses: ./
        with:
          args: matrix --config matrix/${{ matrix.suite }}.toml --seed today --time 30m --shard ${{ matrix.shard }}/4
          shard: ${{ matrix.suite }}-${{ matrix.shard }}

  report:
    needs: search
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
      - uses: ./
        with:
          merge: true
          file: pull-request
