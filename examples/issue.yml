# Copy to .github/workflows/issue.yml. The label `casel` on an issue starts a run, which ends in a
# pull request. A comment that starts with /casel approves, denies, answers or resumes.
# Replace OWNER/casel and v0.1.0 with the repository and tag of your copy of casel.
#
# Needs the variable CASEL_MODEL and the secret OPENAI_API_KEY. Add the secret CASEL_PR_TOKEN, which
# may write contents, issues and pull requests: the workflow's own token starts no checks.
name: issue

on:
  issues:
    types: [labeled]
  issue_comment:
    types: [created]

permissions: {}

jobs:
  accept:
    # This only saves runners. The action asks GitHub whether the sender has write access.
    if: github.event.label.name == 'casel' || startsWith(github.event.comment.body, '/casel')
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      issues: write
      pull-requests: write
    outputs:
      issue: ${{ steps.casel.outputs.issue }}
    steps:
      - uses: OWNER/casel/actions/issue@v0.1.0
        id: casel
        with:
          job: accept

  # The agent works here, so nothing in this job may write to the repository.
  work:
    needs: accept
    if: needs.accept.outputs.issue
    runs-on: ubuntu-24.04
    timeout-minutes: 350
    concurrency: casel-issue-${{ needs.accept.outputs.issue }}
    permissions:
      actions: read
      contents: read
      pull-requests: read
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          submodules: recursive
          persist-credentials: false

      # Install the project's toolchain here.

      - uses: OWNER/casel/actions/issue@v0.1.0
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        with:
          job: work
          run-flags: --model ${{ vars.CASEL_MODEL }} --max-minutes 300

  publish:
    needs: [accept, work]
    if: always() && needs.accept.outputs.issue
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      issues: write
      pull-requests: write
    steps:
      - uses: OWNER/casel/actions/issue@v0.1.0
        with:
          job: publish
          token: ${{ secrets.CASEL_PR_TOKEN || github.token }}
