#!/usr/bin/env bash
# Prints the path of the VOLK library, which the tests bind as an element-wise backend. If the
# system has none, installs it from Debian when run as root, or else from conda-forge into build/volk.
set -euo pipefail
cd "$(dirname "$0")/.."

find_volk() {
  find "$PWD"/build/volk/lib /usr/lib/*-linux-gnu -maxdepth 1 -name 'libvolk.so.*' 2>/dev/null |
    sort | head -n 1 || true
}

if [[ -z $(find_volk) && $EUID == 0 ]] && command -v apt-get >/dev/null; then
  (apt-get update -qq && apt-get install -y -qq --no-install-recommends libvolk2-dev) >&2 || true
fi
if [[ -z $(find_volk) ]]; then
  conda=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "The tests need VOLK. Install it (libvolk2-dev), or micromamba to fetch it." >&2
    exit 1
  }
  "$conda" create --yes --quiet --prefix "$PWD/build/volk" --override-channels \
    --channel conda-forge volk >&2
fi
find_volk | grep .
