#!/bin/sh
# Usage: install.sh VENV PIP_ARGUMENTS...
# Installs with the pinned versions, and with the CPU build of torch where there is one: on Linux, PyPI's
# build brings several gigabytes of CUDA libraries.
set -eu
pip="$1/bin/pip"
shift
pins="$(dirname "$0")/../constraints.txt"
cpu_torch="$(sed -n 's/^\(torch==[^ ]*\).*/\1+cpu/p' "$pins")"

if [ "$(uname)" = Linux ]; then
    "$pip" install --quiet --no-deps --no-index "$cpu_torch" 2>/dev/null ||
        "$pip" install --no-deps --retries 1 --index-url https://download.pytorch.org/whl/cpu "$cpu_torch" ||
        echo "No CPU build of torch was found; taking the one on PyPI." >&2
fi
"$pip" install --quiet --constraint "$pins" "$@"
