# Copy to .github/workflows/nightly.yml. Each night an agent works through the milestones of
# casel.toml on a branch of its own, and a pull request is opened with its report.
# Replace OWNER/casel@v0.1.0 with the repository and tag of your copy of casel.
#
# Needs the variable CASEL_MODEL and two secrets: OPENAI_API_KEY, and CASEL_PR_TOKEN, which may
# write contents and pull requests. The workflow's own token would start no checks.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read
  pull-requests: read

concurrency: nightly

jobs:
  run:
    runs-on: ubuntu-24.04
    timeout-minutes: 350
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false

      - name: Do not pay for the same milestones twice
        id: open
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          count=$(gh pr list --limit 1000 --json headRefName,isCrossRepository \
            --jq 'map(select((.isCrossRepository | not) and (.headRefName | startswith("casel/")))) | length')
          echo "count=$count" >> "$GITHUB_OUTPUT"

      # Install the project's toolchain here.

      - uses: OWNER/casel@v0.1.0
        if: steps.open.outputs.count == '0'
        with:
          gate: "false"

      - name: Run
        id: run
        if: steps.open.outputs.count == '0'
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          MODEL: ${{ vars.CASEL_MODEL }}
        run: |
          out=$RUNNER_TEMP/nightly
          mkdir -p "$out"
          status=0
          casel run --json --model "$MODEL" --max-minutes 300 --carry "$out/run.casel" \
            > "$out/run.json" || status=$?
          # A run that stopped early or waits (1, 75) still has a report and may have commits.
          [ -s "$out/run.json" ] || exit "$status"
          casel report --output "$out/report.html"
          casel report --markdown --output "$out/report.md"
          cat "$out/report.md" >> "$GITHUB_STEP_SUMMARY"
          echo "branch=$(jq -r .branch "$out/run.json")" >> "$GITHUB_OUTPUT"
          echo "status=$status" >> "$GITHUB_OUTPUT"

      - uses: actions/upload-artifact@v7
        if: ${{ always() && steps.run.outcome != 'skipped' }}
        with:
          name: casel-run
          path: ${{ runner.temp }}/nightly

      # A protected branch cannot be moved from here, so a person merges the pull request.
      - name: Push the branch and open a pull request
        if: steps.run.outputs.branch
        env:
          GH_TOKEN: ${{ secrets.CASEL_PR_TOKEN }}
          BRANCH: ${{ steps.run.outputs.branch }}
        run: |
          if git diff --quiet HEAD "$BRANCH" --; then exit 0; fi
          gh auth setup-git
          git push origin "$BRANCH"
          casel verify --share
          gh pr create --head "$BRANCH" --base "$GITHUB_REF_NAME" --title "Nightly run $BRANCH" \
            --body-file "$RUNNER_TEMP/nightly/report.md"

      - name: Fail unless the run is done
        if: steps.run.outputs.branch
        env:
          STATUS: ${{ steps.run.outputs.status }}
        run: exit "$STATUS"
