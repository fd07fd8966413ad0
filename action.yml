name: casel gate
description: Judge a change by its build and tests, with the rules and the tests of its base.

inputs:
  base:
    description: The base to judge against. By default the target of the pull request or merge queue, else the commit itself.
    default: ""
  approved:
    description: '"true" settles a review. Set it only from a maintainer''s approval of this commit.'
    default: "false"
  junit:
    description: A file for the results as JUnit XML.
    default: ""
  gate:
    description: '"false" only installs casel and its sandbox, for later steps.'
    default: "true"

outputs:
  verdict:
    description: pass, fail or review.
    value: ${{ steps.gate.outputs.verdict }}
  tree:
    description: The git tree that was judged.
    value: ${{ steps.gate.outputs.tree }}

runs:
  using: composite
  steps:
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
      run: |
        source "$GITHUB_ACTION_PATH/actions/install.sh"
        state=$("$home/venv/bin/python" -I -c 'from casel.harness import home; print(home.state_folder(home.find_root()))')
        echo "results=$state/gate/results" >> "$GITHUB_OUTPUT"

    - name: Set up the sandbox
      id: sandbox
      shell: bash
      run: source "$GITHUB_ACTION_PATH/actions/sandbox.sh"

    - name: Find the base
      id: base
      if: inputs.gate == 'true'
      shell: bash
      env:
        NAMED: ${{ inputs.base }}
        # A merge group's base_sha is the entry ahead of it, which may not have passed.
        TARGET: ${{ github.event.merge_group.base_ref || github.base_ref }}
        AHEAD: ${{ github.event.merge_group.base_sha }}
      run: |
        base=${NAMED:-${TARGET:+origin/${TARGET#refs/heads/}}}
        base=${base:-$GITHUB_SHA}
        echo "name=$base" >> "$GITHUB_OUTPUT"
        # If there is none, the gate says what to fetch.
        commit=$(git merge-base -- "$base" HEAD) || exit 0
        echo "commit=$commit" >> "$GITHUB_OUTPUT"
        # The entries ahead may bring checks that the target does not have yet.
        if [ -z "$NAMED" ] && [ -n "$AHEAD" ] && ! git diff --quiet "$commit" "$AHEAD" -- casel.toml; then
          echo "ahead=$AHEAD" >> "$GITHUB_OUTPUT"
        fi

    - name: Restore the base's results
      if: inputs.gate == 'true'
      uses: actions/cache/restore@v6
      with:
        path: ${{ steps.install.outputs.results }}
        key: casel-${{ runner.os }}-${{ runner.arch }}-${{ steps.base.outputs.commit }}

    - name: Gate
      id: gate
      if: inputs.gate == 'true'
      shell: bash
      env:
        BASE: ${{ steps.base.outputs.name }}
        AHEAD: ${{ steps.base.outputs.ahead }}
        APPROVED: ${{ inputs.approved }}
        JUNIT: ${{ inputs.junit }}
      run: |
        flags=()
        if [ "$APPROVED" = true ]; then flags+=(--approved); fi
        if [ -n "$JUNIT" ]; then flags+=(--junit "$JUNIT"); fi
        status=0
        report=$(
          for base in "$BASE" ${AHEAD:+"$AHEAD"}; do casel gate --base "$base" "${flags[@]}" || exit; done
        ) || status=$?
        # The report quotes the tests' output, which the runner must not take for commands.
        token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
        printf '::stop-commands::%s\n%s\n::%s::\n' "$token" "$report" "$token"
        exit "$status"

    - name: Keep the results for the changes that will be based on this commit
      if: ${{ !cancelled() && github.event_name == 'push' && steps.gate.outputs.verdict }}
      uses: actions/cache/save@v6
      with:
        path: ${{ steps.install.outputs.results }}
        key: casel-${{ runner.os }}-${{ runner.arch }}-${{ github.sha }}
