name: Test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "23 3 * * 1"
  workflow_dispatch:
  workflow_call:

permissions:
  contents: read

jobs:
  testbed:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
      - run: .ci/run

  long:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch' || github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
        with:
          # The tests of an upgrade build the first release.
          fetch-depth: 0
      - uses: ./.github/actions/prepare
      - run: .ci/run --ignored
      - run: cargo xtask soak --seed ${{ github.run_number }} --rounds 25

  real-nodes:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
      - run: .ci/run --real-nodes

  install:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@1.95.0
      - uses: ilammy/setup-nasm@v1
        if: runner.os == 'Windows'
      - uses: hashicorp/setup-terraform@v3
      - uses: opentofu/setup-opentofu@v1
      - name: Install from git
        run: |
          cargo install --locked --debug --git "file:///${GITHUB_WORKSPACE#/}" terraform-provider-rediskube
          terraform-provider-rediskube install
      - name: Find and start the provider outside the checkout
        run: |
          for cli in terraform tofu; do
            cp -R examples/three-zones "$RUNNER_TEMP/$cli"
            "$cli" -chdir="$RUNNER_TEMP/$cli" init
            "$cli" -chdir="$RUNNER_TEMP/$cli" validate
          done
