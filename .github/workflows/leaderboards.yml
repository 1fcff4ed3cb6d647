name: Leaderboards

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read
  actions: read # to fetch main's last run

defaults:
  run:
    shell: bash # with pipefail

jobs:
  suite:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      RECBENCH_OFFLINE: "1"
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: |
            pyproject.toml
            constraints.txt
      - name: Install
        run: make .venv/.installed
      - name: Run the suite
        run: .venv/bin/recbench run benchmarks/ci.toml --out results/ci
      # A failed cell fails the step above, and is marked in the leaderboards below.
      # What `report` prints is the summary. The papers' tables and their intervals follow it.
      - name: Put the leaderboards in the job summary
        if: ${{ !cancelled() && hashFiles('results/ci/*/run.json') != '' }}
        run: |
          .venv/bin/recbench report results/ci --out results/report >> "$GITHUB_STEP_SUMMARY"
          printf '\n<details><summary>Every table</summary>\n\n' >> "$GITHUB_STEP_SUMMARY"
          cat results/report/leaderboard.md >> "$GITHUB_STEP_SUMMARY"
          printf '\n</details>\n' >> "$GITHUB_STEP_SUMMARY"
      - name: Make the summary and the papers' tables from the published studies
        run: .venv/bin/recbench report results/reference --out results/published
      # A fork's pull request may come from a branch that is called main too.
      - name: Fetch main's last run
        if: github.event_name == 'pull_request'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          last=$(gh run list --workflow leaderboards.yml --branch main --status success --limit 100 \
            --json databaseId,event --jq 'map(select(.event != "pull_request"))[0].databaseId // empty')
          if [ -z "$last" ]; then
            echo "::warning::This workflow has not yet passed on main, so there is nothing to gate against."
          elif ! gh run download "$last" --name leaderboards --dir results/main; then
            echo "::error::The artifact of run $last may have expired. Run this workflow on main, then repeat this job."
            exit 1
          fi
      - name: Gate against main
        if: hashFiles('results/main/ci/*/run.json') != ''
        run: |
          .venv/bin/recbench report results/ci --baseline results/main/ci --out results/gate \
            | tee -a "$GITHUB_STEP_SUMMARY"
      # The artifact's root is results/. The gate needs only the records of a run.
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: leaderboards
          overwrite: true
          path: |
            results/README.md
            results/verdicts.md
            results/reference/*/leaderboard.md
            results/published
            results/report
            results/gate
            results/ci
            !results/ci/*/rows
            !results/ci/*/predictions
