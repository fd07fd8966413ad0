name: casel issue
description: Turn a labelled issue into a run and a pull request. Use it in three jobs, as in examples/issue.yml.

inputs:
  job:
    description: accept, work or publish.
    required: true
  label:
    description: The label that starts a run. Give the same to each job.
    default: casel
  run-flags:
    description: For work, the flags of `casel run`, quoted as for a shell.
    default: ""
  token:
    description: For GitHub's API and the push. Give work none that can write.
    default: ${{ github.token }}

outputs:
  issue:
    description: From accept, the issue's number. Empty if there is nothing to do.
    value: ${{ steps.accept.outputs.issue }}

runs:
  using: composite
  steps:
    - name: Check the inputs
      if: inputs.job != 'accept' && inputs.job != 'work' && inputs.job != 'publish'
      shell: bash
      run: |
        echo "::error::the input job must be accept, work or publish"
        exit 2

    - name: Get a Python for casel, apart from the project's
      id: python
      uses: actions/setup-python@v7
      with:
        python-version: "3.12"
        update-environment: false

    - name: Install casel from this action's own files
      id: install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: source "$GITHUB_ACTION_PATH/../install.sh"

    - name: Check the event, and who sent it
      id: accept
      if: inputs.job == 'accept'
      shell: bash
      env:
        CASEL_GITHUB_TOKEN: ${{ inputs.token }}
        CASEL_LABEL: ${{ inputs.label }}
      run: casel github accept --label="$CASEL_LABEL"

    - name: Set up the sandbox
      id: sandbox
      if: inputs.job == 'work'
      shell: bash
      run: source "$GITHUB_ACTION_PATH/../sandbox.sh"

    - name: Find the issue's saved run
      id: prepare
      if: inputs.job == 'work'
      shell: bash
      env:
        CASEL_GITHUB_TOKEN: ${{ inputs.token }}
        CASEL_LABEL: ${{ inputs.label }}
      run: casel github prepare --label="$CASEL_LABEL"

    - name: Download it
      if: steps.prepare.outputs.saved
      uses: actions/download-artifact@v8
      with:
        name: ${{ steps.prepare.outputs.artifact }}
        run-id: ${{ steps.prepare.outputs.saved }}
        github-token: ${{ inputs.token }}
        path: ${{ runner.temp }}/casel-issue/run

    - name: Run, with no token
      if: inputs.job == 'work'
      shell: bash
      env:
        CASEL_RUN_FLAGS: ${{ inputs.run-flags }}
      # With exec, the signal that cancels the job reaches casel, which then saves the run.
      run: exec casel github work --run-flags="$CASEL_RUN_FLAGS" 2>&1

    - name: Save the run for the next comment
      if: always() && steps.prepare.outputs.artifact
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.prepare.outputs.artifact }}
        path: ${{ runner.temp }}/casel-issue/run
        if-no-files-found: ignore
        overwrite: true

    - name: Hand the result to the next job
      if: always() && inputs.job == 'work'
      uses: actions/upload-artifact@v7
      with:
        name: casel-result
        path: ${{ runner.temp }}/casel-issue/result
        if-no-files-found: ignore
        overwrite: true

    - name: Check out the default branch
      if: inputs.job == 'publish'
      uses: actions/checkout@v7
      with:
        fetch-depth: 0
        token: ${{ inputs.token }}

    - name: Take the result, if there is one
      if: inputs.job == 'publish'
      continue-on-error: true
      uses: actions/download-artifact@v8
      with:
        name: casel-result
        path: ${{ runner.temp }}/casel-issue/result

    - name: Push the branch, keep its pull request, and reply
      if: inputs.job == 'publish'
      shell: bash
      env:
        CASEL_GITHUB_TOKEN: ${{ inputs.token }}
        CASEL_LABEL: ${{ inputs.label }}
      run: casel github publish --label="$CASEL_LABEL"
