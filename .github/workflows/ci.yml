# The targets of .ci/run but for test-cluster, which needs cgroup v1; hosted runners have v2.
name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # .ci/install names Debian's packages, and containerd's tests mount file systems.
    container:
      image: golang:1.26-bookworm
      options: --privileged --volume /tmp --volume /var/tmp
    env:
      GOTOOLCHAIN: auto
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # git describe and make compat need the history
      - name: Prepare the container
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          apt-get -qq update && apt-get -qq -y install bzip2
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: make tools
      - run: make test
      - run: make lint
      - run: make compat
      - run: make test-integration test-race
      - run: make test-upstream lint-upstream
      - run: make release
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: |
            dist
            !dist/build
