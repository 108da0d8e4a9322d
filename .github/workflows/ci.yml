# Runs .ci/run. CONTRIBUTING.md says what this needs. It has never run on GitHub.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    container:
      # .ci/run installs Debian's packages, and each release of clippy brings new warnings.
      image: rust:1.95-bookworm
      # The tests make namespaces, load BPF programs and leave orphans to be reaped.
      options: --privileged --init
    steps:
      - name: Check that the samples are named
        if: vars.SPRAYNET_SHARED_REPOSITORY == ''
        run: |
          echo "::error::Set the variable SPRAYNET_SHARED_REPOSITORY to the repository that holds samples/ and reference/. See CONTRIBUTING.md."
          exit 1

      - uses: actions/checkout@v4
        with:
          path: spraynet
          persist-credentials: false

      - name: Check out the samples
        uses: actions/checkout@v4
        with:
          repository: ${{ vars.SPRAYNET_SHARED_REPOSITORY }}
          token: ${{ secrets.SPRAYNET_SHARED_TOKEN || github.token }}
          path: shared
          persist-credentials: false

      - run: SPRAYNET_SHARED="$GITHUB_WORKSPACE/shared" spraynet/.ci/run
