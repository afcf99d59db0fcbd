# Needs no GPU. Pull requests run only here, so that a stranger's code never reaches the self-hosted runner.
name: Tests

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: tests-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  cpu:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        id: python
        with:
          python-version: "3.11"
      # Both folders are in one archive, which keeps the hard links between them and so stores each package once.
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/uv
            ~/.cache/trtmatrix/venvs
          key: venvs-${{ steps.python.outputs.python-version }}-${{ hashFiles('pyproject.toml', 'containers/*.toml') }}
      - run: bash .ci/run

  # Uses action.yml as a team would. This also makes actionlint read it.
  action:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./
        id: gate
        with:
          models: tests/compatibility/data/first_release/export/*/model.onnx
          from: rtx-1.6
          to: rtx-1.7
          require: build
      - run: test -s "$JUNIT"
        env:
          JUNIT: ${{ steps.gate.outputs.junit }}
