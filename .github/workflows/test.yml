name: Test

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
  test:
    name: Python ${{ matrix.python }} on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-latest, windows-latest] # the 26.04 image has no conda
        python: ["3.12"]
        include:
          - { os: ubuntu-24.04, python: "3.11" }
          - { os: ubuntu-24.04, python: "3.14" }
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: ${{ matrix.python }}
      - if: runner.os == 'Windows'
        run: choco install make --no-progress
      - if: runner.os == 'Linux'
        name: Get micromamba, with which `make gitea` installs Gitea and act
        run: |
          "$CONDA/bin/conda" create --yes --quiet --override-channels --channel conda-forge --prefix "$RUNNER_TEMP/mamba" micromamba
          sudo ln -s "$RUNNER_TEMP/mamba/bin/micromamba" /usr/local/bin/
      - if: runner.os == 'Linux'
        name: Install the programs that tests need, and allow no skip
        run: .ci/run
      - if: runner.os != 'Linux'
        run: make test
        shell: bash

  sandbox:
    name: Real builds in the sandbox on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm]
    env:
      HANDBELL_NO_SKIPS: "1"
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: sudo apt-get update -qq && sudo apt-get install -qq --no-install-recommends postgresql
      - run: make builds
      - run: .venv/bin/pytest tests/sandbox/test_namespaces.py tests/whole/test_sandbox.py
      - run: .venv/bin/python scripts/bench.py sandbox
