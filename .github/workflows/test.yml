name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Install what the tests drive
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap fish fuse3 git-lfs libfuse2t64 redis-server zsh
          # Ubuntu 24.04 keeps user namespaces from programs that have no AppArmor profile.
          sudo sysctl -qw kernel.apparmor_restrict_unprivileged_userns=0
          go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.7
          echo "$(go env GOPATH)/bin" >> "$GITHUB_PATH"
          docker build -f docker/sandbox.Dockerfile --build-arg BASE=debian:bookworm-slim \
            --build-arg PACKAGES="git python3-pytest python-is-python3" -t casel-test docker
      - run: make lint
      - run: make test-all

  macos:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Seatbelt and the system's calls, with Apple's own bash and tools
        run: make test-all TESTS="tests/sandboxes/test_system.py tests/sandboxes/runners/test_seatbelt.py"
      - name: The quick suite, whose shell text is written for GNU's tools
        if: ${{ !cancelled() }}
        run: |
          brew install coreutils findutils gnu-sed
          # Without CI, a test that lacks its tool skips. This machine has no Docker.
          env -u CI make test
