# Checks the files that a pull request adds to reports/contributed/. Needs no GPU.
name: Contributed results

on:
  pull_request:
    paths: ["reports/contributed/**"]

permissions:
  contents: read

concurrency:
  group: contributions-${{ github.ref }}
  cancel-in-progress: true

jobs:
  validate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Check the new and changed files with the code and the cases of the base branch
        run: |
          git diff -z --name-only --no-renames --diff-filter=d HEAD^1 HEAD -- reports/contributed > "$RUNNER_TEMP/changed"
          mapfile -d '' files < "$RUNNER_TEMP/changed"
          [ "${#files[@]}" -gt 0 ] || exit 0
          git checkout --quiet HEAD^1
          git checkout "$GITHUB_SHA" -- reports/contributed
          python3 -m pip install nox
          python3 -m nox -s contributions -- "${files[@]}"
