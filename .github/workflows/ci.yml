name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, command: .ci/run }
          - { runner: ubuntu-24.04-arm, command: ./dev test }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    # ./dev names Debian 12's packages. The tests of workers need an init that reaps orphans.
    container: { image: "debian:12", options: --init }
    env: { LANG: C.UTF-8 }
    steps:
      - run: apt-get update && apt-get install --yes git
      - uses: actions/checkout@v5
      - run: git config --global --add safe.directory "$PWD"
      - run: ${{ matrix.command }}

  macos:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: >-
          brew install bash cmake doctest elixir flatbuffers hdf5 ninja pkgconf protozero python
          rapidjson simde
      - run: ./dev demo
      - run: ./dev test core

  packages:
    if: github.ref_type == 'tag'
    needs: linux
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container: { image: "debian:12", options: --init }
    env: { LANG: C.UTF-8 }
    steps:
      - run: apt-get update && apt-get install --yes git
      - uses: actions/checkout@v5
      - run: git config --global --add safe.directory "$PWD"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: ./dev test packages
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist
          if-no-files-found: error
