# The whole matrix on a self-hosted GPU runner. docs/maintaining.md says how to set it up.
name: Nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

permissions: {}

# Two nights at once would share the GPUs and race for the history.
concurrency:
  group: nightly

jobs:
  matrix:
    # A fork or a copy with no such runner would otherwise queue a job every night.
    if: github.event_name == 'workflow_dispatch' || vars.NIGHTLY == 'true'
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 720
    permissions:
      contents: write
    outputs:
      site: ${{ steps.site.outcome }}
    env:
      # An hour under the job's limit, so that a long night stops cleanly and is still saved.
      TIME_BUDGET: 39600
      KEEP_NIGHTS: 90
      HISTORY_BRANCH: results
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: astral-sh/setup-uv@v7

      - name: Install
        run: |
          uv venv --python 3.12 "$RUNNER_TEMP/venv"
          uv pip install --python "$RUNNER_TEMP/venv" . nox
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
          echo "STORE=$RUNNER_TEMP/store" >> "$GITHUB_ENV"

      - name: Restore the history
        id: restore
        env:
          GH_TOKEN: ${{ github.token }}
        run: bash .github/history.sh restore "$STORE"

      - name: Run the matrix
        run: >-
          nox -s nightly -- --out "$STORE" --time-budget "$TIME_BUDGET" --remove-images
          --junit "$RUNNER_TEMP/night/junit.xml" --csv "$RUNNER_TEMP/night/cells.csv"
          --markdown "$RUNNER_TEMP/night/summary.md"

      # The nights that fail are those worth keeping, so the rest runs whatever the matrix found.
      - name: Apply the retention limit
        if: ${{ !cancelled() && steps.restore.outcome == 'success' }}
        run: trtmatrix clean --out "$STORE" --keep "$KEEP_NIGHTS"

      - name: Save the history
        if: ${{ always() && steps.restore.outcome == 'success' }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: bash .github/history.sh save "$STORE"

      - name: Hunt for new bugs
        if: ${{ !cancelled() && vars.HUNT_SECONDS != '' }}
        env:
          HUNT_SECONDS: ${{ vars.HUNT_SECONDS }}
        run: >-
          nox -s hunt -- --seed "$(date -u +%Y%m%d)" --time-budget "$HUNT_SECONDS"
          --out "$RUNNER_TEMP/night/hunt" --json "$RUNNER_TEMP/night/hunt.json"

      - name: Show the summary
        if: ${{ !cancelled() }}
        run: |
          if [ -f "$RUNNER_TEMP/night/summary.md" ]; then
            cat "$RUNNER_TEMP/night/summary.md" >> "$GITHUB_STEP_SUMMARY"
          fi

      - uses: actions/upload-artifact@v5
        if: ${{ !cancelled() }}
        with:
          name: night
          path: ${{ runner.temp }}/night
          if-no-files-found: ignore

      - name: Write the site
        id: report
        if: ${{ !cancelled() && steps.restore.outcome == 'success' }}
        run: trtmatrix report --out "$STORE"

      - uses: actions/upload-pages-artifact@v4
        id: site
        if: ${{ !cancelled() && steps.report.outcome == 'success' }}
        with:
          path: ${{ runner.temp }}/store/site

  publish:
    needs: matrix
    if: ${{ !cancelled() && needs.matrix.outputs.site == 'success' }}
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - uses: actions/deploy-pages@v4
        id: pages
