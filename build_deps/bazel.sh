#!/usr/bin/env bash
# Runs Bazel with the given arguments. Uses $BAZEL if set, else installs the version in
# .bazelversion from conda-forge into build/bazel. Exits with 77 where there is none to be had.
set -euo pipefail
cd "$(dirname "$0")/.."

version=$(<.bazelversion)
prefix=$PWD/build/bazel

unavailable() {
  echo "No Bazel $version: $1. Set BAZEL to the path of one." >&2
  exit 77
}

if [[ -z ${BAZEL:-} ]]; then
  if [[ ! -x $prefix/bin/bazel-real ]]; then
    conda=$(command -v micromamba || command -v mamba || command -v conda) ||
      unavailable "micromamba, mamba and conda are all missing"
    mkdir -p build
    if ! "$conda" create --yes --quiet --prefix "$prefix" --override-channels \
      --channel conda-forge "bazel=$version" >build/bazel-install.log 2>&1; then
      cat build/bazel-install.log >&2
      grep -qE 'does not exist|nothing provides|PackagesNotFound' build/bazel-install.log &&
        unavailable "conda-forge has no build for $(uname -sm)"
      exit 1
    fi
  fi
  # Called directly, since "micromamba run" leaves a pipe hanging. This wrapper sets the output
  # root, where Bazel's helpers find their libraries, so never pass --output_user_root.
  BAZEL=$prefix/bin/bazel
  export JAVA_HOME=$prefix/lib/jvm
fi

trap '"$BAZEL" shutdown' EXIT
"$BAZEL" "$@"
