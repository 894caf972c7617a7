name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # The last version is the default one. The SDK's tests also run on 3.10, which they find on PATH.
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.10
            3.12
          cache: pip
          cache-dependency-path: constraints.txt
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      # A replay's isolation needs user namespaces, which AppArmor denies to ordinary users on Ubuntu's runners.
      - name: Allow user namespaces
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          unshare --map-root-user --net --mount true
      - run: .ci/run
