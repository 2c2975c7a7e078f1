name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          # Only the first has the list of GPU kernels that the stand-in device needs.
          - { runner: ubuntu-24.04, python: "3.13", tensorflow: "tensorflow==2.22.*" }
          - { runner: ubuntu-24.04, python: "3.10", tensorflow: "tensorflow-cpu==2.21.*" }
          - { runner: ubuntu-24.04-arm, python: "3.11", tensorflow: "tensorflow==2.22.*" }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      TENSORFLOW: ${{ matrix.tensorflow }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  sanitize:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make sanitize

  release-checks:
    if: startsWith(github.ref, 'refs/tags/')
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.10
            3.13
            3.11
      - uses: mamba-org/setup-micromamba@v2
      - run: make bazel-test parity dist-check
      - run: .venv/bin/pip install mkl && make test ARGS="tests/elementwise/test_backends.py"

  wheels:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [test, sanitize, release-checks]
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-22.04, ubuntu-22.04-arm] # The wheel needs a glibc as new as its builder's.
        python: ["3.10", "3.11", "3.12", "3.13"]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make dist-check ARGS=--quick
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.runner }}-${{ matrix.python }}
          path: dist/*
