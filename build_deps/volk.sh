#!/usr/bin/env bash
# Prints the path of the VOLK library, which the tests bind as an element-wise backend. If the
# system has none, installs it from conda-forge into build/volk, or else from Debian.
set -euo pipefail
cd "$(dirname "$0")/.."

find_volk() {
  find "$PWD"/build/volk/lib /usr/lib/*-linux-gnu -maxdepth 1 -name 'libvolk.so.*' 2>/dev/null |
    sort | head -n 1 || true
}

if [[ -z $(find_volk) ]]; then
  if conda=$(command -v micromamba || command -v mamba || command -v conda); then
    "$conda" create --yes --quiet --prefix "$PWD/build/volk" --override-channels \
      --channel conda-forge volk >&2
  else
    apt-get update -qq >&2 && apt-get install -y -qq libvolk2-dev >&2
  fi
fi
find_volk | grep .
