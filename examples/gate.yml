# Copy to .github/workflows/gate.yml, and make the job `gate` a required check.
# Replace OWNER/casel@v0.1.0 with the repository and tag of your copy of casel.
name: gate

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled]
  merge_group:
  push:
    branches: [main] # stores the base's results for pull requests

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false

      # Install the project's toolchain here. Its dependencies come from `setup` in casel.toml.

      - uses: OWNER/casel@v0.1.0
        with:
          junit: ${{ runner.temp }}/casel-junit.xml
          # Only the run that adding the label starts is approved, so a later push is not.
          # A pull request enters the merge queue only after its own review was settled.
          approved: ${{ github.event.label.name == 'casel-approved' || github.event_name == 'merge_group' }}

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: casel-junit
          path: ${{ runner.temp }}/casel-junit.xml
          if-no-files-found: ignore
