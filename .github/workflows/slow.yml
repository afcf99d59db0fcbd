# The tests that are marked `slow`, which `nox -s tests` leaves out. Needs no GPU.
name: Slow tests

on:
  schedule:
    - cron: "43 2 * * 1,4"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: slow

jobs:
  cpu:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        id: python
        with:
          python-version: "3.11"
      - name: Free disk space for several releases of PyTorch
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /usr/local/.ghcup
      # The cache of tests.yml. It is not saved here, since the extra releases would exceed GitHub's size limit.
      - uses: actions/cache/restore@v4
        with:
          path: |
            ~/.cache/uv
            ~/.cache/trtmatrix/venvs
          key: venvs-${{ steps.python.outputs.python-version }}-${{ hashFiles('pyproject.toml', 'containers/*.toml') }}
      - run: bash .ci/run slow
