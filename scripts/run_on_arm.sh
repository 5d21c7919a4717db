#!/usr/bin/env bash
# Usage: run_on_arm.sh WORK PANOLOC_ARGUMENTS...
# Installs this package into an emulated 64-bit ARM Python in WORK, and runs the command there.
# It needs Debian with qemu-user-static, and this project's .venv. Nothing outside WORK is changed.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
mkdir -p "$1"/{lists,archives}/partial
work="$(cd "$1" && pwd)"
shift
python=(qemu-aarch64-static -cpu cortex-a76 -L "$work/system" "$work/system/usr/bin/python3")

if [ ! -e "$work/installed" ]; then
    touch "$work/status"
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::Cache="$work"
        -o Dir::State::Lists="$work/lists" -o Dir::State::status="$work/status")
    "${apt[@]}" update
    "${apt[@]}" install --yes --download-only --no-install-recommends python3-pip libstdc++6
    for package in "$work"/archives/*.deb; do dpkg --extract "$package" "$work/system"; done
    "$root/.venv/bin/pip" wheel --quiet --no-deps --wheel-dir "$work" "$root"
    PYTHONPATH= "${python[@]}" -m pip install --only-binary :all: --no-compile --target "$work/site" "$work"/panoloc-*.whl
    touch "$work/installed"
fi
# qemu 7 shows the host's /proc/cpuinfo, on which ONNX Runtime crashes. This describes the Cortex-A76 of a Raspberry Pi 5.
mkdir -p "$work/system/proc"
for ((core = 0; core < $(nproc --all); core++)); do
    printf '%s\n' "processor : $core" "CPU implementer : 0x41" "CPU architecture: 8" "CPU variant : 0x0" \
        "CPU part : 0xd0b" "CPU revision : 1" ""
done >"$work/system/proc/cpuinfo"
exec env PYTHONSAFEPATH=1 PYTHONPATH="$work/site" "${python[@]}" -m panoloc_core "$@"
