#!/usr/bin/env bash
# Usage: check_wheels.sh VENV
# Fails unless all that localizing needs has a wheel for each kind of vehicle, so that nothing is compiled there.
set -euo pipefail
needs="$("$1/bin/python" -c 'import importlib.metadata as m; print(*m.requires("panoloc"), sep="\n")' | grep -v 'extra ==')"

for processor in aarch64 x86_64; do
    for python in 3.10 3.12; do
        for numpy in 1 2; do
            echo "Resolving for $processor, Python $python, numpy $numpy"
            # glibc 2.35 is that of Ubuntu 22.04, which Humble and JetPack 6 run on.
            printf '%s\n' "$needs" "numpy==$numpy.*" | "$1/bin/uv" pip compile - --only-binary :all: --quiet \
                --python-platform "$processor-manylinux_2_35" --python-version "$python" >/dev/null
        done
    done
done
