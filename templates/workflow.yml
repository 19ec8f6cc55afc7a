# Runs samestate every night with the settings in samestate.toml, and files what is new as one
# pull request. For that, allow Actions to create pull requests in the repository's settings.
name: samestate
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
concurrency: samestate

jobs:
  search:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # To test your own build, make it here, and give its path in samestate.toml.
      - uses: OWNER/samestate@main
        with:
          args: run --seed today --shard ${{ matrix.shard }}/${{ strategy.job-total }}
          shard: ${{ matrix.shard }}
          corpus: nightly # leave this out, here and below, to test a real provider

  report:
    needs: search
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
      # issues: write
    steps:
      - uses: actions/checkout@v6
      - uses: OWNER/samestate@main
        with:
          merge: true
          corpus: nightly
          file: pull-request # or "issues", for an issue each as well
