# Builds the wheel and the archive for each system, and keeps them as artifacts of the run. It publishes nothing.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.system }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup update stable
      - run: scripts/build-release
      - name: Install the wheel, and run the demo with it
        run: scripts/test-wheel dist/*.whl
      - uses: actions/upload-artifact@v5
        with:
          name: hone-${{ matrix.system }}
          path: dist/
          if-no-files-found: error
